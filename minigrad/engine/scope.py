"""The circumstances in which an op runs. They live in a ContextVar, so each thread has its own."""

from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any

from minigrad.engine.support.blocks import Block, Switch


@dataclass(eq=False, slots=True)
class Loop:
    """One run over time. Its identity tells two runs of the same layer apart."""

    layer: int = 0
    reverse: bool = False
    outer: "Scope | None" = None  # the scope that it was started in, which may be a step of another loop


@dataclass(eq=False, slots=True)
class Scope:
    """Never changed once made: a node points to the scope it was recorded in. The engine only carries the labels."""

    grad_enabled: bool = True
    float64: bool = False  # every floating operand is promoted, for finite differences
    observer: Any = None  # see support/tools.py
    module: str = ""  # the innermost module's path, such as "encoder.rnn"; empty for the outermost module
    kind: str = ""  # its class, such as "LSTM"
    loop: Loop | None = None
    step: int | None = None  # position in the sequence, from 0
    role: str = ""  # "cell" or "layer", if the module is a built-in recurrent one: users' classes have those names too
    records_all: bool = False  # inside `record`

    def within(self, module: str, kind: str, role: str) -> "Scope":
        """The scope of a module that is called in this one."""
        return Scope(
            self.grad_enabled, self.float64, self.observer, module, kind, self.loop, self.step, role, self.records_all
        )

    def but(self, **changes: Any) -> "Scope":
        """A copy with some fields changed."""
        scope = self.within(self.module, self.kind, self.role)
        for field, value in changes.items():
            setattr(scope, field, value)
        return scope

    def describe(self) -> str:
        """For messages: " in encoder (GRU) at step 3", or nothing."""
        text = ""
        if self.module:
            text = f" in {self.module} ({self.kind})"
        elif self.kind:
            text = f" in {self.kind}"
        if self.step is not None:
            text += f" at step {self.step + 1}"
        return text


OUTERMOST = Scope()
SCOPE = ContextVar("scope", default=OUTERMOST)
current_scope = SCOPE.get


def scoped(**changes: Any) -> Block:
    """Run a block in the current scope with some fields changed."""
    return Block(SCOPE, lambda scope: scope.but(**changes))


class _GradMode(Block):
    """Its instances are empty, so that an object which holds one can be pickled."""

    _variable = SCOPE
    _enabled: bool

    def __init__(self) -> None:
        pass

    def _change(self, scope: Scope) -> Scope:
        return scope.but(grad_enabled=self._enabled)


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


class set_grad_enabled(Switch):
    """Switch recording on or off in this thread, from now on or, with `with`, for a block."""

    def __init__(self, mode: bool) -> None:
        super().__init__(SCOPE, lambda scope: scope.but(grad_enabled=bool(mode)))


def is_grad_enabled() -> bool:
    """Whether ops are being recorded in this thread."""
    return current_scope().grad_enabled
