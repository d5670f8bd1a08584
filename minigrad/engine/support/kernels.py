"""What makes matmul and sigmoid quick."""

import functools
import math
import sys
from typing import Any

import numpy as np

from minigrad.engine.op import Array, Rule

_LARGE_MATRIX = 2**15  # elements
_FEW_ROWS = 64


def product(a: Array, b: Array) -> Any:
    """a @ b. It uses `dot` where it can, which starts sooner than `np.matmul`."""
    if b.ndim > 2:
        return np.matmul(a, b, order="C")
    if a.ndim > 2 and b.ndim == 2:
        rows = product(_as_rows(a), b)
        return rows.reshape(*a.shape[:-1], b.shape[1])
    # BLAS is slow to rearrange a large b that lies by columns, as a Linear's does, for just a few rows of a.
    if b.size > _LARGE_MATRIX and b.flags.fnc and a.ndim == 2 and 1 < len(a) <= _FEW_ROWS:
        return np.ascontiguousarray(b.T.dot(a.T).T)
    return a.dot(b)


if sys.platform == "darwin":  # Apple's BLAS reports divisions by zero that did not happen
    product = np.errstate(all="ignore")(product)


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


# The cap on x, and the number 1, by the size of the float in bytes.
# They are arrays because NumPy takes longer to convert a number than to add a small array.
SIGMOID_CONSTANTS: dict[int, tuple[Array, Array]] = {
    2: (np.array(11, np.float16), np.array(1, np.float16)),
    4: (np.array(40, np.float32), np.array(1, np.float32)),
    8: (np.array(40, np.float64), np.array(1, np.float64)),
}
