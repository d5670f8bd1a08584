"""The threads that share the rows of a large product, a compiled loop or a compiled formula.

`concurrent.futures` will not do: it refuses work once the main thread has ended, while another may still be training.
"""

import contextlib
import os
import threading
from collections import deque
from collections.abc import Callable, Sequence
from queue import SimpleQueue
from typing import Any

import numpy as np

_inboxes: list[SimpleQueue["_Task"]] = []  # one for each worker

if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_inboxes.clear)  # a child has none of its parent's threads


def slices(length: int, count: int, multiple: int = 1) -> list[slice]:
    """Cut a range into at most `count` slices of about the same size. Each starts at a multiple of `multiple`."""
    size = -(-length // (count * multiple)) * multiple  # rounded up
    return [slice(start, min(start + size, length)) for start in range(0, length, size)]


def share(job: Callable[[slice], object], parts: Sequence[slice], threads: int) -> None:
    """Call `job(part)` for each part, on this many threads. They run at the same time while the job releases the GIL.

    This thread is one of them. It never waits for a worker that has not begun, so a busy machine delays it little.
    """
    task = _Task(job, parts)
    for inbox in _workers(min(threads, len(parts)) - 1):
        inbox.put(task)
    try:
        while (part := task.take()) is not None:
            job(part)
    finally:
        task.finish()


class _Task:
    """The parts that no thread has taken yet, and the outcomes of those that workers took."""

    def __init__(self, job: Callable[[slice], object], parts: Sequence[slice]) -> None:
        self._job: Any = job
        self._parts = deque(parts)
        self._lock = threading.Lock()
        self._taken_by_workers = 0
        self._outcomes: SimpleQueue[BaseException | None] = SimpleQueue()

    def take(self, by_worker: bool = False) -> slice | None:
        with self._lock:
            if not self._parts:
                return None
            self._taken_by_workers += by_worker
            return self._parts.popleft()

    def help(self) -> None:
        while (part := self.take(by_worker=True)) is not None:
            try:
                self._job(part)
            except BaseException as error:
                self._outcomes.put(error)
            else:
                self._outcomes.put(None)

    def finish(self) -> None:
        """Drop the parts that are left after an error or Ctrl-C, and wait for those that are running."""
        with self._lock:
            self._parts.clear()
        outcomes = [self._outcomes.get() for _ in range(self._taken_by_workers)]
        self._job = None  # a worker may hold this task for a long time, but not the job's arrays
        for error in outcomes:
            if error is not None:
                raise error


def _workers(count: int) -> list[SimpleQueue[_Task]]:
    """The inboxes of this many workers, or of fewer if no more threads can start."""
    with contextlib.suppress(RuntimeError):
        while len(_inboxes) < count:
            inbox: SimpleQueue[_Task] = SimpleQueue()
            threading.Thread(target=_serve, args=[inbox], name="minigrad", daemon=True).start()
            _inboxes.append(inbox)
    return _inboxes[:count]


def _serve(inbox: SimpleQueue[_Task]) -> None:
    np.seterr(all="ignore")
    while True:
        inbox.get().help()
