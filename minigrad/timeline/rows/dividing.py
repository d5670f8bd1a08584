"""Divide a loop's ops among its rows: one for each recurrence, and for each sequence that it ran on."""

from collections.abc import Hashable
from itertools import pairwise

from minigrad.engine import Node, ops, reachable
from minigrad.support.grouping import gathered
from minigrad.timeline.rows.incoming import find_incoming
from minigrad.timeline.rows.reading import goes_on
from minigrad.timeline.rows.recurrence import Recurrence, State
from minigrad.timeline.steps import Row, unused
from minigrad.timeline.wiring import Wiring, in_order

_Group = dict[str, State]  # the states of one row, by name


def rows_of(recurrence: Recurrence) -> list[Row]:
    groups = recurrence.groups or [[]]  # a declared loop has steps even if it carries nothing
    if not recurrence.run.is_declared:
        groups = _merged(recurrence, [part for group in groups for part in _by_cell(recurrence, group)])
    named = [_named(recurrence, group) for group in groups]

    owner: dict[Node, int] = {}
    by_sequence = []
    for rounds in _sequences(recurrence):
        rows = [Row(is_declared=recurrence.run.is_declared) for _ in named]
        for i in rounds:
            times = recurrence.run.times
            _add_steps(recurrence, rows, named, i, times[i] if times else i - rounds.start, owner)
        by_sequence.append(rows)

    found = []
    for same_recurrence in zip(*by_sequence, strict=True):
        rows = [row for row in same_recurrence if row.steps]
        find_incoming(recurrence.wiring, recurrence.site, rows)
        for row in rows:
            _note_layer_and_direction(recurrence, row)
        found += rows
    return found


def _states_in(recurrence: Recurrence, states: list[State], i: int) -> list[Node | None]:
    """Each state's last value in a round."""
    latest = {recurrence.site[node]: node for node in recurrence.rounds[i]}
    found: list[Node | None] = []
    for state in states:
        nodes = in_order(latest[site] for site in state if site in latest)
        found.append(nodes[-1] if nodes else None)
    return found


def _example(recurrence: Recurrence, state: State) -> Node:
    """One of a state's values: the last that is handed on, since a first round may lack ops."""
    return next(carry.source for carry in reversed(recurrence.carries) if recurrence.site[carry.source] in state)


def _in_same_round(recurrence: Recurrence, nodes: list[Node]) -> set[Node]:
    """The nodes, and the ops of their own rounds that lead to them."""

    def parents(node: Node) -> list[Node]:
        now = recurrence.round_of[node]
        return [parent for parent in recurrence.wiring.parents[node] if recurrence.round_of.get(parent) == now]

    return reachable(nodes, parents)


def _by_cell(recurrence: Recurrence, states: list[State]) -> list[list[State]]:
    """Feedback, as through attention, puts all layers on one cycle. Each built-in cell or layer is still a row."""

    def latest_cell(state: State) -> Hashable:
        behind = in_order(_in_same_round(recurrence, [_example(recurrence, state)]))
        in_cells = [node for node in behind if node.scope.role == "cell" or node.scope.loop is not None]
        products = [node for node in in_cells if node.op is ops.matmul]
        return recurrence.site[products[-1]] if products else None

    by_cell = gathered((latest_cell(state), state) for state in states)
    others = by_cell.pop(None, [])
    groups = list(by_cell.values()) or [[]]
    groups[0] += others
    return groups


def _merged(recurrence: Recurrence, groups: list[list[State]]) -> list[list[State]]:
    """In the order in which a round makes them. States with no weight of their own join the row that feeds them."""
    wiring = recurrence.wiring
    fullest = max(recurrence.rounds, key=len)
    order = {recurrence.site[node]: i for i, node in enumerate(fullest)}
    merged: list[list[State]] = []
    owner: dict[int, int] = {}  # by site
    for group in sorted(groups, key=lambda group: max(order.get(site, 0) for state in group for site in state)):
        behind = _in_same_round(recurrence, [_example(recurrence, state) for state in group])
        own = [node for node in behind if recurrence.site[node] not in owner]
        sources = [source for node in own for parent in wiring.parents[node] for source in wiring.sources(parent)]
        feeding = [owner[recurrence.site[node]] for node in sources if recurrence.site.get(node) in owner]
        fed_by_state = any(recurrence.site.get(node) in state for node in sources for row in merged for state in row)
        if fed_by_state and not any(node.op is ops.matmul for node in own):
            number = max(feeding)
            merged[number] += group
        else:
            number = len(merged)
            merged.append(list(group))
        owner |= {recurrence.site[node]: number for node in own}
    return merged


