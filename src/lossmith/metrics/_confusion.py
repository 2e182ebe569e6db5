"""The tallies of decisions: what the classification metrics count, and how."""

import abc
from dataclasses import dataclass
from typing import NamedTuple

from lossmith._backends import Array, Backend, DType
from lossmith.metrics._decisions import DecisionTask, decide
from lossmith.metrics._site import Inputs
from lossmith.metrics._sums import Sums, count_cells
from lossmith.metrics._task import Labelled
from lossmith.metrics._words import Words, split

#: Up to here, one pass into a full matrix is faster than two passes into counts by class.
#: Saved states depend on this number.
FEW_CLASSES = 64


class Cells(NamedTuple):
    """The four counts of a binary decision, as arrays of one shape."""

    tn: Array
    fp: Array
    fn: Array
    tp: Array


@dataclass(frozen=True, kw_only=True)
class _Decisions(DecisionTask, Sums):
    def splits(self, pred: tuple[int, ...], target: tuple[int, ...] | None) -> bool:
        are_labels = len(pred) == 1 and pred == target and self.num_labels is None
        return are_labels or super().splits(pred, target)

    def count(self, xp: Backend, inputs: Inputs, dtype: DType) -> Words:
        decisions = decide(xp, self, inputs)
        return split(xp, self._count(xp, decisions), dtype, decisions.valid)

    @abc.abstractmethod
    def _count(self, xp: Backend, decisions: Labelled) -> Array: ...


class Counts(_Decisions):
    """One matrix [[TN, FP], [FN, TP]] for the one binary decision, or for each label."""

    name = "counts"

    @property
    def shape(self) -> tuple[int, ...]:
        return (self.columns, 2, 2)

    def cells(self, xp: Backend, sums: Array) -> Cells:
        return Cells(sums[:, 0, 0], sums[:, 0, 1], sums[:, 1, 0], sums[:, 1, 1])

    def _count(self, xp: Backend, decisions: Labelled) -> Array:
        cell = 2 * decisions.true + decisions.pred
        if decisions.axis is not None:
            cell = cell + 4 * xp.positions(cell, decisions.axis)
        return _histogram(xp, decisions, cell, self.shape)


class Matrix(_Decisions):
    """The full multiclass matrix, with the truth in its rows."""

    name = "matrix"

    @property
    def shape(self) -> tuple[int, ...]:
        return (self.columns, self.columns)

    def cells(self, xp: Backend, sums: Array) -> Cells:
        misses = xp.keep(xp.positions(sums, 0) != xp.positions(sums, 1), sums)
        return _against_the_rest(
            xp, xp.sum(misses, axis=0), xp.sum(misses, axis=1), xp.sum(sums - misses, axis=0)
        )

    def _count(self, xp: Backend, decisions: Labelled) -> Array:
        return _histogram(xp, decisions, decisions.true * self.columns + decisions.pred, self.shape)


class Margins(_Decisions):
    """FP, FN and TP of each class: memory in proportion to the classes, where the matrix takes their square."""

    name = "margins"

    @property
    def shape(self) -> tuple[int, ...]:
        return (3, self.columns)

    def cells(self, xp: Backend, sums: Array) -> Cells:
        return _against_the_rest(xp, *xp.unstack(sums))

    def _count(self, xp: Backend, decisions: Labelled) -> Array:
        true, chosen, classes = decisions.true, decisions.pred, self.columns
        shift = xp.as_index(chosen == true) * classes
        by_choice, by_truth = [_histogram(xp, decisions, x + shift, (2, classes)) for x in (chosen, true)]
        return xp.concat([by_choice[:1, :], by_truth], axis=0)


class Distances(_Decisions):
    """For ordered classes, three histograms: of the true label, the chosen one, and their distance."""

    name = "distances"

    @property
    def shape(self) -> tuple[int, ...]:
        return (3, self.columns)

    def _count(self, xp: Backend, decisions: Labelled) -> Array:
        true, chosen = decisions.true, decisions.pred
        return xp.stack(
            [_histogram(xp, decisions, x, (self.columns,)) for x in (true, chosen, xp.abs(true - chosen))]
        )


def _histogram(xp: Backend, decisions: Labelled, cell: Array, shape: tuple[int, ...]) -> Array:
    return count_cells(xp, cell, decisions.weight, decisions.mask, shape)


def _against_the_rest(xp: Backend, fp: Array, fn: Array, tp: Array) -> Cells:
    actual = fn + tp
    rest = xp.sum(actual) - actual
    # For a class that outweighs all the rest, that subtraction cancels: add the rest up instead.
    minor = actual <= 2 * rest
    rest = xp.where(minor, rest, xp.sum(xp.keep(minor, actual)))
    return Cells(xp.relu(rest - fp), fp, fn, tp)
