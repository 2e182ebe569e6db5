"""How good predicted probabilities are: log loss, perplexity and the Brier score."""

from dataclasses import dataclass
from functools import partial
from typing import Any, Unpack

from lossmith import losses
from lossmith._backends import Array, Backend, find_backend
from lossmith._typing import array_function
from lossmith.metrics._functions import Options, classify
from lossmith.metrics._loss_totals import loss_totals, without_weightless
from lossmith.metrics._means import MeanScore
from lossmith.metrics._site import Inputs
from lossmith.metrics._tally import Tally
from lossmith.metrics._task import (
    Task,
    TaskScore,
    column_axis,
    pair_binary,
    read_probabilities,
)
from lossmith.metrics._totals import Totals, weighted_totals


def _log_loss(pred: Array, target: Array, *, task: Task, over_classes: bool, **options: Any) -> Array:
    if not task.is_binary:
        column_axis(task, pred)
    elif not over_classes:
        pair_binary(find_backend(pred)[0], pred, target)
    if over_classes:
        loss = losses.softmax_cross_entropy if task.from_logits else losses.cross_entropy
        return loss(pred, target, axis=task.axis, ignore_index=task.ignore_index, **options)
    binary_loss = losses.sigmoid_cross_entropy if task.from_logits else losses.binary_cross_entropy
    return binary_loss(pred, target, ignore_index=task.ignore_index, **options)


@dataclass(frozen=True, kw_only=True)
class _LogLoss(Task, Totals):
    over_classes: bool = False

    name = "log_loss"

    def splits(self, pred: tuple[int, ...], target: tuple[int, ...] | None) -> bool:
        return not (self.over_classes and pred == target) and super().splits(pred, target)

    def totals(self, xp: Backend, inputs: Inputs) -> tuple[Array, Array, Array | None]:
        loss = partial(_log_loss, task=self, over_classes=self.over_classes)
        return loss_totals(xp, loss, without_weightless(xp, inputs))


@dataclass(frozen=True, kw_only=True)
class LogLoss(TaskScore, MeanScore):
    """The mean of -log(the probability given to the truth). A target may hold probabilities itself."""

    higher_is_better = False
    _sorts_names = True

    def _make_tally(self) -> Tally:
        return self._with_my_options(_LogLoss, over_classes=self.num_classes is not None)


@dataclass(frozen=True, kw_only=True)
class Perplexity(LogLoss):
    """exp(`LogLoss`) over all tokens. It takes logits by default, and the number of classes from them."""

    from_logits: bool = True

    def _make_tally(self) -> Tally:
        if self.num_labels is not None:
            raise ValueError("Perplexity needs one true class a token, so it takes no num_labels.")
        return self._with_my_options(_LogLoss, over_classes=True)

    def _score(self, xp: Backend, data: Array) -> Array:
        return xp.exp(super()._score(xp, data))


@dataclass(frozen=True, kw_only=True)
class _SquaredMisses(Task, Totals):
    name = "brier"

    def totals(self, xp: Backend, inputs: Inputs) -> tuple[Array, Array, Array | None]:
        probs, true, weight, mask, valid, axis = read_probabilities(xp, self, inputs)
        if self.num_classes is None or axis is None:
            misses = xp.square(probs - xp.astype(true, probs.dtype))
        else:
            misses = xp.sum(xp.square(probs - xp.one_hot(true, probs, axis)), axis=axis, keepdims=True)
        return *weighted_totals(xp, misses, weight, mask), valid


@dataclass(frozen=True, kw_only=True)
class BrierScore(TaskScore, MeanScore):
    """The mean squared difference between probabilities and outcomes.

    Over three or more classes the squares are summed, for a range of 0 to 2. Two classes give the binary score.
    """

    higher_is_better = False

    def _make_tally(self) -> Tally:
        return self._with_my_options(_SquaredMisses)

    def _score(self, xp: Backend, data: Array) -> Array:
        return super()._score(xp, data) / (2 if self.num_classes == 2 else 1)


@array_function
def log_loss(probs: Array, target: Array, **options: Unpack[Options]) -> Array:
    """`LogLoss` of one batch.

    >>> round(float(log_loss([0.5, 0.5], [0, 1])), 4)
    0.6931
    """
    return classify(LogLoss, probs, target, **options)


@array_function
def perplexity(logits: Array, target: Array, **options: Unpack[Options]) -> Array:
    """`Perplexity` of one batch.

    >>> round(float(perplexity([[0.0, 0.0, 0.0]], [2])), 4)
    3.0
    """
    return classify(Perplexity, logits, target, **options)


@array_function
def brier_score(probs: Array, target: Array, **options: Unpack[Options]) -> Array:
    """`BrierScore` of one batch.

    >>> float(brier_score([0.5, 1.0], [0, 1]))
    0.125
    """
    return classify(BrierScore, probs, target, **options)
