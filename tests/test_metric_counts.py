"""The metrics on decisions: forms of input, edge cases and exact counting."""

import math
from fractions import Fraction
from functools import partial

import numpy as np
import pytest
import sklearn.metrics as sk

from conformance.frameworks import assert_close, to_numpy
from lossmith import metrics


def five(classes):
    macro = {"num_classes": classes, "average": "macro"}
    return metrics.Collection(
        {
            "precision": metrics.Precision(**macro),
            "accuracy": metrics.Accuracy(num_classes=classes),
            "recall": metrics.Recall(**macro),
            "f1": metrics.F1(**macro),
            "mcc": metrics.MCC(num_classes=classes),
        }
    )


def test_forms_of_multiclass_input(xp):
    rng = np.random.default_rng(0)
    scores, true = rng.random((2, 5, 3)), rng.integers(0, 3, (2, 5))
    chosen, one_hot = scores.argmax(-1), np.eye(3)[true]
    expected = sk.confusion_matrix(true.ravel(), chosen.ravel())
    for pred, target, axis in [
        (scores, true, -1),
        (scores, true[..., None], -1),
        (scores, one_hot, -1),
        (chosen, true, -1),
        (chosen.astype(float), true, -1),
        (chosen[..., None], true, -1),
        (chosen, one_hot, -1),
        (chosen[..., None], one_hot, -1),
        (scores.swapaxes(1, 2), true, 1),
        (scores.swapaxes(1, 2), true[:, None], 1),
    ]:
        assert_close(
            metrics.confusion_matrix(xp.array(pred), xp.array(target), num_classes=3, axis=axis), expected
        )


def test_label_rows_as_long_as_the_number_of_classes(xp):
    assert_close(
        metrics.accuracy(xp.array([[0, 2, 1], [1, 0, 0]]), [[0, 2, 2], [1, 0, 0]], num_classes=3), 5 / 6
    )


def test_multilabel_axis_and_elementwise_mask(xp):
    pred, target, mask = [[0.9, 0.9, 0.1], [0.1, 0.9, 0.9]], [[1, 0, 1], [1, 1, 1]], [[1, 1, 0], [1, 1, 1]]
    assert_close(
        metrics.recall(xp.array(pred), target, mask=mask, num_labels=2, axis=0, average=None), [1, 2 / 3]
    )


def test_the_first_of_tied_scores_wins(xp):
    scores, labels = xp.array([[1.0, 2.0, 2.0], [0.0, 0.0, 0.0]]), xp.array([1, 0])
    accuracy = metrics.Accuracy(num_classes=3).__call__
    assert float(accuracy(scores, labels)) == 1
    if xp.compiles:
        assert float(xp.compile(accuracy)(scores, labels)) == 1


def test_the_threshold_is_a_probability_also_for_logits(xp):
    probs, target = np.array([0.1, 0.79, 0.81, 0.95]), [0, 0, 1, 1]
    assert float(metrics.accuracy(xp.array(probs), target, threshold=0.8)) == 1
    assert (
        float(
            metrics.accuracy(xp.array(np.log(probs / (1 - probs))), target, threshold=0.8, from_logits=True)
        )
        == 1
    )


@pytest.mark.parametrize("average", ["micro", "macro", "weighted"])
def test_an_ignored_class_is_left_out_of_averages(xp, average):
    pred, target = np.random.default_rng(0).integers(0, 4, (2, 100))
    expected = sk.f1_score(target[target > 0], pred[target > 0], labels=[1, 2, 3], average=average)
    assert_close(metrics.f1(xp.array(pred), target, num_classes=4, ignore_index=0, average=average), expected)


def test_mcc_of_a_constant_prediction_is_exactly_zero_with_weights(xp):
    rng = np.random.default_rng(0)
    inputs = xp.array(np.zeros(999, int)), xp.array(rng.integers(0, 7, 999)), xp.array(rng.random(999))

    def mcc(pred, target, weight):
        return metrics.mcc(pred, target, num_classes=7, weight=weight)

    assert float((xp.compile(mcc) if xp.compiles else mcc)(*inputs)) == 0


@pytest.mark.parametrize("options", [{}, {"num_classes": 2}], ids=["binary", "multiclass"])
def test_mcc_under_extreme_imbalance(traced, options):
    tn, fp, fn, tp = counts = 2**40, 30, 10, 70
    exact = (tp * tn - fp * fn) / math.sqrt(Fraction((tp + fp) * (tp + fn) * (tn + fp) * (tn + fn)))
    mcc = traced.compile(lambda weight: metrics.mcc([0, 1, 0, 1], [0, 0, 1, 1], weight=weight, **options))
    assert_close(mcc(traced.array(counts, "float32")), exact)


