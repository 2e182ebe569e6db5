"""torch.nn.functional's CTC loss: time-major log-probabilities, and a mean over labels."""

from typing import Any

import torch
from torch import Tensor

from lossmith._backends.torch import TORCH
from lossmith._values import Range, check_range
from lossmith.losses._ctc import forgive, read_lengths, read_spelling
from lossmith.torch._conventions import (
    make_batch,
    reduction_name,
    returned,
)


def ctc_loss(
    log_probs: Tensor,
    targets: Tensor,
    input_lengths: Tensor,
    target_lengths: Tensor,
    blank: int = 0,
    reduction: str = "mean",
    zero_infinity: bool = False,
) -> Tensor:
    reduction, single = reduction_name(reduction), log_probs.ndim == 2
    if log_probs.ndim not in (2, 3) or not log_probs.numel() or targets.ndim not in (1, 2):
        raise RuntimeError(
            f"Cannot align log_probs of shape {log_probs.shape} with targets of shape {targets.shape}."
        )
    log_probs = log_probs[None] if single else log_probs.transpose(0, 1)
    samples, time, classes = log_probs.shape
    if not 0 <= blank < classes:
        raise RuntimeError("blank must be in label range")
    frames, lengths = (_integers(x, samples, log_probs) for x in (input_lengths, target_lengths))
    targets = targets.to(log_probs.device, torch.int64)
    if targets.ndim == 2 and len(targets) != samples:
        raise RuntimeError(f"Got {len(targets)} targets for a batch of {samples}.")

    batch = make_batch(
        targets if targets.ndim == 2 else _split(targets, lengths),
        None,
        log_probs.dtype,
        reduction,
        1,
        by_count=True,
    )
    if targets.ndim == 1:
        total = Range(
            len(targets), len(targets), "target_lengths add up to {value}, not {high}.", RuntimeError
        )
        batch.spoil(check_range(TORCH, lengths.sum().reshape(1, 1), total))
    frames = read_lengths(batch, frames, time, "input_lengths", RuntimeError)
    lengths = read_lengths(batch, lengths, batch.length(1), "target_lengths", RuntimeError)
    labels = read_spelling(batch, TORCH.positions(batch.pred, 1) < lengths, classes, RuntimeError)
    losses = TORCH.ctc(log_probs.to(batch.dtype), labels, frames[:, 0], lengths[:, 0], blank)
    if reduction == "mean":
        batch.multiply_weight(1 / lengths.clamp(min=1).to(batch.dtype))
    loss = batch.reduce_given((forgive(TORCH, losses) if zero_infinity else losses)[:, None])
    return returned(loss.reshape(()) if single else loss, log_probs.dtype)


def _integers(lengths: Any, samples: int, like: Tensor) -> Tensor:
    tensor = torch.as_tensor(lengths, device=like.device).reshape(-1)
    if TORCH.kind(tensor) != "integral" or len(tensor) != samples:
        raise RuntimeError(f"Expected {samples} integer lengths, got {len(tensor)} of {tensor.dtype}.")
    return tensor


def _split(joined: Tensor, lengths: Tensor) -> Tensor:
    """Concatenated targets as padded rows. A trace cannot read the longest length, so there it is the total."""
    width = len(joined)
    if TORCH.is_concrete(lengths) and not lengths.is_meta:
        width = min(max(int(lengths.max()), 0), width)
    positions = (lengths.cumsum(0) - lengths)[:, None] + torch.arange(width, device=joined.device)
    return joined[positions.clamp(0, len(joined) - 1)]
