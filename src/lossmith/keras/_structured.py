"""The function forms of Keras's losses on whole regions and sequences."""

from typing import Any

import keras

from lossmith import losses
from lossmith._backends import Array
from lossmith._backends.autograph import unconverted
from lossmith.keras._conventions import (
    broadcast_batch,
    returned,
    tensors,
)
from lossmith.losses._overlap import measure, missed_share


@unconverted
def dice(y_true: Any, y_pred: Any, axis: Any = None) -> Array:
    return _overlap(y_true, y_pred, 0.5, 0.5, axis, keras.config.epsilon() / 2)


@unconverted
def tversky(y_true: Any, y_pred: Any, alpha: float = 0.5, beta: float = 0.5, axis: Any = None) -> Array:
    return _overlap(y_true, y_pred, float(alpha), float(beta), axis, keras.config.epsilon())


def _overlap(y_true: Any, y_pred: Any, alpha: float, beta: float, axis: Any, epsilon: float) -> Array:
    batch = broadcast_batch(y_true, y_pred)
    xp, axes = batch.xp, tuple(axis) if isinstance(axis, list | tuple) else axis  # a saved config has a list
    pred, target = (xp.astype(y, batch.dtype, copy=False) for y in (batch.pred, batch.target))
    volumes = measure(xp, pred, target, axes)
    return returned(batch, missed_share(xp, volumes, alpha, beta, epsilon=epsilon), batch.pred)


@unconverted
def ctc(y_true: Any, y_pred: Any) -> Array:
    _, y_true, y_pred = tensors(y_true, y_pred)
    if y_true.ndim != 2 or y_pred.ndim != 3:
        raise ValueError(
            f"y_true has shape {tuple(y_true.shape)} and y_pred {tuple(y_pred.shape)}, but they need "
            "(batch_size, max_length) and (batch_size, max_length, num_classes)."
        )
    return losses.ctc(y_pred, y_true, reduction="none")
