"""Which ops of a step are drawn as its cell. The others get boxes of their own."""

from collections.abc import Container, Iterable

from minigrad.draw.boxes.groups import is_dropout
from minigrad.engine import Node, reachable
from minigrad.engine.support.calls import Call
from minigrad.timeline.columns import Columns
from minigrad.timeline.moves import is_embedding
from minigrad.timeline.steps import Step


def cell_members(step: Step, columns: Columns, attention: Container[Node], is_closed: bool) -> set[Node]:
    """The ops that lead to the step's states, less attention, and less the stages that prepare the cell's input."""
    flow = columns.flow
    place = flow.timeline.place

    def leading_to(ends: Iterable[Node]) -> set[Node]:
        return reachable(ends, sources_in_step) - flow.weights

    def sources_in_step(node: Node) -> list[Node]:
        return [source for source in flow.sources(node) if place.get(source) is step and source not in attention]

    def following(starts: list[Node]) -> set[Node]:
        return reachable(starts, lambda node: flow.users(node) & members)

    states = list(step.states.values())
    members = leading_to(states)
    if states[0].scope.loop is not None:  # a layer's cell is what ran inside the layer
        members = {node for node in members if node.scope.loop is not None}

    readers = [node for node in members if any(map(columns.state_of, flow.links[node]))]
    stateless = members - following(states + readers)
    stages = [node for node in stateless if is_embedding(node) or is_dropout(node) or node.role == "input"]
    calls = {node: flow.author_calls[node] for node in members if node in flow.author_calls}
    with_weights = {call for node, call in calls.items() if not flow.weights.isdisjoint(flow.sources(node))}
    named = [node for node, call in calls.items() if call in with_weights]
    call = _call_of_cell(step, readers) if is_closed and named else None
    if call is not None:
        after_states = following(states)
        stages += [node for node in named if call not in _calls_around(node) and node not in after_states]
    return members - leading_to(stages)


def _call_of_cell(step: Step, readers: list[Node]) -> Call | None:
    """The innermost call that reads the old state and makes the new one, in this step alone."""
    state = next(iter(step.states.values()))
    reading = {call for reader in readers for call in _calls_around(reader)}
    other_step = next((other for other in step.row.steps if other is not step), None)
    shared = _calls_around(other_step.nodes[-1]) if other_step else []
    for call in _calls_around(state):
        if call in reading and call not in shared:
            return call
    return None


def _calls_around(node: Node) -> list[Call]:
    """From the innermost to the outermost."""
    calls = []
    call = node.call
    while call is not None:
        calls.append(call)
        call = call.caller
    return calls
