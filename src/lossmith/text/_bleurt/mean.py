"""BLEURT over a corpus: the mean of its pairs' scores."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from itertools import pairwise
from typing import Any, Unpack

import numpy as np

from lossmith._backends import Array
from lossmith.metrics._functions import Weights, once
from lossmith.metrics._means import MeanScore
from lossmith.metrics._site import Inputs
from lossmith.metrics._tally import Part, Tally
from lossmith.metrics._totals import Values
from lossmith.text._batch import Batch
from lossmith.text._bleurt.model import Bleurt
from lossmith.text._runs import bounds_of


@dataclass(frozen=True, kw_only=True)
class Ratings(Values):
    """The totals of a model's scores."""

    name = "bleurt"
    fixed_size = False  # its shapes stay, but no graph can update it

    digest: str
    model: Bleurt = field(compare=False)

    def _identity(self) -> tuple[str, dict[str, Any]]:
        return self.name, {"model": self.digest}

    def update(self, part: Part, inputs: Inputs) -> Part:
        scores, weight = self._rate(inputs)
        return super().update(part, Inputs(scores, None, weight, None))

    def of_batch(self, inputs: Inputs) -> Part:
        return self.update(self.init(inputs.leading), inputs)

    def resampler(self, inputs: Inputs) -> Callable[[Array], Part]:
        """For `metrics.bootstrap`: from the indices of some samples to their part, without scoring again."""
        scores, weight = self._rate(inputs)
        return lambda rows: Values().of_batch(Inputs(scores[rows], None, weight[rows], None))

    def _rate(self, inputs: Inputs) -> tuple[Array, Array]:
        """The score and the weight of each sample, both 0 under the mask."""
        batch = Batch(inputs, pad_id=None)
        if batch.holds_ids:
            raise TypeError("BLEURT has a tokeniser of its own, so it takes strings. Decode the token ids.")
        groups = [batch.references[start:stop] for start, stop in pairwise(bounds_of(batch.counts))]
        scores, weight = np.zeros((2, batch.size))
        scores[batch.kept], weight[batch.kept] = self.model.score(batch.predictions, groups), batch.weight
        return scores, weight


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
