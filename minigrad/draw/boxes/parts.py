"""What a diagram is made of."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple, TypeVar

from minigrad.draw.boxes.gradients import Gradients
from minigrad.draw.boxes.strips import Strip
from minigrad.draw.text import Line
from minigrad.engine import Node
from minigrad.support.grouping import gathered
from minigrad.timeline.columns import Columns
from minigrad.timeline.flow import Flow, Link
from minigrad.timeline.steps import Step


class Analysis(NamedTuple):
    """The part of the model that a diagram is made from."""

    flow: Flow
    columns: Columns | None  # None for a graph with no time
    gradients: Gradients


@dataclass(eq=False)
class Box:
    """One or more ops that ran, or one step's part of them."""

    role: str
    nodes: list[Node] = field(default_factory=list)  # the last is the one whose value the box shows
    caption: str = ""
    column: int | None = None  # None if it belongs to no step
    step: Step | None = None  # for a cell
    series: Hashable = None  # the same for the same box in other steps
    inside: "Inside | None" = None  # for a cell that is drawn open
    lines: list[Line] = field(default_factory=list)  # its label
    attention: Node | None = None  # its weights, if the box is attention
    is_sequence: bool = False  # it gathers all the steps, for those who read them whole
    copies: int = 1  # how many times its ops ran side by side, as a loss for each sample does
    round: bool = False  # a circle, if the label is small enough
    is_named: bool = False  # its caption names one stage, such as a call of the author's module, and lists no ops
    names: list[str] = field(default_factory=list)  # of the tensors that it shows, with their subscripts
    word: str = ""  # the user's word for its step's output

    @property
    def direction(self) -> int:
        """−1 for a cell that runs against time, and otherwise 1."""
        return -1 if self.step is not None and self.step.row.reverse else 1


@dataclass(eq=False)
class Wire:
    """The edges of the graph from one box to another."""

    source: Box
    target: Box
    state: str | None = None  # the name of the state that it carries through time
    links: list[Link] = field(default_factory=list)
    is_cut: bool = False
    gradient: float | None = None
    outlet: Box | None = None  # the ports by which it leaves and enters cells that are drawn open
    inlet: Box | None = None
    is_feedback: bool = False  # an output becomes the next input, through an op with no gradient such as argmax
    factor: Sequence[Line] = ()  # the label of ∂hₜ/∂hₜ₋₁, for a state


@dataclass(eq=False)
class Inside:
    """A cell drawn open, or a whole graph that has no time."""

    boxes: Sequence[Box]
    wires: Sequence[Wire]
    inlets: Sequence[Box] = ()  # ports: the caption of one is its state's name, or empty
    outlets: Sequence[Box] = ()


@dataclass(eq=False)
class Diagram:
    """All that a picture says. A graph with no time has no `spans`, and none of what follows them."""

    boxes: list[Box]
    wires: list[Wire]
    has_grads: bool
    note: str = ""  # cautions about the steps and the gradients, and which sample is shown
    symbols: frozenset[str] = frozenset()  # the names that are set as symbols
    factor_notes: list[str] = field(default_factory=list)  # how to read the wires' factors
    spans: list[tuple[range, bool]] = field(default_factory=list)  # each shown column, and each run of folded ones
    times: dict[int, int] = field(default_factory=dict)  # each column's step, counted from the start of its sequence
    headings: dict[range, list[Line]] = field(default_factory=dict)  # of each span
    row_labels: dict[Hashable, list[Line]] = field(default_factory=dict)  # of each series
    strips: list[Strip] = field(default_factory=list)
    padding: set[int] = field(default_factory=set)  # the columns that hold only padding
    running: dict[int, tuple[int, int]] = field(default_factory=dict)  # where some sequences have ended: left, of all


class Wires(dict[Hashable, Wire]):
    def join(self, source: Box, target: Box, *links: Link, state: str | None = None, apart: Hashable = None) -> Wire:
        """Add links to the wire between two boxes. Links that differ in `apart` get wires of their own."""
        wire = self.setdefault((source, target, state, apart), Wire(source, target, state))
        wire.links += links
        return wire

    def reroute(self, wire: Wire, source: Box, target: Box) -> None:
        """Add a wire between other ends."""
        joined = self.join(source, target, *wire.links, state=wire.state, apart=wire.is_feedback)
        joined.is_cut |= wire.is_cut
        joined.is_feedback = wire.is_feedback


AnyWire = TypeVar("AnyWire", bound=Wire)


def by_ends(wires: Sequence[AnyWire]) -> tuple[dict[Box, list[AnyWire]], dict[Box, list[AnyWire]]]:
    """The wires that arrive at each box, and those that leave it."""
    return gathered((wire.target, wire) for wire in wires), gathered((wire.source, wire) for wire in wires)