def test_many_weights_in_one_compiled_batch_do_not_drift(traced):
    ones, weight = traced.array(np.ones(3_000_000, int)), traced.array(np.full(3_000_000, 0.1))
    matrix = traced.compile(lambda x, w: metrics.confusion_matrix(x, x, weight=w))(ones, weight)
    assert_close(matrix, [[0, 0], [0, 300_000]])


def test_a_constant_state_keeps_its_low_word_under_compilation(traced):
    metric, one = metrics.ConfusionMatrix(), traced.array([1])
    state = metric.update(metric.init(like=one), one, one, weight=[2.0**24])
    after = traced.compile(lambda x: metric.update(state, x, x))(one)
    assert to_numpy(metric.compute(after))[1, 1] == 2**24 + 1


def test_many_classes(xp):
    rng = np.random.default_rng(0)
    target, weight = rng.integers(0, 70, 2000), rng.random(2000)
    pred = np.where(rng.random(2000) < 0.5, target, rng.integers(0, 70, 2000))
    scores = five(70).__call__
    result = (xp.compile(scores) if xp.compiles else scores)(
        xp.array(pred), xp.array(target), weight=xp.array(weight)
    )
    assert_close(result["precision"], sk.precision_score(target, pred, average="macro", sample_weight=weight))
    assert_close(result["mcc"], sk.matthews_corrcoef(target, pred, sample_weight=weight))


def test_scores_need_no_square_matrix():
    labels = np.arange(0, 200_000, 7)
    result = five(200_000)(labels, labels)  # a full matrix would take 320 GB
    assert all(value == 1 for value in result.values())
    for function in (
        metrics.balanced_accuracy,
        metrics.mean_iou,
        partial(metrics.cohen_kappa, weighting="quadratic"),
    ):
        assert function(labels, labels, num_classes=200_000) == 1
    assert len(metrics.classification_report(labels, labels, num_classes=200_000).classes) == len(labels)


def test_top_1_is_accuracy_also_with_ties(xp):
    rng = np.random.default_rng(0)
    scores, target = rng.integers(0, 3, (6, 5, 10)), rng.integers(0, 5, (6, 10))
    assert_close(
        metrics.top_k_accuracy(xp.array(scores), target, k=1, axis=1), np.mean(scores.argmax(1) == target)
    )
    assert_close(metrics.top_k_accuracy(xp.array(scores), target, k=9, axis=1), 1)


def test_the_report_prints_as_a_table():
    names = ["猫", "dog\n\x1b[2J", "unseen"]
    report = metrics.classification_report([0, 1, 1], [0, 0, 1], num_classes=3, names=names)
    assert str(report).splitlines() == [
        "                  precision     recall         f1    support",
        "猫                   1.0000     0.5000     0.6667          2",
        r"dog\n\x1b[2J         0.5000     1.0000     0.6667          1",
        "",
        "micro average        0.6667     0.6667     0.6667          3",
        "macro average        0.7500     0.7500     0.6667          3",
        "weighted average     0.8333     0.6667     0.6667          3",
        "accuracy                                   0.6667",
    ]


def test_one_hot_integers_are_not_scored_as_labels(xp):
    pred, target = np.array([[1, 0, 0], [0, 1, 0], [0, 0, 0]]), np.array([[0, 1, 0], [0, 1, 0], [0, 0, 1]])
    for options in ({}, {"mask": [1, 1, 0]}):
        with pytest.raises(ValueError, match="one-hot"):
            metrics.accuracy(pred, target, num_classes=3, **options)
    assert_close(metrics.accuracy(xp.array(pred > 0), target, num_classes=3), 1 / 3)
    assert_close(metrics.accuracy(xp.array(pred[..., None]), target, num_classes=3), 6 / 9)


@pytest.mark.parametrize("function", [metrics.accuracy, metrics.specificity, metrics.balanced_accuracy])
def test_a_label_that_is_rightly_never_given_counts(xp, function):
    assert float(function(xp.array([[1, 0], [0, 0]]), [[0, 0], [1, 0]], num_labels=2, average="macro")) == 0.5


def test_tiny_float64_weights_do_not_vanish():
    assert metrics.f1([1, 0, 1], [1, 1, 0], weight=np.exp([-120.0] * 3)) == pytest.approx(0.5)


def test_large_batches_on_several_threads(monkeypatch):
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)
    pred, target = np.random.default_rng(0).integers(0, 5, (2, 1_600_001))
    assert np.array_equal(
        metrics.confusion_matrix(pred, target, num_classes=5), sk.confusion_matrix(target, pred)
    )
    assert_close(metrics.r2(pred, target), sk.r2_score(target, pred))
    target[-1] = -1
    with pytest.raises(ValueError, match="Label -1"):
        metrics.mcc(pred, target, num_classes=5)
