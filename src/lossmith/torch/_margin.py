"""torch.nn.functional's margin and embedding losses. Most of them pass a gradient on the margin."""

from collections.abc import Callable
from functools import partial

import torch
from torch import Tensor

from lossmith._backends.torch import TORCH
from lossmith._values import Range, check_range
from lossmith.losses._contrastive import triplet_hinge
from lossmith.losses._cosine import cosine_contrast, padded_cosine
from lossmith.losses._entry import per_class, set_labels, weight_of_truth
from lossmith.losses._hinge import binary_hinge, distance_contrast, logistic_margin
from lossmith.losses._margin import paired_hinge, summed_hinge
from lossmith.torch._conventions import (
    broadcast,
    broadcast_pair,
    class_axis,
    floating,
    make_batch,
    reduction_name,
    refuse_bool,
    require_dtype,
    result_type,
    returned,
    working,
)

_LABEL_MESSAGE = "Target {value:.9g} is out of range."


def soft_margin_loss(
    input: Tensor,
    target: Tensor,
    size_average: bool | None = None,
    reduce: bool | None = None,
    reduction: str = "mean",
) -> Tensor:
    reduction = reduction_name(reduction, size_average, reduce)
    target = target.reshape(input.shape) if input.shape == (*target.shape, 1) else target.expand(input.shape)
    return returned(make_batch(input, target, input.dtype, reduction).reduce(logistic_margin), input.dtype)


def hinge_embedding_loss(
    input: Tensor,
    target: Tensor,
    margin: float = 1.0,
    size_average: bool | None = None,
    reduce: bool | None = None,
    reduction: str = "mean",
) -> Tensor:
    reduction, dtype = reduction_name(reduction, size_average, reduce), input.dtype
    batch = make_batch(*broadcast_pair(input, target), dtype, reduction)
    return returned(batch.reduce(partial(distance_contrast, margin=float(margin), steep=True)), dtype)


def margin_ranking_loss(
    input1: Tensor,
    input2: Tensor,
    target: Tensor,
    margin: float = 0,
    size_average: bool | None = None,
    reduce: bool | None = None,
    reduction: str = "mean",
) -> Tensor:
    reduction = reduction_name(reduction, size_average, reduce)
    _require_one_rank(input1, input2, target)
    refuse_bool(input1, input2, target)
    dtype = floating(result_type(input1, input2, target))
    lead, target = broadcast(working(input1, dtype) - working(input2, dtype), target)
    batch = make_batch(lead, target, dtype, reduction)
    return returned(batch.reduce(partial(binary_hinge, margin=float(margin), steep=True)), dtype)


def _require_one_rank(*tensors: Tensor) -> None:
    if any(x.ndim != tensors[0].ndim for x in tensors):
        raise RuntimeError(
            f"The tensors need the same number of dimensions, got {[x.shape for x in tensors]}."
        )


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
        input1, input2, _ = broadcast(input1, input2, sign)
    dtype = floating(dtype)
    batch = make_batch(input1, input2, dtype, reduction, target.ndim)
    similarity = partial(padded_cosine, axis=target.ndim, epsilon=1e-12)
    formula = partial(cosine_contrast, similarity=similarity, margin=float(margin), steep=True)
    return returned(batch.reduce(formula, sign), dtype)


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
    set_labels(batch, target.reshape(-1), None, message=_LABEL_MESSAGE, error=RuntimeError)
    if weight is not None:
        batch.multiply_weight(weight_of_truth(batch, per_class(batch, weight, axis, "weight")))
    loss = batch.reduce(partial(summed_hinge, axis=axis, margin=float(margin), squared=p == 2))
    return returned(loss.reshape(target.shape) if reduction == "none" else loss, input.dtype)


def multilabel_margin_loss(
    input: Tensor,
    target: Tensor,
    size_average: bool | None = None,
    reduce: bool | None = None,
    reduction: str = "mean",
) -> Tensor:
    reduction = reduction_name(reduction, size_average, reduce)
    scores = input if input.ndim > 1 else input.reshape(1, input.numel())
    fits = (
        target.shape == input.shape if input.ndim > 1 else target.ndim < 2 and target.numel() == input.numel()
    )
    if scores.ndim > 2 or not scores.shape[1] or not fits:
        raise RuntimeError(
            f"A target of shape {target.shape} does not label an input of shape {input.shape}."
        )
    if target.dtype != torch.int64:
        raise RuntimeError(f"Class indices must be int64, got {target.dtype}.")
    labels, classes = target.reshape(scores.shape), scores.shape[1]
    batch = make_batch(scores, None, input.dtype, reduction, 1, weight=1 / classes, by_count=True)
    batch.spoil(check_range(TORCH, labels, Range(-1, classes - 1, _LABEL_MESSAGE, RuntimeError)))
    listed = ((labels < 0).cumsum(1) == 0).to(batch.dtype)  # each row's labels end at its first -1
    batch.target = torch.zeros_like(listed).scatter_add(1, labels.clamp(0, classes - 1), listed)
    loss = batch.reduce(partial(paired_hinge, axis=1, margin=1.0))
    return returned(loss if input.ndim > 1 else loss.reshape(()), input.dtype)


def triplet_margin_loss(
    anchor: Tensor,
    positive: Tensor,
    negative: Tensor,
    margin: float = 1.0,
    p: float = 2,
    eps: float = 1e-6,
    swap: bool = False,
    size_average: bool | None = None,
    reduce: bool | None = None,
    reduction: str = "mean",
) -> Tensor:
    refuse_bool(anchor, positive, negative)
    dtype = floating(result_type(anchor, positive, negative))
    loss = triplet_margin_with_distance_loss(
        *(working(x, dtype) for x in (anchor, positive, negative)),
        distance_function=partial(torch.pairwise_distance, p=p, eps=eps),
        margin=margin,
        swap=swap,
        reduction=reduction_name(reduction, size_average, reduce),
    )
    return loss if dtype.is_complex else returned(loss, dtype)


def triplet_margin_with_distance_loss(
    anchor: Tensor,
    positive: Tensor,
    negative: Tensor,
    *,
    distance_function: Callable[[Tensor, Tensor], Tensor] | None = None,
    margin: float = 1.0,
    swap: bool = False,
    reduction: str = "mean",
) -> Tensor:
    if distance_function is None:
        return triplet_margin_loss(anchor, positive, negative, margin, swap=swap, reduction=reduction)
    reduction = reduction_name(reduction)
    if margin <= 0:
        raise ValueError(f"margin must be greater than 0, got {margin}")
    _require_one_rank(anchor, positive, negative)
    pairs = [(anchor, positive), (anchor, negative), (positive, negative)][: 3 if swap else 2]
    near, far, *swapped = broadcast(*(distance_function(*pair) for pair in pairs))
    dtype = floating(result_type(near, far))
    formula = partial(triplet_hinge, margin=0.0, steep=True)
    near = working(near, dtype) + margin  # which may be a trainable tensor
    return returned(
        make_batch(near, far, dtype, reduction).reduce(formula, swapped[0] if swap else None), dtype
    )
