"""Turn a planned route into a curve, once the boxes, lanes and tracks have coordinates."""

from minigrad.draw.layout.grid import Grid
from minigrad.draw.layout.routes import Lane, Route
from minigrad.draw.layout.shapes import LEFT, RIGHT, Arrow, Point, Shape, rounded

_BETWEEN_STATES = 24
_ABOVE_NEARER_STATE = 13j


def trace(grid: Grid, route: Route, two_way_sides: set[tuple[Shape, int]]) -> None:
    """Set the curve of the route's wire."""
    wire = route.wire
    if route.is_bypass:
        wire.curve = rounded(_bypass(grid, wire, route.lanes[0], two_way_sides))
        return
    start = _start(grid, route)
    end = _end(grid, route)
    if route.legs and not wire.state:
        if wire.outlet is None and (wire.source, route.exit_side) in two_way_sides:
            start = _on_two_way_side(wire.source, route.exit_side, is_leaving=True)
        if (wire.target, route.entry_side) in two_way_sides:
            end = _on_two_way_side(wire.target, route.entry_side, is_leaving=False)
    corners = _corners(grid, route, start, end)
    wire.curve = rounded([start, *corners, end])
    wire.is_straight = not corners


def _corners(grid: Grid, route: Route, start: Point, end: Point) -> list[Point]:
    if not route.legs:
        if not route.entry_side or abs(start.imag - end.imag) <= 1:
            return []
        # Two kinds of cell have their ports at different heights.
        rank = _states_entering(grid, route.wire.target).index(route.wire.state or "")
        x = end.real + route.entry_side * (8 + 7 * rank)
        return [complex(x, start.imag), complex(x, end.imag)]

    corners = []
    x, y = start.real, start.imag
    for leg in route.legs:
        if isinstance(leg, Lane):
            x = leg.x
        else:
            y = grid.track_y(leg.level, leg.number)
        corners.append(complex(x, y))
    last = complex(x, end.imag) if route.entry_side else complex(end.real, y)
    return [*corners, last]


def _bypass(grid: Grid, wire: Arrow, lane: Lane, two_way_sides: set[tuple[Shape, int]]) -> list[Point]:
    start, low = _way_to_lane(grid, wire.source, lane, two_way_sides, is_leaving=True)
    end, high = _way_to_lane(grid, wire.target, lane, two_way_sides, is_leaving=False)
    return [start, low, high, end]


def _way_to_lane(
    grid: Grid, box: Shape, lane: Lane, two_way_sides: set[tuple[Shape, int]], is_leaving: bool
) -> tuple[Point, Point]:
    """Where a bypass meets the box, and where it meets the lane."""
    side = RIGHT if lane.x > box.at.real else LEFT
    if box.step:  # the sides of a cell are kept free for its states
        level = grid.level[box]
        y = grid.tops[level] + 12 if is_leaving else grid.bottoms[level] - 12
        x = box.at.real + side * (box.width / 2 - 9)
        return _on_top_or_bottom(box, x, is_top=is_leaving), complex(lane.x, y)

    if (box, side) in two_way_sides:
        on_box = _on_two_way_side(box, side, is_leaving)
    else:
        on_box = box.rim(box.at, box.at + side * box.width)
    return on_box, complex(lane.x, on_box.imag)


def _on_two_way_side(box: Shape, side: int, is_leaving: bool) -> Point:
    """Wires enter low and leave high."""
    rise = box.height / 4 if is_leaving else -box.height / 4
    inside = box.at + complex(0, rise)
    return box.rim(inside, inside + side * box.width)


def _start(grid: Grid, route: Route) -> Point:
    wire = route.wire
    if wire.outlet is not None:
        return wire.source.at + wire.outlet.at
    if route.exit_side:
        return _on_side(grid, wire, wire.source, route.exit_side)
    return _on_top_or_bottom(wire.source, route.start_x, is_top=not route.descends)


def _end(grid: Grid, route: Route) -> Point:
    wire = route.wire
    if wire.inlet is not None:
        return wire.target.at + wire.inlet.at
    if route.entry_side:
        end = _on_side(grid, wire, wire.target, route.entry_side)
        return end + _ABOVE_NEARER_STATE if route.legs and wire.state and _passes_nearer_state(grid, wire) else end
    return _on_top_or_bottom(wire.target, route.end_x, is_top=route.descends)


def _passes_nearer_state(grid: Grid, wire: Arrow) -> bool:
    """Whether the cell also gets this state from its neighbour in the row, as when it reads hₜ₋₁ and hₜ₋₂."""
    cell = wire.target
    sources = [other.source for other in grid.arriving[cell] if other.state == wire.state and other is not wire]
    neighbour = grid.slot[cell].index - cell.direction
    is_beside = [grid.level[box] == grid.level[cell] and grid.slot[box].index == neighbour for box in sources]
    return cell.step is not None and any(is_beside)


def _on_top_or_bottom(box: Shape, x: float, is_top: bool) -> Point:
    inside = complex(x, box.at.imag)
    outward = 1j if is_top else -1j
    return box.rim(inside, inside + outward * box.height)


def _on_side(grid: Grid, wire: Arrow, box: Shape, side: int) -> Point:
    """Where the wire meets the box. A box that holds a single state moves to the height of its wire."""
    y = grid.middle(grid.level[box]) + _height_above_middle(grid, wire, box)
    inside = complex(box.at.real, y)
    if _is_single_state(grid, box):
        box.at = inside
    return box.rim(inside, inside + side * box.width)


def _height_above_middle(grid: Grid, wire: Arrow, box: Shape) -> float:
    """Match the port at the wire's other end if possible. Otherwise space the states evenly."""
    port = wire.inlet or wire.outlet
    if port is not None:
        is_within_box = abs(port.at.imag) < box.height / 2 - 4
        if is_within_box or box.role in ("state", "fold"):
            return port.at.imag
    if not wire.state:
        return 0
    states = _states_entering(grid, wire.target)
    count = len(states)
    if _is_single_state(grid, wire.source):
        spacing = wire.source.height + 6
    else:
        spacing = min(_BETWEEN_STATES, wire.source.height / count, wire.target.height / count)
    return ((count - 1) / 2 - states.index(wire.state)) * spacing


def _is_single_state(grid: Grid, box: Shape) -> bool:
    if box.role != "state":
        return False
    wires = grid.leaving[box] + grid.arriving[box]
    states = {wire.state for wire in wires if wire.state is not None}
    return len(states) == 1


def _states_entering(grid: Grid, box: Shape) -> list[str]:
    """Their names, from top to bottom."""
    return sorted({wire.state for wire in grid.arriving[box] if wire.state})
