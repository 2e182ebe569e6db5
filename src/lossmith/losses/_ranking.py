"""Losses on the order of a list."""

import math
from functools import partial
from typing import Unpack

from lossmith._backends import Array
from lossmith._inputs import both, convert, pair
from lossmith._typing import loss_function
from lossmith._values import Range
from lossmith.losses._batch import Reduce
from lossmith.losses._categorical import LOGITS
from lossmith.losses._entry import vectorwise

_RELEVANCE_RANGE = Range(
    0, math.inf, "A relevance of {value:.9g} is not 0 or more. For padding, pass item_mask=."
)


@loss_function
def ranking_softmax(
    scores: Array,
    relevance: Array,
    *,
    item_mask: Array | None = None,
    axis: int = -1,
    **options: Unpack[Reduce],
) -> Array:
    """-sum(relevance * log softmax(scores)) over each list along `axis`. Relevances are not normalised.

    Args:
        item_mask: in the shape of `scores`, nonzero for the items that exist. A list with none is masked.
            `mask` and `weight` apply to whole lists.

    >>> round(float(ranking_softmax([[0.0, 0.0, 9.0]], [[2, 0, 0]], item_mask=[[1, 1, 0]])), 4)
    1.3863
    """
    batch = vectorwise(scores, relevance, axis, **options)
    xp, axis = batch.xp, batch.vector_axis
    if item_mask is not None:
        exists = xp.astype(
            pair(xp, batch.pred, convert(xp, item_mask, batch.pred, "item_mask"), name="item_mask"), xp.bool
        )
        batch.mask = both(batch.mask, xp.any(exists, axis=axis, keepdims=True))
        batch.pred = xp.where(exists, xp.astype(batch.pred, batch.dtype, copy=False), -math.inf)
        batch.target = xp.keep(exists, xp.astype(batch.target, batch.dtype, copy=False))
    return batch.reduce(partial(LOGITS.of_distribution, axis=axis), target_range=_RELEVANCE_RANGE)
