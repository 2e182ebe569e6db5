"""What is paid once: importing, compiling, and compiling again for other batch sizes."""

import statistics
import subprocess
import sys
import time

import torch
import torch.nn.functional as F

import lossmith.torch.functional as drop_in
from lossmith import losses

BATCH_SIZES = (64, 63, 17, 128, 1000, 5)

# name, kind of target, then the core's function, torch's, optax's, and Keras's class with its options
_LOGITS = {"from_logits": True}
_MAIN_THREE = [
    (
        "softmax CE",
        "label",
        losses.softmax_cross_entropy,
        "cross_entropy",
        "softmax_cross_entropy_with_integer_labels",
        ("SparseCategoricalCrossentropy", _LOGITS),
    ),
    (
        "sigmoid CE",
        "binary",
        losses.sigmoid_cross_entropy,
        "binary_cross_entropy_with_logits",
        "sigmoid_binary_cross_entropy",
        ("BinaryCrossentropy", _LOGITS),
    ),
    ("MSE", "binary", losses.mse, "mse_loss", "squared_error", ("MeanSquaredError", {})),
]


def imports(device):
    yield ["Statement, after `import numpy`", "Time"]
    for statement in ["import lossmith", *(f"from lossmith import {x}" for x in _PARTS)]:
        program = f"import numpy, time; t = time.perf_counter(); {statement}; print(time.perf_counter() - t)"
        times = [float(subprocess.check_output([sys.executable, "-c", program])) for _ in range(5)]
        yield [f"`{statement}`", f"{1e3 * statistics.median(times):.0f} ms"]


_PARTS = ("losses", "metrics", "detection", "text")


def _batches(kind, device):
    for rows in BATCH_SIZES:
        target = torch.randint(2, (rows,) if kind == "label" else (rows, 10), device=device)
        yield torch.randn(rows, 10, device=device), target if kind == "label" else target.float()


def _torch(loss, batches):
    torch.compiler.reset()
    counters = torch._dynamo.utils.counters["stats"]
    before, compiled = counters["unique_graphs"], torch.compile(lambda x, y: loss(x, y), fullgraph=True)
    with torch.compiler.config.patch(force_disable_caches=True):
        first = _first_call(lambda x, y: compiled(x.requires_grad_(), y).backward(), batches)
    return first, counters["unique_graphs"] - before


def _traced(compile, loss, batches):
    traces = []
    run = compile(lambda x, y: traces.append(None) or loss(x, y))
    return _first_call(run, ([x.cpu().numpy() for x in batch] for batch in batches)), len(traces)


def _first_call(run, batches):
    times = []
    for batch in batches:
        start = time.perf_counter()
        run(*batch)
        times.append(time.perf_counter() - start)
    return times[0]


def compiles(device):
    """The first call at 64x10, and how many programs six batch sizes need."""
    import jax
    import keras
    import optax
    import tensorflow as tf

    import lossmith.keras

    def in_jax(loss, batches):
        return _traced(lambda f: jax.jit(jax.value_and_grad(f)), loss, batches)

    def in_tensorflow(loss, batches):
        def compile(function):
            def with_gradient(x, y):
                with tf.GradientTape() as tape:
                    tape.watch(x)
                    value = function(x, y)
                return tape.gradient(value, x)

            graph = tf.function(with_gradient, reduce_retracing=True, autograph=False)
            return lambda *arrays: graph(*map(tf.constant, arrays))

        return _traced(compile, lambda x, y: loss(y, x), batches)

    for measure in (_torch, in_jax):  # a compiler's own start
        measure(lambda x, y: (x * y).sum(), _batches("binary", device))
    yield ["Work", "Compiler", "Through", "First call, ours / peer's", "Programs, ours / peer's"]
    for name, kind, core, function, in_optax, (host, options) in _MAIN_THREE:
        peer, pair = getattr(optax.losses, in_optax), (lossmith.keras, keras)
        for compiler, through, measure, contestants in [
            ("torch.compile", "drop-in", _torch, [getattr(x, function) for x in (drop_in, F)]),
            ("jax.jit", "core", in_jax, [core, lambda x, y, peer=peer: peer(x, y).mean()]),
            ("tf.function", "drop-in", in_tensorflow, [getattr(x.losses, host)(**options) for x in pair]),
        ]:
            (ours, count), (theirs, their_count) = (measure(f, _batches(kind, device)) for f in contestants)
            yield [name, compiler, through, f"{ours:.2f} s / {theirs:.2f} s", f"{count} / {their_count}"]
