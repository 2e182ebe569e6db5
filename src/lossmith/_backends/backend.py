"""A backend: the primitives, and the plain way to run a loss on them."""

import functools
import math
from collections.abc import Sequence
from typing import Any

from lossmith._backends.network import NetworkPrimitives
from lossmith._backends.terms import Array, Kernel, Layer, Square


class Backend(NetworkPrimitives):
    """An array API library, usable as `xp`."""

    def uses_blocks(self, x: Array) -> bool:
        """Whether `evaluate` may hand this first operand to the block executor."""
        return False

    def evaluate(self, kernel: Kernel, operands: Sequence[Array], axis: int | None, divisor: Any) -> Array:
        """The kernel's weighted losses; or, given a `divisor`, their sum divided by it.

        The operands are None or arrays of one rank. The first has the full shape, and the kernel's
        slope refers to it. The kernel may reduce over `axis` alone, keeping it with length 1.
        """
        return self.evaluate_whole(kernel, operands, axis, divisor)

    def evaluate_whole(
        self, kernel: Kernel, operands: Sequence[Array], axis: int | None, divisor: Any
    ) -> Array:
        """`evaluate`, never in blocks."""
        with self.quiet():
            losses, _, weight = kernel(self, *operands)
            return self.reduced(losses, weight, divisor)

    def evaluate_layer(
        self, kernel: Kernel, layer: Layer, rows: Sequence[Array], shared: Sequence[Array], divisor: Any
    ) -> Array:
        """`evaluate` on (logits, *rows, *shared) along axis 1, without holding all the layer's logits."""

        def losses_of(hidden: Array, *operands: Array) -> Array:
            *others, weights, bias = operands
            *outputs, features = self.shape(weights)
            matrix = self.reshape(weights, (math.prod(outputs), features))
            logits = self.matmul(hidden, self.matrix_transpose(matrix))
            logits = self.reshape(logits, (self.shape(hidden)[0], *outputs))
            return self.evaluate(kernel, [logits if bias is None else logits + bias, *others], 1, None)

        constants = [*shared, layer.kernel, layer.bias]
        losses = self.map_chunks(losses_of, [layer.hidden, *rows], constants, layer.rows_per_chunk)
        return self.reduced(losses, None, divisor)

    def reduced(self, losses: Array | Square, weight: Array | None, divisor: Any) -> Array:
        """The weighted losses; or, given a `divisor`, their sum divided by it."""
        if divisor is None:
            return self.spelled_out(losses) if weight is None else self.spelled_out(losses) * weight
        if weight is None and type(losses) is Square:
            total = self.sum_of_squares(losses.root)
        elif weight is None:
            total = self.sum(losses)
        else:
            total = self.sum(self.spelled_out(losses) * weight)
        return total if type(divisor) is int and divisor == 1 else self.divide_by(total, divisor)

    def spelled_out(self, losses: Array | Square) -> Array:
        return self.square(losses.root) if type(losses) is Square else losses

    def sum_of_squares(self, x: Array) -> Array:
        return self.sum(self.square(x))

    def divide_by(self, x: Array, divisor: Any) -> Array:
        """x / divisor, for a 0-d array or a Python number of any size."""
        return x / divisor


@functools.cache
def backend_for_library(library: Any) -> Backend:
    backend = Backend(library)
    backend.name = library.__name__
    return backend
