"""One row for each form of each metric, and data for them. It drives the tests and docs/support.md."""

import functools
import pickle
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import sklearn.metrics as sk
from sklearn import datasets, linear_model, preprocessing

from conformance import metric_peers as peers
from conformance.frameworks import assert_close
from lossmith import metrics

COLUMNS = 4
_SIZES = {
    "binary": {},
    "multiclass": {"num_classes": COLUMNS},
    "multilabel": {"num_labels": COLUMNS},
    "one output": {},
    "several outputs": {"num_outputs": COLUMNS},
    "vectors": {},
    "values": {},
}
TASKS = list(_SIZES)
_CLASSIFICATION = TASKS[:3]


def seeded(task, samples, seed=0):
    """Predictions and targets that float32 holds exactly. Odd seeds are coarse, and so full of ties."""
    rng, steps = np.random.default_rng(seed), 16 if seed % 2 else 1 << 20
    shape = (samples,) if task in ("binary", "one output", "values") else (samples, COLUMNS)
    if task == "multiclass":
        counts = rng.multinomial(steps - COLUMNS, rng.dirichlet(np.ones(COLUMNS), samples)) + 1
        return counts / steps, (rng.random((samples, 1)) > np.cumsum(counts / steps, 1)).sum(1)
    pred = rng.integers(1, steps, shape) / steps
    if task in _CLASSIFICATION:
        return pred, (rng.random(shape) < 0.1 + 0.6 * pred).astype(np.int64)
    return pred, None if task == "values" else pred / 2 + rng.integers(1, steps, shape) / steps


@functools.cache
def real(task):
    """What a linear model makes of held-out tumours, handwritten digits or diabetes patients."""
    if task in _CLASSIFICATION:
        x, y = (datasets.load_breast_cancer if task == "binary" else datasets.load_digits)(return_X_y=True)
        x = preprocessing.scale(x)[:, ::3] / 4  # weak enough to make mistakes

        def probabilities(y):
            return linear_model.LogisticRegression().fit(x[::2], y[::2]).predict_proba(x[1::2])

        if task == "multilabel":
            y = np.stack([y % 2, y > 4, y == 3, y % 3 == 0], 1).astype(np.int64)
            pred = np.stack([probabilities(label)[:, 1] for label in y.T], 1)
        else:
            y = y % COLUMNS
            pred = probabilities(y)[:, 1] if task == "binary" else probabilities(y)
        pred = np.clip(np.round(pred * 2**23), 1, 2**23 - 1) / 2**23
        if task == "multiclass":
            pred[:, -1] = 1 - pred[:, :-1].sum(1)
        return pred, y[1::2]
    x, y = datasets.load_diabetes(return_X_y=True, scaled=False)
    if task in ("several outputs", "vectors"):
        x, y = x[:, 4:], np.column_stack([y, x[:, 0], x[:, 2], x[:, 3]])
    pred = linear_model.LinearRegression().fit(x[::2], y[::2]).predict(x[1::2])
    pred, y = (z.astype(np.float32).astype(np.float64) for z in (pred, y[1::2]))
    return pred, None if task == "values" else y


def weights_and_mask(samples, seed=0):
    rng = np.random.default_rng([seed, 1])
    return rng.integers(0, 12, samples) / 4, rng.random(samples) > 0.25


def pick(x, rows):
    return None if x is None else x[rows]


def assert_same(actual, expected, dtype="float32"):
    """`assert_close`, through the tuples of a curve and the lists of curves."""
    if isinstance(actual, tuple | list):
        for part, wanted in zip(actual, expected, strict=True):
            assert_same(part, wanted, dtype)
    else:
        assert_close(actual, expected, dtype)


_ANSWERS = {}


