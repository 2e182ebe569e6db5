"""Eager CPU tensors that need no blocks. The formula's stated slope makes the loss one node for autograd."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from lossmith._backends.backend import Backend
from lossmith._backends.blocks import as_factors, keep_temporaries_on_heap
from lossmith._backends.numpy import NUMPY, in_fast_layout
from lossmith._backends.terms import Array
from lossmith._backends.torch_executor import Job, replayed, savable
from lossmith._backends.torch_in_place import BLOCK
from lossmith._backends.torch_namespace import PLAIN, outgrows_fast_path


def on_numpy(job: Job, operands: Sequence[Array]) -> Array:
    result, gradient = _in_numpy(job, operands, tracked := _is_tracked(operands[0]))
    if not tracked:
        return result
    return (
        _by_autograd(job, operands) if gradient is None else _attach_tiny([job, result, gradient], *operands)
    )


def on_torch(job: Job, operands: Sequence[Array]) -> Array:
    keep_temporaries_on_heap()
    first, *others = operands
    result, slope, factor = _run(BLOCK, job, [first.detach(), *others], tracked := _is_tracked(first))
    if not tracked:
        return result
    return _by_autograd(job, operands) if slope is None else _attach([job, result, slope, factor], *operands)


def _is_tracked(x: Tensor) -> bool:
    return x.requires_grad and torch.is_grad_enabled()


def _by_autograd(job: Job, operands: Sequence[Array]) -> Array:
    return PLAIN.evaluate_whole(job[0], operands, *job[1:])


def _run(xp: Backend, job: Job, operands: Sequence[Array], tracked: bool) -> tuple[Array, Array, Any]:
    """The result, and if it is wanted and stated, the gradient as a slope and a factor."""
    kernel, _, divisor = job
    losses, stated, weight = kernel(xp, *operands)
    result = xp.reduced(losses, weight, divisor)
    if not tracked or stated is None:
        return result, None, None
    del losses  # the slope can then take its place in the cache
    return result, *as_factors(stated(), weight, divisor)


@np.errstate(all="ignore")
def _in_numpy(job: Job, operands: Sequence[Array], tracked: bool) -> tuple[Tensor, Array]:
    kernel, axis, divisor = job
    arrays = [x if x is None else PLAIN.to_numpy(x) for x in operands]
    result, slope, factor = _run(
        NUMPY, (in_fast_layout(kernel, arrays[0], axis), axis, divisor), arrays, tracked
    )
    gradient = None if slope is None else torch.from_numpy(np.asarray(np.multiply(slope, factor, order="C")))
    return torch.from_numpy(np.asarray(result)), gradient


class _Tiny(torch.autograd.Function):
    """The first backward pass takes the finished gradient, so the operands may have been overwritten by then."""

    @staticmethod
    def forward(ctx: Any, found: list[Any], *operands: Array) -> Array:
        ctx.job, result, ctx.gradient = found
        ctx.save_for_backward(*savable(*operands))
        return result

    @staticmethod
    def backward(ctx: Any, upstream: Tensor) -> tuple[Tensor | None, ...]:
        gradient, ctx.gradient = ctx.gradient, None
        if outgrows_fast_path(upstream):
            gradient = replayed(ctx.job, ctx.saved_tensors, upstream)
        else:
            if gradient is None:  # the first pass over this retained graph gave it away
                _, gradient = _in_numpy(ctx.job, ctx.saved_tensors, True)
            if upstream.ndim or upstream.item() != 1:
                gradient.mul_(upstream)
        return None, gradient, *[None] * (len(ctx.needs_input_grad) - 2)


class _Whole(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, found: list[Any], *operands: Array) -> Array:
        ctx.job, result, slope, factor = found
        ctx.number, factor = (1.0, factor) if isinstance(factor, Tensor) else (factor, None)
        others = [x.untyped_storage().data_ptr() for x in (result, *operands) if x is not None]
        ctx.owns_slope = slope.untyped_storage().data_ptr() not in others and slope._base is None
        ctx.spent = False
        ctx.save_for_backward(*savable(slope, factor, *operands))
        return result

    @staticmethod
    def backward(ctx: Any, upstream: Tensor) -> tuple[Tensor | None, ...]:
        slope, factor, *operands = ctx.saved_tensors
        if outgrows_fast_path(upstream):
            gradient = replayed(ctx.job, operands, upstream)
        else:
            if ctx.spent:
                _, slope, _ = _run(BLOCK, ctx.job, operands, True)
            scale = (upstream if upstream.ndim else upstream.item()) * ctx.number
            scale = scale if factor is None else factor * scale
            # Through `.data`, autograd sees no saved tensor change if the graph is retained.
            gradient = slope.data.mul_(scale) if ctx.owns_slope else slope * scale
            ctx.spent = ctx.owns_slope
        return None, gradient, *[None] * (len(operands) - 1)


# Function.apply first prepares for torch.func, which never gets here, at a third of a tiny loss's cost.
_attach_tiny, _attach = (super(torch.autograd.Function, kind).apply for kind in (_Tiny, _Whole))  # type: ignore[misc]
