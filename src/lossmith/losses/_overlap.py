"""Losses on the overlap of a predicted region with the true one. Each sample gets one loss."""

import math
from typing import Any, NamedTuple, Unpack

from lossmith._backends import Array, Backend
from lossmith._inputs import both, neutral
from lossmith._options import integer, number
from lossmith._typing import loss_function
from lossmith._values import check_range, smallest_normal
from lossmith.losses._batch import Batch, Reduce
from lossmith.losses._entry import classwise, elementwise, per_class, require_known
from lossmith.losses._logs import TARGET_RANGE, probability_range

_PROBABILITY_RANGE = probability_range("a sigmoid or softmax first")


class Volumes(NamedTuple):
    shared: Array
    predicted: Array
    true: Array


@loss_function
def tversky(
    probs: Array,
    target: Array,
    *,
    alpha: float = 0.5,
    beta: float = 0.5,
    smooth: float = 0.0,
    axis: int | None = None,
    class_weight: Array | None = None,
    ignore_index: int | None = None,
    **options: Unpack[Reduce],
) -> Array:
    """1 - (TP + smooth) / (TP + alpha * FP + beta * FN + smooth), with the counts summed over each sample.

    Two empty regions cost 0. `mask` may cover samples or pixels; `weight` covers samples.

    Args:
        probs: (samples, *pixels), with a class axis besides if `axis` is given. Where one axis is all that
            there is besides that, it holds the pixels of one sample.
        target: the same shape or, given `axis`, labels.
        axis: the class axis. A sample's loss is then the mean over its classes.
        class_weight: one number a class, to weight that mean. A weight of 0 leaves out the background.
        ignore_index: a label to mask out.

    >>> float(tversky([[1.0, 1.0, 0.0]], [[1, 0, 0]], alpha=1.0))
    0.5
    """
    regions = _Regions(probs, target, axis, ignore_index, options)
    losses = regions.losses(number(alpha, "alpha"), number(beta, "beta"), smooth)
    return regions.reduce(losses, regions.per_class(class_weight, "class_weight"))


@loss_function
def dice(
    probs: Array,
    target: Array,
    *,
    smooth: float = 0.0,
    axis: int | None = None,
    class_weight: Array | None = None,
    ignore_index: int | None = None,
    **options: Unpack[Reduce],
) -> Array:
    """1 - 2 (TP + smooth) / (sum(probs) + sum(target) + 2 smooth): `tversky` with alpha and beta 0.5.

    >>> round(float(dice([[1.0, 1.0, 0.0]], [[1, 0, 0]])), 4)
    0.3333
    """
    return tversky(
        probs,
        target,
        smooth=smooth,
        axis=axis,
        class_weight=class_weight,
        ignore_index=ignore_index,
        **options,
    )


@loss_function
def generalized_dice(
    probs: Array,
    target: Array,
    *,
    smooth: float = 0.0,
    axis: int = -1,
    volumes: Array | None = None,
    ignore_index: int | None = None,
    **options: Unpack[Reduce],
) -> Array:
    """`dice` with each class weighted by 1 / volume^2, so that small structures count most.

    Args:
        volumes: the number of pixels of each class, in the data set say. By default each sample uses its
            own. A class with none counts as the rarest class that has some.

    >>> round(float(generalized_dice([[[1.0, 0.0]] * 3], [[0, 0, 1]])), 4)
    0.84
    """
    regions = _Regions(probs, target, integer(axis, "axis"), ignore_index, options)
    xp, axis = regions.pixels.xp, regions.pixels.vector_axis
    size = regions.volumes.true if volumes is None else regions.per_class(volumes, "volumes")
    present = xp.where(size > 0, size, xp.max(size, axis=axis, keepdims=True) + 1)
    rarest = xp.min(present, axis=axis, keepdims=True)
    return regions.reduce(regions.losses(0.5, 0.5, smooth), xp.square(rarest / xp.maximum(size, rarest)))


