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
        if type(x) is not np.ndarray or x.size < 2 * PIECE or 0 in others[-1]:
            return function(x, *others)
        result = np.empty(x.shape, np.result_type(x, *(other for other in others if type(other) is np.ndarray)))
        for rows in pieces_of(x):
            result[rows] = function(*[item[rows] if type(item) is np.ndarray else item for item in (x, *others)])
        return result

    return run
