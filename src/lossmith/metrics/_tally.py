"""A tally is a kind of state: what to keep of each batch. Many metrics read the same one."""

import abc
import dataclasses
from collections.abc import Callable, Mapping
from typing import Any, ClassVar, NamedTuple, TypeAlias

import numpy as np

from lossmith._backends import NUMPY, Array, Backend, DType, backend_of, find_backend, unwrap
from lossmith._inputs import align, align_mask, both, convert, neutral, working_dtype
from lossmith._values import Range, check_range

#: What one tally keeps: a dict of arrays, or of tuples of such dicts.
Part: TypeAlias = dict[str, Any]

_WEIGHT_RANGE = Range(0, 3e38, "A weight of {value:.9g} is negative or not finite.")


class Inputs(NamedTuple):
    pred: Array
    target: Array
    weight: Array | None
    mask: Array | None

    @property
    def arrays(self) -> tuple[Any, ...]:
        return (*self, *self.target.values()) if type(self.target) is dict else self

    @property
    def leading(self) -> Array:
        """The array whose framework, device and precision a new state takes."""
        first = find_backend(*self.arrays)[1]
        return self.pred if first is None else first


class Site(NamedTuple):
    """Where a state and its results live (`home`, beside `like`), and where the work is done (`xp`)."""

    home: Backend
    like: Array
    xp: Backend

    def fetch(self, value: Any) -> Array:
        """Host data, or an array of any framework, as an array of `xp`."""
        if value is None:
            return None
        source = backend_of(value)
        if source is not None and source is not self.xp:
            value = source.to_numpy(unwrap(value))
        return NUMPY.convert(value, None) if self.xp is NUMPY else convert(self.xp, value, self.like)

    def fetch_batch(self, inputs: Inputs) -> Inputs:
        """A dict of a loss's further inputs stays as it is."""
        return Inputs(
            *[x if x is None or type(x) is dict else self.xp.stop_gradient(self.fetch(x)) for x in inputs]
        )

    def send(self, x: Array) -> Array:
        """An array of `xp` as one of `home`."""
        return x if self.xp is self.home else self.home.convert(x, self.like)


HOST = Site(NUMPY, None, NUMPY)


def find_site(inputs: tuple[Any, ...], kept: tuple[Array, ...]) -> Site:
    """The inputs decide the home, or else the state. Eager CPU work runs faster on NumPy's views."""
    home, like = find_backend(*inputs)
    for array in kept:
        if like is None:
            home, like = find_backend(array)
    on_host = home.prefers_numpy and home.is_readable(like) and not _has_tracer(home, like, (*inputs, *kept))
    return Site(home, like, NUMPY if on_host else home)


def is_eager(site: Site, arrays: tuple[Any, ...]) -> bool:
    """Whether the site's `like` and all these arrays hold values now."""
    return site.like is None or (
        site.home.is_concrete(site.like) and not _has_tracer(site.home, site.like, arrays)
    )


def _has_tracer(home: Backend, like: Array, arrays: tuple[Any, ...]) -> bool:
    """Under jax.vmap, some arrays may be traced while `like` is not."""
    for x in arrays:
        if (
            x is not None
            and type(x) is not type(like)
            and backend_of(x) is home
            and not home.is_concrete(unwrap(x))
        ):
            return True
    return False


def zeros_like(like: Array | None, shape: tuple[int, ...]) -> Array:
    """Zeros in the framework, device and working precision of `like`."""
    site = find_site((like,), ())
    array = site.fetch(0 if like is None else like)
    dtype = working_dtype(site.xp, (like,), (array,))
    return site.send(site.xp.zeros(shape, dtype=dtype, device=site.xp.device(array)))


def widened(site: Site, dtype: DType, given: Inputs, batch: Inputs) -> DType:
    """The dtype of a state after a batch, which float64 predictions or weights of its own home widen.

    In a graph the weights do not, since a loop there must keep its dtypes.
    """
    xp, home = site.xp, site.home
    if batch.pred.dtype == xp.float64 and (home is NUMPY or backend_of(given.pred) is home):
        return xp.float64
    if batch.weight is None or batch.weight.dtype != xp.float64 or not is_eager(site, ()):
        return dtype
    is_own = (
        not isinstance(given.weight, list | tuple | float)
        if home is NUMPY
        else backend_of(given.weight) is home
    )
    return xp.float64 if is_own else dtype


