"""What a box of several ops is called."""

import numpy as np

from minigrad.draw.boxes.formulas import PRECEDENCE, formula, symbol
from minigrad.draw.boxes.groups import ACTIVATIONS, is_dropout
from minigrad.draw.text import shortened
from minigrad.engine import Node, ops
from minigrad.timeline.flow import Flow
from minigrad.timeline.moves import MOVES, is_embedding, is_selection
from minigrad.timeline.wiring import size

_MOST_SIGNS = 4


def caption(nodes: list[Node], flow: Flow) -> str:
    """A layer's usual name where the ops make one, or else their formula, their signs, or the author's variable."""
    computing = [node for node in nodes if node.op not in MOVES or is_selection(node)] or nodes
    name = _usual_name(nodes, computing, flow)
    if name:
        return name
    if len(computing) == 1 and nodes[-1].op not in PRECEDENCE:
        return symbol(computing[0])
    text = formula(nodes, flow)
    if text:
        return text
    signs = dict.fromkeys(map(symbol, computing))
    if len(signs) <= _MOST_SIGNS:
        return ", ".join(signs)
    return _variable_and_rest(nodes, flow) or f"{len(nodes)} ops"


def _variable_and_rest(nodes: list[Node], flow: Flow) -> str:
    """The last of the author's variables that held one of the ops, and the signs of the ops after it."""
    rest: list[str] = []
    for node in reversed(nodes[-_MOST_SIGNS:]):
        variable = flow.timeline.names.variable(node)
        if variable:
            return ", ".join([shortened(variable), *rest])
        if node.op not in MOVES:
            rest.insert(0, symbol(node))
    return ""


def _usual_name(nodes: list[Node], computing: list[Node], flow: Flow) -> str:
    last = nodes[-1]
    used = {node.op for node in nodes}.difference(MOVES)
    call = flow.calls.get(computing[-1])
    only_reduces = used <= {ops.sum_, ops.divide} and not is_selection(computing[-1])
    ends_a_call_by_reducing = only_reduces and last not in flow.timeline.roots
    if call is not None and not ends_a_call_by_reducing:
        return call.name
    if any(map(is_embedding, nodes)):
        return "embedding"
    if any(map(is_dropout, nodes)):
        return "dropout"
    if _is_mean(computing, flow):
        return "mean"
    if used == {ops.add} and len(nodes) > 1:
        return "sum"

    has_weight = any(source in flow.timeline.made_of for node in nodes for source in flow.sources(node))
    is_linear = has_weight and ops.matmul in used and used <= {ops.matmul, ops.add, *ACTIVATIONS}
    if not is_linear:
        return ""
    return f"linear, {symbol(last)}" if last.op in ACTIVATIONS else "linear"


def _is_mean(nodes: list[Node], flow: Flow) -> bool:
    if [node.op for node in nodes] != [ops.sum_, ops.divide]:
        return False
    total, quotient = nodes
    _, divisor = flow.timeline.operands(quotient)
    return np.array_equal(divisor * size(total), size(total.inputs[0]))


def root_role(node: Node, flow: Flow) -> str:
    """Empty for a node that is no root."""
    timeline = flow.timeline
    if node is timeline.roots[0] and timeline.has_grads:
        return "loss"
    return "output" if node in timeline.roots else ""
