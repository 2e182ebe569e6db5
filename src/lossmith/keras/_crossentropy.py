"""The function forms of Keras's cross-entropies and its KL divergence, with their clipping."""

import warnings
from collections.abc import Callable
from functools import partial
from typing import Any

import keras

from lossmith._backends import Array, Backend
from lossmith._backends.autograph import unconverted
from lossmith._inputs import has_labels, precision_of, resolve_axis
from lossmith._options import number
from lossmith.keras._conventions import (
    axes,
    broadcast_batch,
    floats,
    hidden_logits,
    in_dtype_of,
    make_batch,
    on_clipped,
    option,
    require_same_shape,
    returned,
    row_means,
    tensors,
)
from lossmith.losses._batch import Batch
from lossmith.losses._binary import binary_log_loss, sigmoid_log_loss
from lossmith.losses._categorical import LOG_PROBABILITIES, LOGITS, Scale, reduce_log_loss
from lossmith.losses._divergence import relative_entropy
from lossmith.losses._entry import per_class, set_labels, weight_of_truth
from lossmith.losses._focal import binary_focus, box_cox_cost, focal_cost
from lossmith.losses._formula import Formula, Terms


@unconverted
def binary_crossentropy(
    y_true: Any, y_pred: Any, from_logits: bool = False, label_smoothing: float = 0.0, axis: int = -1
) -> Array:
    xp, y_true, y_pred = tensors(y_true, y_pred)
    require_same_shape(y_true, y_pred)
    by_row = axis == -1
    batch = make_batch(xp, y_true, y_pred, -1 if by_row else None)
    batch.pred, from_logits = hidden_logits(y_pred, from_logits, "Sigmoid")

    def losses_at(smoothing: float) -> Array:
        formula: Formula = partial(sigmoid_log_loss, smoothing=smoothing)
        if not from_logits:
            formula = _of_clipped(partial(binary_log_loss, smoothing=smoothing, is_clipped=True))
        return batch.reduce(partial(row_means, formula=formula) if by_row else formula)

    losses = _smoothed(batch, losses_at, label_smoothing)
    return returned(batch, losses if by_row else xp.mean(losses, axis=axes(axis)), y_pred)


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
    target = xp.astype(y_true, dtype, copy=False)
    target = target + option(xp, label_smoothing, target) * (0.5 - target)
    pred, is_logits = (y_pred, True) if from_logits else hidden_logits(y_pred, False, "Sigmoid")
    pred = xp.astype(pred, dtype, copy=False)
    if is_logits:
        yes, no, (log_loss, _) = xp.sigmoid(pred), xp.sigmoid(-pred), sigmoid_log_loss(xp, pred, target)
    else:
        yes, no, (log_loss, _) = (
            pred,
            1 - pred,
            binary_log_loss(xp, _clipped(xp, pred), target, is_clipped=True),
        )
    focus, _ = binary_focus(
        xp,
        yes,
        no,
        target,
        option(xp, gamma, pred),
        option(xp, alpha, pred) if apply_class_balancing else None,
    )
    return in_dtype_of(xp, xp.mean(focus * log_loss, axis=axes(axis)), y_pred)


@unconverted
def categorical_crossentropy(
    y_true: Any, y_pred: Any, from_logits: bool = False, label_smoothing: float = 0.0, axis: int = -1
) -> Array:
    xp, y_true, y_pred = tensors(y_true, y_pred)
    require_same_shape(y_true, y_pred)
    batch = make_batch(xp, y_true, y_pred, axis)
    _warn_of_one_class(y_pred, axis)
    batch.pred, from_logits = hidden_logits(y_pred, from_logits, "Softmax")
    losses_at = partial(reduce_log_loss, batch, LOGITS if from_logits else _PROBABILITIES, None)
    return returned(batch, _smoothed(batch, losses_at, label_smoothing), y_pred)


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
        return returned(
            batch, _smoothed(batch, partial(reduce_log_loss, batch, LOGITS, None), label_smoothing), y_pred
        )

    probs = _unmasked(batch)
    batch.pred = pred if is_logits else probs
    losses = reduce_log_loss(batch, LOGITS if is_logits else _PROBABILITIES, None, 0.0)
    smoothing = option(xp, label_smoothing, probs)
    if not isinstance(smoothing, float) or smoothing > 0:
        batch.pred = _normalised_logs(xp, probs, axis)
        uniform = reduce_log_loss(batch, LOG_PROBABILITIES, None, 1.0)
        losses = (1 - smoothing) * losses + smoothing * uniform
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
    xp, target, pred, y_pred = floats(y_true, y_pred)
    axis, smoothing = resolve_axis(axis, pred), option(xp, label_smoothing, pred)
    _warn_of_one_class(pred, axis)
    costs, _ = focal_cost(xp, _clipped_logs(xp, pred, axis, from_logits), gamma=option(xp, gamma, pred))
    costs = option(xp, alpha, pred) * costs
    losses = (1 - smoothing) * xp.sum(target * costs, axis=axis) + smoothing * xp.mean(costs, axis=axis)
    return in_dtype_of(xp, losses, y_pred)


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
    batch = _labelled_batch(y_true, y_pred, axis, ignore_class)
    xp, y_pred, axis = batch.xp, batch.pred, batch.vector_axis
    alpha = option(xp, alpha, y_pred)
    if getattr(alpha, "ndim", 0):
        alpha = weight_of_truth(batch, per_class(batch, alpha, axis, "alpha"))
    true = xp.pick(_clipped_logs(xp, _unmasked(batch), axis, from_logits), batch.target, axis)
    costs, _ = focal_cost(xp, true, gamma=option(xp, gamma, y_pred))
    return returned(batch, batch.reduce_given(alpha * costs), y_pred)


