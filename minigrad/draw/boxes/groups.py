"""Which ops share a box, and what the box is called."""

import re
from collections.abc import Hashable, Iterable, Mapping
from dataclasses import dataclass

import numpy as np

from minigrad.draw.text import number, shortened
from minigrad.engine import Node, ops
from minigrad.timeline.flow import MOVES, REDUCTIONS, Flow, is_embedding
from minigrad.timeline.wiring import PRODUCTS, SUMS, in_order, is_trainable, name_of, size

ACTIVATIONS = (ops.tanh, ops.sigmoid, ops.relu)

_MIRRORED = {ops.less: ">", ops.less_equal: "≥", ops.equal: "="}
_LOOSEST_FIRST = [tuple(_MIRRORED), SUMS, PRODUCTS, (ops.power,)]
_PRECEDENCE = {op: level for level, operators in enumerate(_LOOSEST_FIRST) for op in operators}
_LONGEST_FORMULA = 24
_UNNAMED = "□"  # in a formula, what the arrow brings
_WITHOUT_UNNAMED = {"^□·": "× ", "^□ ": "", "Σ □(?= /|$)": "sum", r"\(□\)|□": "( )"}


@dataclass(eq=False)
class _Group:
    nodes: list[Node]
    kind: str  # a "sum" of weighted terms, a "chain" of plain ops, or "closed"


def grouped(
    nodes: Iterable[Node], flow: Flow, data: set[Node], chains: bool, where: Mapping[Node, Hashable] = {}
) -> list[list[Node]]:
    """A weighted sum is one box, and so is a library call. With `chains`, so are plain ops that follow one another.

    Operands that are not `data`, such as weights, are ignored. Ops that differ in `where` never share a box.
    """
    groups: dict[Node, _Group] = {}
    for node in nodes:
        kinds = {x: groups[x].kind for x in flow.sources(node) if x in groups and where.get(x) == where.get(node)}
        joined, kind = _joins(node, kinds, flow, data, chains)
        merged = sorted(dict.fromkeys(groups[source] for source in joined), key=lambda group: -len(group.nodes))
        group = merged[0] if merged else _Group([], kind)
        for member in [*(member for other in merged[1:] for member in other.nodes), node]:
            group.nodes.append(member)
            groups[member] = group
        group.kind = kind
    return [in_order(group.nodes) for group in dict.fromkeys(groups.values())]


def _joins(node: Node, kinds: dict[Node, str], flow: Flow, data: set[Node], chains: bool) -> tuple[list[Node], str]:
    """The operands whose groups a node joins, and the kind that results. `kinds` are those of the groups at hand."""
    operands = dict.fromkeys(flow.sources(node))
    sources = [source for source in operands if source in data or node in flow.weights]
    near = [source for source in sources if source in kinds]
    same_call = [source for source in near if source.scope is node.scope and source.op]
    are_sums = bool(near) and near == sources and all(kinds[s] == "sum" and _is_private(s, flow) for s in near)

    if call := flow.calls.get(node):
        return [x for x in kinds if flow.calls.get(x) is call], "closed"
    if node.scope.kind in ("Linear", "Embedding") and same_call:
        return same_call, kinds[same_call[0]]
    if node.op in (ops.matmul, ops.multiply) and any(is_weight(x, flow, data) for x in operands):
        return [], "sum"
    if node.op is ops.add and are_sums:
        return near, "sum"
    if node.op is ops.add and not chains and len(near) == 1 == len(sources) and near[0].op is ops.add:  # a bias
        return near * _is_private(near[0], flow), "chain"
    if node.op in ACTIVATIONS and are_sums and chains and same_call:
        return near, "closed"
    if node.op in (None, ops.concat, ops.stack) or is_embedding(node) or is_dropout(node):
        return [], "closed"
    if node.op in MOVES and len(near) == 1 == len(sources):
        return near, "chain" if kinds[near[0]] == "chain" else "closed"
    in_module = [s for s in near if (s.scope.module, s.scope.kind) == (node.scope.module, node.scope.kind)]
    return [s for s in in_module if chains and kinds[s] == "chain" and _is_private(s, flow)], "chain"


def _is_private(node: Node, flow: Flow) -> bool:
    """An unnamed intermediate result with one user, which need not be shown."""
    return not name_of(node) and node not in flow.states and len(flow.users(node)) == 1


def one_by_one(nodes: Iterable[Node], flow: Flow) -> list[list[Node]]:
    """A box for each op, except that a reduction shares one with the reshape that drops its axes."""
    groups: dict[Node, list[Node]] = {}
    for node in nodes:
        source = node.inputs[0] if node.op is ops.reshape else None
        if source in groups and source.op in REDUCTIONS and len(flow.uses[source]) == 1:
            groups[source].append(node)
        else:
            groups[node] = [node]
    return list(groups.values())


def is_dropout(node: Node) -> bool:
    return node.op is ops.multiply and any(parent.role == "dropout" for parent in node.parents)


def is_weight(node: Node, flow: Flow, data: set[Node]) -> bool:
    return node in flow.weights or (is_trainable(node) and node not in data)


def weight_name(node: Node) -> str:
    """Such as "W", or "gate.weight" for a module's `weight.T`."""
    while not name_of(node) and node.op in MOVES and len(node.parents) == 1:
        node = node.parents[0]
    path = (name_of(node) or ("W" if len(node.shape) > 1 else "w")).split(".")
    return shortened(".".join(path[-1:] if path[-3:-2] == ["cells"] else path[-2:]))


