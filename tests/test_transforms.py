"""Every loss and penalty under every transform of its host, held against its eager result."""

from dataclasses import dataclass
from functools import partial

import jax
import numpy as np
import pytest
import torch
from torch.autograd import forward_ad

from conformance.catalog import LOSSES, ONE_OF_EACH, draw
from conformance.cheap_compiles import CHEAP
from conformance.frameworks import Jax, TensorFlow, Torch, TorchBlocks, assert_close
from lossmith import losses, penalties


@dataclass(frozen=True)
class Subject:
    name: str
    function: object  # of (pred, target, weight, mask)
    inputs: object  # of (samples, seed)

    def __str__(self):
        return self.name

    def arrays(self, xp, samples=6, seed=0, dtype="float32"):
        extras = np.linspace(0.5, 2, samples), np.arange(samples) != 1
        return [xp.data(x, dtype) for x in (*self.inputs(samples, seed), *extras)]


def _weighted(function, options):
    return lambda pred, target, weight, mask: function(pred, target, weight=weight, mask=mask, **options)


def _real_pair(samples, seed):
    return draw("real", (2, samples, 5), np.random.default_rng(seed))


def _padded(samples, seed):
    rng = np.random.default_rng(seed)
    return draw("real", (samples, 5), rng), np.where(
        np.arange(samples) == 2, -100, draw("label", (samples, 5), rng)
    )


DIFFERENTIABLE = [
    *(
        Subject(
            str(row),
            _weighted(row, row.options(5)),
            lambda n, seed, row=row: row.inputs((n, 5), seed),
        )
        for row in LOSSES
    ),
    Subject("ignore_index", _weighted(losses.softmax_cross_entropy, {"ignore_index": -100}), _padded),
    Subject("unweighted", lambda x, y, *_: losses.mse(x, y), _real_pair),
    Subject("normalizer", lambda x, y, weight, _: losses.mse(x, y, normalizer=weight[0]), _real_pair),
    *(
        Subject(penalty.__name__, lambda x, y, *_, penalty=penalty: penalty({"a": x, "b": [y]}), _real_pair)
        for penalty in (penalties.l1, penalties.l2, penalties.elastic_net)
    ),
]
differentiable = pytest.mark.parametrize("subject", DIFFERENTIABLE, ids=str)

# Compiling takes seconds, so it gets each function once, in the form with the most options.
_OTHER_FORMS = {str(row) for row in LOSSES} - {str(row) for row in ONE_OF_EACH}
COMPILED = [subject for subject in DIFFERENTIABLE if subject.name not in _OTHER_FORMS]
each_function = pytest.mark.parametrize("subject", COMPILED, ids=str)


def of_first(function, arrays):
    return lambda x: function(x, *arrays[1:])


def assert_same_under(xp, subject, transformed, samples=6):
    arrays = subject.arrays(xp, samples)
    assert_close(transformed(*arrays), subject.function(*arrays))
    assert_close(*(xp.gradient(of_first(f, arrays), arrays[0]) for f in (transformed, subject.function)))


@each_function
def test_jax_jit(device, subject):
    assert_same_under(Jax(device), subject, jax.jit(subject.function))


@each_function
def test_torch_fullgraph_with_dynamic_shapes(device, subject):
    torch.compiler.reset()
    compiled = torch.compile(subject.function, fullgraph=True, dynamic=True, backend="eager")

    def tracked(pred, *others):  # or the value and the gradient would each trace the same code
        return compiled(pred.requires_grad_(), *others)

    assert_same_under(Torch(device), subject, tracked)
    with torch.compiler.set_stance("fail_on_recompile"):
        assert_same_under(Torch(device), subject, tracked, samples=9)


def test_torch_inductor(device):
    """Inductor builds C++ for each function, so it gets those that use a primitive or a trick of their own."""
    chosen = (
        "ignore_index",
        "sigmoid_cross",
        "cosine_distance",
        "rmse",
        "ctc",
        "sparsemax",
        "ntxent",
    )
    xp, subjects = Torch(device), [subject for subject in COMPILED if subject.name.startswith(chosen)]

    def run(inputs):
        return [subject.function(*arrays) for subject, arrays in zip(subjects, inputs, strict=True)]

    outcomes = []
    for function in (xp.compile(run, backend="inductor"), run):
        inputs = [subject.arrays(xp) for subject in subjects]
        preds = [arrays[0].requires_grad_() for arrays in inputs]
        values = function(inputs)
        outcomes.append([*values, *torch.autograd.grad(values, preds)])
    for compiled, eager in zip(*outcomes, strict=True):
        assert_close(compiled, eager)


