"""NumPy, which also serves lists and pandas columns."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from lossmith._backends.blocks import partition, run_blocks
from lossmith._backends.generic import LONGEST_RUNNING_SUM, Array, Backend, DType, Kernel
from lossmith._backends.host import as_numpy

BLOCK_SIZE = 1 << 16

_KINDS = {"b": "bool", "i": "integral", "u": "integral", "f": "real floating"}


class NumPy(Backend):
    name = "NumPy"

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

    def bounds(self, x: Array) -> tuple[float, float]:
        return x.min().item(), x.max().item()

    # The array's own methods skip a layer of Python that shows on small inputs.

    def sum(self, x: Array, axis: int | None = None, keepdims: bool = False) -> Array:
        if axis is None or x.size <= LONGEST_RUNNING_SUM or x.dtype != np.float32:
            return x.sum(axis, keepdims=keepdims)
        if axis in (-1, x.ndim - 1) and x.strides[-1] == x.itemsize:  # summed pairwise
            return x.sum(axis, keepdims=keepdims)
        return x.sum(axis, np.float64, keepdims=keepdims).astype(np.float32)

    def reshape(self, x: Array, shape: tuple[int, ...]) -> Array:
        return x.reshape(shape)

    def expand_dims(self, x: Array, axis: int) -> Array:
        at = axis % (x.ndim + 1)
        return x.reshape((*x.shape[:at], 1, *x.shape[at:]))

    def relu(self, x: Array) -> Array:
        return np.maximum(x, 0)

    def clip(self, x: Array, min: float | None = None, max: float | None = None) -> Array:
        return x.clip(min, max)

    def softplus_excess(self, x: Array) -> Array:
        return np.log1p(np.exp(-np.abs(x)))

    def weigh(self, weight: Array, x: Array) -> Array:
        product = weight * x
        return super().weigh(weight, x) if np.isnan(product).any() else product

    def maximum(self, a: Any, b: Any) -> Array:
        return np.maximum(a, b)

    def segment_sum(self, index: Array, weight: Array | None, size: int) -> Array:
        return np.bincount(index, weight, size)

    def uses_blocks(self, x: Array) -> bool:
        return bool(x.size > BLOCK_SIZE)

    def evaluate_whole(
        self, kernel: Kernel, operands: Sequence[Array], axis: int | None, divisor: Any
    ) -> Array:
        with np.errstate(all="ignore"):  # as in the frameworks, NaN and inf show in the result
            return super().evaluate_whole(kernel, operands, axis, divisor)

    def evaluate(self, kernel: Kernel, operands: Sequence[Array], axis: int | None, divisor: Any) -> Array:
        first = operands[0]
        if not self.uses_blocks(first):
            return self.evaluate_whole(kernel, operands, axis, divisor)
        with np.errstate(all="ignore"):
            blocks = partition(first.shape, first.strides, axis, BLOCK_SIZE)
            return run_blocks(self, kernel, operands, axis, divisor and float(divisor), blocks)


NUMPY = NumPy(np)
