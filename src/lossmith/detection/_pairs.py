"""Which detections overlap which truths enough to matter."""

from typing import NamedTuple

import numpy as np

from lossmith import _boxes
from lossmith._backends import NUMPY, Array
from lossmith.detection._masks import shared_pixels
from lossmith.detection._objects import Regions
from lossmith.detection._sorting import places_in_runs

PAIRS_PER_BLOCK = 1 << 15  # their temporaries stay in cache


class Pairs(NamedTuple):
    detection: Array
    truth: Array
    iou: Array

    def take(self, index: Array) -> "Pairs":
        return Pairs(*[x[index] for x in self])


def close_pairs(
    found: Regions, truths: Regions, is_crowd: Array, first: Array, count: Array, least: float
) -> Pairs:
    """Those with an IoU of at least `least`, where detection n meets `count[n]` truths from `first[n]` on.

    Against a crowd, the union is the detection alone.
    """
    ends = count.cumsum()
    cuts = np.searchsorted(ends, np.arange(0, ends[-1] if len(ends) else 0, PAIRS_PER_BLOCK)[1:])
    blocks = []
    for start, stop in zip([0, *cuts], [*cuts, len(count)], strict=True):
        lengths = count[start:stop]
        detection = np.repeat(np.arange(start, stop), lengths)
        truth = np.repeat(first[start:stop], lengths) + places_in_runs(lengths)
        if least > 0:  # most pairs lie apart, and two comparisons show that
            a, b = found.corners, truths.corners
            near = np.flatnonzero((a.x1[detection] < b.x2[truth]) & (b.x1[truth] < a.x2[detection]))
            detection, truth = detection[near], truth[near]
        iou = _iou(found.take(detection), truths.take(truth), is_crowd[truth], least)
        blocks.append(Pairs(detection, truth, iou).take(np.flatnonzero(iou >= least)))
    return Pairs(*map(np.concatenate, zip(*blocks, strict=True)))


def _iou(a: Regions, b: Regions, is_crowd: Array, least: float) -> Array:
    """Exact wherever it reaches `least`."""

    def over_union(shared: Array) -> Array:
        return _boxes.share(NUMPY, shared, np.where(is_crowd, a.area, a.area + b.area - shared))

    shared = _boxes.intersection(NUMPY, a.corners, b.corners)
    if a.masks is not None and b.masks is not None:
        shared = np.minimum(shared, np.minimum(a.area, b.area))  # at most, so far
        hopeful = np.flatnonzero((over_union(shared) >= least) & (shared > 0))
        windows = np.stack(_boxes.common_part(NUMPY, a.corners, b.corners), axis=1)[hopeful].astype(int)
        shared[hopeful] = [
            shared_pixels(*masks, *window)
            for *masks, window in zip(a.masks[hopeful], b.masks[hopeful], windows.tolist(), strict=True)
        ]
    return over_union(shared)
