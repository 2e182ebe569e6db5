"""lossmith.keras, and the core, against the live keras.losses on the backend that KERAS_BACKEND names."""

import itertools
from functools import partial

import keras
import numpy as np
import pytest
from keras.src.backend.common import get_keras_mask, set_keras_mask

import lossmith.keras
from conformance.frameworks import FRAMEWORKS, assert_close, dtype_name, to_numpy
from conformance.keras_table import IGNORE, LOGITS, ROWS, SMOOTH

ours = lossmith.keras.losses
SHAPES = [(5,), (6, 5), (3, 4, 5)]
REDUCTIONS = ["sum_over_batch_size", "mean_with_sample_weight", "sum", "none"]
ALIASES = ["mean", None]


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


def at_each_rank(rows, shapes):
    """A row of a fixed rank takes the place of rank 3, which every backend runs."""
    cases = [(row, shape) for row in rows for shape in ([(6, 4, 5)] if row.rank else shapes)]
    return pytest.mark.parametrize(
        ("row", "shape"), cases, ids=[f"{row}-rank{len(shape)}" for row, shape in cases]
    )


@at_each_rank(ROWS, SHAPES)
def test_classes(host, row, shape):
    target, pred = map(host.array, row.inputs(shape))
    weight, mask = weights_and_masks(row.samples(shape))
    column = weight.reshape(-1)[: shape[0]].reshape((-1,) + (1,) * (weight.ndim - 1))
    settings = [
        *itertools.product(itertools.product([None, weight], [None, mask]), REDUCTIONS),
        *itertools.product([(weight, mask)], ALIASES),
        *itertools.product([(2.5, None), (column, None)], REDUCTIONS[:2]),
    ]
    for (weight, mask), reduction in settings:
        pair = both_classes(row.name, reduction=reduction, **row.options)
        compare(host, *(called(loss, target, weight, mask) for loss in pair), pred)


@pytest.mark.parametrize("row", ROWS, ids=str)
def test_functions(host, row):
    target, pred = map(host.array, row.inputs((3, 4, 5)))
    pair = [partial(getattr(module, row.function), **row.options) for module in (ours, keras.losses)]
    compare(host, *(called(function, target) for function in pair), pred)
    mine, theirs = (get_keras_mask(function(target, pred)) for function in pair)
    assert mine is theirs is None or np.array_equal(to_numpy(mine), to_numpy(theirs))


@pytest.mark.parametrize(
    ("dtype", "given"),
    [
        *((None, given) for given in ("float16", "bfloat16", "float64")),
        ("float64", "float32"),
        ("float64", "float64"),
        ("mixed_float16", "float16"),
        ("bfloat16", "float32"),
    ],
)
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


@at_each_rank([row for row in ROWS if row.core], SHAPES[:3:2])
def test_core_gives_the_same_numbers(host, xp, row, shape):
    target, pred = row.inputs(shape)
    weight, mask = weights_and_masks(row.samples(shape))
    theirs = getattr(keras.losses, row.name)(reduction="mean_with_sample_weight", **row.options)
    # Keras takes rank 1 for a single loss, which it weights and then does not reduce.
    for options in ({}, {"weight": weight, "mask": mask} if len(shape) > 1 else {"mask": mask}):
        expected = called(theirs, host.array(target), **options)
        core = partial(row.core, target=xp.array(target), **options)
        assert_close(core(xp.array(pred)), expected(host.array(pred)))
        if xp.differentiates:
            assert_close(xp.gradient(core, xp.array(pred)), host.gradient(expected, host.array(pred)))


@pytest.mark.parametrize("row", ROWS, ids=str)
def test_configs(row):
    mine, theirs = both_classes(row.name, reduction="sum", name="named", **row.options)
    assert mine.get_config() == theirs.get_config()
    restored = keras.losses.deserialize(keras.losses.serialize(mine))
    assert type(restored) is type(mine)
    assert restored.get_config() == mine.get_config()


