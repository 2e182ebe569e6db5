"""torch.nn.functional's cross-entropies and its KL divergence."""

import warnings
from functools import partial
from typing import Any

import torch
from torch import Tensor

from lossmith._backends import Layer
from lossmith._values import Range
from lossmith.losses._binary import capped_binary_log_loss, sigmoid_log_loss
from lossmith.losses._categorical import LOG_PROBABILITIES, LOGITS, reduce_log_loss
from lossmith.losses._divergence import relative_entropy
from lossmith.torch._conventions import (
    broadcast,
    broadcast_pair,
    class_axis,
    from_the_right,
    labelled_batch,
    make_batch,
    reduction_name,
    refuse_bool,
    require_dtype,
    require_floating,
    result_type,
    returned,
)

_INPUT_RANGE = Range(0, 1, "all elements of input should be between 0 and 1, got {value:.9g}", RuntimeError)
_TARGET_RANGE = Range(0, 1, "all elements of target should be between 0 and 1, got {value:.9g}", RuntimeError)


def binary_cross_entropy(
    input: Tensor,
    target: Tensor,
    weight: Tensor | None = None,
    size_average: bool | None = None,
    reduce: bool | None = None,
    reduction: str = "mean",
) -> Tensor:
    reduction = reduction_name(reduction, size_average, reduce)
    _require_same_size(input, target)
    require_dtype("target", target, input)
    batch = make_batch(
        input, target, input.dtype, reduction, weight=from_the_right(weight, input), by_count=True
    )
    formula = partial(capped_binary_log_loss, least_log=-100.0, least_variance=1e-12)
    return returned(batch.reduce(formula, pred_range=_INPUT_RANGE, target_range=_TARGET_RANGE), input.dtype)


def binary_cross_entropy_with_logits(
    input: Tensor,
    target: Tensor,
    weight: Tensor | None = None,
    size_average: bool | None = None,
    reduce: bool | None = None,
    reduction: str = "mean",
    pos_weight: Tensor | None = None,
) -> Tensor:
    reduction = reduction_name(reduction, size_average, reduce)
    _require_same_size(input, target)
    require_floating(input.dtype)
    dtype = target.dtype  # torch builds the result in place from the target
    batch = make_batch(input, target, dtype, reduction, weight=from_the_right(weight, input), by_count=True)
    return returned(batch.reduce(sigmoid_log_loss, from_the_right(pos_weight, input)), dtype)


def _require_same_size(input: Tensor, target: Tensor) -> None:
    if target.shape != input.shape:
        raise ValueError(f"Target size ({target.shape}) must be the same as input size ({input.shape})")


def multilabel_soft_margin_loss(
    input: Tensor,
    target: Tensor,
    weight: Tensor | None = None,
    size_average: bool | None = None,
    reduce: bool | None = None,
    reduction: str = "mean",
) -> Tensor:
    reduction = reduction_name(reduction, size_average, reduce)
    require_floating(input.dtype)
    refuse_bool(target)
    if not input.ndim:
        raise IndexError("The input needs a class dimension.")
    dtype, axis = result_type(input, target, weight), input.ndim - 1
    classes = input.shape[axis]
    input, target = broadcast_pair(input, target)
    if weight is not None:
        input, target, _ = broadcast(input, target, weight)
    by_element = reduction == "sum" or (reduction == "mean" and input.shape[axis] == classes)
    weight = from_the_right(weight, input)
    batch = make_batch(
        input, target, dtype, reduction if by_element else "none", weight=weight, by_count=True
    )
    loss = batch.reduce(sigmoid_log_loss)
    if by_element:
        return returned(loss / classes if reduction == "sum" else loss, dtype)
    loss = loss.sum(axis) / classes
    return returned(loss.mean() if reduction == "mean" else loss, dtype)


def cross_entropy(
    input: Tensor,
    target: Tensor,
    weight: Tensor | None = None,
    size_average: bool | None = None,
    ignore_index: int = -100,
    reduce: bool | None = None,
    reduction: str = "mean",
    label_smoothing: float = 0.0,
) -> Tensor:
    reduction = reduction_name(reduction, size_average, reduce)
    return _softmax_log_loss(input, target, weight, ignore_index, reduction, label_smoothing)