def caption(nodes: list[Node], flow: Flow) -> str:
    """A layer's usual name where the ops make one, and otherwise their formula."""
    used, last = {node.op for node in nodes}, nodes[-1]
    computing = [node for node in nodes if node.op not in MOVES] or nodes
    only_reduces = used <= {ops.sum_, ops.divide, *MOVES} and last not in flow.timeline.roots
    if (call := flow.calls.get(computing[-1])) and not only_reduces:
        return call.name
    if any(map(is_embedding, nodes)):
        return "embedding"
    if any(map(is_dropout, nodes)):
        return "dropout"
    if [node.op for node in computing] == [ops.sum_, ops.divide] and _is_mean(computing[0], computing[1], flow):
        return "mean"
    if used - set(MOVES) == {ops.add} and len(nodes) > 1:
        return "sum"
    has_weight = any(source in flow.timeline.made_of for node in nodes for source in flow.sources(node))
    if has_weight and ops.matmul in used and used <= {ops.matmul, ops.add, *ACTIVATIONS, *MOVES}:
        return "linear" + (f", {last.op.symbol}" if last.op and last.op in ACTIVATIONS else "")
    if len(computing) == 1 and last.op not in _PRECEDENCE:
        return symbol(computing[0])
    text = _formula(last, set(nodes), flow, 0) if len(nodes) < 12 else ""
    # Two different operands must not look alike, as in (h − h)².
    if 0 < len(text) <= _LONGEST_FORMULA and not re.search(r"□.*□|ŷ.*ŷ|\b(\w+) [−+/] \1\b", text):
        for pattern, words in _WITHOUT_UNNAMED.items():
            text = re.sub(pattern, words, text)
        return text
    names = list(dict.fromkeys(map(symbol, computing)))
    return ", ".join(names) if len(names) <= 4 else f"{len(nodes)} ops"


def _is_mean(total: Node, quotient: Node, flow: Flow) -> bool:
    return np.array_equal(flow.timeline.operands(quotient)[1] * size(total), size(total.inputs[0]))


def symbol(node: Node) -> str:
    """An op's sign, with the plain number that it takes, as in "1 −"."""
    if node.op is None:
        return ""
    if node.op is ops.index:
        parts = [item for item in node.inputs[1] if item not in (..., None, slice(None))]
        if len(parts) == 1 and isinstance(cut := parts[0], slice) and cut.step is None:
            return f"[{cut.start or 0}:{'' if cut.stop is None else cut.stop}]"
    if node.op not in _PRECEDENCE:
        return shortened(node.op.symbol)
    left, right = (None if type(x) is Node else _constant(x) for x in node.inputs)
    if node.op in _MIRRORED and not right:  # `v > 0` is recorded as `0 < v`
        return f"{_MIRRORED[node.op]} {left}" if left else "compare"
    if node.op is ops.power and right == "2":
        return "( )²"
    sign = "×" if node.op is ops.multiply and (left or right or size(node) == 1) else node.op.symbol
    return " ".join(filter(None, [left, sign, right]))


def _constant(value: object) -> str:
    array = np.asarray(value)
    return number(array.item()) if array.size == 1 else "array"


def _formula(node: Node, inside: set[Node], flow: Flow, context: int) -> str:
    if type(node) is not Node:
        return _constant(node)
    if node not in inside or node.op is None:
        source = next((source for source, _, _ in flow.origins(node)), node)
        if source in inside and source is not node:
            return _formula(source, inside, flow, context)
        if source in flow.weights and size(source) == 1 and source.op and not name_of(source):
            return "penalty"
        return weight_name(source) if source in flow.weights else flow.name(source) or _stand_in(source, flow)
    if node.op in MOVES and node.op not in (ops.concat, ops.stack):
        return _formula(node.inputs[0], inside, flow, context)
    if node.op not in _PRECEDENCE:
        prefix = {ops.negate: "−", ops.sum_: "Σ "}.get(node.op)
        shown = node.inputs if node.op.elementwise else node.parents
        operands = ", ".join(_formula(item, inside, flow, 2 if prefix else 0) for item in shown)
        if prefix:
            return f"({prefix}{operands})" if context > 2 else prefix + operands
        return f"{node.op.symbol}({operands})"
    level = _PRECEDENCE[node.op]
    left = _formula(node.inputs[0], inside, flow, level + (node.op is ops.power))
    right = _formula(node.inputs[1], inside, flow, level + (node.op is not ops.add))
    sign = {ops.multiply: "·", ops.power: "^", ops.divide: " / "}.get(node.op, f" {node.op.symbol} ")
    text = left + "²" if (sign, right) == ("^", "2") else left + sign + right
    return f"({text})" if level < context else text


def _stand_in(node: Node, flow: Flow) -> str:
    """For an operand with no name. Only the two sides of an error are ŷ and y."""
    users = flow.users(node)
    if node.op is not None:
        targets = [x for user in users if user.op is ops.subtract for x in flow.sources(user) if x.op is None]
        return "ŷ" if targets and node not in flow.calls and flow.weights.isdisjoint(targets) else _UNNAMED
    if all(user.op is ops.subtract and any(x.op for x in user.parents) for user in users):
        return "y"
    is_mask = all(user.op is ops.multiply for user in users) and np.isin(flow.timeline.values[node], (0, 1)).all()
    return _constant(node.value) if size(node) == 1 else "mask" if is_mask else _UNNAMED
