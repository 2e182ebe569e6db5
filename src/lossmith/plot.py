"""Pictures of a classifier or a detector. Each draws on `ax`, or on a new figure, and returns the axes.

Pass predictions, a target and the options of the metric of the same name; or that metric's result alone.
"""

from collections.abc import Iterable, Sequence
from typing import Any, Literal

import numpy as np

from lossmith._extras import require

require("matplotlib", "plot")

import matplotlib.pyplot as plt
from matplotlib.axes import Axes

from lossmith import detection, metrics
from lossmith._backends import NUMPY, Array
from lossmith.detection._summary import class_name
from lossmith.metrics._arrays import ratio
from lossmith.metrics._functions import once
from lossmith.metrics._names import number_classes
from lossmith.metrics._site import HOST
from lossmith.metrics._task import TaskScore

__all__ = ["calibration_curve", "confusion_matrix", "detection_curves", "precision_recall_curve", "roc_curve"]

# More text than this would cover the picture. The characters are those across one row of a matrix.
_MOST_IN_LEGEND, _MOST_WITH_NAMES, _MOST_CHARACTERS = 12, 30, 75

_GUIDE: dict[str, Any] = {"color": "0.6", "linestyle": ":", "linewidth": 1, "zorder": 1}
_LITERAL: dict[str, Any] = {"parse_math": False, "usetex": False}


def roc_curve(
    scores: Any,
    target: Any = None,
    *,
    names: Any = None,
    label: str | None = None,
    ax: Axes | None = None,
    **options: Any,
) -> Axes:
    """One curve, or one a class, with its area in the legend. `label` names the model, and `names` the classes."""
    curves = _curves(metrics.RocCurve, metrics.RocPoints, scores, target, names, label, options)
    ax = _unit_square(ax, "False positive rate", "True positive rate", diagonal=True)
    for name, (fpr, tpr, _) in curves:
        ax.plot(fpr, tpr, label=_entry(name, "AUC", np.trapezoid(tpr, fpr)))
    return _with_legend(ax, "lower right")


def precision_recall_curve(
    scores: Any,
    target: Any = None,
    *,
    names: Any = None,
    label: str | None = None,
    ax: Axes | None = None,
    **options: Any,
) -> Axes:
    """As `roc_curve`. It is drawn in steps, whose area is the average precision."""
    curves = _curves(
        metrics.PrecisionRecallCurve, metrics.PrecisionRecallPoints, scores, target, names, label, options
    )
    ax = _unit_square(ax, "Recall", "Precision")
    for name, (precision, recall, _) in curves:
        area = -np.diff(recall) @ precision[:-1]
        ax.plot(recall, precision, drawstyle="steps-post", label=_entry(name, "AP", area))
    if len(curves) == 1:
        ax.axhline(precision[0], **_GUIDE)  # chance: the share of positives
    return _with_legend(ax, "best")


def detection_curves(
    preds: Any,
    targets: Any = None,
    *,
    iou: float | None = None,
    classes: Iterable[Any] | None = None,
    names: Any = None,
    label: str | None = None,
    ax: Axes | None = None,
    **options: Any,
) -> Axes:
    """A detector's interpolated precision against recall for each class, from `mean_average_precision`.

    Args:
        iou: one of the metric's thresholds; by default the lowest.
        classes: the labels to draw; by default all that have truths. Many are drawn in grey, under their mean.
        names: the name of each label, by key or by position.
    """
    if targets is None:
        _refuse_options(options)
    result = preds if targets is None else detection.mean_average_precision(preds, targets, **options)
    _require(detection.Summary, result)
    thresholds = result.iou_thresholds
    rows = np.flatnonzero(np.isclose(thresholds, thresholds[0] if iou is None else iou))
    if not len(rows):
        raise ValueError(f"iou={iou} is not among the iou_thresholds {np.round(thresholds, 6).tolist()}.")
    chosen = list(result.curves if classes is None else classes)
    if missing := [one for one in chosen if one not in result.curves]:
        raise ValueError(f"The classes {missing} have no truths, and so no curve.")

    ax = _unit_square(ax, "Recall", f"Precision at IoU {thresholds[rows[0]]:.3g}")
    curves = [(result.curves[one].recall, result.curves[one].precision[rows[0]]) for one in chosen]

    def draw(recall: Array, precision: Array, **style: Any) -> None:
        ax.plot(np.r_[0, recall], np.r_[precision[0], precision], drawstyle="steps-pre", **style)

    if len(curves) > _MOST_IN_LEGEND:
        for curve in curves:
            draw(*curve, color="0.8", linewidth=0.5, zorder=1)
        grid = np.unique(np.concatenate([recall for recall, _ in curves]))
        mean = sum(precision[np.searchsorted(recall, grid)] for recall, precision in curves) / len(curves)
        average = np.mean([precision.mean() for _, precision in curves])
        draw(grid, mean, label=_entry(_title(label, f"mean of {len(curves)} classes"), "AP", average))
    else:
        for one, (recall, precision) in zip(chosen, curves, strict=True):
            draw(
                recall, precision, label=_entry(_title(label, class_name(one, names)), "AP", precision.mean())
            )
    return _with_legend(ax, "lower left")


