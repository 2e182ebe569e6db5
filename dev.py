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
        subprocess.run(
            [interpreter, "-m", "pip", "install", "-qr", "requirements-dev.txt"], cwd=ROOT, check=True
        )
        installed.write_bytes(wanted)
    return str(interpreter)


if __name__ == "__main__":
    sessions = ["-s", *sys.argv[1:]] if sys.argv[1:] else []
    sys.exit(subprocess.run([python(), "-m", "nox", *sessions], cwd=ROOT).returncode)
