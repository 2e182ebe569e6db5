"""What a checkpoint holds, whatever its format."""

from collections.abc import Callable, Collection
from typing import NamedTuple, Self

from lossmith._backends import Array
from lossmith.text._bleurt.files import Settings
from lossmith.text._bleurt.tokens import SPECIAL_TOKENS_PER_PAIR, Tokenizer


class Architecture(NamedTuple):
    layers: int
    heads: int
    hidden: int
    intermediate: int
    embedding: int | None  # if given, the embeddings are projected from this size to `hidden`
    vocabulary: int
    positions: int
    segments: int
    epsilon: float
    tanh_gelu: bool

    @classmethod
    def read(cls, config: Settings, *, tanh_gelu: bool) -> Self:
        config.choice("position_embedding_type", "absolute")
        config.choice("is_decoder", False)
        config.choice("num_labels", 1)
        self = cls(
            layers=config.get("num_hidden_layers", int),
            heads=config.get("num_attention_heads", int),
            hidden=config.get("hidden_size", int),
            intermediate=config.get("intermediate_size", int),
            embedding=config.get("embedding_size", int, config.get("input_embedding_size", int, None)),
            vocabulary=config.get("vocab_size", int),
            positions=config.get("max_position_embeddings", int),
            segments=config.get("type_vocab_size", int),
            epsilon=config.get("layer_norm_eps", float, 1e-12),
            tanh_gelu=tanh_gelu,
        )
        if self.hidden % self.heads:
            raise ValueError(f"In {config.path}, num_attention_heads does not divide hidden_size.")
        if self.segments < 2:
            raise ValueError(
                f"In {config.path}, type_vocab_size must be at least 2, to tell two texts apart."
            )
        return self


class Store(NamedTuple):
    """Weights on disk."""

    names: Collection[str]
    read: Callable[[str], Array]
    #: From the name of a variable in Google's checkpoints to its name here.
    rename: Callable[[str], str]
    #: Whether kernels are (outputs, inputs).
    transposed: bool


class Checkpoint(NamedTuple):
    architecture: Architecture
    tokenizer: Tokenizer
    max_length: int
    store: Store

    def checked(self) -> Self:
        """Its parts must fit each other: some devices answer an index out of range with a number."""
        vocabulary, positions = self.architecture.vocabulary, self.architecture.positions
        if self.tokenizer.size > vocabulary:
            raise ValueError(
                f"The tokeniser has {self.tokenizer.size} tokens, but vocab_size is {vocabulary}."
            )
        if not SPECIAL_TOKENS_PER_PAIR < self.max_length <= positions:
            raise ValueError(
                f"The greatest length of a pair is {self.max_length}, but must be above "
                f"{SPECIAL_TOKENS_PER_PAIR} and at most max_position_embeddings, which is {positions}."
            )
        return self
