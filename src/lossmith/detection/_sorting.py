"""Stable orders. NumPy sorts values several times as fast as indices, so each key carries its index."""

import numpy as np

from lossmith._backends import Array


def stable_order(keys: Array, order: Array | None = None) -> Array:
    """The indices that sort integers from 0 to 2^32. Equal ones stay in `order`, by default as they come."""
    packed = (keys if order is None else keys[order]).astype(np.uint64) << np.uint64(32)
    packed |= np.arange(len(keys), dtype=np.uint64)
    packed.sort()
    places = (packed & np.uint64(0xFFFFFFFF)).view(np.int64)
    return places if order is None else order[places]


def best_first(scores: Array, order: Array | None = None) -> Array:
    """`stable_order` for float64 scores, from the highest down."""
    bits = (scores + 0.0).view(np.int64)  # the sum turns -0 into 0
    keys = (bits ^ (~(bits >> 63) & np.int64(2**63 - 1))).view(np.uint64)
    return stable_order(keys >> np.uint64(32), stable_order(keys & np.uint64(0xFFFFFFFF), order))


def number(*labels: Array) -> tuple[Array, list[Array]]:
    """The labels that occur, in order, and each array as indices into those."""
    joined = np.concatenate(labels)
    if joined.max(initial=0) > 8 * len(joined) + 1024:  # too sparse for a table
        classes = np.unique(joined)
        return classes, [np.searchsorted(classes, x) for x in labels]
    occurs = np.bincount(joined) > 0
    index = occurs.cumsum() - 1
    return np.flatnonzero(occurs), [index[x] for x in labels]


def places_in_runs(lengths: Array) -> Array:
    """0, 1, 2... within each of some runs laid end to end."""
    ends = lengths.cumsum()
    return np.arange(ends[-1] if len(ends) else 0) - np.repeat(ends - lengths, lengths)


def run_lengths(keys: Array) -> Array:
    is_edge = np.ones(len(keys) + 1, bool)
    np.not_equal(keys[1:], keys[:-1], out=is_edge[1:-1])
    edges = np.flatnonzero(is_edge)
    return edges[1:] - edges[:-1]
