"""Predictions or targets in any of their layouts, as one dict an image."""

from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

import numpy as np

from lossmith._backends import Array, backend_of, unwrap
from lossmith.metrics._site import HOST, Inputs

_PER_OBJECT = ("labels", "boxes", "scores", "masks", "mask", "iscrowd", "difficult", "area", "box_area")
_LAYOUTS = (
    "Pass a list with one dict an image, or one dict of padded arrays with labels of shape (images, objects)."
)


class Image(NamedTuple):
    place: int  # in the call
    id: int | str | None
    pred: Mapping[str, Any]
    target: Mapping[str, Any]

    def describe(self, side: str) -> str:
        return f"{side}[{self.place}]" if self.id is None else f"{side}[{self.place}] (image {self.id!r})"


def read_images(inputs: Inputs) -> list[Image]:
    """The images that count."""
    if inputs.weight is not None:
        raise ValueError("The detection protocols define no weights. To leave images out, pass mask=.")
    preds, targets = by_image(inputs.pred, "preds"), by_image(inputs.target, "targets")
    if len(preds) != len(targets):
        raise ValueError(f"There are predictions for {len(preds)} images, but targets for {len(targets)}.")
    places: Iterable[int] = range(len(preds))
    if inputs.mask is not None:
        mask = to_host(inputs.mask)
        if mask.shape != (len(preds),):
            raise ValueError(
                f"mask= needs one value for each of {len(preds)} images, got shape {mask.shape}. "
                'To mark padded objects, put a "mask" into the predictions or the targets.'
            )
        places = np.flatnonzero(mask).tolist()
    return [Image(n, _common_id(n, preds[n], targets[n]), preds[n], targets[n]) for n in places]


def by_image(given: Any, side: str) -> list[Mapping[str, Any]]:
    if isinstance(given, Mapping):
        return _unbatched(given, side)
    images = list(given) if isinstance(given, Iterable) and backend_of(given) is None else [given]
    for image in images:
        if type(image) is not dict and not isinstance(image, Mapping):
            raise TypeError(f"Found {type(image).__name__} in {side}. {_LAYOUTS}")
    return images


def to_host(value: Any) -> Array:
    xp = backend_of(value)
    if xp is not None and not (xp.traces_can_grow or xp.is_concrete(unwrap(value))):
        raise TypeError("Mean average precision keeps every detection, so it cannot be updated in a graph.")
    return HOST.fetch(value)


def all_to_host(values: list[Any]) -> list[Any]:
    """With NumPy arrays for the tensors of the first one's type. Asking about each would cost more than scoring it."""
    first = values[0] if values else None
    xp = backend_of(first)
    if xp is None or not xp.is_concrete(unwrap(first)) or xp.kind(unwrap(first)) == "string":
        return values
    kind = type(unwrap(first))
    return [xp.to_numpy(x) if type(x) is kind else x for x in values]


def _unbatched(batch: Mapping[str, Any], side: str) -> list[Mapping[str, Any]]:
    columns = {key: _rows(batch[key]) for key in (*_PER_OBJECT, "image_id") if batch.get(key) is not None}
    if "labels" not in columns or not all(
        hasattr(row, "__len__") and np.ndim(row) for row in columns["labels"][:1]
    ):
        raise ValueError(
            f"{side} is one dict, with the keys {list(batch)}, but no batch of labels. {_LAYOUTS}"
        )
    lengths = {key: len(rows) for key, rows in columns.items()}
    if len(set(lengths.values())) > 1:
        raise ValueError(f"The entries of {side} differ in their number of images: {lengths}.")
    return [dict(zip(columns, rows, strict=True)) for rows in zip(*columns.values(), strict=True)]


def _rows(column: Any) -> list[Any]:
    if backend_of(column) is None:
        return list(column) if isinstance(column, Iterable) else [column]
    if hasattr(column, "row_splits") or column.dtype == "string":  # TensorFlow's ragged and string tensors
        return list(column.numpy())
    return list(np.atleast_1d(to_host(column)))


def _common_id(place: int, pred: Mapping[str, Any], target: Mapping[str, Any]) -> int | str | None:
    first, second = _plain_id(pred.get("image_id")), _plain_id(target.get("image_id"))
    if first is not None and second is not None and first != second:
        raise ValueError(
            f"preds[{place}] is for image {first!r}, but targets[{place}] is for image {second!r}."
        )
    return first if second is None else second


def _plain_id(value: Any) -> int | str | None:
    if value is None or type(value) in (int, str):
        return value  # type: ignore[no-any-return]
    if backend_of(value) is not None:
        value = value.numpy() if value.dtype == "string" else to_host(value)
    value = np.asarray(value).item() if np.size(value) == 1 else value
    if isinstance(value, bytes):
        return value.decode(errors="surrogateescape")
    return int(value) if isinstance(value, int | float) and value % 1 == 0 else str(value)
