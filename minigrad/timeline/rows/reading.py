"""Where in a sequence each step reads. A few elements of what it reads are followed back to an input or another row."""

from collections import defaultdict
from collections.abc import Hashable, Iterator, Mapping, Sequence
from heapq import heappop, heappush
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from minigrad.engine import Array, Node, Origin, ops
from minigrad.timeline.positions import Coordinates, in_base, in_parents
from minigrad.timeline.steps import Row, Step
from minigrad.timeline.wiring import Wiring, size


class Reading(NamedTuple):
    """What one operand of the steps is made from: an input tensor, or the steps of another row."""

    source: Origin | Node | Row
    positions: dict[int, tuple[int, ...]]  # by the number of the reading step: coordinates, or the other row's t
    inputs: set[Node]  # the graph's inputs that hold those elements

    @property
    def move(self) -> tuple[int, ...] | None:
        """How the position changes from one step to the next, if that is always the same and along one axis."""
        moves = set()
        for (t, here), (later, there) in pairwise(sorted(self.positions.items())):
            moves.add(tuple((b - a) / (later - t) for a, b in zip(here, there, strict=True)))
        if len(moves) != 1:
            return None
        move = moves.pop()
        is_along_one_axis = np.count_nonzero(move) == 1 and all(float(change).is_integer() for change in move)
        return tuple(map(int, move)) if is_along_one_axis else None


class _Probe(NamedTuple):
    operand: Hashable  # the same in every step
    t: int


def readings_of(wiring: Wiring, steps: Mapping[int, Sequence[Node]], place: Mapping[Node, Step]) -> list[Reading]:
    """`steps` has the ops of each step, by its number."""
    own = {node for nodes in steps.values() for node in nodes}
    waiting = _Waiting()
    for t, nodes in steps.items():
        for operand, node, corner in _corners(wiring, nodes, own):
            waiting.add(node, [_Probe(operand, t)], corner)

    readings: dict[Hashable, Reading] = {}
    for node, probes, coordinates in waiting.youngest_first():
        source: Origin | Node | Row = node
        if node in place and node not in own and not wiring.only_moves(node):
            source = place[node].row
            coordinates = np.full((len(probes), 1), place[node].t)
        elif node.op is not None:
            if node in place:
                coordinates = _out_of_padding(node, coordinates)
            for parent, chosen, inside in in_parents(node, wiring.operands(node), coordinates):
                if len(chosen) and parent not in own and size(parent) and parent.shape is not None:
                    waiting.add(parent, [probes[i] for i in chosen], inside)
            continue
        elif node.origin is not None and node.origin.shape == node.shape:
            source, coordinates = in_base(node.origin, coordinates)
        for probe, position in zip(probes, coordinates.tolist(), strict=True):
            reading = readings.setdefault((probe.operand, source), Reading(source, {}, set()))
            reading.positions.setdefault(probe.t, tuple(position))
            if node.op is None:
                reading.inputs.add(node)
    return list(readings.values())


def _out_of_padding(node: Node, coordinates: Coordinates) -> Coordinates:
    """The corners of an image that a convolution has padded hold no data. Take the nearest elements that do."""
    if node.op is not ops.concat or node.inputs[1].role != "mask" or len(node.inputs) != 4:
        return coordinates
    axis, before, image, _ = node.inputs
    first = before.shape[axis]
    inside = coordinates.copy()
    inside[:, axis] = inside[:, axis].clip(first, first + image.shape[axis] - 1)
    return inside


def goes_on(wiring: Wiring, rounds: list[list[Node]], i: int) -> bool:
    """Whether round i reads on where the rounds before it stopped."""
    near = {t: rounds[t] for t in range(max(i - 2, 0), min(i + 2, len(rounds)))}
    readings = readings_of(wiring, near, {})
    return any(reading.move and {i - 1, i} < reading.positions.keys() for reading in readings)


def _corners(wiring: Wiring, nodes: Sequence[Node], own: set[Node]) -> Iterator[tuple[Hashable, Node, Coordinates]]:
    """The first and the last element of all that a step takes in. A concatenated input may have its data at either."""
    for user in nodes:
        for position, parent in enumerate(user.inputs):
            if type(parent) is not Node or parent in own or parent.shape is None:
                continue
            is_shared_weight = parent in wiring.made_of and user.op is not ops.index and len(wiring.users[parent]) > 1
            node = user if user.op is ops.index else parent
            if size(node) and not is_shared_weight:
                operand = (user.op and user.op.name, position, node.shape[-1:])
                yield (operand, "first"), node, np.zeros((1, len(node.shape)), int)
                if node.op is not None:
                    last = np.zeros((1, len(node.shape)), int)
                    last[0, -1:] = np.array(node.shape[-1:]) - 1
                    yield (operand, "last"), node, last


class _Waiting:
    """The probes at each node, so that an op on a whole sequence is passed once for all steps."""

    def __init__(self) -> None:
        self._queue: list[tuple[int, Node]] = []
        self._probes: defaultdict[Node, list[_Probe]] = defaultdict(list)
        self._coordinates: defaultdict[Node, list[Array]] = defaultdict(list)

    def add(self, node: Node, probes: list[_Probe], coordinates: Coordinates) -> None:
        if node not in self._probes:
            heappush(self._queue, (-node.serial, node))
        self._probes[node] += probes
        self._coordinates[node].append(coordinates)

    def youngest_first(self) -> Iterator[tuple[Node, list[_Probe], Coordinates]]:
        while self._queue:
            _, node = heappop(self._queue)
            coordinates = np.concatenate(self._coordinates.pop(node))
            # Two ways may lead a probe to one node. One is enough, or residual layers would double them each time.
            first_ways = {probe: i for i, probe in reversed(list(enumerate(self._probes.pop(node))))}
            yield node, list(first_ways), coordinates[list(first_ways.values())]
