"""What a metric is: init, update, merge and compute over an immutable state."""

import abc
from collections.abc import Hashable, Mapping
from dataclasses import dataclass
from typing import Any, TypeAlias

from lossmith._backends import Array, find_backend
from lossmith._backends.autograph import unconverted

#: A nest of arrays, in plain dicts and tuples, whose structure, shapes and dtypes never change.
State: TypeAlias = Any


@unconverted
class Metric(abc.ABC):
    """A frozen, hashable description of a metric. All data lives in the states that it returns."""

    @abc.abstractmethod
    def init(self, like: Array | None = None) -> State:
        """The state of no data, with the framework, device and precision of `like`."""

    @abc.abstractmethod
    def update(
        self,
        state: State,
        pred: Array,
        target: Array,
        *,
        weight: Array | None = None,
        mask: Array | None = None,
    ) -> State:
        """A new state that also holds this batch."""

    @abc.abstractmethod
    def merge(self, state: State, other: State) -> State:
        """A new state that holds the data of both."""

    @abc.abstractmethod
    def compute(self, state: State) -> Any:
        """The metric's value on the data in `state`."""

    @property
    def state_key(self) -> Hashable:
        """Equal among metrics that keep the same state, which a `Collection` then keeps once."""
        return self

    @unconverted
    def __call__(
        self, pred: Array, target: Array, *, weight: Array | None = None, mask: Array | None = None
    ) -> Any:
        """The metric's value on one batch."""
        state = self.init(like=_leading(pred, target, weight, mask))
        return self.compute(self.update(state, pred, target, weight=weight, mask=mask))


def _leading(*inputs: Array) -> Array:
    """The first array of a framework among the inputs, or else the first input."""
    first = find_backend(*inputs)[1]
    return inputs[0] if first is None else first


@dataclass(frozen=True, init=False)
class Collection(Metric):
    """Several metrics on the same inputs, computed as a dict.

    The state is a dict too. Metrics that can share an entry do, under the first of their sorted names.

    >>> from lossmith import metrics
    >>> both = Collection({"accuracy": metrics.Accuracy(), "recall": metrics.Recall()})
    >>> {name: float(value) for name, value in both([1, 0, 0, 0], [1, 1, 0, 0]).items()}
    {'accuracy': 0.75, 'recall': 0.5}
    """

    _members: tuple[tuple[str, Metric, str], ...]  # name, metric, and the name that its state is under

    def __init__(self, metrics: Mapping[str, Metric]) -> None:
        if not isinstance(metrics, Mapping) or not all(isinstance(m, Metric) for m in metrics.values()):
            raise TypeError('Collection takes a dict of metric objects, such as {"mcc": metrics.MCC()}.')
        owners = {metrics[name].state_key: name for name in sorted(metrics, reverse=True)}
        members = tuple((name, metric, owners[metric.state_key]) for name, metric in metrics.items())
        object.__setattr__(self, "_members", members)

    @property
    def _owners(self) -> list[tuple[str, Metric]]:
        return [(name, metric) for name, metric, owner in self._members if name == owner]

    def init(self, like: Array | None = None) -> dict[str, State]:
        return {name: metric.init(like) for name, metric in self._owners}

    def update(
        self,
        state: State,
        pred: Array,
        target: Array,
        *,
        weight: Array | None = None,
        mask: Array | None = None,
    ) -> dict[str, State]:
        return {
            name: m.update(state[name], pred, target, weight=weight, mask=mask) for name, m in self._owners
        }

    def merge(self, state: State, other: State) -> dict[str, State]:
        return {name: metric.merge(state[name], other[name]) for name, metric in self._owners}

    def compute(self, state: State) -> dict[str, Any]:
        return {name: metric.compute(state[owner]) for name, metric, owner in self._members}


class Tracker:
    """Holds a metric's state, for a plain loop. `state` is None until the first update.

    >>> from lossmith import metrics
    >>> tracker = Tracker(metrics.Accuracy())
    >>> tracker.update([1, 0, 0], [1, 1, 0])
    >>> tracker.update([1], [1])
    >>> float(tracker.compute())
    0.75
    """

    def __init__(self, metric: Metric) -> None:
        if not isinstance(metric, Metric):
            raise TypeError("Tracker takes a metric object, such as metrics.MCC() or a Collection.")
        self.metric = metric
        self.state: State | None = None

    def update(
        self, pred: Array, target: Array, *, weight: Array | None = None, mask: Array | None = None
    ) -> None:
        state = self.state
        if state is None:
            state = self.metric.init(like=_leading(pred, target, weight, mask))
        self.state = self.metric.update(state, pred, target, weight=weight, mask=mask)

    def compute(self) -> Any:
        return self.metric.compute(self.metric.init() if self.state is None else self.state)

    def reset(self) -> None:
        self.state = None
