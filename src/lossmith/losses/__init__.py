"""Losses: prediction first, target second, options by keyword.

Every loss takes these options:

- `weight`: a factor for each loss, aligned with the leading axes.
- `mask`: nonzero where an item counts, aligned likewise. Masked items touch neither value nor gradient.
- `reduction`: "mean" (weighted sum over summed weight, 0 if nothing is left), "sum", "none", or "totals"
  for the pair (weighted sum, summed weight).
- `normalizer`: replaces the denominator of the mean.
"""

from lossmith.losses._batch import Reduce, Reduction
from lossmith.losses._binary import binary_cross_entropy, sigmoid_cross_entropy
from lossmith.losses._boxes import ciou, diou, giou, iou
from lossmith.losses._categorical import cross_entropy, softmax_cross_entropy
from lossmith.losses._contrastive import circle, info_nce, ntxent, triplet
from lossmith.losses._cosine import cosine_distance, cosine_embedding
from lossmith.losses._ctc import ctc
from lossmith.losses._divergence import jensen_shannon, kl_divergence
from lossmith.losses._focal import generalized_cross_entropy, poly_cross_entropy, sigmoid_focal, softmax_focal
from lossmith.losses._hinge import hinge, hinge_embedding, margin_ranking, soft_margin, squared_hinge
from lossmith.losses._likelihood import gaussian_nll, poisson_nll
from lossmith.losses._linear import linear_cross_entropy
from lossmith.losses._lookup import get
from lossmith.losses._margin import multiclass_hinge, multilabel_hinge
from lossmith.losses._overlap import dice, generalized_dice, tversky
from lossmith.losses._ranking import ranking_softmax
from lossmith.losses._regression import huber, log_cosh, mae, mape, mse, msle, quantile, rmse
from lossmith.losses._sparsemax import binary_sparsemax, sparsemax

__all__ = [
    "Reduce",
    "Reduction",
    "binary_cross_entropy",
    "binary_sparsemax",
    "ciou",
    "circle",
    "cosine_distance",
    "cosine_embedding",
    "cross_entropy",
    "ctc",
    "dice",
    "diou",
    "gaussian_nll",
    "generalized_cross_entropy",
    "generalized_dice",
    "get",
    "giou",
    "hinge",
    "hinge_embedding",
    "huber",
    "info_nce",
    "iou",
    "jensen_shannon",
    "kl_divergence",
    "linear_cross_entropy",
    "log_cosh",
    "mae",
    "mape",
    "margin_ranking",
    "mse",
    "msle",
    "multiclass_hinge",
    "multilabel_hinge",
    "ntxent",
    "poisson_nll",
    "poly_cross_entropy",
    "quantile",
    "ranking_softmax",
    "rmse",
    "sigmoid_cross_entropy",
    "sigmoid_focal",
    "soft_margin",
    "softmax_cross_entropy",
    "softmax_focal",
    "sparsemax",
    "squared_hinge",
    "triplet",
    "tversky",
]
