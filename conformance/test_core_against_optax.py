"""The core, on every backend, against optax.losses: values and gradients."""

import functools

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from optax import losses as optax

from conformance.catalog import class_weights, draw
from conformance.cheap_compiles import CHEAP
from conformance.frameworks import assert_close
from lossmith import losses

ROWS, IMAGES, SEQUENCES = (6, 5), (3, 4, 2, 5), (3, 12, 5)
FRAMES, LENGTHS = np.array([12, 7, 9]), np.array([4, 0, 3])
ITEMS = np.arange(5) < np.array([5, 0, 3, 1, 4, 2])[:, None]


def unreduced(function, **options):
    return functools.partial(function, reduction="none", **options)


def softmax(x):
    """Arithmetic alone, so that it runs on every backend."""
    exps = 2.718281828459045**x
    return exps / sum(exps[..., c : c + 1] for c in range(5))


def their_ctc(logits, labels):
    padding = (np.arange(n) >= lengths[:, None] for n, lengths in [(12, FRAMES), (5, LENGTHS)])
    return optax.ctc_loss(
        logits, next(padding).astype(float), labels, next(padding).astype(float), blank_id=4
    )


def labels_for_ctc(shape, rng):
    return rng.integers(0, 2, (3, 5))  # few classes, so that many repeat


def generalized_dice(logits, target):
    """optax takes the volumes from the batch."""
    volumes = sum(target[n, h, w, :] for n, h, w in np.ndindex(IMAGES[:-1]))
    return losses.generalized_dice(softmax(logits), target, smooth=1.0, volumes=volumes)


# name: (shape, prediction, target, ours, optax's)
# fmt: off
CASES = {
    "ntxent": (ROWS, "real", "group", losses.ntxent, optax.ntxent),
    "info_nce": (ROWS, "real", "real", unreduced(losses.info_nce),
                 lambda x, y: optax.softmax_cross_entropy_with_integer_labels(
                     optax.cosine_similarity(x[:, None], y[None]) / 0.07, jnp.arange(6))),
    "poly": (ROWS, "real", "distribution", unreduced(losses.poly_cross_entropy), optax.poly_loss_cross_entropy),
    "ranking": (ROWS, "real", "count", losses.ranking_softmax, optax.ranking_softmax_loss),
    "ranking-padded": (ROWS, "real", "count", functools.partial(losses.ranking_softmax, item_mask=ITEMS),
                       functools.partial(optax.ranking_softmax_loss, where=ITEMS)),
    "sparsemax": (ROWS, "probability", "label", unreduced(losses.sparsemax), optax.multiclass_sparsemax_loss),
    "binary_sparsemax": (ROWS, "real", "binary", unreduced(losses.binary_sparsemax), optax.sparsemax_loss),
    "generalized_dice": (IMAGES, "real", "one-hot", generalized_dice, optax.multiclass_generalized_dice_loss),
    "dice": (IMAGES, "real", "one-hot",
             lambda x, y: losses.dice(softmax(x), y, axis=-1, smooth=1.0, reduction="none"), optax.dice_loss),
    "tversky": (IMAGES, "real", "one-hot",
                lambda x, y: losses.tversky(softmax(x), y, alpha=0.3, beta=0.6, axis=-1, reduction="none",
                                            class_weight=class_weights(5)),
                functools.partial(optax.dice_loss, alpha=0.3, beta=0.6, smooth=0.0,
                                  class_weights=class_weights(5) / class_weights(5).mean())),
    "sigmoid_focal": (ROWS, "real", "probability", unreduced(losses.sigmoid_focal, alpha=0.3, gamma=1.5),
                      functools.partial(optax.sigmoid_focal_loss, alpha=0.3, gamma=1.5)),
    "kl": (ROWS, "log-probability", "distribution", unreduced(losses.kl_divergence), optax.kl_divergence),
    "kl-logs": (ROWS, "log-probability", "log-probability", unreduced(losses.kl_divergence, log_target=True),
                optax.kl_divergence_with_log_targets),
    "hinge": (ROWS, "real", "sign", unreduced(losses.hinge), optax.hinge_loss),
    "perceptron": (ROWS, "real", "sign", unreduced(losses.hinge, margin=0), optax.perceptron_loss),
    "multiclass_perceptron": (ROWS, "real", "label", unreduced(losses.multiclass_hinge, margin=0, rivals="max"),
                              optax.multiclass_perceptron_loss),
    "triplet": (ROWS, "real", "real", lambda x, y: losses.triplet(x, y, -y, reduction="none"),
                lambda x, y: optax.triplet_margin_loss(x, y, -y, eps=0.0)),
    "ctc": (SEQUENCES, "real", labels_for_ctc,
            unreduced(losses.ctc, input_lengths=FRAMES, target_lengths=LENGTHS, blank=-1), their_ctc),
}
# fmt: on


@functools.cache
def reference(name):
    """The inputs, and optax's value and gradient in float64."""
    shape, *kinds, _, theirs = CASES[name]
    rng = np.random.default_rng(0)
    pred, target = (kind(shape, rng) if callable(kind) else draw(kind, shape, rng) for kind in kinds)
    with jax.enable_x64(True):
        value, gradient = jax.jit(
            lambda x, y: (theirs(x, y), jax.grad(lambda x: theirs(x, y).sum())(x)), compiler_options=CHEAP
        )(pred, target)
        return pred, target, np.asarray(value), np.asarray(gradient)


@pytest.mark.parametrize("name", CASES)
def test_values_and_gradients(xp, name):
    pred, target, value, gradient = reference(name)
    pred, target, ours = xp.array(pred), xp.array(target), CASES[name][3]
    assert_close(ours(pred, target), value)
    if xp.differentiates:
        assert_close(xp.gradient(lambda x: ours(x, target), pred), gradient)
