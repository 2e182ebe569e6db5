"""The detections or the truths of many images, checked and laid end to end."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, NoReturn

import numpy as np

from lossmith import _boxes
from lossmith._backends import Array
from lossmith._boxes import BoxFormat, Corners
from lossmith.detection._images import Image, all_to_host, to_host
from lossmith.detection._masks import read_masks


class Regions(NamedTuple):
    """Boxes, or masks with the boxes around them."""

    corners: Corners
    area: Array
    masks: Array | None = None

    def take(self, index: Array) -> "Regions":
        masks = None if self.masks is None else self.masks[index]
        return Regions(Corners(*[x[index] for x in self.corners]), self.area[index], masks)


class Objects:
    """One side of some images. Each method gives one value for each object that is no padding."""

    def __init__(self, images: Sequence[Image], side: str, ignore_index: int | None) -> None:
        self._images, self._side = images, side
        self._dicts = [image.pred if side == "preds" else image.target for image in images]
        self._keys = set[str]().union(*self._dicts)
        labels = all_to_host([one.get("labels") for one in self._dicts])
        labels = [x if _is_plain(x) and x.ndim == 1 else self._labels_of(n) for n, x in enumerate(labels)]
        self._counts = [x.size for x in labels]
        self._starts = np.cumsum([0, *self._counts])
        self._kept: Any = slice(None)
        self.labels = np.concatenate([x for x in labels if x.size] or [np.zeros(0, int)])
        is_kept = self.optional("mask", True) != 0
        if ignore_index is not None:
            is_kept = is_kept & (self.labels != np.int64(ignore_index))
        if not np.all(is_kept):
            self._kept = np.flatnonzero(is_kept)
        self.image = np.repeat(np.arange(len(images)), self._counts)[self._kept]
        self.labels = self.labels[self._kept]
        hint = 'If it marks padding, pass ignore_index= or a "mask".'
        self._require(self.labels, "labels", lambda x: x >= 0, f"Labels are whole numbers from 0. {hint}")
        if self.labels.dtype.kind == "f":
            self._require(self.labels, "labels", lambda x: np.rint(x) == x, "Labels are whole numbers.")
            self._require(self.labels, "labels", np.isfinite, "Labels are whole numbers.")
        self.labels = self.labels.astype(np.int64, copy=False)

    def scores(self) -> Array:
        return self._require(self._column("scores"), "scores", lambda x: x == x, "Scores must be numbers.")

    def flag(self, key: str) -> Array:
        flags = np.broadcast_to(self.optional(key, 0), self.labels.shape)
        return self._require(flags, key, lambda x: (x == 0) | (x == 1), "It must be 0 or 1.") == 1

    def area(self, default: Array) -> Array:
        return self._require(self.optional("area", default), "area", lambda x: x >= 0, "Areas start at 0.")

    def optional(self, key: str, default: Any) -> Any:
        is_given = [one.get(key) is not None for one in self._dicts] if key in self._keys else []
        if not any(is_given):
            return default
        values = self._column(key, is_optional=True)
        return (
            values
            if all(is_given)
            else np.where(np.repeat(is_given, self._counts)[self._kept], values, default)
        )

    def boxes(self, box_format: BoxFormat) -> Regions:
        boxes = np.asfortranarray(self._column("boxes", 4))
        sides = _boxes.sides(boxes, box_format)
        if not (np.isfinite(boxes).all() and (sides >= 0).all()):
            (index,), fault = _boxes.first_fault(boxes, box_format)
            self._refuse_object(index, "boxes", fault)
        area = sides[:, 0] * sides[:, 1]
        # Going from a file's sizes to corners and back rounds, which would move IoUs off a threshold.
        stated = self.optional("box_area", area)
        agrees = np.abs(stated - area) <= 1e-9 * area
        if box_format != "xyxy" and not agrees.all():
            self._refuse_object(
                agrees.argmin(), "boxes", f"is xyxy, as read_coco gives it, not {box_format}."
            )
        return Regions(_boxes.corners(boxes, box_format), np.where(agrees, stated, area))

    def masks(self, sizes: dict[int, tuple[int, ...]]) -> Regions:
        """`sizes` holds that of each image, as far as known, and is filled in."""
        total = self._starts[-1]
        each, hulls, areas = np.empty(total, object), np.zeros((total, 4)), np.zeros(total)
        kept = np.arange(total)[self._kept]
        for n in np.unique(self.image).tolist():
            given, at = self._entry(n, "masks"), kept[self.image == n]
            if not hasattr(given, "__len__") or len(given) != self._counts[n]:
                self._refuse(n, f'"masks" must hold one for each of the {self._counts[n]} labels.')
            masks = self._naming(n, "masks", read_masks, given, at - self._starts[n])
            if sizes.setdefault(n, masks.size) != masks.size:
                self._refuse(n, f"its masks have the size {masks.size}, but the other side's {sizes[n]}.")
            each[at], hulls[at], areas[at] = np.fromiter(masks.each, object), masks.hulls, masks.areas
        return Regions(_boxes.corners(hulls[kept], "xyxy"), areas[kept], each[kept])

    def _labels_of(self, n: int) -> Array:
        image = self._dicts[n]
        given = self._entry(n, "labels") if image.keys() - {"image_id"} else ()
        labels = self._naming(n, "labels", to_host, given)
        if labels.ndim != 1 and labels.size and labels.shape != (labels.size, 1):
            self._refuse(n, f'"labels" has the shape {labels.shape}, but needs one axis.')
        return labels.ravel()

    def _column(self, key: str, *width: int, is_optional: bool = False) -> Array:
        parts = all_to_host([one.get(key) for one in self._dicts])
        shapes = [(count, *width) for count in self._counts] if width else list(zip(self._counts))
        if [x.shape if _is_plain(x) else None for x in parts] != shapes:
            parts = [self._part(n, key, shape, is_optional) for n, shape in enumerate(shapes)]
        return np.concatenate([np.zeros((0, *width)), *parts], dtype=np.float64)[self._kept]

    def _part(self, n: int, key: str, shape: tuple[int, ...], is_optional: bool) -> Array:
        if self._dicts[n].get(key) is None and (is_optional or not shape[0]):
            return np.zeros(shape)
        x = self._naming(n, key, to_host, self._entry(n, key))
        if x.shape != shape and x.shape != (*shape, 1) and (shape[0] or x.size):
            self._refuse(n, f'"{key}" has the shape {x.shape}, but {shape[0]} labels need {shape}.')
        return x.reshape(shape)

    def _entry(self, n: int, key: str) -> Any:
        image = self._dicts[n]
        if image.get(key) is None:
            hint = ' To score masks, pass iou_type="segm".' if key == "boxes" and "masks" in image else ""
            self._refuse(n, f'it has no "{key}", only {list(image)}.{hint}')
        return image[key]

    def _naming(self, n: int, key: str, read: Callable[..., Any], *given: Any) -> Any:
        try:
            return read(*given)
        except (TypeError, ValueError) as error:
            kind = TypeError if isinstance(error, TypeError) else ValueError
            raise kind(f'{self._images[n].describe(self._side)}: "{key}": {error}') from None

    def _require(self, values: Array, key: str, is_valid: Callable[[Array], Array], rule: str) -> Array:
        valid = is_valid(values)
        if not valid.all():
            self._refuse_object(valid.argmin(), key, f"is {values[valid.argmin()]:g}. {rule}")
        return values

    def _refuse_object(self, index: int, key: str, fault: str) -> NoReturn:
        n = self.image[index]
        self._refuse(n, f"{key}[{np.arange(self._starts[-1])[self._kept][index] - self._starts[n]}] {fault}")

    def _refuse(self, n: int, fault: str) -> NoReturn:
        raise ValueError(f"{self._images[n].describe(self._side)}: {fault}")


def _is_plain(x: Any) -> bool:
    """Whether `to_host`, which costs as much as all else that is done for an image, can be spared."""
    return type(x) is np.ndarray and x.dtype.kind in "biuf"
