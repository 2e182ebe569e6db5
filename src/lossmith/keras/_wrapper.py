"""Any core or custom loss as a Keras loss."""

from collections.abc import Callable
from typing import Any

import keras
from keras.src.losses.loss import scale_loss_for_distribution

from lossmith._backends import Array
from lossmith._backends.autograph import unconverted
from lossmith.keras._conventions import mask_of, tensors
from lossmith.losses._lookup import by_name, resolve

#: Keras's names for the core's reductions. Its "mean" ignores the weights in the denominator.
_REDUCTIONS = {"mean_with_sample_weight": "mean", "sum": "sum", "none": "none", None: "none"}


def loss_config(loss: Callable[..., Array], options: dict[str, Any]) -> dict[str, Any]:
    """A core loss is saved by its name."""
    name = getattr(loss, "__name__", "")
    return dict(
        keras.saving.serialize_keras_object(
            {"loss": name if by_name().get(name) is loss else loss, **options}
        )
    )


def loss_arguments(config: dict[str, Any]) -> dict[str, Any]:
    """The constructor's arguments, from a config that holds a `loss_config`."""
    return {key: keras.saving.deserialize_keras_object(value) for key, value in config.items()}


@unconverted
class WrappedLoss(keras.losses.Loss):
    """A loss function of (pred, target), or the name of a core one, with its options. It gives the core's numbers.

    Keras's sample weights and mask become `weight` and `mask`. To save a model with a function of your own,
    register that with `keras.saving.register_keras_serializable`.

    >>> float(WrappedLoss("huber", delta=2.0)([0.0, 0.0], [3.0, 9.0], sample_weight=[1, 0]))
    4.0
    """

    def __init__(
        self,
        loss: Callable[..., Array] | str,
        reduction: str | None = "mean_with_sample_weight",
        name: str | None = None,
        dtype: Any = None,
        **options: Any,
    ) -> None:
        if reduction not in _REDUCTIONS:
            raise ValueError(
                f'reduction must be "mean_with_sample_weight" (the core\'s mean), "sum" or "none", got {reduction!r}.'
            )
        self.loss, self.options = resolve(loss, options)
        super().__init__(name or getattr(self.loss, "__name__", None), reduction, dtype)

    @unconverted
    def __call__(self, y_true: Any, y_pred: Any, sample_weight: Any = None) -> Array:
        mask, reduction = mask_of(y_pred), _REDUCTIONS[self.reduction]
        with keras.name_scope(self.name):
            xp, y_true, y_pred = tensors(y_true, y_pred)
            y_pred = xp.astype(y_pred, xp.float64 if self.dtype == "float64" else xp.float32, copy=False)
            if y_true.dtype == xp.float64:
                y_true = xp.astype(y_true, y_pred.dtype, copy=False)
            loss = self.loss(
                y_pred, y_true, weight=sample_weight, mask=mask, reduction=reduction, **self.options
            )
            return keras.ops.cast(
                scale_loss_for_distribution(loss) if reduction == "mean" else loss, self.dtype
            )

    def get_config(self) -> dict[str, Any]:
        return {**super().get_config(), **loss_config(self.loss, self.options)}

    @classmethod
    def from_config(cls, config: dict[str, Any]) -> "WrappedLoss":
        return cls(**loss_arguments(config))
