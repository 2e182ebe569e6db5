"""From a reference and a prediction to the token ids that Google's scorer feeds its network."""

import abc
import hashlib
import re
import string
import unicodedata
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from lossmith._backends import Array
from lossmith.text._bleurt.files import need

SPECIAL_TOKENS_PER_PAIR = 3

_LONGEST_WORD = 200
_TOKENS_SPOILED_BY_A_CUT = 256  # a cut word may be split differently, into one token a character
_CHARACTERS_PER_TOKEN = 5  # a first guess
_TEXTS_PER_CALL = 1024  # the libraries' results take many times the memory of ours

_SURROGATE = re.compile("[\ud800-\udfff]")
_IDEOGRAPH = re.compile(
    "[\u3400-\u4dbf\u4e00-\u9fff\uf900-\ufaff\U00020000-\U0002a6df\U0002a700-\U0002ceaf\U0002f800-\U0002fa1f]"
)


class Pair(NamedTuple):
    """[CLS] reference [SEP] prediction [SEP]."""

    ids: Array
    first_segment: int  # its length, which runs through the first [SEP]


class Tokenizer(abc.ABC):
    size: int
    digest: bytes  # of all that decides its ids
    _cls: int
    _sep: int

    @abc.abstractmethod
    def _encode(self, texts: list[str]) -> list[list[int]]: ...

    def encode_pairs(self, texts: Sequence[tuple[str, str]], max_length: int) -> list[Pair]:
        """Of each (reference, prediction). The longer one loses its last tokens; at a tie, the prediction."""
        room = max_length - SPECIAL_TOKENS_PER_PAIR
        distinct = list(dict.fromkeys(text for pair in texts for text in pair))
        ids: dict[str, Array] = {}
        for start in range(0, len(distinct), _TEXTS_PER_CALL):
            ids |= self._first_tokens(distinct[start : start + _TEXTS_PER_CALL], room)
        pairs = []
        for reference, prediction in texts:
            first = ids[reference][: max(room - len(ids[prediction]), (room + 1) // 2)]
            second = ids[prediction][: room - len(first)]
            joined = np.concatenate([[self._cls], first, [self._sep], second, [self._sep]], dtype=np.int32)
            pairs.append(Pair(joined, len(first) + 2))
        return pairs

    def _first_tokens(self, texts: list[str], count: int) -> dict[str, Array]:
        """Up to `count` ids of each text, of which it reads little more than those need."""
        enough = count + _TOKENS_SPOILED_BY_A_CUT
        found, characters = {}, enough * _CHARACTERS_PER_TOKEN
        while texts:
            for text, ids in zip(texts, self._encode([text[:characters] for text in texts]), strict=True):
                if len(text) <= characters or len(ids) >= enough:
                    found[text] = np.array(ids[:count], np.int32)
            texts, characters = [text for text in texts if text not in found], 2 * characters
        return found


class SentencePiece(Tokenizer):
    """For the BLEURT-20 family, which takes text as it is."""

    def __init__(self, path: Path) -> None:
        need("sentencepiece")
        from sentencepiece import SentencePieceProcessor

        content, self._model = path.read_bytes(), SentencePieceProcessor()
        try:
            self._model.LoadFromSerializedProto(content)
        except RuntimeError as error:
            raise ValueError(f"{path} is no SentencePiece model: {error}") from None
        self._cls, self._sep = self._model.PieceToId("[CLS]"), self._model.PieceToId("[SEP]")
        if self._model.unk_id() in (self._cls, self._sep):
            raise ValueError(f"{path} lacks the piece [CLS] or [SEP].")
        self.size, self.digest = self._model.GetPieceSize(), hashlib.sha256(content).digest()

    def _encode(self, texts: list[str]) -> list[list[int]]:
        return [self._model.EncodeAsIds(_SURROGATE.sub("\ufffd", text)) for text in texts]


class WordPiece(Tokenizer):
    """For the English models. The library's own BERT normaliser differs from Google's, so ours comes first."""

    def __init__(self, vocabulary: dict[str, int], lower_case: bool) -> None:
        need("tokenizers")
        import tokenizers

        if missing := [token for token in ("[CLS]", "[SEP]", "[UNK]") if token not in vocabulary]:
            raise ValueError(f"The vocabulary lacks {' and '.join(missing)}.")
        model = tokenizers.models.WordPiece(
            vocabulary, unk_token="[UNK]", max_input_chars_per_word=_LONGEST_WORD
        )
        self._model = tokenizers.Tokenizer(model)
        self._model.pre_tokenizer = tokenizers.pre_tokenizers.WhitespaceSplit()
        self._cls, self._sep, self._lower_case = vocabulary["[CLS]"], vocabulary["[SEP]"], lower_case
        self.size = max(vocabulary.values()) + 1
        self.digest = hashlib.sha256(ascii((lower_case, sorted(vocabulary.items()))).encode()).digest()

    def _encode(self, texts: list[str]) -> list[list[int]]:
        return [encoding.ids for encoding in self._model.encode_batch_fast(list(map(self._spaced, texts)))]

    def _spaced(self, text: str) -> str:
        text = text.translate(_CLEAN)
        if self._lower_case:
            text = unicodedata.normalize("NFD", text.lower()).translate(_STRIP_ACCENTS)
        return text.translate(_SPACE_PUNCTUATION)


def read_vocabulary(path: Path) -> dict[str, int]:
    """One token a line. Some tokens hold characters at which str.splitlines would split."""
    try:
        lines = path.read_bytes().decode("utf-8-sig").split("\n")
    except UnicodeDecodeError as error:
        raise ValueError(f"{path} is not UTF-8: {error}") from None
    return {token: index for index, line in enumerate(lines) if (token := line.strip())}


class _Table(dict[int, str]):
    """For str.translate. It asks its rule about a character when it first meets it."""

    def __init__(self, rule: Callable[[str, str], str]) -> None:
        self._rule = rule

    def __missing__(self, code: int) -> str:
        self[code] = self._rule(chr(code), unicodedata.category(chr(code)))
        return self[code]


def _cleaned(character: str, category: str) -> str:
    if character in "\t\n\r" or category[0] == "Z":
        return " "
    if character == "\ufffd" or category in ("Cc", "Cf"):
        return ""
    if category == "Cs":  # which the library refuses. No vocabulary has either, so the word is unknown.
        return "\ufffd"
    return f" {character} " if _IDEOGRAPH.match(character) else character


_CLEAN = _Table(_cleaned)
_STRIP_ACCENTS = _Table(lambda character, category: "" if category == "Mn" else character)
_SPACE_PUNCTUATION = _Table(
    lambda character, category: (
        f" {character} " if category[0] == "P" or character in string.punctuation else character
    )
)
