"""Stage 3: a size and a position for everything.

shapes      points, curves, and boxes and wires with sizes and positions

The steps of a sequence stand in a grid:
slots       each box's place from left to right
levels      each box's place from bottom to top
grid        the coordinates of those places
routes      the way of each wire around the boxes
channels    room for the wires that run side by side
stubs       room between the ends of unrelated wires
curves      a route as a curve

The inside of a cell is drawn as in textbooks, if it is simple enough:
classic     one layout for all the steps
places      each box's column and row
maze        the wires between them

Any other cell, and a graph with no time, is drawn from left to right:
layered     the outline and its ports
placement   the boxes and wires, by Graphviz's `dot`
"""

from collections.abc import Sequence
from typing import NamedTuple

from minigrad.draw.boxes.parts import Diagram, Inside
from minigrad.draw.layout import classic, layered
from minigrad.draw.layout.channels import lay_out_grid
from minigrad.draw.layout.grid import Grid
from minigrad.draw.layout.shapes import Arrow, Interior, Shape, shaped
from minigrad.draw.options import Options
from minigrad.draw.text import extent, gradient_line
from minigrad.support.grouping import gathered


class Layout(NamedTuple):
    """`shapes` and `arrows` are all that is drawn, inside cells too. Their ids are those of the SVG's elements."""

    diagram: Diagram
    outermost: Interior
    grid: Grid | None  # None for a graph with no time
    shapes: list[Shape]
    arrows: list[Arrow]


def lay_out(diagram: Diagram, options: Options) -> Layout:
    outermost = shaped(Inside(diagram.boxes, diagram.wires), {})
    interiors = _lay_out_cells(outermost.boxes, options.detail)
    grid = None
    if diagram.spans:
        gap = _gap_between_steps(diagram, has_open_cells=bool(interiors))
        gap = max(gap, _room_for_factors(diagram))
        grid = _lay_out_steps(outermost, diagram, gap, has_loops=options.rolled)
    else:
        layered.lay_out([outermost])
    for cell in outermost.boxes:
        if cell.inside is not None:
            cell.inside.move_by(cell.at)

    shapes: list[Shape] = []
    arrows: list[Arrow] = []
    for interior in (outermost, *interiors):
        shapes += interior.boxes
        # An arrow with no links leads to a port that nothing reads.
        arrows += [arrow for arrow in interior.wires if arrow.links]
    for i, shape in enumerate(shapes):
        shape.id = f"n{i}"
    for i, arrow in enumerate(arrows):
        arrow.id = f"e{i}"
    return Layout(diagram, outermost, grid, shapes, arrows)


def _lay_out_cells(shapes: Sequence[Shape], detail: str | None) -> list[Interior]:
    """Lay out the open cells one row at a time, and make each cell as large as its interior."""
    cells = {shape: shape.inside for shape in shapes if shape.inside is not None}
    rows = gathered((interior.outlets[0].series, interior) for interior in cells.values())
    interiors = []
    for steps in rows.values():
        is_laid_out = detail == "gate" and classic.lay_out(steps)
        if not is_laid_out:
            layered.lay_out(steps)
        interiors += steps
    for cell, interior in cells.items():
        cell.width = interior.width
        cell.height = interior.height
        cell.round = False
        if cell.direction < 0:
            interior.mirror()
    return interiors


def _gap_between_steps(diagram: Diagram, has_open_cells: bool) -> float:
    """The room for the gradient that is written on a state's wire."""
    if not has_open_cells:
        return 26 if diagram.has_grads else 0
    if not diagram.has_grads:
        return 40
    typical_labels = [gradient_line(0.111, wire.state) for wire in diagram.wires if wire.state]
    return max(40, extent(typical_labels).width - 20)


def _room_for_factors(diagram: Diagram) -> float:
    """The margins of two slots give the rest of a label's width."""
    return extent([line for wire in diagram.wires for line in wire.factor]).width - 14


def _lay_out_steps(outermost: Interior, diagram: Diagram, gap: float, has_loops: bool) -> Grid:
    grid = Grid(outermost.boxes, outermost.wires, diagram)
    least_widths = {}
    for slot in grid.slots:
        heading = diagram.headings.get(slot.span, [])
        least_widths[slot] = extent(heading).width - 8

    cells = [box for box in grid.boxes if box.step]
    for cell in cells:
        if cell.inside is None:  # tall enough that the rows' names stay apart
            row_label = diagram.row_labels.get(cell.series, [])
            cell.height = max(cell.height, 36, extent(row_label).height - 16)
            cell.height = max(cell.height, _height_for_factors(grid.arriving[cell]))
        if has_loops:
            slot = grid.slot[cell]
            loop_width = 50 + cell.lines[0].width
            least_widths[slot] = max(least_widths[slot], cell.width + 2 * loop_width)

    for series in gathered((box.series, box) for box in grid.boxes).values():
        _size_series(series)
    for box in grid.boxes:
        if box.column is None:
            _size_source_of_states(box, grid.leaving[box])
    lay_out_grid(grid, gap, least_widths)
    return grid


def _height_for_factors(arriving: list[Arrow]) -> float:
    """Tall enough that the factors of a row stay clear of the next row's."""
    return sum(extent(wire.factor).height + 20 for wire in arriving if wire.factor)


def _size_series(boxes: list[Shape]) -> None:
    """The closed boxes of a series get one size. A fold is as tall as the cells beside it."""
    closed = [box for box in boxes if box.role != "fold" and box.inside is None]
    width = max((box.width for box in closed), default=0)
    height = max(box.height for box in boxes)
    is_round = all(box.round for box in closed)
    for box in closed:
        box.width = width
        box.height = width if is_round else height
        box.round = is_round
    for box in boxes:
        if box.role == "fold" and box.step:
            box.height = height


def _size_source_of_states(box: Shape, leaving: list[Arrow]) -> None:
    """A box that gives a cell several states is tall enough for their wires to run straight."""
    states = [wire for wire in leaving if wire.state]
    if len({wire.state for wire in states}) < 2:
        return
    cell = states[0].target
    box.round = False
    box.height = max(box.height, min(cell.height, 60))
    for wire in states:
        if wire.inlet:
            box.height = max(box.height, 2 * abs(wire.inlet.at.imag) + 24)
