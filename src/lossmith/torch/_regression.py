"""torch.nn.functional's regression losses and likelihoods."""

import math
from functools import partial

import torch
from torch import Tensor

from lossmith._backends import Array, Backend
from lossmith._backends.torch import TORCH
from lossmith._values import Range, check_range
from lossmith.losses._formula import Formula
from lossmith.losses._likelihood import (
    gaussian,
    plus_constant,
    poisson_of_log_rate,
    poisson_of_rate,
    stirling,
)
from lossmith.losses._regression import absolute_error, huber_error, squared_error
from lossmith.torch._conventions import (
    broadcast_pair,
    floating,
    from_the_right,
    make_batch,
    reduction_name,
    refuse_bool,
    require_floating,
    result_type,
    returned,
)

_VARIANCE_RANGE = Range(0, math.inf, "var has negative entry/entries: {value:.9g}")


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
    reduction = reduction_name(reduction, size_average, reduce)
    if not (input.is_floating_point() and target.is_floating_point()):
        refuse_bool(input, target)
        dtype = result_type(input, target, weight)
        if dtype.is_complex:
            input = torch.sub(*broadcast_pair(input, target, warn_at=3)).abs()
            target = torch.zeros_like(input)
        elif not dtype.is_floating_point and reduction != "mean":
            loss = _regression(absolute_error, input.double(), target, weight, reduction)
            return loss.to(torch.int64 if reduction == "sum" else dtype)
    return _regression(absolute_error, input, target, weight, reduction)


def huber_loss(
    input: Tensor, target: Tensor, reduction: str = "mean", delta: float = 1.0, weight: Tensor | None = None
) -> Tensor:
    if not delta > 0:
        raise RuntimeError(f"delta must be positive, got {delta}.")
    formula = partial(huber_error, delta=float(delta))
    require_floating(input.dtype)
    loss = _regression(formula, input, target, weight, reduction_name(reduction), by_count=True)
    return returned(loss, result_type(input, weight))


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
    reduction = reduction_name(reduction, size_average, reduce)
    return _regression(formula, input, target, None, reduction, divisor=float(beta or 1))


def _regression(
    formula: Formula,
    input: Tensor,
    target: Tensor,
    weight: Tensor | None,
    reduction: str,
    by_count: bool = False,
    divisor: float = 1,
) -> Tensor:
    dtype = result_type(input, target)
    if weight is not None:
        if weight.shape != input.shape:
            raise ValueError("Weights and input must have the same size.")
        dtype = torch.promote_types(dtype, weight.dtype)
    input, target = broadcast_pair(input, target, warn_at=4)
    batch = make_batch(
        input, target, dtype, reduction, weight=from_the_right(weight, input), by_count=by_count
    )
    loss = batch.reduce(formula)
    return returned(loss if divisor == 1 else loss / divisor, dtype)


def poisson_nll_loss(
    input: Tensor,
    target: Tensor,
    log_input: bool = True,
    full: bool = False,
    size_average: bool | None = None,
    eps: float = 1e-8,
    reduce: bool | None = None,
    reduction: str = "mean",
) -> Tensor:
    reduction, dtype = reduction_name(reduction, size_average, reduce), floating(result_type(input, target))
    formula: Formula = poisson_of_log_rate if log_input else partial(poisson_of_rate, epsilon=float(eps))
    if full:
        formula = partial(plus_constant, formula=formula, constant=_stirling_above_one)
    return returned(make_batch(*broadcast_pair(input, target), dtype, reduction).reduce(formula), dtype)


def _stirling_above_one(xp: Backend, count: Array) -> Array:
    return xp.step(count - 1) * stirling(xp, xp.clip(count, 1.0))


def gaussian_nll_loss(
    input: Tensor,
    target: Tensor,
    var: Tensor | float,
    full: bool = False,
    eps: float = 1e-6,
    reduction: str = "mean",
) -> Tensor:
    if not isinstance(var, Tensor):
        var = input.new_full((1,) * input.ndim, var, dtype=floating(input.dtype)).expand(input.shape)
    elif var.shape == input.shape[:-1] and input.ndim:
        var = var.unsqueeze(-1)
    elif var.ndim != input.ndim or [
        n for n, wanted in zip(var.shape, input.shape, strict=True) if n != wanted
    ] not in ([], [1]):
        raise ValueError(f"var has shape {var.shape}, which does not fit an input of shape {input.shape}.")
    refuse_bool(input, target)
    require_floating(var.dtype)
    dtype = result_type(input, target, var)
    batch = make_batch(*broadcast_pair(input, target), dtype, reduction_name(reduction), by_count=True)
    var = from_the_right(var.to(batch.dtype), batch.pred)
    batch.spoil(check_range(TORCH, var.nan_to_num(), _VARIANCE_RANGE))
    # The gradient passes the floor as if it were not there.
    floored = torch.where(var < eps, var - var.detach() + eps, var)
    return returned(batch.reduce(partial(gaussian, full=full), floored), dtype)
