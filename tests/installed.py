"""Every loss and metric on one framework, against NumPy; or else each feature's extra. Needs no test tools.

The `oldest` session runs this, with the names of the installed extras as arguments.
"""

import doctest
import importlib
import inspect
import io
import sys

import numpy as np

from lossmith import detection, losses, metrics, penalties, text

CONVERTERS = {"torch": "torch.as_tensor", "jax": "jax.numpy.asarray", "tensorflow": "tensorflow.constant"}


def run_docstrings(convert):
    """Each function's own example, with its first argument in the framework, must give what NumPy gives."""
    calls = 0
    for module in (losses, metrics, penalties, detection):
        for function in filter(inspect.isfunction, map(vars(module).get, module.__all__)):

            def both(first, *rest, function=function, **options):
                nonlocal calls
                expected = function(first, *rest, **options)
                if isinstance(expected, np.ndarray | np.generic) and np.asarray(first).dtype.kind in "fi":
                    found = function(convert(np.float32(first)), *rest, **options)
                    np.testing.assert_allclose(np.asarray(found), expected, rtol=1e-4, atol=1e-6)
                    calls += 1
                return expected

            names = function.__globals__ | {function.__name__: both}
            for test in doctest.DocTestFinder().find(function, globs=names):
                assert not doctest.DocTestRunner().run(test).failed
    assert calls > 60


def try_features():
    import matplotlib

    matplotlib.use("agg")
    from lossmith import plot

    plot.roc_curve([0.2, 0.9], [0, 1]).figure.savefig(io.BytesIO())
    assert text.rouge(["cats running"], ["cat run"], stem=True)["rougeL"].f1 == 1
    assert text.bleu(["a b, c d"], ["a b , c d"], tokenize="intl").score == 1
    image = {"labels": [0], "scores": [1], "masks": [{"size": [2, 2], "counts": [1, 3]}]}
    assert detection.mean_average_precision([image], [image], iou_type="segm")["AP"] > 0.999
    model = text.Bleurt("cross-encoder/ms-marco-MiniLM-L6-v2")
    related, unrelated = model.score(["A cat sits.", "Stocks fell."], ["The cat is sitting."] * 2)
    assert related > unrelated


if __name__ == "__main__":
    frameworks = [CONVERTERS[name].rpartition(".") for name in sys.argv[1:] if name in CONVERTERS]
    for module, _, name in frameworks:
        run_docstrings(getattr(importlib.import_module(module), name))
    if not frameworks:
        run_docstrings(np.asarray)
        try_features()
