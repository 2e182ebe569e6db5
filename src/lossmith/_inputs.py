"""What every loss and metric does first: convert its inputs, settle a dtype and check shapes."""

import math
from collections.abc import Sequence
from typing import Any

from lossmith._backends import NUMPY, Array, Backend, DType, backend_of, find_backend, unwrap
from lossmith._options import integer, label

MAX_PAIRS = 1 << 34

_REAL_KINDS = ("real floating", "integral", "bool")


def convert(xp: Backend, value: Any, like: Array, name: str) -> Array:
    """`value` as an array of real numbers, of the backend and device of `like`."""
    try:
        array = xp.convert(value if type(value) is type(like) else _for_backend(xp, value), like)
    except (TypeError, ValueError) as error:
        raise (TypeError if isinstance(error, TypeError) else ValueError)(f"In {name}: {error}") from None
    if xp.kind(array) not in _REAL_KINDS:
        raise TypeError(f"In {name}: Expected real numbers, got {array.dtype}.")
    return array


def _for_backend(xp: Backend, value: Any) -> Any:
    source, value = backend_of(value), unwrap(value)
    if source is None or source is xp:
        return value
    if xp is not NUMPY:
        raise TypeError(f"Got arrays of both {xp.name} and {source.name}; convert one of them.")
    return source.to_numpy(value)


def enter(
    pred: Any, target: Any, *others: Any, names: tuple[str, str] = ("the prediction", "the target")
) -> tuple[Backend, Array, Array, DType]:
    """The backend of a call, its two main arrays, and the float dtype to work in."""
    xp, like = find_backend(pred, target, *others)
    arrays = convert(xp, pred, like, names[0]), convert(xp, target, like, names[1])
    return xp, *arrays, working_dtype(xp, (pred, target), arrays)


def working_dtype(xp: Backend, given: tuple[Any, ...], arrays: tuple[Array, ...]) -> DType:
    """float64 if the floats that count are float64, and otherwise float32.

    A framework's arrays outrank host arrays, which outrank Python numbers: data is float64 in the
    latter two without anyone having chosen it.
    """
    if xp.float64 not in [array.dtype for array in arrays]:
        return xp.float32
    floats = [
        (_rank_of(value), array.dtype == xp.float64)
        for value, array in zip(given, arrays, strict=True)
        if xp.kind(array) == "real floating"
    ]
    top = max(rank for rank, _ in floats)
    return xp.float64 if any(wide for rank, wide in floats if rank == top) else xp.float32


def precision_of(xp: Backend, x: Array) -> DType:
    """The dtype to work in, where `x` alone decides."""
    return xp.float64 if x.dtype == xp.float64 else xp.float32


def neutral(xp: Backend, x: Array, mask: Array | None, dtype: DType) -> Array:
    """`x` in `dtype`, 0 under the mask. Masking only the result would let NaN into gradients."""
    x = xp.astype(x, dtype, copy=False)
    return x if mask is None else xp.keep(mask, x)


def _rank_of(value: Any) -> int:
    return 0 if isinstance(value, list | tuple | float) else 1 if backend_of(value) is None else 2


def lengths_agree(first: int | None, second: int | None) -> bool:
    return first is None or second is None or first == second


def shapes_agree(first: tuple[Any, ...], second: tuple[Any, ...]) -> bool:
    """Whether two shapes are equal as far as they are known."""
    return first == second or (len(first) == len(second) and all(map(lengths_agree, first, second)))


def pair(xp: Backend, pred: Array, target: Array, hint: str = "", name: str = "the target") -> Array:
    """`target` in the shape of `pred`. The two may differ by a last axis of length 1, and no more."""
    shape, given = tuple(pred.shape), tuple(target.shape)
    if not shapes_agree(shape, given):
        if shapes_agree(shape, (*given, 1)):
            target = xp.expand_dims(target, axis=-1)
        elif shapes_agree((*shape, 1), given):
            target = xp.squeeze(target, axis=-1)
        else:
            raise ValueError(f"The prediction has shape {shape}, but {name} has shape {given}.{hint}")
    return xp.require_lengths(target, pred, None)


