"""Divergences between a predicted distribution, given as log-probabilities, and a target one."""

import math
from functools import partial
from typing import Unpack

from lossmith._backends import Array, Backend
from lossmith._options import flag
from lossmith._typing import loss_function
from lossmith._values import Range, smallest_normal
from lossmith.losses._batch import Batch, Reduce
from lossmith.losses._entry import classwise
from lossmith.losses._formula import Formula, Terms
from lossmith.losses._logs import TARGET_RANGE, log_probability

_ROUNDING = 1e-5  # the log of a probability that was rounded up past 1
_LOG_RANGE = Range(
    -math.inf,
    _ROUNDING,
    "A log-probability of {value:.9g} is not 0 or less. Take the log of probabilities, or log_softmax of logits.",
)


@loss_function
def kl_divergence(
    log_probs: Array,
    target: Array,
    *,
    log_target: bool = False,
    axis: int = -1,
    ignore_index: int | None = None,
    **options: Unpack[Reduce],
) -> Array:
    """KL(target || prediction): sum(t * (log t - log_probs)) over the classes.

    Args:
        log_probs: any shape, with two or more classes along `axis`.
        target: distributions, in the shape of `log_probs`; or labels, without the class axis, for which
            this is the negative log-likelihood.
        log_target: whether the distributions are given as logs too.
        ignore_index: a label to mask out.

    >>> round(float(kl_divergence([[math.log(0.25), math.log(0.75)]], [[0.5, 0.5]])), 4)
    0.1438
    """
    return _reduce(classwise(log_probs, target, axis, ignore_index, **options), relative_entropy, log_target)


def relative_entropy(xp: Backend, log_probs: Array, target: Array, *, log_target: bool) -> Terms:
    """The term of each class."""
    tiny = smallest_normal(xp, target)
    logs = xp.clip(target, math.log(tiny)) if log_target else xp.log(target + tiny)
    target = xp.exp(target) if log_target else target
    return xp.weigh(target, logs - log_probs), lambda: (target, -1)


@loss_function
def jensen_shannon(
    log_probs: Array,
    target: Array,
    *,
    log_target: bool = False,
    axis: int = -1,
    ignore_index: int | None = None,
    **options: Unpack[Reduce],
) -> Array:
    """The mean KL divergence of the two distributions from their mixture: symmetric, and at most log 2.

    This is the divergence in nats, not its root. The arguments are those of `kl_divergence`.

    >>> round(float(jensen_shannon([[0.0, -math.inf]], [[0.0, 1.0]])), 4)
    0.6931
    """
    return _reduce(classwise(log_probs, target, axis, ignore_index, **options), _from_mixture, log_target)


def _from_mixture(xp: Backend, log_probs: Array, target: Array, *, log_target: bool) -> Terms:
    log_mixture = log_probability(xp, (xp.exp(log_probs) + (xp.exp(target) if log_target else target)) / 2)
    of_pred, _ = relative_entropy(xp, log_mixture, log_probs, log_target=True)
    of_target, _ = relative_entropy(xp, log_mixture, target, log_target=log_target)
    return (of_pred + of_target) / 2, lambda: (of_pred, 0.5)


def _reduce(batch: Batch, terms: Formula, log_target: bool) -> Array:
    axis, has_labels = batch.vector_axis, batch.has_labels
    if flag(log_target, "log_target") and has_labels:
        raise ValueError("log_target needs distributions, but the target holds labels.")
    terms = partial(terms, log_target=log_target)

    def formula(xp: Backend, log_probs: Array, target: Array) -> Terms:
        of_class, slope = terms(xp, log_probs, xp.one_hot(target, log_probs, axis) if has_labels else target)
        return xp.sum(of_class, axis=axis, keepdims=True), slope

    return batch.reduce(
        formula, pred_range=_LOG_RANGE, target_range=_LOG_RANGE if log_target else TARGET_RANGE
    )