@each_function
@pytest.mark.parametrize(
    ("framework", "vmap"), [(TorchBlocks, torch.vmap), (Jax, jax.vmap)], ids=["torch", "jax"]
)
@pytest.mark.parametrize("mapped", [(0, 0, 0, 0), (0, None, None, None), (None, 0, None, None)], ids=str)
def test_vmap(device, monkeypatch, subject, framework, vmap, mapped):
    xp = framework(device)
    xp.prepare(monkeypatch)
    first, other = subject.arrays(xp), subject.arrays(xp, seed=1)
    second = [a if axis is None else b for a, b, axis in zip(first, other, mapped, strict=True)]
    stack = torch.stack if framework is TorchBlocks else jax.numpy.stack
    stacked = [a if axis is None else stack([a, b]) for a, b, axis in zip(first, second, mapped, strict=True)]
    expected = stack([subject.function(*first), subject.function(*second)])
    assert_close(vmap(subject.function, mapped)(*stacked), expected)


@differentiable
def test_torch_derivatives_against_finite_differences(device, monkeypatch, subject):
    """Backward, twice backward, forward mode and their batched forms, with the executor on."""
    xp = TorchBlocks(device)
    xp.prepare(monkeypatch)
    arrays = subject.arrays(xp, 3, dtype="float64")
    function, pred = of_first(subject.function, arrays), arrays[0].requires_grad_()
    if str(subject) == "ciou":  # by its definition, the gradient takes alpha for a constant
        monkeypatch.setattr("lossmith._backends.torch_namespace.Operations.stop_gradient", lambda _, x: x)
    assert torch.autograd.gradcheck(function, pred, check_forward_ad=True, check_batched_grad=True)
    assert torch.autograd.gradgradcheck(function, pred, check_fwd_over_rev=True)


@differentiable
def test_torch_func_and_autocast(device, monkeypatch, subject):
    xp = TorchBlocks(device)
    xp.prepare(monkeypatch)
    arrays = subject.arrays(xp)
    function, pred = of_first(subject.function, arrays), arrays[0]
    value, gradient = function(pred), xp.gradient(function, pred)
    assert_close(torch.func.grad(function)(pred), gradient)
    assert_close(torch.func.jacfwd(function)(pred), gradient)
    with forward_ad.dual_level():
        tangent = forward_ad.unpack_dual(function(forward_ad.make_dual(pred, gradient))).tangent
    assert_close(tangent, gradient.square().sum())
    function = torch.autocast(device, torch.bfloat16)(function)
    assert_close(function(pred), value)
    assert_close(xp.gradient(function, pred), gradient)


@differentiable
def test_torch_never_reads_an_accelerator(subject):
    """A meta tensor has no values, so anything that would synchronise with the host raises."""
    on_cpu = subject.arrays(Torch())
    result = subject.function(*(x.to("meta") for x in on_cpu))
    assert result.is_meta
    assert result.shape == subject.function(*on_cpu).shape


@each_function
def test_jax_forward_mode_and_second_order(device, subject):
    arrays, reference = subject.arrays(Jax(device)), subject.arrays(Torch(), dtype="float64")
    function, pred = of_first(subject.function, arrays), arrays[0]
    exact = of_first(subject.function, reference)
    both = jax.jit(lambda x: (jax.jacfwd(function)(x), jax.hessian(function)(x)), compiler_options=CHEAP)
    first, second = both(pred)
    assert_close(first, torch.func.grad(exact)(reference[0]))
    assert_close(second, torch.autograd.functional.hessian(exact, reference[0]))


@pytest.mark.tensorflow
@pytest.mark.parametrize(
    ("subject", "xla"), [*((x, True) for x in COMPILED), *((x, False) for x in COMPILED[::4])], ids=str
)
def test_tensorflow_unknown_dimensions(device, subject, xla):
    import tensorflow as tf

    xp = TensorFlow(device)
    specs = [tf.TensorSpec([None] * x.ndim, x.dtype) for x in subject.arrays(xp)]
    function = tf.function(subject.function, input_signature=specs, jit_compile=xla)

    def taped(pred, *others):  # or the value and the gradient would each compile a forward pass
        with tf.GradientTape() as tape:
            tape.watch(pred)
            return function(pred, *others)

    for samples in (9,) if xla else (6, 9):  # XLA compiles each size anew
        assert_same_under(xp, subject, taped if xla else function, samples)


@pytest.mark.tensorflow
@pytest.mark.parametrize("xla", [False, True], ids=["graph", "xla"])
@pytest.mark.parametrize(
    ("function", "target"),
    [(losses.mse, (3, 1)), (losses.mse, (2, 3)), (losses.softmax_cross_entropy, (1,)), (losses.mse, (1, 2))],
)
def test_tensorflow_unknown_dimensions_do_not_broadcast(function, target, xla):
    import tensorflow as tf

    specs = [tf.TensorSpec([None, None]), tf.TensorSpec([None] * len(target))]
    graph = tf.function(partial(function, reduction="sum"), input_signature=specs, jit_compile=xla)
    with pytest.raises(tf.errors.InvalidArgumentError):
        graph(tf.zeros((3, 2)), tf.zeros(target))
