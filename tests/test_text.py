"""BLEU, chrF and ROUGE on small cases, whose values come from exact arithmetic, and as streams."""

import functools
import io
import math
import pickle
import subprocess
import sys

import numpy as np
import pytest

from conformance.frameworks import assert_close
from lossmith import metrics, text
from lossmith.metrics._results import leaves

ALL = metrics.Collection({"bleu": text.Bleu(), "chrf": text.Chrf(word_order=2), "rouge": text.Rouge()})
PREDICTIONS = [
    "the cat sat on a mat",
    "",
    "今天的天气非常好",
    "it rains\nwe stay at home",
    "a b a b a",
    "yes",
]
REFERENCES = [
    ["the cat sat on the mat", "a cat was on a mat"],
    "nothing",
    "今天的天气非常冷",
    ["we stay at home\nit pours", "", "it rains"],
    "b a b a",
    "",
]

exactly = functools.partial(pytest.approx, rel=0, abs=1e-12)


def assert_same(actual, expected):
    actual, expected = leaves(actual), leaves(expected)
    assert actual.keys() == expected.keys()
    for path, value in expected.items():
        assert actual[path] == exactly(value), path


@pytest.mark.parametrize(
    ("prediction", "reference", "f1"),
    [
        pytest.param("кошка спит дома", "кошка спит дома", 1, id="rouge1_cyrillic"),
        pytest.param("цена 5 рублей", "осталось 5 минут", 1 / 3, id="rouge1_only_digits_survive"),
        pytest.param("él sí", "al sé", 0, id="rouge1_accents"),
        pytest.param("किताब कल", "कीताब कल", 1 / 2, id="vowel signs stay in their word"),
        pytest.param("Café", "cafe\u0301", 1, id="composed or not"),
        pytest.param("\ufeffco\xadoperate", "cooperate", 1, id="invisible characters"),
        pytest.param("กินข้าว", "กินขาว", 4 / 5, id="a Thai letter keeps its marks"),
        pytest.param("iPhone很好", "iphone 不好", 2 / 3, id="a Latin word among Han"),
        pytest.param("나는 간다", "나는 온다", 1 / 2, id="Korean has spaces"),
        pytest.param("", "", 0, id="empty"),
    ],
)
def test_rouge_1_in_every_script(prediction, reference, f1):
    assert text.rouge([prediction], [reference])["rouge1"].f1 == exactly(f1)


def test_bleu_chinese():
    result = text.bleu(["今天的天气非常好"], [["今天的天气非常冷"]], smooth="none")
    assert result.precisions == exactly([7 / 8, 6 / 7, 5 / 6, 4 / 5])
    assert result.score == exactly(0.5**0.25)


def test_bleu_reference_layout():
    predictions = ["a red fox ran home", "nobody knows this line at all"]
    references = [["a red fox ran home"], ["the train left before dawn today"]]
    assert text.bleu(predictions, references, smooth="none").score == exactly(0.43138943204452074)


def test_bleu_short_identical():
    assert text.sentence_bleu(["good morning"], ["good morning"]).score == exactly([1])
    assert text.bleu(["good morning"], ["good morning"]).score == 0


def test_rouge_aggregate_random():
    words = [f"w{n}" for n in range(9)]
    result = text.rouge([" ".join(words[:n]) for n in range(1, 10)], [" ".join(words)] * 9)
    assert result["rouge1"].f1 == exactly(0.667720351543881)


def test_the_parts_of_bleu():
    result = text.bleu(
        ["a b c", "d"], [["a b c x y", "z"], "d e"], max_order=2, lowercase=True, smooth="floor"
    )
    assert (result.prediction_length, result.reference_length) == (4, 3)  # of 5 and 1, the shorter
    assert result.signature == "nrefs:var|case:lc|eff:no|tok:unicode|smooth:floor[0.10]|order:2"
    short = text.bleu(["a b c d"], ["a b c d e f"])
    assert (short.score, short.brevity_penalty) == exactly((math.exp(-0.5), math.exp(-0.5)))


def test_no_data_and_no_words_score_0():
    for result in (
        ALL([], []),
        ALL.compute(ALL.init()),
        ALL(["", " "], ["", "a"]),
        ALL([None], [None], mask=[0]),
    ):
        assert (result["bleu"].score, result["chrf"].score, result["rouge"]["rougeLsum"].f1) == (0, 0, 0)
    assert text.sentence_bleu([], []).score.shape == (0,)
    assert text.rouge([""], [""], tokenize=str.split)["rougeLsum"].f1 == 0


