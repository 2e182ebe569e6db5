"""Checks on values. Eager on the CPU they raise; elsewhere they return where the values are valid."""

from typing import Any, NamedTuple

from lossmith._backends import Array, Backend
from lossmith._inputs import both, not_ignored
from lossmith._options import label


class Range(NamedTuple):
    low: float
    high: Any
    message: str  # may use {value} and {high}
    error: type[Exception] = ValueError
    whole: bool = False  # whether fractions are refused too


def check_range(xp: Backend, x: Array, allowed: Range) -> Array | None:
    """Where `x` lies in the range; None if it is known to do so everywhere."""
    if not xp.is_readable(x):
        inside = (x >= allowed.low) & (x <= allowed.high)
        return inside & (xp.floor(x) == x) if allowed.whole else inside
    if 0 not in tuple(x.shape):
        least, greatest = xp.bounds(x)
        if not (allowed.low <= least and greatest <= allowed.high):
            value = greatest if allowed.low <= least else least
            raise allowed.error(allowed.message.format(value=value, high=allowed.high))
        if allowed.whole and xp.bounds(x - xp.floor(x))[1]:
            values = xp.to_numpy(x)
            raise allowed.error(allowed.message.format(value=values[values % 1 != 0][0], high=allowed.high))
    return None


def check(xp: Backend, valid: Array, message: str) -> Array | None:
    """`valid`, or None if it is known to hold everywhere."""
    if not xp.is_readable(valid):
        return valid
    if not xp.to_numpy(valid).all():  # torch's own is many times slower
        raise ValueError(message)
    return None


_LABEL_MESSAGE = "Label {value:.9g} is outside 0 to {high}. If it marks padding, pass ignore_index= or mask=."


def read_labels(
    xp: Backend,
    labels: Array,
    classes: Any,
    mask: Array | None,
    ignore_index: int | None,
    message: str = _LABEL_MESSAGE,
    error: type[Exception] = ValueError,
) -> tuple[Array, Array | None, Array | None]:
    """Labels that are safe to index with, the mask less the ignored ones, and where they are valid."""
    ignore_index = None if ignore_index is None else label(ignore_index, "ignore_index")
    floating = xp.kind(labels) == "real floating"
    if floating:
        exact_up_to = 2 / float(xp.finfo(labels.dtype).eps)
        if isinstance(classes, int) and classes - 1 > exact_up_to:
            raise TypeError(f"{labels.dtype} cannot tell {classes} labels apart. Pass labels as integers.")
    else:
        labels = xp.as_index(labels)
        if xp.is_readable(labels) and _all_kept_and_valid(xp, labels, classes, ignore_index):
            return labels, mask, None
    mask = both(mask, not_ignored(xp, labels, ignore_index))
    if mask is not None:
        labels = xp.keep(mask, labels)
    whole = None
    if floating:
        whole = check(xp, xp.floor(labels) == labels, "Labels must be whole numbers, without NaN.")
    last = classes - 1 if isinstance(classes, int) else xp.scalar(classes - 1, labels.dtype, labels)
    valid = both(whole, check_range(xp, labels, Range(0, last, message, error)))
    return xp.as_index(labels if valid is None else xp.keep(valid, labels)), mask, valid


def _all_kept_and_valid(xp: Backend, labels: Array, classes: int, ignore_index: int | None) -> bool:
    if 0 in tuple(labels.shape):
        return True
    if ignore_index is None or not 0 <= ignore_index < classes:
        return xp.are_indices(labels, classes)
    least, greatest = xp.bounds(labels)
    return least >= 0 and greatest < classes and not least <= ignore_index <= greatest


def smallest_normal(xp: Backend, x: Array) -> float:
    return 2.0**-1022 if x.dtype == xp.float64 else 2.0**-126
