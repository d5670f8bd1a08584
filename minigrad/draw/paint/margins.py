"""What stands around the grid: the steps' headings, the rows' names, the legend, the note and the title."""

import math
import textwrap

from minigrad.draw.boxes.parts import Diagram
from minigrad.draw.layout.grid import Grid
from minigrad.draw.layout.shapes import LEFT, RIGHT, Shape, rounded
from minigrad.draw.layout.slots import MARGIN
from minigrad.draw.paint.canvas import Canvas
from minigrad.draw.text import ALARM, RED, TEAL, Line, extent, number
from minigrad.draw.wording import translated
from minigrad.support.words import say

_STEP_FILL = "#f4f6fa"
PADDING_FILL = "#dcdfe4"
_LEGEND_ARROW = 52  # the room for an arrow in the legend, before its number


def paint_steps(canvas: Canvas, grid: Grid, diagram: Diagram, has_panels: bool) -> None:
    """A heading under each step, and a panel behind it. A step that holds only padding is shaded."""
    headings = {slot: diagram.headings.get(slot.span, []) for slot in grid.slots}
    height = max(extent(lines).height for lines in headings.values())
    bottom = grid.floor - height - 4
    top = grid.tops[grid.highest] + MARGIN
    for slot, lines in headings.items():
        if lines:
            canvas.text(complex(slot.middle, grid.floor - height / 2), *lines)
        is_padding = bool(slot.span) and diagram.padding.issuperset(slot.span)
        if is_padding or (slot.is_shown and has_panels):
            left, right = slot.edge(LEFT), slot.edge(RIGHT)
            centre = complex(left + right, bottom + top) / 2
            fill = PADDING_FILL if is_padding else _STEP_FILL
            canvas.panel(centre, right - left, top - bottom, fill, f"t{slot.index}")


def paint_rows(canvas: Canvas, grid: Grid, diagram: Diagram) -> None:
    """The first sequence's rows are named on the left, and the last one's on the right."""
    first_boxes: dict[tuple[int, int], Shape] = {}  # by the first column of their sequence, and their level
    for box in grid.boxes:
        if box.column is not None and box.role != "fold":
            start = box.column - diagram.times[box.column]
            first_boxes.setdefault((start, grid.level[box]), box)

    starts = [start for start, _ in first_boxes]
    left = canvas.left - 8
    right = canvas.right + 8
    for (start, level), box in first_boxes.items():
        lines = diagram.row_labels[box.series]
        y = grid.middle(level)
        if lines and start == min(starts):
            canvas.text(complex(left, y), *lines, align=LEFT)
        elif lines and start == max(starts):
            canvas.text(complex(right, y), *lines, align=RIGHT)


def paint_legend(canvas: Canvas, middle: float) -> None:
    y = canvas.bottom - 15
    with canvas.telling_gradients():
        _paint_scale(canvas, middle, y)
    if not canvas.tells_gradients:
        with canvas.taking_no_room():
            canvas.text(complex(middle, y), Line(say("∇ = ∂L/∂·, or its norm", canvas.language), 10))


def _paint_scale(canvas: Canvas, middle: float, y: float) -> None:
    """Width says the same as colour, so a greyscale print loses nothing."""
    caption = Line(translated("∇ = ∂L/∂·, or its norm (log scale):", canvas.language), 10)
    entries = [(tick, Line(number(tick), 10)) for tick in canvas.scale.ticks()]
    if canvas.scale.has_alarm:
        alarm = Line(translated("NaN or inf", canvas.language), 10, ALARM)
        entries.append((math.nan, alarm))

    width = caption.width + sum(line.width + _LEGEND_ARROW for _, line in entries)
    x = middle - width / 2
    canvas.text(complex(x, y), caption, align=RIGHT)
    x += caption.width
    for i, (size, line) in enumerate(entries):
        curve = rounded([complex(x + 46, y), complex(x + 14, y)])
        canvas.gradient_arrow(curve, size, f"legend{i}")
        canvas.text(complex(x + 51, y), line, align=RIGHT)
        x += line.width + _LEGEND_ARROW


def paint_factor_notes(canvas: Canvas, middle: float, notes: list[str]) -> None:
    """Two sentences to a line."""
    lines = [Line(" ".join(notes[i : i + 2]), 10, TEAL) for i in range(0, len(notes), 2)]
    if lines:
        canvas.text(complex(middle, canvas.bottom - 6 - extent(lines).height / 2), *lines)


def paint_note(canvas: Canvas, middle: float, note: str) -> None:
    """A caution about the gradients, under the legend."""
    lines = [Line(text, 12, RED) for text in textwrap.wrap(note, 90)]
    if lines:
        y = canvas.bottom - 10 - extent(lines).height / 2
        canvas.text(complex(middle, y), *lines)


def paint_title(canvas: Canvas, middle: float, title: str) -> None:
    lines = []
    for paragraph in title.split("\n"):
        lines += [Line(text, 16) for text in textwrap.wrap(paragraph, 100)]
    y = canvas.top + 8 + extent(lines).height / 2
    canvas.text(complex(middle, y), *lines)
