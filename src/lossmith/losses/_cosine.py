"""Losses on the angle between vectors."""

from collections.abc import Callable
from functools import partial
from typing import Unpack

from lossmith._backends import Array, Backend
from lossmith._backends.autograph import unconverted
from lossmith.losses._batch import Reduce, Terms
from lossmith.losses._entry import vectorwise
from lossmith.losses._logs import smallest_normal


@unconverted
def cosine_distance(pred: Array, target: Array, *, axis: int = -1, **options: Unpack[Reduce]) -> Array:
    """1 - cos(angle) between the vectors along `axis`: 0 for equal directions, 2 for opposite ones.

    A zero vector is at distance 1 from everything, with gradient 0.

    >>> round(float(cosine_distance([[3.0, 4.0]], [[4.0, 3.0]])), 4)
    0.04
    """
    batch = vectorwise(pred, target, axis, **options)
    return batch.reduce(partial(_cosine_distance, axis=batch.vector_axis))


def cosine(xp: Backend, a: Array, b: Array, axis: int, inverse_length: Callable[[Array], Array]) -> Terms:
    """a . b / (|a| |b|), where `inverse_length` turns |x|^2 into 1 / |x| and settles the case of 0."""
    over_a = inverse_length(xp.sum(xp.square(a), axis=axis, keepdims=True))
    over_b = inverse_length(xp.sum(xp.square(b), axis=axis, keepdims=True))
    cos = xp.sum(a * b, axis=axis, keepdims=True) * over_a * over_b
    return cos, lambda: b * (over_a * over_b) - a * (cos * over_a * over_a)


def _cosine_distance(xp: Backend, pred: Array, target: Array, *, axis: int) -> Terms:
    def inverse_length(squared: Array) -> Array:
        nonzero = xp.step(squared)
        return nonzero / xp.sqrt(squared + (1 - nonzero))

    # The angle ignores scale, so bring both vectors to where their squares neither overflow nor vanish.
    scale = _inverse_magnitude(xp, pred, axis)
    cos, slope = cosine(xp, pred * scale, target * _inverse_magnitude(xp, target, axis), axis, inverse_length)
    assert slope is not None
    rounding = xp.stop_gradient(cos - xp.clip(cos, -1.0, 1.0))
    return 1 - (cos - rounding), lambda: (slope(), -scale)


def cosine_embedding(
    xp: Backend, a: Array, b: Array, sign: Array, *, axis: int, margin: float, epsilon: float
) -> Terms:
    """1 - cos where `sign` is 1, and max(0, cos - margin) where it is -1. `epsilon` pads squared lengths."""
    cos, slope = cosine(xp, a, b, axis, lambda squared: 1 / xp.sqrt(squared + epsilon))
    assert slope is not None
    alike, unlike = xp.astype(sign == 1, cos.dtype), xp.astype(sign == -1, cos.dtype)
    return (
        alike * (1 - cos) + unlike * xp.clip(cos - margin, 0.0),
        lambda: (slope(), unlike * (1 - xp.step(margin - cos)) - alike),
    )


def floored_cosine(xp: Backend, a: Array, b: Array, *, axis: int, least_length: float) -> Terms:
    """The cosine, where no vector counts as shorter than `least_length`."""
    return cosine(xp, a, b, axis, lambda squared: 1 / xp.sqrt(xp.clip(squared, least_length**2)))[0], None


def _inverse_magnitude(xp: Backend, x: Array, axis: int) -> Array:
    tiny = smallest_normal(xp, x)
    return 1 / xp.clip(xp.max(xp.abs(xp.stop_gradient(x)), axis=axis, keepdims=True), tiny, 1 / tiny)
