"""Draws docs/images/metrics.png: python docs/plot_metrics.py"""

from pathlib import Path

import matplotlib.pyplot as plt
from sklearn import datasets, linear_model, naive_bayes

from lossmith import plot


def draw():
    images, digits = datasets.load_digits(return_X_y=True)
    figure, axes = plt.subplots(2, 2, figsize=(9, 8.5), layout="constrained")
    (roc, precision_recall), (calibration, confusion) = axes
    for name, model in [
        ("logistic", linear_model.LogisticRegression(max_iter=1000)),
        ("naive Bayes", naive_bayes.GaussianNB(var_smoothing=0.05)),
    ]:
        probs = model.fit(images[:900] / 16, digits[:900]).predict_proba(images[900:] / 16)
        plot.roc_curve(probs[:, 8], digits[900:] == 8, label=name, ax=roc)
        plot.precision_recall_curve(probs[:, 8], digits[900:] == 8, label=name, ax=precision_recall)
        plot.calibration_curve(probs, digits[900:], num_classes=10, bins=8, label=name, ax=calibration)
    plot.confusion_matrix(probs, digits[900:], num_classes=10, ax=confusion)
    for ax, title in zip(axes.flat, ["Is it an 8?", "Is it an 8?", "Top digit", "Naive Bayes"], strict=True):
        ax.set_title(title)
    return figure


if __name__ == "__main__":
    draw().savefig(Path(__file__).parent / "images" / "metrics.png", dpi=90)
