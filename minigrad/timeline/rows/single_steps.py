"""A cell that is called once, outside its loop or with no loop at all, is a row of one step."""

from collections.abc import Container, Hashable

from minigrad.engine import Call, Node, ops, reachable
from minigrad.support.grouping import gathered
from minigrad.timeline.rounds.sites import lined_up
from minigrad.timeline.steps import Row, Step, place_of
from minigrad.timeline.wiring import Wiring, in_order


def calls_of_built_in_cells(wiring: Wiring, in_steps: Container[Node]) -> list[Row]:
    """Layers and scans of one step count too."""
    calls: dict[Hashable, list[Node]] = {}
    for node in wiring.ops:
        call = node.scope.loop or (node.call if node.scope.role == "cell" else None)
        if call is not None and not _prepares_a_weight(wiring, node):
            calls.setdefault(call, []).append(node)

    rows = []
    for nodes in calls.values():
        if any(node in in_steps for node in nodes):
            continue
        loop = nodes[-1].scope.loop
        row = Row(loop.layer, loop.reverse) if loop else Row(is_declared=False)
        step = row.add_step(0, nodes)
        by_name = {node.name: node for node in nodes}
        step.states = {name: by_name[name] for name in ("h", "c") if name in by_name}
        complete_single_step(wiring, step)
        rows.append(row)
    return rows


def _prepares_a_weight(wiring: Wiring, node: Node) -> bool:
    return node in wiring.made_of and all(variable.is_parameter for variable in wiring.made_of[node])


def complete_single_step(wiring: Wiring, step: Step) -> None:
    """With no other step to show it, an incoming state is known by its shape. A cell reads h before c."""
    inside = set(step.nodes)
    step.cell = in_order(reachable(step.states.values(), lambda node: inside.intersection(wiring.parents[node])))
    uses = []
    for user in step.nodes:
        for position, operand in enumerate(user.inputs):
            is_from_outside = type(operand) is Node and operand not in inside
            if is_from_outside and operand.role is None and user.op is not ops.index:
                uses.append((user, position, operand))
    for name, state in step.states.items():
        fitting = [(user, i, operand) for user, i, operand in uses if operand.shape == state.shape]
        fitting = [use for use in fitting if use[:2] not in step.reads and (use[2].name or name) in step.states]
        if name in step.incoming:
            fitting = [use for use in fitting if use[2] is step.incoming[name]]
        if fitting:
            step.incoming[name] = fitting[0][2]
            step.lag[name] = 1
            same = fitting if len(step.states) == 1 else fitting[:1]
            step.reads |= {(user, i): name for user, i, operand in same if operand is step.incoming[name]}


def other_calls_of_own_cells(wiring: Wiring, rows: list[Row]) -> list[Row]:
    """Further calls of a function that is a row's cell. Their ops leave the step that they may have been in."""
    models = {}
    for row in rows:
        step = next((step for step in reversed(row.steps) if step.states and step.reads), None)
        call = None if step is None or row.is_declared else _call_of_cell(step)
        if step is not None and call is not None:
            models[call] = step
    if not models:
        return []

    codes = {id(call.code) for call in models}
    in_cells = {node for row in rows for step in row.steps for node in step.cell}
    calls = gathered((call, node) for node in wiring.ops for call in _callers(node) if id(call.code) in codes)
    place = place_of(rows)
    found = []
    for call, nodes in calls.items():
        for model_call, model in models.items():
            if call.code is model_call.code and in_cells.isdisjoint(nodes):
                single = _row_like(wiring, model, calls[model_call], nodes)
                if single is not None:
                    in_cells.update(single.steps[0].nodes)
                    found.append(single)

    for row in found:
        moved = set(row.steps[0].nodes)
        for step in {place[node] for node in moved if node in place}:
            step.nodes = [node for node in step.nodes if node not in moved]
            step.reads = {use: name for use, name in step.reads.items() if use[0] not in moved}
    for row in rows:
        row.steps = [step for step in row.steps if step.nodes]
    return found


def _callers(node: Node) -> list[Call]:
    """Innermost first."""
    calls = []
    call = node.call and node.call.caller
    while call is not None:
        calls.append(call)
        call = call.caller
    return calls


def _call_of_cell(step: Step) -> Call | None:
    """The innermost call of the user's that both reads the states and makes them, if each step has one of its own."""
    ends = [*step.states.values(), *(user for user, _ in step.reads if user in step.cell)]
    other_step = step.row.steps[0] if step is not step.row.steps[0] else step.row.steps[-1]
    for call in _callers(ends[0]):
        if all(call in _callers(node) for node in ends):
            return None if call in _callers(other_step.nodes[-1]) else call
    return None


def _row_like(wiring: Wiring, model: Step, model_nodes: list[Node], nodes: list[Node]) -> Row | None:
    twins = dict(lined_up(wiring, model_nodes, nodes))
    products = [node for node in model_nodes if node.op is ops.matmul and node in model.cell]
    if not all(node in twins for node in [*model.states.values(), *products]):
        return None
    row = Row(is_declared=False)
    weights = {twins[node] for node in twins if node not in model.nodes}
    step = row.add_step(0, [node for node in nodes if node not in weights])
    step.states = {name: twins[node] for name, node in model.states.items()}
    inside = set(step.nodes)
    step.cell = in_order(reachable(step.states.values(), lambda node: inside.intersection(wiring.parents[node])))
    for (user, position), name in model.reads.items():
        if user in twins and type(twins[user].inputs[position]) is Node:
            step.reads[twins[user], position] = name
            step.incoming.setdefault(name, twins[user].inputs[position])
            step.lag[name] = 1
    return row
