"""Inputs as people bring them, and inputs that must be refused."""

import math
import subprocess
import sys
from functools import partial

import numpy as np
import pandas as pd
import pytest
import torch

from conformance.frameworks import assert_close, dtype_name, to_numpy
from lossmith import losses, metrics

LOGITS, LABELS = [[2.0, 0.0, 0.0], [0.0, 1.0, 0.0], [0.0, 0.0, 0.0]], [0, 2, 1]
ROW_LOSSES = np.log([1 + 2 / math.e**2, 2 + math.e, 3])
softmax_ce = losses.softmax_cross_entropy

LABEL_FORMS = {
    "list": LABELS,
    "tuple": tuple(LABELS),
    "floats": [0.0, 2.0, 1.0],
    "column": np.array(LABELS)[:, None],
    "reversed view": np.array(LABELS[::-1])[::-1],
    "big-endian": np.array(LABELS, ">i4"),
    **{
        dtype: np.array(LABELS, dtype)
        for dtype in ("uint8", "int16", "uint32", "uint64", "float16", "object")
    },
    "series": pd.Series(LABELS, index=[9, 3, 5]),
    "nullable series": pd.Series(LABELS, dtype="Int64"),
    "categorical series": pd.Series(LABELS, dtype="category"),
    "frame": pd.DataFrame({"label": LABELS}),
    "one-hot": np.eye(3, dtype=int)[LABELS],
    "dummies": pd.get_dummies(pd.Series(LABELS)),
    "nullable dummies": pd.get_dummies(pd.Series(LABELS)).astype("boolean"),
}


@pytest.mark.parametrize("form", LABEL_FORMS)
def test_host_labels_beside_any_array(xp, form):
    loss = softmax_ce(xp.array(LOGITS), LABEL_FORMS[form])
    assert xp.owns(loss)
    assert_close(loss, ROW_LOSSES.mean())
    assert_close(metrics.accuracy(xp.array(LOGITS), LABEL_FORMS[form], num_classes=3), 1 / 3)


def test_host_predictions_beside_any_array(xp):
    loss = softmax_ce(pd.DataFrame(LOGITS), xp.array(LABELS))
    assert xp.owns(loss)
    assert_close(loss, ROW_LOSSES.mean())


def test_missing_values_can_be_masked(xp):
    target = pd.Series([1, None, 0], dtype="boolean")
    assert_close(losses.mse(xp.array([3.0, 0.0, 0.0]), target, mask=target.notna()), 2)
    assert_close(metrics.accuracy(xp.array([0.9, 0.9, 0.9]), target, mask=target.notna()), 0.5)


def test_result_dtype(xp):
    with xp.wide():
        single, double, integers = (xp.array([1, 2], dtype) for dtype in ("float32", "float64", "int64"))
        for pred, target, options, dtype in [
            (integers, integers, {}, "float32"),
            (single, [0.1, 0.2], {"weight": np.ones(2)}, "float32"),
            (single, double, {}, "float64"),
            (double, integers, {}, "float64"),
            (single, single, {"normalizer": np.float64(2)}, "float32"),
        ]:
            assert dtype_name(losses.huber(pred, target, delta=np.float64(1), **options)) == dtype


def test_a_frameworks_float32_outranks_numpys_float64(autodiff):
    assert dtype_name(losses.mse(autodiff.array([1.0]), np.array([0.1]))) == "float32"


def test_large_host_integers_do_not_wrap(xp):
    assert_close(losses.mae(xp.array([0.0]), np.array([2**40])), 2**40)
    if xp.raises_on_bad_values:
        with pytest.raises(ValueError, match="outside 0 to 2"):
            softmax_ce(xp.array(LOGITS), np.array([0, 1, 2**32]))


def test_ignore_index_does_not_wrap_into_bytes(xp):
    logits = xp.array(np.zeros((1, 200)))
    assert_close(softmax_ce(logits, xp.array([156], "uint8"), ignore_index=-100), math.log(200))


