"""Every snippet of the docs is one that something runs."""

import re
import runpy
from pathlib import Path

import nox.registry
import pytest

ROOT = Path(__file__).parents[1]
PAGES = [*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_each_block_of_code_is_run(page):
    """pycon is a doctest. The reference's python blocks are signatures, and sh is checked below."""
    allowed = {"pycon", "{toctree}", "{literalinclude}", "python" if "reference" in page.name else "sh"}
    blocks = re.findall(r"^```(\S*).*?\n(.*?)^```", page.read_text("utf-8"), re.DOTALL | re.MULTILINE)
    assert {kind for kind, _ in blocks} <= allowed
    commands = [line for kind, code in blocks if kind == "sh" for line in code.splitlines()]
    assert all(line.startswith(("pip install .", "python dev.py ")) for line in commands)


def test_the_sessions_that_they_name_exist():
    runpy.run_path(str(ROOT / "noxfile.py"))
    calls = re.findall(r"python dev\.py((?: [a-z_]+)+)", "".join(page.read_text("utf-8") for page in PAGES))
    assert {"demo", "tests"} <= set("".join(calls).split()) <= set(nox.registry.get())
