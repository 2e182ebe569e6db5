"""Options and fixtures shared by tests/ and conformance/."""

import gc
import os
from pathlib import Path

import pytest

os.environ.setdefault("KERAS_BACKEND", "tensorflow")
os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "2")
os.environ.setdefault("AUTOGRAPH_STRICT_CONVERSION", "1")  # an error where users would get a warning
os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")  # three frameworks share one GPU
os.environ.setdefault("TF_FORCE_GPU_ALLOW_GROWTH", "true")

from conformance.frameworks import FRAMEWORKS, Framework

# Each fixture runs a test on the frameworks that can do what its name says.
_FIXTURES = {
    "xp": lambda framework: True,
    "autodiff": lambda framework: framework.differentiates,
    "traced": lambda framework: framework.compiles,
}


def pytest_addoption(parser):
    parser.addoption("--device", choices=["cpu", "cuda"], default="cpu")
    parser.addoption("--without-tensorflow", action="store_true", help="for a machine that cannot have it")


def _chosen(config):
    without = config.getoption("--without-tensorflow")
    return {name: kind for name, kind in FRAMEWORKS.items() if not (without and name == "tensorflow")}


def _share_jax_compiles(config):
    """Workers and runs compile the same programs, and an eager loop compiles its own on every call."""
    os.environ.setdefault("JAX_COMPILATION_CACHE_DIR", str(config.rootpath / ".jax_cache"))
    os.environ.setdefault("JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS", "0")
    # A worker may meet an entry that another is still writing. JAX then warns, and compiles.
    config.addinivalue_line("filterwarnings", "ignore:Error reading persistent compilation cache entry")


def pytest_configure(config):
    config.addinivalue_line("markers", "tensorflow: needs TensorFlow")
    config.addinivalue_line("markers", "keras_reference: needs Keras to run on TensorFlow")
    device = config.getoption("--device")
    if device == "cpu":
        os.environ["CUDA_VISIBLE_DEVICES"] = ""
        _share_jax_compiles(config)
        return
    for name, kind in _chosen(config).items():
        if kind.differentiates and not kind(device).has_gpu():
            raise pytest.UsageError(f"--device cuda, but {name} finds no CUDA device")


def pytest_collection(session):
    """Runs in each process that will run tests, which xdist's controller is not."""
    # The frameworks make millions of lasting objects, which the collector would walk again and again.
    gc.set_threshold(100_000)
    if session.config.getoption("--device") == "cpu":
        from conformance import cheap_compiles

        cheap_compiles.install()


def pytest_collection_finish():
    gc.freeze()


def pytest_generate_tests(metafunc):
    for fixture, wanted in _FIXTURES.items():
        if fixture in metafunc.fixturenames:
            names = [name for name, kind in _chosen(metafunc.config).items() if wanted(kind)]
            if getattr(metafunc.module, "ONE_VARIANT_EACH", False):
                names = [name for name in names if "-" not in name]
            metafunc.parametrize(fixture, names, indirect=True)


def _repeats_on_jax(item):
    """Eager JAX compiles for each shape, so the catalog meets it at one rank, and elsewhere in one form a loss."""
    parameters = item.callspec.params if hasattr(item, "callspec") else {}
    if "loss" not in parameters or "jax" not in (parameters.get(fixture) for fixture in _FIXTURES):
        return False
    from conformance.catalog import LOSSES, ONE_OF_EACH

    if "shape" in parameters:
        return len(parameters["shape"]) != 2
    return parameters["loss"] in LOSSES and parameters["loss"] not in ONE_OF_EACH


@pytest.hookimpl(tryfirst=True)  # before xdist reads the groups
def pytest_collection_modifyitems(config, items):
    for item in items:
        if "jax" in item.name:  # eager JAX compiles each operation once a process, so keep it in one
            item.add_marker(pytest.mark.xdist_group("jax"))
        elif "xp" in getattr(item, "fixturenames", ()):  # thousands of short tests, slow to hand out singly
            item.add_marker(pytest.mark.xdist_group(item.originalname))
    unwanted = set()
    if config.getoption("--without-tensorflow"):
        unwanted |= {"tensorflow", "keras_reference"}
    if os.environ["KERAS_BACKEND"] != "tensorflow":
        unwanted.add("keras_reference")
    dropped = {item for item in items if any(item.get_closest_marker(name) for name in unwanted)}
    dropped |= set(filter(_repeats_on_jax, items))
    config.hook.pytest_deselected(items=list(dropped))
    items[:] = [item for item in items if item not in dropped]


@pytest.fixture
def device(request):
    return request.config.getoption("--device")


@pytest.fixture(scope="session")
def shared_data():
    """The folder of reference data, which is not part of the project. Once it is named, nothing skips."""
    if "LOSSMITH_TEST_DATA" not in os.environ:
        pytest.skip("LOSSMITH_TEST_DATA does not name the folder of reference data")
    return Path(os.environ["LOSSMITH_TEST_DATA"])


def _framework(request, device, monkeypatch) -> Framework:
    framework = FRAMEWORKS[request.param](device)
    framework.prepare(monkeypatch)
    return framework


xp, autodiff, traced = (pytest.fixture(_framework, name=name) for name in _FIXTURES)
