"""lossmith.keras.metrics, on the backend that KERAS_BACKEND names, against scikit-learn."""

import json

import keras
import numpy as np
import pytest
import sklearn.metrics as sk

import lossmith.keras
from conformance.frameworks import assert_close
from conformance.metric_catalog import (
    METRICS,
    TASKS,
    assert_all_match,
    one_of_each,
    real,
    seeded,
    weights_and_mask,
)
from lossmith import detection, metrics

ours = lossmith.keras.metrics
_NO_SINGLE_ARRAY = {"RocCurve", "PrecisionRecallCurve", "CalibrationCurve", "BestThreshold"}


def in_keras(task):
    rows = [row for row in one_of_each(task) if hasattr(ours, row.stream.__name__)]

    def few_bins(row):
        return {} if row.metric.fixed_size else {"bins": 512}  # enough to keep the coarse scores apart

    return rows, [
        getattr(ours, row.stream.__name__)(str(row).replace(" ", "_"), **row.options, **few_bins(row))
        for row in rows
    ]


def passing_through(shape, *layers):
    """A model whose prediction is its input, and which `fit` cannot change."""
    scale = keras.layers.Dense(shape[-1], use_bias=False, kernel_initializer="identity")
    return keras.Sequential([keras.Input(shape), *layers, scale])


def frozen():
    return keras.optimizers.SGD(0.0)


def test_every_metric_that_fits_a_graph_is_there():
    assert {row.stream.__name__ for row in METRICS} - set(ours.__all__) == _NO_SINGLE_ARRAY | {"Spearman"}


@pytest.mark.parametrize("task", TASKS)
def test_alone_and_from_a_config(task):
    (rows, objects), (pred, target), (weight, _) = in_keras(task), seeded(task, 60, 1), weights_and_mask(60)
    configs = json.dumps([keras.metrics.serialize(metric) for metric in objects])
    results = {}
    for row, config in zip(rows, json.loads(configs), strict=True):
        metric = keras.metrics.deserialize(config)
        for part in (slice(5), None, slice(20), slice(20, None)):
            if part is None:
                metric.reset_state()
            else:
                metric.update_state(*[x[part] for x in (target, pred, weight) if x is not None])
        results[str(row)] = metric.result()
    assert_all_match(results, rows, pred, target, weight)


@pytest.mark.parametrize("task", ["multiclass", "several outputs"])
def test_in_fit_with_weights_and_uneven_batches(task):
    (rows, objects), (pred, target), (weight, _) = in_keras(task), seeded(task, 60, 1), weights_and_mask(60)
    model = passing_through((4,))
    model.compile(frozen(), lambda y_true, y_pred: y_pred[:, 0], weighted_metrics=objects)
    history = model.fit(pred, target, sample_weight=weight, batch_size=37, epochs=2, verbose=0).history
    assert_all_match(
        {str(row): history[str(row).replace(" ", "_")][-1] for row in rows}, rows, pred, target, weight
    )


def padded():
    (pred, target), mask = seeded("multiclass", 60, 1), weights_and_mask(60)[1]
    return (pred * mask[:, None]).reshape(12, 5, 4), target.reshape(12, 5), pred[mask], target[mask]


def test_masks_reach_metrics_and_the_callback():
    x, y, pred, target = padded()
    model = passing_through((5, 4), keras.layers.Masking())
    epoch_loss = ours.MeanLoss("cross_entropy", name="exact")
    model.compile(
        frozen(),
        lossmith.keras.losses.SparseCategoricalCrossentropy(),
        metrics=[ours.MCC(num_classes=4), epoch_loss],
    )
    callback = ours.ValidationMetrics({"auc": metrics.RocAuc(num_classes=4)}, (x, y), batch_size=6)
    history = model.fit(x, y, batch_size=6, validation_data=(x, y), callbacks=[callback], verbose=0).history
    for prefix in ("", "val_"):
        assert_close(history[f"{prefix}mcc"], [sk.matthews_corrcoef(target, pred.argmax(1))])
        assert_close(history[f"{prefix}exact"], [sk.log_loss(target, pred)])
    assert_close(history["val_auc"], [sk.roc_auc_score(target, pred, multi_class="ovr")])


