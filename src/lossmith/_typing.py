"""Tells a type checker that a function returns the kind of array that it is given. At run time nothing is wrapped."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any, Concatenate, Literal, ParamSpec, Protocol, TypeVar, cast, overload

from lossmith._backends.autograph import unconverted

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import NDArray


class _FrameworkArray(Protocol):
    @property
    def __dlpack__(self) -> Any: ...


_Given = TypeVar("_Given", bound=_FrameworkArray)
_Rest = ParamSpec("_Rest")


class ArrayFunction(Protocol[_Rest]):
    """Of a list or a pandas column the result is untyped, since another argument may then decide it."""

    __name__: str

    @overload
    def __call__(
        self, first: "NDArray[Any]", /, *args: _Rest.args, **kwargs: _Rest.kwargs
    ) -> "NDArray[np.floating[Any]]": ...
    @overload
    def __call__(self, first: _Given, /, *args: _Rest.args, **kwargs: _Rest.kwargs) -> _Given: ...
    @overload
    def __call__(self, first: object, /, *args: _Rest.args, **kwargs: _Rest.kwargs) -> Any: ...
    @overload
    def __call__(self, **all_by_keyword: Any) -> Any: ...


class Loss(Protocol[_Rest]):
    """An `ArrayFunction` that gives a pair for its totals."""

    __name__: str

    @overload
    def __call__(  # type: ignore[overload-overlap]
        self, first: "NDArray[Any]", /, *args: Any, reduction: Literal["totals"], **kwargs: Any
    ) -> "tuple[NDArray[np.floating[Any]], NDArray[np.floating[Any]]]": ...
    @overload
    def __call__(  # type: ignore[overload-overlap]
        self, first: _Given, /, *args: Any, reduction: Literal["totals"], **kwargs: Any
    ) -> tuple[_Given, _Given]: ...
    @overload
    def __call__(
        self, first: "NDArray[Any]", /, *args: _Rest.args, **kwargs: _Rest.kwargs
    ) -> "NDArray[np.floating[Any]]": ...
    @overload
    def __call__(self, first: _Given, /, *args: _Rest.args, **kwargs: _Rest.kwargs) -> _Given: ...
    @overload
    def __call__(self, first: object, /, *args: _Rest.args, **kwargs: _Rest.kwargs) -> Any: ...
    @overload
    def __call__(self, **all_by_keyword: Any) -> Any: ...


def array_function(function: Callable[Concatenate[Any, _Rest], Any]) -> ArrayFunction[_Rest]:
    return cast("ArrayFunction[_Rest]", unconverted(function))


def loss_function(function: Callable[Concatenate[Any, _Rest], Any]) -> Loss[_Rest]:
    return cast("Loss[_Rest]", unconverted(function))
