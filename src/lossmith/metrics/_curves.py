"""The ROC and precision-recall curves, and the areas under them."""

import abc
import math
from typing import Any, NamedTuple, Unpack

import numpy as np

from lossmith._backends import Array, Backend
from lossmith._backends.autograph import unconverted
from lossmith._typing import array_function
from lossmith.metrics._arrays import ratio
from lossmith.metrics._functions import CurveOptions, classify
from lossmith.metrics._ranked import CurveSummary, RankedScore
from lossmith.metrics._ranking import Curve
from lossmith.metrics._task import Average


def _steps(x: Array) -> Array:
    return x[:, 1:] - x[:, :-1]


class RocAuc(CurveSummary):
    """The area under the ROC curve: the chance that a positive outscores a negative, with ties as half."""

    _sorts_names = _needs_both = True

    def _value(self, xp: Backend, curve: Curve) -> Array:
        return self._share_of_pairs(xp, curve, curve.tp[:, 1:] + curve.tp[:, :-1])

    def _bound(self, xp: Backend, curve: Curve) -> Array:
        return self._share_of_pairs(xp, curve, _steps(curve.tp))

    def _share_of_pairs(self, xp: Backend, curve: Curve, twice_the_height: Array) -> Array:
        strips = _steps(curve.fp)
        strips *= ratio(xp, 1.0, curve.negatives, math.nan)  # in place, as there may be millions
        strips *= twice_the_height
        area = ratio(xp, xp.sum(strips, axis=1), 2 * curve.positives[:, 0], math.nan)
        return xp.clip(area, 0.0, 1.0)


class AveragePrecision(CurveSummary):
    """The mean, over the positives, of the precision at their score: a step sum, with no interpolation."""

    def _value(self, xp: Backend, curve: Curve) -> Array:
        return self._mean_precision(xp, curve, curve.tp[:, 1:], curve.fp[:, 1:])

    def _bound(self, xp: Backend, curve: Curve) -> Array:
        tp, fp, value = curve.tp, curve.fp, self._value(xp, curve)
        best = self._mean_precision(xp, curve, tp[:, 1:], fp[:, :-1])
        worst = self._mean_precision(xp, curve, tp[:, :-1], fp[:, 1:])
        return xp.maximum(best - value, value - worst)

    def _mean_precision(self, xp: Backend, curve: Curve, tp: Array, fp: Array) -> Array:
        total = xp.sum(_steps(curve.tp) * ratio(xp, tp, tp + fp, 1.0), axis=1)
        return xp.clip(ratio(xp, total, curve.positives[:, 0], math.nan), 0.0, 1.0)


class RocPoints(NamedTuple):
    fpr: Array
    tpr: Array
    thresholds: Array


class PrecisionRecallPoints(NamedTuple):
    precision: Array
    recall: Array
    thresholds: Array


class _Points(RankedScore):
    """The points of a curve, or a list of them with one entry a class. In a graph, points repeat."""

    @abc.abstractmethod
    def _points(self, xp: Backend, tp: Array, fp: Array, thresholds: Array) -> Any: ...

    def _score(self, xp: Backend, data: Any) -> Any:
        each = []
        for curve in self._tally.curves(xp, data, False):
            rows = [xp.unstack(x) for x in (curve.tp, curve.fp, curve.thresholds())]
            each += [self._points(xp, *_without_repeats(xp, *row)) for row in zip(*rows, strict=True)]
        return each[0] if self.is_binary else each


def _without_repeats(xp: Backend, tp: Array, fp: Array, thresholds: Array) -> list[Array]:
    if not xp.is_concrete(tp):
        return [tp, fp, thresholds]
    moves = np.flatnonzero(np.diff(xp.to_numpy(tp)) + np.diff(xp.to_numpy(fp))) + 1
    return [xp.take(x, xp.convert(np.append(0, moves), x)) for x in (tp, fp, thresholds)]


class RocCurve(_Points):
    """`RocPoints` for each distinct score, from the highest down. The first point, (0, 0), lets nothing pass.

    A score passes if it reaches the threshold; with `bins`, if it exceeds it.
    """

    _sorts_names = True

    def _points(self, xp: Backend, tp: Array, fp: Array, thresholds: Array) -> RocPoints:
        return RocPoints(ratio(xp, fp, fp[-1], math.nan), ratio(xp, tp, tp[-1], math.nan), thresholds)


class PrecisionRecallCurve(_Points):
    """`PrecisionRecallPoints` for each distinct score, from the lowest up.

    The last point has precision 1, recall 0 and no threshold.
    """

    def _points(self, xp: Backend, tp: Array, fp: Array, thresholds: Array) -> PrecisionRecallPoints:
        falling = ratio(xp, tp, tp + fp, 1.0), ratio(xp, tp, tp[-1], math.nan), thresholds[1:]
        return PrecisionRecallPoints(*[xp.flip(x, axis=0) for x in falling])


@array_function
def roc_auc(
    scores: Array, target: Array, *, average: Average = "macro", **options: Unpack[CurveOptions]
) -> Array:
    """`RocAuc` of one batch.

    >>> float(roc_auc([0.1, 0.4, 0.35, 0.8], [0, 0, 1, 1]))
    0.75
    """
    return classify(RocAuc, scores, target, average=average, **options)


@array_function
def average_precision(
    scores: Array, target: Array, *, average: Average = "macro", **options: Unpack[CurveOptions]
) -> Array:
    """`AveragePrecision` of one batch.

    >>> float(average_precision([0.9, 0.5, 0.4, 0.1], [1, 0, 0, 1]))
    0.75
    """
    return classify(AveragePrecision, scores, target, average=average, **options)


@unconverted
def roc_curve(scores: Array, target: Array, **options: Unpack[CurveOptions]) -> Array:
    """`RocCurve` of one batch.

    >>> roc_curve([0.1, 0.4, 0.35, 0.8], [0, 0, 1, 1]).tpr.tolist()
    [0.0, 0.5, 0.5, 1.0, 1.0]
    """
    return classify(RocCurve, scores, target, **options)


@unconverted
def precision_recall_curve(scores: Array, target: Array, **options: Unpack[CurveOptions]) -> Array:
    """`PrecisionRecallCurve` of one batch.

    >>> precision_recall_curve([0.2, 0.9], [0, 1]).precision.tolist()
    [0.5, 1.0, 1.0]
    """
    return classify(PrecisionRecallCurve, scores, target, **options)
