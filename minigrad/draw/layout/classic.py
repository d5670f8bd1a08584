"""The inside of a cell as textbooks have it.

One state runs straight along the top. The gates stand in a row below it, each above what feeds it, and any other state
runs along the bottom. These rules give only places: the wires are those that ran.
"""

import itertools
from collections import defaultdict
from collections.abc import Sequence
from graphlib import TopologicalSorter

from minigrad.draw.boxes.inside import TITLES
from minigrad.draw.boxes.parts import by_ends
from minigrad.draw.layout.maze import Maze
from minigrad.draw.layout.shapes import Arrow, Interior, Point, Shape, give_one_size, rounded
from minigrad.engine import reachable

_MOST_BOXES = 26
_RAIL = 8  # the height of a state's line
_TOP, _EDGE = 50, 99  # the row of the upper state; the rows and columns of the outline. The gates are in row 0.
_GAP_ACROSS, _GAP_UP, _BETWEEN_FOUR_GATES = 15, 23, 6


def lay_out(steps: Sequence[Interior]) -> bool:
    """Lay out the fullest step, and give the others its places. False if the cell is too intricate for these rules."""
    fullest = max(reversed(steps), key=lambda inside: (len(inside.boxes), len(inside.wires)))
    if len(fullest.boxes) > _MOST_BOXES or not 0 < sum(bool(port.caption) for port in fullest.inlets) <= 2:
        return False
    twins = {inside: twin for inside in [fullest, *steps] if (twin := _twins(inside, fullest))}
    if (others := [inside for inside in steps if inside not in twins]) and not lay_out(others):
        return False
    for box in fullest.boxes:
        if box.role == "gate":  # wide enough for wires to leave it side by side
            box.width = max(box.width, 56)
        give_one_size([other for twin in twins.values() for other in twin if twin[other] is box])
    places = _Places(fullest).of
    spare = [port for twin in twins.values() for port in twin.values() if port not in places]
    left = min(place.real for place in places.values() if place.real > -_EDGE)
    maze = _spaced(fullest, places | {port: complex(left - k, -_EDGE) for k, port in enumerate(spare, 1)})
    ways: dict[tuple[Shape, Shape], list[Point]] = {}
    for inside, twin in twins.items():
        inside.width, inside.height = fullest.width, fullest.height
        for box in twin:
            box.at = twin[box].at
        for wire in sorted(inside.wires, key=lambda wire: _awkwardness(wire.target.at - wire.source.at)):
            ends = twin[wire.source], twin[wire.target]
            way = ways[ends] = ways.get(ends) or maze.way(*ends)
            wire.curve = rounded([wire.source.rim(way[0], way[1]), *way[1:-1], wire.target.rim(way[-1], way[-2])])
    return True


def _awkwardness(offset: Point) -> tuple[bool, float]:
    """Straight wires are laid first, and then the short ones."""
    return bool(offset.real and offset.imag), abs(offset)


def _twins(inside: Interior, fullest: Interior) -> dict[Shape, Shape]:
    """For each box and port, the one that does its job in the fullest step. Empty if one of them has none."""
    ours, theirs = by_ends(inside.wires)[0], by_ends(fullest.wires)[0]
    twin: dict[Shape, Shape] = {}

    def pair(boxes: Sequence[Shape], candidates: Sequence[Shape]) -> None:
        """Depth first, from these boxes back to their sources."""
        waiting = list(itertools.product(boxes, candidates))[::-1]
        while waiting:
            box, other = waiting.pop()
            if box not in twin and other not in twin.values() and _job(box, ours[box]) == _job(other, theirs[other]):
                twin[box] = other
                sources = itertools.product([w.source for w in ours[box]], [w.source for w in theirs[other]])
                waiting += reversed(list(sources))

    pair([port for port in inside.outlets if port.caption], fullest.outlets)
    pair(inside.outlets, fullest.outlets)
    pair([*inside.boxes, *inside.inlets], [*fullest.boxes, *fullest.inlets])
    # A first step reads as constants what the others compute from their state.
    twin = {port: port for port in inside.inlets if not port.caption} | twin
    return twin if twin.keys() == {*inside.inlets, *inside.boxes, *inside.outlets} else {}


