"""Padded token ids, as one array without padding for each text."""

import itertools
from numbers import Real
from typing import Any

import numpy as np

from lossmith._backends import Array
from lossmith.text._corpus import is_collection, on_host
from lossmith.text._runs import bounds_of, lengths_of, run_sums, steps, where


def holds_ids(rows: Any) -> bool:
    """Whether the first row with anything in it holds numbers."""
    if isinstance(rows, np.ndarray):
        return rows.dtype.kind in "iuf"
    for row in rows:
        if not is_collection(row):
            return False
        if hasattr(row, "__len__") and len(row := on_host(row)):
            return holds_ids(row) or isinstance(next(iter(row)), Real)
    return True


def read_ids(
    predictions: Any, references: Any, pad_id: tuple[int, ...] | None, mask: Array | None
) -> tuple[list[Array], list[Array], Array]:
    """The predictions, all the references, and how many of those each prediction has."""
    if isinstance(references, np.ndarray) and references.ndim == 3:
        counts = np.full(len(references), references.shape[1])
        references = references.reshape(counts.sum(), references.shape[2])
    elif isinstance(references, np.ndarray):
        counts = np.ones(len(references), np.intp)
    else:
        groups = [
            row if len(row) and is_collection(row[0]) else [row] for row in _each(references, "references")
        ]
        references, counts = list(itertools.chain.from_iterable(groups)), lengths_of(groups)
    if not counts.all():
        raise ValueError("Each prediction needs at least one reference.")
    references = _unpadded(references, "references", pad_id, None if mask is None else mask.repeat(counts, 0))
    # Rows of nothing but padding fill up the samples that have fewer references.
    is_real, bounds = lengths_of(references) > 0, bounds_of(counts)
    is_real[bounds[:-1]] |= run_sums(is_real, bounds) == 0
    references = list(itertools.compress(references, is_real.tolist()))
    return _unpadded(predictions, "predictions", pad_id, mask), references, run_sums(is_real, bounds)


def _each(rows: Any, name: str) -> list[Any]:
    for row in rows:
        if not is_collection(row):
            raise TypeError(f"{name} holds {row!r} in place of a row of token ids.")
    return [on_host(row) for row in rows]


def _unpadded(rows: Any, name: str, pad_id: tuple[int, ...] | None, mask: Array | None) -> list[Array]:
    is_array = isinstance(rows, np.ndarray)
    if not is_array:
        rows = [np.asarray(row) for row in _each(rows, name)]
    if any(row.ndim != 1 for row in (rows[:1] if is_array else rows)):
        raise ValueError(f"Each of the {name} must be one row of token ids. Of logits, take the argmax.")
    if is_array:
        ids, bounds = rows.ravel(), np.arange(len(rows) + 1) * rows.shape[1]
    else:
        ids, bounds = np.concatenate([row for row in rows if len(row)] or [[]]), bounds_of(lengths_of(rows))
    if mask is not None:
        if (steps(bounds) != mask.shape[1]).any():
            raise ValueError(f"A mask of shape {mask.shape} needs {name} of that length. Or pass pad_id=.")
        ids = np.where(mask.ravel(), ids, np.int64(-1))
    ids = _as_integers(ids, name)
    if pad_id is None and mask is None and (is_array or (len(rows) > 1 and np.ptp(steps(bounds)) == 0)):
        _refuse_padding(ids, bounds, name)
    is_token = ids >= 0
    for padding in pad_id or ():
        is_token &= ids != padding
    at = where(is_token)
    ids, bounds = ids.take(at), at.searchsorted(bounds)
    return [ids[start:end] for start, end in itertools.pairwise(bounds.tolist())]


def _as_integers(ids: Array, name: str) -> Array:
    is_whole = ids.dtype.kind == "f" and np.isfinite(ids).all() and (ids == np.floor(ids)).all()
    if ids.dtype.kind not in "iu" and not is_whole:
        raise TypeError(f"{name} must be all strings, or all rows of whole numbers; got {ids.dtype} values.")
    return ids.astype(np.int64, copy=False)


def _refuse_padding(ids: Array, bounds: Array, name: str) -> None:
    """In rows of one length, padding that went unnamed would count as matching tokens."""
    rows = where(steps(bounds) > 1)
    first, last = bounds[rows], bounds[rows + 1] - 1
    suspects = ids[
        np.concatenate(
            [last[(ids[last] == ids[last - 1]) | (ids[last] == 0)], first[ids[first] == ids[first + 1]]]
        )
    ]
    if (suspect := suspects.max(initial=-1)) >= 0:
        raise ValueError(
            f"The {name} seem to be padded with the id {suspect}. Pass pad_id={suspect} to leave it out, "
            "or pad_id=() if it is a token."
        )