@pytest.mark.parametrize("dtype", ["uint8", "float32"])
def test_binary_ignore_index(xp, dtype):
    target = xp.array([1, 255, 0], dtype)
    assert_close(
        losses.sigmoid_cross_entropy(xp.array([0, math.nan, 0]), target, ignore_index=255), math.log(2)
    )
    assert_close(losses.binary_cross_entropy(xp.array([0.5, 7, 0.5]), target, ignore_index=255), math.log(2))
    assert_close(metrics.accuracy(xp.array([0.9, 7, 0.9]), target, ignore_index=255), 0.5)


@pytest.mark.parametrize(
    ("weight", "expected"),
    [([1, 3], 27 / 8), ([[1], [3]], 27 / 8), ([[1, 3]], 23 / 8), ([[1, 0], [0, 3]], 13 / 4), (2.5, 11 / 4)],
)
def test_weights_align_with_the_leading_axes(xp, weight, expected):
    assert_close(losses.mae(xp.array([[1.0, 2.0], [4.0, 4.0]]), np.zeros((2, 2)), weight=weight), expected)


def test_scalar_pos_weight(xp):
    assert_close(losses.sigmoid_cross_entropy(xp.array([0.0, 0.0]), [1, 0], pos_weight=3), 2 * math.log(2))


@pytest.mark.parametrize(
    ("function", "pred", "target", "error", "message"),
    [
        (losses.mse, [1.0, 2.0], [1.0], ValueError, r"\(2,\).*\(1,\)"),
        (losses.mse, [1.0, 2.0], 1.0, ValueError, r"\(2,\).*\(\)"),
        (losses.mse, [[1.0, 2.0]], [1.0, 2.0], ValueError, r"\(1, 2\).*\(2,\)"),
        (losses.mse, [1.0], ["cat"], TypeError, "real numbers"),
        (losses.mse, [1.0], pd.Series(["cat"]), TypeError, "real numbers"),
        (losses.mse, [1.0], [1j], TypeError, "real numbers"),
        (losses.mse, [1.0], np.ma.array([1.0], mask=True), TypeError, "mask="),
        (
            partial(losses.mse, weight=[1, 2, 3]),
            LOGITS[:2],
            LOGITS[:2],
            ValueError,
            r"weight.*\(3,\).*\(2, 3\)",
        ),
        (partial(softmax_ce, mask=LOGITS), LOGITS, LABELS, ValueError, r"mask.*\(3, 3\).*\(3,\)"),
        (partial(losses.mse, reduction="average"), [1.0], [1.0], ValueError, "reduction must be"),
        (partial(losses.mse, reduction="sum", normalizer=2), [1.0], [1.0], ValueError, "normalizer"),
        (partial(losses.mse, normalizer=[1, 2]), [1.0], [1.0], ValueError, "one number"),
        (partial(losses.mse, sample_weight=[1]), [1.0], [1.0], TypeError, "sample_weight"),
        (partial(losses.huber, delta=0), [1.0], [1.0], ValueError, "delta"),
        (softmax_ce, LOGITS, [0, 1], ValueError, r"\(3, 3\).*\(2,\)"),
        (partial(softmax_ce, axis=2), LOGITS, LABELS, ValueError, "axis=2"),
        (partial(softmax_ce, class_weight=[1, 2]), LOGITS, LABELS, ValueError, "class_weight"),
        (partial(softmax_ce, class_weight={0: 1}), LOGITS, LABELS, TypeError, "dict"),
        (partial(softmax_ce, label_smoothing=1.5), LOGITS, LABELS, ValueError, "label_smoothing"),
        (partial(softmax_ce, ignore_index=0), LOGITS, np.eye(3), ValueError, "mask="),
        (partial(losses.multiclass_hinge, rivals="all"), LOGITS, LABELS, ValueError, "rivals"),
        (metrics.accuracy, LOGITS, LABELS, ValueError, "num_classes="),
        (partial(metrics.accuracy, num_classes=4), LOGITS, LABELS, ValueError, "num_classes=4"),
        (partial(metrics.accuracy, num_labels=4), LOGITS, LOGITS, ValueError, "num_labels=4"),
        (partial(metrics.accuracy, num_classes=3), [0, 1], LABELS, ValueError, r"\(2,\).*\(3,\)"),
        (partial(metrics.accuracy, num_classes=3, num_labels=3), LOGITS, LABELS, ValueError, "not both"),
        (partial(metrics.f1, num_classes=3), LOGITS, LABELS, ValueError, "average="),
        (partial(metrics.f1, average="macro"), [1], [1], ValueError, "num_classes="),
        (partial(metrics.confusion_matrix, num_classes=10**6), [1], [1], ValueError, "limited"),
    ],
)
def test_refused(xp, function, pred, target, error, message):
    with pytest.raises(error, match=message):
        function(xp.array(pred), target)


