"""Curves: thresholds, logits, and the form of fixed size with its bound."""

import math

import numpy as np
import pytest
import scipy.special
import scipy.stats
import sklearn.metrics as sk

from conformance.frameworks import assert_close, to_numpy
from conformance.metric_catalog import assert_same, real, rows_of, seeded, weights_and_mask
from lossmith import metrics
from lossmith.metrics._ranking import bin_edges

SUMMARIES = [row for row in rows_of("binary") if hasattr(row.metric, "error_bound")]

SCALES = {
    "probabilities": scipy.special.expit,
    "logits": lambda z: 5 * z,
    "tiny probabilities": lambda z: 1e-7 * np.exp(z),
    "nearly certain": lambda z: 1 - 1e-3 * scipy.special.expit(-z),
    "log-probabilities": scipy.special.log_expit,
    "counts": lambda z: np.round(1000 * np.exp(z)),
}


def scored(scale, samples=20_000):
    rng = np.random.default_rng(0)
    target = (rng.random(samples) < 0.2).astype(int)
    return SCALES[scale](rng.standard_normal(samples) + 1.5 * target - 1).astype(np.float32), target


@pytest.mark.parametrize("scale", SCALES)
def test_bins_need_no_range(xp, scale):
    (scores, target), metric = scored(scale), metrics.RocAuc(bins=4096)
    state = metric.update(metric.init(), xp.array(scores), target)
    error = abs(float(metric.compute(state)) - sk.roc_auc_score(target, scores))
    assert error <= float(metric.error_bound(state)) < 0.01


@pytest.mark.parametrize("row", SUMMARIES, ids=str)
@pytest.mark.parametrize("bins", [8, 37, 512])
def test_the_bound_holds_for_any_order_within_the_bins(row, bins):
    metric, rng = row.stream(**row.options, bins=bins), np.random.default_rng(bins)
    for scale in SCALES:
        scores, target = scored(scale, 300)
        weight = rng.integers(1, 9, 300) / 4
        state = metric.update(metric.init(), scores.astype(float), target, weight=weight)
        place = np.searchsorted(bin_edges(bins), scores)
        assert_close(metric.compute(state), row.expected(place, target, weight), "float64")
        for within in (target / 2, -target / 2, rng.random(300) / 2):
            exact = row.expected(place + within + rng.random(300) / 9, target, weight)
            assert abs(metric.compute(state) - exact) <= metric.error_bound(state) + 1e-12
    assert row.metric.error_bound(row.metric.update(row.metric.init(), scores, target)) == 0


@pytest.mark.parametrize("task", ["multiclass", "multilabel"])
def test_bins_that_separate_all_scores_are_exact(xp, task):
    (pred, target), (weight, mask) = seeded(task, 200, 1), weights_and_mask(200)
    for row in rows_of(task, lambda row: hasattr(row.metric, "error_bound")):
        result = row(xp.array(pred), target, weight=weight, mask=mask, bins=512)
        assert_same(result, row.expected(pred, target, weight, mask))


def test_the_edges_never_change():
    """Saved histograms depend on them. These are exact powers, by the rule in `bin_edges`."""
    assert bin_edges(8).tolist() == [-1, 0, 2**-9, 0.5, 1 - 2**-9, 1, 2]
    assert bin_edges(16).tolist()[:3] == [-16, -1, -1 / 16]
    assert all((np.diff(bin_edges(bins)) >= 0).all() for bins in (9, 100, 4096, 65536))


@pytest.mark.parametrize("bins", [None, 256])
@pytest.mark.parametrize("from_logits", [False, True])
@pytest.mark.parametrize(
    "kind", [metrics.F1, metrics.MCC, metrics.BalancedAccuracy, metrics.Accuracy, metrics.Jaccard]
)
def test_the_best_threshold_gives_its_value_and_none_is_better(kind, from_logits, bins):
    probs, target = real("binary")
    scores = scipy.special.logit(probs) if from_logits else probs
    threshold, value = metrics.best_threshold(
        scores, target, metric=kind(), from_logits=from_logits, bins=bins
    )
    assert kind(threshold=threshold, from_logits=from_logits)(scores, target) == pytest.approx(value)
    rivals = np.unique(probs) if bins is None else bin_edges(bins)[64:192]
    assert max(kind()(probs > rival, target) for rival in rivals) == pytest.approx(value)


