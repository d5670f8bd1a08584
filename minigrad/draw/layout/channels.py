"""Channel routing: number the lanes and the tracks so that no two buses overlap, and make room for them."""

from collections import Counter, defaultdict
from collections.abc import Hashable
from typing import NamedTuple

from minigrad.draw.layout.curves import trace
from minigrad.draw.layout.grid import Grid
from minigrad.draw.layout.routes import Lane, Route, Track, plan_route
from minigrad.draw.layout.shapes import Shape
from minigrad.draw.layout.slots import Slot
from minigrad.draw.layout.stubs import separate_stubs
from minigrad.support.grouping import gathered

_STRAIGHT = None  # the bus of a wire that goes straight up


class _Interval(NamedTuple):
    """The part of a channel that one leg takes."""

    leg: Lane | Track
    bus: Hashable
    low: float
    high: float


class _Bend(NamedTuple):
    """A route that is not straight, with the x that it heads for first, and the x that it comes from last."""

    route: Route
    towards: float
    coming_from: float


def lay_out_grid(grid: Grid, gap: float, least_widths: dict[Slot, float]) -> None:
    """Set every box's position and every wire's curve. The wires decide how much room the boxes need between them."""
    routes = [plan_route(grid, wire) for wire in grid.wires]

    highest_lane = _number_lanes(grid, routes)
    grid.set_x(gap, least_widths, centre_top=highest_lane <= grid.highest + 0.5)

    _choose_ends(routes)
    separate_stubs(grid, routes)
    grid.set_y(_number_tracks(grid, routes))

    two_way_sides = _two_way_sides(routes)
    for route in routes:
        trace(grid, route, two_way_sides)


def _two_way_sides(routes: list[Route]) -> set[tuple[Shape, int]]:
    """The left and right sides of boxes at which wires both enter and leave."""
    exits = set()
    entries = set()
    for route in routes:
        bypass_side = route.lanes[0].side if route.is_bypass else 0
        exits.add((route.wire.source, route.exit_side or bypass_side))
        entries.add((route.wire.target, route.entry_side or bypass_side))
    return {(box, side) for box, side in exits & entries if side}


def _number_lanes(grid: Grid, routes: list[Route]) -> float:
    """Also tell each slot how many lanes it has. Returns the highest level that a lane reaches."""
    channels: defaultdict[tuple[Slot, int], list[_Interval]] = defaultdict(list)
    highest = 0.0
    for route in routes:
        turns = [leg.level + 0.5 if isinstance(leg, Track) else 0 for leg in route.legs]
        stops = [grid.level[route.wire.source], *turns, grid.level[route.wire.target]]
        for interval in _intervals(route, stops):
            if isinstance(interval.leg, Lane):
                channels[interval.leg.slot, interval.leg.side].append(interval)
                highest = max(highest, interval.high)
    for (slot, side), intervals in channels.items():
        slot.lanes[side] = _left_edge(intervals)
    return highest


def _number_tracks(grid: Grid, routes: list[Route]) -> list[int]:
    """Returns the number of tracks below each level, and then above the highest."""
    channels: defaultdict[int, list[_Interval]] = defaultdict(list)
    for route in routes:
        turns = [leg.x if isinstance(leg, Lane) else 0 for leg in route.legs]
        for interval in _intervals(route, [route.start_x, *turns, route.end_x]):
            if isinstance(interval.leg, Track):
                channels[interval.leg.level].append(interval)
    highest = max(grid.level.values())
    return [_left_edge(channels[level]) for level in range(-1, highest + 1)]


def _intervals(route: Route, stops: list[float]) -> list[_Interval]:
    """`stops` has the route's start, legs and end along one axis. A leg runs from the stop before it to the next."""
    intervals = []
    for i, leg in enumerate(route.legs):
        low, high = sorted([stops[i], stops[i + 2]])
        intervals.append(_Interval(leg, route.bus, low, high))
    return intervals


