"""Which elements a node holds, if its op only moves them. Every element gets a number, and the op runs on those."""

import math
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from minigrad.engine import Array, Node, Origin, ops
from minigrad.timeline.model import Timeline
from minigrad.timeline.moves import MOVES
from minigrad.timeline.wiring import size

ALL = slice(None)

# Element p of the timeline's k-th node has the number k · 2³² + p. NumPy's default integer has 32 bits in a browser.
_POSITION_BITS = 32
_NO_ELEMENT = np.int64(-1)  # stands for a plain number, such as padding's 0


class Held(NamedTuple):
    """Elements `positions` of `source` are elements `slots` of the node that holds them. Both count flat."""

    source: Node
    positions: Any
    slots: Any


def runs(keys: Array) -> Iterator[tuple[int, Array]]:
    """Each distinct key, and where it occurs."""
    if len(keys) == 0:
        return
    if keys.min() == keys.max():
        yield int(keys[0]), np.arange(len(keys))
        return
    order = np.argsort(keys, kind="stable")
    changes = np.flatnonzero(np.diff(keys[order])) + 1
    for places in np.split(order, changes):
        yield int(keys[places[0]]), places


def _from_base(origin: Origin) -> list[Origin]:
    """The base of a constant, and each step from there to the constant."""
    steps = [origin]
    while origin.source is not None:
        origin = origin.source
        steps.append(origin)
    return steps[::-1]


def _in_base(origin: Origin) -> Array:
    """Where each element of a rearranged constant is in its base, counted flat."""
    base, *steps = _from_base(origin)
    positions = np.arange(math.prod(base.shape)).reshape(base.shape)
    for step in steps:
        if step.op is not None and step.op is not ops.cast:
            positions = step.op.forward(positions, step.argument)
    return positions


class Elements:
    """A node holds its own elements, unless it was given to `see_through`."""

    def __init__(self, timeline: Timeline) -> None:
        self.timeline = timeline
        self._wholes: dict[Node, Node] = {}  # nodes that hold all of another, in its order. These need no numbers.
        self._numbers: dict[Node, Array] = {}
        self._held: dict[Node, list[Held]] = {}
        self._first_of_base: dict[Origin, Node] = {}

    def see_through(self, node: Node) -> None:
        """The node's parents must have had their turn."""
        if node.op is None or node.op in (ops.reshape, ops.cast):
            source = node.inputs[0] if node.op else self.timeline.cuts[node]
            assert source is not None
            if source in self._numbers:
                self._numbers[node] = self._numbers[source].reshape(node.shape)
            else:
                self._wholes[node] = self._wholes.get(source, source)
        else:
            self._numbers[node] = self._moved(node)

    def see_through_copy(self, node: Node) -> bool:
        """If an input is an earlier input in another order, as `x.flip(0)` is, let it hold that one's elements."""
        if node.origin is None:
            return False
        base, *steps = _from_base(node.origin)
        only_reorders = all(step.op is not None and math.prod(step.shape) == size(node) for step in steps)
        if not only_reorders or math.prod(base.shape) != size(node):
            return False
        first = self._first_of_base.setdefault(base, node)
        if first is node:
            return False
        positions = np.argsort(_in_base(first.origin), axis=None)[_in_base(node.origin)]
        values = self.timeline.values
        if not np.array_equal(values[first].reshape(-1)[positions], values[node]):  # it was changed in between
            return False
        self._numbers[node] = np.asarray(positions, np.int64) + self._first_number(first)
        return True

    def is_seen_through(self, node: Node) -> bool:
        return node in self._numbers or node in self._wholes

    def held_by(self, node: Node) -> list[Held]:
        if node not in self._numbers:
            return [Held(self._wholes.get(node, node), ALL, ALL)]
        if node not in self._held:
            self._held[node] = []
            for source, positions, slots in self._decoded(self._numbers[node].reshape(-1)):
                positions = _shortened(positions, size(source))
                slots = _shortened(slots, size(node)) if positions is ALL else slots.astype(index_type(size(node)))
                self._held[node].append(Held(source, positions, slots))
        return self._held[node]

    def held_at(self, node: Node, positions: Any) -> list[Held]:
        """What some elements of a node would hold if it were seen through."""
        return self._decoded(self._moved(node).reshape(-1)[positions])

    def _moved(self, node: Node) -> Array:
        assert node.op is not None
        operands = self.timeline.operands(node)
        if node.op in (ops.index, ops.take) and node.inputs[0] not in self._numbers:
            return self._picked(node, operands)
        moved = MOVES.get(node.op, slice(1, None))  # `where` moves its two branches
        operands[moved] = [self._numbers_of(item) for item in node.inputs[moved]]
        return np.asarray(node.op.forward(*operands))

    def _picked(self, node: Node, operands: list[Any]) -> Array:
        """A loss picks a few of very many scores. So the op runs on each axis's indices, which take no memory."""
        assert node.op is not None
        source = node.inputs[0]
        numbers = np.full(node.shape, self._first_number(source), np.int64)
        for axis, indices in enumerate(np.indices(source.shape, np.int64, sparse=True)):
            stride = math.prod(source.shape[axis + 1 :])
            offsets = np.broadcast_to(indices * stride, source.shape)
            numbers += node.op.forward(offsets, *operands[1:])
        return numbers

    def _numbers_of(self, item: Any) -> Any:
        if type(item) is not Node:
            return _NO_ELEMENT
        if item in self._numbers:
            return self._numbers[item]
        first = self._first_number(item)
        return np.arange(first, first + size(item), dtype=np.int64).reshape(item.shape)

    def _first_number(self, node: Node) -> int:
        source = self._wholes.get(node, node)
        return self.timeline.position[source] << _POSITION_BITS

    def _decoded(self, numbers: Array) -> list[Held]:
        held = []
        for k, slots in runs(numbers >> _POSITION_BITS):
            if k != _NO_ELEMENT:
                positions = numbers[slots] - (k << _POSITION_BITS)
                held.append(Held(self.timeline.nodes[k], positions, slots))
        return held


def _shortened(indices: Array, count: int) -> Any:
    """ALL, which takes no memory, if these are all of `count` elements in their order."""
    is_all = len(indices) == count and is_increasing(indices)
    return ALL if is_all else indices.astype(index_type(count))


def index_type(count: int) -> type[np.signedinteger[Any]]:
    """The smaller type that can count so many elements."""
    return np.int32 if count < 2**31 else np.int64


def is_increasing(indices: Array) -> bool:
    return bool((indices[1:] > indices[:-1]).all())
