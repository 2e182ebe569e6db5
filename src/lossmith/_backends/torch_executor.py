"""The block executor's tie to autograd: on eager CPU tensors it finds value and gradient in one pass."""

from collections.abc import Sequence
from typing import Any, TypeAlias, cast

import numpy as np
import torch
from torch import Tensor

from lossmith._backends.backend import Backend
from lossmith._backends.blocks import Index, block_of, partition, run_blocks
from lossmith._backends.terms import Array, Kernel, Slope
from lossmith._backends.torch_in_place import BLOCK
from lossmith._backends.torch_namespace import PLAIN, outgrows_fast_path, replay

BLOCK_SIZE_PER_THREAD = 1 << 18
MAX_BLOCK_SIZE = 1 << 20

_FRESH_PAGES_FROM = 32 << 20  # bytes; glibc recycles smaller allocations


#: The kernel, axis and divisor of `Backend.evaluate`.
Job: TypeAlias = tuple[Kernel, int | None, float | None]


def fits_cache(x: Tensor) -> bool:
    """Whether blocks would cost more in calls than they save in trips to memory."""
    return x.numel() <= MAX_BLOCK_SIZE + MAX_BLOCK_SIZE // 2


def evaluate(job: Job, operands: Sequence[Array]) -> Array:
    if operands[0].requires_grad and torch.is_grad_enabled():
        return _OnePass.apply(job, *operands)  # type: ignore[no-untyped-call]
    return run(job, operands, gradient=None)


def savable(*tensors: Array) -> list[Array]:
    """Autograd refuses to save what inference mode made, such as a teacher's output."""
    return [x.clone() if x is not None and x.is_inference() else x for x in tensors]


def replayed(job: Job, operands: Sequence[Array], upstream: Tensor) -> Tensor:
    """The gradient by plain autograd."""
    (kernel, axis, divisor), (first, *others) = job, operands
    (gradient,) = replay(lambda x: PLAIN.evaluate(kernel, [x, *others], axis, divisor), [first], upstream)
    return cast(Tensor, gradient)


class _OnePass(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, job: Job, *operands: Array) -> Array:
        gradient = _gradient_buffer(operands[0])
        result = run(job, operands, gradient)
        ctx.job, ctx.spent = job, False
        ctx.save_for_backward(gradient, *savable(*operands))
        return result

    @staticmethod
    def backward(ctx: Any, upstream: Tensor) -> tuple[Tensor | None, ...]:
        buffer, *operands = ctx.saved_tensors
        if outgrows_fast_path(upstream):
            gradient = replayed(ctx.job, operands, upstream)
        else:
            if ctx.spent:  # the first backward over this retained graph gave the buffer away
                buffer = _gradient_buffer(operands[0])
                run(ctx.job, operands, buffer)
            # Through `.data`, autograd takes the buffer without a copy and sees no saved tensor change.
            ctx.spent, gradient = True, buffer.data
            if upstream.ndim or upstream.item() != 1:
                gradient.mul_(upstream)
        return None, gradient, *[None] * (len(operands) - 1)


def run(job: Job, operands: Sequence[Array], gradient: Tensor | None) -> Array:
    """`Backend.evaluate` in blocks. Writes the gradient of the first operand, if given a place for it."""
    (kernel, axis, divisor), first, threads = job, operands[0], torch.get_num_threads()
    size = min(threads * BLOCK_SIZE_PER_THREAD, MAX_BLOCK_SIZE)
    if axis is not None:
        size = max(size, threads * first.shape[axis])  # torch shares out whole rows among its threads
    blocks = partition(first.shape, first.stride(), axis, size)
    if gradient is None:
        return run_blocks(BLOCK, kernel, operands, axis, divisor, blocks)
    scale = 1.0 if divisor is None else 1 / divisor

    def write_gradient(index: Index, slope: Array, weight: Tensor | None) -> None:
        slope, factor = (slope[0], slope[1] * scale) if isinstance(slope, tuple) else (slope, scale)
        out = block_of(gradient, index)
        if weight is None:
            torch.mul(slope, factor, out=out)
        elif isinstance(factor, float) and weight.shape == slope.shape:
            torch.addcmul(weight.new_zeros(()), slope, weight, value=factor, out=out)
        else:
            torch.mul(slope, weight * factor, out=out)

    return run_blocks(BLOCK, _with_slope(kernel), operands, axis, divisor, blocks, write_gradient)


def _with_slope(kernel: Kernel) -> Kernel:
    """`kernel`, with autograd on each block standing in if it states no derivative."""
    stated = True

    def sloped(xp: Backend, first: Tensor, *others: Array) -> tuple[Array, Slope, Array | None]:
        nonlocal stated
        if stated:
            losses, slope, weight = kernel(xp, first, *others)
            stated = slope is not None
            if stated:
                return losses, slope, weight
        with torch.enable_grad():
            leaf = first.detach().to(torch.promote_types(first.dtype, torch.float32)).requires_grad_()
            losses, _, weight = kernel(PLAIN, leaf, *others)
            (derivative,) = (
                torch.autograd.grad(losses.sum(), leaf) if losses.requires_grad else (torch.zeros_like(leaf),)
            )
        return losses.detach(), lambda: derivative, weight

    return sloped


def _gradient_buffer(x: Tensor) -> Tensor:
    # In float16 the gradient would underflow before a loss scaler's factor reaches it in backward.
    return large_buffer(x, torch.float32 if x.dtype == torch.float16 else x.dtype)


def large_buffer(x: Tensor, dtype: torch.dtype) -> Tensor:
    """Uninitialised memory laid out like `x`. NumPy asks the kernel for huge pages and torch does not."""
    if x.numel() * dtype.itemsize < _FRESH_PAGES_FROM:
        return torch.empty_like(x, dtype=dtype, device="cpu")
    memory = np.empty(x.numel() * dtype.itemsize + 64, dtype=np.uint8)
    aligned = torch.from_numpy(memory[-memory.ctypes.data % 64 :])
    aligned[::512].zero_()  # all threads fault pages in at once; block by block they would take turns
    strides = x.stride() if x.is_contiguous() else torch.empty_like(x, device="meta").stride()
    return aligned.new_empty(0, dtype=dtype).set_(aligned.untyped_storage(), 0, x.shape, strides)
