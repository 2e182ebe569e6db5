"""PyTorch: sends each job to its fast path where that applies, and to plain autograd elsewhere."""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor

from lossmith._backends import torch_executor, torch_lattice, torch_linear, torch_whole
from lossmith._backends.numpy import NUMPY
from lossmith._backends.terms import Array, Kernel, Layer
from lossmith._backends.torch_namespace import PLAIN_TYPES, Operations, is_eager_cpu, is_transformed

#: Below this many elements, an operation is mostly overhead, and NumPy's is a third of torch's.
MIN_EXECUTOR_SIZE = 1 << 13


class Torch(Operations):
    def uses_blocks(self, x: Tensor) -> bool:
        return is_eager_cpu(x) and x.numel() >= MIN_EXECUTOR_SIZE

    def evaluate(self, kernel: Kernel, operands: Sequence[Array], axis: int | None, divisor: Any) -> Array:
        first = operands[0]
        if not self.is_readable(first) or _needs_autograd(*operands[1:], divisor):
            return self.evaluate_whole(kernel, operands, axis, divisor)
        job = kernel, axis, None if divisor is None else float(divisor)
        if first.numel() < MIN_EXECUTOR_SIZE:
            return torch_whole.on_numpy(job, operands)
        if torch_executor.fits_cache(first):
            return torch_whole.on_torch(job, operands)
        return torch_executor.evaluate(job, operands)

    def map_elements(self, function: Callable[..., Array], operands: Sequence[Array]) -> Array:
        if not is_eager_cpu(operands[0]) or _needs_autograd(*operands):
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
    """Whether an eager call asks for more than the backward gradient that a fast path finds."""
    for x in others:
        if (
            x is not None
            and isinstance(x, Tensor)
            and (type(x) not in PLAIN_TYPES or not x.is_cpu or (x.requires_grad and torch.is_grad_enabled()))
        ):
            return True
    return is_transformed()


TORCH = Torch()
