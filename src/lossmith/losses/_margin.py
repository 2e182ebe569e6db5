"""Losses that ask the true classes to lead their rivals by a margin."""

import math
from functools import partial
from typing import Literal, Unpack

from lossmith._backends import Array, Backend
from lossmith._options import number
from lossmith._typing import loss_function
from lossmith.losses._batch import Reduce
from lossmith.losses._entry import classwise, one_hot_to_labels, vectorwise
from lossmith.losses._formula import Terms
from lossmith.losses._hinge import SIGN_RANGE


@loss_function
def multiclass_hinge(
    scores: Array,
    target: Array,
    *,
    margin: float = 1.0,
    rivals: Literal["sum", "max"] = "sum",
    axis: int = -1,
    ignore_index: int | None = None,
    **options: Unpack[Reduce],
) -> Array:
    """max(0, margin + rival's score - true score), with gradient 0 on the margin.

    Args:
        scores: any shape, with two or more classes along `axis`.
        target: labels, without the class axis; or one-hot rows, in the shape of `scores`.
        rivals: "sum" adds up all wrong classes (Weston-Watkins); "max" takes the worst (Crammer-Singer).
        ignore_index: a label to mask out.

    >>> round(float(multiclass_hinge([[3.2, 5.1, -1.7]], [0])), 4)
    2.9
    """
    if rivals not in ("sum", "max"):
        raise ValueError(f'rivals must be "sum" or "max", got {rivals!r}.')
    batch = classwise(scores, target, axis, ignore_index, **options)
    if not batch.has_labels:
        one_hot_to_labels(batch)
    formula = summed_hinge if rivals == "sum" else _worst_hinge
    return batch.reduce(partial(formula, axis=batch.vector_axis, margin=number(margin, "margin")))


def summed_hinge(
    xp: Backend, scores: Array, label: Array, *, axis: int, margin: float, squared: bool = False
) -> Terms:
    excess = _excess(xp, scores, label, axis, margin)
    return (
        xp.sum(xp.square(excess) if squared else excess, axis=axis, keepdims=True),
        lambda: _balanced(xp, 2 * excess if squared else xp.step(excess), label, axis),
    )


def _worst_hinge(xp: Backend, scores: Array, label: Array, *, axis: int, margin: float) -> Terms:
    excess = _excess(xp, scores, label, axis, margin)
    worst = xp.max(excess, axis=axis, keepdims=True)

    def slope() -> Array:
        tied = 1 - xp.step(worst - excess)
        return _balanced(xp, tied * (xp.step(worst) / xp.sum(tied, axis=axis, keepdims=True)), label, axis)

    return worst, slope


def _excess(xp: Backend, scores: Array, label: Array, axis: int, margin: float) -> Array:
    """By how much each rival breaks the margin; 0 for the true class."""
    return xp.relu(xp.put(scores - xp.pick(scores, label, axis) + margin, label, 0.0, axis))


def _balanced(xp: Backend, rival_slopes: Array, label: Array, axis: int) -> Array:
    """Only differences of scores count, so the true class's slope cancels those of its rivals."""
    return xp.put(rival_slopes, label, -xp.sum(rival_slopes, axis=axis, keepdims=True), axis)


def floored_hinge(xp: Backend, scores: Array, target: Array, *, axis: int) -> Terms:
    """Crammer-Singer on target rows of any values, where the true class stands in as a rival scoring 0."""
    true = xp.sum(target * scores, axis=axis, keepdims=True)
    rival = xp.max((1 - target) * scores, axis=axis, keepdims=True)
    return xp.clip(rival - true + 1, 0.0), None


@loss_function
def multilabel_hinge(
    scores: Array, target: Array, *, margin: float = 1.0, axis: int = -1, **options: Unpack[Reduce]
) -> Array:
    """max(0, margin + wrong label's score - true label's score), summed over all such pairs of a sample.

    Args:
        target: in the shape of `scores`; 1 for each true label along `axis`, and 0 or -1 for the others.

    >>> float(multilabel_hinge([[2.0, 1.5, 1.0]], [[1, 0, 1]]))
    2.0
    """
    batch = vectorwise(scores, target, axis, **options)
    margin = number(margin, "margin")

    def formula(xp: Backend, scores: Array, target: Array) -> Terms:
        return paired_hinge(xp, scores, xp.step(target), axis=batch.vector_axis, margin=margin)

    return batch.reduce(formula, target_range=SIGN_RANGE)


def paired_hinge(xp: Backend, scores: Array, true: Array, *, axis: int, margin: float) -> Terms:
    """`true` counts how often each label is true. Sorting spares the table of all pairs."""
    # A pair costs the distance from its true score up to its raised wrong one. So each gap between
    # neighbours in the sorted order costs its width, times the pairs that span it.
    wrong = 1 - xp.step(true)
    points = scores + margin * wrong
    fixed = xp.stop_gradient(points)
    # True scores win ties, so that a pair exactly on the margin spans nothing.
    nudge = float(xp.finfo(scores.dtype).eps) * xp.clip(xp.abs(fixed), 1e-20, 1e30)
    order = xp.sort_order(fixed + (1 - wrong) * nudge, axis)
    points, true = (xp.take_along_axis(x, order, axis=axis) for x in (points, true))
    wrong = 1 - xp.step(true)
    true_below = xp.cumulative_sum(true, axis=axis)
    wrong_above = xp.sum(wrong, axis=axis, keepdims=True) - xp.cumulative_sum(wrong, axis=axis)
    lower, upper = ((slice(None),) * axis + (part, ...) for part in (slice(None, -1), slice(1, None)))
    pairs = (true_below * wrong_above)[lower]
    losses = xp.sum(pairs * xp.keep(pairs > 0, points[upper] - points[lower]), axis=axis, keepdims=True)
    return (
        xp.where(xp.isnan(xp.max(fixed, axis=axis, keepdims=True)), math.nan, losses),
        lambda: xp.put(xp.zeros_like(scores), order, wrong * true_below - true * wrong_above, axis),
    )
