"""The one reduction: a batch, a formula, and from them a total and a weight."""

import math
from collections.abc import Sequence
from typing import Any, Literal, TypeAlias, TypedDict

from lossmith._backends import Array, Backend, DType, Kernel, Slope
from lossmith._backends.autograph import unconverted
from lossmith._inputs import align, align_mask, both, convert, neutral, without
from lossmith._values import Range, check, check_range
from lossmith.losses._formula import Formula, Terms, apply, guarded, is_built_in, runs_in_blocks

Reduction: TypeAlias = Literal["mean", "sum", "none", "totals"]


class Reduce(TypedDict, total=False):
    """The options of every loss."""

    weight: Array | None
    mask: Array | None
    reduction: Reduction
    normalizer: Array | float | None


class Batch:
    """Checked inputs of one rank, with the options that say how to reduce their losses.

    There is one loss an element or, given an `axis`, one a vector along it. The drop-ins have two more
    options: `by_count` leaves weights out of the denominator, and `nan_if_empty` sets the mean of nothing.
    """

    def __init__(
        self,
        xp: Backend,
        pred: Array,
        target: Array | None,
        dtype: DType,
        axis: int | None = None,
        *,
        weight: Array | None = None,
        mask: Array | None = None,
        reduction: str = "mean",
        normalizer: Array | float | None = None,
        by_count: bool = False,
        nan_if_empty: bool = False,
    ) -> None:
        if reduction not in ("mean", "sum", "none", "totals"):
            raise ValueError(f'reduction must be "mean", "sum", "none" or "totals", got {reduction!r}.')
        if normalizer is not None and reduction != "mean":
            raise ValueError(f"normalizer replaces the denominator of a mean; {reduction!r} has none.")
        self.xp, self.pred, self.target, self.dtype, self.axis = xp, pred, target, dtype, axis
        self.weight = None if weight is None else align(xp, weight, pred, axis, "weight")
        self.mask = None if mask is None else align_mask(xp, mask, pred, axis)
        self.reduction, self.normalizer = reduction, normalizer
        self.by_count, self.nan_if_empty = by_count, nan_if_empty
        self.has_labels = False
        #: Multiplies each item's weight in the denominator only, for a formula that weights by class.
        self.share: Array | None = None

    @property
    def vector_axis(self) -> int:
        assert self.axis is not None
        return self.axis

    @property
    def divides_by_weight(self) -> bool:
        return self.reduction in ("mean", "totals") and self.normalizer is None and not self.by_count

    def length(self, axis: int) -> Any:
        """The length of an axis of what the formula will see; symbolic if unknown."""
        return self.xp.shape(self.pred)[axis]

    def multiply_weight(self, factor: Array) -> None:
        self.weight = self._weight_times(factor)

    def _weight_times(self, factor: Array) -> Array:
        return (
            factor if self.weight is None else neutral(self.xp, self.weight, self.mask, self.dtype) * factor
        )

    def spoil(self, valid: Array | None) -> None:
        """Turn the losses of invalid items, and their gradients, into NaN."""
        if valid is not None:
            self.multiply_weight(_nan_unless(self.xp, valid, self.axis, self.dtype))

    @unconverted
    def require(self, valid: Array, message: str) -> None:
        """Unless `valid` holds for each unmasked item, raise ValueError, or in a trace make its loss NaN."""
        self.spoil(check(self.xp, valid if self.mask is None else valid | ~self.mask, message))

    def reduce_given(self, losses: Array) -> Array:
        """Reduce losses that depend on more than their own item, and so were computed beforehand."""
        self.pred, self.target = losses, None
        return self.reduce(_as_given)

    @unconverted
    def reduce(
        self,
        formula: Formula,
        *parameters: Array | None,
        pred_range: Range | None = None,
        target_range: Range | None = None,
    ) -> Array:
        """Apply `formula` and reduce. `parameters` are arrays that broadcast against the prediction."""
        xp, axis, dtype, has_labels = self.xp, self.axis, self.dtype, self.has_labels
        arrays = [x if x is None else self._parameter(x) for x in parameters]
        # The tests hold the built-in formulas to what these two guards check, so those are spared the cost.
        built_in, is_wide = is_built_in(formula), dtype == xp.float64
        guard = self.mask is not None and not (built_in and xp.is_concrete(self.pred))
        if built_in:
            whole = formula is _as_given
        else:
            inputs = [self.pred, self.target, *arrays]
            whole = not (
                xp.uses_blocks(self.pred) and runs_in_blocks(xp, formula, inputs, axis, dtype, has_labels)
            )

        def kernel(
            xp: Backend, pred: Array, target: Array, weight: Array, mask: Array, *parameters: Array
        ) -> tuple[Array, Slope, Array | None]:
            dtype = xp.float64 if is_wide else xp.float32  # a backend may hand the work to another
            pred = neutral(xp, pred, mask, dtype)
            if target is not None and not has_labels:
                target = neutral(xp, target, mask, dtype)
            if weight is not None:
                weight = neutral(xp, weight, mask, dtype)
            elif mask is not None:
                weight = xp.astype(mask, dtype)
            valid = None if pred_range is None else check_range(xp, pred, pred_range)
            if target_range is not None and not has_labels:
                valid = both(valid, check_range(xp, target, target_range))
            if valid is not None:
                nan = _nan_unless(xp, valid, axis, dtype)
                weight = nan if weight is None else weight * nan
            inputs = pred, target, *parameters
            if guard:
                return *guarded(xp, formula, inputs, axis, mask), weight
            losses, slope = formula(xp, *inputs) if built_in else apply(xp, formula, inputs, axis)
            return losses, slope, weight

        operands = (self.pred, self.target, self.weight, self.mask, *arrays)
        evaluate = xp.evaluate_whole if whole else self._evaluate
        if self.reduction == "none":
            losses = evaluate(kernel, operands, axis, None)
            return losses if axis is None else xp.squeeze(losses, axis=axis)
        if self.reduction == "sum":
            return evaluate(kernel, operands, axis, 1)
        weight = (
            self._total_weight()
            if self.normalizer is None
            else self.one_number(self.normalizer, "normalizer")
        )
        if self.reduction == "totals":
            total = evaluate(kernel, operands, axis, 1)
            return total, xp.scalar(weight, dtype, total) if isinstance(weight, int) else weight
        # Dividing by infinity makes the mean of nothing 0, and its gradient too.
        if isinstance(weight, (int, float)) or xp.is_readable(weight):
            if weight:
                return evaluate(kernel, operands, axis, weight)
            return evaluate(kernel, operands, axis, math.inf) + (math.nan if self.nan_if_empty else 0.0)
        mean = evaluate(kernel, operands, axis, xp.where(weight == 0, math.inf, weight))
        return xp.where(weight == 0, math.nan, mean) if self.nan_if_empty else mean

    def _evaluate(self, kernel: Kernel, operands: Sequence[Array], axis: int | None, divisor: Any) -> Array:
        return self.xp.evaluate(kernel, operands, axis, divisor)

    def _parameter(self, value: Any) -> Array:
        xp, rank = self.xp, self.pred.ndim
        array = xp.astype(convert(xp, value, self.pred, "a parameter"), self.dtype, copy=False)
        if array.ndim > rank:
            raise ValueError(f"A parameter of shape {tuple(array.shape)} has more axes than the prediction.")
        return (
            array if array.ndim == rank else xp.reshape(array, (1,) * (rank - array.ndim) + xp.shape(array))
        )

    def _total_weight(self) -> Any:
        """The summed weight of the unmasked items: a Python int or a 0-d array."""
        xp, dtype, weight, mask = self.xp, self.dtype, None if self.by_count else self.weight, self.mask
        if self.share is not None:
            weight = self._weight_times(self.share)
        shape = xp.shape(self.pred)
        if weight is None and mask is None:
            items = math.prod(without(shape, self.axis))
            return items if isinstance(items, int) else xp.scalar(items, dtype, self.pred)

        # Sum over the axes that the weight or mask spans, and multiply by the length of the others.
        spanned = list(shape)
        repeats = 1
        for axis, length in enumerate(shape):
            if all(x is None or x.shape[axis] == 1 for x in (weight, mask)):
                spanned[axis] = 1
                repeats = repeats if axis == self.axis else repeats * length
        if weight is None:
            total = xp.astype(xp.count_true(xp.broadcast_to(mask, tuple(spanned))), dtype)
        else:

            def kernel(xp: Backend, weight: Array, mask: Array) -> tuple[Array, Slope, None]:
                return neutral(xp, weight, mask, dtype), None, None

            weight = xp.broadcast_to(weight, tuple(spanned))
            total = (xp.evaluate if xp.uses_blocks(weight) else xp.evaluate_whole)(
                kernel, (weight, mask), None, 1
            )
        return (
            total if isinstance(repeats, int) and repeats == 1 else total * xp.scalar(repeats, dtype, total)
        )

    def one_number(self, value: Any, name: str) -> Any:
        """A Python number as it is, and anything else as a 0-d array."""
        if type(value) in (int, float):
            return value
        array = convert(self.xp, value, self.pred, name)
        if any(n != 1 for n in array.shape):
            raise ValueError(f"{name} must be one number, got shape {tuple(array.shape)}.")
        return self.xp.reshape(self.xp.astype(array, self.dtype), ())


def _as_given(xp: Backend, losses: Array, _: None) -> Terms:
    return losses, None


def _nan_unless(xp: Backend, valid: Array, axis: int | None, dtype: DType) -> Array:
    """1 for each item that is valid throughout, and NaN for the others."""
    if axis is not None and valid.shape[axis] != 1:
        valid = xp.all(valid, axis=axis, keepdims=True)
    return xp.where(valid, xp.scalar(1, dtype, valid), math.nan)
