"""The boxes and wires inside a cell that is drawn open."""

from collections.abc import Hashable

from minigrad.draw.boxes.captions import caption
from minigrad.draw.boxes.formulas import symbol, weight_name
from minigrad.draw.boxes.groups import ACTIVATIONS, grouped, result_last
from minigrad.draw.boxes.names import states_of
from minigrad.draw.boxes.parts import Box, Inside, Wire, Wires
from minigrad.engine import Node, ops
from minigrad.timeline.columns import Columns
from minigrad.timeline.flow import Flow
from minigrad.timeline.moves import MOVES
from minigrad.timeline.steps import Step
from minigrad.timeline.wiring import in_order

# The gates of a recognised cell, from left to right. A gate's box has its letter as `series`.
TITLES: dict[Hashable, str] = {
    "f": "forget", "i": "input", "r": "reset", "z": "update", "g": "candidate", "o": "output",
}  # fmt: skip


def open_cell(cell: Box, arriving: list[Wire], leaving: list[Wire], columns: Columns, detail: str | None) -> Inside:
    """Also gives each wire that arrives or leaves its port."""
    assert cell.step is not None
    flow = columns.flow
    nodes = in_order(cell.nodes)
    boxes = [_box_of_op(node, flow) for node in nodes] if detail == "op" else _boxes_of_gates(nodes, cell.step, columns)
    box_of = {node: box for box in boxes for node in box.nodes}
    states = dict(reversed(states_of(cell.step, flow).items()))  # from top to bottom

    wires = Wires()
    inlets = _wire_inlets(wires, arriving, states, box_of)
    for node in nodes:
        for link in flow.links[node]:
            source = box_of.get(link.source)
            if source is None and detail == "op" and link.source not in columns.drawn:
                role = "weight" if link.source in flow.weights else "op"
                source = Box(role, [link.source])  # each use has its own copy
                boxes.append(source)
            if source is not None and source is not box_of[node]:
                wires.join(source, box_of[node], link)
    outlets = _wire_outlets(wires, cell, leaving, states, box_of)
    return Inside(boxes, list(wires.values()), inlets, outlets)


def _wire_inlets(wires: Wires, arriving: list[Wire], states: dict[str, Node], box_of: dict[Node, Box]) -> list[Box]:
    """Every step has a port for each state, used or not, so that all steps get the same layout."""
    inlets: dict[Hashable, Box] = {name: Box("port", caption=name) for name in states}
    for wire in sorted(arriving, key=lambda wire: (wire.links[0].user.serial, wire.links[0].operand)):
        wire.inlet = inlets.setdefault(wire.state or wire, Box("port"))
        for link in wire.links:
            wires.join(wire.inlet, box_of[link.user], link)
    return list(inlets.values())


def _wire_outlets(
    wires: Wires, cell: Box, leaving: list[Wire], states: dict[str, Node], box_of: dict[Node, Box]
) -> list[Box]:
    """A port with a state's name is at the side, and one with no name is at the top."""
    outlets = {(node, name): Box("port", [node], name, series=cell.series) for name, node in states.items()}
    result = cell.nodes[-1]
    outlets[result, ""] = Box("port", [result], series=cell.series)
    names = {node: name for name, node in states.items()}
    for wire in leaving:
        node = wire.links[0].source
        is_later_query = wire.target.attention is not None and wire.target.column != cell.column
        name = names.get(node, "") if wire.state or is_later_query else ""
        wire.outlet = outlets.setdefault((node, name), Box("port", [node]))
        wires.join(box_of[node], wire.outlet, *wire.links)
    for (node, _), outlet in outlets.items():
        wires.join(box_of[node], outlet)
    return list(outlets.values())


def _box_of_op(node: Node, flow: Flow) -> Box:
    is_gate = node.op in ACTIVATIONS and node.inputs[0] not in flow.states
    return Box("gate" if is_gate else "op", [node], symbol(node))


def _boxes_of_gates(nodes: list[Node], step: Step, columns: Columns) -> list[Box]:
    flow = columns.flow
    cell = flow.timeline.cells.get(step)
    letters = {node: part for part, node in cell.parts.items() if part in TITLES} if cell else {}
    groups = grouped(nodes, flow, columns.drawn, chains=False, where=letters)
    boxes = [_box_of_group(group, flow) for group in groups]
    from_states = _made_from_states(nodes, step, flow)
    for box in boxes:
        result = box.nodes[-1]
        box.series = letters.get(result)
        if box.series:
            box.role = "gate"
        elif box.role == "gate" and (letters or result in from_states):
            box.role = "op"
    return boxes


def _made_from_states(nodes: list[Node], step: Step, flow: Flow) -> set[Node]:
    """The ops that read only the step's new states, such as tanh(c). They are no gates."""
    states = set(step.states.values())
    found = set(states)
    for node in nodes:
        sources = set(flow.sources(node)) - flow.weights
        if sources and sources <= found:
            found.add(node)
    return found - states


def _box_of_group(group: list[Node], flow: Flow) -> Box:
    nodes = result_last(group)
    result = nodes[-1]
    if result in flow.calls:
        return Box("op", nodes, caption(group, flow))
    if result.op in ACTIVATIONS:
        return Box("gate", nodes, symbol(result))

    used = {node.op for node in group}.difference(MOVES)
    weights = [source for node in group for source in flow.sources(node) if source in flow.weights]
    if weights and used <= {ops.matmul, ops.multiply, ops.add}:
        names = ", ".join(dict.fromkeys(map(_short_name, weights)))
        return Box("weight", nodes, f"+ {names}" if used <= {ops.add} else names)
    has_formula = len(group) > 1 and result is group[-1]
    return Box("op", nodes, caption(group, flow) if has_formula else symbol(result))


def _short_name(weight: Node) -> str:
    """A Linear's weight and bias go by the Linear's name."""
    path = weight_name(weight).removesuffix(".weight").removesuffix(".bias")
    return path.rpartition(".")[2]
