"""The tables that the docs print. `python -m conformance.doc_tables` rewrites them."""

import inspect
import re
from pathlib import Path

from conformance.catalog import LOSSES, METRICS
from conformance.departures import DEPARTURES

DOCS = Path(__file__).parents[1] / "docs"


def _table(*rows):
    return "".join(f"| {' | '.join(row)} |\n" for row in [rows[0], ["---"] * len(rows[0]), *rows[1:]])


def _shown(value):
    if isinstance(value, type):
        return "raises" if value is Exception else value.__name__
    return value if isinstance(value, str) else f"{value:.5g}".replace("nan", "NaN")


def departures():
    rows = ([row.host, row.kind, row.example, _shown(row.theirs), _shown(row.ours)] for row in DEPARTURES)
    return _table(["Host", "Departure", "Example", "Host's result", "Ours"], *rows)


def support():
    rows = []
    for function, row in {row.function: row for row in LOSSES}.items():
        own = [p.name for p in inspect.signature(function).parameters.values() if p.kind is p.KEYWORD_ONLY]
        unit = "vector" if row.per_vector else "element"
        rows.append(
            [f"`losses.{function.__name__}`", f"one loss per {unit}", ", ".join(f"`{n}`" for n in own)]
        )
    for function, stream in {row.function: row.stream for row in METRICS}.items():
        forms = [row for row in METRICS if row.function is function]
        tasks = ", ".join(dict.fromkeys(row.task for row in forms))
        own = "`average`" if any(row.fixed for row in forms) else ""
        rows.append([f"`metrics.{function.__name__}`, `{stream.__name__}`", tasks, own])
    return _table(["Function", "Works on", "Its own options"], *rows)


def current_pages():
    """Each page with a generated table, and its text with that table up to date."""
    for name, table in [("drop-ins.md", departures()), ("support.md", support())]:
        before, _, after = re.split(
            r"(?<=<!-- generated -->\n)|(?=<!-- end -->)", (DOCS / name).read_text("utf-8")
        )
        yield DOCS / name, f"{before}\n{table}\n{after}"


if __name__ == "__main__":
    for path, text in current_pages():
        path.write_text(text, "utf-8")
