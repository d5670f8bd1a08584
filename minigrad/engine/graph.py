"""The recorded graph, and the walk back through it. Backpropagation through time is this walk and no more."""

import functools
import itertools
from collections.abc import Callable, Container, Iterable, Sequence
from heapq import heappop, heappush
from types import CodeType
from typing import Any, Literal, TypeAlias, TypeVar

import numpy as np

from minigrad.engine import ops
from minigrad.engine.errors import released_error
from minigrad.engine.op import Axes, Op, Shape
from minigrad.engine.scope import Scope
from minigrad.engine.support.rehearsal import Protected
from minigrad.engine.support.total import add_up, dense

T = TypeVar("T")
Shares: TypeAlias = Iterable[tuple["Node", Any]]  # some nodes, each with a part of its gradient
Role: TypeAlias = Literal["input", "mask", "dropout"]  # what a layer used a tensor for; its name is the user's

_next_serial = itertools.count().__next__


class TensorInfo:
    """A tensor's .grad, name and hooks, kept apart so that nodes need not point to the tensor."""

    grad: Protected[Any] = Protected(lambda grad: None if grad is None else grad.detach().clone())

    def __init__(self) -> None:
        self.grad = None
        self.keeps_grad = False
        self.hooks: dict[object, Callable[[Any], Any]] = {}
        # For tools.
        self.name: str | None = None
        self.is_parameter = False
        self.changed_by_hook = False
        self.cut_from: int | None = None  # the serial of the node that `detach()` was called on


class Node:
    """One op that ran or, with no op, one input. A node is younger than its parents: its serial is higher."""

    __slots__ = (
        "code", "dtype", "info", "inputs", "name", "offset", "op", "requires_grad", "role", "saved", "scope", "serial",
        "shape", "value",
    )  # fmt: skip

    def __init__(self, op: Op | None, inputs: Sequence[Any], value: Any, requires_grad: bool, scope: Scope) -> None:
        self.serial = _next_serial()
        self.op = op
        self.inputs = inputs  # its parents, and plain arguments such as a number or an axis
        self.requires_grad = requires_grad
        self.shape: Shape = value.shape
        self.dtype: np.dtype[Any] = value.dtype
        self.info: TensorInfo | None = None
        # The values that the op's rules read: its output, and those of its inputs. `backward()` frees them.
        self.value = value if op is None or op.keeps_output else None
        self.saved: Sequence[Any] | None = ()
        # Labels for tools. The walk never reads them.
        self.scope = scope
        self.name: str | None = None
        self.role: Role | None = None
        self.code: CodeType | None = None  # the user's function that ran the op, and `offset`, where in it
        self.offset = 0

    @property
    def parents(self) -> list["Node"]:
        return [item for item in self.inputs if type(item) is Node]


def chain_rule(node: Node, grad: Any, within: Container[Node] | None = None) -> Shares:
    """From ∂L/∂node, each parent's share of its own gradient. Parents that are not `within` are left out."""
    op, shares = node.op, []
    if op is None or node.saved is None:
        raise released_error(op, node.scope)
    arguments = (grad, node.value, *(node.saved or node.inputs))
    joint = op.joint_rule(*arguments) if op.joint_rule else None
    for position, parent in enumerate(node.inputs):
        if type(parent) is Node and parent.requires_grad and (within is None or parent in within):
            share = joint[position] if joint else op.rules[position](*arguments)  # type: ignore[misc]
            if share is not None:
                shares.append((parent, share if share.shape == parent.shape else unbroadcast(share, parent.shape)))
    return shares


def unbroadcast(grad: Any, shape: Shape) -> Any:
    """An input that was broadcast was used many times, so its gradient is the sum over those uses."""
    axes = _broadcast_axes(grad.shape, shape)
    return (ops.sum_(grad, axes) if axes else grad).reshape(shape)


@functools.lru_cache(256)
def _broadcast_axes(larger: Shape, shape: Shape) -> Axes:
    padded = (1,) * (len(larger) - len(shape)) + shape
    return tuple(axis for axis, size in enumerate(larger) if size != padded[axis])


@np.errstate(all="ignore")
def backpropagate(seeds: Shares, step_back: Callable[[Node, Any], Shares] = chain_rule) -> dict[Node, Any]:
    """Carry the seed gradients back to the inputs, and return the gradient of each input reached.

    Youngest first is a reverse topological order: all that used a node is younger, so its gradient is complete.
    To watch or steer the walk, pass a `step_back` that wraps `chain_rule`.
    """
    totals: dict[Node, Any] = {}  # the nodes that are reached and not yet left, each with the sum of its shares so far
    waiting: list[tuple[int, Node]] = []  # the same nodes, in a priority queue by age
    results = {}

    def send(shares: Shares) -> None:
        for node, share in shares:
            if node in totals:
                totals[node] = add_up(totals[node], share)
            else:
                totals[node] = share
                heappush(waiting, (-node.serial, node))

    send(seeds)
    while waiting:
        _, node = heappop(waiting)
        grad = dense(totals.pop(node))
        if node.op is None:
            results[node] = grad
        else:
            send(step_back(node, grad))
    return results


def reachable(starts: Iterable[T], neighbours: Callable[[T], Iterable[T]]) -> set[T]:
    """The starts, their neighbours, theirs, and so on."""
    found = set(starts)
    unvisited = list(found)
    while unvisited:
        for item in neighbours(unvisited.pop()):
            if item not in found:
                found.add(item)
                unvisited.append(item)
    return found


def history(roots: Iterable[Node]) -> list[Node]:
    """The roots and all that they came from, oldest first."""
    return sorted(reachable(roots, lambda node: node.parents), key=lambda node: node.serial)
