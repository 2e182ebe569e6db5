"""Precision and recall down each class's ranking. Only the hits are visited, since only there precision rises."""

from typing import NamedTuple

import numpy as np

from lossmith._backends import Array
from lossmith.detection._judge import Verdicts
from lossmith.detection._sorting import best_first, number, places_in_runs, stable_order


class Points(NamedTuple):
    """The recalls at which precision is read, for one class after another."""

    owner: Array  # the class
    recall: Array
    hits: Array  # how many it takes to reach it, and at least 1


def recall_points(truths: Array, grid: Array | None) -> Points:
    """The `grid` for each class that has truths; without one, every recall that the class can have."""
    if grid is None:
        owner, hits = np.repeat(np.arange(len(truths)), truths), places_in_runs(truths) + 1
        return Points(owner, hits / truths[owner], hits)
    present = np.flatnonzero(truths)
    total = truths[present, None]
    hits = np.ceil(grid * total)
    # The protocols compare the rounded quotient with the grid, which the rounded product can miss by one.
    hits += (hits / total < grid).astype(int) - ((hits - 1) / total >= grid)
    return Points(
        np.repeat(present, len(grid)), np.tile(grid, len(present)), hits.clip(1).astype(int).ravel()
    )


class Ranking:
    """All detections by class, from the highest score down. Ties go by image id, and then by arrival."""

    def __init__(self, verdicts: Verdicts, thresholds: int) -> None:
        self.classes, (label, truth_label) = number(verdicts["label"], verdicts["truth_label"])
        #: (areas, classes)
        self.truths = [
            np.bincount(truth_label[x], minlength=len(self.classes)) for x in verdicts["truth_counts"].T
        ]
        self.starts = np.cumsum([0, *np.bincount(label, minlength=len(self.classes))])
        self.verdicts, self.thresholds = verdicts, thresholds
        self.order = stable_order(label, best_first(verdicts["score"], _by_image_id(verdicts)))
        self._bytes = {
            name: np.ascontiguousarray(verdicts[name].view(np.uint64)[self.order].view(np.uint8).T)
            for name in ("hit", "ignored")
        }

    def flags(self, name: str, area: int) -> Array:
        """A verdict on each detection, for one threshold after another."""
        lanes = area * self.thresholds + np.arange(self.thresholds)
        return ((self._bytes[name][lanes // 8] & (1 << lanes % 8).astype(np.uint8)[:, None]) != 0).ravel()


class Hits:
    """The hits in one area range. They come in runs, one for each threshold and class."""

    def __init__(self, ranking: Ranking, area: int) -> None:
        self._ranking, self._shape = ranking, (ranking.thresholds, len(ranking.classes))
        self.truths, length = ranking.truths[area], len(ranking.order)
        self._places = places = np.flatnonzero(ranking.flags("hit", area))
        starts = (np.arange(ranking.thresholds)[:, None] * length + ranking.starts[:-1]).ravel()
        self._first = np.searchsorted(places, starts)
        self._found = np.diff(self._first, append=len(places))
        self._run = np.repeat(np.arange(len(starts)), self._found)

        counted = _Counter(~ranking.flags("ignored", area))
        seen = counted.before(places) - counted.before(starts)[self._run] + 1
        precision = (places_in_runs(self._found) + 1) / seen
        # The best precision from here to the end of the run: complex numbers compare by their real part first.
        self._envelope = np.maximum.accumulate((precision * 1j - self._run)[::-1]).imag[::-1]

    def precision(self, points: Points) -> Array:
        """(thresholds, points). It is 0 at a recall that is never reached."""
        return self._at(points, self._envelope, 0.0)

    def scores(self, points: Points) -> Array:
        return self._at(points, self._of_hits("score"), np.nan)

    def average_precision(self, points: Points) -> Array:
        """(thresholds, classes), as is `recall`. Both are NaN for a class without truths."""
        size = self._shape[1]
        totals = [np.bincount(points.owner, row, size) for row in self.precision(points)]
        return totals / np.bincount(points.owner, minlength=size)

    def recall(self, cap: int | None) -> Array:
        """With only the best `cap` detections of each image and class."""
        found = self._found
        if cap is not None:
            found = np.bincount(self._run[self._of_hits("rank") < cap], minlength=len(found))
        return found.reshape(self._shape) / self.truths

    def _of_hits(self, name: str) -> Array:
        order = self._ranking.order
        return self._ranking.verdicts[name][order[self._places % max(len(order), 1)]]

    def _at(self, points: Points, values: Array, otherwise: float) -> Array:
        first, found = [x.reshape(self._shape)[:, points.owner] for x in (self._first, self._found)]
        return np.append(values, otherwise)[np.where(points.hits <= found, first + (points.hits - 1), -1)]


class _Counter:
    """A cumulative sum of booleans, kept for every 64th alone."""

    def __init__(self, flags: Array) -> None:
        self.words = np.zeros(len(flags) // 64 + 1, "<u8")
        self.words.view(np.uint8)[: -(-len(flags) // 8)] = np.packbits(flags, bitorder="little")
        self.totals = np.bitwise_count(self.words).cumsum(dtype=np.int64)

    def before(self, places: Array) -> Array:
        word = places >> 6
        return self.totals[word] - np.bitwise_count(self.words[word] >> (places & 63).astype(np.uint64))


def _by_image_id(verdicts: Verdicts) -> Array | None:
    """The order of the detections; None if it is that of their arrival."""
    keys = verdicts["image_key"].view(f"S{verdicts['image_key'].shape[1]}").ravel()
    if (keys[:-1] <= keys[1:]).all():
        return None
    return stable_order(np.repeat(np.unique(keys, return_inverse=True)[1], verdicts["detections"]))
