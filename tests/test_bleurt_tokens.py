"""BLEURT's tokenisers, against the rules of Google's scorer spelled out step by step."""

import random
import string
import unicodedata

import pytest

from conformance.bleurt_checkpoints import train_sentencepiece
from lossmith.text._bleurt.tokens import SentencePiece, WordPiece, read_vocabulary

_ODD = [
    *"aBΣςİßé日本。！'$_-½ǅ한\t\r\n\x00\x0b\x1c\x85\xa0\xad\u0301\u093f\u200b\u2028\u2260\u3000\ue000\u0378\ufffd\ud800",  # noqa: RUF001
    *"\U0002b820\U0001f600\u2e43\uf900",
    *["the", " ", " ", "ΟΔΟΣ", "[SEP]", "##s", "x" * 199],
]
_IDEOGRAPHS = "日本\U0002b820\uf900"


@pytest.fixture(scope="module")
def vocabulary(shared_data):
    return read_vocabulary(shared_data / "bleurt/test_checkpoint/vocab.txt")


def _words(text, lower_case):
    category = unicodedata.category
    kept = [c for c in text if c in "\t\r\n" or (c != "\ufffd" and category(c) not in ("Cc", "Cf"))]
    for word in "".join(f" {c} " if c in _IDEOGRAPHS else c for c in kept).split():
        if lower_case:
            word = [c for c in unicodedata.normalize("NFD", word.lower()) if category(c) != "Mn"]
        yield from "".join(
            f" {c} " if c in string.punctuation or "P" in category(c) else c for c in word
        ).split()


def _pieces(word, vocabulary):
    pieces, rest = [], word
    while rest:
        prefix = "##" * bool(pieces)
        end = next((end for end in range(len(rest), 0, -1) if prefix + rest[:end] in vocabulary), None)
        if end is None or len(word) > 200:
            return ["[UNK]"]
        pieces, rest = [*pieces, prefix + rest[:end]], rest[end:]
    return pieces


def _ids(tokenizer, reference, prediction, max_length=10**4):
    return tokenizer.encode_pairs([(reference, prediction)], max_length)[0].ids.tolist()


@pytest.mark.parametrize("lower_case", [True, False])
def test_wordpiece_on_odd_unicode(vocabulary, lower_case):
    tokenizer, rng = WordPiece(vocabulary, lower_case), random.Random(0)
    for _ in range(400):
        text = "".join(rng.choices(_ODD, k=rng.randrange(12)))
        pieces = [piece for word in _words(text, lower_case) for piece in _pieces(word, vocabulary)]
        assert _ids(tokenizer, text, "") == [vocabulary[x] for x in ["[CLS]", *pieces, "[SEP]", "[SEP]"]], (
            ascii(text)
        )


@pytest.mark.parametrize("max_length", [4, 9, 10])
def test_the_longer_text_is_cut_and_at_a_tie_the_prediction(max_length):
    tokenizer = WordPiece({"[UNK]": 0, "[CLS]": 1, "[SEP]": 2, "r": 3, "p": 4}, lower_case=False)
    for references in range(10):
        for predictions in range(10):
            first, second = [3] * references, [4] * predictions
            while len(first) + len(second) > max_length - 3:
                (first if len(first) > len(second) else second).pop()
            assert _ids(tokenizer, "r " * references, "p " * predictions, max_length) == [
                1,
                *first,
                2,
                *second,
                2,
            ]


@pytest.fixture(params=["wordpiece", "sentencepiece"])
def tokenizer(request, vocabulary, tmp_path):
    if request.param == "wordpiece":
        return WordPiece(vocabulary, lower_case=True)
    train_sentencepiece(tmp_path / "spm.model", ["the cat sat on the mat", "日本 international x"], 40)
    return SentencePiece(tmp_path / "spm.model")


@pytest.mark.parametrize("unit", ["the cat sat ", "日x本", "international" + " " * 40, "x" * 230 + " "])
def test_a_long_text_is_read_only_as_far_as_it_counts(tokenizer, unit, monkeypatch):
    expected = tokenizer._encode([unit * 70])[0][:61]
    read, encode = [], tokenizer._encode
    monkeypatch.setattr(tokenizer, "_encode", lambda texts: read.extend(map(len, texts)) or encode(texts))
    assert _ids(tokenizer, unit * 50_000, "", 64)[1:-2] == expected
    assert sum(read) < len(unit) * 1500


def test_sentencepiece_takes_text_as_it_is(tmp_path):
    pieces = train_sentencepiece(tmp_path / "spm.model", ["The Cat, the cat", "[CLS] café [SEP]"], 40)
    tokenizer, cls, sep = SentencePiece(tmp_path / "spm.model"), pieces["[CLS]"], pieces["[SEP]"]
    expected = [cls, *pieces.encode("The Café [SEP]"), sep, *pieces.encode("the \ufffd"), sep]
    assert _ids(tokenizer, "The Café [SEP]", "the \ud800") == expected
    assert expected.count(sep) == 2


def test_a_tokeniser_without_the_special_tokens_is_refused(tmp_path):
    train_sentencepiece(tmp_path / "spm.model", ["the cat"], 20, symbols=["[CLS]"])
    with pytest.raises(ValueError, match=r"lacks the piece .*\[SEP\]"):
        SentencePiece(tmp_path / "spm.model")
    with pytest.raises(ValueError, match=r"lacks \[SEP\]"):
        WordPiece({"[CLS]": 0, "[UNK]": 1}, lower_case=True)
    for content in b"", b"no model":
        (tmp_path / "spm.model").write_bytes(content)
        with pytest.raises(ValueError, match=r"spm\.model"):
            SentencePiece(tmp_path / "spm.model")
