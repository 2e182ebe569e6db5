"""A metric as a torch module, in one process. test_many_devices.py has the ranks."""

import copy
import io

import pytest
import sklearn.metrics as sk
import torch

from conformance.frameworks import assert_close, leaves
from conformance.metric_catalog import real
from lossmith import metrics
from lossmith.torch import WrappedMetric


def model(threshold=0.3):
    both = metrics.Collection({"f1": metrics.F1(threshold=threshold), "auc": metrics.RocAuc()})
    return torch.nn.ModuleDict({"layer": torch.nn.Linear(1, 1), "scores": WrappedMetric(both)})


def assert_scores(scores, pred, target):
    assert_close(scores["f1"], sk.f1_score(target, pred > 0.3))
    assert_close(scores["auc"], sk.roc_auc_score(target, pred))


def test_a_call_scores_its_batch_and_compute_scores_all(device):
    (pred, target), module = real("binary"), model().to(device)["scores"]
    scores = torch.tensor(pred, device=device, requires_grad=True)
    module.update(scores[:100], target[:100])
    assert_scores(module(scores[100:], target[100:]), pred[100:], target[100:])
    with pytest.raises(ValueError, match="shape"):
        module(scores, target[1:])
    assert_scores(module.compute(), pred, target)
    assert all(x.device.type == device and not x.requires_grad for x in module.compute().values())
    module.reset()
    assert module.compute()["auc"].isnan()


def test_a_checkpoint_resumes_and_survives_half_precision(device):
    (pred, target), first, second, file = real("binary"), model(), model().to(device), io.BytesIO()
    with torch.inference_mode():
        first["scores"].update(torch.tensor(pred[:99]).float(), target[:99])
    torch.save(copy.deepcopy(first).to(device).bfloat16().state_dict(), file)
    stored = torch.load(io.BytesIO(file.getvalue()), weights_only=True)
    assert all(map(torch.is_tensor, stored.values()))
    second.load_state_dict(stored)
    second["scores"].update(torch.tensor(pred[99:], device=device), target[99:])
    assert_scores(second["scores"].compute(), pred, target)
    with pytest.raises(RuntimeError, match="another configuration"):
        model(0.4).load_state_dict(stored)
    assert model().load_state_dict({"layer.weight": stored["layer.weight"]}, strict=False).missing_keys == [
        "layer.bias",
        "scores.rank",
    ]


def test_it_follows_the_device(device):
    module = WrappedMetric(metrics.Recall())
    module.update([1, 0], [1, 1])
    assert module.to(device).compute() == torch.tensor(0.5, device=device)
    assert all(x.is_meta for x in leaves(module.to("meta").state))
    assert module.to_empty(device=device).compute() == 0
    assert not list(module.buffers())


def test_inside_a_compiled_step(device):
    (pred, target), module = real("binary"), model().to(device)["scores"]
    torch.compiler.reset()
    step = torch.compile(lambda x, y: module.update(x, y), backend="eager")
    for x, y in zip(*[torch.tensor(z, device=device).split(100) for z in (pred, target)], strict=True):
        step(x, y)
    assert_scores(module.compute(), pred, target)
