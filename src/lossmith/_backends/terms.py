"""What formulas, executors and backends hand each other."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple, TypeAlias

Array: TypeAlias = Any
DType: TypeAlias = Any

#: The derivative of each loss by its prediction, computed on demand. None leaves it to autodiff.
#: It may come as a pair, (array, factor), if the factor is a number or one value a vector: the executor
#: then merges that with the weights, and saves a pass.
Slope: TypeAlias = Callable[[], Array | tuple[Array, Array]] | None

#: Maps a backend and the operands (or any block of them) to losses, their slope and their weights.
Kernel: TypeAlias = Callable[..., tuple[Array, Slope, Array | None]]

#: A linear layer's logits are made this many at a time, or in chunks of the least rows if that is more.
LOGITS_PER_CHUNK = 1 << 24
LEAST_ROWS_PER_CHUNK = 256  # with fewer, the matrix products wait for memory

#: NumPy and TensorFlow add the terms along an outer axis in turn, which drifts in float32 past this many.
LONGEST_RUNNING_SUM = 1 << 10


class Softmax(NamedTuple):
    """The softmax is exps / total. Those two serve slopes alone, so native versions leave them out."""

    log: Array
    exps: Array = None
    total: Array = None


class Square(NamedTuple):
    """Stands for losses that are `root` squared, whose sum needs no array of squares."""

    root: Array


class Layer(NamedTuple):
    """Stands for the logits hidden @ kernel.T + bias."""

    hidden: Array  # (rows, features)
    kernel: Array  # (classes, ..., features)
    bias: Array | None  # (classes, ...)

    @property
    def outputs(self) -> Any:
        return math.prod(self.kernel.shape[:-1])

    @property
    def rows_per_chunk(self) -> int:
        outputs = 1 << 15 if None in tuple(self.kernel.shape[:-1]) else self.outputs  # a typical vocabulary
        return max(LOGITS_PER_CHUNK // max(outputs, 1), LEAST_ROWS_PER_CHUNK)
