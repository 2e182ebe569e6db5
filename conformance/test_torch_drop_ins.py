"""lossmith.torch against the live torch.nn."""

import itertools
import warnings
from functools import partial

import numpy as np
import pytest
import torch
import torch.nn.functional as F

import lossmith.torch
from conformance.frameworks import Torch, TorchBlocks, TorchPlain, assert_close
from conformance.torch_table import CALLS, SHAPES

ours = lossmith.torch.functional
pytestmark = pytest.mark.filterwarnings("ignore:reduction. 'mean' divides")
REDUCTIONS = ["mean", "sum", "none"]


@pytest.fixture(params=[Torch, TorchPlain, TorchBlocks], ids=["tiny", "plain", "blocks"])
def host(request, device, monkeypatch):
    framework = request.param(device)
    framework.prepare(monkeypatch)
    return framework


def arguments(host, call, shape, dtype):
    arrays, options = call.make(shape, np.random.default_rng(0))
    options = {k: host.data(v, dtype) if isinstance(v, np.ndarray) else v for k, v in options.items()}
    return [host.data(x, dtype) for x in arrays], options


def widened(x):
    return x.double() if torch.is_tensor(x) and x.is_floating_point() else x


def compare(host, name, tensors, options, dtype="float32"):
    """torch in the same dtype gives the result's dtype. In float64 it gives values free of its own rounding."""
    first, *rest = tensors

    def mine(x):
        return getattr(ours, name)(x, *rest, **options)

    def exact(x):
        return getattr(F, name)(x, *map(widened, rest), **{k: widened(v) for k, v in options.items()})

    result, expected = mine(first), exact(first.double())
    no_kernel = (
        name in ("multi_margin_loss", "multilabel_margin_loss", "ctc_loss") and first.dtype.itemsize == 2
    )
    assert result.dtype == (first.dtype if no_kernel else getattr(F, name)(*tensors, **options).dtype)
    assert_close(result, expected, dtype)
    upstream = np.random.default_rng(1).uniform(1, 2, expected.shape)
    assert_close(host.gradient(mine, first, upstream), host.gradient(exact, first.double(), upstream), dtype)


@pytest.mark.parametrize("dtype", ["float32", "float64", "float16", "bfloat16"])
@pytest.mark.parametrize("call", CALLS, ids=str)
def test_values_and_gradients(host, call, dtype):
    for rank in call.ranks:
        tensors, options = arguments(host, call, SHAPES[rank - 1], dtype)
        for reduction in REDUCTIONS:
            compare(host, call.function, tensors, options | {"reduction": reduction}, dtype)


@pytest.mark.parametrize("call", CALLS, ids=str)
def test_gradient_of_the_second_argument(host, call):
    (first, second, *rest), options = arguments(host, call, (6, 5), "float64")
    if not second.is_floating_point() or call.function in ("soft_margin_loss", "hinge_embedding_loss"):
        # Labels have no gradient, but can come as bytes.
        if call.function in ("cross_entropy", "nll_loss") and "label_smoothing" not in options:
            second = second.clamp(min=0).byte()
        return compare(host, call.function, [first, second, *rest], options, "float64")
    mine, theirs = (
        host.gradient(lambda y, f=f: getattr(f, call.function)(first, y, *rest, **options), second)
        for f in (ours, F)
    )
    assert_close(mine, theirs, "float64")


@pytest.mark.parametrize("call", [call for call in CALLS if call.module], ids=str)
def test_modules(host, call):
    tensors, options = arguments(host, call, (6, 5), "float32")
    for reduction in REDUCTIONS:
        mine, theirs = (
            getattr(nn, call.module)(reduction=reduction, **options) for nn in (lossmith.torch, torch.nn)
        )
        assert_close(mine(*tensors), theirs(*tensors))
        assert list(mine.state_dict()) == list(theirs.state_dict())
        mine.load_state_dict({name: 2 * buffer for name, buffer in theirs.state_dict().items()})
        theirs.load_state_dict(mine.state_dict())
        assert_close(mine(*tensors), theirs(*tensors))
    assert type(mine).forward is not type(theirs).forward


