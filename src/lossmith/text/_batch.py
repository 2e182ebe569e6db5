"""One batch of text or token ids, without its masked samples, in pieces that fit the cache."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from lossmith._backends import NUMPY, Array
from lossmith._inputs import align, align_mask
from lossmith.metrics._arrays import checked_weight, require_target
from lossmith.metrics._site import Inputs
from lossmith.text._corpus import on_host, read_rows, read_texts
from lossmith.text._ids import holds_ids, read_ids
from lossmith.text._runs import bounds_of, lengths_of, where
from lossmith.text._scanner import Tokens

#: Characters or ids a piece.
PIECE_SIZE = 1 << 17
_FEW = 256  # pairs, whose lengths Python adds up faster than NumPy


class Piece(NamedTuple):
    texts: list[Any]  # all the references, and then the prediction of each: strings, or arrays of ids
    counts: Array  # of references, for each sample

    @property
    def holds_ids(self) -> bool:
        return not isinstance(self.texts[0], str)

    def tokens(self, tokenize: Callable[[Sequence[str]], Tokens]) -> Tokens:
        if self.holds_ids:
            return Tokens(np.concatenate(self.texts), bounds_of(lengths_of(self.texts)))
        return tokenize(self.texts)


class Batch:
    """`kept` has the indices of the unmasked samples, which the weights and the pieces are of."""

    def __init__(self, inputs: Inputs, pad_id: tuple[int, ...] | None) -> None:
        require_target(inputs)
        predictions, references = read_rows(inputs.pred, inputs.target)
        self.size = len(predictions)
        mask, token_mask = _read_mask(inputs.mask, self.size)
        self.kept = np.arange(self.size) if mask is None else where(mask)
        self.weight = _read_weight(inputs.weight, mask, self.size)[self.kept]
        unmasked = _take(predictions, self.kept)
        self.holds_ids = len(unmasked) > 0 and holds_ids(unmasked)
        if self.holds_ids:
            token_mask = None if token_mask is None else token_mask[self.kept]
            read = read_ids(unmasked, _take(references, self.kept), pad_id, token_mask)
            self.predictions, self.references, self.counts = read
            return
        if token_mask is not None and len(unmasked):
            raise ValueError(f"mask has shape {token_mask.shape}, but text takes one value a sample.")
        if mask is not None:  # blanks keep the indices in errors right
            predictions, references = [
                [text if is_kept else "" for text, is_kept in zip(texts, mask, strict=True)]
                for texts in (predictions, references)
            ]
        predictions, references, counts = read_texts(predictions, references)
        self.predictions, self.counts = _take(predictions, self.kept), np.array(counts, np.intp)[self.kept]
        self.references = references if mask is None else _take(references, where(mask.repeat(counts)))

    def pieces(self) -> Iterator[Piece]:
        predictions, references = self.predictions, self.references
        if len(predictions) < len(references):
            predictions = _take(predictions, np.arange(len(predictions)).repeat(self.counts))
        if len(references) <= _FEW and sum(map(len, references + predictions)) <= PIECE_SIZE:
            yield Piece(references + predictions, self.counts)
            return
        bounds = bounds_of(self.counts)
        sizes = bounds_of(lengths_of(predictions) + lengths_of(references) + 1)[bounds]
        first = 0
        while first < len(self.counts):
            stop = max(sizes.searchsorted(sizes[first] + PIECE_SIZE) - 1, first + 1)
            pairs = slice(bounds[first], bounds[stop])
            yield Piece(references[pairs] + predictions[pairs], self.counts[first:stop])
            first = stop


def _take(rows: Any, indices: Array) -> Any:
    """`indices` never fall, so as many as there are rows means all of them."""
    if len(indices) == len(rows):
        return rows
    return rows[indices] if isinstance(rows, np.ndarray) else [rows[i] for i in indices.tolist()]


def _read_mask(mask: Any, size: int) -> tuple[Array | None, Array | None]:
    """Which samples are kept, and for a mask with two axes, which of their tokens."""
    if mask is None:
        return None, None
    mask = NUMPY.convert(on_host(mask), None)
    if mask.ndim == 2 and len(mask) == size and mask.shape[1] != 1:
        return mask.any(axis=1), mask != 0
    return np.broadcast_to(align_mask(NUMPY, mask, np.empty(size), None), size), None


def _read_weight(weight: Any, mask: Array | None, size: int) -> Array:
    ones = np.ones(size)
    if weight is None:
        return ones
    return checked_weight(NUMPY, ones * align(NUMPY, on_host(weight), ones, None, "weight"), mask)[0]
