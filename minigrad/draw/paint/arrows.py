"""An arrow, the gradient that flows back along it, and its label."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from minigrad.draw.frames import Frame
from minigrad.draw.layout.shapes import Arrow, Point, rounded
from minigrad.draw.paint.dot import Dot
from minigrad.draw.text import RED, Line, gradient_line
from minigrad.draw.wording import translated
from minigrad.engine import Array

_MOST_SHIFT = 60  # how far a label may move along its arrow
_DIGIT_HEIGHT = 10.5


class _Label(NamedTuple):
    line: Line
    heights: list[float]  # how far above the arrow it may stand, from best to worst


def paint_arrow(dot: Dot, arrow: Arrow, in_pairs: bool, is_reached: bool) -> None:
    """With `in_pairs`, a straight arrow has its gradient as a second arrow beside it. Otherwise that is a halo.

    `is_reached` is False in a frame before the backward pass gets here.
    """
    curve = arrow.curve
    is_pair = in_pairs and arrow.is_straight and not arrow.is_cut
    apart = 5j if arrow.state else -5
    if is_pair:
        curve = rounded(_shifted_ends(arrow, apart))

    if arrow.gradient:
        with dot.only_if(is_reached):
            if is_pair:
                start, end = _shifted_ends(arrow, -apart)
                dot.gradient_arrow(rounded([end, start]), arrow.gradient, f"g{arrow.id}")
            else:
                width = dot.scale.width(arrow.gradient) + 2
                dot.stroke(curve, arrow.gradient, width, f"g{arrow.id}", paler=0.25)

    # An open cell is a cluster in DOT, and an edge cannot end at a cluster.
    ends = [box.id if box.inside is None else "" for box in (arrow.source, arrow.target)]
    ends_at_port = arrow.target.role == "port" or arrow.inlet is not None
    dot.arrow(curve, arrow.id, ends, head=not ends_at_port, dashed=arrow.is_cut)
    if arrow.is_cut:
        dot.text(_middle(arrow), Line("✂", 17, RED))


def _shifted_ends(arrow: Arrow, shift: Point) -> tuple[Point, Point]:
    """Where a straight arrow meets the outlines of its two boxes, after it is moved sideways."""
    start = arrow.curve[0] + shift
    end = arrow.curve[-1] + shift
    along = (end - start) / abs(end - start)
    middle = (start + end) / 2
    return arrow.source.rim(start - 9 * along, middle), arrow.target.rim(end + 9 * along, middle)


def _middle(arrow: Arrow) -> Point:
    """The middle of its last straight piece."""
    return (arrow.curve[-4] + arrow.curve[-1]) / 2


def paint_labels(dot: Dot, arrows: Sequence[Arrow], in_pairs: bool, frame: Frame) -> None:
    """Write the gradient on each state's arrow, and "detach" on each cut one. A label with no room is left out."""
    # A row for each thing painted: x, y, width and height. The labels' rows are at infinity until they are placed.
    unplaced = [(np.inf, 0, 0, 0)] * len(arrows)
    obstacles = np.array([*dot.taken, *unplaced])
    for row, arrow in enumerate(arrows, len(dot.taken)):
        has_label = arrow.is_cut or (arrow.state and arrow.gradient)
        if not arrow.links or not has_label:
            continue
        label = _label(arrow, in_pairs, dot.language)
        at = _free_place(arrow, label, obstacles)
        if at is None:
            continue
        obstacles[row] = at.real, at.imag, label.line.width + 6, _DIGIT_HEIGHT
        is_shown = frame.has_value(arrow.target) if arrow.is_cut else frame.has_gradient(arrow.target)
        with dot.only_if(is_shown):
            dot.text(at, label.line, name=f"g{arrow.id}text" if arrow.gradient else "")


def _free_place(arrow: Arrow, label: _Label, obstacles: Array) -> Point | None:
    """The place nearest the arrow's middle at which the label overlaps nothing."""
    middle = _middle(arrow)
    width = label.line.width
    reach = int(min(abs(arrow.curve[-1] - middle), _MOST_SHIFT))
    xs, widths = obstacles[:, 0], obstacles[:, 2]
    near = obstacles[2 * abs(xs - middle.real) < widths + width + 2 * reach]
    centres, sizes = near[:, :2], near[:, 2:]
    label_size = np.array([width, _DIGIT_HEIGHT])

    shifts = sorted(range(-reach, reach + 1), key=abs)
    for height in label.heights:
        for shift in shifts:
            at = middle + complex(shift, height)
            is_apart = 2 * abs(centres - (at.real, at.imag)) >= sizes + label_size
            if is_apart.any(axis=1).all():  # from every obstacle, along x or y
                return at
    return None


def _label(arrow: Arrow, in_pairs: bool, language: str) -> _Label:
    above_middle = (arrow.curve[-1] - arrow.target.at).imag
    if arrow.is_cut:
        line = Line(translated("detach", language), 9, RED)
        is_upper_state = above_middle > 1  # the state below it has the label for both
        return _Label(line, [] if is_upper_state else [-17, 17])

    line = gradient_line(arrow.gradient or 0, arrow.state or "")
    if not in_pairs:
        return _Label(line, [12, -12])

    clear_of_cells = arrow.target.height / 2 + 5.5 - abs(above_middle)
    is_one_of_several = abs(above_middle) > 1
    if is_one_of_several:  # it keeps its name, and stands on its own side
        named = line._replace(text=line.text.removeprefix("∇"))
        return _Label(named, [np.copysign(clear_of_cells, above_middle), np.copysign(15, above_middle)])
    only_number = line._replace(text=line.text.split()[-1])
    return _Label(only_number, [-clear_of_cells, -15, 15, clear_of_cells])
