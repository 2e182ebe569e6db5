"""The tallies of a mean: a total, and the weight to divide it by."""

import abc
import hashlib
import math
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from lossmith._backends import Array, Backend, DType
from lossmith._inputs import neutral
from lossmith._values import check
from lossmith.metrics._sums import Sums
from lossmith.metrics._tally import (
    HOST,
    Inputs,
    Site,
    aligned,
    checked_weight,
    require_target,
)
from lossmith.metrics._words import Words, split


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
        """Always the inputs' own framework: a user's loss may call it, and its losses are fast."""
        home, like, _ = super().site(inputs, kept)
        return Site(home, like, home)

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
        return loss_totals(xp, partial(self.loss, **options), inputs)


def loss_totals(xp: Backend, loss: Callable[..., Any], inputs: Inputs) -> tuple[Array, Array, Array | None]:
    require_target(inputs)
    pred, target, weight, mask = inputs
    others, named = ((), target) if isinstance(target, dict) else ((target,), {})
    total, count = loss(pred, *others, weight=weight, mask=mask, reduction="totals", **named)
    return xp.stop_gradient(total), xp.stop_gradient(count), _check_weight(xp, weight, mask)


def _check_weight(xp: Backend, weight: Array | None, mask: Array | None) -> Array | None:
    """Losses take any weight, but metrics no negative one. Both arrays lie along the leading axes."""
    if weight is not None and mask is not None:
        rank = max(weight.ndim, mask.ndim)
        weight, mask = [xp.reshape(x, (*xp.shape(x), *[1] * (rank - x.ndim))) for x in (weight, mask)]
        mask = xp.astype(mask, xp.bool)
    return checked_weight(xp, weight, mask)[1]
