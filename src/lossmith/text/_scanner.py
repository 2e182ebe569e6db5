"""Cuts many texts into tokens at once, on one array of their characters."""

import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from lossmith._backends import Array
from lossmith.text._characters import DASH, DIGIT, EDGE, GAP, LETTER, MARK, POINT, SOLO
from lossmith.text._runs import bounds_of, last_equal, lengths_of, numbered, where

#: By the length of a token, the bytes of a key that it leaves unused.
_UNUSED = np.array([-1 << 8 * length for length in range(8)] + [0])


class Tokens(NamedTuple):
    """The tokens of several texts, one text after another."""

    keys: Array  # an int64 for each token, which equal tokens share
    bounds: Array  # of the texts


def code_points(text: str) -> Array:
    return np.frombuffer(text.encode("utf-32-le", "surrogatepass"), "<u4")


def split_outside_numbers(kinds: Array) -> None:
    """Settles points and dashes as the regular expressions of mteval do, which keep 3.14 and 1,000 whole.

    Those take a row of points two at a time, so its parity decides whether the last one joins a number.
    """
    points, dashes = where(kinds == POINT), where(kinds == DASH)
    before = _before_row(kinds, points)
    is_odd = (points - before) & 1 == 1
    stays = _is_numeric(kinds[points + 1]) & (is_odd == _is_numeric(kinds[before]))
    kinds[points[~stays]] = SOLO
    kinds[dashes[kinds[dashes - 1] == DIGIT]] = SOLO


def split_one_end(kinds: Array) -> None:
    """Settles points as chrF++ does: a word loses one, from its end or else from its start."""
    edges = where((kinds[1:] == GAP) != (kinds[:-1] == GAP))
    first, last = edges[::2] + 1, edges[1::2]
    chosen = np.where(kinds[last] == POINT, last, first)
    kinds[chosen[kinds[chosen] == POINT]] = SOLO


@dataclass(frozen=True)
class Scanner:
    kind_of: Callable[[str], int]
    settle: Callable[[Array], None] | None = None  # makes some points and dashes solo
    edge: int = GAP

    def __call__(self, texts: Sequence[str], stem: Callable[[str], str] | None = None) -> Tokens:
        text = " ".join(["", *texts, " " * 8])  # so that 8 bytes can be read from the start of any token
        separators = bounds_of(lengths_of(texts) + 1)
        letters, alphabet = _narrow(text)
        kinds = _kinds(self.kind_of, letters, alphabet)
        kinds[separators] = self.edge
        if self.settle is not None:
            self.settle(kinds)
        starts, ends = _spans(kinds)
        keys = _keys(letters.tobytes(), starts * letters.itemsize, ends * letters.itemsize)
        if stem is not None:
            last = last_equal(keys)
            distinct = where(last == np.arange(len(last)))
            spans = map(slice, starts[distinct].tolist(), ends[distinct].tolist())
            keys[distinct] = numbered([stem(text[span]) for span in spans])
            keys = keys[last]
        return Tokens(keys, starts.searchsorted(separators))


def _narrow(text: str) -> tuple[Array, Array]:
    """The characters in the smallest integers that hold them, and the code points of those from 128 on."""
    if text.isascii():
        return np.frombuffer(text.encode(), np.uint8), np.empty(0, np.intp)
    codes = code_points(text)
    at = where(codes > 127)
    wide = codes[at].astype(np.intp)
    occurs = np.zeros(wide.max(initial=0) + 1, bool)
    occurs[wide] = True
    alphabet = where(occurs)
    letters = codes.astype(np.min_scalar_type(128 + len(alphabet)))  # the largest value stays free
    numbers = np.empty(len(occurs), letters.dtype)
    numbers[alphabet] = np.arange(128, 128 + len(alphabet))
    letters[at] = numbers.take(wide)
    return letters, alphabet


def _kinds(kind_of: Callable[[str], int], letters: Array, alphabet: Array) -> Array:
    of_ascii, of_code = _remembered(kind_of)
    table = of_ascii + bytes(map(of_code, alphabet.tolist()))
    if letters.itemsize == 1:  # `take` would first widen each letter to 8 bytes
        return np.frombuffer(bytearray(letters.data).translate(table.ljust(256)), np.uint8)
    return np.frombuffer(table, np.uint8).take(letters)


@functools.cache
def _remembered(kind_of: Callable[[str], int]) -> tuple[bytes, Callable[[int], int]]:
    of_code = functools.cache(lambda code: kind_of(chr(code)))
    return bytes(map(of_code, range(128))), of_code


def _is_numeric(kinds: Array) -> Array:
    return (kinds == DIGIT) | (kinds == EDGE)


def _before_row(kinds: Array, at: Array) -> Array:
    """For all characters of one kind, the nearest earlier one of another kind."""
    before = at - 1
    return np.maximum.accumulate(before * (kinds[before] != kinds[at]))


def _spans(kinds: Array) -> tuple[Array, Array]:
    """Where each token starts and ends."""
    in_word, in_token = kinds >= LETTER, kinds >= SOLO
    joins_next = in_word[:-1] & in_word[1:]
    marks = where(kinds == MARK)
    if len(marks):
        marks = marks[kinds[_before_row(kinds, marks)] == SOLO]
        joins_next[marks] = False
        joins_next[marks - 1] = True
    return where(in_token[1:] > joins_next) + 1, where(in_token[:-1] > joins_next) + 1


def _keys(data: bytes, starts: Array, ends: Array, rounds: int = 4) -> Array:
    """A token of up to 8 bytes is its own key. Longer ones are numbered, by their first 8 and the rest."""
    lengths = ends - starts
    from_each_byte = np.ndarray(len(data) - 7, "<i8", data, strides=(1,))
    keys = from_each_byte[starts] | _UNUSED.take(lengths, mode="clip")
    long = where(lengths > 8)
    starts, ends = starts[long], ends[long]
    if len(long) > 200 and rounds:
        numbers = last_equal(keys[long], _keys(data, starts + 8, ends, rounds - 1))
    else:
        numbers = numbered(map(data.__getitem__, map(slice, starts.tolist(), ends.tolist())))
    keys[long] = numbers << 32 | 0xFFFFFFFF  # no short token starts with unused bytes
    return keys
