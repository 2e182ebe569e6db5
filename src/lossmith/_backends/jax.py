"""JAX, with or without 64-bit types."""

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp

from lossmith._backends.backend import Backend
from lossmith._backends.host import as_numpy
from lossmith._backends.numpy import NUMPY
from lossmith._backends.terms import Array, DType

_TERMS_PER_PARTIAL_SUM = 1024


class Jax(Backend):
    name = "JAX"
    prefers_numpy = True
    has_replicas = True
    compiles_each_shape = True

    def convert(self, value: Any, like: Array) -> Array:
        if isinstance(value, jax.Array):
            return value
        if isinstance(value, list | tuple) and any(isinstance(v, jax.Array) for v in jax.tree.leaves(value)):
            return jnp.asarray(value)  # jit turns a list argument into a list of tracers
        array = as_numpy(value)
        fitted = array.astype(jax.dtypes.canonicalize_dtype(array.dtype), copy=False)
        wrapped = array.dtype.kind in "iu" and fitted is not array and (fitted != array).any()
        return jnp.asarray(array.astype(float) if wrapped else fitted)

    def device(self, x: Array) -> Any:
        return None  # tracers have none, and uncommitted arrays follow their operands

    def widest_float(self, like: Array) -> DType:
        return jax.dtypes.canonicalize_dtype(jnp.float64)

    @property
    def index_dtype(self) -> DType:
        return int

    def is_concrete(self, x: Array) -> bool:
        if isinstance(x, jax.core.Tracer) or not x.is_fully_addressable:
            return False
        # Under jit a captured array is concrete, but nothing computed from it is.
        return not isinstance(jnp.negative(0), jax.core.Tracer)

    def is_readable(self, x: Array) -> bool:
        return self.is_concrete(x) and all(device.platform == "cpu" for device in x.devices())

    def bounds(self, x: Array) -> tuple[float, float]:
        return NUMPY.bounds(as_numpy(x))

    def stop_gradient(self, x: Array) -> Array:
        return jax.lax.stop_gradient(x)

    def barrier(self, x: Array) -> Array:
        return jax.lax.optimization_barrier(x)  # type: ignore[no-untyped-call]

    def abs(self, x: Array) -> Array:
        return x * jnp.sign(x)  # jnp.abs has gradient 1 at 0

    def matmul(self, a: Array, b: Array) -> Array:
        return jnp.matmul(a, b, precision="highest")  # accelerators round the factors by default

    def fold(self, step: Callable[[Any, Array], Any], state: tuple[Array, ...], items: Array) -> Any:
        return jax.lax.scan(lambda state, item: (step(state, item), None), state, items)[0]

    def map_chunks(
        self, function: Callable[..., Array], rows: Sequence[Array], shared: Sequence[Array], size: int
    ) -> Array:
        if len(rows[0]) <= size:
            return function(*rows, *shared)

        def of_row(row: Sequence[Array]) -> Array:
            return function(*(x if x is None else x[None] for x in row), *shared)[0]

        return jax.lax.map(jax.checkpoint(of_row), list(rows), batch_size=size)

    # Compiled once a shape. An eager scan would compile on every call.
    @functools.partial(jax.jit, static_argnums=(0, 5))
    def ctc(self, log_probs: Array, labels: Array, frames: Array, lengths: Array, blank: int) -> Array:
        return super().ctc(log_probs, labels, frames, lengths, blank)

    def segment_sum(self, index: Array, weight: Array | None, size: int) -> Array:
        if weight is None:
            return jnp.zeros(size, int).at[index].add(1)
        weight = weight.astype(self.widest_float(weight))
        if weight.dtype == jnp.float64:
            return jnp.zeros(size, weight.dtype).at[index].add(weight)
        # A scatter adds its terms in turn, which drifts in float32. So keep each sum short, and sum
        # the leading bits, which add without rounding, apart from the rest.
        terms = max(_TERMS_PER_PARTIAL_SUM, size)
        partial = jnp.zeros((math.ceil(index.size / terms), size), weight.dtype)
        cells = partial.at[jnp.arange(index.size) // terms, index]
        leading = jax.lax.reduce_precision(weight, exponent_bits=8, mantissa_bits=7)
        return cells.add(leading).sum(axis=0) + cells.add(weight - leading).sum(axis=0)

    def find_device(self, device: Any) -> Any:
        if not isinstance(device, str):
            return device
        platform, _, index = device.partition(":")
        try:
            return jax.local_devices(backend=platform)[int(index or 0)]
        except (RuntimeError, IndexError, ValueError) as error:
            raise ValueError(f"JAX has no device {device!r}: {error}") from None

    def place(self, x: Array, device: Any) -> Array:
        return jax.device_put(x, device)

    def compiled(self, function: Callable[..., Array]) -> Callable[..., Array]:
        return jax.jit(function)

    def gelu(self, x: Array) -> Array:
        return x * (0.5 + 0.5 * jax.lax.erf(x / math.sqrt(2)))

    def over_shards(self, function: Callable[..., Any], *arrays: Any) -> Any:
        # On explicit mesh axes, each scatter and sort would have to be told how to shard its result.
        meshes = [jax.typeof(x).sharding.mesh for x in jax.tree.leaves(arrays) if isinstance(x, jax.Array)]
        mesh = next((mesh for mesh in meshes if mesh.explicit_axes), None)
        if mesh is None:
            return function(*arrays)
        whole = jax.NamedSharding(mesh, jax.P())  # type: ignore[no-untyped-call]
        with jax.sharding.use_abstract_mesh(mesh):
            return jax.sharding.auto_axes(function, axes=mesh.explicit_axes, out_sharding=whole)(*arrays)

    def stack_replicas(self, x: Array, group: Any) -> Array:
        if group is None:
            raise ValueError(
                "In JAX, pass the name of the shard_map or pmap axis. Outside those, a state already "
                "holds all the shards of its inputs."
            )
        # Unlike all_gather, a sum is known to be the same on every device, as out_specs=P() demands.
        slots = jnp.zeros((jax.lax.axis_size(group), *x.shape), x.dtype)
        return jax.lax.psum(slots.at[jax.lax.axis_index(group)].set(x), group)  # type: ignore[no-untyped-call]

    def divide_by(self, x: Array, divisor: Any) -> Array:
        return x / jnp.asarray(divisor, x.dtype)  # a bare int would have to fit int32


JAX = Jax(jnp)
