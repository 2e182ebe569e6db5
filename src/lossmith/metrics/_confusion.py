"""The tallies of decisions: what the classification metrics count, and how."""

from dataclasses import dataclass
from typing import NamedTuple

from lossmith._backends import Array, Backend, DType
from lossmith.metrics._decisions import DecisionTask, decide
from lossmith.metrics._sums import Sums, count_cells
from lossmith.metrics._tally import Inputs
from lossmith.metrics._task import Labelled
from lossmith.metrics._words import Words, split

#: Up to here, one pass into a full matrix is faster than two passes into counts by class.
_FEW_CLASSES = 64


class Cells(NamedTuple):
    """The four counts of a binary decision, as arrays of one shape."""

    tn: Array
    fp: Array
    fn: Array
    tp: Array


@dataclass(frozen=True, kw_only=True)
class Counts(DecisionTask, Sums):
    """One matrix [[TN, FP], [FN, TP]] for each class or label, against all the rest.

    That takes memory in proportion to the number of classes, where the full matrix takes its square.
    """

    name = "counts"

    @property
    def shape(self) -> tuple[int, ...]:
        return (self.columns, 2, 2)

    @property
    def splits_vectors(self) -> bool:
        return self.num_labels is None

    def count(self, xp: Backend, inputs: Inputs, dtype: DType) -> Words:
        decisions = decide(xp, self, inputs)
        return split(xp, self._count(xp, decisions), dtype, decisions.valid)

    def _count(self, xp: Backend, decisions: Labelled) -> Array:
        if self.num_classes is not None:
            return _one_against_rest(xp, decisions, self.num_classes)
        cell = 2 * decisions.true + decisions.pred
        if decisions.axis is not None:
            cell = cell + 4 * xp.positions(cell, decisions.axis)
        return _count(xp, decisions, cell, self.shape)


@dataclass(frozen=True, kw_only=True)
class Matrix(Counts):
    """The full multiclass matrix, with the truth in its rows."""

    name = "matrix"

    @property
    def shape(self) -> tuple[int, ...]:
        return (self.columns, self.columns)

    def _count(self, xp: Backend, decisions: Labelled) -> Array:
        return _full_matrix(xp, decisions, self.columns)


@dataclass(frozen=True, kw_only=True)
class Distances(Counts):
    """For ordered classes, three histograms: of the true label, the chosen one, and their distance."""

    name = "distances"

    @property
    def shape(self) -> tuple[int, ...]:
        return (3, self.columns)

    def _count(self, xp: Backend, decisions: Labelled) -> Array:
        true, chosen = decisions.true, decisions.pred
        return xp.stack(
            [_count(xp, decisions, x, (self.columns,)) for x in (true, chosen, xp.abs(true - chosen))]
        )


def _count(xp: Backend, decisions: Labelled, cell: Array, shape: tuple[int, ...]) -> Array:
    return count_cells(xp, cell, decisions.weight, decisions.mask, shape)


def _full_matrix(xp: Backend, decisions: Labelled, classes: int) -> Array:
    return _count(xp, decisions, decisions.true * classes + decisions.pred, (classes, classes))


def _hits_and_misses(xp: Backend, decisions: Labelled, classes: int) -> tuple[Array, Array, Array]:
    """TP, FP and FN of each class."""
    chosen, true = decisions.pred, decisions.true
    if classes <= _FEW_CLASSES:
        matrix = _full_matrix(xp, decisions, classes)
        index = xp.arange(classes, dtype=xp.int32, device=xp.device(matrix))
        misses = xp.keep(index[:, None] != index, matrix)
        return xp.sum(matrix - misses, axis=0), xp.sum(misses, axis=0), xp.sum(misses, axis=1)
    hit = xp.as_index(chosen == true)
    by_truth = _count(xp, decisions, 2 * true + hit, (classes, 2))
    return by_truth[:, 1], _count(xp, decisions, 2 * chosen + hit, (classes, 2))[:, 0], by_truth[:, 0]


def _one_against_rest(xp: Backend, decisions: Labelled, classes: int) -> Array:
    tp, fp, fn = _hits_and_misses(xp, decisions, classes)
    actual = fn + tp
    rest = xp.sum(actual) - actual
    if decisions.weight is not None:
        # For a class that outweighs all the rest, that subtraction cancels: add the rest up instead.
        minor = actual <= rest
        rest = xp.where(minor, rest, xp.sum(xp.keep(minor, actual)))
    tn = rest - fp
    return xp.reshape(
        xp.stack([tn if decisions.weight is None else xp.relu(tn), fp, fn, tp], axis=1), (-1, 2, 2)
    )
