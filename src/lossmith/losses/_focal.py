"""Cross-entropies that change how much easy and hard samples count."""

import math
from collections.abc import Callable
from functools import partial
from typing import TypeAlias, Unpack

from lossmith._backends import Array, Backend
from lossmith._options import number, positive
from lossmith._typing import loss_function
from lossmith.losses._batch import Reduce
from lossmith.losses._binary import sigmoid_log_loss
from lossmith.losses._categorical import Scale, reduce_log_loss
from lossmith.losses._entry import classwise, elementwise
from lossmith.losses._formula import Terms
from lossmith.losses._logs import TARGET_RANGE, log_probability_slope, power

#: What a true class costs at log-probability log_p, and the derivative of that by log_p.
Cost: TypeAlias = Callable[[Backend, Array], tuple[Array, Callable[[], Array]]]


@loss_function
def sigmoid_focal(
    logits: Array,
    target: Array,
    *,
    gamma: float = 2.0,
    alpha: float | None = None,
    ignore_index: int | None = None,
    **options: Unpack[Reduce],
) -> Array:
    """`sigmoid_cross_entropy` times (1 - p)^gamma, where p is the probability given to the truth.

    Args:
        alpha: weights positives by `alpha` and negatives by 1 - alpha. It is part of the loss, and does not
            enter the denominator of the mean.
        ignore_index: a target value to mask out.

    >>> round(float(sigmoid_focal([0.0], [1])), 4)
    0.1733
    """
    alpha = None if alpha is None else number(alpha, "alpha", high=1)
    formula = partial(_sigmoid_focal, gamma=number(gamma, "gamma"), alpha=alpha)
    return elementwise(logits, target, ignore_index, **options).reduce(formula, target_range=TARGET_RANGE)


def _sigmoid_focal(xp: Backend, logits: Array, target: Array, *, gamma: float, alpha: float | None) -> Terms:
    log_loss, _ = sigmoid_log_loss(xp, logits, target)
    yes, no = xp.sigmoid(logits), xp.sigmoid(-logits)
    focus, miss = binary_focus(xp, yes, no, target, gamma, alpha)

    def slope() -> Array:
        miss_slope = xp.scale(xp.scale(gamma - 2 * gamma * target, yes), no)
        log_focus_slope = xp.scale(miss_slope, log_probability_slope(xp, miss))
        log_loss_slope = xp.deduct(xp.scale(1 - target, yes), xp.scale(no, target))
        return xp.scale(xp.add_weighed(log_loss_slope, log_focus_slope, log_loss), focus)

    return focus * log_loss, slope


def binary_focus(
    xp: Backend, yes: Array, no: Array, target: Array, gamma: float, alpha: float | None
) -> tuple[Array, Array]:
    """The factor on the log loss, and the probability given to the wrong answer."""
    miss = xp.add_product(xp.scale(1 - target, yes), target, no)
    focus = power(xp, miss, gamma)
    return focus if alpha is None else focus * (alpha * target + (1 - alpha) * (1 - target)), miss


@loss_function
def softmax_focal(
    logits: Array,
    target: Array,
    *,
    gamma: float = 2.0,
    axis: int = -1,
    class_weight: Array | None = None,
    label_smoothing: float = 0.0,
    ignore_index: int | None = None,
    **options: Unpack[Reduce],
) -> Array:
    """-sum(t * (1 - p)^gamma * log p), where p = softmax(logits). See `softmax_cross_entropy` for the rest.

    >>> round(float(softmax_focal([[0.0, 0.0]], [1])), 4)
    0.1733
    """
    batch = classwise(logits, target, axis, ignore_index, **options)
    scale = _on_logits(partial(focal_cost, gamma=number(gamma, "gamma")))
    return reduce_log_loss(batch, scale, class_weight, label_smoothing, target_range=TARGET_RANGE)


def focal_cost(xp: Backend, log_p: Array, *, gamma: float) -> tuple[Array, Callable[[], Array]]:
    miss = -xp.expm1(log_p)
    focus = power(xp, miss, gamma)

    def slope() -> Array:
        return focus * (gamma * xp.weigh(xp.exp(log_p), log_p) * log_probability_slope(xp, miss) - 1)

    if not xp.differentiates:
        return -focus * log_p, slope
    impossible = log_p == -math.inf  # which autodiff would multiply into the gradient of the focus
    return -xp.where(impossible, log_p, focus * xp.where(impossible, 0.0, log_p)), slope


@loss_function
def generalized_cross_entropy(
    logits: Array,
    target: Array,
    *,
    q: float = 0.7,
    axis: int = -1,
    class_weight: Array | None = None,
    label_smoothing: float = 0.0,
    ignore_index: int | None = None,
    **options: Unpack[Reduce],
) -> Array:
    """sum(t * (1 - p^q) / q), where p = softmax(logits): bounded, so that wrong labels pull less.

    It nears cross-entropy as `q` nears 0, and is 1 - p at 1. See `softmax_cross_entropy` for the rest.

    >>> round(float(generalized_cross_entropy([[0.0, 0.0]], [1], q=1)), 4)
    0.5
    """
    batch = classwise(logits, target, axis, ignore_index, **options)
    scale = _on_logits(partial(box_cox_cost, q=number(positive(q, "q"), "q", high=1)))
    return reduce_log_loss(batch, scale, class_weight, label_smoothing, target_range=TARGET_RANGE)


def box_cox_cost(xp: Backend, log_p: Array, *, q: float) -> tuple[Array, Callable[[], Array]]:
    return -xp.expm1(q * log_p) / q, lambda: -xp.exp(q * log_p)


@loss_function
def poly_cross_entropy(
    logits: Array,
    target: Array,
    *,
    epsilon: float = 2.0,
    axis: int = -1,
    class_weight: Array | None = None,
    label_smoothing: float = 0.0,
    ignore_index: int | None = None,
    **options: Unpack[Reduce],
) -> Array:
    """Poly-1 loss: `softmax_cross_entropy` plus epsilon * sum(t * (1 - p)), for an epsilon of -1 or more.

    >>> round(float(poly_cross_entropy([[0.0, 0.0]], [1])), 4)
    1.6931
    """
    batch = classwise(logits, target, axis, ignore_index, **options)
    scale = _on_logits(partial(_poly_cost, epsilon=number(epsilon, "epsilon", low=-1)))
    return reduce_log_loss(batch, scale, class_weight, label_smoothing, target_range=TARGET_RANGE)


def _poly_cost(xp: Backend, log_p: Array, *, epsilon: float) -> tuple[Array, Callable[[], Array]]:
    return -log_p - epsilon * xp.expm1(log_p), lambda: -1 - epsilon * xp.exp(log_p)


def _on_logits(cost: Cost) -> Scale:
    """The expected cost under a softmax. The slope of log p[c] by the logits is one_hot(c) - p."""

    def of_label(xp: Backend, logits: Array, label: Array, *, axis: int) -> Terms:
        log_p, exps, total = xp.log_softmax(logits, axis, label)
        losses, slope = cost(xp, log_p)
        return losses, lambda: (xp.put(exps, label, xp.expm1(log_p) * total, axis), -slope() / total)

    def of_distribution(xp: Backend, logits: Array, target: Array, *, axis: int) -> Terms:
        log_p, exps, total = xp.log_softmax(logits, axis)
        costs, cost_slope = cost(xp, log_p)

        def slope() -> Array:
            pull = target * cost_slope()
            return pull - exps * (xp.sum(pull, axis=axis, keepdims=True) / total)

        return xp.sum(xp.weigh(target, costs), axis=axis, keepdims=True), slope

    return Scale(of_label, of_distribution)
