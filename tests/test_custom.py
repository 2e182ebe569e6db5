"""Losses of one's own, through lossmith.custom, and the wrapper and lookup that take any loss."""

import math

import array_api_strict
import numpy as np
import pytest
import torch

import lossmith.torch
from conformance.frameworks import Torch, TorchBlocks, assert_close, to_numpy
from lossmith import custom, losses

RNG = np.random.default_rng(0)
PRED, TARGET = RNG.uniform(0.5, 2, (2, 6, 5))
WEIGHT, MASK = np.arange(1.0, 7.0), np.arange(6) % 3 != 1


def gamma_deviance(pred, target, **options):
    """Not finite at 0, which is what masked items become."""
    return custom.elementwise(pred, target, **options).reduce(lambda xp, p, t: xp.log(p / t) + t / p - 1)


def stated_gamma_deviance(pred, target, **options):
    def formula(xp, p, t):
        return xp.log(p / t) + t / p - 1, lambda: (p - t) / xp.square(p)

    return custom.elementwise(pred, target, **options).reduce(formula)


@pytest.mark.filterwarnings("ignore::RuntimeWarning:array_api_strict")
@pytest.mark.parametrize("loss", [gamma_deviance, stated_gamma_deviance])
def test_weights_masks_and_reductions_come_free(xp, loss):
    factor = (WEIGHT * MASK)[:, None]
    values = factor * (np.log(PRED / TARGET) + TARGET / PRED - 1)
    pred, target = (xp.array(np.where(MASK[:, None], x, math.nan)) for x in (PRED, TARGET))

    def mean(x, **options):
        return loss(x, target, weight=WEIGHT, mask=MASK, **options)

    assert_close(mean(pred, reduction="none"), values)
    assert_close(mean(pred, normalizer=4), values.sum() / 4)
    for function in [mean, xp.compile(mean)] if xp.compiles else [mean]:
        assert_close(function(pred), values.sum() / (5 * factor.sum()))
        if xp.differentiates:
            assert_close(xp.gradient(function, pred), factor * (PRED - TARGET) / PRED**2 / (5 * factor.sum()))


@pytest.mark.parametrize("keepdims", [False, True])
def test_along_an_axis(xp, keepdims):
    def chebyshev(xp, pred, target):
        return xp.max(xp.abs(pred - target), axis=0, keepdims=keepdims)

    batch = custom.vectorwise(
        xp.array(PRED), TARGET.astype(np.float32), 0, weight=WEIGHT[:5], reduction="none"
    )
    assert_close(batch.reduce(chebyshev), WEIGHT[:5] * np.abs(PRED - TARGET).max(0))


def test_labels_and_ignore_index(xp):
    def shortfall(xp, scores, label):
        return xp.max(scores, axis=1, keepdims=True) - xp.take_along_axis(scores, label, axis=1)

    batch = custom.classwise(xp.array([[1.0, 3.0], [5.0, 0.0], [0.0, 9.0]]), [0, 0, -100], -1, -100)
    assert_close(batch.reduce(shortfall), 1)


@pytest.mark.parametrize(
    "formula", [lambda xp, p, t: xp.sum(p - t), lambda xp, p, t: xp.sum(p - t, axis=1, keepdims=True)]
)
def test_a_formula_must_keep_its_items(xp, formula):
    with pytest.raises(ValueError, match="one loss per element"):
        custom.elementwise(xp.array(PRED), TARGET).reduce(formula)


def test_large_inputs_take_the_fast_path():
    pred = torch.rand(1300, 1300).add(0.5).requires_grad_()
    assert "OnePass" in gamma_deviance(pred, torch.ones(1300, 1300)).grad_fn.name()


@pytest.mark.parametrize("tracked", [False, True])
def test_a_captured_parameter_gets_its_gradient(monkeypatch, tracked):
    TorchBlocks().prepare(monkeypatch)
    scale, pred = torch.nn.Parameter(torch.tensor(2.0)), torch.tensor(PRED, requires_grad=tracked)
    custom.elementwise(pred, TARGET).reduce(lambda xp, p, t: scale * xp.abs(p - t)).backward()
    assert_close(scale.grad, np.abs(PRED - TARGET).mean())


def test_a_parameter_is_shielded_from_masked_items(autodiff):
    def loss(scale):
        batch = custom.elementwise(autodiff.array(PRED), TARGET, mask=MASK)
        return batch.reduce(lambda xp, p, t, scale: scale * xp.log(p), scale)

    assert_close(autodiff.gradient(loss, autodiff.array([1.0] * 5)), np.log(PRED[MASK]).mean(0) / 5)


def test_blocks_never_change_a_result(xp):
    """These formulas capture an array, or look across items."""
    pred, target, columns = xp.array(PRED.T), xp.array(TARGET.T), xp.array(WEIGHT)
    batch = custom.elementwise(pred, target)
    assert_close(batch.reduce(lambda xp, p, t: columns * (p - t)), (WEIGHT * (PRED - TARGET).T).mean())
    assert_close(batch.reduce(lambda xp, p, t: p / xp.mean(t)), PRED.mean() / TARGET.mean())


