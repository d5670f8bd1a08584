"""Stage 3: derive the step's backward pass.

The engine backpropagates through example tensors, with the ops' own rules. An observer adds each op that a rule
runs to the program.
"""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import compress
from typing import Any, NamedTuple

import numpy as np

from minigrad.engine import SCOPE, Array, Block, Node, Observer, Op, Scope, backpropagate, ops, reachable, wrap
from minigrad.engine.backward import recorded_chain_rule
from minigrad.engine.support.total import deferred
from minigrad.scan.compiler.program import ZEROS, Program, Source, Value, ancestry


def _transposed_product(a: Array, b: Array) -> Any:
    return ops.matmul(a.T, b)


def _sum_of_products(a: Array, b: Array, weight: Array, product: Callable[..., Array] = _transposed_product) -> Array:
    """Σₜ aₜᵀ bₜ as one product, with the same memory layout as the weight."""
    a = a.reshape(-1, a.shape[-1])
    b = b.reshape(-1, b.shape[-1])
    is_column_major = weight.ndim == 2 and weight.strides[0] < weight.strides[1]
    return product(b, a).T if is_column_major else product(a, b)


CONSTANT = Op("constant", "const", np.asarray)
COPY = Op("copy", "copy", lambda x: x)
DEFERRED_PRODUCT = Op("deferred_product", "@", lambda a, b, weight: deferred(ops.matmul, a, b, like=weight))
# Reductions over time: they take their operands at all steps, and give one value.
TOTAL = Op("total", "Σₜ", lambda steps: ops.sum_(steps, (0,))[0, ...])
SUM_OF_PRODUCTS = Op("sum_of_products", "Σₜ@", _sum_of_products)
SUM_OF_SCATTERS = Op("sum_of_scatters", "Σₜ scatter", ops.untake.forward)


class Carry(NamedTuple):
    """A loop-carried variable."""

    first: Value  # before the loop
    old: Value  # at the start of a step
    new: Value  # at the end of a step
    last: Value  # after the loop
    copy: Value  # of `new`, for a schedule that cannot compute `new` directly into the variable


def make_carry(program: Program, first: Value, old: Value, new: Value) -> Carry:
    last = program.like(old, Source.FIXED)
    copy = program.like(old, Source.STATE, COPY, new)
    return Carry(first, old, new, last, copy)


@dataclass(frozen=True)
class Derivative:
    """A backward pass, as values of the program."""

    seeds: list[Value]  # the outputs' gradients, which the pass is given
    carries: list[Carry]  # the state's gradients
    gradients: dict[int, Value]  # the inputs' gradients, by the input's position


class _Seed(NamedTuple):
    """A value from which backpropagation starts."""

    value: Value
    grad: Value


def tracked_values(program: Program, requires_grad: Sequence[bool]) -> set[Value]:
    """The values that require grad at some step."""
    users = defaultdict(list)
    for new, old in zip(program.new_state, program.state, strict=True):  # from one step to the next
        users[new].append(old)
    for value in ancestry(program.outputs):
        if value.op and value.op.differentiable:
            for parent in value.parents:
                users[parent].append(value)
    tracked_inputs = compress(program.inputs, requires_grad)
    return reachable(tracked_inputs, lambda value: users[value])


def derive(program: Program, tracked: set[Value], seeded: Sequence[int]) -> Derivative:
    """The backward pass for gradients that arrive at the outputs whose positions are `seeded`."""
    if not any(value.varies for value in program.inputs):
        return _derive_single_step(program, tracked, seeded)

    seeds = {}
    for i in seeded:
        is_state = i < len(program.state)  # the last state gets one gradient, and y gets one at each step
        seeds[i] = program.like(program.outputs[i], Source.FIXED if is_state else Source.INPUT)
    carried, grads = _derive_loop_body(program, tracked, seeds)
    results = grads | _derive_invariants(program, tracked, grads)

    carries = []
    for i, grad in carried.items():
        state = program.state[i]
        zeros = program.apply(ZEROS, grad.shape, grad.dtype)
        carry = make_carry(program, first=seeds.get(i, zeros), old=grad, new=grads.get(state, zeros))
        carries.append(carry)
        if state in grads:
            results[state] = carry.last
    return Derivative(list(seeds.values()), carries, _by_input_position(program, results))


def _derive_loop_body(
    program: Program, tracked: set[Value], seeds: dict[int, Value]
) -> tuple[dict[int, Value], dict[Value, Value]]:
    """The gradients that a step gets for its new state, by position, and the gradients that it computes.

    A part of the state carries a gradient if it gets one after the loop, or from the next step. The second case
    depends on which other parts carry one, so we iterate to a fixed point.
    """
    from_y = []
    newly_carried = []
    for i, seed in seeds.items():
        if i < len(program.state):
            newly_carried.append(i)
        else:
            from_y.append(_Seed(program.outputs[i], seed))

    carried = {}
    while True:
        for i in newly_carried:
            carried[i] = program.like(program.new_state[i], Source.STATE)
        from_state = [_Seed(program.new_state[i], grad) for i, grad in carried.items()]
        grads = _pull_back(program, from_state + from_y, tracked, passes=lambda value: value.varies)
        newly_carried = [i for i, state in enumerate(program.state) if state in grads and i not in carried]
        if not newly_carried:
            return carried, grads


