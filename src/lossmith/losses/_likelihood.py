"""Negative log-likelihoods of a target under a predicted Poisson or Gaussian distribution."""

import math
from functools import partial
from typing import Unpack

from lossmith._backends import Array, Backend
from lossmith._inputs import align
from lossmith._options import flag
from lossmith._typing import loss_function
from lossmith._values import Range
from lossmith.losses._batch import Reduce
from lossmith.losses._entry import elementwise
from lossmith.losses._formula import Formula, Terms
from lossmith.losses._logs import log_probability, log_probability_slope

_COUNT_RANGE = Range(0, math.inf, "A count of {value:.9g} is not 0 or more. If it marks padding, mask it.")
_RATE_RANGE = Range(0, math.inf, "A rate of {value:.9g} is not 0 or more. For its log, pass log_input=True.")

_HALF_LOG_TAU = math.log(2 * math.pi) / 2

#: Stirling's series: the factors of n^-1, n^-3, n^-5... From n = 9 on, these give all of a float64's digits.
_STIRLING_SERIES = (1 / 12, -1 / 360, 1 / 1260, -1 / 1680, 1 / 1188, -691 / 360360)
_STIRLING_FROM = 9


@loss_function
def poisson_nll(
    pred: Array, target: Array, *, log_input: bool = True, full: bool = False, **options: Unpack[Reduce]
) -> Array:
    """rate - count * log(rate).

    Args:
        pred: the log of the rate or, with `log_input=False`, the rate.
        target: counts, which need not be whole.
        full: add the constant log(count!), exactly.

    >>> round(float(poisson_nll([2.0], [3], log_input=False, full=True)), 4)
    1.7123
    """
    formula: Formula = poisson_of_log_rate if flag(log_input, "log_input") else poisson_of_rate
    return elementwise(pred, target, **options).reduce(
        partial(plus_constant, formula=formula, constant=_log_factorial) if flag(full, "full") else formula,
        pred_range=None if log_input else _RATE_RANGE,
        target_range=_COUNT_RANGE,
    )


def poisson_of_log_rate(xp: Backend, log_rate: Array, count: Array) -> Terms:
    rate = xp.exp(log_rate)
    return rate - xp.weigh(count, log_rate), lambda: rate - count


def poisson_of_rate(xp: Backend, rate: Array, count: Array, *, epsilon: float | None = None) -> Terms:
    if epsilon is None:
        return rate - count * log_probability(xp, rate), lambda: 1 - count * log_probability_slope(xp, rate)
    return rate - count * xp.log(rate + epsilon), lambda: 1 - count / (rate + epsilon)


def plus_constant(xp: Backend, pred: Array, target: Array, *, formula: Formula, constant: Formula) -> Terms:
    losses, slope = formula(xp, pred, target)
    return losses + constant(xp, target), slope


def stirling(xp: Backend, n: Array) -> Array:
    """The leading terms of log(n!)."""
    return (n + 0.5) * xp.log(n) - n + _HALF_LOG_TAU


def _log_factorial(xp: Backend, count: Array) -> Array:
    n, series = count + _STIRLING_FROM, 0.0
    for factor in reversed(_STIRLING_SERIES):
        series = series / xp.square(n) + factor
    return stirling(xp, n) + series / n - sum(xp.log(count + k) for k in range(1, _STIRLING_FROM + 1))


@loss_function
def gaussian_nll(
    mean: Array, target: Array, *, variance: Array | float, full: bool = False, **options: Unpack[Reduce]
) -> Array:
    """(log(variance) + (mean - target)^2 / variance) / 2.

    Args:
        variance: positive, and aligned with the leading axes of `mean`: one number, one a sample or one an
            element. It receives a gradient.
        full: add the constant log(2 pi) / 2.

    >>> float(gaussian_nll([3.0], [1.0], variance=1.0))
    2.0
    """
    batch = elementwise(mean, target, **options)
    xp = batch.xp
    spread = xp.astype(align(xp, variance, batch.pred, None, "variance"), batch.dtype, copy=False)
    batch.require(
        spread > 0, "The variance must be positive, and not NaN. Predict it through softplus or exp."
    )
    spread = spread if batch.mask is None else xp.where(batch.mask, spread, 1.0)
    return batch.reduce(partial(gaussian, full=flag(full, "full")), spread)


def gaussian(xp: Backend, mean: Array, target: Array, variance: Array, *, full: bool) -> Terms:
    error = mean - target
    slope = error / variance
    return 0.5 * (xp.log(variance) + error * slope) + (_HALF_LOG_TAU if full else 0.0), lambda: slope
