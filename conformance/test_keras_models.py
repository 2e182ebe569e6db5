"""lossmith.keras inside models: training, mixed precision, replicas, and saving."""

import json
import subprocess
import sys

import keras
import numpy as np
import pytest
from keras import layers

import lossmith.keras
from conformance.frameworks import assert_close, to_numpy
from conformance.keras_table import ROWS
from lossmith import custom, losses

ours = lossmith.keras.losses
TOKENS = np.array([[1, 2, 3, 0], [4, 1, 0, 0], [2, 2, 3, 4], [3, 0, 0, 0], [1, 4, 0, 0], [2, 1, 1, 3]])
ACTIVATIONS = {"probability": "sigmoid", "distribution": "softmax", "positive": "softplus"}


def head(row, tokens):
    """An output that suits the row: one a step under the embedding's mask, or one a sequence."""
    # Keras cannot fit a mask over steps to one loss a sequence.
    features = layers.Embedding(5, 3, mask_zero=row.rank != 3)(tokens)
    if row.rank == 2:
        features = layers.GlobalAveragePooling1D()(features)
    output = layers.Dense(5, ACTIVATIONS.get(row.pred))(features)
    if row.pred == "probability" and "Categorical" in row.name:
        output = layers.Rescaling(0.9)(output)  # or Keras would take its input for a softmax's
    return layers.UnitNormalization()(output) if row.pred == "unit" else output


def trained(rows, module):
    """Each output's loss and all the weights, after one step on padded sequences with sample weights."""
    keras.utils.set_random_seed(0)
    tokens = keras.Input((4,), dtype="int32")
    model = keras.Model(tokens, [head(row, tokens) for row in rows])
    model.compile(keras.optimizers.SGD(0.5), [getattr(module, row.name)(**row.options) for row in rows])
    targets = [row.inputs((6, 4, 5))[0] for row in rows]
    weights = [np.random.default_rng(2).uniform(0.5, 2, row.samples((6, 4, 5))) for row in rows]
    before = model.get_weights()
    history = model.fit(TOKENS, targets, sample_weight=weights, shuffle=False, verbose=0).history
    steps = [new - old for new, old in zip(model.get_weights(), before, strict=True)]
    return [history[f"{name}_loss"] for name in model.output_names], model.get_weights(), steps


@pytest.mark.parametrize("part", range(4))
def test_one_step_of_fit(part):
    """Several losses share a model, each with layers of its own, since tracing one takes seconds."""
    (logs, weights, steps), (their_logs, their_weights, _) = (
        trained(ROWS[part::4], m) for m in (ours, keras.losses)
    )
    for mine, theirs in zip([*logs, *weights], [*their_logs, *their_weights], strict=True):
        assert_close(mine, theirs)
    assert all(step.any() for step in steps)


@pytest.mark.parametrize("policy", ["mixed_float16", "mixed_bfloat16"])
def test_mixed_precision(policy):
    rows = [row for row in ROWS if row.name in ("Huber", "SparseCategoricalFocalCrossentropy", "CTC")]
    keras.config.set_dtype_policy(policy)
    try:
        (logs, weights, _), (their_logs, their_weights, _) = (trained(rows, m) for m in (ours, keras.losses))
    finally:
        keras.config.set_dtype_policy("float32")
    for mine, theirs in zip(logs, their_logs, strict=True):
        assert_close(mine, theirs)
    for mine, theirs in zip(weights, their_weights, strict=True):
        assert_close(mine, theirs, policy.removeprefix("mixed_"))


@keras.saving.register_keras_serializable("tests")
def overshoot(pred, target, *, factor, **options):
    return custom.elementwise(pred, target, **options).reduce(lambda xp, p, t: factor * xp.relu(p - t))


