"""What training asks of the C library's memory allocator. MINIGRAD_KEEP_MEMORY=0 turns it off."""

import functools
import os

import numpy as np


@functools.cache
def keep_freed_memory() -> None:
    """glibc hands freed memory back to the system, to fault it in again, unless it has once freed a larger block."""
    if os.environ.get("MINIGRAD_KEEP_MEMORY") != "0":
        np.empty(31 * 2**20, np.uint8)  # never touched, so it takes no memory itself
