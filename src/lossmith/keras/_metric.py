"""A core metric, with its state in Keras variables."""

import dataclasses
from typing import Any, ClassVar

import keras
from keras.src.backend.common import get_keras_mask
from keras.src.utils.naming import to_snake_case

from lossmith._backends import Array
from lossmith._backends.autograph import unconverted
from lossmith.keras._conventions import as_tensor
from lossmith.metrics._protocol import Score, State

#: A graph cannot keep every score, so the curve metrics count in this many bins unless told otherwise.
DEFAULT_BINS = 4096


@unconverted
class Stateful(keras.metrics.Metric):
    """Takes the options of its `core` class, and gives that class's numbers."""

    core: ClassVar[type[Score]]

    def __init__(self, name: str | None = None, dtype: Any = None, **options: Any) -> None:
        if "bins" in {field.name for field in dataclasses.fields(self.core) if field.default is None}:
            options = {"bins": DEFAULT_BINS, **options}
        self._start(self.core(**options), name, dtype)

    def _start(self, metric: Score, name: str | None, dtype: Any) -> None:
        if not metric.fixed_size:
            raise ValueError("An exact curve cannot live in a graph. Pass bins=, or use ValidationMetrics.")
        # Keras would number the name of each further object, which breaks monitor= when a cell is run again.
        super().__init__(name=name or to_snake_case(type(self).__name__), dtype=dtype)
        self.metric = metric
        if metric.higher_is_better is not None:
            self._direction = "up" if metric.higher_is_better else "down"  # for mode="auto" in callbacks
        words = "float64" if self.dtype == "float64" else "float32"
        self.high = self.add_variable(metric._tally.shape, "zeros", words, name="high")
        self.low = self.add_variable(metric._tally.shape, "zeros", words, name="low")

    @unconverted
    def update_state(self, y_true: Any, y_pred: Any, sample_weight: Any = None) -> None:
        self._update(y_pred, y_true, sample_weight, get_keras_mask(y_pred))

    def _update(self, pred: Any, target: Any, weight: Any, mask: Any) -> None:
        pred = as_tensor(pred)
        if self.high.dtype == "float32" and keras.backend.standardize_dtype(pred.dtype) == "float64":
            pred = keras.ops.cast(pred, "float32")
        state = self._state(as_tensor(self.high), as_tensor(self.low))
        (part,) = self.metric.update(state, pred, target, weight=weight, mask=mask).values()
        self.high.assign(part["high"])
        self.low.assign(part["low"])

    @unconverted
    def result(self) -> Array:
        return self.metric.compute(self.state)

    @property
    def state(self) -> State:
        """The core metric's state, over all replicas."""
        if keras.backend.backend() == "tensorflow":
            import tensorflow as tf

            strategy = getattr(self.high.value, "distribute_strategy", None)
            if strategy is not None and strategy.num_replicas_in_sync > 1:
                # Reading the variables would add them up, which rounds counts and is wrong for moments.
                if tf.distribute.in_cross_replica_context() or not tf.distribute.has_strategy():
                    return strategy.experimental_local_results(strategy.run(self._merged))[0]  # type: ignore[no-any-return]
                return self._merged()
        return self._state(as_tensor(self.high), as_tensor(self.low))

    @unconverted
    def _merged(self) -> State:
        return self.metric.merge_across(self._state(as_tensor(self.high), as_tensor(self.low)))

    def _state(self, high: Array, low: Array) -> State:
        return {self.metric._tally.key: {"high": high, "low": low}}

    def get_config(self) -> dict[str, Any]:
        return {**super().get_config(), **dataclasses.asdict(self.metric)}
