"""PyTorch's operations, in forms that autograd and torch.compile can follow."""

import contextlib
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import array_api_compat.torch as compat
import numpy as np
import torch
from torch import Tensor
from torch.autograd import forward_ad
from torch.utils.checkpoint import checkpoint

from lossmith._backends import normal
from lossmith._backends.backend import Backend
from lossmith._backends.host import as_numpy
from lossmith._backends.numpy import FEW, NUMPY
from lossmith._backends.terms import Array, DType, Softmax

PLAIN_TYPES = (Tensor, torch.nn.Parameter)

_WITHOUT_KERNELS = (torch.uint16, torch.uint32, torch.uint64)


def is_eager_cpu(x: Tensor) -> bool:
    """Whether `x` is an ordinary CPU tensor, outside every trace and torch.func transform."""
    return (
        not torch.compiler.is_compiling()
        and type(x) in PLAIN_TYPES
        and x.is_cpu
        and not torch._C._are_functorch_transforms_active()
        and not torch._C._len_torch_dispatch_stack()
        and not torch._C._is_tracing()
    )


def is_transformed() -> bool:
    """Whether torch.func or forward mode is at work. Neither can follow a hand-written backward."""
    return torch._C._are_functorch_transforms_active() or forward_ad._current_level >= 0


def needs_replay(upstream: Tensor) -> bool:
    """Whether this backward pass is itself differentiated or batched."""
    return (
        torch.is_grad_enabled() or is_transformed() or torch._C._functorch.is_legacy_batchedtensor(upstream)
    )


def outgrows_fast_path(upstream: Tensor) -> bool:
    """Whether a gradient that was found eagerly on the CPU cannot serve this backward pass."""
    return needs_replay(upstream) or not is_eager_cpu(upstream)


def replay(function: Callable[..., Tensor], inputs: Sequence[Array], upstream: Tensor) -> list[Array]:
    """The gradients of `inputs`, by plain autograd through `function`."""
    higher_order = torch.is_grad_enabled()
    tracked = [x is not None and x.requires_grad for x in inputs]
    with torch.enable_grad():
        # Aliases, so that hooks on the caller's tensors do not see this inner gradient.
        aliases = [x.view_as(x) if track else x for x, track in zip(inputs, tracked, strict=True)]
        result = function(*aliases)
    wanted = [x for x, track in zip(aliases, tracked, strict=True) if track]
    found = iter(torch.autograd.grad(result, wanted, upstream, create_graph=higher_order))
    return [next(found) if track else None for track in tracked]


