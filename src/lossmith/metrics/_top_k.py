"""Whether the true class is among the best few."""

from dataclasses import dataclass
from typing import Unpack

from lossmith._backends import Array, Backend, DType
from lossmith._inputs import precision_of
from lossmith._typing import array_function
from lossmith.metrics._arrays import everywhere, ratio
from lossmith.metrics._functions import Options, classify
from lossmith.metrics._site import Inputs
from lossmith.metrics._sums import Sums, count_cells
from lossmith.metrics._tally import Tally
from lossmith.metrics._task import Average, Task, TaskScore, averaged, check_no_nan, read_scores
from lossmith.metrics._words import Words, split


@dataclass(frozen=True, kw_only=True)
class _Hits(Task, Sums):
    """[misses, hits] for each true class, or for all together if their number is not given."""

    k: int

    name = "top_k"

    @property
    def shape(self) -> tuple[int, ...]:
        return (self.columns, 2)

    def splits(self, pred: tuple[int, ...], target: tuple[int, ...] | None) -> bool:
        return pred != target and super().splits(pred, target)

    def count(self, xp: Backend, inputs: Inputs, dtype: DType) -> Words:
        scores, true, weight, mask, valid, axis = read_scores(xp, self, inputs, over_classes=True)
        assert axis is not None
        if scores.ndim == inputs.target.ndim == 1 or scores.shape[axis] == 1:
            raise ValueError(
                f"Expected a score for each class of each sample, got shape {tuple(scores.shape)}."
            )
        scores = (
            xp.astype(scores, precision_of(xp, scores))
            if xp.kind(scores) == "real floating"
            else xp.as_index(scores)
        )
        own = xp.pick(scores, true, axis)
        ahead, tied = scores > own, scores == own
        if not xp.is_readable(tied) or xp.count_true(tied) > xp.count_true(own == own):  # any but with itself
            ahead = ahead | (tied & (xp.positions(scores, axis) < true))
        hit = xp.as_index(xp.sum(xp.astype(ahead, xp.int32), axis=axis, keepdims=True) < self.k)
        counts = count_cells(
            xp, hit if self.num_classes is None else 2 * true + hit, weight, mask, self.shape
        )
        return split(xp, counts, dtype, everywhere(xp, valid, check_no_nan(xp, scores, mask)))


@dataclass(frozen=True, kw_only=True)
class TopKAccuracy(TaskScore):
    """The share of samples whose true class is among the `k` highest scores. Of tied scores the first leads.

    It takes the number of classes from the scores, and needs `num_classes` only for an `average` by class.
    """

    k: int = 5
    average: Average = "micro"

    higher_is_better = True

    def _settle(self) -> None:
        super()._settle()
        if self.num_labels is not None:
            raise ValueError("Top-k accuracy needs one true class a sample, so it takes no num_labels.")
        self._settle_integer("k", 1)
        self._require_average("micro")

    def _make_tally(self) -> Tally:
        return self._with_my_options(_Hits, from_logits=False)

    def _score(self, xp: Backend, data: Array) -> Array:
        hits, support = data[:, 1], data[:, 0] + data[:, 1]
        average = "weighted" if self.average == "micro" else self.average
        return averaged(xp, average, ratio(xp, hits, support), support, support > 0)


@array_function
def top_k_accuracy(
    scores: Array, target: Array, *, k: int = 5, average: Average = "micro", **options: Unpack[Options]
) -> Array:
    """`TopKAccuracy` of one batch.

    >>> float(top_k_accuracy([[0.5, 0.3, 0.2], [0.5, 0.3, 0.2]], [1, 2], k=2))
    0.5
    """
    return classify(TopKAccuracy, scores, target, k=k, average=average, **options)
