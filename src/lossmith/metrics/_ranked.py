"""The bases of the metrics that sweep a threshold over the scores."""

import abc
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

from lossmith._backends import Array, Backend
from lossmith.metrics._protocol import State
from lossmith.metrics._ranking import Curve, Histogram, Scores
from lossmith.metrics._tally import Tally
from lossmith.metrics._task import Average, TaskScore, averaged


@dataclass(frozen=True, kw_only=True)
class RankedScore(TaskScore):
    """Reads a curve for each class or label against the rest.

    Any scores will do, since only their order counts. In a multiclass task, `from_logits` ranks by the
    softmax, whose log-odds then stand for the scores.

    Attributes:
        bins: None keeps every score, and is exact. A number, such as 4096, keeps a histogram of that fixed
            size, which works in a graph. It needs no range of the scores.
    """

    bins: int | None = None

    def _settle(self) -> None:
        super()._settle()
        self._settle_integer("bins", 8)

    def _make_tally(self) -> Tally:
        return self._with_my_options(Scores if self.bins is None else Histogram)


@dataclass(frozen=True, kw_only=True)
class CurveSummary(RankedScore):
    """One number a curve; NaN if a class that it needs is missing.

    Attributes:
        average: "micro" ranks the scores of all classes together; "macro" is the plain mean over the
            classes where it is defined; "weighted" weights each by its true count; "none" or None gives all.
    """

    average: Average = "macro"

    higher_is_better = True

    def _settle(self) -> None:
        super()._settle()
        self._require_average("macro")

    @abc.abstractmethod
    def _value(self, xp: Backend, curve: Curve) -> Array: ...

    @abc.abstractmethod
    def _bound(self, xp: Backend, curve: Curve) -> Array:
        """How far any order within each step of the curve could move the value."""

    def error_bound(self, state: State) -> Array:
        """The most by which `compute(state)` can differ from the exact value, rounding aside. 0 without bins."""

        def bound(xp: Backend, curve: Curve) -> Array:
            return 0 * self._value(xp, curve) + (0 if self.bins is None else self._bound(xp, curve))

        return self._apply(partial(self._summary, of=bound), self._part(state))

    def _score(self, xp: Backend, data: Any) -> Array:
        return self._summary(xp, data, self._value)

    def _summary(self, xp: Backend, data: Any, of: Callable[[Backend, Curve], Array]) -> Array:
        pooled = self.average == "micro"
        groups = [
            (of(xp, curve), xp.sum(curve.positives, axis=1)) for curve in self._tally.curves(xp, data, pooled)
        ]
        each, support = [xp.concat(list(parts), axis=0) for parts in zip(*groups, strict=True)]
        return each[0, ...] if self.is_binary or pooled else averaged(xp, self.average, each, support)
