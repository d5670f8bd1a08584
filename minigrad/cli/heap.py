"""Give the memory of a picture back to the system, so that the training goes on at its own size."""

import contextvars
import ctypes
import gc
import sys
import threading
from collections.abc import Callable


def in_own_heap(work: Callable[[], None]) -> None:
    """Do some work and wait for it. Then give its memory back to the system.

    glibc shrinks a heap only from its end, so one small object that stays there, such as an imported module, would keep
    the training's heap large for ever. But glibc gives each thread a heap of its own.
    """
    _give_memory_back()  # the other heap cannot use what is free in this one
    context = contextvars.copy_context()
    thread = threading.Thread(target=context.run, args=[work], daemon=True)  # a daemon, so that Ctrl-C ends it
    thread.start()
    thread.join()
    _give_memory_back()


def _give_memory_back() -> None:
    """glibc keeps freed memory for the process unless it is asked to return it."""
    gc.collect()
    if sys.platform == "linux":
        c_library = ctypes.CDLL(None)
        if hasattr(c_library, "malloc_trim"):  # musl has none
            c_library.malloc_trim(0)
