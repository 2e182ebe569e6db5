"""A clear error for a package that is not installed."""

from importlib.util import find_spec


def require(package: str, extra: str, feature: str | None = None) -> None:
    """`feature` is what needs the package; by default the module that has the name of the extra."""
    if find_spec(package) is None:
        raise ModuleNotFoundError(
            f"{feature or 'lossmith.' + extra} needs {package}. Install the extra: lossmith[{extra}].",
            name=package,
        )
