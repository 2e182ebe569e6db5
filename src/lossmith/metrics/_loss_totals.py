"""The tally of a loss function, and of the metrics that are one."""

import hashlib
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from lossmith import losses
from lossmith._backends import Array, Backend
from lossmith._inputs import both, lengths_agree
from lossmith.metrics._arrays import checked_weight, exact_float, require_target
from lossmith.metrics._site import HOST, Inputs, Site
from lossmith.metrics._totals import Totals

#: Losses of pred - target alone, which need nothing of a framework.
_ERRORS = (losses.mse, losses.mae, losses.mape, losses.msle)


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

    takes_named_targets = True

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
    try:
        total, count = loss(pred, *others, weight=weight, mask=mask, reduction="totals", **named)
    except TypeError as error:
        if others:
            raise
        raise TypeError(f"A dict as the target holds the loss's further inputs by name: {error}") from error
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
