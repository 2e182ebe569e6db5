"""Mean average precision, after COCO and Pascal VOC."""

import math
import operator
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal, TypedDict, Unpack

import numpy as np

from lossmith._backends import NUMPY, Array
from lossmith._backends.autograph import unconverted
from lossmith._boxes import BoxFormat, require_format
from lossmith.detection._judge import COCO_AREAS, COCO_THRESHOLDS
from lossmith.detection._names import number_labels
from lossmith.detection._precision import Hits, Ranking, recall_points
from lossmith.detection._summary import Curve, Figure, Summary
from lossmith.detection._tally import Detections
from lossmith.metrics._protocol import Score
from lossmith.metrics._site import HOST
from lossmith.metrics._table import printable
from lossmith.metrics._tally import Part, Tally

#: Where each protocol reads the precision. COCO's points are those of pycocotools to the last bit.
_RECALLS = {"coco": np.linspace(0, 1, 101), "voc": None, "voc07": np.arange(11) / 10}


class Options(TypedDict, total=False):
    protocol: Literal["coco", "voc", "voc07"]
    iou_type: Literal["bbox", "segm"]
    box_format: BoxFormat
    iou_thresholds: float | Sequence[float] | None
    max_detections: int | Sequence[int | None] | Literal["protocol"] | None
    area_ranges: Mapping[str, tuple[float, float]] | None
    inclusive_pixels: bool | None
    ignore_index: int | None


@dataclass(frozen=True, kw_only=True)
class MeanAveragePrecision(Score):
    """A detector's average precision and recall over classes and IoU thresholds, as a `Summary`.

    Attributes:
        protocol: "coco"; "voc" for the all-point AP of VOC 2010 and later; "voc07" for the 11-point AP.
        iou_type: "bbox" compares the "boxes", and "segm" the "masks".
        iou_thresholds: by default 0.5, 0.55... 0.95 for COCO, and 0.5 for VOC.
        max_detections: how many count in each image and class; None for all. Of several, each gets its AR, and
            the largest serves for the rest. By default (1, 10, 100) for COCO, and None for VOC.
        area_ranges: (least, greatest) by name. By default COCO's "s", "m" and "l", and none for VOC.
        inclusive_pixels: whether a box is x2 - x1 + 1 wide, as in the VOC devkit. By default so for VOC alone.
        ignore_index: the label of objects that are padding.
    """

    higher_is_better = True

    protocol: Literal["coco", "voc", "voc07"] = "coco"
    iou_type: Literal["bbox", "segm"] = "bbox"
    box_format: BoxFormat = "xyxy"
    iou_thresholds: Any = None
    max_detections: Any = "protocol"
    area_ranges: Any = None
    inclusive_pixels: bool | None = None
    ignore_index: int | None = None

    def _settle(self) -> None:
        self._require_choice("protocol", *_RECALLS)
        self._require_choice("iou_type", "bbox", "segm")
        self._require_choice("inclusive_pixels", True, False, None)
        self._settle_integer("ignore_index")
        require_format(self.box_format)
        is_coco = self.protocol == "coco"
        self._set("iou_thresholds", _thresholds(self.iou_thresholds, is_coco))
        self._set("max_detections", _caps(self.max_detections, is_coco))
        self._set("area_ranges", _ranges(self.area_ranges, is_coco))
        is_inclusive = not is_coco if self.inclusive_pixels is None else bool(self.inclusive_pixels)
        self._set("inclusive_pixels", is_inclusive and self.iou_type == "bbox")

    def _make_tally(self) -> Tally:
        return self._with_my_options(
            Detections,
            rules="coco" if self.protocol == "coco" else "voc",
            thresholds=self.iou_thresholds,
            areas=tuple(bounds for _, bounds in self.area_ranges),
            cap=self.max_detections[-1],
        )

    def _from_part(self, part: Part, names: Sequence[Any] | None = None) -> Summary:
        ranking = Ranking(self._tally.read(part).data, len(self.iou_thresholds))
        labels = [label if names is None else names[label] for label in ranking.classes.tolist()]
        *lower_caps, top = self.max_detections
        precisions, recalls = {}, {}
        with NUMPY.quiet():
            for area, name in enumerate(["", *dict(self.area_ranges)]):
                hits = Hits(ranking, area)
                points = recall_points(hits.truths, _RECALLS[self.protocol])
                precision = hits.average_precision(points)
                precisions[f"AP{name}"] = self._figure(precision, name, top)
                if area:
                    recalls[f"AR{name}"] = self._figure(hits.recall(None), name, top)
                    continue
                precisions |= {f"AP{n}": self._figure(precision, name, top, n / 100) for n in (50, 75)}
                recalls |= {f"AR{cap}": self._figure(hits.recall(cap), name, cap) for cap in lower_caps}
                recalls[f"AR{top or ''}"] = self._figure(hits.recall(None), name, top)
                curves = _curves(labels, hits, points)
            return Summary(precisions | recalls, labels, curves, self.iou_thresholds)

    def _figure(self, values: Array, area: str, cap: int | None, at: float | None = None) -> Figure:
        """The mean of (thresholds, classes) over all thresholds, or over those `at` one value."""
        rows = [n for n, x in enumerate(self.iou_thresholds) if at is None or math.isclose(x, at)]
        ends = sorted({self.iou_thresholds[0], self.iou_thresholds[-1]}) if at is None else [at]
        conditions = ":".join([f"{x:.3g}" for x in ends]), printable(area or "all"), str(cap or "none")
        return Figure(values[rows].sum(axis=0) / len(rows), conditions)


