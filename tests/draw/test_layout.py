"""Layout and paint alone, on diagrams that are made by hand."""

import itertools
from types import SimpleNamespace

import pytest

from minigrad.draw.boxes.parts import Box, Diagram, Wire
from minigrad.draw.frames import Frame
from minigrad.draw.layout import lay_out
from minigrad.draw.options import Options
from minigrad.draw.paint import paint
from minigrad.draw.paint.margins import PADDING_FILL
from minigrad.draw.text import Line
from tests.draw.test_geometry import shapes_in_the_way

STEPS = 5
OPTIONS = Options(detail="cell")


class Sketch:
    """An input in each step, to which rows are added."""

    def __init__(self):
        spans = [(range(t, t + 1), True) for t in range(STEPS)]
        self.diagram = Diagram([], [], has_grads=True, spans=spans, times={t: t for t in range(STEPS)})
        self.inputs = [self.box("input", "x", t, round=True) for t in range(STEPS)]

    def box(self, role, series, column=None, **fields):
        label = series if column is None else f"{series}{column + 1}"
        box = Box(role, column=column, series=series, lines=[Line(label)], **fields)
        self.diagram.boxes.append(box)
        self.diagram.row_labels[series] = []
        return box

    def wire(self, source, target, **fields):
        gradient = None if fields.get("is_feedback") else 0.5
        self.diagram.wires.append(Wire(source, target, links=["an edge"], gradient=gradient, **fields))

    def row(self, name, lags=(1,), columns=range(STEPS), reverse=False):
        step = SimpleNamespace(row=SimpleNamespace(reverse=reverse))
        states = [self.box("state", f"{name}{t}", round=True) for t in range(1 - max(lags), 1)]
        cells = {}
        for t in columns:
            cells[t] = self.box("cell", name, t, step=step)
            self.wire(self.inputs[t], cells[t])
            for lag in lags:
                self.wire(states[-lag], cells[t], state=name)
            states.append(cells[t])
        return cells

    def outputs(self, name, cells):
        outputs = {t: self.box("output", name, t) for t in cells}
        for t, cell in cells.items():
            self.wire(cell, outputs[t])
        return outputs

    def loss(self, terms):
        loss = self.box("loss", "L")
        for term in terms:
            self.wire(term, loss)


def dilated(sketch):
    sketch.loss(sketch.row("h", lags=[2]).values())


def two_lags(sketch):
    sketch.loss(sketch.outputs("y", sketch.row("h", lags=[1, 2])).values())


def fed_back(sketch):
    outputs = sketch.outputs("y", sketch.row("h"))
    for t in range(STEPS - 1):
        sketch.wire(outputs[t], sketch.inputs[t + 1], is_feedback=True)
    sketch.loss(outputs.values())


def two_passes(sketch):
    first = sketch.outputs("v", sketch.row("h"))
    second = sketch.outputs("p", sketch.row("s"))
    sketch.loss([*first.values(), *second.values()])


def one_reverse_step(sketch):
    last = STEPS - 1
    sketch.loss([sketch.row("h")[last], sketch.row("r", columns=[last], reverse=True)[last]])


def last_step_without_a_cell(sketch):
    cells = sketch.row("h", columns=range(STEPS - 1))
    outputs = sketch.outputs("y", {t + 1: cell for t, cell in cells.items()})
    for t, output in outputs.items():
        sketch.wire(sketch.inputs[t], output)
    sketch.loss(outputs.values())


SKETCHES = [dilated, two_lags, fed_back, two_passes, one_reverse_step, last_step_without_a_cell]


def laid_out(draw):
    sketch = Sketch()
    draw(sketch)
    return lay_out(sketch.diagram, OPTIONS)


def source_of(layout):
    return paint(layout, OPTIONS, Frame()).finished().source


def overlap(a, b):
    offset = a.at - b.at
    return 2 * abs(offset.real) < a.width + b.width and 2 * abs(offset.imag) < a.height + b.height


@pytest.mark.parametrize("draw", SKETCHES)
def test_no_box_lies_on_another_and_no_wire_runs_through_one(draw):
    layout = laid_out(draw)
    assert [(a.lines, b.lines) for a, b in itertools.combinations(layout.shapes, 2) if overlap(a, b)] == []
    assert not shapes_in_the_way(layout)


def test_both_initial_states_of_a_dilated_row_stand_beside_their_cells():
    starts = [arrow for arrow in laid_out(dilated).arrows if arrow.source.role == "state"]
    assert [arrow.is_straight for arrow in starts] == [True, True]


def test_states_of_two_lags_enter_a_cell_apart():
    ends = [arrow.curve[-1] for arrow in laid_out(two_lags).arrows if arrow.state]
    assert min(abs(a - b) for a, b in itertools.combinations(ends, 2)) > 10


def test_an_output_that_reads_the_step_before_stands_above_the_cells():
    heights = {shape.role: shape.at.imag for shape in laid_out(last_step_without_a_cell).shapes}
    assert heights["input"] < heights["cell"] < heights["output"] < heights["loss"]


def test_a_wire_to_the_next_steps_output_does_not_join_the_wire_that_leaves_that_step():
    arrows = [x for x in laid_out(last_step_without_a_cell).arrows if x.source.step and x.target.role == "output"]
    assert len(arrows) == STEPS - 1
    for arriving, leaving in itertools.pairwise(arrows):
        assert leaving.curve[0].real - arriving.curve[-1].real > 10


def test_a_fed_back_output_is_a_dashed_arrow_into_the_side_of_the_next_input():
    layout = laid_out(fed_back)
    source = source_of(layout)
    feedback = [arrow for arrow in layout.arrows if arrow.is_feedback]
    assert source.count("style=dashed") == len(feedback) == STEPS - 1
    assert "✂" not in source
    for arrow in feedback:
        assert f'id="g{arrow.id}"' not in source
        assert arrow.curve[-1] == pytest.approx(arrow.target.at - arrow.target.width / 2, abs=0.5)


def test_only_the_steps_of_padding_are_shaded():
    layout = laid_out(fed_back)
    layout.diagram.padding = {3, 4}
    panels = [line for line in source_of(layout).splitlines() if "cluster_t" in line]
    assert [PADDING_FILL in panel for panel in panels] == [False, False, False, True, True]
