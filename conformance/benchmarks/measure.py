"""Times contestants side by side, and measures the memory that each needs."""

import ctypes
import gc
import random
import re
import statistics
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch

SECONDS_PER_RACE = 0.4
LEAST_ROUNDS, LEAST_ROUNDS_OF_SLOW_WORK = 7, 3
SLOW_ROUND = 1.5  # seconds
SECONDS_PER_SAMPLE = 0.003
SIZED_FROM = 0.015  # seconds; quicker work needs too little memory to measure


@dataclass(frozen=True)
class Race:
    """Callables that do the same work and return a tuple of arrays. The fastest peer sets the ratio.

    Races of one name share a row of the table, in which each has its `column`.
    """

    name: str
    ours: dict[str, Callable]
    peers: dict[str, Callable]
    tolerance: float = 1e-4
    column: str = "Speed"


class Result(NamedTuple):
    name: str
    column: str
    peer: str | None
    ours: list[str]
    seconds: dict[str, float]
    peak_bytes: dict[str, int]  # empty where too small to measure


def one(function, *arguments, **options):
    """A contestant with one result."""
    return lambda: (function(*arguments, **options),)


def run(race, device):
    contestants = race.peers | race.ours
    _require_equal_results(race, contestants)
    gc.collect()
    gc.freeze()  # so that later collections need not walk the frameworks' objects
    times = _median_times(contestants, device)
    peer = min(race.peers, key=times.get, default=None)
    sized = peer and (device == "cuda" or times[peer] > SIZED_FROM)
    memory = {name: _peak_bytes(contestants[name], device) for name in (peer, *race.ours) if sized}
    memory = memory if (memory.get(peer) or 0) > 8 << 20 else {}
    return Result(race.name, race.column, peer, list(race.ours), times, memory)


def _require_equal_results(race, contestants):
    expected = None
    for name, work in contestants.items():
        results = [_on_host(x) for x in work()]
        expected = expected or results
        if results is expected:
            continue
        for result, wanted in zip(results, expected, strict=True):
            room = race.tolerance * np.abs(wanted[np.isfinite(wanted)]).max(initial=0)
            if not np.allclose(result, wanted, rtol=0, atol=room, equal_nan=True):
                raise AssertionError(f"{race.name}: {name} disagrees with {next(iter(contestants))}")


def _on_host(x):
    return x.detach().float().cpu().numpy() if torch.is_tensor(x) else np.asarray(x)


def _seconds(work, repeats, device):
    wait = torch.cuda.synchronize if device == "cuda" else lambda: None
    wait()
    start = time.perf_counter()
    for _ in range(repeats):
        work()
    wait()
    return (time.perf_counter() - start) / repeats


def _median_times(contestants, device):
    samples = {name: [_seconds(work, 1, device)] for name, work in contestants.items()}
    repeats = {
        name: 1
        if first > SECONDS_PER_SAMPLE
        else 1 + int(SECONDS_PER_SAMPLE / _seconds(contestants[name], 3, device))
        for name, (first,) in samples.items()
    }
    is_slow = sum(first for (first,) in samples.values()) > SLOW_ROUND
    least = LEAST_ROUNDS_OF_SLOW_WORK if is_slow else LEAST_ROUNDS
    deadline, rounds = time.perf_counter() + SECONDS_PER_RACE, 1
    while rounds < least or time.perf_counter() < deadline:
        # Shuffled, since each inherits the cache and the spinning threads of the one before.
        for name in random.Random(rounds).sample(list(contestants), len(contestants)):
            samples[name].append(_seconds(contestants[name], repeats[name], device))
        rounds += 1
    return {name: statistics.median(times) for name, times in samples.items()}


def _peak_bytes(work, device):
    """How far one call raises the memory in use; None on a CPU without Linux's counters."""
    gc.collect()
    if device == "cuda":
        torch.cuda.reset_peak_memory_stats()
        before = torch.cuda.memory_allocated()
        work()
        return torch.cuda.max_memory_allocated() - before
    if not Path("/proc/self/clear_refs").exists():
        return None
    ctypes.CDLL(None).malloc_trim(0)
    Path("/proc/self/clear_refs").write_text("5")  # resets the high-water mark
    before = _status_bytes("VmRSS")
    work()
    return _status_bytes("VmHWM") - before


def _status_bytes(field):
    return 1024 * int(re.search(rf"{field}:\s+(\d+)", Path("/proc/self/status").read_text())[1])
