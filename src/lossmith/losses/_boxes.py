"""Losses on the overlap of boxes."""

from typing import Any, Unpack

from lossmith import _boxes
from lossmith._backends import Array
from lossmith._boxes import BoxFormat, Similarity
from lossmith._inputs import neutral
from lossmith._typing import loss_function
from lossmith.losses._batch import Reduce
from lossmith.losses._entry import vectorwise


@loss_function
def iou(pred: Array, target: Array, *, box_format: BoxFormat = "xyxy", **options: Unpack[Reduce]) -> Array:
    """1 - intersection / union of each box and its target, from 0 to 1. Disjoint boxes get no gradient.

    Args:
        pred, target: (..., 4). An inverted box is an error, and two boxes without area have an IoU of 0.
        box_format: "xyxy" for two corners, "xywh" for a corner and the size, "cxcywh" for the centre and the size.

    >>> float(iou([[0, 0, 2, 2]], [[0, 0, 2, 1]]))
    0.5
    """
    return _box_loss(_boxes.iou, pred, target, box_format, options)


@loss_function
def giou(pred: Array, target: Array, *, box_format: BoxFormat = "xyxy", **options: Unpack[Reduce]) -> Array:
    """`iou` plus the share of the hull, the least box around both, that neither covers. From 0 to 2.

    >>> float(giou([[0, 0, 1, 1]], [[3, 0, 4, 1]]))
    1.5
    """
    return _box_loss(_boxes.giou, pred, target, box_format, options)


@loss_function
def diou(pred: Array, target: Array, *, box_format: BoxFormat = "xyxy", **options: Unpack[Reduce]) -> Array:
    """`iou` plus (distance of the centres / diagonal of the hull)^2. From 0 to 2.

    >>> float(diou([[0, 0, 1, 1]], [[1, 1, 2, 2]]))
    1.25
    """
    return _box_loss(_boxes.diou, pred, target, box_format, options)


@loss_function
def ciou(pred: Array, target: Array, *, box_format: BoxFormat = "xyxy", **options: Unpack[Reduce]) -> Array:
    """`diou` plus alpha v, where v = (2 / pi)^2 (difference of atan(width / height))^2.

    alpha = v / (1 - IoU + v) is a constant to the gradient.

    >>> round(float(ciou([[0, 0, 4, 2]], [[1, -1, 3, 3]])), 4)
    0.7004
    """
    return _box_loss(_boxes.ciou, pred, target, box_format, options)


def _box_loss(
    similarity: Similarity, pred: Array, target: Array, box_format: BoxFormat, options: Any
) -> Array:
    _boxes.require_format(box_format)
    batch = vectorwise(pred, target, -1, **options)
    _boxes.require_boxes(batch.pred, "The prediction")
    for name, boxes in (("predicted", batch.pred), ("target", batch.target)):
        # NaN passes, to show in the loss: mixed precision counts on that.
        with batch.xp.quiet():
            is_inverted = _boxes.sides(batch.xp.astype(boxes, batch.dtype, copy=False), box_format) < 0
        batch.require(~is_inverted, f"A {name} box {_boxes.inversion(box_format)}")
    xp = batch.xp
    with xp.quiet():
        both = [
            _boxes.corners(neutral(xp, x, batch.mask, batch.dtype), box_format)
            for x in (batch.pred, batch.target)
        ]
        return batch.reduce_given(xp.expand_dims(1 - similarity(xp, *both), axis=-1))
