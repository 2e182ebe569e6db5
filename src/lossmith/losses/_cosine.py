"""Losses on the angle between vectors."""

from collections.abc import Callable
from functools import partial
from typing import Unpack

from lossmith._backends import Array, Backend
from lossmith._inputs import convert, has_labels, label_column, neutral
from lossmith._options import number
from lossmith._typing import loss_function
from lossmith._values import check_range, smallest_normal
from lossmith.losses._batch import Reduce
from lossmith.losses._entry import vectorwise
from lossmith.losses._formula import Formula, Terms
from lossmith.losses._hinge import SIGN_RANGE, ramp, signs

_Stated = tuple[Array, Callable[[], tuple[Array, Array]]]


@loss_function
def cosine_distance(pred: Array, target: Array, *, axis: int = -1, **options: Unpack[Reduce]) -> Array:
    """1 - cos(angle) between the vectors along `axis`: 0 for equal directions, 2 for opposite ones.

    A zero vector is at distance 1 from everything, with gradient 0.

    >>> round(float(cosine_distance([[3.0, 4.0]], [[4.0, 3.0]])), 4)
    0.04
    """
    batch = vectorwise(pred, target, axis, **options)
    return batch.reduce(partial(_cosine_distance, axis=batch.vector_axis))


@loss_function
def cosine_embedding(
    pred: Array,
    other: Array,
    target: Array,
    *,
    margin: float = 0.0,
    axis: int = -1,
    **options: Unpack[Reduce],
) -> Array:
    """1 - cos(angle) for a pair that is alike, and max(0, cos(angle) - margin) for one that is not.

    Args:
        pred, other: the two vectors of each pair, along `axis`.
        target: without that axis; 1 where the pair is alike, and 0 or -1 where not.

    >>> round(float(cosine_embedding([[3.0, 4.0]], [[4.0, 3.0]], [-1], margin=0.5)), 4)
    0.46
    """
    batch = vectorwise(pred, other, axis, **options)
    xp, axis = batch.xp, batch.vector_axis
    margin, labels = number(margin, "margin", -1, 1), convert(xp, target, batch.pred, "the target")
    if not has_labels(batch.pred.shape, labels, axis):
        raise ValueError(f"The target needs one label a pair, but has shape {tuple(labels.shape)}.")
    labels = neutral(xp, label_column(xp, batch.pred, labels, axis), batch.mask, batch.dtype)
    batch.spoil(check_range(xp, labels, SIGN_RANGE))
    similarity = partial(exact_cosine, axis=axis)
    return batch.reduce(partial(cosine_contrast, similarity=similarity, margin=margin), signs(xp, labels))


def cosine_contrast(
    xp: Backend, a: Array, b: Array, sign: Array, *, similarity: Formula, margin: float, steep: bool = False
) -> Terms:
    """1 - cos where `sign` is 1, and max(0, cos - margin) where it is -1."""
    cos, cos_slope = similarity(xp, a, b)
    alike, unlike = xp.astype(sign == 1, cos.dtype), xp.astype(sign == -1, cos.dtype)
    excess, active = ramp(xp, cos - margin, steep)

    def slope() -> tuple[Array, Array]:
        direction, scale = cos_slope()
        return direction, scale * (unlike * active() - alike)

    return alike * (1 - cos) + unlike * excess, slope


def _cosine_distance(xp: Backend, pred: Array, target: Array, *, axis: int) -> Terms:
    cos, slope = exact_cosine(xp, pred, target, axis=axis)

    def opposite() -> tuple[Array, Array]:
        direction, scale = slope()
        return direction, -scale

    return 1 - cos, opposite


def _cosine(xp: Backend, a: Array, b: Array, axis: int, inverse_length: Callable[[Array], Array]) -> _Stated:
    """a . b / (|a| |b|), where `inverse_length` turns |x|^2 into 1 / |x| and settles the case of 0."""
    over_a = inverse_length(xp.sum(xp.square(a), axis=axis, keepdims=True))
    over_b = inverse_length(xp.sum(xp.square(b), axis=axis, keepdims=True))
    cos = xp.sum(a * b, axis=axis, keepdims=True) * over_a * over_b
    return cos, lambda: (xp.add_product(b * (over_a * over_b), -cos * over_a * over_a, a), 1)


def exact_cosine(xp: Backend, a: Array, b: Array, *, axis: int) -> _Stated:
    # The angle ignores scale, so bring both vectors to where their squares neither overflow nor vanish.
    scale = inverse_magnitude(xp, a, axis)
    cos, slope = _cosine(
        xp, a * scale, b * inverse_magnitude(xp, b, axis), axis, partial(_inverse_length, xp)
    )
    rounding = xp.stop_gradient(cos - xp.clip(cos, -1.0, 1.0))
    return cos - rounding, lambda: (slope()[0], scale)


def padded_cosine(xp: Backend, a: Array, b: Array, *, axis: int, epsilon: float) -> Terms:
    """The cosine, with `epsilon` added to each squared length."""
    return _cosine(xp, a, b, axis, lambda squared: 1 / xp.sqrt(squared + epsilon))


def floored_cosine(xp: Backend, a: Array, b: Array, *, axis: int, least_length: float) -> Array:
    """The cosine, where no vector counts as shorter than `least_length`."""
    return _cosine(xp, a, b, axis, lambda squared: 1 / xp.sqrt(xp.clip(squared, least_length**2)))[0]


def unit_vectors(xp: Backend, x: Array, axis: int) -> Array:
    """`x` over its length. A zero vector stays 0, with gradient 0."""
    x = x * inverse_magnitude(xp, x, axis)
    return x * _inverse_length(xp, xp.sum(xp.square(x), axis=axis, keepdims=True))


def _inverse_length(xp: Backend, squared: Array) -> Array:
    nonzero = xp.step(squared)
    return nonzero / xp.sqrt(squared + (1 - nonzero))


def inverse_magnitude(xp: Backend, x: Array, axis: int) -> Array:
    tiny = smallest_normal(xp, x)
    return 1 / xp.clip(xp.max(xp.abs(xp.stop_gradient(x)), axis=axis, keepdims=True), tiny, 1 / tiny)
