"""The same training as a jitted JAX loop. It accumulates totals, and divides once at the end."""

import digits
import jax
import jax.numpy as jnp

from lossmith import losses, penalties


def model(weights, x):
    return jnp.tanh(x @ weights[0] + weights[1]) @ weights[2] + weights[3]


def penalty(weights):
    return digits.L2 * penalties.l2(weights[::2])  # the kernels


def train(parts):
    data, class_weight = digits.load()
    batches = [digits.Data(*(jnp.asarray(x[part]) for x in data)) for part in parts]

    def totals(weights, batch):
        logits = model(weights, batch.images)
        return losses.softmax_cross_entropy(
            logits, batch.labels, mask=batch.mask, class_weight=class_weight, reduction="totals"
        )

    @jax.jit
    def step(weights, batches):
        each = [jax.grad(totals, has_aux=True)(weights, batch) for batch in batches]
        gradient, whole = jax.tree.map(lambda *terms: sum(terms), *each)
        return [
            w - digits.LEARNING_RATE * (g / whole + p)
            for w, g, p in zip(weights, gradient, jax.grad(penalty)(weights), strict=True)
        ]

    @jax.jit
    def evaluate(weights, batches):
        state = digits.SCORES.init(like=weights[0])
        for batch in batches:
            state = digits.SCORES.update(state, model(weights, batch.images), batch.labels, mask=batch.mask)
        total, whole = map(sum, zip(*(totals(weights, batch) for batch in batches), strict=True))
        return {"data_loss": total / whole, "penalty": penalty(weights)}, digits.SCORES.compute(state)

    weights = [jnp.asarray(w) for w in digits.initial_weights()]
    for _ in range(digits.STEPS):
        weights = step(weights, batches)
    costs, scores = evaluate(weights, batches)
    return digits.report(f"JAX, {len(parts)} batch(es)", **costs, **scores)


if __name__ == "__main__":
    train(digits.ONE_BATCH)
    train(digits.MICRO_BATCHES)
