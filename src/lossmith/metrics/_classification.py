"""The scores read from confusion matrices. `Task` describes the options that they share."""

import abc
import math
from dataclasses import dataclass
from typing import Any, Literal, TypeAlias, TypedDict, Unpack

from lossmith._backends import NUMPY, Array, Backend
from lossmith._backends.autograph import unconverted
from lossmith.metrics import _sums
from lossmith.metrics._confusion import Counting, full_matrix
from lossmith.metrics._decisions import Decisions
from lossmith.metrics._sums import Stored

Average: TypeAlias = Literal["binary", "micro", "macro", "weighted", "none"] | None

MAX_MATRIX_CLASSES = 1 << 15


def _cells(counts: Array) -> tuple[Array, Array, Array, Array]:
    """TN, FP, FN and TP, each with one entry a class or label."""
    return counts[:, 0, 0], counts[:, 0, 1], counts[:, 1, 0], counts[:, 1, 1]


def _ratio(xp: Backend, part: Array, whole: Array) -> Array:
    """part / whole, or 0 of nothing."""
    return part / xp.where(whole == 0, math.inf, whole)


@dataclass(frozen=True, kw_only=True)
class Accuracy(Counting):
    """The share of decisions that are right. In a multilabel task each label is a decision."""

    def _score(self, xp: Backend, counts: Array) -> Array:
        tn, fp, fn, tp = _cells(counts)
        right, wrong = (tp + tn, fp + fn) if self.num_classes is None else (tp, fn)
        return _ratio(xp, xp.sum(right), xp.sum(right + wrong))


@dataclass(frozen=True, kw_only=True)
class _Averaged(Counting):
    """A ratio for each class or label.

    Attributes:
        average: required with `num_classes` or `num_labels`. "micro" pools the counts; "macro" is the
            plain mean over the classes that occur on either side; "weighted" weights each by its true
            count; "none" or None gives one value a class.
    """

    average: Average = "binary"

    def __post_init__(self) -> None:
        super().__post_init__()
        choices = '"micro", "macro", "weighted" or "none"'
        if self.num_classes is None and self.num_labels is None:
            if self.average != "binary":
                raise ValueError(f"average={self.average!r} needs num_classes= or num_labels=.")
        elif self.average not in ("micro", "macro", "weighted", "none", None):
            raise ValueError(f"With several classes or labels, pass average={choices}.")

    @abc.abstractmethod
    def _fraction(self, tp: Array, fp: Array, fn: Array) -> tuple[Array, Array]: ...

    def _score(self, xp: Backend, counts: Array) -> Array:
        _, fp, fn, tp = _cells(counts)
        if self.num_classes is not None and self.ignore_index is not None:
            classes = xp.arange(self.num_classes, dtype=xp.int32, device=xp.device(fp))
            fp = xp.keep(classes != self.ignore_index, fp)  # its other cells are empty already
        part, whole = self._fraction(tp, fp, fn)
        if self.average in ("binary", "micro"):
            return _ratio(xp, xp.sum(part), xp.sum(whole))
        each = _ratio(xp, part, whole)
        if self.average in ("none", None):
            return each
        weight = tp + fn if self.average == "weighted" else xp.step(tp + fp + fn)
        return _ratio(xp, xp.sum(weight * each), xp.sum(weight))


@dataclass(frozen=True, kw_only=True)
class Precision(_Averaged):
    """TP / (TP + FP): the share of positive calls that are right."""

    def _fraction(self, tp: Array, fp: Array, fn: Array) -> tuple[Array, Array]:
        return tp, tp + fp


@dataclass(frozen=True, kw_only=True)
class Recall(_Averaged):
    """TP / (TP + FN): the share of positives that are found."""

    def _fraction(self, tp: Array, fp: Array, fn: Array) -> tuple[Array, Array]:
        return tp, tp + fn


@dataclass(frozen=True, kw_only=True)
class F1(_Averaged):
    """2 TP / (2 TP + FP + FN): the harmonic mean of precision and recall."""

    def _fraction(self, tp: Array, fp: Array, fn: Array) -> tuple[Array, Array]:
        return 2 * tp, 2 * tp + fp + fn


