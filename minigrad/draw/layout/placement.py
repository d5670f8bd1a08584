"""Place the nodes of a graph from left to right: with Graphviz's `dot` if possible, and otherwise in plain columns."""

import itertools
from typing import NamedTuple, TypeAlias

from minigrad.draw.layout.shapes import Curve, Interior, Point, Shape
from minigrad.draw.render import GraphvizError, run_graphviz
from minigrad.engine import Node
from minigrad.support.grouping import gathered

_MOST_FOR_DOT = 400  # its time grows much faster than the graph
_POINTS_PER_INCH = 72

Edge: TypeAlias = tuple[int, int]  # the numbers of its tail and its head


class Graph(NamedTuple):
    """An interior with its ports and boxes numbered."""

    inside: Interior
    boxes: list[Shape]
    numbers: dict[Shape, int]
    edges: list[Edge]
    inlets: list[int]
    outlets: list[int]


class Placement(NamedTuple):
    centres: dict[int, Point]
    curves: dict[Edge, Curve]


def numbered(inside: Interior) -> Graph:
    boxes = [*inside.inlets, *inside.boxes, *inside.outlets]
    numbers = {box: i for i, box in enumerate(boxes)}
    edges = {(numbers[wire.source], numbers[wire.target]) for wire in inside.wires}
    inlets = [numbers[port] for port in inside.inlets]
    outlets = [numbers[port] for port in inside.outlets]
    return Graph(inside, boxes, numbers, sorted(edges), inlets, outlets)


def place(graph: Graph) -> Placement:
    """Outlets of one value are placed as one, so a state that is also an output branches off on its way out."""
    first_outlets: dict[Node, int] = {}
    duplicates = {}  # for each later outlet of a value, the first
    for i in graph.outlets:
        value = graph.boxes[i].nodes[0]
        if value in first_outlets:
            duplicates[i] = first_outlets[value]
        else:
            first_outlets[value] = i

    edges = [(tail, head) for tail, head in graph.edges if head not in duplicates]
    merged = graph._replace(edges=edges, outlets=list(first_outlets.values()))
    placement = _by_dot_or_depth(merged, left_out=set(duplicates))

    for tail, head in graph.edges:
        if head in duplicates:
            placement.centres[head] = placement.centres[duplicates[head]]
            placement.curves[tail, head] = placement.curves[tail, duplicates[head]]
    return placement


def _by_dot_or_depth(graph: Graph, left_out: set[int]) -> Placement:
    if len(graph.boxes) > _MOST_FOR_DOT:
        return _by_depth(graph)
    try:
        plain = run_graphviz(_dot_source(graph, left_out), "dot", "plain")
    except GraphvizError:
        return _by_depth(graph)
    return _read_plain(plain.decode(), graph)


def _dot_source(graph: Graph, left_out: set[int]) -> str:
    gap = 0.28 if graph.inlets else 0.5
    lines = [f'digraph {{ rankdir=LR nodesep=0.2 ranksep={gap} node [fixedsize=true label=""] edge [dir=none]']
    for i, box in enumerate(graph.boxes):
        if i not in left_out:
            lines.append(_node_statement(i, box))
    for tail, head in graph.edges:
        lines.append(_edge_statement(tail, head, graph))
    lines.append(_rank_statement("source", graph.inlets))
    lines.append(_rank_statement("sink", graph.outlets))
    lines.append("}")
    return "\n".join(lines)


def _node_statement(number: int, box: Shape) -> str:
    shape = "circle" if box.round else "box"
    width = max(box.width / _POINTS_PER_INCH, 0.02)
    height = 0.4 if box.role == "port" else box.height / _POINTS_PER_INCH
    return f"{number} [shape={shape} width={width:.3f} height={height:.3f}]"


def _edge_statement(tail: int, head: int, graph: Graph) -> str:
    attributes = "weight=1" if graph.boxes[tail].role in ("port", "weight") else "weight=2"
    if tail in graph.inlets:
        attributes += " tailport=e"
    if head in graph.outlets:
        attributes += " headport=w"
    return f"{tail} -> {head} [{attributes}]"


def _rank_statement(rank: str, ports: list[int]) -> str:
    """Put the ports in one column. Invisible edges keep their order, with the states above the inputs."""
    names = " ".join(map(str, ports))
    order = " ".join(f"{upper} -> {lower} [style=invis]" for upper, lower in itertools.pairwise(ports))
    return f"{{ rank={rank} {names} {order} }}"


def _read_plain(text: str, graph: Graph) -> Placement:
    """Graphviz's "plain" format has lines `node name x y ...` and `edge tail head n x₁ y₁ ... xₙ yₙ ...`."""
    centres = {}
    curves = {}
    for line in text.splitlines():
        kind, *words = line.split()
        if kind == "node":
            centres[int(words[0])] = _point(words[1], words[2])
        elif kind == "edge" and "invis" not in words:
            tail, head, count = map(int, words[:3])
            coordinates = words[3 : 3 + 2 * count]
            curve = list(map(_point, coordinates[::2], coordinates[1::2]))
            if tail in graph.inlets:
                curve[0] = centres[tail]
            if head in graph.outlets:
                curve[-1] = centres[head]
            curves[tail, head] = curve
    return Placement(centres, curves)


def _point(x_inches: str, y_inches: str) -> Point:
    return _POINTS_PER_INCH * complex(float(x_inches), float(y_inches))


def _by_depth(graph: Graph) -> Placement:
    """Plain columns, for a graph too large for `dot` and for a machine without it."""
    boxes = graph.boxes
    centres = {}
    x = 0.0
    for column in _columns(graph):
        width = max(boxes[i].width for i in column)
        y = 0.0
        for i in column:
            centres[i] = complex(x + width / 2, y - boxes[i].height / 2)
            y -= boxes[i].height + 20
        x += width + 40

    curves = {}
    for tail, head in graph.edges:
        start = centres[tail] + boxes[tail].width / 2
        end = centres[head] - boxes[head].width / 2
        curves[tail, head] = [start, start + 24, end - 24, end]
    return Placement(centres, curves)


def _columns(graph: Graph) -> list[list[int]]:
    """From left to right. The inlets come first, and each box stands just before its first user."""
    users = gathered(graph.edges)

    def users_first(i: int) -> tuple[bool, int]:
        box = graph.boxes[i]
        serial = -1 if box.role == "port" else box.nodes[-1].serial
        return bool(users[i]), -serial

    depths: dict[int, int] = {}  # counted from the right
    for i in sorted(range(len(graph.boxes)), key=users_first):
        depths[i] = max((depths.get(user, 0) + 1 for user in users[i]), default=0)
    inlet_depth = max(depths.values()) + 1
    for i in graph.inlets:
        depths[i] = inlet_depth

    columns = gathered((depths[i], i) for i in range(len(graph.boxes)))
    return [columns[depth] for depth in sorted(columns, reverse=True)]
