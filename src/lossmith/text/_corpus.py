"""Text as people bring it, as plain lists of strings."""

import reprlib
from collections.abc import Iterable, Mapping, Set
from itertools import chain, islice
from typing import Any

from lossmith._backends import backend_of, unwrap


def read_corpus(predictions: Any, references: Any) -> tuple[list[str], list[tuple[str, ...]]]:
    """Each prediction, and its one or more references."""
    predictions, references, counts = read_texts(*read_rows(predictions, references))
    remaining = iter(references)
    return predictions, [tuple(islice(remaining, count)) for count in counts]


def read_rows(predictions: Any, references: Any) -> tuple[Any, Any]:
    """Two lists, or arrays of numbers, with one entry a sample. The entries are not checked."""
    predictions, references = as_rows(predictions, "predictions"), as_rows(references, "references")
    if len(predictions) != len(references):
        is_transposed = len(references) and all(
            is_collection(row) and hasattr(row, "__len__") and len(row) == len(predictions)
            for row in references
        )
        hint = (
            " If each list holds one reference for every prediction, as in sacrebleu, pass zip(*references)."
            if is_transposed
            else ""
        )
        raise ValueError(
            f"Got {len(predictions)} predictions, but references for {len(references)}. "
            f"references[i] belongs to predictions[i].{hint}"
        )
    return predictions, references


def as_rows(values: Any, name: str) -> Any:
    """A NumPy array if `values` is an array of numbers, and otherwise a list."""
    if type(values) is list:
        return values
    if isinstance(values, str | bytes):
        raise TypeError(f"{name} is one bare string. Pass a list of strings, such as [{name}].")
    values = on_host(values)
    if not is_collection(values) or isinstance(values, Set):
        raise TypeError(f"{name} must be a list with one entry a sample, got {type(values).__name__}.")
    if hasattr(values, "dtype") and values.dtype.kind in "iuf" and values.ndim > 1:
        return values
    if getattr(values, "shape", ())[1:] == (1,):
        values = values[:, 0]
    return values.tolist() if hasattr(values, "tolist") else list(values)


def on_host(values: Any) -> Any:
    """A framework's array, or a table or column, as a NumPy array. Anything else stays as it is."""
    xp = backend_of(values)
    if xp is None:
        return values.__array__() if hasattr(values, "__array__") else values
    if not xp.is_concrete(unwrap(values)):
        raise TypeError("Text metrics work on the host, so they cannot run in a graph or under a transform.")
    if hasattr(values, "ragged_rank"):  # this and the next are TensorFlow's
        return values.to_list()
    return values.numpy() if getattr(values.dtype, "name", "") == "string" else xp.to_numpy(unwrap(values))


def read_texts(predictions: Any, references: Any) -> tuple[list[str], list[str], list[int]]:
    """The entries of `read_rows` as text: the predictions, all the references, and how many each sample has."""
    if not _are_all(predictions, str):
        predictions = [_text(x, f"predictions[{i}]") for i, x in enumerate(predictions)]
    if _are_all(references, str):
        return predictions, references, [1] * len(references)
    is_plain = _are_all(references, list, tuple) and all(references)
    if not (is_plain and _are_all(chain.from_iterable(references), str)):
        references = [_references(x, f"references[{i}]") for i, x in enumerate(references)]
    return predictions, list(chain.from_iterable(references)), list(map(len, references))


def _are_all(values: Iterable[Any], *types: type) -> bool:
    return set(map(type, values)).issubset(types)


def _references(entry: Any, name: str) -> list[str]:
    texts = [_text(x, name) for x in (on_host(entry) if is_collection(entry) else [entry])]
    if not texts:
        raise ValueError(f"{name} is empty. Each prediction needs at least one reference.")
    return texts


def _text(entry: Any, name: str) -> str:
    if getattr(entry, "shape", None) in ((), (1,)) and not isinstance(entry, str | bytes):
        entry = on_host(entry)
        entry = entry.item() if hasattr(entry, "item") else entry
    if isinstance(entry, str):
        return str.__str__(entry)
    if isinstance(entry, bytes):
        try:
            return entry.decode()
        except UnicodeDecodeError as error:
            raise ValueError(f"{name} holds bytes that are not UTF-8: {error}") from None
    if is_collection(entry):
        hint = "If those are words, join them with spaces."
    else:
        hint = 'If a text is missing, leave it out, mask its sample or pass "".'
    raise TypeError(f"{name} holds {reprlib.repr(entry)} in place of a string. {hint}")


def is_collection(value: Any) -> bool:
    return (
        isinstance(value, Iterable)
        and not isinstance(value, str | bytes | Mapping)
        and getattr(value, "shape", None) != ()
    )
