"""Stage 1: record the ops of one step.

The traced step is the loop's real first step. If it cannot be compiled, the plain loop goes on from its result.
"""

from collections.abc import Callable, Hashable, Sequence
from typing import Any, NamedTuple

import numpy as np

from minigrad.api import DType, Tensor
from minigrad.engine import PRIMITIVES, Array, Call, Loop, Node, Observer, Scope, Shape, current_scope, wrap
from minigrad.scan.compiler.trace import DETACH, Line, ModuleCall, Slot, Trace, Untraceable, layout_of
from minigrad.scan.loop import ScanStep, leaves, length_of, take_step, tree_map


class _Call(NamedTuple):
    """An op that ran."""

    node: Node
    operands: Sequence[Any]


class _Draw(NamedTuple):
    """A random array that the step drew."""

    value: Array
    again: Callable[[], Array]  # draws the next one
    parameters: Sequence[Node]  # of its distribution


class _StandIn(NamedTuple):
    """A tensor that has a temporary node during the trace."""

    tensor: Tensor
    original: Node


class _Key(NamedTuple):
    """All that decides what a trace computes."""

    x_count: int
    new_state: tuple[Slot, ...]
    y: tuple[Slot, ...]
    lines: tuple[Hashable, ...]


class Tracer(Observer):
    """Observes the first step. Call `run`, then `trace`, and in any case `close`."""

    def __init__(self, state: Any, xs: Any, loop: Loop) -> None:
        self._outer = current_scope()
        self._loop = loop
        self._obstacle: str | None = None  # why the step cannot be compiled
        self._calls: list[_Call] = []
        self._draws: dict[int, _Draw] = {}  # by the array's id
        # The step may also close over its initial state, or get one tensor as both h and c. Stand-ins tell them apart.
        self._stand_ins: dict[Node, _StandIn] = {}
        self._state = tree_map(self._stand_in_for_state, state)
        self._xs = xs

    def run(self, step: ScanStep) -> tuple[Any, Any]:
        first = length_of(self._xs) - 1 if self._loop.reverse else 0
        scope = self._outer.but(observer=self, loop=self._loop, step=first)
        return take_step(step, self._state, self._xs, scope)

    def trace(self, result: tuple[Any, Any], known: Sequence[Tensor] = ()) -> tuple[Trace, list[Tensor]]:
        """The trace that gave this result, and the tensors that the step closed over. The `known` ones come first."""
        if self._obstacle is not None:
            raise Untraceable(self._obstacle)

        # The first calls are `take_step`'s own, which index the xs.
        x_count = len(leaves(self._xs))
        x_nodes = [call.node for call in self._calls[:x_count]]
        state_nodes = [node for node in self._stand_ins if not node.inputs]
        arguments = state_nodes + x_nodes

        builder = _TraceBuilder(arguments, self._draws, self._outer)
        builder.slots_of(known)
        for call in self._calls[x_count:]:
            if call.node.scope.loop is self._loop:
                builder.add_call(call)
            else:  # such as a cell that concatenates its weights, once for all steps
                builder.check_is_loop_invariant(call.node)

        self._check_draws(arguments)
        new_state, y = result
        if tree_map(_form, self._state) != tree_map(_form, new_state):
            raise Untraceable("changes the shape or type of its state")
        trace = builder.finish(x_count, new_state, y)
        return trace, list(builder.closed_over.values())

    def draw_the_rest(self, tensors: list[Tensor]) -> list[Tensor]:
        """Draw what the later steps would, in their order. Returns the tensors, with a stack for each drawn one."""
        if not self._draws:
            return tensors
        steps = length_of(self._xs)
        stacks = {}
        for key, draw in self._draws.items():
            stacks[key] = np.repeat(draw.value[None], steps, 0)
        for t in range(1, steps):
            for key, draw in self._draws.items():
                stacks[key][t] = draw.again()

        inputs = []
        for tensor in tensors:
            stack = stacks.get(id(tensor._freeze()))
            inputs.append(tensor if stack is None else wrap(stack))
        return inputs

    def close(self) -> None:
        """Leave the graph as the plain loop's first step would have."""
        self.escaped("has ended")
        # The step's nodes refer to this tracer through their scopes, so it must hold nothing more.
        self._calls = []
        self._stand_ins = {}
        self._draws = {}
        self._state = None
        self._xs = None

    # What the engine reports to an observer

    def computed(self, node: Node, operands: Any, value: Any) -> None:
        if self._obstacle is None:
            self._calls.append(_Call(node, operands))

    def cut(self, result: Tensor, source: Tensor) -> None:
        """`result` is `source`, detached. During the trace, it has a stand-in that links it to `source`."""
        if self._obstacle is not None:
            return
        node = source._current_node()
        original = self._original(node)
        info = result._own_info()
        if original.op:
            info.name = node.name or original.name
            info.cut_from = original.serial
        else:
            info.name = None
            info.cut_from = None

        array = result._freeze()
        stand_in = Node(None, (node,), array, False, current_scope())
        self._substitute(result, stand_in)
        self.computed(stand_in, [array], None)

    def drew(self, value: Array, again: Callable[[], Array], behind: Sequence[Node]) -> None:
        self._draws[id(value)] = _Draw(value, again, behind)

    def escaped(self, how: str) -> None:
        """The step did what a trace cannot repeat. Stop tracing, and put the original nodes back."""
        if self._obstacle is not None:
            return
        self._obstacle = how
        for node, (tensor, original) in self._stand_ins.items():
            tensor._node = original
            original.name = node.name or original.name
            original.role = node.role or original.role
        for call in self._calls:
            call.node.inputs = [self._original(x) if type(x) is Node else x for x in call.node.inputs]

    def _original(self, node: Node) -> Node:
        stand_in = self._stand_ins.get(node)
        return stand_in.original if stand_in else node

    def _stand_in_for_state(self, part: Tensor) -> Tensor:
        original = part._current_node()
        stand_in = Node(original.op, (), part._freeze(), original.requires_grad, original.scope)
        self._substitute(part, stand_in)
        return part

    def _substitute(self, tensor: Tensor, stand_in: Node) -> None:
        self._stand_ins[stand_in] = _StandIn(tensor, tensor._current_node())
        tensor._node = stand_in

    def _check_draws(self, arguments: list[Node]) -> None:
        """All draws are made before the loop, so their distributions must be loop-invariant."""
        for draw in self._draws.values():
            for node in draw.parameters:
                if node in arguments or id(node.value) in self._draws:
                    raise Untraceable("draws with probabilities that change from step to step")


