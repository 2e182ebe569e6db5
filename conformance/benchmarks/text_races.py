"""BLEU, chrF and ROUGE against their Python and Rust peers, on the data that LOSSMITH_TEST_DATA names.

Each peer has a row of its own. Text is scored on the host, whatever the device.
"""

import json
import os
import re
from functools import partial
from pathlib import Path

import bleuscore
import numpy as np
import rouge_score.rouge_scorer
import rouge_score_rs.rouge_scorer
import rouge_score_rs.tokenizers
import sacrebleu
from sacrebleu.significance import PairedTest
from sacrebleu.tokenizers.tokenizer_re import TokenizerRegexp

from conformance.benchmarks.measure import Race
from lossmith import metrics, text
from lossmith.text._tokenizers import porter

THREE = ("rouge1", "rouge2", "rougeL")
FOUR = (*THREE, "rougeLsum")


def _read(name):
    return (
        (Path(os.environ["LOSSMITH_TEST_DATA"]) / name).read_bytes().decode().removesuffix("\n").split("\n")
    )


def _wmt(*sets, references="A"):
    predictions, groups = [], []
    for name in sets:
        predictions += _read(f"translation/{name}.hyp.{'ONLINE' if 'wmt24' in name else 'Online'}-B.txt")
        groups += map(list, zip(*[_read(f"translation/{name}.ref.{x}.txt") for x in references], strict=True))
    return predictions, groups


def _german(references="A"):
    return _wmt("wmt22.de-en", "wmt22.en-de", references=references)


def _summaries():
    rows = [json.loads(line) for line in _read("summaries/realsumm.jsonl")]
    return [row["prediction"] for row in rows], [row["reference"] for row in rows]


def _first(count, corpus):
    return [side[:count] for side in corpus]


def _documents(corpus, size, separator):
    """`size` texts make one."""
    return [[separator.join(side[at : at + size]) for at in range(0, len(side), size)] for side in corpus]


def _ids(corpus):
    """Padded ids of the words, as a model's evaluation loop has them."""
    numbers = {}
    sides = [
        [[numbers.setdefault(x, len(numbers) + 1) for x in line.split()] for line in side] for side in corpus
    ]
    width = max(len(row) for side in sides for row in side)
    return [np.array([row + [0] * (width - len(row)) for row in side]) for side in sides]


def _spelled(ids):
    """The peers take no ids, so their time includes this."""
    return [" ".join(map(str, row[row > 0].tolist())) for row in ids]


def _streamed(metric, predictions, references):
    tracker = metrics.Tracker(metric)
    for at in range(0, len(predictions), 32):
        tracker.update(predictions[at : at + 32], references[at : at + 32])
    return tracker.compute()


def _races(name, ours, peers, through="function"):
    for peer, work in peers.items():
        yield Race(name, {through: ours}, {peer: work}, tolerance=1e-9)


def _clear_caches(metric):
    if isinstance(metric, sacrebleu.BLEU):
        for tokenizer in (type(metric.tokenizer), TokenizerRegexp):
            getattr(tokenizer.__call__, "cache_clear", lambda: None)()


def _sacrebleu(metric, predictions, references):
    _clear_caches(metric)
    return (metric.corpus_score(predictions, list(zip(*references, strict=True))).score / 100,)


def _bleuscore(predictions, references):
    return (bleuscore.compute(references, predictions, ref_len_method="closest")["bleu"],)


def _bleu_peers(corpus, tokenize="13a"):
    peers = {"sacrebleu": partial(_sacrebleu, sacrebleu.BLEU(tokenize=tokenize, force=True), *corpus)}
    return peers | ({"bleuscore": partial(_bleuscore, *corpus)} if tokenize == "13a" else {})


def _bleu(name, corpus, tokenize="13a"):
    return _races(name, lambda: (text.bleu(*corpus, tokenize=tokenize).score,), _bleu_peers(corpus, tokenize))


def bleu(device):
    german = _german()
    yield from _bleu("4,021 WMT pairs", german)
    yield from _bleu("4,021 WMT pairs, two references", _german("AB"))
    yield from _bleu("2,037 Chinese pairs, zh", _wmt("wmt22.en-zh"), "zh")
    yield from _bleu("998 Hindi pairs", _wmt("wmt24.en-hi"))


