"""Cross-entropy of one choice among classes, from logits, probabilities or log-probabilities."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple, Unpack

from lossmith._backends import Array, Backend
from lossmith._options import number
from lossmith._typing import loss_function
from lossmith.losses._batch import Batch, Reduce
from lossmith.losses._entry import classwise, per_class, weight_of_truth
from lossmith.losses._formula import Terms
from lossmith.losses._logs import TARGET_RANGE, log_probability, log_probability_slope, probability_range

_PROBABILITY_RANGE = probability_range("softmax_cross_entropy")


@loss_function
def softmax_cross_entropy(
    logits: Array,
    target: Array,
    *,
    axis: int = -1,
    class_weight: Array | None = None,
    label_smoothing: float = 0.0,
    ignore_index: int | None = None,
    **options: Unpack[Reduce],
) -> Array:
    """Cross-entropy from logits: -sum(class_weight * t * log softmax(logits)) over the classes.

    Args:
        logits: any shape, with two or more classes along `axis`.
        target: labels, without the class axis; or distributions, in the shape of `logits`.
        class_weight: one number a class. The mean divides by the summed weights of the true classes,
            taken before smoothing, whether the target holds labels or distributions.
        label_smoothing: mixes this much of the uniform distribution into the target.
        ignore_index: a label to mask out.

    >>> round(float(softmax_cross_entropy([[3.2, 5.1, -1.7]], [0])), 4)
    2.0404
    """
    batch = classwise(logits, target, axis, ignore_index, **options)
    return reduce_log_loss(batch, LOGITS, class_weight, label_smoothing, target_range=TARGET_RANGE)


@loss_function
def cross_entropy(
    probs: Array,
    target: Array,
    *,
    axis: int = -1,
    class_weight: Array | None = None,
    label_smoothing: float = 0.0,
    ignore_index: int | None = None,
    **options: Unpack[Reduce],
) -> Array:
    """Cross-entropy from probabilities, not renormalised. See `softmax_cross_entropy` for the arguments.

    >>> round(float(cross_entropy([[0.5, 0.25, 0.25]], [0])), 4)
    0.6931
    """
    batch = classwise(probs, target, axis, ignore_index, **options)
    ranges = {"pred_range": _PROBABILITY_RANGE, "target_range": TARGET_RANGE}
    return reduce_log_loss(batch, PROBABILITIES, class_weight, label_smoothing, **ranges)


class Scale(NamedTuple):
    """The log loss of one kind of prediction. A label needs no one-hot row, so it has its own form."""

    of_label: Callable[..., Terms]
    of_distribution: Callable[..., Terms]


def _logits_of_label(xp: Backend, logits: Array, label: Array, *, axis: int) -> Terms:
    log_p, exps, total = xp.log_softmax(logits, axis, label)
    return -log_p, lambda: (xp.put(exps, label, xp.expm1(log_p) * total, axis), 1 / total)


def _logits_of_distribution(xp: Backend, logits: Array, target: Array, *, axis: int) -> Terms:
    log_p, exps, total = xp.log_softmax(logits, axis)
    losses, _ = _logs_of_distribution(xp, log_p, target, axis=axis)

    def slope() -> Array:
        return xp.deduct(xp.scale(exps, xp.sum(target, axis=axis, keepdims=True) / total), target)

    return losses, slope


def _probabilities_of_label(xp: Backend, probs: Array, label: Array, *, axis: int) -> Terms:
    true = xp.pick(probs, label, axis)
    return (
        -log_probability(xp, true),
        lambda: xp.put(xp.zeros_like(probs), label, -log_probability_slope(xp, true), axis),
    )


def _probabilities_of_distribution(xp: Backend, probs: Array, target: Array, *, axis: int) -> Terms:
    losses, _ = _logs_of_distribution(xp, log_probability(xp, probs), target, axis=axis)
    return losses, lambda: (xp.scale(log_probability_slope(xp, probs), target), -1)


def _picked_logs(xp: Backend, log_p: Array, label: Array, *, axis: int) -> Terms:
    return -log_p, lambda: (xp.ones_like(log_p), -1)


def _logs_of_distribution(xp: Backend, log_p: Array, target: Array, *, axis: int) -> Terms:
    return -xp.sum(xp.weigh(target, log_p), axis=axis, keepdims=True), lambda: (target, -1)


LOGITS = Scale(_logits_of_label, _logits_of_distribution)
PROBABILITIES = Scale(_probabilities_of_label, _probabilities_of_distribution)
LOG_PROBABILITIES = Scale(_picked_logs, _logs_of_distribution)


def reduce_log_loss(
    batch: Batch, scale: Scale, class_weight: Array | None, smoothing: float, **reduce_options: Any
) -> Array:
    """Apply class weights and smoothing to a classwise batch, and reduce its log loss."""
    axis, has_labels = batch.vector_axis, batch.has_labels
    smoothing = number(smoothing, "label_smoothing", high=1)
    class_weight = per_class(batch, class_weight, axis, "class_weight")

    def of_label(xp: Backend, pred: Array, label: Array, weight: Array | None) -> Terms:
        losses, slope = scale.of_label(xp, pred, label, axis=axis)
        if weight is not None:  # a class of weight 0 costs nothing at probability 0, as in the one-hot form
            losses = xp.where((weight == 0) & (losses == math.inf), 0.0, losses)
        return losses, slope

    if has_labels and not smoothing:
        weight = None if class_weight is None else weight_of_truth(batch, class_weight)
        if weight is not None:
            batch.multiply_weight(weight)
        if scale is LOG_PROBABILITIES:  # the other classes play no part, so spare the passes over them
            batch.pred = batch.xp.pick(batch.pred, batch.target, axis)
        return batch.reduce(of_label, weight, **reduce_options)

    def of_distribution(xp: Backend, pred: Array, target: Array, class_weight: Array | None) -> Terms:
        if smoothing:
            classes = xp.shape(pred)[axis]
            share = smoothing / (
                classes if isinstance(classes, int) else xp.scalar(classes, pred.dtype, pred)
            )
            if has_labels:
                target = xp.put(xp.full_like(pred, share), target, 1 - smoothing + share, axis)
            else:
                target = (1 - smoothing) * target
                target += share
        if class_weight is not None:
            target = xp.scale(target, class_weight) if smoothing else target * class_weight
        return scale.of_distribution(xp, pred, target, axis=axis)

    if class_weight is not None and batch.divides_by_weight:
        batch.share = weight_of_truth(batch, class_weight)
    return batch.reduce(of_distribution, class_weight, **reduce_options)
