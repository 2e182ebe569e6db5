"""lossmith.keras, and the core, against the live keras.losses on the backend that KERAS_BACKEND names."""

import inspect
import itertools
import subprocess
import sys
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial

import keras
import numpy as np
import pytest
from keras.src.backend.common import get_keras_mask, set_keras_mask

import lossmith.keras
from conformance.catalog import draw
from conformance.frameworks import FRAMEWORKS, assert_close, dtype_name, to_numpy
from lossmith import losses

ours = lossmith.keras.losses
SHAPES = [(5,), (6, 5), (3, 4, 5), (2, 3, 2, 5)]
REDUCTIONS = ["sum_over_batch_size", "mean", "mean_with_sample_weight", "sum", "none", None]


@dataclass(frozen=True)
class Row:
    name: str
    function: str
    pred: str
    target: str
    core: Callable | None  # gives the same mean
    options: dict = field(default_factory=dict)

    def __str__(self):
        return "-".join([self.name, *self.options])

    def inputs(self, shape):
        rng = np.random.default_rng(0)
        target = draw(self.target, shape, rng)
        if "ignore_class" in self.options and target.ndim:
            target.flat[2::4] = self.options["ignore_class"]
        return target, draw(self.pred, shape, rng)


def _negative_cosine(pred, target, **options):
    return losses.cosine_distance(pred, target, **options) - 1


def _renormalised(probs, target, **options):
    """Keras divides by the sum, which shows in the gradient even where that sum is 1."""
    return losses.cross_entropy(probs / sum(probs[..., c : c + 1] for c in range(5)), target, **options)


_BINARY = partial(Row, "BinaryCrossentropy", "binary_crossentropy")
_DENSE = partial(Row, "CategoricalCrossentropy", "categorical_crossentropy")
_SPARSE = partial(Row, "SparseCategoricalCrossentropy", "sparse_categorical_crossentropy")
_LOGITS, _SMOOTH, _IGNORE = {"from_logits": True}, {"label_smoothing": 0.2}, {"ignore_class": -1}

ROWS = [
    Row("MeanSquaredError", "mean_squared_error", "real", "real", losses.mse),
    Row("MeanAbsoluteError", "mean_absolute_error", "real", "real", losses.mae),
    Row("Huber", "huber", "real", "real", partial(losses.huber, delta=1.7), {"delta": 1.7}),
    Row("LogCosh", "log_cosh", "real", "real", losses.log_cosh),
    Row("CosineSimilarity", "cosine_similarity", "real", "real", _negative_cosine),
    Row("CategoricalHinge", "categorical_hinge", "real", "one-hot", None),
    Row(
        "CategoricalHinge",
        "categorical_hinge",
        "probability",
        "one-hot",
        partial(losses.multiclass_hinge, rivals="max"),
    ),
    _BINARY("probability", "binary", losses.binary_cross_entropy),
    _BINARY("probability", "probability", partial(losses.binary_cross_entropy, **_SMOOTH), _SMOOTH),
    _BINARY("real", "binary", partial(losses.sigmoid_cross_entropy, **_SMOOTH), _LOGITS | _SMOOTH),
    _DENSE("distribution", "one-hot", _renormalised),
    _DENSE("probability", "distribution", None, _SMOOTH),
    _DENSE("real", "distribution", partial(losses.softmax_cross_entropy, **_SMOOTH), _LOGITS | _SMOOTH),
    _SPARSE("distribution", "label", _renormalised),
    _SPARSE("probability", "label", None, _SMOOTH | _IGNORE),
    _SPARSE("real", "label", losses.softmax_cross_entropy, _LOGITS),
    _SPARSE(
        "real",
        "label",
        partial(losses.softmax_cross_entropy, ignore_index=-1, **_SMOOTH),
        _LOGITS | _SMOOTH | _IGNORE,
    ),
]


@pytest.fixture
def host(device):
    return FRAMEWORKS[keras.backend.backend()](device)


def called(loss, target, weight=None, mask=None):
    def call(pred):
        pred = pred * 1  # a new tensor, so that no mask stays behind on the input
        if mask is not None:
            set_keras_mask(pred, keras.ops.convert_to_tensor(mask))
        return loss(target, pred) if weight is None else loss(target, pred, sample_weight=weight)

    return call


def compare(host, mine, theirs, pred, dtype="float32"):
    result, expected = mine(pred), theirs(pred)
    assert dtype_name(result) == dtype_name(expected)
    assert_close(result, expected, dtype)
    upstream = np.random.default_rng(1).uniform(1, 2, tuple(expected.shape))
    assert_close(host.gradient(mine, pred, upstream), host.gradient(theirs, pred, upstream), dtype)


def both_classes(name, /, **options):
    return [getattr(module, name)(**options) for module in (ours, keras.losses)]


def weights_and_masks(samples):
    weight = np.asarray(np.random.default_rng(2).uniform(0.5, 2, samples), np.float32)
    mask = np.arange(weight.size).reshape(samples) % 3 != 1
    return weight, mask


