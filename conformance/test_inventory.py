"""Every loss that a host has, found by introspection, has a drop-in with the same signature."""

import inspect
import re

import keras
import pytest
import torch
from keras._tf_keras.keras import losses as tf_keras_losses  # tf.keras.losses, also without TensorFlow

import lossmith.keras
import lossmith.torch
from conformance.keras_table import ROWS

LEFT_OUT = {"AdaptiveLogSoftmaxWithLoss"}  # a model layer


def public(module):
    return [name for name in dir(module) if not name.startswith("_")]


def parameters(function):
    return [(p.name, p.default, p.kind) for p in inspect.signature(function).parameters.values()]


TORCH_MODULES = [name for name in public(torch.nn) if "Loss" in name and name not in LEFT_OUT]
TORCH_FUNCTIONS = sorted(
    {name for name in public(torch.nn.functional) if name.endswith("_loss")}
    | {
        called
        for name in TORCH_MODULES
        for called in re.findall(r"\bF\.(\w+)\(", inspect.getsource(getattr(torch.nn, name).forward))
    }
)


@pytest.mark.parametrize("name", TORCH_MODULES)
def test_torch_modules(name):
    mine, theirs = getattr(lossmith.torch, name), getattr(torch.nn, name)
    assert name in lossmith.torch.__all__
    assert parameters(mine.__init__) == parameters(theirs.__init__)
    assert parameters(mine.forward) == parameters(theirs.forward)
    assert mine.forward.__module__.startswith("lossmith")


@pytest.mark.parametrize("name", TORCH_FUNCTIONS)
def test_torch_functions(name):
    mine = getattr(lossmith.torch.functional, name)
    assert parameters(mine) == parameters(getattr(torch.nn.functional, name))
    assert mine.__module__.startswith("lossmith")


@pytest.mark.parametrize("name", sorted({*public(keras.losses), *public(tf_keras_losses)}))
def test_keras_losses(name):
    mine, theirs = (
        getattr(lossmith.keras.losses, name),
        getattr(keras.losses, name, None) or getattr(tf_keras_losses, name),
    )
    assert name in lossmith.keras.losses.__all__
    assert parameters(mine) == parameters(theirs)
    assert mine is not theirs or name in ("Loss", "Reduction", "serialize", "deserialize")


@pytest.mark.parametrize("name", ["L1", "L2", "L1L2", "l1", "l2", "l1_l2"])
def test_keras_regularizers(name):
    assert parameters(getattr(lossmith.keras.regularizers, name)) == parameters(
        getattr(keras.regularizers, name)
    )


def test_every_keras_class_has_a_row():
    assert {row.name for row in ROWS} == {name for name in public(keras.losses) if name[0].isupper()} - {
        "Loss"
    }
