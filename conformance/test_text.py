"""BLEU, chrF and ROUGE against recorded scores of real systems, and against the live peers on odd text."""

import json
import random
import string
import tracemalloc
import unicodedata

import numpy as np
import pytest
import regex
import sacrebleu
import scipy.stats
from rapidfuzz.distance import LCSseq
from rouge_score.rouge_scorer import RougeScorer

from lossmith import metrics, text

VARIANTS = ("rouge1", "rouge2", "rouge3", "rougeL", "rougeLsum")
SETS = ["wmt22.de-en", "wmt22.en-de", "wmt22.en-zh", "wmt22.en-ja", "wmt24.en-hi"]

# fmt: off
ASCII = [
    *string.punctuation, *"..,,--  \t\n\n\r\x0b\x0c\x1c\x1f\x00\x7f", "\r\n", "-\n", *"0179", "3.14", "1,000",
    "&amp;", "&quot;", "&lt;", "&gt;", "&amp;lt;", "<skipped>", "a", "B", "the", "The", "cats", "running", "runs",
    "it's", "eightchr", "eightchrs", "internationalisation", "internationalization", "x" * 50, "x" * 51,
]
ODD = [
    *ASCII, *"\x85\xa0\xad\u2003\u2028\u200b\u200d\u3000\ufeff\u0301\ud800\U0010ffff",
    *"éßİıΣςǅ\u212a½²٣€“”—…¿·。、",
    *"\uff0c\uff01\uff05今天气あカー한กัำकि।😀𠀀⺀龻龼⩭⩮", "e\u0301", "кошка", "ΟΔΟΣ", "naïveté",
]
# fmt: on


def assert_same(actual, expected):
    np.testing.assert_allclose(actual, expected, rtol=0, atol=1e-9)


def lines(path):
    return path.read_bytes().decode().removesuffix("\n").split("\n")


@pytest.fixture(scope="module")
def expected(shared_data):
    return json.loads((shared_data / "expected.json").read_text())


def fields(signature):
    return dict(field.split(":") for field in signature.split("|"))


@pytest.mark.parametrize("name", SETS)
def test_wmt(name, expected, shared_data):
    assert sorted(expected["translation"]) == sorted(SETS)
    recorded = expected["translation"][name]
    (system,) = recorded["systems"].values()
    predictions = lines(shared_data / system["file"])
    files = {key: lines(shared_data / path) for key, path in recorded["references"].items()}
    for row in system["scores"]:
        settings, references = fields(row["signature"]), zip(*map(files.get, row["refs"]), strict=True)
        if "mecab" in row["signature"]:
            continue
        if row["metric"] == "bleu":
            options = {"tokenize": settings["tok"], "lowercase": settings["case"] == "lc"}
            result = text.bleu(predictions, references, **options)
            assert (result.prediction_length, result.reference_length) == (row["sys_len"], row["ref_len"])
            assert_same(result.brevity_penalty, row["bp"])
            if all(row["counts"]):
                assert_same(result.precisions, np.divide(row["counts"], row["totals"]))
        else:
            result = text.chrf(predictions, references, word_order=int(settings["nw"]))
        assert_same(100 * result.score, [row["score"], row.get("published", row["score"])])
        assert result.signature == row["signature"].partition("|version")[0]
    first = system["sentence_bleu_first20"]
    if "mecab" not in first["signature"]:
        result = text.sentence_bleu(predictions[:20], files["A"][:20], tokenize=recorded["main_tokenizer"])
        assert_same(100 * result.score, first["scores"])
        assert result.signature == first["signature"].partition("|version")[0]


@pytest.mark.parametrize("mode", ["nostem", "stem"])
def test_realsumm(mode, expected, shared_data):
    recorded = expected["summaries"]
    pairs, scores = [list(map(json.loads, lines(shared_data / recorded[x]))) for x in ("file", "per_pair")]
    corpus = np.array([(pair["prediction"], pair["reference"]) for pair in pairs], object).T
    options = {"tokenize": "ascii", "stem": mode == "stem"}
    each = text.sentence_rouge(*corpus, **options)
    for variant in scores[0][mode]:
        assert_same(np.transpose(each[variant]), [row[mode][variant] for row in scores])
    for name, system in recorded["systems"].items():
        means = text.rouge(*corpus, mask=[pair["system"] == name for pair in pairs], **options)
        assert_same([means[variant] for variant in system[mode]], list(system[mode].values()))


