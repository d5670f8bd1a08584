"""Quicker and safer ways to compute matmul and sigmoid. They change what ops/basic.py gives only by rounding."""

import functools
import math
import sys
from collections.abc import Callable
from typing import Any

import numpy as np

from minigrad.engine.op import Array, Rule
from minigrad.engine.support.total import Product

_LARGE_MATRIX = 2**15  # elements
_FEW_ROWS = 64


def fast_for_matrices(matmul: Callable[[Array, Array], Any]) -> Callable[[Array, Array], Any]:
    """Use `dot`, which starts sooner than `np.matmul`, unless b is a batch of matrices."""

    @functools.wraps(matmul)
    def forward(a: Array, b: Array) -> Any:
        if b.ndim > 2:
            return matmul(a, b)
        if a.ndim > 2 and b.ndim == 2:
            rows = forward(_as_rows(a), b)
            return rows.reshape(*a.shape[:-1], b.shape[1])
        # BLAS is slow to rearrange a large b that lies by columns, as a Linear's does, for just a few rows of a.
        if b.size > _LARGE_MATRIX and b.flags.fnc and a.ndim == 2 and 1 < len(a) <= _FEW_ROWS:
            return np.ascontiguousarray(b.T.dot(a.T).T)
        return a.dot(b)

    if sys.platform == "darwin":  # Apple's BLAS reports divisions by zero that did not happen
        return np.errstate(all="ignore")(forward)
    return forward


def fast_for_weights(rule: Rule) -> Rule:
    """For the rule aᵀ @ grad. If b is a matrix, its gradient from all samples and many steps is one large product."""

    @functools.wraps(rule)
    def run(grad: Any, y: Any, a: Any, b: Any) -> Any:
        if b.ndim != 2 or a.ndim == 1:
            return rule(grad, y, a, b)
        if a.ndim > 2:
            a = _as_rows(a)
            grad = _as_rows(grad)
        if type(a) is np.ndarray and type(grad) is np.ndarray:
            return Product(a.T, grad, b.shape, b.flags.fnc)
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
