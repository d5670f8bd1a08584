"""What we ask of a graph and its nodes: who uses a node, where it ran or was cut, and which nodes are weights."""

import math
from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable, Sequence
from typing import Any, TypeVar

import numpy as np

from minigrad.engine import Node, TensorInfo, ops, reachable
from minigrad.timeline.replay import Replay

K = TypeVar("K")
V = TypeVar("V")

PRODUCTS = (ops.matmul, ops.multiply, ops.divide)
SUMS = (ops.add, ops.subtract)
# A weight is joined or transposed in a few ops. Anything deeper is the model's own computation.
_WEIGHT_DEPTH = 6


class Wiring:
    def __init__(self, replay: Replay) -> None:
        self.nodes, self.roots, self.values = replay.nodes, replay.roots, replay.values
        self.variables = replay.variables
        self.parents = {node: node.parents for node in self.nodes}
        self.users = gathered((parent, node) for node in self.nodes for parent in self.parents[node])

        # Each input that `detach()` made, and the node that it was cut from, if that is in the graph.
        sources = {node: node.info.cut_from for node in self.nodes if node.op is None and node.info}
        cuts = {node: replay.copies.get(serial) for node, serial in sources.items() if serial is not None}
        self.cuts = {node: source if source in self.parents else None for node, source in cuts.items()}

        self.made_of: dict[Node, tuple[TensorInfo, ...]] = {}  # trainable inputs, and what is made from them alone
        self.identity: dict[Node, int] = {}  # equal for nodes that compute the same, as `w.T` does at every step
        self._depths: dict[Node, int] = {}
        identities: dict[Hashable, int] = {}
        for node in self.nodes:
            self._note_weight(node)
            self.identity[node] = identities.setdefault(self._expression(node), len(identities))
        self.copies = Counter(self.identity.values())  # how many nodes have each identity
        self.reads = Counter(self.identity[x] for parents in self.parents.values() for x in parents)
        self.position = {node: i for i, node in enumerate(self.nodes)}

    def feeders(self, node: Node) -> list[Node]:
        """Where a node's value comes from, even across a cut."""
        source = self.cuts.get(node)
        return self.parents[node] if source is None else [source]

    def between(self, first: Node, last: Node) -> list[Node]:
        """The nodes from one to the other, in the order of recording."""
        return self.nodes[self.position[first] : self.position[last] + 1]

    def weight_of(self, node: Node) -> int | None:
        """The identity of the weight that an op applies, if it has one."""
        shared = [self.identity[x] for x in self.parents[node] if x in self.made_of and not picks_one(x)]
        return max(shared, key=self.reads.__getitem__, default=None)

    def derived(self, nodes: Sequence[Node]) -> set[Node]:
        """Those of the nodes, given in the order of recording, that depend on the first."""
        found = set(nodes[:1])
        for node in nodes:
            if not found.isdisjoint(self.feeders(node)):
                found.add(node)
        return found

    def downstream(self, nodes: Sequence[Node], until: int) -> set[Node]:
        """The nodes and all that depends on them, up to a serial."""
        return reachable(nodes, lambda node: [user for user in self.users[node] if user.serial <= until])

    def _expression(self, node: Node) -> Hashable:
        if node.op is None:
            if node.info is not None and node.info.keeps_grad:
                return node.info
            # Unrecorded views of one constant are separate inputs, with the same memory.
            value = self.values[node]
            return value.__array_interface__["data"][0], value.shape, value.strides
        if node.scope.step is not None and node not in self.made_of:
            return node
        return node.op, *[self.identity[x] if type(x) is Node else _spelled(x) for x in node.inputs]

    def _note_weight(self, node: Node) -> None:
        if node.info is not None and is_trainable(node):
            self.made_of[node], self._depths[node] = (node.info,), 0
        if node.scope.step is not None and node.op is not ops.permute:
            return
        parts = [parent for parent in self.parents[node] if parent in self.made_of]
        others = [parent for parent in self.parents[node] if parent not in self.made_of]
        is_masked = node.op is ops.multiply and all(other.op is None for other in others)
        if parts and (is_masked or not others) and (depth := max(map(self._depths.__getitem__, parts))) < _WEIGHT_DEPTH:
            self.made_of[node] = tuple(dict.fromkeys(variable for part in parts for variable in self.made_of[part]))
            self._depths[node] = depth + 1


def _spelled(argument: Any) -> str:
    return f"array {id(argument)}" if isinstance(argument, np.ndarray) else repr(argument)


def gathered(pairs: Iterable[tuple[K, V]]) -> defaultdict[K, list[V]]:
    """The values that come with each key, in their order. Any other key has an empty list."""
    lists = defaultdict(list)
    for key, value in pairs:
        lists[key].append(value)
    return lists


def in_order(nodes: Iterable[Node]) -> list[Node]:
    """In the order of recording."""
    return sorted(nodes, key=lambda node: node.serial)


def line_of(node: Node) -> tuple[int, int]:
    """Where in the user's code an op ran."""
    return id(node.code), node.offset


def site(node: Node) -> Hashable:
    """What an op has in common with the same op one round of its loop later."""
    line = line_of(node) if node.scope.step is None else None  # in a declared step, a branch makes no difference
    return node.op and node.op.name, node.scope.module, line


def size(node: Node) -> int:
    return math.prod(node.shape or ())


def name_of(node: Node) -> str:
    """The user's name for a node, or else the usual word for its role. For showing only: decide by `node.role`."""
    return node.name or ("x" if node.role == "input" else node.role or "")


def is_trainable(node: Node) -> bool:
    return node.op is None and node.info is not None and (node.info.keeps_grad or node.info.is_parameter)


def picks_one(node: Node) -> bool:
    """Whether this is `x[t]` or `x[:, t]`: one step's piece of a sequence."""
    return node.op is ops.index and any(type(item) is int for item in node.inputs[1])
