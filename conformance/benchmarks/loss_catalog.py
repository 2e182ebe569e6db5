"""Every loss through every interface, at three sizes. The tables of the conformance suite supply the rows."""

import warnings
from functools import partial

import numpy as np
import sklearn.metrics as sk
import torch
import torch.nn.functional as F

import lossmith.torch.functional as drop_in
from conformance.benchmarks.measure import Race, one
from conformance.benchmarks.torch_races import step
from conformance.catalog import LOSSES, draw
from conformance.keras_table import ROWS
from conformance.torch_table import CALLS
from lossmith import losses, penalties

SIZES = {"64x10": (64, 10), "1500x700": (1500, 700), "4099x2053": (4099, 2053)}

#: These cost far more than a pass over their input, so they stop at the middle size.
_COSTLY = ("linear", "multilabel_hinge", "multilabel_margin", "info_nce", "ntxent", "ircle", "ctc", "CTC")


def _sizes(row, sizes=None):
    costly = any(word in str(row) for word in _COSTLY)
    return [(name, shape) for name, shape in (sizes or SIZES).items() if not (costly and shape[0] > 2000)]


def _tolerance(row):
    """Among hundreds of millions of pairs, some lie within rounding of their kink."""
    return 2e-2 if "multilabel" in str(row) else 1e-4


def _first_of_each(rows, key):
    return [row for at, row in enumerate(rows) if key(row) not in map(key, rows[:at])]


def _single(x):
    return x.astype(np.float32) if x.dtype.kind == "f" else x


def _converted(convert, arrays, options):
    return [convert(_single(x)) for x in arrays], {
        name: convert(_single(x)) if isinstance(x, np.ndarray) else x for name, x in options.items()
    }


def _core_cases(rows, convert):
    """Each row at each size, with its two arrays and its options."""
    for loss in rows:
        for size, (count, classes) in _sizes(loss):
            if loss.pred == "box":
                count, classes = count * classes // 4, 4
            count //= 4 if loss.unit in ("sample", "sequence") else 1  # which have one more axis, of 4
            yield loss, size, *_converted(convert, loss.inputs((count, classes)), loss.options(classes))


_PLAINEST = _first_of_each(LOSSES, lambda loss: loss.function)


def torch_core(device):
    """Against torch's own loss or, where it has none, the formula in its operations."""
    for loss, size, (pred, target), options in _core_cases(LOSSES, partial(torch.as_tensor, device=device)):
        ours, peer = (
            step(lambda x, f=f, t=target, o=options: f(x, t, reduction="mean", **o), pred)
            for f in (loss, partial(loss.call, loss.peer))
        )
        yield Race(str(loss), {"core": ours}, {"torch": peer}, _tolerance(loss), size)
    for name, peer in [
        ("l1", lambda x: x.abs().sum()),
        ("l2", lambda x: x.square().sum()),
        ("elastic_net", lambda x: x.abs().sum() + x.square().sum()),
    ]:
        for size, shape in SIZES.items():
            x = torch.randn(shape, device=device)
            yield Race(
                name, {"core": step(getattr(penalties, name), x)}, {"torch": step(peer, x)}, column=size
            )


def torch_drop_ins(device, compiled=False):
    warnings.filterwarnings("ignore", "reduction: 'mean' divides")
    wrap = partial(torch.compile, dynamic=False) if compiled else lambda loss: loss
    # The first two have groups of their own. Compiled, torch's own third disagrees with its eager self here.
    left_out = ["ctc_loss", "linear_cross_entropy", *["multilabel_margin_loss"] * compiled]
    rows = [call for call in CALLS if call.function not in left_out]
    for call in _first_of_each(rows, lambda call: call.function):
        for size, shape in _sizes(call, dict(list(SIZES.items())[:2]) if compiled else None):
            made = call.make(shape, np.random.default_rng(0))
            (pred, *rest), options = _converted(partial(torch.as_tensor, device=device), *made)
            torch.compiler.reset()  # the races share code objects, and would hit the recompile limit
            ours, peer = (
                step(wrap(lambda x, f=f, r=rest, o=options: f(x, *r, **o)), pred)
                for f in (getattr(drop_in, call.function), getattr(F, call.function))
            )
            yield Race(call.function, {"drop-in": ours}, {"torch.nn": peer}, _tolerance(call), size)


