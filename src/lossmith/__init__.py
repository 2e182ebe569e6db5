"""Losses and metrics that give one right number in NumPy, PyTorch, TensorFlow and JAX."""

from lossmith import custom, detection, losses, metrics, penalties, text

__all__ = ["custom", "detection", "losses", "metrics", "penalties", "text"]
