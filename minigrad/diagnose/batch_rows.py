"""Which sequences of a batch a gradient reaches."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from minigrad.engine import Array, Node, chain_rule, gradients_at, ops
from minigrad.engine.graph import Shares, unbroadcast
from minigrad.timeline.masks import running_rows
from minigrad.timeline.model import Timeline
from minigrad.timeline.steps import Row, Step
from minigrad.timeline.wiring import size

_MOST_SLICES_TRIED = 4  # each costs up to two walks


class OneOfBatch(NamedTuple):
    position: int
    batch: int


def batch_axis(timeline: Timeline, row: Row) -> int | None:
    """Of the states: 0 for `h @ w`, and 1 for `w @ h`. None unless all states are matrices with one batch size."""
    shapes = {state.shape for step in row.steps for state in step.states.values()}
    products = [node for node in row.as_run()[-1].cell if node.op is ops.matmul]
    weight_sides = {side for node in products for side in (0, 1) if timeline.roles.get(node.inputs[side]) == "weight"}
    if len(weight_sides) != 1 or any(len(shape) != 2 for shape in shapes):
        return None
    axis = 1 - weight_sides.pop()
    return axis if len({shape[axis] for shape in shapes}) == 1 else None


def is_packed(timeline: Timeline, row: Row) -> bool:
    """Whether its layer was told the lengths, by packing or by `lengths=`."""
    return all(running_rows(timeline, step).ndim > 0 for step in row.steps)


def sequences_reached(steps: list[Step], axis: int, gradient_of: Callable[[Node], Any]) -> set[int]:
    """The positions in the batch at which a state of these steps has a gradient that is not 0."""
    reached: set[int] = set()
    for step in steps:
        for state in step.states.values():
            grad = gradient_of(state)
            if grad is not None:
                reached.update(np.flatnonzero(grad.any(axis=1 - axis)).tolist())
    return reached


def only_sequence_reached(timeline: Timeline, row: Row) -> OneOfBatch | None:
    """The sequence of a larger batch that gets the loss's gradient, if just one does."""
    axis = batch_axis(timeline, row)
    if axis is None:
        return None
    batch = next(state.shape[axis] for step in row.steps for state in step.states.values())
    reached = sequences_reached(row.steps, axis, timeline.grad) if batch > 1 else set()
    return OneOfBatch(reached.pop(), batch) if len(reached) == 1 else None


def slices_after(timeline: Timeline, row: Row) -> list[Node]:
    """The slices on the way from a row's states to the loss, outside of any cell. The latest is first."""
    states = [state for step in row.steps for state in step.states.values()]
    later = timeline.downstream(states, timeline.roots[0].serial)
    in_cells = {node for other in timeline.rows for step in other.steps for node in step.cell}
    slices = [node for node in reversed(timeline.ops) if node.op is ops.index and node in later]
    return [node for node in slices if node not in in_cells and 0 < size(node) < size(node.inputs[0])]


def pick_of_one_sequence(timeline: Timeline, row: Row, batch: int) -> Node | None:
    """The slice that takes one sequence out of several, if the loss would read just one even without its masks."""
    axis = batch_axis(timeline, row)
    assert axis is not None
    states = {state for step in row.steps for state in step.states.values()}

    def sequences_in(node: Node) -> int:
        seed: Array = np.full(node.shape, np.nan, node.dtype)  # no product with 0 removes a NaN
        grads = gradients_at(states, [(node, seed)], _through_masks)
        return len(sequences_reached(row.steps, axis, grads.get))

    slices = slices_after(timeline, row)[:_MOST_SLICES_TRIED]
    if is_packed(timeline, row):  # its last step may hold just one sequence
        slices = [node for node in slices if batch not in node.shape[:-1]]
    if not slices or sequences_in(timeline.roots[0]) != 1:
        return None
    return next((node for node in slices if sequences_in(node.inputs[0]) > 1 and sequences_in(node) == 1), None)


def _through_masks(node: Node, grad: Any) -> Shares:
    """A step back in which `where`, `relu` and the like let everything pass."""
    if node.op is not None and node.op.elementwise:
        return [(parent, unbroadcast(grad, parent.shape)) for parent in node.parents if parent.requires_grad]
    return chain_rule(node, grad)
