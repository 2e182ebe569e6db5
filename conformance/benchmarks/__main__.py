"""Prints our time and peak memory beside the peer's. Each group runs in a fresh process."""

import argparse
import os
import subprocess
import sys
from functools import partial

import torch

from conformance.benchmarks import (
    bleurt_races,
    detection_races,
    measure,
    metric_races,
    other_races,
    text_races,
    torch_races,
)

_HUGE_PAGES = {"THP_MEM_ALLOC_ENABLE": "1"}

# name: (races, environment)
GROUPS = {
    "large": (torch_races.large, {}),
    "large-huge-pages": (torch_races.large, _HUGE_PAGES),
    "layouts": (torch_races.layouts, {}),
    "layouts-huge-pages": (torch_races.layouts, _HUGE_PAGES),
    "medium": (torch_races.medium, {}),
    "catalog": (torch_races.catalog, {}),
    "linear": (torch_races.linear, {}),
    "linear-huge-pages": (torch_races.linear, _HUGE_PAGES),
    "linear-jax": (other_races.linear_in_jax, {}),
    "linear-tf": (other_races.linear_in_tensorflow, {}),
    "ctc": (torch_races.ctc, {}),
    "ctc-jax": (other_races.ctc_in_jax, {}),
    "small": (torch_races.small, {}),
    "torch-compile": (torch_races.compiled, {}),
    "jax-jit": (other_races.jax_jit, {}),
    **{
        f"tf-{mode}": (partial(other_races.tensorflow, mode=mode), {})
        for mode in ("eager", "function", "xla")
    },
    "numpy": (other_races.numpy, {}),
    "roc-auc": (metric_races.roc_auc, {}),
    "counting": (metric_races.counting, {}),
    "counting-huge-pages": (metric_races.counting, _HUGE_PAGES),
    "metric-streams": (metric_races.streams, {}),
    "metric-layouts": (metric_races.layouts, {}),
    "metric-catalog": (metric_races.catalog, {}),
    "map": (detection_races.mean_average_precision, {}),
    "map-scaling": (detection_races.scaling, {}),
    "map-layouts": (detection_races.layouts, {}),
    "box-iou": (detection_races.overlaps, {}),
    **{name: (races, {}) for name, races in text_races.GROUPS.items()},
    "bleurt": (bleurt_races.on_torch, {}),
    "bleurt-texts": (bleurt_races.other_texts, {}),
    "bleurt-tiny": (bleurt_races.tiny, {}),
    "bleurt-large": (bleurt_races.large, {}),
    "bleurt-backends": (bleurt_races.other_backends, {}),
}

COLUMNS = ["Work", "Through", "Peer", "Our time", "Peer's time", "Speed", "Peak MiB, ours / peer's"]


def print_row(cells):
    print("|", " | ".join(cells), "|", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "groups", nargs="*", metavar="group", help=f"any of {', '.join(GROUPS)}; default: all"
    )
    parser.add_argument("--device", choices=["cpu", "cuda"], default="cpu")
    parser.add_argument("--here", action="store_true", help="run in this process, as for a profiler")
    arguments = parser.parse_args()
    if unknown := set(arguments.groups) - set(GROUPS):
        parser.error(f"no such group: {', '.join(sorted(unknown))}")
    if arguments.device == "cuda" and not torch.cuda.is_available():
        parser.error("--device cuda, but torch finds no CUDA device")

    for group in arguments.groups or GROUPS:
        races, environment = GROUPS[group]
        if not arguments.here:
            command = [sys.executable, "-m", __package__, group, "--device", arguments.device, "--here"]
            inherited = {name: value for name, value in os.environ.items() if name not in _HUGE_PAGES}
            subprocess.run(command, env=inherited | environment | {"KERAS_BACKEND": "tensorflow"}, check=True)
            continue
        print(f"\n### {group}\n")
        print_row(COLUMNS)
        print_row(["---"] * len(COLUMNS))
        for race in races(arguments.device):
            for row in measure.run(race, arguments.device):
                print_row(row)


if __name__ == "__main__":
    main()
