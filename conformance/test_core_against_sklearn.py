"""The metrics, on every backend, against scikit-learn and SciPy."""

import functools
import warnings

import numpy as np
import pytest
import sklearn.metrics as sk

from conformance.frameworks import Torch, dtype_name, leaves
from conformance.metric_catalog import (
    METRICS,
    TASKS,
    assert_all_match,
    assert_same,
    collection,
    one_of_each,
    real,
    seeded,
    weights_and_mask,
)
from lossmith import metrics


@functools.cache
def trials(row):
    """Real data and seeded data, with and without weights and masks."""
    found = []
    for data, dtype, extras in [
        (real(row.task), "float32", []),
        (real(row.task), "float64", ["weight", "mask"]),
        (seeded(row.task, 200, 1), "float32", ["mask"]),
        (seeded(row.task, 200, 2), "float32", ["weight"]),
        (seeded(row.task, 200, 3), "float64", []),
    ]:
        given = dict(zip(["weight", "mask"], weights_and_mask(len(data[0])), strict=True))
        options = {name: given[name] for name in extras}
        found.append((data, dtype, options, row.expected(*data, **options)))
    return found


@pytest.mark.parametrize("row", METRICS, ids=str)
def test_values(xp, row):
    for data, dtype, options, expected in trials(row):
        with xp.wide(dtype == "float64"):
            inputs = [x if x is None else xp.data(x, dtype) for x in data]
            result = row(*inputs, **{name: xp.data(x, dtype) for name, x in options.items()})
            assert all(map(xp.owns, leaves(result)))
            if row.function not in (metrics.confusion_matrix, metrics.sum):
                assert {dtype_name(x) for x in leaves(result)} == {dtype}
            assert_same(result, expected, dtype)


@pytest.mark.parametrize("task", TASKS)
def test_compiled(traced, task):
    """In a graph a framework does all the work itself, which on the CPU it otherwise leaves to NumPy."""
    rows = [row for row in one_of_each(task) if not row.is_curve]
    data = (*seeded(task, 200, 1), *weights_and_mask(200))
    everything = collection(rows)
    compile = (
        functools.partial(traced.compile, backend="eager") if isinstance(traced, Torch) else traced.compile
    )
    scores = compile(lambda pred, target, weight, mask: everything(pred, target, weight=weight, mask=mask))
    assert_all_match(scores(*[x if x is None else traced.array(x) for x in data]), rows, *data)


@pytest.mark.parametrize("seed", range(40))
def test_small_and_lopsided_samples(seed):
    """Few samples leave classes out, and sides constant."""
    rng = np.random.default_rng(seed)
    samples, classes = rng.integers(2, 9), rng.integers(2, 6)
    pred, target = rng.choice(classes, (2, samples), p=rng.dirichlet(np.ones(classes) / 2))
    weight = rng.integers(1, 4, samples) if seed % 2 else None
    with warnings.catch_warnings(action="ignore"):  # scikit-learn remarks on each such case
        expected = {
            metrics.balanced_accuracy: sk.balanced_accuracy_score(target, pred, sample_weight=weight),
            metrics.mcc: sk.matthews_corrcoef(target, pred, sample_weight=weight),
            metrics.cohen_kappa: sk.cohen_kappa_score(target, pred, sample_weight=weight),
            functools.partial(metrics.cohen_kappa, weighting="linear"): sk.cohen_kappa_score(
                target, pred, sample_weight=weight, weights="linear", labels=range(classes)
            ),
            metrics.mean_iou: sk.jaccard_score(target, pred, sample_weight=weight, average="macro"),
            functools.partial(metrics.f1, average="weighted"): sk.f1_score(
                target, pred, sample_weight=weight, average="weighted"
            ),
        }
    for function, value in expected.items():
        assert function(pred, target, num_classes=classes, weight=weight) == pytest.approx(
            value, abs=1e-6, nan_ok=True
        )
    assert metrics.r2(pred, target, weight=weight) == pytest.approx(
        sk.r2_score(target, pred, sample_weight=weight), abs=1e-5
    )


@pytest.mark.parametrize("task", ["binary", "multiclass", "multilabel"])
def test_the_report(xp, task):
    (pred, target), (weight, _) = real(task), weights_and_mask(len(real(task)[0]))
    options = {"binary": {}, "multiclass": {"num_classes": 4}, "multilabel": {"num_labels": 4}}[task]
    report = metrics.classification_report(xp.array(pred), xp.array(target), weight=weight, **options)
    chosen = pred.argmax(-1) if task == "multiclass" else pred > 0.5
    expected = sk.classification_report(
        target, chosen, sample_weight=weight, output_dict=True, zero_division=0
    )
    rows = {str(name): row for name, row in report.classes.items()} | {
        f"{name} avg": row for name, row in report.averages.items()
    }
    assert expected.keys() - rows.keys() <= {"accuracy", "samples avg"}
    for name in expected.keys() & rows.keys():
        assert rows[name] == pytest.approx(tuple(expected[name].values()))
    assert report.accuracy == pytest.approx(
        expected.get(
            "accuracy", np.average((chosen == target).reshape(len(pred), -1).mean(1), weights=weight)
        )
    )
