"""chrF: an F-score on the n-grams of characters, and for chrF++ of words too."""

from dataclasses import dataclass
from typing import Any, TypedDict, Unpack

import numpy as np

from lossmith._backends import NUMPY, Array
from lossmith.metrics._arrays import ratio
from lossmith.metrics._functions import once
from lossmith.metrics._site import Reading
from lossmith.text._batch import Piece
from lossmith.text._ngrams import Pairs, count_ngrams
from lossmith.text._results import ChrfScore, signature
from lossmith.text._runs import first_best
from lossmith.text._scanner import Tokens
from lossmith.text._tally import HEADER, MAX_ORDER, TextScore, TextSums, one_batch_of
from lossmith.text._tokenizers import characters, chrf_words, lowered


@dataclass(frozen=True, kw_only=True)
class _Options:
    char_order: int = 6
    word_order: int = 0
    beta: float = 2.0
    lowercase: bool = False
    whitespace: bool = False


@dataclass(frozen=True, kw_only=True)
class ChrfSums(_Options, TextSums):
    """By order, the matches, then the prediction's n-grams, then those of the reference that scores best."""

    name = "chrf"

    @property
    def shape(self) -> tuple[int, ...]:
        return (HEADER + 3 * (self.char_order + self.word_order),)

    def statistics(self, piece: Piece) -> Array:
        if piece.holds_ids:
            raise TypeError("chrF compares characters, so it takes strings. Decode the token ids.")
        texts = lowered(piece.texts) if self.lowercase else piece.texts
        counts = _counts(characters(texts, self.whitespace), self.char_order)
        if self.word_order:
            counts = np.concatenate([counts, _counts(chrf_words(texts), self.word_order)], axis=1)
        percent = 100 * _f_score(counts, self.beta)[0]  # which rounds ties as in sacrebleu
        return counts.reshape(-1, len(percent))[:, first_best(percent, piece.counts)]


def _counts(tokens: Tokens, max_order: int) -> Array:
    pairs = Pairs(tokens)
    in_reference = count_ngrams(pairs.reference_lengths, max_order)
    in_prediction = count_ngrams(pairs.prediction_lengths, max_order) * (in_reference > 0)
    return np.array([pairs.matches(max_order), in_prediction, in_reference])


def _f_score(counts: Array, beta: float) -> tuple[Array, Array, Array]:
    """The score, and the precision and recall that it is of: their means over the orders that both sides have."""
    matches, in_prediction, _ = counts
    precision, recall = ratio(
        NUMPY, ratio(NUMPY, matches, counts[1:]).cumsum(1)[:, -1], (in_prediction > 0).sum(0)
    )
    return ratio(NUMPY, (1 + beta**2) * precision * recall, beta**2 * precision + recall), precision, recall


@dataclass(frozen=True, kw_only=True)
class Chrf(_Options, TextScore):
    """Corpus chrF, from 0 to 1. It computes a `ChrfScore`.

    Args:
        word_order: 2 gives chrF++.
        beta: how many times as much recall counts as precision.
        whitespace: whether the n-grams of characters include it.
    """

    def _settle(self) -> None:
        self._settle_flags("lowercase", "whitespace")
        self._settle_integer("char_order", 1, MAX_ORDER)
        self._settle_integer("word_order", 0, MAX_ORDER)
        self._settle_number("beta", high=1e100)

    def _make_tally(self) -> ChrfSums:
        return self._with_my_options(ChrfSums)

    def _result(self, reading: Reading, sums: Array) -> ChrfScore:
        counts = sums.reshape(3, self.char_order + self.word_order, *sums.shape[1:])
        score, precision, recall = map(reading.result, _f_score(counts, self.beta))
        settings = {"eff": True, "nc": self.char_order, "nw": self.word_order, "space": self.whitespace}
        beta = None if self.beta == 2 else f"{self.beta:g}"
        signed = signature(reading.data, self.lowercase, **settings, beta=beta)
        return ChrfScore(score=score, precision=precision, recall=recall, signature=signed)


class ChrfOptions(TypedDict, total=False):
    char_order: int
    word_order: int
    beta: float
    lowercase: bool
    whitespace: bool


@one_batch_of(Chrf)
def chrf(
    predictions: Any,
    references: Any,
    *,
    weight: Array | None = None,
    mask: Array | None = None,
    **options: Unpack[ChrfOptions],
) -> ChrfScore:
    """Corpus chrF, from 0 to 1. `references[i]` is one text or several, and `Chrf` has the options.

    >>> float(chrf(["abcd"], ["abxy"], char_order=1).score)
    0.5
    """
    result: ChrfScore = once(Chrf, predictions, references, weight=weight, mask=mask, **options)
    return result


def sentence_chrf(
    predictions: Any, references: Any, *, mask: Array | None = None, **options: Unpack[ChrfOptions]
) -> ChrfScore:
    """The chrF of each prediction by itself, and 0 under the mask.

    >>> sentence_chrf(["colour", "red"], ["colour", "pink"]).score
    array([1., 0.])
    """
    result: ChrfScore = Chrf(**options)._of_each(predictions, references, mask)
    return result
