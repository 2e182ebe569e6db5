import importlib

import numpy as np
import pytest
import scipy.special

from conformance.frameworks import FRAMEWORKS, assert_close, leaves
from conformance.migrations import MIGRATIONS
from lossmith import losses, metrics

HOMES = {
    "torchmetrics": ("torchmetrics.functional", "torch"),
    "optax": ("optax.losses", "jax"),
    "scikit-learn": ("sklearn.metrics", "numpy"),
}


def arrays():
    rng = np.random.default_rng(0)
    logits, p = rng.standard_normal((60, 4)), rng.random(60)
    a, b = rng.uniform(0.1, 3, (2, 60))
    labels, y = rng.integers(0, 4, 60), (rng.random(60) < p).astype(int)
    chosen, probs = logits.argmax(1), scipy.special.softmax(logits, 1)
    return {
        "logits": logits,
        "probs": probs,
        "log_probs": np.log(probs),
        "chosen": chosen,
        "labels": labels,
    } | {"p": p, "y": y, "a": a, "b": b}


@pytest.mark.parametrize(
    ("library", "theirs", "ours"),
    [(name, *row) for name, library in MIGRATIONS.items() for row in library.rows],
)
def test_both_sides_of_a_row(library, theirs, ours):
    module, framework = HOMES[library]
    data = {name: FRAMEWORKS[framework]().array(x) for name, x in arrays().items()}
    expected = eval(theirs, dict(vars(importlib.import_module(module))), data)
    found = eval(ours, {"losses": losses, "metrics": metrics}, data)
    for part, wanted in zip(leaves(found), leaves(expected), strict=True):
        assert_close(part, wanted)