# For no samples, torch's two multiclass margins return uninitialised memory, and its CTC raises.
@pytest.mark.parametrize(
    "call",
    [
        call
        for call in CALLS
        if not call.function.endswith(("multi_margin_loss", "label_margin_loss", "ctc_loss"))
    ],
    ids=str,
)
def test_empty_batch(host, call):
    tensors, options = arguments(host, call, (0, 5), "float32")
    for reduction in REDUCTIONS:
        results = (getattr(f, call.function)(*tensors, reduction=reduction, **options) for f in (ours, F))
        assert_close(*results)


@pytest.mark.parametrize("call", CALLS, ids=str)
def test_autocast(host, call):
    (first, *rest), options = arguments(host, call, (6, 5), "float32")
    # torch refuses BCELoss under CUDA's autocast, so its reference runs outside.
    expected = getattr(F, call.function)(first.bfloat16().float(), *rest, **options)
    with torch.autocast(host.device, torch.bfloat16):
        result = getattr(ours, call.function)(first.bfloat16(), *rest, **options)
    assert result.dtype == torch.float32
    assert_close(result, expected)


@pytest.mark.parametrize("call", CALLS, ids=str)
def test_transforms(device, call):
    host = Torch(device)
    (first, *rest), options = arguments(host, call, (6, 5), "float64")
    function, expected = getattr(ours, call.function), getattr(F, call.function)

    def mine(x):
        return function(x, *rest, **options)

    gradient = host.gradient(lambda x: expected(x, *rest, **options), first)
    assert_close(host.gradient(host.compile(mine), first), gradient, "float64")
    assert_close(torch.func.vmap(torch.func.grad(mine))(first[None])[0], gradient, "float64")
    assert torch.autograd.gradgradcheck(mine, first.requires_grad_())


nan, inf = float("nan"), float("inf")

EDGES = {
    "BCE clamps its logs": ("binary_cross_entropy", [[0.0, 1.0], [1.0, 0.0]], {}),
    "BCE at a perfect fit": ("binary_cross_entropy", [[0.0, 1.0, 0.5], [0.0, 1.0, 1.0]], {}),
    "BCE caps its slope": ("binary_cross_entropy", [[1e-20, 1e-13], [1.0, 0.5]], {}),
    "zero logits": ("binary_cross_entropy_with_logits", [[0.0, 0.0], [1.0, 0.0]], {}),
    "all ignored": ("cross_entropy", [[[1.0, 2.0]], [-100]], {}),
    "one class": ("cross_entropy", [[[1.0], [2.0]], [0, 0]], {}),
    "impossible rival": ("cross_entropy", [[[0.0, -inf, 1.0]], [0]], {}),
    "log of zero": ("nll_loss", [[[-inf, 0.0]], [0]], {}),
    "exact fit": ("l1_loss", [[1.0, 2.0], [1.0, 3.0]], {}),
    "on delta": ("huber_loss", [[1.0, -1.0], [0.0, 0.0]], {}),
    "scalars": ("mse_loss", [1.0, 3.0], {}),
    "on the margin": ("multi_margin_loss", [[[1.0, 0.0, 0.5]], [0]], {}),
    "one sample's margins": ("multi_margin_loss", [[1.0, 0.0, 0.5], [2]], {}),
    "zero vector": ("cosine_embedding_loss", [[[0.0, 0.0]], [[3.0, 4.0]], [1]], {}),
    "one sign for all": ("cosine_embedding_loss", [[[1.0, 0.0], [1.0, 2.0]], [[3.0, 4.0]], [-1]], {}),
    "on the ranking margin": ("margin_ranking_loss", [[1.0, 2.0], [1.0, 1.0], [1, -1]], {}),
    "on the embedding margin": ("hinge_embedding_loss", [[1.0, 0.2, 0.2], [-1, 0, 1]], {}),
    "label listed twice": ("multilabel_margin_loss", [[[0.5, 1.0, 0.0, 0.0]], [[0, 0, -1, 2]]], {}),
    "on the multilabel margin": ("multilabel_margin_loss", [[1.0, 0.0, 0.5], [0, -1, -1]], {}),
    "no target mass": ("kl_div", [[[-1.0, -2.0]], [[0.0, 1.0]]], {}),
    "variance floored": ("gaussian_nll_loss", [[1.0, 2.0], [1.001, 3.0], [0.0, 1.0]], {}),
    "Stirling from 1": ("poisson_nll_loss", [[0.5] * 3, [0.5, 1.0, 1.5]], {"full": True}),
    "equal triplet": ("triplet_margin_loss", [[[1.0, 2.0]]] * 3, {"swap": True}),
    "empty CTC target": ("ctc_loss", [[[[-1.0, -2.0]]] * 2, [[1]], [2], [0]], {}),
    "CTC forgives": (
        "ctc_loss",
        [[[[-1.0, -2.0]] * 2] * 2, [1, 1, 1], [2, 2], [2, 1]],
        {"zero_infinity": True},
    ),
    "sign of neither kind": ("cosine_embedding_loss", [[[1.0, 0.0]] * 2, [[3.0, 4.0]] * 2, [0, 1]], {}),
}


