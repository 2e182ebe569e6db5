"""The generic twins of the primitives that run a trained network in float32. They need no gradients."""

import math
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from typing import Any

from lossmith._backends import normal
from lossmith._backends.generic import Primitives
from lossmith._backends.terms import Array


class NetworkPrimitives(Primitives):
    def find_device(self, device: Any) -> Any:
        """The device that a user named, or the default one for None. Raises if there is no such device."""
        return device

    def place(self, x: Array, device: Any) -> Array:
        """A NumPy array of ours on a device from `find_device`. The two may share memory."""
        return self.asarray(x, device=device)

    def inference(self, device: Any) -> AbstractContextManager[Any]:
        """A context in which work runs on `device`, in the dtype of its operands, and keeps no gradients."""
        return nullcontext()

    def compiled(self, function: Callable[..., Array]) -> Callable[..., Array]:
        """A function of nests of arrays, compiled where eager calls are slow."""
        return function

    def linear(self, x: Array, kernel: Array, bias: Array) -> Array:
        """x @ kernel + bias, for a matrix `x`."""
        return self.matmul(x, kernel) + bias

    def layer_norm(self, x: Array, gain: Array, bias: Array, epsilon: float) -> Array:
        """Each row of a matrix, standardised and then scaled and shifted."""
        centred = x - self.mean(x, axis=-1, keepdims=True)
        variance = self.mean(centred * centred, axis=-1, keepdims=True)
        return centred / self.sqrt(variance + epsilon) * gain + bias

    def gelu(self, x: Array) -> Array:
        """x times the normal distribution function of x. May write into `x`, so pass a temporary."""
        size = self.abs(x)
        return self.relu(x) - size * normal.upper_tail(self, size)

    def tanh_gelu(self, x: Array) -> Array:
        """The tanh approximation of `gelu`. May write into `x` too."""
        return 0.5 * x * (1 + self.tanh(x * (normal.LINEAR + normal.CUBIC * x * x)))

    def attention(self, queries: Array, keys: Array, values: Array, mask: Array) -> Array:
        """softmax(queries @ keys.T / sqrt(features)) @ values, on (samples, heads, positions, features).

        Only the keys where `mask`, of shape (samples, positions), holds are seen. Each sample needs one.
        """
        logits = self.matmul(queries / math.sqrt(queries.shape[-1]), self.matrix_transpose(keys))
        logits = self.where(mask[:, None, None, :], logits, -math.inf)
        exps = self.exp(logits - self.max(logits, axis=-1, keepdims=True))
        return self.matmul(exps, values) / self.sum(exps, axis=-1, keepdims=True)
