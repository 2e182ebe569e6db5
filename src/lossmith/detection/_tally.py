"""The state of mean average precision: the verdict on each detection, on the host."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from lossmith._backends import Array
from lossmith._backends.threads import map_on_cores
from lossmith.detection._images import read_images
from lossmith.detection._judge import Judge, Verdicts
from lossmith.metrics._samples import compacted
from lossmith.metrics._site import HOST, Inputs, Reading
from lossmith.metrics._tally import Part, Tally

#: Images are judged this many at a time, which bounds the memory for temporaries and for masks.
IMAGES_PER_GROUP = {"bbox": 512, "segm": 16}

_SAME_LENGTH = (
    ("image_key", "detections"),
    ("label", "score", "rank", "hit", "ignored"),
    ("truth_label", "truth_counts"),
)


@dataclass(frozen=True, kw_only=True)
class Detections(Judge, Tally):
    """Keeps {"chunks": a tuple of verdicts}, in the order of their arrival."""

    name = "detections"
    fixed_size = False
    takes_dicts = True

    def init(self, like: Array | None) -> Part:
        return {"chunks": ()}

    def update(self, part: Part, inputs: Inputs) -> Part:
        images, size = read_images(inputs), IMAGES_PER_GROUP[self.iou_type]
        groups = [images[start : start + size] for start in range(0, len(images), size)]
        return self.merge(part, {"chunks": map_on_cores(self.judge, groups)})

    def of_batch(self, inputs: Inputs) -> Part:
        return self.update(self.init(None), inputs)

    def merge(self, part: Part, other: Part) -> Part:
        chunks = (*part["chunks"], *other["chunks"])
        return {
            "chunks": compacted(
                chunks, lambda chunk: chunk["hit"].size + chunk["truth_counts"].size, self._joined
            )
        }

    def read(self, part: Part) -> Reading:
        return Reading(HOST, self.to_arrays(part), np.float64, False)

    def anchor(self, part: Part) -> Array:
        return None

    def to_arrays(self, part: Part) -> dict[str, Array]:
        return self._joined(part["chunks"])

    def from_arrays(self, arrays: Mapping[str, Array], like: Array | None) -> Part:
        chunk, empty = {name: HOST.fetch(x).copy() for name, x in arrays.items()}, self._joined(())
        if not (
            chunk.keys() == empty.keys()
            and all((x.dtype, x.ndim) == (empty[name].dtype, empty[name].ndim) for name, x in chunk.items())
            and all(x.shape[1:] == empty[name].shape[1:] for name, x in chunk.items() if name != "image_key")
            and all(len({len(chunk[name]) for name in names}) == 1 for names in _SAME_LENGTH)
            and chunk["detections"].sum() == len(chunk["label"])
        ):
            found = {name: f"{x.dtype}{list(x.shape)}" for name, x in chunk.items()}
            raise ValueError(f"The saved {self.key} is damaged: its arrays are {found}.")
        return {"chunks": (chunk,)}

    def _joined(self, chunks: Sequence[Verdicts]) -> Verdicts:
        if len(chunks) < 2:
            return chunks[0] if chunks else self.judge([])
        width = max(chunk["image_key"].shape[1] for chunk in chunks)
        chunks = [chunk | {"image_key": _widened(chunk["image_key"], width)} for chunk in chunks]
        return {name: np.concatenate([chunk[name] for chunk in chunks]) for name in chunks[0]}


def _widened(keys: Array, width: int) -> Array:
    return keys if keys.shape[1] == width else np.pad(keys, ((0, 0), (0, width - keys.shape[1])))
