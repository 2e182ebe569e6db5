"""Options as plain Python values. A NumPy scalar would promote float32 inputs, and "False" would count as true."""

import math
import operator
from typing import Any

import numpy as np


def real(value: Any, name: str) -> float:
    if type(value) in (int, float):
        return float(value)
    if getattr(value, "requires_grad", False) or getattr(value, "trainable", False):
        raise TypeError(
            f"{name} is a constant, so it would get no gradient. To train it, write the loss with lossmith.custom."
        )
    if not isinstance(value, str | bytes):
        try:
            return float(value)
        except (TypeError, ValueError, RuntimeError):
            pass
    raise TypeError(f"{name} must be one real number, known outside any trace; got {value!r}.")


def number(value: Any, name: str, low: float = 0.0, high: float = math.inf) -> float:
    found = real(value, name)
    if not low <= found <= high:
        raise ValueError(f"{name} must lie between {low:g} and {high:g}, got {value}.")
    return found


def positive(value: Any, name: str) -> float:
    found = real(value, name)
    if not found > 0:
        raise ValueError(f"{name} must be positive, got {value}.")
    return found


def integer(value: Any, name: str, least: int | None = None, most: int | None = None) -> int:
    """Such as labels.max() + 1."""
    try:
        found = value if type(value) is int else operator.index(value)
    except TypeError:
        raise TypeError(f"{name} must be an integer, got {value!r}.") from None
    if least is not None and found < least:
        raise ValueError(f"{name} must be at least {least}, got {found}.")
    if most is not None and found > most:
        raise ValueError(f"{name} may be at most {most:,}, got {found:,}.")
    return found


def label(value: Any, name: str) -> int:
    """An integer that may come as a float, as labels do."""
    return int(value) if isinstance(value, float | np.floating) and value % 1 == 0 else integer(value, name)


def flag(value: Any, name: str) -> bool:
    if type(value) is not bool and not (isinstance(value, int | np.bool_ | np.integer) and value in (0, 1)):
        raise TypeError(f"{name} must be True or False, got {value!r}.")
    return bool(value)
