"""Sharing work among threads, and the user's limits on them."""

import os
import sys
import threading
import weakref
from pathlib import Path

import numpy as np
import pytest

import minigrad as mg
from minigrad.engine.support import threads, workers
from tests import processes

threadpoolctl = pytest.importorskip("threadpoolctl")

HALVES = [slice(0, 1), slice(1, 2)]


def on_both(job):
    """Run `job(is_worker)` once in this thread and once in a worker."""
    both_have_begun, caller = threading.Barrier(2, timeout=60), threading.current_thread()

    def run(part):
        both_have_begun.wait()
        job(threading.current_thread() is not caller)

    workers.share(run, HALVES, 2)


@pytest.mark.parametrize("multiple", [1, 4, 16])
@pytest.mark.parametrize("count", [1, 2, 3, 7])
@pytest.mark.parametrize("length", [1, 15, 16, 17, 100])
def test_slices_hold_each_row_once(length, count, multiple):
    parts = workers.slices(length, count, multiple)
    assert [row for part in parts for row in range(length)[part]] == list(range(length))
    assert len(parts) <= count and all(part.start % multiple == 0 for part in parts)


@pytest.mark.parametrize(("in_worker", "error"), [(True, ZeroDivisionError), (False, KeyboardInterrupt)])
def test_an_error_reaches_the_caller_and_the_worker_lives_on(in_worker, error):
    def fail(is_worker):
        if is_worker == in_worker:
            raise error

    with pytest.raises(error):
        on_both(fail)
    done = []
    on_both(done.append)
    assert sorted(done) == [False, True]


def test_an_idle_worker_keeps_no_array_alive():
    array, freed = np.ones(3), threading.Event()
    weakref.finalize(array, freed.set)
    on_both(array.__add__)
    del array
    assert freed.wait(60)


def test_the_caller_does_every_part_when_no_thread_can_start(monkeypatch):
    def refuse(thread):
        raise RuntimeError("can't start new thread")

    monkeypatch.setattr(workers, "_inboxes", [])
    monkeypatch.setattr(threading.Thread, "start", refuse)
    done = []
    workers.share(done.append, HALVES, 2)
    assert done == HALVES


LAYOUTS = {
    "rows": lambda x: x,
    "columns": np.asfortranarray,
    "a window": lambda x: np.pad(x, 3)[3:-3, 3:-3],
    "every other": lambda x: x.repeat(2, 1)[:, ::2],
    "reversed": lambda x: x[::-1],
    "broadcast": lambda x: np.broadcast_to(x[:1], x.shape),
}


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize(("height", "depth", "width"), [(701, 530, 45), (520, 513, 1001)])
def test_a_shared_product_is_exact_for_whole_numbers(height, depth, width, layout, monkeypatch):
    monkeypatch.setattr(threads, "thread_count", lambda: 3)
    random = np.random.default_rng(0)
    a, b = (LAYOUTS[layout](random.integers(-9, 9, shape).astype("f")) for shape in [(height, depth), (depth, width)])
    right = np.einsum("ij,jk->ik", a, b)  # without BLAS
    assert np.array_equal(mg.engine.ops.matmul(a, b), right)


TRAINING = """
import threading, time, numpy as np, threadpoolctl
import minigrad as mg

def blas_counts():
    return [library["num_threads"] for library in threadpoolctl.threadpool_info()]

def train():
    "Products over a sequence and over one step, loops on both back ends, and large formulas."
    lstm, head = mg.nn.LSTM(64, 128).double(), mg.nn.Linear(128, 2000).double()
    weights = [*lstm.parameters(), *head.parameters()]
    output, (h, _) = lstm(mg.randn(20, 32, 64).double())
    short, _ = lstm(output[:8, :, :64])
    (head(output).log_softmax(-1).mean() + head(h[0]).mean() + short.mean()).backward()
    mg.nn.utils.clip_grad_norm_(weights, 1e-3)
    mg.optim.SGD(weights).step()

def cpu_seconds_of_other_threads():
    return time.process_time() - time.thread_time()

def report():
    "The limit; whether other threads did any work; and whether BLAS's setting is as before."
    while True:  # until BLAS's threads have stopped busy-waiting after their start
        before = cpu_seconds_of_other_threads()
        time.sleep(0.1)
        if cpu_seconds_of_other_threads() - before < 0.001:
            break
    setting = blas_counts()
    train()
    print(mg.get_num_threads(), cpu_seconds_of_other_threads() - before > 0.005, blas_counts() == setting)
"""


def printed_by(code, **variables):
    environment = {name: value for name, value in os.environ.items() if not name.endswith("_THREADS")} | variables
    command = [sys.executable, "-c", TRAINING + code]
    return processes.output(command, env=environment, cwd=Path(__file__).parents[2]).splitlines()


needs_two_cores = pytest.mark.skipif(
    sys.platform != "linux" or len(os.sched_getaffinity(0)) < 2, reason="it reads Linux's clocks, for two cores"
)


@needs_two_cores
@pytest.mark.parametrize("variable", ["OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"])
def test_a_variable_keeps_all_work_in_one_thread(variable):
    assert printed_by("report()", **{variable: "1"}) == ["1 False True"]


@needs_two_cores
def test_limits_that_are_set_later_hold_until_they_are_lifted():
    code = """
report()
with threadpoolctl.threadpool_limits(1):
    report()
report()
mg.set_num_threads(1)
report()
mg.set_num_threads(2)
report()
"""
    shared, alone = "2 True True", "1 False True"
    assert printed_by(code, OMP_NUM_THREADS="2") == [shared, alone, shared, alone, shared]


def test_set_num_threads_refuses_zero():
    with pytest.raises(ValueError, match="at least 1"):
        mg.set_num_threads(0)
