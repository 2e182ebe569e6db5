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
from lossmith.losses._categorical import cross_entropy, softmax_cross_entropy
from lossmith.losses._cosine import cosine_distance
from lossmith.losses._margin import multiclass_hinge
from lossmith.losses._regression import huber, log_cosh, mae, mse, rmse

__all__ = [
    "Reduce",
    "Reduction",
    "binary_cross_entropy",
    "cosine_distance",
    "cross_entropy",
    "huber",
    "log_cosh",
    "mae",
    "mse",
    "multiclass_hinge",
    "rmse",
    "sigmoid_cross_entropy",
    "softmax_cross_entropy",
]
