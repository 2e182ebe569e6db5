"""What the one-batch functions share: their keywords, and class names in place of numbers."""

from collections.abc import Sequence
from typing import Any, TypedDict

import numpy as np

from lossmith._backends import NUMPY, Array, backend_of
from lossmith._inputs import align_mask
from lossmith.metrics._protocol import Score
from lossmith.metrics._tally import HOST
from lossmith.metrics._task import TaskScore


class Weights(TypedDict, total=False):
    """The keywords of every metric."""

    weight: Array | None
    mask: Array | None


class Options(Weights, total=False):
    """The keywords of a classifier's metrics. `Task` describes the first five, and `classify` the others."""

    num_classes: int | None
    num_labels: int | None
    from_logits: bool
    axis: int
    ignore_index: int | str | None
    classes: Sequence[Any] | None
    pos_label: Any


class DecisionOptions(Options, total=False):
    threshold: float


class CurveOptions(Options, total=False):
    bins: int | None


def once(
    metric: type[Score],
    pred: Array,
    target: Array,
    /,
    *,
    weight: Any = None,
    mask: Any = None,
    **options: Any,
) -> Any:
    return metric(**options)(pred, target, weight=weight, mask=mask)


def classify(metric: type[TaskScore], pred: Array, target: Array, /, **options: Any) -> Any:
    pred, target, options, _ = number_classes(metric, pred, target, **options)
    return once(metric, pred, target, **options)


def number_classes(
    metric: type[TaskScore],
    pred: Array,
    target: Array,
    /,
    *,
    classes: Sequence[Any] | None = None,
    pos_label: Any = None,
    **options: Any,
) -> tuple[Array, Array, dict[str, Any], list[Any] | None]:
    """The inputs and options with class numbers in place of names, and the names in the order of the numbers.

    Args:
        classes: all the names, in the order of the scores and results. By default, those that occur, sorted.
        pos_label: makes the task binary, with this name as the positive class.
    """
    pred_is_text = _is_text(pred)
    if classes is None and pos_label is None and not (pred_is_text or _is_text(target)):
        return pred, target, options, None
    true = _as_objects(target)
    kept = _kept(true, options.get("mask"), options.pop("ignore_index", None))
    seen = set(true[kept].tolist())
    shape = np.shape(pred) if backend_of(pred) is None else tuple(pred.shape)
    one_each = np.prod(shape) == true.size
    names_predicted = pred_is_text or (one_each and _holds_integers(pred) and not _is_text(target))
    if names_predicted:
        chosen = _as_objects(pred)
        seen.update(chosen.reshape(true.shape)[kept].tolist() if one_each else chosen.ravel().tolist())
    names = _names(seen, classes)

    if pos_label is None and one_each and not names_predicted:
        if not (metric._sorts_names and len(names) == 2):
            raise ValueError(
                f"With one score a sample, pass pos_label= to say which of {names[:9]} it is for."
            )
        pos_label = names[1]
    if pos_label is not None:
        names = [*(name for name in names if name != pos_label), pos_label]
        if len(names) > 2:
            raise ValueError(
                f"pos_label={pos_label!r} must be one of two classes; they are {sorted(seen)[:9]}."
            )
        numbers = {name: int(name == pos_label) for name in names}
    else:
        if options.get("average") == "binary":
            raise ValueError(f"Pass pos_label= for a binary task, or average=. The classes are {names[:9]}.")
        if options.get("num_classes") not in (None, len(names)):
            raise ValueError(
                f"num_classes={options['num_classes']}, but {len(names)} have names. Pass classes=."
            )
        numbers = {name: number for number, name in enumerate(names)}
        options["num_classes"] = max(len(names), 2)
    pred = _numbered(chosen, numbers) if names_predicted else pred
    if names_predicted and one_each:  # as a column, which cannot be taken for one-hot rows
        pred, options["axis"] = pred.reshape(*true.shape, 1), -1
    return pred, _numbered(true, numbers), options | {"mask": kept}, names


def _is_text(labels: Any) -> bool:
    if isinstance(labels, list | tuple):
        if not labels or not isinstance(labels[0], list | tuple):
            return any(issubclass(kind, str | bytes) for kind in set(map(type, labels)))
        return _is_text(labels[0])
    if backend_of(labels) is not None or labels is None:
        return False
    array = np.asarray(labels)
    return array.dtype.kind in "UST" or (array.dtype.kind == "O" and _is_text(array.ravel().tolist()))


def _holds_integers(x: Any) -> bool:
    return NUMPY.kind(HOST.fetch(x)) != "real floating"


def _as_objects(labels: Any) -> Array:
    return np.asarray(labels if backend_of(labels) is None else HOST.fetch(labels), dtype=object)


def _kept(true: Array, mask: Any, ignored: Any) -> Array:
    kept = np.ones(true.shape, bool) if mask is None else align_mask(NUMPY, HOST.fetch(mask), true, None)
    kept = np.broadcast_to(kept, true.shape).copy()
    if ignored is not None:
        kept[kept] = true[kept] != ignored
    return kept


def _names(seen: set[Any], classes: Sequence[Any] | None) -> list[Any]:
    if classes is None:
        kinds = {isinstance(name, str) for name in seen}, {isinstance(name, bytes) for name in seen}
        if any(len(kind) > 1 for kind in kinds):
            odd = next(name for name in seen if not isinstance(name, str))
            raise ValueError(f"The labels mix names with {odd!r}. Use one kind, and mask what is missing.")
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
