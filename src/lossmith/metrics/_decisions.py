"""From predictions and targets to labels: which class was chosen, and which was true."""

import math
import operator
from dataclasses import dataclass
from typing import NamedTuple

from lossmith._backends import Array, Backend
from lossmith._inputs import (
    align,
    align_mask,
    both,
    has_labels,
    label_column,
    lengths_agree,
    neutral,
    pair,
    precision_of,
    resolve_axis,
    shapes_agree,
)
from lossmith._values import Range, check, check_range, read_labels

_BINARY_PROBABILITY = Range(
    0,
    1,
    "A prediction of {value:.9g} is outside [0, 1]. For logits, pass from_logits=True; "
    "for more than two classes, num_classes=.",
)
_BINARY_TARGET = (
    "A target of {value:.9g} is neither 0 nor 1. Pass num_classes= for more classes, or mask padding."
)
_PREDICTED_LABEL = "Predicted label {value:.9g} is outside 0 to {high}."
_NAN_SCORE = "The predictions contain NaN."
_TARGET_DISTRIBUTION = Range(0, 1, "A target with the class axis is a distribution, but holds {value:.9g}.")


class Decisions(NamedTuple):
    """Arrays of one rank; the last three broadcast against the first two, and may be None."""

    chosen: Array
    true: Array
    weight: Array | None
    mask: Array | None
    valid: Array | None


@dataclass(frozen=True, kw_only=True)
class Task:
    """What a classification metric's inputs mean.

    Attributes:
        num_classes: makes it multiclass. A prediction is labels, or scores along `axis` of which the
            first greatest wins. A target is labels, or distributions whose likeliest class is the true one.
        num_labels: makes it multilabel: this many binary decisions along `axis`.
            With neither, each element is one binary decision.
        threshold: a binary prediction is positive if its probability exceeds this.
        from_logits: binary predictions are logits, not probabilities.
        ignore_index: a target label to mask out. If it is a class, averages leave that class out.
    """

    num_classes: int | None = None
    num_labels: int | None = None
    threshold: float = 0.5
    from_logits: bool = False
    axis: int = -1
    ignore_index: int | None = None

    def __post_init__(self) -> None:
        if self.num_classes is not None and self.num_labels is not None:
            raise ValueError("Pass num_classes (one class a sample) or num_labels (any number), not both.")
        for name, least in (("num_classes", 2), ("num_labels", 1)):
            if (count := getattr(self, name)) is not None:
                if count < least:
                    raise ValueError(f"{name} must be at least {least}, got {count}.")
                if type(count) is not int:  # as from labels.max() + 1
                    object.__setattr__(self, name, operator.index(count))
        if not 0 <= self.threshold <= 1:
            raise ValueError(f"threshold is a probability, also with from_logits; got {self.threshold}.")
        if self.num_classes is not None and self.threshold != 0.5:
            raise ValueError("threshold applies to binary decisions; with num_classes the top score wins.")


def decide(xp: Backend, task: Task, pred: Array, target: Array, weight: Array, mask: Array) -> Decisions:
    if task.num_classes is None:
        return _binary(xp, task, pred, target, weight, mask)
    return _multiclass(xp, task, task.num_classes, pred, target, weight, mask)


def _binary(xp: Backend, task: Task, pred: Array, target: Array, weight: Array, mask: Array) -> Decisions:
    target = pair(xp, pred, target, " For scores over classes, pass num_classes=.")
    if task.num_labels is not None:
        _require_length(pred, resolve_axis(task.axis, pred), task.num_labels, "num_labels")
    weight, mask = _aligned(xp, weight, mask, pred, None)
    true, mask, valid = read_labels(xp, target, 2, mask, task.ignore_index, _BINARY_TARGET)
    pred = neutral(xp, pred, mask, precision_of(xp, pred))
    if task.from_logits:
        valid, threshold = both(valid, _check_no_nan(xp, pred)), _logit(task.threshold)
    else:
        valid, threshold = both(valid, check_range(xp, pred, _BINARY_PROBABILITY)), float(task.threshold)
    return Decisions(xp.as_index(pred > threshold), true, weight, mask, valid)


