"""Run a recorded graph again from its inputs, keeping every value. Training pays nothing for pictures this way."""

import dataclasses
import functools
import weakref
from collections.abc import Sequence
from typing import Any

import numpy as np

from minigrad.api import Tensor
from minigrad.engine import PRIMITIVES, SCOPE, Fused, Node, Observer, Op, escape, history, ops, scoped, wrap
from minigrad.engine.support.rehearsal import rehearsal


class Replay(Observer):
    """A private copy of the graph behind some tensors, as it was recorded, whatever has happened to them since.

    In the copy every floating input requires grad, and an op that stands for many is replaced by those. Run
    `backpropagate` on it as often as you like: no `.grad` changes, and no hook fires.
    """

    def __init__(self, roots: Sequence[Tensor]) -> None:
        escape("draws or unrolls a graph")  # first, so that a traced step gets its real history back
        self.values: dict[Node, Any] = {}
        self.copies: dict[int, Node] = {}  # by the original's serial
        originals = [root._current_node() for root in roots]
        recorded = history(originals)
        results: dict[Node, Any] = {}
        observer = weakref.proxy(self)  # nodes keep their scopes, and a cycle would keep every value alive
        observed = functools.cache(lambda scope: scope.but(observer=observer))
        with scoped(), np.errstate(all="ignore"):
            for node in recorded:
                SCOPE.set(observed(node.scope))
                results[node] = self._run(node, [results[x] if type(x) is Node else x for x in node.inputs])
        self.roots = [self.copies[node.serial] for node in originals]
        self.nodes = history(self.roots)
        # Read from the recording, since the replay of a compiled loop makes its outputs anew.
        self.variables = [(self.copies[x.serial], x.info) for x in recorded if x.info and x.serial in self.copies]
        self.values = {node: node.value if node.op is None else self.values[node] for node in self.nodes}

    def computed(self, node: Node, operands: Any, value: Any) -> None:
        self.values[node] = value
        node.call = self._call  # and not the line that draws

    def cut(self, result: Tensor, source: Tensor) -> None:
        """An expanded op made an input of its own."""
        node, origin = result._current_node(), source._current_node()
        node.requires_grad, self.copies[origin.serial] = node.dtype.kind == "f", origin
        result._swap(wrap(node.value, node))

    def _run(self, node: Node, operands: list[Any]) -> Any:
        self._call = node.call
        if isinstance(node.op, Fused):
            return node.op.forward(*operands)
        if node.op is ops.pick and not isinstance(operands[0], Tensor):  # an output of an expanded op
            result = operands[0][operands[1]]
            copy = result._current_node()
        else:
            if node.op is None:
                result = wrap(node.value, Node(None, (), node.value, node.dtype.kind == "f", node.scope))
            else:
                result = Tensor._record(_harmless(node.op), operands)
            copy = result._current_node()
            copy.scope, copy.info, copy.origin = node.scope, node.info, node.origin
        copy.name, copy.role = node.name or copy.name, node.role or copy.role
        self.copies[node.serial] = copy
        return result


def _harmless(op: Op) -> Op:
    """A user's `Function` may do anything in its backward, such as run another `backward()` or draw at random."""
    if PRIMITIVES.get(op.name) is op or op.joint_rule is None:
        return op
    return dataclasses.replace(op, joint_rule=rehearsal()(op.joint_rule))
