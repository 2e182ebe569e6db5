"""Detection against hotcoco, faster-coco-eval and pycocotools. Each has loaded its files before the timing."""

import json
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import torch

from conformance.benchmarks.measure import Race
from conformance.scenes import TWELVE, evaluate, quietly, scenes, with_masks
from lossmith import detection, metrics

COCO_LIKE = {"truths": 7.3, "detections": 100, "classes": 80}


def _peer(name):
    """Its loader and its evaluator."""
    if name == "hotcoco":
        from hotcoco import COCO, COCOeval
    elif name == "faster-coco-eval":
        from faster_coco_eval import COCO
        from faster_coco_eval import COCOeval_faster as COCOeval
    else:
        from pycocotools.coco import COCO
        from pycocotools.cocoeval import COCOeval
    return COCO, COCOeval


def _numbers(result):
    return (np.nan_to_num([result[name] for name in TWELVE], nan=-1),)


def _on(device, images):
    def tensor(x):
        return torch.as_tensor(x, device=device) if isinstance(x, np.ndarray) else x

    return [{key: tensor(x) for key, x in image.items()} for image in images]


def _whole(preds, targets, **options):
    return _numbers(detection.mean_average_precision(preds, targets, **options))


def _streamed(preds, targets, size):
    tracker = metrics.Tracker(detection.MeanAveragePrecision())
    for start in range(0, len(preds), size):
        tracker.update(preds[start : start + size], targets[start : start + size])
    return _numbers(tracker.compute())


def _race(name, data, peers=("hotcoco",), device=None, iou_type="bbox"):
    """Given a device, we also run on tensors, whole and in batches."""
    with tempfile.TemporaryDirectory() as folder, quietly():
        files = [str(Path(folder, file)) for file in ("annotations.json", "results.json")]
        for file, content in zip(files, data, strict=True):
            Path(file).write_text(json.dumps(content))
        loaded = {}
        for peer in peers:
            load, evaluator = _peer(peer)
            truth = load(files[0])
            loaded[peer] = partial(evaluate, evaluator, truth, truth.loadRes(files[1]), iou_type)
        images = detection.read_coco(*files)
    ours = {"NumPy": partial(_whole, *images, iou_type=iou_type)}
    if device:
        tensors = [_on(device, side) for side in images]
        ours["torch"] = partial(_whole, *tensors)
        ours |= {f"torch, {size} a batch": partial(_streamed, *tensors, size) for size in (16, 1)}
    return Race(name, ours, {peer: lambda run=run: (run().stats[:12],) for peer, run in loaded.items()}, 1e-9)


def mean_average_precision(device):
    data = scenes(0, 5000, **COCO_LIKE)
    yield _race("COCO mAP, 5,000 images, 500,000 boxes", data, ["faster-coco-eval"])
    yield _race("The same", data, device=device)


def _beside_one_full_image(data):
    """One more image with 5,000 truths and 5,000 detections, all of one class."""
    full = scenes(1, 1, 5000, 5000, 1, field=5000)
    truths = [x | {"image_id": 0, "id": 10**6 + x["id"]} for x in full[0]["annotations"]]
    more = {"images": [*data[0]["images"], {"id": 0}], "annotations": data[0]["annotations"] + truths}
    return data[0] | more, data[1] + [x | {"image_id": 0} for x in full[1]]


def scaling(device):
    yield _race("5,000 images", scenes(0, 5000, **COCO_LIKE))
    yield _race("5,000 images and one of 5,000 boxes", _beside_one_full_image(scenes(0, 5000, **COCO_LIKE)))
    yield _race("50,000 images, 5M boxes", scenes(0, 50_000, **COCO_LIKE))


def layouts(device):
    yield _race("10 images", scenes(2, 10, **COCO_LIKE))
    yield _race("200 images", scenes(2, 200, **COCO_LIKE))
    yield _race("5,000 images, 9 boxes each", scenes(2, 5000, 7.3, 9, 80))
    yield _race("1,000 images, 1,203 classes, 300 boxes each", scenes(2, 1000, 12, 300, 1203))
    yield _race("1,000 images, one class, 150 truths each", scenes(2, 1000, 150, 100, 1, field=2000))
    yield _race("Masks, 500 images, 50,000 masks", with_masks(*scenes(2, 500, **COCO_LIKE)), iou_type="segm")


def overlaps(device):
    from hotcoco import mask as hotcoco
    from pycocotools import mask as pycocotools

    rng = np.random.default_rng(0)
    for count in (30, 301, 3001):
        a, b = rng.uniform(1, 500, (2, count, 4))
        crowds = [False] * count
        ours = partial(detection.box_iou, box_format="xywh")
        tensors = [torch.as_tensor(x, device=device) for x in (a, b)]
        peers = {
            "pycocotools": partial(pycocotools.iou, a, b, crowds),
            "hotcoco": partial(hotcoco.bbox_iou, a, b, crowds),
        }
        calls = {"NumPy": partial(ours, a, b), "torch": partial(ours, *tensors)}, peers
        yield Race(
            f"Box IoU, {count} x {count}", *({k: lambda f=f: (f(),) for k, f in x.items()} for x in calls)
        )
