"""Mean average precision: exact cases, layouts, streams and errors. conformance/ compares it with pycocotools."""

import io
import math

import numpy as np
import pandas as pd
import pytest
import torch

from conformance.scenes import scenes
from lossmith import detection, metrics
from lossmith.detection import MeanAveragePrecision, mean_average_precision
from lossmith.torch import WrappedMetric

BOX, ELSEWHERE = [10, 10, 50, 50], [100, 100, 140, 140]
FOUND, TRUTH = {"boxes": [BOX], "scores": [0.9], "labels": [1]}, {"boxes": [BOX], "labels": [1]}


def assert_same(result, expected):
    assert dict(result) == pytest.approx(dict(expected), abs=1e-12, nan_ok=True)


@pytest.fixture(scope="module")
def images():
    """With tied scores, and with numbers that float32 holds exactly."""
    sides = detection.read_coco(*scenes(0, 9, 3, 6, 2, decimals=0, score_decimals=1, crowds=0.1))
    return [[{key: x for key, x in image.items() if "area" not in key} for image in side] for side in sides]


def padded(side, fill):
    width = max(len(image["labels"]) for image in side) + 1

    def column(key):
        rows = np.full((len(side), width, *side[0][key].shape[1:]), fill, float)
        for row, image in zip(rows, side, strict=True):
            row[: len(image[key])] = image[key]
        return rows

    return {key: column(key) for key in side[0] if key != "image_id"}


def test_map_max_dets_changed():
    result = mean_average_precision([FOUND], [TRUTH], max_detections=(1, 10, 500))
    assert result["AP"] == result["AR500"] == 1


def test_map_no_ground_truth():
    assert all(map(math.isnan, mean_average_precision([FOUND], [{"boxes": [], "labels": []}]).values()))
    assert all(map(math.isnan, mean_average_precision([], []).values()))


def test_map_crowded_image():
    truth = {"boxes": [[50 * n, 0, 50 * n + 40, 40] for n in range(200)], "labels": [1] * 200}
    found = truth | {"scores": [0.9] * 200}
    assert mean_average_precision([found], [truth], max_detections=None)["AP"] == 1
    assert mean_average_precision([found], [truth])["AR100"] == 0.5


def test_no_detections():
    assert mean_average_precision([{}], [TRUTH])["AP"] == 0


@pytest.mark.parametrize(("protocol", "expected"), [("voc", 1 / 2 + 1 / 3), ("voc07", (6 + 5 * 2 / 3) / 11)])
def test_voc_passes_over_difficult_boxes_and_counts_a_duplicate_as_false(protocol, expected):
    hard = [200, 200, 240, 240]
    found = {"boxes": [hard, hard, BOX, BOX, ELSEWHERE], "scores": [5, 4, 3, 2, 1], "labels": [0] * 5}
    truth = {"boxes": [BOX, ELSEWHERE, hard], "labels": [0] * 3, "difficult": [0, 0, 1]}
    assert mean_average_precision([found], [truth], protocol=protocol)["AP"] == pytest.approx(expected)


def test_voc_counts_both_end_pixels():
    images = (
        [FOUND | {"boxes": [[0, 0, 9, 4]]}],
        [TRUTH | {"boxes": [[0, 0, 9, 9]]}],
    )  # 50 of 100, or 36 of 81
    assert mean_average_precision(*images, protocol="voc")["AP"] == 1
    assert mean_average_precision(*images, protocol="voc", inclusive_pixels=False)["AP"] == 0


def test_arrays_of_any_framework_in_any_layout(xp, images):
    def converted(image):
        return {key: x if key == "image_id" else xp.array(x) for key, x in image.items()}

    expected = mean_average_precision(*images)
    assert 0 < expected["AP"] < 1
    assert_same(mean_average_precision(*[[converted(image) for image in side] for side in images]), expected)
    batches = [padded(side, np.nan) for side in images]
    masked = [converted(x | {"mask": ~np.isnan(x["labels"])}) for x in batches]
    assert_same(mean_average_precision(*masked), expected)
    marked = [converted(padded(side, -1)) for side in images]
    assert_same(mean_average_precision(*marked, ignore_index=-1), expected)


def test_lists_columns_names_and_formats(images):
    def plain(image):
        boxes = detection.convert_boxes(image["boxes"], source="xyxy", to="cxcywh")
        names = pd.Series([f"class {n}" for n in image["labels"]], index=range(5, 5 + len(boxes)), dtype=str)
        return image | {"boxes": boxes.tolist(), "labels": names}

    result = mean_average_precision(*[map(plain, side) for side in images], box_format="cxcywh")
    assert_same(result, mean_average_precision(*images))
    assert list(result.per_class) == ["class 1", "class 3"]


def test_order_shards_and_saving_change_nothing(images):
    metric, (preds, targets) = MeanAveragePrecision(), images
    shards = [metric.init(), metric.init()]
    for n in np.random.default_rng(0).permutation(len(preds)):
        shards[n % 2] = metric.update(
            shards[n % 2], [preds[n], {"labels": [-5]}], [targets[n], {}], mask=[1, 0]
        )
    metric.save(shards[0], file := io.BytesIO())
    merged = metric.merge(shards[1], metric.load(io.BytesIO(file.getvalue())))
    assert_same(metric.compute(merged), mean_average_precision(*images))


