"""Lay out the inside of a cell as textbooks do.

places.py gives the boxes their columns and rows, and maze.py routes the wires. The wires are always those that ran.
"""

import itertools
from collections.abc import Sequence
from typing import NamedTuple, TypeAlias

from minigrad.draw.boxes.parts import by_ends
from minigrad.draw.layout.maze import FloorPlan, Footprint, routes
from minigrad.draw.layout.places import EDGE, places_in
from minigrad.draw.layout.shapes import Arrow, Curve, Interior, Point, Shape, give_one_size, rounded
from minigrad.support.grouping import gathered

_MOST_BOXES = 26
_LEAST_GATE_WIDTH = 56  # wide enough for wires to leave side by side
_STATE_HEIGHT = 8  # of a row that has only a state's line
_GAP_ACROSS = 15
_GAP_UP = 23
_BETWEEN_FOUR_GATES = 6

# For each box and port of one step, the one that does the same job in the template.
Matching: TypeAlias = dict[Shape, Shape]


def lay_out(steps: Sequence[Interior]) -> bool:
    """Lay out the step with the most boxes as a template for the rest. False if these rules do not suit the cell."""
    template = max(reversed(steps), key=lambda inside: (len(inside.boxes), len(inside.wires)))
    state_count = sum(bool(port.caption) for port in template.inlets)
    if len(template.boxes) > _MOST_BOXES or state_count not in (1, 2):
        return False

    matchings = {}
    for inside in [template, *steps]:
        matching = _Matcher(inside, template).matching()
        if matching:
            matchings[inside] = matching
    unmatched = [inside for inside in steps if inside not in matchings]
    if unmatched and not lay_out(unmatched):
        return False

    _match_sizes(template, list(matchings.values()))
    places = _places_with_extra_ports(template, list(matchings.values()))
    floor = _set_coordinates(template, places)
    _copy_template(template, matchings, floor)
    return True


def _match_sizes(template: Interior, matchings: list[Matching]) -> None:
    copies = gathered((original, copy) for matching in matchings for copy, original in matching.items())
    for box in template.boxes:
        if box.role == "gate":
            box.width = max(box.width, _LEAST_GATE_WIDTH)
        give_one_size(copies[box])


def _places_with_extra_ports(template: Interior, matchings: list[Matching]) -> dict[Shape, Point]:
    """Input ports that the template lacks go at the bottom, to the left of everything."""
    places = places_in(template)
    extra_ports = []
    for matching in matchings:
        extra_ports += [port for port in matching.values() if port not in places]
    column = min(place.real for place in places.values() if place.real > -EDGE)
    for port in extra_ports:
        column -= 1
        places[port] = complex(column, -EDGE)
    return places


def _copy_template(template: Interior, matchings: dict[Interior, Matching], floor: FloorPlan) -> None:
    """Give every step the template's positions. A wire is routed once, for all the steps that have it."""
    wires = []
    for inside, matching in matchings.items():
        inside.width = template.width
        inside.height = template.height
        for box, original in matching.items():
            box.at = original.at
        for wire in sorted(inside.wires, key=_routing_order):
            ends = Footprint.of(matching[wire.source]), Footprint.of(matching[wire.target])
            wires.append((wire, ends))
    distinct = tuple(dict.fromkeys(ends for _, ends in wires))
    paths = dict(zip(distinct, routes(floor, distinct), strict=True))

    curves: dict[tuple[Footprint, Footprint, bool, bool], Curve] = {}  # also by whether each end is a circle
    for wire, ends in wires:
        kind = *ends, wire.source.round, wire.target.round
        if kind not in curves:
            curves[kind] = _between_rims(wire, paths[ends])
        wire.curve = curves[kind]


def _between_rims(wire: Arrow, path: list[Point]) -> Curve:
    start = wire.source.rim(path[0], path[1])
    end = wire.target.rim(path[-1], path[-2])
    return rounded([start, *path[1:-1], end])


def _routing_order(wire: Arrow) -> tuple[bool, float]:
    """Straight wires first, and then the short ones."""
    offset = wire.target.at - wire.source.at
    must_bend = offset.real != 0 and offset.imag != 0
    return must_bend, abs(offset)


class _Job(NamedTuple):
    """Boxes of two steps can match only if these are equal."""

    role: str
    caption: str | None  # None for a weight
    gates: set[object]  # the gate that it is, and those that it reads


