"""The tallies of a mean: a total, and the weight to divide it by."""

import abc
import math

from lossmith._backends import Array, Backend, DType
from lossmith._inputs import neutral
from lossmith._values import check
from lossmith.metrics._arrays import aligned, checked_weight
from lossmith.metrics._site import Inputs
from lossmith.metrics._sums import Sums
from lossmith.metrics._words import Words, add, split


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
        high, low = split(xp, xp.stack([total, xp.astype(weight, total.dtype)]), dtype, valid)
        return Words(high, xp.keep(xp.isfinite(high), low))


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


class Values(Totals):
    """Of numbers as they are given."""

    name = "values"

    def splits(self, pred: tuple[int, ...], target: tuple[int, ...] | None) -> bool:
        return True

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
