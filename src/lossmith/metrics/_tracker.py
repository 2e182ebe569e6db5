"""A metric together with its state, for plain loops."""

from typing import Any

from lossmith._backends import Array
from lossmith.metrics._protocol import Metric, State
from lossmith.metrics._site import Inputs
from lossmith.metrics._storage import File


class Tracker:
    """Holds a metric's state. A call that raises leaves it as it was.

    >>> from lossmith import metrics
    >>> tracker = Tracker(metrics.Accuracy())
    >>> tracker.update([1, 0, 0], [1, 1, 0])
    >>> tracker.update([1], [1])
    >>> float(tracker.compute())
    0.75
    """

    def __init__(self, metric: Metric) -> None:
        if not isinstance(metric, Metric):
            raise TypeError("Expected a metric object, such as metrics.MCC() or a Collection.")
        self.metric = metric
        self._state: State | None = None  # until the first batch shows the framework and precision

    @property
    def state(self) -> State:
        return self.metric.init() if self._state is None else self._state

    @state.setter
    def state(self, state: State) -> None:
        self.metric._checked(state)
        self._state = state

    def update(
        self, pred: Array, target: Array = None, *, weight: Array | None = None, mask: Array | None = None
    ) -> None:
        state = self._state
        if state is None:
            state = self.metric.init(like=Inputs(pred, target, weight, mask).leading)
        self._state = self.metric.update(state, pred, target, weight=weight, mask=mask)

    def merge(self, other: "Tracker | State") -> None:
        """Add the data of another tracker, or of a state."""
        self._state = self.metric.merge(self.state, other.state if isinstance(other, Tracker) else other)

    def compute(self) -> Any:
        return self.metric.compute(self.state)

    def reset(self) -> None:
        self._state = None

    def save(self, file: File) -> None:
        self.metric.save(self.state, file)

    def load(self, file: File, like: Array | None = None) -> None:
        """Replace the state by a saved one."""
        self._state = self.metric.load(file, like)
