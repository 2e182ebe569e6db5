"""What holds for every metric of the catalog."""

import math

import jax
import numpy as np
import pandas as pd
import pytest
import torch

from conformance.frameworks import Jax, TensorFlow, Torch, leaves, to_numpy
from conformance.metric_catalog import (
    METRICS,
    TASKS,
    assert_all_match,
    assert_same,
    collection,
    one_of_each,
    pick,
    rows_of,
    seeded,
    weights_and_mask,
)
from lossmith import metrics

every_task = pytest.mark.parametrize("task", TASKS)


def arrays(xp, *data):
    return [x if x is None else xp.array(x) for x in data]


def test_the_catalog_lists_every_metric():
    others = {"bootstrap", "classification_report"}
    assert {row.function.__name__ for row in METRICS} == set(filter(str.islower, metrics.__all__)) - others


@every_task
@pytest.mark.parametrize("weighted", [False, True])
def test_splitting_shuffling_padding_and_merge_order_change_nothing(xp, task, weighted):
    rows, (pred, target), rng = rows_of(task), seeded(task, 90, weighted), np.random.default_rng(0)
    everything, weight = collection(rows), weights_and_mask(90)[0] if weighted else None
    shards = [everything.init(like=xp.array(pred)), everything.init(), everything.init(), everything.init()]
    for turn, batch in enumerate(np.split(rng.permutation(90), [1, 1, 30, 61])):
        padded, mask = np.append(batch, [0, 0]), np.arange(len(batch) + 2) < len(batch)
        data = [pick(x, padded if turn % 2 else batch) for x in (pred, target, weight)]
        for x in data if turn % 2 else []:
            if x is not None:
                x[~mask] = math.nan if x.dtype.kind == "f" else -7
        *inputs, given = arrays(xp, *data)
        shards[turn % 3] = everything.update(
            shards[turn % 3], *inputs, weight=given, mask=mask if turn % 2 else None
        )
    a, b, c, empty = shards
    merge = everything.merge
    one, other = [
        everything.compute(s)
        for s in (merge(merge(merge(a, b), c), empty), merge(merge(empty, c), merge(b, a)))
    ]
    assert_all_match(one, rows, pred, target, weight)
    assert_same(list(other.values()), list(one.values()))


@every_task
def test_sequences_and_images_score_as_their_rows(xp, task):
    rows, (pred, target), (weight, mask) = one_of_each(task), seeded(task, 120), weights_and_mask(120)
    weight = np.repeat(weight[:6], 20)  # one an image
    for row in rows:
        on_axis_1 = pred.ndim == 2 and hasattr(row.metric, "axis")
        options = (
            {"axis": 1} if on_axis_1 else {"num_outputs": 1} if hasattr(row.metric, "num_outputs") else {}
        )

        def images(x, on_axis_1=on_axis_1):
            x = x.reshape(6, 4, 5, *x.shape[1:])
            return np.moveaxis(x, -1, 1) if on_axis_1 and x.ndim == 4 else x

        kept = images(mask[:, None] if task == "multilabel" else mask)
        metric = row.stream(**options | row.options)
        result = metric(
            *arrays(xp, images(pred), None if target is None else images(target)),
            weight=weight[::20],
            mask=kept,
        )
        assert_same(result, row.expected(pred, target, weight, mask))


_UNDEFINED = (
    "roc_",
    "average_",
    "_at_",
    "best_",
    "kappa",
    "r2",
    "explained",
    "pearson",
    "spearman",
    "concordance",
)


@every_task
def test_no_data_gives_zero_or_nan(xp, task):
    rows, (pred, target) = [row for row in rows_of(task) if "curve" not in str(row)], seeded(task, 3)
    everything = collection(rows)
    for results in [
        everything(*arrays(xp, pred[:0], pick(target, slice(0)))),
        everything(*arrays(xp, pred, target), mask=[0, 0, 0]),
        everything.compute(everything.init(like=xp.array(pred))),
    ]:
        for name, result in results.items():
            undefined = any(part in name for part in _UNDEFINED) and not (
                name.startswith("cohen") and name.endswith("macro")
            )
            wanted = math.nan if undefined else 1 if name.startswith("perplexity") else 0
            for x in leaves(result):
                np.testing.assert_array_equal(to_numpy(x), wanted, name)


@every_task
@pytest.mark.parametrize("fault", ["pred", "target", "weight"])
def test_bad_values_are_loud(xp, task, fault):
    data = dict(zip(["pred", "target", "weight"], [*seeded(task, 9), np.ones(9)], strict=True))
    if data[fault] is None:
        return
    data[fault].flat[0] = math.nan if fault != "weight" and data[fault].dtype.kind == "f" else -1
    pred, target, weight = arrays(xp, *data.values())
    for row in one_of_each(task):
        if xp.raises_on_bad_values or (isinstance(xp, Jax) and not row.metric.fixed_size):  # read on the host
            with pytest.raises(ValueError, match=r"(?i)nan|-1"):
                row(pred, target, weight=weight)
        else:
            assert all(np.isnan(to_numpy(x)).all() for x in leaves(row(pred, target, weight=weight))), row


@every_task
def test_bad_values_give_nan_where_they_cannot_be_read(device, monkeypatch, task):
    monkeypatch.setattr("lossmith._backends.torch.Torch.is_readable", lambda *_: False)
    everything, (pred, target) = collection(one_of_each(task)), seeded(task, 9)
    good = arrays(Torch(device), pred, target)
    for bad, weight in [([good[0] * math.nan, good[1]], None), (good, [-1] + [1] * 8)]:
        state = everything.update(everything.update(everything.init(), *bad, weight=weight), *good)
        for name, result in everything.compute(state).items():
            assert all(x.isnan().all() for x in leaves(result)), name


