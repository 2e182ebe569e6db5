"""The project's tasks. Arguments after `--` go to the tool."""

import runpy
import sys
import tempfile
import tomllib
from pathlib import Path

import nox

ROOT = Path(__file__).resolve().parent
python = runpy.run_path(str(ROOT / "dev.py"))["python"]

nox.options.envdir = str(Path(tempfile.gettempdir(), "lossmith-nox"))  # outside the checkout
nox.options.default_venv_backend = "none"
nox.options.sessions = ["lint", "types", "docs", "demo", "examples", "tests", "conformance"]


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
        "--ignore=tests/typing",
        "--ignore-glob=docs/reference*",  # their examples run as docstrings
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
    session.run(str(Path(python()).with_name("lint-imports")), "--no-cache")


@nox.session
def types(session):
    session.run(python(), "-m", "mypy")
    session.run(python(), "-m", "mypy", "tests/typing/usage.py")  # what a user's checker sees


@nox.session
def docs(session):
    """The manual, in site/."""
    session.run(python(), "-m", "sphinx", "-q", "--fail-on-warning", "--fresh-env", "docs", "site")


@nox.session
def bench(session):
    """Time and memory beside the peers. Takes group names and --device cpu|cuda."""
    session.run(python(), "-m", "conformance.benchmarks", *session.posargs)


@nox.session
def demo(session):
    """One classifier, trained in PyTorch, JAX and Keras on each of its backends."""
    session.run(python(), "docs/examples/demo.py", env={"TF_CPP_MIN_LOG_LEVEL": "3"})


@nox.session
def examples(session):
    """Real training stacks."""
    for name in ("sklearn_scorer", "lightning_module", "flax_nnx", "keras_tagger", "finetune_gpt2"):
        session.run(python(), f"docs/examples/{name}.py", env={"TF_CPP_MIN_LOG_LEVEL": "3"})


@nox.session
def gpu(session):
    """Conformance and benchmarks on CUDA. It uses the Python that runs nox, since ours has builds for the CPU."""
    session.run(sys.executable, "-m", "conformance.gpu", *session.posargs)


#: Each guide, with the extras that it needs.
GUIDES = {"numpy": "", "pytorch": "torch", "jax": "jax", "tensorflow": "tensorflow", "keras": "keras,jax"}
for_each_guide = nox.parametrize("guide", list(GUIDES), ids=list(GUIDES))


def follow_guide(session, guide, source, *pins):
    """Install as a user would, and run the quick start and the guide from outside the checkout."""
    session.install("-q", f"lossmith[{GUIDES[guide]}] @ {source}", *pins, *session.posargs)
    pages = [str(ROOT / page) for page in ("README.md", "docs/index.md", f"docs/{guide}.md")]
    with tempfile.TemporaryDirectory() as folder, session.chdir(folder):
        environment = {"KERAS_BACKEND": "jax" if guide == "keras" else None, "PYTHONPATH": None}
        session.run("python", "-m", "doctest", *pages, env=environment)


def wheel(session):
    folder = Path(session.create_tmp()).resolve()
    session.run("python", "-m", "pip", "wheel", "-q", "--no-deps", "--wheel-dir", str(folder), str(ROOT))
    return max(folder.glob("*.whl")).as_uri()


@nox.session(python=["3.11", "3.12", "3.13"], venv_backend="venv")
@for_each_guide
def install(session, guide):
    """From a wheel. Arguments go to pip, as do those of the next two."""
    follow_guide(session, guide, wheel(session))


@nox.session(venv_backend="venv")
@for_each_guide
def install_from_git(session, guide):
    follow_guide(session, guide, f"git+file://localhost{ROOT.as_uri().removeprefix('file://')}")


@nox.session(python="3.11", venv_backend="venv")
@for_each_guide
def oldest(session, guide):
    """With each requirement at its lower bound. NumPy's run also tries the extras that are no framework."""
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    extras = GUIDES[guide].split(",") if GUIDES[guide] else ["plot", "masks", "text", "bleurt"]
    declared = project["dependencies"] + [
        x for extra in extras for x in project["optional-dependencies"][extra]
    ]
    follow_guide(session, guide, wheel(session), *[x.replace(">=", "==") for x in declared])
    session.run("python", "-I", str(ROOT / "tests/installed.py"), *extras)
