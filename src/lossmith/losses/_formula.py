"""What a formula is, and the guards that let anyone's formula run under masks and in blocks."""

from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

import numpy as np

from lossmith._backends import Array, Backend, DType, Slope
from lossmith._inputs import shapes_agree, without

#: The losses, and how to get their derivative by the prediction.
Terms: TypeAlias = tuple[Array, Slope]

#: formula(xp, pred, target, *parameters) returns `Terms`, or the losses alone.
Formula: TypeAlias = Callable[..., Any]

_PROBED_PER_AXIS = 3


def is_built_in(formula: Formula) -> bool:
    return str(getattr(getattr(formula, "func", formula), "__module__", "")).startswith("lossmith.")


def apply(xp: Backend, formula: Formula, inputs: Sequence[Array], axis: int | None) -> Terms:
    """The formula's terms, with one loss an item in the rank of the prediction."""
    losses, slope = _terms(formula(xp, *inputs))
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
    """Whether the first item costs the same alone as among a few others, and no gradient is hidden.

    A formula fails this if it captures an array or a trainable number, or looks across items.
    """

    def kernel(xp: Backend, *arrays: Array) -> tuple[Array, Slope, None]:
        cast = [
            x if x is None or (at == 1 and has_labels) else xp.astype(x, dtype) for at, x in enumerate(arrays)
        ]
        return *_terms(formula(xp, *cast)), None

    def losses_of(count: int) -> Array:
        index = tuple(
            slice(None) if other == axis else slice(None, None, -(-length // count))
            for other, length in enumerate(inputs[0].shape)
        )
        sample = [x if x is None else xp.stop_gradient(x[index]) for x in inputs]
        return xp.evaluate_whole(kernel, sample, axis, None)

    alone = losses_of(1)
    if xp.is_tracked(alone) or any(length != 1 for length in alone.shape):
        return False
    first = xp.to_numpy(losses_of(_PROBED_PER_AXIS)).flat[0]
    return bool(np.isclose(first, xp.to_numpy(alone).flat[0], rtol=1e-5, atol=0))


def _terms(result: Any) -> Terms:
    return result if isinstance(result, tuple) else (result, None)
