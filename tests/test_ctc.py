"""CTC against a sum over every path, and its lengths, padding and lattices."""

import itertools
import math

import jax
import numpy as np
import pytest
import torch
from scipy.special import softmax

from conformance.frameworks import Torch, assert_close, to_numpy
from lossmith import losses
from lossmith._backends.torch import TORCH
from lossmith._backends.torch_lattice import _generic

LOGITS = np.random.default_rng(0).normal(0, 2, (4, 5, 3))
TARGETS, FRAMES = [[1, 2, 1], [2, 2], [], [1]], [5, 4, 3, 1]


def by_enumeration(logits, target, blank=0):
    probs = softmax(logits, -1)
    paths = itertools.product(range(probs.shape[1]), repeat=len(probs))
    spelling = (path for path in paths if [c for c, _ in itertools.groupby(path) if c != blank] == target)
    return -math.log(sum(probs[range(len(probs)), path].prod() for path in spelling))


EXPECTED = [by_enumeration(x[:n], target) for x, n, target in zip(LOGITS, FRAMES, TARGETS, strict=True)]


def padded(filler):
    return np.array([row + [filler] * (3 - len(row)) for row in TARGETS])


@pytest.mark.parametrize(
    ("target", "options"),
    [
        (TARGETS, {}),
        (padded(0), {}),
        (padded(0).astype(np.uint8), {"ignore_index": -100}),
        (padded(-100), {"ignore_index": -100}),
        (padded(math.nan), {"target_lengths": [3, 2, 0, 1]}),
    ],
    ids=["lists", "blanks", "bytes", "ignore_index", "lengths"],
)
def test_padding_is_absent(xp, target, options):
    silent = np.arange(5) >= np.array(FRAMES)[:, None]
    logits = xp.array(np.where(silent[..., None], math.nan, LOGITS))

    def loss(x):
        return losses.ctc(x, target, input_lengths=FRAMES, reduction="none", **options)

    assert_close(loss(logits), EXPECTED)
    if xp.differentiates:
        gradient = to_numpy(xp.gradient(loss, logits))
        assert np.isfinite(gradient).all()
        assert not gradient[silent].any()


def test_one_sequence_and_the_last_class_as_blank(xp):
    assert_close(
        losses.ctc(xp.array(LOGITS[0]), [0, 0, 1], blank=-1), by_enumeration(LOGITS[0], [0, 0, 1], 2)
    )


def test_no_labels_and_no_frames(xp):
    assert_close(losses.ctc(xp.array(LOGITS[:1]), [[]]), by_enumeration(LOGITS[0], []))
    for logits, options in [(LOGITS[:2, :0], {}), (LOGITS[:2], {"input_lengths": [0, 0]})]:
        assert_close(losses.ctc(xp.array(logits), [[0], [1]], reduction="none", **options), [0, math.inf])


def test_impossible_classes(xp):
    logits = xp.array([[0, -math.inf, 0], [-math.inf, 0, -math.inf]])
    assert_close(losses.ctc(logits, [1]), math.log(2))
    assert float(losses.ctc(logits, [2])) == math.inf
    if xp.differentiates:
        assert_close(xp.gradient(lambda x: losses.ctc(x, [1]), logits), [[-0.5, 0, 0.5], [0, 0, 0]])


def test_zero_infinity(xp):
    loss = losses.ctc(xp.array(LOGITS[:2, :2]), [[1, 1], [1, 2]], zero_infinity=True, reduction="none")
    assert_close(loss, [0, by_enumeration(LOGITS[1, :2], [1, 2])])
    assert_close(
        losses.ctc(xp.array(LOGITS[:2, :2]), [[1, 1], [1, 2]], weight=[0, 1], reduction="none"), loss
    )


@pytest.mark.parametrize(
    ("target", "options", "message"),
    [
        ([[1, 0, 2]], {}, "blank=0"),
        ([[1, 0, 2]], {"target_lengths": [2]}, "blank=0"),
        ([[1, 3]], {}, "Label 3 is outside"),
        ([[1, -100]], {}, "Label -100 is outside"),
        ([[1]], {"input_lengths": [6]}, "input_lengths holds 6"),
        ([[1]], {"target_lengths": [2]}, "target_lengths holds 2"),
    ],
)
def test_bad_values(xp, target, options, message):
    def loss(logits, target):
        return losses.ctc(logits, target, **options)

    inputs = xp.array(LOGITS[:1]), xp.array(target)
    if xp.raises_on_bad_values:
        with pytest.raises(ValueError, match=message):
            loss(*inputs)
    if xp.compiles:
        assert np.isnan(to_numpy(xp.compile(loss)(*inputs)))


def test_the_kernel_of_torch_equals_the_generic_twin(device):
    xp = Torch(device)
    alignment = [xp.array(x) for x in (padded(0), [5, 2, 3, 1], [3, 2, 0, 1])]  # the second has no alignment
    logs = xp.array(LOGITS, "float64").log_softmax(-1)
    native, generic = (lambda x, f=f: f(x, *alignment, 0) for f in (TORCH.ctc, _generic))
    assert_close(native(logs), generic(logs), "float64")
    assert_close(xp.gradient(native, logs), xp.gradient(generic, logs), "float64")


def test_a_thousand_frames(autodiff):
    rng = np.random.default_rng(0)
    logits, target = rng.normal(size=(2, 1000, 20)).astype(np.float32), rng.integers(1, 20, (2, 100))

    def peer(x):
        return torch.nn.functional.ctc_loss(
            x.log_softmax(-1).transpose(0, 1), torch.tensor(target), [1000] * 2, [100] * 2, reduction="sum"
        )

    exact = torch.tensor(logits).double()
    assert_close(losses.ctc(autodiff.array(logits), target, reduction="sum"), peer(exact))
    # In float32 the sums reach thousands, so the yardstick for the gradient is torch's own error.
    wanted = Torch().gradient(peer, exact).numpy()
    error = np.abs(Torch().gradient(peer, exact.float()).numpy() - wanted).max()
    gradient = autodiff.gradient(lambda x: losses.ctc(x, target, reduction="sum"), autodiff.array(logits))
    assert np.abs(to_numpy(gradient) - wanted).max() < 2 * error


def test_the_jax_program_does_not_grow_with_the_frames():
    def lines(frames):
        inputs = np.zeros((2, frames, 5), np.float32), np.ones((2, 3), np.int32)
        return jax.jit(jax.grad(losses.ctc)).lower(*inputs).as_text().count("\n")

    assert lines(1000) == lines(10)
