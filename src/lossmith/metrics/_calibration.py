"""Whether things that are given a probability p come true a share p of the time."""

import math
from dataclasses import dataclass
from typing import Literal, NamedTuple, Unpack, cast

import numpy as np

from lossmith._backends import Array, Backend, DType
from lossmith._backends.autograph import unconverted
from lossmith._typing import array_function
from lossmith.metrics._arrays import ratio
from lossmith.metrics._functions import Options, classify
from lossmith.metrics._site import Inputs
from lossmith.metrics._sums import Sums, count_cells
from lossmith.metrics._tally import Tally
from lossmith.metrics._task import Task, TaskScore, read_probabilities
from lossmith.metrics._words import Words, split


@dataclass(frozen=True, kw_only=True)
class _Reliability(Task, Sums):
    """For each bin of confidence: the weight, the weighted confidence, and the weight of what came true."""

    bins: int

    name = "calibration"

    @property
    def shape(self) -> tuple[int, ...]:
        return (3, self.bins)

    def count(self, xp: Backend, inputs: Inputs, dtype: DType) -> Words:
        probs, true, weight, mask, valid, axis = read_probabilities(xp, self, inputs)
        if self.num_classes is not None:
            true = xp.as_index(xp.expand_dims(xp.argmax(probs, axis=axis), axis=axis) == true)
            probs = xp.max(probs, axis=axis, keepdims=True)
        edges = np.arange(1, self.bins, dtype=np.float64) / self.bins
        # In the precision of the probabilities, so that 0.2 falls in the same bin in float32 and float64.
        edges = xp.constant(edges if probs.dtype == xp.float64 else edges.astype(np.float32), probs)
        place, wide = xp.as_index(xp.searchsorted(edges, probs)), xp.widest_float(probs)
        outcomes = xp.astype(count_cells(xp, 2 * place + true, weight, mask, (self.bins, 2)), wide)
        probs = xp.astype(probs, wide)
        confidence = count_cells(xp, place, probs if weight is None else weight * probs, mask, (self.bins,))
        sums = [outcomes[:, 0] + outcomes[:, 1], xp.astype(confidence, wide), outcomes[:, 1]]
        return split(xp, xp.stack(sums), dtype, valid)


@dataclass(frozen=True, kw_only=True)
class _Calibration(TaskScore):
    """Attributes:
    bins: how many equal parts of [0, 1] to compare in. Each holds its upper edge.
    """

    bins: int = 15

    def _settle(self) -> None:
        super()._settle()
        self._settle_integer("bins", 1)

    def _make_tally(self) -> Tally:
        return self._with_my_options(_Reliability)


@dataclass(frozen=True, kw_only=True)
class CalibrationError(_Calibration):
    """The gap between confidence and outcome, over the bins.

    A binary or multilabel task judges the probability of a 1; a multiclass task that of the top class.

    Attributes:
        norm: "l1" is the mean gap (ECE), "l2" its root mean square, and "max" the widest (MCE).
    """

    norm: Literal["l1", "l2", "max"] = "l1"

    higher_is_better = False

    def _settle(self) -> None:
        super()._settle()
        self._require_choice("norm", "l1", "l2", "max")

    def _score(self, xp: Backend, data: Array) -> Array:
        weight, confidence, came_true = xp.unstack(data)
        gap, share = ratio(xp, xp.abs(confidence - came_true), weight), ratio(xp, weight, xp.sum(weight))
        if self.norm == "max":
            return xp.max(gap)
        return xp.sum(share * gap) if self.norm == "l1" else xp.sqrt(xp.sum(share * gap * gap))


class CalibrationPoints(NamedTuple):
    """One entry a bin. The first two are NaN in an empty bin."""

    confidence: Array
    frequency: Array
    weight: Array


class CalibrationCurve(_Calibration):
    """The `CalibrationPoints` that `CalibrationError` compares."""

    def _score(self, xp: Backend, data: Array) -> CalibrationPoints:
        weight, confidence, came_true = xp.unstack(data)
        return CalibrationPoints(
            ratio(xp, confidence, weight, math.nan), ratio(xp, came_true, weight, math.nan), weight
        )


@array_function
def calibration_error(
    probs: Array,
    target: Array,
    *,
    bins: int = 15,
    norm: Literal["l1", "l2", "max"] = "l1",
    **options: Unpack[Options],
) -> Array:
    """`CalibrationError` of one batch.

    >>> float(calibration_error([0.75, 0.75], [0, 1]))
    0.25
    """
    return classify(CalibrationError, probs, target, bins=bins, norm=norm, **options)


@unconverted
def calibration_curve(
    probs: Array, target: Array, *, bins: int = 15, **options: Unpack[Options]
) -> CalibrationPoints:
    """`CalibrationCurve` of one batch.

    >>> calibration_curve([0.25, 0.75, 0.75], [0, 0, 1], bins=2).frequency.tolist()
    [0.0, 0.5]
    """
    return cast(CalibrationPoints, classify(CalibrationCurve, probs, target, bins=bins, **options))
