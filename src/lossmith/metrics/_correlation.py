"""How much of the target's variation the predictions follow."""

import abc
import math
from dataclasses import dataclass
from typing import Any, ClassVar, Literal, Unpack

from lossmith._backends import Array, Backend
from lossmith._typing import array_function
from lossmith.metrics._arrays import ratio
from lossmith.metrics._functions import Weights, once
from lossmith.metrics._moments import Moments, Outputs, Pairs, Spread, measure
from lossmith.metrics._names import shape_of
from lossmith.metrics._protocol import Score
from lossmith.metrics._ranking import totals_at
from lossmith.metrics._samples import Chunk
from lossmith.metrics._tally import Tally
from lossmith.metrics._task import averaged

OutputAverage = Literal["macro", "weighted", "none"] | None


@dataclass(frozen=True, kw_only=True)
class _OutputScore(Outputs, Score):
    """One score an output. It is NaN for fewer than two samples.

    Attributes:
        average: "macro" is the plain mean over the outputs where it is defined; "weighted" weights each by
            the variance of its target; "none" or None gives one value an output.
    """

    average: OutputAverage = "macro"

    higher_is_better = True
    _of_error: ClassVar[bool] = False

    def _settle(self) -> None:
        self._settle_integer("num_outputs", 1)
        self._require_choice("average", "macro", "weighted", "none", None)

    def _make_tally(self) -> Tally:
        return self._with_my_options(Moments, of_error=self._of_error)

    @abc.abstractmethod
    def _each(self, xp: Backend, spread: Spread) -> Array: ...

    def _spread(self, xp: Backend, data: Any) -> Spread:
        return Spread(*xp.unstack(data))

    def _score(self, xp: Backend, data: Any) -> Array:
        spread = self._spread(xp, data)
        size = xp.abs(spread.y_mean)
        vanished = (
            (spread.yy == 0) & (size > 0) & (size < 1e-15)
        )  # squares too small for float32, not a constant
        each = xp.where((spread.count > 1) & ~vanished, self._each(xp, spread), math.nan)
        return averaged(xp, self.average, each, xp.where(xp.any(spread.yy > 0), spread.yy, 1.0))


def _explained(xp: Backend, residual: Array, total: Array) -> Array:
    return xp.where(total == 0, 1 - xp.step(residual), 1 - ratio(xp, residual, total))


class R2(_OutputScore):
    """1 - (the squared error / that of always predicting the mean). A constant target gives 1 if met, else 0."""

    _of_error = True

    def _each(self, xp: Backend, spread: Spread) -> Array:
        return _explained(xp, spread.xx + spread.weight * xp.square(spread.x_mean), spread.yy)


class ExplainedVariance(_OutputScore):
    """1 - var(error) / var(target): `R2` that forgives a constant offset."""

    _of_error = True

    def _each(self, xp: Backend, spread: Spread) -> Array:
        return _explained(xp, spread.xx, spread.yy)


class Pearson(_OutputScore):
    """Linear correlation, from -1 to 1; NaN if either side is constant."""

    def _each(self, xp: Backend, spread: Spread) -> Array:
        return xp.clip(ratio(xp, spread.xy, xp.sqrt(spread.xx) * xp.sqrt(spread.yy), math.nan), -1.0, 1.0)


class Concordance(_OutputScore):
    """Lin's concordance, 2 cov / (var(pred) + var(target) + bias^2): correlation that also demands equality."""

    _of_error = True  # the bias is then one mean, and no difference of two large ones

    def _each(self, xp: Backend, spread: Spread) -> Array:
        twice_covariance = 2 * (spread.xy + spread.yy)
        squared_error = spread.xx + spread.weight * xp.square(spread.x_mean)
        return xp.clip(ratio(xp, twice_covariance, twice_covariance + squared_error, math.nan), -1.0, 1.0)


