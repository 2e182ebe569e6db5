"""The function forms of Keras's cross-entropies and its KL divergence, with their clipping."""

import warnings
from functools import partial
from typing import Any

import keras

from lossmith._backends import Array, Backend
from lossmith._backends.autograph import unconverted
from lossmith._inputs import convert, has_labels, precision_of
from lossmith.keras._conventions import (
    broadcast_batch,
    hidden_logits,
    in_dtype_of,
    make_batch,
    require_same_shape,
    returned,
    tensors,
)
from lossmith.losses._batch import Batch
from lossmith.losses._binary import binary_log_loss, sigmoid_log_loss, smooth_binary
from lossmith.losses._categorical import LOG_PROBABILITIES, LOGITS, reduce_log_loss
from lossmith.losses._divergence import relative_entropy
from lossmith.losses._entry import number, set_labels
from lossmith.losses._focal import binary_focus, box_cox_cost, focal_cost, on_log_probabilities


@unconverted
def binary_crossentropy(
    y_true: Any, y_pred: Any, from_logits: bool = False, label_smoothing: float = 0.0, axis: int = -1
) -> Array:
    xp, y_true, y_pred = tensors(y_true, y_pred)
    require_same_shape(y_true, y_pred)
    batch = make_batch(xp, y_true, y_pred)
    pred, from_logits = hidden_logits(y_pred, from_logits, "Sigmoid")
    smoothing = number(label_smoothing, "label_smoothing", high=1)
    formula = partial(sigmoid_log_loss if from_logits else binary_log_loss, smoothing=smoothing)
    batch.pred = pred if from_logits else _clipped(xp, xp.astype(pred, batch.dtype))
    return returned(batch, xp.mean(batch.reduce(formula), axis=axis), y_pred)


@unconverted
def binary_focal_crossentropy(
    y_true: Any,
    y_pred: Any,
    apply_class_balancing: bool = False,
    alpha: float = 0.25,
    gamma: float = 2.0,
    from_logits: bool = False,
    label_smoothing: float = 0.0,
    axis: int = -1,
) -> Array:
    xp, y_true, y_pred = tensors(y_true, y_pred)
    require_same_shape(y_true, y_pred)
    dtype = precision_of(xp, y_pred)
    target = smooth_binary(xp.astype(y_true, dtype, copy=False), float(label_smoothing))
    pred, is_logits = (y_pred, True) if from_logits else hidden_logits(y_pred, False, "Sigmoid")
    pred = xp.astype(pred, dtype, copy=False)
    if is_logits:
        yes, no, (log_loss, _) = xp.sigmoid(pred), xp.sigmoid(-pred), sigmoid_log_loss(xp, pred, target)
    else:
        yes, no, (log_loss, _) = pred, 1 - pred, binary_log_loss(xp, _clipped(xp, pred), target)
    focus, _ = binary_focus(
        xp, yes, no, target, float(gamma), float(alpha) if apply_class_balancing else None
    )
    return in_dtype_of(xp, xp.mean(focus * log_loss, axis=axis), y_pred)


@unconverted
def categorical_crossentropy(
    y_true: Any, y_pred: Any, from_logits: bool = False, label_smoothing: float = 0.0, axis: int = -1
) -> Array:
    batch = _dense_batch(y_true, y_pred, axis)
    xp, y_pred = batch.xp, batch.pred
    pred, from_logits = hidden_logits(y_pred, from_logits, "Softmax")
    batch.pred = pred if from_logits else _normalised_logs(xp, xp.astype(pred, batch.dtype), axis)
    losses = reduce_log_loss(batch, LOGITS if from_logits else LOG_PROBABILITIES, None, label_smoothing)
    return returned(batch, losses, y_pred)


@unconverted
def sparse_categorical_crossentropy(
    y_true: Any,
    y_pred: Any,
    from_logits: bool = False,
    ignore_class: int | None = None,
    axis: int = -1,
    label_smoothing: float = 0.0,
) -> Array:
    batch = _labelled_batch(y_true, y_pred, axis, ignore_class)
    xp, y_pred = batch.xp, batch.pred
    pred, is_logits = y_pred, from_logits
    if ignore_class is None:  # with it, Keras loses sight of the hidden logits
        pred, is_logits = hidden_logits(y_pred, from_logits, "Softmax")
    if from_logits:
        batch.pred = pred
        return returned(batch, reduce_log_loss(batch, LOGITS, None, label_smoothing), y_pred)

    probs = _unmasked(batch)
    # Keras clips before it normalises for the true class, and after for the smoothing term.
    batch.pred = pred if is_logits else xp.log(_clipped(xp, probs))
    losses = reduce_log_loss(batch, LOGITS, None, 0.0)
    if label_smoothing > 0:
        batch.pred = _normalised_logs(xp, probs, axis)
        uniform = reduce_log_loss(batch, LOG_PROBABILITIES, None, 1.0)
        losses = (1 - float(label_smoothing)) * losses + float(label_smoothing) * uniform
    return returned(batch, losses, y_pred)


