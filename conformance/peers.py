"""Each core loss from torch alone: its own loss where it has one, and else the textbook formula, unoptimised.

All take (pred, target, reduction, **options), with the classes last.
"""

import math

import torch
import torch.nn.functional as F


def _reduced(values, reduction):
    return values if reduction == "none" else getattr(values, reduction)()


def log_cosh(pred, target, reduction):
    return _reduced((pred - target).cosh().log(), reduction)


def rmse(pred, target, reduction):
    return F.mse_loss(pred, target, reduction=reduction).sqrt()


def cosine(pred, target, reduction):
    return _reduced(1 - F.cosine_similarity(pred, target, dim=-1), reduction)


def sigmoid(logits, target, reduction, pos_weight=None, label_smoothing=0):
    target = torch.lerp(target, target.new_tensor(0.5), label_smoothing) if label_smoothing else target
    return F.binary_cross_entropy_with_logits(logits, target, reduction=reduction, pos_weight=pos_weight)


def binary(probs, target, reduction, **options):
    if options:
        return sigmoid(probs.logit(), target, reduction, **options)
    return F.binary_cross_entropy(probs, target, reduction=reduction)


def softmax(logits, target, reduction, class_weight=None, label_smoothing=0.0):
    samples, classes = logits.shape[:-1], logits.shape[-1]
    target = target.reshape(-1, classes) if target.is_floating_point() else target.reshape(-1)
    loss = F.cross_entropy(
        logits.reshape(-1, classes),
        target,
        class_weight,
        reduction=reduction,
        label_smoothing=label_smoothing,
    )
    if reduction == "mean" and class_weight is not None and target.ndim == 2:
        return loss / (target @ class_weight).mean()  # here torch divides by the count
    return loss.reshape(samples) if reduction == "none" else loss


def categorical(probs, target, reduction, class_weight=None, label_smoothing=0.0):
    logs, classes = probs.log(), probs.shape[-1]
    if not (target.is_floating_point() or label_smoothing) and probs.ndim == 2:
        return F.nll_loss(logs, target, class_weight, reduction=reduction)
    truth = target if target.is_floating_point() else F.one_hot(target, classes).to(probs.dtype)
    weight = 1 if class_weight is None else class_weight
    smoothed = truth * (1 - label_smoothing) + label_smoothing / classes if label_smoothing else truth
    values = -(weight * smoothed * logs).sum(-1)
    if reduction == "mean" and class_weight is not None:
        return values.sum() / (weight * truth).sum()
    return _reduced(values, reduction)


def multiclass_hinge(scores, target, reduction, margin=1.0, rivals="sum"):
    labels, classes = target.argmax(-1) if target.is_floating_point() else target, scores.shape[-1]
    if rivals == "max":
        rival = scores.scatter(-1, labels[..., None], -torch.inf).amax(-1)
        true = scores.gather(-1, labels[..., None])[..., 0]
        return F.margin_ranking_loss(true, rival, torch.ones_like(true), margin, reduction=reduction)
    flat = F.multi_margin_loss(
        scores.reshape(-1, classes), labels.reshape(-1), 1, margin, reduction=reduction
    )
    return classes * (flat.reshape(labels.shape) if reduction == "none" else flat)


def textbook(formula):
    def peer(pred, target, reduction, **options):
        return _reduced(formula(pred, target, **options), reduction)

    return peer


def _rows(target, like):
    return target if target.is_floating_point() else F.one_hot(target, like.shape[-1]).to(like.dtype)


def _signs(target):
    return torch.where(target > 0, 1.0, -1.0).to(target.dtype)


mape = textbook(lambda pred, target: ((pred - target) / target).abs())
msle = textbook(lambda pred, target: (pred.log1p() - target.log1p()).square())
quantile = textbook(lambda pred, target, q: torch.maximum(q * (target - pred), (q - 1) * (target - pred)))
squared_hinge = textbook(lambda scores, target: (1 - _signs(target) * scores).relu().square())
ranking_softmax = textbook(lambda scores, relevance: -(relevance * scores.log_softmax(-1)).sum(-1))


def hinge(scores, target, reduction, margin):
    return F.margin_ranking_loss(
        scores, torch.zeros_like(scores), _signs(target), margin, reduction=reduction
    )


