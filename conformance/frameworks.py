"""What a test needs from a framework: arrays in and out, gradients and compilation."""

import contextlib

import ml_dtypes
import numpy as np


def to_numpy(x):
    """Any framework's array as float64."""
    if hasattr(x, "detach"):
        x = x.detach().cpu().double()
    return np.asarray(x.numpy() if hasattr(x, "numpy") else x).astype(np.float64)


def leaves(nest):
    """The arrays in dicts, lists and tuples."""
    if isinstance(nest, dict | list | tuple):
        return [x for part in (nest.values() if isinstance(nest, dict) else nest) for x in leaves(part)]
    return [nest]


def dtype_name(x):
    return getattr(x.dtype, "name", None) or str(x.dtype).rpartition(".")[2]


# Relative error allowed: a few roundings of the dtype.
TOLERANCE = {"float64": 1e-11, "float32": 1e-5, "float16": 2e-3, "bfloat16": 2e-2}


def assert_close(actual, expected, dtype="float32"):
    """Equal in shape, and in value up to the dtype's tolerance, relative to the largest entry."""
    actual, expected = to_numpy(actual), to_numpy(expected)
    assert actual.shape == expected.shape
    scale = np.abs(expected[np.isfinite(expected)]).max(initial=0)
    np.testing.assert_allclose(actual, expected, rtol=0, atol=TOLERANCE[dtype] * scale)


def use_small_chunks(monkeypatch, rows=4):
    """Makes a linear layer's logits `rows` rows at a time."""
    monkeypatch.setattr("lossmith._backends.terms.LOGITS_PER_CHUNK", 1)
    monkeypatch.setattr("lossmith._backends.terms.LEAST_ROWS_PER_CHUNK", rows)


class Framework:
    """NumPy, and the base of the others."""

    differentiates = False
    compiles = False
    has_half = True

    def __init__(self, device="cpu"):
        self.device = device

    @property
    def raises_on_bad_values(self):
        return self.device == "cpu" or not self.differentiates

    def prepare(self, monkeypatch):
        pass

    def array(self, value, dtype=None):
        """Floats default to float32."""
        array = np.array(value)
        dtype = dtype or ("float32" if array.dtype.kind == "f" else array.dtype)
        return self._wrap(array.astype(ml_dtypes.bfloat16 if dtype == "bfloat16" else dtype))

    def data(self, value, dtype):
        """Floats in `dtype`; labels and masks as they are."""
        return self.array(value, dtype if np.asarray(value).dtype.kind == "f" else None)

    def _wrap(self, array):
        array.flags.writeable = False  # exposes any write to an input
        return array

    def owns(self, x):
        return isinstance(x, np.ndarray | np.generic)

    def wide(self, on=True):
        """A context in which float64 exists."""
        return contextlib.nullcontext()


class NumPyBlocks(Framework):
    """With blocks so small that every test crosses several."""

    def prepare(self, monkeypatch):
        monkeypatch.setattr("lossmith._backends.numpy.BLOCK_SIZE", 7)
        monkeypatch.setattr("lossmith.metrics._sums.PIECE_SIZE", 7)
        monkeypatch.setattr("lossmith.metrics._ranking.SCORES_PER_NUMPY_GROUP", 1)
        use_small_chunks(monkeypatch)


class Strict(Framework):
    has_half = False

    def prepare(self, monkeypatch):
        import array_api_strict

        array_api_strict.set_array_api_strict_flags(boolean_indexing=False, data_dependent_shapes=False)

    def _wrap(self, array):
        import array_api_strict

        return array_api_strict.asarray(array)

    def owns(self, x):
        return type(x).__module__.startswith("array_api_strict")


class Torch(Framework):
    differentiates = True
    compiles = True

    def has_gpu(self):
        import torch

        return torch.cuda.is_available()

    def _wrap(self, array):
        import torch

        if array.dtype == ml_dtypes.bfloat16:
            return torch.tensor(array.astype(np.float32), device=self.device).bfloat16()
        return torch.tensor(array, device=self.device)

    def owns(self, x):
        import torch

        return isinstance(x, torch.Tensor) and x.device.type == self.device

    def gradient(self, function, x, upstream=1.0):
        """The gradient of sum(upstream * function(x))."""
        import torch

        x = x.detach().requires_grad_()
        value = function(x)
        (value * torch.as_tensor(upstream, dtype=value.dtype, device=value.device)).sum().backward()
        return x.grad

    def compile(self, function, backend="aot_eager"):
        import torch

        torch.compiler.reset()
        return torch.compile(function, fullgraph=True, backend=backend)


class TorchPlain(Torch):
    """In torch's own operations and left to autograd, as on a GPU."""

    compiles = False

    def prepare(self, monkeypatch):
        from lossmith._backends.torch import Torch

        monkeypatch.setattr(Torch, "prefers_numpy", False)
        monkeypatch.setattr(Torch, "evaluate", Torch.evaluate_whole)


class TorchBlocks(Torch):
    """Through the executor and the stated derivatives, with blocks so small that every test crosses several."""

    compiles = False

    def prepare(self, monkeypatch):
        monkeypatch.setattr("lossmith._backends.torch.MIN_EXECUTOR_SIZE", 1)
        monkeypatch.setattr("lossmith._backends.torch_executor.MAX_BLOCK_SIZE", 7)
        use_small_chunks(monkeypatch)


class Jax(Framework):
    differentiates = True
    compiles = True

    def has_gpu(self):
        import jax

        return jax.default_backend() == "gpu"

    def _wrap(self, array):
        import jax.numpy as jnp

        return jnp.asarray(array)

    def owns(self, x):
        import jax

        return isinstance(x, jax.Array)

    def wide(self, on=True):
        import jax

        return jax.enable_x64(on)

    def gradient(self, function, x, upstream=1.0):
        import jax

        value, backward = jax.vjp(function, x)
        return backward(jax.numpy.asarray(np.broadcast_to(upstream, value.shape), value.dtype))[0]

    def compile(self, function):
        import jax

        return jax.jit(function)


class TensorFlow(Framework):
    differentiates = True
    compiles = True

    def prepare(self, monkeypatch):
        """In TensorFlow's own operations, as on a GPU. Unprepared, eager losses run on NumPy."""
        from lossmith._backends.tensorflow import TensorFlow

        monkeypatch.setattr(TensorFlow, "evaluate", TensorFlow.evaluate_whole)

    def has_gpu(self):
        import tensorflow as tf

        return bool(tf.config.list_physical_devices("GPU"))

    def _wrap(self, array):
        import tensorflow as tf

        return tf.identity(tf.constant(array))

    def owns(self, x):
        import tensorflow as tf

        return isinstance(x, tf.Tensor)

    def gradient(self, function, x, upstream=1.0):
        import tensorflow as tf

        with tf.GradientTape() as tape:
            tape.watch(x)
            value = function(x)
            total = tf.reduce_sum(value * tf.cast(np.asarray(upstream), value.dtype))
        return tf.convert_to_tensor(tape.gradient(total, x))

    def compile(self, function):
        import tensorflow as tf

        return tf.function(function, jit_compile=True)


FRAMEWORKS = {
    "numpy": Framework,
    "numpy-blocks": NumPyBlocks,
    "strict": Strict,
    "torch": Torch,
    "torch-plain": TorchPlain,
    "torch-blocks": TorchBlocks,
    "jax": Jax,
    "tensorflow": TensorFlow,
}