def _left_edge(intervals: list[_Interval]) -> int:
    """The left-edge algorithm: from low to high, each bus takes the first free number. Returns how many were used."""
    buses = gathered((interval.bus, interval) for interval in intervals)
    starts = {bus: min(interval.low for interval in its) for bus, its in buses.items()}
    taken_until: dict[int, float] = {}
    for bus in sorted(buses, key=lambda bus: starts[bus]):
        number = 0
        while number in taken_until and taken_until[number] >= starts[bus]:
            number += 1
        taken_until[number] = max(interval.high for interval in buses[bus])
        for interval in buses[bus]:
            interval.leg.number = number
    return len(taken_until)


def _choose_ends(routes: list[Route]) -> None:
    """A straight wire has the middle of a box's top or bottom. The others keep to the side that they come from."""
    for route in routes:
        _set_ends(route)
    bus_sizes = Counter(route.bus for route in routes if route.legs and not route.is_bypass)
    rising = [route for route in routes if not route.descends and not route.is_bypass]
    for route in rising:
        is_vertical = len(route.legs) == 1 and not route.exit_side and abs(route.start_x - route.end_x) < 1
        if is_vertical and bus_sizes[route.bus] < 3:
            route.legs = []
            route.bus = _STRAIGHT
    _spread_ends([route for route in rising if route.legs or route.bus is _STRAIGHT])


def _set_ends(route: Route) -> None:
    wire = route.wire
    route.start_x = wire.source.at.real + (wire.outlet.at.real if wire.outlet else 0)
    route.end_x = wire.target.at.real + (wire.inlet.at.real if wire.inlet else 0)
    if route.descends:
        route.start_x += _offset_towards(wire.source, route.end_x)
        route.end_x += _offset_towards(wire.target, route.start_x)


def _spread_ends(routes: list[Route]) -> None:
    """Where several buses share the top or the bottom of a box, move the bent ones off its middle."""
    leaving: defaultdict[Shape, set[Hashable]] = defaultdict(set)
    arriving: defaultdict[Shape, set[Hashable]] = defaultdict(set)
    for route in routes:
        leaving[route.wire.source].add(route.bus)
        arriving[route.wire.target].add(route.bus)

    nearest: dict[tuple[Shape, float], Hashable] = {}  # of the buses that come to a box from one side
    for route, towards, coming_from in _bends(routes):
        wire = route.wire
        leaves_by_top = not route.exit_side and not wire.outlet
        columns = {wire.source.column, wire.target.column}
        joins_two_steps = len(columns - {None}) == 2  # the next such wire starts under this one's end
        keeps_to_side = joins_two_steps or bool(route.lanes)  # in the middle, it would seem to join stacked boxes
        if leaves_by_top and (keeps_to_side or len(leaving[wire.source]) > 1):
            route.start_x += _offset_towards(wire.source, towards)

        enters_by_bottom = not route.entry_side and not wire.inlet
        if enters_by_bottom and (keeps_to_side or len(arriving[wire.target]) > 1):
            offset = _offset_towards(wire.target, coming_from)
            nearest_bus = nearest.setdefault((wire.target, offset), route.bus)
            keeps_side = nearest_bus == route.bus or _STRAIGHT in arriving[wire.target]
            route.end_x += offset if keeps_side else -offset / 2


def _bends(routes: list[Route]) -> list[_Bend]:
    """Those that come from nearest their target are first."""
    bends = []
    for route in routes:
        if route.legs:
            xs = [route.start_x, *(lane.x for lane in route.lanes), route.end_x]
            bends.append(_Bend(route, towards=xs[1], coming_from=xs[-2]))
    return sorted(bends, key=lambda bend: abs(bend.coming_from - bend.route.end_x))


def _offset_towards(box: Shape, x: float) -> float:
    distance = min(box.width / 2 - 4, 19)
    return distance if x > box.at.real else -distance
