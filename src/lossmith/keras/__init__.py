"""Drop-ins for Keras 3, on any of its backends. Importing this lets saved models find them."""

from lossmith._extras import require

require("keras", "keras")

from lossmith.keras import losses, metrics, regularizers

__all__ = ["losses", "metrics", "regularizers"]
