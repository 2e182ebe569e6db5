"""Regression losses. Each pairs arrays of one shape, element by element."""

import math
from collections.abc import Iterable, Sequence
from functools import partial
from typing import Unpack

from lossmith._backends import Array, Backend, Square
from lossmith._inputs import resolve_axis
from lossmith._options import number, positive
from lossmith._typing import loss_function
from lossmith._values import Range, smallest_normal
from lossmith.losses._batch import Reduce
from lossmith.losses._entry import elementwise, enter_loss, per_class
from lossmith.losses._formula import Terms


@loss_function
def mse(pred: Array, target: Array, **options: Unpack[Reduce]) -> Array:
    """Mean squared error: (pred - target)^2.

    >>> float(mse([1.0, 2.0], [0.0, 5.0]))
    5.0
    """
    return elementwise(pred, target, **options).reduce(squared_error)


def squared_error(xp: Backend, pred: Array, target: Array) -> Terms:
    error = pred - target
    return Square(error), lambda: (error, 2)


@loss_function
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


@loss_function
def mae(pred: Array, target: Array, **options: Unpack[Reduce]) -> Array:
    """Mean absolute error: |pred - target|, with gradient 0 at an exact fit.

    >>> float(mae([1.0, 2.0], [0.0, 5.0]))
    2.0
    """
    return elementwise(pred, target, **options).reduce(absolute_error)


def absolute_error(xp: Backend, pred: Array, target: Array) -> Terms:
    error = pred - target
    return xp.abs(error), lambda: xp.sign(error)


@loss_function
def huber(pred: Array, target: Array, *, delta: float = 1.0, **options: Unpack[Reduce]) -> Array:
    """Quadratic within `delta` of the target, linear beyond it.

    error^2 / 2 where |error| <= delta, and delta * (|error| - delta / 2) elsewhere.

    >>> huber([0.5, 3.0], [0.0, 0.0], reduction="none").tolist()
    [0.125, 2.5]
    """
    return elementwise(pred, target, **options).reduce(partial(huber_error, delta=positive(delta, "delta")))


def huber_error(xp: Backend, pred: Array, target: Array, *, delta: float) -> Terms:
    error = pred - target
    clipped = xp.clip(error, -delta, delta)
    return xp.scale(xp.add_product(error, -0.5, clipped), clipped), lambda: clipped


@loss_function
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
    excess = xp.scale(xp.square(xp.sinh(0.5 * near)), 2)
    losses = xp.add_product(xp.log1p(excess), 1, xp.abs(xp.deduct(error, near)))
    return losses, lambda: xp.sinh(near) / (1 + excess)


@loss_function
def mape(pred: Array, target: Array, **options: Unpack[Reduce]) -> Array:
    """Mean absolute percentage error, as a fraction: |pred - target| / |target|. A target of 0 is an error.

    >>> float(mape([3.0, 3.0], [2.0, 4.0]))
    0.375
    """
    batch = elementwise(pred, target, **options)
    batch.require(batch.target != 0, "mape is undefined at a target of 0. Pass mask=(target != 0).")
    return batch.reduce(relative_error)


def relative_error(xp: Backend, pred: Array, target: Array, *, least_target: float | None = None) -> Terms:
    error, size = pred - target, xp.clip(xp.abs(target), least_target or smallest_normal(xp, target))
    return xp.abs(error) / size, lambda: xp.sign(error) / size


_LOGARITHM_RANGE = Range(-1 + 2**-24, math.inf, "msle needs values above -1, got {value:.9g}.")


@loss_function
def msle(pred: Array, target: Array, **options: Unpack[Reduce]) -> Array:
    """Mean squared logarithmic error: (log(1 + pred) - log(1 + target))^2, for values above -1.

    >>> round(float(msle([1.0], [0.0])), 4)
    0.4805
    """
    batch = elementwise(pred, target, **options)
    return batch.reduce(squared_log_error, pred_range=_LOGARITHM_RANGE, target_range=_LOGARITHM_RANGE)


def squared_log_error(xp: Backend, pred: Array, target: Array) -> Terms:
    error = xp.log1p(pred) - xp.log1p(target)
    return Square(error), lambda: (error / (1 + pred), 2)


@loss_function
def quantile(
    pred: Array, target: Array, *, q: float | Sequence[float] = 0.5, **options: Unpack[Reduce]
) -> Array:
    """Pinball loss: q * |error| below the target and (1 - q) * |error| above it. Least at the q-quantile.

    Args:
        q: a level between 0 and 1; or several, one for each entry on the last axis of `pred`. The target
            may then lack that axis.

    >>> quantile([[0.0, 0.0]], [4.0], q=[0.25, 0.75], reduction="none").tolist()
    [[1.0, 3.0]]
    """
    if not isinstance(q, Iterable) or isinstance(q, str) or getattr(q, "shape", None) == ():
        return elementwise(pred, target, **options).reduce(partial(_pinball, q=number(q, "q", high=1)))
    levels = [number(level, "q", high=1) for level in q]
    xp, array, truth, dtype = enter_loss(pred, target, options)
    column = xp.expand_dims(truth, axis=-1) if truth.ndim == array.ndim - 1 else truth
    if column.ndim and column.shape[-1] == 1:
        column = xp.astype(column, dtype, copy=False)
        target = xp.broadcast_to(column, (*xp.shape(column)[:-1], len(levels)))
    batch = elementwise(array, target, **options)
    return batch.reduce(_pinball, per_class(batch, levels, resolve_axis(-1, array), "q"))


def _pinball(xp: Backend, pred: Array, target: Array, q: Array | float) -> Terms:
    error = pred - target
    losses = xp.add_product(xp.scale(xp.relu(error), 1 - q), q, xp.relu(-error))
    return losses, lambda: (1 - q) * xp.step(error) - q * xp.step(-error)
