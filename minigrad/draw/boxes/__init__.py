"""Stage 1: the diagram, which is labelled boxes and the wires between them.

parts      Box, Wire and Diagram

groups     which ops share a box
cells      which ops are a step's cell
unfolded   the boxes of every step
wires      the wires between those
gradients  the gradient along each wire
factors    each step's factor, on its state's wire
chains     fewer boxes in a step
folding    fewer steps
inside     the boxes within a cell
timeless   the boxes of a graph with no time

captions   what a box of several ops is called
formulas   ops as signs and formulas
names      which of the model's names are shown
labels     all that a box says
numbers    the values and gradients in it
margins    headings, and the rows' names
typesetting  which names are set as symbols
outputs    the user's word for each step's output
strips     each step's share of a weight's gradient
"""

from collections.abc import Iterator, Sequence

from minigrad.draw.boxes.chains import shortened_chains
from minigrad.draw.boxes.factors import Factors
from minigrad.draw.boxes.folding import Span, default_spans, folded, notable_columns, picked_spans
from minigrad.draw.boxes.inside import open_cell
from minigrad.draw.boxes.labels import Labeller
from minigrad.draw.boxes.margins import heading, row_label
from minigrad.draw.boxes.numbers import Numbers
from minigrad.draw.boxes.outputs import add_outputs
from minigrad.draw.boxes.names import lag_of, state_read_by, states_of
from minigrad.draw.boxes.parts import Analysis, Box, Diagram, Wire, by_ends
from minigrad.draw.boxes.strips import strips_of
from minigrad.draw.boxes.timeless import timeless
from minigrad.draw.boxes.unfolded import Unfolded
from minigrad.draw.boxes.wires import wired
from minigrad.draw.options import Options, Refusal, check_size
from minigrad.timeline.columns import Columns
from minigrad.timeline.flow import ALL, NO_OPERAND, Flow, Link
from minigrad.timeline.padding import padding, still_running

_MOST_CLOSED_CELLS = (10, 6, 5, 4, 3, 2)  # the numbers of steps to try
_MOST_OPEN_CELLS = (3,)


def diagrams_of(analysis: Analysis, options: Options) -> Iterator[Diagram]:
    """The diagram and then, if the steps are ours to choose, diagrams that show fewer of them."""
    flow, columns = analysis.flow, analysis.columns
    labeller = Labeller(flow, Numbers(flow.timeline, columns, options))
    diagrams = [_without_time(labeller)] if columns is None else _through_time(columns, labeller)
    for diagram in diagrams:
        if diagram.has_grads:
            _add_gradients(diagram, analysis)
        yield diagram


def _add_gradients(diagram: Diagram, analysis: Analysis) -> None:
    wires = list(diagram.wires)
    for box in diagram.boxes:
        if box.inside is not None:
            wires += box.inside.wires
    remnants = analysis.flow.timeline.remnants
    for wire in wires:
        if wire.gradient is not None:  # it was in an earlier diagram too
            continue
        is_from_a_remnant = remnants and any(link.source in remnants for link in wire.links)
        if not (wire.is_cut or wire.is_feedback or is_from_a_remnant):
            wire.gradient = analysis.gradients.along(wire.links)


def _without_time(labeller: Labeller) -> Diagram:
    whole = timeless(labeller.flow, labeller.options)
    for box in whole.boxes:
        labeller.timeless(box)
    return Diagram(list(whole.boxes), list(whole.wires), labeller.numbers.has_grads)


def _through_time(columns: Columns, labeller: Labeller) -> Iterator[Diagram]:
    options = labeller.options
    unfolded = Unfolded(columns, options.detail)
    boxes, wires = wired(unfolded)
    if options.detail == "cell":
        boxes, wires = shortened_chains(boxes, wires)
    whole = Diagram(boxes, wires, labeller.numbers.has_grads, times=unfolded.times)
    whole.padding = padding(columns)
    running = still_running(columns)
    if options.outputs is not None:
        add_outputs(whole, options.outputs, columns)
    words = _by_column(options.labels, whole)
    strips = strips_of(unfolded.timeline, options.weights) if whole.has_grads else []
    factors = Factors(columns, options.language)

    for spans in _choices_of_steps(whole, columns.flow, options):
        diagram = folded(whole, spans)
        diagram.strips = strips
        diagram.running = running
        for span, is_shown in spans:
            diagram.headings[span] = heading(span, is_shown, diagram, words.get(span.start), options.language)
        _label_grid(diagram, columns, labeller)
        if sum(is_shown for _, is_shown in spans) == 1:
            _add_outgoing_states(diagram, labeller)
        _open_cells(diagram, columns, labeller)
        if options.jacobians:
            factors.add_to(diagram)
        yield diagram


