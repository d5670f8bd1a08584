"""The label beside an arrow: the gradient along a state's arrow, or "detach" at a cut."""

from collections import defaultdict
from typing import NamedTuple

import numpy as np

from minigrad.draw.frames import Frame
from minigrad.draw.layout.grid import Grid
from minigrad.draw.layout.shapes import Arrow, Point
from minigrad.draw.paint.canvas import Canvas
from minigrad.draw.text import RED, Line, gradient_line
from minigrad.draw.wording import translated
from minigrad.engine import Array

_MOST_SHIFT = 60  # how far a label may move along its arrow
_DIGIT_HEIGHT = 10.5
_CLEARANCE = 3  # between a label and any box, wire or other label
_FROM_OTHER_ROWS = 10  # any nearer to another row's cell, a label would seem to belong to that row


class Rectangle(NamedTuple):
    x: float  # of its centre
    y: float
    width: float
    height: float


class _Label(NamedTuple):
    line: Line
    heights: list[float]  # how far above the arrow it may stand, from best to worst


class _ByColumn:
    """Rectangles, sorted into columns of one width, so that a search does not grow with the picture's length."""

    _WIDTH = 100

    def __init__(self) -> None:
        self._columns: defaultdict[int, list[Rectangle]] = defaultdict(list)

    def add(self, rectangle: Rectangle) -> None:
        for column in self._covering(rectangle.x, rectangle.width / 2):
            self._columns[column].append(rectangle)

    def near(self, x: float, reach: float) -> list[Rectangle]:
        """All that come within `reach` of x, and some more."""
        found = []
        for column in self._covering(x, reach):
            found += self._columns[column]
        return found

    def _covering(self, x: float, reach: float) -> range:
        return range(int((x - reach) // self._WIDTH), int((x + reach) // self._WIDTH) + 1)


def paint_labels(canvas: Canvas, grid: Grid, in_pairs: bool, frame: Frame, are_asked_for: bool) -> None:
    """A label is left out if it repeats a box's number, or if it has no clear place."""
    arrows = [arrow for arrow in grid.wires if arrow.links and _has_label(arrow)]
    is_crowded = in_pairs and _has_several_states(grid)  # an open cell has no other number for its states
    if is_crowded and not are_asked_for:
        arrows = [arrow for arrow in arrows if arrow.is_cut]
    if not arrows:
        return

    zones: defaultdict[int, _ByColumn] = defaultdict(_ByColumn)  # around the cells, by level
    for cell in grid.boxes:
        if cell.step:
            zone = Rectangle(cell.at.real, cell.at.imag, cell.width, cell.height + 2 * _FROM_OTHER_ROWS)
            zones[grid.level[cell]].add(zone)

    labels = {arrow: _label(arrow, in_pairs, canvas) for arrow in arrows}
    painted = _ByColumn()
    for rectangle in _near_labels(canvas.taken.rectangles(), labels):
        painted.add(rectangle)

    for arrow, label in labels.items():
        reach = _reach(arrow, label)
        obstacles = painted.near(arrow.middle.real, reach)
        for level, of_level in zones.items():
            if level != grid.level[arrow.target]:
                obstacles += of_level.near(arrow.middle.real, reach)
        at = _free_place(arrow, label, np.reshape(obstacles, (-1, 4)))
        if at is None:
            continue
        painted.add(Rectangle(at.real, at.imag, label.line.width + 6, _DIGIT_HEIGHT))
        is_shown = frame.has_value(arrow.target) if arrow.is_cut else frame.has_gradient(arrow.target)
        with canvas.only_if(is_shown):
            canvas.text(at, label.line, name=f"g{arrow.id}text" if arrow.gradient else "")


def _most_shift(arrow: Arrow) -> int:
    return int(min(abs(arrow.curve[-1] - arrow.middle), _MOST_SHIFT))


def _reach(arrow: Arrow, label: _Label) -> float:
    """How far from the arrow's middle an obstacle can be in the label's way."""
    return _most_shift(arrow) + label.line.width / 2 + _CLEARANCE


def _near_labels(rectangles: Array, labels: dict[Arrow, _Label]) -> list[Rectangle]:
    """Most of a picture is far from every label."""
    xs, ys, widths, heights = rectangles.T
    label_xs = [arrow.middle.real for arrow in labels]
    label_ys = [arrow.middle.imag + height for arrow, label in labels.items() for height in label.heights]
    reach = max(_reach(arrow, label) for arrow, label in labels.items())
    is_near = _reaches_any(xs, widths / 2 + reach, label_xs) & _reaches_any(ys, heights / 2 + _DIGIT_HEIGHT, label_ys)
    return list(map(Rectangle._make, rectangles[is_near].tolist()))


def _reaches_any(centres: Array, reaches: Array, targets: list[float]) -> Array:
    in_order = np.unique(targets)
    return np.searchsorted(in_order, centres - reaches) < np.searchsorted(in_order, centres + reaches)


def _has_several_states(grid: Grid) -> bool:
    """Whether there are several rows, or several states in one."""
    rows = {cell.series for cell in grid.boxes if cell.step}
    states = {arrow.state for arrow in grid.wires if arrow.state}
    return len(rows) > 1 or len(states) > 1


def _has_label(arrow: Arrow) -> bool:
    if arrow.is_cut:
        return True
    if not arrow.state or not arrow.gradient:
        return False
    same_number = {gradient_line(arrow.gradient).text, gradient_line(arrow.gradient, arrow.state).text}
    return same_number.isdisjoint(line.text for line in _lines_of_state(arrow))


def _lines_of_state(arrow: Arrow) -> list[Line]:
    """What is written in the box that the arrow's gradient reaches. In an open cell, that is the state's own op."""
    cell = arrow.source
    if cell.inside is None:
        return cell.lines
    states = {link.source for link in arrow.links}
    return [line for box in cell.inside.boxes if box.nodes[-1] in states for line in box.lines]


def _free_place(arrow: Arrow, label: _Label, obstacles: Array) -> Point | None:
    """The place nearest the arrow's middle at which the label is clear of every obstacle."""
    middle = arrow.middle
    most = _most_shift(arrow)
    shifts = sorted(range(-most, most + 1), key=abs)
    places = middle.real + np.array(shifts)
    for height in label.heights:
        y = middle.imag + height
        is_level = 2 * abs(obstacles[:, 1] - y) < obstacles[:, 3] + (_DIGIT_HEIGHT + 2 * _CLEARANCE)
        xs, _, widths, _ = obstacles[is_level].T
        is_apart = 2 * abs(xs - places[:, None]) >= widths + (label.line.width + 2 * _CLEARANCE)
        free = places[is_apart.all(axis=1)]
        if free.size:
            return complex(free[0], y)
    return None


def _label(arrow: Arrow, in_pairs: bool, canvas: Canvas) -> _Label:
    above_middle = (arrow.curve[-1] - arrow.target.at).imag
    past_cells = arrow.target.height / 2 + _CLEARANCE + _DIGIT_HEIGHT / 2 + 0.5 - abs(above_middle)
    if arrow.is_cut:
        line = Line(translated("detach", canvas.language), 9, RED)
        is_upper_state = above_middle > 1  # the state below it has the label for both
        return _Label(line, [] if is_upper_state else [-20, 20, -past_cells])

    line = gradient_line(arrow.gradient or 0, arrow.state or "")._replace(symbols=canvas.symbols)
    if not in_pairs:
        return _Label(line, [14, -14])

    is_one_of_several = abs(above_middle) > 1
    if is_one_of_several:  # it keeps its name, and stands on its own side
        named = line._replace(text=line.text.removeprefix("∇"))
        side = np.sign(above_middle)
        return _Label(named, [side * past_cells, side * 18])
    only_number = line._replace(text=line.text.split()[-1])
    return _Label(only_number, [-18, -past_cells, 18, past_cells])
