"""What is particular to one loss: its edge values, its own options and its errors. Values are worked by hand."""

from math import inf, lgamma, log, nan

import numpy as np
import pytest
import torch
from scipy.spatial.distance import jensenshannon

from conformance import peers
from conformance.frameworks import Torch, assert_close, to_numpy
from lossmith import losses

A, B = [1.0, 0.0], [0.0, 1.0]


def case(name, function, pred, value, gradient=None):
    return pytest.param(function, pred, value, gradient, id=name)


# fmt: off
EDGES = [
    case("on the margin", lambda x: losses.hinge(x, [1, 0, -1], reduction="sum"), [1.0, -1, 0], 1, [0, 0, 1]),
    case("on the quantile", lambda x: losses.quantile(x, [1.0], q=0.9), [1.0], 0, [0]),
    case("several quantiles", lambda x: losses.quantile(x, [4, 0], q=[0.25, 0.75], reduction="none"),
         [[0.0, 0.0], [2.0, 2.0]], [[1, 3], [1.5, 0.5]], [[-0.25, -0.75], [0.75, 0.25]]),
    case("mape skips masked zeros", lambda x: losses.mape(x, [0, -2], mask=[0, 1]), [1.0, 1.0], 1.5, [0, 0.5]),
    case("on the multilabel margin", lambda x: losses.multilabel_hinge(x, [1, 0, 0, 0]), [1.0, 0, 0.5, -inf], 0.5,
         [-1, 0, 1, 0]),
    case("all labels or none", lambda x: losses.multilabel_hinge(x, [[1, 1], [0, 0]]), [A, B], 0, [[0, 0]] * 2),
    case("equal triplet", lambda x: losses.triplet(x, [A], [A]), [A], 1, [[0, 0]]),
    case("huge triplet", lambda x: losses.triplet(x, [[0, 0]], x), [[3e30, 4e30]], 5e30, [[0.6, 0.8]]),
    case("triplet in the max norm", lambda x: losses.triplet(x, [[0, 0]], x, p=inf), [[3.0, 4.0]], 5, [[0, 1]]),
    case("pairs along axis 0", lambda x: losses.cosine_embedding(x, [[4, 4], [3, 3]], [1, 0], axis=0, reduction="none"),
         [[3.0, 3.0], [4.0, 4.0]], [0.04, 0.96]),
    case("focal without focus", lambda x: losses.sigmoid_focal(x, [1, 0], gamma=0),
         [0.0, -200], log(2) / 2, [-0.25, 0]),
    case("focal when sure", lambda x: losses.softmax_focal(x, [0], gamma=0.5), [[200.0, 0]], 0, [[0, 0]]),
    case("focal when surely wrong", lambda x: losses.sigmoid_focal(x, [1]), [-200.0], 200, [-1]),
    case("focal beside an impossible class", lambda x: losses.softmax_focal(x, [[1, 0, 0]], gamma=1), [[0, 0, -inf]],
         log(2) / 2, [[-(1 + log(2)) / 4, (1 + log(2)) / 4, 0]]),
    case("bounded at probability 0", lambda x: losses.generalized_cross_entropy(x, [1], q=0.5),
         [[0, -inf]], 2, [[0, 0]]),
    case("sparsemax on its threshold", lambda x: losses.sparsemax(x, [1]), [[1.0, 0, -inf]], 1, [[1, -1, 0]]),
    case("sparsemax of a distribution", lambda x: losses.sparsemax(x, [[0.5, 0.5]]),
         [[0.5, 0]], 1 / 16, [[0.25, -0.25]]),
    case("0 log 0 in KL", lambda x: losses.kl_divergence(x, [A]), [[0, -inf]], 0, [[-1, 0]]),
    case("0 log 0 among logs", lambda x: losses.kl_divergence(x, [[0, -inf]], log_target=True),
         [[0, -inf]], 0, [[-1, 0]]),
    case("disjoint distributions", lambda x: losses.jensen_shannon(x, [1]), [[0, -inf]], log(2), [[log(2) / 2, 0]]),
    case("rate 0, count 0", lambda x: losses.poisson_nll(x, [0], log_input=False), [0.0], 0, [1]),
    case("one variance a row", lambda x: losses.gaussian_nll(x, [[0, 0]] * 2, variance=[1, nan], mask=[1, 0]),
         [[2.0, 4.0], [1.0, 1.0]], 5, [[1, 2], [0, 0]]),
    case("two empty regions", lambda x: losses.dice(x, [[0, 0]]), [[0.0, 0.0]], 0, [[0, 0]]),
    case("a flat region is one sample", lambda x: losses.dice(x, [1, 0, 0], reduction="none"), [1.0, 1, 0], 1 / 3),
    case("masked pixels", lambda x: losses.dice(x, [[1, 0, 255], [255] * 3], ignore_index=255),
         [[1, 1, nan], [nan] * 3], 1 / 3, [[-4 / 9, 2 / 9, 0], [0, 0, 0]]),
    case("channels first, no background", lambda x: losses.dice(x, [[1, 0, 9]], axis=1, class_weight=[0, 1],
         ignore_index=9),
         [[[0, 0, nan], [1, 1, nan]]], 1 / 3, [[[0, 0, 0], [-4 / 9, 2 / 9, 0]]]),
    case("an absent class", lambda x: losses.generalized_dice(x, [[0, 0]]), [[[1.0, 0], [0, 1]]], 2 / 3),
    case("no pairs", lambda x: losses.ntxent(x, [0, 1]), [A, B], 0, [[0, 0]] * 2),
    case("no rivals", lambda x: losses.ntxent(x, [0, 0]) + losses.circle(x, [0, 0]), [A, B], 0, [[0, 0]] * 2),
    case("padded lists", lambda x: losses.ranking_softmax(x, [[1, 0, nan], [nan] * 3], item_mask=[[1, 1, 0], [0] * 3]),
         [[0, 0, nan], [nan] * 3], log(2), [[-0.5, 0.5, 0], [0, 0, 0]]),
]
# fmt: on


