"""The boxes and wires of a graph that has no time."""

import math

from minigrad.draw.boxes.captions import caption, root_role
from minigrad.draw.boxes.formulas import symbol
from minigrad.draw.boxes.groups import ACTIVATIONS, grouped, one_by_one, result_last
from minigrad.draw.boxes.parts import Box, Inside, Wires
from minigrad.draw.options import Options, check_size
from minigrad.engine import Node
from minigrad.timeline.flow import Flow

_BOXES_IN_AN_OUTLINE = 8


def timeless(flow: Flow, options: Options) -> Inside:
    detail = options.detail
    if options.is_outline:
        groups = _runs([node for node in flow.nodes if node.op is not None and node not in flow.weights])
    elif detail == "op":
        groups = one_by_one(flow.nodes, flow)
    else:
        nodes = [node for node in flow.nodes if node.role != "dropout"]
        groups = grouped(nodes, flow, data=set(nodes) - flow.weights, chains=detail == "cell")
    check_size(len(groups), has_time=False)

    boxes = [_box(group, flow, options) for group in groups]
    box_of = {node: box for box, group in zip(boxes, groups, strict=True) for node in group}
    wires = Wires()
    for node, target in box_of.items():
        for link in flow.links[node]:
            source = box_of.get(link.source)
            if source is not None and source is not target:
                wire = wires.join(source, target, link)
                wire.is_cut |= node.inputs[link.operand] in flow.behind_cut
    return Inside(boxes, list(wires.values()))


def _runs(nodes: list[Node]) -> list[list[Node]]:
    """The ops in the order in which they ran, cut into a few equal parts."""
    length = math.ceil(len(nodes) / _BOXES_IN_AN_OUTLINE)
    return [nodes[start : start + length] for start in range(0, len(nodes), length)]


def _box(group: list[Node], flow: Flow, options: Options) -> Box:
    first, last = group[0], group[-1]
    if options.is_outline:
        return Box(root_role(last, flow) or "layer", group, f"{len(group)} ops")
    if first.op is None and last not in flow.timeline.roots:
        role = "weight" if first in flow.weights else "input"
        return Box(role, result_last(group))
    role = root_role(last, flow) or ("gate" if last.op in ACTIVATIONS else "layer")
    text = symbol(first) if options.detail == "op" else caption(group, flow)
    return Box(role, group, text)
