"""All that the engine does for tools: pictures, `unroll`, `gradcheck`, `detect_anomaly` and the compiler of `scan`."""

import functools
import os
import sys
from collections.abc import Callable, Container, Sequence
from typing import Any

import numpy as np

from minigrad.engine.graph import Node, Shares, backpropagate, chain_rule
from minigrad.engine.op import Op
from minigrad.engine.scope import Scope, current_scope
from minigrad.engine.support.allocator import sample

_PACKAGE = os.path.dirname(os.path.dirname(os.path.dirname(__file__))) + os.sep
_is_ours = functools.cache(lambda filename: filename.startswith(_PACKAGE))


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


class Fused(Op):
    """An op that stands for many, as a compiled scan does. Its `forward` takes tensors, and runs them one by one."""


def escape(how: str) -> None:
    """Tell the observer, if there is one, of something that the graph does not show."""
    observer = current_scope().observer
    if observer is not None:
        observer.escaped(how)


def wants_every_op(scope: Scope) -> bool:
    """Inside a time step ops on constants are recorded too, or a picture's first step would lack some."""
    return scope.observer is not None or (scope.step is not None and scope.grad_enabled)


def report(node: Node, operands: Sequence[Any], value: Any) -> None:
    """Note where in the user's code a node was made, and tell the observer."""
    scope = node.scope
    if scope.loop is None or scope.role != "layer" or scope.observer is not None:  # or no line of it is the user's
        try:
            frame = sys._getframe(4)  # past this function, `_record`, the op and the method that called it
        except ValueError:
            frame = sys._getframe()
        while _is_ours(frame.f_code.co_filename) and frame.f_back:
            frame = frame.f_back
        node.code, node.offset = frame.f_code, frame.f_lasti
    if scope.observer is not None:  # its graph may have cycles, and so it needs the collector
        scope.observer.computed(node, operands, value)
    elif not node.serial % 509:  # a prime, so that no loop keeps step with it
        sample(node.serial, value)


def in_float64(operands: Sequence[Any]) -> list[Any]:
    """For finite differences, which drown in the rounding of float32."""
    return [
        x.astype(np.float64, copy=False) if isinstance(x, np.ndarray) and x.dtype.kind == "f" else x for x in operands
    ]


def gradients_at(
    nodes: Container[Node], seeds: Shares, step_back: Callable[[Node, Any], Shares] = chain_rule, stop: bool = False
) -> dict[Node, Any]:
    """Walk back, and return the gradients of those of the nodes that are reached. With `stop`, they go no further."""
    found = {}

    def note(node: Node, grad: Any) -> Shares:
        if node in nodes:
            found[node] = grad
        return () if stop and node in nodes else step_back(node, grad)

    inputs = backpropagate(seeds, note)
    return found | {node: grad for node, grad in inputs.items() if node in nodes}


def confined_to(nodes: Container[Node]) -> Callable[[Node, Any], Shares]:
    """A `step_back` that sends gradients to these nodes and no others."""
    return lambda node, grad: chain_rule(node, grad, nodes)