def margin_ranking(scores, other, target, reduction, margin):
    return F.margin_ranking_loss(scores, other, _signs(target), margin, reduction=reduction)


def hinge_embedding(distances, target, reduction, margin):
    return F.hinge_embedding_loss(distances, _signs(target), margin, reduction=reduction)


def cosine_embedding(a, b, alike, reduction, margin):
    flat = [x.reshape(-1, x.shape[-1]) for x in (a, b)]
    loss = F.cosine_embedding_loss(*flat, 2 * alike.reshape(-1).long() - 1, margin, reduction=reduction)
    return loss.reshape(alike.shape) if reduction == "none" else loss


def multilabel_hinge(scores, target, reduction):
    classes = scores.shape[-1]
    true, order = target.reshape(-1, classes).sort(descending=True)
    loss = F.multilabel_margin_loss(
        scores.reshape(-1, classes), order.where(true > 0, -1), reduction=reduction
    )
    return classes * (loss.reshape(scores.shape[:-1]) if reduction == "none" else loss)


def triplet(anchor, positive, negative, reduction, **options):
    return F.triplet_margin_loss(anchor, positive, negative, eps=0, reduction=reduction, **options)


def poisson(pred, target, reduction, log_input=True, full=False):
    if full:
        rate = pred.exp() if log_input else pred
        return _reduced(-torch.distributions.Poisson(rate).log_prob(target), reduction)
    return F.poisson_nll_loss(pred, target, log_input, eps=0, reduction=reduction)


def gaussian(mean, target, reduction, variance, full):
    return F.gaussian_nll_loss(mean, target, variance, full, eps=0, reduction=reduction)


@textbook
def kl(log_probs, target, log_target=False):
    return F.kl_div(log_probs, _rows(target, log_probs), reduction="none", log_target=log_target).sum(-1)


@textbook
def jensen_shannon(log_probs, target):
    mixture = ((log_probs.exp() + target) / 2).log()
    return (kl(mixture, log_probs, "none", log_target=True) + kl(mixture, target, "none")) / 2


@textbook
def sigmoid_focal(logits, target, gamma=2.0, alpha=None):
    right = target * logits.sigmoid() + (1 - target) * (-logits).sigmoid()
    loss = (1 - right) ** gamma * sigmoid(logits, target, "none")
    return loss if alpha is None else loss * (alpha * target + (1 - alpha) * (1 - target))


def _expected(cost):
    """The target's expectation of a cost of the softmax, with the weights and the mean of cross-entropy."""

    def peer(logits, target, reduction, class_weight=None, label_smoothing=0.0, **options):
        truth, weight = _rows(target, logits), 1 if class_weight is None else class_weight
        smoothed = truth * (1 - label_smoothing) + label_smoothing / logits.shape[-1]
        values = (weight * smoothed * cost(logits.softmax(-1), **options)).sum(-1)
        if reduction == "mean" and class_weight is not None:
            return values.sum() / (weight * truth).sum()
        return _reduced(values, reduction)

    return peer


softmax_focal = _expected(lambda p, gamma=2.0: -((1 - p) ** gamma) * p.log())
generalized = _expected(lambda p, q=0.7: (1 - p**q) / q)
poly = _expected(lambda p, epsilon=2.0: epsilon * (1 - p) - p.log())


@textbook
def sparsemax(logits, target):
    """As Martins and Astudillo (2016) define it."""
    ordered, sizes = (
        logits.sort(descending=True).values,
        torch.arange(1, logits.shape[-1] + 1, device=logits.device),
    )
    size = (1 + sizes * ordered > ordered.cumsum(-1)).sum(-1, keepdim=True)
    threshold, truth = (ordered.cumsum(-1).gather(-1, size - 1) - 1) / size, _rows(target, logits)
    return (((logits > threshold) * (logits**2 - threshold**2) + truth**2) / 2 - truth * logits).sum(-1)


def binary_sparsemax(scores, target, reduction):
    return sparsemax(torch.stack([torch.zeros_like(scores), scores], -1), (target > 0).long(), reduction)


def linear(hidden, kernel, target, reduction, bias=None, **options):
    return softmax(F.linear(hidden, kernel, bias), target, reduction, **options)


