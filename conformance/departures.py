"""Every place where a drop-in answers differently from its host. The migration pages print this table."""

from collections.abc import Callable
from dataclasses import dataclass
from math import inf, log, nan

import torch


@dataclass(frozen=True)
class Departure:
    host: str
    kind: str
    example: str
    call: Callable  # takes the host's namespace of losses, or ours
    theirs: object  # a number, an exception type, or ARBITRARY
    ours: object
    needs: str | None = None  # a function that older versions of the host lack


ARBITRARY = "arbitrary"
t = torch.tensor


def _torch_gradient(loss, x):
    x = t(x, requires_grad=True)
    loss(x).backward()
    return x.grad.flatten()[-1]


def _masked(name, target, pred):
    """The second of two samples is masked."""

    def call(keras_losses):
        import keras
        from keras.src.backend.common import set_keras_mask

        tensors = [keras.ops.convert_to_tensor(x) for x in (target, pred)]
        set_keras_mask(tensors[1], keras.ops.convert_to_tensor([True, False]))
        return getattr(keras_losses, name)()(*tensors)

    return call


def _keras(name, target, pred, in_graph=False, **options):
    def call(keras_losses):
        import tensorflow as tf

        loss = getattr(keras_losses, name)(**options)
        return (tf.function(loss.__call__) if in_graph else loss)(tf.constant(target), tf.constant(pred))

    return call


_SPARSE = "SparseCategoricalCrossentropy"

