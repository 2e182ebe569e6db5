"""The tables that the docs print. `python -m conformance.doc_tables` rewrites them."""

import dataclasses
import inspect
import json
import re
import textwrap
from pathlib import Path
from typing import is_typeddict

import lossmith.keras
import lossmith.torch
from conformance.benchmarks import report
from conformance.catalog import ONE_OF_EACH
from conformance.departures import DEPARTURES
from conformance.metric_catalog import METRICS
from conformance.migrations import MIGRATIONS
from lossmith import custom, detection, losses, metrics, penalties, plot, text
from lossmith.metrics._task import Task

DOCS = Path(__file__).parents[1] / "docs"


def _table(*rows):
    return report.table(rows)


def _shown(value):
    if isinstance(value, type):
        return "raises" if value is Exception else value.__name__
    return value if isinstance(value, str) else f"{value:.5g}".replace("nan", "NaN")


def departures(host):
    rows = (
        [row.kind, row.example, _shown(row.theirs), _shown(row.ours)]
        for row in DEPARTURES
        if row.host == host
    )
    return _table(["Departure", "Example", "Host's result", "Ours"], *rows)


def migrations():
    sections = []
    for name, (advice, rows) in MIGRATIONS.items():
        sections += [
            f"## {name}",
            advice,
            _table([name, "lossmith"], *([f"`{x}`" for x in row] for row in rows)),
        ]
    return "\n\n".join(section.strip() for section in sections) + "\n"


def reference(*modules, names=None):
    """Each function's or class's signature and docstring. A class stands beside the function of its name."""
    sections = []
    for module in modules:
        public = names or getattr(module, "__all__", None)
        for name in sorted(public, key=lambda name: (name.replace("_", "").lower(), name.islower())):
            item = getattr(module, name, None)
            if inspect.isfunction(item) or (inspect.isclass(item) and not is_typeddict(item)):
                sections += _entry(f"{module.__name__.removeprefix('lossmith.')}.{name}", item)
                for method, function in vars(item).items() if inspect.isclass(item) else ():
                    if method[0] != "_" and inspect.isfunction(function) and function.__doc__:
                        sections += _entry(f"{name}.{method}", function, "###")
    return "\n\n".join(filter(None, sections)) + "\n"


def _entry(title, item, level="##"):
    parameters = [
        p.replace(annotation=p.empty, default=_Shown(p.default))
        if isinstance(p.default, metrics.Metric)
        else p.replace(annotation=p.empty)
        for p in inspect.signature(item).parameters.values()
        if p.name != "self"
    ]
    prose, _, example = (inspect.getdoc(item) or "").partition(">>> ")
    prose = "" if prose.startswith(f"{item.__name__}(") else re.sub(r"(Args|Attributes):\n", "\n", prose)
    prose = re.sub(r"\n    ([\w, ]+): ", r"\n- `\1`: ", prose).replace("\n        ", "\n  ")
    prose = re.sub(r"\n{3,}", "\n\n", prose).strip()
    prose = re.sub(r"(?<=\S)\*|\*(?=\S)", r"\\*", prose)  # or Markdown would read emphasis
    call = textwrap.fill(f"{item.__name__}{inspect.Signature(parameters)}", 84, subsequent_indent="    ")
    signature = f"```python\n{call}\n```"
    return [f"{level} {title}", signature, prose, example and f"```pycon\n>>> {example}\n```"]


class _Shown:
    def __init__(self, metric):
        self.metric = metric

    def __repr__(self):
        return _default(self.metric)


def support():
    rows = []
    for row in ONE_OF_EACH:
        name, parameters = row.function.__name__, inspect.signature(row.function).parameters.values()
        own = ", ".join(f"`{p.name}`" for p in parameters if p.kind is p.KEYWORD_ONLY)
        rows.append([f"[`losses.{name}`](reference.md#losses{name})", row.unit, own])
    return _table(["Function", "One loss per", "Its own options"], *rows) + "\n## Metrics\n\n" + _metrics()


def _metrics():
    shared = {field.name for field in dataclasses.fields(Task)}
    functions = {row.function.__name__: row.stream for row in METRICS}
    rows = []
    for name, stream in (
        functions | {"classification_report": metrics.ClassificationReport, None: metrics.MeanLoss}
    ).items():
        own = [
            f"`{p.name}`" if p.default in (p.empty, None, "binary") else f"`{p.name}={_default(p.default)}`"
            for p in inspect.signature(stream).parameters.values()
            if p.name not in shared
        ]
        summary = inspect.getdoc(stream).partition("\n")[0].replace("|", r"\|")
        row = next((row for row in METRICS if row.stream is stream), None)
        is_fixed = row is None or row.metric.fixed_size
        in_graphs = "yes" if is_fixed else "with `bins`" if "`bins`" in own else "no"
        in_keras = "yes" if stream.__name__ in lossmith.keras.metrics.__all__ else "no"
        names = ", ".join(f"`{x}`" for x in (name, stream.__name__) if x)
        rows.append([names, summary, ", ".join(own), in_graphs, in_keras])
    return _table(
        ["Function and class", "What it is", "Its own options", "Updates in a graph", "Keras class"], *rows
    )


def _default(value):
    return f"{type(value).__name__}()" if isinstance(value, metrics.Metric) else json.dumps(value)


def current_pages():
    """Each page with a generated table, and its text with that table up to date."""
    tables = {f"migrating-{host}.md": departures(host) for host in ("torch", "keras")}
    wrappers = ["WrappedLoss", "WrappedMetric", "ValidationMetrics"]
    tables |= {
        "migrating-others.md": migrations(),
        "support.md": support(),
        "reference.md": reference(losses, penalties, custom),
        "reference-metrics.md": reference(metrics),
        "reference-tasks.md": reference(detection, text, plot)
        + "\n"
        + reference(lossmith.torch, lossmith.keras.losses, lossmith.keras.metrics, names=wrappers),
    }
    for name, table in tables.items():
        before, mark, rest = (DOCS / name).read_text("utf-8").partition("<!-- generated -->\n")
        yield DOCS / name, f"{before}{mark}\n{table}\n{rest[rest.index('<!-- end -->') :]}"


if __name__ == "__main__":
    for path, page in current_pages():
        path.write_text(page, "utf-8")
