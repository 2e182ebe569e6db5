"""Small inputs on which other libraries fail. The right values come from exact or high-precision arithmetic."""

import itertools
from math import inf, log, nan

import numpy as np
import pytest

from conformance.frameworks import assert_close, to_numpy
from lossmith import losses, metrics, penalties

softmax_ce, sigmoid_ce, bce = (
    losses.softmax_cross_entropy,
    losses.sigmoid_cross_entropy,
    losses.binary_cross_entropy,
)


def cosine(a, b):
    return 1 - losses.cosine_distance(a, b)


def case(name, function, pred, target, value, gradient=None, dtype="float32", **options):
    return pytest.param(function, pred, target, options, dtype, value, gradient, id=name)


MACRO = {"average": "macro"}
P = 0.2689414213699951

# fmt: off
VALUES = [
    case("mse_column_vs_flat", losses.mse, [[1.0], [4.0], [7.0]], [1.0, 4.0, 7.0], 0),
    case("bce_column_vs_flat", sigmoid_ce, [[4.0], [-4.0], [4.0]], [1.0, 0.0, 1.0], 0.01814992791780974),
    case("ce_probs_given_as_logits", losses.cross_entropy, [[0.96875, 0.015625, 0.015625]], [0], -log(0.96875)),
    case("bce_tiny_prob", bce, [[1e-10]], [[1.0]], 23.025850916589025, [[-9999999866.485682]]),
    case("bce_perfect_probs_f16", bce, [[1.0, 0.0]], [[1.0, 0.0]], 0, dtype="float16"),
    case("cosine_tiny_norm", cosine, [[3e-10, 4e-10]], [[4e-10, 3e-10]], 0.9599999937827508),
    case("cosine_f16", cosine, [[300.0, 400.0]], [[400.0, 300.0]], 0.96, dtype="float16"),
    case("cosine_zero_vector", cosine, [[0.0, 0.0]], [[3.0, 4.0]], 0, [[0, 0]]),
    case("logcosh_large", losses.log_cosh, [[100.0]], [[0.0]], 100 - log(2)),
    case("soft_margin_large", losses.soft_margin, [-100.0], [1.0], 100, [-1]),
    case("ctc_no_alignment", losses.ctc, [[0.0, 1.0], [1.0, 0.0]], [1, 1], inf, [[0, 0], [0, 0]]),
    case("kl_default_reduction", losses.kl_divergence, np.log([[0.25, 0.25, 0.5]]), [[0.5, 0.25, 0.25]],
         0.17328679513998632),
    case("ce_all_ignored", softmax_ce, [[1.0, 2.0, 0.0], [0.0, 0.5, 1.0]], [-100, -100], 0, [[0] * 3] * 2,
         ignore_index=-100),
    case("mse_masked_nan_target", losses.mse, [[3.0], [5.0]], [[1.0], [nan]], 4, [[4], [0]], mask=[1, 0],
         reduction="sum"),
    case("ce_onehot_neg_inf_logit", softmax_ce, [[2.0, -inf, 1.0]], [[1.0, 0.0, 0.0]], 0.3132616875182228,
         [[-P, 0, P]]),
    case("bce_gradient_at_logit_zero", sigmoid_ce, [[0.0]], [[1.0]], log(2), [[-0.5]]),
    case("rmse_at_zero_error", losses.rmse, [1.0, 2.0], [1.0, 2.0], 0, [0, 0]),
    case("l2_norm_at_zero", losses.rmse, [0.0, 0.0], [0.0, 0.0], 0, [0, 0], reduction="sum"),
    case("l2_penalty_at_zero", lambda x, _: penalties.l2(x), [0.0, 0.0], 0, 0, [0, 0]),
    case("l1_at_zero", lambda x, _: penalties.l1(x), [0.0, 0.0], 0, 0, [0, 0]),
    case("mse_f16_square_overflows", losses.mse, [[300.0, 0, 0, 0]], [[0.0] * 4], 22500, dtype="float16"),
    case("mse_float64_kept", losses.mse, [[100000001.0]], [[100000000.0]], 1, dtype="float64"),
    case("ce_padding_in_denominator", softmax_ce, [[1.0, 0.0], [0.0, 2.0], [0.0, 0.0], [0.0, 0.0]],
         [0, 0, -100, -100], 1.2200948492805976, ignore_index=-100),
    *(case(f"ce_class_weight_index_vs_onehot-{form}", softmax_ce, [[1.0, 0.0], [0.0, 2.0]], target,
           0.15798362378884756, class_weight=[1.0, 5.0])
      for form, target in [("index", [0, 1]), ("onehot", [[1, 0], [0, 1]])]),
    case("ce_smoothing_class_axis_1", softmax_ce, [[[2.0, 0.0], [1.0, 1.0], [0.0, 3.0]]],
         [[[1.0, 0.0], [0.0, 0.0], [0.0, 1.0]]], 0.688725992000333, axis=1, label_smoothing=0.3),
    case("multiclass_hinge_definitions", losses.multiclass_hinge, [[1.0, 1.5, 0.75]], [0], 1.5, rivals="max"),
    case("multiclass_hinge_negative_scores", losses.multiclass_hinge, [[-1.0, -4.0, -5.0]], [0], 0, rivals="max"),
    case("sparse_accuracy_label_rounded_bf16", metrics.accuracy, [10.0 * (np.arange(1000) == 515)], [516], 0,
         dtype="bfloat16", num_classes=1000),
    case("accuracy_default_average", metrics.accuracy, [0] * 5, [0, 0, 0, 0, 1], 0.8, num_classes=2),
    case("macro_f1_absent_classes", metrics.f1, [0, 1, 1, 0], [0, 1, 1, 0], 1, num_classes=4, **MACRO),
    case("macro_recall_ignored_class", metrics.recall, [0, 1, 0, 2, 2], [0, 1, 1, 2, 2], 0.75, num_classes=3,
         ignore_index=0, **MACRO),
    case("binary_f1_single_column", metrics.f1, [[0.875], [0.125], [0.125], [0.25]], [[1.0], [0], [0], [0]], 1),
    case("auroc_large_logits_float32", metrics.roc_auc, [20.0, 21.0, 22.0, 23.0], [0, 0, 1, 1], 1),
    case("auroc_large_logits_float32-bins", metrics.roc_auc, [20.0, 21.0, 22.0, 23.0], [0, 0, 1, 1], 1, bins=4096),
    case("auroc_small_probs", metrics.roc_auc, [0.001, 0.002, 0.003, 0.004], [0, 0, 1, 1], 1),
    case("auroc_small_probs-bins", metrics.roc_auc, [0.001, 0.002, 0.003, 0.004], [0, 0, 1, 1], 1, bins=4096),
    case("auroc_one_class", metrics.roc_auc, [0.25, 0.5, 0.75], [1, 1, 1], nan),
    case("ap_no_positives", metrics.average_precision, [0.25, 0.5, 0.75], [0, 0, 0], nan),
    case("macro_auroc_absent_class", metrics.roc_auc, [[0.75, 0.125, 0.125], [0.125, 0.75, 0.125]] * 2, [0, 1] * 2, 1,
         num_classes=3, **MACRO),
    case("r2_large_offset", metrics.r2, 100000.5 + np.arange(4), 100000.0 + np.arange(4), 0.8),
    case("cosine_tiny_norm-metric", metrics.cosine_similarity, [[3e-10, 4e-10]], [[4e-10, 3e-10]], 0.9599999937827508),
    case("cosine_f16-metric", metrics.cosine_similarity, [[300.0, 400.0]], [[400.0, 300.0]], 0.96, dtype="float16"),
    case("mse_column_vs_flat-metric", metrics.mse, [[1.0], [4.0], [7.0]], [1.0, 4.0, 7.0], 0),
    case("mse_f16_square_overflows-metric", metrics.mse, [[300.0, 0, 0, 0]], [[0.0] * 4], 22500, dtype="float16"),
    case("mse_float64_kept-metric", metrics.mse, [[100000001.0]], [[100000000.0]], 1, dtype="float64"),
    case("threshold_exactly_met", metrics.accuracy, [0.5, 0.5], [1, 1], 0),
]
# fmt: on


