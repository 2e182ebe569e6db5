"""What holds for every loss of the catalog, on every backend."""

import inspect
import math
from decimal import Decimal, localcontext

import numpy as np
import pytest

from conformance.catalog import LOSSES
from conformance.frameworks import TOLERANCE, Torch, assert_close, to_numpy
from lossmith import losses

SHAPE = (6, 3, 5)
_PROBABILITIES = [0.0, 1, 1e-44, 1e-30, 1 - 1e-7]
#: As far out as the true loss fits a float32.
EXTREMES = {
    "real": [0.0, -1e15, 1e15, 1e-30, -200],
    "probability": _PROBABILITIES,
    "distribution": _PROBABILITIES,
    "log-probability": [0.0, -1e30, -1e-30, -200, -87.5],
    "positive": [0.0, 1e-44, 1e-30, 1e30, 1],
    "box": [0.0, 1e-44, 1e-30, 1e15, 1],
    "log-rate": [0.0, -1e30, 80, -200, 1e-30],
}
every_loss = pytest.mark.parametrize("loss", LOSSES, ids=str)


def bound(loss, xp, target, **options):
    target, options = xp.array(target), loss.options(5) | options
    return lambda pred: loss(pred, target, **options)


def takes_axis(loss):
    """Samples keep their first axis, and cosine_embedding's row reads its labels from the last."""
    has_option = "axis" in inspect.signature(loss.function).parameters
    return has_option and loss.unit != "sample" and loss.function is not losses.cosine_embedding


def test_the_catalog_lists_every_loss():
    assert {loss.function.__name__ for loss in LOSSES} == set(filter(str.islower, losses.__all__)) - {"get"}


@every_loss
@pytest.mark.parametrize("junk", [math.nan, math.inf, -1e30])
def test_masked_means_absent(xp, loss, junk):
    pred, target = loss.inputs(SHAPE)
    keep, weight = np.arange(6) % 3 != 1, np.arange(1.0, 7.0)
    absent, kept = bound(loss, xp, target[keep], weight=weight[keep]), xp.array(pred[keep])
    pred[~keep], target[~keep], weight[~keep] = junk, -12345 if target.dtype.kind == "i" else junk, junk
    masked = bound(loss, xp, target, weight=weight, mask=keep)
    assert_close(masked(xp.array(pred)), absent(kept))
    if xp.differentiates:
        gradient = to_numpy(xp.gradient(masked, xp.array(pred)))
        assert_close(gradient[keep], xp.gradient(absent, kept))
        assert not gradient[~keep].any()


@every_loss
@pytest.mark.parametrize(
    "options",
    [{"mask": np.zeros(6, bool)}, {"weight": np.zeros(6)}, {"normalizer": 0}, {}],
    ids=lambda o: "".join(o),
)
def test_the_mean_of_nothing_is_zero(xp, loss, options):
    pred, target = loss.inputs(SHAPE if options else (0, 5))
    function = bound(loss, xp, target, **options)
    assert float(function(xp.array(pred))) == 0
    if xp.differentiates:
        assert not to_numpy(xp.gradient(function, xp.array(pred))).any()


@every_loss
def test_uneven_parts_add_up_to_one_batch(xp, loss):
    pred, target = loss.inputs(SHAPE)
    weight, mask = np.arange(1.0, 7.0), np.arange(18).reshape(6, 3) % 4 != 1

    def part(rows, **options):
        return bound(loss, xp, target[rows], weight=weight[rows], mask=mask[rows], **options)(
            xp.array(pred[rows])
        )

    # Four rows, as are kept from the mask above, since eager JAX compiles for each shape.
    parts, power = [slice(0, 1), slice(1, 5), slice(5, 6)], 1 if loss.additive else 2
    totals, weights = zip(*(part(rows, reduction="totals") for rows in parts), strict=True)
    assert all(map(xp.owns, totals + weights))
    whole = part(slice(None)) ** power
    assert_close(sum(totals) / sum(weights), whole)
    assert_close(sum(part(rows, normalizer=sum(weights)) ** power for rows in parts), whole)


