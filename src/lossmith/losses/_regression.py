"""Losses on the error, pred - target. Each pairs arrays of one shape, element by element."""

import math
from functools import partial
from typing import Unpack

from lossmith._backends import Array, Backend
from lossmith._backends.autograph import unconverted
from lossmith.losses._batch import Reduce, Terms
from lossmith.losses._entry import elementwise


@unconverted
def mse(pred: Array, target: Array, **options: Unpack[Reduce]) -> Array:
    """Mean squared error: (pred - target)^2.

    >>> float(mse([1.0, 2.0], [0.0, 5.0]))
    5.0
    """
    return elementwise(pred, target, **options).reduce(squared_error)


def squared_error(xp: Backend, pred: Array, target: Array) -> Terms:
    error = pred - target
    return xp.square(error), lambda: (error, 2)


@unconverted
def rmse(pred: Array, target: Array, **options: Unpack[Reduce]) -> Array:
    """The square root of what `mse` returns, with gradient 0 at an exact fit.

    Roots do not add up across batches, so "totals" gives the totals of `mse`: add those, divide, and
    take the root last.

    >>> float(rmse([1.0, 7.0], [0.0, 0.0]))
    5.0
    """
    batch = elementwise(pred, target, **options)
    squared = batch.reduce(squared_error)
    if batch.reduction == "totals":
        return squared
    xp, exact = batch.xp, squared == 0
    return xp.sqrt(xp.where(exact, 1.0, squared)) - xp.astype(exact, squared.dtype)


@unconverted
def mae(pred: Array, target: Array, **options: Unpack[Reduce]) -> Array:
    """Mean absolute error: |pred - target|, with gradient 0 at an exact fit.

    >>> float(mae([1.0, 2.0], [0.0, 5.0]))
    2.0
    """
    return elementwise(pred, target, **options).reduce(absolute_error)


def absolute_error(xp: Backend, pred: Array, target: Array) -> Terms:
    error = pred - target
    return xp.abs(error), lambda: xp.sign(error)


@unconverted
def huber(pred: Array, target: Array, *, delta: float = 1.0, **options: Unpack[Reduce]) -> Array:
    """Quadratic within `delta` of the target, linear beyond it.

    error^2 / 2 where |error| <= delta, and delta * (|error| - delta / 2) elsewhere.

    >>> huber([0.5, 3.0], [0.0, 0.0], reduction="none").tolist()
    [0.125, 2.5]
    """
    if not delta > 0:
        raise ValueError(f"delta must be positive, got {delta}.")
    return elementwise(pred, target, **options).reduce(partial(huber_error, delta=float(delta)))


def huber_error(xp: Backend, pred: Array, target: Array, *, delta: float) -> Terms:
    error = pred - target
    clipped = xp.clip(error, -delta, delta)
    return clipped * (error - 0.5 * clipped), lambda: clipped


@unconverted
def log_cosh(pred: Array, target: Array, **options: Unpack[Reduce]) -> Array:
    """log(cosh(pred - target)): quadratic near the target, linear far from it, and smooth throughout.

    >>> round(float(log_cosh([1000.0], [0.0])), 3)
    999.307
    """
    return elementwise(pred, target, **options).reduce(log_cosh_error)


#: Past this error, log cosh is a straight line to the last bit of a float64.
_LINEAR_BEYOND = 27 * math.log(2)


def log_cosh_error(xp: Backend, pred: Array, target: Array) -> Terms:
    error = pred - target
    near = xp.clip(error, -_LINEAR_BEYOND, _LINEAR_BEYOND)
    # cosh(x) = 1 + 2 sinh(x / 2)^2 keeps small errors from rounding away.
    return xp.log1p(2 * xp.square(xp.sinh(0.5 * near))) + xp.abs(error - near), lambda: xp.tanh(error)
