"""Calls of other libraries beside ours, as the docs print them and a test runs them."""

from typing import NamedTuple


class Library(NamedTuple):
    advice: str
    rows: list[tuple[str, str]]


_MACRO = 'num_classes=4, average="macro"'

MIGRATIONS = {
    "torchmetrics": Library(
        "The functions are those of `torchmetrics.functional`. A class becomes `WrappedMetric(metrics.F1(...))`.\n"
        "There is no `task=`: `num_classes` or `num_labels` says it. Logits are never guessed from values, so pass\n"
        "`from_logits=True`. A `MetricCollection` becomes one wrapped `metrics.Collection`.",
        [
            ('accuracy(p, y, "binary")', "metrics.accuracy(p, y)"),
            ('accuracy(p.logit(), y, "binary")', "metrics.accuracy(p.logit(), y, from_logits=True)"),
            (
                'accuracy(logits, labels, "multiclass", num_classes=4)',
                "metrics.accuracy(logits, labels, num_classes=4)",
            ),
            (
                "classification.multiclass_accuracy(logits, labels, 4)",
                "metrics.balanced_accuracy(logits, labels, num_classes=4)",
            ),
            (
                'accuracy(logits, labels, "multiclass", num_classes=4, top_k=2)',
                "metrics.top_k_accuracy(logits, labels, k=2)",
            ),
            ('precision(p, y, "binary")', "metrics.precision(p, y)"),
            ('recall(p, y, "binary", threshold=0.3)', "metrics.recall(p, y, threshold=0.3)"),
            (f'f1_score(logits, labels, "multiclass", {_MACRO})', f"metrics.f1(logits, labels, {_MACRO})"),
            (
                'jaccard_index(logits, labels, "multiclass", num_classes=4)',
                "metrics.mean_iou(logits, labels, num_classes=4)",
            ),
            ('matthews_corrcoef(p, y, "binary")', "metrics.mcc(p, y)"),
            ('cohen_kappa(p, y, "binary")', "metrics.cohen_kappa(p, y)"),
            ('confusion_matrix(p, y, "binary")', "metrics.confusion_matrix(p, y)"),
            ('auroc(p, y, "binary")', "metrics.roc_auc(p, y)"),
            (
                'auroc(logits, labels, "multiclass", num_classes=4)',
                "metrics.roc_auc(logits, labels, num_classes=4, from_logits=True)",
            ),
            ('average_precision(p, y, "binary")', "metrics.average_precision(p, y)"),
            ('calibration_error(p, y, "binary")', "metrics.calibration_error(p, y)"),
            ("mean_squared_error(a, b, squared=False)", "metrics.rmse(a, b)"),
            ("r2_score(a, b)", "metrics.r2(a, b)"),
            ("pearson_corrcoef(a, b)", "metrics.pearson(a, b)"),
            ("spearman_corrcoef(a, b)", "metrics.spearman(a, b)"),
            ("text.perplexity(logits[None], labels[None])", "metrics.perplexity(logits, labels)"),
        ],
    ),
    "optax": Library(
        "The functions are those of `optax.losses`, which leave their losses unreduced. Drop the `.mean()`, or pass\n"
        '`reduction="none"`. To leave out padding, pass `mask=`.',
        [
            ("squared_error(a, b).mean()", "losses.mse(a, b)"),
            ("l2_loss(a, b).mean()", "losses.mse(a, b) / 2"),
            ("huber_loss(a, b, delta=0.5)", 'losses.huber(a, b, delta=0.5, reduction="none")'),
            ("log_cosh(a, b).mean()", "losses.log_cosh(a, b)"),
            ("cosine_distance(logits, probs).mean()", "losses.cosine_distance(logits, probs)"),
            (
                "softmax_cross_entropy_with_integer_labels(logits, labels).mean()",
                "losses.softmax_cross_entropy(logits, labels)",
            ),
            (
                "softmax_cross_entropy(logits, smooth_labels(probs, 0.1)).mean()",
                "losses.softmax_cross_entropy(logits, probs, label_smoothing=0.1)",
            ),
            ("sigmoid_binary_cross_entropy(a, y).mean()", "losses.sigmoid_cross_entropy(a, y)"),
            ("sigmoid_focal_loss(a, y, alpha=0.25).mean()", "losses.sigmoid_focal(a, y, alpha=0.25)"),
            ("poly_loss_cross_entropy(logits, probs).mean()", "losses.poly_cross_entropy(logits, probs)"),
            ("kl_divergence(log_probs, probs[::-1]).mean()", "losses.kl_divergence(log_probs, probs[::-1])"),
            ("hinge_loss(a, 2 * y - 1).mean()", "losses.hinge(a, y)"),
            ("perceptron_loss(a, 2 * y - 1).mean()", "losses.hinge(a, y, margin=0)"),
            ("multiclass_sparsemax_loss(logits, labels).mean()", "losses.sparsemax(logits, labels)"),
            ("ntxent(logits, labels)", "losses.ntxent(logits, labels)"),
            ("ranking_softmax_loss(logits, probs)", "losses.ranking_softmax(logits, probs)"),
        ],
    ),
    "scikit-learn": Library(
        "The functions are those of `sklearn.metrics`. **The two arguments change places.** `sample_weight=` becomes\n"
        "`weight=`, and numbered classes need `num_classes=`.",
        [
            ("accuracy_score(labels, chosen)", "metrics.accuracy(chosen, labels, num_classes=4)"),
            ("balanced_accuracy_score(y, p > 0.5)", "metrics.balanced_accuracy(p, y)"),
            ("precision_score(y, p > 0.5, sample_weight=b)", "metrics.precision(p, y, weight=b)"),
            ('f1_score(labels, chosen, average="macro")', f"metrics.f1(chosen, labels, {_MACRO})"),
            ("fbeta_score(y, p > 0.5, beta=2)", "metrics.fbeta(p, y, beta=2)"),
            ("jaccard_score(y, p > 0.5)", "metrics.jaccard(p, y)"),
            ("matthews_corrcoef(labels, chosen)", "metrics.mcc(chosen, labels, num_classes=4)"),
            (
                'cohen_kappa_score(labels, chosen, weights="linear")',
                'metrics.cohen_kappa(chosen, labels, num_classes=4, weighting="linear")',
            ),
            ("confusion_matrix(labels, chosen)", "metrics.confusion_matrix(chosen, labels, num_classes=4)"),
            ("top_k_accuracy_score(labels, logits)", "metrics.top_k_accuracy(logits, labels, k=2)"),
            (
                'roc_auc_score(labels, probs, multi_class="ovr")',
                "metrics.roc_auc(probs, labels, num_classes=4)",
            ),
            ("average_precision_score(y, p)", "metrics.average_precision(p, y)"),
            ("roc_curve(y, p, drop_intermediate=False)", "metrics.roc_curve(p, y)"),
            ("log_loss(y, p)", "metrics.log_loss(p, y)"),
            ("brier_score_loss(y, p)", "metrics.brier_score(p, y)"),
            ("root_mean_squared_error(b, a)", "metrics.rmse(a, b)"),
            ("mean_absolute_percentage_error(b, a)", "metrics.mape(a, b)"),
            ("r2_score(b, a)", "metrics.r2(a, b)"),
            ("explained_variance_score(b, a)", "metrics.explained_variance(a, b)"),
            ("mean_pinball_loss(b, a, alpha=0.9)", "losses.quantile(a, b, q=0.9)"),
            ("hinge_loss(y, a)", "losses.hinge(a, y)"),
        ],
    ),
}
