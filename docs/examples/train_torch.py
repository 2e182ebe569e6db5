"""A PyTorch loop with class weights, a padding mask, an L2 penalty and uneven gradient accumulation."""

import digits
import torch

from lossmith import losses, metrics, penalties


def train(parts):
    data, class_weight = digits.load()
    images, labels, mask = map(torch.from_numpy, data)
    weights = [torch.nn.Parameter(torch.from_numpy(w)) for w in digits.initial_weights()]
    optimizer = torch.optim.SGD(weights, digits.LEARNING_RATE)

    def model(x):
        return torch.tanh(x @ weights[0] + weights[1]) @ weights[2] + weights[3]

    # Each micro-batch divides by the weight of the whole batch, so their losses and gradients add up.
    whole = class_weight[data.labels[data.mask]].sum()

    def data_loss(logits, part):
        return losses.softmax_cross_entropy(
            logits, labels[part], mask=mask[part], class_weight=class_weight, normalizer=whole
        )

    def penalty():
        return digits.L2 * penalties.l2(weights[::2])  # the kernels

    for _ in range(digits.STEPS):
        optimizer.zero_grad()
        for part in parts:
            data_loss(model(images[part]), part).backward()
        penalty().backward()
        optimizer.step()

    tracker, loss = metrics.Tracker(digits.SCORES), 0
    with torch.no_grad():
        for part in parts:
            logits = model(images[part])
            loss += data_loss(logits, part)
            tracker.update(logits, labels[part], mask=mask[part])
        title = f"PyTorch, {len(parts)} batch(es)"
        return digits.report(title, data_loss=loss, penalty=penalty(), **tracker.compute())


if __name__ == "__main__":
    train(digits.ONE_BATCH)
    train(digits.MICRO_BATCHES)