def test_a_state_of_format_1_opens():
    """A false alarm, and then a hit at the lower of two thresholds, on one of two truths."""
    metric = MeanAveragePrecision(iou_thresholds=(0.5, 0.75), area_ranges={})
    fields = {
        "image_key": np.zeros((1, 1), np.uint8),
        "detections": np.array([2]),
        "label": np.array([3, 3]),
        "score": np.array([0.9, 0.8]),
        "rank": np.array([0, 1]),
        "hit": np.array([[0] * 8, [1] + [0] * 7], np.uint8),
        "ignored": np.zeros((2, 8), np.uint8),
        "truth_label": np.array([3, 3]),
        "truth_counts": np.ones((2, 1), bool),
    }
    saved = {f"detections(areas=(),thresholds=(0.5, 0.75)).{name}": x for name, x in fields.items()}
    result = metric.compute(metric.from_arrays(saved | {"format_version": np.array(1)}))
    assert (result["AP50"], result["AP75"], result["AR10"]) == pytest.approx((51 / 202, 0, 1 / 4))
    damaged = {name: x[:1] if name.endswith("score") else x for name, x in saved.items()}
    with pytest.raises(ValueError, match="damaged"):
        metric.from_arrays(damaged | {"format_version": np.array(1)})


def test_the_torch_module_keeps_ties_in_their_order(images):
    preds, targets = (
        [{key: torch.tensor(x) for key, x in image.items() if key != "image_id"} for image in side]
        for side in images
    )
    module, resumed = WrappedMetric(MeanAveragePrecision()), WrappedMetric(MeanAveragePrecision())
    module(preds[:4], targets[:4])
    resumed.load_state_dict(module.state_dict())
    assert_same(resumed(preds[4:], targets[4:]), mean_average_precision(preds[4:], targets[4:]))
    assert_same(resumed.compute(), mean_average_precision(*images))


def test_the_tables():
    result = mean_average_precision([FOUND], [TRUTH])
    assert str(result).splitlines()[1].split() == ["AP", "1.0000", "0.5:0.95", "all", "100"]
    assert result.class_table({1: "cat"}).splitlines()[1].split()[:2] == ["cat", "1.0000"]
    assert len(result.class_table({1: "two\nlines"}).splitlines()) == 2


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"boxes": [[30, 30, 10, 10]]}, r"boxes\[0\].*x2 < x1"),
        ({"boxes": [[0, 0, np.nan, 1]]}, r"boxes\[0\].*not finite"),
        ({"boxes": [BOX, BOX]}, r'"boxes" has the shape \(2, 4\), but 1 labels'),
        ({"scores": [np.nan]}, r"scores\[0\] is nan"),
        ({"scores": None}, 'it has no "scores"'),
        ({"labels": [-1]}, "ignore_index"),
        ({"labels": [0.5]}, "whole numbers"),
    ],
)
def test_a_bad_image_is_named_and_loses_nothing(change, message):
    tracker = metrics.Tracker(MeanAveragePrecision())
    tracker.update([FOUND], [TRUTH])
    with pytest.raises(ValueError, match=rf"preds\[1\] \(image 'b'\): .*{message}"):
        tracker.update([{}, FOUND | change], [TRUTH, TRUTH | {"image_id": "b"}])
    assert tracker.compute()["AP"] == 1


@pytest.mark.parametrize(
    ("preds", "targets", "options", "message"),
    [
        ([FOUND], [TRUTH] * 2, {}, "predictions for 1 images, but targets for 2"),
        ([FOUND | {"image_id": 1}], [TRUTH | {"image_id": 2}], {}, "is for image 1, but .* image 2"),
        (FOUND, TRUTH, {}, "one dict an image"),
        ([TRUTH], [FOUND], {}, 'no "scores"'),
        ([FOUND], [TRUTH | {"boxes": [[0.1, 0.1, 0.5, 0.5]]}], {"protocol": "voc"}, "normalised"),
        ([FOUND], [TRUTH], {"iou_type": "segm"}, 'no "masks"'),
        ([FOUND | {"masks": [[[1]]]}], [TRUTH | {"masks": [[[1, 1]]]}], {"iou_type": "segm"}, "size"),
        ([FOUND | {"masks": [[[-2.0]]]}], [TRUTH | {"masks": [[[1]]]}], {"iou_type": "segm"}, "logits > 0"),
        ([FOUND], [TRUTH], {"weight": [1]}, "no weights"),
        ([FOUND], [TRUTH], {"iou_thresholds": [50]}, "iou_thresholds"),
        ([FOUND], [TRUTH], {"max_detections": 0}, "max_detections"),
        ([FOUND], [TRUTH], {"area_ranges": {"s": (9, 1)}}, "area_ranges"),
    ],
)
def test_refusals(preds, targets, options, message):
    with pytest.raises(ValueError, match=message):
        mean_average_precision(preds, targets, **options)
