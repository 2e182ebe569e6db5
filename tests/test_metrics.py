"""The metric protocol, and what holds for every metric of the catalog."""

import dataclasses
import math
from fractions import Fraction

import jax
import numpy as np
import pytest
import sklearn.metrics as sk
import torch

from conformance.catalog import METRICS
from conformance.frameworks import Jax, Torch, assert_close, to_numpy
from lossmith import metrics

every_metric = pytest.mark.parametrize("row", METRICS, ids=str)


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


def test_the_catalog_lists_every_metric():
    assert {row.function.__name__ for row in METRICS} == {name for name in metrics.__all__ if name.islower()}


@every_metric
def test_batching_never_changes_a_result(xp, row):
    metric, (pred, target) = row.stream(**row.options), row.inputs(50)
    order = np.random.default_rng(0).permutation(50)
    shards = [metric.init(like=xp.array(pred)), metric.init()]
    for turn, batch in enumerate(np.split(order, [1, 1, 20, 37])):
        padded, mask = np.concatenate([batch, [0, 0]]).astype(int), np.arange(len(batch) + 2) < len(batch)
        scores, labels = pred[padded], target[padded]
        scores[~mask], labels[~mask] = math.nan, -7
        shards[turn % 2] = metric.update(shards[turn % 2], xp.array(scores), xp.array(labels), mask=mask)
    result = metric.compute(metric.merge(*shards))
    assert_close(result, row.expected(pred, target))
    assert np.array_equal(to_numpy(result), to_numpy(metric(xp.array(pred), xp.array(target))))


@every_metric
def test_no_data_scores_zero(xp, row):
    metric, (pred, target) = row.stream(**row.options), row.inputs(0)
    assert not to_numpy(metric(xp.array(pred), xp.array(target))).any()
    assert not metrics.Tracker(metric).compute().any()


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


def test_a_collection_shares_one_state_and_is_frozen(xp):
    collection, (pred, target) = five(4), METRICS[1].inputs(100)
    assert hash(collection) == hash(five(4))
    assert collection == five(4) != five(5)
    with pytest.raises(dataclasses.FrozenInstanceError):
        collection.extra = 1
    empty = collection.init(like=xp.array(pred))
    state = collection.update(empty, xp.array(pred), xp.array(target))
    assert list(state) == ["accuracy"]
    assert not to_numpy(empty["accuracy"]["high"]).any()
    result = collection.compute(collection.merge(state, state))
    assert list(result) == ["precision", "accuracy", "recall", "f1", "mcc"]
    assert_close(result["f1"], sk.f1_score(target, pred.argmax(-1), average="macro"))
    assert_close(result["mcc"], sk.matthews_corrcoef(target, pred.argmax(-1)))


def test_a_collection_keeps_different_tasks_apart(xp):
    inner = metrics.Collection({"strict": metrics.Recall(threshold=0.8)})
    result = metrics.Collection({"usual": metrics.Recall(), "inner": inner})(xp.array([0.6, 0.9]), [1, 1])
    assert (float(result["usual"]), float(result["inner"]["strict"])) == (1, 0.5)


def test_a_numpy_state_enters_a_compiled_update(traced):
    metric, labels = metrics.Accuracy(), traced.array([1, 0])
    assert float(metric.compute(traced.compile(metric.update)(metric.init(), labels, labels))) == 1


def test_under_scan():
    collection, (pred, target) = five(4), METRICS[1].inputs(100)
    batches = Jax().array(pred.reshape(5, 20, 4)), Jax().array(target.reshape(5, 20))

    def evaluate(metric, batches):
        state, _ = jax.lax.scan(
            lambda s, b: (metric.update(s, *b), None), metric.init(like=batches[0]), batches
        )
        return metric.compute(state)

    result = jax.jit(evaluate, static_argnums=0)(collection, batches)
    assert_close(result["mcc"], sk.matthews_corrcoef(target, pred.argmax(-1)))


def test_a_tracker_survives_a_bad_batch_and_resets(xp):
    tracker = metrics.Tracker(metrics.Accuracy())
    tracker.update(xp.array([1, 0]), xp.array([1, 1]))
    with pytest.raises(ValueError, match="shape"):
        tracker.update(xp.array([1, 0]), xp.array([1]))
    assert float(tracker.compute()) == 0.5
    tracker.reset()
    tracker.update(xp.array([1]), xp.array([1]))
    assert float(tracker.compute()) == 1


def test_a_state_holds_no_autograd_graph(device):
    scores = Torch(device).array([0.2, 0.9]).requires_grad_()
    state = metrics.F1().update(metrics.F1().init(like=scores), scores, [0, 1], weight=scores)
    assert not any(word.requires_grad for word in state.values())


def test_a_stored_state_opens_on_any_backend(xp):
    stored = {"high": np.array([[[2.0**30, 0], [0, 2.0**30 + 1]]]), "low": np.zeros((1, 2, 2))}
    metric, one = metrics.ConfusionMatrix(), xp.array([1])
    state = metric.update(stored, one, one)
    assert to_numpy(metric.compute(state)).tolist() == [[2**30, 0], [0, 2**30 + 2]]
    with pytest.raises(ValueError, match="another metric"):
        metrics.MCC(num_classes=3).update(stored, one, one)


def test_a_state_survives_torch_save(tmp_path):
    collection, labels = five(3), torch.tensor([0, 1, 2])
    torch.save(collection.update(collection.init(like=labels), labels, labels), tmp_path / "state.pt")
    assert collection.compute(torch.load(tmp_path / "state.pt"))["f1"] == 1
