"""Small steps on arrays that the tallies and formulas share."""

from lossmith._backends import Array, Backend
from lossmith._inputs import align, align_mask, both, neutral, precision_of
from lossmith._values import Range, check_range
from lossmith.metrics._site import Inputs

_WEIGHT_RANGE = Range(0, 3e38, "A weight of {value:.9g} is negative or not finite.")


def require_target(inputs: Inputs) -> None:
    if inputs.target is None:
        raise TypeError("This metric needs a target.")


def aligned(xp: Backend, inputs: Inputs, like: Array, axis: int | None) -> tuple[Array | None, Array | None]:
    """The weight and the mask, in the rank of `like`."""
    return (
        None if inputs.weight is None else align(xp, inputs.weight, like, axis, "weight"),
        None if inputs.mask is None else align_mask(xp, inputs.mask, like, axis),
    )


def checked_weight(
    xp: Backend, weight: Array | None, mask: Array | None
) -> tuple[Array | None, Array | None]:
    """The weight in the widest float, 0 under the mask, and whether it is valid."""
    if weight is None:
        return None, None
    weight = neutral(xp, weight, mask, xp.widest_float(weight))
    return weight, everywhere(xp, check_range(xp, weight, _WEIGHT_RANGE))


def everywhere(xp: Backend, *checks: Array | None) -> Array | None:
    """Whether all the checks hold throughout; None if that is known."""
    verdict = None
    for valid in checks:
        if valid is not None:
            verdict = both(verdict, xp.all(valid))
    return verdict


def exact_float(xp: Backend, x: Array) -> Array:
    """`x` in a float that keeps its values apart."""
    return xp.astype(x, xp.widest_float(x) if xp.kind(x) == "integral" else precision_of(xp, x))


def as_rows(xp: Backend, x: Array | None, like: Array, axis: int | None, columns: int) -> Array:
    """`x`, which broadcasts against `like`, as a matrix: `axis` gives the columns, or 1 if `x` repeats there."""
    if x is None:
        return None
    shape = list(xp.shape(like))
    if axis is None:
        return xp.reshape(xp.broadcast_to(x, tuple(shape)), (-1, 1))
    shape[axis] = 1 if x.shape[axis] == 1 else columns
    order = (*range(axis), *range(axis + 1, like.ndim), axis)
    return xp.reshape(xp.permute_dims(xp.broadcast_to(x, tuple(shape)), order), (-1, shape[axis]))


def ratio(xp: Backend, part: Array | float, whole: Array, empty: float = 0.0) -> Array:
    """part / whole, or `empty` where the whole is 0."""
    return xp.where(whole == 0, empty, part / xp.where(whole == 0, 1.0, whole))
