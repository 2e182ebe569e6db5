"""The tallies of a mean: a total, and the weight to divide it by."""

import abc
import hashlib
import math
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from lossmith import losses
from lossmith._backends import Array, Backend, DType
from lossmith._inputs import both, lengths_agree, neutral
from lossmith._values import check
from lossmith.metrics._samples import exact_float
from lossmith.metrics._sums import Sums
from lossmith.metrics._tally import (
    HOST,
    Inputs,
    Site,
    aligned,
    checked_weight,
    require_target,
)
from lossmith.metrics._words import Words, add, split

_ERRORS = (losses.mse, losses.mae, losses.mape, losses.msle)


@dataclass(frozen=True, kw_only=True)
class Totals(Sums):
    """[total, weight]."""

    @property
    def shape(self) -> tuple[int, ...]:
        return (2,)

    @abc.abstractmethod
    def totals(self, xp: Backend, inputs: Inputs) -> tuple[Array, Array, Array | None]:
        """The total and weight of one batch, and whether its inputs are valid."""

    def combine(self, xp: Backend, first: Words, second: Words) -> Words:
        """The rounding error of an infinite sum is NaN, and must not replace it."""
        rounded, (high, low) = first.high + second.high, super().combine(xp, first, second)
        finite = xp.isfinite(rounded)
        return Words(xp.where(finite, high, rounded), xp.keep(finite, low))

    def count(self, xp: Backend, inputs: Inputs, dtype: DType) -> Words:
        total, weight, valid = self.totals(xp, inputs)
        check(
            xp, ~xp.isnan(total), "The inputs contain NaN, or infinities that cancel. Mask what is missing."
        )
        return split(xp, xp.stack([total, xp.astype(weight, total.dtype)]), dtype, valid)


def weighted_totals(
    xp: Backend, values: Array, weight: Array | None, mask: Array | None
) -> tuple[Array, Array]:
    """The sum of weight * values, and of the weights. `weight` is 0 under the mask."""
    dtype = xp.widest_float(values)
    values = neutral(xp, values, mask, dtype)
    if weight is None and mask is None:
        return xp.sum(values), xp.scalar(math.prod(xp.shape(values)), dtype, values)
    weight = xp.broadcast_to(xp.astype(mask, dtype) if weight is None else weight, xp.shape(values))
    return xp.sum(xp.weigh(weight, values)), xp.sum(weight)


@dataclass(frozen=True, kw_only=True)
class Values(Totals):
    """Of numbers as they are given."""

    name = "values"

    def totals(self, xp: Backend, inputs: Inputs) -> tuple[Array, Array, Array | None]:
        if inputs.target is not None:
            raise TypeError("Mean and Sum take values and no target. To weight them, pass weight=.")
        weight, mask = aligned(xp, inputs, inputs.pred, None)
        weight, valid = checked_weight(xp, weight, mask)
        return *weighted_totals(xp, inputs.pred, weight, mask), valid

    def count(self, xp: Backend, inputs: Inputs, dtype: DType) -> Words:
        words, values = super().count(xp, inputs, dtype), inputs.pred
        if (
            inputs.weight is not None
            or xp.kind(values) != "integral"
            or xp.widest_float(values) == xp.float64
        ):
            return words
        values = neutral(xp, values, aligned(xp, inputs, values, None)[1], values.dtype)
        return Words(
            *[xp.stack([total, pair[1]]) for total, pair in zip(_integer_sum(xp, values), words, strict=True)]
        )


def _integer_sum(xp: Backend, values: Array) -> Words:
    """Exact without 64-bit types: each group of bits is summed apart, in integers that cannot overflow."""
    bits = max(30 - math.prod(values.shape).bit_length(), 1)
    rest = values if xp.iinfo(values.dtype).bits >= 32 else xp.as_index(values)
    total = split(xp, xp.scalar(0, xp.float32, values), xp.float32)
    for shift in range(0, xp.iinfo(rest.dtype).bits, bits):
        is_last = shift + bits >= xp.iinfo(rest.dtype).bits
        high, low = split(xp, xp.sum(xp.as_index(rest if is_last else rest & (2**bits - 1))), xp.float32)
        total, rest = add(xp, total, Words(high * 2.0**shift, low * 2.0**shift)), rest >> bits
    return total


