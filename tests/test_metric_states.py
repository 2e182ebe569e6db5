"""States: sharing, saving, merging, and what is refused."""

import dataclasses
import io
import pickle
from functools import partial

import numpy as np
import pytest
import sklearn.metrics as sk
import torch

from conformance.catalog import ONE_OF_EACH
from conformance.frameworks import Jax, Torch, assert_close, leaves, to_numpy
from conformance.metric_catalog import TASKS, assert_all_match, collection, pick, rows_of, seeded
from lossmith import custom, losses, metrics


def test_a_collection_shares_states_by_configuration(xp):
    def make():
        inner = metrics.Collection({"strict": metrics.Recall(threshold=0.8), "auc": metrics.RocAuc()})
        same = {"f1": metrics.F1(), "mcc": metrics.MCC(), "ap": metrics.AveragePrecision()}
        return metrics.Collection(
            {**same, "inner": inner, "rmse": metrics.RMSE(), "mse": metrics.MeanLoss("mse")}
        )

    both = make()
    assert (both, hash(both)) == (make(), hash(make())) == (pickle.loads(pickle.dumps(both)), hash(both))
    with pytest.raises(dataclasses.FrozenInstanceError):
        metrics.F1().treshold = 0.3
    with pytest.raises(dataclasses.FrozenInstanceError):
        both.members = ()
    empty = both.init(like=xp.array([0.0]))
    state = both.update(empty, xp.array([0.6, 0.9]), [1, 1])
    assert set(state) == {"counts()", "counts(threshold=0.8)", "scores()", "mse()"}
    assert not to_numpy(empty["counts()"]["high"]).any()
    result = both.compute(state)
    assert list(result) == ["f1", "mcc", "ap", "inner", "rmse", "mse"]
    assert (float(result["f1"]), float(result["inner"]["strict"])) == (1, 0.5)


@pytest.mark.parametrize("task", TASKS)
@pytest.mark.parametrize("source", [Torch, Jax], ids=["from torch", "from jax"])
def test_a_saved_state_resumes_in_another_framework(xp, source, task, tmp_path):
    rows, data = rows_of(task, lambda row: row.fixed[-1:] != (("average", "micro"),)), seeded(task, 90, 1)
    first, second = metrics.Tracker(collection(rows)), metrics.Tracker(collection(rows))
    first.update(*[x if x is None else source(xp.device).array(x[:50]) for x in data])
    first.save(tmp_path / "state")
    with np.load(tmp_path / "state", allow_pickle=False) as stored:
        assert stored["format_version"] == 1
        assert all(stored[name].dtype.kind in "bif" for name in stored)
    rest = [x if x is None else xp.array(pick(x, slice(50, None))) for x in data]
    second.load(tmp_path / "state", like=rest[0])
    assert all(map(xp.owns, leaves(second.compute())))
    second.update(*rest)
    assert_all_match(second.compute(), rows, *data)


def test_format_1_stays_readable(xp):
    """Written by hand from the format in docs/metric-states.md. The data are 0.25, 0.75, 0.75 for 0, 1, 0."""
    histogram = np.zeros((1, 8, 2))
    histogram[0, 3], histogram[0, 4] = [1, 0], [1, 1]  # (2^-9, 1/2] and (1/2, 1 - 2^-9]
    sums = {
        "counts(threshold=0.3)": [[[1, 1], [0, 1]]],
        "histogram(bins=8)": histogram,
        "mse()": [0.6875, 3],
        "calibration(bins=2)": [[1, 2], [0.25, 1.5], [0, 1]],
        "moments(of_error=True)": np.array([[3, 3, 0.25, 1 / 3, 0.5, 2 / 3, -0.5]]).T,
    }
    arrays = {"format_version": 1, "scores().like": np.zeros(0), "scores().pred": [[0.25], [0.75], [0.75]]}
    arrays["scores().target"] = [[False], [True], [False]]
    for key, x in sums.items():
        arrays |= {f"{key}.high": np.array(x, float), f"{key}.low": np.zeros(np.shape(x))}
    expected = {
        metrics.Precision(threshold=0.3): 0.5,
        metrics.RocAuc(): 0.75,
        metrics.RocAuc(bins=8): 0.75,
        metrics.MSE(): 0.6875 / 3,
        metrics.CalibrationError(bins=2): 0.25,
        metrics.R2(): sk.r2_score([0, 1, 0], [0.25, 0.75, 0.75]),
    }
    everything = metrics.Collection({repr(metric): metric for metric in expected})
    state = everything.from_arrays(arrays, like=xp.array([0.0]))
    state = everything.update(state, xp.array([0.25, 0.75, 0.75]), [0, 1, 0])
    for metric, value in expected.items():
        assert_close(metric.compute(state), value)


