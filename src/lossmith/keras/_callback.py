"""Metrics that cannot live in a graph, scored after each epoch."""

from collections.abc import Iterator, Mapping
from typing import Any

import keras
from keras.src.backend.common import get_keras_mask
from keras.src.trainers.data_adapters import get_data_adapter

from lossmith.keras._conventions import as_tensor
from lossmith.metrics import Collection, Metric, Tracker
from lossmith.metrics._results import leaves


class ValidationMetrics(keras.callbacks.Callback):
    """Scores core metrics, such as an exact `metrics.RocAuc()`, and writes them to each epoch's logs.

    List it before the callbacks that read those, and give them `mode="max"` or `"min"`.

    Args:
        metrics: by name. The logs hold each under `prefix` + name, and its parts under further names.
        data: (x, y), (x, y, sample_weight), or a dataset of such batches that can be read again and ends.
        output: for a model with several outputs, the one to score: its key in a dict, or its name or index in a list.
            For mean average precision, the output and `y` are dicts of padded arrays.
    """

    def __init__(
        self,
        metrics: Mapping[str, Metric],
        data: Any,
        *,
        batch_size: int | None = None,
        output: str | int | None = None,
        prefix: str = "val_",
    ) -> None:
        super().__init__()
        if isinstance(data, Iterator):
            raise TypeError("A generator would be spent after one epoch. Pass arrays or a dataset.")
        if isinstance(data, list) and all(isinstance(part, tuple) for part in data):
            raise TypeError(
                "Pass the tuple (x, y), or a dataset; a list of batches could be taken for the former."
            )
        is_arrays = isinstance(data, tuple | list)
        x, y, weight = keras.utils.unpack_x_y_sample_weight(data) if is_arrays else (data, None, None)
        self.batches = get_data_adapter(x, y, weight, batch_size)
        self.metrics, self.output, self.prefix = Collection(metrics), output, prefix
        self._takes_dicts = any(tally.takes_dicts for tally in self.metrics._tallies.values())

    def on_epoch_end(self, epoch: int, logs: dict[str, Any] | None = None) -> None:
        tracker, is_masked = Tracker(self.metrics), not self._takes_dicts
        for batch in self.batches.get_numpy_iterator():
            x, y, weight = keras.utils.unpack_x_y_sample_weight(batch)
            mask = self._mask(x) if is_masked else None
            is_masked = mask is not None
            pred = self._chosen(self.model.predict_on_batch(x))
            tracker.update(pred, self._chosen(y), weight=self._chosen(weight), mask=mask)
        if logs is not None:
            for path, value in leaves(tracker.compute()).items():
                logs[self.prefix + "_".join(map(str, path))] = value if value.ndim else value.item()

    def _mask(self, x: Any) -> Any:
        """Only a direct call shows the mask, which `predict` drops."""
        outputs = self.model(keras.tree.map_structure(_as_input, x), training=False)
        mask = get_keras_mask(self._chosen(outputs))
        return None if mask is None else keras.ops.convert_to_numpy(mask)

    def _chosen(self, value: Any) -> Any:
        if not isinstance(value, list | tuple | Mapping):
            return value
        output: Any = self.output
        if self._takes_dicts and isinstance(value, Mapping) and output not in value:
            return value
        if output is None:
            if len(value) > 1:
                raise ValueError("The model has several outputs. Pass output= to say which one to score.")
            return keras.tree.flatten(value)[0]
        if isinstance(value, Mapping):
            if output not in value:
                raise ValueError(f"output={output!r} is not among the keys {list(value)}.")
            return value[output]
        return value[self.model.output_names.index(output) if isinstance(output, str) else output]


def _as_input(x: Any) -> Any:
    return x if x is None else as_tensor(x)
