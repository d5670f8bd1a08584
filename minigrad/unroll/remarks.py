"""What a reader needs to weigh a gradient's factor: whether it is usual, and whether the cell works at all."""

import numpy as np

from minigrad.engine import Array, Node, ops
from minigrad.timeline.masks import running_rows, unmasked
from minigrad.timeline.model import Timeline
from minigrad.timeline.steps import Row, Step
from minigrad.unroll import sentences

# With the default initial weights, at least 9 of 10 layers have a factor in this range: see docs/inspecting.md.
USUAL_FACTORS = {"RNN": (0.35, 0.65), "LSTM": (0.4, 0.65), "GRU": (0.5, 0.7)}
FEWEST_STEPS = 5  # the ranges were measured on no shorter sequence

_FLAT = 0.08  # of an activation's steepest slope: a sigmoid is then within 0.02 of 0 or 1
_MOST_FLAT = 2 / 3  # a long memory needs an LSTM's f and i at their ends, and those are half of its activations
_STEPS_SAMPLED = 8


def usual_factor(timeline: Timeline, row: Row, factor: float) -> str | None:
    """A trained layer may have the same factor, so the sentence does not say that this one is untrained."""
    kind = _kind_of_cell(timeline, row)
    has_matrix = any(weight.ndim == 2 and weight.size > 1 for weight in _recurrent_weights(timeline, row))
    if kind is None or not has_matrix or len(row.steps) < FEWEST_STEPS:
        return None
    low, high = USUAL_FACTORS[kind]
    return sentences.USUAL.format(low=low, high=high, cell=kind) if low <= factor <= high else None


def idle_cell(timeline: Timeline, row: Row) -> str | None:
    """A gated cell can pass a gradient back along its state, while its gates learn nothing or read no state."""
    share = _flat_share(timeline, row)
    if share > _MOST_FLAT:
        return sentences.SATURATED.format(share=share)
    weights = _recurrent_weights(timeline, row)
    is_gated = _kind_of_cell(timeline, row) in ("LSTM", "GRU")
    if is_gated and weights and not any(weight.any() for weight in weights):
        return sentences.ZERO_WEIGHT
    return None


def _kind_of_cell(timeline: Timeline, row: Row) -> str | None:
    return next((timeline.cells[step].kind for step in row.steps if step in timeline.cells), None)


def _recurrent_weights(timeline: Timeline, row: Row) -> list[Array]:
    return [np.asarray(timeline.values[timeline.inputs_of[weight][0]]) for weight in row.recurrent]


def _flat_share(timeline: Timeline, row: Row) -> float:
    """The share of the cell's activations that have almost no slope. Padding is left out."""
    flat = total = 0
    stride = max(len(row.steps) // _STEPS_SAMPLED, 1)
    for step in row.steps[::stride]:
        running = running_rows(timeline, step)
        for node in _activations(step):
            value = np.asarray(timeline.values[node])
            slope = 4 * value * (1 - value) if node.op is ops.sigmoid else 1 - value * value
            if running.shape and running.shape[:1] == slope.shape[:1]:
                slope = slope[running.ravel()]
            flat += int(np.count_nonzero(slope < _FLAT))
            total += slope.size
    return flat / total if total else 0.0


def _activations(step: Step) -> list[Node]:
    """A step's gates and tanh units. An LSTM's tanh(c) only squashes a state, and is not one of them."""
    states = {unmasked(state) for state in step.states.values()}
    return [node for node in step.cell if node.op in (ops.sigmoid, ops.tanh) and node.inputs[0] not in states]
