"""The result of mean average precision."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from lossmith._backends import Array
from lossmith.metrics._table import printable, table


class Curve(NamedTuple):
    """A class's interpolated precision at the protocol's recalls. The mean of a row is the AP at that threshold."""

    recall: Array  # (points,)
    precision: Array  # (thresholds, points); 0 where the recall is never reached
    scores: Array  # (thresholds, points): that of the hit that reaches the recall, or NaN


class Figure(NamedTuple):
    by_class: Array
    conditions: tuple[str, str, str]  # IoU, area and cap, as printed


class Summary(Mapping[str, float]):
    """The means over the classes, such as "AP" and "AR100", as Python floats. It prints as a table.

    Attributes:
        per_class: the same numbers for each label that occurs. Those of a class without truths are NaN.
        curves: for each label that has truths.
        iou_thresholds: what the rows of a curve stand for.
    """

    def __init__(
        self,
        figures: dict[str, Figure],
        labels: list[Any],
        curves: dict[Any, Curve],
        thresholds: Sequence[float],
    ) -> None:
        self.curves, self.iou_thresholds = curves, tuple(thresholds)
        self._conditions = {name: figure.conditions for name, figure in figures.items()}
        values = np.array([figure.by_class for figure in figures.values()])
        self.per_class = {
            label: dict(zip(figures, column, strict=True))
            for label, column in zip(labels, values.T.tolist(), strict=True)
        }
        means = np.nansum(values, axis=1) / np.sum(values == values, axis=1)
        self._means: dict[str, float] = dict(zip(figures, means.tolist(), strict=True))

    def __getitem__(self, name: str) -> float:
        return self._means[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._means)

    def __len__(self) -> int:
        return len(self._means)

    def __repr__(self) -> str:
        rows = [[printable(name), f"{value:.4f}", *self._conditions[name]] for name, value in self.items()]
        return table([["", "value", "IoU", "area", "cap"], *rows])

    def class_table(self, names: Mapping[Any, Any] | Sequence[Any] | None = None) -> str:
        """`per_class` as a table. `names` gives the name of each label, by key or by position."""
        rows = [
            [printable(class_name(label, names)), *[f"{x:.4f}" for x in values.values()]]
            for label, values in self.per_class.items()
        ]
        return table([["", *map(printable, self)], *rows])


def class_name(label: Any, names: Mapping[Any, Any] | Sequence[Any] | None) -> str:
    try:
        return str(label if names is None else names[label])
    except LookupError:  # a detector may know classes that the annotations lack
        return str(label)
