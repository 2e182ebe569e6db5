"""Mean average precision against pycocotools and the published VOC values, and IoU against pycocotools."""

import json

import numpy as np
import pytest
from pycocotools import mask as coco_masks

from conformance.frameworks import assert_close
from conformance.scenes import TWELVE, by_pycocotools, scenes, with_masks
from lossmith import detection

# pycocotools decodes masks in a way that NumPy 2 warns about.
pytestmark = pytest.mark.filterwarnings("ignore:__array__ implementation:DeprecationWarning")

VOC_SETS = ["padilla_cats", "padilla_person", "cartucho_85"]
TIES = {"decimals": -1, "score_decimals": 1, "crowds": 0.15, "field": 100}


def assert_equal(ours, theirs, tolerance=1e-9):
    """pycocotools writes -1 where we write NaN."""
    theirs = np.where(np.equal(theirs, -1), np.nan, theirs)
    np.testing.assert_allclose(ours, theirs, rtol=0, atol=tolerance)


def twelve(result):
    assert list(result) == TWELVE
    return list(result.values())


@pytest.fixture
def data_set(shared_data, name):
    expected = json.loads((shared_data / "expected.json").read_bytes())["detection"][name]
    return [shared_data / expected[side] for side in ("gt", "dt")], expected


@pytest.mark.parametrize("name", ["coco_val2014_100_bbox", "coco_val2014_100_segm", *VOC_SETS])
def test_coco_on_real_files(data_set):
    files, expected = data_set
    result = detection.mean_average_precision(*detection.read_coco(*files), iou_type=expected["iou_type"])
    assert_equal(twelve(result), [expected["pycocotools"][name] for name in TWELVE])
    for label, precision in expected["per_category_AP"].items():
        if precision not in (None, -1):
            assert_equal(result.per_class[int(label)]["AP"], precision)
    for name, value in expected.get("published", {}).items():
        assert round(result[name], 3) == value


@pytest.mark.parametrize("name", VOC_SETS)
def test_voc_on_real_files(data_set):
    files, expected = data_set
    images, names = detection.read_coco(*files), detection.read_coco_names(files[0])

    def voc(protocol, row, **options):
        return detection.mean_average_precision(
            *images, protocol=protocol, iou_thresholds=row["iou"], **options
        )

    for protocol, column in (("voc", "all_point"), ("voc07", "eleven_point")):
        for row in expected["voc_own_check"]:
            assert_equal(voc(protocol, row, inclusive_pixels=row["inclusive_pixels"])["AP"], row[column])
        for row in expected["voc_published"]:
            if column in row:
                last_digit = 10.0 ** -len(str(row[column]).partition(".")[2])
                assert_equal(voc(protocol, row)["AP"], row[column], last_digit)
    by_name = {names[label]: x["AP"] for label, x in voc("voc", {"iou": 0.5}).per_class.items()}
    for name, percent in expected.get("voc_cartucho_main_py", {}).get("per_class_percent", {}).items():
        assert round(100 * by_name[name], 2) == percent


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize(
    "layout",
    [
        pytest.param({"images": 30, "truths": 4, "detections": 12, "classes": 5, "crowds": 0.1}, id="spread"),
        pytest.param({"images": 20, "truths": 8, "detections": 20, "classes": 2, **TIES}, id="ties"),
        pytest.param({"images": 30, "truths": 0.7, "detections": 0.5, "classes": 3}, id="empty-images"),
        pytest.param({"images": 2, "truths": 25, "detections": 130, "classes": 1, **TIES}, id="past-the-cap"),
    ],
)
def test_random_scenes(seed, layout, monkeypatch):
    monkeypatch.setattr("lossmith.detection._pairs.PAIRS_PER_BLOCK", 50)
    monkeypatch.setattr("lossmith.detection._tally.IMAGES_PER_GROUP", {"bbox": 7})
    data = scenes(seed, **layout)
    result, peer = detection.mean_average_precision(*detection.read_coco(*data)), by_pycocotools(*data)
    assert_equal(twelve(result), peer.stats)
    for n, label in enumerate(peer.params.catIds):
        precision, scores = (peer.eval[name][:, :, n, 0, -1] for name in ("precision", "scores"))
        assert (label in result.curves) == (precision.min() >= 0)
        if label in result.curves:
            assert_equal(result.curves[label].precision, precision)
            # At recall 0 pycocotools gives the best detection's score, be it a hit or not.
            assert_equal(np.nan_to_num(result.curves[label].scores[:, 1:]), scores[:, 1:])


@pytest.mark.parametrize("thresholds", [[0.0, 0.3, 1.0], np.linspace(0.05, 0.95, 23).tolist()], ids=len)
def test_chosen_thresholds_caps_and_areas(thresholds):
    data = scenes(5, images=10, truths=6, detections=20, classes=2, **TIES)
    areas = {"tiny": (0, 400), "rest": (400, 1e6)}
    result = detection.mean_average_precision(
        *detection.read_coco(*data), iou_thresholds=thresholds, max_detections=(2, 7), area_ranges=areas
    )
    peer = by_pycocotools(
        *data, iouThrs=np.array(thresholds), maxDets=[2, 7], areaRng=[(0, 1e10), *areas.values()]
    ).eval
    expected = {f"AP{name}": peer["precision"][..., n, -1] for n, name in enumerate(["", *areas])}
    expected |= {f"AR{name}": peer["recall"][..., n, -1] for n, name in enumerate([7, *areas])}
    for name, values in (expected | {"AR2": peer["recall"][..., 0, 0]}).items():
        assert_equal(result[name], values[values >= 0].mean())


def as_pixels(images):
    def pixels(mask):
        if "polygons" in mask:
            mask = coco_masks.merge(coco_masks.frPyObjects(mask["polygons"], *mask["size"]))
        return coco_masks.decode(mask)

    return [image | {"masks": np.array([pixels(x) for x in image["masks"]])} for image in images]


@pytest.mark.parametrize("seed", range(2))
def test_masks_encoded_and_as_pixels(seed):
    data = with_masks(
        *scenes(seed, images=6, truths=4, detections=8, classes=2, crowds=0.2, score_decimals=1)
    )
    (preds, targets), expected = detection.read_coco(*data), by_pycocotools(*data, "segm").stats
    assert expected[0] > 0
    for found in (preds, as_pixels(preds)):
        for truths in (targets, as_pixels(targets)):
            assert_equal(twelve(detection.mean_average_precision(found, truths, iou_type="segm")), expected)


@pytest.mark.parametrize("box_format", ["xyxy", "xywh", "cxcywh"])
def test_box_iou(xp, box_format):
    a, b = np.random.default_rng(0).uniform(1, 50, (2, 2, 7, 4))
    expected = [coco_masks.iou(x, y[:5], [False] * 5) for x, y in zip(a, b, strict=True)]
    first, second = (
        detection.convert_boxes(xp.array(x), source="xywh", to=box_format) for x in (a, b[:, :5])
    )
    result = detection.box_iou(first, second, box_format=box_format)
    assert xp.owns(result)
    assert_close(result, expected)


def test_mask_iou(xp):
    a, b = np.split(np.random.default_rng(0).random((7, 5, 6)), [3])
    encoded = [coco_masks.encode(np.asfortranarray(x.transpose(1, 2, 0) > 0.5, np.uint8)) for x in (a, b)]
    expected = coco_masks.iou(*encoded, [False] * 4)
    assert_close(detection.mask_iou(xp.array(a), xp.array(b > 0.5)), expected)
    assert_close(detection.mask_iou(xp.array(a), xp.array(b[:3]), aligned=True), expected.diagonal())
