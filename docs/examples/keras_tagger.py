"""A Keras tagger with a masked embedding and mixed precision, saved and reloaded."""

import tempfile
from pathlib import Path

import keras
import numpy as np
import scipy.special
import sklearn.metrics

import lossmith.keras  # which also lets load_model find its classes

WORDS, TAGS = 1000, 300  # bfloat16 could not tell this many labels apart


def main():
    keras.utils.set_random_seed(0)
    keras.mixed_precision.set_global_policy("mixed_bfloat16")
    rng = np.random.default_rng(0)
    words = rng.integers(1, WORDS, (256, 12)) * (np.arange(12) < rng.integers(1, 13, (256, 1)))
    tags, is_word = words % TAGS, words > 0

    layers = [keras.layers.Embedding(WORDS, 32, mask_zero=True), keras.layers.Dense(TAGS)]
    model = keras.Sequential([keras.Input((12,), dtype="int32"), *layers])
    model.compile(
        keras.optimizers.Adam(0.02),
        lossmith.keras.losses.SparseCategoricalCrossentropy(from_logits=True),
        metrics=[lossmith.keras.metrics.MCC(num_classes=TAGS), lossmith.keras.metrics.Perplexity()],
    )
    model.fit(words, tags, batch_size=64, epochs=4, verbose=0)
    with tempfile.TemporaryDirectory() as folder:
        model.save(Path(folder, "tagger.keras"))
        reloaded = keras.saving.load_model(Path(folder, "tagger.keras"))

    scores = reloaded.evaluate(words, tags, batch_size=256, verbose=0, return_dict=True)
    print({name: round(value, 4) for name, value in scores.items()})
    assert scores == model.evaluate(words, tags, batch_size=256, verbose=0, return_dict=True)
    logits = model.predict(words, batch_size=256, verbose=0).astype(float)[is_word]
    loss = sklearn.metrics.log_loss(tags[is_word], scipy.special.softmax(logits, 1), labels=range(TAGS))
    assert scores["mcc"] > 0.5
    assert abs(scores["mcc"] - sklearn.metrics.matthews_corrcoef(tags[is_word], logits.argmax(1))) < 1e-5
    assert abs(scores["loss"] - loss) < 1e-5
    assert abs(np.log(scores["perplexity"]) - loss) < 1e-5


if __name__ == "__main__":
    main()