class Reading(NamedTuple):
    """A tally's data, ready for a formula."""

    site: Site
    data: Any
    dtype: DType  # of results
    spoiled: Array  # whether a trace or an accelerator let bad input in

    def result(self, score: Any) -> Any:
        """An array of `xp`, or a tuple or list of such, as users get it."""
        if isinstance(score, list):
            return [self.result(one) for one in score]
        if isinstance(score, tuple):
            return type(score)(*[self.result(one) for one in score])
        xp, home = self.site.xp, self.site.home
        score = xp.where(self.spoiled, np.nan, xp.astype(score, self.dtype))
        return score[()] if home is NUMPY else self.site.send(score)  # NumPy's reductions give scalars


class Tally(abc.ABC):
    """Each kind is a frozen dataclass, whose fields are the options that shape what it keeps."""

    name: ClassVar[str]
    #: Whether its arrays keep their shapes, as a graph needs.
    fixed_size: ClassVar[bool]
    # torch.compile can follow neither dataclasses.fields nor cached_property.
    __dataclass_fields__: ClassVar[dict[str, dataclasses.Field[Any]]]
    _key: str | None = None

    @property
    def key(self) -> str:
        """Names its part of a state. Saved states depend on this, so options at their defaults stay out."""
        key = self._key
        if key is None:
            name, options = self._identity()
            key = f"{name}({','.join([f'{option}={options[option]!r}' for option in sorted(options)])})"
            object.__setattr__(self, "_key", key)
        return key

    def _identity(self) -> tuple[str, dict[str, Any]]:
        fields = self.__dataclass_fields__.items()
        return self.name, {
            name: getattr(self, name) for name, field in fields if getattr(self, name) != field.default
        }

    @abc.abstractmethod
    def init(self, like: Array | None) -> Part: ...

    @abc.abstractmethod
    def update(self, part: Part, inputs: Inputs) -> Part: ...

    @abc.abstractmethod
    def merge(self, part: Part, other: Part) -> Part: ...

    @abc.abstractmethod
    def read(self, part: Part) -> Reading: ...

    @abc.abstractmethod
    def anchor(self, part: Part) -> Array:
        """An array of the part that has its framework, device and precision."""

    @abc.abstractmethod
    def to_arrays(self, part: Part) -> dict[str, Array]:
        """The part as NumPy arrays, by name."""

    @abc.abstractmethod
    def from_arrays(self, arrays: Mapping[str, Array], like: Array | None) -> Part: ...

    def of_batch(self, inputs: Inputs) -> Part:
        return self.update(self.init(inputs.leading), inputs)

    def merge_replicas(self, part: Part, stack: Callable[[Array], Array]) -> Part:
        """The merged parts of all replicas, where `stack` collects an array from each."""
        raise TypeError(
            f"{self.key} grows with the data, so replicas cannot exchange it. Pass bins= to a curve metric, "
            "or take the states out and `merge` them."
        )


def require_target(inputs: Inputs) -> None:
    if inputs.target is None:
        raise TypeError("This metric needs a target.")


def aligned(xp: Backend, inputs: Inputs, like: Array, axis: int | None) -> tuple[Array | None, Array | None]:
    """The weight and the mask, in the rank of `like`."""
    return (
        None if inputs.weight is None else align(xp, inputs.weight, like, axis, "weight"),
        None if inputs.mask is None else align_mask(xp, inputs.mask, like, axis),
    )


def checked_weight(
    xp: Backend, weight: Array | None, mask: Array | None
) -> tuple[Array | None, Array | None]:
    """The weight in the widest float, 0 under the mask, and whether it is valid."""
    if weight is None:
        return None, None
    weight = neutral(xp, weight, mask, xp.widest_float(weight))
    return weight, everywhere(xp, check_range(xp, weight, _WEIGHT_RANGE))


def everywhere(xp: Backend, *checks: Array | None) -> Array | None:
    """Whether all the checks hold throughout; None if that is known."""
    verdict = None
    for valid in checks:
        if valid is not None:
            verdict = both(verdict, xp.all(valid))
    return verdict


def as_rows(xp: Backend, x: Array | None, like: Array, axis: int | None, columns: int) -> Array:
    """`x`, which broadcasts against `like`, as a matrix: `axis` gives the columns, or 1 if `x` repeats there."""
    if x is None:
        return None
    shape = list(xp.shape(like))
    if axis is None:
        return xp.reshape(xp.broadcast_to(x, tuple(shape)), (-1, 1))
    shape[axis] = 1 if x.shape[axis] == 1 else columns
    order = (*range(axis), *range(axis + 1, like.ndim), axis)
    return xp.reshape(xp.permute_dims(xp.broadcast_to(x, tuple(shape)), order), (-1, shape[axis]))


def ratio(xp: Backend, part: Array | float, whole: Array, empty: float = 0.0) -> Array:
    """part / whole, or `empty` where the whole is 0."""
    return xp.where(whole == 0, empty, part / xp.where(whole == 0, 1.0, whole))