@pytest.mark.parametrize("edge", EDGES)
@pytest.mark.parametrize("reduction", REDUCTIONS)
def test_edges(host, edge, reduction):
    name, arrays, options = EDGES[edge]
    compare(host, name, [host.array(x) for x in arrays], options | {"reduction": reduction})


@pytest.mark.parametrize("reduction", REDUCTIONS)
def test_an_integer_target(host, reduction):
    pred, target = host.array([1.0, 2.0]), host.array([0, 5])
    mine, theirs = (partial(f.mse_loss, target=target, reduction=reduction) for f in (ours, F))
    torch.testing.assert_close(mine(pred), theirs(pred))
    # torch 2.11 takes such a target going forward, but refuses it going backward.
    assert_close(host.gradient(mine, pred), host.gradient(partial(theirs, target=target.float()), pred))


def test_other_broadcasts_warn_as_in_torch(host):
    tensors = [host.array([[1.0], [2.0]]), host.array([[0.0, 3.0, 4.0]])]
    with pytest.warns(UserWarning, match="target size"):
        ours.mse_loss(*tensors)
    with warnings.catch_warnings(action="ignore"):
        compare(host, "mse_loss", tensors, {})


def test_legacy_reduction_arguments(host):
    tensors = host.array([1.0, 2.0]), host.array([0.0, 5.0])
    with pytest.warns(UserWarning, match="size_average"):
        result, expected = (f.mse_loss(*tensors, size_average=False) for f in (ours, F))
    assert_close(result, expected)


