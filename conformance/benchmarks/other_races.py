"""Against optax, Keras, scikit-learn and torch's metric libraries."""

from functools import partial

import numpy as np
import sklearn.metrics as sk
import torch

from conformance.benchmarks.measure import Race
from conformance.catalog import draw
from lossmith import losses, metrics

SHAPES = [(64, 10), (2048, 2048)]

# name, core loss, kind of target, optax function, Keras class and its arguments
_MAIN_THREE = [
    (
        "softmax CE",
        losses.softmax_cross_entropy,
        "label",
        "softmax_cross_entropy_with_integer_labels",
        ("SparseCategoricalCrossentropy", {"from_logits": True}),
    ),
    (
        "sigmoid CE",
        losses.sigmoid_cross_entropy,
        "binary",
        "sigmoid_binary_cross_entropy",
        ("BinaryCrossentropy", {"from_logits": True}),
    ),
    ("MSE", losses.mse, "real", "squared_error", ("MeanSquaredError", {})),
]


def _inputs(pred, target, shape):
    rng = np.random.default_rng(0)
    arrays = draw(pred, shape, rng), draw(target, shape, rng)
    return [x.astype(np.float32) if x.dtype.kind == "f" else x for x in arrays]


def jax_jit(device):
    import jax
    import optax

    def step(loss, inputs):
        compiled = jax.jit(jax.value_and_grad(loss))
        return lambda: jax.block_until_ready(compiled(*inputs))

    for shape in SHAPES:
        for name, core, target, peer, _ in _MAIN_THREE:
            inputs = jax.device_put(_inputs("real", target, shape), jax.devices(device)[0])
            theirs = step(lambda x, y, peer=peer: getattr(optax.losses, peer)(x, y).mean(), inputs)
            yield Race(f"{name}, {shape[0]}x{shape[1]}", {"core": step(core, inputs)}, {"optax": theirs})


def tensorflow(device, mode):
    import keras
    import tensorflow as tf

    import lossmith.keras

    def step(loss, inputs):
        def value_and_gradient(pred, target):
            with tf.GradientTape() as tape:
                tape.watch(pred)
                value = loss(target, pred)
            return value, tape.gradient(value, pred)

        run = (
            value_and_gradient
            if mode == "eager"
            else tf.function(value_and_gradient, jit_compile=mode == "xla")
        )
        return lambda: [x.numpy() if x.ndim == 0 else x for x in run(*inputs)]

    for shape in SHAPES:
        for name, core, target, _, (host, arguments) in _MAIN_THREE:
            inputs = [tf.constant(x) for x in _inputs("real", target, shape)]
            ours = {
                "core": step(lambda y, x, core=core: core(x, y), inputs),
                "drop-in": step(getattr(lossmith.keras.losses, host)(**arguments), inputs),
            }
            theirs = step(getattr(keras.losses, host)(**arguments), inputs)
            yield Race(f"{name}, {shape[0]}x{shape[1]}", ours, {"keras": theirs})


def _one(function, *arguments, **options):
    return lambda: (function(*arguments, **options),)


def numpy(device):
    for rows in (64, 2_000_000):
        for name, core, peer, pred, target, shape in [
            ("MSE", losses.mse, sk.mean_squared_error, "real", "real", (rows,)),
            ("MAE", losses.mae, sk.mean_absolute_error, "real", "real", (rows,)),
            ("binary CE", losses.binary_cross_entropy, sk.log_loss, "probability", "binary", (rows,)),
            ("CE, 5 classes", losses.cross_entropy, sk.log_loss, "distribution", "label", (rows, 5)),
        ]:
            x, y = _inputs(pred, target, shape)
            yield Race(f"{name}, {rows} rows", {"core": _one(core, x, y)}, {"scikit-learn": _one(peer, y, x)})


def classification(device):
    import torcheval.metrics.functional as torcheval
    import torchmetrics.classification as tm
    from torchmetrics import MetricCollection
    from torchmetrics.functional.classification import multiclass_f1_score

    torch.manual_seed(0)
    chosen, true = torch.randint(10, (2, 5_000_000), device=device)
    macro = {"num_classes": 10, "average": "macro"}
    yield Race(
        "macro F1, 5M labels",
        {"core": _one(metrics.f1, chosen, true, **macro)},
        {
            "torchmetrics": _one(multiclass_f1_score, chosen, true, validate_args=False, **macro),
            "torcheval": _one(torcheval.multiclass_f1_score, chosen, true, **macro),
        },
    )

    five = {
        "accuracy": (metrics.Accuracy, partial(tm.MulticlassAccuracy, average="micro"), {"num_classes": 10}),
        "precision": (metrics.Precision, tm.MulticlassPrecision, macro),
        "recall": (metrics.Recall, tm.MulticlassRecall, macro),
        "f1": (metrics.F1, tm.MulticlassF1Score, macro),
        "mcc": (metrics.MCC, tm.MulticlassMatthewsCorrCoef, {"num_classes": 10}),
    }
    ours = metrics.Tracker(metrics.Collection({name: m(**options) for name, (m, _, options) in five.items()}))
    theirs = MetricCollection({name: m(**options) for name, (_, m, options) in five.items()}).to(device)
    batch = torch.randn(256, 10, device=device), true[:256]
    yield Race(
        "one update of five metrics, 256x10",
        {"core": lambda: ours.update(*batch) or ()},
        {"torchmetrics": lambda: theirs.update(*batch) or ()},
    )
    for name, value in ours.compute().items():  # updates return nothing, so compare what they built
        torch.testing.assert_close(value, theirs.compute()[name], rtol=1e-4, atol=1e-5)
