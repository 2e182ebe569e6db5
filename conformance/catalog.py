"""One row for each form of each core loss. It drives tests, benchmarks and docs/support.md."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np
import torch
import torch.nn.functional as F

from conformance import peers
from lossmith import losses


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
    if kind == "sign":
        return 2 * draw("binary", shape, rng) - 1
    if kind in ("positive", "log-rate"):
        return rng.uniform(0.1, 3, shape) - (kind == "log-rate")
    if kind == "box":  # as cxcywh, in the first four
        return rng.uniform(0.5, 3, shape)
    if kind == "count":
        return rng.poisson(2, shape).astype(float)
    if kind == "group":
        return np.asarray(rng.integers(0, 2, shape[:-1]))
    if kind == "spelling":  # one or two labels for the frames on the second-last axis, then the blank
        return np.stack([rng.integers(least, shape[-1], shape[:-2]) for least in (1, 0)], -1)
    if kind == "log-probability":
        return np.log(draw("distribution", shape, rng))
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
    unit: str = "element"  # what gets one loss: an element, a vector, a sequence or a sample
    additive: bool = True
    adapt: Callable | None = None  # calls a loss of three arrays, given it, the prediction and the target
    arrays: Callable = lambda classes: {}  # further options, for a number of classes
    counts: Callable | None = None  # where samples meet, what each adds to the denominator, given its pairs

    def __str__(self):
        return f"{self.function.__name__}-{self.variant}".rstrip("-")

    def __call__(self, pred, target, **options):
        return self.call(self.function, pred, target, **options)

    def call(self, function, pred, target, **options):
        """Our function or the peer, as a function of two arrays."""
        return (
            self.adapt(function, pred, target, **options) if self.adapt else function(pred, target, **options)
        )

    def inputs(self, shape, seed=0):
        """Samples and sequences get one more axis, of pixels or frames."""
        rng = np.random.default_rng(seed)
        if self.unit in ("sample", "sequence"):
            shape = (*self._leading(shape), 4, shape[-1])
        return draw(self.pred, shape, rng), draw(self.target, shape, rng)

    def _leading(self, shape):
        return tuple(shape[:-1] or shape if self.unit == "sample" else shape[:-1])

    def options(self, classes):
        weights = {self.weighted_by: class_weights(classes)} if self.weighted_by else {}
        return dict(self.fixed) | weights | self.arrays(classes)

    def items(self, shape):
        """The shape of the unreduced losses."""
        return {"element": tuple(shape), "sample": self._leading(shape)[:1]}.get(
            self.unit, self._leading(shape)
        )

    def share(self, target, classes, present):
        """What each item adds to the denominator of the mean."""
        if self.counts and self.target == "group":
            return self.counts(*peers.pairs(torch.tensor(target), present)).numpy()
        if self.weighted_by != "class_weight" or self.unit != "vector":
            return 1.0
        return class_weights(classes)[target] if self.target == "label" else target @ class_weights(classes)


def _layer(classes):
    """A square kernel and a bias, exact in every dtype."""
    values = np.random.default_rng(0).integers(-8, 9, (classes + 1, classes)).astype(np.float32)
    values /= 2 ** np.ceil(2 + np.log2(classes) / 2)
    return {"kernel": values[1:], "bias": values[0]}


def _through_layer(function, hidden, target, kernel, **options):
    return function(hidden, kernel, target, **options)


_SMOOTH = (("label_smoothing", 0.2),)
_vector = partial(Loss, unit="vector")
_sample = partial(Loss, unit="sample")
_linear = partial(
    _vector, losses.linear_cross_entropy, peer=peers.linear, adapt=_through_layer, arrays=_layer
)

LOSSES = [
    Loss(losses.mse, "", "real", "real", F.mse_loss),
    Loss(losses.rmse, "", "real", "real", peers.rmse, additive=False),
    Loss(losses.mae, "", "real", "real", F.l1_loss),
    Loss(losses.huber, "", "real", "real", F.huber_loss, (("delta", 1.7),)),
    Loss(losses.log_cosh, "", "real", "real", peers.log_cosh),
    _vector(losses.cosine_distance, "", "real", "real", peers.cosine),
    *(
        row
        for function, pred, peer in [
            (losses.sigmoid_cross_entropy, "real", peers.sigmoid),
            (losses.binary_cross_entropy, "probability", peers.binary),
        ]
        for row in [
            Loss(function, "", pred, "binary", peer),
            Loss(function, "soft-weighted-smoothed", pred, "probability", peer, _SMOOTH, "pos_weight"),
        ]
    ),
    *(
        row
        for function, pred, peer in [
            (losses.softmax_cross_entropy, "real", peers.softmax),
            (losses.cross_entropy, "distribution", peers.categorical),
        ]
        for row in [
            _vector(function, "", pred, "label", peer),
            _vector(function, "weighted", pred, "label", peer, (), "class_weight"),
            _vector(function, "weighted-smoothed", pred, "label", peer, _SMOOTH, "class_weight"),
            _vector(function, "soft", pred, "distribution", peer),
            _vector(function, "soft-weighted-smoothed", pred, "distribution", peer, _SMOOTH, "class_weight"),
        ]
    ),
    _vector(losses.multiclass_hinge, "", "real", "label", peers.multiclass_hinge),
    _vector(
        losses.multiclass_hinge,
        "one-hot-max",
        "real",
        "one-hot",
        peers.multiclass_hinge,
        (("rivals", "max"), ("margin", 0.7)),
    ),
    Loss(losses.mape, "", "real", "positive", peers.mape),
    Loss(losses.msle, "", "positive", "positive", peers.msle),
    Loss(losses.quantile, "", "real", "real", peers.quantile, (("q", 0.8),)),
    Loss(losses.poisson_nll, "", "log-rate", "count", peers.poisson),
    Loss(
        losses.poisson_nll,
        "rate-full",
        "positive",
        "count",
        peers.poisson,
        (("log_input", False), ("full", True)),
    ),
    Loss(
        losses.gaussian_nll,
        "",
        "real",
        "positive",
        peers.gaussian,
        (("full", True),),
        adapt=lambda f, x, y, **options: f(x, -y, variance=y, **options),
    ),
    _vector(losses.kl_divergence, "", "log-probability", "distribution", peers.kl),
    _vector(losses.kl_divergence, "labels", "log-probability", "label", peers.kl),
    _vector(
        losses.kl_divergence, "logs", "log-probability", "log-probability", peers.kl, (("log_target", True),)
    ),
    _vector(losses.jensen_shannon, "", "log-probability", "distribution", peers.jensen_shannon),
    Loss(losses.sigmoid_focal, "", "real", "binary", peers.sigmoid_focal),
    Loss(
        losses.sigmoid_focal,
        "soft-balanced",
        "real",
        "probability",
        peers.sigmoid_focal,
        (("gamma", 0.5), ("alpha", 0.3)),
    ),
    _vector(losses.softmax_focal, "", "real", "label", peers.softmax_focal),
    _vector(
        losses.softmax_focal,
        "soft-weighted-smoothed",
        "real",
        "distribution",
        peers.softmax_focal,
        (*_SMOOTH, ("gamma", 0.5)),
        "class_weight",
    ),
    _vector(losses.generalized_cross_entropy, "", "real", "label", peers.generalized, (), "class_weight"),
    _vector(losses.poly_cross_entropy, "", "real", "distribution", peers.poly),
    _vector(losses.sparsemax, "", "real", "label", peers.sparsemax),
    Loss(losses.binary_sparsemax, "", "real", "binary", peers.binary_sparsemax),
    _vector(losses.ranking_softmax, "", "real", "count", peers.ranking_softmax),
    Loss(losses.hinge, "", "real", "sign", peers.hinge, (("margin", 0.7),)),
    Loss(losses.squared_hinge, "", "real", "binary", peers.squared_hinge),
    Loss(losses.soft_margin, "", "real", "sign", F.soft_margin_loss),
    Loss(losses.hinge_embedding, "", "real", "sign", peers.hinge_embedding, (("margin", 0.7),)),
    Loss(
        losses.margin_ranking,
        "",
        "real",
        "sign",
        peers.margin_ranking,
        (("margin", 0.7),),
        adapt=lambda f, x, y, **options: f(x, -y, y, **options),
    ),
    _vector(losses.multilabel_hinge, "", "real", "binary", peers.multilabel_hinge),
    _vector(
        losses.cosine_embedding,
        "",
        "real",
        "real",
        peers.cosine_embedding,
        (("margin", -0.2),),
        adapt=lambda f, x, y, **options: f(x, y, y[..., 0] > 0, **options),
    ),
    *(
        _vector(
            losses.triplet,
            variant,
            "real",
            "real",
            peers.triplet,
            fixed,
            adapt=lambda f, x, y, **options: f(x, y, -y, **options),
        )
        for variant, fixed in [("", ()), ("cubic-swapped", (("p", 3), ("swap", True), ("margin", 2.5)))]
    ),
    _vector(
        losses.info_nce, "", "real", "real", peers.info_nce, (("temperature", 0.3),), counts=lambda *_: 1
    ),
    _vector(
        losses.ntxent,
        "",
        "real",
        "group",
        peers.ntxent,
        (("temperature", 0.3),),
        counts=lambda alike, _: alike.sum(-1),
    ),
    _vector(
        losses.circle,
        "",
        "real",
        "group",
        peers.circle,
        (("gamma", 4.0), ("margin", 0.3)),
        counts=lambda alike, unlike: alike.any(-1) & unlike.any(-1),
    ),
    _sample(losses.dice, "", "probability", "binary", peers.tversky),
    _sample(
        losses.tversky,
        "",
        "distribution",
        "label",
        peers.tversky,
        (("alpha", 0.3), ("beta", 0.7), ("smooth", 0.5), ("axis", -1)),
        "class_weight",
    ),
    _sample(losses.generalized_dice, "", "distribution", "one-hot", peers.generalized_dice),
    *(
        _vector(
            getattr(losses, name),
            "",
            "box",
            "box",
            partial(peers.box_loss, name),
            (("box_format", "cxcywh"),),
            adapt=lambda f, x, y, **options: f(x[..., :4], y[..., :4], **options),
        )
        for name in ("iou", "giou", "diou", "ciou")
    ),
    Loss(losses.ctc, "", "real", "spelling", peers.ctc, unit="sequence"),
    _linear("", "real", "label", weighted_by="class_weight"),
    _linear("soft-weighted-smoothed", "real", "distribution", fixed=_SMOOTH, weighted_by="class_weight"),
]

#: The form of each loss with the most options, for checks that cost seconds a row.
ONE_OF_EACH = list({row.function: row for row in LOSSES}.values())
