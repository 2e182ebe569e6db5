"""Greedy matching for all images, classes, area ranges and thresholds at once.

Each area range and threshold is a lane with a matching of its own. A row of 64-bit words has one bit a lane.
"""

import numpy as np

from lossmith._backends import Array
from lossmith.detection._pairs import Pairs
from lossmith.detection._sorting import best_first, places_in_runs, run_lengths, stable_order


class Lanes:
    """Makes rows of words."""

    def __init__(self, areas: int, thresholds: int) -> None:
        area, threshold = np.divmod(np.arange(areas * thresholds), thresholds)
        self._of_area = _packed(area == np.arange(areas)[:, None])
        self._below = _packed(threshold < np.arange(thresholds + 1)[:, None])

    def in_areas(self, is_inside: Array) -> Array:
        """All thresholds of the areas marked in (areas, N)."""
        return sum(flags[:, None] * lanes for flags, lanes in zip(is_inside, self._of_area, strict=True))

    def in_lowest(self, thresholds: Array) -> Array:
        """All areas at so many of the thresholds."""
        return self._below[thresholds]


def _packed(flags: Array) -> Array:
    padded = np.zeros((len(flags), flags.shape[1] + -flags.shape[1] % 64), bool)
    padded[:, : flags.shape[1]] = flags
    return np.packbits(padded, axis=1, bitorder="little").view(np.uint64)


def by_preference(pairs: Pairs, only_best: bool) -> Pairs:
    """Each detection's truths from the highest IoU down. Of equal ones COCO takes the last, and VOC the first."""
    given = np.arange(len(pairs.iou))
    order = stable_order(pairs.detection, best_first(pairs.iou, given if only_best else given[::-1]))
    return pairs.take(order[places_in_runs(run_lengths(pairs.detection)) == 0] if only_best else order)


def match(pairs: Pairs, live: Array, is_shared: Array, detections: int) -> Array:
    """The lanes in which each detection gets a truth, when they choose in turn.

    Args:
        pairs: by detection, and then by its preference.
        live: the lanes in which each pair is allowed.
        is_shared: the truths that any number of detections may take.
    """
    private = len(is_shared) + np.arange(len(live))
    truth = np.where(is_shared[pairs.truth], private, pairs.truth)
    words = [_match_word(pairs.detection, truth, word, detections) for word in live.T]
    return np.stack(words, axis=1)


def _match_word(detection: Array, truth: Array, live: Array, detections: int) -> Array:
    matched, taken = np.zeros(detections, np.uint64), np.zeros(truth.max(initial=0) + 1, np.uint64)
    # A pair that is the first left to both its detection and its truth wins, whatever else happens.
    while (left := np.flatnonzero(live)).size:
        detection, truth, live = detection[left], truth[left], live[left]
        waiting, by_truth = _earlier(detection, live), stable_order(truth)
        waiting[by_truth] |= _earlier(truth[by_truth], live[by_truth])
        won = live & ~waiting
        np.add.at(matched, detection, won)  # no lane comes twice, so this is an "or", only faster
        np.add.at(taken, truth, won)
        live = live & ~(matched[detection] | taken[truth])
    return matched


def _earlier(keys: Array, lanes: Array) -> Array:
    """For sorted keys, the union of the lanes of all earlier entries with the same key."""
    union, step = np.zeros_like(lanes), 1
    union[1:] = lanes[:-1] * (keys[1:] == keys[:-1])
    while (is_same := keys[step:] == keys[:-step]).any():
        union[step:] |= union[:-step] * is_same
        step *= 2
    return union
