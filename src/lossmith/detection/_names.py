"""Class names in place of labels."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from lossmith._backends import backend_of
from lossmith.detection._images import by_image

Images = list[Mapping[str, Any]]


def number_labels(preds: Any, targets: Any) -> tuple[Images, Images, list[str] | None]:
    """Both sides with numbers for labels, and the name of each number, if all the labels are names."""
    first, second = by_image(preds, "preds"), by_image(targets, "targets")
    names: set[str] = set()
    for image in (*first, *second):
        labels = image.get("labels", ())
        if backend_of(labels) is None and np.ndim(labels) == 1 and all(isinstance(x, str) for x in labels):
            names.update(map(str, labels))
        elif np.shape(labels) != (0,):
            return first, second, None
    numbers = {name: n for n, name in enumerate(sorted(names))}

    def numbered(images: Images) -> Images:
        return [
            {**x, "labels": [numbers[name] for name in x["labels"]]} if "labels" in x else x for x in images
        ]

    return numbered(first), numbered(second), list(numbers)
