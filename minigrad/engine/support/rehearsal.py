"""Run a user's code for its result alone: what it does to any `.grad` or random stream is done to a copy."""

import random
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, Generic, TypeVar

import numpy as np

T = TypeVar("T")

_copies: ContextVar[dict[object, Any] | None] = ContextVar("rehearsal", default=None)


class Protected(Generic[T]):
    """An attribute that, during a rehearsal, is a private copy. Its owner may have only one such attribute."""

    def __init__(self, copy: Callable[[T], T]) -> None:
        self._copy = copy

    def __set_name__(self, owner: type, name: str) -> None:
        self._name = name

    def __get__(self, owner: object, kind: type | None = None) -> T:
        if owner is None:
            return self  # type: ignore[return-value]
        value: T = vars(owner)[self._name]
        copies = _copies.get()
        if copies is None:
            return value
        if owner not in copies:
            copies[owner] = self._copy(value)
        value = copies[owner]
        return value

    def __set__(self, owner: object, value: T) -> None:
        copies = _copies.get()
        is_new = self._name not in vars(owner)
        if copies is None or is_new:
            vars(owner)[self._name] = value
        else:
            copies[owner] = value


@contextmanager
def rehearsal() -> Iterator[None]:
    """The global streams of Python and NumPy cannot be copied for one thread, so they are put back afterwards."""
    python_state = random.getstate()
    numpy_state = np.random.get_state()
    token = _copies.set({})
    try:
        yield
    finally:
        _copies.reset(token)
        random.setstate(python_state)
        np.random.set_state(numpy_state)