@pytest.mark.parametrize("loss", [loss for loss in LOSSES if takes_axis(loss)], ids=str)
@pytest.mark.parametrize("axis", [0, 1, -2])
def test_any_class_axis(xp, loss, axis):
    pred, target = loss.inputs(SHAPE)
    options = {"mask": np.arange(6) != 2, "reduction": "none"} if loss.unit == "vector" else {}
    last = bound(loss, xp, target, **options)
    moved = bound(
        loss, xp, np.moveaxis(target, -1, axis) if target.ndim == 3 else target, axis=axis, **options
    )
    moved_pred = xp.array(np.moveaxis(pred, -1, axis))
    assert_close(moved(moved_pred), last(xp.array(pred)))
    if xp.differentiates:
        expected = np.moveaxis(to_numpy(xp.gradient(last, xp.array(pred))), -1, axis)
        assert_close(xp.gradient(moved, moved_pred), expected)


@every_loss
def test_inputs_are_not_modified(autodiff, loss):
    given = [*loss.inputs(SHAPE), np.arange(1.0, 7.0), np.arange(6) != 2]
    arrays = pred, target, weight, mask = [autodiff.array(x) for x in given]
    before = list(map(to_numpy, arrays))
    for options in ({}, {"weight": weight, "mask": mask}):
        autodiff.gradient(lambda x, o=options: loss(x, target, **o, **loss.options(5)), pred, 3.0)
    assert all(np.array_equal(to_numpy(x), old) for x, old in zip(arrays, before, strict=True))


@every_loss
def test_finite_at_extremes(xp, loss):
    usual, target = loss.inputs((6, 5))
    rows = [np.roll(EXTREMES[loss.pred], n) for n in range(5)] + [np.full(5, EXTREMES[loss.pred][0])]
    pred, function = xp.array(np.resize(rows, usual.shape)), bound(loss, xp, target)
    assert np.isfinite(to_numpy(function(pred)))
    if xp.differentiates:
        assert np.isfinite(to_numpy(xp.gradient(function, pred))).all()


@pytest.mark.filterwarnings("ignore::RuntimeWarning:array_api_strict")
@pytest.mark.parametrize("loss", [loss for loss in LOSSES if loss.pred == "real"], ids=str)
def test_nan_is_never_swallowed(xp, loss):
    pred, target = loss.inputs((6, 5))
    eager = bound(loss, xp, target)
    through_xla = xp.compiles and not isinstance(xp, Torch)  # which may rewrite a product as a selection
    for function in [eager, xp.compile(eager)] if through_xla else [eager]:
        for column in range(5):
            assert np.isnan(to_numpy(function(xp.array(np.where(np.arange(5) == column, math.nan, pred)))))


@pytest.mark.parametrize(
    ("function", "pred", "target", "gradient"),
    [
        (losses.mae, [1.0, 3.0], [1.0, 2.0], [0, 0.5]),
        (losses.huber, [1.0, -1.0], [0.0, 0.0], [0.5, -0.5]),
        (losses.log_cosh, [0.0, 1e-6], [0.0, 0.0], [0, 5e-7]),
        (losses.multiclass_hinge, [[1.0, 0.0, 0.5]], [0], [[-1, 0, 1]]),
        (lambda x, y: losses.multiclass_hinge(x, y, rivals="max"), [[1.0, 0.0, 0.0]], [0], [[0, 0, 0]]),
        (lambda x, y: losses.multiclass_hinge(x, y, rivals="max"), [[0.0, 0.0, 0.0]], [0], [[-1, 0.5, 0.5]]),
        (losses.binary_cross_entropy, [0.0, 1.0, 0.0, 1.0], [1, 0, 0, 1], [0, 0, 0.25, -0.25]),
        (losses.cross_entropy, [[0.0, 1.0]] * 2, [0, 1], [[0, 0], [0, -0.5]]),
        (losses.sigmoid_cross_entropy, [math.inf, -math.inf], [1, 0], [0, 0]),
    ],
)
def test_gradients_at_kinks(autodiff, function, pred, target, gradient):
    assert_close(autodiff.gradient(lambda x: function(x, target), autodiff.array(pred)), gradient)


