"""Points, curves, and a diagram's parts with sizes and positions. Units are typographic points, and y grows upward.

The parts are copies, so that laying out leaves the diagram as it was.
"""

import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass, field

from minigrad.draw.boxes.parts import Box, Inside, Wire
from minigrad.draw.text import extent

# A point is a complex number, x + iy, so that points add and scale.
Point = complex
Curve = list[Point]  # cubic Bézier pieces: a start, and three points for each piece

LEFT = -1
RIGHT = 1


def rounded(corners: Sequence[Point], radius: float = 8) -> Curve:
    """Straight lines through the points, with rounded corners."""
    points = [corners[0]]
    for previous, point in itertools.pairwise(corners):
        if abs(point - previous) > 0.01:
            points.append(point)

    curve = [points[0]]
    for before, corner, after in zip(points, points[1:], points[2:], strict=False):
        cut = min(radius, abs(corner - before) / 2, abs(after - corner) / 2)
        start = toward(corner, before, cut)
        end = toward(corner, after, cut)
        curve += [curve[-1], start, start]  # a straight piece
        curve += [corner, corner, end]  # the bend
    curve += [curve[-1], points[-1], points[-1]]
    return curve


def toward(start: Point, goal: Point, distance: float) -> Point:
    """The point at this distance from `start`, in the direction of `goal`."""
    offset = goal - start
    return start + offset * distance / (abs(offset) or 1)


def is_in_rectangle(offset: Point, width: float, height: float, margin: float = 0) -> bool:
    """Whether a point at this offset from the centre lies within the rectangle, grown by the margin."""
    return abs(offset.real) < width / 2 + margin and abs(offset.imag) < height / 2 + margin


@dataclass(eq=False)
class Shape(Box):
    """A box as a rounded rectangle or a circle, large enough for its label."""

    inside: "Interior | None" = None
    width: float = 0
    height: float = 0
    at: Point = 0  # its centre
    id: str = ""  # of its element in the SVG

    def fit(self) -> None:
        width, height = extent(self.lines)
        self.round = self.round and width < 38 and height < 42
        if self.round:
            least = 22 if self.role == "op" else 30
            diameter = max(math.hypot(width, 0.8 * height) + 4, least)
            self.width = diameter
            self.height = diameter
        else:
            self.width = max(width + 10, 28)
            self.height = height + 6

    def rim(self, inside: Point, outside: Point) -> Point:
        """Where the line between the two points crosses the outline, found by bisection."""
        for _ in range(12):
            middle = (inside + outside) / 2
            if self._contains(middle):
                inside = middle
            else:
                outside = middle
        return outside

    def _contains(self, point: Point) -> bool:
        offset = point - self.at
        if self.round:
            return abs(offset) < self.width / 2
        return is_in_rectangle(offset, self.width, self.height)


@dataclass(eq=False)
class Arrow(Wire):
    """A wire as a curve between two shapes."""

    source: Shape
    target: Shape
    outlet: Shape | None = None
    inlet: Shape | None = None
    curve: Curve = field(default_factory=list)
    is_straight: bool = False
    id: str = ""

    @property
    def middle(self) -> Point:
        """The middle of its last straight piece."""
        return (self.curve[-4] + self.curve[-1]) / 2


@dataclass(eq=False)
class Interior(Inside):
    """An inside as shapes and arrows. Positions count from its centre, until it is moved to its cell."""

    boxes: Sequence[Shape]
    wires: Sequence[Arrow]
    inlets: Sequence[Shape] = ()
    outlets: Sequence[Shape] = ()
    width: float = 0
    height: float = 0

    def move_by(self, offset: Point) -> None:
        """The ports do not move: a port's position always counts from its cell's centre."""
        for box in self.boxes:
            box.at += offset
        for wire in self.wires:
            wire.curve = [point + offset for point in wire.curve]

    def mirror(self) -> None:
        """Swap left and right, for a cell that runs against time."""
        for box in [*self.boxes, *self.inlets, *self.outlets]:
            box.at = -box.at.conjugate()
        for wire in self.wires:
            wire.curve = [-point.conjugate() for point in wire.curve]


def shaped(inside: Inside, shapes: dict[Box, Shape]) -> Interior:
    """A shape for each box, fitted to its label, and an arrow for each wire. `shapes` collects them, ports included."""
    for box in [*inside.boxes, *inside.inlets, *inside.outlets]:
        shapes[box] = Shape(**vars(box))
        if box.inside:
            shapes[box].inside = shaped(box.inside, shapes)
    for box in inside.boxes:
        shapes[box].fit()
    return Interior(
        boxes=[shapes[box] for box in inside.boxes],
        wires=[_arrow(wire, shapes) for wire in inside.wires],
        inlets=[shapes[port] for port in inside.inlets],
        outlets=[shapes[port] for port in inside.outlets],
    )


def _arrow(wire: Wire, shapes: dict[Box, Shape]) -> Arrow:
    """A copy of the wire, with shapes in place of its boxes."""
    arrow = Arrow(**vars(wire))
    arrow.source = shapes[wire.source]
    arrow.target = shapes[wire.target]
    arrow.outlet = shapes[wire.outlet] if wire.outlet else None
    arrow.inlet = shapes[wire.inlet] if wire.inlet else None
    return arrow


def give_one_size(copies: Sequence[Shape]) -> None:
    """Make the same box equally large in every step, so that the steps can share a layout."""
    width = max(box.width for box in copies)
    height = max(box.height for box in copies)
    for box in copies:
        box.width = width
        box.height = height
