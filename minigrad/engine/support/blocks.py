"""`with` blocks that set a context variable and put it back, as `no_grad` does."""

import functools
import inspect
from collections.abc import Callable, Generator
from contextvars import ContextVar
from typing import Any, ParamSpec, TypeVar

P = ParamSpec("P")
R = TypeVar("R")

# The open blocks of this thread, as a linked list: (the innermost one's variable, its old value, the blocks around it).
_open_blocks: ContextVar[Any] = ContextVar("open_blocks", default=None)


class Block:
    """A context manager and a decorator. It holds no state, so one object can be nested, or shared by threads."""

    def __init__(self, variable: ContextVar[Any], change: Callable[[Any], Any]) -> None:
        self._variable = variable
        self._change = change

    def __enter__(self) -> None:
        outside = self._variable.get()
        inside = self._change(outside)
        _open_blocks.set((self._variable, outside, _open_blocks.get()))
        self._variable.set(inside)

    def __exit__(self, *exception: object) -> None:
        variable, outside, outer_blocks = _open_blocks.get()
        variable.set(outside)
        _open_blocks.set(outer_blocks)

    def __call__(self, function: Callable[P, R]) -> Callable[P, R]:
        @functools.wraps(function)
        def call(*args: P.args, **kwargs: P.kwargs) -> R:
            with self:
                return function(*args, **kwargs)

        @functools.wraps(function)
        def generate(*args: P.args, **kwargs: P.kwargs) -> Any:
            generator: Any = function(*args, **kwargs)
            return (yield from self._around_each_turn(generator))

        return generate if inspect.isgeneratorfunction(function) else call

    def _around_each_turn(self, generator: Generator[Any, Any, R]) -> Generator[Any, Any, R]:
        """The block holds while the generator runs, and not while its caller does."""
        resume: Callable[[Any], Any] = generator.send
        message: Any = None
        while True:
            try:
                with self:
                    item = resume(message)
            except StopIteration as stop:
                result: R = stop.value
                return result
            try:
                message = yield item
                resume = generator.send
            except BaseException as error:  # from the caller's `throw()` or `close()`
                message = error
                resume = generator.throw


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
