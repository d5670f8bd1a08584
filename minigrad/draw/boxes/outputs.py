"""The user's word for each step's output, such as an entity tag."""

from collections.abc import Sequence

from minigrad.draw.boxes.parts import Box, Diagram, Wire
from minigrad.draw.options import Refusal
from minigrad.support.grouping import gathered
from minigrad.timeline.columns import Columns
from minigrad.timeline.flow import ALL, NO_OPERAND, Link


def add_outputs(whole: Diagram, words: Sequence[str], columns: Columns) -> None:
    """Each word goes in the box of its step's prediction. A step that has only a cell gets a box for the word."""
    boxes_in = gathered((box.column, box) for box in whole.boxes)
    for column, word in zip(_columns_for(words, whole.times), words, strict=True):
        candidates = [box for box in boxes_in[column] if _may_be_a_prediction(box, columns)]
        if not word or not candidates:
            continue
        box = max(candidates, key=lambda box: box.nodes[-1].serial)
        if box.step is not None:
            box = _add_box_above(box, whole)
        box.word = word


def _columns_for(words: Sequence[str], times: dict[int, int]) -> list[int]:
    """All the steps, or those of the last sequence, such as a decoder."""
    columns = sorted(times)
    in_last_sequence = times[columns[-1]] + 1
    if len(words) not in (len(columns), in_last_sequence):
        advice = 'give one for each step, and "" for a step with no output'
        raise Refusal(f"there are {len(words)} outputs for {len(columns)} steps: {advice}")
    return columns[-len(words) :]


def _may_be_a_prediction(box: Box, columns: Columns) -> bool:
    """A cell, an output, or a layer with weights. What follows the last of those is part of the loss."""
    if box.step is not None or box.role == "output":
        return True
    flow = columns.flow
    has_weights = any(source in flow.weights for node in box.nodes for source in flow.sources(node))
    return box.role == "layer" and has_weights and box.nodes[-1] in columns.later


def _add_box_above(cell: Box, whole: Diagram) -> Box:
    """No op reads this copy of the state, so its wire has no gradient."""
    state = cell.nodes[-1]
    box = Box("output", [state], column=cell.column, series=(cell.series, "output"))
    whole.boxes.append(box)
    whole.wires.append(Wire(cell, box, links=[Link(state, ALL, state, NO_OPERAND, ALL)]))
    return box
