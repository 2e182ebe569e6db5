"""The function forms of Keras's losses: one value a sample, before weights, masks and reduction."""

import warnings
from functools import partial
from typing import Any

import keras

from lossmith._backends import Array, Backend
from lossmith._backends.autograph import unconverted
from lossmith._inputs import has_labels
from lossmith.keras._conventions import (
    broadcast_batch,
    hidden_logits,
    make_batch,
    require_same_shape,
    returned,
    tensors,
)
from lossmith.losses._batch import Formula
from lossmith.losses._binary import binary_log_loss, sigmoid_log_loss
from lossmith.losses._categorical import LOG_PROBABILITIES, LOGITS, reduce_log_loss
from lossmith.losses._cosine import floored_cosine
from lossmith.losses._entry import number, set_labels
from lossmith.losses._margin import floored_hinge
from lossmith.losses._regression import absolute_error, huber_error, log_cosh_error, squared_error


@unconverted
def mean_squared_error(y_true: Any, y_pred: Any) -> Array:
    return _mean_of_last_axis(squared_error, y_true, y_pred)


@unconverted
def mean_absolute_error(y_true: Any, y_pred: Any) -> Array:
    return _mean_of_last_axis(absolute_error, y_true, y_pred)


@unconverted
def huber(y_true: Any, y_pred: Any, delta: float = 1.0) -> Array:
    return _mean_of_last_axis(partial(huber_error, delta=float(delta)), y_true, y_pred)


@unconverted
def log_cosh(y_true: Any, y_pred: Any) -> Array:
    return _mean_of_last_axis(log_cosh_error, y_true, y_pred)


def _mean_of_last_axis(formula: Formula, y_true: Any, y_pred: Any) -> Array:
    batch = broadcast_batch(y_true, y_pred)
    return returned(batch, batch.xp.mean(batch.reduce(formula), axis=-1), batch.pred)


@unconverted
def cosine_similarity(y_true: Any, y_pred: Any, axis: int = -1) -> Array:
    batch = broadcast_batch(y_true, y_pred, axis)
    formula = partial(floored_cosine, axis=batch.vector_axis, least_length=keras.config.epsilon())
    return returned(batch, -batch.reduce(formula), batch.pred)


@unconverted
def categorical_hinge(y_true: Any, y_pred: Any) -> Array:
    batch = broadcast_batch(y_true, y_pred, -1)
    return returned(batch, batch.reduce(partial(floored_hinge, axis=batch.vector_axis)), batch.pred)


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
def categorical_crossentropy(
    y_true: Any, y_pred: Any, from_logits: bool = False, label_smoothing: float = 0.0, axis: int = -1
) -> Array:
    xp, y_true, y_pred = tensors(y_true, y_pred)
    require_same_shape(y_true, y_pred)
    batch = make_batch(xp, y_true, y_pred, axis)
    if y_pred.shape[axis] == 1:
        message = f"y_pred has shape {tuple(y_pred.shape)}, with one class. Use binary_crossentropy."
        warnings.warn(message, SyntaxWarning, stacklevel=2)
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
    xp, y_true, y_pred = tensors(y_true, y_pred)
    batch = make_batch(xp, None, y_pred, axis)
    if y_true.ndim == y_pred.ndim and y_true.shape[axis] in (1, None):
        y_true = xp.squeeze(y_true, axis=batch.vector_axis)
    if not has_labels(y_pred, y_true, batch.vector_axis):
        raise ValueError("y_true has a class axis. For one-hot targets, use categorical_crossentropy.")
    set_labels(
        batch, y_true, ignore_class, message="Label {value:.9g} is outside 0 to {high}. See ignore_class."
    )
    pred, is_logits = y_pred, from_logits
    if ignore_class is None:  # with it, Keras loses sight of the hidden logits
        pred, is_logits = hidden_logits(y_pred, from_logits, "Softmax")
    if from_logits:
        batch.pred = pred
        return returned(batch, reduce_log_loss(batch, LOGITS, None, label_smoothing), y_pred)

    probs = xp.astype(y_pred, batch.dtype)
    probs = probs if batch.mask is None else xp.where(batch.mask, probs, 1.0)
    # Keras clips before it normalises for the true class, and after for the smoothing term.
    batch.pred = pred if is_logits else xp.log(_clipped(xp, probs))
    losses = reduce_log_loss(batch, LOGITS, None, 0.0)
    if label_smoothing > 0:
        batch.pred = _normalised_logs(xp, probs, axis)
        uniform = reduce_log_loss(batch, LOG_PROBABILITIES, None, 1.0)
        losses = (1 - float(label_smoothing)) * losses + float(label_smoothing) * uniform
    return returned(batch, losses, y_pred)


def _clipped(xp: Backend, probs: Array) -> Array:
    return xp.clip(probs, keras.config.epsilon(), 1 - keras.config.epsilon())


def _normalised_logs(xp: Backend, probs: Array, axis: int) -> Array:
    return xp.log(_clipped(xp, probs / xp.sum(probs, axis=axis, keepdims=True)))
