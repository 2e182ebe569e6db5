"""NumPy works on one core, but lets other threads run meanwhile."""

import os
from collections.abc import Callable, Sequence
from typing import TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")

_MOST_THREADS = 8  # with more, they wait for memory and for the interpreter


def map_on_cores(function: Callable[[Item], Result], items: Sequence[Item]) -> list[Result]:
    """In order. It takes no more threads than the process has cores, or than OMP_NUM_THREADS allows."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    allowed = os.environ.get("OMP_NUM_THREADS", "")
    threads = min(cores, int(allowed) if allowed.isdecimal() else cores, len(items) // 2, _MOST_THREADS)
    if threads < 2:
        return [function(item) for item in items]
    from concurrent.futures import ThreadPoolExecutor  # slow to import

    with ThreadPoolExecutor(threads) as pool:
        return list(pool.map(function, items))
