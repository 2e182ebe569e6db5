"""The namespace that formulas see: the array API, plus the primitives that the standard lacks.

Each primitive here is the generic twin, written in the standard alone. A backend overrides one only
with something equal in value and gradient. Kinks are built from `where`, since the frameworks
disagree on the gradients of abs, maximum and clip.
"""

import functools
import math
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext
from typing import TYPE_CHECKING, Any, NamedTuple, TypeAlias

import array_api_compat
import numpy as np

from lossmith._backends import normal
from lossmith._backends.host import as_numpy
from lossmith._backends.lattice import align_all_ways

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

_DLPACK_CPU = 1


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


class Backend:
    """An array API library, usable as `xp`."""

    name = "an array library"

    #: Whether eager CPU work that needs no gradient is faster on NumPy views of the arrays.
    prefers_numpy = False

    #: Whether autodiff may be following. If not, a formula may skip what only shapes its gradient.
    differentiates = True

    #: Whether one traced program runs on all devices, rather than one process on each.
    has_replicas = False

    #: Whether compiled code may take a state that grows from call to call.
    traces_can_grow = False

    #: Whether a `compiled` function compiles again for each shape that it meets.
    compiles_each_shape = False

    def __init__(self, library: Any) -> None:
        self.library = library
        # Copied, since forwarding through __getattr__ costs as much as a small operation.
        own = set(dir(self))
        vars(self).update({k: v for k, v in vars(library).items() if k[0] != "_" and k not in own})

    if TYPE_CHECKING:

        def __getattr__(self, name: str) -> Any: ...

    # Conversion and inspection

    def convert(self, value: Any, like: Array) -> Array:
        """`value`, an array of this backend or host data, on the device of `like`."""
        if not isinstance(value, type(like)):
            value = as_numpy(value)
            value = value.astype("float32") if value.dtype == "float16" else value  # not in the standard
        return self.asarray(value, device=self.device(like))

    def constant(self, table: Array, like: Array) -> Array:
        """`convert` for a NumPy array of ours, which never makes the host wait for a device."""
        return self.convert(table, like)

    def quiet(self) -> AbstractContextManager[Any]:
        """A context in which NaN and infinity show in results alone, without NumPy's warnings."""
        return np.errstate(all="ignore")

    def to_numpy(self, x: Array) -> Array:
        return as_numpy(x)

    def device(self, x: Array) -> Any:
        return x.device

    def kind(self, x: Array) -> str:
        """One of "bool", "integral", "real floating" and "complex floating"."""
        kinds = ("real floating", "integral", "bool", "complex floating")
        return next(kind for kind in kinds if self.isdtype(x.dtype, kind))

    def widest_float(self, like: Array) -> DType:
        return self.float64

    @property
    def index_dtype(self) -> DType:
        return self.int64

    def as_index(self, x: Array) -> Array:
        return self.astype(x, self.index_dtype, copy=False)

    def scalar(self, value: Any, dtype: DType, like: Array) -> Array:
        return self.asarray(value, dtype=dtype, device=self.device(like))

    def shape(self, x: Array) -> tuple[Any, ...]:
        """The lengths of the axes, symbolic where `x.shape` holds None."""
        return tuple(x.shape)

    def require_lengths(self, x: Array, like: Array, except_axis: int | None) -> Array:
        """`x`, made to fail at run time if an axis of unknown length differs from that of `like`."""
        return x

    def is_concrete(self, x: Array) -> bool:
        """Whether `x` holds values now, on whatever device, rather than standing for them in a trace."""
        return not array_api_compat.is_lazy_array(x)

    def is_readable(self, x: Array) -> bool:
        """Whether Python can read `x` now, without a trace breaking or a device synchronising."""
        return self.is_concrete(x) and x.__dlpack_device__()[0] == _DLPACK_CPU

    def count_true(self, x: Array) -> Array:
        return self.count_nonzero(x)

    def bounds(self, x: Array) -> tuple[float, float]:
        """The least and greatest entry of a readable, non-empty array; NaN if it holds one."""
        return float(self.min(x)), float(self.max(x))

    def are_indices(self, x: Array, length: int) -> bool:
        """Whether a readable, non-empty array of `index_dtype` lies within 0 to length - 1."""
        least, greatest = self.bounds(x)
        return least >= 0 and greatest < length

    # Gradients

    def stop_gradient(self, x: Array) -> Array:
        return x

    def is_tracked(self, x: Array) -> bool:
        """Whether `x` needs a gradient that the block executor would not find."""
        return False

    def recomputed(self, function: Callable[..., Array], *inputs: Array) -> Array:
        """function(*inputs), run again for the gradient so that its temporaries need not be kept."""
        return function(*inputs)

    def barrier(self, x: Array) -> Array:
        """`x`, hidden from a compiler that would reassociate arithmetic on it."""
        return x

    # Element by element

    def keep(self, mask: Array, x: Array) -> Array:
        """`x` where `mask` holds, and 0 elsewhere, whatever `x` holds there."""
        return self.where(mask, x, 0)

    def step(self, x: Array) -> Array:
        """1 where `x` is positive and 0 elsewhere, in the dtype of `x`."""
        return self.astype(x > 0, x.dtype)

    def reaches(self, x: Array, least: float) -> Array:
        """`step`, for x >= least."""
        return self.astype(x >= least, x.dtype)

    def relu(self, x: Array) -> Array:
        """max(x, 0), with gradient 0 at 0."""
        return self.where(x <= 0, 0.0, x)

    def clip(self, x: Array, min: float | None = None, max: float | None = None) -> Array:
        """The standard's clip, with gradient 1 on the bounds."""
        x = x if min is None else self.where(x < min, min, x)
        return x if max is None else self.where(x > max, max, x)

    def maximum(self, a: Any, b: Any) -> Array:
        """The standard's maximum. At a tie two arrays share the gradient, and a number takes all of it."""
        if isinstance(a, int | float):
            a, b = b, a
        return self.where(a <= b, b, a) if isinstance(b, int | float) else self.library.maximum(a, b)

    def minimum(self, a: Any, b: Any) -> Array:
        if isinstance(a, int | float):
            a, b = b, a
        return self.where(a >= b, b, a) if isinstance(b, int | float) else self.library.minimum(a, b)

    def softplus(self, x: Array) -> Array:
        """log(1 + exp(x))."""
        return self.relu(x) + self.softplus_excess(x)

    def softplus_excess(self, x: Array) -> Array:
        """softplus(x) - step(x) * x, which is log(1 + exp(-|x|)) with gradient 1/2 at 0."""
        return self.log1p(self.exp(self.where(x > 0, -x, x)))

    def sigmoid(self, x: Array) -> Array:
        return self.exp(self.where(x > 0, 0.0, x) - self.softplus_excess(x))

    def add_product(self, x: Array, a: Any, b: Array) -> Array:
        """x + a * b, where `a` may be a number. May write into `x`, so pass a temporary of the full shape."""
        return x + a * b

    def deduct(self, x: Array, y: Array) -> Array:
        """x - y. May write into `x` too."""
        return x - y

    def scale(self, x: Array, factor: Any) -> Array:
        """x * factor. May write into `x` too."""
        return x * factor

    def weigh(self, weight: Array, x: Array) -> Array:
        """weight * x, where 0 times infinity is 0."""
        return weight * self.where((weight == 0) & (self.abs(x) == math.inf), 0.0, x)

    def add_weighed(self, x: Array, weight: Array, y: Array) -> Array:
        """x + weigh(weight, y). May write into `x` too."""
        return x + self.weigh(weight, y)

    # Along the class axis. Labels keep that axis, with length 1.

    def log_softmax(self, x: Array, axis: int, labels: Array | None = None) -> Softmax:
        """The log of the softmax: all of it, or its entry at each label."""
        top = self.stop_gradient(self.max(x, axis=axis, keepdims=True))
        exps = self.exp(shifted := x - top)
        total = self.sum(exps, axis=axis, keepdims=True)
        wanted = shifted if labels is None else self.pick(x, labels, axis) - top
        return Softmax(wanted - self.log(total), exps, total)

    def positions(self, like: Array, axis: int) -> Array:
        """The indices 0, 1, 2... along `axis`, shaped to broadcast against `like`."""
        length = self.shape(like)[axis]
        indices = self.arange(length, dtype=self.index_dtype, device=self.device(like))
        return self.reshape(indices, (length,) + (1,) * (like.ndim - axis - 1))

    def is_label(self, labels: Array, like: Array, axis: int) -> Array:
        """The one-hot form of `labels`, as booleans in the shape of `like`."""
        return labels == self.positions(like, axis)

    def one_hot(self, labels: Array, like: Array, axis: int) -> Array:
        return self.astype(self.is_label(labels, like, axis), like.dtype)

    def pick(self, x: Array, labels: Array, axis: int) -> Array:
        """The entry of `x` at each label."""
        return self.take_along_axis(x, labels, axis=axis)

    def put(self, x: Array, labels: Array, value: Any, axis: int) -> Array:
        """`x` with `value` at each label. May write into `x`, so pass a temporary."""
        return self.where(self.is_label(labels, x, axis), value, x)

    def sort_order(self, x: Array, axis: int) -> Array:
        """argsort, with ties in any order."""
        return self.argsort(x, axis=axis)

    def segment_sum(self, index: Array, weight: Array | None, size: int) -> Array:
        """For each of `size` bins, how many flat indices name it, or the sum of their weights."""
        order = self.argsort(index)
        bins = self.arange(size + 1, dtype=index.dtype, device=self.device(index))
        edges = self.searchsorted(self.take(index, order), bins)
        if weight is not None:
            ordered = self.astype(self.take(weight, order), self.widest_float(weight))
            edges = self.take(self.cumulative_sum(ordered, include_initial=True), edges)
        return edges[1:] - edges[:-1]

    # Along the rows of a matrix

    def column_dots(self, a: Array, b: Array) -> Array:
        """The dot product of each column of `a` with that of `b`."""
        return self.sum(a * b, axis=0)

    def sort_flagged(self, x: Array, flags: Array) -> tuple[Array, Array]:
        """Each row of `x` in order, and the booleans that go with its entries. Ties come in any order."""
        order = self.sort_order(x, 1)
        return self.take_along_axis(x, order, axis=1), self.take_along_axis(flags, order, axis=1)

    def run_bounds(self, x: Array) -> Array:
        """For each row, 0 and then the index past each run of equal entries. The last one may repeat."""
        rows, length = self.shape(x)
        past = self.positions(x, 1) + 1
        following = x if x.shape[1] == 0 else self.concat([x[:, 1:], x[:, :1]], axis=1)
        ends = self.sort(self.where(x != following, past, length), axis=1)
        return self.concat([self.zeros((rows, 1), dtype=ends.dtype, device=self.device(x)), ends], axis=1)

    # Running a trained network in float32. These need no gradients.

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

    # Many devices

    def over_shards(self, function: Callable[..., Any], *arrays: Any) -> Any:
        """function(*arrays), whose result is whole on every device even if the arrays are sharded."""
        return function(*arrays)

    def stack_replicas(self, x: Array, group: Any) -> Array:
        """The `x` of every replica that runs this code, along a new first axis."""
        raise NotImplementedError(f"{self.name} has no replicas.")

    # Loops

    def fold(self, step: Callable[[Any, Array], Any], state: tuple[Array, ...], items: Array) -> Any:
        """The state after state = step(state, item) for each item on the first axis."""
        for item in self.unstack(items):
            state = step(state, item)
        return state

    def map_elements(self, function: Callable[..., Array], operands: Sequence[Array]) -> Array:
        """function(xp, *operands), which treats each element of their common shape on its own."""
        return function(self, *operands)

    def map_chunks(
        self, function: Callable[..., Array], rows: Sequence[Array], shared: Sequence[Array], size: int
    ) -> Array:
        """function(*rows, *shared), on at most `size` rows at a time, forward and backward.

        Any operand but the first may be None. The function treats each row on its own.
        """
        count, chunks = rows[0].shape[0], 1
        while chunks * size < count:  # doubling keeps torch.compile to a few graphs for all lengths
            chunks *= 2
        if chunks == 1:
            return function(*rows, *shared)
        results = []
        for chunk in range(chunks):
            start, stop = chunk * count // chunks, (chunk + 1) * count // chunks
            parts = [x if x is None else x[start:stop, ...] for x in rows]
            results.append(self.recomputed(function, *parts, *shared))
        return self.concat(results, axis=0)

    def ctc(self, log_probs: Array, labels: Array, frames: Array, lengths: Array, blank: int) -> Array:
        """-log of the summed probability of all alignments; infinite, with gradient 0, if there is none.

        `log_probs` is (samples, time, classes), and `labels` is (samples, length) with valid classes
        throughout. Only the first `frames` and `lengths` entries of each sample count.
        """
        return align_all_ways(self, log_probs, labels, frames, lengths, blank)

    # Running a loss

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
