"""Which ops share a box."""

from collections.abc import Hashable, Iterable, Mapping
from dataclasses import dataclass
from typing import Literal, NamedTuple

from minigrad.engine import Node, ops
from minigrad.timeline.flow import Flow
from minigrad.timeline.moves import MOVES, REDUCTIONS, is_embedding
from minigrad.timeline.wiring import in_order, name_of

ACTIVATIONS = (ops.tanh, ops.sigmoid, ops.relu)

# A "sum" of weighted terms takes more terms, a "chain" of plain ops takes the next op, and "closed" takes neither.
_Kind = Literal["sum", "chain", "closed"]


@dataclass(eq=False)
class _Group:
    nodes: list[Node]
    kind: _Kind


class _Choice(NamedTuple):
    joined: list[Node]  # the operands whose groups an op joins
    kind: _Kind  # of the group that results


def grouped(
    nodes: Iterable[Node], flow: Flow, data: set[Node], chains: bool, where: Mapping[Node, Hashable] = {}
) -> list[list[Node]]:
    """A weighted sum is one box, and so is a library call. With `chains`, so are plain ops that follow one another.

    Operands that are not `data`, such as weights, are ignored. Ops that differ in `where` never share a box.
    """
    group_of: dict[Node, _Group] = {}
    for node in nodes:
        kinds = {}
        for source in flow.sources(node):
            if source in group_of and where.get(source) == where.get(node):
                kinds[source] = group_of[source].kind
        choice = _choose(node, kinds, flow, data, chains)

        joined = dict.fromkeys(group_of[source] for source in choice.joined)
        group = max(joined, key=lambda group: len(group.nodes), default=_Group([], choice.kind))
        group.kind = choice.kind
        newcomers = [member for other in joined if other is not group for member in other.nodes]
        for member in [*newcomers, node]:
            group.nodes.append(member)
            group_of[member] = group
    return [in_order(group.nodes) for group in dict.fromkeys(group_of.values())]


def _choose(node: Node, kinds: dict[Node, _Kind], flow: Flow, data: set[Node], chains: bool) -> _Choice:
    """`kinds` has the operands whose groups the op may join."""
    call = flow.calls.get(node)
    if call is not None:
        return _Choice([source for source in kinds if flow.calls.get(source) is call], "closed")

    operands = dict.fromkeys(flow.sources(node))
    sources = [source for source in operands if source in data or node in flow.weights]
    near = [source for source in sources if source in kinds]
    in_same_layer = [source for source in near if source.op and source.scope is node.scope]
    if node.scope.kind in ("Linear", "Embedding") and in_same_layer:
        return _Choice(in_same_layer, kinds[in_same_layer[0]])

    is_product = node.op in (ops.matmul, ops.multiply)
    if is_product and not flow.weights.isdisjoint(operands):
        return _Choice([], "sum")

    private_sums = [source for source in near if kinds[source] == "sum" and _is_private(source, flow)]
    reads_only_sums = bool(sources) and private_sums == sources
    has_one_source = len(sources) == 1 and near == sources
    if node.op is ops.add and reads_only_sums:
        return _Choice(near, "sum")
    if node.op in ACTIVATIONS and reads_only_sums and chains and in_same_layer:
        return _Choice(near, "closed")

    adds_a_bias = node.op is ops.add and has_one_source and near[0].op is ops.add
    if adds_a_bias and not chains and _is_private(near[0], flow):
        return _Choice(near, "chain")

    stands_alone = node.op in (None, ops.concat, ops.stack) or is_embedding(node) or is_dropout(node)
    if stands_alone:
        return _Choice([], "closed")
    if node.op in MOVES and has_one_source:
        return _Choice(near, "chain" if kinds[near[0]] == "chain" else "closed")
    if not chains:
        return _Choice([], "chain")
    in_chains = [source for source in near if kinds[source] == "chain" and _is_private(source, flow)]
    return _Choice([source for source in in_chains if _in_one_module(source, node)], "chain")


def _in_one_module(first: Node, second: Node) -> bool:
    return first.scope.module == second.scope.module and first.scope.kind == second.scope.kind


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


def result_last(group: list[Node]) -> list[Node]:
    """A box shows what it computes, and not the last piece sliced from that."""
    results = [node for node in group if node.op not in MOVES or node.op is ops.concat or name_of(node)]
    result = results[-1] if results else group[0]
    others = [node for node in group if node is not result]
    return [*others, result]


def is_dropout(node: Node) -> bool:
    return node.op is ops.multiply and any(parent.role == "dropout" for parent in node.parents)
