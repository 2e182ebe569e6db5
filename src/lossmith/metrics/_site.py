"""Where the inputs and states of a metric live, where the work is done, and in what precision."""

from typing import Any, NamedTuple

import numpy as np

from lossmith._backends import NUMPY, Array, Backend, DType, backend_of, find_backend, unwrap
from lossmith._inputs import convert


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
        """The array whose framework, device and precision a new state takes; None for host data."""
        return find_backend(*self.arrays)[1]


class Site(NamedTuple):
    """Where a state and its results live (`home`, beside `like`), and where the work is done (`xp`)."""

    home: Backend
    like: Array
    xp: Backend

    def fetch(self, value: Any, name: str = "an input") -> Array:
        """Host data, or an array of any framework, as an array of `xp`."""
        if value is None:
            return None
        source = backend_of(value)
        if source is not None and source is not self.xp:
            value = source.to_numpy(unwrap(value))
        return convert(self.xp, value, self.like, name)

    def fetch_batch(self, inputs: Inputs, takes_dict: bool = False) -> Inputs:
        """With `takes_dict`, a target that holds a loss's further inputs stays as it is."""
        pred, target, weight, mask = inputs
        if pred is None:
            raise TypeError("The prediction is None.")
        return Inputs(
            self._fixed(pred, "the prediction"),
            target if type(target) is dict and takes_dict else self._fixed(target, "the target"),
            self._fixed(weight, "weight"),
            self._fixed(mask, "mask"),
        )

    def _fixed(self, value: Any, name: str) -> Array:
        return None if value is None else self.xp.stop_gradient(self.fetch(value, name))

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
    home, array, xp = site.home, site.fetch(like) if site.like is None else site.like, site.xp
    dtype = xp.float64 if array is not None and array.dtype == home.float64 else xp.float32
    return site.send(xp.zeros(shape, dtype=dtype, device=None if xp is NUMPY else xp.device(array)))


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