EDGES = {
    "BCE clips": ("BinaryCrossentropy", {}, [[1.0, 0.0, 1.0, 1.0]], [[0.0, 1.0, 1.5, 0.5]]),
    "BCE column": ("BinaryCrossentropy", {}, [1, 0], [[0.3], [0.6]]),
    "BCE axis": ("BinaryCrossentropy", {"axis": 0}, [[1, 0, 1]] * 2, [[0.3, 0.6, 0.1]] * 2),
    "zero logits": ("BinaryCrossentropy", LOGITS, [[1.0, 0.0]], [[0.0, 0.0]]),
    "CE clips": ("CategoricalCrossentropy", {}, [[1.0, 0.0]] * 2, [[0.0, 1.0], [0.2, 0.2]]),
    "CE axis": (
        "CategoricalCrossentropy",
        {"axis": 0} | SMOOTH,
        [[1, 0, 1], [0, 1, 0]],
        [[0.2, 0.3, 0.9]] * 2,
    ),
    "sparse CE clips first": ("SparseCategoricalCrossentropy", {}, [0, 0], [[2.0, 6.0], [0.1, 0.3]]),
    "column of float labels": ("SparseCategoricalCrossentropy", LOGITS, [[1.0], [0.0]], [[1.0, 2.0]] * 2),
    "all ignored": ("SparseCategoricalCrossentropy", IGNORE, [-1], [[0.3, 0.7]]),
    "MSE column": ("MeanSquaredError", {}, [1.0, 3.0], [[1.0], [4.0]]),
    "MSE broadcast": ("MeanSquaredError", {}, [[1.0], [3.0]], [[1.0, 2.0], [4.0, 6.0]]),
    "exact fit": ("MeanAbsoluteError", {}, [[1.0, 2.0]], [[1.0, 3.0]]),
    "short vector": ("CosineSimilarity", {}, [[3.0, 4.0]], [[3e-9, 1e-9]]),
    "zero vector": ("CosineSimilarity", {}, [[3.0, 4.0]], [[0.0, 0.0]]),
    "rival floored at 0": ("CategoricalHinge", {}, [[1, 0, 0]], [[-1.0, -3.0, -3.0]]),
    "on the margin": ("CategoricalHinge", {}, [[1, 0, 0]], [[2.0, 1.0, 0.5]]),
    "on the binary margin": ("Hinge", {}, [[1, 0]], [[1.0, -1.0]]),
    "0 beside -1": ("Hinge", {}, [[0, -1, 1]], [[0.5, 0.5, 0.5]]),
    "percent of 0": ("MeanAbsolutePercentageError", {}, [[0.0], [-2.0]], [[1.0], [1.0]]),
    "rate of 0": ("Poisson", {}, [[1.0, 0.0]], [[0.0, 0.0]]),
    "KL clips": ("KLDivergence", {}, [[0.5, 0.5], [0.0, 1.0]], [[0.0, 1.0], [0.5, 1.5]]),
    "binary focal uses logits": ("BinaryFocalCrossentropy", LOGITS, [[1.0, 0.0]], [[-50.0, 0.0]]),
    "binary focal clips": ("BinaryFocalCrossentropy", {}, [[1.0, 1.0]], [[0.0, 1.0]]),
    "focal clips": ("CategoricalFocalCrossentropy", LOGITS, [[1.0, 0.0]] * 2, [[0.0, 50.0], [1.0, 0.0]]),
    "focal axis": ("SparseCategoricalFocalCrossentropy", {"axis": 0}, [0, 1, 1], [[0.2, 0.3, 0.9]] * 2),
    "one Dice target a row": ("Dice", {}, [[1], [0]], [[0.9, 0.8, 0.7], [0.1, 0.2, 0.3]]),
    "one Tversky target a row": ("Tversky", {}, [[1], [0]], [[0.9, 0.8, 0.7], [0.1, 0.2, 0.3]]),
    "one cosine target a row": ("CosineSimilarity", {}, [[1], [2]], [[0.9, 0.8, 0.7], [0.1, 0.2, 0.3]]),
    "one focal target a row": ("CategoricalFocalCrossentropy", {}, [[1], [0]], [[0.6, 0.4], [0.1, 0.9]]),
    "one prediction a row": ("Huber", {}, [[0.9, 0.8, 3.0], [0.1, 0.2, 0.3]], [[1.0], [0.0]]),
    "cosine over two axes": (
        "CosineSimilarity",
        {"axis": [1, 2]},
        [[[1, 2], [3, 0]]],
        [[[0.5, 1.0], [2.0, 3.0]]],
    ),
    "alpha a label": (
        "BinaryFocalCrossentropy",
        {"apply_class_balancing": True, "alpha": np.float32([0.1, 0.9]), "gamma": np.float32([0, 3])},
        [[1, 0]],
        [[0.3, 0.6]],
    ),
    "alpha a sample": (
        "CategoricalFocalCrossentropy",
        {"alpha": np.float32([[1], [0]])},
        [[0, 1]] * 2,
        [[0.6, 0.4], [0.1, 0.9]],
    ),
    "empty regions": ("Dice", {}, [[0.0, 0.0]], [[0.0, 0.0]]),
    "Dice column": ("Dice", {}, [1.0, 0.0], [[0.3], [0.6]]),
    "empty CTC target": ("CTC", {}, [[0, 0], [1, 1]], [[[0.3, 0.1], [0.0, 1.0], [1.0, 2.0]]] * 2),
    "circle without partners": ("Circle", {}, [0, 0, 1], [[1.0, 0.0], [0.6, 0.8], [0.8, 0.6]]),
    "circle with its diagonal": ("Circle", {"remove_diagonal": False}, [[0], [1]], [[0.6, 0.0], [0.6, 0.7]]),
}


