"""Where a scan enters the compiler: trace its step, or fall back to the plain loop."""

from collections.abc import Hashable
from contextlib import closing
from functools import partial
from typing import Any, NamedTuple

from minigrad.api import Tensor
from minigrad.engine import Loop, wrap
from minigrad.scan.compiler.cache import cached
from minigrad.scan.compiler.effects import Surroundings
from minigrad.scan.compiler.node import Scan
from minigrad.scan.compiler.trace import Trace, Untraceable, layout_of
from minigrad.scan.compiler.tracer import Tracer
from minigrad.scan.loop import Pure, ScanStep, iterate, leaves, refill, tree_map
from minigrad.scan.report import ScanReport


class _PureTrace(NamedTuple):
    trace: Trace
    input_layout: Any  # how (state, xs, weights) is nested


_pure_traces: dict[Hashable, _PureTrace] = {}


def run(step: ScanStep | Pure, state: Any, xs: Any, loop: Loop, report: ScanReport) -> Any:
    """Run the scan with the report's back end. If the step allows only a slower one, use that and update the report."""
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
            # This comes last. After these draws, the plain loop could not go on from the first step.
            others = tracer.draw_the_rest(others)
        scan = Scan(trace, loop, partial(trace.run_as_loop, loop), report)
        return scan.run(leaves(state) + leaves(xs) + others)
    except Untraceable as obstacle:
        report._fall_back("loop", f"the step {obstacle}")
    return iterate(step, state, xs, loop, first)


def _run_pure(step: Pure, state: Any, xs: Any, loop: Loop, report: ScanReport) -> Any:
    """A pure step is traced once for each set of shapes and types. The trace includes what `make` does to weights."""
    state_parts = leaves(state)
    sequences = leaves(xs)
    weights = [weight for weight in step.weights if weight is not None]

    key: list[Hashable] = [step.key]
    for tensor in (*state_parts, *step.weights):
        key.append(None if tensor is None else (tensor.shape, tensor.dtype))
    for sequence in sequences:
        key.append((sequence.shape[1:], sequence.dtype))
    trace, input_layout = cached(_pure_traces, tuple(key), _trace_pure, step, state, xs)
    make = step.make  # the graph keeps `run_as_loop`, which must not keep the step's weights

    def run_as_loop(*inputs: Tensor) -> list[Tensor]:
        state, xs, weights = refill(input_layout, iter(inputs))
        return leaves(iterate(make(*weights), state, xs, loop))

    scan = Scan(trace, loop, run_as_loop, report)
    return scan.run(state_parts + sequences + weights)


def _trace_pure(step: Pure, state: Any, xs: Any) -> _PureTrace:
    # With new tensors, tied weights are separate inputs. So the trace also serves calls in which they are not tied.
    inputs = tree_map(lambda tensor: wrap(tensor._freeze()), (state, xs, tuple(step.weights)))
    state, xs, weights = inputs

    def make_and_run(state: Any, x: Any) -> tuple[Any, Any]:
        return step.make(*weights)(state, x)

    with closing(Tracer(state, xs, Loop())) as tracer:
        result = tracer.run(make_and_run)
        trace, _ = tracer.trace(result, known=leaves(weights))
    return _PureTrace(trace, layout_of(inputs))
