"""Set up a virtual environment in this checkout, and run the demo, the playground or the tests in it.

    python tools/run.py demo [TEXT_FILE] [--cell rnn|lstm|gru] [--out DIR]
    python tools/run.py playground [--port NUMBER | --out DIR]
    python tools/run.py test [PYTEST ARGUMENTS]

It needs Python 3.11 or newer, and Node.js for the playground.
The environment is .venv; delete that folder to start afresh.
"""

from __future__ import annotations  # an older Python must get as far as our message

import io
import os
import runpy
import signal
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
ENVIRONMENT = ROOT / ".venv"
PYTHON = ENVIRONMENT / ("Scripts/python.exe" if os.name == "nt" else "bin/python")
PATIENCE = 1800  # seconds for each step of installing, on a slow network


def succeeds(command: list[str | Path]) -> bool:
    """Run one step of installing, with a time limit that also ends the programs that it starts."""
    processes = runpy.run_path(str(ROOT / "tests/processes.py"))
    try:
        status: int = processes["run"](command, timeout=PATIENCE).returncode
    except subprocess.TimeoutExpired as error:
        sys.exit(str(error))
    return status == 0


def install(extras: str) -> None:
    """Install once for each set of extras, and again when setup.cfg changes."""
    stamp = ENVIRONMENT / f"installed{extras}"
    settings = (ROOT / "setup.cfg").read_bytes()
    if PYTHON.exists() and stamp.exists() and stamp.read_bytes() == settings:
        return
    print(f"Installing minigrad{extras} into {ENVIRONMENT}", flush=True)
    if not succeeds([sys.executable, "-m", "venv", ENVIRONMENT]):
        sys.exit("Python could not make a virtual environment. On Debian or Ubuntu: apt install python3-venv")
    options = ["-q", "--disable-pip-version-check", "--no-compile"]
    if not succeeds([PYTHON, "-m", "pip", "install", *options, "-e", f"{ROOT}{extras}"]):
        sys.exit("pip could not install minigrad: see its message above.")
    stamp.write_bytes(settings)


def main(command: str | None = None, *arguments: str) -> int:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # the console may lack characters of the checkout's path
    if sys.version_info < (3, 11):  # noqa: UP036  (an older Python may run this script)
        sys.exit(f"minigrad needs Python 3.11 or newer, and this is {sys.version.split()[0]}")
    if command not in ("demo", "playground", "test"):
        sys.exit(__doc__)
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)  # a module is compiled when first imported, and only then
    install("[test]" if command == "test" else "")
    # The commands use this terminal, and get no time limit here. setup.cfg sets one for each test.
    signal.signal(signal.SIGINT, lambda *_: None)  # Ctrl-C reaches the child too, and is the child's to handle
    if command == "demo":
        return subprocess.call([PYTHON, "-m", "minigrad", "demo", *arguments])
    if command == "playground":
        return subprocess.call([PYTHON, ROOT / "tools/playground/build.py", *arguments])
    one_thread = os.environ | {"OPENBLAS_NUM_THREADS": "1", "OMP_NUM_THREADS": "1"}  # each core has its own process
    sharing = ["-n", "auto", "--dist", "worksteal"]  # neighbouring tests stay together, and reuse their compiled loops
    return subprocess.call([PYTHON, "-m", "pytest", *sharing, *arguments], cwd=ROOT, env=one_thread)


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
