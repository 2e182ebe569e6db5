"""Any core or custom loss as a torch module."""

from collections.abc import Callable
from typing import Any

from torch import Tensor, nn

from lossmith.losses._lookup import resolve


class WrappedLoss(nn.Module):
    """A loss function, or the name of a core one, with its options. It keeps the core's conventions.

    A tensor among the options becomes a buffer and a Parameter stays one, so both follow `.to()` and are in
    the `state_dict`. A call may add options, such as `weight` and `mask`.

    >>> import torch
    >>> WrappedLoss("huber", delta=2.0)(torch.tensor([3.0, 9.0]), torch.zeros(2), mask=[1, 0])
    tensor(4.)
    """

    def __init__(self, loss: Callable[..., Any] | str, /, **options: Any) -> None:
        super().__init__()
        self.loss, options = resolve(loss, options)
        self.settings = {name: value for name, value in options.items() if not isinstance(value, Tensor)}
        self.tensor_names = [name for name in options if name not in self.settings]
        for name in self.tensor_names:
            value = options[name]
            (self.register_parameter if isinstance(value, nn.Parameter) else self.register_buffer)(
                name, value
            )

    def forward(self, *inputs: Any, **options: Any) -> Any:
        tensors = {name: getattr(self, name) for name in self.tensor_names}
        return self.loss(*inputs, **{**self.settings, **tensors, **options})

    def extra_repr(self) -> str:
        name = getattr(self.loss, "__name__", repr(self.loss))
        return ", ".join([name, *(f"{key}={value!r}" for key, value in self.settings.items())])
