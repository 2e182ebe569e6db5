"""A loaded checkpoint, which scores text."""

import functools
import operator
import os
from collections.abc import Callable, Iterable, Sequence
from typing import Any, Literal, Self

import numpy as np

from lossmith._backends import Array, backend_named
from lossmith.text._bleurt import files
from lossmith.text._bleurt.batches import Batch, batches
from lossmith.text._bleurt.encoder import Encoder
from lossmith.text._bleurt.formats import open_checkpoint
from lossmith.text._bleurt.tokens import Pair
from lossmith.text._bleurt.weights import load_weights
from lossmith.text._corpus import read_corpus

_CPU_BATCH_TOKENS = 1024
_ACCELERATOR_BATCH_TOKENS = 16384


class Bleurt:
    """A network trained to rate a prediction against a reference as people do. Higher is better.

    Args:
        checkpoint: a folder in Google's format or with a safetensors port, or a Hugging Face name.
        revision: for a Hugging Face name, a branch, tag or commit.
        backend: the framework that runs the network, in float32.
        device: such as "cpu" or "cuda:1", or the framework's own object. By default the framework's choice.
        batch_tokens: the most tokens in a batch, padding included. By default 1,024 on a CPU, else 16,384.
        progress: whether to show a bar once a call has taken two seconds.

    Attributes:
        digest: tells this model from others, and is the same on every machine and backend.
    """

    def __init__(
        self,
        checkpoint: str | os.PathLike[str],
        *,
        revision: str | None = None,
        backend: Literal["numpy", "torch", "jax", "tensorflow"] = "numpy",
        device: Any = None,
        batch_tokens: int | None = None,
        progress: bool = True,
    ) -> None:
        if batch_tokens is not None and operator.index(batch_tokens) < 1:
            raise ValueError(f"batch_tokens must be at least 1, got {batch_tokens}.")
        files.need("tqdm")
        self._source = files.locate(checkpoint)
        self._options = {
            "revision": revision,
            "backend": backend,
            "device": device,
            "batch_tokens": batch_tokens,
            "progress": progress,
        }
        self._xp = xp = backend_named(backend)
        self._device = xp.find_device(device)
        self._place = functools.partial(xp.place, device=self._device)
        opened = open_checkpoint(files.find_folder(self._source, revision))
        self._tokenizer, self._max_length = opened.tokenizer, opened.max_length
        self._weights, self.digest = load_weights(opened, self._place)
        self._encoder = Encoder(xp, opened.architecture)
        on_cpu = xp.is_readable(self._weights.head.bias)
        self._batch_tokens = batch_tokens or (_CPU_BATCH_TOKENS if on_cpu else _ACCELERATOR_BATCH_TOKENS)
        self._progress = progress

    def score(self, predictions: Iterable[str], references: Iterable[str | Iterable[str]]) -> Array:
        """One score for each prediction, in order, as a float32 NumPy array. Of several references, the best."""
        predictions, groups = read_corpus(predictions, references)
        distinct: dict[tuple[str, str], int] = {}
        indices = [
            distinct.setdefault((reference, prediction), len(distinct))
            for prediction, group in zip(predictions, groups, strict=True)
            for reference in group
        ]
        scores = self._run(self._tokenizer.encode_pairs(list(distinct), self._max_length))
        return np.maximum.reduceat(scores[indices], np.cumsum([0, *map(len, groups)])[:-1])

    def _run(self, pairs: Sequence[Pair]) -> Array:
        from tqdm import tqdm  # type: ignore[import-untyped]

        xp, scores = self._xp, np.empty(len(pairs), np.float32)
        tokens = [len(pair.ids) for pair in pairs]  # which foretell the time better than a count of pairs
        style = {"desc": "BLEURT", "unit": " tokens", "unit_scale": True, "delay": files.QUIET_SECONDS}
        with tqdm(total=sum(tokens), disable=not self._progress, **style) as bar, xp.inference(self._device):
            for indices, batch in batches(pairs, self._batch_tokens, xp.compiles_each_shape):
                rated = self._encoder(self._weights, Batch(*map(self._place, batch)))
                scores[indices] = xp.to_numpy(rated)[: len(indices)]
                bar.update(sum(tokens[index] for index in indices))
        return scores

    def __repr__(self) -> str:
        return f"Bleurt({str(self._source)!r}, backend={self._options['backend']!r})"

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        return self  # it never changes, and may hold gigabytes

    def __reduce__(self) -> tuple[Callable[..., Self], tuple[Any, ...]]:
        """Another process loads the checkpoint for itself."""
        return functools.partial(type(self), **self._options), (self._source,)
