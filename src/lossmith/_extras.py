"""A clear error for a framework that is not installed."""

from importlib.util import find_spec


def require(framework: str) -> None:
    if find_spec(framework) is None:
        raise ModuleNotFoundError(
            f"lossmith.{framework} needs {framework}. Install the extra: lossmith[{framework}].",
            name=framework,
        )
