"""A whole training step, as `fit` runs it, on the backend that KERAS_BACKEND names."""

import numpy as np

from conformance.benchmarks.measure import Race

STEPS = 32


def fit(device):
    import keras

    import lossmith.keras

    def epoch(host, loss, options, metric, data, outputs):
        keras.utils.set_random_seed(0)
        layers = [keras.Input((64,)), keras.layers.Dense(64, "relu"), keras.layers.Dense(outputs)]
        model = keras.Sequential(layers)
        model.compile(
            keras.optimizers.SGD(0.0),  # so that every epoch does the same work
            getattr(host.losses, loss)(**options),
            metrics=[metric(host.metrics)] if metric else None,
        )
        size = len(data[0]) // STEPS

        def run():
            logs = model.fit(*data, batch_size=size, shuffle=False, verbose=0).history
            return logs.pop("loss"), *logs.values()

        return run

    def accuracy(module):
        if module is keras.metrics:
            return module.SparseCategoricalAccuracy()
        return module.Accuracy(num_classes=classes)

    rng, logits = np.random.default_rng(0), {"from_logits": True}
    for rows, classes in [(64, 10), (256, 1000)]:
        inputs = rng.standard_normal((STEPS * rows, 64), np.float32)
        labels = rng.integers(0, classes, len(inputs))
        dense = np.float32(rng.random((len(inputs), classes)) > 0.5)
        for name, loss, options, metric, target in [
            ("softmax CE", "SparseCategoricalCrossentropy", logits, None, labels),
            ("softmax CE and accuracy", "SparseCategoricalCrossentropy", logits, accuracy, labels),
            ("sigmoid CE", "BinaryCrossentropy", logits, None, dense),
            ("MSE", "MeanSquaredError", {}, None, dense),
        ]:
            ours, theirs = (
                epoch(host, loss, options, metric, (inputs, target), classes)
                for host in (lossmith.keras, keras)
            )
            yield Race(
                f"{STEPS} steps, {name}", {"drop-in": ours}, {"keras": theirs}, column=f"{rows}x{classes}"
            )
