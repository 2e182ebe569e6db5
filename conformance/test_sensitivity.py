"""The suite can fail: a formula that is off by 1%, in its value or in its stated derivative, is caught."""

import functools

import keras
import pytest
import torch

from conformance import test_core_against_torch, test_keras, test_torch_samples
from conformance.catalog import LOSSES
from conformance.frameworks import FRAMEWORKS, Framework, Torch, TorchBlocks
from conformance.keras_table import ROWS
from lossmith.losses import _regression
from lossmith.losses._batch import Batch


def break_formulas(monkeypatch, value=1.0, slope=1.0):
    reduce = Batch.reduce

    def broken(formula):
        @functools.wraps(getattr(formula, "func", formula))  # so that it counts as built in
        def off(xp, *inputs):
            losses, stated = formula(xp, *inputs)

            def scaled():
                found = stated()
                return (slope * found[0], found[1]) if isinstance(found, tuple) else slope * found

            return value * xp.spelled_out(losses), stated and scaled

        return off

    monkeypatch.setattr(
        Batch, "reduce", lambda self, f, *rest, **more: reduce(self, broken(f), *rest, **more)
    )


def check_core(xp, loss):
    test_core_against_torch.check(xp, loss, (6, 5), "float32", None, None, "sum")


@pytest.mark.parametrize("loss", LOSSES, ids=str)
def test_each_core_loss(monkeypatch, loss):
    check_core(Framework(), loss)
    break_formulas(monkeypatch, value=1.01)
    with pytest.raises(AssertionError, match="Not equal to tolerance"):
        check_core(Framework(), loss)


@pytest.mark.parametrize("loss", LOSSES[:8], ids=str)
def test_a_stated_derivative(monkeypatch, loss):
    xp = TorchBlocks()
    xp.prepare(monkeypatch)
    break_formulas(monkeypatch, slope=1.01)
    with pytest.raises(AssertionError, match="Not equal to tolerance"):
        check_core(xp, loss)


def test_one_formula_fails_the_core_and_both_drop_ins(device, monkeypatch):
    def squared_error(xp, pred, target):
        return 1.01 * xp.square(pred - target), None

    op = next(op for op in test_torch_samples.OPS if op.name.endswith("mse_loss"))
    checks = [
        lambda: check_core(Torch(device), LOSSES[0]),
        lambda: test_torch_samples.test_op_db(device, monkeypatch, op, Torch, torch.float32),
        lambda: test_keras.test_functions(FRAMEWORKS[keras.backend.backend()](device), ROWS[0]),
    ]
    for check in checks:
        check()
    monkeypatch.setattr(_regression.squared_error, "__code__", squared_error.__code__)
    for check in checks:
        with pytest.raises(AssertionError, match="Not equal to tolerance"):
            check()
