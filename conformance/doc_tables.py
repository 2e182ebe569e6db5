"""The tables that the docs print. `python -m conformance.doc_tables` rewrites them."""

import dataclasses
import inspect
import json
import re
from pathlib import Path

from conformance.catalog import ONE_OF_EACH
from conformance.departures import DEPARTURES
from conformance.metric_catalog import METRICS
from lossmith import custom, losses, metrics, penalties
from lossmith.metrics._task import Task

DOCS = Path(__file__).parents[1] / "docs"


def _table(*rows):
    return "".join(f"| {' | '.join(row)} |\n" for row in [rows[0], ["---"] * len(rows[0]), *rows[1:]])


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


def reference():
    """Each function's signature and docstring."""
    sections = []
    for module in (losses, penalties, custom):
        for name in filter(str.islower, module.__all__):
            function = getattr(module, name)
            parameters = [
                p.replace(annotation=p.empty) for p in inspect.signature(function).parameters.values()
            ]
            text, _, example = inspect.getdoc(function).partition(">>> ")
            text = re.sub(r"\n    ([\w, ]+): ", r"\n- `\1`: ", text.replace("Args:\n", "\n")).replace(
                "\n        ", "\n  "
            )
            text = re.sub(r"\n{3,}", "\n\n", text).strip()
            text = re.sub(r"(?<=\S)\*|\*(?=\S)", r"\\*", text)  # or Markdown would read emphasis
            call = f"{module.__name__.removeprefix('lossmith.')}.{name}"
            sections += [f"## {call}", f"```python\n{name}{inspect.Signature(parameters)}\n```", text]
            sections += [f"```text\n>>> {example}\n```"] if example else []
    return "\n\n".join(sections) + "\n"


def support():
    rows = []
    for row in ONE_OF_EACH:
        name, parameters = row.function.__name__, inspect.signature(row.function).parameters.values()
        own = ", ".join(f"`{p.name}`" for p in parameters if p.kind is p.KEYWORD_ONLY)
        rows.append([f"[`losses.{name}`](reference.md#losses{name})", f"one loss per {row.unit}", own])
    return _table(["Function", "Works on", "Its own options"], *rows) + "\n## Metrics\n\n" + _metrics()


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
        rows.append([", ".join(f"`{x}`" for x in (name, stream.__name__) if x), summary, ", ".join(own)])
    return _table(["Function and class", "What it is", "Its own options"], *rows)


def _default(value):
    return f"{type(value).__name__}()" if isinstance(value, metrics.Metric) else json.dumps(value)


def current_pages():
    """Each page with a generated table, and its text with that table up to date."""
    tables = {f"migrating-{host}.md": departures(host) for host in ("torch", "keras")}
    for name, table in (tables | {"support.md": support(), "reference.md": reference()}).items():
        before, _, after = re.split(
            r"(?<=<!-- generated -->\n)|(?=<!-- end -->)", (DOCS / name).read_text("utf-8")
        )
        yield DOCS / name, f"{before}\n{table}\n{after}"


if __name__ == "__main__":
    for path, text in current_pages():
        path.write_text(text, "utf-8")
