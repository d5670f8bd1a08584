"""Lay out any cell, or a graph with no time, from left to right. placement.py places the boxes, and this adds ports."""

from collections.abc import Sequence
from typing import NamedTuple

from minigrad.draw.layout.placement import Edge, Graph, Placement, numbered, place
from minigrad.draw.layout.shapes import Curve, Interior, Point, give_one_size, rounded
from minigrad.support.grouping import gathered

_PAD = 12
_LANE = 10  # the room for the wire to one port on the bottom or the top
_SLOPE = 20  # the room in which a state returns to the height at which it came in
_STUB = 6  # the level piece of wire after that


class _Outline(NamedTuple):
    lower_left: Point
    upper_right: Point
    leads: dict[int, list[Point]]  # for each port, the path from the outline to where the port was placed

    @property
    def middle(self) -> Point:
        return (self.lower_left + self.upper_right) / 2


def lay_out(steps: Sequence[Interior]) -> None:
    """Steps with the same boxes and wires get the same layout."""
    by_structure = gathered((_structure(inside), inside) for inside in steps)
    for alike in by_structure.values():
        _lay_out_alike(alike)


def _structure(inside: Interior) -> tuple[object, ...]:
    graph = numbered(inside)
    kinds = [(box.role, box.caption if box.role == "port" else None) for box in graph.boxes]
    return *kinds, *graph.edges


def _lay_out_alike(alike: Sequence[Interior]) -> None:
    """Lay out the first, and copy the result to all."""
    graphs = [numbered(inside) for inside in alike]
    for copies in zip(*(graph.boxes for graph in graphs), strict=True):
        give_one_size(copies)
    placement = place(graphs[0])
    outline = _outline(graphs[0], placement)
    curves = {edge: _with_leads(edge, placement, outline) for edge in graphs[0].edges}
    for graph in graphs:
        _apply(graph, placement, outline, curves)


def _with_leads(edge: Edge, placement: Placement, outline: _Outline) -> Curve:
    """The edge's whole curve, counted from the cell's centre."""
    tail, head = edge
    curve = placement.curves[edge]
    if tail in outline.leads:
        curve = rounded(outline.leads[tail])[:-1] + curve
    if head in outline.leads:
        curve = curve + rounded(outline.leads[head][::-1])[1:]
    return [point - outline.middle for point in curve]


def _apply(graph: Graph, placement: Placement, outline: _Outline, curves: dict[Edge, Curve]) -> None:
    inside, leads = graph.inside, outline.leads
    size = outline.upper_right - outline.lower_left
    inside.width = size.real
    inside.height = size.imag
    for box, i in graph.numbers.items():
        at = leads[i][0] if i in leads else placement.centres[i]
        box.at = at - outline.middle
    for wire in inside.wires:
        wire.curve = curves[graph.numbers[wire.source], graph.numbers[wire.target]]


def _bounding_box(graph: Graph, placement: Placement) -> tuple[Point, Point]:
    """The lower left and the upper right corner of all the boxes and curves."""
    points = []
    for box, i in graph.numbers.items():
        half = complex(box.width, box.height) / 2
        points += [placement.centres[i] - half, placement.centres[i] + half]
    for curve in placement.curves.values():
        points += curve
    xs = [point.real for point in points]
    ys = [point.imag for point in points]
    return complex(min(xs), min(ys)), complex(max(xs), max(ys))


def _outline(graph: Graph, placement: Placement) -> _Outline:
    """States enter on the left and leave on the right. Inputs enter at the bottom, and outputs leave at the top."""
    inputs = [i for i in graph.inlets if not graph.boxes[i].caption]
    outputs = [i for i in graph.outlets if not graph.boxes[i].caption]
    low, high = _bounding_box(graph, placement)
    left = low.real - _PAD - _LANE * len(inputs)
    right = high.real + _PAD + _LANE * len(outputs)
    bottom = low.imag - _PAD
    top = high.imag + _PAD

    leads = {}
    state_heights = {}
    for i in graph.inlets:
        port = placement.centres[i]
        if i in inputs:
            x = left + _PAD + _LANE * inputs.index(i)
            leads[i] = [complex(x, bottom), complex(x, port.imag), port]
        else:
            leads[i] = [complex(left, port.imag), port]
            state_heights[graph.boxes[i].caption] = port.imag
    for i in graph.outlets:
        port = placement.centres[i]
        if i in outputs:
            x = right - _PAD - _LANE * outputs.index(i)
            leads[i] = [complex(x, top), complex(x, port.imag), port]
        else:  # a state leaves at the height at which it came, so that it runs straight from cell to cell
            level = complex(right + _SLOPE, state_heights[graph.boxes[i].caption])
            leads[i] = [level + _STUB, level, complex(right, port.imag), port]

    if state_heights:
        right = right + _SLOPE + _STUB
    return _Outline(complex(left, bottom), complex(right, top), leads)
