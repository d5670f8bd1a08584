"""The circumstances in which an op runs. They live in a ContextVar, so each thread has its own."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar, Token
from dataclasses import dataclass
from typing import Any, ParamSpec, TypeVar

P = ParamSpec("P")
R = TypeVar("R")


class Watcher:
    """Hears what the engine does inside a scope: anomaly detection, replay and tracing are watchers."""

    def computed(self, node: Any, operands: Any, value: Any) -> None:
        """An op ran. Under a watcher every op has a node, even one on constants or under `no_grad`."""

    def escaped(self, how: str) -> None:
        """Something happened that the graph does not show: a value was read or written, or drawn at random."""


@dataclass(eq=False, slots=True)
class Loop:
    """One run over time. Its identity tells two runs of the same layer apart."""

    layer: int = 0
    reverse: bool = False


@dataclass(eq=False, slots=True)
class Scope:
    """Never changed once made: a node points to the scope it was recorded in. The engine only carries the labels."""

    grad_enabled: bool = True
    float64: bool = False  # every floating operand is promoted, for finite differences
    watcher: Watcher | None = None
    module: str = ""  # the innermost module's path, such as "encoder.rnn"; empty for the outermost module
    kind: str = ""  # its class, such as "LSTM"
    loop: Loop | None = None
    step: int | None = None  # position in the sequence, from 0

    def but(self, **changes: Any) -> Scope:
        scope = Scope(self.grad_enabled, self.float64, self.watcher, self.module, self.kind, self.loop, self.step)
        for field, value in changes.items():
            setattr(scope, field, value)
        return scope

    def describe(self) -> str:
        """For messages: " in encoder (GRU) at step 3", or nothing."""
        module = f"{self.module} ({self.kind})" if self.module else self.kind
        return (f" in {module}" if module else "") + ("" if self.step is None else f" at step {self.step + 1}")


OUTERMOST = Scope()
SCOPE = ContextVar("scope", default=OUTERMOST)
current_scope = SCOPE.get


@contextmanager
def scoped(**changes: Any) -> Iterator[None]:
    """Run a block in the current scope with some fields changed."""
    token = SCOPE.set(current_scope().but(**changes))
    try:
        yield
    finally:
        SCOPE.reset(token)


def escape(how: str) -> None:
    """Tell the watcher, if there is one, of something that the graph does not show."""
    watcher = current_scope().watcher
    if watcher is not None:
        watcher.escaped(how)


_ENTERED: ContextVar[tuple[Token[Scope], ...]] = ContextVar("entered", default=())


class _GradMode:
    """A context manager and a decorator. It holds no state, so one object can be nested, or shared by threads."""

    _enabled: bool

    def __enter__(self) -> None:
        _ENTERED.set((*_ENTERED.get(), SCOPE.set(current_scope().but(grad_enabled=self._enabled))))

    def __exit__(self, *exception: object) -> None:
        *outer, token = _ENTERED.get()
        _ENTERED.set(tuple(outer))
        SCOPE.reset(token)

    def __call__(self, function: Callable[P, R]) -> Callable[P, R]:
        import inspect

        @functools.wraps(function)
        def call(*args: P.args, **kwargs: P.kwargs) -> R:
            with self:
                return function(*args, **kwargs)

        @functools.wraps(function)
        def generate(*args: P.args, **kwargs: P.kwargs) -> Any:
            # The mode holds while the generator runs, and not while its caller does.
            generator: Any = function(*args, **kwargs)
            sent = None
            while True:
                try:
                    with self:
                        item = generator.send(sent)
                except StopIteration as stop:
                    return stop.value
                sent = yield item

        return generate if inspect.isgeneratorfunction(function) else call


class no_grad(_GradMode):
    """Record nothing in this block or function, in this thread.

    >>> with mg.no_grad():
    ...     (mg.ones(2, requires_grad=True) * 2).requires_grad
    False
    """

    _enabled = False


class enable_grad(_GradMode):
    """Record again, inside `no_grad`."""

    _enabled = True


class set_grad_enabled:
    """Switch recording on or off in this thread, from now on or, with `with`, for a block."""

    def __init__(self, mode: bool) -> None:
        self._before = is_grad_enabled()
        SCOPE.set(current_scope().but(grad_enabled=bool(mode)))

    def __enter__(self) -> None:
        pass

    def __exit__(self, *exception: object) -> None:
        SCOPE.set(current_scope().but(grad_enabled=self._before))


def is_grad_enabled() -> bool:
    """Whether ops are being recorded in this thread."""
    return current_scope().grad_enabled
