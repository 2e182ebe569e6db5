"""lossmith's metrics as scorers in scikit-learn's cross-validation."""

import numpy as np
from sklearn.datasets import load_breast_cancer
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import make_scorer
from sklearn.model_selection import cross_validate
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from lossmith import metrics


def scorer(metric, response_method="predict"):
    """scikit-learn passes the truth first, and lossmith takes the prediction first."""

    def score(target, pred):
        return float(metric(pred, target))

    return make_scorer(score, response_method=response_method, greater_is_better=metric.higher_is_better)


def main():
    ours = {
        "recall": scorer(metrics.Recall()),
        "roc_auc": scorer(metrics.RocAuc(), "decision_function"),
        "neg_log_loss": scorer(metrics.LogLoss(), "predict_proba"),
    }
    model, data = make_pipeline(StandardScaler(), LogisticRegression()), load_breast_cancer(return_X_y=True)
    found, built_in = (
        cross_validate(model, *data, scoring=x, error_score="raise") for x in (ours, list(ours))
    )
    for name in ours:
        print(name, found[f"test_{name}"].round(4))
        np.testing.assert_allclose(found[f"test_{name}"], built_in[f"test_{name}"], rtol=1e-6)


if __name__ == "__main__":
    main()
