"""Shares of a class's counts. With several classes or labels, most need `average=`."""

from dataclasses import dataclass
from typing import Unpack

from lossmith._backends import Array, Backend
from lossmith._typing import array_function
from lossmith.metrics._arrays import ratio
from lossmith.metrics._confusion import Cells
from lossmith.metrics._counting import CountScore
from lossmith.metrics._functions import DecisionOptions, classify
from lossmith.metrics._task import Average


class Precision(CountScore):
    """TP / (TP + FP): the share of positive calls that are right."""

    def _each(self, xp: Backend, cells: Cells) -> Array:
        return ratio(xp, cells.tp, cells.tp + cells.fp)


class Recall(CountScore):
    """TP / (TP + FN): the share of positives that are found. Also called sensitivity."""

    def _each(self, xp: Backend, cells: Cells) -> Array:
        return ratio(xp, cells.tp, cells.tp + cells.fn)


class Specificity(CountScore):
    """TN / (TN + FP): the share of negatives that are left alone."""

    _credits_negatives = True

    def _each(self, xp: Backend, cells: Cells) -> Array:
        return ratio(xp, cells.tn, cells.tn + cells.fp)


def _f_score(xp: Backend, cells: Cells, beta: float) -> Array:
    on_precision = 1 / (1 + beta * beta)
    return ratio(xp, cells.tp, cells.tp + on_precision * cells.fp + (1 - on_precision) * cells.fn)


@dataclass(frozen=True, kw_only=True)
class FBeta(CountScore):
    """A harmonic mean of precision and recall, in which recall counts `beta` times as much."""

    beta: float

    def _settle(self) -> None:
        super()._settle()
        self._settle_number("beta")

    def _each(self, xp: Backend, cells: Cells) -> Array:
        return _f_score(xp, cells, self.beta)


class F1(CountScore):
    """2 TP / (2 TP + FP + FN): the harmonic mean of precision and recall."""

    def _each(self, xp: Backend, cells: Cells) -> Array:
        return _f_score(xp, cells, 1.0)


class Dice(F1):
    """Twice the overlap of two regions over their summed sizes: F1, under its name in segmentation."""


class Jaccard(CountScore):
    """TP / (TP + FP + FN): intersection over union."""

    def _each(self, xp: Backend, cells: Cells) -> Array:
        return ratio(xp, cells.tp, cells.tp + cells.fp + cells.fn)


@dataclass(frozen=True, kw_only=True)
class MeanIoU(Jaccard):
    """`Jaccard`, averaged over the classes. For two classes pass num_classes=2."""

    average: Average = "macro"

    def _settle(self) -> None:
        super()._settle()
        if self.is_binary:
            raise ValueError("A mean IoU needs num_classes= or num_labels=. For one region, use Jaccard.")


@array_function
def precision(
    pred: Array, target: Array, *, average: Average = "binary", **options: Unpack[DecisionOptions]
) -> Array:
    """`Precision` of one batch.

    >>> float(precision([1, 1, 0], [1, 0, 0]))
    0.5
    """
    return classify(Precision, pred, target, average=average, **options)


@array_function
def recall(
    pred: Array, target: Array, *, average: Average = "binary", **options: Unpack[DecisionOptions]
) -> Array:
    """`Recall` of one batch.

    >>> recall([0, 1, 1], [0, 0, 1], num_classes=2, average="none").tolist()
    [0.5, 1.0]
    """
    return classify(Recall, pred, target, average=average, **options)


@array_function
def specificity(
    pred: Array, target: Array, *, average: Average = "binary", **options: Unpack[DecisionOptions]
) -> Array:
    """`Specificity` of one batch.

    >>> float(specificity([1, 1, 0], [1, 0, 0]))
    0.5
    """
    return classify(Specificity, pred, target, average=average, **options)


@array_function
def fbeta(
    pred: Array,
    target: Array,
    *,
    beta: float,
    average: Average = "binary",
    **options: Unpack[DecisionOptions],
) -> Array:
    """`FBeta` of one batch.

    >>> float(fbeta([1, 1, 1, 0], [1, 1, 0, 0], beta=2) * 11)
    10.0
    """
    return classify(FBeta, pred, target, beta=beta, average=average, **options)


@array_function
def f1(
    pred: Array, target: Array, *, average: Average = "binary", **options: Unpack[DecisionOptions]
) -> Array:
    """`F1` of one batch.

    >>> float(f1(["spam", "spam", "ham"], ["spam", "ham", "spam"], pos_label="spam"))
    0.5
    """
    return classify(F1, pred, target, average=average, **options)


@array_function
def dice(
    pred: Array, target: Array, *, average: Average = "binary", **options: Unpack[DecisionOptions]
) -> Array:
    """`Dice` of one batch.

    >>> float(dice([[1, 1], [0, 0]], [[1, 0], [1, 0]]))
    0.5
    """
    return classify(Dice, pred, target, average=average, **options)


@array_function
def jaccard(
    pred: Array, target: Array, *, average: Average = "binary", **options: Unpack[DecisionOptions]
) -> Array:
    """`Jaccard` of one batch.

    >>> float(jaccard([1, 1, 0], [1, 0, 0]))
    0.5
    """
    return classify(Jaccard, pred, target, average=average, **options)


@array_function
def mean_iou(
    pred: Array, target: Array, *, average: Average = "macro", **options: Unpack[DecisionOptions]
) -> Array:
    """`MeanIoU` of one batch.

    >>> float(mean_iou([0, 1, 1, 1, 1], [0, 0, 0, 0, 1], num_classes=2))
    0.25
    """
    return classify(MeanIoU, pred, target, average=average, **options)
