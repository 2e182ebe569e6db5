"""The function forms of Keras's losses on whole regions and sequences."""

from typing import Any

import keras

from lossmith import losses
from lossmith._backends import Array
from lossmith._backends.autograph import unconverted
from lossmith.keras._conventions import (
    axes,
    broadcast,
    floats,
    in_dtype_of,
    option,
    tensors,
)
from lossmith.losses._overlap import measure, missed_share


@unconverted
def dice(y_true: Any, y_pred: Any, axis: Any = None) -> Array:
    xp, target, pred, y_pred = floats(y_true, y_pred)
    volumes = measure(xp, pred, target, axes(axis))
    return in_dtype_of(xp, missed_share(xp, volumes, 0.5, 0.5, epsilon=keras.config.epsilon() / 2), y_pred)


@unconverted
def tversky(y_true: Any, y_pred: Any, alpha: float = 0.5, beta: float = 0.5, axis: Any = None) -> Array:
    _, y_true, y_pred = broadcast(
        y_true, y_pred
    )  # Keras's Dice sums each side in its own shape, but not this
    xp, target, pred, y_pred = floats(y_true, y_pred)
    alpha, beta = option(xp, alpha, pred), option(xp, beta, pred)
    volumes = measure(xp, pred, target, axes(axis))
    return in_dtype_of(xp, missed_share(xp, volumes, alpha, beta, epsilon=keras.config.epsilon()), y_pred)


@unconverted
def ctc(y_true: Any, y_pred: Any) -> Array:
    _, y_true, y_pred = tensors(y_true, y_pred)
    if y_true.ndim != 2 or y_pred.ndim != 3:
        raise ValueError(
            f"y_true has shape {tuple(y_true.shape)} and y_pred {tuple(y_pred.shape)}, but they need "
            "(batch_size, max_length) and (batch_size, max_length, num_classes)."
        )
    return losses.ctc(y_pred, y_true, reduction="none")
