"""Checkpoints as people bring them, and checkpoints that must be refused."""

import pickle
import shutil
import sys
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest
from safetensors.numpy import load_file, save_file

from conformance import bleurt_checkpoints as checkpoints
from conformance.bleurt_checkpoints import edit_json
from lossmith.text import Bleurt, MeanBleurt

pytestmark = pytest.mark.xdist_group("bleurt")

_QUERY = "bleurt.encoder.layer.1.attention.self.query.weight"


@pytest.fixture(scope="module")
def pristine(shared_data, tmp_path_factory):
    return checkpoints.write_tiny_port(shared_data, tmp_path_factory.mktemp("tiny"))


@pytest.fixture
def port(pristine, tmp_path):
    yield shutil.copytree(pristine, tmp_path / "port")
    shutil.rmtree(tmp_path / "port")


@pytest.fixture
def original(shared_data, tmp_path):
    """Google's format, without its variables."""
    return checkpoints.copy_settings(shared_data / "bleurt/test_checkpoint", tmp_path / "original")


@pytest.fixture(scope="module")
def case(shared_data):
    return checkpoints.tiny_cases(shared_data)[1]


def _error_on(case, checkpoint):
    return abs(Bleurt(checkpoint).score([case["candidate"]], [case["reference"]])[0] - case["seeded_score"])


def _edit_weights(folder, edit):
    save_file(edit(load_file(folder / "model.safetensors")), folder / "model.safetensors")


def test_files_that_other_tools_saved_again(port, case):
    edit_json(port / "tokenizer_config.json", model_max_length=1e30)
    for name in "config.json", "vocab.txt":
        (port / name).write_text((port / name).read_text("utf-8") + "\n \n", "utf-8-sig", newline="\r\n")
    assert _error_on(case, str(port)) < 1e-5
    (port / "vocab.txt").write_text("[CLS]", "utf-16")
    with pytest.raises(ValueError, match=r"vocab\.txt is not UTF-8"):
        Bleurt(port)


def test_older_names_and_what_training_leaves_behind(port, case):
    def older(name):
        return name.replace("Norm.weight", "Norm.gamma").replace("Norm.bias", "Norm.beta")

    spare = {"bleurt.embeddings.position_ids": np.arange(512), "cls.predictions.bias": np.zeros(3)}
    _edit_weights(port, lambda weights: {older(name): x for name, x in weights.items()} | spare)
    assert _error_on(case, port) < 1e-5


def test_a_vocabulary_in_tokenizer_json(port, case):
    from tokenizers import BertWordPieceTokenizer

    BertWordPieceTokenizer(str(port / "vocab.txt")).save(str(port / "tokenizer.json"))
    (port / "vocab.txt").unlink()
    assert _error_on(case, port) < 1e-5
    edit_json(port / "tokenizer.json", normalizer={"type": "Lowercase"})
    with pytest.raises(FileNotFoundError, match="of BERT's kind"):
        Bleurt(port)


def test_a_port_keeps_its_tokeniser_settings(port):
    edit_json(port / "tokenizer_config.json", do_lower_case=False, model_max_length=6)
    unknown, cat = 100, 4937
    assert checkpoints.token_ids(Bleurt(port), ["cat cat"], ["Cat cat"]) == [
        ([101, unknown, cat, 102, cat, 102], 4)
    ]


@pytest.mark.parametrize("dtype", [np.float16, ml_dtypes.bfloat16, np.float64])
def test_other_floats_are_run_in_float32(port, dtype):
    scores = []
    for stored in dtype, np.float32:
        _edit_weights(
            port, lambda weights, stored=stored: {name: x.astype(stored) for name, x in weights.items()}
        )
        scores.append(Bleurt(port).score(["a cat"], ["the cat"]))
    np.testing.assert_array_equal(*scores, strict=True)


def test_the_state_of_another_model_is_refused(pristine, port):
    metric = MeanBleurt(Bleurt(pristine))
    assert MeanBleurt(Bleurt(port)).init().keys() == metric.init().keys()
    _edit_weights(port, lambda weights: weights | {_QUERY: weights[_QUERY] * 2})
    with pytest.raises(ValueError, match="another configuration"):
        metric.merge(metric.init(), MeanBleurt(Bleurt(port)).init())


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({_QUERY: None}, f"lacks the weight {_QUERY}"),
        ({_QUERY: np.zeros((128, 64), np.float32)}, rf"{_QUERY} has shape \(128, 64\).*\(128, 128\)"),
        ({_QUERY: np.zeros((128, 128), np.int8)}, f"{_QUERY} is I8"),
        ({"classifier.weight": np.zeros((2, 128), np.float32)}, r"classifier.weight has shape \(2, 128\)"),
        ({"classifier.hidden.weight": np.zeros(1, np.float32)}, "has the weight classifier.hidden.weight"),
    ],
)
def test_a_bad_weight_is_named(port, changes, message):
    _edit_weights(port, lambda weights: {name: x for name, x in (weights | changes).items() if x is not None})
    with pytest.raises(ValueError, match=message):
        Bleurt(port)


