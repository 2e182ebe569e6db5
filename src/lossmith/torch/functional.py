"""Drop-ins for the losses of torch.nn.functional, whose documentation applies to each."""

from functools import partial

import torch
from torch import Tensor

from lossmith._values import Range
from lossmith.losses._batch import Formula
from lossmith.losses._binary import capped_binary_log_loss, sigmoid_log_loss
from lossmith.losses._categorical import LOG_PROBABILITIES, LOGITS, reduce_log_loss
from lossmith.losses._cosine import cosine_embedding
from lossmith.losses._entry import per_class, set_labels, weight_of_truth
from lossmith.losses._margin import summed_hinge
from lossmith.losses._regression import absolute_error, huber_error, squared_error
from lossmith.torch._conventions import (
    broadcast_pair,
    class_axis,
    from_the_right,
    labelled_batch,
    make_batch,
    reduction_name,
    require_dtype,
    returned,
)

__all__ = [
    "binary_cross_entropy",
    "binary_cross_entropy_with_logits",
    "cosine_embedding_loss",
    "cross_entropy",
    "huber_loss",
    "l1_loss",
    "mse_loss",
    "multi_margin_loss",
    "nll_loss",
    "smooth_l1_loss",
]

_INPUT_RANGE = Range(0, 1, "all elements of input should be between 0 and 1, got {value:.9g}", RuntimeError)
_TARGET_RANGE = Range(0, 1, "all elements of target should be between 0 and 1, got {value:.9g}", RuntimeError)


def mse_loss(
    input: Tensor,
    target: Tensor,
    size_average: bool | None = None,
    reduce: bool | None = None,
    reduction: str = "mean",
    weight: Tensor | None = None,
) -> Tensor:
    return _regression(squared_error, input, target, weight, reduction_name(reduction, size_average, reduce))


def l1_loss(
    input: Tensor,
    target: Tensor,
    size_average: bool | None = None,
    reduce: bool | None = None,
    reduction: str = "mean",
    weight: Tensor | None = None,
) -> Tensor:
    return _regression(absolute_error, input, target, weight, reduction_name(reduction, size_average, reduce))


def huber_loss(
    input: Tensor, target: Tensor, reduction: str = "mean", delta: float = 1.0, weight: Tensor | None = None
) -> Tensor:
    if not delta > 0:
        raise RuntimeError(f"delta must be positive, got {delta}.")
    formula = partial(huber_error, delta=float(delta))
    return _regression(formula, input, target, weight, reduction_name(reduction), by_count=True)


def smooth_l1_loss(
    input: Tensor,
    target: Tensor,
    size_average: bool | None = None,
    reduce: bool | None = None,
    reduction: str = "mean",
    beta: float = 1.0,
) -> Tensor:
    if beta < 0:
        raise RuntimeError(f"beta must not be negative, got {beta}.")
    formula = partial(huber_error, delta=float(beta)) if beta else absolute_error
    weight = None if beta in (0, 1) else 1 / float(beta)
    return _regression(formula, input, target, weight, reduction_name(reduction, size_average, reduce), True)


def _regression(
    formula: Formula,
    input: Tensor,
    target: Tensor,
    weight: Tensor | float | None,
    reduction: str,
    by_count: bool = False,
) -> Tensor:
    dtype = input.dtype if input.dtype == target.dtype else _result_type(input, target)
    if isinstance(weight, Tensor):
        if weight.shape != input.shape:
            raise ValueError("Weights and input must have the same size.")
        dtype = torch.promote_types(dtype, weight.dtype)
    input, target = broadcast_pair(input, target)
    factor = from_the_right(weight, input) if isinstance(weight, Tensor) else weight
    batch = make_batch(input, target, dtype, reduction, weight=factor, by_count=by_count)
    return returned(batch.reduce(formula), dtype)


def _result_type(first: Tensor, second: Tensor) -> torch.dtype:
    """torch.result_type, which torch.compile cannot trace: a 0-d float yields to a larger one."""
    if first.is_floating_point() and second.is_floating_point() and (first.ndim == 0) != (second.ndim == 0):
        return first.dtype if first.ndim else second.dtype
    return torch.promote_types(first.dtype, second.dtype)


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
    dtype = target.dtype  # torch builds the result in place from the target
    batch = make_batch(input, target, dtype, reduction, weight=from_the_right(weight, input), by_count=True)
    pos_weight = None if pos_weight is None else from_the_right(pos_weight.to(batch.dtype), input)
    return returned(batch.reduce(sigmoid_log_loss, pos_weight), dtype)


