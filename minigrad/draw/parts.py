"""What a picture is made of."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field

from minigrad.draw.canvas import Curve, Point, Shape
from minigrad.draw.flow import Link
from minigrad.engine.graph import Node
from minigrad.unroll.steps import Step


@dataclass(eq=False)
class Box(Shape):
    """One or more ops that ran, or one step's part of them."""

    nodes: list[Node] = field(default_factory=list)  # the last is the one whose value the box shows
    caption: str = ""
    column: int | None = None  # None if it belongs to no step
    step: Step | None = None  # for a cell
    series: Hashable = None  # the same for the same box in other steps
    inside: Inside | None = None


@dataclass(eq=False)
class Wire:
    """The edges of the graph from one box to another."""

    source: Box
    target: Box
    state: str | None = None  # the name of the state that it carries through time
    links: list[Link] = field(default_factory=list)
    is_cut: bool = False
    gradient: float | None = None
    curve: Curve = field(default_factory=list)
    is_straight: bool = False
    label_at: Point | None = None
    id: str = ""
    outlet: Box | None = None  # the ports by which it leaves and enters cells that are drawn open
    inlet: Box | None = None


@dataclass(eq=False)
class Inside:
    """A cell drawn open, or a whole graph that has no time. Positions count from its centre."""

    boxes: list[Box]
    wires: list[Wire]
    inlets: list[Box] = field(default_factory=list)  # ports: the caption of one is its state's name, or empty
    outlets: list[Box] = field(default_factory=list)
    width: float = 0
    height: float = 0

    def mirror(self) -> None:
        """For a cell that runs against time."""
        for box in [*self.boxes, *self.inlets, *self.outlets]:
            box.at = -box.at.conjugate()
        for wire in self.wires:
            wire.curve = [-point.conjugate() for point in wire.curve]


def give_one_size(twins: Sequence[Box]) -> None:
    """The same box in several steps is as large in each, so that the steps can share a layout."""
    width, height = max(box.width for box in twins), max(box.height for box in twins)
    for box in twins:
        box.width, box.height = width, height


class Wires(dict[Hashable, Wire]):
    def join(self, source: Box, target: Box, link: Link, state: str | None = None, apart: Hashable = None) -> Wire:
        """Add a link to the wire between two boxes. Links that differ in `apart` get wires of their own."""
        key = source, target, state, apart
        if key not in self:
            self[key] = Wire(source, target, state)
        self[key].links.append(link)
        return self[key]
