"""`with` blocks that set a context variable, and put it back wherever Ctrl-C may strike."""

import functools
import io
from collections import deque
from collections.abc import Callable
from contextvars import ContextVar
from typing import Any, ParamSpec, TypeVar

P = ParamSpec("P")
R = TypeVar("R")

_undo: ContextVar[Any] = ContextVar("undo", default=None)  # undoes the innermost open block


class _Undoer(io.IOBase):
    """Python may raise KeyboardInterrupt on entering any Python function, so an `__exit__` of ours could be skipped.

    A file's `__exit__` is C, and so is all that it calls here.
    """

    close = property(_undo.get)
    closed = True  # so that the garbage collector does not close it


class Block:
    """A context manager and a decorator. It holds no state, so one object can be nested, or shared by threads."""

    __exit__: Callable[..., None] = _Undoer().__exit__

    def __init__(self, variable: ContextVar[Any], change: Callable[[Any], Any]) -> None:
        self._variable, self._change = variable, change

    def __enter__(self) -> None:
        outside = self._variable.get()
        restoring = map(ContextVar.set, (self._variable, _undo), (outside, _undo.get()))
        undo: Callable[[], object] = functools.partial(deque, restoring, 0)  # runs the map to its end
        try:
            _undo.set(undo)
            self._variable.set(self._change(outside))
        except BaseException:
            undo()
            raise

    def __call__(self, function: Callable[P, R]) -> Callable[P, R]:
        import inspect

        @functools.wraps(function)
        def call(*args: P.args, **kwargs: P.kwargs) -> R:
            with self:
                return function(*args, **kwargs)

        @functools.wraps(function)
        def generate(*args: P.args, **kwargs: P.kwargs) -> Any:
            # The block holds while the generator runs, and not while its caller does.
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


class Switch(Block):
    """A block whose change holds from the moment it is made, with or without `with`."""

    def __init__(self, variable: ContextVar[Any], change: Callable[[Any], Any]) -> None:
        super().__init__(variable, change)
        self._before = variable.get()
        variable.set(change(self._before))

    def __enter__(self) -> None:
        self._variable.set(self._before)
        super().__enter__()

    def __call__(self, function: Callable[P, R]) -> Callable[P, R]:
        self._variable.set(self._before)
        return Block(self._variable, self._change)(function)
