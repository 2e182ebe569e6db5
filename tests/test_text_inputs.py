"""The forms that text and token ids come in, and the errors for what is neither."""

import io
import math

import numpy as np
import pandas as pd
import pytest

from conformance.frameworks import assert_close
from lossmith import metrics, text
from tests.test_text import ALL, assert_same, exactly

PREDICTIONS = ["the cat sat on a mat.", "007", "ça va\ntrès bien"]
REFERENCES = ["the cat sat on the mat.", "7", "très bien\nça va"]

FORMS = {
    "generator": lambda texts: (x for x in texts),
    "tuple": tuple,
    "array": np.array,
    "object array": lambda texts: np.array(texts, object),
    "one column": lambda texts: np.array(texts)[:, None],
    "bytes": lambda texts: [x.encode() for x in texts],
    "dict values": lambda texts: dict(enumerate(texts)).values(),
    "pandas": lambda texts: pd.Series(texts, index=[2, 0, 1]),
    "pandas string": lambda texts: pd.Series(texts, dtype="string"),
    "pandas category": lambda texts: pd.Series(texts, dtype="category"),
    "CRLF": lambda texts: [f"{x}\n".replace("\n", "\r\n") for x in texts],
}


@pytest.mark.parametrize("form", FORMS)
def test_forms_of_text(form):
    for _, metric in ALL.members:
        assert_same(
            metric(FORMS[form](PREDICTIONS), FORMS[form](REFERENCES)), metric(PREDICTIONS, REFERENCES)
        )


def test_forms_of_several_references():
    groups = list(zip(REFERENCES, PREDICTIONS[::-1], strict=True))
    for references in (map(iter, groups), np.array(groups), pd.DataFrame(groups), pd.Series(groups)):
        tracker = metrics.Tracker(text.Bleu())
        tracker.update(iter(PREDICTIONS), references)
        assert_same(tracker.compute(), text.bleu(PREDICTIONS, groups))


def test_open_files():
    files = [io.StringIO(x, newline="") for x in ("a b c d\r\n\r\n", "a b c d\ne")]
    assert text.bleu(*files).score == exactly(math.exp(1 - 5 / 4))


@pytest.mark.parametrize(
    ("predictions", "references", "message"),
    [
        (["a", "b"], ["a"], "2 predictions, but references for 1"),
        (["a", "b"], [["a", "b"]], r"zip\(\*references\)"),
        ("ab", ["a", "b"], "predictions is one bare string"),
        (["a", "b"], "ab", "references is one bare string"),
        (["a", None], ["a", "b"], r"predictions\[1\] holds None"),
        ([None, "a"], ["a", "b"], r"predictions\[0\] holds None"),
        (["a", "b"], ["a", None], r"references\[1\] holds None"),
        (["a", "b"], ["a", ["b", None]], r"references\[1\] holds None"),
        (pd.Series(["a", math.nan]), ["a", "b"], r"predictions\[1\] holds nan"),
        (["a"], [[]], r"references\[0\] is empty"),
        ([["a", "cat"]], ["a cat"], "join them"),
        ({"a", "b"}, ["a", "b"], "got set"),
        (["a"], None, "target"),
        ([b"\xff"], ["a"], "not UTF-8"),
        (["a"], [[1, 2]], r"references\[0\] holds 1"),
    ],
)
@pytest.mark.parametrize("function", [text.bleu, text.sentence_chrf, text.rouge])
def test_bad_text(function, predictions, references, message):
    with pytest.raises((TypeError, ValueError), match=message):
        function(predictions, references)


def test_a_tokeniser_must_return_tokens():
    with pytest.raises(TypeError, match="strings or integers, not object"):
        text.bleu(["a"], ["a"], tokenize=lambda line: [object()])
    assert text.rouge(["ab"], ["ac"], tokenize=lambda line: np.array(list(line.encode())))["rouge1"].f1 == 0.5


IDS = [[5, 6, 7, 8, 9, 0], [0, 0, 0, 5, 6, 7]], [[5, 6, 7, 8, 2], [5, 7, 6, -100, -100]]
BLEU_OF_IDS = (7 / 8 * 3 / 6 * 2 / 4 * 1 / 2) ** 0.25


def test_padded_ids(xp):
    bleu, rouge = text.bleu(*map(xp.array, IDS), pad_id=0), text.rouge(*map(xp.array, IDS), pad_id=0)
    each = text.sentence_rouge(xp.array(IDS[0]), IDS[1], pad_id=[0, 2, 9])
    assert all(map(xp.owns, [bleu.score, rouge["rougeL"].f1, each["rougeL"].f1]))
    assert_close(bleu.score, BLEU_OF_IDS)
    assert bleu.signature == "nrefs:1|case:mixed|eff:no|tok:ids|smooth:exp"
    assert_close(rouge["rougeL"].f1, (4 / 5 + 2 / 3) / 2)
    assert_close(each["rougeL"].f1, [1, 2 / 3])


