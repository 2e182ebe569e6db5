"""Finds a checkpoint's folder, and reads the settings in it."""

import functools
import json
import os
import re
from pathlib import Path, PureWindowsPath
from typing import Any

from lossmith._extras import require

#: Work that ends sooner shows no progress bar.
QUIET_SECONDS = 2.0

_HUB_NAME = re.compile(r"\w[\w.-]*/[\w.-]+", re.ASCII)
_HUB_FILES = ["*config.json", "tokenizer.json", "vocab.txt", "*.model", "model*.safetensors*", "variables/*"]
_REQUIRED: Any = object()


def need(package: str) -> None:
    require(package, "bleurt", "text.Bleurt")


def locate(checkpoint: str | os.PathLike[str]) -> Path | str:
    """The absolute path of a folder, or else a name on the Hugging Face Hub."""
    path = Path(checkpoint).expanduser()
    if path.is_dir():
        return path.absolute()
    if path.exists():
        raise NotADirectoryError(f"{path} is a file. Pass the checkpoint's folder, unpacked if it is a zip.")
    missing = f"There is no folder {path.absolute()}"
    if not (isinstance(checkpoint, str) and _HUB_NAME.fullmatch(checkpoint)):
        raise FileNotFoundError(
            f"{missing}. Pass a checkpoint's folder, or a Hub name such as 'owner/model'."
        )
    if path.parent.is_dir():  # a slip in a path must not fetch a stranger's model
        raise FileNotFoundError(
            f"{missing}. As {path.parent} is a folder here, this is not taken as a Hub name."
        )
    return checkpoint


def find_folder(source: Path | str, revision: str | None) -> Path:
    """The folder of what `locate` found. A model on the Hub is downloaded."""
    if isinstance(source, Path):
        if revision is not None:
            raise ValueError(f"revision is for a Hub name, but {source} is a folder.")
        return source
    need("huggingface_hub")
    import huggingface_hub
    from huggingface_hub.utils.tqdm import tqdm

    class LateBar(tqdm):
        __init__ = functools.partialmethod(tqdm.__init__, delay=QUIET_SECONDS)

    try:
        folder = huggingface_hub.snapshot_download(
            source, revision=revision, allow_patterns=_HUB_FILES, tqdm_class=LateBar
        )
    except (OSError, ValueError) as error:
        raise FileNotFoundError(
            f"There is no folder {Path(source).absolute()}, and the Hub did not supply {source!r}: {error}"
        ) from error
    return Path(folder)


def file_in(folder: Path, name: str) -> Path:
    """A file that a checkpoint names. Links are followed, since the Hub's cache is made of them."""
    parsed = PureWindowsPath(name)  # which knows both separators, and drives
    if parsed.anchor or ".." in parsed.parts:
        raise ValueError(f"The checkpoint names the file {name!r}, which is outside its folder {folder}.")
    if not (folder / name).is_file():
        raise FileNotFoundError(f"The checkpoint {folder} lacks {name}.")
    return folder / name


class Settings:
    """A JSON object in a file. Errors name the file and the setting."""

    def __init__(self, folder: Path, name: str, *, optional: bool = False) -> None:
        self.path = folder / name
        content = b"{}" if optional and not self.path.exists() else file_in(folder, name).read_bytes()
        try:
            self._values = json.loads(content)  # as bytes, which may start with a BOM
        except ValueError as error:
            raise ValueError(f"{self.path} is not valid JSON: {error}") from None
        if not isinstance(self._values, dict):
            raise ValueError(f"{self.path} must hold a JSON object.")

    def get(self, name: str, kind: type, default: Any = _REQUIRED) -> Any:
        """The default stands in for null too. An integer must be positive."""
        value = self._values.get(name)
        if value is None and default is not _REQUIRED:
            return default
        if kind is int and type(value) is float and value.is_integer():  # JSON has one kind of number
            value = int(value)
        if (type(value) is int and value < 1) or type(value) is not kind:
            wanted = "positive int" if kind is int else kind.__name__
            raise ValueError(f"{self.path} must give {name} as a {wanted}, but has {value!r}.")
        return value

    def choice(self, name: str, *implemented: Any) -> Any:
        """A setting of which only these values are implemented. The first is its default."""
        value = self.get(name, type(implemented[0]), implemented[0])
        if value not in implemented:
            listed = " or ".join(map(repr, implemented))
            raise ValueError(f"{self.path} has {name}={value!r}, but text.Bleurt implements only {listed}.")
        return value
