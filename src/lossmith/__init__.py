"""Losses and metrics that give one right number in NumPy, PyTorch, TensorFlow and JAX."""

import importlib
from typing import TYPE_CHECKING

__all__ = ["custom", "detection", "losses", "metrics", "penalties", "text"]

if TYPE_CHECKING:
    from lossmith import custom, detection, losses, metrics, penalties, text
else:

    def __getattr__(name: str) -> object:
        """Each part loads on first use."""
        if name not in __all__:
            raise AttributeError(f"module 'lossmith' has no attribute {name!r}")
        return importlib.import_module(f"lossmith.{name}")

    def __dir__() -> list[str]:
        return sorted({*globals(), *__all__})