@textbook
def ctc(logits, target):
    logs, labels = (
        logits.reshape(-1, *logits.shape[-2:]).log_softmax(-1),
        target.reshape(-1, target.shape[-1]),
    )
    frames = [logs.shape[1]] * len(logs)
    loss = F.ctc_loss(logs.transpose(0, 1), labels, frames, (labels > 0).sum(-1).tolist(), reduction="none")
    return loss.reshape(target.shape[:-1])


@textbook
def tversky(probs, target, alpha=0.5, beta=0.5, smooth=0.0, axis=None, class_weight=None):
    truth, pixels = _rows(target, probs), tuple(range(1, probs.ndim - (axis is not None)))
    hit, extra, missed = (
        (a * b).sum(pixels) for a, b in [(probs, truth), (probs, 1 - truth), (1 - probs, truth)]
    )
    loss = 1 - (hit + smooth) / (hit + alpha * extra + beta * missed + smooth)
    if class_weight is not None:
        return (class_weight * loss).sum(-1) / class_weight.sum(-1)
    return loss if axis is None else loss.mean(-1)


def generalized_dice(probs, target, reduction):
    volumes = _rows(target, probs).sum(tuple(range(1, probs.ndim - 1)))
    rarest = volumes.where(volumes > 0, math.inf).amin(-1, keepdim=True)
    return tversky(probs, target, reduction, axis=-1, class_weight=volumes.maximum(rarest) ** -2)


def _cosines(a, b):
    return F.normalize(a, dim=-1) @ F.normalize(b, dim=-1).mT


def pairs(labels, present=None):
    """Which pairs of different samples share a label, and which do not."""
    same = labels[..., None] == labels[..., None, :]
    both = torch.ones_like(same) if present is None else present[..., None] & present[..., None, :]
    return both & same & ~torch.eye(labels.shape[-1], dtype=torch.bool, device=labels.device), both & ~same


def info_nce(queries, keys, reduction, temperature, present=None):
    exps = (_cosines(queries, keys) / temperature).exp()
    own = exps.diagonal(0, -2, -1)
    rivals = exps * (1 - torch.eye(own.shape[-1], device=own.device))
    total = own + (rivals if present is None else rivals * present[..., None, :]).sum(-1)
    return _reduced((total / own).log(), reduction)


def _over(values, count, reduction):
    return values.sum() / count.sum().clamp(min=1) if reduction == "mean" else _reduced(values, reduction)


def ntxent(embeddings, labels, reduction, temperature, present=None):
    exps, (alike, unlike) = (_cosines(embeddings, embeddings) / temperature).exp(), pairs(labels, present)
    return _over((alike * ((unlike * exps).sum(-1, keepdim=True) / exps).log1p()).sum(-1), alike, reduction)


def circle(embeddings, labels, reduction, gamma, margin, present=None):
    s, (alike, unlike) = _cosines(embeddings, embeddings), pairs(labels, present)
    pull = (alike * (-gamma * (1 + margin - s).relu() * (s - (1 - margin))).exp()).sum(-1)
    push = (unlike * (gamma * (s + margin).relu() * (s - margin)).exp()).sum(-1)
    return _over((pull * push).log1p(), alike.any(-1) & unlike.any(-1), reduction)


def box_loss(name, pred, target, reduction, box_format):
    """After Rezatofighi et al. (2019) and Zheng et al. (2020), on centres and sizes."""
    assert box_format == "cxcywh"
    centres, sizes = torch.stack([pred, target]).split(2, -1)
    lows, highs = centres - sizes / 2, centres + sizes / 2
    shared, hull = (highs.amin(0) - lows.amax(0)).relu().prod(-1), highs.amax(0) - lows.amin(0)
    union = sizes.prod(-1).sum(0) - shared
    loss = shortfall = 1 - shared / union
    if name == "giou":
        loss = loss + 1 - union / hull.prod(-1)
    if name in ("diou", "ciou"):
        loss = loss + (centres[0] - centres[1]).square().sum(-1) / hull.square().sum(-1)
    if name == "ciou":
        angles = (sizes[..., 0] / sizes[..., 1]).atan()
        v = (2 / math.pi * (angles[0] - angles[1])) ** 2
        loss = loss + v * (v / (shortfall + v)).detach()
    return _reduced(loss, reduction)
