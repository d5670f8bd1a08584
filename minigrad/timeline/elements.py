"""Which elements a node holds, if its op only moves them. Every element gets a number, and the op runs on those."""

import math
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from minigrad.engine import Array, Node, Origin, Shape, ops
from minigrad.timeline.model import Timeline
from minigrad.timeline.moves import MOVES, keeps_rows
from minigrad.timeline.stretches import Stretches
from minigrad.timeline.wiring import size

ALL = slice(None)

# Element p of the timeline's k-th node has the number k · 2³² + p. NumPy's default integer has 32 bits in a browser.
_POSITION_BITS = 32
_NO_ELEMENT = np.int64(-1)  # stands for a plain number, such as padding's 0


class Held(NamedTuple):
    """Elements `positions` of `source` are elements `slots` of the node that holds them. Each is ALL or `Stretches`."""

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
        self._numbers: dict[Node, Array] = {}  # where rows move whole, only of the first element of each row
        self._held: dict[Node, list[Held]] = {}
        self._first_of_base: dict[Origin, Node] = {}

    def see_through(self, node: Node) -> None:
        """The node's parents must have had their turn."""
        if node.op is None or node.op in (ops.reshape, ops.cast):
            source = node.inputs[0] if node.op else self.timeline.cuts[node]
            assert source is not None
            if source not in self._numbers:
                self._wholes[node] = self._wholes.get(source, source)
            elif self._has_whole_rows(source) and node.shape[-1:] == source.shape[-1:]:
                self._numbers[node] = self._numbers[source].reshape(_of_rows(node.shape))
            else:
                self._numbers[node] = self._numbers_of(source, by_rows=False).reshape(node.shape)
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
            numbers = self._numbers[node]
            length = 1 if numbers.shape == node.shape else node.shape[-1]
            self._held[node] = []
            for source, positions, slots in self._decoded(numbers.reshape(-1), length):
                if positions.are_all_of(size(source)):
                    self._held[node].append(Held(source, ALL, ALL if slots.are_all_of(size(node)) else slots))
                else:
                    self._held[node].append(Held(source, positions, slots))
        return self._held[node]

    def held_at(self, node: Node, positions: Any) -> list[Held]:
        """What some elements of a node would hold if it were seen through."""
        numbers = _of_every_element(self._moved(node), node.shape)
        return self._decoded(numbers.reshape(-1)[positions], 1)

    def _moved(self, node: Node) -> Array:
        assert node.op is not None
        moved = MOVES.get(node.op, slice(1, None))  # `where` moves its two branches
        by_rows = keeps_rows(node) and all(map(self._has_whole_rows, node.inputs[moved]))
        if node.op in (ops.index, ops.take) and node.inputs[0] not in self._numbers:
            return self._picked(node, by_rows)
        operands = []
        for position, item in enumerate(node.inputs):
            is_moved = position in range(len(node.inputs))[moved]
            operands.append(self._numbers_of(item, by_rows) if is_moved else self._value_of(item))
        return np.asarray(node.op.forward(*operands))

    def _picked(self, node: Node, by_rows: bool) -> Array:
        """A loss picks a few of very many scores. So the op runs on each axis's indices, which take no memory."""
        assert node.op is not None
        source = node.inputs[0]
        arguments = [self._value_of(item) for item in node.inputs[1:]]
        shape = _of_rows(source.shape) if by_rows else source.shape
        numbers = np.full(_of_rows(node.shape) if by_rows else node.shape, self._first_number(source), np.int64)
        for axis, indices in enumerate(np.indices(shape, np.int64, sparse=True)):
            if shape[axis] > 1:
                stride = math.prod(source.shape[axis + 1 :])
                numbers += node.op.forward(np.broadcast_to(indices * stride, shape), *arguments)
        return numbers

    def _value_of(self, item: Any) -> Any:
        return self.timeline.values[item] if type(item) is Node else item

    def _has_whole_rows(self, item: Any) -> bool:
        """Whether each of its rows holds consecutive elements of one node."""
        return type(item) is Node and (item not in self._numbers or self._numbers[item].shape != item.shape)

    def _numbers_of(self, item: Any, by_rows: bool) -> Any:
        if type(item) is not Node:
            return _NO_ELEMENT
        if item in self._numbers:
            return self._numbers[item] if by_rows else _of_every_element(self._numbers[item], item.shape)
        first = self._first_number(item)
        numbers = np.arange(first, first + size(item), item.shape[-1] if by_rows else 1, dtype=np.int64)
        return numbers.reshape(_of_rows(item.shape) if by_rows else item.shape)

    def _first_number(self, node: Node) -> int:
        source = self._wholes.get(node, node)
        return self.timeline.position[source] << _POSITION_BITS

    def _decoded(self, numbers: Array, length: int) -> list[Held]:
        """Each number is that of the first of `length` consecutive elements."""
        held = []
        for k, places in runs(numbers >> _POSITION_BITS):
            if k != _NO_ELEMENT:
                positions = Stretches(numbers[places] - (k << _POSITION_BITS), length)
                held.append(Held(self.timeline.nodes[k], positions, Stretches(places * length, length)))
        return held


def _of_rows(shape: Shape) -> Shape:
    return (*shape[:-1], 1)


def _of_every_element(numbers: Array, shape: Shape) -> Array:
    """The numbers of a node's elements, from those of its rows' first elements if only those are given."""
    return numbers if numbers.shape == shape else numbers + np.arange(shape[-1])
