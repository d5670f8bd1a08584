"""The C back end beside threads, fork and Ctrl-C. A test that needs a process of its own runs a script."""

import os
import sys
from pathlib import Path

import pytest

from tests import processes

forks = pytest.mark.skipif(not hasattr(os, "fork"), reason="no fork")

START = """
import os, sys, threading, time
import minigrad as mg

def train():
    "Prints the back end and the gradient, which is 24 rows times 20 steps."
    from minigrad.engine.support import threads
    from minigrad.scan.compiler import toolchain
    toolchain._WORK_FOR_A_THREAD, threads.thread_count = 1, lambda: 3
    w = mg.zeros(4, 4, requires_grad=True)
    ys = mg.scan(lambda h, x: (h @ w + x, h @ w), mg.ones(24, 4), mg.ones(20, 24, 4))[1]
    ys.sum().backward()
    print(mg.last_scan().backend, *set(w.grad.flatten().tolist()), flush=True)

def train_in_a_child():
    child = os.fork()
    if child == 0:
        train()
        sys.exit()
    os.waitpid(child, 0)
"""


def run(code, before="", **variables):
    command = [sys.executable, "-W", "ignore::DeprecationWarning", "-c", before + START + code]
    root = Path(__file__).parents[2]
    environment = os.environ | variables
    result = processes.run(command, capture_output=True, text=True, cwd=root, env=environment)
    assert (result.returncode, result.stderr) == (0, "")
    return result.stdout.splitlines()


@pytest.mark.parametrize("first", ["", "train()"], ids=["first use", "workers exist"])
def test_thread_trains_after_the_main_thread_has_ended(first, needs_compiler):
    code = f"{first}\nthreading.Thread(target=lambda: (threading.main_thread().join(), train())).start()"
    assert run(code) == ["c 480.0"] * (2 if first else 1)


@forks
def test_child_trains_when_its_parent_has_workers(needs_compiler):
    assert run("train(); assert threading.active_count() == 3; train_in_a_child(); train()") == ["c 480.0"] * 3


@forks
def test_child_and_parent_train_after_a_fork_during_a_compile(needs_compiler, tmp_path):
    gated = tmp_path / "gated"  # its first call goes on only when the child has ended
    wait = f'while [ ! -e "{tmp_path}/go" ] && [ -e "{gated}" ]; do sleep 0.05; done'
    gated.write_text(f'#!/bin/sh\nif mkdir "{tmp_path}/started"; then {wait}; fi\nexec {os.getenv("CC", "cc")} "$@"\n')
    gated.chmod(0o755)
    code = f"""
threading.Thread(target=train).start()
while not os.path.exists(r"{tmp_path}/started"):
    time.sleep(0.01)
train_in_a_child()
os.mkdir(r"{tmp_path}/go")
"""
    assert run(code, CC=str(gated)) == ["c 480.0"] * 2


def test_python_without_ctypes_uses_numpy_quietly():
    assert run("train()", before="import sys; sys.modules['_ctypes'] = None") == ["numpy 480.0"]


SHARED_LOOP = """
import numpy as np
from minigrad.scan.compiler import toolchain

def repeat_in_threads(*jobs):
    def repeat(job):
        for _ in range(30):
            job()
    threads = [threading.Thread(target=repeat, args=[job]) for job in jobs]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()

def fork_and_check():
    child = os.fork()
    if child == 0:
        os._exit(compute() != alone)
    assert os.waitpid(child, 0)[1] == 0

def check():
    assert compute() == alone

xs = mg.randn(20, 16, 8)
"""


def test_shared_loops_give_the_same_bits_while_others_multiply_and_after_a_fork(needs_compiler):
    """It forks when no other thread runs: with NumPy alone, a fork during another thread's product can hang."""
    code = """
layer = mg.nn.LSTM(8, 32)

def compute():
    return mg.autograd.grad(layer(xs)[0].square().sum(), layer.weight_hh_l0)[0].numpy().tobytes()

alone = compute()
toolchain._WORK_FOR_A_THREAD = 1
big = np.ones((300, 300))
repeat_in_threads(check, check, lambda: big @ big)
if hasattr(os, "fork"):
    for _ in range(3):
        fork_and_check()
        check()
print(mg.last_scan().backend)
"""
    assert run(SHARED_LOOP + code, OPENBLAS_NUM_THREADS="2") == ["c"]


@forks
def test_a_child_that_is_forked_during_a_shared_product_has_blass_own_setting():
    code = """
from minigrad.engine.support import threads
tall = mg.randn(600, 200)

def compute():
    return threads.thread_count(), (tall @ tall.T).numpy().tobytes()

alone = compute()
repeat_in_threads(check, fork_and_check)
print("done")
"""
    assert run(SHARED_LOOP + code, OPENBLAS_NUM_THREADS="2") == ["done"]
