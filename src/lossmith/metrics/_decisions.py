"""From predictions to labels: which class was chosen."""

import math
from dataclasses import dataclass

from lossmith._backends import Array, Backend
from lossmith._inputs import lengths_agree, neutral, pair, precision_of, resolve_axis, shapes_agree
from lossmith._values import check, check_range, read_labels
from lossmith.metrics._arrays import everywhere, require_target
from lossmith.metrics._site import Inputs
from lossmith.metrics._task import (
    PROBABILITY,
    Labelled,
    Task,
    beside,
    check_no_nan,
    column_axis,
    read_classes,
    read_scores,
)

_PREDICTED_LABEL = "Predicted label {value:.9g} is outside 0 to {high}."


@dataclass(frozen=True, kw_only=True)
class DecisionTask(Task):
    """A task whose predictions become labels. Of tied class scores the first wins.

    Attributes:
        threshold: a binary prediction is positive if its probability exceeds this.
    """

    threshold: float = 0.5


def decide(xp: Backend, task: DecisionTask, inputs: Inputs) -> Labelled:
    """The inputs, with the chosen labels as `pred`."""
    if task.num_classes is None:
        return _binary(xp, task, inputs)
    return _multiclass(xp, task, task.num_classes, inputs)


def _binary(xp: Backend, task: DecisionTask, inputs: Inputs) -> Labelled:
    pred, true, weight, mask, valid, axis = read_scores(xp, task, inputs)
    pred = neutral(xp, pred, mask, precision_of(xp, pred))
    if task.from_logits:
        sound, threshold = check_no_nan(xp, pred), _logit(task.threshold)
    else:
        sound, threshold = check_range(xp, pred, PROBABILITY), task.threshold
    return Labelled(xp.as_index(pred > threshold), true, weight, mask, everywhere(xp, valid, sound), axis)


def _multiclass(xp: Backend, task: DecisionTask, classes: int, inputs: Inputs) -> Labelled:
    require_target(inputs)
    pred, target, axis = inputs.pred, inputs.target, None
    pred_has_classes, target_has_classes = _class_axes(xp, task.axis, classes, pred, target)
    if pred_has_classes or target_has_classes:
        widest, other = (pred, target) if pred_has_classes else (target, pred)
        axis = column_axis(task, widest)
        other = beside(xp, widest, other, axis)
        pred, target = (widest, other) if pred_has_classes else (other, widest)
    else:
        target = pair(xp, pred, target)
    _, true, weight, mask, valid, _ = read_classes(xp, task, inputs, pred, target, axis)
    plausible = None if axis is not None else _check_not_one_hot(xp, task.axis, classes, pred, target, mask)

    if pred_has_classes:
        scores = pred if xp.kind(pred) == "real floating" else xp.as_index(pred)
        chosen, sound = xp.expand_dims(xp.argmax(scores, axis=axis), axis=axis), check_no_nan(xp, pred, mask)
    else:
        chosen, _, sound = read_labels(xp, pred, classes, mask, None, _PREDICTED_LABEL)
    return Labelled(chosen, true, weight, mask, everywhere(xp, plausible, valid, sound), axis)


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
    # Booleans count as floats where they could not name every class.
    scored = len(shape) > 1 and (
        xp.kind(pred) == "real floating" or (xp.kind(pred) == "bool" and classes > 2)
    )
    scored = scored and lengths_agree(shape[resolve_axis(axis, pred)], classes)
    return scored, scored and given[axis] != 1


def _check_not_one_hot(
    xp: Backend, axis: int, classes: int, pred: Array, target: Array, mask: Array | None
) -> Array | None:
    """Integers are read as labels. One-hot rows would pass for those, and score wrongly."""
    if pred.ndim < 2 or pred.shape[resolve_axis(axis, pred)] != classes or 0 in tuple(pred.shape):
        return None
    if mask is not None and mask.shape[axis] != 1:  # a mask for each entry shows that they are labels
        return None
    chosen, true = [
        xp.sum(xp.abs(neutral(xp, x, mask, xp.float32)), axis=axis, keepdims=True) for x in (pred, target)
    ]
    one_hot = (chosen == 1) & (true <= 1)
    no_choice = (chosen == 0) & (true == (1.0 if mask is None else xp.astype(mask, true.dtype)))  # or masked
    suspect = xp.any(one_hot) & xp.all(one_hot | no_choice)
    message = (
        "These could be labels or one-hot rows. Pass labels as pred[..., None], or one-hot rows as floats."
    )
    return check(xp, ~suspect, message)


def _logit(probability: float) -> float:
    if probability in (0, 1):
        return math.copysign(math.inf, probability - 0.5)
    return math.log(probability / (1 - probability))