@pytest.mark.parametrize(("function", "pred", "target", "options", "dtype", "value", "gradient"), VALUES)
def test_value(xp, function, pred, target, options, dtype, value, gradient):
    dtype = dtype if xp.has_half or dtype == "float64" else "float32"
    with xp.wide() if dtype == "float64" else np.errstate():
        pred, target = xp.data(pred, dtype), xp.data(target, dtype)
        assert_close(function(pred, target, **options), value)
        if gradient is not None and xp.differentiates:
            assert_close(xp.gradient(lambda x: function(x, target, **options), pred), gradient)


@pytest.mark.parametrize(
    ("function", "pred", "target", "message"),
    [
        pytest.param(
            losses.mse,
            [[1.0, 2, 3], [4, 5, 6]],
            [[1.0], [4.0]],
            r"\(2, 3\).*\(2, 1\)",
            id="mse_one_target_three_outputs",
        ),
        pytest.param(
            softmax_ce, [[-3.0], [3.0]], [[1.0], [0.0]], "binary_cross_entropy", id="softmax_ce_one_class"
        ),
    ],
)
def test_bad_shape(xp, function, pred, target, message):
    with pytest.raises(ValueError, match=message):
        function(xp.array(pred), xp.array(target))


BAD_VALUES = [
    pytest.param(bce, [[-3.0, 2.5]], [[1.0, 0.0]], "sigmoid_cross_entropy", id="bce_logits_given_as_probs"),
    pytest.param(softmax_ce, [[0.5, 1.0, 3.0]], [3], "Label 3 is outside 0 to 2", id="ce_label_too_big"),
    pytest.param(sigmoid_ce, [[0.5, -0.5, 2.0]], [[0, 255, 1]], r"255.*outside \[0, 1\]", id="bce_label_255"),
    pytest.param(metrics.accuracy, [nan] * 4, [1, 0, 1, 0], "nan", id="accuracy_nan_scores"),
]