REFUSED = {
    "label too big": ("cross_entropy", [[[1.0, 2.0]], [2]], {}),
    "negative label": ("nll_loss", [[[1.0, 2.0]], [-1]], {}),
    "float labels": ("cross_entropy", [[[1.0, 2.0]], [1.0]], {}),
    "integer one-hot": ("cross_entropy", [[[1.0, 2.0]], [[0, 1]]], {}),
    "column of labels": ("cross_entropy", [[[1.0, 2.0]], [[0]]], {}),
    "too many labels": ("cross_entropy", [[[1.0, 2.0]], [0, 1]], {}),
    "too few weights": ("cross_entropy", [[[1.0, 2.0]], [0], [1.0]], {}),
    "smoothing above 1": ("cross_entropy", [[[1.0, 2.0]], [0]], {"label_smoothing": 1.5}),
    "ignoring in a distribution": ("cross_entropy", [[[1.0, 2.0]], [[0.5, 0.5]]], {"ignore_index": 0}),
    "probability above 1": ("binary_cross_entropy", [[1.5], [1.0]], {}),
    "NaN probability": ("binary_cross_entropy", [[nan], [1.0]], {}),
    "target above 1": ("binary_cross_entropy", [[0.5], [2.0]], {}),
    "integer BCE target": ("binary_cross_entropy", [[0.5], [1]], {}),
    "BCE column": ("binary_cross_entropy_with_logits", [[[0.5], [0.5]], [1.0, 0.0]], {}),
    "integers": ("mse_loss", [[1], [2]], {}),
    "unknown reduction": ("mse_loss", [[1.0], [2.0]], {"reduction": "totals"}),
    "zero delta": ("huber_loss", [[1.0], [2.0]], {"delta": 0.0}),
    "negative beta": ("smooth_l1_loss", [[1.0], [2.0]], {"beta": -1.0}),
    "margin label too big": ("multi_margin_loss", [[[1.0, 2.0]], [2]], {}),
    "negative variance": ("gaussian_nll_loss", [[1.0], [1.0], [-1.0]], {}),
    "integer KL": ("kl_div", [[1.0], [1]], {}),
    "more frames than there are": ("ctc_loss", [[[[-1.0, -2.0]]], [[1]], [2], [1]], {}),
    "more labels than there are": ("ctc_loss", [[[[-1.0, -2.0]]], [[1]], [1], [2]], {}),
    "labels left over": ("ctc_loss", [[[[-1.0, -2.0]]], [1, 1], [1], [1]], {}),
    "blank of no class": ("ctc_loss", [[[[-1.0, -2.0]]], [[1]], [1], [1]], {"blank": 2}),
    "float lengths": ("ctc_loss", [[[[-1.0, -2.0]]], [[1]], [1.0], [1]], {}),
    "cubed margin": ("multi_margin_loss", [[[1.0, 2.0]], [0]], {"p": 3}),
}


@pytest.mark.parametrize("case", REFUSED)
def test_refuses_what_torch_refuses(case):
    name, arrays, options = REFUSED[case]
    tensors = [torch.tensor(x) for x in arrays]
    with pytest.raises((RuntimeError, ValueError, IndexError)) as theirs:
        getattr(F, name)(*tensors, **options)
    with pytest.raises(theirs.type):
        getattr(ours, name)(*tensors, **options)


def test_batchmean(host):
    tensors, _ = arguments(host, next(call for call in CALLS if call.function == "kl_div"), (6, 5), "float32")
    compare(host, "kl_div", tensors, {"reduction": "batchmean"})


def test_the_deprecated_module_still_warns(host):
    tensors = host.array(np.arange(8.0).reshape(1, 2, 2, 2)), host.array([[[0, 1], [1, 1]]])
    with pytest.warns(FutureWarning, match="NLLLoss2d"):
        mine, theirs = lossmith.torch.NLLLoss2d(), torch.nn.NLLLoss2d()
    assert type(mine).forward is lossmith.torch.NLLLoss.forward
    assert_close(mine(*tensors), theirs(*tensors))


@pytest.mark.parametrize("call", {call.function: call for call in reversed(CALLS)}.values(), ids=str)
def test_each_argument_in_another_dtype(call):
    tensors, options = arguments(Torch(), call, (6, 5), "float32")
    for at, dtype in itertools.product(
        range(len(tensors)), (torch.bool, torch.int32, torch.int64, torch.float64)
    ):
        changed = [x.to(dtype) if index == at else x for index, x in enumerate(tensors)]
        try:
            expected = getattr(F, call.function)(*changed, **options)
        except RuntimeError as error:
            with pytest.raises(type(error)):
                getattr(ours, call.function)(*changed, **options)
        else:
            assert getattr(ours, call.function)(*changed, **options).dtype == expected.dtype


@pytest.mark.parametrize("reduction", ["sum", "none"])
def test_l1_of_integers(reduction):
    tensors = torch.tensor([[1, 5], [4, 3]], dtype=torch.int32)
    torch.testing.assert_close(*(f.l1_loss(*tensors, reduction=reduction) for f in (ours, F)))


def test_a_trainable_triplet_margin(host):
    triplets = [host.array([[x, 0.0]]) for x in (0.0, 2.0, 1.0)]
    pair = [lambda m, f=f: f.triplet_margin_with_distance_loss(*triplets, margin=m) for f in (ours, F)]
    assert_close(*(host.gradient(loss, host.array(1.0)) for loss in pair))