@pytest.mark.parametrize(("dtype", "exponent"), [("float32", 126), ("float64", 1022)])
def test_probability_zero_is_the_smallest_normal_number(xp, dtype, exponent):
    with xp.wide():
        probs, expected = xp.array([[0.0, 1.0]], dtype), exponent * math.log(2)
        assert_close(losses.binary_cross_entropy(probs, [[1, 0]]), expected, dtype)
        assert_close(losses.cross_entropy(probs, [0]), expected, dtype)
        assert_close(losses.cross_entropy(probs, [[1, 0]]), expected, dtype)


@pytest.mark.parametrize("target", [[1, 0], [[0, 1], [1, 0]]], ids=["labels", "one-hot"])
def test_an_impossible_class_of_weight_zero_costs_nothing(xp, target):
    def loss(logits):
        return losses.softmax_cross_entropy(logits, target, class_weight=[1, 0])

    logits = xp.array([[0, -math.inf], [0, 0]])
    assert_close(loss(logits), math.log(2))
    if xp.differentiates:
        assert_close(xp.gradient(loss, logits), [[0, 0], [-0.5, 0.5]])


def test_infinite_logits(xp):
    logits = xp.array([math.inf, -math.inf, math.inf])
    assert_close(losses.sigmoid_cross_entropy(logits, [1, 0, 0], reduction="none"), [0, 0, math.inf])
    for target in ([1], [[0, 1]]):
        assert float(losses.softmax_cross_entropy(xp.array([[0, -math.inf]]), target)) == math.inf


@pytest.mark.parametrize(
    ("function", "target", "exact", "points"),
    [
        (losses.log_cosh, 0, lambda x: ((x.exp() + (-x).exp()) / 2).ln(), [1e-10, -1e-3, 0.7, 18, -19, 500]),
        (losses.sigmoid_cross_entropy, 1, lambda x: (1 + (-x).exp()).ln(), [-500, -1e-5, 3, 20, 60]),
        (losses.sigmoid_cross_entropy, 0, lambda x: (1 + x.exp()).ln(), [500, 1e-5, -3, -20, -60]),
        (losses.binary_cross_entropy, 0, lambda p: -(1 - p).ln(), [1e-20, 1e-8, 0.5, 1 - 2**-20]),
    ],
)
@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_small_losses_keep_their_digits(xp, function, target, exact, points, dtype):
    with xp.wide(), localcontext(prec=80):
        pred = xp.array(points, dtype)
        result = to_numpy(function(pred, [target] * len(points), reduction="none"))
        expected = [float(exact(Decimal(x))) for x in to_numpy(pred)]
    np.testing.assert_allclose(result, expected, rtol=TOLERANCE[dtype])


def test_softmax_ignores_a_large_offset(xp):
    assert_close(losses.softmax_cross_entropy(xp.array([[1e7, 1e7 + 1]]), [1]), math.log1p(math.exp(-1)))


def test_cosine_ignores_scale(xp):
    assert_close(1 - losses.cosine_distance(xp.array([[1.5e38, 2e38]]), xp.array([[4e-35, 3e-35]])), 0.96)


def test_a_long_sum_does_not_stall(xp, monkeypatch):
    monkeypatch.undo()  # real block sizes
    count = 2**24 + 2**20
    pred, target, mask = (
        xp.array(np.full(count, 0.1)),
        xp.array(np.zeros(count)),
        xp.array(np.ones(count, bool)),
    )
    assert_close(losses.mae(pred, target, mask=mask), 0.1)
    if xp.compiles:
        assert_close(xp.compile(lambda x, y: losses.mae(x, y, weight=x))(pred, target), 0.1)
