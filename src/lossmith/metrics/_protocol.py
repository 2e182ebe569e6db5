"""What a metric is: init, update, merge and compute over an immutable state."""

import abc
import dataclasses
import functools
import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, ClassVar, TypeAlias, TypeVar

from lossmith._backends import Array, Backend, find_backend, gather_processes
from lossmith._backends.autograph import unconverted
from lossmith._options import flag, integer, number
from lossmith.metrics import _storage
from lossmith.metrics._site import Inputs
from lossmith.metrics._storage import File
from lossmith.metrics._tally import Part, Tally

#: A nest of arrays in plain dicts and tuples. Its keys spell out the configuration, so a trace can check it.
State: TypeAlias = dict[str, Part]

Kind = TypeVar("Kind", bound=Tally)


@unconverted
class Metric(abc.ABC):
    """A frozen, hashable description of a metric. All data lives in the states that it returns."""

    #: None if the metric is no score to optimise.
    higher_is_better: ClassVar[bool | None] = None

    def __setattr__(self, name: str, value: Any) -> None:
        # A frozen dataclass guards only its own fields in a subclass that adds none.
        raise dataclasses.FrozenInstanceError(f"cannot assign to field {name!r}")

    @property
    @abc.abstractmethod
    def _tallies(self) -> Mapping[str, Tally]: ...

    @abc.abstractmethod
    def compute(self, state: State) -> Any:
        """The metric's value on the data in `state`."""

    @property
    def fixed_size(self) -> bool:
        """Whether the state keeps its shapes, so that `update` works in a graph."""
        return all(tally.fixed_size for tally in self._tallies.values())

    @unconverted
    def init(self, like: Array | None = None) -> State:
        """The state of no data, with the framework, device and precision of `like`."""
        return {key: tally.init(like) for key, tally in self._tallies.items()}

    @unconverted
    def update(
        self,
        state: State,
        pred: Array,
        target: Array = None,
        *,
        weight: Array | None = None,
        mask: Array | None = None,
    ) -> State:
        """A new state that also holds this batch."""
        inputs = Inputs(pred, target, weight, mask)
        return {key: tally.update(state[key], inputs) for key, tally in self._checked(state).items()}

    @unconverted
    def merge(self, state: State, other: State) -> State:
        """A new state that holds the data of both."""
        return {
            key: tally.merge(state[key], other[key]) for key, tally in self._checked(state, other).items()
        }

    @unconverted
    def merge_across(self, state: State, group: Any = None) -> State:
        """The merged states of all processes or replicas, each of which must make this call.

        `group` is the axis name in JAX's shard_map or pmap, or a torch.distributed group; by default all
        ranks. Under tf.distribute, call this inside `strategy.run`. A lone process gets its own state back.
        """
        tallies = self._checked(state)
        xp, like = find_backend(*[tally.anchor(state[key]) for key, tally in tallies.items()])
        if xp.has_replicas:
            stack = functools.partial(xp.stack_replicas, group=group)
            return {key: tally.merge_replicas(state[key], stack) for key, tally in tallies.items()}
        # As saved states, since those of other ranks may differ in length, precision or configuration.
        saved = gather_processes(lambda: self.to_arrays(state), group)
        return functools.reduce(self.merge, [self.from_arrays(x, like) for x in saved]) if saved else state

    @unconverted
    def __call__(
        self, pred: Array, target: Array = None, *, weight: Array | None = None, mask: Array | None = None
    ) -> Any:
        """The metric's value on one batch."""
        return self._of_batch(Inputs(pred, target, weight, mask))

    def to_arrays(self, state: State) -> dict[str, Array]:
        """The state as a flat dict of NumPy arrays, with a format version."""
        return _storage.flatten(self._checked(state), state)

    def from_arrays(self, arrays: Mapping[str, Array], like: Array | None = None) -> State:
        """The state that `to_arrays` was given, in the framework and on the device of `like`."""
        return _storage.unflatten(self._tallies, arrays, like)

    def save(self, state: State, file: File) -> None:
        """Write `to_arrays` to an .npz file, given as a path or a binary stream."""
        _storage.write(file, self.to_arrays(state))

    def load(self, file: File, like: Array | None = None) -> State:
        """The state in a file that `save` wrote, in the framework and on the device of `like`."""
        return self.from_arrays(_storage.read(file), like)

    def _of_batch(self, inputs: Inputs) -> Any:
        return self.compute({key: tally.of_batch(inputs) for key, tally in self._tallies.items()})

    def _checked(self, *states: State) -> Mapping[str, Tally]:
        tallies = self._tallies
        for state in states:
            _require_state(state)
            _storage.require_keys(state, tallies)
        return tallies


