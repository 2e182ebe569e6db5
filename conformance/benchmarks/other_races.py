"""The losses against optax, Keras and scikit-learn."""

import time
from functools import partial

import numpy as np
import sklearn.metrics as sk

from conformance.benchmarks.measure import Race
from conformance.catalog import draw
from lossmith import losses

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


_LINEAR = "linear CE, 4096x256 into 32000"


def _layer():
    rng = np.random.default_rng(0)
    hidden, kernel = (rng.standard_normal((n, 256), np.float32) for n in (4096, 32000))
    return hidden, kernel / 16, rng.integers(0, 32000, 4096)


def linear_in_jax(device):
    import jax
    import optax

    inputs = jax.device_put(_layer(), jax.devices(device)[0])

    def step(loss, wrap):
        run = wrap(jax.value_and_grad(loss, (0, 1)))
        return lambda: jax.block_until_ready(jax.tree.leaves(run(*inputs)))

    def unfused(hidden, kernel, labels):
        return optax.losses.softmax_cross_entropy_with_integer_labels(hidden @ kernel.T, labels).mean()

    for mode, wrap in [("jit", jax.jit), ("eager", lambda f: f)]:
        yield Race(
            f"{_LINEAR}, {mode}",
            {"core": step(losses.linear_cross_entropy, wrap)},
            {"unfused optax": step(unfused, wrap)},
        )


def linear_in_tensorflow(device):
    import tensorflow as tf

    *layer, labels = map(tf.constant, _layer())

    def step(loss, wrap):
        def run(layer, labels):
            with tf.GradientTape() as tape:
                tape.watch(layer)
                value = loss(*layer, labels)
            return value, *tape.gradient(value, layer)

        return partial(wrap(run), layer, labels)

    def unfused(hidden, kernel, labels):
        logits = tf.matmul(hidden, kernel, transpose_b=True)
        return tf.reduce_mean(tf.nn.sparse_softmax_cross_entropy_with_logits(labels, logits))

    for mode, wrap in [
        ("eager", lambda f: f),
        ("tf.function", tf.function),
        ("XLA", partial(tf.function, jit_compile=True)),
    ]:
        yield Race(
            f"{_LINEAR}, {mode}",
            {"core": step(losses.linear_cross_entropy, wrap)},
            {"unfused tf.nn": step(unfused, wrap)},
        )


def ctc_in_jax(device):
    import jax
    import optax

    rng = np.random.default_rng(0)
    arrays = rng.standard_normal((16, 1000, 32), np.float32), rng.integers(1, 32, (16, 100))
    inputs = jax.device_put(arrays, jax.devices(device)[0])

    def step(loss):
        start = time.perf_counter()
        compiled = jax.jit(jax.value_and_grad(loss)).lower(*inputs).compile()
        return time.perf_counter() - start, lambda: jax.block_until_ready(compiled(*inputs))

    def peer(logits, labels):
        return optax.losses.ctc_loss(logits, np.zeros((16, 1000)), labels, np.zeros((16, 100))).mean()

    (seconds, ours), (their_seconds, theirs) = step(losses.ctc), step(peer)
    name = f"CTC, 16x1000 frames, 32 classes (compiles in {seconds:.1f} s, optax in {their_seconds:.1f} s)"
    yield Race(name, {"core": ours}, {"optax": theirs}, tolerance=1e-2)  # the float32 sums reach thousands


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
