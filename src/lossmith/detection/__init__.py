"""Object detection: the overlap of boxes and masks, and mean average precision.

The losses on boxes are `losses.iou`, `giou`, `diou` and `ciou`.
"""

from lossmith._boxes import BoxFormat
from lossmith.detection._coco import read_coco, read_coco_names
from lossmith.detection._iou import box_ciou, box_diou, box_giou, box_iou, convert_boxes, mask_iou
from lossmith.detection._metric import MeanAveragePrecision, mean_average_precision
from lossmith.detection._summary import Curve, Summary

__all__ = [
    "BoxFormat",
    "Curve",
    "MeanAveragePrecision",
    "Summary",
    "box_ciou",
    "box_diou",
    "box_giou",
    "box_iou",
    "convert_boxes",
    "mask_iou",
    "mean_average_precision",
    "read_coco",
    "read_coco_names",
]
