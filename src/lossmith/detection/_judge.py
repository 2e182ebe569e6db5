"""The protocols' rules: whether each detection is a hit, a false alarm or ignored."""

import functools
import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, TypeAlias

import numpy as np

from lossmith._backends import Array
from lossmith._boxes import BoxFormat
from lossmith.detection._images import Image
from lossmith.detection._matching import Lanes, by_preference, match
from lossmith.detection._objects import Objects, Regions
from lossmith.detection._pairs import close_pairs
from lossmith.detection._sorting import best_first, number, places_in_runs, run_lengths, stable_order

#: To the last bit those of pycocotools, whose 0.9 is a little less.
COCO_THRESHOLDS = tuple(np.linspace(0.5, 0.95, 10).tolist())
COCO_AREAS = ((0.0, 32.0**2), (32.0**2, 96.0**2), (96.0**2, math.inf))

#: Arrays with one row an image, a detection or a truth. docs/detection.md lists them.
Verdicts: TypeAlias = dict[str, Array]


@dataclass(frozen=True, kw_only=True)
class Judge:
    rules: Literal["coco", "voc"] = "coco"
    iou_type: Literal["bbox", "segm"] = "bbox"
    box_format: BoxFormat = "xyxy"
    thresholds: tuple[float, ...] = COCO_THRESHOLDS
    areas: tuple[tuple[float, float], ...] = COCO_AREAS  # besides the range of all areas, which comes first
    cap: int | None = 100
    inclusive_pixels: bool = False
    ignore_index: int | None = None

    @np.errstate(all="ignore")
    def judge(self, images: Sequence[Image]) -> Verdicts:
        preds, targets = [Objects(images, side, self.ignore_index) for side in ("preds", "targets")]
        scores, (found, truths) = preds.scores(), self._regions(preds, targets)
        is_crowd, is_voc = targets.flag("iscrowd"), self.rules == "voc"
        is_optional = is_crowd | targets.flag("difficult") if is_voc else is_crowd
        counts = self._is_inside(targets.area(truths.area)) & ~is_optional

        # A detection competes with those of its image and class, for the truths of these.
        classes, labels = number(preds.labels, targets.labels)
        group, truth_group = [
            x.image * len(classes) + n for x, n in zip((preds, targets), labels, strict=True)
        ]
        order, truth_order = stable_order(group, best_first(scores)), stable_order(truth_group)
        rank = places_in_runs(run_lengths(group[order]))
        if self.cap is not None and rank.max(initial=0) >= self.cap:
            order, rank = order[rank < self.cap], rank[rank < self.cap]
        first, last = [
            np.searchsorted(truth_group[truth_order], group[order], side) for side in ("left", "right")
        ]

        thresholds = np.minimum(self.thresholds, 1 - 1e-10)  # a perfect box reaches 1 despite rounding
        is_loose = is_crowd[truth_order] & (not is_voc)
        pairs = close_pairs(
            found.take(order), truths.take(truth_order), is_loose, first, last - first, thresholds.min()
        )
        pairs = by_preference(pairs, only_best=is_voc)
        lanes = _lanes(len(counts), len(thresholds))
        live = lanes.in_lowest(np.searchsorted(thresholds, pairs.iou, "right"))
        wanted = lanes.in_areas(counts[:, truth_order])[pairs.truth]
        is_shared = is_optional[truth_order]
        hit = match(pairs, live & wanted, is_shared, len(order))
        # Whoever got no truth that counts may still take another, and is then no false alarm.
        excused = match(pairs, live & ~wanted & ~hit[pairs.detection], is_shared, len(order))
        outside = lanes.in_areas(~self._is_inside(preds.area(found.area)[order]))
        return {
            "image_key": _keys(images),
            "detections": np.bincount(preds.image[order], minlength=len(images)),
            "label": preds.labels[order],
            "score": scores[order],
            "rank": rank,
            "hit": hit.view(np.uint8),
            "ignored": (excused | (outside & ~hit)).view(np.uint8),
            "truth_label": targets.labels,
            "truth_counts": counts.T,
        }

    def _regions(self, preds: Objects, targets: Objects) -> list[Regions]:
        if self.iou_type == "segm":
            sizes: dict[int, tuple[int, ...]] = {}
            return [preds.masks(sizes), targets.masks(sizes)]
        regions = [preds.boxes(self.box_format), targets.boxes(self.box_format)]
        if not self.inclusive_pixels:
            return regions
        if len(places := np.concatenate(regions[1].corners)) and places.max() < 2 and (places % 1).any():
            raise ValueError(
                "The targets look normalised to 0..1, where VOC's extra pixel would cover the image. "
                "Pass boxes in pixels, or inclusive_pixels=False."
            )
        grown = [box._replace(x2=box.x2 + 1, y2=box.y2 + 1) for box, _, _ in regions]
        return [Regions(box, box.area) for box in grown]

    def _is_inside(self, area: Array) -> Array:
        """(areas, N). A range includes both its ends."""
        return np.array([(low <= area) & (area <= high) for low, high in ((0, math.inf), *self.areas)])


_lanes = functools.lru_cache(Lanes)


def _keys(images: Sequence[Image]) -> Array:
    """Rows of bytes that sort as the images' ids do."""
    keys = np.array([_key(image.id) for image in images], np.bytes_)
    return keys.view(np.uint8).reshape(len(keys), keys.itemsize)


def _key(id: int | str | None) -> bytes:
    if isinstance(id, int) and abs(id) < 2**64:
        return b"\1" + (id + 2**64).to_bytes(9)
    return b"" if id is None else b"\2" + str(id).encode(errors="surrogatepass")
