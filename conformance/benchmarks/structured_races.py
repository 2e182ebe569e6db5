"""Linear cross-entropy and CTC, in JAX and TensorFlow."""

from functools import partial

import numpy as np

from conformance.benchmarks.measure import Race
from lossmith import losses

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
        compiled = jax.jit(jax.value_and_grad(loss))
        return lambda: jax.block_until_ready(compiled(*inputs))

    def peer(logits, labels):
        return optax.losses.ctc_loss(logits, np.zeros((16, 1000)), labels, np.zeros((16, 100))).mean()

    name, tolerance = "CTC, 16x1000 frames, 32 classes", 1e-2  # the float32 sums reach thousands
    yield Race(name, {"core": step(losses.ctc)}, {"optax": step(peer)}, tolerance)
