"""Calls that torch.nn.functional and lossmith.torch.functional must answer alike."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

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
]