def _optax_peers():
    from optax import losses as optax

    return {
        "mse": optax.squared_error,
        "huber": optax.huber_loss,
        "log_cosh": optax.log_cosh,
        "cosine_distance": optax.cosine_distance,
        "sigmoid_cross_entropy": optax.sigmoid_binary_cross_entropy,
        "softmax_cross_entropy": optax.softmax_cross_entropy_with_integer_labels,
        "softmax_cross_entropy-soft": optax.softmax_cross_entropy,
        "kl_divergence": optax.kl_divergence,
        "sigmoid_focal": optax.sigmoid_focal_loss,
        "poly_cross_entropy": optax.poly_loss_cross_entropy,
        "sparsemax": optax.multiclass_sparsemax_loss,
        "binary_sparsemax": optax.sparsemax_loss,
        "ranking_softmax": optax.ranking_softmax_loss,
        "hinge": lambda x, y, margin: margin * optax.hinge_loss(x / margin, y),
        "triplet": lambda x, y: optax.triplet_margin_loss(x, y, -y, eps=0.0),
        "ntxent": optax.ntxent,
    }


def jax_core(device):
    """A loss that optax lacks has our time alone."""
    import jax

    def jitted(loss, inputs):
        compiled = jax.jit(jax.value_and_grad(loss))
        return lambda: jax.block_until_ready(compiled(*inputs))

    known = _optax_peers()
    rows = [loss for loss in LOSSES if loss in _PLAINEST or str(loss) in known]
    for loss, size, inputs, options in _core_cases(
        rows, partial(jax.device_put, device=jax.devices(device)[0])
    ):
        peers = {}
        if peer := known.get(str(loss)):
            peers["optax"] = jitted(lambda x, y, f=peer, o=options: f(x, y, **o).mean(), inputs)
        yield Race(str(loss), {"core": jitted(partial(loss, **options), inputs)}, peers, 1e-3, size)


def numpy_core(device):
    """Without gradients. A loss that scikit-learn lacks has our time alone."""
    rng = np.random.default_rng(0)
    known = [
        (losses.mse, sk.mean_squared_error, "real", "real", ()),
        (losses.rmse, sk.root_mean_squared_error, "real", "real", ()),
        (losses.mae, sk.mean_absolute_error, "real", "real", ()),
        (losses.mape, sk.mean_absolute_percentage_error, "real", "positive", ()),
        (losses.msle, sk.mean_squared_log_error, "positive", "positive", ()),
        (losses.quantile, sk.mean_pinball_loss, "real", "real", ()),
        (losses.hinge, sk.hinge_loss, "real", "sign", ()),
        (losses.binary_cross_entropy, sk.log_loss, "probability", "binary", ()),
        (losses.cross_entropy, sk.log_loss, "distribution", "label", (5,)),
    ]
    for ours, peer, *kinds, classes in known:
        for size, (count, width) in SIZES.items():
            shape = (count * width // np.prod(classes, dtype=int), *classes)
            pred, target = (_single(draw(kind, shape, rng)) for kind in kinds)
            peers = {"scikit-learn": one(peer, target, pred)}
            yield Race(ours.__name__, {"core": one(ours, pred, target)}, peers, column=size)
    others = [loss for loss in _PLAINEST if loss.function not in [row[0] for row in known]]
    for loss, size, inputs, options in _core_cases(others, np.asarray):
        yield Race(str(loss), {"core": one(loss, *inputs, **options)}, {}, column=size)


def tensorflow(device, mode):
    """Against keras.losses. The core takes part where it gives the same number."""
    import keras
    import tensorflow as tf

    import lossmith.keras

    def traced(loss, inputs):
        def value_and_gradient(target, pred):
            with tf.GradientTape() as tape:
                tape.watch(pred)
                value = loss(target, pred)
            return value, tape.gradient(value, pred)

        wrap = (lambda f: f) if mode == "eager" else partial(tf.function, jit_compile=mode == "xla")
        run = wrap(value_and_gradient)
        return lambda: [x.numpy() if x.ndim == 0 else tf.convert_to_tensor(x) for x in run(*inputs)]

    sizes = {"64x10": (64, 10), "1500x700": (1500, 700), "2053x2053": (2053, 2053)}
    for row in KERAS_ROWS:
        for size, (count, classes) in _sizes(row, sizes):
            count //= 4 if row.rank == 3 else 1
            inputs = [tf.constant(_single(x)) for x in row.inputs((count, classes))]
            mine, theirs = (getattr(host.losses, row.name)(**row.options) for host in (lossmith.keras, keras))
            ours = {"drop-in": traced(mine, inputs)}
            # The other cores imitate Keras's renormalising, or lack its clipping.
            if row.core and row.pred != "distribution" and "Focal" not in row.name:
                ours = {"core": traced(lambda y, x, core=row.core: core(x, y), inputs)} | ours
            name = row.name + ", logits" * ("from_logits" in row.options)
            yield Race(name, ours, {"keras": traced(theirs, inputs)}, 1e-3, size)


#: Each class once, and each cross-entropy also on logits. Options for five classes fit no size here.
KERAS_ROWS = _first_of_each(
    [row for row in ROWS if not isinstance(row.options.get("alpha"), list)],
    lambda row: (row.name, "from_logits" in row.options and "Focal" not in row.name),
)