@pytest.mark.parametrize(("function", "pred", "target", "message"), BAD_VALUES)
def test_bad_value(xp, function, pred, target, message):
    inputs = xp.array(pred), xp.array(target)
    if xp.raises_on_bad_values:
        with pytest.raises(ValueError, match=message):
            function(*inputs)
    else:
        assert np.isnan(to_numpy(function(*inputs)))
    if xp.compiles:
        assert np.isnan(to_numpy(xp.compile(function)(*inputs)))


def test_ce_softmax_then_probs(autodiff):
    def loss(logits):
        odds = np.e**logits
        return losses.cross_entropy(odds / (odds[:, :1] + odds[:, 1:]), autodiff.array([[1.0, 0.0]]))

    logits = autodiff.array([[0.0, 30.0]])
    assert_close(loss(logits), 30)
    assert_close(autodiff.gradient(loss, logits), [[-1, 1]])


def test_ce_mean_f16_many_rows(xp, monkeypatch):
    monkeypatch.undo()  # tiny blocks would take minutes
    logits = xp.array(np.zeros((70_000, 2)), "float16" if xp.has_half else "float32")
    assert_close(softmax_ce(logits, xp.array(np.zeros(70_000, int))), log(2))


def test_mse_uint8(xp):
    assert_close(losses.mse(xp.array([42, 180], "uint8"), xp.array([10, 200], "uint8")), 712)


def test_cosine_self_above_one(xp):
    vectors = xp.array(list(itertools.product(range(1, 10), repeat=3)), "float32")
    assert to_numpy(losses.cosine_distance(vectors, vectors, reduction="none")).min() == 0


def pooled(loss, xp, pred, target, sizes, **options):
    edges = itertools.pairwise(np.cumsum([0, *sizes]))
    parts = [
        loss(xp.array(pred[a:b]), xp.array(target[a:b]), reduction="totals", **options) for a, b in edges
    ]
    return sum(total for total, _ in parts) / sum(weight for _, weight in parts)


def streamed(metric, xp, pred, target, sizes):
    tracker = metrics.Tracker(metric)
    for a, b in itertools.pairwise(np.cumsum([0, *sizes])):
        tracker.update(xp.array(pred[a:b]), xp.array(target[a:b]))
    return tracker.compute()


def test_ce_accumulated_uneven(xp):
    logits, labels = [[0.0, 4.0]] + [[2.0, 0.0]] * 3, [0] * 4
    assert_close(pooled(softmax_ce, xp, logits, labels, [1, 3]), 1.0997334902616818)
    if xp.differentiates:
        for rows, slope in [(slice(0, 1), 0.2455034475094771), (slice(1, 4), 0.02980073050552939)]:
            part = xp.array(logits[rows])
            gradient = xp.gradient(lambda x, rows=rows: softmax_ce(x, labels[rows], normalizer=4), part)
            assert_close(gradient, [[-slope, slope]] * len(labels[rows]))