def odd_corpus(seed, alphabet=ODD, size=150, longest=30):
    """Predictions, and one to three references that are edits of each. Few symbols a sample make many ties."""
    rng = random.Random(seed)
    predictions, references = [], []
    for _ in range(size):
        symbols = rng.sample(alphabet, rng.randint(2, 12)) + [" "] * rng.randint(0, 6)
        base = rng.choices(symbols, k=rng.randint(0, longest))
        edits = [
            "".join(
                x if rng.random() < 0.8 else "".join(rng.choices(symbols, k=rng.randint(0, 2))) for x in base
            )
            for _ in range(rng.randint(2, 4))
        ]
        predictions.append(edits[0])
        references.append(edits[1:])
    return predictions, references


def require_sacrebleus(peer, corpus_score, sentence_scores, corpus, **options):
    predictions, references = corpus
    streams = [[group[i] if i < len(group) else None for group in references] for i in range(3)]
    assert_same(100 * corpus_score(*corpus, **options).score, peer.corpus_score(predictions, streams).score)
    each = [peer.corpus_score([x], [[y] for y in group]).score for x, group in zip(*corpus, strict=True)]
    assert_same(100 * sentence_scores(*corpus, **options).score, each)


@pytest.fixture(params=[0, 1], ids=["whole", "in pieces, without rapidfuzz"])
def seed(request, monkeypatch):
    if request.param:
        monkeypatch.setattr("lossmith.text._batch.PIECE_SIZE", 3000)
        monkeypatch.setattr("lossmith.text._lcs.WORDS_PER_BLOCK", 16)
        monkeypatch.setattr("lossmith.text._lcs.has_rapidfuzz", lambda: False)
    return request.param


@pytest.mark.parametrize("tokenize", ["13a", "intl", "zh", "char", "none"])
@pytest.mark.parametrize("lowercase", [False, True])
def test_bleu_tokenisers_on_odd_text(tokenize, lowercase, seed):
    options = {"tokenize": tokenize, "lowercase": lowercase, "effective_order": True}
    corpus = odd_corpus(f"{seed} {options}")
    require_sacrebleus(sacrebleu.BLEU(**options), text.bleu, text.sentence_bleu, corpus, **options)


@pytest.mark.parametrize(
    ("smooth", "value"),
    [("exp", None), ("none", None), ("floor", None), ("floor", 0.3), ("add-k", None), ("add-k", 0.5)],
)
@pytest.mark.parametrize(("effective_order", "max_order"), [(False, 4), (True, 4), (False, 1), (True, 6)])
def test_smoothing_and_the_default_tokeniser_on_ascii(smooth, value, effective_order, max_order):
    options = {"smooth_value": value, "effective_order": effective_order}
    peer = sacrebleu.BLEU(smooth_method=smooth, max_ngram_order=max_order, **options)
    corpus = odd_corpus(f"{smooth} {max_order} {options}", ASCII, size=60, longest=16)
    require_sacrebleus(
        peer, text.bleu, text.sentence_bleu, corpus, smooth=smooth, max_order=max_order, **options
    )


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"word_order": 2},
        {"whitespace": True, "beta": 1},
        {"lowercase": True, "char_order": 3, "word_order": 1, "beta": 3},
    ],
    ids=str,
)
def test_chrf_on_odd_text(options, seed):
    corpus = odd_corpus(f"{seed} {options}", size=100)
    require_sacrebleus(sacrebleu.CHRF(**options), text.chrf, text.sentence_chrf, corpus, **options)


@pytest.mark.parametrize(
    ("tokenize", "alphabet"),
    [("ascii", ODD), ("unicode", ASCII), ("unicode", [*(f"{x} " for x in "abcdefghi"), *"\n\n\n"])],
    ids=["odd", "the default on ascii", "many lines"],
)
@pytest.mark.parametrize("stem", [False, True])
def test_rouge_on_odd_text(tokenize, alphabet, stem, seed):
    predictions, references = odd_corpus(f"{seed} {stem}", alphabet, size=80, longest=90)
    each = list(map(RougeScorer(VARIANTS, use_stemmer=stem).score_multi, references, predictions))
    options = {"variants": VARIANTS, "tokenize": tokenize, "stem": stem}
    ours = text.sentence_rouge(predictions, references, **options)
    means = text.rouge(predictions, references, **options)
    for variant in VARIANTS:
        assert_same(np.transpose(ours[variant]), [scores[variant] for scores in each])
        assert_same(means[variant], np.mean([scores[variant] for scores in each], axis=0))


def test_a_tokeniser_of_ones_own():
    class Commas:
        def tokenize(self, line):
            return line.split(",")

    predictions, references = corpus = odd_corpus(2, [*"abcdefgh,,,,,\n"], size=40)
    each = list(map(RougeScorer(VARIANTS, tokenizer=Commas()).score_multi, references, predictions))
    ours = text.sentence_rouge(*corpus, variants=VARIANTS, tokenize=Commas().tokenize)
    for variant in VARIANTS:
        assert_same(np.transpose(ours[variant]), [scores[variant] for scores in each])
    peer = sacrebleu.BLEU(tokenize="intl", effective_order=True)
    require_sacrebleus(
        peer, text.bleu, text.sentence_bleu, corpus, tokenize=peer.tokenizer, effective_order=True
    )


