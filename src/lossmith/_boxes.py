"""The geometry of boxes, which the box losses and the detection metrics share."""

import math
from collections.abc import Callable
from typing import Literal, NamedTuple, TypeAlias, get_args

import numpy as np

from lossmith._backends import Array, Backend
from lossmith._inputs import lengths_agree
from lossmith._values import smallest_normal

BoxFormat: TypeAlias = Literal["xyxy", "xywh", "cxcywh"]


class Corners(NamedTuple):
    x1: Array
    y1: Array
    x2: Array
    y2: Array

    @property
    def width(self) -> Array:
        return self.x2 - self.x1

    @property
    def height(self) -> Array:
        return self.y2 - self.y1

    @property
    def area(self) -> Array:
        return self.width * self.height


#: How alike two sets of boxes are, pair by pair. The sets broadcast.
Similarity: TypeAlias = Callable[[Backend, Corners, Corners], Array]


def require_format(box_format: str, name: str = "box_format") -> None:
    if box_format not in get_args(BoxFormat):
        raise ValueError(f'{name} must be "xyxy", "xywh" or "cxcywh", got {box_format!r}.')


def require_boxes(boxes: Array, name: str) -> None:
    if boxes.ndim == 0 or not lengths_agree(boxes.shape[-1], 4):
        raise ValueError(
            f"{name} needs the 4 numbers of a box on its last axis, got shape {tuple(boxes.shape)}."
        )


def corners(boxes: Array, box_format: BoxFormat) -> Corners:
    x, y, third, fourth = [boxes[..., n] for n in range(4)]
    if box_format == "xyxy":
        return Corners(x, y, third, fourth)
    if box_format == "xywh":
        return Corners(x, y, x + third, y + fourth)
    return Corners(x - third / 2, y - fourth / 2, x + third / 2, y + fourth / 2)


def sides(boxes: Array, box_format: BoxFormat) -> Array:
    """Width and height, on the last axis."""
    return boxes[..., 2:] - boxes[..., :2] if box_format == "xyxy" else boxes[..., 2:]


def inversion(box_format: BoxFormat) -> str:
    """What to tell of a box with a negative side."""
    fault = "x2 < x1 or y2 < y1" if box_format == "xyxy" else "a negative width or height"
    return f"is inverted: it has {fault}. Is box_format={box_format!r} right?"


def first_fault(boxes: Array, box_format: BoxFormat) -> tuple[tuple[int, ...], str]:
    """Where the first bad box of a NumPy array lies, and what to tell of it."""
    is_finite = np.isfinite(boxes).all(axis=-1)
    is_good = is_finite & (sides(boxes, box_format) >= 0).all(axis=-1)
    at = tuple(map(int, np.unravel_index(is_good.argmin(), is_good.shape)))
    return at, f"= {boxes[at].tolist()} {inversion(box_format) if is_finite[at] else 'is not finite.'}"


def common_part(xp: Backend, a: Corners, b: Corners) -> Corners:
    """It is inverted where the two lie apart."""
    return Corners(
        xp.maximum(a.x1, b.x1), xp.maximum(a.y1, b.y1), xp.minimum(a.x2, b.x2), xp.minimum(a.y2, b.y2)
    )


def intersection(xp: Backend, a: Corners, b: Corners) -> Array:
    common = common_part(xp, a, b)
    return xp.relu(common.width) * xp.relu(common.height)


def share(xp: Backend, part: Array, whole: Array) -> Array:
    """part / whole, which is 0 where the whole is empty."""
    return part / xp.where(whole == 0, math.inf, whole)


def iou(xp: Backend, a: Corners, b: Corners) -> Array:
    shared = intersection(xp, a, b)
    return share(xp, shared, a.area + b.area - shared)


def giou(xp: Backend, a: Corners, b: Corners) -> Array:
    shared, hull = intersection(xp, a, b), _hull(xp, a, b).area
    union = a.area + b.area - shared
    return share(xp, shared, union) - share(xp, hull - union, hull)


def diou(xp: Backend, a: Corners, b: Corners) -> Array:
    return iou(xp, a, b) - _remoteness(xp, a, b)


def ciou(xp: Backend, a: Corners, b: Corners) -> Array:
    overlap = iou(xp, a, b)
    mismatch = xp.square(_slant(xp, a) - _slant(xp, b)) * (4 / math.pi**2)
    alpha = xp.stop_gradient(share(xp, mismatch, 1 - overlap + mismatch))
    return overlap - _remoteness(xp, a, b) - alpha * mismatch


def _hull(xp: Backend, a: Corners, b: Corners) -> Corners:
    return Corners(
        xp.minimum(a.x1, b.x1), xp.minimum(a.y1, b.y1), xp.maximum(a.x2, b.x2), xp.maximum(a.y2, b.y2)
    )


def _remoteness(xp: Backend, a: Corners, b: Corners) -> Array:
    """The squared distance of the centres, over the squared diagonal of the hull."""
    hull = _hull(xp, a, b)
    distance = xp.square((a.x1 - b.x1) + (a.x2 - b.x2)) + xp.square((a.y1 - b.y1) + (a.y2 - b.y2))
    return share(xp, distance / 4, xp.square(hull.width) + xp.square(hull.height))


def _slant(xp: Backend, box: Corners) -> Array:
    """atan(width / height). A point counts as a square, with gradient 0."""
    width, height = box.width, box.height
    is_point = xp.square(width) + xp.square(height) < smallest_normal(xp, width)
    return xp.atan2(xp.where(is_point, 1.0, width), xp.where(is_point, 1.0, height))
