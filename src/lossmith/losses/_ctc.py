"""Connectionist temporal classification: the likelihood of a sequence whose timing is unknown."""

import math
from typing import Any, Unpack

from lossmith._backends import Array, Backend, find_backend
from lossmith._inputs import both, convert, neutral, not_ignored, precision_of, shapes_agree
from lossmith._options import flag, integer
from lossmith._typing import loss_function
from lossmith._values import read_labels
from lossmith.losses._batch import Batch, Reduce
from lossmith.losses._entry import require_known


@loss_function
def ctc(
    logits: Array,
    target: Array,
    *,
    input_lengths: Array | None = None,
    target_lengths: Array | None = None,
    blank: int = 0,
    ignore_index: int | None = None,
    zero_infinity: bool = False,
    **options: Unpack[Reduce],
) -> Array:
    """-log of the probability of the target, summed over all its alignments. One loss a sequence.

    A target that does not fit into its frames costs infinity, with gradient 0.

    Args:
        logits: (..., frames, classes). Log-probabilities will do too.
        target: (..., length), padded at the end with `blank` or `ignore_index`; or lists of any lengths.
        input_lengths: (...), how many frames of each sequence count. By default all do.
        target_lengths: (...), how many labels count. The padding may then be anything.
        blank: the class that spells nothing. -1 is the last.
        zero_infinity: let a target that does not fit cost 0.

    >>> round(float(ctc([[[0.0, 0.0, 0.0]] * 3], [[1, 2]])), 4)
    1.6864
    """
    require_known(options)
    xp, like = find_backend(logits, target)
    logits = convert(xp, logits, like, "the logits")
    blank = _resolve_blank(logits, integer(blank, "blank"))
    target = convert(xp, _rectangular(target, blank), logits, "the target")
    if not target.ndim or not shapes_agree(tuple(target.shape)[:-1], tuple(logits.shape)[:-2]):
        raise ValueError(
            f"The logits have shape {tuple(logits.shape)}, and the target {tuple(target.shape)}. "
            "They need (..., frames, classes) and (..., length)."
        )
    axis = target.ndim - 1
    target = xp.require_lengths(target, logits[..., 0], axis)
    batch = Batch(xp, target, None, precision_of(xp, logits), axis, **options)
    *lead, time, classes = xp.shape(logits)

    spelling = both(not_ignored(xp, target, blank), not_ignored(xp, target, ignore_index))
    if spelling is None:
        spelling = xp.astype(xp.ones_like(target), xp.bool)
    if target_lengths is None:
        target_lengths = xp.sum(xp.as_index(spelling), axis=-1)
    lengths = read_lengths(batch, target_lengths, batch.length(axis), "target_lengths")
    inside = xp.positions(target, axis) < lengths
    batch.require(spelling | ~inside, f"A blank or padding stands among the labels. Is blank={blank} right?")
    labels = read_spelling(batch, inside, classes)

    frames, heard = read_lengths(batch, input_lengths, time, "input_lengths"), None
    if input_lengths is not None or batch.mask is not None:
        heard = xp.positions(logits, axis) < xp.expand_dims(frames, axis=-1)
    with xp.quiet():
        log_probs = xp.log_softmax(neutral(xp, logits, heard, batch.dtype), axis + 1).log

    count = math.prod(lead)
    losses = xp.ctc(
        xp.reshape(log_probs, (count, time, classes)),
        xp.reshape(labels, (count, batch.length(axis))),
        xp.reshape(frames, (count,)),
        xp.reshape(lengths, (count,)),
        blank,
    )
    losses = losses - xp.stop_gradient(xp.clip(losses, None, 0.0))  # rounding can leave a sure path below 0
    losses = xp.reshape(losses, (*lead, 1))
    if flag(zero_infinity, "zero_infinity"):
        losses = forgive(xp, losses)
    elif batch.weight is not None:
        losses = xp.where(batch.weight == 0, forgive(xp, losses), losses)
    return batch.reduce_given(losses)


def forgive(xp: Backend, losses: Array) -> Array:
    """0 for the targets that have no alignment."""
    return xp.where(losses == math.inf, 0.0, losses)


def read_lengths(
    batch: Batch, given: Array | None, longest: Any, name: str, error: type[Exception] = ValueError
) -> Array:
    """One checked length for each of the batch's targets, as a column; 0 under the mask."""
    xp, shape = batch.xp, (*batch.xp.shape(batch.pred)[:-1], 1)
    if given is None:
        lengths = xp.broadcast_to(xp.scalar(longest, xp.index_dtype, batch.pred), shape)
    else:
        lengths, wanted = convert(xp, given, batch.pred, name), tuple(batch.pred.shape)[:-1]
        if not any(shapes_agree(tuple(lengths.shape), fit) for fit in (wanted, (*wanted, 1))):
            raise error(f"{name} has shape {tuple(lengths.shape)}, but needs {wanted}.")
        lengths = xp.reshape(lengths, shape)
    lengths = lengths if batch.mask is None else xp.keep(batch.mask, lengths)
    message = f"{name} holds {{value:.9g}}, which is outside 0 to {{high}}."
    lengths, _, valid = read_labels(xp, lengths, longest + 1, None, None, message, error)
    batch.spoil(valid)
    return lengths


def read_spelling(batch: Batch, inside: Array, classes: Any, error: type[Exception] = ValueError) -> Array:
    """The batch's targets as indices, checked where they are `inside` their length."""
    message = "Label {value:.9g} is outside 0 to {high}. Pad the targets with the blank."
    labels, _, valid = read_labels(batch.xp, batch.pred, classes, inside, None, message, error)
    batch.spoil(valid)
    return labels


def _resolve_blank(logits: Array, blank: int) -> int:
    """`blank`, counted from the first class."""
    shape = tuple(logits.shape)
    if len(shape) < 2 or shape[-1] in (0, 1):
        raise ValueError(f"Expected logits of shape (..., frames, two or more classes), got {shape}.")
    classes = shape[-1]
    if blank < 0 if classes is None else not -classes <= blank < classes:
        raise ValueError(f"blank={blank} is not a class of logits of shape {shape}.")
    return blank + classes if blank < 0 else blank


def _rectangular(target: Any, padding: int) -> Any:
    """A list of sequences, padded to the longest."""
    if not isinstance(target, list | tuple) or not all(map(_is_sequence, target)):
        return target
    longest = max(map(len, target), default=0)
    return [row if len(row) == longest else [*row, *[padding] * (longest - len(row))] for row in target]


def _is_sequence(row: Any) -> bool:
    return isinstance(row, list | tuple) or getattr(row, "ndim", 0) == 1
