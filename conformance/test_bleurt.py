"""BLEURT against the outputs of Google's own scorer and graphs, and against `transformers`."""

import json
import os
import shutil

import numpy as np
import pytest
import torch

from conformance import bleurt_checkpoints as checkpoints
from conformance.bleurt_checkpoints import BACKENDS, TRAINED, columns
from lossmith.text import Bleurt

pytestmark = pytest.mark.xdist_group("bleurt")


@pytest.fixture(scope="module")
def cases(shared_data):
    cases = checkpoints.tiny_cases(shared_data)
    assert len(cases) == 99
    return cases


@pytest.fixture(scope="module")
def tiny_port(shared_data, tmp_path_factory):
    return checkpoints.write_tiny_port(shared_data, tmp_path_factory.mktemp("tiny"))


def _on(checkpoint, backend, device):
    device = "cpu" if backend == "numpy" else device
    batch_tokens = 4096 if backend == "jax" else None  # fewer shapes to compile
    return Bleurt(checkpoint, backend=backend, device=device, batch_tokens=batch_tokens, progress=False)


def _assert_within(tolerance, scores, expected):
    np.testing.assert_allclose(scores, expected, rtol=0, atol=tolerance)


def test_token_ids_of_the_seeded_cases(tiny_port, cases):
    expected = [(case["input_ids"], case["segment0_length"]) for case in cases]
    assert checkpoints.token_ids(Bleurt(tiny_port), *columns(cases)) == expected


@pytest.mark.parametrize("backend", BACKENDS)
def test_scores_of_the_seeded_cases(tiny_port, cases, backend, device):
    scores = _on(tiny_port, backend, device).score(*columns(cases))
    _assert_within(1e-5, scores, [case["seeded_score"] for case in cases])


@pytest.mark.tensorflow
def test_seeded_cases_from_googles_format(shared_data, tiny_port, cases, tmp_path):
    checkpoints.copy_settings(shared_data / "bleurt/test_checkpoint", tmp_path)
    checkpoints.write_variables(
        tmp_path, checkpoints.seeded_weights(shared_data, "test_checkpoint", layers=2)
    )
    (tmp_path / "saved_model.pb").write_text("never opened")
    model = Bleurt(tmp_path)
    _assert_within(1e-5, model.score(*columns(cases)), [case["seeded_score"] for case in cases])
    assert model.digest == Bleurt(tiny_port).digest


@pytest.mark.tensorflow
def test_googles_real_index_lists_the_weights_that_we_ask_for(shared_data):
    """It comes without its data, so loading gets past the check of the names, and no further."""
    with pytest.raises(ValueError, match=r"Cannot read the weight bert/embeddings/.*data-00000-of-00001"):
        Bleurt(shared_data / "bleurt/test_checkpoint")


@pytest.fixture(scope="module")
def bleurt_20_weights(shared_data):
    return checkpoints.seeded_weights(shared_data, "BLEURT-20", layers=2)


@pytest.mark.parametrize("form", ["port", pytest.param("google", marks=pytest.mark.tensorflow)])
def test_two_layers_of_bleurt_20(shared_data, bleurt_20_weights, form, tmp_path, request, device):
    checkpoints.copy_settings(shared_data / "bleurt/BLEURT-20", tmp_path)
    checkpoints.edit_json(tmp_path / "bert_config.json", num_hidden_layers=2)
    checkpoints.train_sentencepiece(tmp_path / "sent_piece.model", ["the cases come as ids"], 30)
    if form == "google":
        checkpoints.write_variables(tmp_path, bleurt_20_weights)
    else:
        checkpoints.write_port(
            tmp_path, json.loads((tmp_path / "bert_config.json").read_text()), bleurt_20_weights
        )
    request.addfinalizer(lambda: shutil.rmtree(tmp_path))  # pytest would keep its 400 MB
    cases = json.loads((shared_data / "bleurt/bleurt20_seeded_cases.json").read_text())
    for backend in ["tensorflow"] if form == "google" else ["numpy", "torch", "jax"]:
        scores = checkpoints.score_ids(_on(tmp_path, backend, device), cases)
        _assert_within(1e-5, scores, [case["seeded_score_first_2_layers"] for case in cases])


@pytest.fixture(scope="module")
def trained_scores(cases):
    """Some pairs in several scripts, and what `transformers` makes of them."""
    from transformers import AutoModelForSequenceClassification, AutoTokenizer

    predictions, references = columns([case for case in cases[:89:3] if len(case["input_ids"]) <= 96])
    inputs = AutoTokenizer.from_pretrained(TRAINED)(
        references, predictions, padding=True, return_tensors="pt"
    )
    with torch.inference_mode():
        scores = AutoModelForSequenceClassification.from_pretrained(TRAINED)(**inputs).logits[:, 0].numpy()
    assert np.ptp(scores) > 3
    return predictions, references, scores


@pytest.mark.parametrize("backend", BACKENDS)
def test_trained_weights_by_name_agree_with_transformers(trained_scores, backend, device):
    predictions, references, expected = trained_scores
    _assert_within(1e-4, _on(TRAINED, backend, device).score(predictions, references), expected)


def test_a_sentencepiece_model_agrees_with_rembert_in_transformers(cases, tmp_path):
    from transformers import RemBertConfig, RemBertForSequenceClassification

    predictions, references = columns(cases[:89:4])
    pieces = checkpoints.train_sentencepiece(tmp_path / "spm.model", predictions + references, 600)
    sizes = {"input_embedding_size": 8, "hidden_size": 24, "intermediate_size": 40, "num_attention_heads": 3}
    sizes |= {"vocab_size": 600, "num_hidden_layers": 3, "max_position_embeddings": 1024}  # no pair is cut
    config = RemBertConfig(num_labels=1, initializer_range=0.3, **sizes)
    torch.manual_seed(0)
    peer = RemBertForSequenceClassification(config).eval()
    peer.save_pretrained(tmp_path, max_shard_size="20KB")
    assert len(list(tmp_path.glob("*.safetensors"))) > 1

    def score(prediction, reference):
        first = [pieces["[CLS]"], *pieces.encode(reference), pieces["[SEP]"]]
        second = [*pieces.encode(prediction), pieces["[SEP]"]]
        segments = torch.tensor([[0] * len(first) + [1] * len(second)])
        return peer(torch.tensor([first + second]), token_type_ids=segments).logits.item()

    _assert_within(
        1e-5, Bleurt(tmp_path).score(predictions, references), list(map(score, predictions, references))
    )


@pytest.mark.parametrize(
    ("name", "variable", "tolerance"),
    [
        ("test_checkpoint", "LOSSMITH_BLEURT_TEST_CHECKPOINT", 1e-4),
        ("BLEURT-20-D12", "LOSSMITH_BLEURT_20_D12", 1e-3),  # published from a port, which has the other GELU
    ],
)
def test_published_scores(shared_data, name, variable, tolerance):
    if variable not in os.environ:
        pytest.skip(f"{variable} does not name the trained {name}")
    published = json.loads((shared_data / "expected.json").read_bytes())["bleurt"]["published_not_reproduced"]
    scores = Bleurt(os.environ[variable]).score(*columns(published[name]))
    _assert_within(tolerance, scores, [case["score"] for case in published[name]])
