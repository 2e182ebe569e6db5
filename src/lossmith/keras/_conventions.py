"""Keras's conventions, put in the core's terms: dtypes, ranks, masks, hidden logits and reduction."""

import warnings
from collections.abc import Callable
from functools import partial
from typing import Any, ClassVar

import keras
import numpy as np

# Keras has no public way to read a mask (JAX tracers keep theirs in a side table) or to reduce in float32.
from keras.src.backend.common import get_keras_mask, set_keras_mask
from keras.src.losses.loss import reduce_weighted_values, squeeze_or_expand_to_same_rank

from lossmith._backends import Array, Backend, find_backend, unwrap
from lossmith._backends.autograph import unconverted
from lossmith._backends.blocks import as_factors
from lossmith._inputs import both, precision_of, resolve_axis, shapes_agree, without
from lossmith.losses._batch import Batch
from lossmith.losses._formula import Formula, Terms

_HALF = ("float16", "bfloat16")


def tensors(y_true: Any, y_pred: Any) -> tuple[Backend, Array, Array]:
    y_true, y_pred = as_tensor(y_true), as_tensor(y_pred)
    return find_backend(y_pred)[0], y_true, y_pred


def as_tensor(value: Any) -> Array:
    if keras.ops.is_tensor(value) and not hasattr(value, "assign"):
        return value
    tensor = keras.ops.convert_to_tensor(unwrap(value))
    return tensor.read_value() if hasattr(tensor, "read_value") else tensor  # Keras lets a tf.Variable pass


def mask_of(y_pred: Any) -> Array | None:
    """The Keras mask of a loss's input, which this also hands on to the metrics.

    On JAX, `fit` gives those the value under the gradient's tracer, and so would leave them without a mask.
    """
    mask = get_keras_mask(y_pred)
    if mask is not None and hasattr(y_pred, "primal"):
        set_keras_mask(y_pred.primal, mask)
    return mask


def make_batch(xp: Backend, y_true: Array | None, y_pred: Array, axis: int | None = None) -> Batch:
    """A batch that returns its losses unreduced, in the precision of `y_pred` or float32."""
    dtype = precision_of(xp, y_pred)
    return Batch(
        xp, y_pred, y_true, dtype, None if axis is None else resolve_axis(axis, y_pred), reduction="none"
    )


def broadcast_batch(y_true: Any, y_pred: Any, axis: int | None = None) -> Batch:
    return make_batch(*broadcast(y_true, y_pred), axis)


def broadcast(y_true: Any, y_pred: Any) -> tuple[Backend, Array, Array]:
    xp, y_true, y_pred = tensors(y_true, y_pred)
    y_true, y_pred = squeeze_or_expand_to_same_rank(y_true, y_pred)
    if tuple(y_true.shape) != tuple(y_pred.shape):  # adding zeros broadcasts unknown lengths too
        y_true = xp.astype(y_true, precision_of(xp, y_pred), copy=False)
        y_true = y_true + xp.astype(xp.zeros_like(y_pred), y_true.dtype, copy=False)
        y_pred = y_pred + xp.astype(xp.zeros_like(y_true), y_pred.dtype, copy=False)
    return xp, y_true, y_pred


def floats(y_true: Any, y_pred: Any) -> tuple[Backend, Array, Array, Array]:
    """The backend, both arrays in one rank and in the precision to work in, and `y_pred` as it came."""
    xp, y_true, y_pred = tensors(y_true, y_pred)
    target, pred = (xp.astype(y, precision_of(xp, y_pred), copy=False) for y in (y_true, y_pred))
    target, pred = squeeze_or_expand_to_same_rank(target, pred)
    return xp, target, pred, y_pred


def option(xp: Backend, value: Any, like: Array) -> Any:
    """A number as a float. Keras also takes arrays, and variables that change during training."""
    if isinstance(value, int | float | np.number):
        return float(value)
    return xp.astype(as_tensor(value), precision_of(xp, like), copy=False)


def axes(axis: Any) -> Any:
    return tuple(axis) if isinstance(axis, list | tuple) else axis  # a saved config has a list


def require_same_shape(y_true: Array, y_pred: Array) -> None:
    if not shapes_agree(tuple(y_true.shape), tuple(y_pred.shape)):
        raise ValueError(
            f"y_true has shape {tuple(y_true.shape)}, but y_pred has shape {tuple(y_pred.shape)}."
        )


def mean_of_last_axis(formula: Formula, y_true: Any, y_pred: Any, factor: float = 1) -> Array:
    batch = broadcast_batch(y_true, y_pred, -1)
    return returned(batch, batch.reduce(partial(row_means, formula=formula, factor=factor)), batch.pred)


def row_means(xp: Backend, pred: Array, target: Array, *, formula: Formula, factor: float = 1) -> Terms:
    """An elementwise formula, averaged over the last axis."""
    losses, slope = formula(xp, pred, target)
    length = xp.shape(pred)[-1]
    if not isinstance(length, int):
        means = xp.mean(xp.spelled_out(losses), axis=-1, keepdims=True)
        return means if factor == 1 else factor * means, None
    means = xp.sum(xp.spelled_out(losses), axis=-1, keepdims=True) / (length / factor)
    return means, slope and (lambda: as_factors(slope(), None, max(length, 1) / factor))