def measure(xp: Backend, probs: Array, target: Array, axes: Any, keepdims: bool = False) -> Volumes:
    return Volumes(*(xp.sum(x, axis=axes, keepdims=keepdims) for x in (probs * target, probs, target)))


def missed_share(
    xp: Backend, volumes: Volumes, alpha: float, beta: float, smooth: float = 0.0, epsilon: float = 0.0
) -> Array:
    """The Tversky loss. `smooth` counts as shared, and `epsilon` as missed."""
    shared, predicted, true = volumes
    missed = alpha * (predicted - shared) + beta * (true - shared) + epsilon
    return _ratio(xp, missed, shared + smooth + missed)


def _ratio(xp: Backend, part: Array, whole: Array) -> Array:
    """part / whole, and 0 where the whole is 0. Rescaled, since the gradient squares the whole."""
    scale = xp.where(
        whole == 0, math.inf, xp.clip(xp.abs(xp.stop_gradient(whole)), smallest_normal(xp, whole))
    )
    return part / scale / xp.where(whole == 0, 1.0, whole / scale)


class _Regions:
    """The volumes of each sample and class, in the rank of the input."""

    def __init__(
        self, probs: Array, target: Array, axis: int | None, ignore_index: int | None, options: Reduce
    ):
        self.options: dict[str, Any] = dict(options)
        mask = self.options.pop("mask", None)
        require_known(options)
        if axis is None:
            pixels = elementwise(probs, target, ignore_index, mask=mask)
        else:
            pixels = classwise(probs, target, axis, ignore_index, mask=mask)
        xp, axis = pixels.xp, pixels.axis
        others = tuple(other for other in range(pixels.pred.ndim) if other != axis)
        if not others or (axis == 0 and len(others) > 1):
            raise ValueError(
                f"Expected samples on the first axis and then pixels, got shape {tuple(pixels.pred.shape)} "
                f"with axis={axis}. For one sample, pass probs[None] and target[None]."
            )
        self.pixels, self.axes = pixels, others[1:] or others
        self.samples = xp.shape(pixels.pred)[:1] if len(others) > 1 else ()

        probs = neutral(xp, pixels.pred, pixels.mask, pixels.dtype)
        target = xp.one_hot(pixels.target, probs, pixels.vector_axis) if pixels.has_labels else pixels.target
        target = neutral(xp, target, pixels.mask, pixels.dtype)
        valid = check_range(xp, probs, _PROBABILITY_RANGE)
        pixels.spoil(valid if pixels.has_labels else both(valid, check_range(xp, target, TARGET_RANGE)))
        probs = probs if pixels.weight is None else probs * pixels.weight  # NaN where spoilt
        self.volumes = measure(xp, probs, target, self.axes, keepdims=True)

    def per_class(self, value: Array | None, name: str) -> Array:
        if value is not None and self.pixels.axis is None:
            raise ValueError(f"{name} needs a class axis. Pass axis=.")
        return None if value is None else per_class(self.pixels, value, self.pixels.vector_axis, name)

    def losses(self, alpha: float, beta: float, smooth: float) -> Array:
        return missed_share(self.pixels.xp, self.volumes, alpha, beta, number(smooth, "smooth"))

    def reduce(self, losses: Array, class_weight: Array | None) -> Array:
        xp, axis, mask = self.pixels.xp, self.pixels.axis, self.pixels.mask
        if class_weight is not None:
            losses = _ratio(xp, xp.sum(class_weight * losses, axis=axis), xp.sum(class_weight, axis=axis))
        elif axis is not None:
            losses = xp.mean(losses, axis=axis)
        losses = xp.reshape(losses, self.samples)
        if mask is not None:
            mask = xp.any(mask, axis=self.axes)
            mask = xp.reshape(mask, xp.shape(mask)[: len(self.samples)])
        return Batch(xp, losses, None, self.pixels.dtype, mask=mask, **self.options).reduce_given(losses)