@unconverted
def categorical_focal_crossentropy(
    y_true: Any,
    y_pred: Any,
    alpha: Any = 0.25,
    gamma: float = 2.0,
    from_logits: bool = False,
    label_smoothing: float = 0.0,
    axis: int = -1,
) -> Array:
    return _focal(_dense_batch(y_true, y_pred, axis), alpha, gamma, from_logits, label_smoothing)


@unconverted
def sparse_categorical_focal_crossentropy(
    y_true: Any,
    y_pred: Any,
    alpha: Any = 0.25,
    gamma: float = 2.0,
    from_logits: bool = False,
    ignore_class: int | None = None,
    axis: int = -1,
) -> Array:
    return _focal(_labelled_batch(y_true, y_pred, axis, ignore_class), alpha, gamma, from_logits, 0.0)


def _focal(batch: Batch, alpha: Any, gamma: float, from_logits: bool, smoothing: float) -> Array:
    xp, y_pred, axis, pred = batch.xp, batch.pred, batch.vector_axis, _unmasked(batch)
    batch.pred = _normalised_logs(xp, xp.exp(xp.log_softmax(pred, axis).log) if from_logits else pred, axis)
    alpha = xp.astype(convert(xp, alpha, pred), batch.dtype)
    for_all = all(n == 1 for n in alpha.shape)
    scale = on_log_probabilities(partial(focal_cost, gamma=float(gamma)))
    losses = reduce_log_loss(batch, scale, None if for_all else xp.reshape(alpha, (-1,)), smoothing)
    return returned(batch, losses * xp.reshape(alpha, ()) if for_all else losses, y_pred)


@unconverted
def categorical_generalized_cross_entropy(y_true: Any, y_pred: Any, q: float) -> Array:
    batch = _labelled_batch(y_true, y_pred, -1, None)
    xp, y_pred = batch.xp, batch.pred
    true = xp.pick(xp.astype(y_pred, batch.dtype, copy=False), batch.target, batch.vector_axis)
    return returned(batch, batch.reduce_given(box_cox_cost(xp, xp.log(true), q=float(q))[0]), y_pred)


@unconverted
def kl_divergence(y_true: Any, y_pred: Any) -> Array:
    def formula(xp: Backend, pred: Array, target: Array) -> Array:
        pred, target = (xp.clip(x, keras.config.epsilon(), 1.0) for x in (pred, target))
        return xp.sum(relative_entropy(xp, xp.log(pred), target, log_target=False)[0], axis=-1)

    batch = broadcast_batch(y_true, y_pred, -1)
    return returned(batch, batch.reduce(formula), batch.pred)


def _dense_batch(y_true: Any, y_pred: Any, axis: int) -> Batch:
    xp, y_true, y_pred = tensors(y_true, y_pred)
    require_same_shape(y_true, y_pred)
    batch = make_batch(xp, y_true, y_pred, axis)
    if y_pred.shape[axis] == 1:
        message = f"y_pred has shape {tuple(y_pred.shape)}, with one class. Use binary_crossentropy."
        warnings.warn(message, SyntaxWarning, stacklevel=3)
    return batch


def _labelled_batch(y_true: Any, y_pred: Any, axis: int, ignore_class: int | None) -> Batch:
    xp, y_true, y_pred = tensors(y_true, y_pred)
    batch = make_batch(xp, None, y_pred, axis)
    if y_true.ndim == y_pred.ndim and y_true.shape[axis] in (1, None):
        y_true = xp.squeeze(y_true, axis=batch.vector_axis)
    if not has_labels(y_pred.shape, y_true, batch.vector_axis):
        raise ValueError("y_true has a class axis. For one-hot targets, use categorical_crossentropy.")
    set_labels(
        batch, y_true, ignore_class, message="Label {value:.9g} is outside 0 to {high}. See ignore_class."
    )
    return batch


def _unmasked(batch: Batch) -> Array:
    """The prediction, with ones for the ignored samples: those can be normalised, and zeros cannot."""
    pred = batch.xp.astype(batch.pred, batch.dtype, copy=False)
    return pred if batch.mask is None else batch.xp.where(batch.mask, pred, 1.0)


def _clipped(xp: Backend, probs: Array) -> Array:
    return xp.clip(probs, keras.config.epsilon(), 1 - keras.config.epsilon())


def _normalised_logs(xp: Backend, probs: Array, axis: int) -> Array:
    return xp.log(_clipped(xp, probs / xp.sum(probs, axis=axis, keepdims=True)))
