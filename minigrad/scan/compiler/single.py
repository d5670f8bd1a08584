"""One call of a built-in cell as one node of the graph. Its plan has no loop over time."""

from collections.abc import Callable, Sequence
from contextlib import closing
from dataclasses import replace
from typing import Any

from minigrad.api import Tensor
from minigrad.engine import Array, Fused, Loop, Node, Scope, current_scope, ops, wrap
from minigrad.engine.backward import recorded_chain_rule
from minigrad.engine.support.calls import current_call
from minigrad.scan.compiler.node import SAVED, rule_of
from minigrad.scan.compiler.plan import plan_for
from minigrad.scan.compiler.trace import Trace, run_lines
from minigrad.scan.compiler.tracer import Tracer


class SingleStep:
    """`cell(x, state)`, compiled for inputs of these shapes and for the weights that the cell holds now.

    The inputs are the parts of the state, and then x. The trace is cut in two after the first part of the new state.
    The head becomes the node, and the tail runs as plain ops. So an LSTM's h is computed from c outside the node,
    and a hook on c also sees the gradient that comes from h.
    """

    def __init__(self, cell: Callable[[Tensor, Any], Any], inputs: Sequence[Tensor], backend: str) -> None:
        trace, weights = _trace_cell(cell, inputs)
        self._new_state = trace.new_state
        cut = min(trace.new_state) + 1
        self._head = trace.lines[:cut]
        self._tail = trace.lines[cut:]

        live_out = set(trace.new_state)
        for line in self._tail:
            live_out.update(line.slots)
        self._outputs = sorted(slot for slot in live_out if slot < cut)

        head_input_count = sum(line.op is None for line in self._head)
        head_weight_count = head_input_count - len(inputs)
        self._head_weights = weights[:head_weight_count]
        self._tail_weights = weights[head_weight_count:]

        # With no state and no x, every value is loop-invariant, so the plan has no loop over time.
        head = replace(trace, lines=self._head, x_count=0, new_state=[], y=self._outputs, key=("single", trace.key))
        grad_enabled = current_scope().grad_enabled
        requires_grad = [grad_enabled and tensor.requires_grad for tensor in (*inputs, *self._head_weights)]
        self._plan = plan_for(head, tuple(requires_grad), backend)

    def __call__(self, inputs: Sequence[Tensor]) -> Any:
        scope = current_scope()
        inputs = [*inputs, *self._head_weights]
        arrays = tuple(map(Tensor._freeze, inputs))
        results = self._plan.run(1, *arrays)
        node = self._record(inputs, arrays, results, scope) if scope.grad_enabled else None

        values: list[Any] = [None] * len(self._head)
        for i, slot in enumerate(self._outputs):
            pick = None
            if node is not None:
                pick = Node(ops.pick, (node, i), results[i], True, scope)
                pick.name = self._head[slot].name
            values[slot] = wrap(results[i], pick)
        if self._tail:
            run_lines(self._tail, iter(self._tail_weights), values)

        if len(self._new_state) == 1:
            return values[-1]
        return tuple([values[slot] for slot in self._new_state])

    def _record(self, inputs: Sequence[Tensor], arrays: tuple[Array, ...], results: list[Array], scope: Scope) -> Node:
        saved = ops.Bundle({SAVED: results[len(self._outputs) :]})
        # The op refers to `self`, so storing it on `self` would make a reference cycle.
        op = Fused("step", "step", self._run_as_ops, joint_rule=self._rule, keeps="both", lines=self._head)
        op.argument_count = len(inputs) - len(self._head_weights)
        parents = tuple(map(Tensor._current_node, inputs))
        node = Node(op, parents, saved, True, scope)
        node.saved = arrays
        node.call = current_call()
        return node

    def _run_as_ops(self, *inputs: Tensor) -> list[Tensor]:
        values = run_lines(self._head, iter(inputs), [])
        return [values[slot] for slot in self._outputs]

    def _rule(self, grads: ops.Bundle, outputs: Any, *inputs: Any) -> Any:
        if isinstance(outputs, Tensor):  # the backward pass is itself recorded, for create_graph
            return rule_of(self._run_as_ops, grads, inputs, recorded_chain_rule)
        seeded = tuple(sorted(grads))
        backward = self._plan.backward(seeded)
        results = backward.run(1, *outputs[SAVED], *map(grads.get, seeded))
        input_grads = [None] * len(inputs)
        for i, grad in zip(backward.inputs, results, strict=True):
            input_grads[i] = grad
        return input_grads


def _trace_cell(cell: Callable[[Tensor, Any], Any], inputs: Sequence[Tensor]) -> tuple[Trace, list[Tensor]]:
    """The trace of one call, and the weights that it reads."""
    *parts, x = [wrap(tensor._freeze()) for tensor in inputs]
    state = tuple(parts) if len(parts) > 1 else parts[0]
    with closing(Tracer(state, x[None], Loop())) as tracer:
        result = tracer.run(lambda state, x: (cell(x, state), None))
        return tracer.trace(result)
