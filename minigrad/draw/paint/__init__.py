"""Stage 4: a layout as DOT in which every position is fixed, or as the page's stencils.

canvas    shapes, text and curves
dot       those as DOT statements
exercise  those as DOT, with empty boxes for the answers
stencils  those as SVG for the page, with each kind of mark stored once
coverage  the room that they take
scale     the size of a gradient as a colour and a width
arrows    an arrow and its gradient
factors   the factor above a state's arrow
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
from minigrad.draw.paint.canvas import Canvas
from minigrad.draw.paint.dot import Dot
from minigrad.draw.paint.exercise import Exercise
from minigrad.draw.paint.factors import paint_factors
from minigrad.draw.paint.loops import paint_loops
from minigrad.draw.paint.numbers import paint_labels
from minigrad.draw.paint.scale import Scale
from minigrad.draw.paint.stencils import Stencils
from minigrad.draw.paint.strips import paint_strips


def paint(layout: Layout, options: Options, frame: Frame) -> Canvas:
    diagram, grid = layout.diagram, layout.grid
    scale = Scale(_gradient_sizes(layout), options.scale)
    canvas = _canvas(scale, options)
    canvas.symbols = diagram.symbols
    if grid is None:
        _paint_interior(canvas, layout.outermost, frame)
        middle = 0.0
    else:
        _paint_grid(canvas, layout, grid, frame, options)
        middle = (grid.slots[0].left + grid.slots[-1].right) / 2

    if diagram.has_grads and options.legend is not False:
        margins.paint_legend(canvas, middle)
    if options.legend is not False:
        margins.paint_factor_notes(canvas, middle, diagram.factor_notes)
    margins.paint_note(canvas, middle, diagram.note)
    if options.title:
        margins.paint_title(canvas, middle, options.title)
    return canvas


def _canvas(scale: Scale, options: Options) -> Canvas:
    if options.is_page:
        return Stencils(scale, options.language)
    return Exercise(scale, options) if options.blank else Dot(scale, options.language)


def _gradient_sizes(layout: Layout) -> list[float]:
    sizes = [arrow.gradient for arrow in layout.arrows if arrow.gradient]
    for strip in layout.diagram.strips:
        sizes += strip.shares.values()
    return sizes


def _paint_grid(canvas: Canvas, layout: Layout, grid: Grid, frame: Frame, options: Options) -> None:
    diagram = layout.diagram
    are_cells_closed = all(shape.inside is None for shape in grid.boxes)
    margins.paint_steps(canvas, grid, diagram, has_panels=are_cells_closed and not options.rolled)
    _paint_interior(canvas, layout.outermost, frame, in_pairs=are_cells_closed and diagram.has_grads)
    if options.rolled:
        for box in grid.boxes:
            if box.step:
                paint_loops(canvas, box, layout.arrows)
    paint_factors(canvas, grid, frame, diagram.has_grads)
    paint_labels(canvas, grid, are_cells_closed, frame, are_asked_for=bool(options.grads))
    margins.paint_rows(canvas, grid, diagram)
    paint_strips(canvas, grid, diagram.strips, frame)


def _paint_interior(canvas: Canvas, interior: Interior, frame: Frame, in_pairs: bool = False) -> None:
    for shape in interior.boxes:
        with canvas.only_if(frame.has_value(shape)):
            if shape.inside is None:
                canvas.shape(shape, frame.has_gradient(shape))
            else:
                fill = "#f1f8f2" if shape.direction > 0 else "#eef8f8"
                canvas.panel(shape.at, shape.width, shape.height, fill, shape.id)
                _paint_interior(canvas, shape.inside, frame.within(shape))
    for arrow in interior.wires:
        if arrow.links:
            with canvas.only_if(frame.has_value(arrow.target)):
                paint_arrow(canvas, arrow, in_pairs, is_reached=frame.has_gradient(arrow.target))
