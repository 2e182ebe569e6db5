"""The fast paths of eager torch against plain autograd and torch.nn, in the ways that training code uses a loss."""

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from torch.utils.checkpoint import checkpoint

from conformance.frameworks import Torch, assert_close
from lossmith import losses, penalties
from lossmith._backends.blocks import partition
from lossmith.custom import elementwise, vectorwise
from lossmith.torch import functional as drop_in

gradient = Torch().gradient


CLASSES = {"Tiny": 5, "Whole": 101, "OnePass": 1409}  # by the path that 1,201 rows of them take


@pytest.fixture(params=CLASSES)
def path(request):
    return request.param


@pytest.fixture
def logits(path):
    torch.manual_seed(0)
    return torch.randn(1201, CLASSES[path], requires_grad=True)


@pytest.fixture
def labels(path):
    return torch.arange(1201) % CLASSES[path]


def expected(logits, labels):
    return gradient(lambda x: F.cross_entropy(x, labels), logits.double())


@pytest.mark.parametrize("shape", [(1, 50, 4), (7, 3, 9), (100,), (2, 2, 40)])
@pytest.mark.parametrize("axis", [None, 0, -1])
@pytest.mark.parametrize("order", ["C", "F"])
def test_blocks_cover_each_element_once(shape, axis, order):
    visits = np.zeros(shape, order=order)
    axis = axis and axis % len(shape)
    for index in partition(shape, visits.strides, axis, 16):
        visits[index] += 1
        assert visits[index].size <= max(16, 0 if axis is None else shape[axis])
        assert axis is None or visits[index].shape[axis] == shape[axis]
    assert (visits == 1).all()


def test_each_size_takes_its_path(path, logits, labels):
    loss = losses.softmax_cross_entropy(logits, labels)
    assert path in loss.grad_fn.name()
    assert_close(loss, F.cross_entropy(logits.double(), labels))


def test_a_retained_graph_gives_each_backward_its_own_gradient(logits, labels):
    loss = losses.softmax_cross_entropy(logits, labels)
    for factor in (3.0, 1.0, 0.5):
        (factor * loss).backward(retain_graph=True)
        logits.grad.mul_(1)  # as an optimiser may, writing to the buffer that was handed over
    assert_close(logits.grad, 4.5 * expected(logits, labels))


def test_a_second_backward_repeats_the_first_to_the_bit(logits, labels):
    """gradcheck demands it."""
    loss = losses.softmax_cross_entropy(logits, labels)
    first, second = (torch.autograd.grad(loss, logits, retain_graph=True)[0] for _ in range(2))
    assert torch.equal(first, second)


def test_a_slope_that_is_an_input_or_the_result_stays_as_it_was(logits):
    def exponential(xp, pred, _):
        losses = xp.exp(pred)
        return losses, lambda: losses

    target, before = torch.rand_like(logits), logits.detach().clone()
    copy = target.clone()
    each = elementwise(logits, target, reduction="none").reduce(exponential)
    (
        3 * (each.sum() + F.sigmoid(penalties.l2(logits)) + drop_in.kl_div(logits, target, reduction="sum"))
    ).backward()
    assert torch.equal(target, copy)
    assert torch.equal(logits, before)
    assert_close(each, before.exp())


def test_small_logits_may_be_overwritten_before_backward():
    """As torch.nn allows."""
    leaf, labels = torch.randn(8, 5, requires_grad=True), torch.arange(8) % 5
    loss = losses.softmax_cross_entropy(logits := leaf * 1, labels)
    logits.detach().zero_()
    loss.backward()
    assert_close(leaf.grad, expected(leaf, labels))


def test_a_target_from_inference_mode(logits):
    with torch.inference_mode():
        teacher = logits.softmax(1)
    for name in ("l1_loss", "kl_div"):
        ours = gradient(lambda x, name=name: getattr(drop_in, name)(x, teacher, reduction="sum"), logits)
        theirs = gradient(lambda x, name=name: getattr(F, name)(x, teacher.clone(), reduction="sum"), logits)
        assert_close(ours, theirs)


def test_hooks_run_once_a_backward(logits, labels):
    logits.register_hook(lambda grad: 2 * grad)
    (first,) = torch.autograd.grad(losses.softmax_cross_entropy(logits, labels), logits, create_graph=True)
    assert_close(first, 2 * expected(logits, labels))


@pytest.mark.parametrize("reentrant", [False, True])
def test_checkpointing(logits, labels, reentrant):
    (2 * checkpoint(losses.softmax_cross_entropy, logits, labels, use_reentrant=reentrant)).backward()
    assert_close(logits.grad, 2 * expected(logits, labels))


@pytest.mark.parametrize("reduction", ["mean", "none"])
def test_the_result_may_be_changed_in_place(logits, labels, reduction):
    loss = losses.softmax_cross_entropy(logits[:100], labels[:100], reduction=reduction)
    loss /= 4
    loss.mean().backward()
    assert_close(logits.grad[:100], expected(logits[:100], labels[:100]) / 4)


@pytest.mark.parametrize(
    "view",
    [lambda x: x.T, lambda x: x[1:, ::2], lambda x: x[:1].expand(900, -1)],
    ids=["transposed", "sliced", "expanded"],
)
def test_strided_inputs(logits, view):
    labels = torch.arange(len(view(logits))) % 3
    mask = labels > 0
    ours = gradient(lambda x: losses.softmax_cross_entropy(view(x), labels, mask=mask), logits)
    assert_close(ours, gradient(lambda x: F.cross_entropy(view(x)[mask], labels[mask]), logits.double()))


def test_a_loss_scaler_rescues_float16_gradients(logits):
    pred, target = (1e-3 * logits).half(), torch.zeros(logits.shape).half()
    scaled = gradient(lambda x: losses.mse(x, target), pred, 2.0**20)
    assert_close(scaled, 2.0**21 * pred.double() / pred.numel(), "float16")


def test_target_and_weight_get_gradients(logits):
    target, weight = torch.rand_like(logits, requires_grad=True), torch.rand_like(logits, requires_grad=True)
    inputs = logits, target, weight
    ours = torch.autograd.grad(losses.mse(logits, target, weight=weight), inputs)
    for result, wanted in zip(
        ours, torch.autograd.grad(F.mse_loss(logits, target, weight=weight), inputs), strict=True
    ):
        assert_close(result, wanted)


@pytest.mark.parametrize("mode", [torch.no_grad, torch.inference_mode])
def test_without_autograd(logits, labels, mode):
    with mode():
        assert_close(losses.softmax_cross_entropy(logits, labels), F.cross_entropy(logits.double(), labels))


def test_another_default_device_is_not_followed(logits, labels):
    with torch.device("meta"):
        rows = losses.softmax_cross_entropy(logits, labels, reduction="none", mask=labels >= 0)
    assert_close(rows, F.cross_entropy(logits.double(), labels, reduction="none"))


def test_a_formula_without_a_stated_derivative(logits):
    def dot(xp, pred, target):
        return xp.sum(xp.square(pred) * target, axis=1)

    target, mask = torch.rand_like(logits), torch.arange(1201) % 3 > 0
    result = gradient(lambda x: vectorwise(x, target, 1, mask=mask).reduce(dot), logits)
    assert_close(result, 2 * logits * target * mask[:, None] / mask.sum())
