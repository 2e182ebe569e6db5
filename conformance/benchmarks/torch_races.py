"""Forward and backward against torch.nn."""

from functools import partial

import torch
import torch.nn.functional as F

import lossmith.torch.functional as drop_in
from conformance.benchmarks.measure import Race
from lossmith import losses


def step(loss, pred):
    def run():
        leaf = pred.detach().requires_grad_()
        value = loss(leaf)
        value.backward()
        return value, leaf.grad

    return run


def _race(name, pred, core, host, wrap=lambda loss: loss):
    """`host(functional, pred)` is written once, and runs on torch's functional module and on ours."""
    ours = {"core": step(wrap(core), pred)} if core else {}
    ours["drop-in"] = step(wrap(lambda x: host(drop_in, x)), pred)
    tolerance = 1e-4 if pred.dtype == torch.float32 else 3e-2
    return Race(name, ours, {"torch.nn": step(wrap(lambda x: host(F, x)), pred)}, tolerance)


def _cross_entropy(shape, device, dtype, wrap, options):
    rows, classes = shape
    size = f"{rows}x{classes}" + ("" if dtype == torch.float32 else ", bfloat16")
    race = partial(_race, pred=torch.randn(shape, device=device, dtype=dtype), wrap=wrap)
    labels = torch.randint(classes, (rows,), device=device)
    core = losses.softmax_cross_entropy
    yield race(
        f"softmax CE, {size}", core=lambda x: core(x, labels), host=lambda f, x: f.cross_entropy(x, labels)
    )
    if not options:
        return
    mask, weight = (
        torch.rand(rows, device=device) > 0.2,
        torch.rand(classes, device=device, dtype=dtype) + 0.5,
    )
    padded = labels.where(mask, -100)
    yield race(
        f"softmax CE, {size}, mask",
        core=lambda x: core(x, labels, mask=mask),
        host=lambda f, x: (f.cross_entropy(x, labels, reduction="none") * mask).sum() / mask.sum(),
    )
    yield race(
        f"softmax CE, {size}, ignore_index, class weights",
        core=lambda x: core(x, padded, ignore_index=-100, class_weight=weight),
        host=lambda f, x: f.cross_entropy(x, padded, weight),
    )
    yield race(
        f"softmax CE, {size}, the same with smoothing",
        core=lambda x: core(x, padded, ignore_index=-100, class_weight=weight, label_smoothing=0.1),
        host=lambda f, x: f.cross_entropy(x, padded, weight, label_smoothing=0.1),
    )


def _elementwise(shape, device, dtype, wrap, options):
    size = f"{shape[0]}x{shape[1]}" + ("" if dtype == torch.float32 else ", bfloat16")
    race = partial(_race, pred=torch.randn(shape, device=device, dtype=dtype), wrap=wrap)
    target = (torch.rand(shape, device=device) > 0.5).to(dtype)
    sigmoid = losses.sigmoid_cross_entropy
    yield race(
        f"sigmoid CE, {size}",
        core=lambda x: sigmoid(x, target),
        host=lambda f, x: f.binary_cross_entropy_with_logits(x, target),
    )
    yield race(f"MSE, {size}", core=lambda x: losses.mse(x, target), host=lambda f, x: f.mse_loss(x, target))
    if not options:
        return
    # torch has no masks. It gets this one as float weights, prepared outside the timing.
    mask, positive = (
        torch.rand(shape, device=device) > 0.2,
        torch.rand(shape[1], device=device, dtype=dtype) + 0.5,
    )
    weight, kept, padded = mask.to(dtype), mask.sum(), target.where(mask, -100)

    def masked_sigmoid(f, x, pos_weight=None):
        return (
            f.binary_cross_entropy_with_logits(x, target, weight, reduction="sum", pos_weight=pos_weight)
            / kept
        )

    yield race(f"sigmoid CE, {size}, mask", core=lambda x: sigmoid(x, target, mask=mask), host=masked_sigmoid)
    yield race(
        f"sigmoid CE, {size}, ignore_index, pos_weight",
        core=lambda x: sigmoid(x, padded, ignore_index=-100, pos_weight=positive),
        host=partial(masked_sigmoid, pos_weight=positive),
    )
    yield race(
        f"MSE, {size}, mask",
        core=lambda x: losses.mse(x, target, mask=mask),
        host=lambda f, x: f.mse_loss(x, target, weight=weight),
    )


def _main_three(shape, device, dtype=torch.float32, wrap=lambda loss: loss, options=False):
    torch.manual_seed(0)
    yield from _cross_entropy(shape, device, dtype, wrap, options)
    yield from _elementwise(shape, device, dtype, wrap, options)