def test_a_wrapped_loss_gives_the_number_of_the_core():
    keras.utils.set_random_seed(0)
    model = keras.Sequential([keras.Input((4,)), layers.Embedding(5, 3, mask_zero=True), layers.Dense(5)])
    weight, labels = np.arange(1.0, 7.0), TOKENS[::-1]
    options = {"class_weight": [1, 2, 3, 4, 5], "gamma": 1.5}
    model.compile("sgd", ours.WrappedLoss("softmax_focal", **options))
    expected = losses.softmax_focal(
        to_numpy(model(TOKENS)), labels, weight=weight, mask=TOKENS > 0, **options
    )
    assert_close(model.fit(TOKENS, labels, sample_weight=weight, verbose=0).history["loss"], [expected])
    assert model.evaluate(TOKENS, labels, sample_weight=weight, verbose=0) < expected
    with pytest.raises(ValueError, match="mean_with_sample_weight"):
        ours.WrappedLoss("mse", reduction="sum_over_batch_size")


def test_a_wrapped_function_of_ones_own_is_restored():
    loss = keras.losses.deserialize(keras.losses.serialize(ours.WrappedLoss(overshoot, "sum", factor=3.0)))
    assert_close(loss([[0.0, 5.0]], [[2.0, 1.0]]), 6)
    loss = keras.losses.deserialize(keras.losses.serialize(ours.WrappedLoss(losses.get("huber", delta=2.0))))
    assert_close(loss([0.0], [3.0]), 4)


def test_a_saved_model_loads_in_a_new_process(tmp_path):
    regularizers = lossmith.keras.regularizers
    saved = [
        *(getattr(ours, row.name)(**row.options) for row in ROWS),
        ours.WrappedLoss("softmax_cross_entropy", class_weight=np.array([1.0, 2.0]), label_smoothing=0.1),
    ]
    inputs = keras.Input((3,))
    features = layers.Dense(
        2,
        kernel_regularizer=regularizers.L1(0.5),
        bias_regularizer=regularizers.L2(0.25),
        activity_regularizer=regularizers.L1L2(2, 3),
    )(inputs)
    model = keras.Model(inputs, [layers.Identity()(features) for _ in range(len(saved) + 1)])
    model.compile("sgd", [*saved, ours.log_cosh])
    model.save(tmp_path / "model.keras")
    program = """
import json, sys, keras, lossmith.keras
model = keras.saving.load_model(sys.argv[1])
*classes, function = model.loss
assert function is lossmith.keras.losses.log_cosh
dense = model.layers[1]
found = [*classes, dense.kernel_regularizer, dense.bias_regularizer, dense.activity_regularizer]
print(json.dumps([[type(x).__module__, type(x).__name__, x.get_config()] for x in found]))
"""
    dense = model.layers[1]
    saved += [dense.kernel_regularizer, dense.bias_regularizer, dense.activity_regularizer]
    expected = [[type(x).__module__, type(x).__name__, x.get_config()] for x in saved]
    assert json.loads(run(program, tmp_path / "model.keras")) == json.loads(json.dumps(expected))


@pytest.mark.keras_reference
def test_replicas_of_tf_distribute():
    """In a new process, since logical devices must be set before TensorFlow starts."""
    program = """
import tensorflow as tf
tf.config.set_logical_device_configuration(
    tf.config.list_physical_devices("CPU")[0], [tf.config.LogicalDeviceConfiguration()] * 2
)
import keras, lossmith.keras
from conformance.frameworks import assert_close
from conformance.keras_table import ROWS

strategy = tf.distribute.MirroredStrategy(["CPU:0", "CPU:1"])

def on_replicas(loss, *arrays):
    def half(x):
        return strategy.experimental_distribute_values_from_function(
            lambda context: tf.constant(x[context.replica_id_in_sync_group :: 2], tf.float32)
        )

    return strategy.experimental_local_results(strategy.run(loss.__call__, [half(x) for x in arrays]))

for row in ROWS:
    for reduction in ("sum_over_batch_size", "mean_with_sample_weight", "sum"):
        pair = [getattr(m, row.name)(reduction=reduction, **row.options) for m in (lossmith.keras.losses, keras.losses)]
        assert_close(*(on_replicas(loss, *row.inputs((8, 5))) for loss in pair))

import numpy as np
for loss in (lossmith.keras.losses.MeanSquaredError(), lossmith.keras.losses.WrappedLoss("mse")):
    print([float(x) for x in on_replicas(loss, np.zeros((2, 1)), np.array([[1.0], [3.0]]))])
"""
    assert run(program).splitlines() == ["[0.5, 4.5]"] * 2


def run(program, *arguments):
    command = [sys.executable, "-c", program, *arguments]
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout
