"""Losses that keras.losses and lossmith.keras.losses must answer alike."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial

import numpy as np

from conformance.catalog import draw
from lossmith import losses


@dataclass(frozen=True)
class Row:
    name: str
    function: str
    pred: str
    target: str
    core: Callable | None  # gives the same mean
    options: dict = field(default_factory=dict)
    rank: int | None = None  # the only one that it takes, which then has one loss for each of the first axis

    def __str__(self):
        return "-".join([self.name, *self.options])

    def samples(self, shape):
        """The shape that weights and masks take."""
        return shape[:1] if self.rank else shape[:-1]

    def inputs(self, shape):
        rng = np.random.default_rng(0)
        if self.rank:
            shape = (shape[0], *[4] * (self.rank - 2), shape[-1])
        target = draw(self.target, shape, rng)
        if "ignore_class" in self.options and target.ndim:
            target.flat[2::4] = self.options["ignore_class"]
        if self.pred == "unit":
            return target, (pred := draw("real", shape, rng)) / np.linalg.norm(pred, axis=-1, keepdims=True)
        return target, draw(self.pred, shape, rng)


def _negative_cosine(pred, target, **options):
    return losses.cosine_distance(pred, target, **options) - 1


def _renormalised(probs, target, **options):
    """Keras divides by the sum, which shows in the gradient even where that sum is 1."""
    return losses.cross_entropy(probs / sum(probs[..., c : c + 1] for c in range(5)), target, **options)


def _percent(pred, target, **options):
    return 100 * losses.mape(pred, target, **options)


_BINARY_FOCAL = partial(Row, "BinaryFocalCrossentropy", "binary_focal_crossentropy")
_DENSE_FOCAL = partial(Row, "CategoricalFocalCrossentropy", "categorical_focal_crossentropy")
_SPARSE_FOCAL = partial(Row, "SparseCategoricalFocalCrossentropy", "sparse_categorical_focal_crossentropy")
_BINARY = partial(Row, "BinaryCrossentropy", "binary_crossentropy")
_DENSE = partial(Row, "CategoricalCrossentropy", "categorical_crossentropy")
_SPARSE = partial(Row, "SparseCategoricalCrossentropy", "sparse_categorical_crossentropy")
LOGITS, SMOOTH, IGNORE = {"from_logits": True}, {"label_smoothing": 0.2}, {"ignore_class": -1}

ROWS = [
    Row("MeanSquaredError", "mean_squared_error", "real", "real", losses.mse),
    Row("MeanAbsoluteError", "mean_absolute_error", "real", "real", losses.mae),
    Row("Huber", "huber", "real", "real", partial(losses.huber, delta=1.7), {"delta": 1.7}),
    Row("LogCosh", "log_cosh", "real", "real", losses.log_cosh),
    Row("CosineSimilarity", "cosine_similarity", "real", "real", _negative_cosine),
    Row("CategoricalHinge", "categorical_hinge", "real", "one-hot", None),
    Row(
        "CategoricalHinge",
        "categorical_hinge",
        "probability",
        "one-hot",
        partial(losses.multiclass_hinge, rivals="max"),
    ),
    _BINARY("probability", "binary", losses.binary_cross_entropy),
    _BINARY("probability", "probability", partial(losses.binary_cross_entropy, **SMOOTH), SMOOTH),
    _BINARY("real", "binary", partial(losses.sigmoid_cross_entropy, **SMOOTH), LOGITS | SMOOTH),
    _DENSE("distribution", "one-hot", _renormalised),
    _DENSE("probability", "distribution", None, SMOOTH),
    _DENSE("real", "distribution", partial(losses.softmax_cross_entropy, **SMOOTH), LOGITS | SMOOTH),
    _SPARSE("distribution", "label", _renormalised),
    _SPARSE("probability", "label", None, SMOOTH | IGNORE),
    _SPARSE("real", "label", losses.softmax_cross_entropy, LOGITS),
    _SPARSE(
        "real",
        "label",
        partial(losses.softmax_cross_entropy, ignore_index=-1, **SMOOTH),
        LOGITS | SMOOTH | IGNORE,
    ),
    Row("MeanAbsolutePercentageError", "mean_absolute_percentage_error", "real", "positive", _percent),
    Row("MeanSquaredLogarithmicError", "mean_squared_logarithmic_error", "real", "real", None),
    Row("Poisson", "poisson", "positive", "count", partial(losses.poisson_nll, log_input=False)),
    Row("KLDivergence", "kl_divergence", "distribution", "distribution", None),
    Row("Hinge", "hinge", "real", "binary", losses.hinge),
    Row("SquaredHinge", "squared_hinge", "real", "sign", losses.squared_hinge),
    _BINARY_FOCAL("probability", "binary", None, SMOOTH),
    _BINARY_FOCAL(
        "real",
        "binary",
        partial(losses.sigmoid_focal, gamma=1.5, alpha=0.25),
        LOGITS | {"gamma": 1.5, "apply_class_balancing": True},
    ),
    _DENSE_FOCAL("probability", "one-hot", None, {"alpha": [0.1, 0.2, 0.3, 0.4, 0.5]}),
    _DENSE_FOCAL(
        "real", "distribution", partial(losses.softmax_focal, **SMOOTH), LOGITS | SMOOTH | {"alpha": 1.0}
    ),
    _SPARSE_FOCAL("probability", "label", None, IGNORE | {"alpha": [0.1, 0.2, 0.3, 0.4, 0.5]}),
    _SPARSE_FOCAL("real", "label", None, LOGITS | {"gamma": 0.5}),
    Row(
        "CategoricalGeneralizedCrossEntropy",
        "categorical_generalized_cross_entropy",
        "distribution",
        "label",
        None,
        {"q": 0.7},
    ),
    Row("Dice", "dice", "probability", "binary", None),
    Row("Tversky", "tversky", "probability", "binary", None, {"alpha": 0.3, "beta": 0.7, "axis": -1}),
    Row("Dice", "dice", "probability", "binary", losses.dice, {"axis": (1, 2)}, rank=3),
    Row("CTC", "ctc", "real", "spelling", losses.ctc, rank=3),
    Row("Circle", "circle", "unit", "group", None, {"gamma": 4.0, "margin": 0.3}, rank=2),
]
