"""One row for each form of each core loss and metric. It drives tests, benchmarks and docs/support.md."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np
import sklearn.metrics as sk
import torch
import torch.nn.functional as F

from lossmith import losses, metrics


def draw(kind, shape, rng):
    """Random float64 values, or int64 labels, for a prediction of `shape` with classes last."""
    if kind == "real":
        return 2 * rng.standard_normal(shape)
    if kind == "probability":
        return rng.uniform(0.02, 0.98, shape)
    if kind == "binary":
        return rng.integers(0, 2, shape).astype(float)
    if kind == "label":
        return np.asarray(rng.integers(0, shape[-1], shape[:-1]))
    if kind == "one-hot":
        return (draw("label", shape, rng)[..., None] == np.arange(shape[-1])).astype(float)
    assert kind == "distribution"
    mass = rng.uniform(0.05, 1, shape)
    return mass / mass.sum(-1, keepdims=True)


def class_weights(classes):
    return 0.5 + np.arange(classes) % 5 / 2


@dataclass(frozen=True)
class Loss:
    function: Callable
    variant: str
    pred: str
    target: str
    peer: Callable  # the same loss from torch's own operations: peer(pred, target, reduction=, **options)
    fixed: tuple = ()  # options as (name, value) pairs
    weighted_by: str | None = None  # the option that takes one weight a class
    per_vector: bool = False
    additive: bool = True

    def __str__(self):
        return f"{self.function.__name__}-{self.variant}".rstrip("-")

    def inputs(self, shape, seed=0):
        rng = np.random.default_rng(seed)
        return draw(self.pred, shape, rng), draw(self.target, shape, rng)

    def options(self, classes):
        return dict(self.fixed) | ({self.weighted_by: class_weights(classes)} if self.weighted_by else {})

    def items(self, shape):
        """The shape of the unreduced losses."""
        return tuple(shape[:-1] if self.per_vector else shape)

    def share(self, target, classes):
        """What each item adds to the denominator of the mean."""
        if self.weighted_by != "class_weight":
            return 1.0
        return class_weights(classes)[target] if self.target == "label" else target @ class_weights(classes)


def _reduced(values, reduction):
    return values if reduction == "none" else getattr(values, reduction)()


def _log_cosh(pred, target, reduction):
    return _reduced((pred - target).cosh().log(), reduction)


def _rmse(pred, target, reduction):
    return F.mse_loss(pred, target, reduction=reduction).sqrt()


def _cosine(pred, target, reduction):
    return _reduced(1 - F.cosine_similarity(pred, target, dim=-1), reduction)


def _sigmoid(logits, target, reduction, pos_weight=None, label_smoothing=0):
    target = torch.lerp(target, target.new_tensor(0.5), label_smoothing) if label_smoothing else target
    return F.binary_cross_entropy_with_logits(logits, target, reduction=reduction, pos_weight=pos_weight)


def _binary(probs, target, reduction, **options):
    if options:
        return _sigmoid(probs.logit(), target, reduction, **options)
    return F.binary_cross_entropy(probs, target, reduction=reduction)


def _softmax(logits, target, reduction, class_weight=None, label_smoothing=0.0):
    samples, classes = logits.shape[:-1], logits.shape[-1]
    target = target.reshape(-1, classes) if target.is_floating_point() else target.reshape(-1)
    loss = F.cross_entropy(
        logits.reshape(-1, classes),
        target,
        class_weight,
        reduction=reduction,
        label_smoothing=label_smoothing,
    )
    if reduction == "mean" and class_weight is not None and target.ndim == 2:
        return loss / (target @ class_weight).mean()  # here torch divides by the count
    return loss.reshape(samples) if reduction == "none" else loss


def _categorical(probs, target, reduction, class_weight=None, label_smoothing=0.0):
    logs, classes = probs.log(), probs.shape[-1]
    if not (target.is_floating_point() or label_smoothing) and probs.ndim == 2:
        return F.nll_loss(logs, target, class_weight, reduction=reduction)
    truth = target if target.is_floating_point() else F.one_hot(target, classes).to(probs.dtype)
    weight = 1 if class_weight is None else class_weight
    smoothed = truth * (1 - label_smoothing) + label_smoothing / classes if label_smoothing else truth
    values = -(weight * smoothed * logs).sum(-1)
    if reduction == "mean" and class_weight is not None:
        return values.sum() / (weight * truth).sum()
    return _reduced(values, reduction)


def _hinge(scores, target, reduction, margin=1.0, rivals="sum"):
    labels, classes = target.argmax(-1) if target.is_floating_point() else target, scores.shape[-1]
    if rivals == "max":
        rival = scores.scatter(-1, labels[..., None], -torch.inf).amax(-1)
        true = scores.gather(-1, labels[..., None])[..., 0]
        return F.margin_ranking_loss(true, rival, torch.ones_like(true), margin, reduction=reduction)
    flat = F.multi_margin_loss(
        scores.reshape(-1, classes), labels.reshape(-1), 1, margin, reduction=reduction
    )
    return classes * (flat.reshape(labels.shape) if reduction == "none" else flat)


_SMOOTH = (("label_smoothing", 0.2),)
_vector = partial(Loss, per_vector=True)

LOSSES = [
    Loss(losses.mse, "", "real", "real", F.mse_loss),
    Loss(losses.rmse, "", "real", "real", _rmse, additive=False),
    Loss(losses.mae, "", "real", "real", F.l1_loss),
    Loss(losses.huber, "", "real", "real", F.huber_loss, (("delta", 1.7),)),
    Loss(losses.log_cosh, "", "real", "real", _log_cosh),
    _vector(losses.cosine_distance, "", "real", "real", _cosine),
    *(
        row
        for function, pred, peer in [
            (losses.sigmoid_cross_entropy, "real", _sigmoid),
            (losses.binary_cross_entropy, "probability", _binary),
        ]
        for row in [
            Loss(function, "", pred, "binary", peer),
            Loss(function, "soft-weighted-smoothed", pred, "probability", peer, _SMOOTH, "pos_weight"),
        ]
    ),
    *(
        row
        for function, pred, peer in [
            (losses.softmax_cross_entropy, "real", _softmax),
            (losses.cross_entropy, "distribution", _categorical),
        ]
        for row in [
            _vector(function, "", pred, "label", peer),
            _vector(function, "weighted", pred, "label", peer, (), "class_weight"),
            _vector(function, "weighted-smoothed", pred, "label", peer, _SMOOTH, "class_weight"),
            _vector(function, "soft", pred, "distribution", peer),
            _vector(function, "soft-weighted-smoothed", pred, "distribution", peer, _SMOOTH, "class_weight"),
        ]
    ),
    _vector(losses.multiclass_hinge, "", "real", "label", _hinge),
    _vector(
        losses.multiclass_hinge,
        "one-hot-max",
        "real",
        "one-hot",
        _hinge,
        (("rivals", "max"), ("margin", 0.7)),
    ),
]


@dataclass(frozen=True)
class Metric:
    function: Callable
    stream: type
    task: str
    peer: Callable  # scikit-learn's: peer(true labels, chosen labels, sample_weight=)
    fixed: tuple = ()

    CLASSES = 4

    def __str__(self):
        return "-".join([self.function.__name__, self.task, *(str(value) for _, value in self.fixed)])

    @property
    def options(self):
        size = {"binary": {}, "multiclass": {"num_classes": 4}, "multilabel": {"num_labels": 4}}
        return size[self.task] | dict(self.fixed)

    def inputs(self, samples, seed=0):
        rng = np.random.default_rng(seed)
        shape = (samples,) if self.task == "binary" else (samples, self.CLASSES)
        target = draw("label" if self.task == "multiclass" else "binary", shape, rng).astype(np.int64)
        return draw("probability", shape, rng), target

    def expected(self, pred, target, weight=None):
        chosen = pred.argmax(-1) if self.task == "multiclass" else (pred > 0.5).astype(int)
        return self.peer(target, chosen, sample_weight=weight)


def _pooled(peer):
    """A binary metric over all the decisions of a multilabel task."""

    def pooled(true, chosen, sample_weight):
        weight = None if sample_weight is None else np.repeat(sample_weight, true.shape[1])
        return peer(true.ravel(), chosen.ravel(), sample_weight=weight)

    return pooled


_RATIOS = [
    (metrics.precision, metrics.Precision, sk.precision_score),
    (metrics.recall, metrics.Recall, sk.recall_score),
    (metrics.f1, metrics.F1, sk.f1_score),
]

METRICS = [
    *(
        Metric(function, stream, task, multilabel_peer if task == "multilabel" else peer)
        for function, stream, peer, multilabel_peer in [
            (metrics.accuracy, metrics.Accuracy, sk.accuracy_score, _pooled(sk.accuracy_score)),
            (metrics.mcc, metrics.MCC, sk.matthews_corrcoef, _pooled(sk.matthews_corrcoef)),
            (
                metrics.confusion_matrix,
                metrics.ConfusionMatrix,
                sk.confusion_matrix,
                sk.multilabel_confusion_matrix,
            ),
        ]
        for task in ("binary", "multiclass", "multilabel")
    ),
    *(
        Metric(function, stream, "binary", partial(peer, zero_division=0))
        for function, stream, peer in _RATIOS
    ),
    *(
        Metric(
            function, stream, task, partial(peer, average=average, zero_division=0), (("average", average),)
        )
        for function, stream, peer in _RATIOS
        for task in ("multiclass", "multilabel")
        for average in ("micro", "macro", "weighted", None)
    ),
]
