"""Class names in place of numbers, against scikit-learn."""

import numpy as np
import pandas as pd
import pytest
import sklearn.metrics as sk
import torch

from conformance.frameworks import assert_close
from conformance.metric_catalog import seeded
from lossmith import metrics

FORMS = {
    "list": list,
    "array": np.array,
    "object": lambda x: np.array(x, object),
    "StringDType": lambda x: np.array(x, np.dtypes.StringDType()),
    "series": pd.Series,
    "category": lambda x: pd.Series(x, dtype="category"),
    "column": lambda x: pd.DataFrame({"label": x}),
}
NAMES = np.array(["Ant", "bee", "cat", "ёж"])


@pytest.mark.parametrize("form", FORMS.values(), ids=FORMS)
def test_multiclass(form):
    probs, labels = seeded("multiclass", 80)
    pred, target = NAMES[probs.argmax(1)].tolist(), NAMES[labels].tolist()
    for ours, peer, options in [
        (metrics.accuracy, sk.accuracy_score, {}),
        (metrics.balanced_accuracy, sk.balanced_accuracy_score, {}),
        (metrics.f1, sk.f1_score, {"average": None}),
        (metrics.mcc, sk.matthews_corrcoef, {}),
        (metrics.cohen_kappa, sk.cohen_kappa_score, {}),
        (metrics.confusion_matrix, sk.confusion_matrix, {}),
    ]:
        assert_close(ours(form(pred), form(target), **options), peer(target, pred, **options))
        assert_close(ours(probs, form(target), **options), peer(target, pred, **options))
    assert_close(metrics.roc_auc(probs, form(target)), sk.roc_auc_score(target, probs, multi_class="ovr"))
    assert_close(metrics.log_loss(torch.tensor(probs), form(target)), sk.log_loss(target, probs))
    assert_close(
        metrics.top_k_accuracy(probs, form(target), k=2), sk.top_k_accuracy_score(target, probs, k=2)
    )
    assert list(metrics.classification_report(form(pred), form(target)).classes) == NAMES.tolist()


@pytest.mark.parametrize("names", [["spam", "ham"], [1, -1], [2, 7]], ids=str)
def test_binary(names):
    probs, labels = seeded("binary", 80)
    pred, target = np.array(names)[(probs > 0.5).astype(int)], np.array(names)[labels]
    for positive in names:
        given = {"pos_label": positive}
        assert_close(metrics.f1(pred, target, **given), sk.f1_score(target, pred, **given))
        assert_close(
            metrics.average_precision(probs, target, **given),
            sk.average_precision_score(target, probs, **given),
        )
        assert_close(metrics.brier_score(probs, target, **given), sk.brier_score_loss(target, probs, **given))
    if isinstance(names[0], str):
        assert_close(metrics.roc_auc(probs, target), sk.roc_auc_score(target, probs))
        assert_close(metrics.log_loss(probs, target), sk.log_loss(target, probs))


def test_order_masks_and_single_classes():
    pred, target, order = ["b", "a", "c"], ["b", "b", "a"], ["c", "z", "b", "a"]
    assert_close(
        metrics.confusion_matrix(pred, target, classes=order), sk.confusion_matrix(target, pred, labels=order)
    )
    target = pd.Series(["a", None, "b", "pad"], dtype="string")
    assert metrics.accuracy(["a", "x", "a", "x"], target, mask=target.notna(), ignore_index="pad") == 0.5
    assert metrics.accuracy([["a", "b"], ["b", "a"]], [["a", "b"], ["a", "b"]]) == 0.5
    assert metrics.f1(["a"], ["a"], average="macro") == metrics.accuracy(["a"], ["a"]) == 1
    assert metrics.recall(["ham"], ["ham"], pos_label="spam") == 0
    assert list(metrics.classification_report(["a"], ["a"]).classes) == ["a"]


@pytest.mark.parametrize(
    ("function", "pred", "target", "options", "message"),
    [
        (metrics.f1, ["a", "b"], ["a", "b"], {}, "pos_label="),
        (metrics.f1, ["a", "b"], ["a", "b"], {"pos_label": "c"}, "one of two"),
        (metrics.average_precision, [0.1, 0.9], ["a", "b"], {}, "pos_label="),
        (metrics.accuracy, [0, 1], ["a", "b"], {}, "pos_label="),
        (metrics.accuracy, ["a", "b"], [0, 1], {}, "mix"),
        (metrics.accuracy, ["a", "b"], ["a", None], {}, "None"),
        (metrics.accuracy, ["a", "b"], ["a", float("nan")], {}, "nan"),
        (metrics.accuracy, ["a", "b"], ["a"], {}, r"\(2,\).*\(1,\)"),
        (metrics.accuracy, ["a"], ["b"], {"classes": ["a", "c"]}, "'b' is not among"),
        (metrics.roc_auc, np.eye(3), ["a", "b", "a"], {}, "classes="),
    ],
)
def test_ambiguous_names_are_refused(function, pred, target, options, message):
    with pytest.raises(ValueError, match=message):
        function(pred, target, **options)


@pytest.mark.parametrize("dtype", [int, float])
def test_the_dtype_of_numbered_labels_changes_nothing(dtype):
    for pred, target, positive in [([0, 0, 1, 1, 0], [0, 0, 1, 1, 1], 0), ([-1, 1, 1], [1, 1, -1], 1)]:
        pred, target, given = np.array(pred, dtype), np.array(target, dtype), {"pos_label": positive}
        assert_close(metrics.f1(pred, target, **given), sk.f1_score(target, pred, **given))
        assert_close(
            metrics.average_precision(pred, target, **given),
            sk.average_precision_score(target, pred, **given),
        )
    assert_close(metrics.accuracy(np.array([1, 2, 3], dtype), [1, 2, 2], classes=[1, 2, 3]), 2 / 3)
    assert metrics.f1([0.2, 0.9], [-1, 1], pos_label=1, threshold=0.5) == 1


def test_an_ignored_name_is_an_ignored_class():
    expected = sk.f1_score(list("abb"), list("abc"), labels=["a", "b"], average="macro")
    assert_close(metrics.f1(list("abcc"), list("abbc"), average="macro", ignore_index="c"), expected)
    assert_close(
        metrics.f1([0, 1, 2, 2], [0, 1, 1, 2], average="macro", classes=[0, 1, 2], ignore_index=2), expected
    )
    for options in ({"ignore_index": "a"}, {"mask": [1, 1, 0]}):
        assert metrics.roc_auc(np.eye(3)[::-1], list("cba"), **options) == 1
