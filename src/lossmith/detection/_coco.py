"""COCO's annotation and result files."""

import json
import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NoReturn, TypeAlias

import numpy as np

from lossmith._backends import Array
from lossmith.detection._iou import convert_boxes

#: A path, or what `json.load` gave for it.
Source: TypeAlias = str | os.PathLike[str] | Mapping[str, Any] | Sequence[Mapping[str, Any]]
Images: TypeAlias = list[dict[str, Any]]


def read_coco(annotations: Source, results: Source = ()) -> tuple[Images, Images]:
    """The predictions and the targets for `mean_average_precision`: one dict an image, in the order of the ids.

    Boxes become xyxy, and labels are the category ids. Masks stay encoded.

    >>> box = {"image_id": "a", "category_id": 7, "bbox": [10, 10, 40, 20]}
    >>> preds, targets = read_coco({"images": [{"id": "a"}], "annotations": [box]}, [box | {"score": 0.9}])
    >>> targets[0]["boxes"].tolist(), preds[0]["labels"].tolist()
    ([[10.0, 10.0, 50.0, 30.0]], [7])
    """
    truth, found = _annotation_file(annotations), _load(results)
    images = _Index(truth["images"])
    detections = _Entries(found.get("annotations") if isinstance(found, Mapping) else found, "Result", images)
    truths = _Entries(truth.get("annotations", []), "Annotation", images)
    if names := _names(truth):
        truths.require(
            np.isin(truths.labels, list(names)), 'has a category_id that is not among the "categories"'
        )

    has_masks = detections.has("segmentation") or not detections.entries
    preds, targets = detections.regions(has_masks), truths.regions(has_masks)
    preds["scores"] = detections.numbers("score")
    if has_masks and "box_area" in preds:  # pycocotools sizes such a result by its box
        preds["area"] = preds["box_area"]
    targets |= {key: truths.numbers(key, default=0) for key in ("iscrowd", "difficult") if truths.has(key)}
    if truths.has("area"):
        areas = truths.numbers("area", default=-1)
        targets["area"] = np.where(areas == -1, targets.get("box_area", np.nan), areas)
    return detections.by_image(preds), truths.by_image(targets)


def read_coco_names(annotations: Source) -> dict[int, str]:
    """The name of each category id."""
    return _names(_annotation_file(annotations))


def _load(source: Source) -> Any:
    if not isinstance(source, str | os.PathLike):
        return source
    try:
        return json.loads(Path(source).read_bytes())
    except ValueError as error:
        raise ValueError(f"{source} is no JSON file: {error}") from None


def _annotation_file(source: Source) -> Mapping[str, Any]:
    content = _load(source)
    if not isinstance(content, Mapping) or not isinstance(content.get("images"), list):
        raise ValueError(
            'The annotations must be an object with a list of "images". They come before the results.'
        )
    return content


def _names(annotations: Mapping[str, Any]) -> dict[int, str]:
    try:
        return {
            int(one["id"]): str(one.get("name", one["id"])) for one in annotations.get("categories") or ()
        }
    except (KeyError, TypeError, ValueError):
        raise ValueError('Each of the "categories" needs a whole number as its "id".') from None


class _Index:
    """The images of an annotation file, by id."""

    def __init__(self, images: list[Any]) -> None:
        if not all(
            isinstance(image, Mapping) and isinstance(image.get("id"), int | float | str) for image in images
        ):
            raise ValueError('Each of the "images" needs a number or a string as its "id".')
        by_id = {image["id"]: image for image in images}
        self.ids = sorted(by_id, key=lambda id: (isinstance(id, str), id))
        self.sizes = [(by_id[id].get("height"), by_id[id].get("width")) for id in self.ids]
        # One tool writes 42 where another has "42".
        self.places = {str(id): n for n, id in enumerate(self.ids)} | {id: n for n, id in enumerate(self.ids)}