def test_the_best_threshold_of_extreme_scores_still_works(xp):
    for scores, target, options in [
        ([0, 0, 0, 0.2, 0.9], [1, 1, 1, 0, 1], {}),
        ([-61.0, -60, -50, 0], [0, 0, 1, 1], {"from_logits": True}),
        ([9.0, 10, 11, 12], [0, 0, 1, 1], {"from_logits": True}),
    ]:
        for bins in (None, 4096):
            threshold, value = metrics.best_threshold(xp.array(scores), target, bins=bins, **options)
            assert_close(metrics.f1(xp.array(scores), target, threshold=float(threshold), **options), value)
            assert_close(value, 1 if options else 8 / 9)
    logits, target = np.float32([18, 19, 20, 21]), [0, 0, 1, 1]
    assert metrics.best_threshold(logits, target, from_logits=True) == (
        pytest.approx(scipy.special.expit(19.5), abs=1e-15),
        1,
    )
    assert np.isnan(metrics.best_threshold(9 * logits, target, from_logits=True).threshold)
    assert metrics.roc_curve(logits, target, from_logits=True).thresholds.tolist() == [
        math.inf,
        21,
        20,
        19,
        18,
    ]


def test_thresholds_at_the_ends_and_between_neighbours(xp):
    low = np.float32(0.3)
    for scores, target, metric in [
        ([low, np.nextafter(low, 1)], [0, 1], metrics.F1()),
        ([0.25, 0.5], [1, 1], metrics.F1()),
        ([0.25, 0.5], [0, 0], metrics.Accuracy()),
        ([-math.inf, 0, math.inf], [0, 0, 1], metrics.MCC()),
        ([-3, 0.0, 7], [0, 1, 1], metrics.PrecisionAtRecall(recall=1)),
    ]:
        threshold, value = metrics.best_threshold(xp.array(scores), target, metric=metric)
        assert (np.float32(scores) > float(threshold)).tolist() == target
        assert float(value) == 1
    unreachable = metrics.best_threshold(
        xp.array([0.9, 0.1]), [0, 1], metric=metrics.RecallAtPrecision(precision=0.9)
    )
    np.testing.assert_array_equal([float(x) for x in unreachable], [math.nan, 0])


def test_multiclass_logits_rank_as_their_softmax(xp):
    rng = np.random.default_rng(0)
    logits, target = (
        9 * rng.standard_normal((300, 3)) + 50 * rng.standard_normal((300, 1)),
        rng.integers(0, 3, 300),
    )
    logits = logits.astype(np.float32).astype(float)
    odds = [logits[:, c] - scipy.special.logsumexp(np.delete(logits, c, 1), 1) for c in range(3)]
    options = {"num_classes": 3, "from_logits": True}
    assert_close(
        metrics.roc_auc(xp.array(logits), target, average=None, **options),
        [sk.roc_auc_score(target == c, odds[c]) for c in range(3)],
    )
    probs = scipy.special.softmax(logits, 1)
    assert_close(metrics.brier_score(xp.array(logits), target, **options), sk.brier_score_loss(target, probs))
    assert_close(
        metrics.log_loss(xp.array(logits / 9), target, **options),
        sk.log_loss(target, scipy.special.softmax(logits / 9, 1)),
    )
    infinite = xp.array([[0, -math.inf, -math.inf], [-math.inf, 1, 0], [0, 0, 3]])
    assert float(metrics.roc_auc(infinite, [0, 1, 2], **options)) == 1


@pytest.mark.parametrize("bins", [None, 512])
@pytest.mark.parametrize("ignored", [0, 1, 3])
def test_an_ignored_class_is_left_out_of_curves(xp, bins, ignored):
    pred, target = seeded("multiclass", 200, 1)
    others, kept = np.arange(4) != ignored, target != ignored
    for average in ("micro", "macro"):
        assert_close(
            metrics.roc_auc(
                xp.array(pred), target, num_classes=4, ignore_index=ignored, average=average, bins=bins
            ),
            sk.roc_auc_score(np.eye(4)[target][kept][:, others], pred[kept][:, others], average=average),
        )


def test_labels_missing_one_by_one(xp):
    pred, target = seeded("multilabel", 100)
    known = np.random.default_rng(0).random(target.shape) > 0.3
    tracker = metrics.Tracker(metrics.AveragePrecision(num_labels=4, ignore_index=-1, average=None))
    known[:40] = True
    for part in (slice(40), slice(40, None)):
        tracker.update(xp.array(pred[part]), np.where(known, target, -1)[part])
    expected = [
        sk.average_precision_score(t[k], p[k]) for t, p, k in zip(target.T, pred.T, known.T, strict=True)
    ]
    assert_close(tracker.compute(), expected)


def test_integer_scores_stay_apart(xp):
    assert to_numpy(metrics.roc_auc(xp.array([2**30, 2**30 + 1]), [0, 1])) == 1


def test_long_weighted_vectors_of_every_sign():
    scores, target = scored("logits")
    scores[:6], weight = [0.0, -0.0, 1e-40, -1e-40, 3e38, -3e38], weights_and_mask(len(target))[0]
    assert_close(
        metrics.roc_auc(scores, target, weight=weight),
        sk.roc_auc_score(target, scores.astype(float), sample_weight=weight),
        "float64",
    )
    assert_close(
        metrics.spearman(scores, scores.round()), scipy.stats.spearmanr(scores, scores.round()).statistic
    )