def _named(recurrence: Recurrence, states: list[State]) -> _Group:
    """By `.named` if that was used. Otherwise a single state is h, and several are numbered as a step reads them."""
    names = [_usual_name(recurrence, state) for state in states]
    is_h_taken = any(node.name == "h" for node in recurrence.rounds[0])
    if names == [None] and not is_h_taken:
        return {"h": states[0]}
    group: _Group = {}
    for position, (name, state) in enumerate(zip(names, states, strict=True)):
        group[unused(name or f"state{position}", group)] = state
    return group


def _usual_name(recurrence: Recurrence, state: State) -> str | None:
    """A name that only some steps use, such as h2 or "last", is not the name of the state."""
    example = _example(recurrence, state)
    site = recurrence.site[example]
    names = [node.name for nodes in recurrence.rounds for node in nodes if recurrence.site[node] == site]
    is_usual = names.count(example.name) > len(names) / 2
    return example.name if is_usual else None


def _sequences(recurrence: Recurrence) -> list[range]:
    """Where nothing is carried, either the state was reset, or an outer loop went on to its next sequence."""
    count = len(recurrence.rounds)
    if not recurrence.run.may_hide_turns:
        return [range(count)]
    reach = list(range(count))  # the last round that reads each round
    wiring = recurrence.wiring
    for now, nodes in enumerate(recurrence.rounds):
        operands = [parent for node in nodes if not wiring.only_moves(node) for parent in wiring.parents[node]]
        for operand in operands:
            for source in wiring.sources(wiring.fed_by.get(operand, operand)):
                if source in recurrence.round_of and source not in recurrence.totals:
                    reach[recurrence.round_of[source]] = now

    starts = [0]
    furthest = 0
    for i in range(count):
        if furthest < i and not goes_on(recurrence.wiring, recurrence.rounds, i):
            starts.append(i)
        furthest = max(furthest, reach[i])
    return [range(start, stop) for start, stop in pairwise([*starts, count])]


def _add_steps(
    recurrence: Recurrence, rows: list[Row], groups: list[_Group], i: int, t: int, owner: dict[Node, int]
) -> None:
    """Give each row its part of round i. `owner` has the number of each op's row, and gains this round's ops."""
    wiring = recurrence.wiring
    nodes = recurrence.rounds[i]
    states = []
    for number, group in enumerate(groups):
        made = zip(group, _states_in(recurrence, list(group.values()), i), strict=True)
        by_name = {name: node or _named_so(nodes, name) for name, node in made}
        states.append({name: node for name, node in by_name.items() if node is not None})
        owner |= dict.fromkeys(states[-1].values(), number)

    # An op belongs to the first row whose state it leads to,
    free = {node for node in nodes if node not in owner}
    cells = []
    for number, own_states in enumerate(states):
        cell = reachable(own_states.values(), lambda node: free.intersection(_read_by(wiring, node)))
        free.difference_update(cell)
        owner |= dict.fromkeys(cell, number)
        cells.append(cell)
    # or else to the highest row that it comes from, or else to the first that uses it.
    for node in in_order(free):
        sources = [source for parent in wiring.parents[node] for source in wiring.sources(parent)]
        numbers = [owner[source] for source in sources if source in owner]
        if numbers:
            owner[node] = max(numbers)
    for node in reversed(nodes):
        if node not in owner:
            owner[node] = min((owner[user] for user in wiring.users[node] if user in owner), default=0)

    for number, own_nodes in sorted(gathered((owner[node], node) for node in nodes).items()):
        step = rows[number].add_step(t, own_nodes)
        step.states = states[number]
        step.cell = in_order(cells[number])


def _read_by(wiring: Wiring, node: Node) -> list[Node]:
    """Its parents and, past any buffer, what those hold. Of a stack of states, only the one that it selects."""
    if wiring.only_moves(node) and len(wiring.parents[node]) == 1:
        parent = wiring.parents[node][0]
        is_selection = wiring.sources(parent) != wiring.sources(node)
        return list(wiring.sources(node)) if is_selection else [parent]
    return wiring.parents[node]


def _named_so(nodes: list[Node], name: str) -> Node | None:
    """With `lengths`, a layer's last c is masked only if something reads it. Otherwise the cell's own c stands in."""
    in_scan = [node for node in nodes if node.name == name and node.scope.loop is not None]
    return in_scan[-1] if in_scan and len({node.scope.loop for node in in_scan}) == 1 else None


def _note_layer_and_direction(recurrence: Recurrence, row: Row) -> None:
    run = recurrence.run
    loops = [node.scope.loop for node in row.steps[0].states.values() if node.scope.loop is not None]
    loop = run.loop or (loops[0] if loops and run.kind != "marked" else None)
    if loop is not None:
        row.layer = loop.layer
        row.is_declared = True
    row.reverse = row.steps[0].t > row.steps[-1].t or (run.loop is not None and run.loop.reverse)
    row.steps.sort(key=lambda step: step.t)
