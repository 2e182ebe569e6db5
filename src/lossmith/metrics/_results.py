"""Any metric's result as flat NumPy arrays."""

import dataclasses
from collections.abc import Mapping
from typing import Any

import numpy as np

from lossmith._backends import Array
from lossmith.metrics._site import HOST


def leaves(result: Any, path: tuple[Any, ...] = ()) -> dict[tuple[Any, ...], Array]:
    """The numbers in a result as float64, each under the names that lead to it."""
    if hasattr(result, "_asdict"):
        result = result._asdict()
    elif dataclasses.is_dataclass(result):
        result = vars(result)
    elif isinstance(result, list) and any(isinstance(part, tuple) for part in result):  # one curve a class
        result = dict(enumerate(result))
    if isinstance(result, Mapping):
        return {at: x for name, part in result.items() for at, x in leaves(part, (*path, name)).items()}
    return {path: HOST.fetch(result).astype(np.float64)}