def _job(box: Shape, arriving: list[Arrow]) -> tuple[object, ...]:
    gates = {other.series for other in (box, *(wire.source for wire in arriving)) if other.role == "gate"}
    return box.role, box.role != "weight" and box.caption, gates


class _Places:
    """`of` has each box's and port's column + row · i. Only their order counts."""

    def __init__(self, inside: Interior) -> None:
        arriving, leaving = by_ends(inside.wires)
        self.sources = {box: [w.source for w in arriving[box] if w.source.role != "port"] for box in inside.boxes}
        self.users = defaultdict(list, {box: [wire.target for wire in wires] for box, wires in leaving.items()})
        self.order = list(TopologicalSorter(self.sources).static_order())
        self.of: dict[Shape, Point] = {}
        outlets = {port.caption: port for port in inside.outlets}
        paths = {port: self._path(port, outlets.get(port.caption)) for port in inside.inlets if port.caption}
        upper = min(paths, key=lambda port: (not paths[port], sum(box.role != "op" for box in paths[port])))
        self.rail = paths[upper]
        gates = [box for box in inside.boxes if box.role == "gate" and box not in self.rail]
        gates = sorted(gates, key=lambda gate: self._turn(gate, gates))
        self.of |= {gate: complex(column) for column, gate in enumerate(gates)}
        self._above(gates)
        self._below({box for box in inside.boxes if [wire.source for wire in arriving[box]] == [upper]})
        self._ports(inside, upper)

    def _path(self, start: Shape, end: Shape | None) -> list[Shape]:
        """The boxes on the shortest way between two ports."""
        paths: dict[Shape | None, list[Shape]] = {start: []}
        for box in [start, *self.order]:
            for user in self.users[box] if box in paths else ():
                if box is not start or user.caption != "where":  # past a mask, the state only waits
                    paths[user] = min(paths.get(user, [*paths[box], box]), [*paths[box], box], key=len)
        return paths.get(end, [])[1:]

    def _turn(self, gate: Shape, gates: list[Shape]) -> tuple[bool, int, bool]:
        """A gate that feeds another comes first. The rest stand in the order in which they join the upper state."""
        fed = reachable(self.users[gate], lambda box: [] if box in self.rail else self.users[box])
        joins = min((i for i, box in enumerate(self.rail) if box in fed), default=len(self.rail))
        if gate.series in TITLES:
            joins = list(TITLES).index(gate.series)
        return fed.isdisjoint(gates), joins, gate.caption != "σ"

    def _put(self, box: Shape, *choices: Point, onward: Point) -> None:
        further = (choices[-1] + k * onward for k in itertools.count(1))
        self.of[box] = next(place for place in itertools.chain(choices, further) if place not in self.of.values())

    def _above(self, gates: list[Shape]) -> None:
        """The upper state's own ops, what joins it from the gates, and what comes down from it."""
        feeding = reachable(gates, self.sources.__getitem__)
        descending: set[Shape] = set()
        column = -1.0  # of the last box on the rail
        for box in self.order:
            sources = [source for source in self.sources[box] if source in self.of]
            right = max((self.of[source].real for source in sources), default=0)
            if box in self.rail:
                column = max(right, column + 1)
                self.of[box] = complex(column, _TOP)
            elif box in self.of or not sources or (box in feeding and not set(sources) & set(gates)):
                continue
            elif came_down := [source for source in sources if source in descending or source in self.rail]:
                last = min((self.of[source] for source in came_down), key=lambda place: place.imag)
                is_chain = len(self.sources[box]) == 1 and last.imag > 0
                row = 1 + self._chain_after(box) if is_chain else min(last.imag - 1, 0)
                self._put(box, complex(max(right, len(gates), last.real + (last.imag == _TOP)), row), onward=-1j)
                descending.add(box)
            else:
                is_branch = len(sources) == 1 < len(self.users[sources[0]]) and box not in feeding
                is_branch = is_branch and not any(user in self.rail for user in self.users[box])
                self._put(box, complex(right + is_branch / 2, 1), onward=1j)

    def _chain_after(self, box: Shape) -> int:
        chained = [user for user in self.users[box] if self.sources.get(user) == [box]]
        return max((1 + self._chain_after(user) for user in chained), default=0)

    def _below(self, from_upper: set[Shape]) -> None:
        """The rest stand under what they feed, but what reads only the upper state stands over or beside it."""
        for box in reversed(self.order):
            if box not in self.of:
                users = [self.of[user] for user in self.users[box] if user in self.of] or [0j]
                first = min(users, key=lambda place: (place.real, place.imag))
                under = complex(first.real, min(first.imag - 1, *(place.imag for place in users)))
                if box in from_upper and first.imag < _TOP:
                    self._put(box, first + 1j if first.imag > 0 else first - 1, onward=0.5)
                else:
                    self._put(box, under, under + (len(users) > 1), onward=-1j)

    def _ports(self, inside: Interior, upper: Shape) -> None:
        boxes = dict(self.of)
        lowest, left = min(place.imag for place in boxes.values()), min(place.real for place in boxes.values())
        rows = {upper.caption: float(_TOP)}
        for port in inside.inlets:
            users = [boxes[user] for user in self.users[port] if user in boxes]
            first = min(users, key=lambda place: (place.real, place.imag), default=complex(left, _TOP))
            if port.caption:
                is_level = users == [min(boxes.values(), key=lambda place: (place.imag, place.real))] and lowest < 0
                self.of[port] = complex(-_EDGE, rows.setdefault(port.caption, min(lowest, 0) - (not is_level)))
            else:
                is_covered = any(place.real == first.real and place.imag < first.imag for place in boxes.values())
                choices = [] if is_covered else [first.real]
                self._put(port, *(complex(x, -_EDGE) for x in [*choices, left - 0.5]), onward=-0.5)
        for port in inside.outlets:
            source = next(box for box in boxes if port in self.users[box])
            if port.caption:
                self._put(port, complex(_EDGE, rows.get(port.caption, lowest - 1)), onward=-1j)
            else:
                self._put(port, complex(boxes[source].real + (source not in self.rail) / 2, _EDGE), onward=0.25)