def test_half_precision_labels_are_refused_where_they_may_be_rounded():
    with pytest.raises(TypeError, match="integers"):
        softmax_ce(torch.zeros(1, 1000), torch.tensor([516.0]).bfloat16())


multiclass_accuracy = partial(metrics.accuracy, num_classes=2)
BAD_VALUES = [
    (softmax_ce, [[1.0, 2.0]], [-1], "Label -1"),
    (softmax_ce, [[1.0, 2.0]], [0.5], "whole numbers"),
    (softmax_ce, [[1.0, 2.0]], [math.nan], "whole numbers"),
    (softmax_ce, [[1.0, 2.0]], [[0.0, 2.0]], "target of 2"),
    (partial(softmax_ce, class_weight=[1, 2], label_smoothing=0.1), [[1.0, 2.0]], [2], "Label 2"),
    (losses.cross_entropy, [[0.5, -2.0]], [0], "softmax_cross_entropy"),
    (losses.binary_cross_entropy, [0.5], [-1], "target of -1"),
    (losses.multiclass_hinge, [[1.0, 2.0]], [[0.5, 0.5]], "one-hot"),
    (metrics.f1, [2.5], [1], "from_logits=True"),
    (metrics.f1, [0.5], [2], "neither 0 nor 1"),
    (metrics.mcc, [0.5], [0.3], "whole numbers"),
    (partial(metrics.mcc, from_logits=True), [math.nan], [1], "NaN"),
    (partial(metrics.recall, weight=[-1.0]), [1], [1], "weight of -1"),
    (multiclass_accuracy, [[0.5, math.nan]], [0], "NaN"),
    (multiclass_accuracy, [[0.5, 0.1]], [[0.0, 0.0]], "names no class"),
    (partial(metrics.accuracy, num_classes=3), [[0, 1, 0]], [[1, 0, 0]], "labels or one-hot"),
    (multiclass_accuracy, [2], [0], "Predicted label 2"),
    (partial(metrics.f1, num_classes=2, average="macro"), [0], [2], "Label 2"),
    (partial(metrics.mcc, num_classes=2), [0], [2], "Label 2"),
]


@pytest.mark.parametrize(("function", "pred", "target", "message"), BAD_VALUES)
def test_bad_values_are_loud(xp, function, pred, target, message):
    pred, target = xp.array(pred), xp.array(target)
    if xp.raises_on_bad_values:
        with pytest.raises(ValueError, match=message):
            function(pred, target)
    if xp.compiles:
        assert np.isnan(to_numpy(xp.compile(lambda x: function(x, target))(pred)))


def test_two_frameworks_are_refused():
    import jax.numpy as jnp

    with pytest.raises(TypeError, match="PyTorch and JAX"):
        losses.mse(torch.zeros(2), jnp.zeros(2))


def test_importing_and_using_lossmith_loads_no_framework():
    program = """
import sys, lossmith
lossmith.losses.mse([1.0], [2.0]), lossmith.metrics.f1([1], [1]), lossmith.penalties.l2({"w": [1.0]})
loaded = {"torch", "jax", "tensorflow", "keras", "pandas", "scipy", "sklearn"} & set(sys.modules)
assert not loaded, loaded
"""
    subprocess.run([sys.executable, "-c", program], check=True)


@pytest.mark.parametrize("framework", ["torch", "keras"])
def test_a_missing_extra_is_named(framework):
    program = f"import sys; sys.modules['{framework}'] = None; import lossmith.{framework}"
    run = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert f"lossmith[{framework}]" in run.stderr
