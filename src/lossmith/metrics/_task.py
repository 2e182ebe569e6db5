"""What a classifier's outputs and targets mean, and how they are read and checked."""

import math
from dataclasses import dataclass
from typing import ClassVar, Literal, NamedTuple, TypeAlias

from lossmith._backends import Array, Backend
from lossmith._inputs import (
    both,
    has_labels,
    label_column,
    lengths_agree,
    neutral,
    pair,
    precision_of,
    resolve_axis,
    without,
)
from lossmith._values import Range, check, check_range, read_labels
from lossmith.metrics._arrays import aligned, checked_weight, everywhere, ratio, require_target
from lossmith.metrics._protocol import Score
from lossmith.metrics._site import Inputs

Average: TypeAlias = Literal["binary", "micro", "macro", "weighted", "none"] | None

PROBABILITY = Range(
    0,
    1,
    "A prediction of {value:.9g} is outside [0, 1]. For logits, pass from_logits=True; "
    "for labels of more than two classes, num_classes=.",
)
_BINARY_TARGET = (
    "A target of {value:.9g} is neither 0 nor 1. Pass num_classes= for more classes, or mask padding."
)
_TARGET_DISTRIBUTION = Range(0, 1, "A target with the class axis is a distribution, but holds {value:.9g}.")


@dataclass(frozen=True, kw_only=True)
class Task:
    """What a classification metric's inputs mean.

    Attributes:
        num_classes: makes it multiclass. A prediction is scores along `axis`, or labels where the metric
            needs no more. A target is labels, or distributions whose likeliest class is the true one.
        num_labels: makes it multilabel: this many binary predictions along `axis`.
            With neither, each element is one binary prediction.
        from_logits: predictions are logits, not probabilities.
        ignore_index: a target label to mask out. If it is a class, averages leave that class out.
    """

    num_classes: int | None = None
    num_labels: int | None = None
    from_logits: bool = False
    axis: int = -1
    ignore_index: int | None = None

    @property
    def columns(self) -> int:
        return self.num_classes or self.num_labels or 1

    @property
    def is_binary(self) -> bool:
        return self.num_classes is None and self.num_labels is None

    def splits(self, pred: tuple[int, ...], target: tuple[int, ...] | None) -> bool:
        if pred == target:
            return self.is_binary
        return (
            -len(pred) < self.axis < len(pred)
            and self.axis != 0
            and without(pred, self.axis % len(pred)) == target
        )


@dataclass(frozen=True, kw_only=True)
class TaskScore(Task, Score):
    """A metric with the options of a task."""

    #: Whether, of two class names and no `pos_label`, the greater is the positive one, as in scikit-learn.
    _sorts_names: ClassVar[bool] = False
    #: Whether it is NaN on one class alone, whichever that is.
    _needs_both: ClassVar[bool] = False

    def _settle(self) -> None:
        if self.num_classes is not None and self.num_labels is not None:
            raise ValueError("Pass num_classes (one class a sample) or num_labels (any number), not both.")
        for name, least in (("num_classes", 2), ("num_labels", 1), ("axis", None), ("ignore_index", None)):
            self._settle_integer(name, least)
        self._settle_flags("from_logits")

    def _require_average(self, default: Average) -> None:
        if not self.is_binary:
            self._require_choice("average", "micro", "macro", "weighted", "none", None)
        elif (average := self.average) != default:  # type: ignore[attr-defined]
            raise ValueError(f"average={average!r} needs num_classes= or num_labels=.")


def averaged(
    xp: Backend, average: Average, each: Array, support: Array, present: Array | None = None
) -> Array:
    """A mean over the classes where the score is defined, or the scores themselves.

    With `present`, only those classes count, and the mean of no class is 0 rather than NaN.
    """
    if average in ("none", None):
        return each
    defined = ~xp.isnan(each)
    weight = xp.keep(both(defined, present), support if average == "weighted" else xp.ones_like(support))
    empty = math.nan if present is None else 0.0
    return ratio(xp, xp.sum(weight * xp.keep(defined, each)), xp.sum(weight), empty)


class Labelled(NamedTuple):
    """Arrays of one rank. `true` holds labels, with length 1 on a multiclass `axis`."""

    pred: Array
    true: Array
    weight: Array | None  # 0 under the mask
    mask: Array | None
    valid: Array | None
    axis: int | None


