"""The growing kind of state: the samples themselves, for what depends on their order."""

import abc
import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple, TypeAlias

from lossmith._backends import NUMPY, Array, Backend
from lossmith.metrics._site import HOST, Inputs, Reading, Site, find_site, is_eager, widened, zeros_like
from lossmith.metrics._tally import Part, Tally

#: Matrices with one row a sample: "pred", "target" and, unless all are 1, "weight".
Chunk: TypeAlias = dict[str, Array]

# Each update copies the tuple of chunks, so small ones are joined, a run at a time. Large ones never are.
_SMALL_CHUNK = 1 << 16
_CHUNKS_PER_JOIN = 32


class Rows(NamedTuple):
    """Matrices with one row a sample. All but `pred` may have one column, which then repeats."""

    pred: Array
    target: Array
    weight: Array | None
    mask: Array | None
    valid: Array | None


@dataclass(frozen=True, kw_only=True)
class Samples(Tally):
    """Keeps {"like": an empty array of its home, "chunks": a tuple}. Chunks stay where they are worked on."""

    fixed_size = False

    @property
    @abc.abstractmethod
    def columns(self) -> int: ...

    @abc.abstractmethod
    def rows(self, xp: Backend, inputs: Inputs) -> Rows:
        """The checked samples of one batch."""

    def init(self, like: Array | None) -> Part:
        return {"like": zeros_like(like, (0,)), "chunks": ()}

    def update(self, part: Part, inputs: Inputs) -> Part:
        site = _site(inputs, (part["like"],))
        if site.xp is not NUMPY and not (site.home.traces_can_grow or is_eager(site, inputs)):
            raise TypeError(
                f"{self.key} keeps every sample, so it cannot be updated in a graph. Update it outside, "
                "or pass bins= to a curve metric for a state of fixed size."
            )
        return self._extended(site, part, inputs)

    def of_batch(self, inputs: Inputs) -> Part:
        return self._extended(_site(inputs, ()), self.init(inputs.leading), inputs)

    def merge(self, part: Part, other: Part) -> Part:
        site = _site((), (part["like"], other["like"]))
        first, second = site.fetch(part["like"]), site.fetch(other["like"])
        fewer, more = sorted([part["chunks"], other["chunks"]], key=len)
        return self._part(site, (*more, *fewer), second if second.dtype == site.xp.float64 else first)

    def read(self, part: Part) -> Reading:
        site = _site((), (part["like"], *[chunk["pred"] for chunk in part["chunks"][:1]]))
        xp, like = site.xp, site.fetch(part["like"])
        chunk = self._joined(site, part["chunks"], like)
        return Reading(site, chunk, like.dtype, xp.any(xp.isnan(chunk["pred"])))

    def anchor(self, part: Part) -> Array:
        return part["like"]

    def to_arrays(self, part: Part) -> dict[str, Array]:
        like = HOST.fetch(part["like"])
        return {"like": like, **self._joined(HOST, part["chunks"], like)}

    def from_arrays(self, arrays: Mapping[str, Array], like: Array | None) -> Part:
        chunk = {name: HOST.fetch(x).copy() for name, x in arrays.items()}
        shapes = {name: x.shape for name, x in chunk.items() if name != "like"}
        length = shapes.get("pred", ())[:1]
        if (
            chunk.keys() - {"weight"} != {"like", "pred", "target"}
            or shapes["pred"] != (*length, self.columns)
            or any(shape not in ((*length, 1), shapes["pred"]) for shape in shapes.values())
        ):
            raise ValueError(f"The saved {self.key} is damaged: its arrays have the shapes {shapes}.")
        site = _site((like,), ())
        anchor = site.send(site.fetch(chunk.pop("like")))
        return {
            "like": anchor,
            "chunks": ({name: site.fetch(x) for name, x in chunk.items()},) if length[0] else (),
        }

    def _extended(self, site: Site, part: Part, inputs: Inputs) -> Part:
        xp, like = site.xp, site.fetch(part["like"])
        batch = site.fetch_batch(inputs)
        like = xp.astype(like, widened(site, like.dtype, inputs, batch))
        with xp.quiet():
            chunks = (*part["chunks"], xp.over_shards(lambda batch: _chunk(xp, self.rows(xp, batch)), batch))
        return self._part(site, chunks, like)

    def _part(self, site: Site, chunks: tuple[Chunk, ...], like: Array) -> Part:
        chunks = compacted(
            chunks, lambda one: math.prod(one["pred"].shape), lambda run: self._joined(site, run, like)
        )
        return {"like": site.send(like), "chunks": chunks}

    def _joined(self, site: Site, chunks: Sequence[Chunk], like: Array) -> Chunk:
        xp = site.xp
        chunks = [{name: site.fetch(x) for name, x in chunk.items()} for chunk in chunks]
        if not chunks:
            nothing = xp.zeros((0, self.columns), dtype=like.dtype, device=xp.device(like))
            return {"pred": nothing, "target": nothing}
        if len(chunks) == 1:
            return chunks[0]
        joined = {name: _concat(xp, [chunk[name] for chunk in chunks]) for name in ("pred", "target")}
        if any("weight" in chunk for chunk in chunks):
            weights = [c["weight"] if "weight" in c else xp.ones_like(c["pred"][:, :1]) for c in chunks]
            joined["weight"] = _concat(xp, weights)
        return joined


def compacted(
    chunks: tuple[Chunk, ...], size: Callable[[Chunk], int], join: Callable[[Sequence[Chunk]], Chunk]
) -> tuple[Chunk, ...]:
    """The chunks in their order, with the last ones joined once there is a run of small ones."""
    run = chunks[-_CHUNKS_PER_JOIN:]
    if len(run) == _CHUNKS_PER_JOIN and all(size(one) < _SMALL_CHUNK for one in run):
        return (*chunks[:-_CHUNKS_PER_JOIN], join(run))
    return chunks


def _site(inputs: tuple[Array, ...], kept: tuple[Array, ...]) -> Site:
    """A home without float64 leaves the samples on the host: it would round some of them into ties."""
    home, like, xp = site = find_site(inputs, kept)
    is_narrow = xp is not NUMPY and home.widest_float(like) != home.float64
    return Site(home, like, NUMPY) if is_narrow and is_eager(site, (*inputs, *kept)) else site


def _chunk(xp: Backend, rows: Rows) -> Chunk:
    """Copies, since callers reuse their buffers."""
    pred, target, weight, mask, valid = rows
    chunk = {"pred": pred if valid is None else xp.where(valid, pred, math.nan), "target": target}
    if weight is not None:
        chunk["weight"] = weight
    if mask is not None and xp is NUMPY and mask.shape[1] == 1:
        return {name: x.compress(mask[:, 0], axis=0) for name, x in chunk.items()}
    if mask is not None and weight is None:
        chunk["weight"] = xp.astype(mask, xp.float32)
    return {name: xp.concat([x], axis=0) for name, x in chunk.items()}


def _concat(xp: Backend, matrices: list[Array]) -> Array:
    columns = max(x.shape[1] for x in matrices)
    dtype = xp.float64 if any(x.dtype == xp.float64 for x in matrices) else matrices[0].dtype
    return xp.concat([xp.broadcast_to(xp.astype(x, dtype), (x.shape[0], columns)) for x in matrices], axis=0)
