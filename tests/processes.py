"""The one way for a test to start a process: with a time limit that also ends the process's children."""

import contextlib
import os
import signal
import subprocess
from subprocess import DEVNULL, PIPE, STDOUT, CalledProcessError, TimeoutExpired  # noqa: F401  (for the tests)


def end(process):
    """Kill a process from `started`, and all that it started."""
    if os.name == "nt":
        subprocess.run(["taskkill", "/F", "/T", "/PID", str(process.pid)], capture_output=True, timeout=30)
    else:
        with contextlib.suppress(ProcessLookupError, PermissionError):  # they have all ended
            os.killpg(process.pid, signal.SIGKILL)


@contextlib.contextmanager
def started(command, **options):
    """`subprocess.Popen`, in a process group of its own that ends with the block."""
    with subprocess.Popen(command, start_new_session=True, **options) as process:
        try:
            yield process
        finally:
            end(process)


def run(command, *, timeout=120, check=False, input=None, capture_output=False, **options):
    """`subprocess.run`, whose own timeout ends only the first process, and then waits for the others' output."""
    if capture_output:
        options |= {"stdout": PIPE, "stderr": PIPE}
    if input is not None:
        options["stdin"] = PIPE
    with started(command, **options) as process:
        stdout, stderr = process.communicate(input, timeout)
    result = subprocess.CompletedProcess(command, process.returncode, stdout, stderr)
    if check:
        result.check_returncode()
    return result


def output(command, **options):
    """What a command that must succeed prints, as text."""
    return run(command, check=True, stdout=PIPE, text=True, **options).stdout