class Spearman(Pearson):
    """`Pearson` of the ranks. Ties share their mean rank, and a weight counts as that many repeats.

    It keeps every sample.
    """

    def _make_tally(self) -> Tally:
        return self._with_my_options(Pairs)

    def _spread(self, xp: Backend, data: Chunk) -> Spread:
        pred, target = xp.matrix_transpose(data["pred"]), xp.matrix_transpose(data["target"])
        weight = xp.matrix_transpose(data["weight"]) if "weight" in data else xp.ones_like(pred)
        weight = xp.broadcast_to(xp.astype(weight, xp.widest_float(pred)), xp.shape(pred))
        pred, weight, target = _ranked(xp, pred, weight, target)
        target, weight, pred = _ranked(xp, target, weight, pred)
        return measure(xp, *[xp.matrix_transpose(x) for x in (pred, target, weight)])[0]


def _ranked(xp: Backend, x: Array, weight: Array, other: Array) -> tuple[Array, Array, Array]:
    """The ranks in each row of `x`, and the other two arrays, all in the order of those ranks."""
    order = xp.sort_order(x, 1)
    x, weight, other = [xp.take_along_axis(z, order, axis=1) for z in (x, weight, other)]
    if x.shape[1] == 0:
        return weight, weight, other
    below = totals_at(xp, weight, xp.run_bounds(x))
    run = xp.cumulative_sum(xp.as_index(x[:, 1:] != x[:, :-1]), axis=1, include_initial=True)
    return xp.take_along_axis(below[:, 1:] + below[:, :-1], run, axis=1) / 2, weight, other


def _by_output(metric: type[_OutputScore], pred: Array, target: Array, /, **options: Any) -> Array:
    """One batch shows its outputs: as in scikit-learn, they are the columns of a matrix."""
    if options["num_outputs"] is None:
        shape = shape_of(pred)
        options["num_outputs"] = shape[1] if len(shape) == 2 else None
    return once(metric, pred, target, **options)


@array_function
def r2(
    pred: Array,
    target: Array,
    *,
    num_outputs: int | None = None,
    average: OutputAverage = "macro",
    **options: Unpack[Weights],
) -> Array:
    """`R2` of one batch.

    >>> float(r2([1.0, 3.0], [0.0, 4.0]))
    0.75
    """
    return _by_output(R2, pred, target, num_outputs=num_outputs, average=average, **options)


@array_function
def explained_variance(
    pred: Array,
    target: Array,
    *,
    num_outputs: int | None = None,
    average: OutputAverage = "macro",
    **options: Unpack[Weights],
) -> Array:
    """`ExplainedVariance` of one batch.

    >>> float(explained_variance([5.0, 9.0], [0.0, 4.0]))
    1.0
    """
    return _by_output(ExplainedVariance, pred, target, num_outputs=num_outputs, average=average, **options)


@array_function
def pearson(
    pred: Array,
    target: Array,
    *,
    num_outputs: int | None = None,
    average: OutputAverage = "macro",
    **options: Unpack[Weights],
) -> Array:
    """`Pearson` of one batch.

    >>> round(float(pearson([1.0, 2.0, 3.0], [1.0, 3.0, 2.0])), 4)
    0.5
    """
    return _by_output(Pearson, pred, target, num_outputs=num_outputs, average=average, **options)


@array_function
def concordance(
    pred: Array,
    target: Array,
    *,
    num_outputs: int | None = None,
    average: OutputAverage = "macro",
    **options: Unpack[Weights],
) -> Array:
    """`Concordance` of one batch.

    >>> float(concordance([1.0, 3.0], [0.0, 4.0]))
    0.8
    """
    return _by_output(Concordance, pred, target, num_outputs=num_outputs, average=average, **options)


@array_function
def spearman(
    pred: Array,
    target: Array,
    *,
    num_outputs: int | None = None,
    average: OutputAverage = "macro",
    **options: Unpack[Weights],
) -> Array:
    """`Spearman` of one batch.

    >>> round(float(spearman([1.0, 2.0, 3.0], [1.0, 10.0, 1000.0])), 4)
    1.0
    """
    return _by_output(Spearman, pred, target, num_outputs=num_outputs, average=average, **options)