@pytest.mark.parametrize("shape", SHAPES, ids=lambda shape: f"rank{len(shape)}")
@pytest.mark.parametrize("row", ROWS, ids=str)
def test_classes(host, row, shape):
    target, pred = map(host.array, row.inputs(shape))
    weight, mask = weights_and_masks(shape[:-1])
    column = weight.reshape(-1)[: shape[0]].reshape((-1,) + (1,) * (len(shape) - 2))
    settings = [(None, None), (weight, None), (None, mask), (weight, mask), (2.5, None), (column, None)]
    for (weight, mask), reduction in itertools.product(settings, REDUCTIONS):
        pair = both_classes(row.name, reduction=reduction, **row.options)
        compare(host, *(called(loss, target, weight, mask) for loss in pair), pred)


@pytest.mark.parametrize("row", ROWS, ids=str)
def test_functions(host, row):
    target, pred = map(host.array, row.inputs((3, 4, 5)))
    pair = [partial(getattr(module, row.function), **row.options) for module in (ours, keras.losses)]
    compare(host, *(called(function, target) for function in pair), pred)
    mine, theirs = (get_keras_mask(function(target, pred)) for function in pair)
    assert mine is theirs is None or np.array_equal(to_numpy(mine), to_numpy(theirs))


@pytest.mark.parametrize("given", ["float16", "bfloat16", "float32", "float64"])
@pytest.mark.parametrize("dtype", [None, "float64", "mixed_float16", "bfloat16"])
@pytest.mark.parametrize("row", ROWS, ids=str)
def test_dtypes(host, row, dtype, given):
    """Keras in that dtype gives the result's dtype. In float32 or wider it gives the values."""
    with host.wide():
        target, pred = row.inputs((6, 5))
        target, pred = host.array(target), host.array(pred, given)
        mine, theirs = both_classes(row.name, dtype=dtype, **row.options)
        exact = getattr(keras.losses, row.name)(
            dtype="float64" if dtype == "float64" else None, **row.options
        )
        result = mine(target, pred)
        assert dtype_name(result) == theirs.dtype
        # Keras passes constants through float32 even when it computes in float64.
        assert_close(result, exact(target, pred), "float32" if dtype == "float64" else theirs.dtype)
        gradients = (host.gradient(partial(loss, target), pred) for loss in (mine, exact))
        assert_close(*gradients, "float32" if given == "float64" else given)


@pytest.mark.parametrize("shape", SHAPES, ids=lambda shape: f"rank{len(shape)}")
@pytest.mark.parametrize("row", [row for row in ROWS if row.core], ids=str)
def test_core_gives_the_same_numbers(host, xp, row, shape):
    target, pred = row.inputs(shape)
    weight, mask = weights_and_masks(shape[:-1])
    theirs = getattr(keras.losses, row.name)(reduction="mean_with_sample_weight", **row.options)
    # Keras takes rank 1 for a single loss, which it weights and then does not reduce.
    for options in ({}, {"weight": weight, "mask": mask} if len(shape) > 1 else {"mask": mask}):
        expected = called(theirs, host.array(target), **options)
        core = partial(row.core, target=xp.array(target), **options)
        assert_close(core(xp.array(pred)), expected(host.array(pred)))
        if xp.differentiates:
            assert_close(xp.gradient(core, xp.array(pred)), host.gradient(expected, host.array(pred)))


@pytest.mark.parametrize("row", ROWS, ids=str)
def test_signatures_and_configs(row):
    for name in (row.name, row.function):
        mine, theirs = (
            inspect.signature(getattr(module, name)).parameters for module in (ours, keras.losses)
        )
        assert [(p.name, p.default) for p in mine.values()] == [(p.name, p.default) for p in theirs.values()]
    mine, theirs = both_classes(row.name, reduction="sum", name="named", **row.options)
    assert mine.get_config() == theirs.get_config()
    restored = keras.losses.deserialize(keras.losses.serialize(mine))
    assert type(restored) is type(mine)
    assert restored.get_config() == mine.get_config()


@pytest.mark.parametrize("row", ROWS, ids=str)
def test_fit_on_padded_sequences(row):
    tokens = np.array([[1, 2, 3, 0], [4, 1, 0, 0], [2, 2, 3, 4], [3, 0, 0, 0], [1, 4, 0, 0]])
    target, _ = row.inputs((5, 4, 5))
    activation = {"real": None, "probability": "sigmoid", "distribution": "softmax"}[row.pred]
    outcomes = []
    for loss in both_classes(row.name, **row.options):
        keras.utils.set_random_seed(0)
        layers = [keras.layers.Embedding(5, 3, mask_zero=True), keras.layers.Dense(5, activation)]
        if activation == "sigmoid" and "Categorical" in row.name:
            layers.append(keras.layers.Rescaling(0.9))  # or Keras would take its input for a softmax's
        model = keras.Sequential([keras.Input((4,)), *layers])
        model.compile(keras.optimizers.SGD(0.5), loss)
        weight = weights_and_masks((5, 4))[0]
        history = model.fit(tokens, target, sample_weight=weight, batch_size=3, shuffle=False, verbose=0)
        outcomes.append([history.history["loss"], *model.get_weights()])
    for mine, theirs in zip(*outcomes, strict=True):
        assert_close(mine, theirs)


