"""Runs sessions of noxfile.py on a machine that has only Python: python dev.py tests conformance

The frameworks are large, so all sessions share one environment, .venv, built on first use.
"""

import os
import subprocess
import sys
import venv
from pathlib import Path

ROOT = Path(__file__).resolve().parent
ENVIRONMENT = ROOT / ".venv"


def python():
    """The environment's interpreter, with the current requirements installed."""
    interpreter = ENVIRONMENT / ("Scripts/python.exe" if os.name == "nt" else "bin/python")
    wanted = b"".join((ROOT / name).read_bytes() for name in ("requirements-dev.txt", "pyproject.toml"))
    installed = ENVIRONMENT / "installed-from"
    if not installed.exists() or installed.read_bytes() != wanted:
        venv.create(ENVIRONMENT, with_pip=True, symlinks=os.name != "nt")
        print(f"Installing into {ENVIRONMENT}", flush=True)
        install = ["pip", "install", "--no-compile", "-qr", "requirements-dev.txt"]
        subprocess.run([interpreter, "-m", *install], cwd=ROOT, check=True)
        # pip would byte-compile on one core, the packages' own tests included. Like pip, pass over the
        # files that do not compile: some are written for a newer Python.
        compile_all = ["compileall", "-qq", "-j0", "-x", r"site-packages.*[/\\]tests[/\\]", ENVIRONMENT]
        subprocess.run([interpreter, "-W", "ignore", "-m", *compile_all], check=False)
        installed.write_bytes(wanted)
    return str(interpreter)


if __name__ == "__main__":
    sessions = ["-s", *sys.argv[1:]] if sys.argv[1:] else []
    sys.exit(subprocess.run([python(), "-m", "nox", *sessions], cwd=ROOT).returncode)
