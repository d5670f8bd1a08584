"""Work on a large array a piece at a time, so that a formula's temporaries stay in the processor's cache."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from minigrad.engine.op import Array

PIECE = 2**17  # elements


def pieces_of(x: Array) -> list[slice]:
    """Runs of whole rows."""
    rows = max(PIECE * len(x) // x.size, 1)
    return [slice(start, start + rows) for start in range(0, len(x), rows)]


def by_rows(function: Callable[..., Any]) -> Callable[..., Any]:
    """For an op or a rule along `axes`, its last argument, whose result has the shape of its first."""

    @functools.wraps(function)
    def run(x: Any, *others: Any) -> Any:
        is_large = type(x) is np.ndarray and x.size >= 2 * PIECE
        if not is_large or 0 in others[-1]:  # along axis 0, the rows depend on each other
            return function(x, *others)

        operands = (x, *others)
        arrays = [operand for operand in operands if type(operand) is np.ndarray]
        result = np.empty(x.shape, np.result_type(*arrays))
        for rows in pieces_of(x):
            piece = [operand[rows] if type(operand) is np.ndarray else operand for operand in operands]
            result[rows] = function(*piece)
        return result

    return run
