"""The CTC lattice on torch's own kernels, as operators that torch.compile can trace."""

import math
from functools import partial
from typing import Any

import torch
from torch import Tensor

from lossmith._backends.lattice import IMPOSSIBLE, align_all_ways
from lossmith._backends.torch_namespace import PLAIN, is_transformed, needs_replay, replay

_LARGEST_PRECISE_LOSS = 2.0**14


def ctc(log_probs: Tensor, labels: Tensor, frames: Tensor, lengths: Tensor, blank: int) -> Tensor:
    if is_transformed() or 0 in log_probs.shape:
        return _generic(log_probs, labels, frames, lengths, blank)
    loss: Tensor = _forward(log_probs, labels, frames, lengths, blank)[0]
    return loss


def _generic(log_probs: Tensor, labels: Tensor, frames: Tensor, lengths: Tensor, blank: int) -> Tensor:
    """The generic twin, with the kernel's gradient: that adds the probabilities, which log_softmax removes."""
    loss: Tensor = align_all_ways(PLAIN, log_probs, labels, frames, lengths, blank)
    counted = (PLAIN.positions(log_probs, 1) < frames[:, None, None]) & (loss < math.inf)[:, None, None]
    mass = log_probs.where(counted, -math.inf).exp().sum((1, 2))
    return loss + (mass - mass.detach())


@torch.library.custom_op("lossmith::ctc", mutates_args=())
def _forward(
    log_probs: Tensor, labels: Tensor, frames: Tensor, lengths: Tensor, blank: int
) -> tuple[Tensor, Tensor]:
    loss, paths = torch._ctc_loss(log_probs.transpose(0, 1), labels, frames, lengths, blank)
    # The kernel's width follows the longest target, but a trace knows only the padded length.
    if missing := 2 * labels.shape[1] + 1 - paths.shape[2]:
        paths = torch.nn.functional.pad(paths, (0, missing))
    return loss.masked_fill(loss > -IMPOSSIBLE / 2, math.inf), paths


@_forward.register_fake
def _forward_shapes(log_probs: Tensor, labels: Tensor, *_: Any) -> tuple[Tensor, Tensor]:
    samples, frames = log_probs.shape[:2]
    return log_probs.new_empty(samples), log_probs.new_empty(samples, frames, 2 * labels.shape[1] + 1)


@torch.library.custom_op("lossmith::ctc_backward", mutates_args=())
def _gradient(
    upstream: Tensor,
    log_probs: Tensor,
    labels: Tensor,
    frames: Tensor,
    lengths: Tensor,
    loss: Tensor,
    paths: Tensor,
    blank: int,
) -> Tensor:
    alignment, logs = (labels, frames, lengths), log_probs.transpose(0, 1)
    if not log_probs.amin() > IMPOSSIBLE:  # the kernel's gradient is NaN at -inf
        logs = logs.clamp(min=IMPOSSIBLE)
    kernel = partial(torch.ops.aten._ctc_loss_backward.Tensor, blank=blank, zero_infinity=True)
    if loss.nan_to_num(posinf=0).max() < _LARGEST_PRECISE_LOSS:
        paths = paths[..., : 2 * int(lengths.max()) + 1].contiguous()
        gradient: Tensor = kernel(upstream, logs, *alignment, loss, paths)
        return gradient.contiguous()
    # The kernel exponentiates differences of sums as large as the loss, and so their rounding errors.
    logs = logs.double()
    precise, paths = torch._ctc_loss(logs, *alignment, blank)
    precise = precise.masked_fill(loss == math.inf, math.inf)
    gradient = kernel(torch.ones_like(precise), logs, *alignment, precise, paths).clamp(min=-1)
    return torch.mul(gradient.to(log_probs.dtype), upstream[:, None]).contiguous()


@_gradient.register_fake
def _gradient_shape(upstream: Tensor, log_probs: Tensor, *_: Any) -> Tensor:
    return log_probs.new_empty(log_probs.transpose(0, 1).shape)


def _save(ctx: Any, inputs: tuple[Any, ...], output: tuple[Tensor, Tensor]) -> None:
    *tensors, ctx.blank = inputs
    ctx.mark_non_differentiable(output[1])
    ctx.set_materialize_grads(False)
    ctx.save_for_backward(*tensors, *output)


def _backward(ctx: Any, upstream: Tensor | None, _: None) -> tuple[Tensor | None, ...]:
    log_probs, *alignment, loss, paths = ctx.saved_tensors
    if upstream is None:
        gradient = None
    elif needs_replay(upstream):
        (gradient,) = replay(lambda x: _generic(x, *alignment, ctx.blank), [log_probs], upstream)  # type: ignore[call-arg]
    else:
        gradient = _gradient(upstream, log_probs, *alignment, loss, paths, ctx.blank).transpose(0, 1)
    return gradient, None, None, None, None


_forward.register_autograd(_backward, setup_context=_save)
