"""A linear classifier on padded data, and its exact gradient."""

import numpy as np
import scipy.special

from conformance.metric_catalog import collection, one_of_each, seeded, weights_and_mask
from lossmith import losses

SAMPLES = 48
_rng = np.random.default_rng(0)
FEATURES, KERNEL = _rng.standard_normal((SAMPLES, 3), np.float32), _rng.standard_normal((3, 4), np.float32)
LABELS = _rng.integers(0, 4, SAMPLES)
WEIGHT, MASK = weights_and_mask(SAMPLES)
MASK[-12:] = False  # the last quarter is all padding


def loss(features, kernel, labels, weight, mask, **options):
    return losses.softmax_cross_entropy(features @ kernel, labels, weight=weight, mask=mask, **options)


_share = WEIGHT * MASK / (WEIGHT * MASK).sum()
GRADIENT = FEATURES.T @ (_share[:, None] * (scipy.special.softmax(FEATURES @ KERNEL, 1) - np.eye(4)[LABELS]))


def metric_trial(task, keep=lambda row: True):
    rows = [row for row in one_of_each(task) if keep(row)]
    return rows, collection(rows), (*seeded(task, SAMPLES, 1), WEIGHT, MASK)
