"""linear_cross_entropy across many chunks: every gradient, every transform, and what is kept for backward."""

import math
import re

import jax
import numpy as np
import pytest
import torch
import torch.nn.functional as F
from torch.utils.checkpoint import checkpoint

from conformance.frameworks import TensorFlow, Torch, TorchBlocks, assert_close, use_small_chunks
from lossmith import losses

RNG = np.random.default_rng(0)
LAYER = [RNG.normal(size=shape) for shape in [(2, 7, 3), (11, 3), (11,)]]  # hidden, kernel, bias
LABELS = np.where(np.arange(14) % 5 == 2, -100, RNG.integers(0, 11, 14)).reshape(2, 7)
UPSTREAM = RNG.uniform(1, 2, (2, 7))


@pytest.fixture(autouse=True)
def _small_chunks(monkeypatch):
    use_small_chunks(monkeypatch)


def ours(hidden, kernel, bias, **options):
    return losses.linear_cross_entropy(hidden, kernel, LABELS, bias=bias, ignore_index=-100, **options)


def unfused(hidden, kernel, bias, **options):
    return F.cross_entropy(F.linear(hidden, kernel, bias).mT, torch.tensor(LABELS), **options)


def gradients(xp, function, layer, upstream):
    return [
        xp.gradient(lambda x, at=at: function(*layer[:at], x, *layer[at + 1 :]), layer[at], upstream)
        for at in range(3)
    ]


def assert_matches_unfused(xp, function, **options):
    layer, exact = [xp.array(x) for x in LAYER], [torch.tensor(x) for x in LAYER]
    assert_close(function(*layer), unfused(*exact, **options))
    if xp.differentiates:
        upstream = UPSTREAM if options.get("reduction") == "none" else 3.0
        expected = gradients(Torch(), lambda *x: unfused(*x, **options), exact, upstream)
        for result, wanted in zip(gradients(xp, function, layer, upstream), expected, strict=True):
            assert_close(result, wanted)


@pytest.mark.parametrize("options", [{}, {"reduction": "none", "label_smoothing": 0.1}], ids=["mean", "none"])
def test_every_gradient(xp, options):
    assert_matches_unfused(xp, lambda *layer: ours(*layer, **options), **options)


def test_compiled(traced):
    assert_matches_unfused(traced, traced.compile(ours))


@pytest.mark.tensorflow
@pytest.mark.parametrize("xla", [False, True], ids=["graph", "xla"])
def test_tensorflow_unknown_rows(device, xla):
    import tensorflow as tf

    specs = [tf.TensorSpec([None, None, 3]), tf.TensorSpec([11, 3]), tf.TensorSpec([11])]
    assert_matches_unfused(TensorFlow(device), tf.function(ours, input_signature=specs, jit_compile=xla))


def test_nan_in_an_ignored_row_reaches_no_gradient(autodiff):
    hidden, kernel, bias = map(autodiff.array, LAYER)
    spoilt = autodiff.array(np.where(LABELS[..., None] < 0, math.nan, LAYER[0]))
    assert_close(*(autodiff.gradient(lambda x, h=h: ours(h, x, bias), kernel) for h in (spoilt, hidden)))


@pytest.mark.parametrize("framework", [Torch, TorchBlocks])
def test_torch_backward_in_its_other_forms(monkeypatch, framework):
    framework().prepare(monkeypatch)
    layer = [torch.tensor(x, requires_grad=True) for x in LAYER]
    assert torch.autograd.gradcheck(ours, layer, check_forward_ad=True, fast_mode=True)
    assert torch.autograd.gradgradcheck(ours, layer, fast_mode=True)
    expected = torch.autograd.grad(unfused(*layer), layer)
    loss = ours(*layer)
    for found in [
        [x / 2 for x in torch.autograd.grad(2 * loss, layer, retain_graph=True)],
        torch.autograd.grad(loss, layer),
        torch.autograd.grad(checkpoint(ours, *layer, use_reentrant=False), layer),
        torch.func.grad(ours, (0, 1, 2))(*layer),
    ]:
        for result, wanted in zip(found, expected, strict=True):
            assert_close(result, wanted, "float64")


@pytest.mark.parametrize("framework", [Torch, TorchBlocks])
def test_torch_saves_no_logits(monkeypatch, framework):
    framework().prepare(monkeypatch)
    shapes = []
    with torch.autograd.graph.saved_tensors_hooks(lambda x: shapes.append(x.shape) or x, lambda x: x):
        ours(*(torch.tensor(x, requires_grad=True) for x in LAYER), reduction="none")
    assert shapes
    assert not any(len(shape) == 2 and shape[1] == 11 for shape in shapes)


def test_the_jax_program_holds_one_chunk_of_logits():
    program = jax.jit(jax.grad(ours, (0, 1, 2))).lower(*LAYER).as_text()
    shapes = [list(map(int, shape.split("x"))) for shape in re.findall(r"tensor<([\dx]+)xf32>", program)]
    assert max(math.prod(shape) for shape in shapes if 11 in shape) == 4 * 11


@pytest.mark.parametrize(
    ("kernel", "options", "message"),
    [
        (LAYER[1].T, {}, "transposing"),
        (LAYER[1][:1], {}, "at most one class"),
        (LAYER[1], {"bias": [0.0]}, "bias has shape"),
        (LAYER[1], {"class_weight": [1, 2, 3]}, "class_weight has shape"),
        (LAYER[1], {"weight": np.ones(7)}, "weight has shape"),
        (LAYER[1], {"ignore_index": None}, "Label -100"),
    ],
)
def test_bad_input(kernel, options, message):
    with pytest.raises(ValueError, match=message):
        losses.linear_cross_entropy(LAYER[0], kernel, LABELS, **{"ignore_index": -100} | options)