@pytest.mark.filterwarnings("ignore::RuntimeWarning:array_api_strict")
@pytest.mark.parametrize(("function", "pred", "value", "gradient"), EDGES)
def test_edges(xp, function, pred, value, gradient):
    assert_close(function(xp.array(pred)), value)
    if gradient is not None and xp.differentiates:
        assert_close(xp.gradient(function, xp.array(pred)), gradient)


def test_the_full_poisson_likelihood_is_exact():
    counts = [0, 0.5, 1, 2, 7, 100, 1e6]
    result = losses.poisson_nll(np.zeros(7), counts, full=True, reduction="none")
    np.testing.assert_allclose(result, [1 + lgamma(n + 1) for n in counts], rtol=1e-13)


def test_jensen_shannon_is_the_square_of_the_distance_of_scipy():
    p, q = np.random.default_rng(0).dirichlet(np.ones(5), (2, 6))
    assert_close(
        losses.jensen_shannon(np.log(p), q, reduction="none"), jensenshannon(p, q, axis=1) ** 2, "float64"
    )


FURTHER_INPUTS = {
    "triplet": lambda a, b, c: losses.triplet(a, b, c, swap=True, margin=3, mask=[1, 0, 1]),
    "margin_ranking": lambda a, b, c: losses.margin_ranking(
        a, b + c, np.ones((3, 4)), margin=1, mask=[1, 0, 1]
    ),
    "gaussian_nll": lambda a, b, c: losses.gaussian_nll(a, b, variance=c, mask=[1, 0, 1]),
    "info_nce": lambda a, b, c: losses.info_nce(a, b, temperature=c[0, 0], mask=[1, 0, 1]),
    "cosine_embedding": lambda a, b, c: losses.cosine_embedding(a, b + c, [1, 1, -1], mask=[1, 0, 1]),
    "jensen_shannon": lambda a, b, c: losses.jensen_shannon(-a, (b + c) / 2, mask=[1, 0, 1]),
}


@pytest.mark.parametrize("name", FURTHER_INPUTS)
def test_every_input_gets_its_gradient(autodiff, name):
    stacked = np.random.default_rng(0).uniform(0.2, 0.9, (3, 3, 4))

    def loss(x):
        return FURTHER_INPUTS[name](x[0], x[1], x[2])

    assert torch.autograd.gradcheck(loss, torch.tensor(stacked, requires_grad=True))
    expected = Torch().gradient(loss, torch.tensor(stacked))
    stacked[:, 1] = nan
    assert_close(autodiff.gradient(loss, autodiff.array(stacked)), expected)


