"""Fine-tunes distilgpt2 without its full logits, over uneven micro-batches, and checks its loss and gradients."""

import ctypes
import re
from pathlib import Path

import torch
from transformers import AutoModelForCausalLM, AutoTokenizer

from lossmith import losses

NAME, STEPS, PADDING = "distilbert/distilgpt2", 3, -100
MICRO_BATCHES = [slice(0, 5), slice(5, 6)]


def load_batch():
    """Six rows of unequal length, cut from the licence."""
    text = " ".join((Path(__file__).parents[2] / "LICENSE").read_text().split())
    ids = torch.tensor(AutoTokenizer.from_pretrained(NAME)(text, verbose=False).input_ids[: 6 * 96]).view(
        6, 96
    )
    return ids, ids.where(torch.arange(96) < 96 - 5 * torch.arange(6)[:, None], PADDING)


def fused(model, ids, labels, tokens):
    hidden = model.transformer(ids, use_cache=False).last_hidden_state
    return losses.linear_cross_entropy(
        hidden[:, :-1], model.lm_head.weight, labels[:, 1:], ignore_index=PADDING, normalizer=tokens
    )


def built_in(model, ids, labels, tokens):
    return model(ids, labels=labels, num_items_in_batch=tokens, use_cache=False).loss


def in_float64(model, ids, labels, tokens):
    hidden = model.transformer(ids, use_cache=False).last_hidden_state[:, :-1]
    logits = hidden.double() @ model.lm_head.weight.double().T
    return (
        torch.nn.functional.cross_entropy(logits.flatten(0, 1), labels[:, 1:].flatten(), reduction="sum")
        / tokens
    )


def accumulate(loss_of, model, ids, labels):
    """Each micro-batch divides by the tokens of the whole batch, so that the losses and gradients add up."""
    model.zero_grad(set_to_none=False)
    tokens, total = (labels[:, 1:] != PADDING).sum(), 0.0
    for part in MICRO_BATCHES:
        loss = loss_of(model, ids[part], labels[part], tokens)
        loss.backward()
        total += loss.item()
    return total


def with_peak_mib(work, *arguments):
    """The result, and how far the work raises the resident memory. Only Linux can tell."""
    if not Path("/proc/self/clear_refs").exists():
        return work(*arguments), None

    def read(field):
        return int(re.search(rf"{field}:\s+(\d+)", Path("/proc/self/status").read_text())[1]) // 1024

    ctypes.CDLL(None).malloc_trim(0)
    Path("/proc/self/clear_refs").write_text("5")
    before = read("VmRSS")
    return work(*arguments), read("VmHWM") - before


def main():
    model, batch = AutoModelForCausalLM.from_pretrained(NAME).eval(), load_batch()  # no dropout, to compare
    for weight in model.parameters():
        weight.grad = torch.zeros_like(weight)
        weight.data = weight.data.clone()  # out of the mapped file, so that neither loss pays for reading it
    found = {}
    for loss_of in (in_float64, built_in, fused):
        loss, peak = with_peak_mib(accumulate, loss_of, model, *batch)
        found[loss_of] = loss, peak, [weight.grad.clone() for weight in model.parameters()]
        print(f"{loss_of.__name__}: loss {loss:.6f}, {peak} MiB of extra memory")
    first, peak, gradients = found[fused]
    assert peak is None or peak < found[built_in][1]
    # The model's own loss sums 50,257 terms in float32, which moves its gradients by a few thousandths.
    for other, tolerance in [(in_float64, 1e-3), (built_in, 1e-2)]:
        loss, _, expected = found[other]
        gap = max((a - b).abs().max() / b.abs().max() for a, b in zip(gradients, expected, strict=True))
        print(f"Gradients differ from {other.__name__} by {gap:.0e} of their largest entry.")
        assert gap < tolerance
        assert abs(first - loss) < tolerance / 100

    optimizer = torch.optim.SGD(model.parameters(), 3e-3)
    for _ in range(STEPS - 1):
        optimizer.step()
        print(f"Loss {(loss := accumulate(fused, model, *batch)):.6f}")
    assert loss < first


if __name__ == "__main__":
    main()
