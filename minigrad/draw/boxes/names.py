"""Which of the model's names a picture shows."""

from minigrad.draw.text import shortened
from minigrad.engine import Node, ops
from minigrad.timeline.columns import Columns
from minigrad.timeline.flow import Flow, Link
from minigrad.timeline.steps import Step
from minigrad.timeline.wiring import name_of


def shown_name(node: Node, flow: Flow) -> str:
    """Inputs, states and gates have their names. An intermediate result has one only from `.named`."""
    if node.op is ops.stack and not node.name and node not in flow.states:
        node = node.inputs[1]  # a sequence of states goes by the state's name
    is_intermediate = node.op is not None and node not in flow.states and not name_of(node)
    return "" if is_intermediate else shortened(flow.timeline.names.label(node))


def states_of(step: Step, flow: Flow) -> dict[str, Node]:
    """By the names that the picture shows."""
    return {shown_name(node, flow): node for node in step.states.values()}


def state_name(step: Step, key: str, flow: Flow) -> str:
    node = step.states.get(key) or step.incoming.get(key)
    label = flow.timeline.names.label(node) if node else ""
    return shortened(label or key)


def state_read_by(link: Link, columns: Columns) -> str | None:
    """The name of the state that a link brings into a step, if it brings one."""
    key = columns.state_of(link)
    if key is None:
        return None
    return state_name(columns.flow.timeline.place[link.user], key, columns.flow)


def lag_of(name: str, step: Step, flow: Flow) -> int:
    lags = {state_name(step, key, flow): lag for key, lag in step.lag.items()}
    return lags.get(name, 1)
