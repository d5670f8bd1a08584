"""Where each value comes from, seen through the ops that only move elements about.

Between two layers a sequence is stacked, transposed, packed and sliced again. A picture should show one arrow from
h₃ to the cell above it. So every element gets a number, and those ops are run on the numbers.
"""

import functools
from collections import defaultdict
from collections.abc import Container, Iterator
from typing import Any, NamedTuple

import numpy as np

from minigrad.engine import Array, Node, ops, reachable
from minigrad.timeline.calls import author_calls, library_calls
from minigrad.timeline.model import Timeline, magnitude
from minigrad.timeline.moves import MOVES as MOVES
from minigrad.timeline.moves import REDUCTIONS as REDUCTIONS
from minigrad.timeline.moves import is_along_last_axis as is_along_last_axis
from minigrad.timeline.moves import is_embedding as is_embedding
from minigrad.timeline.steps import Step
from minigrad.timeline.wiring import gathered, name_of, size

ALL = slice(None)


class Link(NamedTuple):
    """Elements `positions` of `source` are elements `slots` of `user.inputs[operand]`. Both count flat."""

    source: Node
    positions: Any
    user: Node
    operand: int
    slots: Any
    only: int | None = None  # if given, the link counts just for the user's elements in this column

    def part(self, chosen: Array) -> "Link":
        positions, slots = (chosen if whole is ALL else whole[chosen] for whole in (self.positions, self.slots))
        return self._replace(positions=positions, slots=slots)


def carried(step: Step) -> dict[str, Node]:
    """The states of a step, without a token or an output that it feeds to the next one."""
    last = step.row.steps[0 if step.row.reverse else -1]
    return {name: x for name, x in step.states.items() if x.dtype.kind == "f" and not _is_fed_back(name, last)}


def _is_fed_back(name: str, step: Step) -> bool:
    """An output is computed from the step's other states, and from none that the step received."""
    state = step.states.get(name)
    if state is None or len(step.states) == 1 or state.scope.role:
        return False
    others = set(step.states.values()) - {state}
    inside = set(step.nodes) - others
    read = reachable([state], lambda node: node.parents if node in inside else ())
    return read.isdisjoint(step.incoming.values()) and not read.isdisjoint(others)


def runs(keys: Array) -> Iterator[tuple[int, Array]]:
    """Each distinct key, and where it occurs."""
    order = np.argsort(keys, kind="stable")
    for places in np.split(order, np.flatnonzero(np.diff(keys[order])) + 1) if len(order) else ():
        yield int(keys[places[0]]), places


