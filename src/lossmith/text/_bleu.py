"""BLEU: the geometric mean of n-gram precisions, less a penalty for brevity."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal, TypedDict, Unpack

import numpy as np

from lossmith._backends import NUMPY, Array
from lossmith._extras import require
from lossmith._options import real
from lossmith.metrics._arrays import ratio
from lossmith.metrics._functions import once
from lossmith.metrics._site import Reading
from lossmith.text._batch import Piece
from lossmith.text._ngrams import Pairs, count_ngrams
from lossmith.text._results import BleuScore, signature
from lossmith.text._runs import bounds_of, first_best, ranges, run_sums
from lossmith.text._scanner import Tokens
from lossmith.text._tally import HEADER, MAX_ORDER, TextScore, TextSums, one_batch_of, tokenizer_name
from lossmith.text._tokenizers import FOR_BLEU, Splitter, lowered, split_with

Smoothing = Literal["exp", "floor", "add-k", "none"]

_SMOOTH_VALUES = {"floor": 0.1, "add-k": 1.0}


@dataclass(frozen=True, kw_only=True)
class _Options:
    tokenize: str | Splitter = "unicode"
    tokenizer_name: str | None = None
    lowercase: bool = False
    max_order: int = 4
    pad_id: Any = None


@dataclass(frozen=True, kw_only=True)
class BleuSums(_Options, TextSums):
    """The length of the closest reference, then the clipped matches and the prediction's n-grams by order."""

    name = "bleu"

    @property
    def shape(self) -> tuple[int, ...]:
        return (HEADER + 1 + 2 * self.max_order,)

    def statistics(self, piece: Piece) -> Array:
        pairs = Pairs(piece.tokens(self._tokens))
        surplus = pairs.reference_lengths - pairs.prediction_lengths
        closest = first_best(-2 * abs(surplus) - (surplus > 0), piece.counts)  # of two, the shorter
        totals = count_ngrams(pairs.prediction_lengths[closest], self.max_order)
        return np.concatenate(
            [[pairs.reference_lengths[closest]], self._matches(pairs, piece.counts), totals]
        )

    def _matches(self, pairs: Pairs, counts: Array) -> Array:
        """An n-gram counts as often as it matches in any one reference."""
        if pairs.count == len(counts):
            return pairs.matches(self.max_order)
        bounds = bounds_of(pairs.prediction_lengths[bounds_of(counts)[:-1]])
        in_sample = ranges(bounds[:-1].repeat(counts), pairs.prediction_lengths)
        best = np.zeros((self.max_order, bounds[-1]), np.intp)
        for row, (at, clipped) in zip(best, pairs.shared(self.max_order), strict=True):
            np.maximum.at(row, in_sample[at - pairs.prediction_bounds[0]], clipped)
        return np.array([run_sums(row, bounds) for row in best])

    def _tokens(self, texts: Sequence[str]) -> Tokens:
        texts = lowered(texts) if self.lowercase else texts
        if isinstance(self.tokenize, str):
            return FOR_BLEU[self.tokenize](texts)
        return split_with(self.tokenize, [text.rstrip() for text in texts])


