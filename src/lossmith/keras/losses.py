"""Drop-ins for keras.losses and tf.keras.losses, whose documentation applies to each."""

from typing import Any

import keras
from keras.losses import Loss, deserialize, serialize
from keras.src.legacy.losses import Reduction

from lossmith.keras._conventions import DropIn, register
from lossmith.keras._crossentropy import (
    binary_crossentropy,
    binary_focal_crossentropy,
    categorical_crossentropy,
    categorical_focal_crossentropy,
    categorical_generalized_cross_entropy,
    kl_divergence,
    sparse_categorical_crossentropy,
    sparse_categorical_focal_crossentropy,
)
from lossmith.keras._margin import categorical_hinge, circle, cosine_similarity, hinge, squared_hinge
from lossmith.keras._regression import (
    huber,
    log_cosh,
    mean_absolute_error,
    mean_absolute_percentage_error,
    mean_squared_error,
    mean_squared_logarithmic_error,
    poisson,
)
from lossmith.keras._structured import ctc, dice, tversky
from lossmith.keras._wrapper import WrappedLoss

__all__ = [
    "CTC",
    "KLD",
    "MAE",
    "MAPE",
    "MSE",
    "MSLE",
    "BinaryCrossentropy",
    "BinaryFocalCrossentropy",
    "CategoricalCrossentropy",
    "CategoricalFocalCrossentropy",
    "CategoricalGeneralizedCrossEntropy",
    "CategoricalHinge",
    "Circle",
    "CosineSimilarity",
    "Dice",
    "Hinge",
    "Huber",
    "KLDivergence",
    "LogCosh",
    "Loss",
    "MeanAbsoluteError",
    "MeanAbsolutePercentageError",
    "MeanSquaredError",
    "MeanSquaredLogarithmicError",
    "Poisson",
    "Reduction",
    "SparseCategoricalCrossentropy",
    "SparseCategoricalFocalCrossentropy",
    "SquaredHinge",
    "Tversky",
    "WrappedLoss",
    "binary_crossentropy",
    "binary_focal_crossentropy",
    "categorical_crossentropy",
    "categorical_focal_crossentropy",
    "categorical_generalized_cross_entropy",
    "categorical_hinge",
    "circle",
    "cosine_similarity",
    "ctc",
    "deserialize",
    "dice",
    "get",
    "hinge",
    "huber",
    "kl_divergence",
    "kld",
    "kullback_leibler_divergence",
    "log_cosh",
    "logcosh",
    "mae",
    "mape",
    "mean_absolute_error",
    "mean_absolute_percentage_error",
    "mean_squared_error",
    "mean_squared_logarithmic_error",
    "mse",
    "msle",
    "poisson",
    "serialize",
    "sparse_categorical_crossentropy",
    "sparse_categorical_focal_crossentropy",
    "squared_hinge",
    "tversky",
]


class MeanSquaredError(DropIn, keras.losses.MeanSquaredError):
    function = mean_squared_error


class MeanAbsoluteError(DropIn, keras.losses.MeanAbsoluteError):
    function = mean_absolute_error


class MeanAbsolutePercentageError(DropIn, keras.losses.MeanAbsolutePercentageError):
    function = mean_absolute_percentage_error


class MeanSquaredLogarithmicError(DropIn, keras.losses.MeanSquaredLogarithmicError):
    function = mean_squared_logarithmic_error


class Huber(DropIn, keras.losses.Huber):
    function = huber


class LogCosh(DropIn, keras.losses.LogCosh):
    function = log_cosh


class Poisson(DropIn, keras.losses.Poisson):
    function = poisson


class Hinge(DropIn, keras.losses.Hinge):
    function = hinge


class SquaredHinge(DropIn, keras.losses.SquaredHinge):
    function = squared_hinge


class CategoricalHinge(DropIn, keras.losses.CategoricalHinge):
    function = categorical_hinge


class CosineSimilarity(DropIn, keras.losses.CosineSimilarity):
    function = cosine_similarity


class Circle(DropIn, keras.losses.Circle):
    function = circle
    takes_labels = True
    looks_across = True


class BinaryCrossentropy(DropIn, keras.losses.BinaryCrossentropy):
    function = binary_crossentropy
    activation = "Sigmoid"


class BinaryFocalCrossentropy(DropIn, keras.losses.BinaryFocalCrossentropy):
    function = binary_focal_crossentropy
    activation = "Sigmoid"


class CategoricalCrossentropy(DropIn, keras.losses.CategoricalCrossentropy):
    function = categorical_crossentropy
    activation = "Softmax"


class SparseCategoricalCrossentropy(DropIn, keras.losses.SparseCategoricalCrossentropy):
    function = sparse_categorical_crossentropy
    activation = "Softmax"
    takes_labels = True


class CategoricalFocalCrossentropy(DropIn, keras.losses.CategoricalFocalCrossentropy):
    function = categorical_focal_crossentropy


class SparseCategoricalFocalCrossentropy(DropIn, keras.losses.SparseCategoricalFocalCrossentropy):
    function = sparse_categorical_focal_crossentropy
    takes_labels = True


class CategoricalGeneralizedCrossEntropy(DropIn, keras.losses.CategoricalGeneralizedCrossEntropy):
    function = categorical_generalized_cross_entropy
    takes_labels = True


class KLDivergence(DropIn, keras.losses.KLDivergence):
    function = kl_divergence


class Dice(DropIn, keras.losses.Dice):
    function = dice


class Tversky(DropIn, keras.losses.Tversky):
    function = tversky


class CTC(DropIn, keras.losses.CTC):
    function = ctc
    takes_labels = True
    looks_across = True


# The short names of tf.keras.losses.
KLD = kld = kullback_leibler_divergence = kl_divergence
MAE = mae = mean_absolute_error
MAPE = mape = mean_absolute_percentage_error
MSE = mse = mean_squared_error
MSLE = msle = mean_squared_logarithmic_error
logcosh = log_cosh

_CLASSES = [
    value for value in map(globals().get, __all__) if isinstance(value, type) and issubclass(value, DropIn)
]
register(__name__, WrappedLoss, *_CLASSES, *(loss.function for loss in _CLASSES))


def get(identifier: Any) -> Any:
    """As keras.losses.get, except that a name or config of a built-in loss gives its drop-in."""
    found = keras.losses.get(identifier)
    if isinstance(identifier, str | dict):
        for loss in _CLASSES:
            if type(found) is getattr(keras.losses, loss.__name__):
                return loss.from_config(found.get_config())
            if found is getattr(keras.losses, loss.function.__name__):
                return loss.function
    return found
