"""The recorded graph, and the walk back through it. Backpropagation through time is this walk and no more."""

import functools
import itertools
from collections.abc import Callable, Container, Iterable, Sequence
from heapq import heappop, heappush
from typing import Any, TypeAlias, TypeVar

import numpy as np

from minigrad.engine import ops
from minigrad.engine.errors import released_error
from minigrad.engine.op import Axes, Op, Shape
from minigrad.engine.scope import Scope
from minigrad.engine.support.calls import Call
from minigrad.engine.support.labels import Role, TensorLabels
from minigrad.engine.support.total import add_up, dense

T = TypeVar("T")
Shares: TypeAlias = Iterable[tuple["Node", Any]]  # some nodes, each with a part of its gradient

_next_serial = itertools.count().__next__


class TensorInfo(TensorLabels):
    """A tensor's `.grad` and hooks. They are kept apart, so that a node does not keep its tensor's array alive."""

    def __init__(self) -> None:
        self.grad = None
        self.keeps_grad = False  # true for a leaf that requires grad, and after `retain_grad()`
        self.hooks: dict[object, Callable[[Any], Any]] = {}


class Node:
    """One op that ran or, with no op, one input of the graph. Its serial number is higher than its parents'."""

    __slots__ = (
        "call", "dtype", "info", "inputs", "name", "op", "origin", "requires_grad", "role", "saved", "scope", "serial",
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
        # Labels for error messages and pictures: where the op ran, and what its result is called.
        self.scope = scope
        self.name: str | None = None
        self.role: Role | None = None
        self.call: Call | None = None  # the call into minigrad that ran the op, which leads to its callers
        self.origin: Any = None  # of an input: the tensor that it was sliced or copied from

    @property
    def parents(self) -> list["Node"]:
        return [item for item in self.inputs if type(item) is Node]

    def __repr__(self) -> str:
        """Such as <Node #7 h = tanh(#6), float32 (2, 4) at step 3>, where #6 is its parent."""
        name = f" {self.name}" if self.name else ""
        source = "input"
        if self.op is not None:
            arguments = ", ".join(_brief(item) for item in self.inputs)
            source = f"{self.op.name}({arguments})"
        result = "several outputs" if self.shape is None else f"{self.dtype} {self.shape}"
        return f"<Node #{self.serial}{name} = {source}, {result}{self.scope.describe()}>"


def _brief(item: Any) -> str:
    if type(item) is Node:
        return f"#{item.serial}"
    if isinstance(item, np.ndarray) and item.ndim > 0:
        return f"array of shape {item.shape}"
    return str(item)


def chain_rule(node: Node, grad: Any, within: Container[Node] | None = None) -> list[tuple[Node, Any]]:
    """From ∂L/∂node, each parent's share of its own gradient. Parents that are not `within` are left out."""
    op = node.op
    if op is None or node.saved is None:
        raise released_error(op, node.scope)
    operands = node.saved or node.inputs  # if no values were saved, the rules read only the parents' shapes
    arguments = (grad, node.value, *operands)
    joint_shares = op.joint_rule(*arguments) if op.joint_rule else None

    shares = []
    for position, parent in enumerate(node.inputs):
        if type(parent) is not Node or not parent.requires_grad:
            continue
        if within is not None and parent not in within:
            continue
        if joint_shares:
            share = joint_shares[position]
        else:
            rule: Any = op.rules[position]
            share = rule(*arguments)
        if share is None:
            continue
        if share.shape != parent.shape:
            share = unbroadcast(share, parent.shape)
        shares.append((parent, share))
    return shares


def unbroadcast(grad: Any, shape: Shape) -> Any:
    """An input that was broadcast was used many times, so its gradient is the sum over those uses."""
    axes = _broadcast_axes(grad.shape, shape)
    if axes:
        grad = ops.sum_(grad, axes)
    return grad.reshape(shape)


@functools.lru_cache(256)
def _broadcast_axes(larger: Shape, shape: Shape) -> Axes:
    """The axes along which an array of this shape was repeated. Broadcasting adds missing axes on the left."""
    padded = (1,) * (len(larger) - len(shape)) + shape
    return tuple(axis for axis, size in enumerate(larger) if size != padded[axis])


@np.errstate(all="ignore")
def backpropagate(seeds: Shares, step_back: Callable[[Node, Any], Shares] = chain_rule) -> dict[Node, Any]:
    """Carry the seed gradients back to the inputs, and return the gradient of each input reached.

    The walk always takes the youngest waiting node. Every op that used that node is younger still, and so was taken
    before: the node's gradient is complete. This is a reverse topological order.

    `add_up(a, b)` is a + b, but it may put off some of the work. `dense` finishes that work.
    """
    totals: dict[Node, Any] = {}  # the nodes that are reached and not yet left, each with the sum of its shares so far
    waiting: list[tuple[int, Node]] = []  # the same nodes, in a priority queue that gives the youngest first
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
