"""The counts laid out for reading: the confusion matrix, and a table of scores by class."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Unpack, cast

import numpy as np

from lossmith._backends import NUMPY, Array
from lossmith._typing import array_function
from lossmith.metrics._agreement import Accuracy
from lossmith.metrics._confusion import Cells, Matrix
from lossmith.metrics._counting import DecisionScore
from lossmith.metrics._functions import DecisionOptions, classify, once
from lossmith.metrics._names import number_classes
from lossmith.metrics._ratios import F1, Precision, Recall
from lossmith.metrics._table import printable, table
from lossmith.metrics._tally import Part, Tally
from lossmith.metrics._task import Average

MAX_MATRIX_CLASSES = 1 << 15


class ConfusionMatrix(DecisionScore):
    """Counts by true class (rows) and predicted class (columns): (2, 2), (C, C) or, multilabel, (L, 2, 2).

    The result is float64, which holds counts exactly and can hold weights and NaN. A framework without
    float64 gets float32, or a NumPy array once a cell passes 2^24 and float32 would round it.
    """

    def _make_tally(self) -> Tally:
        if self.num_classes is None:
            return super()._make_tally()
        if self.num_classes > MAX_MATRIX_CLASSES:
            raise ValueError(f"A full matrix is limited to {MAX_MATRIX_CLASSES} classes; the scores are not.")
        return self._multiclass_tally(Matrix)

    def _from_part(self, part: Part) -> Array:
        counts = self._tally.exact(part)
        return counts[0, ...] if self.is_binary else counts


class Row(NamedTuple):
    precision: float
    recall: float
    f1: float
    support: float  # the true count, or weight


@dataclass(frozen=True, repr=False)
class Report:
    """Prints as a table. `averages` has the keys "micro", "macro" and "weighted"."""

    classes: dict[Any, Row]
    averages: dict[str, Row]
    accuracy: float

    def __repr__(self) -> str:
        def lines(rows: Mapping[Any, Row]) -> list[list[str]]:
            return [
                [
                    printable(name),
                    *(f"{x:.4f}" for x in row[:3]),
                    f"{row.support:.15g}" if row.support.is_integer() else f"{row.support:.2f}",
                ]
                for name, row in rows.items()
            ]

        averages = lines({f"{name} average": row for name, row in self.averages.items()})
        cells = [
            ["", *Row._fields],
            *lines(self.classes),
            [],
            *averages,
            ["accuracy", "", "", f"{self.accuracy:.4f}"],
        ]
        return table(cells)


@dataclass(frozen=True, kw_only=True)
class ClassificationReport(DecisionScore):
    """Precision, recall, F1 and support of each class that occurs, as a `Report` of Python numbers.

    Attributes:
        names: one for each class or label; two in a binary task. By default their numbers.
    """

    names: Sequence[Any] | None = None

    def _settle(self) -> None:
        super()._settle()
        if self.names is not None:
            if isinstance(self.names, str) or not isinstance(self.names, Iterable):
                raise TypeError(f"names must list one name a class, got {self.names!r}.")
            names, wanted = (
                tuple(np.asarray(self.names, object).tolist()),
                2 if self.is_binary else self.columns,
            )
            if not len(names) == len(set(names)) == wanted:
                raise ValueError(
                    f"Expected {wanted} different names, got {len(set(names))} among {len(names)}."
                )
            self._set("names", names)

    def _from_part(self, part: Part) -> Report:
        words = self._tally.to_arrays(part)
        cells = self._tally.cells(NUMPY, words["high"].astype(np.float64) + words["low"])
        if self.is_binary:  # a row for each of the two classes
            cells = Cells(*np.concatenate([cells[::-1], cells], axis=1))
        size = {"num_classes": len(cells.tp)} if self.num_labels is None else {"num_labels": self.num_labels}
        task: dict[str, Any] = {**size, "ignore_index": self.ignore_index}
        spoiled = np.nan if np.isnan(cells).any() else 0.0

        def scores(average: Average) -> list[Array]:
            kinds = Precision, Recall, F1
            return [kind(average=average, **task)._averaged(NUMPY, cells) + spoiled for kind in kinds]

        support = cells.tp + cells.fn
        rows = np.stack([*scores("none"), support], axis=1).tolist()
        occurs = np.flatnonzero(support + cells.fp).tolist()
        shown = range(len(rows)) if self.num_labels else [n for n in occurs if n != self.ignore_index]
        averages: tuple[Average, ...] = ("micro", "macro", "weighted")
        return Report(
            {self.names[n] if self.names else n: Row(*rows[n]) for n in shown},
            {str(name): Row(*map(float, [*scores(name), support.sum()])) for name in averages},
            float(Accuracy(**task)._averaged(NUMPY, cells) + spoiled),
        )


@array_function
def confusion_matrix(pred: Array, target: Array, **options: Unpack[DecisionOptions]) -> Array:
    """`ConfusionMatrix` of one batch.

    >>> confusion_matrix([0, 1, 1], [0, 0, 1]).tolist()
    [[1.0, 1.0], [0.0, 1.0]]
    """
    return classify(ConfusionMatrix, pred, target, **options)


def classification_report(
    pred: Array, target: Array, *, names: Sequence[Any] | None = None, **options: Unpack[DecisionOptions]
) -> Report:
    """`ClassificationReport` of one batch.

    >>> classification_report(["cat", "dog", "dog"], ["cat", "cat", "dog"]).classes["dog"].precision
    0.5
    """
    pred, target, task, found = number_classes(ClassificationReport, pred, target, **options)
    return cast(
        Report, once(ClassificationReport, pred, target, names=found if names is None else names, **task)
    )
