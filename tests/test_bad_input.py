"""Seeded bad input, through every public function: a right answer, or our own error that names the argument."""

import inspect
import math
import random
import re
import traceback
import tracemalloc
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
import pytest
import torch

from conformance.catalog import ONE_OF_EACH
from conformance.frameworks import assert_close, leaves, to_numpy
from conformance.metric_catalog import METRICS, seeded
from lossmith import detection, losses, metrics, penalties, text

ONE_VARIANT_EACH = True  # of the frameworks, for conftest.py


class Call(NamedTuple):
    """A valid call, with all its arguments by name."""

    function: Callable
    arguments: dict

    @classmethod
    def of(cls, function, *arrays, **options):
        names = inspect.signature(function).parameters
        return cls(function, dict(zip(names, arrays, strict=False)) | options)

    def __str__(self):
        return f"{self.function.__module__.split('.')[1]}.{self.function.__name__}"

    @property
    def arrays(self):
        return [name for name, x in self.arguments.items() if isinstance(x, np.ndarray)]

    @property
    def options(self):
        """The keywords that it takes, by name, with their annotations."""
        found = {}
        for p in inspect.signature(self.function).parameters.values():
            if p.kind is p.KEYWORD_ONLY:
                found[p.name] = p.annotation
            elif p.kind is p.VAR_KEYWORD:
                found |= p.annotation.__args__[0].__annotations__
        return found

    def run(self, xp, **changes):
        def convert(x):
            return xp.array(x) if type(x) is np.ndarray and x.dtype.kind in "biuf" else x

        return self.function(**{name: convert(x) for name, x in (self.arguments | changes).items()})


def _calls():
    for row in ONE_OF_EACH:
        yield row.call(partial(Call.of, row.function), *row.inputs((6, 5)), **row.options(5))
    rows = {row.function: row for row in sorted(METRICS, key=lambda row: row.task == "multiclass")}
    for row in rows.values():
        yield Call.of(row.function, *[x for x in seeded(row.task, 12) if x is not None], **row.options)
    yield Call.of(metrics.classification_report, *seeded("multiclass", 12), num_classes=4)
    boxes, masks = np.arange(24.0).reshape(6, 4), np.arange(54.0).reshape(6, 3, 3) % 2
    for function in (detection.box_iou, detection.box_giou, detection.box_diou, detection.box_ciou):
        yield Call.of(function, boxes, boxes + 1, aligned=True)
    yield Call.of(detection.mask_iou, masks, masks, aligned=True)
    yield Call.of(detection.convert_boxes, boxes, source="xywh")
    for function in (penalties.l1, penalties.l2, penalties.elastic_net):
        yield Call.of(function, boxes)


_IMAGE = {"boxes": [[0, 0, 2, 2]], "labels": [0], "scores": [0.5]}
ON_ARRAYS = list(_calls())
ON_LISTS = [
    Call.of(detection.mean_average_precision, [_IMAGE] * 2, [_IMAGE] * 2),
    *(
        Call.of(getattr(text, x), ["a b", "c"], ["a b", "d"])
        for x in text.__all__
        if x.islower() and x != "bleurt"
    ),
    Call.of(metrics.bootstrap, metrics.accuracy, [1, 0], [1, 1], resamples=5),
]
on_arrays = pytest.mark.parametrize("call", ON_ARRAYS, ids=str)
on_all = pytest.mark.parametrize("call", ON_ARRAYS + ON_LISTS, ids=str)

#: Messages call the two main arguments by their roles.
_ROLES = "prediction|score|probabilit|logits|target|label|shape|sets|input|values|box|mask"


def complaint(run, word):
    """None if `run` raises as it should; else what is wrong."""
    try:
        result = run()
    except Exception as error:
        frame = traceback.extract_tb(error.__traceback__)[-1]
        if type(error) not in (ValueError, TypeError) or not (
            "lossmith" in frame.filename and frame.line.startswith("raise")
        ):
            return f"leaks {error!r} from {frame.name}"
        return None if re.search(word, str(error), re.IGNORECASE) else f"does not name it: {error}"
    return f"gives {result}"


