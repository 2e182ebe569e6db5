"""The task that the examples share: scikit-learn's digits, made imbalanced and packed into padded rows."""

from typing import NamedTuple

import numpy as np
from sklearn.datasets import load_digits

from lossmith import metrics

CLASSES, HIDDEN, SLOTS = 10, 32, 8
STEPS, LEARNING_RATE, L2 = 60, 0.5, 1e-3

ONE_BATCH = [slice(None)]
MICRO_BATCHES = [slice(0, 7), slice(7, 100), slice(100, None)]

SCORES = metrics.Collection(
    {"f1": metrics.F1(num_classes=CLASSES, average="macro"), "mcc": metrics.MCC(num_classes=CLASSES)}
)


class Data(NamedTuple):
    images: np.ndarray  # (rows, SLOTS, 64)
    labels: np.ndarray  # (rows, SLOTS), -1 in the padding
    mask: np.ndarray  # (rows, SLOTS), False in the padding


def load():
    """The data, and class weights that offset its imbalance."""
    rng = np.random.default_rng(0)
    images, labels = load_digits(return_X_y=True)
    kept = rng.random(len(labels)) < np.linspace(1, 0.1, CLASSES)[labels]  # a 9 is ten times rarer than a 0
    images, labels = images[kept] / 16, labels[kept]

    lengths = rng.integers(1, SLOTS + 1, len(labels))
    lengths = lengths[lengths.cumsum() <= len(labels)]
    mask = np.arange(SLOTS) < lengths[:, None]
    data = Data(np.zeros((*mask.shape, 64), np.float32), np.full(mask.shape, -1), mask)
    data.images[mask], data.labels[mask] = images[: mask.sum()], labels[: mask.sum()]
    return data, (len(labels) / CLASSES / np.bincount(labels)).astype(np.float32)


def initial_weights():
    """Kernel and bias of a tanh layer, then of the output layer."""
    rng = np.random.default_rng(1)
    first, second = rng.normal(0, 0.1, (64, HIDDEN)), rng.normal(0, 0.1, (HIDDEN, CLASSES))
    return [w.astype(np.float32) for w in (first, np.zeros(HIDDEN), second, np.zeros(CLASSES))]


def report(title, **figures):
    figures = {name: float(value) for name, value in figures.items()}
    print(f"{title:26}", *(f" {name} {value:.6f}" for name, value in figures.items()))
    return figures
