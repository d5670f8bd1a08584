"""How many threads minigrad may use, and how it keeps BLAS to a number of them."""

import functools
import os
import threading
from collections.abc import Callable
from typing import Any, TypeVar

from minigrad.support.forking import no_fork

R = TypeVar("R")

_this_thread = threading.local()
_VARIABLES = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "VECLIB_MAXIMUM_THREADS")


class Asked:
    """What `set_num_threads` asked for."""

    count: int | None = None


def thread_count() -> int:
    """The smallest of the user's limits. BLAS's own setting is one of them: `threadpool_limits` changes that."""
    count = _own_limit()
    if count == 1:
        return 1
    with no_fork:  # another thread may be inside `with_blas_limited_to`
        return min([count, *_blas_counts()])


def within_limits(function: Callable[..., R], *arguments: Any) -> R:
    """`function(*arguments)`, where BLAS uses no more threads than the user allows."""
    count = _own_limit()
    if count == _cores():
        return function(*arguments)
    return with_blas_limited_to(count, function, *arguments)


def with_blas_limited_to(count: int, function: Callable[..., R], *arguments: Any) -> R:
    """`function(*arguments)`. The setting may belong to the whole process, so threads that change it take turns."""
    with no_fork:
        if max(_blas_counts(), default=1) > count:
            with blas().limit(limits=count):
                return function(*arguments)
    return function(*arguments)


def limit_blas_of_worker() -> None:
    """In some libraries, each thread has its own setting. Call this only inside `with_blas_limited_to(1)`."""
    if not hasattr(_this_thread, "is_limited"):
        for library in blas().lib_controllers:
            library.set_num_threads(1)
        _this_thread.is_limited = True


def _blas_counts() -> list[int]:
    controller = blas()
    return [library.num_threads for library in controller.lib_controllers] if controller else []


@functools.cache
def blas() -> Any:
    """threadpoolctl's controller of the BLAS libraries. It is None if there is none to control, as with Apple's."""
    with no_fork:
        try:
            import threadpoolctl
        except ImportError:  # in a browser, or without ctypes
            return None
        controller = threadpoolctl.ThreadpoolController().select(user_api="blas")
    return controller if controller.lib_controllers else None


def _own_limit() -> int:
    return min(_limit_at_start(), Asked.count or _cores())


@functools.cache
def _cores() -> int:
    """Those that the process may use."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


@functools.cache
def _limit_at_start() -> int:
    """The cores, or fewer if an environment variable says so."""
    limits = [_cores()]
    for variable in _VARIABLES:
        outermost = os.environ.get(variable, "").split(",")[0].strip()  # OpenMP takes a list, for nested regions
        if outermost.isdecimal() and int(outermost) > 0:
            limits.append(int(outermost))
    return min(limits)
