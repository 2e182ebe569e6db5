"""The metrics, on every backend, against scikit-learn."""

import numpy as np
import pytest

from conformance.catalog import METRICS
from conformance.frameworks import assert_close


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("metric", METRICS, ids=str)
def test_weights_and_masks(xp, metric, dtype):
    pred, target = metric.inputs(200)
    rng = np.random.default_rng(1)
    weight, mask = rng.uniform(0, 3, 200), rng.random(200) > 0.3
    with xp.wide():
        inputs = xp.array(pred, dtype), xp.array(target)
        for options, expected in [
            ({}, metric.expected(pred, target)),
            ({"weight": xp.array(weight, dtype)}, metric.expected(pred, target, weight)),
            ({"mask": xp.array(mask)}, metric.expected(pred[mask], target[mask])),
            ({"weight": weight, "mask": mask}, metric.expected(pred[mask], target[mask], weight[mask])),
        ]:
            result = metric.function(*inputs, **metric.options, **options)
            assert xp.owns(result)
            assert_close(result, expected, dtype)


@pytest.mark.parametrize(
    "metric", [row for row in METRICS if not row.fixed or row.function.__name__ == "f1"], ids=str
)
def test_compiled(traced, metric):
    pred, target = metric.inputs(200)
    rng = np.random.default_rng(1)
    weight, mask = rng.uniform(0, 3, 200), rng.random(200) > 0.3

    def both(pred, target, weight, mask):
        plain = metric.function(pred, target, **options)
        return plain, metric.function(pred, target, weight=weight, mask=mask, **options)

    options = metric.options
    plain, weighted = traced.compile(both)(*map(traced.array, (pred, target, weight, mask)))
    assert_close(plain, metric.expected(pred, target))
    assert_close(weighted, metric.expected(pred[mask], target[mask], weight[mask]))