@pytest.mark.parametrize("rapidfuzz", [False, True])
def test_rouge_l_on_two_documents_of_50000_words(rapidfuzz, monkeypatch):
    """A table of bytes would take 2,400 MiB, and one of bits 300."""
    monkeypatch.setattr("lossmith.text._lcs.has_rapidfuzz", lambda: rapidfuzz)
    ids = np.random.default_rng(0).integers(5000, size=(2, 50_000)).tolist()
    prediction, reference = [" ".join(map("w{}".format, row)) for row in ids]
    tracemalloc.start()
    try:
        result = text.rouge([prediction], [reference], variants=["rougeL", "rougeLsum"])
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert_same(list(result.values()), np.full((2, 3), LCSseq.similarity(*ids) / 50_000))
    assert peak < 40 << 20


def spaced(line):
    """The rule for unspaced scripts, by script rather than by block."""
    line = unicodedata.normalize("NFC", line.replace("\u200b", " "))
    line = regex.sub(r"\p{Cf}|\p{Variation_Selector}", "", line)
    scripts = r"\p{Thai}\p{Han}\p{Hiragana}\p{Katakana}\u0e3f\u3001-\u303f\u30fb\u30fc\uff00-\uffef"
    return regex.sub(rf"[{scripts}][\p{{M}}&&\p{{Thai}}]*|[\u0964\u0965]", r" \g<0> ", line, flags=regex.V1)


class Words:
    def tokenize(self, line):
        return regex.findall(r"[\p{L}\p{N}\p{Mn}\p{Mc}]+", spaced(line.lower()))


def thai_with_typos(shared_data):
    """Every twentieth character is missing."""
    references = lines(shared_data / "translation/ntrex.th.txt")[:60]
    return [regex.sub(r"(\X{19})\X", r"\1", line.strip()) for line in references], references


@pytest.mark.parametrize("name", ["ntrex.th", "wmt22.en-zh", "wmt22.en-ja", "wmt24.en-hi", "wmt22.en-de"])
def test_the_default_tokenisers_in_other_scripts(name, expected, shared_data):
    if name == "ntrex.th":
        predictions, references = thai_with_typos(shared_data)
    else:
        recorded = expected["translation"][name]
        (system,) = recorded["systems"].values()
        predictions, references = [
            lines(shared_data / x)[:60] for x in (system["file"], recorded["references"]["A"])
        ]
    peer = sacrebleu.corpus_bleu(list(map(spaced, predictions)), [list(map(spaced, references))])
    assert_same(100 * text.bleu(predictions, references).score, peer.score)
    each = list(map(RougeScorer(VARIANTS, tokenizer=Words()).score, references, predictions))
    for variant, ours in text.sentence_rouge(predictions, references, variants=VARIANTS).items():
        assert_same(np.transpose(ours), [scores[variant] for scores in each])


def test_thai_scores_sensibly(shared_data):
    """Losing one character in 20 breaks about n - 1 in 20 of the n-grams, for a BLEU near 0.88."""
    predictions, references = thai_with_typos(shared_data)
    assert references[0].endswith("\r")
    assert 0.85 < text.bleu(predictions, references).score < 0.92
    assert text.bleu(predictions, references, tokenize="13a").score < 0.2
    assert 0.95 < text.rouge(predictions, references)["rougeL"].f1 < 1
    assert text.bleu(predictions[::-1], references).score < 0.1


def test_a_paired_bootstrap_is_sacrebleu_on_each_draw(shared_data):
    names = ("hyp.Online-B", "ref.B", "ref.A")
    corpus = np.array([lines(shared_data / f"translation/wmt22.de-en.{x}.txt")[:30] for x in names], object)

    def gain(rows):
        system, baseline, references = corpus[:, rows].tolist()
        first, second = [sacrebleu.corpus_bleu(x, [references]).score for x in (system, baseline)]
        return (first - second) / 100

    options = {"n_resamples": 40, "method": "percentile", "rng": np.random.default_rng(0)}
    peer = scipy.stats.bootstrap([np.arange(30)], gain, **options).confidence_interval
    ours = metrics.bootstrap(
        text.Bleu(tokenize="13a"), corpus[0], corpus[2], baseline=corpus[1], resamples=40
    )
    assert_same(ours["score"][:3], [gain(np.arange(30)), *peer])
