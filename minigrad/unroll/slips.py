"""The slips that learners make in BPTT. We make each one ourselves, to see whether it gives their numbers."""

import copy
import math
from collections import ChainMap
from collections.abc import Callable, Container, Iterator
from typing import Any, TypeAlias

import numpy as np

from minigrad.engine import Array, Node, Shares, chain_rule, ops
from minigrad.timeline.model import Timeline
from minigrad.timeline.steps import Step

TRANSPOSED = "the matrix is transposed"

StepBack: TypeAlias = Callable[[Node, Any], Shares]
Edge: TypeAlias = tuple[Node, Node]  # a node, and an op that uses it


def slips_in_the_walk(timeline: Timeline) -> Iterator[tuple[str, StepBack]]:
    """Each slip in words, and the backward pass that makes it."""
    received = _received_states(timeline)
    choices = [list(received)]  # a learner may slip on all states, or on only one
    if len(received) > 1:
        choices += [[name] for name in received]
    for names in choices:
        to_next_step: set[Edge] = set()
        to_others: set[Edge] = set()
        for name in names:
            for state, step in received[name]:
                for user in timeline.users[state]:
                    edges = to_next_step if timeline.place.get(user) is step else to_others
                    edges.add((state, user))
        to_others -= to_next_step
        what = " and ".join(f"∂L/∂{name}" for name in names)
        yield f"nothing is taken from the next step: add what it sends back to {what}", _without(to_next_step)
        yield f"= for +=: {what} has only what the next step sends, and not its own step's part", _without(to_others)
    yield "a transposed matrix on the way back: the recurrent weight is W for Wᵀ, or Wᵀ for W", _transposing(timeline)
    yield "tanh's derivative is left out", _skipping_tanh


def _received_states(timeline: Timeline) -> dict[str, list[tuple[Node, Step]]]:
    """By name, each state that a step computed, and the step that receives it."""
    received: dict[str, list[tuple[Node, Step]]] = {}
    for row in timeline.rows:
        for step in row.steps:
            for name, state in step.incoming.items():
                if state in timeline.place:
                    received.setdefault(name, []).append((state, step))
    return received


def _without(edges: Container[Edge]) -> StepBack:
    """A backward pass that sends nothing along these edges."""

    def step_back(node: Node, grad: Any) -> Shares:
        shares = chain_rule(node, grad)
        return [(parent, share) for parent, share in shares if (parent, node) not in edges]

    return step_back


def _skipping_tanh(node: Node, grad: Any) -> Shares:
    if node.op is ops.tanh:
        return [(node.inputs[0], grad)]
    return chain_rule(node, grad)


def _transposing(timeline: Timeline) -> StepBack:
    """A backward pass in which each square recurrent weight is transposed, even if it was concatenated with others."""
    recurrent = set()
    for row in timeline.rows:
        recurrent.update(row.recurrent)
    values = ChainMap[Node, Any]({}, timeline.values)

    def operands(node: Node) -> list[Any]:
        return [values[item] if type(item) is Node else item for item in node.inputs]

    for node in timeline.made_of:  # the weights, and what is computed from weights alone
        if node.op is not None:
            values[node] = node.op.forward(*operands(node))
        elif node.info in recurrent and node.shape == node.shape[::-1]:
            values[node] = values[node].T

    def step_back(node: Node, grad: Any) -> Shares:
        if node.op is ops.matmul:
            node = copy.copy(node)
            node.saved = operands(node)
        return chain_rule(node, grad)

    return step_back


def slips_in_the_result(right: Array, yours: Array, is_rounded: bool) -> Iterator[tuple[str, Array]]:
    """Each slip in words, and what it makes of the right numbers. Both arrays have time first."""
    factor = _constant_factor(right, yours, is_rounded)
    if factor == -1:
        yield "the sign is wrong", factor * right
    elif abs(factor) > 0:  # false for NaN
        yield f"a constant factor: yours is {factor:.4g} times the true one", factor * right
    if is_square(right):
        yield TRANSPOSED, right.mT
    yield "the steps are in reverse order", right[::-1]
    if np.count_nonzero(right[1:-1]):  # or a shift would leave nothing to compare
        yield "the steps are off by one: each of yours is the next step's", np.concatenate([right[1:], yours[-1:]])
        yield "the steps are off by one: each of yours is the previous step's", np.concatenate([yours[:1], right[:-1]])


def _constant_factor(right: Array, yours: Array, is_rounded: bool) -> float:
    """yours / right at the largest element, or NaN if that ratio would explain nothing."""
    largest = np.abs(right).argmax()
    factor = float(yours.flat[largest] / right.flat[largest])
    if 0 < abs(factor) < np.inf:
        size = max(abs(factor), 1 / abs(factor))
        is_small_and_whole = size < 64 and (is_rounded or abs(size - round(size)) < 1e-3 * size)
        if is_small_and_whole:
            whole = round(size) if abs(factor) > 1 else 1 / round(size)
            return math.copysign(whole, factor)
    # A single number is always some multiple of another, and a few rounded numbers are often near one.
    return factor if np.count_nonzero(right) > 1 and not is_rounded else math.nan


def is_square(by_step: Array) -> bool:
    """Whether each step holds square matrices."""
    return by_step.ndim > 2 and by_step.shape[-1] == by_step.shape[-2]