def test_flat_data_does_not_hide_a_look_across_items(xp):
    def berhu(xp, pred, target):
        error = xp.abs(pred - target)
        knee = 0.2 * xp.max(error)
        return xp.where(error <= knee, error, (error**2 + knee**2) / (2 * knee))

    pred = np.r_[0, np.ones(30), 40]
    assert_close(custom.elementwise(xp.array(pred), [0] * 32).reduce(berhu), (30 + (1600 + 64) / 16) / 32)


def test_a_captured_matrix(xp):
    batch, matrix = custom.elementwise(xp.array(PRED), xp.array(TARGET)), xp.array(PRED[:5])
    assert_close(batch.reduce(lambda xp, p, t: (p - t) @ matrix), ((PRED - TARGET) @ PRED[:5]).mean())


def test_a_flat_loss_has_gradient_zero(monkeypatch):
    TorchBlocks().prepare(monkeypatch)
    gradient = Torch().gradient(
        lambda x: custom.elementwise(x, TARGET).reduce(lambda xp, p, t: p > t), torch.tensor(PRED)
    )
    assert not gradient.any()


UNARY = """abs acos asin asinh atan atanh ceil cos cosh exp expm1 floor isfinite isinf isnan log log10 log1p log2
negative ones_like reciprocal round sign sin sinh sqrt square tan tanh zeros_like matrix_transpose"""
BINARY = """add atan2 divide equal greater greater_equal less less_equal logaddexp maximum minimum multiply
not_equal pow subtract"""
ALONG_AN_AXIS = "argmax argmin argsort cumulative_sum max mean min prod sort std sum var"


def test_the_namespace_follows_the_standard(xp):
    namespace, values = custom.elementwise(xp.array(PRED), TARGET).xp, [PRED / 2.5, TARGET / 2.5]
    calls = [
        *((name, 1, {}) for name in UNARY.split()),
        *((name, 2, {}) for name in BINARY.split()),
        *((name, 1, {"axis": axis}) for name in ALONG_AN_AXIS.split() for axis in (0, -1)),
    ]
    for name, arity, options in calls:
        expected = getattr(array_api_strict, name)(*map(array_api_strict.asarray, values[:arity]), **options)
        assert_close(getattr(namespace, name)(*map(xp.array, values[:arity]), **options), expected)


def test_maximum_has_one_gradient_everywhere(autodiff):
    x = autodiff.array([0.0, 1.0])
    xp, zeros = custom.elementwise(x, x).xp, autodiff.array([0.0, 0.0])
    for function, expected in [
        (lambda x: xp.maximum(x, 0.0), [0, 1]),
        (lambda x: xp.minimum(1, x), [1, 0]),
        (lambda x: xp.maximum(x, zeros), [0.5, 1]),
        (lambda x: xp.logaddexp(x, zeros), [0.5, 1 / (1 + math.exp(-1))]),
    ]:
        assert_close(autodiff.gradient(function, x), expected)


def test_the_torch_wrapper_owns_its_tensors():
    module = lossmith.torch.WrappedLoss("info_nce", temperature=torch.nn.Parameter(torch.tensor(0.5)))
    queries, keys = torch.tensor(PRED), torch.tensor(TARGET)
    module(queries, keys, mask=MASK).backward()
    step = [losses.info_nce(PRED[MASK], TARGET[MASK], temperature=0.5 + h) for h in (1e-5, -1e-5)]
    assert_close(module.temperature.grad, (step[0] - step[1]) / 2e-5)

    module = lossmith.torch.WrappedLoss(
        losses.softmax_cross_entropy, class_weight=torch.ones(5), reduction="sum"
    )
    module.load_state_dict({"class_weight": torch.full((5,), 2.0)})
    assert module.double().class_weight.dtype == torch.float64
    labels = torch.arange(6) % 5
    assert_close(
        module(queries, labels), 2 * torch.nn.functional.cross_entropy(queries, labels, reduction="sum")
    )
    assert_close(lossmith.torch.WrappedLoss(gamma_deviance)(queries, queries), 0)


def test_get():
    assert losses.get("mse") is losses.get(" MSE") is losses.mse
    assert to_numpy(losses.get("huber", delta=2, reduction="none")([3.0], [0.0])).tolist() == [4]
    with pytest.raises(TypeError, match=r"no option 'beta'.*delta"):
        losses.get("huber", beta=2)
    with pytest.raises(TypeError, match="name of a loss"):
        losses.get(None)


@pytest.mark.parametrize(
    ("name", "hint"),
    [
        ("hubber", "mean 'huber'"),
        ("MSELoss", "mean 'mse'"),
        ("mean_squared_error", "mean 'mse'"),
        ("BCEWithLogitsLoss", "mean 'sigmoid_cross_entropy'"),
        ("CrossEntropyLoss", "'softmax_cross_entropy'"),
        ("binary_crossentropy", "mean 'binary_cross_entropy'"),
        ("focal", "'sigmoid_focal' or 'softmax_focal'"),
        ("", "The losses are .*mse"),
    ],
)
def test_a_wrong_name_gets_the_nearest_right_ones(name, hint):
    with pytest.raises(ValueError, match=hint):
        losses.get(name)
