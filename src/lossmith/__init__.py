"""Losses and metrics that give one right number in NumPy, PyTorch, TensorFlow and JAX."""

from lossmith import losses, metrics, penalties

__all__ = ["losses", "metrics", "penalties"]
