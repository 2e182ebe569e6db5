"""The one entry step: users' inputs become a `Batch`, in one of three layouts."""

from collections.abc import Mapping
from typing import Any

from lossmith._backends import Array, Backend, DType
from lossmith._backends.autograph import unconverted
from lossmith._inputs import (
    both,
    convert,
    enter,
    has_labels,
    label_column,
    neutral,
    not_ignored,
    pair,
    precision_of,
    resolve_axis,
    shapes_agree,
)
from lossmith._values import read_labels
from lossmith.losses._batch import Batch, Reduce
from lossmith.losses._formula import Terms

_OPTIONS = tuple(Reduce.__annotations__)


@unconverted
def elementwise(pred: Array, target: Array, ignore_index: int | None = None, /, **options: Any) -> Batch:
    """One loss an element. Elements whose target is `ignore_index` are masked."""
    xp, pred, target, dtype = enter_loss(pred, target, options)
    target = pair(xp, pred, target)
    batch = Batch(xp, pred, target, dtype, None, **options)
    if ignore_index is not None:
        batch.mask = both(batch.mask, not_ignored(xp, target, ignore_index))
    return batch


@unconverted
def vectorwise(pred: Array, target: Array, axis: int = -1, /, **options: Any) -> Batch:
    """One loss a pair of vectors along `axis`."""
    xp, pred, target, dtype = enter_loss(pred, target, options)
    axis = resolve_axis(axis, pred)
    if pred.shape[axis] == 0:
        raise ValueError(f"The vectors along axis {axis} of shape {tuple(pred.shape)} are empty.")
    return Batch(xp, pred, pair(xp, pred, target), dtype, axis, **options)


@unconverted
def classwise(
    scores: Array, target: Array, axis: int = -1, ignore_index: int | None = None, /, **options: Any
) -> Batch:
    """One loss a sample, from scores along `axis` and either labels or distributions."""
    xp, scores, target, dtype = enter_loss(scores, target, options)
    axis = resolve_axis(axis, scores)
    if scores.shape[axis] in (0, 1):
        raise ValueError(
            f"Shape {tuple(scores.shape)} has at most one class on axis {axis}. For one score a sample, "
            "use a binary loss, such as sigmoid_cross_entropy, binary_cross_entropy, or dice without axis=."
        )
    batch = Batch(xp, scores, target, dtype, axis, **options)
    if has_labels(scores.shape, target, axis):
        if dtype == xp.float64:  # float64 labels say nothing about the precision wanted
            batch.dtype = precision_of(xp, scores)
        set_labels(batch, target, ignore_index)
    else:
        refuse_ignore_index(ignore_index)
        batch.target = xp.require_lengths(target, scores, None)
    return batch


def refuse_ignore_index(ignore_index: int | None) -> None:
    if ignore_index is not None:
        raise ValueError("ignore_index needs labels, but the target is a distribution. Pass mask= instead.")


def enter_loss(
    pred: Array, target: Array, options: Mapping[str, Any], *others: Array, second: str = "the target"
) -> tuple[Backend, Array, Array, DType]:
    require_known(options)
    return enter(
        pred, target, *others, options.get("weight"), options.get("mask"), names=("the prediction", second)
    )


def require_known(options: Mapping[str, Any]) -> None:
    for name in options:
        if name not in _OPTIONS:
            raise TypeError(f"Unexpected keyword argument {name!r}. Every loss takes {', '.join(_OPTIONS)}.")


def set_labels(batch: Batch, labels: Array, ignore_index: int | None, **complaint: Any) -> None:
    """Make `labels` the batch's target, masking ignored ones and checking the rest."""
    xp, axis = batch.xp, batch.vector_axis
    labels = label_column(xp, batch.pred, labels, axis)
    classes = batch.length(axis)
    batch.target, batch.mask, valid = read_labels(xp, labels, classes, batch.mask, ignore_index, **complaint)
    batch.has_labels = True
    batch.spoil(valid)


def one_hot_to_labels(batch: Batch) -> None:
    """Replace a one-hot target by its labels, for a loss that has no meaning on other distributions."""
    xp, axis = batch.xp, batch.vector_axis
    target = xp.astype(batch.target, batch.dtype)
    labels = xp.expand_dims(xp.argmax(target, axis=axis), axis=axis)
    message = "This loss needs one true class a sample: labels or one-hot rows, without NaN."
    batch.require(target == xp.one_hot(labels, target, axis), message)
    batch.target, batch.has_labels = labels, True


def partner(batch: Batch, value: Array, name: str) -> Array:
    """A further input in the shape of the prediction, neutral under the mask."""
    xp = batch.xp
    array = pair(xp, batch.pred, convert(xp, value, batch.pred, name), name=name)
    return neutral(xp, array, batch.mask, batch.dtype)


def per_class(batch: Batch, value: Array | None, axis: int, name: str) -> Array | None:
    """A vector with one number a class, shaped to broadcast along `axis` of the prediction."""
    if value is None:
        return None
    if isinstance(value, dict):
        raise TypeError(f"{name} must list one number a class, in the order of the classes; got a dict.")
    xp, pred = batch.xp, batch.pred
    vector = xp.astype(convert(xp, value, pred, name), batch.dtype, copy=False)
    classes = batch.length(axis)
    if not shapes_agree(tuple(vector.shape), (classes if isinstance(classes, int) else None,)):
        raise ValueError(
            f"{name} has shape {tuple(vector.shape)}, but needs one number for each class on axis {axis}, "
            f"which has {classes}."
        )
    return xp.reshape(vector, tuple(-1 if other == axis else 1 for other in range(pred.ndim)))


def weight_of_truth(batch: Batch, class_weight: Array) -> Array:
    """The weight of each sample's true class; for a distribution, its expected weight."""
    xp, axis = batch.xp, batch.vector_axis
    if batch.has_labels:
        weights = xp.take(xp.reshape(class_weight, (-1,)), xp.reshape(batch.target, (-1,)))
        return xp.reshape(weights, xp.shape(batch.target))

    def expected(xp: Backend, target: Array, _: None, class_weight: Array) -> Terms:
        return xp.sum(class_weight * target, axis=axis, keepdims=True), None

    targets = Batch(xp, batch.target, None, batch.dtype, axis, reduction="none")
    targets.mask = batch.mask
    return xp.expand_dims(targets.reduce(expected, class_weight), axis=axis)