def _multiclass(
    xp: Backend, task: Task, classes: int, pred: Array, target: Array, weight: Array, mask: Array
) -> Decisions:
    pred_has_classes, target_has_classes = _class_axes(xp, task.axis, classes, pred, target)
    if not (pred_has_classes or target_has_classes):
        axis, widest, target = None, pred, pair(xp, pred, target)
    else:
        widest, other = (pred, target) if pred_has_classes else (target, pred)
        axis = resolve_axis(task.axis, widest)
        _require_length(widest, axis, classes, "num_classes")
        labelled = has_labels(widest.shape, other, axis)
        other = label_column(xp, widest, other, axis) if labelled else xp.require_lengths(other, widest, None)
        pred, target = (widest, other) if pred_has_classes else (other, widest)
    weight, mask = _aligned(xp, weight, mask, widest, axis)

    plausible = None if axis is not None else _check_not_one_hot(xp, task.axis, classes, pred, target)
    if target_has_classes:
        target = neutral(xp, target, mask, precision_of(xp, target))
        named = xp.max(target, axis=axis, keepdims=True) > 0
        named = check(xp, named if mask is None else named | ~mask, "A target row names no class. Mask it.")
        in_range = check_range(xp, target, _TARGET_DISTRIBUTION)
        plausible = both(named, None if in_range is None else xp.all(in_range, axis=axis, keepdims=True))
        target = xp.expand_dims(xp.argmax(target, axis=axis), axis=axis)
    true, mask, valid = read_labels(xp, target, classes, mask, task.ignore_index)

    if pred_has_classes:
        floating = xp.kind(pred) == "real floating"
        chosen = xp.expand_dims(xp.argmax(pred if floating else xp.as_index(pred), axis=axis), axis=axis)
        sound = _check_no_nan(xp, pred, mask) if floating else None
    else:
        chosen, _, sound = read_labels(xp, pred, classes, mask, None, _PREDICTED_LABEL)
    checks = [xp.all(ok) for ok in (plausible, valid, sound) if ok is not None]
    return Decisions(chosen, true, weight, mask, xp.all(xp.stack(checks)) if checks else None)


def _class_axes(xp: Backend, axis: int, classes: int, pred: Array, target: Array) -> tuple[bool, bool]:
    """Whether the prediction, and whether the target, has a class axis."""
    shape, given = tuple(pred.shape), tuple(target.shape)
    if len(shape) != len(given):
        longer, shorter = (shape, given) if len(shape) > len(given) else (given, shape)
        is_column = longer[-1] == 1 and shapes_agree(longer[:-1], shorter)
        return (False, False) if is_column else (len(shape) > len(given), len(given) > len(shape))
    if not shapes_agree(shape, given):
        if len(shape) < 2:
            return False, False
        is_column = shape[resolve_axis(axis, pred)] == 1
        return not is_column, is_column
    # Equal shapes: two arrays of labels, unless the prediction is floats with an axis of classes.
    scored = len(shape) > 1 and xp.kind(pred) == "real floating"
    scored = scored and lengths_agree(shape[resolve_axis(axis, pred)], classes)
    return scored, scored and given[axis] != 1


def _check_not_one_hot(xp: Backend, axis: int, classes: int, pred: Array, target: Array) -> Array | None:
    """Integers are read as labels. One-hot rows would pass for those, and score wrongly."""
    if pred.ndim < 2 or pred.shape[resolve_axis(axis, pred)] != classes or 0 in tuple(pred.shape):
        return None
    chosen, true = (xp.sum(xp.abs(xp.astype(x, xp.float32)), axis=axis) for x in (pred, target))
    message = "These integers could be labels or one-hot rows. Flatten labels; pass one-hot rows as floats."
    return check(xp, xp.any((chosen != 1) | (true > 1)), message)


def _aligned(xp: Backend, weight: Array, mask: Array, like: Array, axis: int | None) -> tuple[Array, Array]:
    return (
        None if weight is None else xp.stop_gradient(align(xp, weight, like, axis, "weight")),
        None if mask is None else align_mask(xp, mask, like, axis),
    )


def _check_no_nan(xp: Backend, scores: Array, mask: Array | None = None) -> Array | None:
    if xp.is_readable(scores) and (0 in tuple(scores.shape) or not math.isnan(xp.max(scores))):
        return None
    sound = ~xp.isnan(scores)
    return check(xp, sound if mask is None else sound | ~mask, _NAN_SCORE)


def _require_length(x: Array, axis: int, length: int, name: str) -> None:
    if not lengths_agree(x.shape[axis], length):
        raise ValueError(f"{name}={length}, but axis {axis} of shape {tuple(x.shape)} differs. See axis=.")


def _logit(probability: float) -> float:
    if probability in (0, 1):
        return math.copysign(math.inf, probability - 0.5)
    return math.log(probability / (1 - probability))
