"""The n-grams that predictions share with their references."""

from collections.abc import Iterator

import numpy as np

from lossmith._backends import Array
from lossmith.text._runs import last_equal, run_sums, steps, where
from lossmith.text._scanner import Tokens


class Pairs:
    """The tokens of some references, and then those of one prediction for each.

    A token's id is the position of its last occurrence in its pair, so no two pairs share an id.
    """

    def __init__(self, tokens: Tokens) -> None:
        self.count = len(tokens.bounds) // 2
        self.bounds, self.prediction_bounds = tokens.bounds, tokens.bounds[self.count :]
        lengths = steps(tokens.bounds)
        self.reference_lengths, self.prediction_lengths = lengths[: self.count], lengths[self.count :]
        self.ids = last_equal(tokens.keys, (np.arange(2 * self.count) % self.count).repeat(lengths))

    def shared(self, max_order: int) -> Iterator[tuple[Array, Array]]:
        """For each order, positions in the predictions and the clipped count of the n-gram at each.

        An n-gram is counted at its last occurrence.
        """
        ids = self.ids
        at: Array = np.arange(len(ids))
        has_next = np.ones(len(ids) + 1, bool)
        has_next[self.bounds - 1] = False
        has_next = has_next[:-2]
        for order in range(1, max_order + 1):
            split = at.searchsorted(self.prediction_bounds[0])
            in_reference = np.bincount(ids[:split], minlength=len(ids))
            clipped = np.minimum(in_reference, np.bincount(ids[split:], minlength=len(ids)), out=in_reference)
            yield at[split:], clipped[split:]
            if order < max_order:
                # A longer n-gram can be shared only if the two that overlap to make it are.
                is_shared: Array = (clipped > 0).take(ids)
                kept = where(is_shared[:-1] & is_shared[1:] & has_next)
                ids = last_equal(ids.take(kept) << 32 | ids[1:].take(kept))
                at, has_next = at.take(kept), steps(kept) == 1

    def matches(self, max_order: int) -> Array:
        """The number of shared n-grams, by order and pair."""
        bounds = self.prediction_bounds
        return np.array(
            [run_sums(clipped, at.searchsorted(bounds)) for at, clipped in self.shared(max_order)]
        )


def count_ngrams(lengths: Array, max_order: int) -> Array:
    """The number of n-grams in texts of these lengths, by order and text."""
    return np.maximum(lengths - np.arange(max_order)[:, None], 0)
