"""Cross-entropy of independent yes-or-no decisions, one an element."""

from functools import partial
from typing import Unpack

from lossmith._backends import Array, Backend
from lossmith._inputs import convert, resolve_axis
from lossmith._options import number
from lossmith._typing import loss_function
from lossmith.losses._batch import Batch, Reduce
from lossmith.losses._entry import elementwise, per_class
from lossmith.losses._formula import Terms
from lossmith.losses._logs import (
    TARGET_RANGE,
    log_complement,
    log_probability,
    log_probability_slope,
    probability_range,
)

_PROBABILITY_RANGE = probability_range("sigmoid_cross_entropy")


@loss_function
def sigmoid_cross_entropy(
    logits: Array,
    target: Array,
    *,
    pos_weight: Array | float | None = None,
    axis: int = -1,
    label_smoothing: float = 0.0,
    ignore_index: int | None = None,
    **options: Unpack[Reduce],
) -> Array:
    """Binary cross-entropy from logits.

    -(pos_weight * t * log p + (1 - t) * log(1 - p)), where p = sigmoid(logits).

    Args:
        logits: any shape.
        target: the same shape; labels 0 and 1, or probabilities.
        pos_weight: a factor on the positive term: one number, or one for each label along `axis`.
            It is part of the loss, and does not enter the denominator of the mean.
        label_smoothing: moves each target this fraction of the way to 0.5.
        ignore_index: a target value to mask out.

    >>> round(float(sigmoid_cross_entropy([0.0, 0.0], [0, 1])), 4)
    0.6931
    """
    batch = elementwise(logits, target, ignore_index, **options)
    formula = partial(sigmoid_log_loss, smoothing=number(label_smoothing, "label_smoothing", high=1))
    return batch.reduce(formula, _positive_weight(batch, pos_weight, axis), target_range=TARGET_RANGE)


def sigmoid_log_loss(
    xp: Backend, logits: Array, target: Array, pos_weight: Array | None = None, *, smoothing: float = 0.0
) -> Terms:
    # mass * softplus(x) - positive * x, with softplus split into step(x) * x and a small excess, so that
    # nothing cancels.
    target = _smooth(target, smoothing)
    positive = target if pos_weight is None else pos_weight * target
    mass = None if pos_weight is None else positive + (1 - target)

    def by_mass(x: Array) -> Array:
        return x if mass is None else mass * x

    wrong_side = xp.deduct(by_mass(xp.step(logits)), positive)
    losses = xp.add_weighed(by_mass(xp.softplus_excess(logits)), wrong_side, logits)
    return losses, lambda: xp.deduct(by_mass(xp.sigmoid(logits)), positive)


@loss_function
def binary_cross_entropy(
    probs: Array,
    target: Array,
    *,
    pos_weight: Array | float | None = None,
    axis: int = -1,
    label_smoothing: float = 0.0,
    ignore_index: int | None = None,
    **options: Unpack[Reduce],
) -> Array:
    """Binary cross-entropy from probabilities. The arguments are those of `sigmoid_cross_entropy`.

    >>> binary_cross_entropy([0.1, 0.22, 0.49], [1, 1, 1], reduction="none").round(3).tolist()
    [2.303, 1.514, 0.713]
    """
    batch = elementwise(probs, target, ignore_index, **options)
    formula = partial(binary_log_loss, smoothing=number(label_smoothing, "label_smoothing", high=1))
    weight = _positive_weight(batch, pos_weight, axis)
    return batch.reduce(formula, weight, pred_range=_PROBABILITY_RANGE, target_range=TARGET_RANGE)


def binary_log_loss(
    xp: Backend,
    probs: Array,
    target: Array,
    pos_weight: Array | None = None,
    *,
    smoothing: float = 0.0,
    is_clipped: bool = False,
) -> Terms:
    """`is_clipped` says that no probability is 0 or 1, which spares the care for those."""
    target = _smooth(target, smoothing)
    positive, negative = target if pos_weight is None else pos_weight * target, 1 - target
    if is_clipped:
        losses = _log_loss(xp, positive, negative, xp.log(probs), xp.log1p(-probs))
        return losses, lambda: negative / (1 - probs) - positive / probs
    return (
        _log_loss(xp, positive, negative, log_probability(xp, probs), log_complement(xp, probs)),
        lambda: xp.deduct(
            xp.scale(log_probability_slope(xp, 1 - probs), negative),
            xp.scale(log_probability_slope(xp, probs), positive),
        ),
    )


def capped_binary_log_loss(
    xp: Backend, probs: Array, target: Array, *, least_log: float, least_variance: float
) -> Terms:
    """With each log at least `least_log`, and the slope (p - t) / max(p (1 - p), least_variance).

    Near 0 and 1 that is not the slope of the value, so there autodiff is handed a tangent line instead.
    """
    fixed = xp.stop_gradient(probs)
    variance = fixed * (1 - fixed)
    slope = (fixed - xp.stop_gradient(target)) / xp.clip(variance, least_variance)
    tangent = None
    if xp.differentiates:
        capped = variance < least_variance
        tangent, probs = xp.keep(capped, slope) * (probs - fixed), xp.where(capped, fixed, probs)
    log_p, log_q = xp.clip(xp.log(probs), least_log), xp.clip(xp.log1p(-probs), least_log)
    losses = _log_loss(xp, target, 1 - target, log_p, log_q)
    return losses if tangent is None else losses + tangent, lambda: slope


def _log_loss(xp: Backend, positive: Array, negative: Array, log_p: Array, log_q: Array) -> Array:
    return xp.scale(xp.add_product(xp.scale(log_p, positive), negative, log_q), -1)


def _smooth(target: Array, smoothing: float) -> Array:
    return (1 - smoothing) * target + smoothing / 2 if smoothing else target


def _positive_weight(batch: Batch, pos_weight: Array | float | None, axis: int) -> Array | None:
    if pos_weight is None:
        return None
    xp = batch.xp
    array = convert(xp, pos_weight, batch.pred, "pos_weight")
    if all(n == 1 for n in array.shape):
        return xp.reshape(xp.astype(array, batch.dtype), (1,) * batch.pred.ndim)
    return per_class(batch, array, resolve_axis(axis, batch.pred), "pos_weight")
