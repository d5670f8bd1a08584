"""Stage 3: derive the step's backward, by listening to the engine's own traversal as it runs the ops' own rules."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from itertools import compress
from typing import Any, NamedTuple

import numpy as np

from minigrad.engine import SCOPE, Array, Block, Node, Observer, Op, Scope, backpropagate, ops, reachable, wrap
from minigrad.engine.backward import recorded_chain_rule
from minigrad.engine.support.total import deferred
from minigrad.scan.compiler.program import ZEROS, Program, Source, Value, ancestry


def _sum_of_products(a: Array, b: Array, weight: Array, product: Callable[..., Array] = lambda a, b: a.T @ b) -> Array:
    """Σₜ aₜᵀ bₜ as one product, laid out in memory as the weight is."""
    a, b = a.reshape(-1, a.shape[-1]), b.reshape(-1, b.shape[-1])
    by_columns = weight.ndim == 2 and weight.strides[0] < weight.strides[1]
    return product(b, a).T if by_columns else product(a, b)


CONSTANT = Op("constant", "const", np.asarray)
COPY = Op("copy", "copy", lambda x: x)
DEFERRED_PRODUCT = Op("deferred_product", "@", lambda a, b, weight: deferred(ops.matmul, a, b, like=weight))
# These take their operands at all steps, and give one value.
TOTAL = Op("total", "Σₜ", lambda steps: ops.sum_(steps, (0,))[0, ...])
SUM_OF_PRODUCTS = Op("sum_of_products", "Σₜ@", _sum_of_products)
SUM_OF_SCATTERS = Op("sum_of_scatters", "Σₜ scatter", ops.untake.forward)


class Carry(NamedTuple):
    """A value that each step hands to the next: `old` is `first` at the start, and then the step before's `new`."""

    first: Value
    old: Value
    new: Value
    last: Value  # what it holds when the loop ends
    copy: Value  # of `new`, for a schedule that cannot compute that in place


def carry(program: Program, first: Value, old: Value, new: Value) -> Carry:
    return Carry(first, old, new, program.like(old, Source.FIXED), program.like(old, Source.STATE, COPY, new))


def tracked_values(program: Program, requires_grad: Sequence[bool]) -> set[Value]:
    """The values that require grad at some step."""
    edges = [*zip(program.new_state, program.state, strict=True)]  # from one step to the next
    edges += [(x, v) for v in ancestry(program.outputs) if v.op and v.op.differentiable for x in v.parents]
    users = defaultdict(list)
    for value, user in edges:
        users[value].append(user)
    return reachable(compress(program.inputs, requires_grad), lambda value: users[value])


def derive(
    program: Program, tracked: set[Value], seeded: Sequence[int]
) -> tuple[list[Value], list[Carry], dict[int, Value]]:
    """The backward pass from the `seeded` outputs: their gradients, its carries, and the inputs' gradients."""
    count, outputs = len(program.state), program.outputs
    if not any(x.varies for x in program.inputs):
        return _without_time(program, tracked, [outputs[i] for i in seeded])
    seeds = {i: program.like(outputs[i], Source.FIXED if i < count else Source.INPUT) for i in seeded}
    from_y = [(outputs[i], seed) for i, seed in seeds.items() if i >= count]

    # A part of the state carries a gradient if it gets one at the end, or from a step's use of it.
    carried = {i: program.like(outputs[i], Source.STATE) for i in seeded if i < count}
    while True:
        from_state = [(outputs[i], grad) for i, grad in carried.items()]
        grads = _pull_back(program, [*from_state, *from_y], tracked, lambda value: value.varies)
        reached = [i for i, old in enumerate(program.state) if old in grads and i not in carried]
        if not reached:
            break
        carried |= {i: program.like(outputs[i], Source.STATE) for i in reached}

    # What is the same at every step gets the sum over the steps, and passes it on once.
    totals = [(value, _over_time(program, grad, value)) for value, grad in grads.items() if not value.varies]
    results = grads | _pull_back(program, totals, tracked, lambda value: True)
    carries = []
    for i, grad in carried.items():
        old, zeros = program.state[i], program.apply(ZEROS, grad.shape, grad.dtype)
        carries.append(carry(program, seeds.get(i, zeros), grad, grads.get(old, zeros)))
        if old in grads:
            results[old] = carries[-1].last
    return list(seeds.values()), carries, {i: results[x] for i, x in enumerate(program.inputs) if x in results}


