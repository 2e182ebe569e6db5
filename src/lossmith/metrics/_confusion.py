"""The confusion-matrix state: what the classification metrics count, and how."""

import abc
import math
from collections.abc import Hashable
from dataclasses import dataclass
from typing import Any

from lossmith._backends import NUMPY, Array, Backend, find_backend
from lossmith._backends.autograph import unconverted
from lossmith._inputs import convert, neutral, resolve_axis
from lossmith._values import Range, check_range
from lossmith.metrics import _sums
from lossmith.metrics._decisions import Decisions, Task, decide
from lossmith.metrics._protocol import Metric
from lossmith.metrics._sums import Stored, Sum

#: Up to here, one pass into a full matrix is faster than two passes into counts by class.
_FEW_CLASSES = 64

_WEIGHT_RANGE = Range(0, 3e38, "A weight of {value:.9g} is negative or not finite.")


@dataclass(frozen=True, kw_only=True)
class Counting(Task, Metric):
    """A metric on one matrix [[TN, FP], [FN, TP]] for each class or label, against all the rest.

    That takes memory in proportion to the number of classes, where the full matrix takes its square.
    """

    @property
    def state_key(self) -> Hashable:
        task = (self.num_classes, self.num_labels, self.threshold, self.from_logits, self.axis)
        return (*task, self.ignore_index, self._shape)

    @property
    def _shape(self) -> tuple[int, ...]:
        return (self.num_classes or self.num_labels or 1, 2, 2)

    @unconverted
    def init(self, like: Array | None = None) -> Stored:
        return _sums.zeros(self._shape, like)

    @unconverted
    def update(
        self,
        state: Stored,
        pred: Array,
        target: Array,
        *,
        weight: Array | None = None,
        mask: Array | None = None,
    ) -> Stored:
        home, like = find_backend(pred, target, weight, mask)
        if like is None:
            home, like = _sums.home_of(state)
        given = [None if x is None else convert(home, x, like) for x in (pred, target, weight, mask)]
        words = _sums.load(home, state, like, self._shape)
        xp, (high, low, pred, target, weight, mask) = _fastest(home, *words, *given)

        decisions = decide(xp, self, xp.stop_gradient(pred), xp.stop_gradient(target), weight, mask)
        decisions = _with_checked_weight(xp, decisions)
        batch = _sums.split(xp, self._count(xp, decisions), high.dtype)
        if decisions.valid is not None:
            batch = Sum(xp.where(xp.all(decisions.valid), batch.high, math.nan), batch.low)
        total = _sums.add(xp, Sum(high, low), batch)
        return _sums.store(total if xp is home else Sum(*(home.convert(word, like) for word in total)))

    @unconverted
    def merge(self, state: Stored, other: Stored) -> Stored:
        xp, like = _sums.home_of(state, other)
        first, second = (_sums.load(xp, part, like, self._shape) for part in (state, other))
        return _sums.store(_sums.add(xp, first, second))

    @unconverted
    def compute(self, state: Stored) -> Any:
        home, like = _sums.home_of(state)
        xp, (high, low) = _fastest(home, *_sums.load(home, state, like, self._shape))
        score = xp.astype(self._score(xp, _sums.value(xp, Sum(high, low))), high.dtype)
        score = xp.where(xp.any(xp.isnan(high)), math.nan, score)  # a ratio could lose the NaN of bad input
        score = score[()] if home is NUMPY else score  # a scalar, as NumPy's own reductions return
        return score if xp is home else home.convert(score, like)

    @abc.abstractmethod
    def _score(self, xp: Backend, counts: Array) -> Array: ...

    def _count(self, xp: Backend, decisions: Decisions) -> Array:
        chosen, true = decisions.chosen, decisions.true
        if self.num_classes is not None:
            return _one_against_rest(xp, decisions, self.num_classes)
        cell = 2 * true + chosen
        if self.num_labels is not None:
            label = xp.arange(self.num_labels, dtype=cell.dtype, device=xp.device(cell))
            cell = cell + 4 * xp.reshape(
                label, (-1,) + (1,) * (cell.ndim - resolve_axis(self.axis, cell) - 1)
            )
        return count_cells(xp, decisions, cell, self._shape)


def count_cells(xp: Backend, decisions: Decisions, cell: Array, shape: tuple[int, ...]) -> Array:
    """An array of `shape` with the number, or the weight, of the unmasked items in each flat `cell`."""
    size, weight = math.prod(shape), decisions.weight
    if decisions.mask is not None:
        cell = xp.where(decisions.mask, cell, size)
    if weight is not None:
        weight = xp.reshape(xp.broadcast_to(weight, xp.shape(cell)), (-1,))
    return xp.reshape(xp.segment_sum(xp.reshape(cell, (-1,)), weight, size + 1)[:size], shape)


def full_matrix(xp: Backend, decisions: Decisions, classes: int) -> Array:
    return count_cells(xp, decisions, decisions.true * classes + decisions.chosen, (classes, classes))


def _hits_and_misses(xp: Backend, decisions: Decisions, classes: int) -> tuple[Array, Array, Array]:
    """TP, FP and FN of each class."""
    chosen, true = decisions.chosen, decisions.true
    if classes <= _FEW_CLASSES:
        matrix = full_matrix(xp, decisions, classes)
        index = xp.arange(classes, dtype=xp.int32, device=xp.device(matrix))
        misses = xp.keep(index[:, None] != index, matrix)
        return xp.sum(matrix - misses, axis=0), xp.sum(misses, axis=0), xp.sum(misses, axis=1)
    hit = xp.as_index(chosen == true)
    by_truth = count_cells(xp, decisions, 2 * true + hit, (classes, 2))
    return by_truth[:, 1], count_cells(xp, decisions, 2 * chosen + hit, (classes, 2))[:, 0], by_truth[:, 0]


def _one_against_rest(xp: Backend, decisions: Decisions, classes: int) -> Array:
    tp, fp, fn = _hits_and_misses(xp, decisions, classes)
    actual = fn + tp
    rest = xp.sum(actual) - actual
    if decisions.weight is not None:
        # For a class that outweighs all the rest, that subtraction cancels: add the rest up instead.
        minor = actual <= rest
        rest = xp.where(minor, rest, xp.sum(xp.keep(minor, actual)))
    tn = rest - fp
    return xp.reshape(
        xp.stack([tn if decisions.weight is None else xp.relu(tn), fp, fn, tp], axis=1), (-1, 2, 2)
    )


def _with_checked_weight(xp: Backend, decisions: Decisions) -> Decisions:
    chosen, true, weight, mask, valid = decisions
    if weight is None:
        return decisions
    weight = neutral(xp, weight, mask, xp.widest_float(weight))
    usable = check_range(xp, weight, _WEIGHT_RANGE)
    if usable is not None:
        valid = xp.all(usable) if valid is None else xp.all(usable) & xp.all(valid)
    return Decisions(chosen, true, weight, mask, valid)


def _fastest(home: Backend, *arrays: Array | None) -> tuple[Backend, list[Array]]:
    """NumPy and its views of `arrays` where that is faster; otherwise the backend and arrays as they are."""
    if home.prefers_numpy and all(x is None or home.is_readable(x) for x in arrays):
        return NUMPY, [None if x is None else home.to_numpy(x) for x in arrays]
    return home, list(arrays)
