"""Running sums that neither stall nor overflow, in floats that every backend and device has."""

from collections.abc import Mapping
from typing import NamedTuple, TypeAlias

from lossmith._backends import NUMPY, Array, Backend, DType, backend_of, find_backend
from lossmith._inputs import convert, working_dtype

#: A `Sum` as users hold and store it, {"high": ..., "low": ...}. torch.load refuses named tuples.
Stored: TypeAlias = dict[str, Array]


class Sum(NamedTuple):
    """The number high + low. Two float32 words count exactly up to 2^47."""

    high: Array
    low: Array


def zeros(shape: tuple[int, ...], like: Array | None) -> Stored:
    xp, first = find_backend(like)
    array = convert(xp, 0 if like is None else like, first)
    dtype, device = working_dtype(xp, (like,), (array,)), xp.device(array)
    return {word: xp.zeros(shape, dtype=dtype, device=device) for word in ("high", "low")}


def split(xp: Backend, x: Array, dtype: DType) -> Sum:
    """Integers or wider floats as two words of `dtype`."""
    high = xp.astype(x, dtype)
    return Sum(high, xp.astype(x - xp.astype(high, x.dtype), dtype))


def add(xp: Backend, first: Sum, second: Sum) -> Sum:
    """Knuth's two-sum: the rounding error of the high words goes into the low one."""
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


def home_of(*states: Stored) -> tuple[Backend, Array]:
    """The backend and an array of the first of `states` that belongs to a framework."""
    for state in states:
        xp, like = find_backend(_words(state).high)
        if like is not None:
            return xp, like
    return NUMPY, None


def load(xp: Backend, state: Stored, like: Array, shape: tuple[int, ...]) -> Sum:
    """A state, perhaps read from a file or made by another framework, as arrays beside `like`."""
    total = _words(state)
    source = backend_of(total.high)
    if source is not None and source is not xp:
        total = Sum(source.to_numpy(total.high), source.to_numpy(total.low))
    if source is not xp and xp is not NUMPY and xp.widest_float(like) != xp.float64:
        total = _recast(NUMPY, Sum(*map(NUMPY.to_numpy, total)), NUMPY.float32)
    high, low = xp.convert(total.high, like), xp.convert(total.low, like)
    if tuple(high.shape) != shape:
        raise ValueError(f"The state has shape {tuple(high.shape)}, not {shape}: it is another metric's.")
    return Sum(high, low)


def store(total: Sum) -> Stored:
    return {"high": total.high, "low": total.low}


def _words(state: Stored) -> Sum:
    if not isinstance(state, Mapping) or "high" not in state:
        raise TypeError(f"Expected a state from this metric's init or update, got {type(state).__name__}.")
    return Sum(state["high"], state["low"])


def _recast(xp: Backend, total: Sum, dtype: DType) -> Sum:
    return total if total.high.dtype == dtype else split(xp, value(xp, total), dtype)