def _spaced(inside: Interior, places: dict[Shape, Point]) -> Maze:
    """Make each column as wide, and each row as tall, as its largest box."""
    gates = sorted(place.real for box, place in places.items() if box.role == "gate" and not place.imag)
    gaps = dict.fromkeys(gates[1:], _BETWEEN_FOUR_GATES) if len(gates) > 3 else {}
    heights = [(place.imag, box.height or _RAIL * bool(box.caption)) for box, place in places.items()]
    xs, between_xs = _centres([(place.real, box.width) for box, place in places.items()], _GAP_ACROSS, gaps)
    ys, between_ys = _centres(heights, _GAP_UP, {})
    inside.width, inside.height = 2 * xs[_EDGE], 2 * ys[_EDGE]
    for box, place in places.items():
        box.at = complex(xs[place.real], ys[place.imag])
    beside = {box.at.real + side * box.width / 4 for box in inside.boxes if not box.round for side in (-1, 1)}
    return Maze(inside.boxes, {*xs.values(), *between_xs, *beside}, {*ys.values(), *between_ys})


def _centres(
    sizes: list[tuple[float, float]], gap: float, narrower: dict[float, int]
) -> tuple[dict[float, float], list[float]]:
    """Along one axis, around 0: the middle of each column or row, and of each gap."""
    centres, gaps, end, before = {}, [], 0.0, 0.0
    for key in sorted({-_EDGE, _EDGE, *(key for key, _ in sizes)}):
        size = max((size for other, size in sizes if other == key), default=0)
        room = 0 if key == -_EDGE else narrower.get(key, gap) if size and before else 0.75 * gap
        gaps.append(end + room / 2)
        centres[key], end, before = end + room + size / 2, end + room + size, size
    return {key: centre - end / 2 for key, centre in centres.items()}, [at - end / 2 for at in gaps[1:]]
