"""BLEURT over a corpus: the mean of its pairs' scores."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any, Unpack

import numpy as np

from lossmith._backends import NUMPY, Array
from lossmith.metrics._arrays import aligned, require_target
from lossmith.metrics._functions import Weights, once
from lossmith.metrics._means import MeanScore
from lossmith.metrics._site import HOST, Inputs
from lossmith.metrics._tally import Part, Tally
from lossmith.metrics._totals import Values
from lossmith.text._bleurt.model import Bleurt
from lossmith.text._corpus import read_rows


@dataclass(frozen=True, kw_only=True)
class Ratings(Values):
    """The totals of a model's scores."""

    name = "bleurt"

    digest: str
    model: Bleurt = field(compare=False)

    def _identity(self) -> tuple[str, dict[str, Any]]:
        return self.name, {"model": self.digest}

    def update(self, part: Part, inputs: Inputs) -> Part:
        require_target(inputs)
        predictions, references = read_rows(inputs.pred, inputs.target)
        scores = np.zeros(len(predictions), np.float32)
        batch = HOST.fetch_batch(Inputs(scores, None, inputs.weight, inputs.mask))
        _, mask = aligned(NUMPY, batch, scores, None)
        kept = np.flatnonzero(np.broadcast_to(True if mask is None else mask, scores.shape))
        scores[kept] = self.model.score([predictions[i] for i in kept], [references[i] for i in kept])
        return super().update(part, inputs._replace(pred=scores, target=None))


@dataclass(frozen=True)
class MeanBleurt(MeanScore):
    """The weighted mean of `model.score` over all the batches. Masked samples are not read."""

    model: Bleurt

    higher_is_better = True

    def _make_tally(self) -> Tally:
        if not isinstance(self.model, Bleurt):
            raise TypeError(f"Expected a loaded model, text.Bleurt(checkpoint); got {self.model!r}.")
        return Ratings(digest=self.model.digest, model=self.model)


def bleurt(
    predictions: Iterable[str],
    references: Iterable[str | Iterable[str]],
    *,
    model: Bleurt,
    **options: Unpack[Weights],
) -> Array:
    """`MeanBleurt` of one batch."""
    return once(MeanBleurt, predictions, references, model=model, **options)
