"""Eager CPU tensors: NumPy finds value and gradient in one pass, which a tape sees as one operation."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import tensorflow as tf
from tensorflow.python.ops.gradients_util import PossibleTapeGradientTypes as gradient_order

from lossmith._backends.host import as_numpy
from lossmith._backends.numpy import NUMPY
from lossmith._backends.terms import Array, Kernel


def evaluate(kernel: Kernel, operands: Sequence[Array], axis: int | None, divisor: Any) -> Array | None:
    """None if the tapes may want more than the formula's stated slope."""
    first, *others = operands
    order = gradient_order([first])
    if order > 1 or gradient_order([x for x in (*others, divisor) if tf.is_tensor(x)]):
        return None
    arrays = [x if x is None else as_numpy(x) for x in operands]
    divisor = None if divisor is None else float(divisor)
    if not order:
        return tf.convert_to_tensor(NUMPY.evaluate(kernel, arrays, axis, divisor))
    found = NUMPY.evaluate_with_gradient(kernel, arrays, axis, divisor)
    return None if found is None else _attached(first, *found)


def _attached(first: Array, result: Array, gradient: Array) -> Array:
    def backward(upstream: Array) -> Array:
        return tf.cast(tf.convert_to_tensor(upstream) * tf.convert_to_tensor(gradient), first.dtype)

    def forward(_: Array) -> tuple[Array, Callable[[Array], Array]]:
        return tf.convert_to_tensor(np.asarray(result)), backward

    return tf.custom_gradient(forward)(first)