@unconverted
def mean_average_precision(
    preds: Any, targets: Any, *, weight: None = None, mask: Array | None = None, **options: Unpack[Options]
) -> Summary:
    """`MeanAveragePrecision` of some images. Here, the labels may be class names too.

    Args:
        preds: one dict an image, with "boxes" or "masks", "scores" and "labels"; or one dict of padded arrays,
            whose "mask" is 0 at the padding.
        targets: likewise, without scores, and perhaps with "iscrowd", "difficult" and "area".
        mask: 0 for each image to leave out.

    >>> preds = [{"boxes": [[0, 0, 10, 7]], "scores": [0.9], "labels": ["cat"]}]
    >>> result = mean_average_precision(preds, [{"boxes": [[0, 0, 10, 10]], "labels": ["cat"]}])
    >>> result["AP"], result["AP50"], result["APl"]
    (0.5, 1.0, nan)
    """
    metric = MeanAveragePrecision(**options)
    preds, targets, names = number_labels(preds, targets)
    return metric._from_part(
        metric._part(metric.update(metric.init(), preds, targets, weight=weight, mask=mask)), names
    )


def _curves(labels: list[Any], hits: Hits, points: Any) -> dict[Any, Curve]:
    arrays = points.recall, hits.precision(points), hits.scores(points)
    edges = np.searchsorted(points.owner, np.arange(len(labels) + 1)).tolist()
    return {
        label: Curve(*[x[..., start:stop] for x in arrays])
        for label, start, stop in zip(labels, edges, edges[1:], strict=False)
        if start < stop
    }


def _thresholds(given: Any, is_coco: bool) -> tuple[float, ...]:
    if given is None:
        return COCO_THRESHOLDS if is_coco else (0.5,)
    values = HOST.fetch(given, "iou_thresholds").ravel()
    if not (len(values) and ((values >= 0) & (values <= 1)).all()):
        raise ValueError(f"iou_thresholds must be one or more numbers from 0 to 1, got {given!r}.")
    return tuple(sorted({float(str(x)) for x in values}))  # through text, or float32's 0.55 would be more


def _caps(given: Any, is_coco: bool) -> tuple[int | None, ...]:
    if isinstance(given, str) and given == "protocol":
        return (1, 10, 100) if is_coco else (None,)
    try:
        caps = {x if x is None else operator.index(x) for x in (given if np.ndim(given) else [given])}
    except TypeError:
        caps = set()
    if not caps or any(cap is not None and cap < 1 for cap in caps):
        raise ValueError(
            f"max_detections must be one or more integers from 1, or None for no cap; got {given!r}."
        )
    return tuple(sorted(caps, key=lambda cap: cap or math.inf))


def _ranges(given: Any, is_coco: bool) -> tuple[tuple[str, tuple[float, float]], ...]:
    if given is None:
        return tuple(zip("sml", COCO_AREAS, strict=True)) if is_coco else ()
    try:
        ranges = tuple((name, (float(low), float(high))) for name, (low, high) in dict(given).items())
        if all(name[:1].isalpha() and low <= high for name, (low, high) in ranges):
            return ranges
    except (TypeError, ValueError):
        pass
    raise ValueError(
        f"area_ranges must map names that start with a letter to (least, greatest), got {given!r}."
    )
