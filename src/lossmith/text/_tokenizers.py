"""The tokenisers by name, and those of users."""

import functools
import itertools
import re
import unicodedata
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

import numpy as np

from lossmith.text import _characters
from lossmith.text._characters import EDGE
from lossmith.text._corpus import as_rows
from lossmith.text._runs import bounds_of, lengths_of, numbered
from lossmith.text._scanner import Scanner, Tokens, code_points, split_one_end, split_outside_numbers

#: From a text to its tokens, as a list or as a string with spaces between them.
Splitter: TypeAlias = Callable[[str], Any]
Stemmer: TypeAlias = Callable[[str], str]

#: Soft hyphens, joiners, direction marks, byte order marks and variation selectors.
_INVISIBLE = (
    "[\xad\u061c\u200c-\u200f\u202a-\u202e\u2060\u2066-\u2069\ufe00-\ufe0f\ufeff\U000e0100-\U000e01ef]"
)
_MARKUP = (("<skipped>", ""), ("-\n", ""), ("&quot;", '"'), ("&amp;", "&"), ("&lt;", "<"), ("&gt;", ">"))


def characters(texts: Sequence[str], spaces: bool = False) -> Tokens:
    if not spaces:
        texts = ["".join(text.split()) for text in texts]
    return Tokens(code_points("".join(texts)).astype(np.int64), bounds_of(lengths_of(texts)))


def _bleu_words(texts: Sequence[str]) -> Tokens:
    return Scanner(_characters.for_bleu, split_outside_numbers)(_without_markup(_canonical(texts)))


def _13a(texts: Sequence[str]) -> Tokens:
    return Scanner(_characters.for_13a, split_outside_numbers)(_without_markup(texts))


def _intl(texts: Sequence[str]) -> Tokens:
    return Scanner(_characters.for_intl, split_outside_numbers, EDGE)([text.rstrip() for text in texts])


def _zh(texts: Sequence[str]) -> Tokens:
    return Scanner(_characters.for_zh, split_outside_numbers, EDGE)([text.strip() for text in texts])


def _rouge_words(texts: Sequence[str], stem: Stemmer | None) -> Tokens:
    return Scanner(_characters.for_rouge)(_canonical(lowered(texts)), stem)


def _ascii(texts: Sequence[str], stem: Stemmer | None) -> Tokens:
    return Scanner(_characters.for_ascii)(lowered(texts), stem)


chrf_words = Scanner(_characters.for_chrf, split_one_end)

FOR_BLEU: dict[str, Callable[[Sequence[str]], Tokens]] = {
    "unicode": _bleu_words,
    "13a": _13a,
    "intl": _intl,
    "zh": _zh,
    "char": characters,
    "none": Scanner(_characters.for_spaces),
}
FOR_ROUGE = {"unicode": _rouge_words, "ascii": _ascii}


def split_with(splitter: Splitter, texts: Sequence[str], stem: Stemmer | None = None) -> Tokens:
    """The tokens of a user's tokeniser, which sees each distinct text once."""
    split = {text: _as_list(splitter(text)) for text in dict.fromkeys(texts)}
    if stem is not None:
        split = {text: [stem(x) if isinstance(x, str) else x for x in each] for text, each in split.items()}
    tokens = [split[text] for text in texts]
    return Tokens(numbered(itertools.chain.from_iterable(tokens)), bounds_of(lengths_of(tokens)))


def _as_list(tokens: Any) -> list[Any]:
    if isinstance(tokens, str):
        return tokens.split()
    listed = list(as_rows(tokens, "The tokeniser's result"))
    # Objects that compare by identity would never match.
    if listed and not isinstance(listed[0], str | bytes | int | np.integer):
        raise TypeError(f"A tokeniser must return strings or integers, not {type(listed[0]).__name__}.")
    return listed


@functools.cache
def porter() -> Stemmer:
    """The stemmer of rouge_score, which leaves short words alone."""
    from nltk.stem.porter import PorterStemmer

    stem = PorterStemmer().stem
    return functools.lru_cache(1 << 16)(lambda word: stem(word, False) if len(word) > 3 else word)


def lowered(texts: Sequence[str]) -> list[str]:
    return list(map(str.lower, texts))


def _canonical(texts: Sequence[str]) -> list[str]:
    """Texts that look the same become the same."""
    remove = re.compile(_INVISIBLE).sub
    return [text if text.isascii() else unicodedata.normalize("NFC", remove("", text)) for text in texts]


def _without_markup(texts: Sequence[str]) -> list[str]:
    return [_unescaped(text) if "&" in text or "<" in text or "\n" in text else text for text in texts]


def _unescaped(text: str) -> str:
    text = text.rstrip()
    for markup, meaning in _MARKUP:
        text = text.replace(markup, meaning)
    return text