@dataclass(frozen=True, kw_only=True)
class Bleu(_Options, TextScore):
    """Corpus BLEU, from 0 to 1. It computes a `BleuScore`.

    Args:
        tokenize: "unicode", which suits any script; sacrebleu's "13a", "intl", "zh", "char" or "none"; or a
            function from a text to its tokens.
        tokenizer_name: what states and signatures call such a function; by default its own name.
        pad_id: for token ids, the id or ids to leave out. Negative ids are always left out.
        smooth: what an order without matches gets: "exp", "floor", "add-k" or "none", as in sacrebleu.
        smooth_value: for "floor" (0.1) and "add-k" (1).
        effective_order: whether to leave out the orders that the predictions are too short for.
    """

    smooth: Smoothing = "exp"
    smooth_value: float | None = None
    effective_order: bool = False

    def _settle(self) -> None:
        self._settle_tokens(FOR_BLEU)
        self._settle_flags("lowercase", "effective_order")
        self._settle_integer("max_order", 1, MAX_ORDER)
        self._require_choice("smooth", "exp", "floor", "add-k", "none")
        if self.tokenize == "intl":
            require("regex", "text", 'tokenize="intl"')
        if self.smooth_value is not None and not (
            self.smooth in _SMOOTH_VALUES and 0 <= real(self.smooth_value, "smooth_value") < math.inf
        ):
            raise ValueError('smooth_value must be 0 or more, and goes with smooth="floor" or "add-k".')

    def _make_tally(self) -> BleuSums:
        return self._with_my_options(BleuSums)

    def _result(self, reading: Reading, sums: Array) -> BleuScore:
        reference_length, matches, totals = sums[0], sums[1 : 1 + self.max_order], sums[1 + self.max_order :]
        length = totals[0]
        value = _SMOOTH_VALUES.get(self.smooth) if self.smooth_value is None else float(self.smooth_value)
        precisions, exists = _smoothed(matches, totals, self.smooth, value or 0.0)
        counted = exists | (not self.effective_order)
        with NUMPY.quiet():
            penalty = np.where(length < reference_length, np.exp(1 - reference_length / length), 1)
            mean_log = ratio(
                NUMPY, np.where(counted, np.log(precisions), 0).sum(0), counted.sum(0), -math.inf
            )
        return BleuScore(
            score=reading.result(penalty * np.exp(mean_log)),
            precisions=reading.result(precisions.T),
            brevity_penalty=reading.result(penalty),
            prediction_length=reading.result(length),
            reference_length=reading.result(reference_length),
            signature=signature(
                reading.data,
                self.lowercase,
                eff=self.effective_order,
                tok=tokenizer_name(self.tokenize, self.tokenizer_name),
                smooth=self.smooth if value is None else f"{self.smooth}[{value:.2f}]",
                order=None if self.max_order == 4 else self.max_order,
            ),
        )


def _smoothed(matches: Array, totals: Array, method: Smoothing, value: float) -> tuple[Array, Array]:
    """The precisions, all 0 if not one token matches, and which orders have n-grams."""
    any_match = matches[0] > 0
    if method == "add-k":
        matches, totals = [np.concatenate([x[:1], x[1:] + value]) for x in (matches, totals)]
    elif method == "floor":
        matches = np.where(matches == 0, value, matches)
    elif method == "exp":
        matches = np.where(matches == 0, 0.5 ** (matches == 0).cumsum(0), matches)
    return ratio(NUMPY, matches * any_match, totals), totals > 0


class BleuOptions(TypedDict, total=False):
    tokenize: str | Splitter
    tokenizer_name: str | None
    lowercase: bool
    max_order: int
    pad_id: int | Sequence[int] | None
    smooth: Smoothing
    smooth_value: float | None
    effective_order: bool


@one_batch_of(Bleu)
def bleu(
    predictions: Any,
    references: Any,
    *,
    weight: Array | None = None,
    mask: Array | None = None,
    **options: Unpack[BleuOptions],
) -> BleuScore:
    """Corpus BLEU, from 0 to 1. `references[i]` is one text or several, and `Bleu` has the options.

    >>> result = bleu(["the cat sat on a mat"], [["the cat sat on the mat", "a cat was on a mat"]])
    >>> print(f"{result.score:.4f}", result.precisions.round(2), result.signature)
    0.7071 [1.   1.   0.75 0.33] nrefs:2|case:mixed|eff:no|tok:unicode|smooth:exp
    """
    result: BleuScore = once(Bleu, predictions, references, weight=weight, mask=mask, **options)
    return result


def sentence_bleu(
    predictions: Any, references: Any, *, mask: Array | None = None, **options: Unpack[BleuOptions]
) -> BleuScore:
    """The BLEU of each prediction by itself, and 0 under the mask. `effective_order` is on by default.

    >>> sentence_bleu(["good morning", "bye"], ["good morning", "hello"]).score
    array([1., 0.])
    """
    options.setdefault("effective_order", True)
    result: BleuScore = Bleu(**options)._of_each(predictions, references, mask)
    return result
