"""BLEURT's scores of text, and their mean. The expected scores are those of Google's scorer."""

import copy
import io
import pickle
import subprocess
import sys

import array_api_strict
import numpy as np
import pytest
import torch

from conformance import bleurt_checkpoints as checkpoints
from conformance.bleurt_checkpoints import columns
from lossmith import metrics, text
from lossmith._backends.backend import backend_for_library
from lossmith.text import Bleurt, MeanBleurt, bleurt
from lossmith.text._bleurt.batches import batches
from lossmith.text._bleurt.tokens import Pair
from lossmith.torch import WrappedMetric

pytestmark = pytest.mark.xdist_group("bleurt")


@pytest.fixture(scope="module")
def folder(shared_data, tmp_path_factory):
    return checkpoints.write_tiny_port(shared_data, tmp_path_factory.mktemp("tiny"))


@pytest.fixture(scope="module")
def model(folder):
    return Bleurt(folder)


@pytest.fixture(scope="module")
def corpus(shared_data):
    """Predictions, references and scores."""
    cases = checkpoints.tiny_cases(shared_data)
    cases = cases[:20] + cases[89:92]  # the last have empty strings
    return *columns(cases), np.array([case["seeded_score"] for case in cases])


def close(expected):
    return pytest.approx(expected, rel=0, abs=1e-5)


@pytest.mark.parametrize("batch_tokens", [1, 100, 10**6])
def test_scores_come_in_order_whatever_the_batching(folder, corpus, batch_tokens):
    predictions, references, expected = corpus
    order = np.random.default_rng(0).integers(len(expected), size=40)  # with repeats
    model = Bleurt(folder, batch_tokens=batch_tokens)
    scores = model.score((predictions[i] + "\r\n" for i in order), (references[i] for i in order))
    assert scores.dtype == np.float32
    assert scores == close(expected[order])


def test_no_pairs_give_no_scores(model):
    assert model.score([], []).shape == (0,)
    assert bleurt([], [], model=model) == 0


def test_the_best_of_several_references_counts(model, corpus):
    predictions, references, expected = corpus
    assert (predictions[0], predictions[-3]) == (predictions[-1], predictions[-2])
    groups = [[references[0], references[-1]], references[1], (references[-3], references[-2])]
    best = [max(expected[[0, -1]]), expected[1], max(expected[[-3, -2]])]
    assert model.score([predictions[0], predictions[1], ""], groups) == close(best)
    assert bleurt([predictions[0], predictions[1], ""], groups, model=model) == close(np.mean(best))


@pytest.mark.parametrize(
    ("predictions", "references", "message"),
    [
        ("a", ["a"], "bare string"),
        (["a", None], ["a", "b"], r"predictions\[1\]"),
        (["a"], [], "1 predictions"),
    ],
)
def test_bad_text_is_named(model, predictions, references, message):
    for score in model.score, MeanBleurt(model):
        with pytest.raises((TypeError, ValueError), match=message):
            score(predictions, references)


def test_other_mistakes_are_named(folder, model):
    with pytest.raises(TypeError, match="takes strings"):
        bleurt(np.array([[1, 2]]), np.array([[1, 2]]), model=model)
    with pytest.raises(TypeError, match="loaded model"):
        MeanBleurt(folder)
    with pytest.raises(ValueError, match="batch_tokens"):
        Bleurt(folder, batch_tokens=0)


def test_the_encoder_needs_only_the_array_api(folder, corpus, monkeypatch):
    monkeypatch.setattr(
        "lossmith.text._bleurt.model.backend_named", lambda _: backend_for_library(array_api_strict)
    )
    assert Bleurt(folder).score(*corpus[:2]) == close(corpus[2])


def test_autocast_does_not_round_the_scores(folder, corpus, device):
    with torch.autocast(device, torch.bfloat16):
        assert Bleurt(folder, backend="torch", device=device).score(*corpus[:2]) == close(corpus[2])


def test_batches_for_a_compiler_have_few_shapes():
    rng, shapes = np.random.default_rng(0), set()
    for count in range(1, 100):
        pairs = [Pair(np.ones(length, np.int32), 2) for length in rng.integers(3, 513, count)]
        made = list(batches(pairs, 1024, few_shapes=True))
        assert sorted(index for indices, _ in made for index in indices) == list(range(count))
        assert all(batch.ids.size == batch.grid.size <= 1024 for _, batch in made)
        shapes |= {batch.grid.shape for _, batch in made}
    assert len(shapes) <= 45  # 10 lengths, each with the powers of two that fit


