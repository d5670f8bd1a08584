"""All that the engine does for tools: pictures, `unroll`, `gradcheck`, `detect_anomaly` and the compiler of `scan`."""

from collections.abc import Callable, Container, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np

from minigrad.engine import ops
from minigrad.engine.graph import Node, Shares, backpropagate, chain_rule
from minigrad.engine.op import Op
from minigrad.engine.scope import SCOPE, Scope, current_scope
from minigrad.engine.support.blocks import Block

ChainRule: TypeAlias = Callable[[Node, Any, Container[Node] | None], list[tuple[Node, Any]]]


class Observer:
    """Hears what the engine does in a scope."""

    def computed(self, node: Node, operands: Sequence[Any], value: Any) -> None:
        """An op ran. Under an observer every op has a node, even one on constants or under `no_grad`."""

    def stepped_back(self, node: Node, grad: Any, shares: Shares) -> None:
        """A backward pass applied the chain rule at this node."""

    def cut(self, result: Any, source: Any) -> None:
        """`detach()` made this tensor, a new input of the graph, from that one."""

    def drew(self, value: Any, again: Callable[[], Any], behind: Sequence[Node]) -> None:
        """An array was drawn at random, in a way that depends on these nodes. `again()` draws the next like it."""

    def escaped(self, how: str) -> None:
        """Something else happened that the graph does not show: a value was read or written, say."""


@dataclass(eq=False, repr=False)
class Fused(Op):
    """An op that stands for many, as a compiled scan does. Its `forward` takes tensors, and runs them one by one."""

    lines: Sequence[Any] = ()  # the trace of one step, which tells the size of a replay in advance
    argument_count: int = 0  # the first inputs among those lines are the state and x
    steps: int = 1


def escape(how: str) -> None:
    """Tell the observer, if there is one, of something that the graph does not show."""
    observer = current_scope().observer
    if observer is not None:
        observer.escaped(how)


class record(Block):
    """Record every op in this block or function, even inside `no_grad` or if no tensor requires grad.

    The results can then be drawn and unrolled. They require grad only if they would without it.

    >>> frozen = nn.RNN(3, 4).requires_grad_(False)
    >>> with mg.record():
    ...     output, h_n = frozen(mg.randn(5, 1, 3))
    >>> len(mg.unroll(output).values("h")), output.requires_grad
    (5, False)
    """

    def __init__(self) -> None:
        super().__init__(SCOPE, _recording_all)


def _recording_all(scope: Scope) -> Scope:
    escape("enters mg.record()")
    return scope.but(records_all=True)


def wants_every_op(scope: Scope) -> bool:
    """Inside a time step ops on constants are recorded too, or a picture's first step would lack some."""
    is_in_step = scope.step is not None and scope.grad_enabled
    return is_in_step or scope.records_all or scope.observer is not None


def watched(rule: ChainRule) -> ChainRule:
    """A backward pass begins. Return its chain rule, which tells the observer of each step if there is one."""
    observer = current_scope().observer
    if observer is None:
        return rule
    observer.escaped("runs a backward pass")

    def watched_rule(node: Node, grad: Any, within: Container[Node] | None) -> list[tuple[Node, Any]]:
        shares = rule(node, grad, within)
        observer.stepped_back(node, grad, shares)
        return shares

    return watched_rule


def in_float64(operands: Sequence[Any]) -> list[Any]:
    """For finite differences, which drown in the rounding of float32."""
    promoted = []
    for operand in operands:
        is_floating = isinstance(operand, np.ndarray) and operand.dtype.kind == "f"
        promoted.append(operand.astype(np.float64, copy=False) if is_floating else operand)
    return promoted


def cast_gradient(grad: Any, dtype: np.dtype[Any]) -> Any:
    """A gradient has its tensor's type, except while `gradcheck` asks for float64."""
    return grad if current_scope().float64 else ops.cast(grad, dtype)


def gradients_at(
    nodes: Container[Node], seeds: Shares, step_back: Callable[[Node, Any], Shares] = chain_rule, stop: bool = False
) -> dict[Node, Any]:
    """Walk back, and return the gradients of those of the nodes that are reached. With `stop`, they go no further."""
    found = {}

    def note(node: Node, grad: Any) -> Shares:
        if node in nodes:
            found[node] = grad
            if stop:
                return ()
        return step_back(node, grad)

    at_inputs = backpropagate(seeds, note)
    for node, grad in at_inputs.items():
        if node in nodes:
            found[node] = grad
    return found


def confined_to(nodes: Container[Node]) -> Callable[[Node, Any], Shares]:
    """A `step_back` that sends gradients to these nodes and no others."""
    return lambda node, grad: chain_rule(node, grad, nodes)
