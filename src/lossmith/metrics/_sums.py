"""The fixed-size kind of state: one array of running sums."""

import abc
import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial, reduce

from lossmith._backends import NUMPY, Array, Backend, DType, backend_of
from lossmith._backends.threads import map_on_cores
from lossmith.metrics import _words
from lossmith.metrics._site import HOST, Inputs, Reading, Site, find_site, widened, zeros_like
from lossmith.metrics._tally import Part, Tally
from lossmith.metrics._words import Words

#: Large batches on the host are tallied this many numbers at a time: in cache, and on several cores.
PIECE_SIZE = 1 << 19

MAX_STATE_SIZE = 1 << 30


@dataclass(frozen=True, kw_only=True)
class Sums(Tally):
    """Keeps {"high": ..., "low": ...}, in a plain dict since torch.load refuses named tuples."""

    fixed_size = True
    takes_named_targets = False

    @property
    @abc.abstractmethod
    def shape(self) -> tuple[int, ...]: ...

    def splits(self, pred: tuple[int, ...], target: tuple[int, ...] | None) -> bool:
        """Whether inputs of these shapes surely hold separate samples along their first axis."""
        return False

    @abc.abstractmethod
    def count(self, xp: Backend, inputs: Inputs, dtype: DType) -> Words:
        """The sums of one batch."""

    def combine(self, xp: Backend, first: Words, second: Words) -> Words:
        return _words.add(xp, first, second)

    def site(self, inputs: Inputs, kept: Array) -> Site:
        return find_site(inputs.arrays, (kept,))

    def init(self, like: Array | None) -> Part:
        if math.prod(self.shape) > MAX_STATE_SIZE:
            raise ValueError(
                f"A state of shape {self.shape} is past the limit of 2^30 numbers. Pass fewer classes or bins."
            )
        return {word: zeros_like(like, self.shape) for word in Words._fields}

    def update(self, part: Part, inputs: Inputs) -> Part:
        return self._updated(part, inputs, is_empty=False)

    def of_batch(self, inputs: Inputs) -> Part:
        return self._updated(self.init(inputs.leading), inputs, is_empty=True)

    def _updated(self, part: Part, inputs: Inputs, is_empty: bool) -> Part:
        site = self.site(inputs, part["high"])
        xp, batch = site.xp, site.fetch_batch(inputs, self.takes_named_targets)
        with xp.quiet():
            total = self._fetch(site, part)
            total = _words.recast(xp, total, widened(site, total.high.dtype, inputs, batch))
            return _send(site, xp.over_shards(partial(self._counted_in, xp, is_empty), total, batch))

    def _counted_in(self, xp: Backend, is_empty: bool, total: Words, batch: Inputs) -> Words:
        dtype = total.high.dtype
        if xp is not NUMPY or batch.pred.size <= PIECE_SIZE:
            counted = self.count(xp, batch, dtype)
            return counted if is_empty and xp is NUMPY else self.combine(xp, total, counted)

        def count(piece: Inputs) -> Words:
            with xp.quiet():  # which each thread must ask for
                return self.count(xp, piece, dtype)

        return reduce(partial(self.combine, xp), map_on_cores(count, self._pieces(batch)), total)

    def merge(self, part: Part, other: Part) -> Part:
        site = find_site((), (part["high"], other["high"]))
        xp = site.xp
        with xp.quiet():
            first, second = self._fetch(site, part), self._fetch(site, other)
            dtype = xp.float64 if second.high.dtype == xp.float64 else first.high.dtype
            total = self.combine(xp, _words.recast(xp, first, dtype), _words.recast(xp, second, dtype))
        return _send(site, total)

    def merge_replicas(self, part: Part, stack: Callable[[Array], Array]) -> Part:
        home, like, _ = find_site((), (part["high"],))
        site = Site(home, like, home)
        each = stack(home.stack(list(self._fetch(site, part))))

        def step(total: tuple[Array, Array], words: Array) -> tuple[Array, ...]:
            return tuple(self.combine(home, Words(*total), Words(words[0, ...], words[1, ...])))

        return _send(site, Words(*home.fold(step, (each[0, 0, ...], each[0, 1, ...]), each[1:, ...])))

    def read(self, part: Part) -> Reading:
        site = find_site((), (part["high"],))
        xp, total = site.xp, self._fetch(site, part)
        return Reading(site, _words.value(xp, total), total.high.dtype, xp.any(xp.isnan(total.high)))

    def exact(self, part: Part) -> Array:
        """The sums in float64. Where that is missing and float32 would round a count, as a NumPy array."""
        (home, like, xp), sums, _, spoiled = self.read(part)
        if home.widest_float(like) != home.float64 and xp.is_concrete(sums):
            on_host = _words.value(NUMPY, Words(**self.to_arrays(part)))
            if abs(on_host).max() >= 2**24:
                return on_host
        return Site(home, like, xp).send(xp.where(spoiled, math.nan, sums))

    def anchor(self, part: Part) -> Array:
        return part["high"]

    def to_arrays(self, part: Part) -> dict[str, Array]:
        return _send(HOST, self._fetch(HOST, part))

    def from_arrays(self, arrays: Mapping[str, Array], like: Array | None) -> Part:
        if arrays.keys() != set(Words._fields):
            raise ValueError(f"The saved {self.key} has the arrays {sorted(arrays)}, not high and low.")
        site = find_site((like,), ())
        return _send(site, self._fetch(site, {name: HOST.fetch(x).copy() for name, x in arrays.items()}))

    def _fetch(self, site: Site, part: Part) -> Words:
        """A part, perhaps read from a file or made by another framework, as arrays of `site.xp`."""
        home, high, low = site.home, part["high"], part["low"]
        if tuple(high.shape) != self.shape or tuple(low.shape) != self.shape:
            raise ValueError(f"The state of {self.key} has shape {tuple(high.shape)}, not {self.shape}.")
        if (
            home is not NUMPY
            and backend_of(high) is not home
            and home.widest_float(site.like) != home.float64
        ):
            high, low = _words.recast(NUMPY, Words(HOST.fetch(high), HOST.fetch(low)), NUMPY.float32)
        return Words(site.fetch(high), site.fetch(low))

    def _pieces(self, batch: Inputs) -> list[Inputs]:
        shapes = [None if x is None else getattr(x, "shape", ()) for x in batch]
        rows = len(batch.pred)
        size = max(PIECE_SIZE, 16 * math.prod(self.shape))  # each piece also passes over the state
        share_rows = all(shape is None or shape[:1] == (rows,) for shape in shapes)
        if not (share_rows and self.splits(batch.pred.shape, shapes[1])):
            return [batch]
        step = max(size * rows // batch.pred.size, 1)
        return [
            Inputs(*[x if x is None else x[at : at + step] for x in batch]) for at in range(0, rows, step)
        ]


def _send(site: Site, total: Words) -> Part:
    return {"high": site.send(total.high), "low": site.send(total.low)}


def count_cells(
    xp: Backend, cell: Array, weight: Array | None, mask: Array | None, shape: tuple[int, ...]
) -> Array:
    """An array of `shape` with the number, or the weight, of the unmasked items in each flat `cell`."""
    size = math.prod(shape)
    if mask is not None:
        cell = xp.where(mask, cell, size)
    if weight is not None:
        weight = xp.reshape(xp.broadcast_to(weight, xp.shape(cell)), (-1,))
    return xp.reshape(xp.segment_sum(xp.reshape(cell, (-1,)), weight, size + 1)[:size], shape)
