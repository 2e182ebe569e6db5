"""How far a metric would move on another sample of the same data."""

import contextlib
import functools
import inspect
import math
from collections.abc import Callable, Iterable, Iterator, Mapping, Set
from numbers import Real
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from lossmith._backends import Array, backend_of
from lossmith._options import integer, real
from lossmith.metrics._protocol import Metric
from lossmith.metrics._results import leaves
from lossmith.metrics._site import HOST, Inputs

MAX_RESAMPLES = 10**7

#: From the indices of some samples to the metric's result on them.
Scorer: TypeAlias = Callable[[Array], Any]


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
    seed: "int | np.random.Generator | None" = 0,
) -> Any:
    """A percentile confidence `Interval`, from drawing the samples on the first axis with replacement.

    Args:
        metric: a metric object, or any function of (pred, target). A dict of results gives a dict of intervals.
        pred: an array, a list with one entry a sample, such as a text or an image's detections, or a dict of those.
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
    resamples = integer(resamples, "resamples", 1, MAX_RESAMPLES)
    if seed is not None and not isinstance(seed, np.random.Generator):
        seed = integer(seed, "seed", 0)
    if not 0 < real(confidence, "confidence") < 1:
        raise ValueError(f"Expected 0 < confidence < 1, got {confidence}.")
    given = {"pred": pred, "target": target, "baseline": baseline, "weight": weight, "mask": mask}
    data = {name: _indexable(x, name) for name, x in given.items() if x is not None}
    count = _count_samples(metric, data)
    shared = [data.get(name) for name in ("target", "weight", "mask")]
    own = _scorer(metric, Inputs(data["pred"], *shared), count)
    other = None if baseline is None else _scorer(metric, Inputs(data["baseline"], *shared), count)

    def score(rows: Array) -> dict[tuple[Any, ...], Array]:
        scores = leaves(own(rows))
        if other is None:
            return scores
        theirs = leaves(other(rows))
        return {path: x - theirs.get(path, math.nan) for path, x in scores.items()}

    rows = np.arange(count)
    if mask is not None and _shape(data["mask"])[:1] == (count,):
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


def _scorer(metric: Any, inputs: Inputs, count: int) -> Scorer:
    """Tallies with a `resampler`, such as those of text, read each sample once for all the draws."""
    known = _as_object(metric)
    tallies: Mapping[str, Any] = known._tallies if isinstance(known, Metric) else {}
    if tallies and all(hasattr(tally, "resampler") for tally in tallies.values()):
        parts = {key: tally.resampler(inputs) for key, tally in tallies.items()}
        return lambda rows: known.compute({key: part(rows) for key, part in parts.items()})
    given = {name: x for name, x in inputs._asdict().items() if x is not None}

    def call(rows: Array) -> Any:
        drawn = _take(given, rows, count)
        arguments = [drawn.pop(name) for name in ("pred", "target") if name in drawn]
        return metric(*arguments, **drawn)

    return call


def _as_object(metric: Any) -> Any:
    """The metric object that a function or its partial stands for, if it names one."""
    function, options = metric, {}
    if isinstance(metric, functools.partial) and not (metric.args or metric.keywords.keys() & Inputs._fields):
        function, options = metric.func, metric.keywords
    # A decorator copies the attribute to its wrapper, which may do anything.
    is_marked = (
        inspect.isfunction(function) and hasattr(function, "_metric") and not hasattr(function, "__wrapped__")
    )
    return function._metric(**options) if is_marked else metric


def _indexable(x: Any, name: str) -> Any:
    """An array of numbers, or else a list, or a dict of those."""
    if isinstance(x, Mapping):
        return {key: _indexable(part, name) for key, part in x.items() if part is not None}
    if backend_of(x) is not None or type(x) is np.ndarray:
        return x
    if isinstance(x, str | bytes | Set) or not isinstance(x, Iterable | Real):
        raise TypeError(f"{name} must be a list with one entry a sample, got one bare {type(x).__name__}.")
    x = list(x) if isinstance(x, Iterator) else x
    with contextlib.suppress(TypeError, ValueError):  # dicts, or samples of unequal size
        if not any(isinstance(item, str | bytes) for item in np.asarray(x, object).flat):  # "7" is no number
            return HOST.fetch(x)
    return np.asarray(x, object).tolist() if hasattr(x, "__array__") else list(x)


def _shape(x: Any) -> tuple[int, ...]:
    """Of a list, its length. Of a dict, the length of its longest entry."""
    if type(x) is dict:
        return max([_shape(part)[:1] for part in x.values()], default=())
    return (len(x),) if type(x) is list else tuple(x.shape)


def _count_samples(metric: Any, data: Mapping[str, Any]) -> int:
    shapes = {name: _shape(x) for name, x in data.items()}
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
    if _shape(x)[:1] != (count,):
        return x
    if type(x) is list:
        return [x[row] for row in rows.tolist()]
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
