"""Seeded detection data in COCO's file layout, and the peers' results on it."""

import contextlib
import copy
import io

import numpy as np

TWELVE = ["AP", "AP50", "AP75", "APs", "APm", "APl", "AR1", "AR10", "AR100", "ARs", "ARm", "ARl"]


def scenes(seed, images, truths, detections, classes, decimals=2, score_decimals=6, crowds=0.01, field=500):
    """(annotations, results). `truths` and `detections` are means for an image; a few of the images are empty.

    As in COCO, classes are skewed and an image keeps to a few. Half the detections are jittered truths.
    """
    rng = np.random.default_rng(seed)
    busy = rng.exponential(size=images) * (rng.random(images) > 0.05)
    themes = (classes * rng.random((images, 3)) ** 3).astype(int)

    def objects(image):
        size = np.exp(rng.uniform(2.2, 5.5, (len(image), 1)) + rng.normal(0, 0.3, (len(image), 2)))
        boxes = np.concatenate([rng.uniform(0, field, size.shape), size], axis=1)
        return boxes, themes[image, rng.integers(3, size=len(image))]

    truth_image = np.sort(rng.choice(images, round(images * truths), p=(busy + 1e-9) / (busy + 1e-9).sum()))
    truth_boxes, truth_labels = objects(truth_image)
    image = rng.permutation(np.arange(round(images * detections)) % images)
    boxes, labels = objects(image)
    labels = np.where(rng.random(len(image)) < 0.4, rng.integers(classes, size=len(image)), labels)
    first, last = (np.searchsorted(truth_image, image, side) for side in ("left", "right"))
    near = np.flatnonzero((rng.random(len(image)) < 0.5) & (first < last))
    source, error = rng.integers(first[near], last[near]), rng.exponential(0.2, (len(near), 1))
    jitter = error * rng.standard_normal((len(near), 4)) * np.tile(truth_boxes[source, 2:], 2)
    boxes[near], labels[near] = np.abs(truth_boxes[source] + jitter), truth_labels[source]
    scores = rng.random(len(image)) * 0.6
    scores[near] += 0.4 * np.exp(-8 * error[:, 0])

    def entries(image, labels, boxes, **more):
        columns = {
            "image_id": 3 * image + 1,
            "category_id": 2 * labels + 1,
            "bbox": boxes.round(decimals),
            **more,
        }
        return [
            dict(zip(columns, row, strict=True))
            for row in zip(*(x.tolist() for x in columns.values()), strict=True)
        ]

    filled = rng.choice([1, 0.6], len(truth_image))
    annotations = entries(
        truth_image,
        truth_labels,
        truth_boxes,
        id=1 + np.arange(len(truth_image)),
        area=truth_boxes.round(decimals)[:, 2:].prod(axis=1) * filled,
        iscrowd=(rng.random(len(truth_image)) < crowds).astype(int),
    )
    return {
        "info": {},
        "images": [{"id": 3 * n + 1, "height": 600, "width": 700} for n in rng.permutation(images).tolist()],
        "categories": [{"id": 2 * n + 1, "name": f"class {n}"} for n in range(classes)],
        "annotations": annotations,
    }, entries(image, labels, boxes, score=scores.round(score_decimals))


def with_masks(annotations, results):
    """The same scenes with a diamond in each box: a polygon for a truth, and run lengths for a detection."""
    from pycocotools import mask

    def diamond(entry):
        x, y, width, height = entry["bbox"]
        return [[x + width / 2, y, x + width, y + height / 2, x + width / 2, y + height, x, y + height / 2]]

    def runs(entry):
        (encoded,) = mask.frPyObjects(diamond(entry), 600, 700)
        return {"size": encoded["size"], "counts": encoded["counts"].decode()}

    truths = [entry | {"segmentation": diamond(entry)} for entry in annotations["annotations"]]
    return annotations | {"annotations": truths}, [entry | {"segmentation": runs(entry)} for entry in results]


def quietly():
    return contextlib.redirect_stdout(io.StringIO())


def evaluate(evaluator, truth, found, iou_type="bbox", **parameters):
    """Runs pycocotools's COCOeval, or one of its imitations, on what it has loaded."""
    with quietly():
        evaluation = evaluator(truth, found, iou_type)
        for name, value in parameters.items():
            setattr(evaluation.params, name, value)
        evaluation.evaluate()
        evaluation.accumulate()
        if not parameters:
            evaluation.summarize()
    return evaluation


def by_pycocotools(annotations, results, iou_type="bbox", **parameters):
    from pycocotools.coco import COCO
    from pycocotools.cocoeval import COCOeval

    with quietly():
        truth = COCO()
        truth.dataset = copy.deepcopy(annotations)
        truth.createIndex()
        return evaluate(COCOeval, truth, truth.loadRes(copy.deepcopy(results)), iou_type, **parameters)