class Operations(Backend):
    name = "PyTorch"
    prefers_numpy = True
    traces_can_grow = True  # it compiles a few times, and then runs the call eagerly

    def __init__(self) -> None:
        super().__init__(compat)
        # array-api-compat's wrappers cost more than a small operation, and some break torch.compile.
        vars(self).update(where=torch.where, reshape=torch.reshape, sign=torch.sign, relu=torch.relu)

    def astype(self, x: Tensor, dtype: DType, copy: bool = False) -> Tensor:
        if x.dtype == dtype:
            return x
        return x.to(dtype)

    def sum(self, x: Tensor, axis: int | None = None, keepdims: bool = False) -> Tensor:
        return x.sum() if axis is None and not keepdims else x.sum(axis, keepdims)

    def max(self, x: Tensor, axis: int | None = None, keepdims: bool = False) -> Tensor:
        return x.amax(() if axis is None else axis, keepdims)

    def cumulative_sum(self, x: Tensor, axis: int = 0, include_initial: bool = False) -> Tensor:
        if include_initial:
            x = torch.nn.functional.pad(x, (0, 0) * (x.ndim - 1 - axis % x.ndim) + (1, 0))
        return x.cumsum(axis)

    def searchsorted(self, edges: Tensor, x: Tensor) -> Tensor:
        return torch.bucketize(x.contiguous(), edges)

    def unstack(self, x: Tensor, axis: int = 0) -> tuple[Tensor, ...]:
        return x.unbind(axis)

    def count_true(self, x: Tensor) -> Tensor:
        return torch.count_nonzero(x) if is_eager_cpu(x) else x.sum()  # vmap has no rule for the former

    def matmul(self, a: Tensor, b: Tensor) -> Tensor:
        if a.is_meta or not torch.is_autocast_enabled(a.device.type):
            return a @ b
        with torch.autocast(a.device.type, enabled=False):
            return a @ b

    def expand_dims(self, x: Tensor, axis: int) -> Tensor:
        return x.unsqueeze(axis)

    def squeeze(self, x: Tensor, axis: int) -> Tensor:
        return x.squeeze(axis)

    def take(self, x: Tensor, indices: Tensor, axis: int = 0) -> Tensor:
        return x.index_select(axis, indices)

    def take_along_axis(self, x: Tensor, indices: Tensor, axis: int = -1) -> Tensor:
        return x.gather(axis, indices)

    def convert(self, value: Any, like: Tensor) -> Tensor:
        if isinstance(value, Tensor):
            tensor = value if value.is_cpu and like.is_cpu else value.to(like.device)
        elif torch.compiler.is_compiling():
            tensor = torch.as_tensor(np.asarray(value), device=like.device)
        else:
            array = as_numpy(value)
            tensor = torch.from_numpy(array if array.flags.carray else array.copy())
            if not like.is_cpu:
                wide = tensor.dtype == torch.float64
                tensor = tensor.to(like.device, self.widest_float(like) if wide else tensor.dtype)
        return tensor.long() if tensor.dtype in _WITHOUT_KERNELS else tensor

    def constant(self, table: Array, like: Tensor) -> Tensor:
        return torch.from_numpy(table).to(like.device, non_blocking=True)

    def quiet(self) -> contextlib.AbstractContextManager[Any]:
        return contextlib.nullcontext()

    def to_numpy(self, x: Tensor) -> Array:
        try:
            return (x.detach() if x.requires_grad else x).numpy()
        except (TypeError, RuntimeError):  # bfloat16, another device, or a lazily negated view
            return (x.float() if x.dtype == torch.bfloat16 else x).numpy(force=True)

    def kind(self, x: Tensor) -> str:
        dtype = x.dtype
        if dtype.is_floating_point:
            return "real floating"
        return "bool" if dtype == torch.bool else "complex floating" if dtype.is_complex else "integral"

    def widest_float(self, like: Tensor) -> DType:
        return torch.float32 if like.device.type == "mps" else torch.float64

    def scalar(self, value: Any, dtype: DType, like: Tensor) -> Tensor:
        return torch.full((), value, dtype=dtype, device=like.device)

    def is_concrete(self, x: Tensor) -> bool:
        return not torch.compiler.is_compiling() and not torch._C._are_functorch_transforms_active()

    def is_readable(self, x: Tensor) -> bool:
        return is_eager_cpu(x)

    def bounds(self, x: Tensor) -> tuple[float, float]:
        if x.numel() < FEW:
            return NUMPY.bounds(self.to_numpy(x))
        least, greatest = torch.aminmax(x.detach())  # also drops a tangent, which torch 2.11 would refuse
        return least.item(), greatest.item()

    def are_indices(self, x: Tensor, length: int) -> bool:
        return NUMPY.are_indices(x.numpy(), length) if x.numel() < FEW else super().are_indices(x, length)

    def stop_gradient(self, x: Tensor) -> Tensor:
        return x.detach()

    def clip(self, x: Tensor, min: float | None = None, max: float | None = None) -> Tensor:
        return x.clamp(min, max)

    def is_tracked(self, x: Tensor) -> bool:
        return x.requires_grad

    def recomputed(self, function: Callable[..., Tensor], *inputs: Array) -> Array:
        if is_transformed() or not torch.is_grad_enabled():  # torch.func refuses checkpoints
            return function(*inputs)
        return checkpoint(function, *inputs, use_reentrant=False, preserve_rng_state=False)

    def log_softmax(self, x: Tensor, axis: int, labels: Tensor | None = None) -> Softmax:
        if labels is not None and torch.compiler.is_compiling():
            # The gradient of a gather fills an array of zeros, which Inductor cannot fuse away.
            top = x.detach().amax(axis, True)
            true = self.keep(self.is_label(labels, x, axis), x).sum(axis, True)
            return Softmax(true - top - (x - top).exp().sum(axis, True).log())
        logs = x.log_softmax(axis)
        return Softmax(logs if labels is None else logs.gather(axis, labels))

    def segment_sum(self, index: Tensor, weight: Tensor | None, size: int) -> Tensor:
        terms = torch.ones_like(index) if weight is None else weight.to(self.widest_float(weight))
        return torch.zeros(size, dtype=terms.dtype, device=terms.device).index_add(0, index, terms)

    def find_device(self, device: Any) -> Any:
        try:
            return torch.empty(0, device=device).device
        except (RuntimeError, AssertionError) as error:  # the latter from a build without CUDA
            raise ValueError(f"PyTorch has no device {device!r}: {error}") from None

    def place(self, x: Array, device: Any) -> Tensor:
        return torch.from_numpy(x).to(device)

    @contextlib.contextmanager
    def inference(self, device: Any) -> Iterator[None]:
        with torch.inference_mode(), torch.autocast(device.type, enabled=False):
            yield

    def linear(self, x: Tensor, kernel: Tensor, bias: Tensor) -> Tensor:
        return torch.addmm(bias, x, kernel)

    def layer_norm(self, x: Tensor, gain: Tensor, bias: Tensor, epsilon: float) -> Tensor:
        return torch.nn.functional.layer_norm(x, gain.shape, gain, bias, epsilon)

    def gelu(self, x: Tensor) -> Array:
        return torch.ops.aten.gelu_(x)

    def tanh_gelu(self, x: Tensor) -> Array:
        if not x.is_cpu:
            return torch.ops.aten.gelu_(x, approximate="tanh")
        # The CPU's tanh is slow, and (1 + tanh(u)) / 2 is sigmoid(2u).
        return x.mul_(x.square().mul_(2 * normal.CUBIC).add_(2 * normal.LINEAR).mul_(x).sigmoid_())

    def attention(self, queries: Tensor, keys: Tensor, values: Tensor, mask: Tensor) -> Tensor:
        return torch.nn.functional.scaled_dot_product_attention(queries, keys, values, mask[:, None, None, :])


PLAIN = Operations()
