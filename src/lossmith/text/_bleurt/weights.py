"""The network's weights: their names and shapes, and the step from disk to a device."""

import hashlib
import re
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from lossmith._backends import Array
from lossmith.text._bleurt.checkpoint import Architecture, Checkpoint

# What training leaves behind. Any other spare weight belongs to a layer that the score would miss.
_NOT_PART_OF_THE_SCORE = re.compile(r"^global_step$|/adam_[mv]$|^cls[./]|\.(position|token_type)_ids$")
_DIGESTED_PER_WEIGHT = 1 << 12


class Dense(NamedTuple):
    kernel: Array  # (inputs, outputs)
    bias: Array


class Norm(NamedTuple):
    gain: Array
    bias: Array


class Embeddings(NamedTuple):
    words: Array
    segments: Array
    positions: Array
    norm: Norm
    projection: Dense | None


class Block(NamedTuple):
    query: Dense
    key: Dense
    value: Dense
    mix: Dense
    attention_norm: Norm
    expand: Dense
    contract: Dense
    output_norm: Norm


class Weights(NamedTuple):
    embeddings: Embeddings
    blocks: list[Block]
    pooler: Dense
    head: Dense


def load_weights(checkpoint: Checkpoint, place: Callable[[Array], Array]) -> tuple[Weights, str]:
    """The weights in float32, placed one at a time, and a digest that tells this model from others."""
    sizes, store = checkpoint.architecture, checkpoint.store
    _require_same_names(checkpoint)
    settings = sizes.heads, sizes.epsilon, sizes.tanh_gelu, checkpoint.max_length
    digest = hashlib.sha256(repr(settings).encode() + checkpoint.tokenizer.digest)

    def load(original: str, *shape: int) -> Array:
        name, transposed = store.rename(original), store.transposed and original.endswith("kernel")
        array, wanted = store.read(name), shape[::-1] if transposed else shape
        if array.shape != wanted:
            raise ValueError(f"The weight {name} has shape {array.shape}, but the config asks for {wanted}.")
        array = np.ascontiguousarray(array.T if transposed else array, np.float32)
        digest.update(array.ravel()[:: 1 + array.size // _DIGESTED_PER_WEIGHT].astype("<f4").tobytes())
        return place(array)

    return _assemble(sizes, load), digest.hexdigest()[:16]


def _require_same_names(checkpoint: Checkpoint) -> None:
    store, wanted = checkpoint.store, []
    _assemble(checkpoint.architecture, lambda name, *shape: wanted.append(store.rename(name)))
    if missing := [name for name in wanted if name not in store.names]:
        raise ValueError(f"The checkpoint lacks the weight {_some_of(missing)}.")
    if spare := sorted(x for x in set(store.names) - set(wanted) if not _NOT_PART_OF_THE_SCORE.search(x)):
        raise ValueError(
            f"The checkpoint has the weight {_some_of(spare)}, for which the network has no place. Its config "
            "is that of another model, or it has layers that text.Bleurt does not implement."
        )


def _some_of(names: list[str]) -> str:
    return ", ".join(names[:4]) + (f" and {len(names) - 4} more" if len(names) > 4 else "")


def _assemble(sizes: Architecture, load: Callable[..., Any]) -> Weights:
    """Calls load(name, *shape) for each variable of Google's checkpoints."""
    hidden, width = sizes.hidden, sizes.embedding or sizes.hidden

    def dense(scope: str, inputs: int = hidden, outputs: int = hidden) -> Dense:
        return Dense(load(f"{scope}/kernel", inputs, outputs), load(f"{scope}/bias", outputs))

    def norm(scope: str, size: int = hidden) -> Norm:
        return Norm(load(f"{scope}/LayerNorm/gamma", size), load(f"{scope}/LayerNorm/beta", size))

    def block(scope: str) -> Block:
        return Block(
            query=dense(f"{scope}/attention/self/query"),
            key=dense(f"{scope}/attention/self/key"),
            value=dense(f"{scope}/attention/self/value"),
            mix=dense(f"{scope}/attention/output/dense"),
            attention_norm=norm(f"{scope}/attention/output"),
            expand=dense(f"{scope}/intermediate/dense", outputs=sizes.intermediate),
            contract=dense(f"{scope}/output/dense", inputs=sizes.intermediate),
            output_norm=norm(f"{scope}/output"),
        )

    embeddings = Embeddings(
        words=load("bert/embeddings/word_embeddings", sizes.vocabulary, width),
        segments=load("bert/embeddings/token_type_embeddings", sizes.segments, width),
        positions=load("bert/embeddings/position_embeddings", sizes.positions, width),
        norm=norm("bert/embeddings", width),
        projection=dense("bert/encoder/embedding_hidden_mapping_in", width) if sizes.embedding else None,
    )
    blocks = [block(f"bert/encoder/layer_{index}") for index in range(sizes.layers)]
    return Weights(embeddings, blocks, dense("bert/pooler/dense"), dense("dense", outputs=1))
