"""Regression errors. Each is the loss of the same name, as a mean over all elements of all batches."""

from dataclasses import dataclass
from functools import partial
from typing import Any, ClassVar, Unpack

from lossmith import losses
from lossmith._backends import Array, Backend
from lossmith._typing import array_function
from lossmith.losses._cosine import exact_cosine
from lossmith.losses._entry import vectorwise
from lossmith.metrics._functions import Weights, once
from lossmith.metrics._loss_totals import LossTotals
from lossmith.metrics._means import MeanScore
from lossmith.metrics._tally import Tally


@dataclass(frozen=True, kw_only=True)
class _Error(MeanScore):
    _loss: ClassVar[str]

    higher_is_better = False

    def _make_tally(self) -> Tally:
        return LossTotals(loss=getattr(losses, self._loss), label=self._loss)


class MSE(_Error):
    """The mean of (pred - target)^2."""

    _loss = "mse"


class RMSE(MSE):
    """The root of `MSE`, taken once over all the data."""

    def _score(self, xp: Backend, data: Array) -> Array:
        return xp.sqrt(super()._score(xp, data))


class MAE(_Error):
    """The mean of |pred - target|."""

    _loss = "mae"


class MAPE(_Error):
    """The mean of |pred - target| / |target|, as a fraction. A target of 0 is an error."""

    _loss = "mape"


class MSLE(_Error):
    """The mean of (log(1 + pred) - log(1 + target))^2, for values above -1."""

    _loss = "msle"


def _cosine(pred: Array, target: Array, *, axis: int = -1, **options: Any) -> Array:
    batch = vectorwise(pred, target, axis, **options)
    return batch.reduce(partial(exact_cosine, axis=batch.vector_axis))


@dataclass(frozen=True, kw_only=True)
class CosineSimilarity(MeanScore):
    """The mean cosine of the angle between the vectors along `axis`. A zero vector counts as 0."""

    axis: int = -1

    higher_is_better = True

    def _settle(self) -> None:
        self._settle_integer("axis")

    def _make_tally(self) -> Tally:
        return LossTotals(loss=_cosine, options=(("axis", self.axis),), label="cosine")


@array_function
def mse(pred: Array, target: Array, **options: Unpack[Weights]) -> Array:
    """`MSE` of one batch.

    >>> float(mse([1.0, 3.0], [0.0, 0.0]))
    5.0
    """
    return once(MSE, pred, target, **options)


@array_function
def rmse(pred: Array, target: Array, **options: Unpack[Weights]) -> Array:
    """`RMSE` of one batch.

    >>> float(rmse([1.0, 7.0], [0.0, 0.0]))
    5.0
    """
    return once(RMSE, pred, target, **options)


@array_function
def mae(pred: Array, target: Array, **options: Unpack[Weights]) -> Array:
    """`MAE` of one batch.

    >>> float(mae([1.0, -3.0], [0.0, 0.0]))
    2.0
    """
    return once(MAE, pred, target, **options)


@array_function
def mape(pred: Array, target: Array, **options: Unpack[Weights]) -> Array:
    """`MAPE` of one batch.

    >>> float(mape([3.0, 5.0], [2.0, 4.0]))
    0.375
    """
    return once(MAPE, pred, target, **options)


@array_function
def msle(pred: Array, target: Array, **options: Unpack[Weights]) -> Array:
    """`MSLE` of one batch.

    >>> float(msle([3.0], [3.0]))
    0.0
    """
    return once(MSLE, pred, target, **options)


@array_function
def cosine_similarity(pred: Array, target: Array, *, axis: int = -1, **options: Unpack[Weights]) -> Array:
    """`CosineSimilarity` of one batch.

    >>> float(cosine_similarity([[2.0, 0.0], [0.0, 1.0]], [[1.0, 0.0], [1.0, 0.0]]))
    0.5
    """
    return once(CosineSimilarity, pred, target, axis=axis, **options)
