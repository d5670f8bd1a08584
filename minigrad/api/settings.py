"""What scripts set in their first lines. On a CPU, most of it has nothing to change."""

import operator
from typing import Any

from minigrad.api import dtypes
from minigrad.engine.support import threads

PRINT_OPTIONS: dict[str, Any] = {"precision": 4}


def set_printoptions(
    precision: int | None = None, threshold: int | None = None, *, linewidth: int | None = None, sci_mode: Any = None
) -> None:
    """How tensors print: decimals, the most elements shown in full, line width, and exponents for small numbers."""
    if precision is not None:
        PRINT_OPTIONS["precision"] = precision
    if threshold is not None:
        PRINT_OPTIONS["threshold"] = threshold
    if linewidth is not None:
        PRINT_OPTIONS["max_line_width"] = linewidth
    if sci_mode is not None:
        PRINT_OPTIONS["suppress_small"] = not sci_mode


def get_default_device() -> dtypes.device:
    """Where new tensors live: always the CPU."""
    return dtypes.device()


def set_default_device(device: dtypes.Device) -> None:
    """Accepts the CPU, and refuses any other device."""
    dtypes.device(device or "cpu")


def get_num_threads() -> int:
    """How many threads large products and compiled code may use: the smallest of your limits."""
    return threads.thread_count()


def set_num_threads(num: int) -> None:
    """Use at most this many threads. The number of cores, `OMP_NUM_THREADS` and BLAS's own setting are limits too."""
    if operator.index(num) < 1:
        raise ValueError(f"set_num_threads needs a number of at least 1, not {num}")
    threads.Asked.count = operator.index(num)


def use_deterministic_algorithms(mode: bool, *, warn_only: bool = False) -> None:
    """Does nothing, as every op is deterministic."""