def test_float64_survives_a_framework_without_it(xp):
    both = metrics.Collection({"counts": metrics.ConfusionMatrix(from_logits=True), "auc": metrics.RocAuc()})
    state = both.update(both.init(), np.array([1, 1 + 1e-12]), [0, 1], weight=[2.0**30, 2.0**30 + 1])
    result = both.compute(both.update(state, xp.array([2.0]), [1]))
    assert to_numpy(result["counts"]).tolist() == [[0, 2**30], [0, 2**30 + 2]]
    assert float(result["auc"]) == 1


OTHERS = [
    (metrics.F1(), metrics.F1(threshold=0.3)),
    (metrics.F1(), metrics.F1(from_logits=True)),
    (metrics.MCC(num_classes=3), metrics.MCC(num_labels=3)),
    (metrics.MCC(num_classes=3), metrics.MCC(num_classes=3, ignore_index=0)),
    (metrics.TopKAccuracy(k=2), metrics.TopKAccuracy(k=3)),
    (metrics.RocAuc(), metrics.RocAuc(bins=64)),
    (metrics.RocAuc(), metrics.Spearman()),
    (metrics.MSE(), metrics.MAE()),
    (metrics.R2(), metrics.Pearson()),
    (metrics.LogLoss(), metrics.Perplexity(from_logits=False)),
    (metrics.MeanLoss("huber"), metrics.MeanLoss("huber", delta=2)),
    (
        metrics.MeanLoss("cross_entropy", class_weight=[1, 2]),
        metrics.MeanLoss("cross_entropy", class_weight=[1, 3]),
    ),
    (metrics.Collection({"a": metrics.F1(), "b": metrics.MSE()}), metrics.MAE()),
]


@pytest.mark.parametrize(("metric", "other"), OTHERS)
def test_another_configuration_is_refused(metric, other):
    tracker, state, file = metrics.Tracker(metric), other.init(), io.BytesIO()
    other.save(state, file)
    for attempt in [
        partial(metric.merge, metric.init(), state),
        partial(metric.update, state, [1.0], [1.0]),
        partial(metric.compute, state),
        partial(tracker.merge, metrics.Tracker(other)),
        partial(tracker.load, io.BytesIO(file.getvalue())),
    ]:
        with pytest.raises(ValueError, match="another configuration"):
            attempt()


def test_one_configuration_however_it_is_written():
    for metric, same in [
        (metrics.F1(threshold=0.25), metrics.MCC(threshold=np.float32(0.25))),
        (metrics.MCC(num_classes=3), metrics.MCC(num_classes=np.int64(3), axis=-1)),
        (metrics.MeanLoss("huber"), metrics.MeanLoss(losses.huber, delta=1)),
        (metrics.MeanLoss("huber", delta=2), metrics.MeanLoss(losses.get("huber", delta=2.0))),
        (
            metrics.MeanLoss("cross_entropy", class_weight=[0.1, 2]),
            metrics.MeanLoss("cross_entropy", class_weight=torch.tensor([0.1, 2])),
        ),
    ]:
        assert metric.init().keys() == same.init().keys()


def test_another_configuration_is_refused_in_a_graph(traced):
    state = metrics.F1(threshold=0.3).init(like=traced.array([0.0]))
    with pytest.raises(Exception, match="another configuration"):
        traced.compile(metrics.F1().merge)(state, state)


def test_damaged_files_are_refused_and_lose_nothing(tmp_path):
    tracker, path = (
        metrics.Tracker(metrics.Collection({"auc": metrics.RocAuc(), "f1": metrics.F1()})),
        tmp_path / "s.npz",
    )
    tracker.update([0.1, 0.9], [0, 1])
    tracker.save(path)
    whole, arrays = path.read_bytes(), tracker.metric.to_arrays(tracker.state)
    for content in (b"", b"text", whole[:-30], pickle.dumps(arrays)):
        path.write_bytes(content)
        with pytest.raises(ValueError, match="no saved state"):
            tracker.load(path)
    for change, message in [
        ({"format_version": 2}, "version 2"),
        ({"counts().low": np.zeros(3)}, "shape"),
        ({"scores().target": np.zeros((5, 1))}, "damaged"),
        ({"scores().pred": np.array([{}])}, "no saved state"),
    ]:
        np.savez(path, **arrays | change)
        with pytest.raises(ValueError, match=message):
            tracker.load(path)
    assert tracker.compute() == {"auc": 1, "f1": 1}
    assert list(tmp_path.iterdir()) == [path]


