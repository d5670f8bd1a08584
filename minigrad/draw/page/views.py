"""One picture as the page needs it: its marks, and which of them stand for which nodes."""

import numpy as np

from minigrad.draw.boxes.names import shown_name
from minigrad.draw.layout.shapes import Shape
from minigrad.draw.page.code import Code
from minigrad.draw.page.story import Json, Story
from minigrad.draw.picture import Picture
from minigrad.draw.wording import translated
from minigrad.engine import Node
from minigrad.support.grouping import gathered
from minigrad.support.words import say
from minigrad.timeline.columns import Columns
from minigrad.timeline.flow import Flow
from minigrad.timeline.moves import MOVES


def view_of(picture: Picture, story: Story, code: Code | None) -> Json:
    """A part is a box or a wire: its first and last op, its column, and the nodes that a click on it describes.

    "lit" has the parts to highlight for each op, and "expressions" has those that made each box.
    """
    position = story.timeline.position
    boxes = [box for box in picture.layout.shapes if box.inside is None]
    boxes_of = gathered((node, box) for box in boxes for node in box.nodes)

    lit = {}
    for node in story.played:
        lit[position[node]] = [box.id for box in _standing_for(node, boxes_of, picture.analysis.flow)]

    parts: Json = {}
    for box in boxes:
        numbers = [position[node] for node in box.nodes]
        parts[box.id] = min(numbers), max(numbers), _column(box), _described(box, picture, story)
    for wire in picture.layout.arrows:
        readers = [link.user for link in wire.links] or wire.target.nodes  # a fed-back output has no edge in the graph
        read_by = {position[node] for node in readers}
        parts[wire.id] = min(read_by), max(read_by), _column(wire.target), None
        for number in read_by:
            if number in lit:
                lit[number].append(wire.id)
    view = {**picture.graph, "parts": parts, "lit": lit}
    if code:
        view["expressions"] = {box.id: code.of_box(box.nodes) for box in boxes}
    return view


def _column(box: Shape) -> int | None:
    return None if box.role == "fold" else box.column


def _described(box: Shape, picture: Picture, story: Story) -> list[int]:
    """The numbers of the nodes that a click on the box describes: those that its label names."""
    flow, columns = picture.analysis.flow, picture.analysis.columns
    node = box.nodes[-1]
    states = _states_given(box, picture)
    is_in_one_step = _column(box) is not None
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
    in_step: set[Node] = set()
    for node in box.nodes:
        in_step.update(story.sources_by_column(node)[box.column])
    only_moves = all(node.op in MOVES for node in box.nodes)
    if only_moves and len(in_step) == 1:
        return story.add_as_labelled(in_step.pop())

    node = box.nodes[-1]
    value = columns.piece(timeline.values[node], node, box.column)
    grad = columns.piece(timeline.grad(node), node, box.column)
    is_unnamed_layer = box.role == "layer" and not shown_name(node, flow)
    if not is_unnamed_layer:
        return story.add_piece(box.lines[0].text, value, grad)
    language = story.options.language
    name = say("the result of {layer}", language, layer=translated(box.caption, language))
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
