"""TensorFlow, which has no array API namespace: the part of one that lossmith uses.

Operators stay TensorFlow's own, so shared code never mixes dtypes and never multiplies by booleans.
"""

from collections.abc import Callable, Sequence
from types import SimpleNamespace
from typing import Any

import numpy as np
import tensorflow as tf

from lossmith._backends.generic import Array, Backend, DType, Softmax
from lossmith._backends.host import as_numpy


def _reduction(reduce: Callable[..., Array]) -> Callable[..., Array]:
    def reduction(x: Array, axis: int | None = None, keepdims: bool = False) -> Array:
        return reduce(x, axis, keepdims)

    return reduction


_STANDARD = SimpleNamespace(
    bool=tf.bool,
    float32=tf.float32,
    float64=tf.float64,
    int32=tf.int32,
    int64=tf.int64,
    finfo=tf.experimental.numpy.finfo,
    iinfo=lambda dtype: np.iinfo(dtype.as_numpy_dtype),
    abs=tf.abs,
    exp=tf.exp,
    expm1=tf.math.expm1,
    floor=tf.floor,
    isnan=tf.math.is_nan,
    log=tf.math.log,
    log1p=tf.math.log1p,
    sign=tf.sign,
    sinh=tf.sinh,
    sqrt=tf.sqrt,
    square=tf.square,
    tanh=tf.tanh,
    all=_reduction(tf.reduce_all),
    any=_reduction(tf.reduce_any),
    mean=_reduction(tf.reduce_mean),
    min=_reduction(tf.reduce_min),
    sum=_reduction(tf.reduce_sum),
    argmax=tf.argmax,
    count_nonzero=tf.math.count_nonzero,
    broadcast_to=tf.broadcast_to,
    expand_dims=tf.expand_dims,
    reshape=tf.reshape,
    squeeze=tf.squeeze,
    stack=tf.stack,
    take=tf.gather,
)


class TensorFlow(Backend):
    name = "TensorFlow"
    prefers_numpy = True

    def astype(self, x: Array, dtype: DType, copy: bool = False) -> Array:
        return x if x.dtype == dtype else tf.cast(x, dtype)

    def where(self, condition: Array, x: Any, y: Any) -> Array:
        dtype = x.dtype if tf.is_tensor(x) else y.dtype  # a Python number would default to 32 bits
        return tf.where(condition, tf.convert_to_tensor(x, dtype), tf.convert_to_tensor(y, dtype))

    def max(self, x: Array, axis: int | None = None, keepdims: bool = False) -> Array:
        greatest = tf.reduce_max(x, axis, keepdims)  # under XLA this skips NaN
        return self.where(tf.reduce_any(tf.math.is_nan(x), axis, keepdims), np.nan, greatest)

    def arange(self, stop: Any, dtype: DType, device: Any = None) -> Array:
        return tf.range(tf.cast(stop, dtype))

    def zeros(self, shape: Sequence[int], dtype: DType, device: Any = None) -> Array:
        return tf.zeros(shape, dtype)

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

    def is_readable(self, x: Array) -> bool:
        return bool(tf.executing_eagerly()) and "CPU" in x.device

    def bounds(self, x: Array) -> tuple[float, float]:
        array = as_numpy(x)
        return array.min().item(), array.max().item()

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

    def divide_by(self, x: Array, divisor: Any) -> Array:
        return x / self.scalar(divisor, x.dtype, x)


TENSORFLOW = TensorFlow(_STANDARD)
