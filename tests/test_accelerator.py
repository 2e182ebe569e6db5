"""On an accelerator a loss or a metric only queues work: the host never waits for it, forward or backward.

With --device cuda, torch reports each wait. Otherwise meta tensors stand in, which have no values to read.
array-api-strict's second device and JAX's transfer guard check the other backends.
"""

import contextlib
import warnings

import array_api_strict
import jax
import numpy as np
import pytest
import torch

import lossmith.torch
from conformance.catalog import LOSSES, ONE_OF_EACH
from conformance.frameworks import Jax, Torch, leaves
from conformance.metric_catalog import TASKS, collection, one_of_each, rows_of, seeded, weights_and_mask
from conformance.torch_table import CALLS
from lossmith import losses, metrics, penalties


@pytest.fixture
def accelerator(device):
    return Torch("meta" if device == "cpu" else device)


@contextlib.contextmanager
def never_waiting(xp):
    if xp.device != "cuda":
        yield
        return
    with warnings.catch_warnings(action="ignore"):  # it calls itself a prototype
        torch.cuda.set_sync_debug_mode("error")
    try:
        yield
    finally:
        torch.cuda.set_sync_debug_mode("default")


def assert_only_queues(xp, function, pred):
    pred.requires_grad_()
    with never_waiting(xp):
        function(pred).backward()
    assert xp.owns(pred.grad)


def test_a_wait_is_noticed(accelerator):
    with pytest.raises(RuntimeError, match=r"synchronizing|meta tensors"):
        assert_only_queues(accelerator, lambda x: x * x.item(), accelerator.array(1.0))


# torch's CTC kernel reads the lengths on the host.
@pytest.mark.parametrize("loss", [loss for loss in LOSSES if loss.function is not losses.ctc], ids=str)
def test_the_core(accelerator, loss):
    pred, target, options = _with_options(accelerator.array, loss)
    assert_only_queues(accelerator, lambda x: loss(x, target, **options), pred)


@pytest.mark.parametrize("call", [call for call in CALLS if call.function != "ctc_loss"], ids=str)
@pytest.mark.filterwarnings("ignore:reduction. 'mean' divides")
def test_the_drop_ins(accelerator, call):
    arrays, options = call.make((6, 5), np.random.default_rng(0))
    first, *rest = map(accelerator.array, arrays)
    options = {name: accelerator.array(x) if isinstance(x, np.ndarray) else x for name, x in options.items()}
    function = getattr(lossmith.torch.functional, call.function)
    assert_only_queues(accelerator, lambda x: function(x, *rest, **options), first)


def test_penalties(accelerator):
    assert_only_queues(accelerator, lambda x: penalties.elastic_net([x, 2 * x]), accelerator.array([1.0]))


@pytest.mark.parametrize("task", TASKS)
def test_metrics(accelerator, task):
    """All but the points of a curve, whose number depends on the data."""
    rows = rows_of(task, lambda row: not row.is_curve)
    binned = {str(row): row.stream(**row.options, bins=64) for row in rows if row.function is metrics.roc_auc}
    everything = metrics.Collection({"exact": collection(rows), **binned})
    pred, target, weight, mask = [
        x if x is None else accelerator.array(x) for x in (*seeded(task, 9), *weights_and_mask(9))
    ]
    with never_waiting(accelerator):
        state = everything.update(everything.init(like=pred), pred, target, weight=weight, mask=mask)
        results = everything.compute(everything.update(state, pred, target))
    assert all(map(accelerator.owns, leaves([state, results])))


def _with_options(xp, loss):
    pred, target = loss.inputs((6, 5))
    options = loss.options(5) | {"weight": np.arange(1.0, 7.0), "mask": np.arange(6) != 1}
    return xp(pred), xp(target), {k: xp(x) if isinstance(x, np.ndarray) else x for k, x in options.items()}


def _fixed_size(task):
    return collection([row for row in one_of_each(task) if row.metric.fixed_size])


@pytest.fixture
def elsewhere(monkeypatch):
    """array-api-strict's second device, which refuses to mix with the first, and here also to be read."""
    device = array_api_strict.Device("device1")

    def refuse(*_, **__):
        raise AssertionError("The host read a value.")

    kind = type(array_api_strict.asarray(0))
    monkeypatch.setattr(kind, "__dlpack_device__", lambda _: (2, 0))  # as CUDA's arrays answer
    for reader in ("__bool__", "__float__", "__int__", "__index__", "__dlpack__"):
        monkeypatch.setattr(kind, reader, refuse)
    return lambda x: array_api_strict.asarray(np.float32(x) if x.dtype.kind == "f" else x, device=device)


@pytest.mark.parametrize("loss", ONE_OF_EACH, ids=str)
def test_losses_on_a_strict_device(elsewhere, loss):
    pred, target, options = _with_options(elsewhere, loss)
    assert loss(pred, target, **options).device == pred.device


@pytest.mark.parametrize("task", TASKS)
def test_metrics_on_a_strict_device(elsewhere, task):
    pred, target, weight, mask = [
        x if x is None else elsewhere(x) for x in (*seeded(task, 9), *weights_and_mask(9))
    ]
    metric = _fixed_size(task)
    state = metric.update(metric.init(like=pred), pred, target, weight=weight, mask=mask)
    assert all(x.device == pred.device for x in leaves([state, metric.compute(state)]))


@pytest.fixture
def guarded(device, monkeypatch):
    """JAX's transfer guard. It lets the host read a CPU's arrays, so there those pose as a GPU's, and refuse."""
    xp, kind = Jax(device), type(jax.numpy.zeros(1))

    def refuse(_):
        raise AssertionError("The host read a value.")

    @contextlib.contextmanager
    def guard():
        with monkeypatch.context() as patch, jax.transfer_guard_device_to_host("disallow"):
            patch.setattr("lossmith._backends.jax.Jax.is_readable", lambda *_: False)
            patch.setattr("lossmith._backends.jax.Jax.to_numpy", refuse)
            patch.setattr(kind, "_value", property(refuse))
            yield

    return xp, guard


def test_jax_notices_a_read(guarded):
    xp, guard = guarded
    x = xp.array(1.0)
    with guard(), pytest.raises((AssertionError, jax.errors.JaxRuntimeError)):
        float(x + 1)


@pytest.mark.parametrize("loss", [x for x in ONE_OF_EACH if x.function is not losses.ctc], ids=str)
def test_losses_under_the_jax_guard(guarded, loss):
    xp, guard = guarded
    pred, target, options = _with_options(xp.array, loss)
    with guard():
        assert xp.owns(loss(pred, target, **options))


@pytest.mark.parametrize("task", ["multiclass", "one output"])
def test_metrics_under_the_jax_guard(guarded, task):
    (xp, guard), metric = guarded, _fixed_size(task)
    pred, target = map(xp.array, seeded(task, 9))
    with guard():
        assert all(map(xp.owns, leaves(metric.update(metric.init(like=pred), pred, target))))
