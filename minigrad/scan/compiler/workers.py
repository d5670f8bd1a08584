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

_MOST_THREADS = 8  # each thread packs its own copy of the weights
_WORD_BYTES = 8

Job = Callable[[], object]
_Outcomes = SimpleQueue[object]  # what jobs returned or raised
_inboxes: list[SimpleQueue[tuple[Job, _Outcomes]]] = []  # one for each worker

if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_inboxes.clear)  # a child has none of its parent's threads


def most_threads() -> int:
    """As many as NumPy's BLAS takes."""
    asked = os.environ.get("OPENBLAS_NUM_THREADS") or os.environ.get("OMP_NUM_THREADS") or ""
    cores = os.cpu_count() or 1
    if hasattr(os, "sched_getaffinity"):  # the process may be limited to some of them
        cores = len(os.sched_getaffinity(0))
    threads = int(asked) if asked.isdecimal() else cores
    return min(threads, cores, _MOST_THREADS)


def run_in_c(function: Any, jobs: list[int], count: int, keep: object) -> Sequence[int]:
    """Call a C function for each of `count` jobs, in parallel, and return the results.

    `jobs` holds the same number of words for each job. The function writes its result into the job's first word.
    After a product, OpenBLAS's threads busy-wait and would compete with ours for the cores. So they run the jobs.
    """
    words = array.array("Q", jobs)
    words_per_job = len(jobs) // count
    stride = words_per_job * _WORD_BYTES
    start = words.buffer_info()[0]

    # The words point into `keep`. After Ctrl-C a worker may still run, so this function keeps both alive.
    def run(job: int, alive: object = (words, keep)) -> None:
        function(ctypes.c_void_p(start + job * stride))

    blas = _blas() if count > 1 else None
    if count == 1:
        run(0)
    elif blas and count <= blas.scipy_openblas_get_num_threads64_():
        with no_fork:  # a fork ends BLAS's threads
            blas.gotoblas_pthread(count, function, ctypes.c_void_p(start), stride)
    else:
        run_together([functools.partial(run, job) for job in range(count)])
    return words[::words_per_job]


@functools.cache
def _blas() -> Any:
    """The OpenBLAS inside NumPy's wheel, if it exports the functions that run jobs on its threads."""
    with contextlib.suppress(OSError, AttributeError):
        library = ctypes.CDLL(np._core._multiarray_umath.__file__)  # type: ignore[attr-defined]
        if library.scipy_openblas_get_num_threads64_ and library.gotoblas_pthread:
            return library
    return None


def run_together(jobs: Sequence[Job]) -> None:
    """Run the jobs in parallel, one on this thread. After Ctrl-C the others finish, and their results are dropped."""
    with contextlib.suppress(RuntimeError):  # if no more threads can start, this thread runs the remaining jobs
        while len(_inboxes) < len(jobs) - 1:
            inbox: SimpleQueue[tuple[Job, _Outcomes]] = SimpleQueue()
            threading.Thread(target=_serve, args=[inbox], name="minigrad", daemon=True).start()
            _inboxes.append(inbox)
    inboxes = _inboxes[: len(jobs) - 1]
    outcomes = _Outcomes()
    for inbox, job in zip(inboxes, jobs, strict=False):
        inbox.put((job, outcomes))
    for job in jobs[len(inboxes) :]:
        job()
    for _ in inboxes:
        outcome = outcomes.get()
        if isinstance(outcome, BaseException):
            raise outcome


def _serve(inbox: SimpleQueue[tuple[Job, _Outcomes]]) -> None:
    while True:
        _run(*inbox.get())  # in a call of its own, so that an idle worker keeps no array alive


def _run(job: Job, outcomes: _Outcomes) -> None:
    try:
        outcomes.put(job())
    except BaseException as error:
        outcomes.put(error)
