"""The bases of the metrics that are formulas on TN, FP, FN and TP."""

import abc
from dataclasses import dataclass
from typing import ClassVar

from lossmith._backends import Array, Backend
from lossmith._options import real
from lossmith.metrics._confusion import FEW_CLASSES, Cells, Counts, Margins, Matrix
from lossmith.metrics._decisions import DecisionTask
from lossmith.metrics._tally import Tally
from lossmith.metrics._task import Average, TaskScore, averaged


@dataclass(frozen=True, kw_only=True)
class DecisionScore(DecisionTask, TaskScore):
    def _settle(self) -> None:
        super()._settle()
        least = 0 if self.from_logits else -1  # below 0, to let a probability of 0 pass
        self._set("threshold", real(self.threshold, "threshold"))
        if not least <= self.threshold <= 1:
            raise ValueError(f"threshold is a probability, also with from_logits; got {self.threshold}.")
        if self.num_classes is not None and self.threshold != 0.5:
            raise ValueError("threshold applies to binary decisions; with num_classes the top score wins.")

    def _make_tally(self) -> Tally:
        if self.num_classes is None:
            return self._with_my_options(Counts)
        return self._multiclass_tally(Matrix if self.num_classes <= FEW_CLASSES else Margins)

    def _multiclass_tally(self, kind: type[Tally]) -> Tally:
        return self._with_my_options(kind, from_logits=False)  # the top score wins on any scale


@dataclass(frozen=True, kw_only=True)
class CountScore(DecisionScore):
    """A formula on the counts of each class or label against the rest.

    Attributes:
        average: "micro" pools the counts; "macro" is the plain mean over the classes that occur on either
            side; "weighted" weights each by its true count; "none" or None gives one value a class.
    """

    average: Average = "binary"

    higher_is_better = True
    #: Whether a label that is rightly never given has a score, and so counts in a mean.
    _credits_negatives: ClassVar[bool] = False

    def _settle(self) -> None:
        super()._settle()
        self._require_average(type(self).average)

    @abc.abstractmethod
    def _each(self, xp: Backend, cells: Cells) -> Array:
        """The score, element by element."""

    def _pooled(self, xp: Backend, cells: Cells) -> Array:
        return self._each(xp, Cells(*[xp.sum(x) for x in self._without_ignored(xp, cells)]))

    def _is_present(self, cells: Cells) -> Array:
        occurs = cells.tp + cells.fp + cells.fn
        return (occurs + cells.tn if self.num_labels and self._credits_negatives else occurs) > 0

    def _score(self, xp: Backend, data: Array) -> Array:
        return self._averaged(xp, self._tally.cells(xp, data))

    def _averaged(self, xp: Backend, cells: Cells) -> Array:
        if self.is_binary or self.average == "micro":
            return self._pooled(xp, cells)
        cells = self._without_ignored(xp, cells)
        return averaged(xp, self.average, self._each(xp, cells), cells.tp + cells.fn, self._is_present(cells))

    def _without_ignored(self, xp: Backend, cells: Cells) -> Cells:
        if self.num_classes is None or self.ignore_index is None:
            return cells
        others = xp.positions(cells.tp, 0) != self.ignore_index
        return Cells(*[xp.keep(others, x) for x in cells])
