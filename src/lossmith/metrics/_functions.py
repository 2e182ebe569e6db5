"""What the one-batch functions share: their keywords, and the step to a metric object."""

from collections.abc import Sequence
from typing import Any, TypedDict

from lossmith._backends import Array
from lossmith.metrics._names import number_classes
from lossmith.metrics._protocol import Score
from lossmith.metrics._task import TaskScore


class Weights(TypedDict, total=False):
    """The keywords of every metric."""

    weight: Array | None
    mask: Array | None


class Options(Weights, total=False):
    """The keywords of a classifier's metrics. `Task` describes the first five, and `number_classes` the others."""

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
