"""On an accelerator a loss or a metric only queues work: the host never waits for it, forward or backward.

With --device cuda, torch reports each wait. Otherwise meta tensors stand in, which have no values to read.
"""

import contextlib
import warnings

import numpy as np
import pytest
import torch

import lossmith.torch
from conformance.catalog import LOSSES
from conformance.frameworks import Torch, leaves
from conformance.metric_catalog import TASKS, collection, rows_of, seeded, weights_and_mask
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
    pred, target = loss.inputs((6, 5))
    options = loss.options(5) | {"weight": np.arange(1.0, 7.0), "mask": np.arange(6) != 1}
    options = {name: accelerator.array(x) if isinstance(x, np.ndarray) else x for name, x in options.items()}
    target = accelerator.array(target)
    assert_only_queues(accelerator, lambda x: loss(x, target, **options), accelerator.array(pred))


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
