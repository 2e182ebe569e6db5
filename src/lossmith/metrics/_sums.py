"""Running sums that neither stall nor overflow, in floats that every backend and device has."""

from typing import NamedTuple

from lossmith._backends import NUMPY, Array, Backend, DType, backend_of, find_backend
from lossmith._inputs import convert, working_dtype


class Sum(NamedTuple):
    """The number high + low. Two float32 words count exactly up to 2^47."""

    high: Array
    low: Array


def zeros(shape: tuple[int, ...], like: Array | None) -> Sum:
    xp, first = find_backend(like)
    array = convert(xp, 0 if like is None else like, first)
    dtype, device = working_dtype(xp, (like,), (array,)), xp.device(array)
    return Sum(xp.zeros(shape, dtype=dtype, device=device), xp.zeros(shape, dtype=dtype, device=device))


def split(xp: Backend, x: Array, dtype: DType) -> Sum:
    """Integers or wider floats as two words of `dtype`."""
    high = xp.astype(x, dtype)
    return Sum(high, xp.astype(x - xp.astype(high, x.dtype), dtype))


def add(xp: Backend, first: Sum, second: Sum) -> Sum:
    """Knuth's two-sum: the rounding error of the high words goes into the low one."""
    if first.high.dtype != second.high.dtype:
        second = _recast(xp, second, first.high.dtype)
    a, b = xp.barrier(first.high), xp.barrier(second.high)
    rounded = a + b
    b_taken = rounded - a
    low = (a - (rounded - b_taken)) + (b - b_taken) + (first.low + second.low)
    high = rounded + low
    return Sum(high, low - (high - rounded))


def value(xp: Backend, total: Sum) -> Array:
    """The sum in the widest float at hand."""
    dtype = xp.widest_float(total.high)
    return xp.astype(total.high, dtype) + xp.astype(total.low, dtype)


def load(xp: Backend, state: Sum, like: Array, shape: tuple[int, ...]) -> Sum:
    """A state, perhaps read from a file or made by another framework, as arrays beside `like`."""
    high, low = state
    if backend_of(high) is not xp:
        on_host = Sum(*((backend_of(word) or NUMPY).to_numpy(word) for word in (high, low)))
        if xp is not NUMPY and xp.widest_float(like) != xp.float64:
            on_host = _recast(NUMPY, on_host, NUMPY.float32)
        high, low = on_host
    if tuple(high.shape) != shape:
        raise ValueError(f"The state has shape {tuple(high.shape)}, not {shape}: it is another metric's.")
    return Sum(high, low) if xp is NUMPY else Sum(xp.convert(high, like), xp.convert(low, like))


def _recast(xp: Backend, total: Sum, dtype: DType) -> Sum:
    return total if total.high.dtype == dtype else split(xp, value(xp, total), dtype)