@pytest.mark.parametrize("backend", checkpoints.BACKENDS[2:])
def test_a_new_length_is_seldom_traced(folder, backend, monkeypatch):
    from lossmith.text._bleurt.encoder import Encoder

    traces, encode = [], Encoder.encode

    def counted(self, block, x, batch):
        traces.append(x.shape)
        return encode(self, block, x, batch)

    monkeypatch.setattr(Encoder, "encode", counted)
    model = Bleurt(folder, backend=backend, progress=False)
    for words in range(29):
        model.score(["cat " * words], [""])
    assert len(traces) == 2


def test_the_progress_bar_shows_on_long_work_only(folder, model, corpus, capsys, monkeypatch):
    for seconds, scorer, shown in [
        (3600, model, False),
        (0, Bleurt(folder, progress=False), False),
        (0, model, True),
    ]:
        monkeypatch.setattr("lossmith.text._bleurt.files.QUIET_SECONDS", seconds)
        scorer.score(*corpus[:2])
        assert ("BLEURT: 100%" in capsys.readouterr().err) == shown


def test_the_mean_is_weighted_and_skips_what_is_masked(model, corpus):
    predictions, references, expected = corpus
    weight, mask = np.arange(len(expected)), np.arange(len(expected)) != 3
    predictions = [x if keep else None for x, keep in zip(predictions, mask, strict=True)]
    mean = bleurt(predictions, references, model=model, weight=torch.tensor(weight), mask=mask)
    assert float(mean) == close(np.average(expected, weights=weight * mask))


def test_states_stream_merge_and_resume_on_another_backend(folder, model, corpus):
    predictions, references, expected = corpus
    first = metrics.Tracker(metrics.Collection({"bleurt": MeanBleurt(model), "chrf": text.Chrf()}))
    first.update(predictions[:5], references[:5])
    first.update(predictions[5:7], references[5:7])
    first.save(file := io.BytesIO())
    elsewhere = MeanBleurt(Bleurt(folder, backend="torch"))
    second = metrics.Tracker(metrics.Collection({"bleurt": elsewhere, "chrf": text.Chrf()}))
    second.load(io.BytesIO(file.getvalue()))
    second.merge(second.metric.update(second.metric.init(), predictions[7:], references[7:]))
    assert second.compute()["bleurt"] == close(expected.mean())


def test_a_torch_module_can_be_copied_and_pickled(model, corpus):
    predictions, references, expected = corpus
    module = WrappedMetric(MeanBleurt(model))
    assert module(predictions[:5], references[:5]).item() == close(expected[:5].mean())
    assert copy.deepcopy(module).metric.model is model
    pickled = pickle.dumps(module)
    assert len(pickled) < 10_000  # no weights
    for twin in copy.deepcopy(module), pickle.loads(pickled):
        twin.update(predictions[5:], references[5:])
        assert twin.compute().item() == close(expected.mean())


def test_bootstrap_scores_each_system_once(model, corpus, monkeypatch):
    predictions, references, expected = corpus
    calls, score = [], Bleurt.score
    monkeypatch.setattr(Bleurt, "score", lambda *arguments: calls.append(1) or score(*arguments))
    baseline = predictions[::-1]
    interval = metrics.bootstrap(MeanBleurt(model), predictions, references, baseline=baseline, resamples=50)
    assert len(calls) == 2
    on_numbers = metrics.bootstrap(
        metrics.mean, expected, baseline=model.score(baseline, references), resamples=50
    )
    assert tuple(interval) == close(tuple(on_numbers))


def test_another_process_has_the_same_key_and_imports_only_what_it_needs(folder, model):
    program = f"""
import sys
from lossmith.text import Bleurt, MeanBleurt
assert not {{"tokenizers", "sentencepiece", "safetensors", "huggingface_hub", "tqdm"}} & set(sys.modules)
print(*MeanBleurt(Bleurt({str(folder)!r})).init())
assert not {{"torch", "jax", "tensorflow", "transformers", "huggingface_hub"}} & set(sys.modules)
"""
    key = subprocess.run(
        [sys.executable, "-c", program], check=True, stdout=subprocess.PIPE, text=True
    ).stdout
    assert key.split() == list(MeanBleurt(model).init()) == [f"bleurt(model={model.digest!r})"]