def read_scores(xp: Backend, task: Task, inputs: Inputs, over_classes: bool = False) -> Labelled:
    """Scores with their true labels. The scores are not yet checked or masked."""
    require_target(inputs)
    pred, target = inputs.pred, inputs.target
    if task.num_classes is not None or over_classes:
        axis = column_axis(task, pred)
        return read_classes(xp, task, inputs, pred, beside(xp, pred, target, axis), axis)
    target = pair_binary(xp, pred, target)
    label_axis = None if task.is_binary else column_axis(task, pred)
    weight, mask = aligned(xp, inputs, pred, None)
    true, mask, valid = read_labels(xp, target, 2, mask, task.ignore_index, _BINARY_TARGET)
    weight, usable = checked_weight(xp, weight, mask)
    return Labelled(pred, true, weight, mask, everywhere(xp, valid, usable), label_axis)


def column_axis(task: Task, x: Array) -> int:
    """The axis of the classes or labels, checked against their number if the task gives it."""
    axis, name = resolve_axis(task.axis, x), "num_classes" if task.num_labels is None else "num_labels"
    require_length(x, axis, task.num_classes or task.num_labels, name)
    return axis


def pair_binary(xp: Backend, pred: Array, target: Array) -> Array:
    return pair(xp, pred, target, " For scores over classes, pass num_classes=.")


def beside(xp: Backend, scores: Array, other: Array, axis: int) -> Array:
    """Labels or distributions for `scores`, in their rank."""
    if has_labels(scores.shape, other, axis):
        return label_column(xp, scores, other, axis)
    return xp.require_lengths(other, scores, None)


def read_classes(
    xp: Backend, task: Task, inputs: Inputs, pred: Array, target: Array, axis: int | None
) -> Labelled:
    """The multiclass case, where `pred` and `target` have one rank. Either may have length 1 on `axis`."""
    weight, mask = aligned(xp, inputs, pred, axis)
    named = in_range = None
    if axis is not None and target.shape[axis] != 1:
        target = neutral(xp, target, mask, precision_of(xp, target))
        named = xp.max(target, axis=axis, keepdims=True) > 0
        named = check(xp, named if mask is None else named | ~mask, "A target row names no class. Mask it.")
        in_range = check_range(xp, target, _TARGET_DISTRIBUTION)
        target = xp.expand_dims(xp.argmax(target, axis=axis), axis=axis)
    classes = task.num_classes or xp.shape(pred)[task.axis]
    true, mask, valid = read_labels(xp, target, classes, mask, task.ignore_index)
    weight, usable = checked_weight(xp, weight, mask)
    return Labelled(pred, true, weight, mask, everywhere(xp, named, in_range, valid, usable), axis)


def read_probabilities(xp: Backend, task: Task, inputs: Inputs) -> Labelled:
    """`read_scores`, with the scores as checked probabilities."""
    read = read_scores(xp, task, inputs)
    pred = neutral(xp, read.pred, read.mask, precision_of(xp, read.pred))
    if not task.from_logits:
        sound = check_range(xp, pred, PROBABILITY)
    else:
        pred = (
            xp.sigmoid(pred)
            if task.num_classes is None
            else xp.exp(xp.log_softmax(pred, task.axis % pred.ndim).log)
        )
        sound = check_no_nan(xp, pred)
    return read._replace(pred=pred, valid=everywhere(xp, read.valid, sound))


def check_no_nan(xp: Backend, x: Array, mask: Array | None = None, name: str = "predictions") -> Array | None:
    """Whether `x` is free of NaN outside the mask; None if that is known."""
    if xp.kind(x) != "real floating":
        return None
    if xp.is_readable(x) and (0 in tuple(x.shape) or not math.isnan(xp.max(x))):
        return None
    sound = ~xp.isnan(x)
    return everywhere(xp, check(xp, sound if mask is None else sound | ~mask, f"The {name} contain NaN."))


def require_length(x: Array, axis: int, length: int | None, name: str) -> None:
    if not lengths_agree(x.shape[axis], length):
        raise ValueError(f"{name}={length}, but axis {axis} of shape {tuple(x.shape)} differs. See axis=.")