def _require_state(state: State) -> None:
    if not isinstance(state, Mapping):
        raise TypeError(f"Expected a state from this metric's init or update, got {type(state).__name__}.")


@dataclass(frozen=True, kw_only=True)
class Score(Metric):
    """A metric that is a formula on one tally."""

    def __post_init__(self) -> None:
        self._settle()
        self._set("_tally", self._make_tally())

    def _settle(self) -> None:
        """Check the options, and make them plain Python values."""

    @abc.abstractmethod
    def _make_tally(self) -> Tally: ...

    def _score(self, xp: Backend, data: Any) -> Any:
        return data

    @property
    def _tallies(self) -> Mapping[str, Tally]:
        return {self._tally.key: self._tally}

    @unconverted
    def compute(self, state: State) -> Any:
        return self._from_part(self._part(state))

    def _part(self, state: State) -> Part:
        """Its own part, which may be that of a collection's state."""
        _require_state(state)
        if self._tally.key not in state:
            _storage.require_keys(state, self._tallies)
        return state[self._tally.key]

    def _from_part(self, part: Part) -> Any:
        return self._apply(self._score, part)

    def _apply(self, formula: Callable[[Backend, Any], Any], part: Part) -> Any:
        reading = self._tally.read(part)
        with reading.site.xp.quiet():
            return reading.result(formula(reading.site.xp, reading.data))

    def _of_batch(self, inputs: Inputs) -> Any:
        return self._from_part(self._tally.of_batch(inputs))

    def _with_my_options(self, kind: type[Kind], **others: Any) -> Kind:
        names = [name for name in kind.__dataclass_fields__ if name not in others]
        return kind(**{name: getattr(self, name) for name in names}, **others)

    def _set(self, name: str, value: Any) -> None:
        object.__setattr__(self, name, value)

    def _settle_integer(self, name: str, least: int | None = None, most: int | None = None) -> None:
        """It may be None if that is its default."""
        value = getattr(self, name)
        if value is not None or getattr(type(self), name) is not None:
            self._set(name, integer(value, name, least, most))

    def _settle_number(self, name: str, low: float = 0.0, high: float = math.inf) -> None:
        self._set(name, number(getattr(self, name), name, low, high))

    def _settle_flags(self, *names: str) -> None:
        for name in names:
            self._set(name, flag(getattr(self, name), name))

    def _require_choice(self, name: str, *choices: Any) -> None:
        if getattr(self, name) not in choices:
            listed = " or ".join([repr(choice) for choice in choices])
            raise ValueError(f"Pass {name}={listed}; got {getattr(self, name)!r}.")

    _tally: ClassVar[Any]  # set on each object, and no field


@dataclass(frozen=True, init=False)
class Collection(Metric):
    """Several metrics on the same inputs, computed as a dict. Those that keep the same state share it.

    >>> from lossmith import metrics
    >>> both = Collection({"accuracy": metrics.Accuracy(), "recall": metrics.Recall()})
    >>> {name: float(value) for name, value in both([1, 0, 0, 0], [1, 1, 0, 0]).items()}
    {'accuracy': 0.75, 'recall': 0.5}
    """

    members: tuple[tuple[str, Metric], ...]
    _shared: dict[str, Tally] = dataclasses.field(compare=False, repr=False)

    def __init__(self, metrics: Mapping[str, Metric]) -> None:
        if not isinstance(metrics, Mapping) or not all(isinstance(m, Metric) for m in metrics.values()):
            raise TypeError('Collection takes a dict of metric objects, such as {"mcc": metrics.MCC()}.')
        shared: dict[str, Tally] = {}
        for metric in metrics.values():
            for key, tally in metric._tallies.items():
                if shared.setdefault(key, tally) != tally:
                    raise ValueError(f"Two different losses are both called {key}. Give each its own name=.")
        object.__setattr__(self, "members", tuple(metrics.items()))
        object.__setattr__(self, "_shared", shared)

    @property
    def _tallies(self) -> Mapping[str, Tally]:
        return self._shared

    @unconverted
    def compute(self, state: State) -> dict[str, Any]:
        return {name: metric.compute(state) for name, metric in self.members}
