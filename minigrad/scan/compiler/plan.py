"""Take a trace through the stages, to a forward and a backward function."""

import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from minigrad.engine import Array, ops
from minigrad.scan.compiler import numpy_code
from minigrad.scan.compiler.c_code import Rows
from minigrad.scan.compiler.c_loop import CLoop
from minigrad.scan.compiler.cache import MOST_CACHED, cached
from minigrad.scan.compiler.derivative import derive, make_carry, tracked_values
from minigrad.scan.compiler.program import Program, Source, Value, ancestry
from minigrad.scan.compiler.rewrites import REWRITES
from minigrad.scan.compiler.schedule import Schedule
from minigrad.scan.compiler.toolchain import CompilerError
from minigrad.scan.compiler.trace import Trace

_CHEAP_OPS = (ops.subtract, ops.multiply, ops.divide)
_plans: dict[Any, "Plan"] = {}


def plan_for(trace: Trace, requires_grad: tuple[bool, ...], backend: str) -> "Plan":
    """A plan holds code and no data, so all calls with equal traces share one."""
    key = trace.key, requires_grad, backend
    try:
        return cached(_plans, key, Plan, trace, requires_grad, backend)
    except CompilerError as error:
        return cached(_plans, key, Plan, trace, requires_grad, "numpy", str(error))


@dataclass(frozen=True)
class BackwardPass:
    run: Callable[..., list[Any]]  # of the number of steps, the saved values and the outputs' gradients
    inputs: list[int]  # the positions of the inputs whose gradients it returns
    obstacle: str = ""  # why it is not C, although the forward pass is


class Plan:
    """A compiled step. The forward pass is written at once, and each backward pass when it is first needed."""

    def __init__(self, trace: Trace, requires_grad: Sequence[bool], backend: str, obstacle: str = "") -> None:
        self.backend = backend
        self.obstacle = obstacle  # why it is not C, although C was asked for
        self.requires_grad = requires_grad
        self.sources: list[str] = []
        self._backwards: dict[tuple[int, ...], BackwardPass] = {}

        memoise = functools.lru_cache(MOST_CACHED)
        self.tracked_after = memoise(self._tracked_after)
        self.reached_from = memoise(functools.partial(trace.reached_from, requires_grad))

        self._program = Program(trace, REWRITES)
        self._rows = Rows(self._program) if backend == "c" else None
        self._prefers_outside = self._rows.prefers_outside if self._rows else numpy_code.prefers_outside
        self._tracked = tracked_values(self._program, requires_grad)
        tracked_outputs = [i for i, value in enumerate(self._program.outputs) if value in self._tracked]
        self._saved = self._values_to_save(tracked_outputs)

        forward = self._schedule_forward()
        if self._rows:
            self._rows.check(forward)
            backward, _ = self._schedule_backward(tracked_outputs)
            self._rows.check(backward)
        self.run = self._write(forward, self._rows)

    def forward(self, steps: int, inputs: Sequence[Array]) -> tuple[list[Array], list[Array]]:
        """The outputs, which are the last state and the ys, and the values that the backward pass needs."""
        program = self._program
        results = self.run(steps, *inputs)
        for i, y in enumerate(program.y, start=len(program.state)):
            if not y.varies:
                results[i] = np.broadcast_to(results[i], (steps, *y.shape))
            results[i] = np.ascontiguousarray(results[i])
        count = len(program.outputs)
        return results[:count], results[count:]

    def backward(self, seeded: tuple[int, ...]) -> BackwardPass:
        """The pass for gradients that arrive at the outputs with these positions."""
        return cached(self._backwards, seeded, self._write_backward, seeded)

    def _tracked_after(self, steps: int) -> list[int]:
        """The outputs that require grad. A part of the state may take several steps to gain or to lose that."""
        positions = range(len(self._program.outputs))
        return [i for i in positions if self.reached_from((i,), steps)]

    def _values_to_save(self, tracked_outputs: list[int]) -> list[Value]:
        """The values of the forward pass that the backward pass reads, if every output gets a gradient."""
        program = self._program
        forward_values = {*program.inputs, *ancestry(program.outputs)}
        derivative = derive(program, self._tracked, tracked_outputs)
        roots = list(derivative.gradients.values())
        roots += [carry.new for carry in derivative.carries]
        needed = ancestry(roots, lambda value: value not in forward_values)
        read = forward_values.intersection(needed)

        def is_recomputed(value: Value) -> bool:
            """Rematerialisation: a cheap op on saved values costs less to run again than to store."""
            is_cheap = value.varies and value.op in _CHEAP_OPS
            return is_cheap and value not in program.outputs and read.issuperset(value.parents)

        return [value for value in needed if value in read and not is_recomputed(value)]

    def _schedule_forward(self) -> Schedule:
        program = self._program
        carries = []
        for old, new in zip(program.state, program.new_state, strict=True):
            first = program.like(old, Source.FIXED)
            carries.append(make_carry(program, first, old, new))
        initial_state = [carry.first for carry in carries]
        last_state = [carry.last for carry in carries]
        given = initial_state + program.inputs[len(carries) :]
        results = last_state + program.y + self._saved
        return Schedule(given, carries, results, self._prefers_outside, backwards=False)

    def _schedule_backward(self, seeded: Sequence[int]) -> tuple[Schedule, list[int]]:
        """The schedule, and the positions of the inputs whose gradients are its results."""
        derivative = derive(self._program, self._tracked, seeded)
        inputs = [i for i in derivative.gradients if self.requires_grad[i]]
        given = self._saved + derivative.seeds
        results = [derivative.gradients[i] for i in inputs]
        schedule = Schedule(given, derivative.carries, results, self._prefers_outside, backwards=True)
        return schedule, inputs

    def _write_backward(self, seeded: Sequence[int]) -> BackwardPass:
        schedule, inputs = self._schedule_backward(seeded)
        try:
            return BackwardPass(self._write(schedule, self._rows), inputs)
        except CompilerError as error:
            return BackwardPass(self._write(schedule, None), inputs, obstacle=str(error))

    def _write(self, schedule: Schedule, rows: Rows | None) -> Callable[..., Any]:
        """Generate the pass. With `rows`, its loop is in C."""
        if rows is None:
            function, source = numpy_code.write_pass(schedule, numpy_code.write_loop)
            self.sources.append(source)
        else:
            loop = CLoop(schedule, rows)
            function, source = numpy_code.write_pass(schedule, loop.write_call)
            self.sources += [source, loop.source]
        return function
