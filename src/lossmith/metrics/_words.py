"""Running sums that neither stall nor overflow, in floats that every backend and device has."""

import math
from typing import NamedTuple

from lossmith._backends import Array, Backend, DType


class Words(NamedTuple):
    """The number high + low. Two float32 words count exactly up to 2^47."""

    high: Array
    low: Array


def split(xp: Backend, x: Array, dtype: DType, valid: Array | None = None) -> Words:
    """Integers or wider floats as two words of `dtype`; NaN unless `valid`."""
    high = xp.astype(x, dtype)
    low = xp.astype(x - xp.astype(high, x.dtype), dtype)
    return Words(high if valid is None else xp.where(valid, high, math.nan), low)


def add(xp: Backend, first: Words, second: Words) -> Words:
    """Knuth's two-sum: the rounding error of the high words goes into the low one."""
    a, b = xp.barrier(first.high), xp.barrier(second.high)
    rounded = a + b
    b_taken = rounded - a
    low = (a - (rounded - b_taken)) + (b - b_taken) + (first.low + second.low)
    high = rounded + low
    return Words(high, low - (high - rounded))


def value(xp: Backend, total: Words) -> Array:
    """The sum in the widest float at hand."""
    dtype = xp.widest_float(total.high)
    return xp.astype(total.high, dtype) + xp.astype(total.low, dtype)


def recast(xp: Backend, total: Words, dtype: DType) -> Words:
    return total if total.high.dtype == dtype else split(xp, value(xp, total), dtype)
