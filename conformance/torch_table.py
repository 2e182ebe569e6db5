"""Calls that torch.nn.functional and lossmith.torch.functional must answer alike."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import torch

from conformance.catalog import class_weights, draw

SHAPES = [(5,), (6, 5), (4, 5, 3), (2, 5, 2, 3)]


@dataclass(frozen=True)
class Call:
    function: str
    module: str | None  # None where the module lacks an option that the call uses
    variant: str
    make: Callable  # (shape, rng) -> (positional arrays, options)
    ranks: tuple = (1, 2, 3, 4)

    def __str__(self):
        return f"{self.function}-{self.variant}".rstrip("-")


def _elementwise(pred, target, *weights, **options):
    def make(shape, rng):
        shapes = {"weight": shape, "trailing weight": shape[-1:], "pos_weight": shape[-1:]}
        arrays = {name.split()[-1]: rng.uniform(0.5, 2, shapes[name]) for name in weights}
        return (draw(pred, shape, rng), draw(target, shape, rng)), options | arrays

    return make


def _classwise(target, weighted=False, padding=None, **options):
    def make(shape, rng):
        axis = min(1, len(shape) - 1)
        classes_last = (*shape[:axis], *shape[axis + 1 :], shape[axis])
        truth = draw(target, classes_last, rng)
        if target != "label":
            truth = np.moveaxis(truth, -1, axis)
        if padding is not None and truth.ndim:
            truth.flat[::3] = padding
        return (draw("real", shape, rng), truth), options | ({"weight": class_weights(5)} if weighted else {})

    return make


def _pairs(**options):
    def make(shape, rng):
        signs = np.resize([-1, 1], shape[:-1])
        return (draw("real", shape, rng), draw("real", shape, rng), signs), options

    return make


def _drawn(*kinds, **options):
    return lambda shape, rng: ([draw(kind, shape, rng) for kind in kinds], options)


def _label_lists(shape, rng):
    return (draw("real", shape, rng), rng.integers(-1, shape[-1], shape)), {}


def _sequences(joined):
    def make(shape, rng):
        samples, classes = shape
        lengths, labels = np.arange(samples) % 3, rng.integers(1, classes, (samples, 3))
        labels = labels[np.arange(3) < lengths[:, None]] if joined else labels
        return (draw("log-probability", (4, *shape), rng), labels, 4 - np.arange(samples) % 2, lengths), {}

    return make


def _layer(target, **options):
    def make(shape, rng):
        (hidden, truth), weights = _classwise(target, weighted=True)(shape, rng)
        arrays = {"linear_bias": draw("real", (5,), rng)} | weights
        return (hidden, draw("real", (5, 5), rng) / 4, truth), options | arrays

    return make


_LOGITS = "binary_cross_entropy_with_logits", "BCEWithLogitsLoss"
_BINARY = "binary_cross_entropy", "BCELoss"
_SOFTMAX = "cross_entropy", "CrossEntropyLoss"

CALLS = [
    Call("mse_loss", "MSELoss", "", _elementwise("real", "real")),
    Call("mse_loss", None, "weighted", _elementwise("real", "real", "weight")),
    Call("l1_loss", "L1Loss", "", _elementwise("real", "real")),
    Call("l1_loss", None, "weighted", _elementwise("real", "real", "weight")),
    Call("huber_loss", "HuberLoss", "", _elementwise("real", "real", delta=1.7)),
    Call("huber_loss", None, "weighted", _elementwise("real", "real", "weight")),
    Call("smooth_l1_loss", "SmoothL1Loss", "", _elementwise("real", "real", beta=1.7)),
    Call("smooth_l1_loss", "SmoothL1Loss", "beta-0", _elementwise("real", "real", beta=0.0)),
    Call(*_BINARY, "", _elementwise("probability", "binary")),
    Call(*_BINARY, "soft-weighted", _elementwise("probability", "probability", "trailing weight")),
    Call(*_LOGITS, "", _elementwise("real", "binary")),
    Call(*_LOGITS, "any-target", _elementwise("real", "real", "trailing weight")),
    Call(*_LOGITS, "weighted", _elementwise("real", "probability", "weight", "pos_weight")),
    Call(*_SOFTMAX, "", _classwise("label")),
    Call(*_SOFTMAX, "padded", _classwise("label", padding=-100)),
    Call(*_SOFTMAX, "weighted-ignoring", _classwise("label", True, 2, ignore_index=2)),
    Call(*_SOFTMAX, "weighted-smoothed-padded", _classwise("label", True, -100, label_smoothing=0.2)),
    Call(*_SOFTMAX, "soft", _classwise("distribution")),
    Call(*_SOFTMAX, "any-target", _classwise("real")),
    Call(*_SOFTMAX, "soft-weighted-smoothed", _classwise("distribution", True, label_smoothing=0.2)),
    Call("nll_loss", "NLLLoss", "", _classwise("label")),
    Call("nll_loss", "NLLLoss", "weighted-padded", _classwise("label", True, -100)),
    Call("cosine_embedding_loss", "CosineEmbeddingLoss", "", _pairs(margin=-0.2), (1, 2)),
    Call("multi_margin_loss", "MultiMarginLoss", "", _classwise("label"), (1, 2)),
    Call("multi_margin_loss", "MultiMarginLoss", "all", _classwise("label", True, p=2, margin=0.6), (1, 2)),
    Call("multilabel_margin_loss", "MultiLabelMarginLoss", "", _label_lists, (1, 2)),
    Call(
        "multilabel_soft_margin_loss",
        "MultiLabelSoftMarginLoss",
        "",
        _elementwise("real", "binary", "trailing weight"),
    ),
    Call("soft_margin_loss", "SoftMarginLoss", "", _drawn("real", "sign")),
    Call("hinge_embedding_loss", "HingeEmbeddingLoss", "", _drawn("real", "sign", margin=0.7)),
    Call("margin_ranking_loss", "MarginRankingLoss", "", _drawn("real", "real", "sign", margin=0.7)),
    Call("triplet_margin_loss", "TripletMarginLoss", "", _drawn("real", "real", "real", p=3, swap=True)),
    Call(
        "triplet_margin_with_distance_loss",
        "TripletMarginWithDistanceLoss",
        "",
        _drawn("real", "real", "real", margin=2.0),
    ),
    Call("kl_div", "KLDivLoss", "", _drawn("log-probability", "distribution")),
    Call("kl_div", "KLDivLoss", "logs", _drawn("log-probability", "log-probability", log_target=True)),
    Call("poisson_nll_loss", "PoissonNLLLoss", "", _drawn("log-rate", "count")),
    Call(
        "poisson_nll_loss",
        "PoissonNLLLoss",
        "rate-full",
        _drawn("positive", "positive", log_input=False, full=True),
    ),
    Call("gaussian_nll_loss", "GaussianNLLLoss", "", _drawn("real", "real", "positive", full=True)),
    Call("ctc_loss", "CTCLoss", "", _sequences(joined=False), (2,)),
    Call("ctc_loss", "CTCLoss", "joined", _sequences(joined=True), (2,)),
]

if hasattr(torch.nn, "LinearCrossEntropyLoss"):  # torch 2.11 lacks it
    CALLS += [
        Call("linear_cross_entropy", None, "", _layer("label"), (1, 2)),
        Call(
            "linear_cross_entropy", None, "soft-smoothed", _layer("distribution", label_smoothing=0.2), (1, 2)
        ),
    ]
