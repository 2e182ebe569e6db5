"""The project's tasks. Arguments after `--` go to the tool."""

import runpy
from pathlib import Path

import nox

python = runpy.run_path(str(Path(__file__).with_name("dev.py")))["python"]

nox.options.default_venv_backend = "none"
nox.options.sessions = ["lint", "types", "tests", "conformance", "demo"]


def pytest(session, *arguments, **environment):
    # One thread a worker, or the frameworks' thread pools fight over the cores.
    command = [python(), "-m", "pytest", "-q", "-n", "auto", "--maxprocesses", "4", "--dist", "loadgroup"]
    session.run(*command, *arguments, *session.posargs, env={"OMP_NUM_THREADS": "1", **environment})


@nox.session
def tests(session):
    """Our own promises, on every backend, and the examples in docstrings and docs."""
    pytest(
        session,
        "tests",
        "src",
        "docs",
        "README.md",
        "--doctest-modules",
        "--doctest-glob=*.md",
        "--ignore=docs/examples",
        "--ignore=docs/reference.md",  # its examples run as docstrings
    )


@nox.session
def conformance(session):
    """Values and gradients against the live peers. Takes --device cpu|cuda and --without-tensorflow."""
    first = "jax" if "--without-tensorflow" in session.posargs else "tensorflow"
    pytest(session, "conformance", KERAS_BACKEND=first)
    # Ranks, dtypes and configs take the same path on every Keras backend, so the others repeat one rank.
    once = "not (test_core or test_dtypes or rank1 or rank2 or test_configs or saved_model)"
    for backend in sorted({"jax", "torch"} - {first}):
        files = [f"conformance/test_keras{part}.py" for part in ("", "_models", "_metrics")]
        # Optimising the machine code of a model that takes one step is slow. The demo fits an optimised one.
        pytest(session, *files, "-k", once, KERAS_BACKEND=backend, JAX_DISABLE_MOST_OPTIMIZATIONS="1")


@nox.session
def lint(session):
    session.run(python(), "-m", "ruff", "check", ".")
    session.run(python(), "-m", "ruff", "format", "--check", ".")


@nox.session
def types(session):
    session.run(python(), "-m", "mypy")


@nox.session
def bench(session):
    """Time and memory beside the peers. Takes group names and --device cpu|cuda."""
    session.run(python(), "-m", "conformance.benchmarks", *session.posargs)


@nox.session
def demo(session):
    """One classifier, trained in PyTorch, JAX and Keras on each of its backends."""
    session.run(python(), "docs/examples/demo.py", env={"TF_CPP_MIN_LOG_LEVEL": "3"})
