"""Prints our time and peak memory beside the peer's. Each group runs in a fresh process."""

import argparse
import importlib
import os
import re
import subprocess
import sys

from conformance.benchmarks import report

_HUGE_PAGES = {"THP_MEM_ALLOC_ENABLE": "1"}


def _group(source, environment=None, **options):
    """`source` is imported only when it runs, so a machine needs no more than the peers of its groups."""
    return source, environment or {}, options


GROUPS = {
    "small": _group("torch_races.small"),
    "medium": _group("torch_races.medium"),
    "large": _group("torch_races.large"),
    "large-huge-pages": _group("torch_races.large", _HUGE_PAGES),
    "layouts": _group("torch_races.layouts"),
    "layouts-huge-pages": _group("torch_races.layouts", _HUGE_PAGES),
    "torch-drop-ins": _group("loss_catalog.torch_drop_ins"),
    "torch-core": _group("loss_catalog.torch_core"),
    "linear": _group("torch_races.linear"),
    "linear-huge-pages": _group("torch_races.linear", _HUGE_PAGES),
    "linear-jax": _group("structured_races.linear_in_jax"),
    "linear-tf": _group("structured_races.linear_in_tensorflow"),
    "ctc": _group("torch_races.ctc"),
    "ctc-jax": _group("structured_races.ctc_in_jax"),
    "torch-compile": _group("torch_races.compiled"),
    "torch-compile-drop-ins": _group("loss_catalog.torch_drop_ins", compiled=True),
    "jax-jit": _group("loss_catalog.jax_core"),
    **{f"tf-{x}": _group("loss_catalog.tensorflow", mode=x) for x in ("eager", "function", "xla")},
    **{f"fit-{x}": _group("keras_races.fit", {"KERAS_BACKEND": x}) for x in ("tensorflow", "jax", "torch")},
    "numpy": _group("loss_catalog.numpy_core"),
    "roc-auc": _group("metric_races.roc_auc"),
    "counting": _group("metric_races.counting"),
    "counting-huge-pages": _group("metric_races.counting", _HUGE_PAGES),
    "metric-streams": _group("metric_races.streams"),
    "metric-layouts": _group("metric_races.layouts"),
    "metrics-numpy": _group("metric_catalog.on_numpy"),
    "metrics-torch": _group("metric_catalog.on_torch"),
    **{f"metrics-{x}": _group("metric_catalog.compiled", framework=x) for x in ("jax", "tensorflow")},
    "map": _group("detection_races.mean_average_precision"),
    "map-scaling": _group("detection_races.scaling"),
    "map-layouts": _group("detection_races.layouts"),
    "box-iou": _group("detection_races.overlaps"),
    "bleu": _group("text_races.bleu"),
    "bleu-layouts": _group("text_races.bleu_layouts"),
    "bleu-bootstrap": _group("text_races.significance"),
    "chrf": _group("text_races.chrf"),
    "rouge": _group("text_races.rouge"),
    "rouge-stemming": _group("text_races.stemming"),
    "rouge-layouts": _group("text_races.rouge_layouts"),
    "bleurt": _group("bleurt_races.on_torch"),
    "bleurt-texts": _group("bleurt_races.other_texts"),
    "bleurt-tiny": _group("bleurt_races.tiny"),
    "bleurt-backends": _group("bleurt_races.other_backends"),
    "imports": _group("startup.imports"),
    "compiles": _group("startup.compiles"),
}


def measured(group, device, only):
    """The rows of a group's table. Each result is also shown as it comes."""
    from conformance.benchmarks import measure

    source, _, options = GROUPS[group]
    module, function = source.split(".")
    found = getattr(importlib.import_module(f"{__package__}.{module}"), function)(device, **options)
    if module == "startup":
        return list(found)
    results = []
    for race in found:
        if re.search(only, f"{race.name} {race.column}"):
            results.append(measure.run(race, device))
            print(race.name, race.column, report.cell(results[-1]), sep="; ", file=sys.stderr, flush=True)
    return list(report.rows(results))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("groups", nargs="*", metavar="group", help=f"of {', '.join(GROUPS)}; default: all")
    parser.add_argument("--device", choices=["cpu", "cuda"], default="cpu")
    choice = parser.add_mutually_exclusive_group()
    choice.add_argument("--only", default="", metavar="REGEX", help="run just the rows that match")
    choice.add_argument("--publish", action="store_true", help="write the tables into docs/performance.md")
    parser.add_argument("--here", action="store_true", help="run in this process, as for a profiler")
    arguments = parser.parse_args()
    if unknown := set(arguments.groups) - set(GROUPS):
        parser.error(f"no such group: {', '.join(sorted(unknown))}")
    if arguments.publish and arguments.device != "cpu":
        parser.error("the page holds the CPU's tables; for a GPU's, run python -m conformance.gpu")

    failed = []
    for group in arguments.groups or GROUPS:
        if arguments.here:
            text = report.table(measured(group, arguments.device, arguments.only))
            print(f"\n### {group}\n\n{text}", flush=True)
            if arguments.publish:
                report.publish(group, text)
                report.publish("machine", report.machine(arguments.device) + "\n")
            continue
        options = [x for x in sys.argv[1:] if x not in GROUPS]
        inherited = {name: value for name, value in os.environ.items() if name not in _HUGE_PAGES}
        environment = inherited | {"KERAS_BACKEND": "tensorflow"} | GROUPS[group][1]
        if subprocess.run(
            [sys.executable, "-m", __package__, group, "--here", *options], env=environment
        ).returncode:
            failed.append(group)
    sys.exit(f"Failed: {', '.join(failed)}" if failed else 0)


if __name__ == "__main__":
    main()