DEPARTURES = [
    Departure(
        "torch",
        "A column against a flat array is paired, not broadcast to all pairs",
        "MSE of [[1], [3]] against [1, 3]",
        lambda F: F.mse_loss(t([[1.0], [3.0]]), t([1.0, 3.0])),
        2,
        0,
    ),
    Departure(
        "torch",
        "Half precision is computed in float32",
        "float16 MSE of errors [300, 0, 0, 0]",
        lambda F: F.mse_loss(t([300.0, 0, 0, 0]).half(), torch.zeros(4).half()),
        inf,
        22496,  # 22500 in float16
    ),
    Departure(
        "torch",
        "NaN in an ignored row stays there",
        "cross-entropy gradient of a NaN row labelled -100",
        lambda F: _torch_gradient(lambda x: F.cross_entropy(x, t([0, -100])), [[0.0, 0.0], [nan, 0.0]]),
        nan,
        0,
    ),
    Departure(
        "torch",
        "A mean over zero weight is NaN, but spares the gradient",
        "cross-entropy gradient with all class weights 0",
        lambda F: _torch_gradient(lambda x: F.cross_entropy(x, t([1]), torch.zeros(2)), [[0.0, 1.0]]),
        nan,
        0,
    ),
    Departure(
        "torch",
        "0 log 0 is 0",
        "cross-entropy of logits [0, -inf] against [1, 0]",
        lambda F: F.cross_entropy(t([[0.0, -inf]]), t([[1.0, 0.0]])),
        nan,
        0,
    ),
    Departure(
        "torch",
        "Small losses do not cancel to 0",
        "BCE of logit -20 against 0",
        lambda F: F.binary_cross_entropy_with_logits(t([-20.0]), t([0.0])),
        0,
        2.061153620314381e-09,
    ),
    Departure(
        "torch",
        "The mean of no samples is NaN for every loss",
        "multi-margin loss of shape (0, 3)",
        lambda F: F.multi_margin_loss(torch.zeros(0, 3), torch.zeros(0).long()),
        ARBITRARY,
        nan,
    ),
    Departure(
        "torch",
        "In a trace or on a GPU, bad values give NaN",
        "cross-entropy of label 2 of 2 classes, under vmap",
        lambda F: torch.vmap(F.cross_entropy)(torch.zeros(1, 1, 2), t([[2]]))[0],
        RuntimeError,
        nan,
    ),
    Departure(
        "torch",
        "Large losses do not overflow",
        "soft margin of score -100 against 1",
        lambda F: F.soft_margin_loss(t([-100.0]), t([1.0])),
        inf,
        100,
    ),
    Departure(
        "torch",
        "0 log 0 is 0",
        "KL of log-probabilities [0, -inf] against [1, 0]",
        lambda F: F.kl_div(t([0.0, -inf]), t([1.0, 0.0]), reduction="sum"),
        nan,
        0,
    ),
    Departure(
        "torch",
        "A target of 0 has a finite gradient",
        "gradient of the full Poisson loss by a count of 0, at log-rate 2",
        lambda F: _torch_gradient(lambda y: F.poisson_nll_loss(t([2.0]), y, full=True), [0.0]),
        nan,
        -2,
    ),
    Departure(
        "torch",
        "A CTC target that does not fit costs infinity, but spares the gradient",
        "gradient for labels [1, 1] in 2 frames",
        lambda F: _torch_gradient(lambda x: F.ctc_loss(x, t([[1, 1]]), [2], [2]), [[[-1.0, -1.0]]] * 2),
        nan,
        0,
    ),
    Departure(
        "torch",
        "An impossible class spares the CTC gradient",
        "gradient of a log-probability of -inf",
        lambda F: _torch_gradient(lambda x: F.ctc_loss(x, t([[1]]), [1], [1]), [[[-1.0, -1.0, -inf]]]),
        nan,
        0,
    ),
    Departure(
        "torch",
        "Half precision works where torch has no kernel",
        "bfloat16 CTC of one label at log-probability -2",
        lambda F: F.ctc_loss(t([[[-1.0, -2.0]]]).bfloat16(), t([[1]]), [1], [1]),
        NotImplementedError,
        2,
    ),
    Departure(
        "torch",
        "Unsigned targets do not wrap",
        "margin ranking of 2 over 1, with a uint8 target of 1",
        lambda F: F.margin_ranking_loss(t([2.0]), t([1.0]), t([1]).byte()),
        255,
        0,
    ),
    Departure(
        "keras",
        "A column against a flat array is paired in the function forms too",
        "`hinge` of [[1], [-1]] against [1, -1], first row",
        lambda K: K.hinge([1.0, -1.0], [[1.0], [-1.0]])[0],
        1,
        0,
    ),
    Departure(
        "keras",
        "Half precision is computed in float32",
        "float16 MSE of 70,000 errors of 0.5",
        _keras("MeanSquaredError", [[0.0]] * 70_000, [[0.5]] * 70_000, dtype="float16"),
        0,
        0.25,
    ),
    Departure(
        "keras",
        "Labels never pass through floats",
        "bfloat16 sparse CE of label 257, whose logit leads by 200",
        _keras(
            _SPARSE, [257], [[200.0 * (c == 257) for c in range(300)]], from_logits=True, dtype="bfloat16"
        ),
        200,
        0,
    ),
    Departure(
        "keras",
        "A fractional label is refused, not truncated",
        "sparse CE of label 0.7, probabilities [0.25, 0.75]",
        _keras(_SPARSE, [0.7], [[0.25, 0.75]]),
        log(4),
        ValueError,
    ),
    Departure(
        "keras",
        "A label out of range raises ValueError eagerly, and gives NaN in a graph",
        "sparse CE of label 2 of 2 classes, in tf.function",
        _keras(_SPARSE, [2], [[0.25, 0.75]], in_graph=True),
        Exception,
        nan,
    ),
    Departure(
        "keras",
        "NaN under a mask stays there",
        "MSE of errors [2, NaN], the second masked",
        _masked("MeanSquaredError", [[1.0], [nan]], [[3.0], [5.0]]),
        nan,
        4,
    ),
    Departure(
        "keras",
        "0 log 0 is 0",
        "CE of logits [0, -inf] against [1, 0]",
        _keras("CategoricalCrossentropy", [[1.0, 0.0]], [[0.0, -inf]], from_logits=True),
        nan,
        0,
    ),
    Departure(
        "keras",
        "Small losses do not cancel to 0",
        "log-cosh of an error of 1e-4",
        _keras("LogCosh", [[0.0]], [[1e-4]]),
        0,
        5e-9,
    ),
    Departure(
        "keras",
        "A column of labels is paired with its rows, not with all rows",
        "generalised CE of labels [[0], [1]], each given probability 1",
        _keras("CategoricalGeneralizedCrossEntropy", [[0], [1]], [[1.0, 0.0], [0.0, 1.0]]),
        1,
        0,
    ),
    Departure(
        "keras",
        "A CTC target that does not fit costs infinity",
        "labels [1, 1] in 2 frames",
        _keras("CTC", [[1, 1]], [[[0.0, 0.0]] * 2]),
        ARBITRARY,
        inf,
    ),
    Departure(
        "keras",
        "A blank among CTC labels is refused",
        "labels [0, 1] in 3 frames",
        _keras("CTC", [[0, 1]], [[[0.0, 0.0]] * 3]),
        ARBITRARY,
        ValueError,
    ),
    Departure(
        "keras",
        "Masked labels do not decide whether 0 means -1",
        "hinge of score 0.5 against 0, beside a masked -1",
        _masked("Hinge", [[0.0], [-1.0]], [[0.5], [0.5]]),
        1,
        1.5,
    ),
    Departure(
        "torch",
        "Half-precision logits are computed in float32",
        "bfloat16 linear CE of logits [257, 256] against class 1",
        lambda F: F.linear_cross_entropy(
            t([[256.0, 1.0]]).bfloat16(), t([[1.0, 1.0], [1.0, 0.0]]).bfloat16(), t([1])
        ),
        0.69140625,  # log 2
        1.3125,  # log(1 + e)
        needs="linear_cross_entropy",
    ),
]
