"""The plots show scikit-learn's numbers, and users' text as it is."""

import matplotlib
import numpy as np
import pytest
import sklearn.calibration
import sklearn.metrics as sk

from conformance.frameworks import assert_close
from conformance.metric_catalog import real
from lossmith import metrics, plot

matplotlib.use("agg")


@pytest.fixture
def ax():
    return matplotlib.figure.Figure().subplots()


def legend(ax):
    return [text.get_text() for text in ax.get_legend().get_texts()]


def test_roc(xp, ax):
    pred, target = real("binary")
    assert plot.roc_curve(xp.array(pred), target, label="first", ax=ax) is ax
    plot.roc_curve(metrics.roc_curve(xp.array(-pred), target), ax=ax)
    assert_close(ax.lines[1].get_xydata().T, sk.roc_curve(target, pred, drop_intermediate=False)[:2])
    area = sk.roc_auc_score(target, pred)
    assert legend(ax) == [f"first (AUC {area:.3f})", f"AUC {1 - area:.3f}"]


def test_precision_recall_by_class(ax):
    pred, target = real("multiclass")
    assert plot.precision_recall_curve(pred, np.array(list("abcd"))[target], ax=ax) is ax
    assert_close(ax.lines[2].get_xydata().T[::-1], sk.precision_recall_curve(target == 2, pred[:, 2])[:2])
    areas = sk.average_precision_score(target, pred, average=None)
    assert legend(ax) == [f"{name} (AP {area:.3f})" for name, area in zip("abcd", areas, strict=True)]


def test_calibration(ax):
    pred, target = real("binary")
    assert plot.calibration_curve(pred, target, bins=40, ax=ax) is ax
    assert_close(
        ax.lines[1].get_xydata().T[::-1],
        sklearn.calibration.calibration_curve(target, pred, n_bins=40, strategy="uniform"),
    )


@pytest.mark.parametrize("normalize", [None, "true", "pred", "all"])
def test_confusion_matrix(ax, normalize):
    pred, target = real("multiclass")
    assert plot.confusion_matrix(pred, target, num_classes=4, normalize=normalize, ax=ax) is ax
    expected = sk.confusion_matrix(target, pred.argmax(1), normalize=normalize)
    assert_close(ax.images[0].get_array(), expected)
    assert [float(text.get_text()) for text in ax.texts] == pytest.approx(expected.ravel(), abs=0.005)


def test_a_large_matrix_gets_a_colour_bar_and_no_counts():
    ax = plot.confusion_matrix(np.eye(300))
    matplotlib.pyplot.close(ax.figure)
    assert (len(ax.texts), len(ax.figure.axes)) == (0, 2)
    assert len(ax.get_xticks()) <= 40


def test_text_stays_text():
    names, (pred, target) = [r"$\nonsense{$", "_hidden", "$5-$9", "<b>"], real("multiclass")
    figure = matplotlib.figure.Figure()
    left, right = figure.subplots(1, 2)
    plot.roc_curve(pred, target, num_classes=4, names=names, ax=left)
    plot.confusion_matrix(pred, target, num_classes=4, names=names, ax=right)
    figure.draw_without_rendering()  # would fail on the first name, if it were read as mathematics
    assert [text.partition(" (")[0].strip() for text in legend(left)] == names
    assert [text.get_text() for text in right.get_yticklabels()] == names


def test_one_class_alone(ax):
    assert plot.confusion_matrix(["a"], ["a"], ax=ax).images[0].get_array().tolist() == [[1, 0], [0, 0]]


def test_bad_calls(ax):
    with pytest.raises(TypeError, match="target"):
        plot.roc_curve([0.1, 0.9], ax=ax)
    with pytest.raises(ValueError, match="2 classes, but 3 names"):
        plot.confusion_matrix([0, 1], [0, 1], names="abc", ax=ax)
    assert not ax.has_data()


def test_detection_curves(ax):
    boxes = [[0, 0, 9, 9], [20, 20, 29, 29], [40, 40, 49, 49]]
    preds = [{"boxes": boxes, "scores": [3, 2, 1], "labels": [7] * 3}]
    targets = [{"boxes": boxes[::2], "labels": [7] * 2}]
    assert plot.detection_curves(preds, targets, protocol="voc", names={7: "_$x^$"}, ax=ax) is ax
    assert_close(ax.lines[0].get_xydata(), [[0, 1], [0.5, 1], [1, 2 / 3]])
    assert legend(ax)[0].endswith("_$x^$ (AP 0.833)")
    ax.figure.draw_without_rendering()  # which would fail on that name as a formula
    with pytest.raises(ValueError, match="not among the iou_thresholds"):
        plot.detection_curves(preds, targets, iou=0.1, ax=ax)
