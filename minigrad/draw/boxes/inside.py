"""The boxes inside a cell, or of a graph that has no time."""

from collections.abc import Hashable

from minigrad.draw.boxes.groups import ACTIVATIONS, caption, grouped, is_weight, one_by_one, symbol, weight_name
from minigrad.draw.boxes.parts import Box, Inside, Wire, Wires
from minigrad.draw.options import check_size
from minigrad.engine import Node, ops
from minigrad.timeline.columns import Columns
from minigrad.timeline.flow import MOVES, Flow
from minigrad.timeline.steps import Step
from minigrad.timeline.wiring import in_order, is_trainable, name_of

# The gates of a recognised cell, from left to right. A gate's box has its letter as `series`.
TITLES: dict[Hashable, str] = {
    "f": "forget", "i": "input", "r": "reset", "z": "update", "g": "candidate", "o": "output",
}  # fmt: skip


def open_cell(cell: Box, arriving: list[Wire], leaving: list[Wire], columns: Columns, detail: str | None) -> Inside:
    """Also gives each wire that arrives or leaves its port."""
    flow, drawn, nodes = columns.flow, columns.drawn, in_order(cell.nodes)
    step = flow.timeline.place[cell.nodes[-1]]
    boxes = _boxes_in_cell(nodes, step, flow, drawn, detail)
    box_of = {node: box for box in boxes for node in box.nodes}
    states = {flow.states[node]: node for node in reversed(flow.carried[step].values())}  # from top to bottom
    wires = Wires()

    inlets: dict[Hashable, Box] = {name: Box("port", caption=name) for name in states}
    for wire in sorted(arriving, key=lambda wire: (wire.links[0].user.serial, wire.links[0].operand)):
        wire.inlet = inlets.setdefault(wire.state or wire, Box("port"))
        for link in wire.links:
            wires.join(wire.inlet, box_of[link.user], link)
    for node in nodes:
        for link in flow.links[node]:
            source = box_of.get(link.source)
            if source is None and link.source not in drawn and detail == "op":  # each use has its own copy
                role = "weight" if is_weight(link.source, flow, drawn) else "op"
                boxes.append(source := Box(role, nodes=[link.source]))
            if source is not None and source is not box_of[node]:
                wires.join(source, box_of[node], link)

    # Every step has the same ports, used or not, so that all steps get the same layout.
    outlets = {(node, name): Box("port", [node], name, series=cell.series) for name, node in states.items()}
    outlets[cell.nodes[-1], ""] = Box("port", nodes=cell.nodes[-1:], series=cell.series)
    for wire in leaving:
        node = wire.links[0].source
        goes_across = wire.state or (wire.target.caption == "attention" and wire.target.column != cell.column)
        side = flow.states.get(node, "") if goes_across else ""
        wire.outlet = outlets.setdefault((node, side), Box("port", nodes=[node]))
        wires.join(box_of[node], wire.outlet, *wire.links)
    for (node, _), outlet in outlets.items():
        wires.join(box_of[node], outlet)
    return Inside(boxes, list(wires.values()), list(inlets.values()), list(outlets.values()))


def _boxes_in_cell(nodes: list[Node], step: Step, flow: Flow, drawn: set[Node], detail: str | None) -> list[Box]:
    if detail == "op":
        active = [node for node in nodes if node.op in ACTIVATIONS and node.inputs[0] not in flow.states]
        return [Box("gate" if node in active else "op", [node], symbol(node)) for node in nodes]
    cell = flow.timeline.cells.get(step)
    gates = {node: part for part, node in cell.parts.items() if part in TITLES} if cell else {}
    boxes = [_box_in_cell(group, flow, drawn) for group in grouped(nodes, flow, drawn, chains=False, where=gates)]
    from_states = set(flow.carried[step].values())  # and what is made from those alone, such as tanh(c)
    for node in nodes:
        sources = [source for source in flow.sources(node) if source not in flow.weights]
        if sources and from_states.issuperset(sources):
            from_states.add(node)
    for box in boxes:
        box.series = gates.get(box.nodes[-1])
        if box.series:
            box.role = "gate"
        elif box.role == "gate" and (gates or (box.nodes[-1] in from_states and box.nodes[-1] not in flow.states)):
            box.role = "op"
    return boxes


def _box_in_cell(group: list[Node], flow: Flow, drawn: set[Node]) -> Box:
    nodes = _result_last(group)
    last = nodes[-1]
    if last in flow.calls:
        return Box("op", nodes, caption(group, flow))
    if last.op in ACTIVATIONS:
        return Box("gate", nodes, symbol(last))
    used = {node.op for node in group}.difference(MOVES)
    weights = [source for node in group for source in flow.sources(node) if is_weight(source, flow, drawn)]
    if weights and used <= {ops.matmul, ops.multiply, ops.add}:
        # A Linear's weight and bias go by its name.
        paths = [weight_name(weight).removesuffix(".weight").removesuffix(".bias") for weight in weights]
        text = ", ".join(dict.fromkeys(path.rpartition(".")[2] for path in paths))
        return Box("weight", nodes, f"+ {text}" if used <= {ops.add} else text)
    return Box("op", nodes, caption(group, flow) if len(group) > 1 and last is group[-1] else symbol(last))


def _result_last(group: list[Node]) -> list[Node]:
    """A box shows what it computes, and not the last piece sliced from that."""
    shown = [node for node in group if node.op not in MOVES or node.op is ops.concat or name_of(node)]
    result = shown[-1] if shown else group[0]
    return [node for node in group if node is not result] + [result]


def root_role(node: Node, flow: Flow) -> str:
    """Empty for a node that is no root."""
    is_loss = node is flow.timeline.roots[0] and flow.timeline.has_grads
    return "loss" if is_loss else "output" if node in flow.timeline.roots else ""


def timeless(flow: Flow, detail: str | None) -> Inside:
    if detail == "op":
        groups = one_by_one(flow.nodes, flow)
    else:
        nodes = [node for node in flow.nodes if node.role != "dropout"]
        groups = grouped(nodes, flow, set(nodes) - flow.weights, chains=detail == "cell")
    check_size(len(groups), has_time=False)
    box_of: dict[Node, Box] = {}
    for group in groups:
        first, last = group[0], group[-1]
        if first.op is None and last not in flow.timeline.roots:
            box = Box("weight" if is_trainable(first) and first in flow.weights else "input", nodes=_result_last(group))
        else:
            text = symbol(first) if detail == "op" else caption(group, flow)
            box = Box(root_role(last, flow) or ("gate" if last.op in ACTIVATIONS else "layer"), group, text)
        box_of.update(dict.fromkeys(group, box))
    wires = Wires()
    for node, target in box_of.items():
        for link in flow.links[node]:
            if box_of.get(link.source, target) is not target:
                wires.join(box_of[link.source], target, link).is_cut |= node.inputs[link.operand] in flow.behind_cut
    return Inside(list(dict.fromkeys(box_of.values())), list(wires.values()))
