"""What tf.keras.losses gives on the CPU, for machines without TensorFlow: python -m conformance.recorded_keras"""

import json
from pathlib import Path

import numpy as np

from conformance.frameworks import TensorFlow, to_numpy
from conformance.keras_table import ROWS

FILE = Path(__file__).with_name("recorded_keras.json")
REDUCTIONS = ["sum_over_batch_size", "mean_with_sample_weight", "sum", "none"]
CASES = {f"{row}-{row.pred}": row for row in ROWS}


def answers(host, module, row, target, pred, weight):
    """The weighted loss under each reduction, and the gradient under the first."""
    target, pred, weight = map(host.array, (target, pred, weight))
    losses = [getattr(module, row.name)(reduction=reduction, **row.options) for reduction in REDUCTIONS]
    found = {name: loss(target, pred, weight) for name, loss in zip(REDUCTIONS, losses, strict=True)}
    return found | {"gradient": host.gradient(lambda x: losses[0](target, x, weight), pred)}


def _short(x):
    """With the fewest digits that give the same float32."""
    x = np.asarray(x)
    return x.tolist() if x.dtype.kind != "f" else x.astype(np.float32).astype(str).astype(float).tolist()


def record():
    import tensorflow as tf

    cases = {}
    for name, row in CASES.items():
        # The inputs are stored too, since NumPy does not promise the same random numbers in every version.
        weight = np.random.default_rng(2).uniform(0.5, 2, row.samples((6, 5)))
        inputs = [_short(x) for x in (*row.inputs((6, 5)), weight)]
        found = answers(TensorFlow(), tf.keras.losses, row, *inputs)
        cases[name] = {"inputs": inputs, "answers": {key: _short(to_numpy(x)) for key, x in found.items()}}
    versions = {"tensorflow": tf.__version__, "keras": tf.keras.__version__}
    lines = [f"{json.dumps(name)}: {json.dumps(x)}" for name, x in ({"versions": versions} | cases).items()]
    FILE.write_text("{\n" + ",\n".join(lines) + "\n}\n")


if __name__ == "__main__":
    record()
