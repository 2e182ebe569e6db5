"""The examples that open docs/reductions.md, on every backend."""

import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch

import lossmith.torch
from conformance.frameworks import assert_close, to_numpy
from lossmith import losses, metrics

MSE_TARGET, MSE_PRED = [[1, 2, 3, 4]] * 2, [[4, 5, 6, 7], [3, 4, 5, 6]]
BCE_TARGET, BCE_PRED = [[0, 0, 0, 1]] * 4, [[0.2, 0.1, 0.1, 0.6], [0.2, 0.2, 0.2, 0.4]] * 2
KERAS_MSE = {"sum_over_batch_size": 6.5, "sum": 13, "none": [9, 4]}
KERAS_BCE = {"sum_over_batch_size": 0.3163013, "sum": 1.2652051, "none": [0.2361724, 0.39643016] * 2}
TORCH_MSE = {"mean": 6.5, "sum": 52, "none": [[9] * 4, [4] * 4]}


@pytest.mark.parametrize("reduction", TORCH_MSE)
def test_torch_mse(xp, reduction):
    assert_close(
        losses.mse(xp.array(MSE_PRED), xp.array(MSE_TARGET), reduction=reduction), TORCH_MSE[reduction]
    )
    drop_in = lossmith.torch.MSELoss(reduction=reduction)
    assert_close(drop_in(torch.tensor(MSE_PRED).float(), torch.tensor(MSE_TARGET)), TORCH_MSE[reduction])


@pytest.mark.parametrize(
    ("loss", "pred", "target", "expected"),
    [
        (losses.mse, MSE_PRED, MSE_TARGET, KERAS_MSE),
        (losses.binary_cross_entropy, BCE_PRED, BCE_TARGET, KERAS_BCE),
    ],
)
def test_keras_numbers_from_the_core(xp, loss, pred, target, expected):
    pred, target = xp.array(pred), xp.array(target)
    assert_close(loss(pred, target), expected["sum_over_batch_size"])
    assert_close(loss(pred, target, normalizer=4), expected["sum"])
    assert_close(to_numpy(loss(pred, target, reduction="none")).mean(-1), expected["none"])


@pytest.mark.parametrize(
    "backend", ["numpy", "torch", "jax", pytest.param("tensorflow", marks=pytest.mark.tensorflow)]
)
def test_keras_numbers_from_the_drop_ins(backend):
    program = f"""
import keras, numpy as np
from lossmith.keras.losses import BinaryCrossentropy, MeanSquaredError
for loss, target, pred, expected in [
    (MeanSquaredError, {MSE_TARGET}, {MSE_PRED}, {KERAS_MSE}),
    (BinaryCrossentropy, {BCE_TARGET}, {BCE_PRED}, {KERAS_BCE}),
]:
    for reduction, value in expected.items():
        result = keras.ops.convert_to_numpy(loss(reduction=reduction)(target, pred))
        np.testing.assert_allclose(result, value, rtol=1e-5)
"""
    subprocess.run([sys.executable, "-c", program], env=os.environ | {"KERAS_BACKEND": backend}, check=True)


def test_loss_falls_while_accuracy_stays(xp):
    probs, target = xp.array([0.1, 0.22, 0.49]), xp.array([1, 1, 1])
    values = to_numpy(losses.binary_cross_entropy(probs, target, reduction="none"))
    assert values.round(3).tolist() == [2.303, 1.514, 0.713]
    assert float(metrics.accuracy(probs, target)) == 0
    assert float(metrics.accuracy(xp.array([0.5]), xp.array([0]))) == 1


def test_hinge_and_softmax(xp):
    scores, label = xp.array([3.2, 5.1, -1.7]), xp.array(0)
    assert_close(losses.multiclass_hinge(scores, label), 2.9)
    assert round(float(losses.softmax_cross_entropy(scores, label)), 4) == 2.0404


def test_always_saying_no(xp):
    target, pred = np.arange(100) == 0, np.zeros(100, bool)
    assert_close(metrics.accuracy(xp.array(pred), xp.array(target)), 0.99)
    assert float(metrics.f1(xp.array(pred), xp.array(target))) == 0
    assert float(metrics.mcc(xp.array(pred), xp.array(target))) == 0
    assert float(metrics.mcc(xp.array(~pred), xp.array(~target))) == 0


def test_an_absent_device_is_an_error():
    command = [sys.executable, "-m", "pytest", "--device", "cuda", "--collect-only", Path(__file__)]
    run = subprocess.run(
        command, env=os.environ | {"CUDA_VISIBLE_DEVICES": ""}, capture_output=True, text=True
    )
    assert run.returncode == pytest.ExitCode.USAGE_ERROR
    assert "finds no CUDA device" in run.stderr