@pytest.mark.parametrize("size", [1, 4])
def test_splitting_merging_and_saving_change_nothing(size):
    whole, tracker, states = ALL(PREDICTIONS, REFERENCES), metrics.Tracker(ALL), []
    for at in range(0, 6, size):
        batch = PREDICTIONS[at : at + size], REFERENCES[at : at + size]
        tracker.update(*batch)
        ALL.save(ALL.update(ALL.init(), *batch), file := io.BytesIO())
        states.append(ALL.load(io.BytesIO(file.getvalue())))
    for result in (tracker.compute(), ALL.compute(functools.reduce(ALL.merge, states[::-1]))):
        assert_same(result, whole)
        assert result["bleu"].signature == whole["bleu"].signature


def test_a_weight_repeats_a_sample_and_a_mask_removes_it():
    weight = [2, 1, 0, 3, 1, 1]
    rows = np.arange(6).repeat(weight)
    repeated = ALL([PREDICTIONS[i] for i in rows], [REFERENCES[i] for i in rows])
    padded = [None, *PREDICTIONS], [[], *REFERENCES]
    assert_same(ALL(*padded, weight=[math.nan, *weight], mask=np.arange(7) > 0), repeated)
    each = text.sentence_chrf(["a", None, "b"], ["a", None, ["c", "b"]], mask=[1, 0, 1])
    assert each.score == exactly([1, 0, 1])


def test_the_saved_format():
    metric = metrics.Collection(
        {
            "bleu": text.Bleu(max_order=2, smooth="none"),
            "chrf": text.Chrf(char_order=2),
            "rouge": text.Rouge(variants=["rougeL", "rouge2"]),
        }
    )
    arrays = metric.to_arrays(metric.update(metric.init(), ["a b c d"], [["a b", "x"]]))
    assert {name: x.tolist() for name, x in arrays.items() if name.endswith("high")} == {
        "bleu(max_order=2).high": [1, 0, 2, 4, 2, 2, 1, 4, 3],
        "chrf(char_order=2).high": [1, 0, 2, 4, 2, 1, 4, 3, 2, 1],
        "rouge(variants=('rouge2', 'rougeL')).high": exactly(
            [1, 0, 2, 4, 1, 1 / 3, 1, 1 / 2, 1 / 2, 1, 2 / 3]
        ),
    }


def test_states_of_other_tokenisers_do_not_mix():
    own = text.Bleu(tokenize=str.split)
    assert list(own.init()) == ["bleu(tokenize='custom:str.split')"]
    assert pickle.loads(pickle.dumps(own)) in {own}
    for other in (text.Bleu(), text.Bleu(tokenize=str.split, tokenizer_name="words")):
        with pytest.raises(ValueError, match="another configuration"):
            own.merge(own.init(), other.init())


@pytest.mark.parametrize(
    ("metric", "options", "message"),
    [
        (text.Bleu, {"tokenize": "ascii"}, "'13a' or 'intl'"),
        (text.Bleu, {"smooth": "add-1"}, "'add-k'"),
        (text.Bleu, {"smooth_value": 0.1}, "goes with"),
        (text.Bleu, {"max_order": 0}, "at least 1"),
        (text.Bleu, {"pad_id": "<pad>"}, "pad_id must be an integer"),
        (text.Chrf, {"beta": -1}, "beta"),
        (text.Chrf, {"lowercase": "no"}, "lowercase must be True or False"),
        (text.Rouge, {"variants": ["rouge0"]}, "variants"),
        (text.Rouge, {"tokenize": "13a"}, "'ascii'"),
    ],
)
def test_bad_options(metric, options, message):
    with pytest.raises((TypeError, ValueError), match=message):
        metric(**options)


def test_the_defaults_need_no_extra_and_the_options_name_it():
    program = """
import sys
sys.modules.update(dict.fromkeys(["nltk", "rapidfuzz", "regex"]))
from lossmith import text
print(text.rouge(["a b c d"], ["a c b d"])["rougeL"].f1, text.bleu(["a b c d"], ["a b c d"]).score)
for make in (lambda: text.Rouge(stem=True), lambda: text.Bleu(tokenize="intl")):
    try:
        make()
    except ModuleNotFoundError as error:
        print(error)
"""
    assert subprocess.check_output([sys.executable, "-c", program], text=True).splitlines() == [
        "0.75 1.0",
        "stem=True needs nltk. Install the extra: lossmith[text].",
        'tokenize="intl" needs regex. Install the extra: lossmith[text].',
    ]


def test_a_state_of_another_framework_takes_text(xp):
    metric = text.Chrf(char_order=1)
    state = metric.update(
        metric.init(like=xp.array([0.0])), ["abcd", None], ["abxy", None], mask=xp.array([1, 0])
    )
    score = metric.compute(metric.merge(state, metric.update(metric.init(), ["ef"], ["ef"]))).score
    assert xp.owns(score)
    assert_close(score, 4 / 6)