def bleu_layouts(device):
    german = _german()
    yield from _bleu("32 pairs", _first(32, german))
    yield from _bleu("one pair", _first(1, german))
    metric = text.Bleu(tokenize="13a")
    peers = {"bleuscore": partial(_bleuscore, *german)}
    yield from _races(
        "4,021 pairs", lambda: (_streamed(metric, *german).score,), peers, "Tracker, 32 a batch"
    )

    ids = _ids([german[0], [group[0] for group in german[1]]])
    peers = {"bleuscore": lambda: _bleuscore(_spelled(ids[0]), [[x] for x in _spelled(ids[1])])}
    yield from _races("4,021 pairs of token ids", lambda: (text.bleu(*ids, pad_id=0).score,), peers)

    peer = sacrebleu.BLEU(effective_order=True)

    def each():
        _clear_caches(peer)
        return ([peer.sentence_score(*pair).score / 100 for pair in zip(*german, strict=True)],)

    def ours():
        return (text.sentence_bleu(*german, tokenize="13a").score,)

    yield from _races("4,021 pairs", ours, {"sacrebleu": each}, "sentence_bleu")


def significance(device):
    """The two p-values are defined differently, so the results compared are the differences in BLEU."""
    system, groups = _wmt("wmt22.de-en", references="AB")
    references, baseline = map(list, zip(*groups, strict=True))
    metric = sacrebleu.BLEU()

    def peer():
        _clear_caches(metric)
        test = PairedTest([("baseline", baseline), ("system", system)], {"BLEU": metric}, [references], "bs")
        first, second = test()[1]["BLEU"]
        return ((second.score - first.score) / 100,)

    def ours():
        result = metrics.bootstrap(text.Bleu(tokenize="13a"), system, references, baseline=baseline)
        return (result["score"].value,)

    yield from _races("BLEU of 1,984 pairs, 1,000 draws", ours, {"sacrebleu": peer}, "bootstrap")


def _chrf(name, corpus, **options):
    peers = {"sacrebleu": partial(_sacrebleu, sacrebleu.CHRF(**options), *corpus)}
    return _races(name, lambda: (text.chrf(*corpus, **options).score,), peers)


def chrf(device):
    german = _german()
    yield from _chrf("4,021 WMT pairs", german)
    yield from _chrf("4,021 WMT pairs, chrF++", german, word_order=2)
    yield from _chrf("2,037 Chinese pairs", _wmt("wmt22.en-zh"))
    yield from _chrf("32 pairs", _first(32, german))
    yield from _chrf("one pair", _first(1, german))


def _mean_f1(scores, variants):
    return ([sum(each[variant].fmeasure for each in scores) / len(scores) for variant in variants],)


def _our_rouge(corpus, variants, cold=False, **options):
    if cold:
        porter().cache_clear()
    result = text.rouge(*corpus, variants=variants, **options)
    return ([result[variant].f1 for variant in variants],)


def _in_rust(variants, **options):
    """Its batch call, which runs on all cores."""
    scorer = rouge_score_rs.rouge_scorer.RougeScorer(variants, **options)
    return lambda predictions, references: _mean_f1(scorer.score_batch(references, predictions), variants)


def _rouge(name, corpus, variants=THREE, stem=False, cold=False):
    scorer = rouge_score.rouge_scorer.RougeScorer(variants, use_stemmer=stem)
    peers = {
        "rouge_score": lambda: _mean_f1(list(map(scorer.score, *corpus[::-1])), variants),
        "rouge-score-rs": partial(_in_rust(variants, use_stemmer=stem), *corpus),
    }
    return _races(name, partial(_our_rouge, corpus, variants, cold, tokenize="ascii", stem=stem), peers)


def rouge(device):
    summaries = _summaries()
    yield from _rouge("ROUGE-1/2/L, 500 pairs", summaries)
    yield from _rouge("with Lsum", summaries, FOUR)


def stemming(device):
    yield from _rouge("500 pairs, first call", _summaries(), stem=True, cold=True)
    yield from _rouge("500 pairs, stems cached", _summaries(), stem=True)


def rouge_layouts(device):
    summaries = _summaries()
    yield from _rouge("32 pairs", _first(32, summaries))
    yield from _rouge("one pair", _first(1, summaries))

    rust, documents, ids = _in_rust(THREE), _documents(summaries, 500, " "), _ids(summaries)
    ours = partial(_our_rouge, documents, THREE, tokenize="ascii")
    yield from _races("one pair of 30,000 words", ours, {"rouge-score-rs": partial(rust, *documents)})
    ours = partial(_our_rouge, ids, THREE, pad_id=0)
    yield from _races("500 pairs of token ids", ours, {"rouge-score-rs": lambda: rust(*map(_spelled, ids))})

    # The two split Han alike, but not the Latin words and the numbers among it.
    predictions, groups = _wmt("wmt22.en-zh")
    sides = predictions, [group[0] for group in groups]
    chinese = [[re.sub("[^\u4e00-\u9fff\uff0c\u3002]", "", line) for line in side] for side in sides]
    rust = _in_rust(THREE, tokenizer=rouge_score_rs.tokenizers.UnicodeTokenizer())
    peers = {"rouge-score-rs": partial(rust, *chinese)}
    yield from _races("2,037 Chinese pairs", partial(_our_rouge, chinese, THREE), peers)
