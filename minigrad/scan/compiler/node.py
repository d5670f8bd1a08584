"""The whole loop as one node of the graph."""

import math
from collections.abc import Callable, Sequence
from contextlib import closing
from functools import partial
from typing import Any

import numpy as np

from minigrad.api import Tensor, leaf
from minigrad.engine import Array, Fused, Loop, Node, Shares, chain_rule, current_scope, ops, scoped, tools, wrap
from minigrad.engine.backward import recorded_chain_rule
from minigrad.scan.compiler.effects import Surroundings
from minigrad.scan.compiler.plan import cached, plan_for
from minigrad.scan.compiler.trace import Trace, Tracer, Untraceable, layout_of
from minigrad.scan.loop import Pure, ScanStep, iterate, leaves, refill, tree_map
from minigrad.scan.report import ScanReport

SAVED = -1  # where, among the node's outputs, the values for its backward pass are kept
_traced: dict[Any, tuple[Trace, Any]] = {}


def run(step: ScanStep | Pure, state: Any, xs: Any, loop: Loop, report: ScanReport) -> Any:
    """Run the scan with the report's back end, or with the best that this step allows, and say so in the report."""
    first = None
    try:
        if isinstance(step, Pure):
            return _run_pure(step, state, xs, loop, report)
        before = Surroundings(step)
        with closing(Tracer(state, xs, loop)) as tracer:
            first = tracer.run(step)
            trace, others = tracer.trace(first)
            if not before.same_as(Surroundings(step)):
                raise Untraceable("changes a Python object, such as a list or a counter")
            others = tracer.draw_the_rest(others)  # last: until here, the loop can go on from the first step
        return Scan(trace, loop, partial(trace.run_as_loop, loop), report).run([*leaves((state, xs)), *others])
    except Untraceable as objection:
        report.backend, report.reason = "loop", f"the step {objection}"
    return iterate(step, state, xs, loop, first)


def _run_pure(step: Pure, state: Any, xs: Any, loop: Loop, report: ScanReport) -> Any:
    """The same, with no tracing for a step that has been seen with these shapes. Its plan also joins the weights."""
    states, sequences = leaves(state), leaves(xs)
    forms = [(t.shape, t.dtype) if t is not None else None for t in (*states, *step.weights)]
    key = step.key, *forms, *[(x.shape[1:], x.dtype) for x in sequences]
    trace, layout = cached(_traced, key, _trace_pure, step, state, xs)
    make, present = step.make, [weight for weight in step.weights if weight is not None]

    def run_as_loop(*inputs: Tensor) -> list[Tensor]:
        state, xs, weights = refill(layout, iter(inputs))
        return leaves(iterate(make(*weights), state, xs, loop))

    return Scan(trace, loop, run_as_loop, report).run([*states, *sequences, *present])


def _trace_pure(step: Pure, state: Any, xs: Any) -> tuple[Trace, Any]:
    """The trace, and how its inputs are nested. Copies keep tied weights apart."""
    state, xs, weights = given = tree_map(lambda tensor: wrap(tensor._freeze()), (state, xs, tuple(step.weights)))
    with closing(Tracer(state, xs, Loop())) as tracer:
        trace, _ = tracer.trace(tracer.run(lambda state, x: step.make(*weights)(state, x)), leaves(weights))
    return trace, layout_of(given)


