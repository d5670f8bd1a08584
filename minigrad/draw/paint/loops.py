"""The loop along which the state of a rolled-up cell returns to it."""

from collections.abc import Sequence

from minigrad.draw.layout.shapes import LEFT, RIGHT, Arrow, Point, Shape, rounded
from minigrad.draw.paint.canvas import Canvas
from minigrad.draw.text import Line

# How far a loop goes beyond an open cell.
_REACH = 20
_RISE = 9


def paint_loops(canvas: Canvas, cell: Shape, arrows: Sequence[Arrow]) -> None:
    """A closed cell has one loop for all its states, and an open cell has a loop for each."""
    if cell.inside is None:
        _loop_beside(canvas, cell, _free_side(cell, arrows))
    elif cell.step is not None:
        outlets = {port.caption: port.at for port in cell.inside.outlets}
        inlets = {port.caption: port.at for port in cell.inside.inlets}
        for state in filter(None, outlets):
            if state in inlets:
                _loop_around(canvas, cell, f"{state}ₜ", outlets[state], inlets[state])


def _free_side(cell: Shape, arrows: Sequence[Arrow]) -> int:
    """The right side, unless an arrow starts or ends there."""
    ends = [arrow.curve[0] for arrow in arrows if arrow.source is cell]
    ends += [arrow.curve[-1] for arrow in arrows if arrow.target is cell]
    right = cell.at.real + cell.width / 2
    return LEFT if any(end.real > right - 3 for end in ends) else RIGHT


def _loop_beside(canvas: Canvas, cell: Shape, side: int) -> None:
    near = cell.at + side * cell.width / 2
    far = near + side * 26
    curve = rounded([near + 9j, far + 9j, far - 9j, near - 9j], radius=9)
    canvas.arrow(curve, f"loop{cell.id}", ["", ""], head=True, dashed=False)
    label = _previous_state(cell.lines[0].text, cell.direction, canvas)
    canvas.text(near + side * 30, label, align=side)


def _loop_around(canvas: Canvas, cell: Shape, name: str, start: Point, end: Point) -> None:
    """Over the top of the cell or under its bottom, whichever is nearer. The points count from the cell's centre."""
    direction = cell.direction
    y = cell.height / 2 + _RISE
    if end.imag < 0:
        y = -y
    out = start + direction * _REACH
    back = end - direction * _REACH
    corners = [start, out, complex(out.real, y), complex(back.real, y), back, end]
    curve = rounded([cell.at + corner for corner in corners], radius=10)
    unique = round(abs(end.imag + cell.height))  # each state enters at a height of its own
    canvas.arrow(curve, f"loop{cell.id}_{unique}", ["", ""], head=True, dashed=False)

    label_at = complex(back.real - 4 * direction, (y + end.imag) / 2)
    canvas.text(cell.at + label_at, _previous_state(name, direction, canvas), align=-direction)


def _previous_state(name: str, direction: int, canvas: Canvas) -> Line:
    subscript = "ₜ₋₁" if direction > 0 else "ₜ₊₁"
    return Line(name.replace("ₜ", subscript), symbols=canvas.symbols)
