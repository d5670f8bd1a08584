"""Keep the vertical pieces of unrelated wires apart. In one line, two wires would read as a third."""

from collections import defaultdict
from typing import NamedTuple

from minigrad.draw.layout.grid import Grid
from minigrad.draw.layout.routes import Route, Track
from minigrad.draw.layout.shapes import Arrow, Shape

_APART = 9


class _Stub(NamedTuple):
    """The vertical piece by which a route leaves its source or reaches its target."""

    route: Route
    is_start: bool
    channels: range  # the levels above which it runs

    @property
    def x(self) -> float:
        return self.route.start_x if self.is_start else self.route.end_x

    @property
    def box(self) -> Shape:
        return self.route.wire.source if self.is_start else self.route.wire.target

    @property
    def can_move(self) -> bool:
        port = self.route.wire.outlet if self.is_start else self.route.wire.inlet
        return bool(self.route.legs) and port is None


def separate_stubs(grid: Grid, routes: list[Route]) -> None:
    """Slide each stub along its box, until no unrelated wire has a stub in line with it."""
    stubs = [stub for route in routes for stub in _stubs(grid, route)]
    settled: defaultdict[tuple[int, int], list[_Stub]] = defaultdict(list)  # by channel, and by x in units of _APART
    for stub in sorted(stubs, key=lambda stub: stub.can_move):
        if stub.can_move:
            free = (x for x in _places(stub) if not _is_taken(stub, x, settled))
            x = next(free, stub.x)
            if stub.is_start:
                stub.route.start_x = x
            else:
                stub.route.end_x = x
        for channel in stub.channels:
            settled[channel, round(stub.x / _APART)].append(stub)


def _stubs(grid: Grid, route: Route) -> list[_Stub]:
    from_level = grid.level[route.wire.source]
    to_level = grid.level[route.wire.target]
    if not route.legs:
        return [_Stub(route, True, range(from_level, to_level))]
    stubs = []
    first, last = route.legs[0], route.legs[-1]
    if isinstance(first, Track):
        stubs.append(_Stub(route, True, _channels(from_level, first)))
    if isinstance(last, Track):
        stubs.append(_Stub(route, False, _channels(to_level, last)))
    return stubs


def _channels(level: int, track: Track) -> range:
    """Those between a box at this level and the track, with the track's own."""
    return range(min(level, track.level), max(level, track.level + 1))


def _places(stub: _Stub) -> list[float]:
    """Along the box, from the nearest to the furthest."""
    reach = int(stub.box.width / 2 - 4)
    xs = [stub.box.at.real + offset for offset in range(-reach, reach + 1)]
    return sorted([stub.x, *xs], key=lambda x: abs(x - stub.x))


def _is_taken(stub: _Stub, x: float, settled: dict[tuple[int, int], list[_Stub]]) -> bool:
    position = round(x / _APART)
    for channel in stub.channels:
        for near in (position - 1, position, position + 1):
            for other in settled.get((channel, near), []):
                if abs(other.x - x) < _APART and _are_unrelated(stub.route.wire, other.route.wire):
                    return True
    return False


def _are_unrelated(first: Arrow, second: Arrow) -> bool:
    return first.source is not second.source and first.target is not second.target