class Flow:
    """`nodes` are the ones that a picture may show, and `links` joins them.

    With `see_through`, ops that only move elements are left out, and links run past them. So are the `hidden`.
    """

    def __init__(self, timeline: Timeline, see_through: bool = True, hidden: Container[Node] = ()) -> None:
        self.timeline = timeline
        self.calls = library_calls(timeline)
        self.author_calls = author_calls(timeline)
        self.carried = {step: carried(step) for row in timeline.rows for step in row.steps}
        self.states = {node: name for states in self.carried.values() for name, node in states.items()}
        self._initial = {node for step in self.carried for node in step.incoming.values()} - self.states.keys()
        self.weights = self._find_weights()
        # A parameter, repeated over the batch, is not seen through: its own gradient is the sum over the batch.
        self.learned_starts = {x for x in self._initial if x.op in MOVES and self.weights.issuperset(x.parents)}
        self._in_cells = {node for step in self.carried for node in self._cell_of(step)}
        self._last_state = max((state.serial for state in self.states), default=0)
        self.behind_cut: set[Node] = set()
        self._numbers: dict[Node, Array] = {}  # for each node that is seen through, which elements it holds
        self._own_numbers: dict[Node, Array] = {}
        self._origins: dict[Node, list[tuple[Node, Any, Any]]] = {}
        self.links: dict[Node, list[Link]] = {}  # into each node
        self.uses: defaultdict[Node, list[Link]] = defaultdict(list)  # out of each node
        for node in timeline.nodes:
            if see_through and self._only_moves(node):
                self._numbers[node] = self._moved(node)
            else:
                self.links[node] = [link for link in self._links_into(node) if link.source not in hidden]
        # A stack that is sliced again may hold something that nothing reads.
        for node in reversed(list(self.links)):
            if node not in hidden and (node in self.uses or node in timeline.place or node in timeline.roots):
                for link in self.links[node]:
                    self.uses[link.source].append(link)
            else:
                del self.links[node]
        self.nodes = list(self.links)
        # The links into one op come one after another, and a stack has as many as there are steps.
        self._sent = functools.lru_cache(1)(timeline.sent)

    def _links_into(self, node: Node) -> list[Link]:
        operands = [(operand, parent) for operand, parent in enumerate(node.inputs) if type(parent) is Node]
        return [Link(source, at, node, i, slots) for i, x in operands for source, at, slots in self.origins(x)]

    def sources(self, node: Node) -> list[Node]:
        return [link.source for link in self.links.get(node, ())]

    def users(self, node: Node) -> set[Node]:
        return {link.user for link in self.uses[node]}

    def _find_weights(self) -> set[Node]:
        """Parameters, tensors that steps share, and whatever is made from those alone."""
        timeline, weights, initial = self.timeline, set(), self._initial
        for node in timeline.nodes:
            if node.op is None:
                if node.info is not None and (node.info.is_parameter or node.info in timeline.weights):
                    weights.add(node)
            elif weights.issuperset(timeline.parents[node]) and timeline.parents[node]:
                is_rearranged = node.op in MOVES and node not in initial
                if is_rearranged or not (node in timeline.place or node in timeline.roots or node in initial):
                    weights.add(node)
        return weights - initial - set(self.states)

    def _cell_of(self, step: Step) -> set[Node]:
        """The ops of a step that lead to its states, without those around a layer that is called for one step."""
        inside = {node for node in step.nodes if node.scope.loop is not None} or set(step.nodes)
        return reachable(self.carried[step].values(), lambda node: inside.intersection(self.timeline.parents[node]))

    def _only_moves(self, node: Node) -> bool:
        timeline = self.timeline
        if node in timeline.roots or node in self.states or node in self.weights or node.shape is None:
            return False
        if node.op is None:
            source = timeline.cuts.get(node)
            return source is not None and size(source) == size(node)
        step = timeline.place.get(node)
        if node.op is ops.where:  # the padding of a ragged batch is zeroed
            return step is None and getattr(node.inputs[0], "role", None) == "mask" and type(node.inputs[2]) is not Node
        joins_features = node.op is ops.concat and (step or (is_along_last_axis(node) and not self._joins_steps(node)))
        computes = node.op not in MOVES or is_embedding(node)
        if computes or joins_features or node in self.learned_starts or self._is_partly_read(node):
            return False
        computed = (x for x in timeline.parents[node] if x in self._in_cells and x not in self._numbers)
        return node not in self._in_cells or not any(timeline.place[x] is step for x in computed)

    def _joins_steps(self, node: Node) -> bool:
        steps = {self.timeline.place.get(part) for part in self.timeline.parents[node]}
        return len(steps) > 1 and None not in steps and len({step.row for step in steps if step}) == 1

    def _is_partly_read(self, node: Node) -> bool:
        """In `output[-1]`, every step has an output and the loss reads one. The picture should show them all.

        Not if what is read goes on to a decoder, which needs the room.
        """
        if node.op is not ops.stack or not self._joins_steps(node) or node.serial < self._last_state:
            return False
        while len(self.timeline.users[node]) == 1 and node.op is not ops.index:
            node = self.timeline.users[node][0]
            if node.op not in (ops.permute, ops.reshape, ops.index):
                return False
        return node.op is ops.index and size(node) < size(node.inputs[0])

    def _numbers_of(self, node: Any) -> Any:
        if type(node) is not Node:
            return np.int64(-1)
        if node in self._numbers:
            return self._numbers[node]
        if node not in self._own_numbers:
            self._own_numbers[node] = self._numbered(node)
        return self._own_numbers[node]

    def _numbered(self, node: Node) -> Array:
        """Element p of the timeline's k-th node has the number k · 2³² + p. NumPy's default is 32 bits in a browser."""
        return np.arange(size(node), dtype=np.int64).reshape(node.shape) + (self.timeline.position[node] << 32)

    def _moved(self, node: Node) -> Any:
        if node.op is None or not self.behind_cut.isdisjoint(self.timeline.parents[node]):
            self.behind_cut.add(node)
        if node.op is None:
            return self._numbers_of(self.timeline.cuts[node]).reshape(node.shape)
        if node.op is ops.cast:
            return self._numbers_of(node.inputs[0])
        operands = self.timeline.operands(node)
        moved = MOVES.get(node.op, slice(1, None))
        operands[moved] = map(self._numbers_of, node.inputs[moved])
        return np.asarray(node.op.forward(*operands))

    def origins(self, node: Node) -> list[tuple[Node, Any, Any]]:
        """The nodes whose elements this one holds: each with the positions there, and the slots here."""
        if node not in self._numbers:
            return [(node, ALL, ALL)]
        if node not in self._origins:
            self._origins[node] = self._decoded(self._numbers[node].reshape(-1))
        return self._origins[node]

    def _decoded(self, numbers: Array) -> list[tuple[Node, Any, Any]]:
        return [(self.timeline.nodes[k], numbers[at] - (k << 32), at) for k, at in runs(numbers >> 32) if k >= 0]

    def past(self, link: Link) -> dict[Node, Link]:
        """The links that would stand for this one if its source, which moves elements, were seen through."""
        origins = self._decoded(self._moved(link.source).reshape(-1)[link.positions])
        return {x: link.part(slots)._replace(source=x, positions=positions) for x, positions, slots in origins}

    def name(self, node: Node, or_role: bool = True) -> str:
        """A node's name, which for a sequence of states is the state's. Empty if it has none."""
        if node.op is ops.stack and not name_of(node) and node not in self.states:
            node = node.inputs[1]
        name = self.states.get(node) or (name_of(node) if or_role else node.name or "")
        return name if len(name) <= 40 else name[:39] + "…"

    def gradient(self, links: list[Link], columns: dict[Node, Any]) -> float | None:
        """The gradient along these links: a scalar with its sign, or else the norm. None if there is no gradient."""
        by_source = defaultdict(list)
        for link, grad in self._sent_along(links, columns):
            if not isinstance(grad, dict | None) and link.user.inputs[link.operand] not in self.behind_cut:
                by_source[link.source].append((link.positions, np.reshape(grad, -1)[link.slots]))
        return magnitude(np.concatenate([_added(parts) for parts in by_source.values()])) if by_source else None

    def _sent_along(self, links: list[Link], columns: dict[Node, Any]) -> Iterator[tuple[Link, Any]]:
        """Links that differ `only` in their column count as one."""
        yield from ((link, self._sent(link.user).get(link.operand)) for link in links if link.only is None)
        partial = gathered(((link.user, link.operand, link.source), link) for link in links if link.only is not None)
        for (user, operand, _), same in partial.items():
            mask = np.isin(columns[user], np.array([link.only for link in same])).reshape(user.shape)
            yield same[0], self.timeline.sent(user, mask).get(operand)


@np.errstate(all="ignore")
def _added(parts: list[tuple[Any, Any]]) -> Any:
    """Gradient accumulation: an element that was used several times gets the sum."""
    if all(positions is ALL for positions, _ in parts):
        return sum(grad for _, grad in parts)
    positions = np.concatenate([np.arange(len(grad)) if places is ALL else places for places, grad in parts])
    return np.bincount(np.unique(positions, return_inverse=True)[1], np.concatenate([grad for _, grad in parts]))
