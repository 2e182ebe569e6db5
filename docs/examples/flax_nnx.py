"""A Flax NNX model under nnx.jit, with a penalty on its parameters and a metric's state passed through."""

import optax
import sklearn.metrics
from flax import nnx
from sklearn.datasets import load_digits

from lossmith import losses, metrics, penalties

F1 = metrics.F1(num_classes=10, average="macro")


@nnx.jit
def train(model, optimizer, images, labels):
    def objective(model):
        loss = losses.softmax_cross_entropy(model(images), labels)
        return loss + 1e-4 * penalties.l2(nnx.state(model, nnx.Param))

    optimizer.update(model, nnx.grad(objective)(model))


@nnx.jit
def evaluate(model, state, images, labels):
    return F1.update(state, model(images), labels)


def main():
    images, labels = load_digits(return_X_y=True)
    images = (images / 16).astype("float32")
    model = nnx.Linear(64, 10, rngs=nnx.Rngs(0))
    optimizer = nnx.Optimizer(model, optax.adam(0.03), wrt=nnx.Param)
    for _ in range(60):
        train(model, optimizer, images[:1000], labels[:1000])

    state = F1.init()
    for part in (slice(1000, 1500), slice(1500, None)):
        state = evaluate(model, state, images[part], labels[part])
    score, chosen = F1.compute(state), model(images[1000:]).argmax(1)
    print(f"F1 {score:.4f}")
    assert score > 0.85
    assert abs(score - sklearn.metrics.f1_score(labels[1000:], chosen, average="macro")) < 1e-6


if __name__ == "__main__":
    main()
