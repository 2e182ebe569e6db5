"""Drop-ins for keras.losses, whose documentation applies to each."""

import keras

from lossmith.keras._conventions import DropIn
from lossmith.keras._functions import (
    binary_crossentropy,
    categorical_crossentropy,
    categorical_hinge,
    cosine_similarity,
    huber,
    log_cosh,
    mean_absolute_error,
    mean_squared_error,
    sparse_categorical_crossentropy,
)

__all__ = [
    "BinaryCrossentropy",
    "CategoricalCrossentropy",
    "CategoricalHinge",
    "CosineSimilarity",
    "Huber",
    "LogCosh",
    "MeanAbsoluteError",
    "MeanSquaredError",
    "SparseCategoricalCrossentropy",
    "binary_crossentropy",
    "categorical_crossentropy",
    "categorical_hinge",
    "cosine_similarity",
    "huber",
    "log_cosh",
    "mean_absolute_error",
    "mean_squared_error",
    "sparse_categorical_crossentropy",
]


class MeanSquaredError(DropIn, keras.losses.MeanSquaredError):
    function = mean_squared_error


class MeanAbsoluteError(DropIn, keras.losses.MeanAbsoluteError):
    function = mean_absolute_error


class Huber(DropIn, keras.losses.Huber):
    function = huber


class LogCosh(DropIn, keras.losses.LogCosh):
    function = log_cosh


class CosineSimilarity(DropIn, keras.losses.CosineSimilarity):
    function = cosine_similarity


class CategoricalHinge(DropIn, keras.losses.CategoricalHinge):
    function = categorical_hinge


class BinaryCrossentropy(DropIn, keras.losses.BinaryCrossentropy):
    function = binary_crossentropy
    activation = "Sigmoid"


class CategoricalCrossentropy(DropIn, keras.losses.CategoricalCrossentropy):
    function = categorical_crossentropy
    activation = "Softmax"


class SparseCategoricalCrossentropy(DropIn, keras.losses.SparseCategoricalCrossentropy):
    function = sparse_categorical_crossentropy
    activation = "Softmax"
    takes_labels = True


for _name in __all__:
    # Saved models record the module, so it must be this public one.
    globals()[_name].__module__ = __name__
    keras.saving.register_keras_serializable(package="lossmith")(globals()[_name])
