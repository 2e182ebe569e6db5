"""Metrics: a function for one batch, and a class of the same name for a stream of them."""

from lossmith.metrics._classification import (
    F1,
    MCC,
    Accuracy,
    ConfusionMatrix,
    Precision,
    Recall,
    accuracy,
    confusion_matrix,
    f1,
    mcc,
    precision,
    recall,
)
from lossmith.metrics._protocol import Collection, Metric, Tracker

__all__ = [
    "F1",
    "MCC",
    "Accuracy",
    "Collection",
    "ConfusionMatrix",
    "Metric",
    "Precision",
    "Recall",
    "Tracker",
    "accuracy",
    "confusion_matrix",
    "f1",
    "mcc",
    "precision",
    "recall",
]
