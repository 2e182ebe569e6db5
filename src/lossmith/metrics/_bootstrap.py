"""How far a metric would move on another sample of the same data."""

import math
import operator
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np

from lossmith._backends import Array, backend_of
from lossmith.metrics._results import leaves
from lossmith.metrics._site import HOST


class Interval(NamedTuple):
    """Python floats, or NumPy arrays for a metric with one value a class."""

    value: Any  # on the data as given
    low: Any
    high: Any
    p_value: Any  # of a comparison, two-sided, for "no difference"; otherwise None
    resamples: Any  # on how many the metric was defined


def bootstrap(
    metric: Callable[..., Any],
    pred: Any,
    target: Any = None,
    *,
    baseline: Any = None,
    weight: Array | None = None,
    mask: Array | None = None,
    resamples: int = 1000,
    confidence: float = 0.95,
    seed: int = 0,
) -> Any:
    """A percentile confidence `Interval`, from drawing the samples on the first axis with replacement.

    Args:
        metric: a metric object, or any function of (pred, target). A dict of results gives a dict of intervals.
        baseline: another model's predictions. The interval is then of metric(pred) - metric(baseline), with
            both scored on the same draws.
        mask: samples that are wholly masked are dropped first, so padding changes nothing.

    >>> from lossmith import metrics
    >>> interval = bootstrap(metrics.accuracy, [1] * 75 + [0] * 25, [1] * 100)
    >>> interval.value, 0.6 < interval.low < 0.7, 0.8 < interval.high < 0.9
    (0.75, True, True)
    """
    if isinstance(metric, type) or not callable(metric):
        raise TypeError("bootstrap takes a metric object or function, such as metrics.MCC() or metrics.mcc.")
    if operator.index(resamples) < 1 or not 0 < confidence < 1:
        raise ValueError(f"Expected resamples >= 1 and 0 < confidence < 1, got {resamples} and {confidence}.")
    given = {"pred": pred, "target": target, "baseline": baseline, "weight": weight, "mask": mask}
    data = {name: _indexable(x) for name, x in given.items() if x is not None}
    count = _count_samples(metric, data)

    def score(rows: Array) -> dict[tuple[Any, ...], Array]:
        drawn = _take(data, rows, count)
        own, other = drawn.pop("pred"), drawn.pop("baseline", None)
        targets = [drawn.pop("target")] if "target" in drawn else []
        scores = leaves(metric(own, *targets, **drawn))
        if other is None:
            return scores
        theirs = leaves(metric(other, *targets, **drawn))
        return {path: x - theirs.get(path, math.nan) for path, x in scores.items()}

    rows = np.arange(count)
    if mask is not None and data["mask"].shape[:1] == (count,):
        rows = rows[HOST.fetch(data["mask"]).reshape(count, -1).any(axis=1)]
    values, rng = score(rows), np.random.default_rng(seed)
    draws = [score(rows[rng.integers(max(len(rows), 1), size=len(rows))]) for _ in range(resamples)]
    result: dict[Any, Any] = {}
    for path, value in values.items():
        each = [draw.get(path, value * math.nan) for draw in draws]  # a report leaves out absent classes
        if any(x.shape != value.shape for x in each):
            raise ValueError(
                "The metric's shape changes between draws. Use no curves, and pass classes= with names."
            )
        node, (*outer, last) = result, (None, *path)
        for name in outer:
            node = node.setdefault(name, {})
        node[last] = _interval(value, np.stack(each), confidence, baseline is not None)
    return result.get(None, {})


def _indexable(x: Any) -> Array:
    if type(x) is dict:
        return {name: _indexable(part) for name, part in x.items()}
    if backend_of(x) is not None or type(x) is np.ndarray:
        return x
    try:
        return HOST.fetch(x)
    except (TypeError, ValueError):  # class names, or samples of unequal size
        return np.asarray(x, dtype=object)


def _count_samples(metric: Any, data: Mapping[str, Array]) -> int:
    shapes = {name: tuple(x.shape) for name, x in data.items() if type(x) is not dict}
    first = shapes.get("pred", ())[:1]
    if first in ((), (0,)) or any(shapes.get(name, first)[:1] != first for name in ("target", "baseline")):
        raise ValueError(f"bootstrap needs the same samples on the first axis of each input; got {shapes}.")
    if len(shapes["pred"]) > 1 and getattr(metric, "axis", -1) % len(shapes["pred"]) == 0:
        raise ValueError("bootstrap draws along the first axis, so that cannot be the class axis.")
    return int(first[0])


def _take(x: Any, rows: Array, count: int) -> Any:
    """Those rows of whatever has one a sample."""
    if type(x) is dict:
        return {name: _take(part, rows, count) for name, part in x.items()}
    if tuple(x.shape[:1]) != (count,):
        return x
    xp = backend_of(x)
    return x.take(rows, axis=0) if xp is None else xp.take(x, xp.convert(rows, x), axis=0)


def _interval(value: Array, draws: Array, confidence: float, paired: bool) -> Interval:
    defined = np.sum(~np.isnan(draws), axis=0)
    ends = np.nanquantile(np.where(defined, draws, 0), [(1 - confidence) / 2, (1 + confidence) / 2], axis=0)
    rarer_side = np.minimum(np.sum(draws <= 0, axis=0), np.sum(draws >= 0, axis=0))
    p_value = np.minimum(2 * (rarer_side + 1) / (defined + 1), 1)  # the data itself counts as one draw
    low, high, p_value = np.where(defined, [*ends, p_value], math.nan)
    interval = Interval(*[x if x.ndim else x.item() for x in (value, low, high, p_value, defined)])
    return interval if paired else interval._replace(p_value=None)