@dataclass(frozen=True, kw_only=True)
class MCC(Counting):
    """Matthews correlation, from -1 to 1; 0 if either side is constant. A multilabel task is pooled."""

    def _score(self, xp: Backend, counts: Array) -> Array:
        if self.num_classes is None:
            counts = xp.sum(counts, axis=0, keepdims=True)
        # As shares of the total, so that the products neither overflow nor cancel.
        tn, fp, fn, tp = _cells(_ratio(xp, counts, xp.sum(counts[0, ...])))
        covariance = xp.sum(tp * tn - fp * fn)
        spread = xp.sqrt(xp.sum((tp + fp) * (tn + fn))) * xp.sqrt(xp.sum((tp + fn) * (tn + fp)))
        if self.num_classes is not None:
            # With weights TN carries rounding, which must not pass for variety among the predictions.
            spread = spread * xp.step(xp.sum(xp.step(tp + fp)) - 1)
        return xp.clip(_ratio(xp, covariance, spread), -1.0, 1.0)


@dataclass(frozen=True, kw_only=True)
class ConfusionMatrix(Counting):
    """Counts by true class (rows) and predicted class (columns): (2, 2), (C, C) or, multilabel, (L, 2, 2).

    The result is float64, which holds counts exactly and can hold weights and NaN. A framework without
    float64 gets float32, or a NumPy array once a cell passes 2^24 and float32 would round it.
    """

    def __post_init__(self) -> None:
        super().__post_init__()
        if (self.num_classes or 0) > MAX_MATRIX_CLASSES:
            raise ValueError(f"A full matrix is limited to {MAX_MATRIX_CLASSES} classes; the scores are not.")

    @property
    def _shape(self) -> tuple[int, ...]:
        classes = self.num_classes
        return (self.num_labels or 1, 2, 2) if classes is None else (classes, classes)

    def _count(self, xp: Backend, decisions: Decisions) -> Array:
        if self.num_classes is None:
            return super()._count(xp, decisions)
        return full_matrix(xp, decisions, self.num_classes)

    def _score(self, xp: Backend, counts: Array) -> Array:
        return counts[0, ...] if self.num_classes is None and self.num_labels is None else counts

    @unconverted
    def compute(self, state: Stored) -> Any:
        xp, like = _sums.home_of(state)
        counts = _sums.value(xp, _sums.load(xp, state, like, self._shape))
        if counts.dtype != xp.float64 and xp.is_concrete(counts) and bool(xp.max(counts) >= 2**24):
            xp, counts = NUMPY, _sums.value(NUMPY, _sums.load(NUMPY, state, None, self._shape))
        return self._score(xp, counts)


class Options(TypedDict, total=False):
    """The options of every classification metric."""

    weight: Array | None
    mask: Array | None
    num_classes: int | None
    num_labels: int | None
    threshold: float
    from_logits: bool
    axis: int
    ignore_index: int | None


def _once(
    metric: type[Counting], pred: Array, target: Array, *, weight: Any = None, mask: Any = None, **task: Any
) -> Array:
    return metric(**task)(pred, target, weight=weight, mask=mask)


@unconverted
def accuracy(pred: Array, target: Array, **options: Unpack[Options]) -> Array:
    """`Accuracy` of one batch.

    >>> float(accuracy([0.9, 0.5, 0.2, 0.7], [1, 1, 0, 1]))
    0.75
    """
    return _once(Accuracy, pred, target, **options)


@unconverted
def precision(
    pred: Array, target: Array, *, average: Average = "binary", **options: Unpack[Options]
) -> Array:
    """`Precision` of one batch.

    >>> float(precision([1, 1, 0], [1, 0, 0]))
    0.5
    """
    return _once(Precision, pred, target, average=average, **options)


@unconverted
def recall(pred: Array, target: Array, *, average: Average = "binary", **options: Unpack[Options]) -> Array:
    """`Recall` of one batch.

    >>> recall([0, 1, 1], [0, 0, 1], num_classes=2, average="none").tolist()
    [0.5, 1.0]
    """
    return _once(Recall, pred, target, average=average, **options)


@unconverted
def f1(pred: Array, target: Array, *, average: Average = "binary", **options: Unpack[Options]) -> Array:
    """`F1` of one batch.

    >>> float(f1([1, 1, 0, 0], [1, 0, 1, 0]))
    0.5
    """
    return _once(F1, pred, target, average=average, **options)


@unconverted
def mcc(pred: Array, target: Array, **options: Unpack[Options]) -> Array:
    """`MCC` of one batch.

    >>> float(mcc([1, 0], [0, 1]))
    -1.0
    """
    return _once(MCC, pred, target, **options)


@unconverted
def confusion_matrix(pred: Array, target: Array, **options: Unpack[Options]) -> Array:
    """`ConfusionMatrix` of one batch.

    >>> confusion_matrix([0, 1, 1], [0, 0, 1]).tolist()
    [[1.0, 1.0], [0.0, 1.0]]
    """
    return _once(ConfusionMatrix, pred, target, **options)
