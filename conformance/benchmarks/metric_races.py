"""The metrics against scors, torcheval, torchmetrics, scikit-learn and SciPy."""

from functools import partial

import numpy as np
import torch
import torcheval.metrics
import torcheval.metrics.functional as te
import torchmetrics.classification as tm
import torchmetrics.functional.classification as tmf
from torchmetrics import MetricCollection

from conformance.benchmarks.measure import Race, one
from lossmith import metrics


def _race(name, device, function, arrays, on_torch, on_numpy, **options):
    """`on_torch` and `on_numpy` hold the peers, as functions of (pred, target)."""
    tensors = [torch.as_tensor(x, device=device) for x in arrays]
    ours = {"torch": one(function, *tensors, **options)}
    peers = {peer: one(call, *tensors) for peer, call in on_torch.items()}
    if device == "cpu":
        ours["NumPy"] = one(function, *arrays, **options)
        peers |= {peer: one(call, *arrays) for peer, call in on_numpy.items()}
    return Race(name, ours, peers)


def _binary(samples, dtype=np.float32, positives=0.5):
    rng = np.random.default_rng(0)
    target = (rng.random(samples) < positives).astype(np.int64)
    return (1 / (1 + np.exp(0.5 - rng.standard_normal(samples) - target))).astype(dtype), target


def _auc_race(name, device, arrays, weight=None):
    on_torch = {"torcheval": te.binary_auroc, "torchmetrics": partial(tmf.binary_auroc, validate_args=False)}
    if weight is not None:
        on_torch = {"torcheval": partial(te.binary_auroc, weight=torch.as_tensor(weight, device=device))}
    on_numpy = {}
    if device == "cpu":
        import scors

        labels = arrays[1].astype(bool)  # its fastest form, prepared outside the timing
        on_numpy = {"scors": lambda scores, _: scors.roc_auc(labels, scores, weight)}
    elif weight is not None:
        weight = torch.as_tensor(weight, device=device)
    return _race(name, device, metrics.roc_auc, arrays, on_torch, on_numpy, weight=weight)


def _f1_race(name, device, arrays, classes):
    macro = {"num_classes": classes, "average": "macro"}
    peers = {"torcheval": partial(te.multiclass_f1_score, **macro)}
    if classes <= 1000:  # it builds the square matrix
        peers["torchmetrics"] = partial(tmf.multiclass_f1_score, validate_args=False, **macro)
    return _race(name, device, metrics.f1, arrays, peers, {}, **macro)


def _update_race(device, samples, classes):
    macro, size = {"num_classes": classes, "average": "macro"}, {"num_classes": classes}
    five = {
        "accuracy": (metrics.Accuracy, partial(tm.MulticlassAccuracy, average="micro"), size),
        "precision": (metrics.Precision, tm.MulticlassPrecision, macro),
        "recall": (metrics.Recall, tm.MulticlassRecall, macro),
        "f1": (metrics.F1, tm.MulticlassF1Score, macro),
        "mcc": (metrics.MCC, tm.MulticlassMatthewsCorrCoef, size),
    }
    everything = metrics.Collection({name: m(**options) for name, (m, _, options) in five.items()})
    theirs = MetricCollection({name: m(**options) for name, (_, m, options) in five.items()}).to(device)
    torch.manual_seed(0)
    batch = torch.randn(samples, classes, device=device), torch.randint(classes, (samples,), device=device)
    forms = {"torch": batch} | ({"NumPy": [x.numpy() for x in batch]} if device == "cpu" else {})
    trackers = {name: metrics.Tracker(everything) for name in forms}

    def update(holder, batch):
        return lambda: holder.update(*batch) or ()

    yield Race(
        f"one update of five metrics, {samples}x{classes}",
        {name: update(trackers[name], forms[name]) for name in forms},
        {"torchmetrics": update(theirs, batch)},
    )
    for tracker in trackers.values():  # updates return nothing, so compare what they built
        for name, value in tracker.compute().items():
            np.testing.assert_allclose(float(value), float(theirs.compute()[name]), rtol=1e-3, atol=1e-5)


def roc_auc(device):
    yield _auc_race("exact ROC-AUC, 5M scores", device, _binary(5_000_000))


def counting(device):
    labels = np.random.default_rng(0).integers(0, 10, (2, 5_000_000))
    yield _f1_race("macro F1, 5M labels", device, labels, 10)
    yield from _update_race(device, 256, 10)


def streams(device):
    """Our time should be in proportion to the number of batches."""

    def stream(make, batches):
        holder = make()
        for batch in batches:
            holder.update(*batch)
        return (holder.compute(),)

    for count in (100, 1_000, 10_000, 30_000):
        batches = list(
            zip(*[torch.as_tensor(x, device=device).split(64) for x in _binary(64 * count)], strict=True)
        )
        yield Race(
            f"exact ROC-AUC, {count} batches of 64",
            {"Tracker": partial(stream, lambda: metrics.Tracker(metrics.RocAuc()), batches)},
            {"torcheval": partial(stream, partial(torcheval.metrics.BinaryAUROC, device=device), batches)},
        )


def layouts(device):
    """Shapes, dtypes and options that nothing was tuned to."""
    rng = np.random.default_rng(0)
    scores, target = _binary(1_300_021)
    yield _auc_race("ROC-AUC, 1,009 scores", device, _binary(1009))
    yield _auc_race("ROC-AUC, 1.3M float64 scores, 1% positive", device, _binary(1_300_021, np.float64, 0.01))
    yield _auc_race("ROC-AUC, 1.3M scores with 101 values", device, (scores.round(2), target))
    yield _auc_race(
        "ROC-AUC, 1.3M weighted scores", device, (scores, target), rng.random(len(scores), np.float32)
    )
    on_torch = {
        "torcheval": te.binary_auprc,
        "torchmetrics": partial(tmf.binary_average_precision, validate_args=False),
    }
    yield _race(
        "average precision, 1.3M scores", device, metrics.average_precision, (scores, target), on_torch, {}
    )
    probs = rng.dirichlet(np.ones(101), 20_011).astype(np.float32), rng.integers(0, 101, 20_011)
    on_torch = {"torcheval": partial(te.multiclass_auroc, num_classes=101)}
    yield _race("macro ROC-AUC, 20011x101", device, metrics.roc_auc, probs, on_torch, {}, num_classes=101)
    yield _f1_race("macro F1, 20011x101 scores", device, probs, 101)
    yield _f1_race(
        "macro F1, 1.3M labels of 100,000 classes", device, rng.integers(0, 100_000, (2, 1_300_021)), 100_000
    )
    images = rng.standard_normal((4, 21, 257, 257), np.float32), rng.integers(0, 21, (4, 257, 257))
    on_torch = {"torchmetrics": partial(tmf.multiclass_jaccard_index, num_classes=21, validate_args=False)}
    yield _race(
        "mean IoU, 4x21x257x257", device, metrics.mean_iou, images, on_torch, {}, num_classes=21, axis=1
    )
    logits = rng.standard_normal((2003, 1000), np.float32), rng.integers(0, 1000, 2003)
    on_torch = {"torcheval": partial(te.multiclass_accuracy, k=5)}
    yield _race("top-5 accuracy, 2003x1000", device, metrics.top_k_accuracy, logits, on_torch, {})
    yield from _update_race(device, 61, 1000)
