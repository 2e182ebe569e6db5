"""PyTorch's operations for inside the fast paths, where autograd is not following."""

import math
from typing import Any

import numpy as np
import torch
from torch import Tensor

from lossmith._backends.terms import LONGEST_RUNNING_SUM, Array, DType, Softmax
from lossmith._backends.torch_namespace import Operations

_LOG2_E = math.log2(math.e)
_SAME_WIDTH_INTEGER = {torch.float32: torch.int32, torch.float64: torch.int64}


class BlockOperations(Operations):
    """For eager CPU tensors without autograd. Avoids `where` and booleans, which torch does not vectorise."""

    differentiates = False

    def astype(self, x: Tensor, dtype: DType, copy: bool = False) -> Tensor:
        if x.dtype == dtype:
            return x
        return (x.view(torch.uint8) if x.dtype == torch.bool else x).to(dtype)

    def is_readable(self, x: Tensor) -> bool:
        return True

    def keep(self, mask: Tensor, x: Tensor) -> Tensor:
        bits = _SAME_WIDTH_INTEGER.get(x.dtype, x.dtype)
        ones = self.astype(mask, bits)  # as integers, even NaN * 0 is 0
        return (ones.mul_(x.view(bits)) if ones.shape == x.shape else ones * x.view(bits)).view(x.dtype)

    def exp(self, x: Tensor) -> Tensor:
        return (x * _LOG2_E).exp2_()  # torch.exp is slower, and many times so where it underflows

    # NumPy's sorts are vectorised, and several times faster.

    def sort(self, x: Tensor, axis: int = -1) -> Tensor:
        return torch.from_numpy(np.sort(x.numpy(force=True), axis))

    def sort_order(self, x: Tensor, axis: int) -> Tensor:
        return torch.from_numpy(np.argsort(x.numpy(force=True), axis))

    def softplus_excess(self, x: Tensor) -> Tensor:
        return x.abs().mul_(-_LOG2_E).exp2_().log1p_()

    def sigmoid(self, x: Tensor) -> Tensor:
        return x.sigmoid()

    def log_softmax(self, x: Tensor, axis: int, labels: Tensor | None = None) -> Softmax:
        shifted = x - x.amax(axis, True)
        if labels is None:
            wanted, exps = shifted, self.exp(shifted)
        else:
            wanted, exps = shifted.gather(axis, labels), shifted.mul_(_LOG2_E).exp2_()
        total = exps.sum(axis, True)
        return Softmax(wanted.sub_(total.log()), exps, total)

    def step(self, x: Tensor) -> Tensor:
        return torch.gt(x, 0, out=torch.empty_like(x))

    def weigh(self, weight: Tensor, x: Tensor) -> Array:
        product = weight * x
        return super().weigh(weight, x) if math.isnan(product.sum().item()) else product

    def add_product(self, x: Tensor, a: Any, b: Tensor) -> Tensor:
        return x.addcmul_(a, b) if isinstance(a, Tensor) else x.add_(b, alpha=a)

    def deduct(self, x: Tensor, y: Tensor) -> Tensor:
        return x.sub_(y)

    def scale(self, x: Tensor, factor: Any) -> Tensor:
        return x.mul_(factor)

    def add_weighed(self, x: Tensor, weight: Tensor, y: Tensor) -> Array:
        return x.addcmul_(weight, y) if math.isfinite(y.sum().item()) else super().add_weighed(x, weight, y)

    def reaches(self, x: Tensor, least: float) -> Tensor:
        return torch.ge(x, least, out=torch.empty_like(x))

    def softplus(self, x: Tensor) -> Tensor:
        return self.softplus_excess(x).add_(x.relu())

    def sum_of_squares(self, x: Tensor) -> Tensor:
        flat = x.reshape(-1)
        whole = len(flat) // LONGEST_RUNNING_SUM * LONGEST_RUNNING_SUM
        norms = torch.linalg.vector_norm(flat[:whole].view(-1, LONGEST_RUNNING_SUM), dim=1)
        return (norms if whole == len(flat) else torch.cat([norms, flat[whole:]])).square_().sum()

    def one_hot(self, labels: Tensor, like: Tensor, axis: int) -> Tensor:
        return torch.zeros_like(like).scatter_(axis, labels, 1.0)

    def put(self, x: Tensor, labels: Tensor, value: Any, axis: int) -> Tensor:
        return x.scatter_(axis, labels, value)


BLOCK = BlockOperations()