BAD_VALUES = [
    (losses.mape, [1.0], [0.0], "target of 0"),
    (losses.msle, [-1.0], [1.0], "above -1"),
    (losses.poisson_nll, [1.0], [-1.0], "count of -1"),
    (lambda x, y: losses.gaussian_nll(x, y, variance=y), [1.0], [0.0], "variance must be positive"),
    (losses.kl_divergence, [[0.5, 0.5]], [A], "log_softmax"),
    (losses.hinge, [1.0], [2], "target of 2"),
    (losses.soft_margin, [1.0], [0.5], "target of 0.5"),
    (lambda x, y: losses.cosine_embedding(x, x, y), [A], [2], "target of 2"),
    (losses.dice, [[-2.0, 3.0]], [A], "sigmoid or softmax"),
    (losses.generalized_dice, [[A, B]], [[0, 2]], "Label 2"),
    (losses.ranking_softmax, [A], [[1, -1]], "item_mask"),
    (losses.ntxent, [A, B], [0, nan], "NaN"),
]


@pytest.mark.parametrize(
    ("function", "pred", "target", "message"), BAD_VALUES, ids=[row[-1] for row in BAD_VALUES]
)
def test_bad_values_are_loud(xp, function, pred, target, message):
    inputs = xp.array(pred), xp.array(target)
    if xp.raises_on_bad_values:
        with pytest.raises(ValueError, match=message):
            function(*inputs)
    if xp.compiles:
        assert np.isnan(to_numpy(xp.compile(lambda x, y: function(x, y))(*inputs)))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: losses.quantile([1.0], [1.0], q=90), "q must lie"),
        (lambda: losses.quantile([[1.0, 2.0]], [[1.0, 2.0]], q=[0.1, 0.5, 0.9]), "q has shape"),
        (lambda: losses.sigmoid_focal([1.0], [1], gamma=-1), "gamma must lie"),
        (lambda: losses.generalized_cross_entropy([A], [1], q=0), "q must be positive"),
        (lambda: losses.triplet([A], [A], [A, B]), "negative has shape"),
        (lambda: losses.ntxent([A, B], [0, 1], temperature=0), "temperature must be positive"),
        (lambda: losses.ntxent(A, 0), "samples, features"),
        (lambda: losses.dice([[A]], [[A]], axis=0), "at most one class"),
        (lambda: losses.dice(np.ones((2, 3, 3)), np.ones((3, 3)), axis=0), "samples on the first axis"),
        (lambda: losses.dice([A], [A], class_weight=[1, 2]), "needs a class axis"),
        (lambda: losses.kl_divergence([[-1.0, -1.0]], [0], log_target=True), "holds labels"),
        (lambda: losses.ctc([[A]], [[1], [1]]), "They need"),
        (lambda: losses.ctc([[A]], [[1]], blank=2), "blank=2"),
        (lambda: losses.ctc([[A]], [[1]], input_lengths=[1, 1]), "input_lengths has shape"),
    ],
)
def test_bad_shapes_and_options(call, message):
    with pytest.raises(ValueError, match=message):
        call()


def test_the_volumes_of_a_large_image_do_not_drift(autodiff, monkeypatch):
    monkeypatch.undo()  # real block sizes
    labels = np.arange(1 << 20)[None] < 10_000
    probs = np.array([[0.99, 0.01], [0.1, 0.9]], np.float32)[labels.astype(int)]
    expected = peers.tversky(torch.tensor(probs).double(), torch.tensor(labels).long(), "mean", axis=-1)
    assert_close(losses.dice(probs, labels, axis=-1), expected)
    assert_close(losses.dice(autodiff.array(probs), labels, axis=-1), expected)


@pytest.mark.parametrize("container", [np.array, list])
def test_large_ids_stay_apart(xp, container):
    ids = container([5_000_000_000, 5_000_000_000, 5_000_000_001])
    assert_close(losses.ntxent(xp.array([A, A, B]), ids, temperature=1), log(1 + 1 / np.e))


def test_a_trainable_constant_is_refused():
    with pytest.raises(TypeError, match="no gradient"):
        losses.huber(torch.ones(1), [0.0], delta=torch.nn.Parameter(torch.tensor(1.0)))


def test_quantile_levels_in_an_array(xp):
    assert_close(losses.quantile(xp.array([[0.0, 0.0]]), [4], q=np.array([0.25, 0.5])), 1.5)
    assert_close(losses.quantile(torch.zeros(1, 2), [4], q=torch.tensor([0.25, 0.5])), 1.5)
