"""Confidence intervals and paired comparisons, against SciPy and exact arithmetic."""

import functools

import numpy as np
import pandas as pd
import pytest
import scipy.stats
import sklearn.metrics as sk

from conformance.metric_catalog import real, seeded
from lossmith import detection, metrics, text


def scipys(statistic, *data, seed=0, level=0.95):
    options = {"paired": True, "n_resamples": 100, "method": "percentile", "confidence_level": level}
    return tuple(
        scipy.stats.bootstrap(data, statistic, rng=np.random.default_rng(seed), **options).confidence_interval
    )


def test_an_interval_is_scipys(xp):
    pred, target = seeded("binary", 100)
    interval = metrics.bootstrap(
        metrics.RocAuc(), xp.array(pred), target, resamples=100, seed=3, confidence=0.9
    )
    assert interval[:3] == pytest.approx(
        (sk.roc_auc_score(target, pred), *scipys(sk.roc_auc_score, target, pred, seed=3, level=0.9))
    )
    assert interval[3:] == (None, 100)


def test_a_comparison_scores_both_models_on_the_same_draws():
    pred, target = real("one output")
    worse = pred + np.random.default_rng(0).normal(0, 30, len(pred))
    interval = metrics.bootstrap(metrics.r2, pred, target, baseline=worse, resamples=100)
    assert interval[1:3] == pytest.approx(
        scipys(lambda y, a, b: sk.r2_score(y, a) - sk.r2_score(y, b), target, pred, worse)
    )
    assert interval.p_value == 2 / 101
    assert metrics.bootstrap(metrics.r2, pred, target, baseline=pred, resamples=20)[:4] == (0, 0, 0, 1)


def test_a_p_value_is_near_its_exact_limit():
    """One model alone is right on 5 of 50 samples, so a draw shows no gain with probability 0.9^50."""
    baseline = np.arange(50) >= 5
    result = metrics.bootstrap(
        lambda x, y: np.mean(x == y), np.ones(50), np.ones(50), baseline=baseline, resamples=20_000
    )
    assert result.p_value == pytest.approx(2 * 0.9**50, abs=0.003)


def test_collections_classes_weights_and_padding():
    (pred, target), weight = seeded("multiclass", 60), np.linspace(0.5, 2, 60)
    both = metrics.Collection(
        {"mcc": metrics.MCC(num_classes=4), "f1": metrics.F1(num_classes=4, average=None)}
    )
    result = metrics.bootstrap(both, pred, target, weight=weight, resamples=100)
    expected = scipys(
        lambda y, x, w: sk.matthews_corrcoef(y, x, sample_weight=w), target, pred.argmax(1), weight
    )
    assert result["mcc"][1:3] == pytest.approx(expected)
    assert result["f1"].low.shape == (4,)
    rows = np.r_[0, 0, :60]
    padded = metrics.bootstrap(
        both, pred[rows], target[rows], weight=weight[rows], mask=np.arange(62) > 1, resamples=100
    )
    assert padded["mcc"] == pytest.approx(result["mcc"])


def test_names_values_and_undefined_draws():
    assert metrics.bootstrap(metrics.accuracy, ["a", "b"], ["a", "b"], resamples=9)[:3] == (1, 1, 1)
    assert metrics.bootstrap(metrics.mean, [1, 3], resamples=200)[:3] == (2, 1, 3)
    rare = metrics.bootstrap(metrics.roc_auc, np.arange(10), np.arange(10) == 9, resamples=300)
    assert rare[:3] == pytest.approx((1, 1, 1))
    assert rare.resamples == pytest.approx(300 * (1 - 0.9**10), abs=30)
    assert np.isnan(metrics.bootstrap(metrics.roc_auc, [0.1, 0.2], [0, 0], resamples=9)[:3]).all()


@pytest.mark.parametrize(
    ("metric", "options", "message"),
    [
        (metrics.MCC, {}, "object or function"),
        (metrics.mcc, {"confidence": 95}, "confidence"),
        (metrics.mcc, {"baseline": [1]}, "same samples"),
        (metrics.roc_curve, {}, "shape changes"),
    ],
)
def test_bad_calls(metric, options, message):
    with pytest.raises((ValueError, TypeError), match=message):
        metrics.bootstrap(metric, [0.1, 0.7, 0.9], [0, 1, 1], resamples=20, **options)


