"""One picture as the page needs it: its SVG elements, and which of them stand for which nodes."""

import operator
import re

import numpy as np

from minigrad.draw.boxes.names import shown_name
from minigrad.draw.layout.shapes import Shape
from minigrad.draw.page.story import Json, Story
from minigrad.draw.picture import Picture
from minigrad.engine import Node
from minigrad.support.grouping import gathered
from minigrad.timeline.columns import Columns
from minigrad.timeline.flow import Flow
from minigrad.timeline.moves import MOVES

# A mark is one SVG group: a node, an edge or a cluster.
_MARK = re.compile(r'<g id="(\w+)" (class="(?:node|edge|cluster).*?)</g>\n', re.DOTALL)
# An x coordinate in a tag, and so not in a label's text: all of x="…" or cx="…", or the first of a pair in a path.
# The pattern looks behind only after a digit or a sign, which makes the search much quicker.
_X = re.compile(r'([-0-9](?<=[" MC].)(?:(?<=[ c]x=".)[0-9.]*|[0-9.]*+(?=,-?\d[^<>]*+>)))')
# What differs between marks of one shape, after what introduces it: a text and its x, and a line's colour and width.
_BLANK = re.compile(r'(>(?=[^<]+</text>)| x="|stroke="(?=#)|stroke-width=")([^<"]+)')


def view_of(picture: Picture, story: Story) -> Json:
    """A part is a box or a wire. "lit" has the parts to highlight for each op."""
    position = story.timeline.position
    boxes = [box for box in picture.layout.shapes if box.inside is None]
    boxes_of = gathered((node, box) for box in boxes for node in box.nodes)

    lit = {}
    for node in story.played:
        lit[position[node]] = [box.id for box in _standing_for(node, boxes_of, picture.analysis.flow)]

    parts = {}
    for box in boxes:
        numbers = {position[node] for node in box.nodes}
        parts[box.id] = {"first": min(numbers), "last": max(numbers), "shows": _described(box, picture, story)}
        if box.column is not None and box.role != "fold":
            parts[box.id]["column"] = box.column
    for wire in picture.layout.arrows:
        readers = [link.user for link in wire.links] or wire.target.nodes  # a fed-back output has no edge in the graph
        numbers = {position[node] for node in readers}
        parts[wire.id] = {"first": min(numbers), "last": max(numbers)}
        if wire.target.column is not None and wire.target.role != "fold":
            parts[wire.id]["column"] = wire.target.column
        for number in numbers & lit.keys():
            lit[number].append(wire.id)
    return {**_as_stencils(picture.svg()), "parts": parts, "lit": lit}


def _as_stencils(svg: str) -> Json:
    """Compress the SVG. Steps look alike, so marks share a template, their stencil, and store only what differs."""
    stencils: dict[tuple[str, ...], int] = {}
    marks = []
    parts = _MARK.split(svg)
    frame = "".join(parts[::3])
    for name, body in zip(parts[1::3], parts[2::3], strict=True):
        # `split` puts the text between matches at the even indices, and the matches at the odd ones.
        pieces = _X.split(body)
        xs = list(map(float, pieces[1::2]))
        left = min(xs, default=0)
        right = max(xs, default=0)
        pieces[1::2] = [str(round(x - left)) for x in xs]

        pieces = _BLANK.split("".join(pieces))
        introductions = [*pieces[1::3], ""]
        stencil = tuple(map(operator.add, pieces[::3], introductions))
        blanks = pieces[2::3]
        number = stencils.setdefault(stencil, len(stencils))
        marks.append([name, left, right, number, blanks])
    marks.reverse()  # the topmost first
    return {"frame": frame, "stencils": list(stencils), "marks": marks}


def _described(box: Shape, picture: Picture, story: Story) -> list[int]:
    """The numbers of the nodes that a click on the box describes: those that its label names."""
    flow, columns = picture.analysis.flow, picture.analysis.columns
    node = box.nodes[-1]
    states = _states_given(box, picture)
    is_in_one_step = box.column is not None and box.role != "fold"
    if box.role == "weight" and node not in flow.weights:
        weights = [source for source in _sources(box, flow) if source in flow.weights]
        nodes = [*weights, node]
    elif box.step and box.role != "fold":
        named = [other for other in box.step.named.values() if other in box.nodes]
        nodes = [*box.step.states.values(), *named]
    elif states:
        nodes = states
    elif is_in_one_step and columns and isinstance(columns.of.get(node), np.ndarray):
        return [_part_of_sequence(box, columns, story, flow)]
    else:
        nodes = [node]
    return [story.add_as_labelled(node) for node in dict.fromkeys(nodes)]


def _sources(box: Shape, flow: Flow) -> list[Node]:
    return [source for node in box.nodes for source in flow.sources(node)]


def _states_given(box: Shape, picture: Picture) -> list[Node]:
    """The initial states that a box outside the steps gives to a cell."""
    grid = picture.layout.grid
    if grid is None or box.column is not None:
        return []
    states = []
    for wire in grid.leaving.get(box, ()):
        if wire.state:
            states += [link.user.inputs[link.operand] for link in wire.links]
    return states


def _part_of_sequence(box: Shape, columns: Columns, story: Story, flow: Flow) -> int:
    """Add this step's part of a tensor that spans the sequence. If that is a copy of one node, add the node."""
    assert box.column is not None
    timeline = story.timeline
    in_step = set()
    for source in _sources(box, flow):
        if source in timeline.place and timeline.place[source].column == box.column:
            in_step.add(source)
    only_moves = all(node.op in MOVES for node in box.nodes)
    if only_moves and len(in_step) == 1:
        return story.add_as_labelled(in_step.pop())

    node = box.nodes[-1]
    value = columns.piece(timeline.values[node], node, box.column)
    grad = columns.piece(timeline.grad(node), node, box.column)
    is_unnamed_layer = box.role == "layer" and not shown_name(node, flow)
    name = f"the result of {box.caption}" if is_unnamed_layer else box.lines[0].text
    return story.add_piece(name, value, grad)


def _standing_for(node: Node, boxes_of: dict[Node, list[Shape]], flow: Flow) -> list[Shape]:
    """The boxes that show an op. If it has none, a weight is shown by its users, and a slice by what it slices."""
    timeline = flow.timeline
    if node in boxes_of:
        return boxes_of[node]

    boxes: list[Shape] = []
    if node in flow.weights:
        for user in timeline.users[node]:
            boxes += _standing_for(user, boxes_of, flow)
        return list(dict.fromkeys(boxes))

    for source, _, _ in flow.origins(node):
        boxes += boxes_of.get(source, ())
    near = [node] if node in timeline.place else timeline.users[node]
    columns = {timeline.place[other].column for other in near if other in timeline.place}
    in_those_steps = [box for box in boxes if box.column is None or box.column in columns]
    return in_those_steps or boxes
