"""An arrow, and the gradient that flows back along it."""

from minigrad.draw.layout.shapes import Arrow, Point, rounded
from minigrad.draw.paint.canvas import Canvas
from minigrad.draw.text import RED, Line


def paint_arrow(canvas: Canvas, arrow: Arrow, in_pairs: bool, is_reached: bool) -> None:
    """With `in_pairs`, a straight arrow has its gradient as a second arrow beside it. Otherwise that is a halo.

    `is_reached` is False in a frame before the backward pass gets here.
    """
    curve = arrow.curve
    stops_gradient = arrow.is_cut or arrow.is_feedback
    is_pair = in_pairs and arrow.is_straight and not stops_gradient
    apart = 5j if arrow.state else -5
    if is_pair:
        curve = rounded(_shifted_ends(arrow, apart))

    if arrow.gradient:
        with canvas.only_if(is_reached), canvas.telling_gradients():
            _paint_gradient(canvas, arrow, arrow.gradient, -apart if is_pair else 0)
    if arrow.gradient is not None and not canvas.tells_gradients:  # all look alike, even one that is 0
        with canvas.only_if(is_reached), canvas.taking_no_room():
            _paint_gradient(canvas, arrow, None, -apart if is_pair else 0)

    # An open cell is a cluster in DOT, and an edge cannot end at a cluster.
    ends = [box.id if box.inside is None else "" for box in (arrow.source, arrow.target)]
    ends_at_port = arrow.target.role == "port" or arrow.inlet is not None
    canvas.arrow(curve, arrow.id, ends, head=not ends_at_port, dashed=stops_gradient)
    if arrow.is_cut:
        canvas.text(arrow.middle, Line("✂", 17, RED))


def _paint_gradient(canvas: Canvas, arrow: Arrow, size: float | None, shift: Point) -> None:
    """An arrow that is shifted sideways or, with no shift, a halo."""
    if shift:
        start, end = _shifted_ends(arrow, shift)
        canvas.gradient_arrow(rounded([end, start]), size, f"g{arrow.id}")
    else:
        canvas.stroke(arrow.curve, size, canvas.scale.width(size) + 2, f"g{arrow.id}", paler=0.25)


def _shifted_ends(arrow: Arrow, shift: Point) -> tuple[Point, Point]:
    """Where a straight arrow meets the outlines of its two boxes, after it is moved sideways."""
    start = arrow.curve[0] + shift
    end = arrow.curve[-1] + shift
    along = (end - start) / abs(end - start)
    middle = (start + end) / 2
    return arrow.source.rim(start - 9 * along, middle), arrow.target.rim(end + 9 * along, middle)
