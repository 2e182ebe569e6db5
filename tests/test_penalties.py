import collections
import dataclasses

import jax
import numpy as np
import pytest
import torch

from conformance.frameworks import assert_close, dtype_name
from lossmith import penalties

Pair = collections.namedtuple("Pair", "kernel bias")
Layer = dataclasses.make_dataclass("Layer", ["kernel", "bias"])

NESTS = {
    "list": lambda kernel, bias: [kernel, bias],
    "nested": lambda kernel, bias: {"layers": [{"kernel": kernel, "skip": None}], "head": (bias,)},
    "generator": lambda kernel, bias: (x for x in (kernel, bias)),
    "values": lambda kernel, bias: {"a": kernel, "b": bias}.values(),
    "named tuple": Pair,
    "dataclass": Layer,
}


@pytest.mark.parametrize("nest", NESTS)
def test_any_nest(xp, nest):
    def params():
        return NESTS[nest](xp.array([[1.0, -2.0]]), xp.array(3.0))

    assert xp.owns(penalties.l1(params()))
    assert_close(penalties.l1(params()), 6)
    assert_close(penalties.l2(params()), 14)
    assert_close(penalties.elastic_net(params(), l1=0.5, l2=0.25), 6.5)


def test_gradients(autodiff):
    x = autodiff.array([-2.0, 0.0, 3.0])
    assert_close(autodiff.gradient(penalties.l1, x), [-1, 0, 1])
    assert_close(autodiff.gradient(penalties.l2, x), [-4, 0, 6])
    assert_close(autodiff.gradient(lambda x: penalties.elastic_net(x, l1=2, l2=0.5), x), [-4, 0, 5])


def test_half_precision_does_not_overflow(autodiff):
    result = penalties.l2([autodiff.array([300.0], "float16"), autodiff.array([4.0], "bfloat16")])
    assert dtype_name(result) == "float32"
    assert_close(result, 90016)


def test_torch_parameters():
    model = torch.nn.Sequential(torch.nn.Linear(100, 50), torch.nn.Linear(50, 2))
    penalties.l2(model.parameters()).backward()
    for parameter in model.parameters():
        assert_close(parameter.grad, 2 * parameter)
    torch.compiler.reset()
    compiled = torch.compile(lambda: penalties.l2(model.parameters()), fullgraph=True, backend="aot_eager")
    assert_close(compiled(), sum(p.square().sum() for p in model.parameters()))
    listed = torch.nn.ParameterList([torch.ones(3)])
    assert_close(penalties.l1([listed, torch.nn.ParameterDict({"w": torch.ones(2)})]), 5)


def test_a_pytree_leaves_out_its_static_fields():
    module = dataclasses.make_dataclass("Module", ["kernel", "width"])
    jax.tree_util.register_dataclass(module, data_fields=["kernel"], meta_fields=["width"])
    assert_close(jax.jit(penalties.l2)(module(jax.numpy.array([1.0, 2.0]), 64)), 5)


def test_a_setting_beside_arrays_is_not_a_parameter(xp):
    with pytest.raises(TypeError, match="found int"):
        penalties.l2(Layer(xp.array([1.0, 2.0]), 64))


@pytest.mark.keras_reference
def test_keras_and_tensorflow_variables():
    import keras
    import tensorflow as tf

    variables = [keras.Variable([1.0, -2.0]), tf.Variable([3.0])]
    with tf.GradientTape() as tape:
        penalty = penalties.l2(variables)
    assert_close(penalty, 14)
    assert_close(np.concatenate(tape.gradient(penalty, variables)), [2, -4, 6])


def test_no_parameters_cost_nothing():
    assert penalties.l2([]) == penalties.l1({}) == 0


def test_mistakes_are_named():
    model = torch.nn.Sequential(torch.nn.Linear(2, 2))
    spent = model.parameters()
    penalties.l1(spent)
    with pytest.raises(ValueError, match="one use"):
        penalties.l2(spent)
    for wrong in (model, model.named_parameters()):
        with pytest.raises(TypeError, match=r"model\.parameters"):
            penalties.l2(wrong)
    with pytest.raises(ValueError, match="l1"):
        penalties.elastic_net([1.0], l1=-1)
