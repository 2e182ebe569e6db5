"""Any metric as a torch module."""

from collections.abc import Callable
from typing import Any, Self

import torch
import torch.distributed as dist
from torch import Tensor, nn

from lossmith.metrics import Metric, Tracker
from lossmith.metrics._protocol import State


class WrappedMetric(nn.Module):
    """A metric or a Collection, with its state. It follows `.to(device)`, and is in the `state_dict`.

    The state is no buffer: DistributedDataParallel would overwrite it with that of rank 0, and `.half()`
    would round it.

    Args:
        sync: whether `compute` merges the ranks of torch.distributed. Then all of them must call it.
        group: the process group; by default all ranks.

    >>> from lossmith import metrics
    >>> recall = WrappedMetric(metrics.Recall())
    >>> recall(torch.tensor([0.9, 0.2]), [1, 1]), recall(torch.tensor([0.8, 0.7]), [1, 1]), recall.compute()
    (tensor(0.5000), tensor(1.), tensor(0.7500))
    """

    def __init__(self, metric: Metric, *, sync: bool = True, group: Any = None) -> None:
        super().__init__()
        Tracker(metric)  # refuses anything else
        self.metric, self.sync, self.group = metric, sync, group
        self._like = torch.empty(0, dtype=torch.float32)
        self.state: State = metric.init(self._like)

    def update(self, pred: Any, target: Any = None, *, weight: Any = None, mask: Any = None) -> None:
        """Add a batch. A call that raises leaves the state as it was."""
        self.state = self.metric.update(self.state, pred, target, weight=weight, mask=mask)

    def forward(self, pred: Any, target: Any = None, *, weight: Any = None, mask: Any = None) -> Any:
        """Add a batch, and return the metric on that batch alone."""
        batch = self.metric.update(self.metric.init(self._like), pred, target, weight=weight, mask=mask)
        value = self.metric.compute(batch)
        # The first decides the device. Where samples are kept, their order may break ties.
        self.state = self.metric.merge(
            *(batch, self.state) if self.metric.fixed_size else (self.state, batch)
        )
        return value

    def compute(self) -> Any:
        """The metric on everything since the last `reset`. It leaves each rank's state as it is."""
        return self.metric.compute(self._merged())

    def reset(self) -> None:
        self.state = self.metric.init(self._like)

    def consolidate(self) -> None:
        """Move the data of all ranks to the first. Call it on each, before the first alone saves a checkpoint."""
        self.state = self._merged()
        if self._rank()[0]:
            self.reset()

    def extra_repr(self) -> str:
        return repr(self.metric)

    def _merged(self) -> State:
        return self.metric.merge_across(self.state, self.group) if self.sync else self.state

    def _rank(self) -> tuple[int, int]:
        """This process's rank, and the number of ranks that it merges with."""
        if self.sync and dist.is_available() and dist.is_initialized():
            return dist.get_rank(self.group), dist.get_world_size(self.group)
        return 0, 1

    def _apply(self, fn: Callable[[Tensor], Tensor], recurse: bool = True) -> Self:
        was, device = self._like.device, fn(self._like).device
        if device != was:
            like = torch.empty(0, dtype=torch.float32, device=device)
            had_values = was.type != "meta"
            self.state = (
                self.metric.from_arrays(self.metric.to_arrays(self.state), like)
                if had_values
                else self.metric.init(like)
            )
            self._like = like
        return self

    def _save_to_state_dict(self, destination: dict[str, Any], prefix: str, keep_vars: bool) -> None:
        arrays = {} if self._like.is_meta else self.metric.to_arrays(self.state)
        destination[prefix + "rank"] = torch.tensor(self._rank()[0])
        destination.update({prefix + name: torch.from_numpy(x) for name, x in arrays.items()})

    def _load_from_state_dict(
        self,
        state_dict: dict[str, Any],
        prefix: str,
        local_metadata: dict[str, Any],
        strict: bool,
        missing_keys: list[str],
        unexpected_keys: list[str],
        error_msgs: list[str],
    ) -> None:
        arrays = {key.removeprefix(prefix): x for key, x in state_dict.items() if key.startswith(prefix)}
        if "rank" not in arrays:
            missing_keys.append(prefix + "rank")
            return
        saved_by, (rank, ranks) = int(arrays.pop("rank")), self._rank()
        like = torch.empty(0, dtype=torch.float32, device="cpu") if self._like.is_meta else self._like
        try:
            state = self.metric.from_arrays(arrays, like)
        except ValueError as error:
            error_msgs.append(f"{prefix[:-1] or 'The metric'}: {error}")
            return
        # When every rank loads the same checkpoint, its data must still count once.
        self._like, self.state = like, state if saved_by % ranks == rank else self.metric.init(like)
