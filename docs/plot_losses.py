"""Draws the plots of choosing.md."""

from functools import partial
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

from lossmith import losses

LINE_STYLES = ["-", "--", "-.", ":"]


def draw(name, curves, x, label, *, by, top, steepest):
    """Each loss, and beside it its slope: how hard a sample there pulls. `by` names and holds its input."""
    figure = Figure(figsize=(9, 3.4), layout="constrained")
    values, slopes = figure.subplots(1, 2)
    for index, (title, curve) in enumerate(curves.items()):
        style = LINE_STYLES[index % len(LINE_STYLES)]
        values.plot(x, curve, style, label=title)
        slopes.plot(x, np.gradient(curve, by[1]), style)
    values.set(xlabel=label, ylabel="loss", ylim=(-0.1, top))
    slopes.set(xlabel=label, ylabel=f"gradient by the {by[0]}", ylim=steepest)
    values.legend(frameon=False, fontsize="small")
    for axes in (values, slopes):
        axes.spines[["top", "right"]].set_visible(False)
    figure.savefig(Path(__file__).with_name("images") / f"{name}.png", dpi=100)


def curves(pred, target, *names, **with_options):
    chosen = {name: losses.get(name) for name in names}
    for name, options in with_options.items():
        chosen[f"{name}({', '.join(f'{k}={v}' for k, v in options.items())})"] = partial(
            losses.get(name), **options
        )
    return {title: loss(pred, target, reduction="none") for title, loss in chosen.items()}


def main():
    x = np.linspace(-3, 3, 601)
    regression = curves(x, 0 * x, "mse", "mae", "huber", "log_cosh", quantile={"q": 0.9})
    draw(
        "regression", regression, x, "prediction - target", by=("prediction", x), top=4, steepest=(-2.5, 2.5)
    )

    names = "sigmoid_cross_entropy", "sigmoid_focal", "hinge", "squared_hinge", "binary_sparsemax"
    binary = curves(x, np.ones_like(x), *names)
    draw("binary", binary, x, "score, for a target of 1", by=("score", x), top=4, steepest=(-2.2, 0.1))

    p = np.linspace(0.005, 0.995, 601)
    logits = np.stack([np.log(p / (1 - p)), 0 * p], -1)
    names = "softmax_cross_entropy", "softmax_focal", "generalized_cross_entropy", "poly_cross_entropy"
    multiclass, by = curves(logits, np.zeros(601, int), *names), ("true logit", logits[:, 0])
    draw("multiclass", multiclass, p, "probability of the true class", by=by, top=5, steepest=(-1.3, 0.05))


if __name__ == "__main__":
    main()
