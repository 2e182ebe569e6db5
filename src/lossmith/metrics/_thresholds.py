"""The best point on a curve: for a chosen metric, or for one while another holds a level."""

import math
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple, Unpack, cast

from lossmith._backends import Array, Backend, find_backend
from lossmith._backends.autograph import unconverted
from lossmith._typing import array_function
from lossmith.metrics._confusion import Cells
from lossmith.metrics._counting import CountScore
from lossmith.metrics._functions import CurveOptions, classify
from lossmith.metrics._ranked import CurveSummary, RankedScore
from lossmith.metrics._ranking import Curve
from lossmith.metrics._ratios import F1, Precision, Recall, Specificity
from lossmith.metrics._tally import Part
from lossmith.metrics._task import Average

_F1 = F1()


def _cells(xp: Backend, curve: Curve, fp: Array | None = None) -> Cells:
    fp = curve.fp if fp is None else fp
    return Cells(curve.negatives - fp, fp, curve.positives - curve.tp, curve.tp)


def _rounding(xp: Backend, x: Array) -> float:
    """How far apart two equal ratios may come out, when their terms were summed in another order."""
    return 1e-12 if x.dtype == xp.float64 else 3e-7


@dataclass(frozen=True, kw_only=True)
class _Constrained(CurveSummary):
    _goal: ClassVar[CountScore]
    _held: ClassVar[CountScore]
    _level: ClassVar[str]  # the name of the option

    def _settle(self) -> None:
        super()._settle()
        self._settle_number(self._level, high=1)

    def _each(self, xp: Backend, cells: Cells) -> Array:
        """The goal at each point, or -1 where the level is missed."""
        holds = self._held._each(xp, cells) >= getattr(self, self._level) - _rounding(xp, cells.tp)
        defined = cells.tp + cells.fn > 0
        if isinstance(self._goal, Specificity) or isinstance(self._held, Specificity):
            defined = defined & (cells.tn + cells.fp > 0)
        return xp.where(defined, xp.where(holds, self._goal._each(xp, cells), -1.0), math.nan)

    def _value(self, xp: Backend, curve: Curve) -> Array:
        return xp.relu(xp.max(self._each(xp, _cells(xp, curve)), axis=1))

    def _bound(self, xp: Backend, curve: Curve) -> Array:
        earlier = xp.concat([curve.fp[:, :1], curve.fp[:, :-1]], axis=1)  # as if a bin's positives came first
        return xp.relu(xp.max(self._each(xp, _cells(xp, curve, earlier)), axis=1) - self._value(xp, curve))


@dataclass(frozen=True, kw_only=True)
class PrecisionAtRecall(_Constrained):
    """The best precision among the thresholds whose recall is at least `recall`; 0 if there is none."""

    recall: float

    _goal, _held, _level = Precision(), Recall(), "recall"


@dataclass(frozen=True, kw_only=True)
class RecallAtPrecision(_Constrained):
    """The best recall among the thresholds whose precision is at least `precision`; 0 if there is none."""

    precision: float

    _goal, _held, _level = Recall(), Precision(), "precision"


@dataclass(frozen=True, kw_only=True)
class SensitivityAtSpecificity(_Constrained):
    """The best sensitivity among the thresholds whose specificity is at least `specificity`; 0 if there is none."""

    specificity: float

    _goal, _held, _level = Recall(), Specificity(), "specificity"


@dataclass(frozen=True, kw_only=True)
class SpecificityAtSensitivity(_Constrained):
    """The best specificity among the thresholds whose sensitivity is at least `sensitivity`; 0 if there is none."""

    sensitivity: float

    _goal, _held, _level = Specificity(), Recall(), "sensitivity"


class OperatingPoint(NamedTuple):
    threshold: Array
    value: Array


