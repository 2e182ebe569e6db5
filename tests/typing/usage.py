"""What a user's type checker sees. mypy reads this, and fails if an ignored error does not occur."""

from typing import Any, assert_type

import jax
import numpy as np
import torch
from numpy.typing import NDArray

import lossmith.torch
from lossmith import detection, losses, metrics, text


def the_array_type_comes_back(x: torch.Tensor, y: jax.Array, z: NDArray[np.int64]) -> None:
    assert_type(losses.huber(x, x, delta=2.0, mask=[1, 0]), torch.Tensor)
    assert_type(losses.softmax_cross_entropy(y, target=[0, 1], reduction="sum"), jax.Array)
    assert_type(losses.mse(z, z), NDArray[np.floating[Any]])
    assert_type(losses.mse(x, x, reduction="totals"), tuple[torch.Tensor, torch.Tensor])
    assert_type(metrics.f1(x, z, num_classes=3, average="macro"), torch.Tensor)
    assert_type(metrics.r2(y, y), jax.Array)
    assert_type(detection.box_iou(x, x), torch.Tensor)
    assert_type(lossmith.torch.functional.cross_entropy(x, x), torch.Tensor)
    assert_type(text.bleu(["a"], ["a"]).signature, str)
    losses.mse(pred=[1.0], target=[2.0])
    metrics.bootstrap(metrics.mcc, z, z)


def mistakes_are_found(x: torch.Tensor) -> None:
    losses.huber(x, x, detla=2.0)  # type: ignore[call-overload]
    losses.huber(x, x, delta="2")  # type: ignore[call-overload]
    losses.mse(x, x, reduction="avg")  # type: ignore[call-overload]
    losses.mse(x)  # type: ignore[call-overload]
    metrics.f1(x, x, average="marco")  # type: ignore[call-overload]
    metrics.F1(classes=3)  # type: ignore[call-arg]
    text.bleu(["a"], ["a"], smooth="add-1")  # type: ignore[arg-type]