@pytest.mark.parametrize(
    ("file", "changes", "message"),
    [
        ("config.json", {"hidden_act": "relu"}, "hidden_act='relu'"),
        ("config.json", {"model_type": "roberta"}, "model_type='roberta'"),
        ("config.json", {"position_embedding_type": "relative_key"}, "position_embedding_type"),
        ("config.json", {"is_decoder": True}, "is_decoder"),
        ("config.json", {"id2label": {"0": "no", "1": "yes"}}, "2 labels"),
        ("config.json", {"num_hidden_layers": 1}, r"has the weight bleurt\.encoder\.layer\.1\."),
        ("config.json", {"embedding_size": 64}, "lacks the weight bleurt.encoder.embedding_projection"),
        ("config.json", {"hidden_size": None}, "must give hidden_size"),
        ("config.json", {"num_attention_heads": 3}, "does not divide"),
        ("config.json", {"type_vocab_size": 1}, "type_vocab_size"),
        ("config.json", {"vocab_size": 100}, "30522 tokens"),
        ("tokenizer_config.json", {"strip_accents": False}, "strip_accents"),
        ("tokenizer_config.json", {"model_max_length": 3}, "greatest length"),
        (
            "model.safetensors.index.json",
            {"weight_map": {_QUERY: "../model.safetensors"}},
            "outside its folder",
        ),
    ],
)
def test_a_model_that_is_not_implemented_is_refused(port, file, changes, message):
    edit_json(port / file, **changes)
    with pytest.raises(ValueError, match=message):
        Bleurt(port)


@pytest.mark.parametrize("name", ["config.json", "model.safetensors"])
def test_a_file_that_is_cut_short_is_named(port, name):
    (port / name).write_bytes((port / name).read_bytes()[:-10])
    with pytest.raises(ValueError, match=name):
        Bleurt(port)


def test_a_pickle_is_never_loaded(port):
    (port / "model.safetensors").rename(port / "pytorch_model.bin")
    with pytest.raises(FileNotFoundError, match=r"lacks model\.safetensors.*pickle"):
        Bleurt(port)


@pytest.mark.parametrize("setting", ["vocab_file", "sp_model", "bert_config_file"])
def test_a_config_cannot_lead_outside_its_folder(original, setting):
    for name in "../vocab.txt", str(original / "vocab.txt"), r"..\vocab.txt":
        edit_json(original / "bleurt_config.json", **{setting: name})
        with pytest.raises(ValueError, match="outside its folder"):
            Bleurt(original)


@pytest.mark.tensorflow
def test_bad_variables_in_googles_format_are_named(shared_data, original):
    with pytest.raises(FileNotFoundError, match=r"lacks variables/variables\.index"):
        Bleurt(original)
    weights = checkpoints.seeded_weights(shared_data, "test_checkpoint", layers=2)
    for changed, message in [
        (weights | {"dense_1/kernel": weights["dense/kernel"]}, "has the weight dense_1/kernel"),
        (weights | {"dense/bias": np.zeros(2, np.float32)}, r"dense/bias has shape \(2,\)"),
        ({name: x for name, x in weights.items() if name != "dense/bias"}, "lacks the weight dense/bias"),
    ]:
        checkpoints.write_variables(original, changed)
        with pytest.raises(ValueError, match=message):
            Bleurt(original)
    checkpoints.write_variables(original, weights)
    for name in "variables.data-00000-of-00001", "variables.index":
        (original / "variables" / name).write_bytes(b"cut short")
        with pytest.raises(ValueError, match="Cannot read the"):
            Bleurt(original)


def test_a_mistyped_path_never_reaches_the_hub(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setitem(sys.modules, "huggingface_hub", None)
    Path("models").mkdir()
    for path in "BLEURT-20", "models/tiny", "./a/b", "a/b/c", Path("a/b"), str(tmp_path / "a"):
        with pytest.raises(FileNotFoundError, match="There is no folder"):
            Bleurt(path)
    with pytest.raises(FileNotFoundError, match="is no checkpoint"):
        Bleurt("models")
    Path("BLEURT-20.zip").touch()
    with pytest.raises(NotADirectoryError, match="unpacked"):
        Bleurt("BLEURT-20.zip")


def test_a_name_that_the_hub_lacks_may_be_a_path(monkeypatch):
    def refuse(*arguments, **options):
        raise OSError("404")

    monkeypatch.setattr("huggingface_hub.snapshot_download", refuse)
    with pytest.raises(FileNotFoundError, match=r"no folder .*modles.tiny, and the Hub.*404"):
        Bleurt("modles/tiny")


def test_a_revision_goes_to_the_hub(pristine, monkeypatch):
    revisions = []

    def download(name, *, revision, **options):
        revisions.append(revision)
        return str(pristine)

    monkeypatch.setattr("huggingface_hub.snapshot_download", download)
    pickle.loads(pickle.dumps(Bleurt("owner/tiny", revision="v1")))
    assert revisions == ["v1", "v1"]
    with pytest.raises(ValueError, match="revision is for a Hub name"):
        Bleurt(pristine, revision="v1")


def test_a_pickled_model_finds_its_folder_from_another_directory(pristine, tmp_path, monkeypatch):
    monkeypatch.chdir(pristine.parent)
    model = Bleurt(pristine.name)
    monkeypatch.chdir(tmp_path)
    assert pickle.loads(pickle.dumps(model)).digest == model.digest


@pytest.mark.parametrize("package", ["tokenizers", "safetensors", "tqdm"])
def test_a_missing_extra_is_named(pristine, package, monkeypatch):
    monkeypatch.setitem(sys.modules, package, None)
    with pytest.raises(ModuleNotFoundError, match=rf"needs {package}.*lossmith\[bleurt\]"):
        Bleurt(pristine)
