"""Each step's factor ∂hₜ/∂hₜ₋₁, for one sequence. BPTT multiplies the gradient by it on the way back."""

import math
import operator
from collections.abc import Callable
from typing import TypeAlias

import numpy as np

from minigrad.engine import Array, Node, confined_to, gradients_at, ops
from minigrad.timeline.model import Timeline
from minigrad.timeline.steps import Step
from minigrad.timeline.wiring import size
from minigrad.unroll.series import Series

PullBack: TypeAlias = Callable[[Array], Array | None]

_WIDE = 8  # units


def factor(timeline: Timeline, step: Step, name: str, batch: int = 0) -> float | None:
    """The size of `step_jacobian`: the number itself for a scalar state, and the spectral norm for a vector."""
    jacobian = step_jacobian(timeline, step, name, batch)
    return None if jacobian is None else gain(jacobian)


def step_jacobian(timeline: Timeline, step: Step, name: str, batch: int = 0) -> Array | None:
    """∂(the state that the step hands on)/∂(the same state as the step receives it), as a matrix.

    The other states that it receives are held fixed, so for an LSTM's c this is diag(fₜ). After a sequence has ended,
    it is the identity. It is None where no gradient goes back: into a constant initial state, or across `detach()`.
    """
    target, source = step.states.get(name), step.incoming.get(name)
    if target is None or source is None:
        return None
    is_constant = source.op is None and not (source.info and source.info.keeps_grad)
    is_two_states = list(step.incoming.values()).count(source) > 1  # as after `h = c = start`
    if is_constant or is_two_states or source in timeline.cuts:
        return None
    rows = elements_of(timeline, step, target, batch)
    # An initial state that the whole batch shares has no batch axis.
    is_shared = size(source) == len(rows)
    columns = np.arange(len(rows)) if is_shared else elements_of(timeline, step, source, batch)
    return matrix_of(step_back(timeline, step, name), target, rows, columns)


def step_back(timeline: Timeline, step: Step, name: str) -> PullBack:
    """The vector-Jacobian product that takes a state's gradient back through one step."""
    series = Series(timeline, step.row, name)
    source = step.incoming[name]
    held_fixed = set(step.incoming.values()) - {source}
    between = timeline.downstream([source], step.states[name].serial) - held_fixed

    def pull_back(grad: Array) -> Array | None:
        seeds = [(node, seed) for node, seed in series.seeds(step, grad) if node in between]
        return gradients_at([source], seeds, confined_to(between), stop=True).get(source)

    return pull_back


def matrix_of(pull_back: PullBack, target: Node, rows: Array, columns: Array) -> Array:
    """A block of a Jacobian, from its vector-Jacobian product: one walk back for each row."""

    def times_jacobian(vector: Array) -> Array:
        seed = np.zeros(target.shape, target.dtype)
        seed.flat[rows] = vector
        grad = pull_back(seed)
        return np.zeros(len(columns)) if grad is None else np.ravel(grad)[columns].astype(np.float64)

    # Two walks show that a wide matrix is diagonal, as that of an LSTM's cell state is.
    if len(rows) == len(columns) > _WIDE:
        diagonal = times_jacobian(np.ones(len(rows)))
        probe = np.random.default_rng(0).uniform(1, 2, len(rows))
        if np.allclose(times_jacobian(probe), probe * diagonal, rtol=1e-6, atol=0):
            return np.diag(diagonal)
    return np.array([times_jacobian(one_hot) for one_hot in np.eye(len(rows))])


def gain(jacobian: Array) -> float:
    """A single number with its sign. Of a matrix, the spectral norm: the most by which it can stretch a gradient."""
    if jacobian.size == 1:
        return float(jacobian.item())
    if not np.isfinite(jacobian).all():
        return float(np.abs(jacobian).max())
    return float(np.linalg.norm(jacobian, 2))


def elements_of(timeline: Timeline, step: Step, state: Node, batch: int) -> Array:
    """The flat indices of one sequence's part of a state."""
    sequences = by_sequence(timeline, step, state)
    count = len(sequences)
    if not -count <= operator.index(batch) < count:
        raise IndexError(f"there is no sequence {batch}: the batch has {count}, and indices count from 0")
    elements: Array = sequences[batch]
    return elements


def by_sequence(timeline: Timeline, step: Step, state: Node) -> Array:
    """The flat indices of a state, with a row for each sequence. A weight treats all the sequences alike."""
    shape = state.shape
    indices = np.arange(math.prod(shape))
    if len(shape) < 2:
        is_batch_of_scalars = all(_is_scalar_arithmetic(timeline, node) for node in step.cell)
        return indices.reshape(-1, 1) if is_batch_of_scalars else indices.reshape(1, -1)

    for node in step.cell:
        if node.op is ops.matmul:
            left, right = (timeline.roles.get(operand) == "weight" for operand in node.inputs)
            if right and node.shape[:-1] == shape[:-1]:
                return indices.reshape(-1, shape[-1])
            if left and len(shape) == 2 and node.shape[1:] == shape[1:]:  # W @ h, with a column for each sequence
                return indices.reshape(shape).T
    return indices.reshape(shape[0], -1)


def _is_scalar_arithmetic(timeline: Timeline, node: Node) -> bool:
    weights = [parent for parent in node.parents if timeline.roles.get(parent) == "weight"]
    keeps_elements_apart = node.op is not None and (node.op.elementwise or node.op in (ops.index, ops.where))
    return keeps_elements_apart and all(size(weight) == 1 for weight in weights)
