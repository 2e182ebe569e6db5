"""Picks the backend for a call. A framework is considered only once the user has imported it."""

import importlib
import sys
from collections.abc import Callable
from typing import Any

import numpy as np

from lossmith._backends.backend import Backend, backend_for_library
from lossmith._backends.numpy import NUMPY
from lossmith._backends.terms import Array, DType, Kernel, Layer, Slope, Square
from lossmith._extras import require

__all__ = [
    "NUMPY",
    "Array",
    "Backend",
    "DType",
    "Kernel",
    "Layer",
    "Slope",
    "Square",
    "backend_named",
    "backend_of",
    "find_backend",
    "gather_processes",
    "pytree_children",
    "unwrap",
]

_HOST_TYPES = (np.ndarray, list, tuple, float, int, np.generic)


def backend_of(value: Any) -> Backend | None:
    """The backend of a framework's array; None for NumPy arrays, lists and other host data."""
    if type(value) is np.ndarray:
        return None
    # No cache and no array_namespace: torch.compile warns about both.
    if "torch" in sys.modules and isinstance(value, sys.modules["torch"].Tensor):
        import lossmith._backends.torch as torch_backend

        return torch_backend.TORCH
    if isinstance(value, _HOST_TYPES):
        return None
    if "jax" in sys.modules and isinstance(value, sys.modules["jax"].Array):
        import lossmith._backends.jax as jax_backend

        return jax_backend.JAX
    if _is_keras_variable(value):
        return backend_of(value.value)
    if "tensorflow" in sys.modules and sys.modules["tensorflow"].is_tensor(value):
        import lossmith._backends.tensorflow as tensorflow_backend

        return tensorflow_backend.TENSORFLOW
    if hasattr(value, "__array_namespace__"):
        return backend_for_library(value.__array_namespace__())
    return None


def backend_named(name: str) -> Backend:
    """The backend that a user asks for where there is no array to go by. This imports its framework."""
    if name == "numpy":
        return NUMPY
    if name not in ("torch", "jax", "tensorflow"):
        raise ValueError(f"Pass backend='numpy', 'torch', 'jax' or 'tensorflow'; got {name!r}.")
    require(name, name, f"backend={name!r}")
    backend: Backend = getattr(importlib.import_module(f"lossmith._backends.{name}"), name.upper())
    return backend


def find_backend(*values: Any) -> tuple[Backend, Array]:
    """The one backend among `values`, and its first array, whose device the others follow."""
    found: Backend = NUMPY
    first = None
    for value in values:
        if value is None or (first is not None and type(value) is type(first)):
            continue
        backend = backend_of(value)
        if backend is None:
            continue
        if first is None:
            found, first = backend, unwrap(value)
        elif backend is not found:
            raise TypeError(f"Got arrays of both {found.name} and {backend.name}; convert one of them.")
    return found, first


def gather_processes(value: Callable[[], Any], group: Any) -> list[Any] | None:
    """The `value()` of each process of a torch.distributed group; None if this process is on its own."""
    distributed = sys.modules.get("torch.distributed")
    if distributed is None or not (distributed.is_available() and distributed.is_initialized()):
        return None
    values = [None] * distributed.get_world_size(group)
    distributed.all_gather_object(values, value(), group)
    return values


def unwrap(value: Any) -> Any:
    """The array inside a Keras variable; any other value as it is."""
    return value.value if _is_keras_variable(value) else value


def pytree_children(value: Any) -> list[Any] | None:
    """The leaves of a container registered with JAX; None for anything else."""
    if "jax" not in sys.modules:
        return None
    leaves: list[Any] = sys.modules["jax"].tree.leaves(value)
    return None if len(leaves) == 1 and leaves[0] is value else leaves


def _is_keras_variable(value: Any) -> bool:
    return "keras" in sys.modules and isinstance(value, sys.modules["keras"].Variable)
