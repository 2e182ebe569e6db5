import numpy as np
import sklearn.metrics as sk
import tensorflow as tf

from conformance.frameworks import assert_close
from conformance.metric_catalog import assert_all_match
from tests.many_devices.common import (
    FEATURES,
    GRADIENT,
    KERNEL,
    LABELS,
    MASK,
    SAMPLES,
    WEIGHT,
    loss,
    metric_trial,
)


def shards(strategy, *data):
    """Uneven ones."""

    def of_replica(context):
        shard = slice(13, None) if context.replica_id_in_sync_group else slice(13)
        return tuple(tf.constant(x[shard], tf.float32 if x.dtype.kind == "f" else None) for x in data)

    return strategy.experimental_distribute_values_from_function(of_replica)


def check_metrics(strategy, task):
    rows, everything, data = metric_trial(task, lambda row: row.metric.fixed_size)

    def step(pred, target, weight, mask):
        state = everything.update(everything.init(like=pred), pred, target, weight=weight, mask=mask)
        return everything.merge_across(state)

    for state in strategy.experimental_local_results(
        tf.function(strategy.run)(step, shards(strategy, *data))
    ):
        assert_all_match(everything.compute(state), rows, *data)


def check_gradient(strategy):
    with strategy.scope():
        kernel = tf.Variable(KERNEL)

    def step(features, *others):
        with tf.GradientTape() as tape:
            total, count = loss(features, kernel, *others, reduction="totals")
            share = total / tf.distribute.get_replica_context().all_reduce("sum", count)
        return tape.gradient(share, kernel)

    each = tf.function(strategy.run)(step, shards(strategy, FEATURES, LABELS, WEIGHT, MASK))
    assert_close(strategy.reduce("sum", each, axis=None), GRADIENT)


def check_keras(strategy):
    import keras

    from lossmith.keras import metrics

    pred, target = (
        FEATURES[:, 0] + 100 + np.arange(SAMPLES) / 9,
        FEATURES[:, 1] + 100 + np.arange(SAMPLES) / 9,
    )
    with strategy.scope():
        model, r2 = keras.Sequential([keras.Input((1,)), keras.layers.Identity()]), metrics.R2()
        model.compile(loss="mse", weighted_metrics=[r2])
    logs = model.evaluate(pred, target, sample_weight=WEIGHT, batch_size=46, return_dict=True, verbose=0)
    for result in (logs["r2"], r2.result()):
        assert_close(result, sk.r2_score(target, pred, sample_weight=WEIGHT))


if __name__ == "__main__":
    (cpu,) = tf.config.list_physical_devices("CPU")
    tf.config.set_logical_device_configuration(cpu, [tf.config.LogicalDeviceConfiguration()] * 2)
    mirrored = tf.distribute.MirroredStrategy(["CPU:0", "CPU:1"])
    for name in ("multiclass", "several outputs"):
        check_metrics(mirrored, name)
    check_gradient(mirrored)
    check_keras(mirrored)
    print("agree")
