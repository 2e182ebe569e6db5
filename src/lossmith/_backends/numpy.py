"""NumPy, which also serves lists and pandas columns."""

import contextlib
import functools
import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from lossmith._backends.backend import Backend
from lossmith._backends.blocks import (
    Index,
    as_factors,
    block_of,
    keep_temporaries_on_heap,
    partition,
    run_blocks,
)
from lossmith._backends.host import as_numpy
from lossmith._backends.terms import LONGEST_RUNNING_SUM, Array, DType, Kernel, Slope
from lossmith._backends.threads import map_on_cores

BLOCK_SIZE = 1 << 16

FEW = 1 << 11
_SHORT_AXIS = 16

_KINDS = {"b": "bool", "i": "integral", "u": "integral", "f": "real floating"}


class NumPy(Backend):
    name = "NumPy"
    differentiates = False

    def convert(self, value: Any, like: Array) -> Array:
        return as_numpy(value)

    def kind(self, x: Array) -> str:
        return _KINDS[x.dtype.kind]

    def astype(self, x: Array, dtype: DType, copy: bool = False) -> Array:
        return x.astype(dtype, copy=copy)

    def scalar(self, value: Any, dtype: DType, like: Array) -> Array:
        return np.dtype(dtype).type(value)

    def is_readable(self, x: Array) -> bool:
        return True

    def count_true(self, x: Array) -> Array:
        return np.int64(np.count_nonzero(x))  # which older versions give as a Python int

    def bounds(self, x: Array) -> tuple[float, float]:
        if x.size < FEW:  # arg-reductions start faster, and also find a NaN
            return x.item(x.argmin()), x.item(x.argmax())
        return x.min().item(), x.max().item()

    def are_indices(self, x: Array, length: int) -> bool:
        unsigned = x.view(np.uint64)  # one pass, in which negative numbers are huge
        return bool((unsigned.item(unsigned.argmax()) if x.size < FEW else unsigned.max()) < length)

    # The array's own methods skip a layer of Python that shows on small inputs.

    def sum(self, x: Array, axis: int | tuple[int, ...] | None = None, keepdims: bool = False) -> Array:
        if _is_short(x, axis):
            return _by_columns(np.add, x, keepdims)
        if axis is None or x.size <= LONGEST_RUNNING_SUM or x.dtype != np.float32:
            return x.sum(axis, keepdims=keepdims)
        is_innermost = axis in (-1, x.ndim - 1) and x.strides[-1] == x.itemsize
        if is_innermost or (isinstance(axis, int) and x.shape[axis] == x.size):  # summed pairwise
            return x.sum(axis, keepdims=keepdims)
        return x.sum(axis, np.float64, keepdims=keepdims).astype(np.float32)

    def max(self, x: Array, axis: int | None = None, keepdims: bool = False) -> Array:
        return _by_columns(np.maximum, x, keepdims) if _is_short(x, axis) else x.max(axis, keepdims=keepdims)

    def argmax(self, x: Array, axis: int | None = None, keepdims: bool = False) -> Array:
        return x.argmax(axis, keepdims=keepdims)

    def any(self, x: Array, axis: int | None = None, keepdims: bool = False) -> Array:
        return x.any(axis, keepdims=keepdims)

    def all(self, x: Array, axis: int | None = None, keepdims: bool = False) -> Array:
        return x.all(axis, keepdims=keepdims)

    def stack(self, arrays: Sequence[Array], axis: int = 0) -> Array:
        return np.array(arrays) if axis == 0 else np.stack(arrays, axis)

    def unstack(self, x: Array, axis: int = 0) -> tuple[Array, ...]:
        return tuple(x) if axis == 0 else np.unstack(x, axis=axis)

    def broadcast_to(self, x: Array, shape: tuple[int, ...]) -> Array:
        return x if x.shape == shape else np.broadcast_to(x, shape)

    def reshape(self, x: Array, shape: tuple[int, ...]) -> Array:
        return x.reshape(shape)

    def expand_dims(self, x: Array, axis: int) -> Array:
        at = axis % (x.ndim + 1)
        return x.reshape((*x.shape[:at], 1, *x.shape[at:]))

    def relu(self, x: Array) -> Array:
        return np.maximum(x, 0)

    def clip(self, x: Array, min: float | None = None, max: float | None = None) -> Array:
        return np.maximum(x, min) if max is None and min is not None else x.clip(min, max)

    def softplus_excess(self, x: Array) -> Array:
        return np.log1p(np.exp(-np.abs(x)))

    def weigh(self, weight: Array, x: Array) -> Array:
        product = weight * x
        return super().weigh(weight, x) if np.count_nonzero(np.isnan(product)) else product

    def add_product(self, x: Array, a: Any, b: Array) -> Array:
        x += a * b
        return x

    def deduct(self, x: Array, y: Array) -> Array:
        x -= y
        return x

    def scale(self, x: Array, factor: Any) -> Array:
        x *= factor
        return x

    def sum_of_squares(self, x: Array) -> Array:
        flat = x.ravel("K")
        return _dot(flat, flat)

    def column_dots(self, a: Array, b: Array) -> Array:
        return _dot(a[:, 0], b[:, 0])[None] if a.shape[1] == 1 else super().column_dots(a, b)

    def add_weighed(self, x: Array, weight: Array, y: Array) -> Array:
        x += self.weigh(weight, y)
        return x

    def sigmoid(self, x: Array) -> Array:
        return 1 / (1 + np.exp(-x))

    def pick(self, x: Array, labels: Array, axis: int) -> Array:
        if axis == 1 and labels.shape == (len(x), 1):
            return x[_rows(len(x)), labels]
        return super().pick(x, labels, axis)

    def put(self, x: Array, labels: Array, value: Any, axis: int) -> Array:
        if axis == 1 and x.ndim == 2 and len(labels) == len(x):
            x[_rows(len(x)), labels] = value
        else:
            np.put_along_axis(x, labels, value, axis)
        return x

    def maximum(self, a: Any, b: Any) -> Array:
        return np.maximum(a, b)

    def minimum(self, a: Any, b: Any) -> Array:
        return np.minimum(a, b)

    def segment_sum(self, index: Array, weight: Array | None, size: int) -> Array:
        return np.bincount(index, weight, size)

    def take_along_axis(self, x: Array, indices: Array, axis: int = -1) -> Array:
        if x.ndim == 2 and axis == 1 and len(x) == len(indices) == 1:
            return x.take(indices)  # twice as fast
        return np.take_along_axis(x, indices, axis)

    def cumulative_sum(self, x: Array, axis: int = 0, include_initial: bool = False) -> Array:
        if not include_initial:
            return x.cumsum(axis)
        axis %= x.ndim
        sums = np.zeros([n + (other == axis) for other, n in enumerate(x.shape)], x.dtype)
        x.cumsum(axis, x.dtype, out=sums[(slice(None),) * axis + (slice(1, None),)])  # NumPy's own would copy
        return sums

    def sort_order(self, x: Array, axis: int) -> Array:
        if x.dtype != np.float32 or not 1 << 12 < x.shape[axis] == x.size < 1 << 32:
            return x.argsort(axis)
        # Sorting values is several times as fast as argsort, so let each value carry its index.
        bits = x.view(np.int32)
        keys = (bits ^ ((bits >> 31) & 0x7FFFFFFF)).astype(np.int64) << 32  # in the order of the floats
        keys |= np.arange(x.size).reshape(x.shape)
        keys.sort(axis)
        keys &= 0xFFFFFFFF
        return keys

    def sort_flagged(self, x: Array, flags: Array) -> tuple[Array, Array]:
        if len(x) != 1:
            return super().sort_flagged(x, flags)
        # Sorting values is ten times as fast as argsort, and a stable argsort only has to merge two runs.
        unflagged, flagged = x[0].compress(~flags[0]), x[0].compress(flags[0])
        unflagged.sort()
        flagged.sort()
        runs = np.concatenate([unflagged, flagged])
        order = runs.argsort(kind="stable")[None]
        return runs.take(order), order >= len(unflagged)

    def run_bounds(self, x: Array) -> Array:
        if len(x) != 1:
            return super().run_bounds(x)
        is_bound = np.ones(x.size + 1, bool)
        np.not_equal(x[0, 1:], x[0, :-1], out=is_bound[1:-1])
        return np.flatnonzero(is_bound)[None]

    def find_device(self, device: Any) -> Any:
        if device not in (None, "cpu"):
            raise ValueError(f"NumPy has no device {device!r}. Choose another backend.")
        return "cpu"

    def linear(self, x: Array, kernel: Array, bias: Array) -> Array:
        product = x @ kernel
        product += bias
        return product

    def gelu(self, x: Array) -> Array:
        return _overwrite_in_blocks(super().gelu, x)

    def tanh_gelu(self, x: Array) -> Array:
        return _overwrite_in_blocks(super().tanh_gelu, x)

    def map_elements(self, function: Callable[..., Array], operands: Sequence[Array]) -> Array:
        shape = np.broadcast(*operands).shape
        if math.prod(shape) <= BLOCK_SIZE // 4:
            return function(self, *operands)
        operands = [np.ascontiguousarray(x).reshape((1,) * (len(shape) - x.ndim) + x.shape) for x in operands]
        result = np.empty(shape, np.result_type(*operands))

        def fill(index: Index) -> None:
            with self.quiet():  # which each thread must ask for
                block_of(result, index)[...] = function(self, *[block_of(x, index) for x in operands])

        keep_temporaries_on_heap()
        map_on_cores(fill, partition(shape, result.strides, None, BLOCK_SIZE // 2))
        return result

    def uses_blocks(self, x: Array) -> bool:
        return bool(x.size > BLOCK_SIZE)

    def evaluate(self, kernel: Kernel, operands: Sequence[Array], axis: int | None, divisor: Any) -> Array:
        first = operands[0]
        kernel = in_fast_layout(kernel, first, axis)
        if not self.uses_blocks(first):
            return self.evaluate_whole(kernel, operands, axis, divisor)
        with self.quiet():
            blocks = partition(first.shape, first.strides, axis, BLOCK_SIZE)
            return run_blocks(self, kernel, operands, axis, divisor and float(divisor), blocks)

    def evaluate_with_gradient(
        self, kernel: Kernel, operands: Sequence[Array], axis: int | None, divisor: float | None
    ) -> tuple[Array, Array] | None:
        """`evaluate`, and the gradient of its sum; None if the kernel states no slope."""
        first = operands[0]
        gradient = np.empty(first.shape, np.float32 if first.dtype != np.float64 else np.float64)

        def sloped(xp: Backend, *block: Array) -> tuple[Array, Slope, Array | None]:
            losses, slope, weight = kernel(xp, *block)
            if slope is None:
                raise _NoSlopeError
            return losses, slope, weight

        def write(index: Index, stated: Array, weight: Array | None) -> None:
            np.multiply(*as_factors(stated, weight, divisor), out=block_of(gradient, index))

        blocks = partition(first.shape, first.strides, axis, BLOCK_SIZE)
        with self.quiet(), contextlib.suppress(_NoSlopeError):
            result = run_blocks(self, sloped, operands, axis, divisor, blocks, write)
            return result, gradient.astype(result.dtype, copy=False)
        return None


class _NoSlopeError(Exception):
    pass


@functools.lru_cache(8)
def _rows(count: int) -> Array:
    return np.arange(count)[:, None]


def _dot(a: Array, b: Array) -> Array:
    """In short runs, since BLAS adds the terms in turn."""
    if len(a) <= LONGEST_RUNNING_SUM:
        return a.dot(b)
    whole = len(a) // LONGEST_RUNNING_SUM * LONGEST_RUNNING_SUM
    runs = np.vecdot(a[:whole].reshape(-1, LONGEST_RUNNING_SUM), b[:whole].reshape(-1, LONGEST_RUNNING_SUM))
    return runs.sum() + a[whole:].dot(b[whole:])


def in_fast_layout(kernel: Kernel, first: Array, axis: int | None) -> Kernel:
    """With short rows stored column by column, so that NumPy's inner loops run down the long axis."""
    if not _is_short(first, axis):
        return kernel
    return lambda xp, pred, target, *others: kernel(
        xp, np.asfortranarray(pred), target if target is None else np.asfortranarray(target), *others
    )


def _is_short(x: Array, axis: Any) -> bool:
    """Whether NumPy would spend its time in starting a loop for each row of a matrix."""
    return x.ndim == 2 and axis in (1, -1) and 1 < x.shape[1] <= _SHORT_AXIS < len(x)


def _by_columns(operation: np.ufunc, x: Array, keepdims: bool) -> Array:
    reduced = operation.reduce(np.ascontiguousarray(x.T))
    return reduced[:, None] if keepdims else reduced


def _overwrite_in_blocks(function: Callable[[Array], Array], x: Array) -> Array:
    """function(x), a few rows at a time, so that its temporaries stay in the cache."""
    for block in np.array_split(x, 1 + x.size // BLOCK_SIZE):
        block[...] = function(block)
    return x


NUMPY = NumPy(np)