def assert_all_refused(call, xp, changes):
    found = {
        f"{name}={str(value)[:30]}": complaint(partial(call.run, xp, **{name: value}), word)
        for name, value, word in changes
    }
    assert not {change: fault for change, fault in found.items() if fault}


def _word(call, name):
    return name if name in call.options else f"{name}|{_ROLES}"


def test_every_public_function_is_here():
    public = {
        getattr(m, x) for m in (losses, metrics, penalties, detection, text) for x in m.__all__ if x.islower()
    }
    # These take names and files, and have tests of their own.
    assert public - {call.function for call in ON_ARRAYS + ON_LISTS} == {
        losses.get,
        detection.read_coco,
        detection.read_coco_names,
        text.bleurt,
    }


@on_arrays
def test_wrong_shapes(xp, call):
    rng, changes = random.Random(str(call)), []
    if len(call.arrays) > 1:
        for name in call.arrays:
            x = call.arguments[name]
            longer = np.resize(x, (len(x) + rng.randint(1, 3), *x.shape[1:]))
            changes += [(name, y, _word(call, name)) for y in (longer, np.stack([np.stack([x] * 7)] * 7))]
    for name in call.options.keys() & {"weight", "mask"}:
        changes += [(name, np.ones(shape), name) for shape in [rng.randint(13, 20), (2,) * 5]]
    assert_all_refused(call, xp, changes)


@on_arrays
def test_what_is_no_array_of_numbers(xp, call):
    changes = []
    for name in [*call.arrays, *call.options.keys() & {"weight", "mask"}]:
        x = call.arguments.get(name, np.ones(len(call.arguments[call.arrays[0]])))
        wrong = [x * 1j, "text", object(), {1.0, 2.0}, x.astype("datetime64[s]")]
        if name != "params":  # which may be any nest
            wrong += [[[[1.0], 2.0], 3.0], {"a": 1.0}] + [None] * (name not in call.options)
        changes += [(name, y, _word(call, name)) for y in wrong if name != "params" or type(y) is not set]
    assert_all_refused(call, xp, changes)


def _wrong_options(call):
    for name, annotation in call.options.items():
        kind = str(annotation)
        if name in ("classes", "pos_label", "tokenizer_name", "weight", "mask"):  # names may be anything
            continue
        wrong = [object(), 1j] + ["1"] * (name != "ignore_index" or "str" not in kind)
        if annotation is bool:
            wrong += [2, None, "False"]
        elif annotation is int or kind.startswith("int |"):
            wrong += [1.5, math.nan] + [[1, 2]] * ("Sequence" not in kind) + [None] * (annotation is int)
        elif annotation is float or kind.startswith("float |"):
            wrong += [math.nan] + [[0.5, 0.5]] * ("Sequence" not in kind) + [None] * (annotation is float)
        yield from ((name, value, name) for value in wrong)
    if "axis" in call.options and "pos_weight" not in call.options:
        yield "axis", 7, "axis"


@on_all
def test_wrong_options(xp, call):
    assert_all_refused(call, xp, _wrong_options(call))
    with pytest.raises(TypeError, match="wieght"):
        call.run(xp, wieght=1)


@pytest.mark.parametrize("call", ON_LISTS, ids=str)
def test_wrong_lists(call):
    names = [name for name, x in call.arguments.items() if isinstance(x, list)]
    wrong = [3, "text", None, [object()] * 2, call.arguments[names[0]][:1]]
    changes = [(name, x, "pred|target|reference") for name in names for x in wrong]
    if call.function is metrics.bootstrap:  # where the metric decides whether it needs a target
        changes.remove(("target", None, changes[0][2]))
    assert_all_refused(call, None, changes)


