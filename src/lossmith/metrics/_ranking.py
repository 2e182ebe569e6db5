"""The tallies of scores, exact or in bins, and the one curve of counts that both give."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from lossmith._backends import NUMPY, Array, Backend, DType
from lossmith.metrics._arrays import as_rows, everywhere, exact_float
from lossmith.metrics._samples import Chunk, Rows, Samples
from lossmith.metrics._site import Inputs
from lossmith.metrics._sums import MAX_STATE_SIZE, Sums, count_cells
from lossmith.metrics._task import Task, check_no_nan, read_scores
from lossmith.metrics._words import Words, split

#: Classes are ranked in groups of about this many scores. NumPy is fastest on one long row at a time.
SCORES_PER_GROUP, SCORES_PER_NUMPY_GROUP = 1 << 24, 1 << 11


class Curve(NamedTuple):
    """One row a class: the weight of the positives and negatives let through, as the threshold falls.

    It starts from nothing and ends with everything. A point may repeat the one before.
    """

    tp: Array
    fp: Array
    #: Exact: the least score let through. In bins: the edge above which scores pass.
    thresholds: Callable[[], Array]

    @property
    def positives(self) -> Array:
        return self.tp[:, -1:]

    @property
    def negatives(self) -> Array:
        return self.fp[:, -1:]


def _read(xp: Backend, task: Task, inputs: Inputs) -> Rows:
    scores, true, weight, mask, valid, axis = read_scores(xp, task, inputs)
    scores = exact_float(xp, scores)
    scores = scores if mask is None else xp.keep(mask, scores)
    if task.num_classes is None:
        true = true == 1
    elif task.from_logits and axis is not None:
        scores = _log_odds(xp, scores, axis)
    valid = everywhere(xp, valid, check_no_nan(xp, scores))
    pred, target, weight, mask = [
        as_rows(xp, x, scores, axis, task.columns) for x in (scores, true, weight, mask)
    ]
    return Rows(pred, target, weight, mask, valid)


def _log_odds(xp: Backend, logits: Array, axis: int) -> Array:
    """log(p / (1 - p)) for the softmax p. It ranks as p does, but does not round into ties near 1."""
    shifted = logits - xp.max(logits, axis=axis, keepdims=True)
    is_top = xp.is_label(xp.expand_dims(xp.argmax(logits, axis=axis), axis=axis), logits, axis)
    others = xp.where(is_top, -math.inf, shifted)
    second = xp.clip(xp.max(others, axis=axis, keepdims=True), -1e30)
    log_rest = second + xp.log(xp.sum(xp.exp(others - second), axis=axis, keepdims=True))
    return xp.where(is_top, -log_rest, shifted - xp.log1p(xp.exp(log_rest) - xp.exp(others)))


def _is_positive(xp: Backend, task: Task, target: Array, classes: Array) -> Array:
    return xp.astype(target, xp.bool) if task.num_classes is None else xp.as_index(target) == classes


def _pooled_classes(task: Task) -> list[slice]:
    """All columns but that of an ignored class."""
    ignored = task.ignore_index
    if task.num_classes is None or ignored is None or not 0 <= ignored < task.num_classes:
        return [slice(0, task.columns)]
    return [slice(0, ignored), slice(ignored + 1, task.columns)]


@dataclass(frozen=True, kw_only=True)
class Scores(Task, Samples):
    """Every score, with its label."""

    name = "scores"

    def rows(self, xp: Backend, inputs: Inputs) -> Rows:
        return _read(xp, self, inputs)

    def curves(self, xp: Backend, samples: Chunk, pooled: bool) -> Iterator[Curve]:
        if pooled:
            parts = [self._classes(xp, samples, columns) for columns in _pooled_classes(self)]
            flat = [[xp.reshape(x, (1, -1)) for x in part] for part in parts]
            yield _rank(xp, *[xp.concat(list(arrays), axis=1) for arrays in zip(*flat, strict=True)])
            return
        count, most = samples["pred"].shape[0], SCORES_PER_NUMPY_GROUP if xp is NUMPY else SCORES_PER_GROUP
        step = self.columns if count is None or count * self.columns <= most else max(most // count, 1)
        for start in range(0, self.columns, step):
            yield _rank(xp, *self._classes(xp, samples, slice(start, min(start + step, self.columns))))

    def _classes(self, xp: Backend, samples: Chunk, columns: slice) -> list[Array]:
        """Scores, whether they are of positives, and any weights, with one row a class."""

        def rows(x: Array) -> Array:
            return xp.matrix_transpose(x if x.shape[1] == 1 else x[:, columns])

        scores = rows(samples["pred"])
        positive = _is_positive(xp, self, rows(samples["target"]), xp.positions(scores, 0) + columns.start)
        weights = [xp.broadcast_to(rows(samples["weight"]), xp.shape(scores))] if "weight" in samples else []
        return [scores, positive, *weights]


def _rank(xp: Backend, scores: Array, positive: Array, weight: Array | None = None) -> Curve:
    dtype = xp.widest_float(scores)
    if weight is None:
        keys, positive = xp.sort_flagged(-scores, positive)
        bounds = xp.run_bounds(keys)
        counter = xp.int32 if (scores.shape[1] or math.inf) < 2**31 else bounds.dtype  # half the memory
        hits = xp.astype(totals_at(xp, xp.astype(positive, counter), bounds), counter)
        tp, fp = xp.astype(hits, dtype), xp.astype(xp.astype(bounds, counter) - hits, dtype)
    else:
        keys = xp.where(weight > 0, -scores, math.inf)  # or what is absent would still offer thresholds
        order = xp.sort_order(keys, 1)
        keys, positive, weight = [xp.take_along_axis(x, order, axis=1) for x in (keys, positive, weight)]
        bounds, weight = xp.run_bounds(keys), xp.astype(weight, dtype)
        tp, fp = [totals_at(xp, xp.keep(side, weight), bounds) for side in (positive, ~positive)]

    def thresholds() -> Array:
        first = xp.astype(bounds[:, :1], keys.dtype) + math.inf
        return xp.take_along_axis(xp.concat([first, -keys], axis=1), bounds, axis=1)

    return Curve(tp, fp, thresholds)


def totals_at(xp: Backend, x: Array, bounds: Array) -> Array:
    """The sum of each row of `x` up to each bound."""
    return xp.take_along_axis(xp.cumulative_sum(x, axis=1, include_initial=True), bounds, axis=1)


def bin_edges(bins: int) -> Array:
    """Edges that cover all numbers, and crowd where scores do: around 0, around 1, and in between.

    A quarter of them lies in each of (-inf, 0), (0, 1/2), (1/2, 1) and (1, inf), at distances 2^u from 0 or
    1, where u thins out towards the ends of float32. Saved states depend on these values, so they come from
    exactly rounded operations alone.
    """
    position = np.arange(1, bins, dtype=np.float64) * 4 / bins
    quarter = np.floor(position)
    along = position - quarter

    def power(t: Array, spread: float) -> Array:
        u = np.clip(spread * t / np.maximum(1 - np.abs(t), 1e-9), -125, 125)
        return np.ldexp(1 + (u - np.floor(u)), np.floor(u).astype(np.int32))

    negative, above_one = -power(1 - 2 * along, 4), 1 + power(2 * along - 1, 4)
    small, large = np.where(along == 0, 0, power(along - 1, 8) / 2), 1 - power(-along, 8) / 2
    edges = np.where(
        quarter < 2, np.where(quarter < 1, negative, small), np.where(quarter < 3, large, above_one)
    )
    return edges.astype(np.float32)


@dataclass(frozen=True, kw_only=True)
class Histogram(Task, Sums):
    """For each class and bin, the weight of [negatives, positives]. A bin holds its upper edge."""

    bins: int

    name = "histogram"
    edges = np.zeros(0, np.float32)  # set on each object

    def __post_init__(self) -> None:
        if math.prod(self.shape) > MAX_STATE_SIZE:
            raise ValueError(
                f"{self.bins} bins for {self.columns} classes are past the limit of 2^29 in all."
            )
        object.__setattr__(self, "edges", bin_edges(self.bins))

    @property
    def shape(self) -> tuple[int, ...]:
        return (self.columns, self.bins, 2)

    def count(self, xp: Backend, inputs: Inputs, dtype: DType) -> Words:
        scores, target, weight, mask, valid = _read(xp, self, inputs)
        column = xp.positions(scores, 1)
        place = xp.searchsorted(xp.astype(xp.constant(self.edges, scores), scores.dtype), scores)
        cell = 2 * (column * self.bins + xp.as_index(place)) + xp.as_index(
            _is_positive(xp, self, target, column)
        )
        return split(xp, count_cells(xp, cell, weight, mask, self.shape), dtype, valid)

    def curves(self, xp: Backend, counts: Array, pooled: bool) -> Iterator[Curve]:
        if pooled:
            counts = xp.concat([counts[columns, ...] for columns in _pooled_classes(self)], axis=0)
            counts = xp.sum(counts, axis=0, keepdims=True)
        passed = xp.cumulative_sum(xp.flip(counts, axis=1), axis=1, include_initial=True)

        def thresholds() -> Array:
            falling = np.concatenate([[np.inf], np.flip(self.edges), [-np.inf]]).astype(np.float32)
            return xp.broadcast_to(xp.constant(falling, counts), passed.shape[:2])

        yield Curve(passed[:, :, 1], passed[:, :, 0], thresholds)
