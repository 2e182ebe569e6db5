"""Penalties on parameters.

Each takes an array, or any nest of them: lists, tuples, dicts, iterators such as `model.parameters()`,
dataclasses and JAX pytrees. It returns one number, summed over every element.
"""

import dataclasses
from collections.abc import Iterable, Iterator
from typing import Any

from lossmith._backends import Array, Backend, Square, backend_of, find_backend, pytree_children
from lossmith._backends.autograph import unconverted
from lossmith._inputs import convert, working_dtype
from lossmith._options import number
from lossmith.losses._batch import Batch
from lossmith.losses._formula import Formula, Terms

__all__ = ["elastic_net", "l1", "l2"]


@unconverted
def l1(params: Any) -> Array:
    """The sum of absolute values, with gradient 0 at 0.

    >>> float(l1({"kernel": [[1.0, -2.0]], "bias": [3.0]}))
    6.0
    """
    return _total(params, _absolute)


@unconverted
def l2(params: Any) -> Array:
    """The sum of squares: not halved, and without a root.

    >>> float(l2({"kernel": [[1.0, -2.0]], "bias": [3.0]}))
    14.0
    """
    return _total(params, _square)


@unconverted
def elastic_net(params: Any, *, l1: float = 1.0, l2: float = 1.0) -> Array:
    """l1 * sum(|x|) + l2 * sum(x^2).

    >>> float(elastic_net([1.0, -2.0, 3.0], l1=0.5, l2=0.25))
    6.5
    """
    l1, l2 = number(l1, "l1"), number(l2, "l2")

    def formula(xp: Backend, x: Array, _: None) -> Terms:
        losses = xp.add_product(xp.scale(xp.abs(x), l1), l2, xp.square(x))
        return losses, lambda: xp.add_product(xp.scale(xp.sign(x), l1), 2 * l2, x)

    return _total(params, formula)


def _absolute(xp: Backend, x: Array, _: None) -> Terms:
    return xp.abs(x), lambda: xp.sign(x)


def _square(xp: Backend, x: Array, _: None) -> Terms:
    return Square(x), lambda: (x, 2)


def _total(params: Any, formula: Formula) -> Array:
    leaves = tuple(_leaves(params))
    if not leaves and isinstance(params, Iterator):
        raise ValueError("The iterator is empty. One from model.parameters() lasts for one use only.")
    xp, like = find_backend(*leaves)
    arrays = tuple(convert(xp, leaf, like, "params") for leaf in leaves)
    dtype = working_dtype(xp, leaves, arrays)
    totals = [Batch(xp, array, None, dtype, reduction="sum").reduce(formula) for array in arrays]
    if len(totals) == 1:
        return totals[0]
    return xp.sum(xp.stack(totals)) if totals else xp.scalar(0, dtype, like)


def _leaves(nest: Any) -> list[Any]:
    if nest is None:
        return []
    if isinstance(nest, list | tuple) and nest and all(type(item) in (int, float) for item in nest):
        return [nest]
    if isinstance(nest, list | tuple | dict | Iterator):
        children: Iterable[Any] = nest.values() if isinstance(nest, dict) else nest
    elif backend_of(nest) is not None or isinstance(nest, float) or hasattr(nest, "__array__"):
        return [nest]
    else:
        children = _children(nest)
    return [leaf for child in children for leaf in _leaves(child)]


def _children(nest: Any) -> Iterable[Any]:
    if (leaves := pytree_children(nest)) is not None:
        return leaves
    if dataclasses.is_dataclass(nest):
        return [getattr(nest, field.name) for field in dataclasses.fields(nest)]
    if isinstance(nest, Iterable) and not isinstance(nest, str | bytes):
        # torch's ParameterDict is no Mapping.
        return list(nest.values() if hasattr(nest, "values") else nest)
    raise TypeError(
        f"Expected arrays or a nest of them as params, found {type(nest).__name__}. "
        "For a model, pass model.parameters() or model.trainable_weights."
    )
