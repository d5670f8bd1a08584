"""The threads that share a compiled loop's rows.

`concurrent.futures` will not do: it refuses work once the main thread has ended, while another may still be training.
"""

import array
import contextlib
import functools
import os
import threading
from collections.abc import Callable, Sequence
from queue import SimpleQueue
from typing import Any

import numpy as np

from minigrad.scan.forking import no_fork

with contextlib.suppress(ImportError):  # an optional part of Python, without which there is no C to run
    import ctypes

_MOST_THREADS = 8  # each packs the weights for itself

Job = Callable[[], object]
_Outcomes = SimpleQueue[object]  # what jobs returned or raised
_inboxes: list[SimpleQueue[tuple[Job, _Outcomes]]] = []  # one for each worker

if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_inboxes.clear)  # a child has none of its parent's threads


def most_threads() -> int:
    """As many as NumPy's BLAS takes."""
    asked = os.environ.get("OPENBLAS_NUM_THREADS") or os.environ.get("OMP_NUM_THREADS") or ""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return min(int(asked) if asked.isdecimal() else cores, cores, _MOST_THREADS)


def run_in_c(function: Any, jobs: list[int], count: int, keep: object) -> Sequence[int]:
    """Run a C function on `count` equal runs of these words, all at once. It leaves its result in the first of each.

    After each product OpenBLAS's threads spin for a while, and would take the cores from ours. So they get the jobs.
    """
    words, stride = array.array("Q", jobs), 8 * len(jobs) // count
    start = words.buffer_info()[0]

    def run(job: int, alive: object = (words, keep)) -> None:  # the words point into `keep`, even after Ctrl-C
        function(ctypes.c_void_p(start + job * stride))

    if count == 1:
        run(0)
    elif (blas := _blas()) and count <= blas.scipy_openblas_get_num_threads64_():
        with no_fork:  # a fork ends BLAS's threads
            blas.gotoblas_pthread(count, function, ctypes.c_void_p(start), stride)
    else:
        run_together([functools.partial(run, job) for job in range(count)])
    return words[:: stride // 8]


@functools.cache
def _blas() -> Any:
    """The OpenBLAS inside NumPy's wheel, if it lends its threads."""
    with contextlib.suppress(OSError, AttributeError):
        library = ctypes.CDLL(np._core._multiarray_umath.__file__)  # type: ignore[attr-defined]
        return library.scipy_openblas_get_num_threads64_ and library.gotoblas_pthread and library
    return None


def run_together(jobs: Sequence[Job]) -> None:
    """Run the jobs at once, one of them on this thread. After Ctrl-C the others finish, and nobody hears of them."""
    with contextlib.suppress(RuntimeError):  # the system has no more threads to give, so the caller does their share
        while len(_inboxes) < len(jobs) - 1:
            inbox: SimpleQueue[tuple[Job, _Outcomes]] = SimpleQueue()
            threading.Thread(target=_serve, args=[inbox], name="minigrad", daemon=True).start()
            _inboxes.append(inbox)
    inboxes, outcomes = _inboxes[: len(jobs) - 1], _Outcomes()
    for inbox, job in zip(inboxes, jobs, strict=False):
        inbox.put((job, outcomes))
    for job in jobs[len(inboxes) :]:
        job()
    for _ in inboxes:
        if isinstance(outcome := outcomes.get(), BaseException):
            raise outcome


def _serve(inbox: SimpleQueue[tuple[Job, _Outcomes]]) -> None:
    while True:
        _run(*inbox.get())  # in a call of its own, so that an idle worker keeps no array alive


def _run(job: Job, outcomes: _Outcomes) -> None:
    try:
        outcomes.put(job())
    except BaseException as error:
        outcomes.put(error)