def large(device):
    yield from _main_three((4096, 4096), device, options=True)
    yield from _cross_entropy((2048, 32000), device, torch.float32, lambda loss: loss, options=False)
    if device == "cuda":
        for dtype in (torch.float32, torch.bfloat16):
            yield from _main_three((2048, 32768), device, dtype)


def layouts(device):
    """Large inputs of other shapes, strides and dtypes."""
    yield from _main_three((1_700_003, 10), device)
    yield from _main_three((1031, 32003), device, torch.bfloat16)
    yield from _cross_entropy((8_400_001, 2), device, torch.float32, lambda loss: loss, options=False)
    yield from _cross_entropy((67, 250_000), device, torch.float32, lambda loss: loss, options=False)
    logits, labels = torch.randn(4099, 4093, device=device), torch.randint(4093, (4099,), device=device)
    soft, padded = torch.randn_like(logits).softmax(1), labels.where(labels % 10 == 0, -100)
    for note, pred, target, options in [
        ("transposed", logits.T.contiguous().T, labels, {}),
        ("soft targets", logits, soft, {}),
        ("smoothed", logits, labels, {"label_smoothing": 0.1}),
        ("90% ignored", logits, padded, {"ignore_index": -100}),
    ]:
        yield _race(
            f"softmax CE, 4099x4093, {note}",
            pred,
            partial(losses.softmax_cross_entropy, target=target, **options),
            lambda f, x, target=target, options=options: f.cross_entropy(x, target, **options),
        )
    tokens = torch.randint(50257, (3, 128), device=device)
    yield _race(
        "softmax CE, 3x129x50257, shifted by a token",
        torch.randn(3, 129, 50257, device=device),
        lambda x: losses.softmax_cross_entropy(x[:, :-1], tokens),
        lambda f, x: f.cross_entropy(x[:, :-1].flatten(0, 1), tokens.flatten()),
    )
    pixels = torch.randint(21, (4, 513, 513), device=device)
    yield _race(
        "softmax CE, 4x21x513x513, classes on axis 1",
        torch.randn(4, 21, 513, 513, device=device),
        lambda x: losses.softmax_cross_entropy(x, pixels, axis=1),
        lambda f, x: f.cross_entropy(x, pixels),
    )


def small(device):
    yield from _main_three((64, 10), device)


def medium(device):
    yield from _main_three((1024, 1024), device)


def ctc(device):
    for frames, samples, classes, length in [(50, 4, 20, 10), (1000, 16, 32, 100), (200, 16, 5000, 40)]:
        yield _ctc_race(frames, samples, classes, length, device)


def _ctc_race(frames, samples, classes, length, device):
    labels = torch.randint(1, classes, (samples, length), device=device)
    lengths = [torch.full((samples,), n, device=device) for n in (frames, length)]
    return _race(
        f"CTC, {samples}x{frames} frames, {classes} classes",
        torch.randn(samples, frames, classes, device=device),
        lambda x: losses.ctc(x, labels, reduction="sum"),
        lambda f, x: f.ctc_loss(x.log_softmax(-1).transpose(0, 1), labels, *lengths, reduction="sum"),
    )


def linear(device):
    """The first row is the target's. The others are shapes and options that nothing was tuned to."""
    yield _linear_race(4096, 256, 32000, device)
    yield _linear_race(1531, 768, 50257, device, ", 40% ignored, smoothed", ignored=0.4, label_smoothing=0.1)
    yield _linear_race(20011, 64, 1009, device)
    yield _linear_race(64, 32, 10, device)


def _linear_race(rows, features, classes, device, note="", ignored=0.0, **options):
    torch.manual_seed(0)
    layer = (
        torch.randn(rows, features, device=device),
        torch.randn(classes, features, device=device) / features**0.5,
    )
    labels = torch.randint(classes, (rows,), device=device)
    labels[torch.rand(rows, device=device) < ignored] = -100

    def layer_step(loss, **more):
        def run():
            hidden, kernel = (x.detach().requires_grad_() for x in layer)
            value = loss(hidden, kernel, labels, **options, **more)
            value.backward()
            return value, hidden.grad, kernel.grad

        return run

    return Race(
        f"linear CE, {rows}x{features} into {classes}{note}",
        {
            "core": layer_step(losses.linear_cross_entropy, ignore_index=-100),
            "drop-in": layer_step(drop_in.linear_cross_entropy),
        },
        {"unfused torch": layer_step(lambda h, k, y, **o: F.cross_entropy(F.linear(h, k), y, **o))},
    )


def compiled(device):
    def wrap(loss):
        return torch.compile(loss, fullgraph=True, dynamic=False)

    for shape in [(64, 10), (1024, 1024), (4096, 4096)]:
        for race in _main_three(shape, device, wrap=wrap):
            torch.compiler.reset()  # the races share code objects, and would hit the recompile limit
            yield race
