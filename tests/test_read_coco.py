"""COCO files as tools write them."""

import json

import pytest

from lossmith.detection import mean_average_precision, read_coco, read_coco_names

ENTRY = {"image_id": 0, "category_id": 90, "bbox": [10, 10, 40, 40]}
RESULT = ENTRY | {"score": 0.9}
TRUTH = {"images": [{"id": 0}, {"id": 5}], "annotations": [ENTRY | {"id": 0}]}


def score(annotations, results):
    return mean_average_precision(*read_coco(annotations, results))


def test_map_annotation_id_zero():
    result = score(TRUTH, [RESULT])
    assert result["AP"] == result["APm"] == 1  # without "area", that of the box counts


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_files(tmp_path, encoding):
    annotations = TRUTH | {"categories": [{"id": 90, "name": "brosse à dents"}, {"id": 3, "name": "猫"}]}
    for name, content in (("truth", annotations), ("found", [RESULT])):
        text = json.dumps(content, indent=1, ensure_ascii=False)
        (tmp_path / name).write_text(text, encoding, newline="\r\n")
    assert score(tmp_path / "truth", str(tmp_path / "found"))["AP"] == 1
    assert read_coco_names(tmp_path / "truth") == {90: "brosse à dents", 3: "猫"}


@pytest.mark.parametrize(("listed", "used"), [("a.jpg", "a.jpg"), (7, "7"), ("7", 7), (7, 7.0)])
def test_image_ids(listed, used):
    annotations = {"images": [{"id": listed}], "annotations": [ENTRY | {"image_id": listed}]}
    assert score(annotations, [RESULT | {"image_id": used}])["AP"] == 1


def test_results_may_be_empty_or_an_annotation_file():
    assert score(TRUTH, [])["AP"] == 0
    assert score(TRUTH, TRUTH | {"annotations": [RESULT]})["AP"] == 1


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"image_id": 9}, r"\(image 9\) is for an image that is not among"),
        ({"bbox": [10, 10, -4, 4]}, r"\(image 0\) has a bbox with a negative width"),
        ({"bbox": [10, 10, 4]}, r'\(image 0\) needs 4 numbers as its "bbox"'),
        ({"score": float("nan")}, r'\(image 0\) needs a number as its "score"'),
        ({"category_id": "cat"}, r'\(image 0\) needs a number as its "category_id"'),
    ],
)
def test_a_bad_result_is_named(change, message):
    with pytest.raises(ValueError, match=f"Result 1 {message}"):
        read_coco(TRUTH, [RESULT, RESULT | change])


def test_wrong_files(tmp_path):
    (tmp_path / "cut.json").write_text(json.dumps(TRUTH)[:-9])
    with pytest.raises(ValueError, match=r"cut\.json is no JSON file"):
        read_coco(tmp_path / "cut.json")
    with pytest.raises(ValueError, match="They come before the results"):
        read_coco([RESULT], TRUTH)
    with pytest.raises(ValueError, match='not among the "categories"'):
        read_coco(TRUTH | {"categories": [{"id": 1}]})