def test_ids_as_a_stream_and_as_rows(xp):
    tracker = metrics.Tracker(text.Bleu(pad_id=0))
    for prediction, reference in zip(*IDS, strict=True):
        tracker.update(xp.array([prediction]), [xp.array(reference)])
    assert xp.owns(tracker.compute().score)
    assert_close(tracker.compute().score, BLEU_OF_IDS)


def test_several_references_as_ids(xp):
    """A row of padding is no reference. As one of length 0, it would be the closest to the second prediction."""
    predictions, references = [[1, 2, 3], [4, 0, 0]], [[[1, 2, 0], [2, 3, 9]], [[0, 0, 0], [4, 5, 6]]]
    result = text.bleu(xp.array(predictions), xp.array(references), pad_id=0, max_order=2)
    assert_close(result.score, math.exp(1 - 6 / 4))
    assert result.signature.startswith("nrefs:var")
    ragged = text.bleu([[1, 2, 3], [4]], [[[1, 2], [2, 3, 9]], [4, 5, 6]], max_order=2)
    assert ragged.score == exactly(math.exp(1 - 6 / 4))


def test_ids_are_compared_exactly_and_only_padding_is_left_out():
    large = 2**60
    assert text.rouge(np.array([[large, large + 1]]), np.array([[large, large + 2]]))["rouge1"].f1 == 0.5
    assert text.rouge([[1, 1, 0], [2]], [[1, 3, 0], [2]])["rouge1"].f1 == exactly(5 / 6)
    assert text.rouge(np.array([[1, 0]]), np.array([[2, 0]]), pad_id=())["rouge1"].f1 == 0.5
    predictions, references = np.array([[1, 1, 7], [2, 2, 2]]), np.array([[1, 3, 7], [4, 4, 4]])
    assert text.rouge(predictions, references, mask=[[1, 1, 0], [0, 0, 0]])["rouge1"].f1 == 0.5
    assert text.bleu(np.zeros((2, 0), int), references, pad_id=0).score == 0


@pytest.mark.parametrize(
    ("function", "predictions", "references", "options", "message"),
    [
        (text.bleu, *IDS, {}, "Pass pad_id=0"),
        (text.rouge, np.array([[4, 2, 2]]), [[4]], {}, "Pass pad_id=2"),
        (text.bleu, np.zeros((2, 5, 10)), IDS[1], {}, "take the argmax"),
        (text.bleu, [[0.5, 1]], [[1, 2]], {}, "whole numbers"),
        (text.bleu, [[1, None]], [[1, 2]], {}, "whole numbers"),
        (text.bleu, [[1, 2]], ["a b"], {}, "row of token ids"),
        (text.bleu, np.array([1, 2]), np.array([1, 2]), {}, "holds 1 in place of a string"),
        (text.bleu, *IDS, {"mask": np.ones((2, 6))}, "needs references of that length"),
        (text.bleu, ["a"], ["a"], {"mask": [[1, 1]]}, "one value a sample"),
        (text.bleu, ["a"], ["a"], {"weight": [-1]}, "(?i)weight"),
        (text.chrf, [[1, 2]], [[1, 2]], {}, "Decode"),
    ],
)
def test_bad_ids_masks_and_weights(function, predictions, references, options, message):
    with pytest.raises((TypeError, ValueError), match=message):
        function(predictions, references, **options)


@pytest.mark.tensorflow
def test_tensorflows_strings_and_ragged_rows():
    import tensorflow as tf

    predictions, references = tf.constant(["a b", "é"]), tf.ragged.constant([["a c", "x"], ["é"]])
    assert_close(text.rouge(predictions, references)["rouge1"].f1, 0.75)
    assert_close(text.rouge(tf.ragged.constant([[1, 2], [3]]), [[1, 4], [3]])["rouge1"].f1, 0.75)
    assert metrics.bootstrap(text.rouge, predictions, references, resamples=50)["rouge1"]["f1"][:3] == (
        0.75,
        0.5,
        1,
    )
    with pytest.raises(TypeError, match="cannot run in a graph"):
        tf.function(lambda x: text.bleu(x, x).score, autograph=False)(predictions)


def test_jax_cannot_trace_it():
    import jax

    with pytest.raises(TypeError, match="cannot run in a graph"):
        jax.jit(lambda x: text.bleu(x, x).score)(np.array([[1, 2]]))