def linear_cross_entropy(
    input: Tensor,
    linear_weight: Tensor,
    target: Tensor,
    *,
    linear_bias: Tensor | None = None,
    weight: Tensor | None = None,
    reduction: str = "mean",
    ignore_index: int | None = None,
    label_smoothing: float = 0.0,
    options: Any = None,
) -> Tensor:
    """The logits are always made in chunks and in float32 or wider, so `options` has nothing to choose."""
    outputs, single = linear_weight.shape[:-1], input.ndim == 1
    if (
        input.ndim not in (1, 2)
        or not outputs
        or input.shape[-1] != linear_weight.shape[-1]
        or (single and len(outputs) > 1)
    ):
        raise RuntimeError(
            f"A linear_weight of shape {linear_weight.shape} does not fit an input of shape {input.shape}."
        )
    if linear_bias is not None and linear_bias.shape != outputs:
        raise RuntimeError(f"expected linear_bias shape {tuple(outputs)}, got {tuple(linear_bias.shape)}")
    if ignore_index is not None and target.shape == input.shape[:-1] + outputs:
        raise RuntimeError("ignore_index cannot be specified when target contains probabilities")
    require_dtype("linear_weight", linear_weight, input)
    require_dtype("linear_bias", linear_bias, input)
    if single:
        input, target = input[None], target[None] if target.shape in ((), outputs) else target
    logits = input.new_empty(()).expand(len(input), *outputs)  # only its shape and dtype count
    ignore_index = -100 if ignore_index is None else ignore_index
    layer = Layer(input, linear_weight, linear_bias)
    loss = _softmax_log_loss(
        logits, target, weight, ignore_index, reduction_name(reduction), label_smoothing, layer
    )
    return loss.reshape(()) if single else loss


def _softmax_log_loss(
    input: Tensor,
    target: Tensor,
    weight: Tensor | None,
    ignore_index: int,
    reduction: str,
    label_smoothing: float,
    layer: Layer | None = None,
) -> Tensor:
    if label_smoothing > 1:
        raise RuntimeError(f"label_smoothing must be between 0.0 and 1.0. Got: {label_smoothing}")
    dtype = input.dtype
    if target.shape != input.shape:
        batch = labelled_batch(input, target, weight, ignore_index, reduction, layer)
    elif not target.is_floating_point():
        raise RuntimeError(f"Class probabilities must be floating point, got {target.dtype}.")
    elif ignore_index >= 0:
        raise RuntimeError("ignore_index is not supported for floating point target")
    else:
        dtype = result_type(input, target, weight)
        batch = make_batch(
            input, target, dtype, reduction, class_axis(input, weight), layer=layer, by_count=True
        )
    return returned(reduce_log_loss(batch, LOGITS, weight, max(label_smoothing, 0.0)), dtype)


def nll_loss(
    input: Tensor,
    target: Tensor,
    weight: Tensor | None = None,
    size_average: bool | None = None,
    ignore_index: int = -100,
    reduce: bool | None = None,
    reduction: str = "mean",
) -> Tensor:
    batch = labelled_batch(
        input, target, weight, ignore_index, reduction_name(reduction, size_average, reduce)
    )
    return returned(reduce_log_loss(batch, LOG_PROBABILITIES, weight, 0.0), input.dtype)


def kl_div(
    input: Tensor,
    target: Tensor,
    size_average: bool | None = None,
    reduce: bool | None = None,
    reduction: str = "mean",
    log_target: bool = False,
) -> Tensor:
    if not (input.is_floating_point() and target.is_floating_point()):
        raise RuntimeError(f"kl_div needs real floating-point tensors, got {input.dtype} and {target.dtype}.")
    if reduction == "mean" and size_average is None and reduce is None and not torch.compiler.is_compiling():
        warnings.warn(
            "reduction: 'mean' divides by the number of classes too. The KL divergence is 'batchmean'.",
            stacklevel=2,
        )
    divisor = None
    if reduction == "batchmean" and size_average is None and reduce is None:
        reduction, divisor = "mean", len(input) if input.ndim else 1
    dtype, reduction = result_type(input, target), reduction_name(reduction, size_average, reduce)
    batch = make_batch(*broadcast_pair(input, target), dtype, reduction, normalizer=divisor)
    return returned(batch.reduce(partial(relative_entropy, log_target=log_target)), dtype)
