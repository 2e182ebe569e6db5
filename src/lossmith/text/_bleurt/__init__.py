"""BLEURT. Nothing here imports a framework or an extra until a checkpoint is loaded."""

from lossmith.text._bleurt.mean import MeanBleurt, bleurt
from lossmith.text._bleurt.model import Bleurt

__all__ = ["Bleurt", "MeanBleurt", "bleurt"]