def test_saved_model_loads_in_a_new_process(tmp_path):
    inputs = keras.Input((3,))
    model = keras.Model(inputs, [keras.layers.Dense(2)(inputs), keras.layers.Dense(2)(inputs)])
    model.compile("sgd", [ours.Huber(delta=0.3), ours.log_cosh])
    model.save(tmp_path / "model.keras")
    program = """
import sys, keras, lossmith.keras
huber, log_cosh = keras.saving.load_model(sys.argv[1]).loss
assert type(huber) is lossmith.keras.losses.Huber and huber.get_config()["delta"] == 0.3
assert log_cosh is lossmith.keras.losses.log_cosh
"""
    subprocess.run([sys.executable, "-c", program, tmp_path / "model.keras"], check=True)


EDGES = {
    "BCE clips": ("BinaryCrossentropy", {}, [[1.0, 0.0, 1.0, 1.0]], [[0.0, 1.0, 1.5, 0.5]]),
    "BCE column": ("BinaryCrossentropy", {}, [1, 0], [[0.3], [0.6]]),
    "BCE axis": ("BinaryCrossentropy", {"axis": 0}, [[1, 0, 1]] * 2, [[0.3, 0.6, 0.1]] * 2),
    "zero logits": ("BinaryCrossentropy", _LOGITS, [[1.0, 0.0]], [[0.0, 0.0]]),
    "CE clips": ("CategoricalCrossentropy", {}, [[1.0, 0.0]] * 2, [[0.0, 1.0], [0.2, 0.2]]),
    "CE axis": (
        "CategoricalCrossentropy",
        {"axis": 0} | _SMOOTH,
        [[1, 0, 1], [0, 1, 0]],
        [[0.2, 0.3, 0.9]] * 2,
    ),
    "sparse CE clips first": ("SparseCategoricalCrossentropy", {}, [0, 0], [[2.0, 6.0], [0.1, 0.3]]),
    "column of float labels": ("SparseCategoricalCrossentropy", _LOGITS, [[1.0], [0.0]], [[1.0, 2.0]] * 2),
    "all ignored": ("SparseCategoricalCrossentropy", _IGNORE, [-1], [[0.3, 0.7]]),
    "MSE column": ("MeanSquaredError", {}, [1.0, 3.0], [[1.0], [4.0]]),
    "MSE broadcast": ("MeanSquaredError", {}, [[1.0], [3.0]], [[1.0, 2.0], [4.0, 6.0]]),
    "exact fit": ("MeanAbsoluteError", {}, [[1.0, 2.0]], [[1.0, 3.0]]),
    "short vector": ("CosineSimilarity", {}, [[3.0, 4.0]], [[3e-9, 1e-9]]),
    "zero vector": ("CosineSimilarity", {}, [[3.0, 4.0]], [[0.0, 0.0]]),
    "rival floored at 0": ("CategoricalHinge", {}, [[1, 0, 0]], [[-1.0, -3.0, -3.0]]),
    "on the margin": ("CategoricalHinge", {}, [[1, 0, 0]], [[2.0, 1.0, 0.5]]),
}


@pytest.mark.keras_reference
@pytest.mark.parametrize("edge", EDGES)
@pytest.mark.parametrize("reduction", ["sum_over_batch_size", "none"])
def test_edges(host, edge, reduction):
    name, options, target, pred = EDGES[edge]
    pair = both_classes(name, reduction=reduction, **options)
    compare(host, *(called(loss, host.array(target)) for loss in pair), host.array(pred))


@pytest.mark.keras_reference
@pytest.mark.parametrize("mask", [None, [True, False]])
@pytest.mark.parametrize(
    ("name", "activation", "target"),
    [
        ("BinaryCrossentropy", "sigmoid", [[1.0, 0.0]] * 2),
        ("CategoricalCrossentropy", "softmax", [[1.0, 0.0]] * 2),
        ("SparseCategoricalCrossentropy", "softmax", [0, 0]),
    ],
)
def test_logits_hidden_behind_an_activation(host, name, activation, target, mask):
    import tensorflow as tf

    def through(loss, activate):
        def call(logits):
            probs = activate(logits)
            set_keras_mask(probs, None if mask is None else host.array(mask))
            return loss(host.array(target), probs)

        return call

    pair, logits = both_classes(name), host.array([[0.0, 50.0], [1.0, 2.0]])
    compare(host, *(through(loss, keras.activations.get(activation)) for loss in pair), logits)
    compare(host, *(tf.function(through(loss, getattr(tf.nn, activation))) for loss in pair), logits)


@pytest.mark.parametrize("row", ROWS, ids=str)
def test_numpy_arrays_and_lists(row):
    target, pred = row.inputs((6, 5))
    mine, theirs = both_classes(row.name, **row.options)
    assert_close(mine(target, pred), theirs(target, pred))
    assert_close(mine(target.tolist(), pred.tolist()), theirs(target, pred))
