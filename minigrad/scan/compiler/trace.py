"""A trace is the straight-line code of one step. This file defines it, and interprets it with plain ops."""

import functools
import itertools
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from minigrad.api import DType, Tensor
from minigrad.engine import SCOPE, Call, Loop, Op, Role, Scope, Shape, current_scope, wrap
from minigrad.engine.support.calls import repeated
from minigrad.engine.support.origins import note_made_from
from minigrad.scan.loop import iterate, leaves, tree_map

DETACH = Op("detach", "detach", lambda x: x, elementwise=True)  # it has no rule, so no gradient passes


class Untraceable(Exception):
    """The step cannot be compiled faithfully. The message completes "the step ..."."""


class Slot(int):
    """An operand that is the result of an earlier line. The number is that line's index."""


class ModuleCall(NamedTuple):
    """A module that the step called. The fields are the arguments of `Scope.within`."""

    module: str
    kind: str
    role: str


class Line(NamedTuple):
    """An op that the step ran. A line with no op is an input: an argument, a closed-over tensor or a random draw."""

    op: Op | None
    operands: tuple[Any, ...]
    shape: Shape
    dtype: DType
    name: str | None = None
    role: Role | None = None
    module: ModuleCall | None = None
    call: Call | None = None
    is_drawn: bool = False  # the loop's input is then a stack of every step's draw, in running order

    @property
    def slots(self) -> list[Slot]:
        """The earlier lines that this line reads."""
        return [operand for operand in self.operands if type(operand) is Slot]


@dataclass(eq=False, frozen=True)
class Trace:
    """One step.

    Its inputs are numbered in this order: the parts of the state, the parts of x, all others.
    Its outputs are numbered in this order: the parts of the new state, the parts of y.
    """

    lines: list[Line]
    x_count: int
    new_state: list[Slot]
    y: list[Slot]
    layout: Any  # how the step's result is nested: see `layout_of`
    key: Hashable  # equal for two traces that compute the same

    @functools.cached_property
    def _dependencies(self) -> list[set[int]]:
        """For each output, the inputs that its gradient reaches within one step."""
        input_numbers = itertools.count()
        by_line: list[set[int]] = []
        for line in self.lines:
            inputs = set()
            if line.op is None:
                inputs.add(next(input_numbers))
            elif line.op.differentiable:
                for slot in line.slots:
                    inputs |= by_line[slot]
            by_line.append(inputs)
        return [by_line[slot] for slot in self.new_state + self.y]

    def reached_from(self, requires_grad: Sequence[bool], outputs: Sequence[int], steps: int) -> set[int]:
        """The inputs of the whole loop that require grad and that a gradient on these outputs reaches."""
        state_parts = set(range(len(self.new_state)))
        carried = set(outputs) & state_parts
        ys = set(outputs) - state_parts
        others: set[int] = set()
        for _ in range(steps):
            reached: set[int] = set()
            for output in carried | ys:
                reached |= self._dependencies[output]
            others |= reached - state_parts
            carried_before = reached & state_parts
            if carried_before == carried:  # a fixed point: earlier steps add nothing
                break
            carried = carried_before
        return {i for i in carried | others if requires_grad[i]}

    def run_as_loop(self, loop: Loop, *inputs: Tensor) -> list[Tensor]:
        """Record what the plain loop would, without calling the user's function. Returns the state, then the ys."""
        state_end = len(self.new_state)
        xs_end = state_end + self.x_count
        input_lines = [line for line in self.lines if line.op is None]
        streams = list(map(_at_each_step, inputs[xs_end:], input_lines[xs_end:]))

        def step(state: list[Tensor], x: list[Tensor]) -> tuple[list[Tensor], list[Tensor]]:
            others = map(next, streams)
            values = run_lines(self.lines, itertools.chain(state, x, others), [])
            new_state = [values[slot] for slot in self.new_state]
            y = [values[slot] for slot in self.y]
            return new_state, y

        initial_state = list(inputs[:state_end])
        xs = list(inputs[state_end:xs_end])
        return leaves(iterate(step, initial_state, xs, loop))


def _at_each_step(given: Tensor, line: Line) -> Iterator[Tensor]:
    """The tensor that each step gets for this input line."""
    if not line.is_drawn:
        return itertools.repeat(given)
    return map(_as_drawn, given._freeze())


def _as_drawn(draw: Any) -> Tensor:
    """An input of the graph, as in the plain loop. `detach` reports it to the scope's observer."""
    tensor: Tensor = wrap(np.asarray(draw))
    note_made_from(tensor, is_random=True)
    return tensor.detach()


def run_lines(lines: Sequence[Line], given: Iterator[Tensor], values: list[Any]) -> list[Any]:
    """Run the lines as recorded ops, and append their results to the `values` of the lines before them."""
    outer = current_scope()
    scopes: dict[ModuleCall | None, Scope] = {None: outer}
    calls: dict[Call, Call] = {}
    for line in lines:
        if line.module and line.module not in scopes:
            scopes[line.module] = outer.within(*line.module)
        SCOPE.set(scopes[line.module])

        operands = [values[x] if type(x) is Slot else x for x in line.operands]
        if line.op is None:
            result = next(given)
        elif line.op is DETACH:
            result = Tensor.detach(*operands)
        else:
            result = line.op(*operands)
        values.append(result)

        node = result._current_node()
        node.name = line.name or node.name
        node.role = line.role or node.role
        if line.call and node.call:
            node.call = repeated(line.call, node.call, calls)
    return values


def layout_of(tree: Any) -> Any:
    """The same nesting, for `refill`, with empty tensors that keep no memory or graph alive."""
    return tree_map(lambda _: wrap(np.empty(0)), tree)
