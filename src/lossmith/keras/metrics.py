"""The core metrics, for `model.compile(metrics=[...])`. Each takes `name`, `dtype` and the core's options.

>>> float(F1(num_classes=2, average="macro")([0, 1], [[0.9, 0.1], [0.2, 0.8]]))
1.0
"""

from collections.abc import Callable
from typing import Any

from keras.src.backend.common import get_keras_mask

from lossmith import metrics
from lossmith._backends import Array
from lossmith._backends.autograph import unconverted
from lossmith.keras._callback import ValidationMetrics
from lossmith.keras._conventions import register
from lossmith.keras._metric import Stateful
from lossmith.keras._wrapper import loss_arguments, loss_config
from lossmith.losses._lookup import resolve
from lossmith.metrics._ranked import CurveSummary

__all__ = [
    "F1",
    "MAE",
    "MAPE",
    "MCC",
    "MSE",
    "MSLE",
    "R2",
    "RMSE",
    "Accuracy",
    "AveragePrecision",
    "BalancedAccuracy",
    "BrierScore",
    "CalibrationError",
    "CohenKappa",
    "Concordance",
    "ConfusionMatrix",
    "CosineSimilarity",
    "Dice",
    "ExplainedVariance",
    "FBeta",
    "Jaccard",
    "LogLoss",
    "Mean",
    "MeanIoU",
    "MeanLoss",
    "Pearson",
    "Perplexity",
    "Precision",
    "PrecisionAtRecall",
    "Recall",
    "RecallAtPrecision",
    "RocAuc",
    "SensitivityAtSpecificity",
    "Specificity",
    "SpecificityAtSensitivity",
    "Sum",
    "TopKAccuracy",
    "ValidationMetrics",
]


class _Binned(Stateful):
    def error_bound(self) -> Array:
        """The most by which `result()` can differ from the exact value."""
        assert isinstance(self.metric, CurveSummary)
        return self.metric.error_bound(self.state)


class _OfValues(Stateful):
    """For a layer or a custom training step, as with `keras.metrics.Mean`."""

    @unconverted
    def update_state(self, values: Any, sample_weight: Any = None) -> None:  # type: ignore[override]
        self._update(values, None, sample_weight, get_keras_mask(values))


class MeanLoss(Stateful):
    """A core or custom loss over the whole epoch. Keras's own log of the loss is a mean of batch means."""

    def __init__(
        self, loss: Callable[..., Array] | str, name: str | None = None, dtype: Any = None, **options: Any
    ) -> None:
        function, options = resolve(loss, options)
        metric = metrics.MeanLoss(function, **options)
        self._start(metric, name or metric.name, dtype)
        self.loss, self.options = function, options

    def get_config(self) -> dict[str, Any]:
        return {"name": self.name, "dtype": self.dtype, **loss_config(self.loss, self.options)}

    @classmethod
    def from_config(cls, config: dict[str, Any]) -> "MeanLoss":
        return cls(**loss_arguments(config))


class Accuracy(Stateful):
    core = metrics.Accuracy


class BalancedAccuracy(Stateful):
    core = metrics.BalancedAccuracy


class TopKAccuracy(Stateful):
    core = metrics.TopKAccuracy


class Precision(Stateful):
    core = metrics.Precision


class Recall(Stateful):
    core = metrics.Recall


class Specificity(Stateful):
    core = metrics.Specificity


class F1(Stateful):
    core = metrics.F1


class FBeta(Stateful):
    core = metrics.FBeta


class MCC(Stateful):
    core = metrics.MCC


class CohenKappa(Stateful):
    core = metrics.CohenKappa


class Jaccard(Stateful):
    core = metrics.Jaccard


class MeanIoU(Stateful):
    core = metrics.MeanIoU


class Dice(Stateful):
    core = metrics.Dice


class ConfusionMatrix(Stateful):
    core = metrics.ConfusionMatrix


class LogLoss(Stateful):
    core = metrics.LogLoss


class BrierScore(Stateful):
    core = metrics.BrierScore


class CalibrationError(Stateful):
    core = metrics.CalibrationError


class Perplexity(Stateful):
    core = metrics.Perplexity


class MSE(Stateful):
    core = metrics.MSE


class RMSE(Stateful):
    core = metrics.RMSE


class MAE(Stateful):
    core = metrics.MAE


class MAPE(Stateful):
    core = metrics.MAPE


class MSLE(Stateful):
    core = metrics.MSLE


class R2(Stateful):
    core = metrics.R2


class ExplainedVariance(Stateful):
    core = metrics.ExplainedVariance


class Pearson(Stateful):
    core = metrics.Pearson


class Concordance(Stateful):
    core = metrics.Concordance


class CosineSimilarity(Stateful):
    core = metrics.CosineSimilarity


class RocAuc(_Binned):
    core = metrics.RocAuc


class AveragePrecision(_Binned):
    core = metrics.AveragePrecision


class PrecisionAtRecall(_Binned):
    core = metrics.PrecisionAtRecall


class RecallAtPrecision(_Binned):
    core = metrics.RecallAtPrecision


class SensitivityAtSpecificity(_Binned):
    core = metrics.SensitivityAtSpecificity


class SpecificityAtSensitivity(_Binned):
    core = metrics.SpecificityAtSensitivity


class Mean(_OfValues):
    core = metrics.Mean


class Sum(_OfValues):
    core = metrics.Sum


# In a package of their own, since Dice and CosineSimilarity are also the names of losses.
register(
    __name__,
    *(globals()[name] for name in __all__ if name != "ValidationMetrics"),
    package="lossmith.metrics",
)
