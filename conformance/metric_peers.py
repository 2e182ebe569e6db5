"""Each metric from scikit-learn and SciPy, as peer(target, pred, weight, **options). Weights come in quarters."""

import numpy as np
import scipy.stats
import sklearn.calibration
import sklearn.metrics as sk
from sklearn.metrics.pairwise import paired_cosine_distances


def decided(peer, **fixed):
    """A function of labels, given scores."""

    def of_scores(target, pred, weight, **options):
        chosen = pred.argmax(-1) if pred.ndim > target.ndim else (pred > 0.5).astype(int)
        return peer(target, chosen, sample_weight=weight, **fixed, **options)

    return of_scores


def direct(peer):
    return lambda target, pred, weight, **options: peer(target, pred, sample_weight=weight, **options)


def repeated(peer):
    """A function without weights, given each sample once for each quarter of its weight."""

    def weighted(target, pred, weight, **options):
        times = 1 if weight is None else np.round(4 * weight).astype(int)
        return peer(np.repeat(target, times, axis=0), np.repeat(pred, times, axis=0), **options)

    return weighted


def by_column(binary):
    """A binary peer, over each class against the rest or each label."""

    def averaged(target, pred, weight, average="micro", **options):
        if pred.ndim == 1:
            return binary(target, pred, weight, **options)
        if target.ndim == 1:
            target = np.eye(pred.shape[1], dtype=int)[target]
        if average == "micro":
            spread = None if weight is None else np.repeat(weight, pred.shape[1])
            return binary(target.ravel(), pred.ravel(), spread, **options)
        each = [binary(t, p, weight, **options) for t, p in zip(target.T, pred.T, strict=True)]
        support = np.average(target, axis=0, weights=weight)
        return (
            each if average is None else np.average(each, weights=support if average == "weighted" else None)
        )

    return averaged


def against_the_rest(binary):
    """`by_column` on the decisions, which in a multiclass task are the top scores."""

    def of_scores(target, pred, weight, **options):
        chosen = np.eye(pred.shape[1])[pred.argmax(-1)] if pred.ndim > target.ndim else pred
        return by_column(decided(binary))(target, chosen, weight, **options)

    return of_scores


def specificity(target, chosen, sample_weight):
    return sk.recall_score(1 - target, 1 - chosen, sample_weight=sample_weight)


def kappa(target, chosen, sample_weight, weighting=None):
    return sk.cohen_kappa_score(target, chosen, sample_weight=sample_weight, weights=weighting)


def top_k(target, pred, weight, k, average="micro"):
    """scikit-learn lets the last of tied scores lead, so it gets the classes in reverse."""
    classes = np.arange(pred.shape[1])

    def of(rows):
        own = None if weight is None else weight[rows]
        return sk.top_k_accuracy_score(
            classes[-1] - target[rows], pred[rows, ::-1], k=k, sample_weight=own, labels=classes
        )

    return of(slice(None)) if average == "micro" else np.mean([of(target == c) for c in classes])


def roc_curve(target, pred, weight):
    return sk.roc_curve(target, pred, sample_weight=weight, drop_intermediate=False)


def each_curve(binary):
    return lambda target, pred, weight: by_column(binary)(target, pred, weight, average=None)


def _best(goal, held, level):
    return goal[held >= level - 1e-12].max(initial=0)


def _precision_and_recall(target, pred, weight):
    return [x[:-1] for x in sk.precision_recall_curve(target, pred, sample_weight=weight)[:2]]


def _sensitivity_and_specificity(target, pred, weight):
    fpr, tpr, _ = roc_curve(target, pred, weight)
    return [tpr, 1 - fpr]


def precision_at_recall(*data, recall):
    return _best(*_precision_and_recall(*data), recall)


def recall_at_precision(*data, precision):
    return _best(*_precision_and_recall(*data)[::-1], precision)


def sensitivity_at_specificity(*data, specificity):
    return _best(*_sensitivity_and_specificity(*data), specificity)


def specificity_at_sensitivity(*data, sensitivity):
    return _best(*_sensitivity_and_specificity(*data)[::-1], sensitivity)


def best_f1(target, pred, weight):
    precision, recall, scores = sk.precision_recall_curve(target, pred, sample_weight=weight)
    f1 = (2 * precision * recall / np.maximum(precision + recall, 1e-300))[:-1]
    best = np.flatnonzero(f1 >= f1.max() - 1e-12)[-1]
    below = (scores[best] + scores[best - 1]) / 2 if best else scores[0] * (1 - 2.0**-22)
    return below, f1[best]


def calibration_curve(target, pred, bins=15):
    """scikit-learn's, with the empty bins put back."""
    if pred.ndim > target.ndim:
        target, pred = pred.argmax(-1) == target, pred.max(-1)
    frequency, confidence = sklearn.calibration.calibration_curve(
        target.ravel(), pred.ravel(), n_bins=bins, strategy="uniform"
    )
    count = np.bincount(np.searchsorted(np.linspace(0, 1, bins + 1)[1:-1], pred.ravel()), minlength=bins)
    points = np.full((2, bins), np.nan)
    points[:, count > 0] = confidence, frequency
    return *points, count


def weighted_calibration_curve(target, pred, weight, **options):
    confidence, frequency, count = repeated(calibration_curve)(target, pred, weight, **options)
    return confidence, frequency, count if weight is None else count / 4


def calibration_error(target, pred, norm="l1", **options):
    confidence, frequency, count = calibration_curve(target, pred, **options)
    gaps, power = abs(confidence - frequency)[count > 0], 1 + (norm == "l2")
    return gaps.max() if norm == "max" else np.average(gaps**power, weights=count[count > 0]) ** (1 / power)


def perplexity(target, pred, weight, from_logits):
    probs = scipy.special.softmax(pred, axis=-1) if from_logits else pred
    return np.exp(sk.log_loss(target, probs, sample_weight=weight))


def by_output(peer):
    def averaged(target, pred, weight, average="macro"):
        multioutput = {"macro": "uniform_average", "weighted": "variance_weighted", None: "raw_values"}[
            average
        ]
        return peer(target, pred, sample_weight=weight, multioutput=multioutput)

    return averaged


def correlation(of_vectors):
    def averaged(target, pred, average="macro"):
        each = [of_vectors(t, p) for t, p in zip(np.atleast_2d(target.T), np.atleast_2d(pred.T), strict=True)]
        return each if average is None else np.mean(each)

    return repeated(averaged)


pearson = correlation(lambda t, p: scipy.stats.pearsonr(t, p).statistic)
spearman = correlation(lambda t, p: scipy.stats.spearmanr(t, p).statistic)
concordance = correlation(
    lambda t, p: (
        2
        * scipy.stats.pearsonr(t, p).statistic
        * t.std()
        * p.std()
        / (t.var() + p.var() + (t - p).mean() ** 2)
    )
)


def rmse(target, pred, weight):
    return sk.mean_squared_error(target, pred, sample_weight=weight) ** 0.5


def cosine_similarity(target, pred, weight):
    return np.average(1 - paired_cosine_distances(target, pred), weights=weight)
