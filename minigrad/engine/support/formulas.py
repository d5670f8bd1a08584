"""Marks the pure functions of arrays that the compiler may run as one loop over rows."""

import functools
from collections.abc import Callable
from typing import Any, ClassVar, ParamSpec, TypeVar

import numpy as np

P = ParamSpec("P")
R = TypeVar("R")

# Elements. On fewer, NumPy's temporary arrays stay in the processor's cache, and compiling would not repay its wait.
LARGE = 2**17


class Compiler:
    """The engine does not import the compiler. scan/dispatch.py puts it here."""

    run: ClassVar[Callable[..., Any]] = lambda function, *arguments: function(*arguments)


def formula(function: Callable[P, R]) -> Callable[P, R]:
    """The same function, compiled if its first argument is a large array.

    It has no side effects, and computes with operators and ops, not with NumPy's functions. It takes and returns
    arrays, other values, and tuples and dicts of them.
    """

    @functools.wraps(function)
    def run(x: Any, *others: Any) -> Any:
        if type(x) is np.ndarray and x.size >= LARGE:
            return Compiler.run(function, x, *others)
        return function(x, *others)  # type: ignore[call-arg]

    return run  # type: ignore[return-value]
