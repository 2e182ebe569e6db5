"""ROUGE: the precision and recall of n-grams, and of longest common subsequences."""

import itertools
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any, TypedDict, Unpack

import numpy as np

from lossmith._backends import NUMPY, Array
from lossmith._extras import require
from lossmith.metrics._arrays import ratio
from lossmith.metrics._functions import once
from lossmith.metrics._site import Reading
from lossmith.text._batch import Piece
from lossmith.text._lcs import lcs_lengths, summary_hits
from lossmith.text._ngrams import Pairs, count_ngrams
from lossmith.text._results import RougeScore
from lossmith.text._runs import bounds_of, first_best, lengths_of
from lossmith.text._scanner import Tokens
from lossmith.text._tally import HEADER, TextScore, TextSums, one_batch_of
from lossmith.text._tokenizers import FOR_ROUGE, Splitter, porter, split_with


@dataclass(frozen=True, kw_only=True)
class _Options:
    variants: Sequence[str] = ("rouge1", "rouge2", "rougeL", "rougeLsum")
    tokenize: str | Splitter = "unicode"
    tokenizer_name: str | None = None
    stem: bool = False
    pad_id: Any = None


@dataclass(frozen=True, kw_only=True)
class RougeSums(_Options, TextSums):
    """The weight, then for each variant the precision, recall and F1 against the reference with the best F1."""

    name = "rouge"

    @property
    def shape(self) -> tuple[int, ...]:
        return (HEADER + 1 + 3 * len(self.variants),)

    def statistics(self, piece: Piece) -> Array:
        counts = self._counts(piece)
        by_variant = np.array([counts[variant] for variant in self.variants])
        hits, in_prediction, in_reference = by_variant.swapaxes(0, 1)
        precision, recall = hits / np.maximum(in_prediction, 1), hits / np.maximum(in_reference, 1)
        f1 = ratio(NUMPY, 2 * precision * recall, precision + recall)
        scores = np.array([precision, recall, f1]).swapaxes(0, 1)
        best = [each[:, first_best(each[2], piece.counts)] for each in scores]
        return np.concatenate([np.ones((1, len(piece.counts))), *best])

    def _counts(self, piece: Piece) -> dict[str, tuple[Array, Array, Array]]:
        """By variant, the hits of each pair, and the most that its prediction and its reference allow."""
        counts, pairs = {}, None
        is_custom = callable(self.tokenize)  # it may treat line ends and empty texts in any way
        by_line = "rougeLsum" in self.variants and not piece.holds_ids
        if by_line and (is_custom or any("\n" in text for text in piece.texts)):
            lines = [list(filter(None, text.split("\n"))) for text in piece.texts]
            keys, line_bounds = self._tokens(list(itertools.chain.from_iterable(lines)))
            pairs = Pairs(Tokens(keys, line_bounds[bounds_of(lengths_of(lines))]))
            counts["rougeLsum"] = (
                summary_hits(pairs, line_bounds),
                pairs.prediction_lengths,
                pairs.reference_lengths,
            )
        if pairs is None or is_custom:
            pairs = Pairs(piece.tokens(self._tokens))
        lengths = pairs.prediction_lengths, pairs.reference_lengths
        if orders := [int(variant[5:]) for variant in self.variants if variant[5] != "L"]:
            top = max(orders)
            by_order = zip(pairs.matches(top), *[count_ngrams(x, top) for x in lengths], strict=True)
            counts |= {f"rouge{order}": each for order, each in enumerate(by_order, 1)}
        if missing := [variant for variant in self.variants if variant not in counts]:
            counts |= dict.fromkeys(missing, (lcs_lengths(pairs), *lengths))  # on one line, Lsum is L
        return counts

    def _tokens(self, texts: Sequence[str]) -> Tokens:
        stem = porter() if self.stem else None
        if isinstance(self.tokenize, str):
            return FOR_ROUGE[self.tokenize](texts, stem)
        return split_with(self.tokenize, texts, stem)


@dataclass(frozen=True, kw_only=True)
class Rouge(_Options, TextScore):
    """The plain mean of each sample's ROUGE. It computes a `RougeScore` for each variant.

    Args:
        variants: any of "rouge1", "rouge2" and so on, "rougeL", and "rougeLsum", which takes each line for a
            sentence.
        tokenize: "unicode", which suits any script; rouge_score's "ascii"; or a function from a text to its
            tokens. The first two ignore case and punctuation.
        tokenizer_name: what states call such a function; by default its own name.
        stem: whether to apply Porter's stemmer, which is for English.
        pad_id: for token ids, the id or ids to leave out. Negative ids are always left out.
    """

    def _settle(self) -> None:
        self._settle_tokens(FOR_ROUGE)
        self._settle_flags("stem")
        several = isinstance(self.variants, Iterable) and not isinstance(self.variants, str)
        variants = set(self.variants) if several else {self.variants}
        if not variants or not all(re.fullmatch("rouge([1-9][0-9]?|100|L|Lsum)", str(x)) for x in variants):
            raise ValueError(
                f'Pass variants such as "rouge2", "rougeL" or "rougeLsum", of order at most 100; got {self.variants!r}.'
            )
        self._set("variants", tuple(sorted(map(str, variants))))
        if self.stem:
            require("nltk", "text", "stem=True")

    def _make_tally(self) -> RougeSums:
        return self._with_my_options(RougeSums)

    def _result(self, reading: Reading, sums: Array) -> dict[str, RougeScore]:
        means = ratio(NUMPY, sums[1:], sums[0]).reshape(len(self.variants), 3, *sums.shape[1:])
        return {
            name: reading.result(RougeScore(*each)) for name, each in zip(self.variants, means, strict=True)
        }


class RougeOptions(TypedDict, total=False):
    variants: Sequence[str]
    tokenize: str | Splitter
    tokenizer_name: str | None
    stem: bool
    pad_id: int | Sequence[int] | None


@one_batch_of(Rouge)
def rouge(
    predictions: Any,
    references: Any,
    *,
    weight: Array | None = None,
    mask: Array | None = None,
    **options: Unpack[RougeOptions],
) -> dict[str, RougeScore]:
    """The plain mean of each sample's ROUGE. `references[i]` is one text or several, and `Rouge` has the options.

    >>> [float(x) for x in rouge(["The cat."], ["the cat sat down on the old mat"])["rouge1"]]
    [1.0, 0.25, 0.4]
    """
    result: dict[str, RougeScore] = once(Rouge, predictions, references, weight=weight, mask=mask, **options)
    return result


def sentence_rouge(
    predictions: Any, references: Any, *, mask: Array | None = None, **options: Unpack[RougeOptions]
) -> dict[str, RougeScore]:
    """The ROUGE of each prediction by itself, and 0 under the mask.

    >>> sentence_rouge(["a b c d", "yes"], ["a c b d", "no"])["rougeL"].f1
    array([0.75, 0.  ])
    """
    result: dict[str, RougeScore] = Rouge(**options)._of_each(predictions, references, mask)
    return result
