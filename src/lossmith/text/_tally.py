"""The state of a text metric: sums of a few statistics of each sample, which are taken on the host."""

import abc
import operator
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any, ClassVar, TypeVar

import numpy as np

from lossmith._backends import NUMPY, Array, Backend, DType
from lossmith.metrics import _words
from lossmith.metrics._protocol import Score
from lossmith.metrics._site import Inputs, Reading, Site, find_site
from lossmith.metrics._sums import Sums
from lossmith.metrics._tally import Part
from lossmith.metrics._words import Words
from lossmith.text._batch import Batch, Piece

#: The sums start with four for the signature, which weights leave alone: the number of samples, of those that
#: came as token ids, and of references, and the squares of each sample's number of references.
HEADER = 4

MAX_ORDER = 100  # of n-grams

Function = TypeVar("Function", bound=Callable[..., Any])


@dataclass(frozen=True, kw_only=True)
class TextSums(Sums):
    fixed_size = False  # its shapes stay, but no graph can update it

    @abc.abstractmethod
    def statistics(self, piece: Piece) -> Array:
        """By statistic and sample."""

    def per_sample(self, inputs: Inputs) -> Array:
        """What each sample adds to the sums, by sum and sample."""
        batch = Batch(inputs, getattr(self, "pad_id", None))
        columns = np.empty((*self.shape, len(batch.kept)))
        columns[0], columns[1], columns[2], columns[3] = 1, batch.holds_ids, batch.counts, batch.counts**2
        if len(batch.kept):
            columns[HEADER:] = (
                np.concatenate(list(map(self.statistics, batch.pieces())), axis=1) * batch.weight
            )
        if len(batch.kept) == batch.size:
            return columns
        padded = np.zeros((*self.shape, batch.size))
        padded[:, batch.kept] = columns
        return padded

    def resampler(self, inputs: Inputs) -> Callable[[Array], Part]:
        """For `metrics.bootstrap`: from the indices of some samples to their part, without counting again."""
        columns = self.per_sample(inputs)
        return lambda rows: _as_part(columns @ np.bincount(rows, minlength=columns.shape[1]))

    def count(self, xp: Backend, inputs: Inputs, dtype: DType) -> Words:
        return _words.split(xp, self.per_sample(inputs).sum(axis=1), dtype)

    def site(self, inputs: Inputs, kept: Array) -> Site:
        return find_site(tuple(map(_dense, inputs)), (kept,))._replace(xp=NUMPY)

    def init(self, like: Array | None) -> Part:
        return super().init(np.zeros(0) if like is None else _dense(like))  # text has no precision of its own

    def update(self, part: Part, inputs: Inputs) -> Part:
        counted = self.count(NUMPY, inputs, np.float64)
        site = self.site(inputs, part["high"])
        kept = self._fetch(site, part)
        total = self.combine(NUMPY, _words.recast(NUMPY, kept, np.float64), counted)
        total = _words.recast(NUMPY, total, np.float64 if site.home is NUMPY else kept.high.dtype)
        return {"high": site.send(total.high), "low": site.send(total.low)}

    def of_batch(self, inputs: Inputs) -> Part:
        if inputs.leading is not None:
            return self.update(self.init(inputs.leading), inputs)
        return _as_part(self.per_sample(inputs).sum(axis=1))

    def read(self, part: Part) -> Reading:
        site = find_site((), (part["high"],))._replace(xp=NUMPY)
        total = self._fetch(site, part)
        return Reading(site, _words.value(NUMPY, total), total.high.dtype, False)

    def _identity(self) -> tuple[str, dict[str, Any]]:
        kind, options = super()._identity()
        if callable(options.get("tokenize")):
            options["tokenize"] = tokenizer_name(options["tokenize"], options.pop("tokenizer_name", None))
        return kind, options


def _dense(x: Any) -> Any:
    """TensorFlow's ragged tensors have no device, but their values do."""
    return x.flat_values if hasattr(x, "ragged_rank") else x


def _as_part(sums: Array) -> Part:
    return {"high": sums, "low": np.zeros_like(sums)}


def tokenizer_name(tokenize: Any, name: str | None) -> str:
    """The same in every process, and unlike the name of any built-in tokeniser."""
    if isinstance(tokenize, str):
        return tokenize
    tokenize = getattr(tokenize, "func", tokenize)  # of a partial
    return f"custom:{name or getattr(tokenize, '__qualname__', type(tokenize).__qualname__)}"


class TextScore(Score):
    """A formula on the sums of a corpus, or on the statistics of each sample along a second axis."""

    higher_is_better: ClassVar[bool] = True

    @abc.abstractmethod
    def _result(self, reading: Reading, sums: Array) -> Any:
        """`sums` is the reading's data without the header."""

    def _from_part(self, part: Part) -> Any:
        reading = self._tally.read(part)
        return self._result(reading, reading.data[HEADER:])

    def _of_each(self, predictions: Any, references: Any, mask: Array | None) -> Any:
        inputs = Inputs(predictions, references, None, mask)
        columns = self._tally.per_sample(inputs)
        reading = self._tally.read(self._tally.init(inputs.leading))._replace(data=columns)
        return self._result(reading, columns[HEADER:])

    def _settle_tokens(self, tokenizers: Iterable[str]) -> None:
        """The options `tokenize` and `pad_id`."""
        options = vars(self)
        if not callable(options["tokenize"]):
            self._require_choice("tokenize", *tokenizers)
        if (pad_id := options["pad_id"]) is not None:
            try:
                ids = map(operator.index, pad_id if np.iterable(pad_id) else [pad_id])
                self._set("pad_id", tuple(sorted({x for x in ids if x >= 0})))
            except TypeError:
                raise TypeError(f"pad_id must be an integer or several, got {pad_id!r}.") from None


def one_batch_of(metric: type[TextScore]) -> Callable[[Function], Function]:
    """Tells `metrics.bootstrap` which metric a function stands for, so that it counts each sample once."""

    def mark(function: Function) -> Function:
        vars(function)["_metric"] = metric
        return function

    return mark
