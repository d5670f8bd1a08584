"""The whole loop as one node of the graph."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from minigrad.api import Tensor, leaf
from minigrad.engine import Array, Fused, Loop, Node, Shares, chain_rule, current_scope, ops, scoped, tools, wrap
from minigrad.engine.backward import recorded_chain_rule
from minigrad.engine.support.calls import current_call
from minigrad.engine.support.kernels import sum_of_squares
from minigrad.scan.compiler.plan import plan_for
from minigrad.scan.compiler.trace import Trace
from minigrad.scan.loop import refill
from minigrad.scan.report import ScanReport

SAVED = -1  # the key, in the node's bundle of outputs, of the values that its backward pass needs


class Scan:
    """One call of a compiled loop. Its inputs and outputs are numbered as those of its `Trace`.

    `run_as_loop` computes the same outputs from the same inputs, with plain ops.
    """

    def __init__(self, trace: Trace, loop: Loop, run_as_loop: Callable[..., list[Tensor]], report: ScanReport) -> None:
        self._trace = trace
        self._reverse = loop.reverse
        self._run_as_loop = run_as_loop
        self._report = report
        state_count = len(trace.new_state)
        self._xs = range(state_count, state_count + trace.x_count)  # positions among the inputs
        self._ys = range(state_count, state_count + len(trace.y))  # positions among the outputs

    def run(self, inputs: Sequence[Any]) -> Any:
        """The last state and the ys, nested as the step returns them."""
        scope = current_scope()
        arrays = list(map(Tensor._freeze, inputs))
        if scope.grad_enabled:
            parents = list(map(Tensor._current_node, inputs))
            requires_grad = tuple([parent.requires_grad for parent in parents])
        else:
            parents = []
            requires_grad = (False,) * len(inputs)

        report = self._report
        plan = plan_for(self._trace, requires_grad, report.backend)
        report._sources = plan.sources
        if plan.obstacle:
            report._fall_back(plan.backend, plan.obstacle)
        self._plan = plan
        self._steps = len(arrays[self._xs.start])

        try:
            outputs, saved = plan.forward(self._steps, self._flip_if_reverse(arrays, self._xs))
        except IndexError:  # the plain loop raises it again, and names the step
            return refill(self._trace.layout, iter(self._run_as_loop(*inputs)))
        outputs = self._flip_if_reverse(outputs, self._ys)

        picks: list[Node | None] = [None] * len(outputs)
        tracked = plan.tracked_after(self._steps)
        if tracked:
            op = Fused("scan", "scan", self._run_as_loop, joint_rule=self._rule, keeps="both")
            op.lines = self._trace.lines
            op.argument_count = self._xs.stop
            op.steps = self._steps
            node = Node(op, parents, ops.Bundle({SAVED: saved}), True, scope)
            node.call = current_call()
            node.saved = arrays
            for i in tracked:
                picks[i] = Node(ops.pick, (node, i), outputs[i], True, scope)
        return refill(self._trace.layout, map(wrap, outputs, picks))

    def _flip_if_reverse(self, arrays: list[Array], sequences: range) -> list[Array]:
        """A plan always runs from the first step to the last, so a reverse scan flips its sequences."""
        if not self._reverse:
            return arrays
        flipped = list(arrays)
        for i in sequences:
            flipped[i] = arrays[i][::-1]
        return flipped

    def _rule(self, grads: ops.Bundle, outputs: Any, *inputs: Any) -> Any:
        """The vector-Jacobian product of the whole loop."""
        if isinstance(outputs, Tensor):
            self._report._fall_back("loop", "the backward pass is itself recorded, for create_graph")
            return rule_of(self._run_as_loop, grads, inputs, recorded_chain_rule)

        seeded = tuple(sorted(grads))
        found = self._run_backward(seeded, grads, outputs[SAVED])
        if found is None:
            self._report._fall_back("loop", "the backward pass met NaN or inf")
            leaves = []
            for array, requires_grad in zip(inputs, self._plan.requires_grad, strict=True):
                leaves.append(leaf(array, requires_grad=requires_grad))
            return rule_of(self._run_as_loop, grads, leaves, chain_rule)

        # As in the plain loop, an input that no gradient reaches gets None, and not zeros.
        input_grads: list[Array | None] = [None] * len(inputs)
        for i in self._plan.reached_from(seeded, self._steps):
            input_grads[i] = found[i] if i in found else np.zeros_like(inputs[i])
        return input_grads

    def _run_backward(self, seeded: tuple[int, ...], grads: ops.Bundle, saved: list[Array]) -> dict[int, Array] | None:
        """The inputs' gradients by position, or None if one is not finite.

        Where the plain loop has no gradient, compiled code has zeros. The results differ only if it computes 0 · ∞.
        """
        backward = self._plan.backward(seeded)
        if backward.obstacle:
            self._report._fall_back("numpy", f"the backward pass is not C: {backward.obstacle}")

        direction = -1 if self._reverse else 1
        seeds = []
        for i in seeded:
            seeds.append(grads[i][::direction] if i in self._ys else grads[i])
        results = backward.run(self._steps, *saved, *seeds)
        if not _are_finite(results):
            return None

        found = {}
        for i, grad in zip(backward.inputs, results, strict=True):
            found[i] = grad[::direction] if i in self._xs else grad
        return found


def rule_of(run: Callable[..., Any], grads: ops.Bundle, inputs: Sequence[Any], step_back: Callable[..., Shares]) -> Any:
    """The inputs' gradients, without compiled code: record `run` as plain ops, and backpropagate through them."""
    with scoped(grad_enabled=True):
        # Each input gets a node of its own, at which the backward pass stops.
        aliases = [ops.reshape(tensor, tensor.shape) for tensor in inputs]
        outputs = [tensor._current_node() for tensor in run(*aliases)]
    seeds = []
    for i, grad in grads.items():
        if outputs[i].requires_grad:
            seeds.append((outputs[i], grad))
    nodes = [alias._current_node() for alias in aliases]
    found = tools.gradients_at(set(nodes), seeds, step_back, stop=True)
    return [found.get(node) for node in nodes]


def _are_finite(arrays: Sequence[Array]) -> bool:
    """The sum of squares is a quick test. It can overflow, so an exact test confirms a failure."""
    squares = sum(map(sum_of_squares, arrays))
    return math.isfinite(squares) or all(np.isfinite(array).all() for array in arrays)