def _without_time(
    program: Program, tracked: set[Value], outputs: list[Value]
) -> tuple[list[Value], list[Carry], dict[int, Value]]:
    """For a single step. A weight's gradient is left as a patch, to be added up with the other steps'."""
    seeds = [program.like(output, Source.FIXED) for output in outputs]
    grads = _pull_back(program, list(zip(outputs, seeds, strict=True)), tracked, lambda value: True)
    weights = {value.operands[1] for value in ancestry(outputs) if value.op is ops.matmul}
    for x, grad in grads.items():
        if grad.op is ops.matmul and x in weights:
            grads[x] = program.like(grad, Source.FIXED, DEFERRED_PRODUCT, *grad.operands, x)
    return seeds, [], {i: grads[x] for i, x in enumerate(program.inputs) if x in grads}


class _Transcriber(Observer):
    """Adds each op that a rule runs to the program."""

    def __init__(self, program: Program) -> None:
        self.program = program
        self.values: dict[Node, Value] = {}

    def computed(self, node: Node, operands: Any, value: Any) -> None:
        assert node.op is not None
        self.values[node] = self.program.apply(node.op, *[self.value_of(x) for x in node.inputs])

    def value_of(self, operand: Any) -> Any:
        if type(operand) is not Node:
            return operand
        return self.values.get(operand) or self.program.like(operand, Source.FIXED, CONSTANT, operand.value)

    def example(self, value: Value, requires_grad: bool) -> Any:
        node = Node(None, (), value.example(), requires_grad, Scope())
        self.values[node] = value
        return wrap(node.value, node)


def _pull_back(
    program: Program, seeds: list[tuple[Value, Value]], tracked: set[Value], passes: Callable[[Value], bool]
) -> dict[Value, Value]:
    """Backpropagate through the values that `passes`, on example tensors. Returns the gradients where it stops."""
    transcriber = _Transcriber(program)
    seeds = [(value, grad) for value, grad in seeds if value in tracked]

    def is_inner(value: Value) -> bool:
        return value.op is not None and value in tracked and passes(value)

    with Block(SCOPE, lambda _: Scope(observer=transcriber)):
        tensors: dict[Value, Any] = {}
        for value in ancestry([value for value, _ in seeds], is_inner):
            if value.op is not None and is_inner(value):
                tensors[value] = value.op(*[tensors[x] if isinstance(x, Value) else x for x in value.operands])
            else:
                tensors[value] = transcriber.example(value, value in tracked)
        roots = [(tensors[value]._current_node(), transcriber.example(grad, False)) for value, grad in seeds]
        grads = backpropagate(roots, recorded_chain_rule)
    return {transcriber.values[node]: transcriber.value_of(grad._current_node()) for node, grad in grads.items()}


def _over_time(program: Program, grad: Value, owner: Value) -> Value:
    """Σₜ grad. The sum moves inside linear ops, so that a weight's gradient is one large product after the loop."""
    op, operands = grad.op, grad.operands
    alike = [x for x in grad.parents if x.varies and x.shape == grad.shape]
    if op is ops.add and len(alike) == 2:
        return program.apply(op, *[_over_time(program, x, owner) for x in alike])
    if op in (ops.sum_, ops.reshape, ops.permute):
        return program.apply(op, _over_time(program, operands[0], owner), operands[1])
    if len(grad.shape) == 2 and len(grad.parents) == 2 and all(x.varies and len(x.shape) == 2 for x in grad.parents):
        a, b = grad.parents
        if op is ops.matmul or (op is ops.multiply and a.shape[1] == b.shape[0] == 1):  # or an outer product
            return program.like(grad, Source.FIXED, SUM_OF_PRODUCTS, program.transposed(a), b, owner)
    if op is ops.untake and operands[2] == (0,) and all(x.varies for x in grad.parents):
        return program.like(grad, Source.FIXED, SUM_OF_SCATTERS, *operands)
    return program.like(grad, Source.FIXED, TOTAL, grad)
