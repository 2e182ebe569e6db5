"""Checkpoint folders with seeded weights, for which Google's own graphs gave the reference scores."""

import json
import re
import shutil
import zlib

import numpy as np
import pytest

from lossmith.text._bleurt.tokens import Pair

#: Real trained weights of the same architecture, with one output.
TRAINED = "cross-encoder/ms-marco-MiniLM-L6-v2"

BACKENDS = ["numpy", "torch", "jax", pytest.param("tensorflow", marks=pytest.mark.tensorflow)]


def seeded(name, shape):
    random = np.random.RandomState(zlib.crc32(name.encode()))
    kind = name.rpartition("/")[2]
    scale = np.sqrt(3 / shape[0]) if kind == "kernel" else 0.1 if kind in ("gamma", "beta", "bias") else 1
    weight = np.empty(shape, np.float32)
    for block in np.array_split(weight, 1 + weight.size // 2**16):  # large temporaries are slow to get
        block[...] = (2 * random.random_sample(block.shape) - 1) * scale + (kind == "gamma")
    return weight


def seeded_weights(shared_data, model, layers):
    """By the names of Google's variables."""
    shapes = json.loads((shared_data / "bleurt/variables.json").read_text())[model]
    layer_of = {name: int(match[1]) for name in shapes if (match := re.search(r"layer_(\d+)", name))}
    kept = [name for name in shapes if name != "global_step" and layer_of.get(name, 0) < layers]
    return {name: seeded(name, shapes[name]) for name in kept}


def tiny_cases(shared_data):
    with (shared_data / "bleurt/tiny_seeded_cases.jsonl").open(encoding="utf-8") as lines:
        return [json.loads(line) for line in lines]


def edit_json(path, **changes):
    path.write_text(json.dumps((json.loads(path.read_bytes()) if path.exists() else {}) | changes))


def copy_settings(source, folder):
    folder.mkdir(exist_ok=True)
    for path in source.glob("*.*"):
        shutil.copyfile(path, folder / path.name)
    return folder


def write_variables(folder, weights):
    """In Google's format."""
    import tensorflow as tf

    tensors = {**weights, "global_step": np.int64(1)}
    tf.raw_ops.SaveV2(
        prefix=str(folder / "variables/variables"),
        tensor_names=list(tensors),
        shape_and_slices=[""] * len(tensors),
        tensors=[tf.constant(x) for x in tensors.values()],
    )


def ported(weights):
    """With the names and layout of the `bleurt-pytorch` package."""
    tensors = {}
    for name, x in weights.items():
        *scopes, last = re.split("/|(?<=layer)_", name.replace("hidden_mapping_in", "projection"))
        scopes[0] = {"bert": "bleurt", "dense": "classifier"}[scopes[0]]
        ending = {"kernel": "weight", "gamma": "weight", "beta": "bias", "bias": "bias"}.get(last)
        tensors[".".join([*scopes, ending or f"{last}.weight"])] = x.T.copy() if last == "kernel" else x
    return tensors


def write_port(folder, config, weights):
    """`config` is that of Google's format, whose "gelu" goes by another name in a port."""
    from safetensors.numpy import save_file

    edit_json(folder / "config.json", **config | {"model_type": "bleurt", "hidden_act": "gelu_new"})
    save_file(ported(weights), folder / "model.safetensors")


def write_tiny_port(shared_data, folder):
    source = shared_data / "bleurt/test_checkpoint"
    shutil.copyfile(source / "vocab.txt", folder / "vocab.txt")
    config = json.loads((source / "bert_config.json").read_text())
    write_port(folder, config, seeded_weights(shared_data, "test_checkpoint", layers=2))
    return folder


def columns(cases):
    """The predictions and the references."""
    return [case["candidate"] for case in cases], [case["reference"] for case in cases]


def train_sentencepiece(path, sentences, size, symbols=("[CLS]", "[SEP]")):
    import sentencepiece

    with path.open("wb") as file:
        sentencepiece.SentencePieceTrainer.train(
            sentence_iterator=iter(sentences),
            model_writer=file,
            vocab_size=size,
            hard_vocab_limit=False,
            control_symbols=list(symbols),
            num_threads=1,
            minloglevel=2,
        )
    return sentencepiece.SentencePieceProcessor(model_file=str(path))


def score_ids(model, cases):
    """The scores of cases that come as token ids."""
    return model._run([Pair(np.array(case["input_ids"]), case["segment0_length"]) for case in cases])


def token_ids(model, predictions, references):
    """For each pair, its ids and the length of its first segment."""
    pairs = model._tokenizer.encode_pairs(list(zip(references, predictions, strict=True)), model._max_length)
    return [(pair.ids.tolist(), pair.first_segment) for pair in pairs]
