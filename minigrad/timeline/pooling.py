"""Pooling over time: the maximum, mean or sum of the steps, however it is spelled."""

import numpy as np

from minigrad.engine import Node, ops, reachable
from minigrad.timeline.attention import attentions
from minigrad.timeline.columns import Columns
from minigrad.timeline.masks import masking
from minigrad.timeline.moves import is_selection
from minigrad.timeline.wiring import in_order, size

_NAMES = {ops.sum_: "sum", ops.add: "sum", ops.amax: "max", ops.maximum: "max", ops.minimum: "min"}
_OF_TWO = (ops.add, ops.maximum, ops.minimum)  # a loop applies these once for each step


def poolings(columns: Columns) -> list[tuple[str, list[Node]]]:
    """For each pooling, its name and its ops, which are in no column. The last of them gives its result."""
    flow = columns.flow
    taken = {node for _, nodes in attentions(columns) for node in nodes}
    found = []
    for node in reversed(flow.nodes):
        name = _name(node, columns)
        if not name or node in taken or not _is_after_the_steps(node, columns):
            continue
        nodes = _ops_with(node, columns)
        taken.update(nodes)
        count = _steps_read(nodes, columns)
        if count < 2 or _keeps_time_axis(node, columns) or _only_adds_up_a_loss(node, columns):
            continue
        users = list(flow.users(node))
        if name == "sum" and len(users) == 1 and _divides_by_count(users[0], count, columns):
            name = "mean"
            nodes.update(users)
        found.append((name, in_order(nodes)))
    return found[::-1]


def _name(node: Node, columns: Columns) -> str | None:
    if node.op is None or not (node.op in _NAMES or is_selection(node)):
        return None
    call = columns.flow.calls.get(node)
    if call is None:
        return _NAMES.get(node.op)
    return {"amin": "min"}.get(call.name, call.name)


def _is_after_the_steps(node: Node, columns: Columns) -> bool:
    return node in columns.later and node not in columns.of


def _ops_with(core: Node, columns: Columns) -> set[Node]:
    """The op, with its mask, the rest of its call, and the same op for the earlier steps."""
    flow = columns.flow
    call = flow.calls.get(core)

    def parts(node: Node) -> list[Node]:
        found = [x for x in [*flow.sources(node), *flow.users(node)] if call and flow.calls.get(x) is call]
        for source in flow.sources(node):
            is_part = source.op is core.op if core.op in _OF_TWO else masking(flow.timeline, source)
            if is_part and flow.users(source) == {node}:
                found.append(source)
        return [x for x in found if _is_after_the_steps(x, columns)]

    return reachable([core], parts)


def _steps_read(nodes: set[Node], columns: Columns) -> int:
    """Zero if the ops only join a few states, such as the first and the last, or the ends of two directions."""
    flow = columns.flow
    links = [link for node in nodes for link in flow.links[node] if link.source in columns.later]
    read = set()
    for link in links:
        read |= columns.leaving(link.source, link.positions)
    are_neighbours = bool(read) and max(read) - min(read) < len(read)
    return len(read) if are_neighbours else 0


def _keeps_time_axis(node: Node, columns: Columns) -> bool:
    """An op of two operands pools only if each is one step, or what was pooled so far."""
    return node.op in _OF_TWO and any(len(columns.columns_read(node, operand)) > 1 for operand in (0, 1))


def _only_adds_up_a_loss(node: Node, columns: Columns) -> bool:
    """One number, to which no layer is applied."""
    if size(node) > 1:
        return False
    return not any(later.op is ops.matmul for later in reachable([node], columns.flow.users))


def _divides_by_count(node: Node, count: int, columns: Columns) -> bool:
    """Whether an op divides by the number of steps, or by each sequence's length."""
    flow = columns.flow
    if node.op is not ops.divide:
        return False
    divisors = [link.source for link in flow.links[node] if link.operand == 1]
    if any(divisor in columns.later or divisor in flow.weights for divisor in divisors):
        return False
    lengths = np.asarray(flow.timeline.operands(node)[1], float)
    if lengths.ndim == 0:
        return bool(lengths == count)
    are_whole = np.allclose(lengths, lengths.round(), atol=1e-3)  # many programs add a small ε
    return bool(are_whole and (lengths.round() <= count).all())
