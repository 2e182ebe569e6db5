"""PyTorch: eager CPU losses go through the block executor, which finds value and gradient in one pass."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.autograd import forward_ad

from lossmith._backends.blocks import Index, block_of, partition, run_blocks
from lossmith._backends.generic import Array, Backend, Kernel, Slope
from lossmith._backends.torch_namespace import BlockOperations, Operations, is_eager_cpu

BLOCK_SIZE_PER_THREAD = 1 << 18
MAX_BLOCK_SIZE = 1 << 20

#: Below this many elements, autograd on the plain formula is faster than entering the executor.
MIN_EXECUTOR_SIZE = 1 << 12

_FRESH_PAGES_FROM = 32 << 20  # bytes; glibc recycles smaller allocations

_PLAIN = Operations()
_BLOCK = BlockOperations()


class Torch(Operations):
    def evaluate(self, kernel: Kernel, operands: Sequence[Array], axis: int | None, divisor: Any) -> Array:
        first = operands[0]
        if not is_eager_cpu(first) or first.numel() < MIN_EXECUTOR_SIZE or _needs_autograd(operands, divisor):
            return super().evaluate(kernel, operands, axis, divisor)
        divisor = None if divisor is None else float(divisor)
        if first.requires_grad and torch.is_grad_enabled():
            return _OnePass.apply(kernel, axis, divisor, *operands)  # type: ignore[no-untyped-call]
        return _run(kernel, operands, axis, divisor, gradient=None)


def _needs_autograd(operands: Sequence[Array], divisor: Any) -> bool:
    """Whether the call asks for more than the backward gradient of its first operand."""
    others = [x for x in (*operands[1:], divisor) if isinstance(x, Tensor)]
    tracked = torch.is_grad_enabled() and any(x.requires_grad for x in others)
    return tracked or forward_ad._current_level >= 0 or not all(map(is_eager_cpu, others))


class _OnePass(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, kernel: Kernel, axis: int | None, divisor: float | None, *operands: Array) -> Array:
        gradient = _gradient_buffer(operands[0])
        result = _run(kernel, operands, axis, divisor, gradient)
        ctx.job, ctx.spent = (kernel, axis, divisor), False
        ctx.save_for_backward(gradient, *operands)
        return result

    @staticmethod
    def backward(ctx: Any, upstream: Tensor) -> tuple[Tensor | None, ...]:
        gradient, *operands = ctx.saved_tensors
        kernel, axis, divisor = ctx.job
        higher_order = torch.is_grad_enabled()
        if (
            higher_order
            or not is_eager_cpu(upstream)
            or torch._C._functorch.is_legacy_batchedtensor(upstream)
        ):
            with torch.enable_grad():
                # An alias, so that hooks on the caller's tensor do not see this inner gradient.
                first = operands[0].view_as(operands[0])
                result = _PLAIN.evaluate(kernel, [first, *operands[1:]], axis, divisor)
            (gradient,) = torch.autograd.grad(result, first, upstream, create_graph=higher_order)
        else:
            if ctx.spent:  # the first backward over this retained graph gave the buffer away
                gradient = _gradient_buffer(operands[0])
                _run(kernel, operands, axis, divisor, gradient)
            # Through `.data`, autograd takes the buffer without a copy and sees no saved tensor change.
            ctx.spent, gradient = True, gradient.data
            if upstream.ndim or upstream.item() != 1:
                gradient.mul_(upstream)
        return None, None, None, gradient, *[None] * (len(operands) - 1)


def _run(
    kernel: Kernel,
    operands: Sequence[Array],
    axis: int | None,
    divisor: float | None,
    gradient: Tensor | None,
) -> Array:
    first, threads = operands[0], torch.get_num_threads()
    size = min(threads * BLOCK_SIZE_PER_THREAD, MAX_BLOCK_SIZE)
    if axis is not None:
        size = max(size, threads * first.shape[axis])  # torch shares out whole rows among its threads
    blocks = partition(first.shape, first.stride(), axis, size)
    if gradient is None:
        return run_blocks(_BLOCK, kernel, operands, axis, divisor, blocks)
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

    return run_blocks(_BLOCK, _with_slope(kernel), operands, axis, divisor, blocks, write_gradient)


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
            losses, _, weight = kernel(_PLAIN, leaf, *others)
            (derivative,) = torch.autograd.grad(losses.sum(), leaf)
        return losses.detach(), lambda: derivative, weight

    return sloped


def _gradient_buffer(x: Tensor) -> Tensor:
    """Uninitialised memory laid out like `x`. NumPy asks the kernel for huge pages and torch does not."""
    # In float16 the gradient would underflow before a loss scaler's factor reaches it in backward.
    dtype = torch.float32 if x.dtype == torch.float16 else x.dtype
    memory = np.empty(x.numel() * dtype.itemsize + 64, dtype=np.uint8)
    aligned = torch.from_numpy(memory[-memory.ctypes.data % 64 :])
    if len(memory) > _FRESH_PAGES_FROM:
        aligned[::512].zero_()  # all threads fault pages in at once; block by block they would take turns
    strides = x.stride() if x.is_contiguous() else torch.empty_like(x, device="meta").stride()
    return x.new_empty(0, dtype=dtype).set_(aligned.untyped_storage(), 0, x.shape, strides)


TORCH = Torch()
