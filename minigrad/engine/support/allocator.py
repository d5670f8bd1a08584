"""What training asks of the process's memory management. MINIGRAD_KEEP_MEMORY=0 turns it all off."""

import functools
import gc
import os
import weakref
from typing import Any

import numpy as np

_samples: dict[int, Any] = {}  # of the values that ops gave, those that are still alive
_usual: dict[str, int] = {}  # the threshold for a full pass, while ours stands in. One `pop` gives it to one thread.


@functools.cache
def keep_freed_memory() -> None:
    """glibc hands freed memory back to the system, to fault it in again, unless it has once freed a larger block."""
    if os.environ.get("MINIGRAD_KEEP_MEMORY") != "0":
        np.empty(31 * 2**20, np.uint8)  # never touched, so it takes no memory itself


def sample(serial: int, value: Any) -> None:
    """A graph has no cycles, yet each full pass of the collector searches it. While a long one grows, they are rare."""
    if type(value) is np.ndarray and os.environ.get("MINIGRAD_KEEP_MEMORY") != "0":
        _samples[serial] = weakref.ref(value, lambda _: forget_samples([serial]))
        if len(_samples) >= 8 and not _usual:
            gc.set_threshold(*gc.get_threshold()[:2], 100 * _usual.setdefault("full", gc.get_threshold()[2]))


def forget_samples(serials: Any = _samples) -> None:
    """By default all. A graph that is finished may be garbage in a cycle, which only a full pass would free."""
    for serial in list(serials):
        _samples.pop(serial, None)
    if len(_samples) < 8 and (usual := _usual.pop("full", None)):
        gc.set_threshold(*gc.get_threshold()[:2], usual)