def _by_column(words: Sequence[str] | None, whole: Diagram) -> dict[int, str]:
    if words is None:
        return {}
    if len(words) != len(whole.times):
        raise Refusal(f"there are {len(words)} labels for {len(whole.times)} steps: give one for each step")
    return dict(zip(sorted(whole.times), words, strict=True))


def _choices_of_steps(whole: Diagram, flow: Flow, options: Options) -> list[list[Span]]:
    if options.steps is not None:
        return [picked_spans(whole, options.steps)]
    notable = notable_columns(whole, flow)
    choices = []
    for most in _MOST_CLOSED_CELLS if options.detail == "cell" else _MOST_OPEN_CELLS:
        spans = default_spans(whole, most, notable)
        if spans not in choices:
            choices.append(spans)
    return choices


def _label_grid(diagram: Diagram, columns: Columns, labeller: Labeller) -> None:
    _, leaving = by_ends(diagram.wires)
    for box in diagram.boxes:
        if box.column is None:
            states, t = _states_given(box, leaving[box], columns)
        else:
            states, t = [], diagram.times[box.column] + 1
        labeller.in_grid(box, t, states)
        is_in_a_shown_step = box.column is not None and box.role != "fold"
        if is_in_a_shown_step and box.series not in diagram.row_labels:
            diagram.row_labels[box.series] = row_label(box, diagram, columns, labeller.numbers)


def _states_given(box: Box, leaving: list[Wire], columns: Columns) -> tuple[list[str], int | None]:
    """The states that a box gives to a step, and their subscript: that of the step, less their lag."""
    states = []
    t = None
    for wire in leaving:
        link = wire.links[0]
        state = wire.state or (state_read_by(link, columns) if box.role == "state" else None)
        step = columns.flow.timeline.place.get(link.user)
        if state and step:
            lag = lag_of(state, step, columns.flow)
            t = step.t + 1 + (lag if step.row.reverse else -lag)
            replaces_a_state = step.row.steps[0].t < t <= step.row.steps[-1].t + 1  # as after a reset
            states.append(f"{state}′" if replaces_a_state else state)
    return states, t


def _add_outgoing_states(diagram: Diagram, labeller: Labeller) -> None:
    """A step that is shown alone gets boxes for its new states. No op reads them, so their wires have no gradient."""
    flow = labeller.flow
    handing_on = {wire.source for wire in diagram.wires if wire.state}
    for cell in list(diagram.boxes):
        if cell.step is None or cell.role == "fold" or cell in handing_on:
            continue
        states = states_of(cell.step, flow)
        is_closed = labeller.options.detail == "cell"
        for names in [list(states)] if is_closed else [[name] for name in states]:
            box = Box("state", [states[names[0]]], series=(cell, "outgoing", *names))
            labeller.in_grid(box, cell.step.t + 1, names)
            diagram.boxes.append(box)
            for name in names:
                link = Link(states[name], ALL, states[name], NO_OPERAND, ALL)
                diagram.wires.append(Wire(cell, box, name, [link]))


def _open_cells(diagram: Diagram, columns: Columns, labeller: Labeller) -> None:
    options = labeller.options
    cells = {}
    if options.detail != "cell":
        cells = {box: box.step for box in diagram.boxes if box.step and box.role != "fold"}
    if not options.is_page:
        check_size(len(diagram.boxes) + sum(len(cell.nodes) for cell in cells))
    arriving, leaving = by_ends(diagram.wires)
    for cell, step in cells.items():
        cell.inside = open_cell(cell, arriving[cell], leaving[cell], columns, options.detail)
        for box in cell.inside.boxes:
            labeller.in_cell(box, step.t + 1)