class _TraceBuilder:
    """Turns nodes into the lines of a trace."""

    def __init__(self, arguments: list[Node], draws: dict[int, _Draw], outer: Scope) -> None:
        self.closed_over: dict[Node, Tensor] = {}
        self._lines: list[Line] = []
        self._slots: dict[Node, Slot] = {}
        self._draws = draws
        self._outer = outer
        self._call_of_loop = arguments[-1].call
        for node in arguments:
            self._add(node, Line(None, (), node.shape, node.dtype, node.name, node.role))

    def add_call(self, call: _Call) -> None:
        node = call.node
        if node.op and PRIMITIVES.get(node.op.name) is not node.op:
            raise Untraceable("runs an op that is not a primitive")
        if node.scope.grad_enabled != self._outer.grad_enabled:
            raise Untraceable("switches gradients on or off")

        operands = []
        for operand, array in zip(node.inputs, call.operands, strict=True):
            if type(operand) is Node:
                operand = self._slot_of(operand, array)
            operands.append(operand)
        op = node.op or DETACH
        module = self._module_of(node.scope)
        own_call = self._own_call_of(node)
        self._add(node, Line(op, tuple(operands), node.shape, node.dtype, node.name, node.role, module, own_call))

    def check_is_loop_invariant(self, node: Node) -> None:
        for parent in node.parents:
            is_from_step = parent in self._slots and parent not in self.closed_over
            if is_from_step or id(parent.value) in self._draws:
                raise Untraceable("runs a loop of its own")

    def slots_of(self, tensors: Sequence[Tensor]) -> list[Slot]:
        return [self._slot_of(tensor._current_node(), tensor._freeze()) for tensor in tensors]

    def finish(self, x_count: int, new_state: Any, y: Any) -> Trace:
        state_slots = self.slots_of(leaves(new_state))
        y_slots = self.slots_of(leaves(y))
        if any(0 in line.shape for line in self._lines):
            raise Untraceable("works on an empty tensor")
        line_keys = tuple(map(_key_of, self._lines))
        key = _Key(x_count, tuple(state_slots), tuple(y_slots), line_keys)
        return Trace(self._lines, x_count, state_slots, y_slots, layout_of((new_state, y)), key)

    def _add(self, node: Node, line: Line) -> None:
        self._slots[node] = Slot(len(self._lines))
        self._lines.append(line)

    def _slot_of(self, node: Node, array: Array) -> Slot:
        """A node that has no line yet comes from outside the step, and becomes an input."""
        if node not in self._slots:
            line = Line(None, (), node.shape, node.dtype)
            if id(array) in self._draws:
                line = line._replace(name=node.name, role=node.role, is_drawn=True)
            self._add(node, line)
            self.closed_over[node] = wrap(array, node)
        return self._slots[node]

    def _module_of(self, scope: Scope) -> ModuleCall | None:
        if scope.module == self._outer.module and scope.kind == self._outer.kind:
            return None
        return ModuleCall(scope.module, scope.kind, scope.role)

    def _own_call_of(self, node: Node) -> Call | None:
        """None for the ops of a built-in layer, because their trace also serves calls from other places."""
        return None if node.call is self._call_of_loop else node.call


def _form(tensor: Tensor) -> tuple[Shape, DType]:
    return tensor.shape, tensor.dtype


def _key_of(line: Line) -> Hashable:
    if line.op is None:
        return line.shape, line.dtype, line.is_drawn
    parts: list[Hashable] = [line.op]
    for operand in line.operands:
        if type(operand) is Slot:
            parts.append(operand)
        elif type(operand) in (int, float, bool) or isinstance(operand, tuple | np.dtype):
            parts.append(repr(operand))  # slices have no hash, and == confuses 1 with True and 0.0 with -0.0
        else:
            raise Untraceable(f"passes a {type(operand).__name__} to an op")
    return tuple(parts)
