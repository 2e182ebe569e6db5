"""The overlap of boxes on every backend. conformance/ holds the values against peers."""

import math

import numpy as np
import pytest

from conformance.frameworks import assert_close, to_numpy
from lossmith import detection, losses

NAMES = ["iou", "giou", "diou", "ciou"]
every_overlap = pytest.mark.parametrize("name", NAMES)


def overlap(name):
    return getattr(detection, f"box_{name}")


def boxes(seed, *shape):
    corner, size = np.random.default_rng(seed).uniform(1, 9, (2, *shape, 2))
    return np.concatenate([corner, corner + size], axis=-1)


def test_by_hand(xp):
    a, b = xp.array([0.0, 0, 4, 2]), xp.array([2.0, 1, 4, 5])  # they share 2 of 14, in a hull of 4 x 5
    diou, v = 1 / 7 - 5 / 41, (2 / math.pi * (math.atan(2) - math.atan(1 / 2))) ** 2
    expected = [1 / 7, 1 / 7 - 6 / 20, diou, diou - v * v / (6 / 7 + v)]
    assert_close([to_numpy(overlap(name)(a, b)) for name in NAMES], expected)


@every_overlap
def test_all_pairs_aligned_and_the_loss_agree(xp, name):
    a, b = boxes(0, 2, 3), boxes(1, 2, 4)
    first, second = (xp.array(x) for x in np.broadcast_arrays(a[:, :, None], b[:, None]))
    expected = 1 - to_numpy(getattr(losses, name)(first, second, reduction="none"))
    assert_close(overlap(name)(xp.array(a), xp.array(b)), expected)
    assert_close(overlap(name)(first, second, aligned=True), expected)


def test_compiled_with_gradient_and_bad_boxes(traced):
    a, b = boxes(0, 3), boxes(1, 3)
    assert_close(
        traced.gradient(lambda x: detection.box_ciou(x, traced.array(b), aligned=True), traced.array(a)),
        -traced.gradient(lambda x: losses.ciou(x, traced.array(b), reduction="sum"), traced.array(a)),
    )
    expected = detection.box_ciou(a, b)
    a[1], expected[1] = a[1, [2, 3, 0, 1]], np.nan
    assert_close(traced.compile(detection.box_ciou)(traced.array(a), traced.array(b)), expected)


@pytest.mark.parametrize("dtype", ["float16", "int16"])
def test_areas_do_not_overflow(xp, dtype):
    if xp.has_half:
        a, b = xp.array([[0, 0, 1000, 1000]], dtype), xp.array([[0, 0, 1000, 500]], dtype)
        assert_close(detection.box_iou(a, b), [[0.5]])


def test_no_boxes(xp):
    assert tuple(detection.box_iou([], xp.array(boxes(0, 3))).shape) == (0, 3)


@every_overlap
def test_iou_zero_area(autodiff, name):
    point = autodiff.array([[5.0, 5, 5, 5]])
    assert to_numpy(overlap(name)(point, point)) == 0
    assert np.isfinite(to_numpy(autodiff.gradient(lambda x: getattr(losses, name)(x, point), point))).all()


@pytest.mark.parametrize("function", [detection.box_iou, losses.giou])
def test_iou_inverted_box(xp, function):
    a, b = xp.array([[30.0, 30, 10, 10]]), xp.array([[0.0, 0, 40, 40]])
    if xp.raises_on_bad_values:
        with pytest.raises(ValueError, match="x2 < x1"):
            function(a, b)
    else:
        assert np.isnan(to_numpy(function(a, b)))


@pytest.mark.parametrize(
    ("a", "options", "message"),
    [
        (np.ones((3, 5)), {}, r"4 numbers of a box.*\(3, 5\)"),
        (np.ones((2, 4)), {"aligned": True}, "Aligned sets"),
        (np.ones((2, 3, 4)), {}, "all axes but the last"),
        ([[0, 0, 1, 1], [0, 0, np.nan, 1]], {}, r"a\[1\].* is not finite"),
        (np.ones((3, 4)), {"box_format": "yxyx"}, "box_format"),
    ],
)
def test_refusals(a, options, message):
    with pytest.raises(ValueError, match=message):
        detection.box_iou(a, np.ones((3, 4)), **options)
