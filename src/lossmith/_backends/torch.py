"""PyTorch: sends each job to its fast path where that applies, and to plain autograd elsewhere."""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor

from lossmith._backends import torch_executor, torch_lattice, torch_linear
from lossmith._backends.generic import Array, Kernel, Layer
from lossmith._backends.numpy import NUMPY
from lossmith._backends.torch_namespace import Operations, is_eager_cpu, is_transformed

#: Below this many elements, autograd on the plain formula is faster than entering the executor.
MIN_EXECUTOR_SIZE = 1 << 12


class Torch(Operations):
    def uses_blocks(self, x: Tensor) -> bool:
        return is_eager_cpu(x) and x.numel() >= MIN_EXECUTOR_SIZE

    def evaluate(self, kernel: Kernel, operands: Sequence[Array], axis: int | None, divisor: Any) -> Array:
        if not self.uses_blocks(operands[0]) or _needs_autograd(*operands[1:], divisor):
            return self.evaluate_whole(kernel, operands, axis, divisor)
        return torch_executor.evaluate(kernel, operands, axis, None if divisor is None else float(divisor))

    def map_elements(self, function: Callable[..., Array], operands: Sequence[Array]) -> Array:
        if _needs_autograd(*operands):
            return function(self, *operands)
        with NUMPY.quiet():
            result = NUMPY.map_elements(function, [self.to_numpy(x) for x in operands])
        return self.convert(result, operands[0])

    def evaluate_layer(
        self, kernel: Kernel, layer: Layer, rows: Sequence[Array], shared: Sequence[Array], divisor: Any
    ) -> Array:
        if (
            not all(is_eager_cpu(x) for x in layer if x is not None)
            or layer.hidden.shape[0] * layer.outputs < MIN_EXECUTOR_SIZE
            or _needs_autograd(*rows, *shared, divisor)
        ):
            return super().evaluate_layer(kernel, layer, rows, shared, divisor)
        return torch_linear.evaluate(kernel, layer, rows, shared, None if divisor is None else float(divisor))

    def ctc(self, log_probs: Tensor, labels: Tensor, frames: Tensor, lengths: Tensor, blank: int) -> Tensor:
        return torch_lattice.ctc(log_probs, labels, frames, lengths, blank)


def _needs_autograd(*others: Any) -> bool:
    """Whether the call asks for more than the backward gradient that a fast path finds."""
    tensors = [x for x in others if isinstance(x, Tensor)]
    tracked = torch.is_grad_enabled() and any(x.requires_grad for x in tensors)
    return tracked or is_transformed() or not all(map(is_eager_cpu, tensors))


TORCH = Torch()
