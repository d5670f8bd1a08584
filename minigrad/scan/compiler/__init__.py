"""Makes `scan` fast. Without this folder it gives the same results, as a plain loop.

trace       record the ops of one step (effects: notice what it does in Python alone)
program     turn them into symbolic values
derivative  derive the step's backward with the engine's traversal and rules
schedule    move what need not wait for the state out of the loop
numpy_code  write each pass as Python (c_code, kernels.h and toolchain: write and compile its loop in C)
plan        run those stages, once for each kind of step
node        run a plan as one node of the graph
"""

from __future__ import annotations

from typing import Any

from minigrad.engine.scope import Loop, current_scope
from minigrad.scan.compiler.effects import Surroundings
from minigrad.scan.compiler.node import Scan
from minigrad.scan.compiler.plan import plan_for
from minigrad.scan.compiler.trace import Tracer, Untraceable
from minigrad.scan.loop import Step, iterate, leaves, refill
from minigrad.scan.report import ScanReport


def run(step: Step, state: Any, xs: Any, loop: Loop, backend: str, reason: str) -> tuple[tuple[Any, Any], ScanReport]:
    """Run the scan with the back end that was chosen for `reason`, or with the best that this step allows."""
    before = Surroundings(step)
    if before.hazard:
        return iterate(step, state, xs, loop), ScanReport("loop", f"the step {before.hazard}")
    tracer = Tracer(step, state, xs, loop)
    first = tracer.result
    try:
        recording, closed_over = tracer.recording()
        if not before.same_as(Surroundings(step)):
            raise Untraceable("changes a Python object, such as a list or a counter")
    except Untraceable as objection:
        tracer.abandon()
        return iterate(step, state, xs, loop, first), ScanReport("loop", f"the step {objection}")
    tracer.abandon()

    inputs = [*leaves((state, xs)), *closed_over]
    recorded = current_scope().grad_enabled
    plan = plan_for(recording, tuple([recorded and tensor.requires_grad for tensor in inputs]), backend)
    outputs = Scan(recording, plan, loop, len(inputs[len(recording.new_state)])).run(inputs)
    return refill(recording.layout, iter(outputs)), ScanReport(plan.backend, plan.obstacle or reason, plan.sources)