def test_evaluate_short_last_batch(xp):
    assert_close(streamed(metrics.MeanLoss("mse"), xp, [[0.0]] * 3, [[1.0], [1.0], [4.0]], [2, 1]), 6)


def test_mse_metric_rank1_uneven_batches(xp):
    assert_close(streamed(metrics.MSE(), xp, [0.0] * 3, [1.0, 1.0, 4.0], [2, 1]), 6)


def test_evaluate_masked_batch_size(xp):
    logits, labels = [[[0.0, 4.0]] * 3, [[2.0, 0.0]] * 3], [[0, -1, -1], [0, 0, 0]]
    for sizes in ([2], [1, 1]):
        assert_close(
            streamed(metrics.MeanLoss(softmax_ce, ignore_index=-1), xp, logits, labels, sizes),
            1.0997334902616818,
        )


def test_accuracy_logits_split_batches(xp):
    assert_close(
        streamed(metrics.Accuracy(from_logits=True), xp, [0.25, 0.375, -2, 3], [1, 1, 0, 1], [2, 2]), 1
    )


@pytest.mark.parametrize("bins", [None, 4096])
def test_auroc_logits_split_batches(xp, bins):
    assert_close(
        streamed(metrics.RocAuc(bins=bins), xp, [0.25, 0.375, -0.25, -0.125], [1, 1, 0, 0], [2, 2]), 1
    )


def test_accuracy_sampler_padding(xp):
    metric, pred = metrics.Accuracy(), np.array([0, 0, 1, 1, 1])
    total = metric.init(like=xp.array(pred))
    for rank in range(4):
        slots = np.arange(rank, 8, 4)
        batch = xp.array(pred[slots % 5]), xp.array([1, 1])
        total = metric.merge(total, metric.update(metric.init(), *batch, mask=slots < 5))
    assert_close(metric.compute(total), 0.6)


def updaters(xp, metric):
    return [metric.update, *([xp.compile(metric.update)] if xp.compiles else [])]


def test_count_past_2pow24(xp, monkeypatch):
    monkeypatch.undo()  # tiny blocks would take long
    metric, many, one = metrics.ConfusionMatrix(), xp.array(np.ones(2**20, "int8")), xp.array([1], "int8")
    for update in updaters(xp, metric):
        state = metric.init(like=one)
        for batch in [many] * 16 + [one] * 100:
            state = update(state, batch, batch)
        assert to_numpy(metric.compute(state))[1, 1] == 16777316


def test_count_past_2pow31(xp):
    metric, hits = metrics.ConfusionMatrix(num_classes=2), xp.array([1, 1, 1, 1])
    words = {"high": xp.array([[0, 0], [0, 2.0**31]]), "low": xp.array([[0, 0], [0, -2.0]])}
    preset = {"matrix(num_classes=2)": words}
    for update in updaters(xp, metric):
        assert to_numpy(metric.compute(update(preset, hits, hits)))[1, 1] == 2147483650


def test_weighted_mean_stalls(xp):
    metric, zero, one = metrics.Mean(), xp.array([0.0]), xp.array([1.0])
    for update in updaters(xp, metric):
        state = update(metric.init(like=one), zero, weight=xp.array([2.0**24]))
        for _ in range(200):
            state = update(state, one, weight=one)
        held = metric.to_arrays(state)
        assert float(held["values().high"][1]) + float(held["values().low"][1]) == 16777416
        assert_close(metric.compute(state), 200 / 16777416)


def test_mcc_large(xp):
    pred, target = (xp.array(np.repeat(x, [60000, 60000, 4000, 6000])) for x in ([1, 0, 1, 0], [1, 0, 0, 1]))
    assert_close(metrics.mcc(pred, target), 0.8465909090909091)
    if xp.compiles:
        assert_close(xp.compile(metrics.mcc)(pred, target), 0.8465909090909091)


def test_ctc_confident(xp):
    loss = float(losses.ctc(xp.array([[0.0, 18.0], [0.0, 18.0]]), [1]))
    assert loss >= 0
    assert abs(loss - 2.319522759591e-16) <= 1e-7