class Scan:
    """One call. Its inputs are the state's parts, the xs and what the step closed over; its outputs, state and ys."""

    def __init__(self, trace: Trace, loop: Loop, run_as_loop: Callable[..., list[Tensor]], report: ScanReport) -> None:
        self._trace, self._reverse, self._run_as_loop, self._report = trace, loop.reverse, run_as_loop, report
        self._states = len(trace.new_state)
        self._xs = range(self._states, self._states + trace.x_count)
        self._ys = range(self._states, self._states + len(trace.y))

    def run(self, inputs: Sequence[Any]) -> Any:
        """The last state and the ys, nested as the step returns them."""
        scope, report, arrays = current_scope(), self._report, list(map(Tensor._freeze, inputs))
        parents = list(map(Tensor._current_node, inputs)) if scope.grad_enabled else []
        requires_grad = tuple([parent.requires_grad for parent in parents]) or (False,) * len(inputs)
        self._plan = plan = plan_for(self._trace, requires_grad, report.backend)
        report.backend, report.reason, report._sources = plan.backend, plan.obstacle or report.reason, plan.sources
        self._steps = len(arrays[self._states])
        try:
            outputs, saved = plan.forward(self._steps, self._in_running_order(arrays, self._xs))
        except IndexError:  # the loop says at which step
            return refill(self._trace.layout, iter(self._run_as_loop(*inputs)))
        outputs, nodes = self._in_running_order(outputs, self._ys), {}
        if tracked := plan.tracked_after(self._steps):
            op = Fused("scan", "scan", self._run_as_loop, joint_rule=self._rule, keeps="both")
            node = Node(op, parents, ops.Bundle({SAVED: saved}), True, scope)
            tools.report(node, arrays, node.value)
            node.saved = arrays
            nodes = {i: Node(ops.pick, (node, i), outputs[i], True, scope) for i in tracked}
        return refill(self._trace.layout, iter([wrap(output, nodes.get(i)) for i, output in enumerate(outputs)]))

    def _in_running_order(self, arrays: list[Array], sequences: range) -> list[Array]:
        return [x[::-1] if i in sequences else x for i, x in enumerate(arrays)] if self._reverse else arrays

    def _rule(self, grads: ops.Bundle, outputs: Any, *inputs: Any) -> Any:
        if isinstance(outputs, Tensor):
            self._report.backend, self._report.reason = "loop", "the backward pass is itself recorded, for create_graph"
            return rule_of(self._run_as_loop, grads, inputs, recorded_chain_rule)
        order, seeded = -1 if self._reverse else 1, tuple(sorted(grads))
        backward, positions, obstacle = self._plan.backward(seeded)
        if obstacle:
            self._report.backend, self._report.reason = "numpy", f"the backward pass is not C: {obstacle}"
        seeds = [grads[i][::order] if i in self._ys else grads[i] for i in seeded]
        results = backward(self._steps, *outputs[SAVED], *seeds)
        # Where the loop has no gradient at all, compiled code has zeros. That shows only as 0 · ∞.
        if not _are_finite(results):
            self._report.backend, self._report.reason = "loop", "the backward pass met NaN or inf"
            leaves = [leaf(x, requires_grad=r) for x, r in zip(inputs, self._plan.requires_grad, strict=True)]
            return rule_of(self._run_as_loop, grads, leaves, chain_rule)
        found = {i: grad[::order] if i in self._xs else grad for i, grad in zip(positions, results, strict=True)}
        reached = self._plan.reached_from(seeded, self._steps)
        found |= {i: np.zeros_like(inputs[i]) for i in reached - found.keys()}
        return [found[i] if i in reached else None for i in range(len(inputs))]


def rule_of(run: Callable[..., Any], grads: ops.Bundle, inputs: Sequence[Any], step_back: Callable[..., Shares]) -> Any:
    """Run the plain ops again, and go back through them."""
    with scoped(grad_enabled=True):
        entrances = [ops.reshape(tensor, tensor.shape) for tensor in inputs]
        outputs = [tensor._current_node() for tensor in run(*entrances)]
    nodes = [tensor._current_node() for tensor in entrances]
    seeds = [(outputs[i], grad) for i, grad in grads.items() if outputs[i].requires_grad]
    found = tools.gradients_at(set(nodes), seeds, step_back, stop=True)
    return [found.get(node) for node in nodes]


def _are_finite(arrays: Sequence[Array]) -> bool:
    flats = (array.ravel("K") for array in arrays)
    squares = sum([float(flat.dot(flat)) for flat in flats])
    return math.isfinite(squares) or all(np.isfinite(array).all() for array in arrays)  # squares may overflow
