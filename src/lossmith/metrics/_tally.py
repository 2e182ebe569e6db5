"""A tally is a kind of state: what to keep of each batch. Many metrics read the same one."""

import abc
import dataclasses
from collections.abc import Callable, Mapping
from typing import Any, ClassVar, TypeAlias

from lossmith._backends import Array
from lossmith.metrics._site import Inputs, Reading

#: What one tally keeps: a dict of arrays, or of tuples of such dicts.
Part: TypeAlias = dict[str, Any]


class Tally(abc.ABC):
    """Each kind is a frozen dataclass, whose fields are the options that shape what it keeps."""

    name: ClassVar[str]
    #: Whether its arrays keep their shapes, as a graph needs.
    fixed_size: ClassVar[bool]
    #: Whether a prediction is a whole dict, rather than one of a model's outputs.
    takes_dicts: ClassVar[bool] = False
    # torch.compile can follow neither dataclasses.fields nor cached_property.
    __dataclass_fields__: ClassVar[dict[str, dataclasses.Field[Any]]]
    _key: str | None = None

    @property
    def key(self) -> str:
        """Names its part of a state. Saved states depend on this, so options at their defaults stay out."""
        key = self._key
        if key is None:
            name, options = self._identity()
            key = f"{name}({','.join([f'{option}={options[option]!r}' for option in sorted(options)])})"
            object.__setattr__(self, "_key", key)
        return key

    def _identity(self) -> tuple[str, dict[str, Any]]:
        fields = self.__dataclass_fields__.items()
        return self.name, {
            name: getattr(self, name) for name, field in fields if getattr(self, name) != field.default
        }

    @abc.abstractmethod
    def init(self, like: Array | None) -> Part: ...

    @abc.abstractmethod
    def update(self, part: Part, inputs: Inputs) -> Part: ...

    @abc.abstractmethod
    def merge(self, part: Part, other: Part) -> Part: ...

    @abc.abstractmethod
    def read(self, part: Part) -> Reading: ...

    @abc.abstractmethod
    def anchor(self, part: Part) -> Array:
        """An array of the part that has its framework, device and precision."""

    @abc.abstractmethod
    def to_arrays(self, part: Part) -> dict[str, Array]:
        """The part as NumPy arrays, by name."""

    @abc.abstractmethod
    def from_arrays(self, arrays: Mapping[str, Array], like: Array | None) -> Part: ...

    def of_batch(self, inputs: Inputs) -> Part:
        return self.update(self.init(inputs.leading), inputs)

    def merge_replicas(self, part: Part, stack: Callable[[Array], Array]) -> Part:
        """The merged parts of all replicas, where `stack` collects an array from each."""
        raise TypeError(
            f"{self.key} grows with the data, so replicas cannot exchange it. Pass bins= to a curve metric, "
            "or take the states out and `merge` them."
        )
