"""Masks as users bring them: pixels, or COCO's run lengths and polygons."""

import functools
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from lossmith._backends import NUMPY, Array, Backend
from lossmith._extras import require
from lossmith._values import Range, check_range
from lossmith.detection._images import to_host

_PROBABILITY = Range(
    0, 1, "A mask of floats must hold probabilities, got {value:g}. For logits, pass logits > 0."
)


def foreground(xp: Backend, masks: Array) -> tuple[Array, Array | None]:
    """Which pixels are inside, and where the values are valid, as `check_range` gives it."""
    kind = xp.kind(masks)
    if kind == "real floating":
        return masks > 0.5, check_range(xp, masks, _PROBABILITY)
    return masks if kind == "bool" else masks != 0, None


class Masks(NamedTuple):
    """The masks of one image, on the host."""

    each: list[Any]  # pixels or run lengths
    size: tuple[int, ...]
    hulls: Array  # xyxy
    areas: Array


def read_masks(given: Any, chosen: Array) -> Masks:
    """Those at some indices, from an array (N, H, W) or (N, 1, H, W), or from a sequence of masks."""
    if isinstance(given, list | tuple) or (isinstance(given, np.ndarray) and given.dtype == object):
        masks = [given[n] for n in chosen]
        if any(isinstance(mask, Mapping | None) for mask in masks):
            return _from_runs([_runs(mask) for mask in masks])
        pixels = np.stack([to_host(mask) for mask in masks])
    else:
        pixels = to_host(given) if len(chosen) == len(given) else to_host(given)[chosen]
    pixels = pixels[:, 0] if pixels.ndim == 4 and pixels.shape[1] == 1 else pixels
    if pixels.ndim != 3 or 0 in pixels.shape:
        raise ValueError(f"Expected the shape (N, H, W), got {pixels.shape}.")
    pixels = foreground(NUMPY, pixels)[0]
    (x1, x2), (y1, y2) = _extent(pixels.any(axis=1)), _extent(pixels.any(axis=2))
    areas = np.array([np.count_nonzero(mask) for mask in pixels])  # with axis=, it is ten times slower
    return Masks(list(pixels), pixels.shape[1:], np.stack([x1, y1, x2, y2], axis=1), areas)


def shared_pixels(a: Any, b: Any, x1: int, y1: int, x2: int, y2: int) -> int:
    """How many pixels of a window lie in both of two masks from `Masks.each`."""
    if type(a) is type(b) is dict:
        return int(_codec().area(_codec().merge([a, b], True)))
    first, second = [(_codec().decode(x) if type(x) is dict else x)[y1:y2, x1:x2] for x in (a, b)]
    return int(np.count_nonzero(first.view(bool) & second.view(bool)))


def _extent(occupied: Array) -> tuple[Array, Array]:
    return occupied.argmax(axis=1), occupied.shape[1] - occupied[:, ::-1].argmax(axis=1)


def _from_runs(runs: list[dict[str, Any]]) -> Masks:
    sizes = {tuple(mask["size"]) for mask in runs}
    if len(sizes) > 1:
        raise ValueError(f"They differ in size: {sorted(sizes)}.")
    hulls = _codec().toBbox(runs)
    hulls[:, 2:] += hulls[:, :2]
    return Masks(runs, sizes.pop(), hulls, _codec().area(runs))


def _runs(mask: Any) -> dict[str, Any]:
    if type(mask) is dict and type(mask.get("counts")) is str and type(mask.get("size")) is list:
        return mask  # as in a file of results
    if not isinstance(mask, Mapping) or mask.get("size") is None or not mask.keys() & {"counts", "polygons"}:
        raise ValueError('Each needs the image\'s "size", (height, width), and "counts" or "polygons".')
    height, width = map(int, mask["size"])
    if "counts" in mask:
        counts = mask["counts"]
        if not isinstance(counts, str | bytes) and sum(counts) != height * width:
            raise ValueError(f"Runs of {sum(counts)} pixels do not fill {height} x {width}.")
        return {"size": [height, width], "counts": counts}
    polygons = [np.asarray(polygon, float).ravel() for polygon in mask["polygons"]]
    if any(len(polygon) % 2 or not np.isfinite(polygon).all() for polygon in polygons):
        raise ValueError("A polygon must list finite x, y pairs.")
    # Fewer than three points enclose nothing, and the library would take two for a box.
    parts = [polygon.tolist() for polygon in polygons if len(polygon) >= 6]
    if not parts:
        return {"size": [height, width], "counts": [height * width]}
    return dict(_codec().merge(_codec().frPyObjects(parts, height, width)))


@functools.cache
def _codec() -> Any:
    """Not pycocotools, which hangs or reads stray memory on damaged runs."""
    require("hotcoco", "masks", "Decoding COCO's masks")
    import hotcoco

    return hotcoco.mask
