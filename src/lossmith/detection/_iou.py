"""The overlap of two sets of boxes or masks, on any backend."""

import math

from lossmith import _boxes
from lossmith._backends import Array, Backend, DType
from lossmith._boxes import BoxFormat, Corners, Similarity
from lossmith._inputs import enter, require_room_for_pairs, shapes_agree
from lossmith._options import flag
from lossmith._typing import array_function
from lossmith.detection._masks import foreground


@array_function
def box_iou(a: Array, b: Array, *, box_format: BoxFormat = "xyxy", aligned: bool = False) -> Array:
    """Intersection over union, from 0 to 1. It is 0 for two boxes without area.

    Args:
        a, b: (..., N, 4) and (..., M, 4), which give all pairs as (..., N, M). A lone box (4,) drops its axis.
        box_format: "xyxy" for two corners, "xywh" for a corner and the size, "cxcywh" for the centre and the size.
        aligned: compare each box with the one in the same place instead. Two of (..., 4) give (...).

    >>> box_iou([[0, 0, 2, 2]], [[0, 0, 2, 1], [5, 5, 6, 6]]).tolist()
    [[0.5, 0.0]]
    """
    return _compare(_boxes.iou, a, b, box_format, aligned)


@array_function
def box_giou(a: Array, b: Array, *, box_format: BoxFormat = "xyxy", aligned: bool = False) -> Array:
    """`box_iou` less the share of the hull, the least box around both, that neither covers. From -1 to 1."""
    return _compare(_boxes.giou, a, b, box_format, aligned)


@array_function
def box_diou(a: Array, b: Array, *, box_format: BoxFormat = "xyxy", aligned: bool = False) -> Array:
    """`box_iou` less (distance of the centres / diagonal of the hull)^2. From -1 to 1."""
    return _compare(_boxes.diou, a, b, box_format, aligned)


@array_function
def box_ciou(a: Array, b: Array, *, box_format: BoxFormat = "xyxy", aligned: bool = False) -> Array:
    """`box_diou` less the term for unlike proportions that `losses.ciou` adds. From -1.5 to 1."""
    return _compare(_boxes.ciou, a, b, box_format, aligned)


@array_function
def convert_boxes(boxes: Array, *, source: BoxFormat, to: BoxFormat = "xyxy") -> Array:
    """Boxes (..., 4) in another format. Nothing is checked, so padding may hold anything.

    >>> convert_boxes([2, 2, 4, 2], source="cxcywh").tolist()
    [0.0, 1.0, 4.0, 3.0]
    """
    _boxes.require_format(source, "source")
    _boxes.require_format(to, "to")
    xp, boxes, _, dtype = enter(boxes, boxes, names=("boxes", "boxes"))
    boxes = _as_boxes(xp, boxes, dtype, "boxes")
    if source == to:
        return boxes
    with xp.quiet():
        box = _boxes.corners(boxes, source)
        if to == "xyxy":
            return xp.stack(list(box), axis=-1)
        place = box[:2] if to == "xywh" else [(box.x1 + box.x2) / 2, (box.y1 + box.y2) / 2]
        return xp.concat([xp.stack(list(place), axis=-1), _boxes.sides(boxes, source)], axis=-1)


@array_function
def mask_iou(a: Array, b: Array, *, aligned: bool = False) -> Array:
    """`box_iou` for masks: (..., N, H, W) and (..., M, H, W) give (..., N, M).

    A pixel is inside where it is true, a nonzero integer, or a probability above 0.5.

    >>> mask_iou([[1, 1], [0, 0]], [[[1, 0], [0, 0]], [[0, 0], [0, 0]]]).tolist()
    [0.5, 0.0]
    """
    xp, a, b, dtype = enter(a, b, names=("the masks a", "the masks b"))
    if min(a.ndim, b.ndim) < 2 or not shapes_agree(tuple(a.shape[-2:]), tuple(b.shape[-2:])):
        raise ValueError(
            f"Masks need the same (H, W) as last axes, got {tuple(a.shape)} and {tuple(b.shape)}."
        )
    a, b = _pixels(xp, a, dtype), _pixels(xp, b, dtype)
    first, second = _paired(xp, a, b, aligned)
    if aligned or min(a.ndim, b.ndim) == 1:
        shared = xp.sum(first * second, axis=-1)
    else:
        shared = xp.matmul(a, xp.matrix_transpose(b))
    return _boxes.share(xp, shared, xp.sum(first, axis=-1) + xp.sum(second, axis=-1) - shared)


def _pixels(xp: Backend, masks: Array, dtype: DType) -> Array:
    """Each mask as a row of 0 and 1."""
    *leading, height, width = xp.shape(masks)
    inside, valid = foreground(xp, xp.reshape(masks, (*leading, height * width)))
    pixels = xp.astype(inside, dtype)
    return pixels if valid is None else xp.where(valid, pixels, math.nan)


def _compare(similarity: Similarity, a: Array, b: Array, box_format: BoxFormat, aligned: bool) -> Array:
    _boxes.require_format(box_format)
    xp, a, b, dtype = enter(a, b, names=("the boxes a", "the boxes b"))
    with xp.quiet():
        a, b = [
            _checked(xp, _as_boxes(xp, x, dtype, name), box_format, name) for x, name in ((a, "a"), (b, "b"))
        ]
        first, second = [_boxes.corners(x, box_format) for x in _paired(xp, a, b, aligned)]
        return xp.map_elements(
            lambda xp, *parts: similarity(xp, Corners(*parts[:4]), Corners(*parts[4:])), [*first, *second]
        )


def _as_boxes(xp: Backend, boxes: Array, dtype: DType, name: str) -> Array:
    boxes = xp.reshape(boxes, (0, 4)) if tuple(boxes.shape) == (0,) else boxes
    _boxes.require_boxes(boxes, name)
    return xp.astype(boxes, dtype, copy=False)


def _checked(xp: Backend, boxes: Array, box_format: BoxFormat, name: str) -> Array:
    """A bad box raises, or becomes NaN where it cannot be read."""
    is_finite, is_upright = xp.isfinite(boxes), _boxes.sides(boxes, box_format) >= 0
    if xp.is_readable(boxes):
        if not (xp.all(is_finite) and xp.all(is_upright)):
            at, fault = _boxes.first_fault(xp.to_numpy(boxes), box_format)
            raise ValueError(f"{name}{list(at) or ''} {fault}")
        return boxes
    valid = xp.all(is_finite, axis=-1, keepdims=True) & xp.all(is_upright, axis=-1, keepdims=True)
    return xp.where(valid, boxes, math.nan)


def _paired(xp: Backend, a: Array, b: Array, aligned: bool) -> tuple[Array, Array]:
    """Two sets of rows, shaped so that they broadcast to the pairs."""
    sets = tuple(a.shape[:-1]), tuple(b.shape[:-1])
    if flag(aligned, "aligned"):
        if not shapes_agree(*sets):
            raise ValueError(f"Aligned sets must have one shape, but these have {sets[0]} and {sets[1]}.")
        return a, xp.require_lengths(b, a, None)
    if not shapes_agree(sets[0][:-1], sets[1][:-1]):
        raise ValueError(f"Sets of the shapes {sets[0]} and {sets[1]} must agree on all axes but the last.")
    require_room_for_pairs(*sets[0], *sets[1][-1:])
    return (a, b) if min(a.ndim, b.ndim) == 1 else (xp.expand_dims(a, axis=-2), xp.expand_dims(b, axis=-3))
