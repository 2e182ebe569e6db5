"""Runs the conformance suite and the benchmark on CUDA, within ten minutes and offline, and writes a report.

It installs nothing, and runs from a bare checkout: python -m conformance.gpu
"""

import argparse
import os
import signal
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from importlib.util import find_spec
from pathlib import Path

from conformance.benchmarks import report

ROOT = Path(__file__).parents[1]
SHARE_OF_TESTS = 0.6  # of the time

# Suite: (the packages that it needs beyond pytest, torch and JAX; Keras's backend; pytest's arguments)
_CORE = "conformance/test_core_against_torch.py"
_KERAS = ["conformance/test_keras_recorded.py", "conformance/test_keras.py"]
_ONE_RANK = "not (test_core or test_dtypes or rank1 or rank2 or test_configs)"
SUITES = {
    "core on torch": ([], "torch", [_CORE, "-k", "torch-plain"]),
    "core on JAX": ([], "jax", [_CORE, "-k", "jax"]),
    "core on TensorFlow": (["tensorflow"], "tensorflow", [_CORE, "-k", "tensorflow"]),
    "core against optax": (
        ["optax"],
        "jax",
        ["conformance/test_core_against_optax.py", "-k", "jax or torch-plain"],
    ),
    "torch drop-ins": ([], "torch", ["conformance/test_torch_drop_ins.py", "-k", "not (tiny or blocks)"]),
    "torch's samples": (["expecttest"], "torch", ["conformance/test_torch_samples.py"]),
    "Keras on torch": (["keras"], "torch", [*_KERAS, "-k", _ONE_RANK]),
    "Keras on JAX": (["keras"], "jax", [*_KERAS, "-k", _ONE_RANK]),
    "Keras on TensorFlow": (["keras", "tensorflow"], "tensorflow", [*_KERAS, "-k", _ONE_RANK]),
    **{
        f"metrics on {name}": (
            ["sklearn"],
            "jax",
            ["conformance/test_core_against_sklearn.py", "-k", f"values and {xp}"],
        )
        for name, xp in [("torch", "torch-plain"), ("JAX", "jax")]
    },
    "no synchronisation": (["sklearn", "array_api_strict"], "jax", ["tests/test_accelerator.py"]),
}

#: Each group of the benchmark, with what it needs. They run in this order while time lasts.
BENCHMARKS = {
    "large": [],
    "small": [],
    "medium": [],
    "fit-torch": ["keras"],
    "fit-jax": ["keras"],
    "linear": [],
    "jax-jit --only (mse|softmax_cross_entropy|sigmoid_cross_entropy).4099": ["optax", "sklearn"],
    "tf-xla --only (MeanSquaredError|logits).2053": ["keras", "tensorflow", "sklearn"],
    "layouts": [],
    "torch-compile": [],
}


def _run(arguments, needs, deadline, **environment):
    """A verdict, and the output. What cannot run, or finish in time, says so."""
    if missing := [name for name in needs if not find_spec(name)]:
        return f"not run: no {', '.join(missing)}", ""
    if time.monotonic() > deadline:
        return "out of time", ""
    path = os.pathsep.join([str(ROOT / "src"), *filter(None, [os.environ.get("PYTHONPATH")])])
    environment |= {"PYTHONPATH": path, "HF_HUB_OFFLINE": "1", "XLA_PYTHON_CLIENT_PREALLOCATE": "false"}
    with tempfile.TemporaryFile("w+") as output:
        command = [sys.executable, "-m", *arguments]
        streams = {"stdout": output, "stderr": subprocess.STDOUT, "start_new_session": True}
        with subprocess.Popen(command, cwd=ROOT, env=os.environ | environment, **streams) as process:
            try:
                verdict = "FAILED" if process.wait(deadline - time.monotonic()) else "passed"
            except subprocess.TimeoutExpired:
                os.killpg(process.pid, signal.SIGKILL)
                verdict = "out of time"
        output.seek(0)
        return verdict, output.read()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--report", type=Path, default=Path("gpu-report.md"))
    parser.add_argument("--seconds", type=float, default=560)
    parser.add_argument("--device", choices=["cuda", "cpu"], default="cuda", help="cpu rehearses the command")
    arguments, start = parser.parse_args(), time.monotonic()
    import torch

    if arguments.device == "cuda" and not torch.cuda.is_available():
        parser.error("torch finds no CUDA device")
    device = ["--device", arguments.device]

    def test(name):
        needs, backend, selection = SUITES[name]
        options = [
            *device,
            *["--without-tensorflow"] * ("tensorflow" not in needs),
            "--tb=short",
            "--maxfail=20",
        ]
        deadline = start + SHARE_OF_TESTS * arguments.seconds
        return _run(
            ["pytest", "-q", *options, *selection],
            needs,
            deadline,
            KERAS_BACKEND=backend,
            OMP_NUM_THREADS="1",
        )

    with ThreadPoolExecutor(os.cpu_count()) as pool:
        runs = dict(zip(SUITES, pool.map(test, SUITES), strict=True))
    for group, needs in BENCHMARKS.items():  # one at a time, on an idle device
        runs[group] = _run(
            ["conformance.benchmarks", *group.split(), *device], needs, start + arguments.seconds
        )

    rows, details = [["Run", "Result", "Tests"]], []
    for name, (verdict, output) in runs.items():
        lines = output.strip().splitlines()
        rows.append([name.partition(" --")[0], verdict, lines[-1] if lines and name in SUITES else ""])
        if verdict == "FAILED":
            details.append(f"### {name}\n\n```\n{output[-20_000:]}\n```\n")
        elif "### " in output:
            details.append("### " + output.partition("### ")[2])
    summary = (
        f"# lossmith on {arguments.device}\n\n{report.machine(arguments.device)}\n\n{report.table(rows)}"
    )
    arguments.report.write_text("\n".join([summary, *details]), "utf-8")
    print(summary, f"The whole report is in {arguments.report}.", sep="\n")
    sys.exit(
        any(
            verdict == "FAILED" or (name in SUITES and verdict == "out of time")
            for name, (verdict, _) in runs.items()
        )
    )


if __name__ == "__main__":
    main()
