"""Stage 4: a layout as DOT, in which every position is fixed.

dot       shapes, text and curves as DOT statements
scale     the size of a gradient as a colour and a width
arrows    an arrow and its gradient
numbers   the label beside a state's arrow
loops     the loop of a rolled-up cell
strips    each step's share of a weight's gradient, as bars
margins   headings, the rows' names, the legend and the title
"""

from minigrad.draw.frames import Frame
from minigrad.draw.layout import Layout
from minigrad.draw.layout.grid import Grid
from minigrad.draw.layout.shapes import Interior
from minigrad.draw.options import Options
from minigrad.draw.paint import margins
from minigrad.draw.paint.arrows import paint_arrow
from minigrad.draw.paint.dot import Dot
from minigrad.draw.paint.loops import paint_loops
from minigrad.draw.paint.numbers import paint_labels
from minigrad.draw.paint.scale import Scale
from minigrad.draw.paint.strips import paint_strips


def paint(layout: Layout, options: Options, frame: Frame) -> Dot:
    diagram, grid = layout.diagram, layout.grid
    scale = Scale(_gradient_sizes(layout), options.scale)
    dot = Dot(scale, options.language)
    if grid is None:
        _paint_interior(dot, layout.outermost, frame)
        middle = 0.0
    else:
        _paint_grid(dot, layout, grid, frame, options)
        middle = (grid.slots[0].left + grid.slots[-1].right) / 2

    if diagram.has_grads and options.legend is not False:
        margins.paint_legend(dot, middle)
    margins.paint_note(dot, middle, diagram.note)
    if options.title:
        margins.paint_title(dot, middle, options.title)
    return dot


def _gradient_sizes(layout: Layout) -> list[float]:
    sizes = [arrow.gradient for arrow in layout.arrows if arrow.gradient]
    for strip in layout.diagram.strips:
        sizes += strip.shares.values()
    return sizes


def _paint_grid(dot: Dot, layout: Layout, grid: Grid, frame: Frame, options: Options) -> None:
    diagram = layout.diagram
    are_cells_closed = all(shape.inside is None for shape in grid.boxes)
    margins.paint_steps(dot, grid, diagram, has_panels=are_cells_closed and not options.rolled)
    _paint_interior(dot, layout.outermost, frame, in_pairs=are_cells_closed and diagram.has_grads)
    if options.rolled:
        for box in grid.boxes:
            if box.step:
                paint_loops(dot, box, layout.arrows)
    paint_labels(dot, grid, are_cells_closed, frame, are_asked_for=bool(options.grads))
    margins.paint_rows(dot, grid, diagram)
    paint_strips(dot, grid, diagram.strips, frame)


def _paint_interior(dot: Dot, interior: Interior, frame: Frame, in_pairs: bool = False) -> None:
    for shape in interior.boxes:
        with dot.only_if(frame.has_value(shape)):
            if shape.inside is None:
                dot.shape(shape, frame.has_gradient(shape))
            else:
                fill = "#f1f8f2" if shape.direction > 0 else "#eef8f8"
                dot.panel(shape.at, shape.width, shape.height, fill, shape.id)
                _paint_interior(dot, shape.inside, frame.within(shape))
    for arrow in interior.wires:
        if arrow.links:
            with dot.only_if(frame.has_value(arrow.target)):
                paint_arrow(dot, arrow, in_pairs, is_reached=frame.has_gradient(arrow.target))
