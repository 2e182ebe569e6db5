"""The function forms of Keras's regression losses: one value a sample, before weights, masks and reduction."""

from functools import partial
from typing import Any

import keras

from lossmith._backends import Array, Backend
from lossmith._backends.autograph import unconverted
from lossmith.keras._conventions import mean_of_last_axis, on_clipped
from lossmith.losses._formula import Terms
from lossmith.losses._likelihood import poisson_of_rate
from lossmith.losses._regression import (
    absolute_error,
    huber_error,
    log_cosh_error,
    relative_error,
    squared_error,
    squared_log_error,
)


@unconverted
def mean_squared_error(y_true: Any, y_pred: Any) -> Array:
    return mean_of_last_axis(squared_error, y_true, y_pred)


@unconverted
def mean_absolute_error(y_true: Any, y_pred: Any) -> Array:
    return mean_of_last_axis(absolute_error, y_true, y_pred)


@unconverted
def huber(y_true: Any, y_pred: Any, delta: float = 1.0) -> Array:
    return mean_of_last_axis(partial(huber_error, delta=float(delta)), y_true, y_pred)


@unconverted
def log_cosh(y_true: Any, y_pred: Any) -> Array:
    return mean_of_last_axis(log_cosh_error, y_true, y_pred)


@unconverted
def mean_absolute_percentage_error(y_true: Any, y_pred: Any) -> Array:
    return mean_of_last_axis(
        partial(relative_error, least_target=keras.config.epsilon()), y_true, y_pred, 100
    )


@unconverted
def mean_squared_logarithmic_error(y_true: Any, y_pred: Any) -> Array:
    def formula(xp: Backend, pred: Array, target: Array) -> Terms:
        least = keras.config.epsilon()
        return on_clipped(xp, pred, xp.clip(target, least), formula=squared_log_error, low=least)

    return mean_of_last_axis(formula, y_true, y_pred)


@unconverted
def poisson(y_true: Any, y_pred: Any) -> Array:
    return mean_of_last_axis(partial(poisson_of_rate, epsilon=keras.config.epsilon()), y_true, y_pred)
