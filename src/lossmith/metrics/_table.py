"""Results as plain text."""

import unicodedata
from collections.abc import Sequence
from typing import Any


def table(lines: Sequence[Sequence[str]]) -> str:
    """The first cell of a line is its name, and the others are set flush right. A line may be empty."""
    names = max(_width(line[0]) for line in lines if line)
    numbers = max(len(cell) for line in lines for cell in line[1:]) + 2
    return "\n".join(
        line[0] + " " * (names - _width(line[0])) + "".join(cell.rjust(numbers) for cell in line[1:])
        if line
        else ""
        for line in lines
    )


def printable(name: Any) -> str:
    """A name that cannot break a line or steer the terminal."""
    return "".join(c if c.isprintable() else repr(c)[1:-1] for c in str(name))


def _width(text: str) -> int:
    return sum(
        2 if unicodedata.east_asian_width(c) in "WF" else unicodedata.category(c) != "Mn" for c in text
    )
