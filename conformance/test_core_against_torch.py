"""The core, on every backend, against torch's own operations in float64."""

import itertools

import numpy as np
import pytest
import torch

from conformance.catalog import LOSSES
from conformance.frameworks import assert_close, dtype_name, to_numpy

SHAPES = [(5,), (6, 5), (2, 3, 2, 5)]


def reference(loss, items, pred, target, weight, mask, reduction, upstream):
    """Value and gradient: torch's reduction where it has one, and else its losses under the rule of the mean."""
    options = {
        k: torch.tensor(v).double() if isinstance(v, np.ndarray) else v for k, v in loss.options(5).items()
    }
    x, y = torch.tensor(pred, requires_grad=True), torch.tensor(target)
    if weight is None and mask is None:
        value = loss.call(loss.peer, x, y, reduction=reduction, **options)
    else:
        factor = np.ones(items)
        for part in (weight, mask):
            if part is not None:
                factor = factor * part.reshape(part.shape + (1,) * (len(items) - part.ndim))
        present = torch.tensor(factor > 0)
        options |= {"present": present} if loss.counts else {}
        power = 1 if loss.additive else 2
        value = loss.call(loss.peer, x, y, reduction="none", **options) ** power * torch.tensor(factor)
        value = value if reduction == "none" else value.sum()
        if reduction == "mean":
            value = value / (np.sum(factor * loss.share(target, 5, present)) or np.inf)
        value = value if loss.additive else value.where(value > 0, 1).sqrt() * (value > 0)
    (value * torch.tensor(upstream)).sum().backward()
    return value, x.grad


@pytest.mark.parametrize(
    ("loss", "shape"),
    [
        pytest.param(loss, shape, id=f"{loss}-rank{len(shape)}")
        for loss in LOSSES
        for shape in SHAPES
        if len(shape) > 1 or not loss.counts
    ],
)
def test_reductions_weights_and_masks(xp, loss, shape):
    rng = np.random.default_rng(1)
    items = loss.items(shape)
    mask = np.arange(int(np.prod(items))).reshape(items) % 3 != 1
    weight = np.asarray(rng.uniform(0.5, 2, items))
    rows = (np.asarray(rng.uniform(0.5, 2, items[:1])), np.arange(items[0]) != 1 if items else np.array(True))
    settings = [(None, None), (weight, None), (None, mask), (rows[0], mask), (weight, rows[1])]
    for (weight, mask), reduction in itertools.product(settings, ["mean", "sum", "none"]):
        check(xp, loss, shape, "float32", weight, mask, reduction)


@pytest.mark.parametrize("dtype", ["float64", "float16", "bfloat16"])
@pytest.mark.parametrize("loss", LOSSES, ids=str)
def test_dtypes(xp, loss, dtype):
    with xp.wide():
        for reduction in ("mean", "none"):
            check(xp, loss, (6, 5), dtype if xp.has_half else "float64", None, np.arange(6) != 1, reduction)


def check(xp, loss, shape, dtype, weight, mask, reduction):
    given = loss.inputs(shape)
    pred, target = (xp.data(x, dtype) for x in given)
    rounded = to_numpy(pred), to_numpy(target).astype(given[1].dtype)
    upstream = np.asarray(
        np.random.default_rng(2).uniform(1, 2, loss.items(shape) if reduction == "none" else ())
    )
    value, gradient = reference(loss, loss.items(shape), *rounded, weight, mask, reduction, upstream)

    options = {name: xp.array(x) for name, x in {"weight": weight, "mask": mask}.items() if x is not None}

    def ours(x):
        return loss(x, target, reduction=reduction, **options, **loss.options(5))

    result, working = ours(pred), "float64" if dtype == "float64" else "float32"
    assert xp.owns(result)
    assert dtype_name(result) == working
    assert_close(result, value, working)
    if xp.differentiates:
        assert_close(xp.gradient(ours, pred, upstream), gradient, dtype)
