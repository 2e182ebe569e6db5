"""The mean and sum of any value, and any loss as a mean over all the data."""

import inspect
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Unpack

from lossmith import losses
from lossmith._backends import Array, Backend
from lossmith._typing import array_function
from lossmith.losses._lookup import resolve
from lossmith.metrics._arrays import ratio
from lossmith.metrics._functions import Weights, once
from lossmith.metrics._loss_totals import Frozen, LossTotals
from lossmith.metrics._protocol import Score
from lossmith.metrics._tally import Part, Tally
from lossmith.metrics._totals import Values


class MeanScore(Score):
    """A total over its weight; 0 of nothing."""

    def _score(self, xp: Backend, data: Array) -> Array:
        return ratio(xp, data[0, ...], data[1, ...])


class Mean(MeanScore):
    """The weighted mean of all the values. `update` takes them in place of a prediction, and no target."""

    def _make_tally(self) -> Tally:
        return Values()


class Sum(Score):
    """The weighted sum of all the values. Like `ConfusionMatrix`, it is float64 where possible."""

    def _make_tally(self) -> Tally:
        return Values()

    def _from_part(self, part: Part) -> Array:
        return self._tally.exact(part)[0]


@dataclass(frozen=True, init=False)
class MeanLoss(MeanScore):
    """A loss over all the batches, as if they were one. A mean of batch means would weight them wrongly.

    Args:
        loss: a core or custom loss function, or the name of a core one.
        name: identifies a loss of your own in states. By default the function's name.
        options: the loss's own. For a loss with further inputs, pass `update` a dict as the target, which
            holds all but the first by name.
    """

    loss: Callable[..., Array]
    options: tuple[tuple[str, Any], ...]
    name: str

    higher_is_better = False

    def __init__(self, loss: Callable[..., Array] | str, *, name: str | None = None, **options: Any) -> None:
        function, options = resolve(loss, options)
        if not callable(function):
            raise TypeError(f"Expected a loss function or the name of one, got {type(loss).__name__}.")
        if refused := options.keys() & {"weight", "mask", "reduction", "normalizer"}:
            raise TypeError(f"{min(refused)} is no option of an epoch mean. Pass weight and mask to update.")
        defaults = {name: p.default for name, p in inspect.signature(function).parameters.items()}
        frozen = {option: Frozen.of(options[option]) for option in sorted(options)}
        self._set("loss", function)
        self._set(
            "options", tuple((k, v) for k, v in frozen.items() if k not in defaults or v != defaults[k])
        )
        self._set("name", name or getattr(function, "__name__", type(function).__name__))
        self.__post_init__()

    def _make_tally(self) -> Tally:
        return LossTotals(loss=self.loss, options=self.options, label=self.name)

    def _score(self, xp: Backend, data: Array) -> Array:
        mean = super()._score(xp, data)
        return xp.sqrt(mean) if self.loss is losses.rmse else mean  # whose totals are those of mse


@array_function
def mean(values: Array, **options: Unpack[Weights]) -> Array:
    """`Mean` of one batch.

    >>> float(mean([1, 5], weight=[3, 1]))
    2.0
    """
    return once(Mean, values, None, **options)


@array_function
def sum(values: Array, **options: Unpack[Weights]) -> Array:
    """`Sum` of one batch.

    >>> float(sum([1, 5, 7], mask=[1, 1, 0]))
    6.0
    """
    return once(Sum, values, None, **options)
