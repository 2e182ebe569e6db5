"""Longest common subsequences of many pairs at once, with one bit for each cell of their tables.

A column of a table has a bit for each token of the reference, which is 0 where the length of the subsequence
grows. One addition gives the next column. The columns of many tables lie side by side in one Python integer,
with a 0 between them that stops the carry.
"""

import functools
import itertools
import math
import sys
from collections.abc import Iterable, Iterator
from importlib.util import find_spec

import numpy as np

from lossmith._backends import Array
from lossmith.text._ngrams import Pairs
from lossmith.text._runs import bounds_of, ranges, run_sums, steps, where

#: About this many words of the tables are in memory at a time.
WORDS_PER_BLOCK = 1 << 15

_WORD = np.dtype("<u4")


def lcs_lengths(pairs: Pairs) -> Array:
    """The length of the longest common subsequence of each pair."""
    if has_rapidfuzz() and pairs.prediction_lengths.max() < sys.maxunicode:
        return _by_rapidfuzz(pairs)
    references = _References(pairs, pairs.bounds)
    lanes = _lanes(pairs, references, pairs.bounds, references.holds(pairs.ids))
    growth = references.union([(group, group.growth()) for group in lanes])
    return run_sums(np.bitwise_count(growth), references.word_bounds)


@functools.cache
def has_rapidfuzz() -> bool:
    return find_spec("rapidfuzz") is not None


def _by_rapidfuzz(pairs: Pairs) -> Array:
    """It is fastest on strings, so each token becomes a character: 0 unless the prediction has it."""
    from rapidfuzz.distance.LCSseq import similarity

    origins = np.concatenate([pairs.prediction_bounds[:-1] - 1] * 2).repeat(steps(pairs.bounds))
    text = np.maximum(pairs.ids - origins, 0).astype("<u4").tobytes().decode("utf-32-le", "surrogatepass")
    texts = [text[start:end] for start, end in itertools.pairwise(pairs.bounds.tolist())]
    return np.fromiter(map(similarity, texts[: pairs.count], texts[pairs.count :]), np.intp)


def summary_hits(pairs: Pairs, lines: Array) -> Array:
    """The tokens of each reference that are in the subsequence of their line with any line of the prediction.

    A token counts no more often than the prediction has it. `lines` holds the bounds of all lines.
    """
    references = _References(pairs, lines)
    is_kept = references.holds(pairs.ids)
    is_kept[1:] |= is_kept[:-1]  # unshared tokens decide ties between subsequences, and one acts as many do
    taken = references.union((group, group.trace()) for group in _lanes(pairs, references, lines, is_kept))
    is_taken = np.unpackbits(taken.view(np.uint8), bitorder="little").view(bool)[references.bits]
    hits = np.bincount(references.ids[is_taken], minlength=len(pairs.ids))
    available = np.bincount(pairs.ids[pairs.prediction_bounds[0] :], minlength=len(pairs.ids))
    return run_sums(np.minimum(hits, available), pairs.prediction_bounds)


