"""Pairs of like length, packed end to end so that the dense layers do no work on padding."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from lossmith._backends import Array
from lossmith.text._bleurt.tokens import Pair

_LENGTH_STEP = 16


class Batch(NamedTuple):
    """One run of tokens. Attention alone needs them in a grid, with a padded row for each pair."""

    ids: Array  # (tokens,)
    segments: Array  # (tokens,)
    positions: Array  # (tokens,)
    cells: Array  # (tokens,): where each token is in the flattened grid
    grid: Array  # (pairs, length): which token each cell holds
    mask: Array  # (pairs, length): whether it holds one


def batches(pairs: Sequence[Pair], size: int, few_shapes: bool) -> Iterator[tuple[list[int], Batch]]:
    """The indices of some pairs, and their batch, whose grid has at most `size` cells or else one row.

    The longest come first, so that a lack of memory shows at once. With `few_shapes`, filler rounds up
    each axis, and the batch's last rows may belong to no pair.
    """
    order = sorted(range(len(pairs)), key=lambda index: -len(pairs[index].ids))
    start = 0
    while start < len(order):
        longest = len(pairs[order[start]].ids)
        length = _rounded_length(longest) if few_shapes else longest
        most = max(size // length, 1)
        indices = order[start : start + most]
        chosen = [pairs[index] for index in indices]
        if few_shapes:
            rows = min(1 << (len(chosen) - 1).bit_length(), most)
            yield indices, _filled(_packed(chosen + chosen[-1:] * (rows - len(chosen)), length))
        else:
            yield indices, _packed(chosen, length)
        start += most


def _rounded_length(length: int) -> int:
    """Up to the next of 16, 32, 48, 64, 96, 128, 192..."""
    step = max((1 << (length - 1).bit_length()) // 4, _LENGTH_STEP)
    return -(-length // step) * step


def _packed(pairs: list[Pair], length: int) -> Batch:
    mask = np.arange(length) < np.array([[len(pair.ids)] for pair in pairs])
    cells = np.flatnonzero(mask)
    rows, positions = np.divmod(cells, length)
    segments = positions >= np.array([pair.first_segment for pair in pairs])[rows]
    grid = mask.cumsum().reshape(mask.shape) - 1  # padding repeats its row's last token
    ids = np.concatenate([pair.ids for pair in pairs])
    return Batch._make([*(x.astype(np.int32) for x in (ids, segments, positions, cells, grid)), mask])


def _filled(batch: Batch) -> Batch:
    """With as many tokens as cells. The grid refers to none of the filler."""
    *by_token, grid, mask = batch
    return Batch._make([*(np.resize(x, grid.size) for x in by_token), grid, mask])