def _job(box: Shape, arriving: list[Arrow]) -> _Job:
    near = [box, *(wire.source for wire in arriving)]
    gates: set[object] = {other.series for other in near if other.role == "gate"}
    caption = None if box.role == "weight" else box.caption
    return _Job(box.role, caption, gates)


class _Matcher:
    """Matches one step with the template, from the outlets back to the inlets."""

    def __init__(self, inside: Interior, template: Interior) -> None:
        self.inside = inside
        self.template = template
        self.arriving, _ = by_ends(inside.wires)
        self.arriving_in_template, _ = by_ends(template.wires)
        self.found: Matching = {}

    def matching(self) -> Matching:
        """Empty if some box has no match."""
        inside, template = self.inside, self.template
        state_outlets = [port for port in inside.outlets if port.caption]
        self._match(state_outlets, template.outlets)
        self._match(inside.outlets, template.outlets)
        self._match([*inside.boxes, *inside.inlets], [*template.boxes, *template.inlets])

        # A first step may read as constants what later steps compute from their state. Such a port matches itself.
        matching = {port: port for port in inside.inlets if not port.caption}
        matching |= self.found
        is_complete = matching.keys() == {*inside.inlets, *inside.boxes, *inside.outlets}
        return matching if is_complete else {}

    def _match(self, boxes: Sequence[Shape], candidates: Sequence[Shape]) -> None:
        """Depth first: after two boxes match, their sources are tried."""
        for box, candidate in itertools.product(boxes, candidates):
            if box in self.found or candidate in self.found.values():
                continue
            ours = self.arriving[box]
            theirs = self.arriving_in_template[candidate]
            if _job(box, ours) == _job(candidate, theirs):
                self.found[box] = candidate
                self._match([wire.source for wire in ours], [wire.source for wire in theirs])


class _Axis(NamedTuple):
    """Coordinates along x or y, with 0 in the middle of the cell."""

    centres: dict[float, float]  # of each column or row
    gaps: list[float]  # the middle of each gap between two


def _set_coordinates(inside: Interior, places: dict[Shape, Point]) -> FloorPlan:
    """Make each column as wide, and each row as tall, as its largest box. Returns the grid for the wires."""
    widths: dict[float, float] = {-EDGE: 0, EDGE: 0}
    heights: dict[float, float] = {-EDGE: 0, EDGE: 0}
    for box, place in places.items():
        is_state_port = not box.height and box.caption
        height = _STATE_HEIGHT if is_state_port else box.height
        widths[place.real] = max(widths.get(place.real, 0), box.width)
        heights[place.imag] = max(heights.get(place.imag, 0), height)
    across = _axis(widths, _GAP_ACROSS, _narrow_gaps(places))
    upward = _axis(heights, _GAP_UP, {})

    inside.width = 2 * across.centres[EDGE]
    inside.height = 2 * upward.centres[EDGE]
    for box, place in places.items():
        box.at = complex(across.centres[place.real], upward.centres[place.imag])

    xs = {*across.centres.values(), *across.gaps}
    ys = {*upward.centres.values(), *upward.gaps}
    for box in inside.boxes:
        if not box.round:  # wires may also end beside its centre
            xs.add(box.at.real - box.width / 4)
            xs.add(box.at.real + box.width / 4)
    return FloorPlan(tuple(map(Footprint.of, inside.boxes)), frozenset(xs), frozenset(ys))


def _narrow_gaps(places: dict[Shape, Point]) -> dict[float, float]:
    """Four or more gates stand close together. Returns the gap before each of their columns."""
    columns = sorted(place.real for box, place in places.items() if box.role == "gate" and place.imag == 0)
    if len(columns) < 4:
        return {}
    return dict.fromkeys(columns[1:], _BETWEEN_FOUR_GATES)


def _axis(sizes: dict[float, float], usual_gap: float, gaps_before: dict[float, float]) -> _Axis:
    """`sizes` has the width of each column, or the height of each row."""
    centres: dict[float, float] = {-EDGE: sizes[-EDGE] / 2}
    gaps = []
    end = sizes[-EDGE]
    for previous, key in itertools.pairwise(sorted(sizes)):
        is_between_boxes = sizes[previous] and sizes[key]
        gap = gaps_before.get(key, usual_gap) if is_between_boxes else 0.75 * usual_gap
        gaps.append(end + gap / 2)
        centres[key] = end + gap + sizes[key] / 2
        end = end + gap + sizes[key]

    middle = end / 2
    centres = {key: centre - middle for key, centre in centres.items()}
    return _Axis(centres, [gap - middle for gap in gaps])