def calibration_curve(
    probs: Any, target: Any = None, *, label: str | None = None, ax: Axes | None = None, **options: Any
) -> Axes:
    """Outcome against confidence. The area of a dot shows how much data its bin holds."""
    points, _ = _result(metrics.CalibrationCurve, probs, target, options)
    _require(metrics.CalibrationPoints, points)
    confidence, frequency, weight = [HOST.fetch(x)[HOST.fetch(points.weight) != 0] for x in points]
    share = weight / weight.sum()
    ax = _unit_square(ax, "Predicted probability", "Observed frequency", diagonal=True)
    (line,) = ax.plot(confidence, frequency, label=_entry(label, "ECE", share @ abs(confidence - frequency)))
    ax.scatter(confidence, frequency, s=6 + 300 * share, color=line.get_color(), zorder=3, clip_on=False)
    return _with_legend(ax, "upper left")


def confusion_matrix(
    pred: Any,
    target: Any = None,
    *,
    names: Any = None,
    normalize: Literal["true", "pred", "all"] | None = None,
    ax: Axes | None = None,
    **options: Any,
) -> Axes:
    """The truth in rows. `normalize` shows shares of each row ("true"), column ("pred") or the whole."""
    axes = {None: None, "true": 1, "pred": 0, "all": None}
    if normalize not in axes:
        raise ValueError(f'normalize must be "true", "pred", "all" or None, got {normalize!r}.')
    result, found = _result(metrics.ConfusionMatrix, pred, target, options)
    matrix = HOST.fetch(result).astype(np.float64)
    if matrix.ndim != 2 or matrix.shape[0] != matrix.shape[1]:
        raise ValueError(
            f"Expected a target or a square matrix, got shape {matrix.shape}. Plot labels one by one."
        )
    classes = len(matrix)
    names = _names(names, found, classes)
    if normalize:
        matrix = ratio(NUMPY, matrix, matrix.sum(axes[normalize], keepdims=True))

    ax = ax or plt.subplots(layout="constrained")[1]
    image = ax.imshow(matrix, cmap="Blues", vmin=0)
    ax.set(xlabel="Predicted class", ylabel="True class")
    ticks = np.arange(0, classes, classes // 10 if classes > _MOST_WITH_NAMES else 1)
    shown = [names[tick] for tick in ticks]
    slanted: dict[str, Any] = {"rotation": 45, "ha": "right", "rotation_mode": "anchor"}
    ax.set_xticks(ticks, shown, **_LITERAL, **(slanted if sum(map(len, shown)) > 36 else {}))
    ax.set_yticks(ticks, shown, **_LITERAL)
    form = ".2f" if normalize else ".3g" if (matrix % 1).any() else ".0f"
    characters = classes * (1 + max(len(format(cell, form)) for cell in (matrix.max(), matrix.mean())))
    if characters > _MOST_CHARACTERS:
        ax.figure.colorbar(image, ax=ax)
        return ax
    for (row, column), cell in np.ndenumerate(matrix):
        colour, size = "white" if cell > matrix.max() / 2 else "black", min(10, 400 / characters)
        ax.text(column, row, format(cell, form), ha="center", va="center", color=colour, size=size)
    return ax


def _result(metric: type[TaskScore], pred: Any, target: Any, options: dict[str, Any]) -> tuple[Any, Any]:
    """The metric's result, and the names of the classes if the inputs had any."""
    if target is None:
        _refuse_options(options)
        return pred, None
    pred, target, options, names = number_classes(metric, pred, target, **options)
    return once(metric, pred, target, **options), names


def _refuse_options(options: dict[str, Any]) -> None:
    if options:
        raise TypeError(
            f"{min(options)} needs a target. Without one, the first argument is a metric's result."
        )


def _title(label: str | None, name: str) -> str:
    return name if label is None else f"{label}: {name}"


def _require(kind: type, points: Any) -> None:
    if not isinstance(points, kind):
        raise TypeError(
            f"Pass predictions and a target, or {kind.__name__}; got {type(points).__name__} alone."
        )


def _names(given: Sequence[Any] | None, found: Sequence[Any] | None, count: int) -> list[str]:
    names = [
        "" if name is None else str(name) for name in (found or range(count) if given is None else given)
    ]
    if len(names) != count:
        raise ValueError(f"There are {count} classes, but {len(names)} names.")
    return names


def _curves(
    metric: type[TaskScore],
    kind: type,
    scores: Any,
    target: Any,
    names: Any,
    label: str | None,
    options: dict[str, Any],
) -> list[tuple[str | None, list[Array]]]:
    result, found = _result(metric, scores, target, options)
    titles: list[str | None] = [label]
    if isinstance(result, list) and result and isinstance(result[0], kind):
        titles = [_title(label, name) for name in _names(names, found, len(result))]
    else:
        _require(kind, result)
        result = [result]
    return [(title, [HOST.fetch(x) for x in points]) for title, points in zip(titles, result, strict=True)]


def _unit_square(ax: Axes | None, xlabel: str, ylabel: str, diagonal: bool = False) -> Axes:
    ax = ax or plt.subplots(layout="constrained")[1]
    if diagonal and not ax.lines:
        ax.plot([0, 1], [0, 1], **_GUIDE)
    ax.set(xlabel=xlabel, ylabel=ylabel, xlim=(-0.02, 1.02), ylim=(-0.02, 1.02), aspect="equal")
    return ax


def _entry(name: str | None, measure: str, value: Any) -> str:
    figure = f"{measure} {value:.3f}" if np.isfinite(value) else f"no {measure}"
    # The space keeps matplotlib from hiding a name that starts with an underscore.
    return figure if name is None else f"{' ' * str(name).startswith('_')}{name} ({figure})"


def _with_legend(ax: Axes, place: Any) -> Axes:
    if 0 < len(ax.get_legend_handles_labels()[0]) <= _MOST_IN_LEGEND:
        for text in ax.legend(loc=place, fontsize="small").get_texts():
            text.set(**_LITERAL)
    return ax
