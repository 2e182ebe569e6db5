"""BLEURT against `transformers`, from strings to scores, on WMT22 pairs from LOSSMITH_TEST_DATA."""

import functools
import os
import tempfile
from pathlib import Path

import numpy as np
import torch

from conformance.benchmarks.measure import Race
from conformance.bleurt_checkpoints import TRAINED
from lossmith.text import Bleurt

# We skip most of the last layer, so a model cut to a few layers would flatter us.
_TINY = {"num_hidden_layers": 2, "hidden_size": 128, "num_attention_heads": 2, "intermediate_size": 512}


def _wmt(count, languages="de-en"):
    """Distinct pairs, since we score a repeated one only once."""
    folder = Path(os.environ["LOSSMITH_TEST_DATA"], "translation")
    files = [f"wmt22.{languages}.{side}.txt" for side in ("hyp.Online-B", "ref.A")]
    sides = [(folder / x).read_text("utf-8").removesuffix("\n").split("\n") for x in files]
    pairs = list(dict.fromkeys(zip(*sides, strict=True)))
    chosen = np.random.default_rng(0).permutation(len(pairs))[:count]
    return [pairs[i][0] for i in chosen], [pairs[i][1] for i in chosen]


def _sentences(*counts):
    return {f"{count:,} pair{'s' * (count > 1)}": _wmt(count) for count in counts}


@torch.inference_mode()
def _sorted_batches(model, tokenizer, size, predictions, references):
    encoded = tokenizer(references, predictions, truncation=True)
    order = np.argsort([len(ids) for ids in encoded["input_ids"]])
    scores = np.empty(len(order), np.float32)
    for start in range(0, len(order), size):
        rows = order[start : start + size]
        batch = tokenizer.pad(
            {name: [x[i] for i in rows] for name, x in encoded.items()}, return_tensors="pt"
        )
        scores[rows] = model(**batch.to(model.device)).logits[:, 0].cpu().numpy()
    return (scores,)


def _races(name, checkpoint, corpora, device, backend="torch"):
    from transformers import AutoModelForSequenceClassification, AutoTokenizer

    model = AutoModelForSequenceClassification.from_pretrained(checkpoint, attn_implementation="sdpa")
    peer = functools.partial(
        _sorted_batches, model.to(device).eval(), AutoTokenizer.from_pretrained(checkpoint)
    )
    ours = Bleurt(checkpoint, backend=backend, device=device, progress=False)
    usual = (2, 8, 32) if device == "cpu" else (32, 256)
    for label, texts in corpora.items():
        count = len(texts[0])
        sizes = [size for size in usual if size < count][-2:] or [count]
        yield Race(
            f"BLEURT, {name}, {label}",
            {backend: lambda texts=texts: (ours.score(*texts),)},
            {f"transformers, batches of {size}": functools.partial(peer, size, *texts) for size in sizes},
        )


def _races_on_random_weights(name, sizes, counts, device):
    from transformers import AutoTokenizer, BertConfig, BertForSequenceClassification

    torch.manual_seed(0)
    config = BertConfig(num_labels=1, hidden_act="gelu_pytorch_tanh", **sizes)
    with tempfile.TemporaryDirectory() as folder:
        BertForSequenceClassification(config).save_pretrained(folder)
        AutoTokenizer.from_pretrained(TRAINED).save_pretrained(folder)
        yield from _races(name, folder, _sentences(*counts), device)


def on_torch(device):
    yield from _races("MiniLM-L6", TRAINED, _sentences(1, 128), device)


def other_texts(device):
    corpora = {
        "16 Chinese pairs": _wmt(16, "en-zh"),
        "8 pairs of paragraphs": [[" ".join(side[i::8]) for i in range(8)] for side in _wmt(64)],
        "128 pairs of 3 words": [[" ".join(x.split()[:3]) for x in side] for side in _wmt(128)],
    }
    yield from _races("MiniLM-L6", TRAINED, corpora, device)


def tiny(device):
    yield from _races_on_random_weights("size of BLEURT-Tiny", _TINY, (1, 500), device)


def other_backends(device):
    """No single pairs: one framework's idle threads keep spinning, and would slow the other's short turn."""
    for backend in ["numpy"] * (device == "cpu") + ["jax", "tensorflow"]:
        yield from _races("MiniLM-L6", TRAINED, _sentences(32), device, backend)
