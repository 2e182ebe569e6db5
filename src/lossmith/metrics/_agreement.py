"""How far predictions and truth agree, over all classes at once."""

import abc
import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal, Unpack

from lossmith._backends import Array, Backend
from lossmith._typing import array_function
from lossmith.metrics._arrays import ratio
from lossmith.metrics._confusion import Cells, Distances
from lossmith.metrics._counting import CountScore
from lossmith.metrics._functions import DecisionOptions, classify
from lossmith.metrics._tally import Tally
from lossmith.metrics._task import Average


@dataclass(frozen=True, kw_only=True)
class Accuracy(CountScore):
    """The share of decisions that are right. In a multilabel task each label is a decision.

    The accuracy of one class in a multiclass task is that on its own samples: its recall.
    """

    average: Average = "micro"

    _credits_negatives = True

    def _each(self, xp: Backend, cells: Cells) -> Array:
        tn, fp, fn, tp = cells
        return ratio(xp, tp + tn, tp + tn + fp + fn) if self.num_classes is None else ratio(xp, tp, tp + fn)


@dataclass(frozen=True, kw_only=True)
class BalancedAccuracy(CountScore):
    """The mean recall of the classes that occur in the target. A multilabel task has one for each label."""

    average: Average = "macro"

    _credits_negatives = True

    def _each(self, xp: Backend, cells: Cells) -> Array:
        tn, fp, fn, tp = cells
        recall = ratio(xp, tp, tp + fn)
        if self.num_classes is not None:
            return recall
        return ratio(xp, recall + ratio(xp, tn, tn + fp), xp.step(tp + fn) + xp.step(tn + fp))

    def _is_present(self, cells: Cells) -> Array:
        return super()._is_present(cells) if self.num_classes is None else cells.tp + cells.fn > 0


@dataclass(frozen=True, kw_only=True)
class _Correlation(CountScore):
    """Agreement beyond chance. Its multiclass form sums each term over the classes, before dividing."""

    average: Average = "micro"

    @abc.abstractmethod
    def _of_shares(self, xp: Backend, shares: Cells, total: Callable[[Array], Array]) -> Array: ...

    def _each(self, xp: Backend, cells: Cells) -> Array:
        return self._of_shares(xp, _shares(xp, cells), lambda x: x)

    def _pooled(self, xp: Backend, cells: Cells) -> Array:
        if self.num_classes is None:
            return super()._pooled(xp, cells)
        return self._of_shares(xp, _shares(xp, cells), xp.sum)


def _shares(xp: Backend, cells: Cells) -> Cells:
    """Counts over their total, so that products of them neither overflow nor vanish."""
    total = cells.tn + cells.fp + cells.fn + cells.tp
    return Cells(*[ratio(xp, x, total) for x in cells])


class MCC(_Correlation):
    """Matthews correlation, from -1 to 1; 0 if either side is constant."""

    def _of_shares(self, xp: Backend, shares: Cells, total: Callable[[Array], Array]) -> Array:
        tn, fp, fn, tp = shares
        spread = xp.sqrt(total((tp + fp) * (tn + fn))) * xp.sqrt(total((tp + fn) * (tn + fp)))
        if self.num_classes is not None:
            # TN carries rounding, which must not pass for variety among the predictions.
            spread = spread * xp.step(xp.sum(xp.step(tp + fp)) - 1)
        return xp.clip(ratio(xp, total(tp * tn - fp * fn), spread), -1.0, 1.0)


@dataclass(frozen=True, kw_only=True)
class CohenKappa(_Correlation):
    """1 - (disagreement / the disagreement of chance); NaN if both sides are one and the same class.

    Attributes:
        weighting: for ordered classes. A miss costs the distance of the labels ("linear"), or its square.
    """

    weighting: Literal["linear", "quadratic"] | None = None

    def _settle(self) -> None:
        super()._settle()
        self._require_choice("weighting", None, "linear", "quadratic")
        if self.weighting and (self.num_classes is None or self.average != "micro"):
            raise ValueError("weighting needs ordered classes: pass num_classes=, and no average=.")

    def _make_tally(self) -> Tally:
        return self._multiclass_tally(Distances) if self.weighting else super()._make_tally()

    def _of_shares(self, xp: Backend, shares: Cells, total: Callable[[Array], Array]) -> Array:
        tn, fp, fn, tp = shares
        by_chance = total((tp + fp) * (tn + fp) + (tp + fn) * (tn + fn))
        return ratio(xp, 2 * total(tp * tn - fp * fn), by_chance, math.nan)

    def _score(self, xp: Backend, data: Array) -> Array:
        if not self.weighting:
            return super()._score(xp, data)
        true, chosen, distance = xp.unstack(ratio(xp, data, xp.sum(data, axis=1, keepdims=True)))
        label = xp.astype(xp.positions(true, 0), true.dtype)
        if self.weighting == "linear":  # two labels are as far apart as there are gaps that separate them
            below, chosen_below = xp.cumulative_sum(true, axis=0), xp.cumulative_sum(chosen, axis=0)
            cost, by_chance = (
                label,
                below * (chosen_below[-1] - chosen_below) + chosen_below * (below[-1] - below),
            )
        else:  # one side's variance, plus the mean square of the other about that side's mean
            cost, by_chance = label * label, (true + chosen) * xp.square(label - xp.sum(true * label))
        varies = xp.sum(xp.step(true + chosen)) > 1
        return 1 - ratio(xp, xp.sum(distance * cost), xp.keep(varies, xp.sum(by_chance)), math.nan)


@array_function
def accuracy(
    pred: Array, target: Array, *, average: Average = "micro", **options: Unpack[DecisionOptions]
) -> Array:
    """`Accuracy` of one batch.

    >>> float(accuracy([0.9, 0.5, 0.2, 0.7], [1, 1, 0, 1]))
    0.75
    """
    return classify(Accuracy, pred, target, average=average, **options)


@array_function
def balanced_accuracy(
    pred: Array, target: Array, *, average: Average = "macro", **options: Unpack[DecisionOptions]
) -> Array:
    """`BalancedAccuracy` of one batch.

    >>> float(balanced_accuracy([0, 0, 0, 0], [0, 0, 0, 1]))
    0.5
    """
    return classify(BalancedAccuracy, pred, target, average=average, **options)


@array_function
def mcc(
    pred: Array, target: Array, *, average: Average = "micro", **options: Unpack[DecisionOptions]
) -> Array:
    """`MCC` of one batch.

    >>> float(mcc([1, 0], [0, 1]))
    -1.0
    """
    return classify(MCC, pred, target, average=average, **options)


@array_function
def cohen_kappa(
    pred: Array,
    target: Array,
    *,
    average: Average = "micro",
    weighting: Literal["linear", "quadratic"] | None = None,
    **options: Unpack[DecisionOptions],
) -> Array:
    """`CohenKappa` of one batch.

    >>> float(cohen_kappa([1, 0, 0, 0], [1, 1, 0, 0]))
    0.5
    """
    return classify(CohenKappa, pred, target, average=average, weighting=weighting, **options)
