"""What a reader needs to weigh a gradient's factor: whether it is usual, and whether the cell works at all."""

import numpy as np

from minigrad.engine import Array
from minigrad.support.words import say
from minigrad.timeline.model import Timeline
from minigrad.timeline.steps import Row
from minigrad.unroll import sentences
from minigrad.unroll.saturation import NEARLY_ALL, saturated_share

# With the default initial weights, at least 9 of 10 layers have a factor in this range: see docs/inspecting.md.
USUAL_FACTORS = {"RNN": (0.35, 0.65), "LSTM": (0.4, 0.65), "GRU": (0.5, 0.7)}
FEWEST_STEPS = 5  # the ranges were measured on no shorter sequence


def usual_factor(timeline: Timeline, row: Row, factor: float, language: str) -> str | None:
    """A trained layer may have the same factor, so the sentence does not say that this one is untrained."""
    kind = _kind_of_cell(timeline, row)
    has_matrix = any(weight.ndim == 2 and weight.size > 1 for weight in _recurrent_weights(timeline, row))
    if kind is None or not has_matrix or len(row.steps) < FEWEST_STEPS:
        return None
    low, high = USUAL_FACTORS[kind]
    return say(sentences.USUAL, language, low=low, high=high, cell=kind) if low <= factor <= high else None


def idle_cell(timeline: Timeline, row: Row, language: str) -> str | None:
    """A gated cell can pass a gradient back along its state, while its gates learn nothing or read no state."""
    share = saturated_share(timeline, row)
    if share > NEARLY_ALL:
        return say(sentences.SATURATED, language, share=share)
    weights = _recurrent_weights(timeline, row)
    is_gated = _kind_of_cell(timeline, row) in ("LSTM", "GRU")
    if is_gated and weights and not any(weight.any() for weight in weights):
        return say(sentences.ZERO_WEIGHT, language)
    return None


def _kind_of_cell(timeline: Timeline, row: Row) -> str | None:
    return next((timeline.cells[step].kind for step in row.steps if step in timeline.cells), None)


def _recurrent_weights(timeline: Timeline, row: Row) -> list[Array]:
    return [np.asarray(timeline.values[timeline.inputs_of[weight][0]]) for weight in row.recurrent]
