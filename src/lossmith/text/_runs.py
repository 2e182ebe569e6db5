"""Steps on flat arrays that hold many runs of items, one after another."""

import itertools
from collections.abc import Hashable, Iterable, Sized

import numpy as np

from lossmith._backends import Array

_GOLDEN_RATIO = 0x9E3779B97F4A7C15  # of 2^64: an odd multiplier that spreads keys well
_FEW = 64  # rows, on which a dict is faster


def lengths_of(runs: Iterable[Sized]) -> Array:
    return np.fromiter(map(len, runs), np.intp)


def bounds_of(lengths: Array) -> Array:
    """Where each run starts, and where the last one ends."""
    bounds = np.zeros(len(lengths) + 1, np.intp)
    np.add.accumulate(lengths, dtype=np.intp, out=bounds[1:])
    return bounds


def steps(bounds: Array) -> Array:
    return bounds[1:] - bounds[:-1]


def run_sums(values: Array, bounds: Array) -> Array:
    return steps(bounds_of(values)[bounds])


def ranges(starts: Array, lengths: Array) -> Array:
    """The concatenation of range(start, start + length) for each run."""
    bounds = bounds_of(lengths)
    return np.arange(bounds[-1]) + (starts - bounds[:-1]).repeat(lengths)


def where(flags: Array) -> Array:
    return flags.nonzero()[0]


def first_best(scores: Array, counts: Array) -> Array:
    """The index of the highest score in each run, and the first of several. No run is empty."""
    if len(scores) == len(counts):
        return np.arange(len(counts))
    starts = bounds_of(counts)[:-1]
    best = where(scores == np.maximum.reduceat(scores, starts).repeat(counts))
    return best[best.searchsorted(starts)]


def numbered(items: Iterable[Hashable]) -> Array:
    """A number for each item, which equal items share."""
    numbers: dict[Hashable, int] = {}
    return np.fromiter(map(numbers.setdefault, items, itertools.count()), np.int64)


def last_equal(*columns: Array) -> Array:
    """For each row of these int64 columns, the index of the last row that equals it.

    Rows write their index into a hash table and read back the last writer. Those that find another value
    there try again with another hash. That is exact, and several times as fast as `np.unique`.
    """
    if len(columns) == 1 and len(columns[0]) < _FEW:
        values = columns[0].tolist()
        places = dict(zip(values, itertools.count()))
        return np.fromiter(map(places.__getitem__, values), np.intp, len(values))
    bits = max(len(columns[0]).bit_length() + 1, 12)
    table, multiplier = np.empty(1 << bits, np.intp), _GOLDEN_RATIO
    rows: Array = np.arange(len(columns[0]))
    pending, last = columns, None
    while True:
        slots = pending[0].view(np.uint64) * multiplier
        for column in pending[1:]:
            slots += column.view(np.uint64)
            slots *= multiplier
        slots >>= 64 - bits
        table[slots.view(np.int64)] = rows
        found = table.take(slots.view(np.int64))
        if last is None:
            last = found
        else:
            last[rows] = found
        differs = columns[0].take(found) != pending[0]
        for column, own in zip(columns[1:], pending[1:], strict=True):
            differs |= column.take(found) != own
        rows = rows.take(where(differs))
        if not len(rows):
            return last
        pending = tuple([column.take(rows) for column in columns])
        multiplier = multiplier * _GOLDEN_RATIO % 2**64
