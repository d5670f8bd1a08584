"""The other programs that the build runs, and what it says when one is missing or fails."""

import shutil
import subprocess
from pathlib import Path

HERE = Path(__file__).resolve().parent
ROOT = HERE.parents[1]
NODE_MODULES = HERE / "node_modules"
OLDEST_NODE = 20
PATIENCE = 1800  # seconds for each program, on a slow network
GET_NODE = f"The playground needs Node.js {OLDEST_NODE} or newer, with npm, to build. Get it from https://nodejs.org."


class BuildError(Exception):
    """A failure with a message for the user."""


def run(job: str, *command: str | Path, folder: Path = HERE) -> str:
    """Run a program and return what it printed. `job` completes the sentence "Could not ..."."""
    try:
        result = subprocess.run(
            command, cwd=folder, capture_output=True, encoding="utf-8", errors="replace", timeout=PATIENCE
        )
    except subprocess.TimeoutExpired:
        raise BuildError(f"Could not {job} within {PATIENCE} seconds.") from None
    if result.returncode != 0:
        raise BuildError(f"Could not {job}:\n{result.stdout}{result.stderr}")
    return result.stdout


def find(program: str) -> str:
    path = shutil.which(program)
    if path is None:
        raise BuildError(f"The program {program} was not found. {GET_NODE}")
    return path


def check_node() -> None:
    version = run("start Node.js", find("node"), "--version").strip()
    major = int(version.removeprefix("v").split(".")[0])
    if major < OLDEST_NODE:
        raise BuildError(f"Your Node.js is {version}, which is too old. {GET_NODE}")
    find("npm")


def install_npm_packages() -> None:
    """Install once, and again when the pins change. npm checks each package against its hash in the lock file."""
    stamp = NODE_MODULES / ".installed"
    pins = (HERE / "package.json").read_bytes() + (HERE / "package-lock.json").read_bytes()
    if stamp.exists() and stamp.read_bytes() == pins:
        return
    print("Downloading the JavaScript packages", flush=True)
    run("install the JavaScript packages", find("npm"), "ci", "--ignore-scripts", "--no-audit", "--no-fund")
    stamp.write_bytes(pins)
