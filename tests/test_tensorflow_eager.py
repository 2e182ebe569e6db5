"""Eager TensorFlow's fast path, in the ways that a tape is used."""

import numpy as np
import pytest
import scipy.special

from conformance.catalog import LOSSES
from conformance.frameworks import TensorFlow, assert_close
from conformance.test_core_against_torch import check
from lossmith import losses

pytestmark = pytest.mark.tensorflow

LOGITS, TARGET = np.float32([[0.5, -1, 2], [3, 0, -2]]), np.float32([[1, 0, 0], [1, 1, 0]])
PROBS = scipy.special.expit(LOGITS)
SLOPE, CURVATURE = (PROBS - TARGET) / 6, PROBS * (1 - PROBS) / 6


@pytest.fixture
def tf():
    import tensorflow

    return tensorflow


@pytest.mark.parametrize("loss", LOSSES, ids=str)
def test_the_catalog_in_blocks(loss, monkeypatch):
    monkeypatch.setattr("lossmith._backends.numpy.BLOCK_SIZE", 7)
    check(TensorFlow(), loss, (6, 5), "float32", None, None, "mean")
    check(TensorFlow(), loss, (6, 5), "float16", np.arange(1.0, 7), np.arange(6) != 1, "none")


def test_a_variable_takes_it_and_may_change_before_the_gradient(tf, monkeypatch):
    monkeypatch.setattr("lossmith._backends.tensorflow.TensorFlow.evaluate_whole", None)
    variable = tf.Variable(LOGITS)
    with tf.GradientTape() as tape:
        loss = losses.sigmoid_cross_entropy(variable, TARGET)
    variable.assign_add(LOGITS)
    assert_close(tape.gradient(loss, variable), SLOPE)


def test_nested_tapes(tf):
    x = tf.Variable(LOGITS)
    with tf.GradientTape() as outer:
        with tf.GradientTape() as inner:
            loss = losses.sigmoid_cross_entropy(x, TARGET)
        slope = inner.gradient(loss, x)
    assert_close(outer.gradient(slope, x), CURVATURE)


@pytest.mark.filterwarnings("ignore")
def test_a_gradient_inside_its_own_persistent_tape(tf):
    x = tf.Variable(LOGITS)
    with tf.GradientTape(persistent=True) as tape:
        slope = tape.gradient(losses.sigmoid_cross_entropy(x, TARGET), x)
    assert_close(tape.gradient(slope, x), CURVATURE)


def test_forward_mode_alone_and_over_a_tape(tf):
    x = tf.Variable(LOGITS)
    with tf.autodiff.ForwardAccumulator(x, tf.ones_like(x)) as forward:
        loss = losses.sigmoid_cross_entropy(x, TARGET)
        with tf.GradientTape() as tape:
            taped = losses.sigmoid_cross_entropy(x, TARGET)
        slope = tape.gradient(taped, x)
    assert_close(forward.jvp(loss), SLOPE.sum())
    assert_close(forward.jvp(slope), CURVATURE)


def test_a_jacobian(tf):
    x = tf.Variable(LOGITS)
    with tf.GradientTape() as tape:
        each = losses.sigmoid_cross_entropy(x, TARGET, reduction="none")
    assert_close(tape.jacobian(each, x), np.diag(6 * SLOPE.ravel()).reshape(2, 3, 2, 3))


def test_the_target_and_the_normalizer_get_gradients(tf):
    for name, value, expected in [("target", TARGET, -LOGITS / 6), ("normalizer", np.float32(6), None)]:
        variable = tf.Variable(value)
        with tf.GradientTape() as tape:
            loss = losses.sigmoid_cross_entropy(tf.Variable(LOGITS), **{"target": TARGET, name: variable})
        assert_close(tape.gradient(loss, variable), -loss / 6 if expected is None else expected)