FORMS = {
    "lists": lambda x: x.tolist(),
    "pandas": lambda x: (pd.Series if x.ndim == 1 else pd.DataFrame)(x, index=np.arange(len(x))[::-1]),
    "nullable pandas": lambda x: (pd.Series if x.ndim == 1 else pd.DataFrame)(x).convert_dtypes(),
    "small integers": lambda x: x.astype(np.uint8) if x.dtype.kind == "i" else x.astype(np.float16),
    "booleans": lambda x: x.astype(bool) if x.dtype.kind == "i" and x.max() == 1 else x,
    "columns": lambda x: x[:, None] if x.ndim == 1 else np.asfortranarray(x),
}


@every_task
@pytest.mark.parametrize("form", FORMS)
def test_input_as_people_bring_it(task, form):
    rows, data = one_of_each(task), seeded(task, 60, 1)
    given = [x if x is None else FORMS[form](x) for x in data]
    assert_all_match({str(row): row(*given) for row in rows}, rows, *data)


def fixed_size(task):
    """One metric for each kind of state that works in a graph."""
    chosen = [row.metric for row in rows_of(task) if row.metric.fixed_size]
    chosen += [row.stream(**row.options, bins=64) for row in rows_of(task) if row.function is metrics.roc_auc]
    return metrics.Collection({next(iter(metric.init())): metric for metric in chosen})


def step_and_inputs(xp, task):
    everything = fixed_size(task)

    def step(state, pred, target, weight, mask):
        state = everything.update(state, pred, target, weight=weight, mask=mask)
        return state, everything.compute(state)

    def batch(samples):
        return arrays(xp, *seeded(task, samples, samples), *weights_and_mask(samples))

    return step, everything.init(like=batch(1)[0]), batch


def assert_streams_alike(step, transformed, state, batches):
    other = state
    for batch in batches:
        (state, expected), (other, results) = step(state, *batch), transformed(other, *batch)
        assert_same([results[name] for name in expected], list(expected.values()))


@every_task
def test_torch_fullgraph_with_dynamic_shapes(device, task):
    step, state, batch = step_and_inputs(Torch(device), task)
    torch.compiler.reset()
    compiled = torch.compile(step, fullgraph=True, dynamic=True, backend="eager")
    assert_streams_alike(step, compiled, state, [batch(20)])
    with torch.compiler.set_stance("fail_on_recompile"):
        assert_streams_alike(step, compiled, state, [batch(31), batch(12)])


def test_torch_inductor_keeps_the_low_word(device):
    metric, one = (
        metrics.Collection({"counts": metrics.ConfusionMatrix(), "r2": metrics.R2()}),
        Torch(device).array([1.0]),
    )
    state = metric.update(metric.init(like=one), one, one, weight=[2.0**24])
    after = Torch(device).compile(metric.update, backend="inductor")(state, one, one)
    assert metric.compute(after)["counts"][1, 1] == 2**24 + 1


@pytest.mark.tensorflow
@every_task
def test_tensorflow_unknown_dimensions(device, task):
    import tensorflow as tf

    step, state, batch = step_and_inputs(TensorFlow(device), task)
    specs = [tf.TensorSpec([None] * x.ndim, x.dtype) for x in batch(1) if x is not None]
    if task == "several outputs":
        specs[:2] = [tf.TensorSpec([None, 4])] * 2

    def present(state, *given):
        return step(state, given[0], *([None] if len(given) == 3 else []), *given[1:])

    graph = tf.function(
        present, input_signature=[tf.nest.map_structure(tf.TensorSpec.from_tensor, state), *specs]
    )
    assert_streams_alike(
        step,
        lambda state, *b: graph(state, *[x for x in b if x is not None]),
        state,
        [batch(20), batch(0), batch(31)],
    )


@pytest.mark.parametrize("task", ["multiclass", "several outputs"])
def test_under_jax_scan(device, task):
    step, state, batch = step_and_inputs(Jax(device), task)
    whole = batch(100)
    _, results = jax.lax.scan(
        lambda s, b: step(s, *b), state, [x.reshape(5, 20, *x.shape[1:]) for x in whole]
    )
    for name, expected in step(state, *whole)[1].items():
        assert_same(jax.tree.map(lambda x: np.asarray(x)[-1], results[name]), expected)


@every_task
def test_torch_vmap(device, task):
    rows = [row for row in one_of_each(task) if not row.is_curve]
    sets = [seeded(task, 30, seed) for seed in (0, 1)]
    stacked = [Torch(device).array(np.stack(x)) for x in zip(*sets, strict=True) if x[0] is not None]
    results = torch.vmap(collection(rows).__call__)(*stacked)
    assert_all_match(torch.utils._pytree.tree_map(lambda x: x[1], results), rows, *sets[1])


@every_task
def test_a_state_holds_no_autograd_graph_and_no_view_of_the_inputs(device, task):
    rows, data = rows_of(task), seeded(task, 40)
    everything, (pred, target) = collection(rows), arrays(Torch(device), *data)
    weight = torch.ones(40, dtype=torch.float64, device=device, requires_grad=True)
    state = everything.update(everything.init(like=pred), pred.requires_grad_(), target, weight=weight)
    assert not any(getattr(x, "requires_grad", False) for x in leaves(state))
    for x in (pred, target, weight):
        if x is not None:
            x.detach().zero_()
    assert_all_match(everything.compute(state), rows, *data)
