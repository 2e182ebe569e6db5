"""Class names in place of numbers, for the one-batch functions."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from lossmith._backends import NUMPY, Array, backend_of
from lossmith._inputs import align_mask, pair
from lossmith.metrics._decisions import DecisionTask
from lossmith.metrics._site import HOST
from lossmith.metrics._task import TaskScore


class Numbered(NamedTuple):
    pred: Array
    target: Array
    options: dict[str, Any]
    names: list[Any] | None  # in the order of the numbers; None stands for a class that has no name


def number_classes(
    metric: type[TaskScore],
    pred: Array,
    target: Array,
    /,
    *,
    classes: Sequence[Any] | None = None,
    pos_label: Any = None,
    **options: Any,
) -> Numbered:
    """The inputs and options of `metric`, with class numbers in place of names.

    Args:
        classes: all the names, in the order of the scores and results. By default, those that occur, sorted.
        pos_label: makes the task binary, with this name as the positive class.
    """
    pred_is_text, target_is_text = _is_text(pred), _is_text(target)
    if classes is None and pos_label is None and not (pred_is_text or target_is_text):
        return Numbered(pred, target, options, None)
    if isinstance(target, str | bytes):
        raise TypeError("The target is one bare string. Pass a list with one label a sample.")
    true, ignored, shape = _as_objects(target), options.pop("ignore_index", None), shape_of(pred)
    kept = _kept(true, options.get("mask"), ignored)
    seen, one_each = set(true[kept].tolist()), math.prod(shape) == true.size

    takes_labels = issubclass(metric, DecisionTask) and not options.keys() & {"from_logits", "threshold"}
    chosen = _as_objects(pred) if pred_is_text or (takes_labels and one_each and not target_is_text) else None
    if chosen is not None:
        pair(NUMPY, chosen, true)  # for its check
        chosen = chosen.reshape(true.shape)
        seen.update(chosen[kept].tolist())
    elif not one_each and shape:  # a class whose samples are all masked still has its column of scores
        named = {name for name in true.ravel().tolist() if isinstance(name, str | bytes)}
        seen |= named if len(seen | named) == shape[options.get("axis", -1)] else set()
    names = _ordered(seen, classes)

    if pos_label is None and one_each and chosen is None:
        if not (metric._sorts_names and len(names) == 2) and not (metric._needs_both and len(names) == 1):
            raise ValueError(
                f"With one score a sample, pass pos_label= to say which of {names[:9]} it is for."
            )
        pos_label = names[-1]
    if pos_label is None:
        names, options = _multiclass(names, ignored, options)
    else:
        names = _binary([name for name in names if name != ignored], pos_label)
    numbers = {name: number for number, name in enumerate(names)}
    if chosen is not None:  # as a column, which cannot be taken for one-hot rows
        pred, options["axis"] = _numbered(chosen, numbers)[..., None], -1
    return Numbered(pred, _numbered(true, numbers), options | {"mask": kept}, names)


def shape_of(x: Any) -> tuple[Any, ...]:
    return np.shape(x) if backend_of(x) is None else tuple(x.shape)


def _binary(names: list[Any], pos_label: Any) -> list[Any]:
    others = [name for name in names if name != pos_label]
    if len(others) > 1:
        raise ValueError(
            f"pos_label={pos_label!r} must be one of two classes, but the labels include {names[:9]}. "
            "If the predictions are probabilities, pass threshold=."
        )
    return [*(others or [None]), pos_label]


def _multiclass(names: list[Any], ignored: Any, options: dict[str, Any]) -> tuple[list[Any], dict[str, Any]]:
    if options.get("average") == "binary":
        raise ValueError(f"Pass pos_label= for a binary task, or average=. The classes are {names[:9]}.")
    if options.get("num_classes") not in (None, len(names)):
        raise ValueError(f"num_classes={options['num_classes']}, but {len(names)} have names. Pass classes=.")
    task = {
        "num_classes": max(len(names), 2),
        "ignore_index": names.index(ignored) if ignored in names else None,
    }
    return [*names, None] if len(names) == 1 else names, options | task


def _is_text(labels: Any) -> bool:
    if isinstance(labels, list | tuple):
        if not labels or not isinstance(labels[0], list | tuple):
            return any(issubclass(kind, str | bytes) for kind in set(map(type, labels)))
        return _is_text(labels[0])
    if backend_of(labels) is not None or labels is None:
        return False
    array = np.asarray(labels)
    return array.dtype.kind in "UST" or (array.dtype.kind == "O" and _is_text(array.ravel().tolist()))


def _as_objects(labels: Any) -> Array:
    return np.asarray(labels if backend_of(labels) is None else HOST.fetch(labels), dtype=object)


def _kept(true: Array, mask: Any, ignored: Any) -> Array:
    kept = np.ones(true.shape, bool) if mask is None else align_mask(NUMPY, HOST.fetch(mask), true, None)
    kept = np.broadcast_to(kept, true.shape).copy()
    if ignored is not None:
        kept[kept] = true[kept] != ignored
    return kept


def _ordered(seen: set[Any], classes: Sequence[Any] | None) -> list[Any]:
    if classes is None:
        kinds = {isinstance(name, str) for name in seen}, {isinstance(name, bytes) for name in seen}
        if any(len(kind) > 1 for kind in kinds):
            odd = next(name for name in seen if not isinstance(name, str))
            raise ValueError(f"The labels mix names with {odd!r}. Use one kind, and mask what is missing.")
        if any(name != name for name in seen):
            raise ValueError("The labels contain NaN. Mask what is missing.")
        return sorted(seen)
    names = np.asarray(classes, dtype=object).tolist()
    if len(set(names)) < len(names):
        raise ValueError("classes lists a name twice.")
    if unknown := seen.difference(names):
        raise ValueError(f"The label {min(unknown, key=repr)!r} is not among classes=.")
    return list(names)


def _numbered(labels: Array, numbers: dict[Any, int]) -> Array:
    flat = [numbers.get(name, 0) for name in labels.ravel().tolist()]  # any others are masked
    return np.array(flat, np.int64).reshape(labels.shape)
