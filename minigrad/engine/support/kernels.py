"""What makes matrix products quick."""

import functools
import math
import sys
from typing import Any

import numpy as np

from minigrad.engine.op import Array, Rule
from minigrad.engine.support import threads, workers

# In multiplications.
WORK_FOR_BLAS_THREADS = 400_000  # below this, OpenBLAS uses one thread whatever its setting
_LENGTH_FOR_BLAS_THREADS = 10_000  # the same, for a dot product
_WORK_FOR_A_THREAD = 2**22  # with less, waking a thread costs more than it saves

_LARGEST_BATCH = 512  # rows. A matrix with more is taken to hold all the steps of a sequence.
_ROWS_IN_A_TILE = 16  # a thread gets a multiple of this, so that BLAS's kernels have no remainder


def product(a: Array, b: Array) -> Any:
    """a @ b. It uses `dot` where it can, which starts sooner than `np.matmul`."""
    if a.ndim > 2 and b.ndim == 2:
        rows = product(_as_rows(a), b)
        return rows.reshape(*a.shape[:-1], b.shape[1])
    work = a.size * b.shape[-1]
    if work < WORK_FOR_BLAS_THREADS:
        return _by_numpy(a, b)
    if a.ndim == b.ndim == 2 and _spans_many_steps(a) and threads.blas():
        return _on_our_threads(a, b, work)
    return on_blas_threads(a, b)


if sys.platform == "darwin":  # Apple's BLAS reports divisions by zero that did not happen
    product = np.errstate(all="ignore")(product)


def _by_numpy(a: Array, b: Array) -> Any:
    return np.matmul(a, b, order="C") if b.ndim > 2 else a.dot(b)


def _spans_many_steps(a: Array) -> bool:
    """Whether it has more rows than a batch. In the gradient of a weight, it is transposed."""
    rows: int = a.shape[1] if a.flags.fnc else a.shape[0]
    return rows > _LARGEST_BATCH


def on_blas_threads(a: Array, b: Array) -> Any:
    """For a loop that runs in Python. BLAS's threads busy-wait between its steps, so they start at once."""
    return threads.within_limits(_by_numpy, a, b)


def _on_our_threads(a: Array, b: Array, work: int) -> Any:
    """For a whole sequence. BLAS's threads would busy-wait afterwards, and take the cores from a compiled loop."""
    count = work // _WORK_FOR_A_THREAD
    if count > 1:
        count = min(count, threads.thread_count())
    if count < 2:
        return threads.with_blas_limited_to(1, a.dot, b)

    a, b = _for_blas(a), _for_blas(b)
    height = a.shape[0]
    width = b.shape[1]
    result = np.empty((height, width), np.result_type(a, b))

    def multiply(part: slice) -> None:
        threads.limit_blas_of_worker()
        if height >= width:
            np.matmul(a[part], b, result[part])
        else:
            np.matmul(a, b[:, part], result[:, part])

    parts = workers.slices(max(height, width), count, _ROWS_IN_A_TILE)
    threads.with_blas_limited_to(1, workers.share, multiply, parts, count)
    return result


def _for_blas(x: Array) -> Array:
    """`np.matmul` calls BLAS only if the rows or the columns are contiguous, and do not overlap."""
    down, across = x.strides
    height, width = x.shape
    has_rows = across == x.itemsize and down >= width * across
    has_columns = down == x.itemsize and across >= height * down
    return x if has_rows or has_columns else np.ascontiguousarray(x)


def sum_of_squares(x: Array) -> float:
    flat = x.ravel("K")
    if flat.size <= _LENGTH_FOR_BLAS_THREADS:
        return float(flat.dot(flat))
    return float(threads.with_blas_limited_to(1, flat.dot, flat))


def batch_as_rows(rule: Rule) -> Rule:
    """For the rule aᵀ @ grad. If one matrix b served a whole batch, its gradient is one large product."""

    @functools.wraps(rule)
    def run(grad: Any, y: Any, a: Any, b: Any) -> Any:
        if a.ndim > 2 and b.ndim == 2:
            a = _as_rows(a)
            grad = _as_rows(grad)
        return rule(grad, y, a, b)

    return run


def _as_rows(x: Any) -> Any:
    """Fold the leading axes into one, so that a batch of products is one large product."""
    return x.reshape(math.prod(x.shape[:-1]), x.shape[-1])
