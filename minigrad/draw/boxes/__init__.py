"""Stage 2: the diagram, which is labelled boxes and the wires between them.

parts      Box, Wire and Diagram
groups     which ops share a box
unfolded   the boxes and wires of every step
folding    fewer boxes in a step, and fewer steps
inside     the boxes within a cell, or of a graph with no time
labels     what each box says
"""

from collections.abc import Iterator

from minigrad.draw.analysis import Analysis
from minigrad.timeline.columns import Columns
from minigrad.timeline.flow import ALL, Link
from minigrad.draw.analysis.strips import strips_of
from minigrad.draw.boxes.folding import folded, shortened_chains, spans_of
from minigrad.draw.boxes.inside import open_cell, timeless
from minigrad.draw.boxes.labels import Labeller, heading
from minigrad.draw.boxes.parts import Box, Diagram, Wire, by_ends
from minigrad.draw.boxes.unfolded import Unfolded
from minigrad.draw.options import Options, Refusal, check_size
from minigrad.draw.wording import NOTES, translated
from minigrad.unroll.hooks import hook_note
from minigrad.timeline.steps import Step


def diagrams_of(analysis: Analysis, options: Options) -> Iterator[Diagram]:
    """The diagram and then, if the steps are ours to choose, diagrams that show fewer of them."""
    flow, columns, samples = analysis
    labeller = Labeller(flow, options, columns)
    notes = [flow.timeline.doubt, hook_note(flow.timeline) if labeller.has_grads else ""]
    if samples > 1:
        notes.append(f"One of {samples} samples is shown (sample={options.sample}).")
    for diagram in _through_time(columns, labeller, options) if columns else [_without_time(labeller, options)]:
        diagram.note = translated(" ".join(filter(None, notes)), options.language, NOTES)
        if diagram.has_grads:
            inner = [wire for box in diagram.boxes if box.inside for wire in box.inside.wires]
            for wire in [*diagram.wires, *inner]:
                wire.gradient = None if wire.is_cut else flow.gradient(wire.links, columns.of if columns else {})
        yield diagram


def _without_time(labeller: Labeller, options: Options) -> Diagram:
    whole = timeless(labeller.flow, options.detail)
    for box in whole.boxes:
        labeller.timeless(box)
    return Diagram(list(whole.boxes), list(whole.wires), labeller.has_grads)


def _through_time(columns: Columns, labeller: Labeller, options: Options) -> Iterator[Diagram]:
    unfolded = Unfolded(columns, options.detail)
    if options.detail == "cell":
        unfolded.boxes, unfolded.wires = shortened_chains(unfolded.boxes, unfolded.wires)
    if options.labels is not None and len(options.labels) != (count := len(unfolded.times)):
        raise Refusal(f"there are {len(options.labels)} labels for {count} steps: give one for each step")
    labels = dict(zip(sorted(unfolded.times), options.labels or (), strict=False))
    strips = strips_of(unfolded.timeline, options.weights) if labeller.has_grads else []
    limits = (10, 6, 5, 4, 3, 2) if options.detail == "cell" else (3,)  # of the steps shown
    for spans in dict.fromkeys(tuple(spans_of(unfolded, options.steps, most)) for most in limits):
        boxes, wires = folded(unfolded, [span for span, is_shown in spans if not is_shown])
        diagram = Diagram(boxes, wires, labeller.has_grads, "", list(spans), unfolded.times, strips=strips)
        diagram.headings = {span: heading(span, is_shown, diagram.times, labels) for span, is_shown in spans}
        _fill_in(diagram, columns, labeller)
        yield diagram


def _fill_in(diagram: Diagram, columns: Columns, labeller: Labeller) -> None:
    """Label the boxes, and open the cells."""
    cells = {box: box.step for box in diagram.boxes if box.step and box.role != "fold"}
    opened = {} if labeller.options.detail == "cell" else cells
    if not labeller.options.is_page:
        check_size(len(diagram.boxes) + sum(len(cell.nodes) for cell in opened))
    _, leaving = by_ends(diagram.wires)
    for box in diagram.boxes:
        states = [wire for wire in leaving[box] if wire.state]
        labeller.in_grid(box, _subscript(box, states, diagram), [wire.state for wire in states if wire.state])
        if box.column is not None and box.role != "fold" and box.series not in diagram.row_labels:
            diagram.row_labels[box.series] = labeller.row(box)
    if sum(is_shown for _, is_shown in diagram.spans) == 1:
        for cell, step in cells.items():
            if not any(wire.state for wire in leaving[cell]):
                _add_outgoing_state(cell, step, diagram, labeller)
    arriving, leaving = by_ends(diagram.wires)
    for cell, step in opened.items():
        cell.inside = open_cell(cell, arriving[cell], leaving[cell], columns, labeller.options.detail)
        for box in cell.inside.boxes:
            labeller.in_cell(box, step.t + 1)


def _add_outgoing_state(cell: Box, step: Step, diagram: Diagram, labeller: Labeller) -> None:
    """No op reads it, so its link enters no operand, and it has no gradient."""
    states = {labeller.flow.states[node]: node for node in labeller.flow.carried[step].values()}
    for names in [list(states)] if labeller.options.detail == "cell" else [[name] for name in states]:
        diagram.boxes.append(box := Box("state", [states[names[0]]], series=(cell, "outgoing", *names)))
        labeller.in_grid(box, step.t + 1, names)
        diagram.wires += [Wire(cell, box, name, [Link(states[name], ALL, states[name], -1, ALL)]) for name in names]


def _subscript(box: Box, states: list[Wire], diagram: Diagram) -> int | None:
    """A box's step, from 1. An initial state, whose wires are `states`, comes one step before the cell it feeds."""
    if box.column is not None:
        return diagram.times[box.column] + 1
    if not states:
        return None
    cell = states[0].target
    span = next(span for span, _ in diagram.spans if span.start == cell.column)
    return diagram.times[span[0]] if cell.direction > 0 else diagram.times[span[-1]] + 2
