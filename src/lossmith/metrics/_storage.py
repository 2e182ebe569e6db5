"""States as flat NumPy arrays, and those as .npz files."""

import os
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import IO, Any, TypeAlias

import numpy as np

from lossmith._backends import Array
from lossmith.metrics._site import HOST
from lossmith.metrics._tally import Part, Tally

FORMAT_VERSION = 1

File: TypeAlias = str | os.PathLike[str] | IO[bytes]


def require_keys(found: Collection[str], tallies: Mapping[str, Tally]) -> None:
    if len(found) != len(tallies) or any(key not in found for key in tallies):  # Dynamo 2.11 misjudges sets
        raise ValueError(
            f"The state is of another configuration: it holds {', '.join(sorted(map(str, found))) or 'nothing'}, "
            f"but this metric keeps {', '.join(sorted(tallies))}."
        )


def flatten(tallies: Mapping[str, Tally], state: Mapping[str, Part]) -> dict[str, Array]:
    arrays = {"format_version": np.array(FORMAT_VERSION)}
    for key, tally in tallies.items():
        arrays |= {f"{key}.{name}": x.copy() for name, x in tally.to_arrays(state[key]).items()}
    return arrays


def unflatten(tallies: Mapping[str, Tally], arrays: Mapping[str, Array], like: Array) -> dict[str, Part]:
    if "format_version" not in arrays:
        raise ValueError("These arrays have no format_version, so they are no saved state of a metric.")
    if (version := HOST.fetch(arrays["format_version"]).tolist()) != FORMAT_VERSION:
        raise ValueError(f"The state has format version {version}, not {FORMAT_VERSION}. Upgrade lossmith.")
    parts: dict[str, Part] = {}
    for path in arrays.keys() - {"format_version"}:
        key, _, name = path.rpartition(".")
        parts.setdefault(key, {})[name] = arrays[path]
    require_keys(parts, tallies)
    return {key: tally.from_arrays(parts[key], like) for key, tally in tallies.items()}


def write(file: File, arrays: Mapping[str, Any]) -> None:
    if not isinstance(file, str | os.PathLike):
        np.savez(file, **arrays)
        return
    draft = Path(f"{os.fspath(file)}.{os.getpid()}.part")  # a failed write must leave the old file whole
    try:
        with draft.open("wb") as stream:
            np.savez(stream, **arrays)
        draft.replace(file)
    finally:
        draft.unlink(missing_ok=True)


def read(file: File) -> dict[str, Array]:
    from zipfile import BadZipFile  # slow to import

    try:
        with np.lib.npyio.NpzFile(file, allow_pickle=False) as archive:  # type: ignore[arg-type]
            return dict(archive)
    except (BadZipFile, ValueError, EOFError) as error:
        raise ValueError(f"{file} is no saved state of a metric, or is damaged: {error}") from None