class _Entries:
    """A list of annotations or of results, read a field at a time."""

    def __init__(self, entries: Any, kind: str, images: _Index) -> None:
        if not isinstance(entries, list | tuple) or not all(
            issubclass(x, Mapping) for x in set(map(type, entries))
        ):
            raise ValueError(f"The {kind.lower()}s must be a list of objects.")
        self.entries, self._kind, self._images = entries, kind, images
        places = images.places
        ids = [x if isinstance(x := entry.get("image_id"), int | float) else str(x) for entry in entries]
        self._image = np.array(
            [places[id] if id in places else places.get(str(id), -1) for id in ids], np.int64
        )
        self.require(self._image >= 0, 'is for an image that is not among the "images" of the annotations')
        labels = self.numbers("category_id")
        self.require(
            (np.rint(labels) == labels) & (abs(labels) < 2**53), "needs a whole number as its category_id"
        )
        self.labels = labels.astype(np.int64)

    def has(self, key: str) -> bool:
        return any(entry.get(key) not in (None, [], "") for entry in self.entries)

    def regions(self, with_masks: bool) -> dict[str, Array]:
        columns = {"labels": self.labels}
        if self.has("bbox") or not self.has("segmentation"):
            boxes = self.numbers("bbox", 4)
            self.require(np.isfinite(boxes).all(axis=1), "has a bbox that is not finite")
            self.require((boxes[:, 2:] >= 0).all(axis=1), "has a bbox with a negative width or height")
            columns |= {"boxes": convert_boxes(boxes, source="xywh"), "box_area": boxes[:, 2] * boxes[:, 3]}
        if (with_masks or "boxes" not in columns) and self.has("segmentation"):
            pairs = zip(self.entries, self._image.tolist(), strict=True)
            masks = [_mask(entry.get("segmentation"), self._images.sizes[n]) for entry, n in pairs]
            columns["masks"] = np.fromiter(masks, object, len(masks))
        return columns

    def numbers(self, key: str, *width: int, default: float | None = None) -> Array:
        values = [default if (x := entry.get(key)) is None else x for entry in self.entries]
        numbers = _as_numbers(values, width)
        if numbers is None:
            wanted = f"{width[0]} numbers" if width else "a number"
            self._refuse(
                next(n for n, x in enumerate(values) if _as_numbers([x], width) is None),
                f'needs {wanted} as its "{key}"',
            )
        return numbers

    def by_image(self, columns: dict[str, Array]) -> Images:
        order = np.argsort(self._image, kind="stable")
        edges = np.searchsorted(self._image[order], np.arange(len(self._images.ids) + 1)).tolist()
        columns = {key: x[order] for key, x in columns.items()}
        return [
            {"image_id": id} | {key: x[start:stop] for key, x in columns.items()}
            for id, start, stop in zip(self._images.ids, edges, edges[1:], strict=False)
        ]

    def require(self, valid: Array, fault: str) -> None:
        if not valid.all():
            self._refuse(valid.argmin(), fault)

    def _refuse(self, n: int, fault: str) -> NoReturn:
        entry = self.entries[n]
        shown = {key: entry[key] for key in ("category_id", "bbox", "score") if key in entry}
        raise ValueError(f"{self._kind} {n} (image {entry.get('image_id')!r}) {fault}: {shown!s:.200}")


def _as_numbers(values: list[Any], width: tuple[int, ...]) -> Array | None:
    try:
        numbers = np.array(values, np.float64) if values else np.zeros((0, *width))
    except (TypeError, ValueError, OverflowError):
        return None
    return numbers if numbers.shape[1:] == width and not np.isnan(numbers).any() else None


def _mask(segmentation: Any, size: tuple[Any, Any]) -> Any:
    if not segmentation or not isinstance(segmentation, list):
        return segmentation or None
    polygons = segmentation if isinstance(segmentation[0], list) else [segmentation]
    return {"size": None if None in size else size, "polygons": polygons}
