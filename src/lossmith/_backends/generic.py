"""The namespace that formulas see: the array API, plus the primitives that the standard lacks.

Each primitive here is the generic twin, written in the standard alone. A backend overrides one only
with something equal in value and gradient. Kinks are built from `where`, since the frameworks
disagree on the gradients of abs, maximum and clip.
"""

import math
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from typing import TYPE_CHECKING, Any

import array_api_compat
import numpy as np

from lossmith._backends.host import as_numpy
from lossmith._backends.lattice import align_all_ways
from lossmith._backends.terms import Array, DType, Softmax

_DLPACK_CPU = 1


class Primitives:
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
