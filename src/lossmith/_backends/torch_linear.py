"""A loss on a linear layer's logits, for eager CPU tensors: three matrix products a chunk, in one buffer."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from lossmith._backends.terms import Array, Kernel, Layer
from lossmith._backends.torch_executor import large_buffer, run
from lossmith._backends.torch_namespace import PLAIN, outgrows_fast_path, replay

_Job = tuple[Kernel, Sequence[Array], Sequence[Array], float | None]


def evaluate(
    kernel: Kernel, layer: Layer, rows: Sequence[Array], shared: Sequence[Array], divisor: float | None
) -> Array:
    if torch.is_grad_enabled() and any(x is not None and x.requires_grad for x in layer):
        return _Fused.apply(kernel, len(rows), divisor, *layer, *rows, *shared)  # type: ignore[no-untyped-call]
    return _sweep((kernel, rows, shared, divisor), layer, [False] * len(layer))[0]


class _Fused(torch.autograd.Function):
    """A reduced loss finds its gradients going forward. Otherwise backward computes the logits again."""

    @staticmethod
    def forward(ctx: Any, kernel: Kernel, row_operands: int, divisor: float | None, *tensors: Array) -> Array:
        ctx.settings, ctx.wanted = (kernel, row_operands, divisor), ctx.needs_input_grad[3:6]
        ctx.save_for_backward(*tensors)
        result, gradients = _sweep(*_unpack(ctx, tensors), [divisor is not None and x for x in ctx.wanted])
        ctx.gradients = None if divisor is None else gradients
        return result

    @staticmethod
    def backward(ctx: Any, upstream: Tensor) -> tuple[Tensor | None, ...]:
        tensors = ctx.saved_tensors
        job, layer = _unpack(ctx, tensors)
        kernel, rows, shared, divisor = job
        gradients, ctx.gradients = ctx.gradients, None  # so that autograd takes them without a copy
        if outgrows_fast_path(upstream):
            gradients = replay(
                lambda *parts: PLAIN.evaluate_layer(kernel, Layer(*parts), rows, shared, divisor),
                layer,
                upstream,
            )
        elif gradients is None:
            _, gradients = _sweep(job, layer, ctx.wanted, upstream)
        elif upstream.item() != 1:
            gradients = [x if x is None else x.mul_(upstream) for x in gradients]
        return None, None, None, *gradients, *[None] * (len(tensors) - len(layer))


def _unpack(ctx: Any, tensors: Sequence[Array]) -> tuple[_Job, Layer]:
    kernel, row_operands, divisor = ctx.settings
    operands = tensors[3:]
    return (kernel, operands[:row_operands], operands[row_operands:], divisor), Layer(*tensors[:3])


def _sweep(
    job: _Job, layer: Layer, wanted: Sequence[bool], upstream: Tensor | None = None
) -> tuple[Tensor, list[Array]]:
    """The loss, and the wanted gradients of the layer's parts."""
    kernel, rows, shared, divisor = job
    hidden, matrix = layer.hidden, layer.kernel.flatten(0, -2)
    gradients: list[Array] = [
        x.new_zeros(x.shape) if want and x is not None else None
        for x, want in zip(layer, wanted, strict=True)
    ]
    of_hidden, of_kernel, of_bias = gradients
    step = min(layer.rows_per_chunk, len(hidden))
    buffer = large_buffer(hidden.new_empty((step, len(matrix)), device="meta"), hidden.dtype)
    results = []
    for start in range(0, len(hidden), step):
        part = slice(start, start + step)
        flat = torch.mm(hidden[part], matrix.T, out=buffer[: len(hidden) - start])
        logits = flat.view(-1, *layer.kernel.shape[:-1])
        if layer.bias is not None:
            logits += layer.bias
        operands = [logits, *(x if x is None else x[part] for x in rows), *shared]
        # Each block's gradient replaces its logits.
        results.append(run((kernel, 1, divisor), operands, gradient=logits if any(wanted) else None))
        if upstream is not None:
            logits *= upstream[part] if divisor is None else upstream
        if of_hidden is not None:
            torch.mm(flat, matrix, out=of_hidden[part])
        if of_kernel is not None:
            of_kernel.view(matrix.shape).addmm_(flat.T, hidden[part])
        if of_bias is not None:
            of_bias += logits.sum(0)
    return torch.cat(results) if divisor is None else torch.stack(results).sum(), gradients
