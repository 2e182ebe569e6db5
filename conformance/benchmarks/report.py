"""Results as Markdown tables, and their places in docs/performance.md."""

import os
import platform
import re
from importlib import metadata
from pathlib import Path

PAGE = Path(__file__).parents[2] / "docs" / "performance.md"

_PACKAGES = ("numpy", "torch", "jax", "tensorflow", "tensorflow-cpu", "keras", "array-api-compat")


def machine(device):
    """The hardware and the versions, as a sentence."""
    info = Path("/proc/cpuinfo")
    named = re.search(r"model name\s*: (.*)", info.read_text()) if info.exists() else None
    hardware = f"{os.cpu_count()} cores of {named[1] if named else platform.processor()}"
    if device == "cuda":
        import torch

        hardware = f"{torch.cuda.get_device_name()} (CUDA {torch.version.cuda}) and {hardware}"
    found = {x.name.lower().replace("_", "-"): x.version for x in metadata.distributions()}
    versions = ", ".join(f"{name} {found[name]}" for name in _PACKAGES if name in found)
    return f"{hardware}, {platform.system()}, Python {platform.python_version()}, {versions}."


def rows(results):
    """One row for each name and set of contestants, and one cell for each column."""
    columns = list(dict.fromkeys(result.column for result in results))
    by_row = {}
    for result in results:
        key = result.name, " / ".join(result.ours), result.peer if len(columns) == 1 else None
        by_row.setdefault(key, {})[result.column] = result
    yield ["Work", "Through", "Peer", *columns]
    for (name, through, _), found in by_row.items():
        peers = ", ".join(dict.fromkeys(result.peer or "none" for result in found.values()))
        yield [name, through, peers, *[cell(found[x]) if x in found else "" for x in columns]]


def cell(result):
    """The speeds, then the peer's time, and our peak memory over the peer's. Without a peer, our times."""
    _, _, peer, ours, seconds, memory = result
    if peer is None:
        return " / ".join(_duration(seconds[name]) for name in ours)
    speeds = " / ".join(f"{seconds[peer] / seconds[name]:.2f}x" for name in ours)
    shares = " / ".join(f"{memory[name] / memory[peer]:.2f}" for name in ours if memory)
    return f"{speeds} ({_duration(seconds[peer])}{'; ' * bool(shares)}{shares})"


def _duration(seconds):
    return f"{seconds * 1e3:,.1f} ms" if seconds >= 1e-3 else f"{seconds * 1e6:.0f} µs"


def table(cells):
    header, *body = cells
    return "".join(f"| {' | '.join(row)} |\n" for row in [header, ["---"] * len(header), *body])


def publish(name, text):
    """Replace what stands between the page's two marks of this name."""
    before, mark, rest = PAGE.read_text("utf-8").partition(f"<!-- {name} -->\n")
    if not mark:
        raise LookupError(f"{PAGE} has no place for {name}.")
    PAGE.write_text(f"{before}{mark}\n{text}\n{rest[rest.index('<!-- end -->') :]}", "utf-8")
