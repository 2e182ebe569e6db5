"""What a formula is, and the guards that let anyone's formula run under masks and in blocks."""

import math
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

import numpy as np

from lossmith._backends import Array, Backend, DType, Slope
from lossmith._inputs import shapes_agree, without

#: The losses, and how to get their derivative by the prediction.
Terms: TypeAlias = tuple[Array, Slope]

#: formula(xp, pred, target, *parameters) returns `Terms`, or the losses alone.
Formula: TypeAlias = Callable[..., Any]

_OURS = ("lossmith.losses.", "lossmith.metrics.", "lossmith.penalties", "lossmith.torch.", "lossmith.keras.")


def is_built_in(formula: Formula) -> bool:
    return str(getattr(getattr(formula, "func", formula), "__module__", "")).startswith(_OURS)


def apply(xp: Backend, formula: Formula, inputs: Sequence[Array], axis: int | None) -> Terms:
    """The formula's terms, with one loss an item in the rank of the prediction."""
    losses, slope = _terms(formula(xp, *inputs))
    losses = xp.spelled_out(losses)
    shape, found = tuple(inputs[0].shape), tuple(losses.shape)
    if axis is None:
        fits = shapes_agree(shape, found)
    elif len(found) < len(shape):
        fits = shapes_agree(without(shape, axis), found)
        losses = xp.expand_dims(losses, axis=axis) if fits else losses
    else:
        fits = shapes_agree((*shape[:axis], 1, *shape[axis + 1 :]), found)
    if not fits:
        unit = "element" if axis is None else f"vector along axis {axis}"
        raise ValueError(
            f"The formula must return one loss per {unit} of shape {shape}, but returned {found}."
        )
    return xp.astype(losses, inputs[0].dtype, copy=False), slope


def guarded(xp: Backend, formula: Formula, inputs: Sequence[Array], axis: int | None, mask: Array) -> Terms:
    """`apply`, for a formula that may not be finite at the zeros that masked items have become."""
    pred, target, *parameters = inputs
    shielded = [x if x is None else xp.where(mask, x, xp.stop_gradient(x)) for x in parameters]
    losses, slope = apply(xp, formula, [pred, target, *shielded], axis)
    if slope is None:
        return xp.keep(mask, losses), None

    def kept_slope() -> Array:
        found = slope()
        return xp.keep(mask, found[0] * found[1] if isinstance(found, tuple) else found)

    return xp.keep(mask, losses), kept_slope


def runs_in_blocks(
    xp: Backend, formula: Formula, inputs: Sequence[Array], axis: int | None, dtype: DType, has_labels: bool
) -> bool:
    """Whether each of a few made-up items costs the same alone as among the others, with no hidden gradient.

    A formula fails this if it captures an array or a trainable number, or looks across items.
    """
    pred, target, *parameters = inputs
    shape = [n if other == axis else min(n, 2) for other, n in enumerate(pred.shape)]
    corner, first, last = (
        tuple(slice(None) if other == axis else part for other in range(pred.ndim))
        for part in (slice(2), slice(1), slice(-1, None))
    )

    def made_up(start: float, stop: float) -> Array:  # real data is often flat, with a loss of 0
        values = np.linspace(start, stop, math.prod(shape)).reshape(shape)
        return xp.astype(xp.convert(values, pred), dtype)

    def losses_of(arrays: Sequence[Array], index: tuple[slice, ...] = ()) -> Array:
        sample = [x if x is None else x[(*index, ...)] for x in arrays]
        return xp.evaluate_whole(lambda xp, *given: (*_terms(formula(xp, *given)), None), sample, axis, None)

    truth = target[corner] if has_labels else made_up(1.0, 0.05)
    arrays = [
        made_up(0.2, 0.9),
        truth,
        *(x if x is None else xp.stop_gradient(x[corner]) for x in parameters),
    ]
    try:
        together, alone = losses_of(arrays), [losses_of(arrays, index) for index in (first, last)]
    except (ValueError, RuntimeError, IndexError):  # it needs the whole shape, or will fail on that too
        return False
    if xp.is_tracked(together) or any(length != 1 for length in alone[0].shape):
        return False
    ends = xp.to_numpy(together).reshape(-1)[[0, -1]]
    return bool(ends.any() and np.allclose(ends, [xp.to_numpy(x).item() for x in alone], rtol=1e-5, atol=0))


def _terms(result: Any) -> Terms:
    return result if isinstance(result, tuple) else (result, None)