@dataclass(frozen=True, kw_only=True)
class BestThreshold(RankedScore):
    """The `OperatingPoint` at which `score > threshold` does best; with several classes, one for each.

    Of equally good thresholds the highest wins. It lies midway between the nearest two scores, or with
    `bins` on an edge. It is NaN if the metric is undefined throughout, or its level is never reached.
    With `from_logits` it is a probability, as `threshold=` takes it, in float64 where that exists.

    Attributes:
        metric: a binary one, such as F1(), MCC(), FBeta(beta=2) or PrecisionAtRecall(recall=0.9).
    """

    metric: CountScore | _Constrained = _F1

    def _settle(self) -> None:
        super()._settle()
        if not isinstance(self.metric, CountScore | _Constrained) or not self.metric.is_binary:
            raise TypeError(
                "metric must be an object without num_classes or num_labels, such as metrics.F1(), "
                f"metrics.MCC() or metrics.PrecisionAtRecall(recall=0.9); got {self.metric!r}."
            )

    def _from_part(self, part: Part) -> OperatingPoint:
        threshold, value = super()._from_part(part)
        if self.from_logits:
            xp = find_backend(threshold)[0]
            logit = xp.astype(threshold, xp.widest_float(threshold))
            limit = 30 if logit.dtype == xp.float64 else 12  # beyond, a probability is too coarse
            with xp.quiet():
                threshold = xp.sigmoid(xp.where(logit > limit, math.nan, logit))
        return OperatingPoint(threshold, value)

    def _score(self, xp: Backend, data: Any) -> OperatingPoint:
        groups = [self._best(xp, curve) for curve in self._tally.curves(xp, data, False)]
        columns = [xp.concat(list(parts), axis=0) for parts in zip(*groups, strict=True)]
        return OperatingPoint(*[x[0, 0] if self.is_binary else x[:, 0] for x in columns])

    def _best(self, xp: Backend, curve: Curve) -> OperatingPoint:
        values = self.metric._each(xp, _cells(xp, curve))
        values = xp.where(xp.isnan(values), -math.inf, values)
        best = xp.max(values, axis=1, keepdims=True)
        first = xp.argmax(xp.astype(values >= best - _rounding(xp, values), xp.int32), axis=1)
        cuts = curve.thresholds() if self.bins else _between(xp, curve.thresholds())
        threshold = xp.take_along_axis(cuts, xp.expand_dims(first, axis=1), axis=1)
        found = defined = (best > -math.inf) & (curve.positives + curve.negatives > 0)
        if isinstance(self.metric, _Constrained):
            found, best = defined & (best >= 0), xp.relu(best)
        return OperatingPoint(xp.where(found, threshold, math.nan), xp.where(defined, best, math.nan))


def _between(xp: Backend, least_passed: Array) -> Array:
    """For each point of an exact curve, a number below its least score and no lower than the next one."""
    upper = least_passed
    lower = xp.concat([upper, xp.full_like(upper[:, :1], -math.inf)], axis=1)[:, 1:]
    middle = upper / 2 + lower / 2
    just_below = upper - xp.clip(xp.abs(upper) * 2.0**-22, 1e-37)
    return xp.where(
        (lower > -math.inf) & (lower < upper), xp.where(middle < upper, middle, lower), just_below
    )


@array_function
def precision_at_recall(
    scores: Array,
    target: Array,
    *,
    recall: float,
    average: Average = "macro",
    **options: Unpack[CurveOptions],
) -> Array:
    """`PrecisionAtRecall` of one batch.

    >>> float(precision_at_recall([0.9, 0.5, 0.4, 0.1], [1, 0, 0, 1], recall=0.8))
    0.5
    """
    return classify(PrecisionAtRecall, scores, target, recall=recall, average=average, **options)


@array_function
def recall_at_precision(
    scores: Array,
    target: Array,
    *,
    precision: float,
    average: Average = "macro",
    **options: Unpack[CurveOptions],
) -> Array:
    """`RecallAtPrecision` of one batch.

    >>> float(recall_at_precision([0.9, 0.5, 0.4, 0.1], [1, 0, 0, 1], precision=0.8))
    0.5
    """
    return classify(RecallAtPrecision, scores, target, precision=precision, average=average, **options)


@array_function
def sensitivity_at_specificity(
    scores: Array,
    target: Array,
    *,
    specificity: float,
    average: Average = "macro",
    **options: Unpack[CurveOptions],
) -> Array:
    """`SensitivityAtSpecificity` of one batch.

    >>> float(sensitivity_at_specificity([0.9, 0.5, 0.4, 0.1], [1, 0, 0, 1], specificity=0.5))
    0.5
    """
    return classify(
        SensitivityAtSpecificity, scores, target, specificity=specificity, average=average, **options
    )


@array_function
def specificity_at_sensitivity(
    scores: Array,
    target: Array,
    *,
    sensitivity: float,
    average: Average = "macro",
    **options: Unpack[CurveOptions],
) -> Array:
    """`SpecificityAtSensitivity` of one batch.

    >>> float(specificity_at_sensitivity([0.9, 0.5, 0.4, 0.1], [1, 0, 1, 0], sensitivity=1))
    0.5
    """
    return classify(
        SpecificityAtSensitivity, scores, target, sensitivity=sensitivity, average=average, **options
    )


@unconverted
def best_threshold(
    scores: Array, target: Array, *, metric: CountScore | _Constrained = _F1, **options: Unpack[CurveOptions]
) -> OperatingPoint:
    """`BestThreshold` of one batch.

    >>> [float(x) for x in best_threshold([0.125, 0.25, 0.5], [0, 1, 1])]
    [0.1875, 1.0]
    """
    return cast(OperatingPoint, classify(BestThreshold, scores, target, metric=metric, **options))
