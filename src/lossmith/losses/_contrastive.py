"""Losses that draw embeddings of one kind together, and push the others away."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any, Unpack

import numpy as np

from lossmith._backends import NUMPY, Array, Backend, backend_of, pytree_children
from lossmith._backends.lattice import IMPOSSIBLE
from lossmith._inputs import both, has_labels, label_column, neutral, precision_of, require_room_for_pairs
from lossmith._options import flag, number, positive
from lossmith._typing import loss_function
from lossmith.losses._batch import Batch, Reduce
from lossmith.losses._categorical import LOGITS, reduce_log_loss
from lossmith.losses._cosine import inverse_magnitude, unit_vectors
from lossmith.losses._entry import enter_loss, partner, vectorwise
from lossmith.losses._formula import Terms
from lossmith.losses._hinge import ramp


@loss_function
def triplet(
    anchor: Array,
    positive: Array,
    negative: Array,
    *,
    margin: float = 1.0,
    p: float = 2.0,
    swap: bool = False,
    axis: int = -1,
    **options: Unpack[Reduce],
) -> Array:
    """max(0, margin + |anchor - positive| - |anchor - negative|), for the vectors along `axis`.

    For a distance of your own, pass the two distances to `margin_ranking`.

    Args:
        p: the order of the norm, from 1 to infinity.
        swap: use |positive - negative| in place of |anchor - negative| where that is less.

    >>> float(triplet([[0.0, 0.0]], [[3.0, 4.0]], [[0.0, 2.0]]))
    4.0
    """
    batch, swap = vectorwise(anchor, positive, axis, **options), flag(swap, "swap")
    margin, norm = number(margin, "margin"), partial(_norm, p=number(p, "p", low=1), axis=batch.vector_axis)

    def formula(xp: Backend, anchor: Array, positive: Array, negative: Array) -> Terms:
        (near, near_slope), (far, far_slope) = norm(xp, anchor - positive), norm(xp, anchor - negative)
        swapped = norm(xp, positive - negative)[0] if swap else None
        losses, _ = triplet_hinge(xp, near, far, swapped, margin=margin)

        def slope() -> tuple[Array, Array]:
            share = 1.0 if swapped is None else (1 + xp.sign(swapped - far)) / 2  # of `far` in the minimum
            return xp.add_product(near_slope(), -share, far_slope()), xp.step(losses)

        return losses, slope

    return batch.reduce(formula, partner(batch, negative, "negative"))


def triplet_hinge(
    xp: Backend, near: Array, far: Array, swapped: Array | None, *, margin: float, steep: bool = False
) -> Terms:
    return ramp(xp, margin + near - (far if swapped is None else xp.minimum(far, swapped)), steep)


def _norm(xp: Backend, x: Array, *, p: float, axis: int) -> tuple[Array, Callable[[], Array]]:
    """The p-norm and its derivative, which is 0 at 0."""
    if p == 1:
        return xp.sum(xp.abs(x), axis=axis, keepdims=True), lambda: xp.sign(x)
    if p == math.inf:
        top = xp.max(xp.abs(x), axis=axis, keepdims=True)

        def shared_among_ties() -> Array:
            tied = xp.reaches(xp.abs(x) - top, 0.0)
            return xp.sign(x) * tied / xp.sum(tied, axis=axis, keepdims=True)

        return top, shared_among_ties
    scale = inverse_magnitude(xp, x, axis)  # so that the powers neither overflow nor vanish
    x = xp.scale(x, scale)
    total = xp.sum(xp.square(x) if p == 2 else xp.abs(x) ** p, axis=axis, keepdims=True)
    root = xp.where(total == 0, 1.0, total) ** (1 / p)

    def slope() -> Array:
        return xp.scale(x if p == 2 else xp.sign(x) * xp.abs(x) ** (p - 1), root ** (1 - p))

    return xp.where(total == 0, 0.0, root / scale), slope


@loss_function
def info_nce(
    queries: Array, keys: Array, *, temperature: Array | float = 0.07, **options: Unpack[Reduce]
) -> Array:
    """Cross-entropy of picking each query's own key among all keys, by cosine / temperature.

    For CLIP's loss, average this with `info_nce(keys, queries)`.

    Args:
        queries, keys: (..., samples, features). Each leading index is a separate group. A masked sample
            is neither a query nor a key.
        temperature: a positive number, or a trainable array that holds one.

    >>> round(float(info_nce([[1.0, 0.0], [0.0, 1.0]], [[2.0, 0.0], [0.0, 2.0]], temperature=1.0)), 4)
    0.3133
    """
    batch = vectorwise(queries, keys, -1, **options)
    xp, axis = batch.xp, batch.vector_axis
    logits = _cosines(batch, batch.target, temperature)
    own = xp.broadcast_to(xp.positions(logits, axis - 1), (*xp.shape(logits)[:-1], 1))
    if batch.mask is not None:
        logits = xp.where(xp.matrix_transpose(batch.mask), logits, -math.inf)
    if logits.shape[axis] == 0:
        return batch.reduce_given(xp.sum(logits, axis=axis, keepdims=True))
    batch.pred, batch.target, batch.has_labels = logits, own, True
    return reduce_log_loss(batch, LOGITS, None, 0.0)


@loss_function
def ntxent(
    embeddings: Array, labels: Array, *, temperature: Array | float = 0.07, **options: Unpack[Reduce]
) -> Array:
    """For each two samples of one label, cross-entropy of picking the second over all samples of other labels.

    The logits are cosine / temperature. A sample's loss is the sum over its pairs, and the mean is over pairs.

    Args:
        embeddings: (..., samples, features). Each leading index is a separate group. A masked sample is in
            no pair, and is no rival.
        labels: (..., samples). Any numbers will do.
        temperature: a positive number, or a trainable array that holds one.

    >>> round(float(ntxent([[1.0, 0.0], [1.0, 0.0], [0.0, 1.0]], [7, 7, 3], temperature=1.0)), 4)
    0.3133
    """
    batch, alike, unlike = _labelled(embeddings, labels, options)
    xp, logits = batch.xp, _cosines(batch, None, temperature)
    of_pair = xp.softplus(_log_sum_exp(xp, logits, unlike) - logits)
    batch.share = xp.sum(xp.astype(alike, batch.dtype), axis=-1, keepdims=True)
    return batch.reduce_given(xp.sum(xp.keep(alike, of_pair), axis=-1, keepdims=True))


@loss_function
def circle(
    embeddings: Array, labels: Array, *, gamma: float = 80.0, margin: float = 0.4, **options: Unpack[Reduce]
) -> Array:
    """Circle loss: asks for cosines above 1 - margin within a label, and below margin across labels.

    softplus(logsumexp(gamma (1 + margin - s) (1 - margin - s)) + logsumexp(gamma max(0, s + margin) (s - margin))),
    the first over the cosines s to samples of the same label, and the second over the rest. The mean is over
    the samples that have both. The inputs are those of `ntxent`.

    >>> round(float(circle([[1.0, 0.0], [1.0, 0.0], [0.0, 1.0]], [7, 7, 3], gamma=1.0)), 4)
    0.5459
    """
    batch, alike, unlike = _labelled(embeddings, labels, options)
    xp, gamma, margin = batch.xp, positive(gamma, "gamma"), number(margin, "margin", high=1)
    losses = circle_losses(xp, _cosines(batch, None, 1.0), alike, unlike, gamma, margin)
    has_both = xp.any(alike, axis=-1, keepdims=True) & xp.any(unlike, axis=-1, keepdims=True)
    batch.share = xp.astype(has_both, batch.dtype)
    return batch.reduce_given(losses)


def circle_losses(
    xp: Backend, cosines: Array, alike: Array, unlike: Array, gamma: float, margin: float
) -> Array:
    pull = xp.relu(1 + margin - cosines) * (1 - margin - cosines)
    push = xp.relu(cosines + margin) * (cosines - margin)
    return xp.softplus(_log_sum_exp(xp, gamma * pull, alike) + _log_sum_exp(xp, gamma * push, unlike))


def is_diagonal(xp: Backend, matrix: Array) -> Array:
    return xp.positions(matrix, matrix.ndim - 2) == xp.positions(matrix, matrix.ndim - 1)


def _labelled(embeddings: Array, labels: Array, options: Any) -> tuple[Batch, Array, Array]:
    """The batch, which pairs of different samples share a label, and which do not."""
    xp, embeddings, converted, _ = enter_loss(embeddings, labels, options)
    labels = _told_apart(xp, labels, converted)
    _require_samples(embeddings)
    axis = embeddings.ndim - 1
    require_room_for_pairs(*tuple(embeddings.shape)[:-1], embeddings.shape[-2])
    if not has_labels(embeddings.shape, labels, axis):
        raise ValueError(f"Expected one label a sample, got shape {tuple(labels.shape)}.")
    batch = Batch(xp, embeddings, None, precision_of(xp, embeddings), axis, **options)
    labels = label_column(xp, embeddings, labels, axis)
    if xp.kind(labels) == "real floating":
        batch.require(~xp.isnan(labels), "A label is NaN. If it marks padding, mask it.")
    same = labels == xp.matrix_transpose(labels)
    present = None if batch.mask is None else batch.mask & xp.matrix_transpose(batch.mask)
    return batch, both(present, same & ~is_diagonal(xp, same)), both(present, ~same)


def _told_apart(xp: Backend, given: Any, converted: Array) -> Array:
    """JAX without x64 rounds large host numbers to float32, which would merge ids. So renumber those."""
    if (
        xp.widest_float(converted) != xp.float32
        or converted.dtype != xp.float32
        or any(backend_of(part) is not None for part in pytree_children(given) or [given])
    ):
        return converted
    ids = NUMPY.convert(given, None)
    ranks = np.unique(ids, return_inverse=True)[1].reshape(ids.shape)
    return xp.convert(np.where(np.isnan(ids), np.nan, ranks), converted)


def _require_samples(embeddings: Array) -> None:
    if embeddings.ndim < 2 or embeddings.shape[-1] == 0:
        raise ValueError(f"Expected shape (..., samples, features), got {tuple(embeddings.shape)}.")


def _cosines(batch: Batch, keys: Array | None, temperature: Array | float) -> Array:
    """The cosine of each of the batch's vectors with each key, or with each other, over the temperature."""
    _require_samples(batch.pred)
    xp = batch.xp
    require_room_for_pairs(*tuple(batch.pred.shape)[:-1], batch.pred.shape[-2])

    def unit(x: Array) -> Array:
        with xp.quiet():
            return unit_vectors(xp, neutral(xp, x, batch.mask, batch.dtype), -1)

    if type(temperature) in (int, float):
        temperature = positive(temperature, "temperature")
    else:
        temperature = xp.reshape(batch.one_number(temperature, "temperature"), (1,) * batch.pred.ndim)
        batch.require(temperature > 0, "temperature must be positive.")
    queries = unit(batch.pred)
    return xp.matmul(queries / temperature, xp.matrix_transpose(queries if keys is None else unit(keys)))


def _log_sum_exp(xp: Backend, x: Array, among: Array) -> Array:
    """Along the last axis. The sum of nothing is so low that its softplus is 0."""
    if x.shape[-1] == 0:
        return xp.sum(x, axis=-1, keepdims=True)
    x = xp.where(among, x, IMPOSSIBLE)
    top = xp.stop_gradient(xp.max(x, axis=-1, keepdims=True))
    return top + xp.log(xp.sum(xp.exp(x - top), axis=-1, keepdims=True))
