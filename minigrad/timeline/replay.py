"""Run a recorded graph again from its inputs. Training pays nothing for pictures this way."""

import dataclasses
import functools
import weakref
from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np

from minigrad.api import Tensor
from minigrad.engine import (
    PRIMITIVES,
    SCOPE,
    Call,
    Fused,
    Node,
    Observer,
    Op,
    Scope,
    TensorInfo,
    escape,
    history,
    ops,
    scoped,
    wrap,
)
from minigrad.engine.support.rehearsal import rehearsal
from minigrad.timeline.numbers import changing_numbers
from minigrad.timeline.values import Values
from minigrad.timeline.views import views_among


class Replay(Observer):
    """A private copy of the graph behind some tensors, as it was recorded, whatever has happened to them since.

    In the copy every floating input requires grad, an op that stands for many is replaced by those, and a Python number
    that changes from step to step is an input. Run `backpropagate` on it as often as you like: no `.grad` changes, and
    no hook fires.
    """

    def __init__(self, roots: Sequence[Tensor]) -> None:
        escape("draws or unrolls a graph")  # first, so that a traced step gets its real history back
        self.values = Values()
        self.copies: dict[int, Node] = {}  # by the original's serial
        self.numbers: set[Node] = set()  # the inputs that were Python numbers
        self._call: Call | None = None  # of the op that is being copied

        originals = [root._current_node() for root in roots]
        recorded = history(originals)
        self._copy_all(recorded)
        self.roots = [self.copies[node.serial] for node in originals]
        self.nodes = history(self.roots)
        for unused in self.values.keys() - self.nodes:
            del self.values[unused]

        # Read from the recording, since the replay of a compiled loop makes its outputs anew.
        self.variables: list[tuple[Node, TensorInfo]] = []
        for node in recorded:
            if node.info is not None and node.serial in self.copies:
                self.variables.append((self.copies[node.serial], node.info))

    def computed(self, node: Node, operands: Any, value: Any) -> None:
        self.values.note(node, operands, value)
        node.call = self._call  # and not the call that draws

    def cut(self, result: Tensor, source: Tensor) -> None:
        """An expanded op made an input of its own."""
        node = result._current_node()
        node.requires_grad = node.dtype.kind == "f"
        original = source._current_node()
        self.copies[original.serial] = original
        result._swap(wrap(node.value, node))

    def _copy_all(self, recorded: list[Node]) -> None:
        observer = weakref.proxy(self)  # nodes keep their scopes, and a cycle would keep every value alive
        observed = functools.cache(lambda scope: scope.but(observer=observer))
        numbers = changing_numbers(recorded)
        inputs: dict[Hashable, Tensor] = {}  # for those numbers
        views = views_among(recorded)
        viewed = {view.of for view in views.values()}  # these come first
        results: dict[Node, Any] = {}
        last_user = {parent: node for node in recorded for parent in node.parents}
        with scoped(), np.errstate(all="ignore"):
            for node in sorted(recorded, key=lambda node: node not in viewed):
                SCOPE.set(observed(node.scope))
                if node in views:
                    results[node] = self._copy_view(node, results[views[node].of], views[node].moves)
                    continue
                operands = []
                for position, item in enumerate(node.inputs):
                    if type(item) is Node:
                        item = results[item]
                    elif (node, position) in numbers:
                        key = (numbers[node, position], node.dtype)
                        item = inputs.setdefault(key, _input(np.array(item, node.dtype), node.scope))
                        self.numbers.add(item._current_node())
                    operands.append(item)
                results[node] = self._copy(node, operands)
                for parent in node.parents:
                    if last_user[parent] is node and parent not in viewed:
                        results.pop(parent, None)

    def _copy_view(self, node: Node, tensor: Tensor, moves: list[tuple[Op, Any]]) -> Tensor:
        """As ops on the tensor that it came from, so that its gradient adds to that one's."""
        self._call = None
        for op, argument in moves:
            tensor = op(tensor, argument)
        copy = tensor._current_node()
        copy.role = copy.role or node.role
        self.copies[node.serial] = copy
        return tensor

    def _copy(self, node: Node, operands: list[Any]) -> Any:
        self._call = node.call
        if isinstance(node.op, Fused):
            return node.op.forward(*operands)

        is_output_of_fused = node.op is ops.pick and not isinstance(operands[0], Tensor)
        if is_output_of_fused:
            outputs, position = operands
            result = outputs[position]
        elif node.op is None:
            result = _input(node.value, node.scope)
        else:
            result = Tensor._record(_harmless(node.op), operands)

        copy = result._current_node()
        if not is_output_of_fused:
            copy.scope = node.scope
            copy.info = node.info
            copy.origin = node.origin
        copy.name = node.name or copy.name
        copy.role = node.role or copy.role
        self.copies[node.serial] = copy
        return result


def _input(value: Any, scope: Scope) -> Any:
    requires_grad = value.dtype.kind == "f"
    return wrap(value, Node(None, (), value, requires_grad, scope))


def _harmless(op: Op) -> Op:
    """A user's `Function` may do anything in its backward, such as run another `backward()` or draw at random."""
    if PRIMITIVES.get(op.name) is op or op.joint_rule is None:
        return op
    return dataclasses.replace(op, joint_rule=rehearsal()(op.joint_rule))
