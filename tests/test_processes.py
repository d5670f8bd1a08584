"""The tests' own way to start a process."""

import sys

import pytest

from tests import processes

# The grandchild inherits the pipe, so the pipe ends only when the grandchild has ended too.
WITH_A_GRANDCHILD = """
import subprocess, sys
grandchild = subprocess.Popen([sys.executable, "-c", "import time; time.sleep(100); print('survived')"])
print("started", flush=True)
grandchild.wait()
"""


def python(code):
    return [sys.executable, "-S", "-c", code]


def test_run_passes_input_and_returns_both_outputs_and_the_status():
    code = "import sys; print(input().upper()); sys.exit('failed')"
    result = processes.run(python(code), input="quiet", capture_output=True, text=True)
    assert (result.stdout, result.stderr, result.returncode) == ("QUIET\n", "failed\n", 1)


def test_output_of_a_command_that_fails_is_an_error():
    assert processes.output(python("print(6 * 7)")) == "42\n"
    with pytest.raises(processes.CalledProcessError):
        processes.output(python("raise SystemExit(3)"))


def test_end_reaches_the_children_of_the_process():
    with processes.started(python(WITH_A_GRANDCHILD), stdout=processes.PIPE, text=True) as process:
        assert process.stdout.readline() == "started\n"
        processes.end(process)
        assert process.stdout.read() == ""


def test_timeout_ends_the_process_and_is_an_error(monkeypatch):
    ended = []
    end = processes.end
    monkeypatch.setattr(processes, "end", lambda process: (ended.append(process), end(process)))
    with pytest.raises(processes.TimeoutExpired):
        processes.run(python(WITH_A_GRANDCHILD), capture_output=True, timeout=0.1)
    assert ended[0].returncode not in (None, 0)