class _References:
    """A bit for each token that the prediction has too, with a gap before each line, in whole words a pair."""

    def __init__(self, pairs: Pairs, lines: Array) -> None:
        split, bounds = pairs.prediction_bounds[0], pairs.bounds[: pairs.count + 1]
        at = where(pairs.ids[:split] >= split)
        self.ids = pairs.ids[at]
        firsts, line_firsts = at.searchsorted(bounds), at.searchsorted(lines)
        has_gap = np.zeros(len(at) + 1, bool)
        has_gap[line_firsts] = True
        packed = bounds_of(has_gap[:-1] + 1)
        self.word_bounds = bounds_of(-(-steps(packed[firsts]) // 32))
        self.bits = packed[1:] - 1 + (32 * self.word_bounds - packed[firsts])[:-1].repeat(steps(firsts))
        is_occupied = np.zeros(32 * self.word_bounds[-1], bool)
        is_occupied[self.bits] = True
        self.occupied = np.packbits(is_occupied, bitorder="little").view(_WORD)

        # For each id, the words in which it occurs and its bits there.
        by_id = np.sort(self.ids << 32 | self.bits)
        entries = where(np.diff(by_id >> 5, prepend=-1) > 0)
        self.masks = np.bitwise_or.reduceat(1 << (by_id & 31), entries).astype(_WORD)
        self.words = (by_id[entries] & 0xFFFFFFFF) >> 5
        self.entry_counts = np.bincount(by_id[entries] >> 32, minlength=len(pairs.ids))
        self.entry_starts = bounds_of(self.entry_counts)

    def holds(self, ids: Array) -> Array:
        return (self.entry_counts > 0).take(ids)

    def union(self, results: "Iterable[tuple[_Lanes, bytes]]") -> Array:
        """The bits that are set in any lane of their pair."""
        words = np.zeros_like(self.occupied)
        for lanes, bits in results:
            np.bitwise_or.at(words, lanes.words, np.frombuffer(bits, _WORD))
        return words


def _lanes(pairs: Pairs, references: _References, lines: Array, is_kept: Array) -> "Iterator[_Lanes]":
    """Each line of a prediction against its reference, in groups of about equal length."""
    split = pairs.prediction_bounds[0]
    at = where(is_kept[split:]) + split
    ids, bounds = pairs.ids[at], at.searchsorted(lines)
    lengths = steps(bounds)
    order = np.argsort(-lengths)[: np.count_nonzero(lengths)]
    starts, lengths = bounds[order], lengths[order]
    pair = pairs.prediction_bounds.searchsorted(at[starts], "right") - 1
    first_words, widths = references.word_bounds[pair], steps(references.word_bounds)[pair]
    offsets, first = bounds_of(widths), 0
    while first < len(order):
        room = offsets[first] + WORDS_PER_BLOCK // lengths[first]
        group = slice(first, max(offsets.searchsorted(room, "right") - 1, first + 1))
        yield _Lanes(references, ids, starts[group], lengths[group], first_words[group], widths[group])
        first = group.stop


class _Lanes:
    """Tables side by side. The longest comes first, and the others start later so that all end together."""

    def __init__(
        self,
        references: _References,
        ids: Array,
        starts: Array,
        lengths: Array,
        first_words: Array,
        widths: Array,
    ) -> None:
        self.references, self.ids, self.starts, self.ends = references, ids, starts, starts + lengths
        self.words = ranges(first_words, widths)
        self.shifts = bounds_of(widths)[:-1] - first_words
        self.size = 4 * len(self.words)
        self.occupied = int.from_bytes(references.occupied[self.words].tobytes(), "little")
        longest = int(lengths[0])
        step = max(WORDS_PER_BLOCK // max(len(self.words), 1), math.isqrt(longest))
        self.blocks = [range(first, min(first + step, 0)) for first in range(-longest, 0, step)]

    def growth(self) -> bytes:
        """The bits at which the last columns grow."""
        column = self.occupied
        for block in self.blocks:
            column = self._columns(column, self._matches(block))[-1]
        return (self.occupied ^ column).to_bytes(self.size, "little")

    def trace(self) -> bytes:
        """The bits of the subsequence that rouge_score picks, walking back from the end of each table."""
        before = [self.occupied]
        for block in self.blocks[:-1]:
            before.append(self._columns(before[-1], self._matches(block))[-1])
        # In each column a cursor moves to the nearest earlier token that matches or at which the length
        # grows. With the bits mirrored, a carry does that.
        occupied = _mirrored(self.occupied.to_bytes(self.size, "little"))
        cursors, taken = occupied & ~(occupied << 1), 0
        for block, first in zip(self.blocks[::-1], before[::-1], strict=True):
            matches = self._matches(block)
            for match, column in zip(matches[::-1], self._columns(first, matches)[::-1], strict=True):
                is_match = _mirrored(match)
                passable = (_mirrored(column.to_bytes(self.size, "little")) | is_match) ^ is_match
                stops = ((passable + cursors) | passable) ^ passable
                hits = stops & is_match
                cursors, taken = stops + hits, taken | hits
        return taken.to_bytes(self.size, "big").translate(_mirror_table())

    def _columns(self, column: int, matches: list[bytes]) -> list[int]:
        columns = []
        for match in matches:
            hits = column & int.from_bytes(match, "little")
            columns.append(column := ((column + hits) | (column ^ hits)) & self.occupied)
        return columns

    def _matches(self, block: range) -> list[bytes]:
        """For each of these columns, counted from the end, the bits of the tokens that equal its own."""
        references, width = self.references, len(self.words)
        origins = self.ends + block.start
        starts = np.maximum(origins, self.starts)
        lengths = np.maximum(self.ends + block.stop - starts, 0)
        at = ranges(starts, lengths)
        ids, rows = self.ids[at], at * width + (self.shifts - origins * width).repeat(lengths)
        counts = references.entry_counts[ids]
        entries = ranges(references.entry_starts[ids], counts)
        words = np.zeros(len(block) * width, _WORD)
        words[rows.repeat(counts) + references.words[entries]] = references.masks[entries]
        return [row.tobytes() for row in words.reshape(len(block), width)]


def _mirrored(bits: bytes) -> int:
    return int.from_bytes(bits.translate(_mirror_table()), "big")


@functools.cache
def _mirror_table() -> bytes:
    return np.packbits(np.unpackbits(np.arange(256, dtype=np.uint8)), bitorder="little").tobytes()
