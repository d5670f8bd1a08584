"""What masks do: they switch off some elements of a value, and keep the state of a sequence that has ended."""

from typing import Any, NamedTuple

import numpy as np

from minigrad.engine import Array, Node, ops
from minigrad.timeline.model import Timeline
from minigrad.timeline.steps import Step


class Masking(NamedTuple):
    operand: int  # the one that is masked
    kept: Array  # true for the elements that pass. It broadcasts with the operand.


def masking(timeline: Timeline, node: Node) -> Masking | None:
    """For `x * mask`, `where(mask, x, 0)` and `x.masked_fill(mask, 0)`. Dropout does not count."""
    if node.op is ops.multiply:
        for operand, mask in ((0, node.inputs[1]), (1, node.inputs[0])):
            if type(mask) is Node and _is_mask(timeline, mask) and _is_computed(node.inputs[operand]):
                return Masking(operand, np.asarray(timeline.values[mask] != 0))
    if node.op is ops.where:
        condition = np.asarray(timeline.operands(node)[0])
        branches = [operand for operand in (1, 2) if _is_computed(node.inputs[operand])]
        if branches == [1]:
            return Masking(1, condition)
        if branches == [2]:
            return Masking(2, np.logical_not(condition))
    return None


def _is_mask(timeline: Timeline, node: Node) -> bool:
    return timeline.roles.get(node) == "mask" and node.role != "dropout"


def _is_computed(item: Any) -> bool:
    return type(item) is Node and item.op is not None


def unmasked(state: Node) -> Any:
    """With `lengths`, a layer's state is where(mask, new, old). This returns `new`, and any other node unchanged."""
    if state.op is not ops.where or state.scope.loop is None:
        return state
    condition = state.inputs[0]
    if type(condition) is not Node:
        return state
    is_mask = any(node.role == "mask" for node in (condition, *condition.parents))
    return state.inputs[1] if is_mask else state


def running_rows(timeline: Timeline, step: Step) -> Array:
    """The mask of the sequences that still run at a step, or True if there is none."""
    for state in step.states.values():  # the last step's c has no mask in the graph if nothing used it
        if unmasked(state) is not state:
            mask: Array = timeline.values[state.inputs[0]]
            return mask
    return np.array(True)
