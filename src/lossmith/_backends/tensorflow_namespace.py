"""The part of the array API standard that formulas need, which TensorFlow does not offer as a namespace."""

import builtins
import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import tensorflow as tf

from lossmith._backends.terms import LONGEST_RUNNING_SUM, Array, DType

_Axis = int | tuple[int, ...] | None

bool, float32, float64, int32, int64 = tf.bool, tf.float32, tf.float64, tf.int32, tf.int64
e, inf, nan, pi = np.e, np.inf, np.nan, np.pi

abs, negative, sign, ceil, floor, round = tf.abs, tf.negative, tf.sign, tf.math.ceil, tf.floor, tf.round
add, subtract, multiply, divide = tf.add, tf.subtract, tf.multiply, tf.divide
pow, reciprocal, sqrt, square = tf.pow, tf.math.reciprocal, tf.sqrt, tf.square
exp, expm1, log, log1p = tf.exp, tf.math.expm1, tf.math.log, tf.math.log1p
sin, cos, tan, asin, acos, atan, atan2 = tf.sin, tf.cos, tf.tan, tf.asin, tf.acos, tf.atan, tf.atan2
cosh, tanh, asinh, acosh, atanh = tf.cosh, tf.tanh, tf.asinh, tf.acosh, tf.atanh
equal, not_equal = tf.equal, tf.not_equal
greater, greater_equal, less, less_equal = tf.greater, tf.greater_equal, tf.less, tf.less_equal
logical_and, logical_or, logical_not = tf.logical_and, tf.logical_or, tf.logical_not
isfinite, isinf, isnan = tf.math.is_finite, tf.math.is_inf, tf.math.is_nan
ones_like, zeros_like = tf.ones_like, tf.zeros_like
broadcast_to, expand_dims, reshape, squeeze = tf.broadcast_to, tf.expand_dims, tf.reshape, tf.squeeze
permute_dims, matrix_transpose, matmul = tf.transpose, tf.linalg.matrix_transpose, tf.matmul
argmax, argmin, count_nonzero, stack, unstack = (
    tf.argmax,
    tf.argmin,
    tf.math.count_nonzero,
    tf.stack,
    tf.unstack,
)
finfo = tf.experimental.numpy.finfo


def _reduction(reduce: Callable[..., Array]) -> Callable[..., Array]:
    def reduction(x: Array, axis: _Axis = None, keepdims: builtins.bool = False) -> Array:
        return reduce(x, axis, keepdims)

    return reduction


all, any, prod = map(_reduction, (tf.reduce_all, tf.reduce_any, tf.reduce_prod))
mean, std, var = map(_reduction, (tf.reduce_mean, tf.math.reduce_std, tf.math.reduce_variance))


def sum(x: Array, axis: _Axis = None, keepdims: builtins.bool = False) -> Array:
    if axis is not None and axis not in (-1, x.ndim - 1) and x.dtype == tf.float32:
        lengths = [x.shape[one] for one in (axis if isinstance(axis, tuple) else [axis])]
        if None in lengths or math.prod(lengths) > LONGEST_RUNNING_SUM:
            return tf.cast(tf.reduce_sum(tf.cast(x, tf.float64), axis, keepdims), tf.float32)
    return tf.reduce_sum(x, axis, keepdims)


def max(x: Array, axis: _Axis = None, keepdims: builtins.bool = False) -> Array:
    greatest = tf.reduce_max(x, axis, keepdims)  # under XLA this skips NaN
    return where(any(isnan(x), axis, keepdims), nan, greatest) if x.dtype.is_floating else greatest


def min(x: Array, axis: _Axis = None, keepdims: builtins.bool = False) -> Array:
    return -max(-x, axis, keepdims)


def iinfo(dtype: DType) -> Any:
    return np.iinfo(dtype.as_numpy_dtype)


def astype(x: Array, dtype: DType, copy: builtins.bool = False) -> Array:
    return x if x.dtype == dtype else tf.cast(x, dtype)