@dataclass(frozen=True)
class Row:
    function: Callable
    task: str
    peer: Callable
    fixed: tuple = ()

    def __str__(self):
        return "-".join([self.function.__name__, self.task, *(str(value) for _, value in self.fixed)])

    @property
    def stream(self):
        name = self.function.__name__.replace("_", "")
        return next(
            getattr(metrics, other)
            for other in metrics.__all__
            if other.lower() == name and not other.islower()
        )

    @property
    def options(self):
        return _SIZES[self.task] | dict(self.fixed)

    @property
    def metric(self):
        return self.stream(**self.options)

    @property
    def is_curve(self):
        return self.function in (metrics.roc_curve, metrics.precision_recall_curve)

    def __call__(self, pred, target, **options):
        return self.function(pred, *([] if target is None else [target]), **self.options, **options)

    def expected(self, pred, target, weight=None, mask=None):
        rows = slice(None) if mask is None else mask
        data = pick(target, rows), pred[rows], pick(weight, rows)
        key = self, pickle.dumps(data)
        if key not in _ANSWERS:  # the peers are slow, and every backend asks the same
            _ANSWERS[key] = self.peer(*data, **dict(self.fixed))
        return _ANSWERS[key]


def _rows(function, peer, tasks=_CLASSIFICATION, averages=(), **fixed):
    for task in [tasks] if isinstance(tasks, str) else tasks:
        several = averages and task not in ("binary", "one output")
        for more in [{"average": average} for average in averages] if several else [{}]:
            yield Row(function, task, peer, tuple((fixed | more).items()))


_ALL, _TWO = ("micro", "macro", "weighted", None), ("micro", "macro")
_ONE_CLASS, _OUTPUTS, _ELEMENTS = (
    _CLASSIFICATION[:2],
    ["one output", "several outputs"],
    ["one output", "vectors"],
)
_decided, _direct, _by_column, _rest = peers.decided, peers.direct, peers.by_column, peers.against_the_rest