def test_a_refused_batch_leaves_a_tracker_as_it_was(xp):
    tracker = metrics.Tracker(
        metrics.Collection({"auc": metrics.RocAuc(), "mae": metrics.MAE(), "f1": metrics.F1()})
    )
    tracker.update(xp.array([1.0, 0.0]), xp.array([1, 0]))
    refused = [([0.0, 1.0], [1])] + [
        ([2.0, 3.0], [1, 0])
    ] * xp.raises_on_bad_values  # only the last member objects
    for batch in refused:
        with pytest.raises(ValueError, match=r"shape|outside"):
            tracker.update(*map(xp.array, batch))
    assert [float(x) for x in tracker.compute().values()] == [1, 0, 1]
    tracker.reset()
    tracker.update(xp.array([0.0]), xp.array([1]))
    assert float(tracker.compute()["mae"]) == 1


def test_a_numpy_state_enters_a_compiled_update(traced):
    metric, labels = metrics.Accuracy(), traced.array([1, 0])
    assert float(metric.compute(traced.compile(metric.update)(metric.init(), labels, labels))) == 1


def test_a_growing_state_is_refused_in_a_jax_graph(device):
    metric, labels = metrics.RocAuc(), Jax(device).array([1, 0])
    with pytest.raises(TypeError, match="bins="):
        Jax(device).compile(metric.update)(metric.init(), labels, labels)


def test_a_long_stream_copies_each_sample_a_bounded_number_of_times(monkeypatch):
    monkeypatch.setattr("lossmith.metrics._samples._SMALL_CHUNK", 100)
    (pred, target), tracker = seeded("binary", 4000), metrics.Tracker(metrics.RocAuc())
    for start in range(0, 4000, 2):
        tracker.update(
            pred[start : start + 2], target[start : start + 2], weight=[1, 1] if start % 100 == 0 else None
        )
    lengths = [len(chunk["pred"]) for chunk in tracker.state["scores()"]["chunks"]]
    assert max(lengths) < 200
    assert len(lengths) < 4000 / 100 + 32
    assert_close(tracker.compute(), sk.roc_auc_score(target, pred))


def test_moments_keep_a_small_spread_on_a_large_offset(traced):
    rng = np.random.default_rng(0)
    target = (1e5 + rng.standard_normal(6000) + np.linspace(0, 2, 6000)).astype(np.float32)
    pred = (target + rng.standard_normal(6000)).astype(np.float32)
    both = metrics.Collection({"r2": metrics.R2(), "pearson": metrics.Pearson()})
    state, update = both.init(like=traced.array(pred)), traced.compile(both.update)
    for start in range(0, 6000, 20):
        state = update(
            state, traced.array(pred[start : start + 20]), traced.array(target[start : start + 20])
        )
    assert_close(both.compute(state)["r2"], sk.r2_score(target.astype(float), pred.astype(float)))
    assert_close(both.compute(state)["pearson"], np.corrcoef(pred, target)[0, 1])


def test_a_constant_has_exactly_no_spread(xp):
    tracker = metrics.Tracker(
        metrics.Collection({"r2": metrics.R2(), "pearson": metrics.Pearson(), "rho": metrics.Spearman()})
    )
    for size in (3, 7, 1):
        tracker.update(
            xp.array(np.arange(size) / 3), xp.array(np.full(size, 0.1)), weight=np.linspace(0.3, 1, size)
        )
    np.testing.assert_array_equal([float(x) for x in tracker.compute().values()], [0, np.nan, np.nan])


def test_an_infinite_value_gives_an_infinite_mean(xp):
    tracker = metrics.Tracker(metrics.Mean())
    for value in (1.0, np.inf, 2.0):
        tracker.update(xp.array([value]))
    assert float(tracker.compute()) == np.inf


def test_a_sum_of_counts_is_exact(xp):
    tracker = metrics.Tracker(metrics.Sum())
    for count in (2**30, 2**30, 1):
        tracker.update(xp.array([count]))
    assert float(tracker.compute()) == 2**31 + 1