def where(condition: Array, x: Any, y: Any) -> Array:
    dtype = x.dtype if tf.is_tensor(x) else y.dtype  # a Python number would default to 32 bits
    return tf.where(condition, tf.convert_to_tensor(x, dtype), tf.convert_to_tensor(y, dtype))


def _sharing_ties(choose: Callable[[Array, Array], Array]) -> Callable[[Array, Array], Array]:
    """TensorFlow gives a tie's gradient to the first argument, where torch and JAX share it out."""

    def chosen(a: Array, b: Array) -> Array:
        return where(a == b, 0.5 * a + 0.5 * b, choose(a, b)) if a.dtype.is_floating else choose(a, b)

    return chosen


maximum, minimum = _sharing_ties(tf.maximum), _sharing_ties(tf.minimum)


def logaddexp(a: Array, b: Array) -> Array:
    return tf.reduce_logsumexp(tf.stack([a + zeros_like(b), b + zeros_like(a)]), 0)


def sinh(x: Array) -> Array:
    return 0.5 * (expm1(x) - expm1(-x))  # tf.sinh and its gradient are not vectorised


def log2(x: Array) -> Array:
    return log(x) / np.log(2)


def log10(x: Array) -> Array:
    return log(x) / np.log(10)


def asarray(value: Any, dtype: DType = None, device: None = None) -> Array:
    return tf.convert_to_tensor(value, dtype)


def arange(stop: Any, dtype: DType = tf.int64, device: None = None) -> Array:
    return tf.range(tf.cast(stop, dtype))


def zeros(shape: Sequence[int], dtype: DType, device: None = None) -> Array:
    return tf.zeros(shape, dtype)


def full_like(x: Array, fill_value: float) -> Array:
    return tf.zeros_like(x) + fill_value


def concat(arrays: Sequence[Array], axis: int = 0) -> Array:
    return tf.concat(arrays, axis)


def cumulative_sum(x: Array, axis: int = 0, include_initial: builtins.bool = False) -> Array:
    if include_initial:
        x = tf.pad(x, [(int(other == axis % x.ndim), 0) for other in range(x.ndim)])
    return tf.cumsum(x, axis)


def flip(x: Array, axis: int) -> Array:
    return tf.reverse(x, [axis])


def searchsorted(edges: Array, x: Array) -> Array:
    """By bisection: under XLA, tf.searchsorted compares each value with every edge."""
    steps = edges.shape[0].bit_length()
    edges = tf.pad(edges, [(0, (1 << steps) - edges.shape[0])], constant_values=inf)
    below = tf.zeros_like(x, tf.int64)
    for step in reversed(range(steps)):
        below = tf.where(tf.gather(edges, below + ((1 << step) - 1)) < x, below + (1 << step), below)
    return below


def take(x: Array, indices: Array, axis: int = 0) -> Array:
    return tf.gather(x, indices, axis=axis)


def _along_last(function: Callable[..., Array], axis: int, *arrays: Array) -> Array:
    order = list(range(arrays[0].ndim))
    if order[axis] == order[-1]:
        return function(*arrays)
    order[axis], order[-1] = order[-1], order[axis]
    return tf.transpose(function(*(tf.transpose(x, order) for x in arrays)), order)


def take_along_axis(x: Array, indices: Array, axis: int = -1) -> Array:
    return _along_last(lambda x, at: tf.gather(x, at, axis=-1, batch_dims=x.ndim - 1), axis, x, indices)


def argsort(x: Array, axis: int = -1) -> Array:
    """Stable, with NaN last: a NaN would leave the other values in disorder."""
    keys = where(isnan(x), inf, x) if x.dtype.is_floating else x
    return tf.cast(_along_last(lambda keys: tf.argsort(keys, stable=True), axis, keys), tf.int64)


def sort(x: Array, axis: int = -1) -> Array:
    return take_along_axis(x, argsort(x, axis), axis)
