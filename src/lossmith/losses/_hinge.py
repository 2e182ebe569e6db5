"""Margin losses on one score an element. The target is 1 for yes, and 0 or -1 for no."""

from collections.abc import Callable
from functools import partial
from typing import Unpack

from lossmith._backends import Array, Backend, Square
from lossmith._inputs import neutral
from lossmith._options import number
from lossmith._typing import loss_function
from lossmith._values import Range
from lossmith.losses._batch import Batch, Reduce
from lossmith.losses._entry import elementwise, partner
from lossmith.losses._formula import Formula, Terms

SIGN_RANGE = Range(
    -1, 1, "A target of {value:.9g} is not 1, 0 or -1. If it marks padding, mask it.", whole=True
)


@loss_function
def hinge(scores: Array, target: Array, *, margin: float = 1.0, **options: Unpack[Reduce]) -> Array:
    """max(0, margin - sign * score), with gradient 0 on the margin. A margin of 0 gives the perceptron loss.

    The sign is 1 for a target of 1, and -1 for a target of 0 or -1.

    >>> hinge([0.5, 0.5], [1, 0], reduction="none").tolist()
    [0.5, 1.5]
    """
    return reduce_signed(
        elementwise(scores, target, **options), binary_hinge, margin=number(margin, "margin")
    )


@loss_function
def squared_hinge(scores: Array, target: Array, *, margin: float = 1.0, **options: Unpack[Reduce]) -> Array:
    """The square of `hinge`.

    >>> squared_hinge([0.5, 0.5], [1, 0], reduction="none").tolist()
    [0.25, 2.25]
    """
    batch = elementwise(scores, target, **options)
    return reduce_signed(batch, binary_hinge, margin=number(margin, "margin"), squared=True)


@loss_function
def margin_ranking(
    scores: Array, other: Array, target: Array, *, margin: float = 0.0, **options: Unpack[Reduce]
) -> Array:
    """`hinge` of scores - other. The target is 1 where `scores` should lead, and 0 or -1 where `other` should.

    >>> float(margin_ranking([1.0], [3.0], [1], margin=0.5))
    2.5
    """
    batch = elementwise(scores, target, **options)
    batch.pred = neutral(batch.xp, batch.pred, batch.mask, batch.dtype) - partner(batch, other, "other")
    return reduce_signed(batch, binary_hinge, margin=number(margin, "margin"))


def binary_hinge(
    xp: Backend, scores: Array, sign: Array, *, margin: float, squared: bool = False, steep: bool = False
) -> Terms:
    excess, active = ramp(xp, margin - sign * scores, steep)
    if squared:
        return Square(excess), lambda: (sign * excess, -2)
    return excess, lambda: (xp.scale(active(), sign), -1)


@loss_function
def soft_margin(scores: Array, target: Array, **options: Unpack[Reduce]) -> Array:
    """log(1 + exp(-sign * score)): `sigmoid_cross_entropy`, with the targets of `hinge`.

    >>> float(soft_margin([-100.0], [1]))
    100.0
    """
    return reduce_signed(elementwise(scores, target, **options), logistic_margin)


def logistic_margin(xp: Backend, scores: Array, sign: Array) -> Terms:
    shortfall = xp.scale(sign * scores, -1)
    return xp.softplus(shortfall), lambda: (xp.scale(xp.sigmoid(shortfall), sign), -1)


@loss_function
def hinge_embedding(
    distances: Array, target: Array, *, margin: float = 1.0, **options: Unpack[Reduce]
) -> Array:
    """The distance of a pair that is alike (target 1), and max(0, margin - distance) of one that is not.

    >>> hinge_embedding([0.25, 0.25], [1, -1], reduction="none").tolist()
    [0.25, 0.75]
    """
    batch = elementwise(distances, target, **options)
    return reduce_signed(batch, distance_contrast, margin=number(margin, "margin"))


def distance_contrast(
    xp: Backend, distances: Array, sign: Array, *, margin: float, steep: bool = False
) -> Terms:
    """A sign other than 1 and -1 pays both terms."""
    alike, unlike = xp.step(xp.abs(sign + 1)), xp.step(xp.abs(sign - 1))
    excess, active = ramp(xp, margin - distances, steep)
    return xp.weigh(alike, distances) + xp.weigh(unlike, excess), lambda: alike - unlike * active()


def ramp(xp: Backend, x: Array, steep: bool) -> tuple[Array, Callable[[], Array]]:
    """max(x, 0) and its derivative, which at 0 is 0 in the core, and 1 in a `steep` host."""
    if steep:
        return xp.clip(x, 0.0), lambda: xp.reaches(x, 0.0)
    return xp.relu(x), lambda: xp.step(x)


def signs(xp: Backend, target: Array) -> Array:
    return xp.deduct(xp.scale(xp.step(target), 2), 1)


def reduce_signed(batch: Batch, formula: Formula, **settings: float) -> Array:
    """Reduce a formula that takes its target as signs."""
    return batch.reduce(partial(_with_signs, formula=partial(formula, **settings)), target_range=SIGN_RANGE)


def _with_signs(xp: Backend, scores: Array, target: Array, *, formula: Formula) -> Terms:
    terms: Terms = formula(xp, scores, signs(xp, target))
    return terms