def test_further_inputs_rare_names_and_reports():
    mean, target, variance = np.random.default_rng(0).random((3, 20)) + 1
    loss = metrics.MeanLoss("gaussian_nll")
    expected = scipys(lambda m, t, v: loss(m, {"target": t, "variance": v}), mean, target, variance)
    result = metrics.bootstrap(loss, mean, {"target": target, "variance": variance}, resamples=100)
    assert result[1:3] == pytest.approx(expected)
    rare = np.arange(20) // 19
    named = metrics.bootstrap(metrics.roc_auc, mean, np.array(["a", "b"])[rare], resamples=30)
    assert named == metrics.bootstrap(metrics.roc_auc, mean, rare, resamples=30)
    report = metrics.bootstrap(metrics.ClassificationReport(num_classes=3), rare, rare, resamples=30)
    assert report["classes"][1]["f1"] == (1, 1, 1, None, named.resamples)


def test_texts_are_tokenised_once_for_all_the_draws():
    """Against "a b c d", the ROUGE-1 recall of its first n words is n / 4."""
    own, other = np.random.default_rng(0).integers(5, size=(2, 30))
    system, baseline = [[" ".join("abcd"[:n]) for n in each] for each in (own, other)]
    expected = scipys(lambda a, b: np.mean(a - b) / 4, own, other)
    seen = []
    options = {"variants": "rouge1", "tokenize": lambda line: seen.append(line) or line}
    for metric in (text.Rouge(**options), functools.partial(text.rouge, **options)):
        seen.clear()
        references = (["a b c d"] for _ in own)
        result = metrics.bootstrap(
            metric, iter(system), references, baseline=pd.Series(baseline), resamples=100
        )
        assert result["rouge1"]["recall"][1:3] == pytest.approx(expected)
        assert seen.count("a b c d") == 2


def test_counting_texts_once_equals_scoring_each_draw():
    both = metrics.Collection({"bleu": text.Bleu(max_order=2), "chrf": text.Chrf()})
    predictions, references = ["a b c", None, "d e", "f"], [["a b", "b c d"], None, "d e f", ["g"]]
    options = {"weight": [1, 1, 2, 0.5], "mask": [1, 0, 1, 1], "resamples": 20}
    fast, plain = [metrics.bootstrap(x, predictions, references, **options) for x in (both, both.__call__)]
    for name in ("bleu", "chrf"):
        assert fast[name]["score"] == pytest.approx(plain[name]["score"])


def test_a_function_gets_lists_of_strings_even_if_they_look_like_numbers():
    def exact_match(predictions, references):
        assert type(predictions) is type(references) is list
        return np.mean([x == y for x, y in zip(predictions, references, strict=True)])

    assert metrics.bootstrap(exact_match, pd.Series(["007", "1"]), ["7", "1"], resamples=50)[:3] == (
        0.5,
        0,
        1,
    )
    with pytest.raises(TypeError, match="one bare str"):
        metrics.bootstrap(exact_match, "ab", "ab")


def test_token_ids_are_drawn_by_row(xp):
    result = metrics.bootstrap(text.Rouge(pad_id=0), xp.array([[1, 2], [3, 0]]), [[1, 4], [3]], resamples=50)
    assert result["rouge1"]["f1"][:3] == (0.75, 0.5, 1)


@pytest.mark.parametrize("padded", [False, True])
def test_images_are_drawn_whole(padded):
    """With one object an image and no false detection, the all-point AP is the share of objects found."""
    found, box = np.arange(12) % 3 > 0, np.array([[0, 0, 10, 10]])
    preds = [
        {"boxes": box[:n], "scores": [0.9] * n, "labels": [1] * n, "image_id": i}
        for i, n in enumerate(1 * found)
    ]
    targets = [{"boxes": box, "labels": [1], "image_id": i} for i in range(12)]
    if padded:
        targets = {"boxes": np.tile(box, (12, 1, 1)), "labels": np.ones((12, 1), int)}
        preds = targets | {"scores": np.ones((12, 1)), "mask": found[:, None]}
    metric = functools.partial(detection.mean_average_precision, protocol="voc")
    result = metrics.bootstrap(metric, preds, targets, resamples=100)
    assert result["AP"][:3] == pytest.approx((2 / 3, *scipys(np.mean, found)))