def resolve_axis(axis: int, x: Array) -> int:
    if not -x.ndim <= integer(axis, "axis") < x.ndim:
        raise ValueError(f"axis={axis} does not exist in an array of shape {tuple(x.shape)}.")
    return int(axis % x.ndim)


def without(shape: tuple[Any, ...], axis: int | None) -> tuple[Any, ...]:
    return shape if axis is None else shape[:axis] + shape[axis + 1 :]


def has_labels(scores_shape: Sequence[Any], target: Array, axis: int) -> bool:
    """Whether `target` holds labels for the scores along `axis`; if not, it holds distributions."""
    shape, given = tuple(scores_shape), tuple(target.shape)
    samples = without(shape, axis)
    if shapes_agree(samples, given):
        return True
    if len(given) == len(shape):
        if given[axis] == 1 and shapes_agree(samples, without(given, axis)):
            return True
        if shapes_agree(shape, given):
            return False
        if given[-1] == 1 and shapes_agree(samples, given[:-1]):
            return True
    raise ValueError(
        f"The prediction has shape {shape} with classes on axis {axis}, but the target has shape {given}. "
        f"Labels need shape {samples}, and distributions {shape}."
    )


def label_column(xp: Backend, scores: Array, labels: Array, axis: int) -> Array:
    """Labels in the rank of `scores`, with length 1 on the class axis."""
    if labels.ndim == scores.ndim and labels.shape[axis] != 1:
        labels = xp.squeeze(labels, axis=-1)
    if labels.ndim < scores.ndim:
        labels = xp.expand_dims(labels, axis=axis)
    return xp.require_lengths(labels, scores, axis)


def align(xp: Backend, value: Any, pred: Array, axis: int | None, name: str) -> Array:
    """A weight or mask on the leading axes of the items, given the rank of `pred`.

    The items are the elements of `pred`, or its vectors along `axis`.
    """
    array = convert(xp, value, pred, name)
    items, given = without(tuple(pred.shape), axis), tuple(array.shape)
    leading = given[:-1] if len(given) == len(items) + 1 and given[-1] == 1 else given
    fits = len(leading) <= len(items) and all(
        n == 1 or lengths_agree(n, wanted) for n, wanted in zip(leading, items, strict=False)
    )
    if not fits:
        raise ValueError(f"{name} has shape {given}, which does not match the leading axes of {items}.")
    if axis is None and len(given) == len(items):
        return array
    shape = xp.shape(array)[: len(leading)] + (1,) * (len(items) - len(leading))
    return xp.reshape(array, shape if axis is None else (*shape[:axis], 1, *shape[axis:]))


def align_mask(xp: Backend, mask: Any, pred: Array, axis: int | None) -> Array:
    mask = align(xp, mask, pred, axis, "mask")
    return mask if xp.kind(mask) == "bool" else mask != 0


def require_room_for_pairs(*lengths: Any) -> None:
    """For a result with these axes, some of which may be unknown."""
    if math.prod([n for n in lengths if isinstance(n, int)]) > MAX_PAIRS:
        raise ValueError(
            f"All pairs would take shape {lengths}, past the limit of 2^34 numbers. Split the input."
        )


def both(first: Array | None, second: Array | None) -> Array | None:
    """The conjunction of two boolean arrays, where None stands for all true."""
    return second if first is None else first if second is None else first & second


def not_ignored(xp: Backend, target: Array, ignore_index: int | None) -> Array | None:
    """Where `target` differs from `ignore_index`; None if that is everywhere."""
    if ignore_index is None:
        return None
    kind, ignore_index = xp.kind(target), label(ignore_index, "ignore_index")
    if kind == "bool":
        return xp.as_index(target) != ignore_index
    if kind == "integral" and not xp.iinfo(target.dtype).min <= ignore_index <= xp.iinfo(target.dtype).max:
        return None  # comparing would wrap it into the dtype: -100 is 156 in uint8
    return target != ignore_index
