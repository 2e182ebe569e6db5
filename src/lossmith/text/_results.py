"""What the text metrics return."""

from dataclasses import dataclass
from typing import Any, NamedTuple

from lossmith._backends import Array


@dataclass(frozen=True, kw_only=True)
class _Signed:
    score: Array
    #: The settings, to report beside the score. The fields are sacrebleu's.
    signature: str

    def _asdict(self) -> dict[str, Array]:
        """The numbers, which is what logs and intervals are made of."""
        return {name: value for name, value in vars(self).items() if name != "signature"}


@dataclass(frozen=True, kw_only=True)
class BleuScore(_Signed):
    precisions: Array  # after smoothing, with the orders on the last axis
    brevity_penalty: Array
    prediction_length: Array
    reference_length: Array


@dataclass(frozen=True, kw_only=True)
class ChrfScore(_Signed):
    precision: Array
    recall: Array


class RougeScore(NamedTuple):
    precision: Array
    recall: Array
    f1: Array


def signature(sums: Array, lowercase: bool, **settings: Any) -> str:
    """`sums` starts with the header. Settings that are None stay out."""
    samples, as_ids, references, squares = map(round, sums[:4].reshape(4, -1).sum(1).tolist())
    if as_ids:
        settings["tok"] = "ids"
    nrefs = references // max(samples, 1) if samples * squares == references**2 else "var"
    fields = {"nrefs": nrefs, "case": "lc" if lowercase else "mixed", **settings}
    words = {name: ("no", "yes")[x] if isinstance(x, bool) else x for name, x in fields.items()}
    return "|".join([f"{name}:{word}" for name, word in words.items() if word is not None])
