"""The whole loop as one node of the graph."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from minigrad.engine import ops
from minigrad.engine.graph import Listener, Node, backpropagate
from minigrad.engine.op import Array, Bundle, Op
from minigrad.engine.scope import Loop, current_scope, scoped
from minigrad.engine.tensor import Tensor, record
from minigrad.scan.compiler.plan import Plan
from minigrad.scan.compiler.trace import Recording

_SAVED = -1  # where, among the node's outputs, the values for its backward pass are kept


class Scan:
    """One call. Its inputs are the state's parts, the xs and what the step closed over; its outputs, state and ys."""

    def __init__(self, recording: Recording, plan: Plan, loop: Loop, run_as_loop: Callable[..., list[Tensor]]) -> None:
        self._plan, self._loop, self._run_as_loop = plan, loop, run_as_loop
        self._states = len(recording.new_state)
        self._xs = range(self._states, self._states + recording.x_count)

    def run(self, inputs: Sequence[Tensor]) -> list[Tensor]:
        arrays = [tensor._freeze() for tensor in inputs]
        self._steps = len(arrays[self._states])
        try:
            outputs, saved = self._plan.forward(self._steps, self._in_running_order(arrays, self._xs))
        except IndexError:  # the loop says at which step
            return self._expand(*inputs)
        outputs = self._in_running_order(outputs, range(self._states, len(outputs)))
        if not any(self._plan.tracked_outputs):
            return [Tensor._wrap(output) for output in outputs]

        op = Op("scan", "scan", self._expand, joint_rule=self._rule, keeps="both")
        op.expand = self._expand
        scope = current_scope()
        node = Node(op, [tensor._current_node() for tensor in inputs], Bundle({_SAVED: saved}), True, scope)
        node.operands = arrays
        return [
            Tensor._wrap(output, Node(ops.pick, (node, i), output, True, scope) if tracked else None)
            for i, (output, tracked) in enumerate(zip(outputs, self._plan.tracked_outputs, strict=True))
        ]

    def _in_running_order(self, arrays: list[Array], sequences: range) -> list[Array]:
        if not self._loop.reverse:
            return arrays
        return [array[::-1] if i in sequences else array for i, array in enumerate(arrays)]

    def _expand(self, *inputs: Tensor) -> list[Tensor]:
        return self._run_as_loop(inputs)

    def _rule(self, grads: Bundle, outputs: Any, *inputs: Any) -> list[Any]:
        if isinstance(outputs, Tensor):
            return self._recorded_rule(grads, inputs)
        order = -1 if self._loop.reverse else 1
        seeds = {i: grad if i < self._states else grad[::order] for i, grad in grads.items()}
        found = self._plan.backward(self._steps, outputs[_SAVED], seeds)
        return [found[i][::order] if i in self._xs and i in found else found.get(i) for i in range(len(inputs))]

    def _recorded_rule(self, grads: Bundle, inputs: Sequence[Tensor]) -> list[Any]:
        """For `create_graph`: run the plain loop again, and record the way back through it."""
        with scoped(grad_enabled=True):
            entrances = [record(ops.reshape, tensor, tensor.shape) for tensor in inputs]
            outputs = self._expand(*entrances)
        nodes = [tensor._current_node() for tensor in entrances]
        listener = Listener(set(nodes), stop=True)
        backpropagate(
            [(outputs[i]._current_node(), grad) for i, grad in grads.items() if outputs[i].requires_grad],
            lift=lambda node, value: Tensor._wrap(value, node),
            observer=listener,
        )
        return [listener.grads.get(node) for node in nodes]
