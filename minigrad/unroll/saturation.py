"""How many of a cell's gates and tanh units are at the ends of their range."""

import numpy as np

from minigrad.engine import Node, ops
from minigrad.timeline.masks import running_rows, unmasked
from minigrad.timeline.model import Timeline
from minigrad.timeline.steps import Row, Step

_FLAT = 0.08  # of an activation's steepest slope: a sigmoid is then within 0.02 of 0 or 1
NEARLY_ALL = 2 / 3  # a long memory needs an LSTM's f and i at their ends, and those are half of its activations
_STEPS_SAMPLED = 8


def saturated_share(timeline: Timeline, row: Row) -> float:
    """The share of the cell's activations that have almost no slope. Padding is left out."""
    flat = total = 0
    stride = max(len(row.steps) // _STEPS_SAMPLED, 1)
    for step in row.steps[::stride]:
        running = running_rows(timeline, step)
        for node in activations_of(step):
            value = np.asarray(timeline.values[node])
            slope = 4 * value * (1 - value) if node.op is ops.sigmoid else 1 - value * value
            if running.shape and running.shape[:1] == slope.shape[:1]:
                slope = slope[running.ravel()]
            flat += int(np.count_nonzero(slope < _FLAT))
            total += slope.size
    return flat / total if total else 0.0


def activations_of(step: Step) -> list[Node]:
    """A step's gates and tanh units. An LSTM's tanh(c) only squashes a state, and is not one of them."""
    states = {unmasked(state) for state in step.states.values()}
    return [node for node in step.cell if node.op in (ops.sigmoid, ops.tanh) and node.inputs[0] not in states]
