"""TensorFlow: the primitives, on top of a namespace of our own.

Operators stay TensorFlow's own, so shared code never mixes dtypes and never multiplies by booleans.
"""

import math
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from typing import Any

import tensorflow as tf

from lossmith._backends import tensorflow_eager, tensorflow_loops, tensorflow_namespace
from lossmith._backends.autograph import unconverted
from lossmith._backends.backend import Backend
from lossmith._backends.host import as_numpy
from lossmith._backends.numpy import NUMPY
from lossmith._backends.terms import Array, DType, Kernel, Softmax


class TensorFlow(Backend):
    name = "TensorFlow"
    prefers_numpy = True
    has_replicas = True

    def convert(self, value: Any, like: Array) -> Array:
        has_tensors = isinstance(value, list | tuple) and any(map(tf.is_tensor, tf.nest.flatten(value)))
        tensor = tf.convert_to_tensor(value if tf.is_tensor(value) or has_tensors else as_numpy(value))
        if tensor.shape.rank is None:
            raise ValueError(
                "The rank of a tensor is unknown. State it with tf.ensure_shape or a TensorSpec."
            )
        return tensor

    def device(self, x: Array) -> Any:
        return None

    def kind(self, x: Array) -> str:
        if x.dtype.is_floating:
            return "real floating"
        return "integral" if x.dtype.is_integer else "bool" if x.dtype.is_bool else str(x.dtype.name)

    def scalar(self, value: Any, dtype: DType, like: Array) -> Array:
        # tf.cast would round a Python float through float32.
        return tf.cast(value, dtype) if tf.is_tensor(value) else tf.constant(value, dtype)

    def shape(self, x: Array) -> tuple[Any, ...]:
        if x.shape.is_fully_defined():
            return tuple(x.shape)
        lengths = tf.shape(x, tf.int64)
        return tuple(lengths[axis] if n is None else n for axis, n in enumerate(x.shape))

    def require_lengths(self, x: Array, like: Array, except_axis: int | None) -> Array:
        if x.shape.is_fully_defined() and like.shape.is_fully_defined():
            return x
        shape, wanted = tf.shape(x), tf.shape(like)
        agree = tf.reduce_all((shape == wanted) | [axis == except_axis for axis in range(x.ndim)])
        with tf.control_dependencies([tf.Assert(agree, ["Shapes differ:", wanted, shape])]):
            # XLA drops the assertion, but refuses a negative length.
            return tf.ensure_shape(tf.reshape(x, tf.where(agree, shape, -2)), x.shape)

    def is_concrete(self, x: Array) -> bool:
        return bool(tf.executing_eagerly())

    def is_readable(self, x: Array) -> bool:
        return bool(tf.executing_eagerly()) and "CPU" in x.device

    def bounds(self, x: Array) -> tuple[float, float]:
        return NUMPY.bounds(as_numpy(x))

    def stop_gradient(self, x: Array) -> Array:
        return tf.stop_gradient(x)

    def log_softmax(self, x: Array, axis: int, labels: Array | None = None) -> Softmax:
        if axis != x.ndim - 1:
            return super().log_softmax(x, axis, labels)
        logs = tf.nn.log_softmax(x)
        return Softmax(logs if labels is None else self.pick(logs, labels, axis))

    def pick(self, x: Array, labels: Array, axis: int) -> Array:
        return tf.reduce_sum(self.keep(self.is_label(labels, x, axis), x), axis, keepdims=True)

    def segment_sum(self, index: Array, weight: Array | None, size: int) -> Array:
        terms = tf.ones_like(index) if weight is None else tf.cast(weight, tf.float64)
        return tf.math.unsorted_segment_sum(terms, index, size)

    def find_device(self, device: Any) -> Any:
        if device is None:
            return None
        # Looked up, since tf.device silently falls back on another.
        name = str(getattr(device, "name", device)).lower().replace("cuda", "gpu")
        wanted = tf.DeviceSpec.from_string(name)
        for present in tf.config.list_logical_devices():
            spec = tf.DeviceSpec.from_string(present.name)
            if spec.make_merged_spec(wanted) == spec:
                return present.name
        raise ValueError(f"TensorFlow has no device {device!r}.")

    def place(self, x: Array, device: Any) -> Array:
        with tf.device(device):
            return tf.identity(x)

    def inference(self, device: Any) -> AbstractContextManager[Any]:
        context: AbstractContextManager[Any] = tf.device(device)
        return context

    def compiled(self, function: Callable[..., Array]) -> Callable[..., Array]:
        """A few traces serve all calls, since an axis whose length has varied becomes unknown."""
        graph: Callable[..., Array] = tf.function(function, autograph=False, reduce_retracing=True)
        return graph

    def linear(self, x: Array, kernel: Array, bias: Array) -> Array:
        return tf.nn.bias_add(tf.matmul(x, kernel), bias)  # which a graph fuses

    def gelu(self, x: Array) -> Array:
        return tf.nn.gelu(x)

    def attention(self, queries: Array, keys: Array, values: Array, mask: Array) -> Array:
        logits = tf.matmul(queries / math.sqrt(queries.shape[-1]), keys, transpose_b=True)
        return tf.matmul(tf.nn.softmax(logits + tf.where(mask, 0.0, -math.inf)[:, None, None, :]), values)

    def fold(self, step: Callable[[Any, Array], Any], state: tuple[Array, ...], items: Array) -> Any:
        return tensorflow_loops.fold(step, state, items)

    def map_chunks(
        self, function: Callable[..., Array], rows: Sequence[Array], shared: Sequence[Array], size: int
    ) -> Array:
        if rows[0].shape[0] is not None and rows[0].shape[0] <= size:
            return function(*rows, *shared)
        return tensorflow_loops.map_chunks(function, rows, shared, size)

    def ctc(self, log_probs: Array, labels: Array, frames: Array, lengths: Array, blank: int) -> Array:
        # An eager loop would dispatch some thirty operations a frame.
        return (_ctc_graph if tf.executing_eagerly() else _ctc)(log_probs, labels, frames, lengths, blank)

    def stack_replicas(self, x: Array, group: Any) -> Array:
        context = tf.distribute.get_replica_context()
        if context is None:
            raise ValueError("Merge across replicas inside the function that strategy.run calls.")
        replicas = context.num_replicas_in_sync
        stacked = x[None] if replicas == 1 else context.all_gather(x[None], 0)
        return tf.ensure_shape(stacked, (replicas, *x.shape))

    def evaluate(self, kernel: Kernel, operands: Sequence[Array], axis: int | None, divisor: Any) -> Array:
        on_host = all(self.is_readable(x) for x in operands if x is not None)
        result = tensorflow_eager.evaluate(kernel, operands, axis, divisor) if on_host else None
        return self.evaluate_whole(kernel, operands, axis, divisor) if result is None else result

    def divide_by(self, x: Array, divisor: Any) -> Array:
        return x / self.scalar(divisor, x.dtype, x)


@unconverted
def _ctc(log_probs: Array, labels: Array, frames: Array, lengths: Array, blank: int) -> Array:
    def lattice(log_probs: Array) -> Array:
        return Backend.ctc(TENSORFLOW, log_probs, labels, frames, lengths, blank)

    # A loop's saved states cannot leave an XLA function, as they must for a tape outside it.
    return tf.recompute_grad(unconverted(lattice))(log_probs)


_ctc_graph = tf.function(_ctc, autograph=False, reduce_retracing=True)

TENSORFLOW = TensorFlow(tensorflow_namespace)
