"""The tallies of paired numbers: their means and spreads, or the pairs themselves."""

from dataclasses import dataclass
from typing import NamedTuple

from lossmith._backends import Array, Backend, DType
from lossmith._inputs import neutral, pair, resolve_axis
from lossmith._values import check
from lossmith.metrics._arrays import (
    aligned,
    as_rows,
    checked_weight,
    everywhere,
    exact_float,
    ratio,
    require_target,
)
from lossmith.metrics._samples import Rows, Samples
from lossmith.metrics._site import Inputs
from lossmith.metrics._sums import Sums
from lossmith.metrics._task import check_no_nan, require_length
from lossmith.metrics._words import Words, add, split, value

_NOT_FINITE = "The inputs contain NaN or infinity, or overflow when squared. Mask what is missing."


@dataclass(frozen=True, kw_only=True)
class Outputs:
    """Attributes:
    num_outputs: the length of the last axis, each entry of which is scored on its own. 1 pools all
        elements, as for sequences and images. It may be left out for a vector or a single column.
    """

    num_outputs: int | None = None

    @property
    def columns(self) -> int:
        return self.num_outputs or 1


def _read(xp: Backend, outputs: Outputs, inputs: Inputs) -> Rows:
    require_target(inputs)
    pred, target = inputs.pred, pair(xp, inputs.pred, inputs.target)
    if outputs.num_outputs is None and pred.ndim > 1 and pred.shape[-1] != 1:
        raise ValueError(
            f"The prediction has shape {tuple(pred.shape)}. Pass num_outputs= to score each "
            "entry of the last axis on its own, or num_outputs=1 to pool all elements."
        )
    axis = None if outputs.columns == 1 else resolve_axis(-1, pred)
    if axis is not None:
        require_length(pred, axis, outputs.columns, "num_outputs")
    weight, mask = aligned(xp, inputs, pred, None)
    weight, valid = checked_weight(xp, weight, mask)
    pred, target = [neutral(xp, x, mask, x.dtype) for x in (exact_float(xp, pred), exact_float(xp, target))]
    pred, target, weight, mask = [
        as_rows(xp, x, pred, axis, outputs.columns) for x in (pred, target, weight, mask)
    ]
    return Rows(pred, target, weight, mask, valid)


class Spread(NamedTuple):
    """Of two series x and y, with one entry an output. The last three are sums of centred products."""

    count: Array
    weight: Array
    x_mean: Array
    y_mean: Array
    xx: Array
    yy: Array
    xy: Array


def measure(xp: Backend, x: Array, y: Array, weight: Array | None) -> tuple[Spread, Array, Array]:
    """The spread of the columns of two matrices. Its means are offsets from the two rows returned with it.

    Those are actual samples, so that an offset common to all costs no precision, and a constant has no spread.
    """
    padding = xp.zeros((1, x.shape[1]), dtype=x.dtype, device=xp.device(x))  # for a batch without rows
    if weight is None:
        count = total = padding[0, :] + xp.scalar(xp.shape(x)[0], x.dtype, x)
        origins = [xp.sum(z if z.shape[0] == 0 else z[:1, :], axis=0) for z in (x, y)]
    else:
        weight = xp.broadcast_to(xp.astype(weight, x.dtype), xp.shape(x))
        count, total = xp.sum(xp.step(weight), axis=0), xp.sum(weight, axis=0)
        heaviest = xp.expand_dims(xp.argmax(xp.concat([weight, padding], axis=0), axis=0), axis=0)
        origins = [
            xp.take_along_axis(xp.concat([z, padding], axis=0), heaviest, axis=0)[0, :] for z in (x, y)
        ]

    def weighted(z: Array) -> Array:
        return z if weight is None else weight * z

    x, y = x - origins[0], y - origins[1]
    x_mean, y_mean = [ratio(xp, xp.sum(weighted(z), axis=0), total) for z in (x, y)]
    x, y = xp.deduct(x, x_mean), xp.deduct(y, y_mean)
    xx, yy, xy = [xp.column_dots(weighted(a), b) for a, b in ((x, x), (y, y), (x, y))]
    return Spread(count, total, x_mean, y_mean, xx, yy, xy), origins[0], origins[1]


@dataclass(frozen=True, kw_only=True)
class Moments(Outputs, Sums):
    """A `Spread`, where y is the target, and x the prediction or its error."""

    of_error: bool = False

    name = "moments"

    @property
    def shape(self) -> tuple[int, ...]:
        return (len(Spread._fields), self.columns)

    def splits(self, pred: tuple[int, ...], target: tuple[int, ...] | None) -> bool:
        return pred == target and (len(pred) > 1 or self.columns == 1)

    def count(self, xp: Backend, inputs: Inputs, dtype: DType) -> Words:
        pred, target, weight, mask, valid = _read(xp, self, inputs)
        working = xp.float64 if xp.float64 in (pred.dtype, target.dtype, dtype) else xp.float32
        pred, target = xp.astype(pred, working), xp.astype(target, working)
        x = pred - target if self.of_error else pred
        spread, x_origin, y_origin = measure(xp, x, target, mask if weight is None else weight)
        zero, sums = xp.zeros_like(x_origin), xp.stack(list(spread))
        valid = everywhere(xp, valid, check(xp, xp.isfinite(xp.astype(sums, dtype)), _NOT_FINITE))
        origins = xp.stack(list(Spread(zero, zero, x_origin, y_origin, zero, zero, zero)))
        return add(xp, split(xp, origins, dtype), split(xp, sums, dtype, valid))

    def combine(self, xp: Backend, first: Words, second: Words) -> Words:
        """Chan's rule: the mean moves towards the new one, and the gap between the two adds to the spread."""
        gap = add(xp, second, Words(-first.high, -first.low))
        old, new, apart = [Spread(*xp.unstack(value(xp, words))) for words in (first, second, gap)]
        share = xp.where(old.weight == 0, 1.0, ratio(xp, new.weight, old.weight + new.weight))
        x, y, joint, zero = apart.x_mean, apart.y_mean, old.weight * share, xp.zeros_like(share)
        between = xp.stack(list(Spread(zero, zero, zero, zero, joint * x * x, joint * y * y, joint * x * y)))

        row = xp.positions(first.high, 0)
        is_mean, share = (row == 2) | (row == 3), xp.astype(share, first.high.dtype)
        step = Words(
            *[xp.where(is_mean, share * moved, added) for moved, added in zip(gap, second, strict=True)]
        )
        return add(xp, add(xp, first, step), split(xp, between, first.high.dtype))


@dataclass(frozen=True, kw_only=True)
class Pairs(Outputs, Samples):
    """Every prediction, with its target."""

    name = "pairs"

    def rows(self, xp: Backend, inputs: Inputs) -> Rows:
        rows = _read(xp, self, inputs)
        sound = check_no_nan(xp, rows.pred), check_no_nan(xp, rows.target, name="targets")
        return rows._replace(valid=everywhere(xp, rows.valid, *sound))