def test_a_second_array_is_not_taken_for_a_weight():
    with pytest.raises(TypeError, match="weight="):
        metrics.Tracker(metrics.Mean()).update([1.0], [32])


@pytest.mark.parametrize("row", [row for row in ONE_OF_EACH if row.counts is None], ids=str)
def test_any_loss_as_an_epoch_mean(row):
    (pred, target), options = row.inputs((9, 3, 5)), row.options(5)
    weight, mask = np.linspace(0.5, 2, 9), np.arange(9) != 1
    direct = row.adapt is None
    tracker = metrics.Tracker(
        metrics.MeanLoss(row.function if direct else lambda *x, **more: row(*x, **more), **options)
    )
    for part in (slice(2), slice(2, None)):
        tracker.update(pred[part], target[part], weight=weight[part], mask=mask[part])
    assert_close(tracker.compute(), row(pred, target, weight=weight, mask=mask, **options), "float64")


def test_a_loss_of_three_inputs_takes_the_others_by_name(xp):
    mean, target, variance = [0.0, 1.0], [1.0, 3.0], [1.0, 2.0]
    result = metrics.MeanLoss("gaussian_nll")(
        xp.array(mean), {"target": xp.array(target), "variance": variance}
    )
    assert_close(result, losses.gaussian_nll(mean, target, variance=variance))


def test_two_losses_of_one_name_never_share_a_state():
    def power(n):
        return lambda x, y, **options: custom.elementwise(x, y, **options).reduce(
            lambda xp, x, y: (x - y) ** n
        )

    with pytest.raises(ValueError, match="name="):
        metrics.Collection({n: metrics.MeanLoss(power(n)) for n in (2, 4)})
    assert metrics.Collection({n: metrics.MeanLoss(power(n), name=f"p{n}") for n in (2, 4)})(
        [2.0], [0.0]
    ) == {2: 4, 4: 16}


@pytest.mark.parametrize("values", [[9000001, 9000002, -7], [2**31 - 1] * 3000 + [1], [-(2**31), 1, 5]])
def test_a_compiled_sum_of_integers_is_exact(traced, values):
    metric, mask = metrics.Sum(), np.arange(len(values)) != 2
    state = traced.compile(metric.update)(
        metric.init(), traced.array(values, "int32"), mask=traced.array(mask)
    )
    assert float(metric.compute(state)) == sum(values) - values[2]


def test_large_integers_are_subtracted_before_they_are_rounded(xp):
    if xp.device == "cpu" or not isinstance(xp, Jax):  # which has no float64 there
        assert float(metrics.mae(xp.array([1_700_000_050]), xp.array([1_700_000_000]))) == 50


def test_a_weight_of_zero_cancels_an_infinite_loss(xp):
    assert_close(metrics.perplexity(xp.array([[0, -np.inf], [0, 0]]), [1, 0], weight=[0, 1]), 2)
    assert_close(metrics.mae(xp.array([np.inf, 1, 7]), [0, 0, 0], weight=[0, 1, 1], mask=[[1], [1], [0]]), 1)


def test_a_spread_that_underflows_is_no_perfect_fit():
    pred, target, metric = [1e-25, 2e-25, 3e-25], [1e-25, 3e-25, 2e-25], metrics.R2()
    assert np.isnan(metric(np.float32(pred), np.float32(target)))
    assert metric.compute(metric.update(metric.init(), pred, target)) == pytest.approx(0)


def test_merging_many_small_states_joins_their_chunks():
    tracker, metric = metrics.Tracker(metrics.RocAuc()), metrics.RocAuc()
    for _ in range(100):
        tracker.merge(metric.update(metric.init(), [0.2, 0.9], [0, 1]))
    assert len(tracker.state["scores()"]["chunks"]) < 32
    assert len(metric.to_arrays(tracker.state)["scores().pred"]) == 200


@pytest.mark.parametrize("function", [metrics.roc_auc, metrics.spearman, metrics.mcc])
def test_jax_vmap_of_one_side(device, function):
    import jax

    pred, targets = Jax(device).array([0.9, 0.1]), Jax(device).array([[1, 0], [0, 1]])
    assert_close(jax.vmap(function, (None, 0))(pred, targets), [1, 0 if function is metrics.roc_auc else -1])
