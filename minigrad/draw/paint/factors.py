"""The label of a step's factor, beside its state's arrow."""

import numpy as np

from minigrad.draw.frames import Frame
from minigrad.draw.layout.grid import Grid
from minigrad.draw.layout.shapes import Arrow, Point
from minigrad.draw.paint.canvas import Canvas
from minigrad.draw.text import extent

_FROM_ARROW = 10  # past the value's arrow and the gradient's
_SHIFTS = sorted(range(-72, 73, 2), key=abs)


def paint_factors(canvas: Canvas, grid: Grid, frame: Frame, has_grads: bool) -> None:
    for arrow in grid.wires:
        if arrow.factor:
            is_shown = frame.has_gradient(arrow.target) if has_grads else frame.has_value(arrow.target)
            with canvas.only_if(is_shown):
                canvas.text(_clearest_place(canvas, arrow), *arrow.factor, name=f"g{arrow.id}factor")


def _clearest_place(canvas: Canvas, arrow: Arrow) -> Point:
    """The first place that covers nothing, or else the one that covers least. A factor is never left out."""
    width, height = extent(arrow.factor)
    is_lower_state = (arrow.curve[-1] - arrow.target.at).imag < -1
    side = -1 if is_lower_state and arrow.target.inside is None else 1
    near = _FROM_ARROW + height / 2
    rises = [side * near, -side * near, side * (near + height), -side * (near + height), 0]
    offsets = [complex(shift, rise) for rise in rises for shift in _SHIFTS]
    offsets.sort(key=lambda offset: abs(offset.real) > width / 2)  # beside the arrow's middle, if possible
    places = arrow.middle + np.array(offsets)

    taken = canvas.taken.rectangles()
    is_near = abs(taken[:, 0] - arrow.middle.real) < taken[:, 2] / 2 + width + max(_SHIFTS)
    xs, ys, widths, heights = taken[is_near].T
    across = np.maximum((widths + width + 4) / 2 - abs(xs - places.real[:, None]), 0)
    upward = np.maximum((heights + height) / 2 - abs(ys - places.imag[:, None]), 0)
    covered = np.minimum(across, upward).sum(axis=1)
    return complex(places[np.argmin(covered)])
