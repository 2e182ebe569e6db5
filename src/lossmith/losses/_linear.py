"""Cross-entropy fused with the linear layer before it."""

import math
from collections.abc import Sequence
from typing import Any, Unpack

from lossmith._backends import Array, Backend, DType, Kernel, Layer
from lossmith._inputs import align, convert, has_labels, lengths_agree, neutral, shapes_agree
from lossmith._typing import loss_function
from lossmith.losses._batch import Batch, Reduce
from lossmith.losses._categorical import LOGITS, reduce_log_loss
from lossmith.losses._entry import enter_loss, refuse_ignore_index, set_labels
from lossmith.losses._logs import TARGET_RANGE


@loss_function
def linear_cross_entropy(
    hidden: Array,
    kernel: Array,
    target: Array,
    *,
    bias: Array | None = None,
    class_weight: Array | None = None,
    label_smoothing: float = 0.0,
    ignore_index: int | None = None,
    **options: Unpack[Reduce],
) -> Array:
    """`softmax_cross_entropy` of hidden @ kernel.T + bias, with only a chunk of those logits in memory.

    Args:
        hidden: (..., features).
        kernel: (classes, features), as in torch's Linear and in embedding tables. Keras and Flax store a
            dense layer's kernel transposed.
        target: labels (...), or distributions (..., classes).
        bias: (classes,).

    >>> round(float(linear_cross_entropy([[1.0]], [[3.2], [5.1], [-1.7]], [0])), 4)
    2.0404
    """
    xp, states, matrix, dtype = enter_loss(hidden, kernel, options, target, bias, second="the kernel")
    target, bias = (
        convert(xp, target, states, "the target"),
        None if bias is None else convert(xp, bias, states, "bias"),
    )
    _require_layer(states, matrix, bias)
    *lead, features = xp.shape(states)
    rows, axis = math.prod(lead), len(lead)

    flat: dict[str, Any] = dict(options)
    for name in ("weight", "mask"):
        if flat.get(name) is not None:
            flat[name] = xp.reshape(
                xp.broadcast_to(align(xp, flat[name], states, axis, name), (*lead, 1)), (rows,)
            )
    batch = LayerBatch(xp, Layer(xp.reshape(states, (rows, features)), matrix, bias), None, dtype, **flat)
    if has_labels((*tuple(states.shape)[:-1], matrix.shape[0]), target, axis):
        set_labels(batch, xp.reshape(target, (rows,)), ignore_index)
    else:
        refuse_ignore_index(ignore_index)
        batch.target = xp.reshape(target, (rows, batch.length(1)))
    loss = reduce_log_loss(batch, LOGITS, class_weight, label_smoothing, target_range=TARGET_RANGE)
    return xp.reshape(loss, tuple(lead)) if batch.reduction == "none" else loss


def _require_layer(hidden: Array, kernel: Array, bias: Array | None) -> None:
    if not hidden.ndim or kernel.ndim != 2 or not lengths_agree(hidden.shape[-1], kernel.shape[1]):
        raise ValueError(
            f"hidden has shape {tuple(hidden.shape)} and the kernel {tuple(kernel.shape)}, but they need "
            "(..., features) and (classes, features). A Keras or Flax kernel needs transposing."
        )
    if kernel.shape[0] in (0, 1):
        raise ValueError(f"A kernel of shape {tuple(kernel.shape)} has at most one class.")
    if bias is not None and not shapes_agree(tuple(bias.shape), (kernel.shape[0],)):
        raise ValueError(f"bias has shape {tuple(bias.shape)}, but the kernel has {kernel.shape[0]} classes.")


class LayerBatch(Batch):
    """A batch whose prediction is a layer's logits, with classes on axis 1. `pred` only lends its shape."""

    def __init__(self, xp: Backend, layer: Layer, target: Array | None, dtype: DType, **options: Any) -> None:
        shape = (xp.shape(layer.hidden)[0], 1, *xp.shape(layer.kernel)[1:-1])
        super().__init__(
            xp, xp.broadcast_to(xp.scalar(0, dtype, layer.hidden), shape), target, dtype, 1, **options
        )
        self.layer = layer

    def length(self, axis: int) -> Any:
        return self.xp.shape(self.layer.kernel)[0] if axis == 1 else super().length(axis)

    def _evaluate(self, kernel: Kernel, operands: Sequence[Array], axis: int | None, divisor: Any) -> Array:
        xp, (hidden, matrix, bias) = self.xp, self.layer
        used = self.mask
        if used is not None and used.ndim > 2:
            used = xp.any(used, axis=tuple(range(2, used.ndim)))
        layer = Layer(
            neutral(xp, hidden, used, self.dtype),
            neutral(xp, matrix, None, self.dtype),
            None if bias is None else neutral(xp, bias, None, self.dtype),
        )
        _, *rows, class_weight = operands
        if class_weight is not None and class_weight.shape[0] == 1:  # one a class, rather than one a row
            return xp.evaluate_layer(kernel, layer, rows, [class_weight], divisor)
        return xp.evaluate_layer(kernel, layer, [*rows, class_weight], [], divisor)
