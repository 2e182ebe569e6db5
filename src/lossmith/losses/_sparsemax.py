"""Sparsemax losses, which reach exactly 0 once the true class leads by 1."""

from typing import Unpack

from lossmith._backends import Array, Backend
from lossmith._typing import loss_function
from lossmith.losses._batch import Reduce
from lossmith.losses._entry import classwise, elementwise
from lossmith.losses._formula import Terms
from lossmith.losses._hinge import reduce_signed
from lossmith.losses._logs import TARGET_RANGE
from lossmith.losses._regression import huber_error


@loss_function
def sparsemax(
    logits: Array,
    target: Array,
    *,
    axis: int = -1,
    ignore_index: int | None = None,
    **options: Unpack[Reduce],
) -> Array:
    """(p - t) . logits + (|t|^2 - |p|^2) / 2, where p is the distribution nearest to the logits.

    Its gradient is p - t. The target holds labels or distributions, as for `softmax_cross_entropy`.

    >>> sparsemax([[0.0, 0.0], [1.0, 0.0]], [0, 0], reduction="none").tolist()
    [0.25, 0.0]
    """
    batch = classwise(logits, target, axis, ignore_index, **options)
    axis, has_labels = batch.vector_axis, batch.has_labels

    def formula(xp: Backend, logits: Array, target: Array) -> Terms:
        target = xp.one_hot(target, logits, axis) if has_labels else target
        excess, threshold_slope = _above_threshold(xp, logits, axis)
        probs = xp.relu(excess)
        # The same value as a sum of terms that are never negative, so that nothing cancels.
        terms = 0.5 * xp.square(probs - target) + xp.weigh(target, probs - excess)
        return (
            xp.sum(terms, axis=axis, keepdims=True),
            lambda: probs - target + (xp.sum(target, axis=axis, keepdims=True) - 1) * threshold_slope,
        )

    return batch.reduce(formula, target_range=TARGET_RANGE)


def _above_threshold(xp: Backend, logits: Array, axis: int) -> tuple[Array, Array]:
    """The logits less the threshold above which they sum to 1, and the derivative of that threshold."""
    shifted = logits - xp.stop_gradient(xp.max(logits, axis=axis, keepdims=True))
    fixed = xp.stop_gradient(shifted)
    descending = -xp.sort(-xp.clip(fixed, -1.0), axis=axis)  # nothing further below the top can count
    sizes = xp.astype(xp.positions(logits, axis) + 1, logits.dtype)
    threshold = xp.max((xp.cumulative_sum(descending, axis=axis) - 1) / sizes, axis=axis, keepdims=True)
    # Found again from the classes above it, so that autodiff need not follow the sort.
    support = fixed > threshold
    members = xp.astype(support, logits.dtype)
    size = xp.sum(members, axis=axis, keepdims=True)
    return shifted - (xp.sum(xp.keep(support, shifted), axis=axis, keepdims=True) - 1) / size, members / size


@loss_function
def binary_sparsemax(scores: Array, target: Array, **options: Unpack[Reduce]) -> Array:
    """`sparsemax` of the two logits (score, 0), for each element. The targets are those of `hinge`.

    >>> binary_sparsemax([0.0, 1.0, -3.0], [1, 1, 1], reduction="none").tolist()
    [0.25, 0.0, 3.0]
    """
    return reduce_signed(elementwise(scores, target, **options), _smoothed_hinge)


def _smoothed_hinge(xp: Backend, scores: Array, sign: Array) -> Terms:
    losses, slope = huber_error(xp, xp.relu(1 - sign * scores), 0.0, delta=2.0)
    assert slope is not None
    return 0.5 * losses, lambda: (sign * slope(), -0.5)
