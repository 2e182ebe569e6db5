"""Each framework's own engine reproduces the single-process result. The programs are in many_devices/."""

import os
import subprocess
import sys
from pathlib import Path

import pytest


def run(name, *arguments):
    environment = os.environ | {
        "CUDA_VISIBLE_DEVICES": "",
        "JAX_PLATFORMS": "cpu",
        "KERAS_BACKEND": "tensorflow",
    }
    command = [sys.executable, "-m", f"tests.many_devices.{name}", *map(str, arguments)]
    return subprocess.Popen(
        command, cwd=Path(__file__).parents[1], env=environment, stdout=subprocess.PIPE, text=True
    )


def assert_pass(*processes):
    try:
        assert [process.communicate(timeout=300)[0].splitlines()[-1:] for process in processes] == [
            ["agree"]
        ] * len(processes)
    finally:
        for process in processes:
            process.kill()
            process.communicate()


def test_two_gloo_processes(tmp_path):
    assert_pass(*[run("gloo", rank, tmp_path) for rank in range(2)])


def test_four_devices_in_one_mesh():
    assert_pass(run("mesh"))


@pytest.mark.tensorflow
def test_mirrored_strategy():
    assert_pass(run("mirrored"))