METRICS = [
    *_rows(metrics.accuracy, _decided(sk.accuracy_score), _ONE_CLASS),
    *_rows(metrics.accuracy, _decided(sk.recall_score), "multiclass", [None]),
    *_rows(metrics.accuracy, _rest(sk.accuracy_score), "multilabel", ["micro", None]),
    *_rows(metrics.balanced_accuracy, _decided(sk.balanced_accuracy_score), _ONE_CLASS),
    *_rows(metrics.balanced_accuracy, _rest(sk.balanced_accuracy_score), "multilabel", _TWO),
    *_rows(metrics.top_k_accuracy, peers.top_k, "multiclass", _TWO, k=2),
    *_rows(metrics.precision, _decided(sk.precision_score, zero_division=0), averages=_ALL),
    *_rows(metrics.recall, _decided(sk.recall_score), averages=_TWO),
    *_rows(metrics.specificity, _rest(peers.specificity), averages=_TWO),
    *_rows(metrics.f1, _decided(sk.f1_score), averages=_ALL),
    *_rows(metrics.fbeta, _decided(sk.fbeta_score), averages=["macro"], beta=2),
    *_rows(metrics.dice, _decided(sk.f1_score), averages=["macro"]),
    *_rows(metrics.jaccard, _decided(sk.jaccard_score), averages=_TWO),
    *_rows(metrics.mean_iou, _decided(sk.jaccard_score, average="macro"), _CLASSIFICATION[1:]),
    *_rows(metrics.mcc, _decided(sk.matthews_corrcoef), _ONE_CLASS),
    *_rows(metrics.mcc, _rest(sk.matthews_corrcoef), "multiclass", [None]),
    *_rows(metrics.mcc, _rest(sk.matthews_corrcoef), "multilabel", _TWO),
    *_rows(metrics.cohen_kappa, _decided(peers.kappa), _ONE_CLASS),
    *_rows(metrics.cohen_kappa, _decided(peers.kappa), "multiclass", weighting="linear"),
    *_rows(metrics.cohen_kappa, _decided(peers.kappa), "multiclass", weighting="quadratic"),
    *_rows(metrics.cohen_kappa, _rest(peers.kappa), "multilabel", _TWO),
    *_rows(metrics.confusion_matrix, _decided(sk.confusion_matrix), _ONE_CLASS),
    *_rows(metrics.confusion_matrix, _decided(sk.multilabel_confusion_matrix), "multilabel"),
    *_rows(metrics.roc_auc, _direct(functools.partial(sk.roc_auc_score, multi_class="ovr")), averages=_ALL),
    *_rows(metrics.average_precision, _direct(sk.average_precision_score), averages=_ALL),
    *_rows(metrics.roc_curve, peers.each_curve(peers.roc_curve)),
    *_rows(metrics.precision_recall_curve, peers.each_curve(_direct(sk.precision_recall_curve))),
    *_rows(
        metrics.precision_at_recall, _by_column(peers.precision_at_recall), averages=["macro"], recall=0.75
    ),
    *_rows(
        metrics.recall_at_precision, _by_column(peers.recall_at_precision), averages=["micro"], precision=0.5
    ),
    *_rows(
        metrics.sensitivity_at_specificity,
        _by_column(peers.sensitivity_at_specificity),
        averages=[None],
        specificity=0.8,
    ),
    *_rows(
        metrics.specificity_at_sensitivity,
        _by_column(peers.specificity_at_sensitivity),
        averages=["weighted"],
        sensitivity=0.8,
    ),
    *_rows(metrics.best_threshold, lambda *data: np.transpose(peers.each_curve(peers.best_f1)(*data))),
    *_rows(metrics.log_loss, _direct(sk.log_loss), _ONE_CLASS),
    *_rows(metrics.log_loss, _by_column(_direct(sk.log_loss)), "multilabel"),
    *_rows(metrics.perplexity, peers.perplexity, "multiclass", from_logits=True),
    *_rows(metrics.perplexity, peers.perplexity, "multiclass", from_logits=False),
    *_rows(metrics.brier_score, _direct(sk.brier_score_loss), _ONE_CLASS),
    *_rows(metrics.brier_score, _by_column(_direct(sk.brier_score_loss)), "multilabel"),
    *_rows(metrics.calibration_error, peers.repeated(peers.calibration_error)),
    *_rows(metrics.calibration_error, peers.repeated(peers.calibration_error), "binary", norm="l2", bins=8),
    *_rows(metrics.calibration_error, peers.repeated(peers.calibration_error), "binary", norm="max"),
    *_rows(metrics.calibration_curve, peers.weighted_calibration_curve),
    *_rows(metrics.mse, _direct(sk.mean_squared_error), _ELEMENTS),
    *_rows(metrics.rmse, peers.rmse, _ELEMENTS),
    *_rows(metrics.mae, _direct(sk.mean_absolute_error), _ELEMENTS),
    *_rows(metrics.mape, _direct(sk.mean_absolute_percentage_error), _ELEMENTS),
    *_rows(metrics.msle, _direct(sk.mean_squared_log_error), _ELEMENTS),
    *_rows(metrics.cosine_similarity, peers.cosine_similarity, "vectors"),
    *_rows(metrics.r2, peers.by_output(sk.r2_score), _OUTPUTS, _ALL[1:]),
    *_rows(metrics.explained_variance, peers.by_output(sk.explained_variance_score), _OUTPUTS, ["weighted"]),
    *_rows(metrics.pearson, peers.pearson, _OUTPUTS, [None]),
    *_rows(metrics.spearman, peers.spearman, _OUTPUTS, [None]),
    *_rows(metrics.concordance, peers.concordance, _OUTPUTS, ["macro"]),
    *_rows(metrics.mean, lambda _, values, weight: np.average(values, weights=weight), "values"),
    *_rows(
        metrics.sum, lambda _, values, weight: np.sum(values if weight is None else weight * values), "values"
    ),
]


def rows_of(task, keep=lambda row: True):
    return [row for row in METRICS if row.task == task and keep(row)]


def collection(rows):
    return metrics.Collection({str(row): row.metric for row in rows})


def assert_all_match(results, rows, *data, dtype="float32"):
    for row in rows:
        try:
            assert_same(results[str(row)], row.expected(*data), dtype)
        except AssertionError as error:
            raise AssertionError(f"{row}: {error}") from None


def one_of_each(task):
    return list({row.function: row for row in rows_of(task)}.values())