def _derive_invariants(program: Program, tracked: set[Value], grads: dict[Value, Value]) -> dict[Value, Value]:
    """Sum the gradient of each loop-invariant value over the steps, and backpropagate the sums once."""
    totals = []
    for value, grad in grads.items():
        if not value.varies:
            totals.append(_Seed(value, _sum_over_time(program, grad, value)))
    return _pull_back(program, totals, tracked, passes=lambda value: True)


def _derive_single_step(program: Program, tracked: set[Value], seeded: Sequence[int]) -> Derivative:
    """For a program with no loop. A weight's gradient is deferred: the engine multiplies for all its calls at once."""
    outputs = [program.outputs[i] for i in seeded]
    seeds = [program.like(output, Source.FIXED) for output in outputs]
    grads = _pull_back(program, list(map(_Seed, outputs, seeds)), tracked, passes=lambda value: True)

    weights = {value.operands[1] for value in ancestry(outputs) if value.op is ops.matmul}
    for value, grad in grads.items():
        if grad.op is ops.matmul and value in weights:
            grads[value] = program.like(grad, Source.FIXED, DEFERRED_PRODUCT, *grad.operands, value)
    return Derivative(seeds, [], _by_input_position(program, grads))


def _by_input_position(program: Program, grads: dict[Value, Value]) -> dict[int, Value]:
    return {i: grads[value] for i, value in enumerate(program.inputs) if value in grads}


class _Transcriber(Observer):
    """Adds each op that the engine runs to the program."""

    def __init__(self, program: Program) -> None:
        self.program = program
        self.values: dict[Node, Value] = {}

    def computed(self, node: Node, operands: Any, value: Any) -> None:
        assert node.op is not None
        self.values[node] = self.program.apply(node.op, *map(self.value_of, node.inputs))

    def value_of(self, operand: Any) -> Any:
        if type(operand) is not Node:
            return operand
        if operand in self.values:
            return self.values[operand]
        return self.program.like(operand, Source.FIXED, CONSTANT, operand.value)

    def example(self, value: Value, requires_grad: bool) -> Any:
        """A leaf tensor of zeros that represents the value."""
        node = Node(None, (), value.example(), requires_grad, Scope())
        self.values[node] = value
        return wrap(node.value, node)


def _pull_back(
    program: Program, seeds: list[_Seed], tracked: set[Value], passes: Callable[[Value], bool]
) -> dict[Value, Value]:
    """Backpropagate through the values for which `passes` is true. Returns the gradients of those where it stops."""
    transcriber = _Transcriber(program)
    seeds = [seed for seed in seeds if seed.value in tracked]

    def is_inner(value: Value) -> bool:
        return value.op is not None and value in tracked and passes(value)

    with Block(SCOPE, lambda _: Scope(observer=transcriber)):
        tensors: dict[Value, Any] = {}
        for value in ancestry([seed.value for seed in seeds], is_inner):
            if is_inner(value):
                tensors[value] = _record(value, tensors)
            else:
                tensors[value] = transcriber.example(value, requires_grad=value in tracked)
        roots = []
        for seed in seeds:
            node = tensors[seed.value]._current_node()
            roots.append((node, transcriber.example(seed.grad, requires_grad=False)))
        leaf_grads = backpropagate(roots, recorded_chain_rule)

    grads = {}
    for node, grad in leaf_grads.items():
        grads[transcriber.values[node]] = transcriber.value_of(grad._current_node())
    return grads


def _record(value: Value, tensors: dict[Value, Any]) -> Any:
    """Run the value's op on the tensors that represent its operands."""
    assert value.op is not None
    operands = [tensors[x] if isinstance(x, Value) else x for x in value.operands]
    return value.op(*operands)


def _sum_over_time(program: Program, grad: Value, owner: Value) -> Value:
    """Σₜ grad, where grad is the gradient of `owner`.

    The sum moves inside linear ops, so that a weight's gradient is one large product after the loop.
    """
    op = grad.op
    if op in (ops.sum_, ops.reshape, ops.permute):
        operand, argument = grad.operands
        return program.apply(op, _sum_over_time(program, operand, owner), argument)

    if all(parent.varies for parent in grad.parents):
        shapes = [parent.shape for parent in grad.parents]
        if op is ops.add and shapes == [grad.shape, grad.shape]:
            a, b = grad.parents
            return program.apply(op, _sum_over_time(program, a, owner), _sum_over_time(program, b, owner))
        if _is_matrix_product(grad):
            a, b = grad.parents
            return program.like(grad, Source.FIXED, SUM_OF_PRODUCTS, program.transposed(a), b, owner)
        if op is ops.untake and grad.operands[2] == (0,):  # the gradient of an embedding
            return program.like(grad, Source.FIXED, SUM_OF_SCATTERS, *grad.operands)
    return program.like(grad, Source.FIXED, TOTAL, grad)


def _is_matrix_product(value: Value) -> bool:
    """Whether the value is `a @ b` for two matrices, or the outer product `column ⊙ row`."""
    if [parent.ndim for parent in value.parents] != [2, 2]:
        return False
    a, b = value.parents
    is_outer_product = value.op is ops.multiply and a.shape[1] == 1 and b.shape[0] == 1
    return value.op is ops.matmul or is_outer_product