@pytest.mark.keras_reference
@pytest.mark.parametrize("edge", EDGES)
@pytest.mark.parametrize("reduction", ["sum_over_batch_size", "none"])
def test_edges(host, edge, reduction):
    name, options, target, pred = EDGES[edge]
    pair = both_classes(name, reduction=reduction, **options)
    compare(host, *(called(loss, host.array(target)) for loss in pair), host.array(pred))


@pytest.mark.keras_reference
@pytest.mark.parametrize("edge", [name for name in EDGES if name.endswith("a row")])
def test_broadcasts_with_an_unknown_batch_size(host, edge):
    import tensorflow as tf

    name, _, *arrays = EDGES[edge]
    inputs = [host.array(x, "float32") for x in arrays]
    specs = [tf.TensorSpec([None, x.shape[1]]) for x in inputs]
    assert_close(
        *(tf.function(lambda y, x, f=f: f(y, x), input_signature=specs)(*inputs) for f in both_classes(name))
    )


@pytest.mark.keras_reference
@pytest.mark.parametrize(
    ("function", "option"),
    [
        ("binary_focal_crossentropy", "gamma"),
        ("tversky", "alpha"),
        ("binary_crossentropy", "label_smoothing"),
        ("categorical_crossentropy", "label_smoothing"),
        ("categorical_focal_crossentropy", "label_smoothing"),
    ],
)
def test_an_option_may_be_a_variable(host, function, option):
    import tensorflow as tf

    inputs, variable = (host.array([[0.0, 1.0]]), host.array([[0.3, 0.7]])), keras.Variable(0.1)
    graph = tf.function(lambda: getattr(ours, function)(*inputs, **{option: variable}))
    for value in (0.1, 0.4):
        variable.assign(value)
        assert_close(graph(), getattr(keras.losses, function)(*inputs, **{option: value}))


@pytest.mark.keras_reference
@pytest.mark.parametrize("mask", [None, [True, False]])
@pytest.mark.parametrize(
    ("name", "activation", "target"),
    [
        ("BinaryCrossentropy", "sigmoid", [[1.0, 0.0]] * 2),
        ("BinaryFocalCrossentropy", "sigmoid", [[1.0, 0.0]] * 2),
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


def test_circle_against_references(host):
    row = next(row for row in ROWS if row.name == "Circle")
    (labels, embeddings), (others, references) = (map(host.array, row.inputs((n, 5))) for n in (6, 9))
    pair = [
        partial(module.circle, labels, ref_labels=others, ref_embeddings=references, **row.options)
        for module in (ours, keras.losses)
    ]
    compare(host, *pair, embeddings)


@pytest.mark.parametrize("dtype", ["float32", "float16"])
@pytest.mark.parametrize(
    ("name", "options"),
    [("L1", {"l1": 0.3}), ("L2", {}), ("L1L2", {"l1": 0.3, "l2": 2}), ("L1L2", {"l2": 2})],
)
def test_regularizers(host, name, options, dtype):
    mine, theirs = (getattr(module.regularizers, name)(**options) for module in (lossmith.keras, keras))
    compare(host, mine, theirs, host.array([[1.0, -2.0], [0.5, 3.0]], dtype), dtype)
    assert mine.get_config() == theirs.get_config()
    assert_close(mine(keras.Variable([1.0, -2.0])), theirs(keras.Variable([1.0, -2.0])))


@pytest.mark.parametrize(
    "identifier", ["mse", "kl_divergence", "Dice", {"class_name": "Huber", "config": {"delta": 3.0}}]
)
def test_get_finds_the_drop_ins(identifier):
    mine, theirs = ours.get(identifier), keras.losses.get(identifier)
    if isinstance(theirs, keras.losses.Loss):
        assert type(mine) is getattr(ours, type(theirs).__name__)
        assert mine.get_config() == theirs.get_config()
    else:
        assert mine is getattr(ours, theirs.__name__)


@pytest.mark.keras_reference
@pytest.mark.parametrize("row", ROWS, ids=str)
def test_a_variable_as_the_prediction(host, row):
    import tensorflow as tf

    target, pred = map(host.array, row.inputs((6, 5)))
    mine, theirs = both_classes(row.name, **row.options)
    for variable in (tf.Variable(pred), keras.Variable(pred)):
        assert_close(mine(target, variable), theirs(target, pred))


def test_ignore_class_as_a_float():
    pair = both_classes("SparseCategoricalCrossentropy", ignore_class=-1.0)
    assert_close(*(loss(np.float32([1, -1]), np.float32([[0.3, 0.7]] * 2)) for loss in pair))
