"""The function forms of Keras's margin and embedding losses."""

from functools import partial
from typing import Any

import keras
from keras.src.backend.common import set_keras_mask

from lossmith._backends import Array
from lossmith._backends.autograph import unconverted
from lossmith._inputs import precision_of
from lossmith.keras._conventions import (
    as_tensor,
    axes,
    broadcast_batch,
    floats,
    in_dtype_of,
    mean_of_last_axis,
    option,
    returned,
    tensors,
)
from lossmith.losses._contrastive import circle_losses, is_diagonal
from lossmith.losses._cosine import floored_cosine
from lossmith.losses._hinge import binary_hinge
from lossmith.losses._margin import floored_hinge


@unconverted
def hinge(y_true: Any, y_pred: Any) -> Array:
    return _hinge(y_true, y_pred, squared=False)


@unconverted
def squared_hinge(y_true: Any, y_pred: Any) -> Array:
    return _hinge(y_true, y_pred, squared=True)


def _hinge(y_true: Any, y_pred: Any, squared: bool) -> Array:
    xp, y_true, y_pred = tensors(y_true, y_pred)
    labels = xp.astype(y_true, precision_of(xp, y_pred), copy=False)
    # Keras reads 0 as -1 only if the whole batch is 0 and 1.
    signs = xp.where(xp.all((labels == 0) | (labels == 1)), 2 * labels - 1, labels)
    return mean_of_last_axis(partial(binary_hinge, margin=1.0, squared=squared, steep=True), signs, y_pred)


@unconverted
def categorical_hinge(y_true: Any, y_pred: Any) -> Array:
    batch = broadcast_batch(y_true, y_pred, -1)
    return returned(batch, batch.reduce(partial(floored_hinge, axis=batch.vector_axis)), batch.pred)


@unconverted
def cosine_similarity(y_true: Any, y_pred: Any, axis: int = -1) -> Array:
    xp, target, pred, y_pred = floats(y_true, y_pred)
    cosine = floored_cosine(xp, pred, target, axis=axes(axis), least_length=keras.config.epsilon())
    return in_dtype_of(xp, -xp.sum(cosine, axis=axes(axis)), y_pred)


@unconverted
def circle(
    y_true: Any,
    y_pred: Any,
    ref_labels: Any = None,
    ref_embeddings: Any = None,
    remove_diagonal: bool = True,
    gamma: float = 80,
    margin: float = 0.4,
) -> Array:
    xp, y_true, y_pred = tensors(y_true, y_pred)
    dtype = precision_of(xp, y_pred)
    labels = xp.reshape(xp.as_index(y_true), (-1, 1))
    others = labels if ref_labels is None else xp.as_index(as_tensor(ref_labels))
    queries = xp.astype(y_pred, dtype, copy=False)
    keys = queries if ref_embeddings is None else xp.astype(as_tensor(ref_embeddings), dtype, copy=False)
    same = labels == xp.reshape(others, (1, -1))
    cosines = xp.clip(xp.matmul(queries, xp.matrix_transpose(keys)), None, 1.0)  # Keras expects unit vectors
    alike = same & ~is_diagonal(xp, same) if remove_diagonal else same
    losses = circle_losses(
        xp, cosines, alike, ~same, option(xp, gamma, queries), option(xp, margin, queries)
    )[:, 0]
    result = in_dtype_of(xp, losses, y_pred)
    set_keras_mask(result, losses > 0)
    return result