def test_early_stopping_the_callback_and_saving(tmp_path):
    (pred, target), model = real("binary"), passing_through((1,))
    pred, weight, auc = pred[:200, None], weights_and_mask(200)[0], ours.RocAuc()
    target = target[:200]
    epoch_loss = ours.MeanLoss("binary_cross_entropy", pos_weight=np.array([2.0]))
    model.compile(frozen(), "mse", metrics=[auc, ours.BrierScore(), ours.F1(threshold=0.3), epoch_loss])
    exact = ours.ValidationMetrics(
        {"exact": metrics.RocAuc(), "best": metrics.BestThreshold(), "table": metrics.ClassificationReport()},
        (pred, target, weight),
        batch_size=200,
    )
    stops = [keras.callbacks.EarlyStopping(name, patience=1) for name in ("roc_auc", "brier_score")]
    stops.append(keras.callbacks.EarlyStopping("val_exact", patience=1, mode="max"))
    history = model.fit(
        pred, target, batch_size=200, epochs=9, shuffle=False, callbacks=[exact, *stops], verbose=0
    ).history
    assert [stop.monitor_op for stop in stops] == [keras.ops.greater, keras.ops.less, keras.ops.greater]
    assert_close(history["val_exact"], [sk.roc_auc_score(target, pred, sample_weight=weight)] * 2)
    assert {"val_best_threshold", "val_best_value", "val_table_classes_1_f1"} < history.keys()
    assert abs(history["roc_auc"][0] - sk.roc_auc_score(target, pred)) <= float(auc.error_bound()) + 1e-6

    model.save(tmp_path / "model.keras")
    logs = keras.saving.load_model(tmp_path / "model.keras").evaluate(
        pred, target, batch_size=200, return_dict=True, verbose=0
    )
    assert_close(logs["f1"], sk.f1_score(target, pred > 0.3))
    assert_close(
        logs["binary_cross_entropy"],
        sk.log_loss(target, pred, sample_weight=1 + target, normalize=False) / 200,
    )


def test_counts_pass_2_to_the_24_in_half_precision():
    metric = ours.Sum(dtype="float16")
    for value in (2**24, 1):
        metric.update_state([value])
    assert float(metric.result()) == 2**24 + 1


def test_a_loss_and_a_metric_of_one_name_are_saved_apart():
    for name in ("Dice", "CosineSimilarity"):
        for kind in (getattr(ours, name), getattr(lossmith.keras.losses, name)):
            assert (
                type(keras.saving.deserialize_keras_object(keras.saving.serialize_keras_object(kind())))
                is kind
            )


def test_what_cannot_work_is_refused():
    with pytest.raises(ValueError, match="ValidationMetrics"):
        ours.RocAuc(bins=None)
    with pytest.raises(TypeError, match="generator"):
        ours.ValidationMetrics({"auc": metrics.RocAuc()}, iter([]))


def test_the_callback_picks_one_of_several_outputs():
    (pred, target), x = seeded("binary", 60, 1), keras.Input((1,))
    callback = ours.ValidationMetrics(
        {"auc": metrics.RocAuc()}, (pred[:, None], {"up": target, "down": target}), output="down"
    )
    callback.set_model(keras.Model(x, {"up": x * 2, "down": -x}))
    callback.on_epoch_end(0, logs := {})
    assert_close(logs["val_auc"], sk.roc_auc_score(target, -pred))


def test_the_callback_scores_a_detector():
    boxes = np.array([[[0, 0, 10, 10], [20, 20, 30, 30]], [[0, 0, 10, 7], [0, 0, 0, 0]]], np.float32)
    x = {"boxes": boxes, "scores": np.array([[0.9, 0.8], [0.7, 0]]), "labels": np.array([[0, 0], [0, -1]])}
    y = {"boxes": boxes[[0, 0]], "labels": np.array([[0, -1], [0, -1]])}
    inputs = {key: keras.Input(value.shape[1:], name=key) for key, value in x.items()}
    metric = detection.MeanAveragePrecision(ignore_index=-1)
    callback = ours.ValidationMetrics({"box": metric}, (x, y), batch_size=1)
    callback.set_model(keras.Model(inputs, {key: value * 1 for key, value in inputs.items()}))
    callback.on_epoch_end(0, logs := {})
    assert_close([logs["val_box_AP50"], logs["val_box_AP75"]], [(51 + 50 * 2 / 3) / 101, 51 / 101])