@pytest.mark.parametrize("call", [call for call in ON_ARRAYS if len(call.arrays) > 1], ids=str)
def test_two_frameworks(call):
    first, *others = call.arrays
    for name in others:
        given = call.arguments | {
            first: torch.tensor(call.arguments[first]),
            name: jnp.asarray(call.arguments[name]),
        }
        assert not complaint(partial(call.function, **given), "PyTorch.*JAX|JAX.*PyTorch")


@on_arrays
def test_no_samples(xp, call):
    rows = len(call.arguments[call.arrays[0]])
    empty = {name: x[:0] for name in call.arrays if len(x := call.arguments[name]) == rows}
    if call.function is metrics.classification_report:
        assert call.run(xp, **empty).accuracy == 0
        return
    values = np.concatenate([to_numpy(x).ravel() for x in leaves(call.run(xp, **empty))] or [[]])
    if str(call).startswith(("losses", "penalties")):
        assert values.tolist() == [0]
    elif not call.function.__name__.endswith("curve"):  # which keeps its end points
        assert not np.nan_to_num(values).any() or call.function is metrics.perplexity


@on_arrays
def test_a_nan_is_never_swallowed(xp, call):
    rng = random.Random(str(call))
    for name in call.arrays:
        x = call.arguments[name].astype(float)
        x[(rng.randrange(len(x)), *[0] * (x.ndim - 1))] = math.nan
        if fault := complaint(run := partial(call.run, xp, **{name: x}), "nan|finite|whole"):
            assert fault.startswith("gives"), (name, fault)
            assert any(np.isnan(to_numpy(y)).any() for y in leaves(run())), (name, fault)


@pytest.mark.parametrize("infinity", [math.inf, -math.inf])
@on_arrays
def test_an_infinity_gives_the_limit_or_shows(xp, call, infinity):
    """A finite result must be what a huge finite number gives in float64."""
    name, rng = call.arrays[0], random.Random(str(call))
    x, huge = call.arguments[name].copy(), call.arguments[name].copy()
    at = tuple(rng.randrange(min(n, 4)) for n in x.shape)
    x[at], huge[at] = infinity, math.copysign(1e100, infinity)
    if fault := complaint(run := partial(call.run, xp, **{name: x}), "."):
        assert fault.startswith("gives"), fault
        if call.function is not metrics.classification_report:
            limits = leaves(call.function(**call.arguments | {name: huge}))
            for found, limit in zip(map(to_numpy, leaves(run())), limits, strict=True):
                assert_close(found[np.isfinite(found)], np.asarray(limit)[np.isfinite(found)])


@pytest.mark.parametrize(
    "allocate",
    [
        lambda: metrics.confusion_matrix([0], [0], num_classes=10**6),
        lambda: metrics.ConfusionMatrix(num_classes=10**6).init(),
        lambda: metrics.f1([0], [0], num_classes=10**12, average="macro"),
        lambda: metrics.roc_auc([0.5], [1], bins=10**12),
        lambda: metrics.calibration_error([0.5], [1], bins=10**12),
        lambda: metrics.bootstrap(metrics.accuracy, [1], [1], resamples=10**12),
        lambda: text.bleu(["a"], ["a"], max_order=10**12),
        lambda: text.chrf(["a"], ["a"], char_order=10**12),
        lambda: text.rouge(["a"], ["a"], variants=["rouge1000000000000"]),
        lambda: detection.box_iou(*np.broadcast_to(np.float32([0, 0, 1, 1]), (2, 10**6, 4))),
        lambda: losses.info_nce(*np.broadcast_to(np.float32(1), (2, 10**6, 1))),
        lambda: losses.ntxent(np.broadcast_to(np.float32(1), (10**6, 1)), np.zeros(10**6, int)),
    ],
)
def test_what_cannot_fit_is_refused_at_once(allocate):
    tracemalloc.start()
    try:
        assert not complaint(allocate, "limit|at most")
        assert tracemalloc.get_traced_memory()[1] < 50 << 20
    finally:
        tracemalloc.stop()