@dataclass(frozen=True)
class Frozen:
    """An array among the options, copied, and compared by its content."""

    array: Array = field(compare=False)
    digest: str

    @classmethod
    def of(cls, value: Any) -> Any:
        if value is None or isinstance(value, bool | int | float | str) or callable(value):
            return value
        array = HOST.fetch(value).copy()
        if not array.ndim:
            return array.item()
        # In float32, so that a list and a tensor of the same numbers count as one configuration.
        return cls(array, hashlib.sha256(array.astype("<f4").tobytes()).hexdigest()[:16])

    def __repr__(self) -> str:
        return f"array:{self.digest}"


@dataclass(frozen=True, kw_only=True)
class LossTotals(Totals):
    """Of a loss function, as its reduction="totals" gives them."""

    loss: Callable[..., Any]
    options: tuple[tuple[str, Any], ...] = ()
    label: str

    name = "loss"
    splits_vectors = False

    def site(self, inputs: Inputs, kept: Array) -> Site:
        """But for the plain errors, the inputs' own framework: a user's loss may call it."""
        home, like, xp = super().site(inputs, kept)
        return Site(home, like, xp if self.loss in _ERRORS and type(inputs.target) is not dict else home)

    def _identity(self) -> tuple[str, dict[str, Any]]:
        def plain(value: Any) -> Any:
            return (
                int(value)
                if isinstance(value, float) and value.is_integer()
                else getattr(value, "__name__", value)
            )

        return self.label, {name: plain(value) for name, value in self.options}

    def totals(self, xp: Backend, inputs: Inputs) -> tuple[Array, Array, Array | None]:
        options = {name: x.array if isinstance(x, Frozen) else x for name, x in self.options}
        if self.loss in _ERRORS:
            inputs = without_weightless(xp, inputs)
            pred, target = inputs.pred, inputs.target
            if hasattr(target, "dtype") and xp.kind(pred) == xp.kind(target) == "integral":
                # The losses would round these to float32, before subtracting.
                inputs = inputs._replace(pred=exact_float(xp, pred), target=exact_float(xp, target))
        return loss_totals(xp, partial(self.loss, **options), inputs)


def loss_totals(xp: Backend, loss: Callable[..., Any], inputs: Inputs) -> tuple[Array, Array, Array | None]:
    require_target(inputs)
    pred, target, weight, mask = inputs
    others, named = ((), target) if isinstance(target, dict) else ((target,), {})
    total, count = loss(pred, *others, weight=weight, mask=mask, reduction="totals", **named)
    return xp.stop_gradient(total), xp.stop_gradient(count), _check_weight(xp, weight, mask)


def _check_weight(xp: Backend, weight: Array | None, mask: Array | None) -> Array | None:
    """Losses take any weight, but metrics no negative one."""
    return checked_weight(xp, *_in_one_rank(xp, weight, mask))[1]


def without_weightless(xp: Backend, inputs: Inputs) -> Inputs:
    """With a weight of 0 as a mask, so that it also cancels an infinite loss."""
    weight, mask = _in_one_rank(xp, inputs.weight, inputs.mask)
    return inputs if weight is None else inputs._replace(mask=both(mask, xp.astype(weight, xp.bool)))


def _in_one_rank(xp: Backend, weight: Array | None, mask: Array | None) -> tuple[Array | None, Array | None]:
    """Both lie along the leading axes."""
    if weight is None or mask is None:
        return weight, mask
    if not all(1 in pair or lengths_agree(*pair) for pair in zip(weight.shape, mask.shape, strict=False)):
        raise ValueError(f"weight has shape {tuple(weight.shape)}, but mask has shape {tuple(mask.shape)}.")
    rank = max(weight.ndim, mask.ndim)
    weight, mask = [xp.reshape(x, (*xp.shape(x), *[1] * (rank - x.ndim))) for x in (weight, mask)]
    return weight, xp.astype(mask, xp.bool)
