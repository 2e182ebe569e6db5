"""The two kinds of folder: Google's checkpoints, and ports in the format of `transformers`."""

import functools
from pathlib import Path

from lossmith._backends import Array
from lossmith._extras import require
from lossmith.text._bleurt.checkpoint import Architecture, Checkpoint, Store
from lossmith.text._bleurt.files import Settings, file_in, need
from lossmith.text._bleurt.tokens import SentencePiece, Tokenizer, WordPiece, read_vocabulary

_PORT_SENTENCEPIECE_FILES = ("spm.model", "sent_piece.model", "sentencepiece.model", "spiece.model")

# Each part of a name in Google's checkpoints, and what it is in a port.
_PORT_NAMES = {
    "layer_": "layer.",
    "_embeddings": "_embeddings.weight",
    "kernel": "weight",
    "gamma": "weight",
    "beta": "bias",
    "/": ".",
}


def open_checkpoint(folder: Path) -> Checkpoint:
    """Reads all but the values of the weights."""
    is_port = (folder / "config.json").exists()
    if (folder / "bleurt_config.json").exists() and (not is_port or (folder / "variables").exists()):
        return _open_original(folder).checked()
    if is_port:
        return _open_port(folder).checked()
    raise FileNotFoundError(f"{folder} is no checkpoint: it has neither bleurt_config.json nor config.json.")


def _open_original(folder: Path) -> Checkpoint:
    settings = Settings(folder, "bleurt_config.json")
    config = Settings(folder, settings.get("bert_config_file", str))
    config.choice("hidden_act", "gelu")  # by which Google's graphs mean the tanh approximation
    architecture = Architecture.read(config, tanh_gelu=True)
    tokenizer: Tokenizer
    if model := settings.get("sp_model", str, None):
        tokenizer = SentencePiece(file_in(folder, f"{model}.model"))
    else:
        vocabulary = read_vocabulary(file_in(folder, settings.get("vocab_file", str)))
        tokenizer = WordPiece(vocabulary, settings.get("do_lower_case", bool))
    return Checkpoint(architecture, tokenizer, settings.get("max_seq_length", int), _variables(folder))


def _variables(folder: Path) -> Store:
    prefix = str(file_in(folder, "variables/variables.index").with_suffix(""))
    require("tensorflow", "tensorflow", "Reading a checkpoint in Google's format")
    from lossmith._backends.tensorflow_checkpoint import read_variable, variable_names

    return Store(variable_names(prefix), functools.partial(read_variable, prefix), str, transposed=False)


def _open_port(folder: Path) -> Checkpoint:
    config = Settings(folder, "config.json")
    settings = Settings(folder, "tokenizer_config.json", optional=True)
    family = config.choice("model_type", "bert", "bleurt", "rembert")
    activation = config.choice("hidden_act", "gelu", "gelu_new", "gelu_pytorch_tanh", "gelu_fast")
    if (labels := len(config.get("id2label", dict, {}))) > 1:
        raise ValueError(f"{config.path} describes a classifier of {labels} labels, not one score.")
    architecture = Architecture.read(config, tanh_gelu=activation != "gelu")
    max_length = min(settings.get("model_max_length", int, architecture.positions), architecture.positions)
    return Checkpoint(architecture, _port_tokenizer(folder, settings), max_length, _tensors(folder, family))


def _port_tokenizer(folder: Path, settings: Settings) -> Tokenizer:
    for name in _PORT_SENTENCEPIECE_FILES:
        if (folder / name).exists():
            settings.choice("do_lower_case", False)
            return SentencePiece(folder / name)
    if (folder / "vocab.txt").exists():
        vocabulary, lower_case = read_vocabulary(folder / "vocab.txt"), True
    else:
        vocabulary, lower_case = _saved_wordpiece(folder)
    lower_case = settings.get("do_lower_case", bool, lower_case)
    settings.choice("strip_accents", lower_case)
    settings.choice("tokenize_chinese_chars", True)
    settings.choice("do_basic_tokenize", True)
    return WordPiece(vocabulary, lower_case)


def _saved_wordpiece(folder: Path) -> tuple[dict[str, int], bool]:
    """The vocabulary in tokenizer.json, and whether it is of lower case."""
    saved = Settings(folder, "tokenizer.json", optional=True)
    model, normalizer = saved.get("model", dict, {}), saved.get("normalizer", dict, {})
    if (model.get("type"), normalizer.get("type")) != ("WordPiece", "BertNormalizer"):
        raise FileNotFoundError(
            f"The checkpoint {folder} has no vocab.txt, no spm.model, and no tokenizer.json of BERT's kind."
        )
    return model["vocab"], normalizer["lowercase"]


def _tensors(folder: Path, family: str) -> Store:
    need("safetensors")
    from safetensors import SafetensorError, safe_open

    shards = Settings(folder, "model.safetensors.index.json", optional=True).get("weight_map", dict, {})
    if not shards and not (folder / "model.safetensors").exists():
        raise FileNotFoundError(
            f"The checkpoint {folder} lacks model.safetensors. A pytorch_model.bin is never loaded, since a "
            "pickle can run code: convert it to safetensors."
        )
    files: dict[str, Path] = {}
    for path in {file_in(folder, name) for name in set(shards.values()) or ["model.safetensors"]}:
        try:
            with safe_open(path, "numpy") as file:
                files |= dict.fromkeys(file.keys(), path)
        except SafetensorError as error:
            raise ValueError(f"Cannot read {path}: {error}") from None

    def read(name: str) -> Array:
        with safe_open(files[name], "numpy") as file:  # each time, which lets go of the pages already read
            dtype = file.get_slice(name).get_dtype()
            if dtype not in ("F16", "BF16", "F32", "F64"):
                raise ValueError(f"The weight {name} is {dtype}. Quantised weights are not implemented.")
            if dtype == "BF16":
                need("ml_dtypes")
                import ml_dtypes  # noqa: F401  # teaches NumPy the type
            return file.get_tensor(name)

    def rename(name: str) -> str:
        if name.startswith("dense/"):
            name = name.replace("dense", "classifier")
        name = name.replace("bert/", f"{family}/")
        if family == "bleurt":
            name = name.replace("embedding_hidden_mapping_in", "embedding_projection")
        for theirs, ours in _PORT_NAMES.items():
            if (older := name.replace("/", ".")) in files:  # which kept gamma and beta
                return older
            name = name.replace(theirs, ours)
        return name

    return Store(files, read, rename, transposed=True)