@unconverted
def categorical_generalized_cross_entropy(y_true: Any, y_pred: Any, q: float) -> Array:
    batch = _labelled_batch(y_true, y_pred, -1, None)
    xp, y_pred = batch.xp, batch.pred
    true = xp.pick(xp.astype(y_pred, batch.dtype, copy=False), batch.target, batch.vector_axis)
    return returned(
        batch, batch.reduce_given(box_cox_cost(xp, xp.log(true), q=option(xp, q, true))[0]), y_pred
    )


@unconverted
def kl_divergence(y_true: Any, y_pred: Any) -> Array:
    def formula(xp: Backend, pred: Array, target: Array) -> Terms:
        target = xp.clip(target, keras.config.epsilon(), 1.0)
        terms, _ = relative_entropy(xp, xp.log(pred), target, log_target=False)
        return xp.sum(terms, axis=-1, keepdims=True), lambda: (target / pred, -1)

    batch = broadcast_batch(y_true, y_pred, -1)
    losses = batch.reduce(partial(on_clipped, formula=formula, low=keras.config.epsilon(), high=1.0))
    return returned(batch, losses, batch.pred)


def _of_clipped(formula: Formula) -> Formula:
    return partial(on_clipped, formula=formula, low=keras.config.epsilon(), high=1 - keras.config.epsilon())


def _clipped_then_normalised(xp: Backend, probs: Array, label: Array, *, axis: int) -> Terms:
    def formula(xp: Backend, probs: Array, label: Array) -> Terms:
        true = xp.pick(probs, label, axis)
        total = xp.sum(probs, axis=axis, keepdims=True)
        return (
            xp.log(total / true),
            lambda: (xp.put(xp.ones_like(probs), label, 1 - total / true, axis), 1 / total),
        )

    terms: Terms = _of_clipped(formula)(xp, probs, label)
    return terms


def _normalised_then_clipped(xp: Backend, probs: Array, target: Array, *, axis: int) -> Terms:
    def formula(xp: Backend, shares: Array, target: Array) -> Terms:
        return -xp.sum(target * xp.log(shares), axis=axis, keepdims=True), lambda: target / shares

    total = xp.sum(probs, axis=axis, keepdims=True)
    shares = probs / total
    losses, pull_of = _of_clipped(formula)(xp, shares, target)

    def slope() -> tuple[Array, Array]:
        pull, _ = pull_of()
        return xp.deduct(pull, xp.sum(pull * shares, axis=axis, keepdims=True)), -1 / total

    return losses, slope


#: Keras takes the two steps in one order for labels, and in the other for distributions.
_PROBABILITIES = Scale(_clipped_then_normalised, _normalised_then_clipped)


def _smoothed(batch: Batch, losses_at: Callable[[float], Array], smoothing: Any) -> Array:
    """A cross-entropy is linear in its smoothing, which lets that be a tensor."""
    amount = option(batch.xp, smoothing, batch.pred)
    if isinstance(amount, float):
        return losses_at(number(amount, "label_smoothing", high=1))
    return (1 - amount) * losses_at(0.0) + amount * losses_at(1.0)


def _warn_of_one_class(y_pred: Array, axis: int) -> None:
    if y_pred.shape[axis] == 1:
        message = f"y_pred has shape {tuple(y_pred.shape)}, with one class. Use binary_crossentropy."
        warnings.warn(message, SyntaxWarning, stacklevel=3)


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


def _clipped_logs(xp: Backend, pred: Array, axis: int, from_logits: bool) -> Array:
    """The focal losses clip even if they are given logits."""
    return _normalised_logs(xp, xp.exp(xp.log_softmax(pred, axis).log) if from_logits else pred, axis)


def _normalised_logs(xp: Backend, probs: Array, axis: int) -> Array:
    return xp.log(_clipped(xp, probs / xp.sum(probs, axis=axis, keepdims=True)))
