"""minigrad leaves the process as it found it."""

import os
import platform
import sys
from pathlib import Path

import pytest

from tests import processes

ROOT = Path(__file__).parents[2]


def output_of(code, **environment):
    command = [sys.executable, "-c", code]
    done = processes.run(command, cwd=ROOT, env=os.environ | environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout


MEMORY = """
import numpy as np
import minigrad as mg
{}
def resident():
    return int(open("/proc/self/statm").read().split()[1]) * 4096
before = resident()
arrays, last = [np.ones(10**6) for _ in range(40)], np.ones(10**5 * 3)
del arrays
print((resident() - before) > 10**8)
"""
TRAIN = "mg.ones(1, requires_grad=True).backward()"


@pytest.mark.skipif(platform.libc_ver()[0] != "glibc", reason="it concerns glibc's allocator")
@pytest.mark.parametrize(("line", "setting", "kept"), [("", "", False), (TRAIN, "", True), (TRAIN, "0", False)])
def test_freed_memory_is_kept_only_once_training_starts(line, setting, kept):
    assert output_of(MEMORY.format(line), MINIGRAD_KEEP_MEMORY=setting) == f"{kept}\n"


def test_import_changes_no_setting():
    code = """
import logging, os, random, signal, sys, threading, warnings
import numpy as np
def settings():
    return repr([
        np.geterr(), np.get_printoptions(), random.getstate(), np.random.get_state(), warnings.filters, os.environ,
        sys.stdout.errors, sys.path, sys.meta_path, sys.getrecursionlimit(), signal.getsignal(signal.SIGINT),
        threading.enumerate(), logging.root.handlers, __import__("gc").get_threshold(),
    ])
before = settings()
import minigrad
print(settings() == before)
"""
    assert output_of(code) == "True\n"
