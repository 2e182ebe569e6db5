import sys
from pathlib import Path

import pytest
import sklearn.metrics as sk
import torch
import torch.distributed as dist

from conformance.frameworks import assert_close
from conformance.metric_catalog import TASKS, assert_all_match, pick
from lossmith import metrics
from lossmith.torch import WrappedMetric
from tests.many_devices.common import (
    FEATURES,
    GRADIENT,
    KERNEL,
    LABELS,
    MASK,
    SAMPLES,
    WEIGHT,
    loss,
    metric_trial,
)


class Model(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.kernel = torch.nn.Parameter(torch.tensor(KERNEL))
        self.accuracy = WrappedMetric(metrics.Accuracy(num_classes=4))

    def forward(self, features, labels, weight, mask):
        self.accuracy.update(features @ self.kernel, labels)
        total, count = loss(features, self.kernel, labels, weight, mask, reduction="totals")
        dist.all_reduce(count)
        return total / count * dist.get_world_size()  # DistributedDataParallel averages the gradients


def main(rank, folder):
    dist.init_process_group("gloo", (folder / "rendezvous").as_uri(), rank=rank, world_size=2)
    for cut in (13, 0, SAMPLES):
        shard = slice(cut, None) if rank else slice(cut)
        for task in TASKS:
            rows, everything, data = metric_trial(task)
            pred, target, weight, mask = [pick(x, shard) for x in data]
            module = WrappedMetric(everything)
            if len(pred) or rank:  # an empty rank may see an empty batch, or none
                module.update(torch.tensor(pred), target, weight=weight, mask=mask)
            for _ in range(2):
                assert_all_match(module.compute(), rows, *data)

        model = torch.nn.parallel.DistributedDataParallel(Model())
        for _ in range(2):
            model.zero_grad()
            model(*[torch.tensor(x[shard]) for x in (FEATURES, LABELS, WEIGHT, MASK)]).backward()
        assert_close(model.module.kernel.grad, GRADIENT)
        accuracy = sk.accuracy_score(LABELS, (FEATURES @ KERNEL).argmax(1))
        assert_close(model.module.accuracy.compute(), accuracy)

    total = WrappedMetric(metrics.Sum())
    total.update([1 + rank])
    assert WrappedMetric(metrics.Sum(), sync=False)([1 + rank]) == 1 + rank
    own = total.state_dict()
    total.consolidate()
    if rank == 0:
        torch.save(total.state_dict(), folder / "checkpoint")
    dist.barrier()
    for checkpoint in (own, torch.load(folder / "checkpoint")):
        total.load_state_dict(checkpoint)
        assert total.compute() == 3
    with pytest.raises(ValueError, match="another configuration"):
        WrappedMetric(metrics.F1(threshold=0.1 + rank / 2)).compute()
    dist.destroy_process_group()


if __name__ == "__main__":
    main(int(sys.argv[1]), Path(sys.argv[2]))
    print("agree")
