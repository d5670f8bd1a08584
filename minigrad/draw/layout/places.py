"""Give each box in a cell a column and a row, as the figures in textbooks do.

One state runs straight along the top, on the rail. The gates stand in row 0, each above what feeds it. Any other state
runs along the bottom. A place is the complex number column + row · i, and only the order of places counts.
"""

from collections import defaultdict
from graphlib import TopologicalSorter

from minigrad.draw.boxes.inside import TITLES
from minigrad.draw.boxes.parts import by_ends
from minigrad.draw.layout.shapes import Interior, Point, Shape
from minigrad.engine import reachable

EDGE = 99  # the cell's outline is in the rows and columns ±EDGE
_RAIL_ROW = 50
_UP = 1j
_DOWN = -1j


def places_in(inside: Interior) -> dict[Shape, Point]:
    """The place of every box and port."""
    placer = _Placer(inside)
    gates = placer.place_gates()
    placer.place_upper_part(gates)
    placer.place_lower_part()
    placer.place_ports()
    return placer.places


def _leftmost(places: list[Point]) -> Point:
    """Of several in one column, the lowest."""
    return min(places, key=lambda place: (place.real, place.imag))


class _Placer:
    def __init__(self, inside: Interior) -> None:
        self.inside = inside
        self.places: dict[Shape, Point] = {}
        self.arriving, _ = by_ends(inside.wires)
        self.sources: dict[Shape, list[Shape]] = {box: [] for box in inside.boxes}  # without ports
        self.users: defaultdict[Shape, list[Shape]] = defaultdict(list)
        for wire in inside.wires:
            self.users[wire.source].append(wire.target)
            if wire.target in self.sources and wire.source.role != "port":
                self.sources[wire.target].append(wire.source)
        self.order = list(TopologicalSorter(self.sources).static_order())
        self.rail_inlet, self.rail = self._choose_rail()

    def _choose_rail(self) -> tuple[Shape, list[Shape]]:
        """The inlet and the boxes of the state that passes through the fewest gates and layers, as an LSTM's c does."""
        outlets = {port.caption: port for port in self.inside.outlets}
        paths = {}
        for port in self.inside.inlets:
            if port.caption:
                paths[port] = self._shortest_path(port, outlets.get(port.caption))

        def indirectness(port: Shape) -> tuple[bool, int]:
            return not paths[port], sum(box.role != "op" for box in paths[port])

        inlet = min(paths, key=indirectness)
        return inlet, paths[inlet]

    def _shortest_path(self, start: Shape, end: Shape | None) -> list[Shape]:
        """The boxes between two ports. Empty if no path joins them."""
        paths: dict[Shape | None, list[Shape]] = {start: []}
        for box in [start, *self.order]:
            if box not in paths:
                continue
            path = [*paths[box], box]
            for user in self.users[box]:
                skips_the_step = box is start and user.caption == "where"  # as a padded row's state does
                is_shorter = user not in paths or len(path) < len(paths[user])
                if is_shorter and not skips_the_step:
                    paths[user] = path
        return paths.get(end, [])[1:]

    def _put(self, box: Shape, *choices: Point, onward: Point) -> None:
        """Take the first free choice. If none is free, move `onward` from the last until a place is."""
        taken = set(self.places.values())
        for place in choices:
            if place not in taken:
                break
        while place in taken:
            place += onward
        self.places[box] = place

    # The gates

    def place_gates(self) -> list[Shape]:
        gates = [box for box in self.inside.boxes if box.role == "gate" and box not in self.rail]
        gates = sorted(gates, key=lambda gate: self._gate_order(gate, gates))
        for column, gate in enumerate(gates):
            self.places[gate] = complex(column)
        return gates

    def _gate_order(self, gate: Shape, gates: list[Shape]) -> tuple[bool, int, bool]:
        """A gate that feeds another comes first. The rest stand in the order in which they join the rail."""
        fed = reachable(self.users[gate], lambda box: [] if box in self.rail else self.users[box])
        if gate.series in TITLES:  # a gate of a known cell
            position = list(TITLES).index(gate.series)
        else:
            joins = [i for i, box in enumerate(self.rail) if box in fed]
            position = min(joins, default=len(self.rail))
        return fed.isdisjoint(gates), position, gate.caption != "σ"

    # Above the gates

    def place_upper_part(self, gates: list[Shape]) -> None:
        """The rail, the boxes between the gates and the rail, and the boxes that come down from the rail."""
        before_gates = reachable(gates, lambda box: self.sources[box])
        after_rail = set(self.rail)
        rail_column = -1.0
        for box in self.order:
            sources = [source for source in self.sources[box] if source in self.places]
            column = max((self.places[source].real for source in sources), default=0)
            only_feeds_gates = box in before_gates and set(sources).isdisjoint(gates)
            if box in self.rail:
                rail_column = max(column, rail_column + 1)
                self.places[box] = complex(rail_column, _RAIL_ROW)
            elif box in self.places or not sources or only_feeds_gates:
                continue
            elif after_rail.isdisjoint(sources):
                if box not in before_gates and self._is_side_branch(box, sources):
                    column += 0.5
                self._put(box, complex(column, 1), onward=_UP)
            else:
                above = [self.places[source] for source in sources if source in after_rail]
                self._put_under_rail(box, above, max(column, len(gates)))
                after_rail.add(box)

    def _is_side_branch(self, box: Shape, sources: list[Shape]) -> bool:
        """Whether it shares its one source with other boxes, and does not feed the rail."""
        shares_source = len(sources) == 1 and len(self.users[sources[0]]) > 1
        return shares_source and not any(user in self.rail for user in self.users[box])

    def _put_under_rail(self, box: Shape, above: list[Point], least_column: float) -> None:
        lowest = min(above, key=lambda place: place.imag)
        column = lowest.real + 1 if lowest.imag == _RAIL_ROW else lowest.real
        is_in_chain = len(self.sources[box]) == 1 and lowest.imag > 0
        row = 1 + self._chain_length_after(box) if is_in_chain else min(lowest.imag - 1, 0)
        self._put(box, complex(max(least_column, column), row), onward=_DOWN)

    def _chain_length_after(self, box: Shape) -> int:
        """How many boxes follow this one in a chain in which each has a single source."""
        length = 0
        for user in self.users[box]:
            if self.sources.get(user) == [box]:
                length = max(length, 1 + self._chain_length_after(user))
        return length

    # Below the gates

    def place_lower_part(self) -> None:
        for box in reversed(self.order):
            if box not in self.places:
                self._put_near_users(box)

    def _put_near_users(self, box: Shape) -> None:
        """A box goes under its first user. If it reads only the rail's state, it goes over or beside that user."""
        users = [self.places[user] for user in self.users[box] if user in self.places] or [0j]
        first = _leftmost(users)
        reads_only_rail = [wire.source for wire in self.arriving[box]] == [self.rail_inlet]
        if reads_only_rail and first.imag < _RAIL_ROW:
            place = first + _UP if first.imag > 0 else first - 1
            self._put(box, place, onward=0.5)
            return
        lowest_row = min(place.imag for place in users)
        under = complex(first.real, min(first.imag - 1, lowest_row))
        second_choice = under + 1 if len(users) > 1 else under
        self._put(box, under, second_choice, onward=_DOWN)

    # The ports

    def place_ports(self) -> None:
        """States enter on the left and leave on the right. Inputs enter at the bottom, and outputs leave at the top."""
        boxes = dict(self.places)
        lowest_row = min(place.imag for place in boxes.values())
        state_rows = {self.rail_inlet.caption: float(_RAIL_ROW)}
        for port in self.inside.inlets:
            users = [boxes[user] for user in self.users[port] if user in boxes]
            if port.caption:
                row = state_rows.setdefault(port.caption, _row_of_lower_state(users, list(boxes.values())))
                self.places[port] = complex(-EDGE, row)
            else:
                self._put_input(port, users, list(boxes.values()))
        for port in self.inside.outlets:
            if port.caption:
                row = state_rows.get(port.caption, lowest_row - 1)
                self._put(port, complex(EDGE, row), onward=_DOWN)
            else:
                self._put_output(port, boxes)

    def _put_input(self, port: Shape, users: list[Point], boxes: list[Point]) -> None:
        """Under its first user or, if a box is in the way, to the left of all the boxes."""
        left = _leftmost(boxes).real
        first = _leftmost(users) if users else complex(left, _RAIL_ROW)
        under_user = complex(first.real, -EDGE)
        at_left = complex(left - 0.5, -EDGE)
        is_blocked = any(place.real == first.real and place.imag < first.imag for place in boxes)
        choices = [at_left] if is_blocked else [under_user, at_left]
        self._put(port, *choices, onward=-0.5)

    def _put_output(self, port: Shape, boxes: dict[Shape, Point]) -> None:
        source = next(box for box in boxes if port in self.users[box])
        column = boxes[source].real
        if source not in self.rail:
            column += 0.5
        self._put(port, complex(column, EDGE), onward=0.25)


def _row_of_lower_state(users: list[Point], boxes: list[Point]) -> float:
    """The lowest row if the state runs straight into the first box there. Otherwise a row of its own."""
    lowest = min(boxes, key=lambda place: (place.imag, place.real))
    if users == [lowest] and lowest.imag < 0:
        return lowest.imag
    return min(lowest.imag, 0) - 1
