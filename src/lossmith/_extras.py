"""A clear error for a package that is not installed."""

from importlib.util import find_spec


def require(package: str, extra: str) -> None:
    """Each extra has the name of the module that needs it."""
    if find_spec(package) is None:
        raise ModuleNotFoundError(
            f"lossmith.{extra} needs {package}. Install the extra: lossmith[{extra}].", name=package
        )