def _require_same_size(input: Tensor, target: Tensor) -> None:
    if target.shape != input.shape:
        raise ValueError(f"Target size ({target.shape}) must be the same as input size ({input.shape})")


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
    if label_smoothing > 1:
        raise RuntimeError(f"label_smoothing must be between 0.0 and 1.0. Got: {label_smoothing}")
    dtype = input.dtype
    if target.shape != input.shape:
        batch = labelled_batch(input, target, weight, ignore_index, reduction)
    elif not target.is_floating_point():
        raise RuntimeError(f"Class probabilities must be floating point, got {target.dtype}.")
    elif ignore_index >= 0:
        raise RuntimeError("ignore_index is not supported for floating point target")
    else:
        dtype = torch.promote_types(dtype, target.dtype)
        dtype = dtype if weight is None else torch.promote_types(dtype, weight.dtype)
        batch = make_batch(input, target, dtype, reduction, class_axis(input, weight), by_count=True)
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


def cosine_embedding_loss(
    input1: Tensor,
    input2: Tensor,
    target: Tensor,
    margin: float = 0,
    size_average: bool | None = None,
    reduce: bool | None = None,
    reduction: str = "mean",
) -> Tensor:
    reduction = reduction_name(reduction, size_average, reduce)
    if target.ndim > 1 or not input1.ndim == input2.ndim == target.ndim + 1:
        raise RuntimeError(
            f"Expected 2D inputs with a 1D target, or 1D inputs with a 0D target; got shapes "
            f"{input1.shape}, {input2.shape} and {target.shape}."
        )
    dtype, sign = torch.promote_types(input1.dtype, input2.dtype), target.unsqueeze(-1)
    if input1.shape != input2.shape or input1.shape[:-1] != target.shape:
        input1, input2, _ = torch.broadcast_tensors(input1, input2, sign)  # type: ignore[no-untyped-call]
    dtype = dtype if dtype.is_floating_point or dtype.is_complex else torch.get_default_dtype()
    batch = make_batch(input1, input2, dtype, reduction, target.ndim)
    formula = partial(cosine_embedding, axis=target.ndim, margin=float(margin), epsilon=1e-12)
    return returned(batch.reduce(formula, sign.to(batch.dtype)), dtype)


def multi_margin_loss(
    input: Tensor,
    target: Tensor,
    p: int = 1,
    margin: float = 1.0,
    weight: Tensor | None = None,
    size_average: bool | None = None,
    reduce: bool | None = None,
    reduction: str = "mean",
) -> Tensor:
    reduction = reduction_name(reduction, size_average, reduce)
    if p not in (1, 2):
        raise ValueError("only p == 1 and p == 2 supported")
    if weight is not None and weight.ndim != 1:
        raise ValueError("weight must be one-dimensional")
    scores = input if input.ndim > 1 else input.reshape(1, -1)
    if scores.ndim > 2 or not scores.shape[1] or target.ndim > 1 or target.numel() != len(scores):
        raise RuntimeError(
            f"A target of shape {target.shape} does not label an input of shape {input.shape}."
        )
    if target.dtype != torch.int64:
        raise RuntimeError(f"Class indices must be int64, got {target.dtype}.")
    require_dtype("weight", weight, input)
    axis = class_axis(scores, weight)
    batch = make_batch(scores, None, input.dtype, reduction, axis, weight=1 / scores.shape[1], by_count=True)
    set_labels(
        batch, target.reshape(-1), None, message="Target {value:.9g} is out of range.", error=RuntimeError
    )
    if weight is not None:
        batch.multiply_weight(weight_of_truth(batch, per_class(batch, weight, axis, "weight")))
    loss = batch.reduce(partial(summed_hinge, axis=axis, margin=float(margin), squared=p == 2))
    return returned(loss.reshape(target.shape) if reduction == "none" else loss, input.dtype)
