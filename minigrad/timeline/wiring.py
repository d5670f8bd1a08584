"""What can be asked of a graph before its steps are known: who uses a node, what it holds, and what it is made of."""

import math
from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable, Sequence
from typing import Any

import numpy as np

from minigrad.engine import Array, Node, TensorInfo, ops, reachable
from minigrad.support.grouping import gathered
from minigrad.timeline.paths import Paths
from minigrad.timeline.replay import Replay
from minigrad.timeline.views import spelled, spelled_move, spelled_origin, steps_back

PRODUCTS = (ops.matmul, ops.multiply, ops.divide)
SUMS = (ops.add, ops.subtract)
_JOINS = (ops.concat, ops.stack, ops.put)
_SELECTIONS = (ops.index, ops.take)
_REARRANGING = (ops.reshape, ops.permute, ops.expand, ops.cast)
# A weight is joined or transposed in a few ops. Anything deeper is the model's own computation.
_WEIGHT_DEPTH = 6
_MOST_EARLIER_CALLS = 16  # to search for a detached state: several layers may take turns, but not hundreds


class Wiring:
    def __init__(self, replay: Replay) -> None:
        self.nodes = replay.nodes
        self.roots = replay.roots
        self.values = replay.values
        self.variables = replay.variables
        self.numbers = replay.numbers
        self.ops = [node for node in self.nodes if node.op is not None]
        self.position = {node: i for i, node in enumerate(self.nodes)}
        self.parents = {node: node.parents for node in self.nodes}
        self.users = gathered((parent, node) for node in self.nodes for parent in self.parents[node])
        self.paths = Paths()

        self.cuts: dict[Node, Node | None] = {}  # each input that `detach()` made, and its source if that is here
        self.fed_by: dict[Node, Node] = {}  # each other input that was made from a computed node, as by argmax
        self._find_links_without_gradient(replay.copies)

        self.made_of: dict[Node, tuple[TensorInfo, ...]] = {}  # trainable inputs, and what is made from them alone
        self.identity: dict[Node, int] = {}  # equal for nodes that hold the same, as `w.T` does at every step
        self._depths: dict[Node, int] = {}
        self._numbers: dict[Hashable, int] = {}
        self._sources: dict[Node, tuple[Node, ...]] = {}
        holders: dict[Node, Array] = {}
        for node in self.nodes:
            self._note_weight(node)
            self.identity[node] = self.number_of(self._expression(node))
            self._sources[node] = self._find_sources(node, holders)
        self._reads = Counter(self.identity[parent] for node in self.ops for parent in self.parents[node])

    def feeders(self, node: Node) -> list[Node]:
        """Where a node's value comes from, even across a cut."""
        source = self.cuts.get(node)
        return self.parents[node] if source is None else [source]

    def operands(self, node: Node) -> list[Any]:
        """What the node's op was given."""
        return [self.values[item] if type(item) is Node else item for item in node.inputs]

    def downstream(self, nodes: Sequence[Node], until: int) -> set[Node]:
        """The nodes and all that depends on them, up to a serial."""
        return reachable(nodes, lambda node: [user for user in self.users[node] if user.serial <= until])

    def number_of(self, key: Hashable) -> int:
        """A small number in place of a large key."""
        return self._numbers.setdefault(key, len(self._numbers))

    def is_drawn_whole(self, node: Node) -> bool:
        """Whether it was drawn at random as it is, and is no slice of random data: dropout's mask, or noise."""
        origin = node.origin
        if origin is None or not origin.is_random:
            return node.role == "dropout"
        return all(step.op is not ops.index for step in steps_back(origin))

    # What a node holds

    def only_moves(self, node: Node) -> bool:
        """Whether its elements are those of other nodes, sliced, joined or rearranged."""
        return self._sources[node] != (node,)

    def sources(self, node: Node) -> tuple[Node, ...]:
        """The inputs and computed nodes whose elements it holds. Of `cat([h, c])[:4]`, that is h."""
        return self._sources[node]

    def _find_sources(self, node: Node, holders: dict[Node, Array]) -> tuple[Node, ...]:
        moved = self._moved(node)
        if not moved:
            return (node,)
        if len(moved) > 1:
            return tuple(dict.fromkeys(source for part in moved for source in self._sources[part]))
        sources = self._sources[moved[0]]
        if node.op in _SELECTIONS and len(sources) > 1 and size(node):
            return tuple(self.nodes[i] for i in _distinct(self._holders(node, holders)))
        return sources

    def _moved(self, node: Node) -> list[Node]:
        """The nodes whose elements it moves. Empty if it computes."""
        if node.op in _JOINS:
            return self.parents[node]
        is_embedding = node.op is ops.take and node.inputs[0] in self.made_of
        if (node.op in _REARRANGING or node.op in _SELECTIONS) and not is_embedding:
            return self.parents[node][:1]
        source = self.cuts.get(node)
        return [source] if source is not None and size(source) == size(node) else []

    def _holders(self, node: Node, known: dict[Node, Array]) -> Array:
        """For each element, the position of its source. The moves are run on those positions."""

        def unknown_parts(node: Node) -> list[Node]:
            is_plain = node in known or len(self._sources.get(node, ())) == 1
            return [] if is_plain else self._moved(node)

        for one in in_order(reachable([node], unknown_parts) - known.keys()):
            parts = unknown_parts(one)
            if not parts:
                known[one] = np.broadcast_to(np.int32(self.position[self._sources[one][0]]), one.shape)
            elif one.op is None or one.op is ops.cast:
                known[one] = known[parts[0]].reshape(one.shape)
            else:
                operands = self.operands(one)
                for i, item in enumerate(one.inputs):
                    if type(item) is Node and item in parts:
                        operands[i] = known[item]
                if one.op is ops.put and type(one.inputs[1]) is not Node:
                    operands[1] = operands[0].flat[0]  # a plain number has no source of its own
                known[one] = np.asarray(one.op.forward(*operands))
        return known.pop(node)

    # Weights

    def weight_of(self, node: Node) -> int | None:
        """The identity of the weight that an op applies, if it has one."""
        candidates = [parent for parent in self.parents[node] if parent in self.made_of]
        if not candidates:
            return None
        likeliest = max(candidates, key=lambda parent: (self._reads[self.identity[parent]], -self._depths[parent]))
        return self.identity[likeliest]

    def _note_weight(self, node: Node) -> None:
        if node.info is not None and is_trainable(node):
            self.made_of[node] = (node.info,)
            self._depths[node] = 0
        parts = [parent for parent in self.parents[node] if parent in self.made_of]
        if not parts:
            return
        others = [parent for parent in self.parents[node] if parent not in self.made_of]
        is_masked = node.op is ops.multiply and node.shape == parts[0].shape and not any(other.op for other in others)
        depth = 1 + max(self._depths[part] for part in parts)
        if (is_masked or not others) and depth <= _WEIGHT_DEPTH:
            self.made_of[node] = tuple(dict.fromkeys(variable for part in parts for variable in self.made_of[part]))
            self._depths[node] = depth

    def _expression(self, node: Node) -> Hashable:
        """Equal for two nodes that must hold the same. Only weights and slices are ever made twice."""
        if node.op is None:
            if is_trainable(node):
                return node.info
            return node if node.origin is None else spelled_origin(node.origin)
        if node not in self.made_of and node.op is not ops.index and node.op not in _REARRANGING:
            return node
        if node.op is ops.index:
            source, key = node.inputs
            return node.op.name, self.identity[source], spelled_move(node.op, source.shape, key)
        operands = [self.identity[item] if type(item) is Node else spelled(item) for item in node.inputs]
        return node.op.name, *operands

    # Links that carry no gradient

    def _find_links_without_gradient(self, copies: dict[int, Node]) -> None:
        def in_graph(serials: Iterable[int]) -> Node | None:
            return next((copies[serial] for serial in serials if copies.get(serial) in self.parents), None)

        for node in self.nodes:
            if node.op is None and node.info is not None and node.info.cut_from is not None:
                self.cuts[node] = in_graph([node.info.cut_from])
            source = node.origin and in_graph(node.origin.made_from)
            if source and self.cuts.get(node) is None and (node not in self.cuts or node.dtype.kind != "f"):
                self.cuts.pop(node, None)
                self.fed_by[node] = source
        if self.cuts:
            self._find_detached_states_of_layers()

    def _find_detached_states_of_layers(self) -> None:
        """`h_n.detach()` cuts a stack of last states, which no root need reach. So know each state by its value."""
        in_scans = gathered((node.scope.loop, node) for node in self.ops if node.scope.loop is not None)
        last_steps: defaultdict[tuple[int, bool], list[list[Node]]] = defaultdict(list)
        for loop, nodes in in_scans.items():
            earlier = last_steps[loop.layer, loop.reverse]
            candidates = [node for step in earlier[-_MOST_EARLIER_CALLS:] for node in step]
            for start in self.cuts.keys() & {parent for node in nodes for parent in self.parents[node]}:
                same = (node for node in reversed(candidates) if self._could_be_cut_from(start, node))
                self.cuts[start] = next(same, self.cuts[start])
            earlier.append([node for node in nodes if node.scope.step == nodes[-1].scope.step])

    def _could_be_cut_from(self, cut: Node, node: Node) -> bool:
        if node.serial > cut.serial or node.shape != cut.shape:
            return False
        # A compiled scan and its replay round differently.
        return bool(np.allclose(self.values[cut], self.values[node], 1e-3, 1e-5, equal_nan=True))


def _distinct(positions: Array) -> list[int]:
    lowest = int(positions.min())
    return [lowest] if lowest == positions.max() else np.unique(positions).tolist()


def in_order(nodes: Iterable[Node]) -> list[Node]:
    """In the order of recording."""
    return sorted(nodes, key=lambda node: node.serial)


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