def on_clipped(
    xp: Backend, pred: Array, target: Array, *, formula: Formula, low: float, high: float | None = None
) -> Terms:
    """A formula of the clipped prediction, whose slope is 0 beyond the bounds."""
    clipped = xp.clip(pred, low, high)
    losses, slope = formula(xp, clipped, target)

    def within_bounds() -> tuple[Array, Any]:
        full, factor = as_factors(slope(), None, None)
        return full * xp.astype(clipped == pred, pred.dtype), factor

    return losses, within_bounds


def in_dtype_of(xp: Backend, losses: Array, y_pred: Array) -> Array:
    return xp.astype(losses, y_pred.dtype, copy=False) if xp.kind(y_pred) == "real floating" else losses


def returned(batch: Batch, losses: Array, y_pred: Array) -> Array:
    """`losses` in the dtype of `y_pred`, with a Keras mask for what the batch ignored."""
    xp = batch.xp
    losses = in_dtype_of(xp, losses, y_pred)
    if batch.mask is not None:
        set_keras_mask(losses, xp.squeeze(batch.mask, axis=batch.axis))
    return losses


def hidden_logits(y_pred: Array, from_logits: bool, activation: str) -> tuple[Array, bool]:
    """The input of the activation that produced `y_pred`, where Keras on TensorFlow would use it instead."""
    logits = _logits_behind(y_pred, activation)
    if logits is None:
        return y_pred, from_logits
    if from_logits:
        warnings.warn(f"Got from_logits=True, but y_pred is the output of a {activation}.", stacklevel=3)
    return logits, True


def _logits_behind(y_pred: Array, activation: str | None) -> Array | None:
    if hasattr(y_pred, "_keras_logits"):
        return as_tensor(y_pred._keras_logits)
    is_graph_op = activation and getattr(getattr(y_pred, "op", None), "type", None) == activation
    return y_pred.op.inputs[0] if is_graph_op else None


def register(module: str, *saveable: Any, package: str = "lossmith") -> None:
    """Let saved models find these. They record the module, so that must be the public one."""
    for item in saveable:
        item.__module__ = module
        keras.saving.register_keras_serializable(package=package)(item)


@unconverted
class DropIn(keras.losses.Loss):
    """Goes before a Keras loss class among the bases, which then supplies the constructor and config."""

    function: ClassVar[Callable[..., Array]]
    activation: ClassVar[str | None] = None
    takes_labels: ClassVar[bool] = False
    #: Whether Keras's mask only weights the losses, since each depends on more than its own vector.
    looks_across: ClassVar[bool] = False

    @unconverted
    def __call__(self, y_true: Any, y_pred: Any, sample_weight: Any = None) -> Array:
        # Keras's own __call__ casts labels to the loss's dtype, and reduces in it.
        dtype = "float32" if self.dtype in _HALF else self.dtype
        mask = mask_of(y_pred)
        with keras.name_scope(self.name):
            xp, y_true, y_pred = tensors(y_true, y_pred)
            y_pred = xp.astype(y_pred, getattr(xp, dtype), copy=False)
            if not self.takes_labels:
                y_true = xp.astype(y_true, y_pred.dtype, copy=False)
            if mask is not None:
                mask = xp.astype(as_tensor(mask), xp.bool, copy=False)
                y_true, y_pred = self._neutralise(xp, *self._same_rank(y_true, y_pred), mask)
            losses = self.call(y_true, y_pred)
            mask = both(mask, get_keras_mask(losses))
            loss = reduce_weighted_values(losses, sample_weight, mask, self.reduction, dtype)
            return loss if dtype == self.dtype else keras.ops.cast(loss, self.dtype)

    def call(self, y_true: Array, y_pred: Array) -> Array:
        return type(self).function(*self._same_rank(y_true, y_pred), **self._fn_kwargs)

    def _same_rank(self, y_true: Array, y_pred: Array) -> tuple[Array, Array]:
        if self.takes_labels:  # their functions find the class axis themselves
            return y_true, y_pred
        y_true, y_pred = squeeze_or_expand_to_same_rank(y_true, y_pred)
        return y_true, y_pred

    def _neutralise(self, xp: Backend, y_true: Array, y_pred: Array, mask: Array) -> tuple[Array, Array]:
        """Replace masked samples by harmless ones. Keras multiplies by the mask, which lets NaN through."""
        axis = self._fn_kwargs.get("axis", -1)
        if self.looks_across or not isinstance(axis, int) or not y_pred.ndim:
            return y_true, y_pred
        axis = resolve_axis(axis, y_pred)
        if not shapes_agree(tuple(mask.shape), without(tuple(y_pred.shape), axis)):
            return y_true, y_pred
        column = xp.expand_dims(mask, axis=axis)
        neutral = xp.where(column, y_pred, 1.0)
        logits = _logits_behind(y_pred, self.activation)
        if logits is not None:
            neutral._keras_logits = xp.keep(column, logits)
        return xp.keep(mask if self.takes_labels and y_true.ndim == mask.ndim else column, y_true), neutral
