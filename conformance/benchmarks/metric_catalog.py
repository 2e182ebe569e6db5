"""Every metric through every interface, at three sizes, against the fastest of its peers."""

from functools import partial

import numpy as np
import torch
import torchmetrics.functional as tm
import torchmetrics.functional.classification as tmc

from conformance.benchmarks.measure import Race, one
from conformance.frameworks import leaves
from conformance.metric_catalog import TASKS, one_of_each, seeded
from lossmith import metrics

SIZES = (101, 10_007, 500_009)

_TORCHMETRICS = {
    **{
        (name, "binary"): partial(getattr(tmc, f"binary_{theirs or name}"), validate_args=False)
        for name, _, theirs in (
            entry.partition(":")
            for entry in [
                *("accuracy", "precision", "recall", "specificity", "cohen_kappa", "confusion_matrix"),
                *("average_precision", "f1:f1_score", "jaccard:jaccard_index", "roc_auc:auroc"),
                "mcc:matthews_corrcoef",
            ]
        )
    },
    ("mse", "one output"): tm.mean_squared_error,
    ("rmse", "one output"): partial(tm.mean_squared_error, squared=False),
    ("mae", "one output"): tm.mean_absolute_error,
    ("mape", "one output"): tm.mean_absolute_percentage_error,
    ("msle", "one output"): tm.mean_squared_log_error,
    ("r2", "one output"): tm.r2_score,
    ("explained_variance", "one output"): tm.explained_variance,
    ("pearson", "one output"): tm.pearson_corrcoef,
    ("cosine_similarity", "vectors"): partial(tm.cosine_similarity, reduction="mean"),
}


def _cases():
    """Each function, in the first task that it serves."""
    seen = set()
    for task in TASKS:
        rows = [row for row in one_of_each(task) if row.function not in seen]
        seen.update(row.function for row in rows)
        for size in SIZES if rows else ():
            data = [x if x is None or x.dtype.kind != "f" else np.float32(x) for x in seeded(task, size)]
            for row in rows:
                yield row, f"{size:,} rows", data


def _flat(function, *arguments, **options):
    return lambda: leaves(function(*arguments, **options))


def _streamed(metric, pred, target):
    tracker, size = metrics.Tracker(metric), len(pred) // 8 + 1
    for at in range(0, len(pred), size):
        tracker.update(*[x[at : at + size] for x in (pred, target) if x is not None])
    return tracker.compute()


def on_numpy(device):
    """The peer is called as the conformance suite calls it, on all the data at once."""
    for row, size, (pred, target) in _cases():
        ours = {"function": _flat(row, pred, target), "8 batches": _flat(_streamed, row.metric, pred, target)}
        peer = _flat(row.peer, target, pred, None, **dict(row.fixed))
        peers = {} if row.function in _OUR_OWN_PEERS else {"scikit-learn or SciPy": peer}
        yield Race(row.function.__name__, ours, peers, 1e-3, size)


#: The suite checks these against slow loops, or against a bare NumPy call that validates nothing.
_OUR_OWN_PEERS = (metrics.best_threshold, metrics.calibration_curve, metrics.mean, metrics.sum)


def on_torch(device):
    for row, size, data in _cases():
        tensors = [x if x is None else torch.as_tensor(x, device=device) for x in data]
        peer = _TORCHMETRICS.get((row.function.__name__, row.task))
        peers = {"torchmetrics": one(peer, *tensors)} if peer else {}
        yield Race(row.function.__name__, {"function": _flat(row, *tensors)}, peers, 1e-3, size)


def compiled(device, framework):
    """One update of each metric whose state has a fixed size, on 10,007 rows."""
    from conformance.frameworks import FRAMEWORKS

    xp = FRAMEWORKS[framework](device)
    for row, size, data in _cases():
        if size == "10,007 rows" and row.metric.fixed_size:
            batch = [xp.array(x) for x in data if x is not None]
            update, state = xp.compile(row.metric.update), row.metric.init(like=batch[0])

            def work(update=update, state=state, batch=batch):
                return [np.asarray(leaves(update(state, *batch))[0])]  # which waits for the device

            yield Race(row.function.__name__, {"update": work}, {}, column=size)
