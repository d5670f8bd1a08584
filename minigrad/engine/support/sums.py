"""Sums along axes. NumPy adds pairwise only along contiguous memory; elsewhere its error grows with the length."""

from typing import Any

import numpy as np

from minigrad.engine.op import Array, Axes

_FEW = 32  # terms that may be added one after another
_PARTS = 8  # a longer sum is cut into this many, which are added element by element
_NUMPY_BLOCK = 8192  # contiguous terms that NumPy adds pairwise


def widened(x: Array) -> Array:
    """float16 is a type to store in: 2048 + 1 is 2048."""
    return x.astype(np.float32) if x.dtype == np.float16 else x


def pairwise_sum(x: Array, axes: Axes) -> Any:
    """`x.sum(axes, keepdims=True)`, with a rounding error that grows only with the logarithm of the length."""
    has_few_terms = len(axes) == 1 and x.shape[axes[0]] <= _FEW
    is_one_block = len(axes) == x.ndim and x.size <= _NUMPY_BLOCK
    if (has_few_terms or is_one_block) and x.itemsize > 2 and x.flags.c_contiguous:
        return np.add.reduce(x, axes, keepdims=True)

    total = widened(x)
    for axis in reversed(axes):
        total = _sum_along(total, axis)
    return np.array(total, x.dtype, order="C")


def _sum_along(x: Array, axis: int) -> Any:
    length = x.shape[axis]
    is_contiguous = x.strides[axis] == x.itemsize
    accurate_length = _FEW * _NUMPY_BLOCK if is_contiguous else _FEW
    if length <= accurate_length:
        return np.add.reduce(x, axis, keepdims=True)

    terms = x.swapaxes(0, axis)
    part_length, left_over = divmod(length, _PARTS)
    parts = terms[left_over:].reshape(_PARTS, part_length, *terms.shape[1:])
    partial_sums = np.add.reduce(parts, 0)
    partial_sums[0] += np.add.reduce(terms[:left_over], 0)
    return _sum_along(partial_sums.swapaxes(0, axis), axis)
