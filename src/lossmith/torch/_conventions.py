"""torch.nn's conventions, put in the core's terms: reductions, broadcasting, denominators and dtypes."""

import functools
import warnings
from typing import Any, overload

import torch
from torch import Tensor
from torch.nn import _reduction

from lossmith._backends import Layer
from lossmith._backends.torch import TORCH
from lossmith.losses._batch import Batch
from lossmith.losses._entry import set_labels
from lossmith.losses._linear import LayerBatch


def reduction_name(reduction: str, size_average: bool | None = None, reduce: bool | None = None) -> str:
    if size_average is not None or reduce is not None:
        return _reduction.legacy_get_string(size_average, reduce)
    return (
        reduction
        if reduction in ("mean", "sum", "none")
        else ("none", "mean", "sum")[_reduction.get_enum(reduction)]
    )


def make_batch(
    input: Tensor,
    target: Tensor | None,
    dtype: torch.dtype,
    reduction: str,
    axis: int | None = None,
    layer: Layer | None = None,
    **options: Any,
) -> Batch:
    """A batch for a loss that torch would return in `dtype`. Given a `layer`, `input` stands for its logits."""
    require_floating(dtype)
    precision = torch.float64 if torch.float64 in (dtype, input.dtype) else torch.float32
    if layer is None:
        return Batch(TORCH, input, target, precision, axis, reduction=reduction, nan_if_empty=True, **options)
    return LayerBatch(TORCH, layer, target, precision, reduction=reduction, nan_if_empty=True, **options)


def require_floating(dtype: torch.dtype) -> None:
    if not dtype.is_floating_point:
        raise NotImplementedError(f"This loss needs real floating-point tensors, got {dtype}.")


def refuse_bool(*tensors: Tensor) -> None:
    if any(x.dtype == torch.bool for x in tensors):
        raise RuntimeError("This loss subtracts its inputs, so they cannot be bool.")


def result_type(first: Tensor, *others: Tensor | None) -> torch.dtype:
    """torch.result_type, which torch.compile cannot trace: a 0-d float yields to a larger one."""
    if all(x is None or x.dtype == first.dtype for x in others):
        return first.dtype
    tensors = [x for x in (first, *others) if x is not None]
    deciding = [x for x in tensors if x.ndim and x.is_floating_point()]
    if not deciding or any(x.is_complex() for x in tensors):
        deciding = tensors
    return functools.reduce(torch.promote_types, [x.dtype for x in deciding])


def floating(dtype: torch.dtype) -> torch.dtype:
    """What arithmetic with a Python float makes of `dtype`."""
    return dtype if dtype.is_floating_point or dtype.is_complex else torch.get_default_dtype()


def working(x: Tensor, dtype: torch.dtype) -> Tensor:
    """`x` in the dtype to compute in, for a loss that is returned in `dtype`."""
    return x.to(torch.promote_types(dtype, torch.float32))


def returned(loss: Tensor, dtype: torch.dtype) -> Tensor:
    """`loss` in the dtype that torch returns: autocast keeps every loss out of half precision."""
    if loss.dtype == dtype or (dtype.itemsize < 4 and _autocasting(loss)):
        return loss
    return loss.to(dtype)


def require_dtype(name: str, tensor: Tensor | None, input: Tensor) -> None:
    if tensor is None or tensor.dtype == input.dtype:
        return
    if not (tensor.is_floating_point() and _autocasting(input)):
        raise RuntimeError(f"The {name} has dtype {tensor.dtype}, but the input has {input.dtype}.")


def _autocasting(x: Tensor) -> bool:
    return not x.is_meta and torch.is_autocast_enabled(x.device.type)


def broadcast(*tensors: Tensor) -> list[Tensor]:
    return list(torch.broadcast_tensors(*tensors))  # type: ignore[no-untyped-call]


def broadcast_pair(input: Tensor, target: Tensor, warn_at: int | None = None) -> tuple[Tensor, Tensor]:
    """Broadcast as torch does, except that a column pairs with a flat array and not with all of it.

    `warn_at` is the stack level of the caller to warn, for the losses at which torch does.
    """
    if input.shape == target.shape:
        return input, target
    if input.shape == (*target.shape, 1):
        return input, target.unsqueeze(-1)
    if target.shape == (*input.shape, 1):
        return (input.unsqueeze(-1), target) if input.numel() == 1 else (input, target.squeeze(-1))
    if warn_at and not torch.compiler.is_compiling():
        warnings.warn(
            f"Using a target size ({target.shape}) that is different to the input size ({input.shape}). "
            "The two are broadcast, which is rarely what was meant.",
            stacklevel=warn_at,
        )
    input, target = broadcast(input, target)
    return input, target


@overload
def from_the_right(factor: Tensor, input: Tensor) -> Tensor: ...
@overload
def from_the_right(factor: None, input: Tensor) -> None: ...
def from_the_right(factor: Tensor | None, input: Tensor) -> Tensor | None:
    """A tensor that broadcasts to `input` by its trailing axes, in the rank of `input`."""
    if factor is None:
        return None
    factor.expand(input.shape)  # raises torch's own error if it does not fit
    return factor.reshape((1,) * (input.ndim - factor.ndim) + factor.shape)


def class_axis(input: Tensor, weight: Tensor | None) -> int:
    if input.ndim == 0:
        raise IndexError("The input needs a class dimension.")
    axis = min(1, input.ndim - 1)
    if weight is not None and weight.shape != (input.shape[axis],):
        raise RuntimeError(f"The weight has shape {weight.shape}, for {input.shape[axis]} classes.")
    return axis


def labelled_batch(
    input: Tensor,
    target: Tensor,
    weight: Tensor | None,
    ignore_index: int,
    reduction: str,
    layer: Layer | None = None,
) -> Batch:
    """The batch of cross_entropy and nll_loss, for a target of class indices."""
    axis = class_axis(input, weight)
    if target.shape != input.shape[:axis] + input.shape[axis + 1 :] and (axis or target.shape != (1,)):
        error = ValueError if target.shape[:1] != input.shape[:1] or not axis else RuntimeError
        raise error(f"A target of shape {target.shape} does not label an input of shape {input.shape}.")
    if target.dtype not in (torch.int64, torch.uint8):
        raise RuntimeError(f"Class indices must be int64 or uint8, got {target.dtype}.")
    require_dtype("weight", weight, input)
    batch = make_batch(input, None, input.dtype, reduction, axis, layer)
    set_labels(batch, target, ignore_index, message="Target {value:.9g} is out of bounds.", error=IndexError)
    return batch
