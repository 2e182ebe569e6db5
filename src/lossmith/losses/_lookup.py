"""Finds a loss by its name."""

import difflib
import inspect
import re
from collections.abc import Callable
from functools import partial
from typing import Any

from lossmith._backends import Array
from lossmith.losses._batch import Reduce

#: Names from other libraries. Their conventions differ from ours, so they are suggested and never accepted.
_ELSEWHERE = {
    "mean_squared_error": "mse",
    "l2": "mse",
    "root_mean_squared_error": "rmse",
    "mean_absolute_error": "mae",
    "l1": "mae",
    "smooth_l1": "huber",
    "mean_absolute_percentage_error": "mape",
    "mean_squared_logarithmic_error": "msle",
    "pinball": "quantile",
    "bce": "binary_cross_entropy",
    "bce_with_logits": "sigmoid_cross_entropy",
    "binary_cross_entropy_with_logits": "sigmoid_cross_entropy",
    "ce": "softmax_cross_entropy",
    "cross_entropy": "softmax_cross_entropy",
    "categorical_crossentropy": "cross_entropy",
    "sparse_categorical_crossentropy": "cross_entropy",
    "nll": "kl_divergence",
    "kld": "kl_divergence",
    "jsd": "jensen_shannon",
    "gce": "generalized_cross_entropy",
    "cosine_similarity": "cosine_distance",
    "categorical_hinge": "multiclass_hinge",
    "multi_margin": "multiclass_hinge",
}


def get(name: str, /, **options: Any) -> Callable[..., Array]:
    """The loss of that name, in any case, with `options` filled in. A wrong name gets the nearest right ones.

    >>> float(get("huber", delta=2.0)([3.0], [0.0]))
    4.0
    >>> get("hubber")
    Traceback (most recent call last):
    ValueError: No loss is called 'hubber'. Did you mean 'huber'?
    """
    if not isinstance(name, str):
        raise TypeError(f"Expected the name of a loss, got {type(name).__name__}.")
    losses = by_name()
    loss = losses.get(name.strip().lower())
    if loss is None:
        nearest = " or ".join(map(repr, _nearest(name, list(losses))))
        hint = f"Did you mean {nearest}?" if nearest else f"The losses are {', '.join(losses)}."
        raise ValueError(f"No loss is called {name!r}. {hint}")
    parameters = inspect.signature(loss).parameters.values()
    known = [*(p.name for p in parameters if p.kind is p.KEYWORD_ONLY), *Reduce.__annotations__]
    if unknown := options.keys() - known:
        raise TypeError(f"{name} has no option {min(unknown)!r}. It takes {', '.join(known)}.")
    return partial(loss, **options) if options else loss


def resolve(
    loss: Callable[..., Array] | str, options: dict[str, Any]
) -> tuple[Callable[..., Array], dict[str, Any]]:
    """A wrapper's loss as a plain function, which can be saved by name, and all its options."""
    function = get(loss, **options) if isinstance(loss, str) else loss
    if isinstance(function, partial) and not function.args:
        return function.func, function.keywords | options
    return function, options


def by_name() -> dict[str, Callable[..., Array]]:
    from lossmith import losses  # which imports this module

    return {name: getattr(losses, name) for name in losses.__all__ if name.islower() and name != "get"}


def _nearest(name: str, names: list[str]) -> list[str]:
    def letters(text: str) -> str:
        return re.sub(r"[^a-z0-9]", "", text.lower()).removesuffix("loss")

    wanted = letters(name)
    spellings = [
        (letters(spelling), ours) for spelling, ours in [*zip(names, names, strict=True), *_ELSEWHERE.items()]
    ]
    close = difflib.get_close_matches(wanted, [spelling for spelling, _ in spellings], cutoff=0.65)
    found = [ours for spelling, ours in spellings if spelling == wanted] or [
        *(ours for spelling, ours in spellings if len(wanted) > 1 and wanted in letters(ours)),
        *(ours for match in close for spelling, ours in spellings if spelling == match),
    ]
    return list(dict.fromkeys(found))[:4]
