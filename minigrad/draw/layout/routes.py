"""Plan each wire's route around the boxes of a grid, before any coordinate is known.

A route is a list of legs. A lane is a vertical leg beside a slot. A track is a horizontal leg between two levels.
"""

from collections.abc import Hashable
from dataclasses import dataclass, field

from minigrad.draw.layout.grid import Grid
from minigrad.draw.layout.shapes import LEFT, RIGHT, Arrow
from minigrad.draw.layout.slots import Slot


@dataclass(eq=False)
class Lane:
    slot: Slot
    side: int
    number: int = 0  # among the lanes on that side

    @property
    def x(self) -> float:
        return self.slot.lane_x(self.side, self.number)


@dataclass(eq=False)
class Track:
    level: int  # it runs above this one
    number: int = 0  # among the tracks there


@dataclass(eq=False)
class Route:
    wire: Arrow
    exit_side: int  # LEFT or RIGHT, or 0 for the top of the source
    entry_side: int  # LEFT or RIGHT, or 0 for the bottom of the target
    bus: Hashable  # wires from one box, or to one box, form a bus and may overlap
    legs: list[Lane | Track] = field(default_factory=list)
    descends: bool = False  # it goes from the bottom of one box to the top of another
    start_x: float = 0
    end_x: float = 0

    @property
    def lanes(self) -> list[Lane]:
        return [leg for leg in self.legs if isinstance(leg, Lane)]

    @property
    def is_bypass(self) -> bool:
        """Whether it takes one lane around a box or two, and no track."""
        return len(self.legs) == 1 and isinstance(self.legs[0], Lane)


def plan_route(grid: Grid, wire: Arrow) -> Route:
    return _Planner(grid, wire).route()


class _Planner:
    """Where the two ends of one wire are, and the route that follows from that."""

    def __init__(self, grid: Grid, wire: Arrow) -> None:
        self.grid = grid
        self.wire = wire
        self.from_slot = grid.slot[wire.source]
        self.to_slot = grid.slot[wire.target]
        self.from_level = grid.level[wire.source]
        self.to_level = grid.level[wire.target]
        self.stays_in_slot = self.from_slot is self.to_slot
        self.onward = RIGHT if self.to_slot.index >= self.from_slot.index else LEFT

        readers = sum(not other.state for other in grid.leaving[wire.source])
        inputs = sum(not other.state for other in grid.arriving[wire.target])
        self.fans_out = wire.source.is_sequence or readers > inputs

    def route(self) -> Route:
        wire = self.wire
        if self._is_query():
            return Route(wire, 0, 0, (wire.source, "down"), [Track(self.to_level)], descends=True)
        bus = (wire.source, wire.outlet) if self.fans_out else (wire.target, wire.inlet, wire.state)
        entry_side = self._entry_side()
        can_run_straight = entry_side == -self.onward and self._has_clear_level()
        exit_side = self._exit_side(entry_side, can_run_straight)
        route = Route(wire, exit_side, entry_side, bus)
        if not (can_run_straight and exit_side == self.onward):
            route.legs = self._legs(exit_side, entry_side)
        return route

    def _is_query(self) -> bool:
        """Whether it leads from a state to a box one level down in another step, as a query to attention does."""
        wire = self.wire
        leaves_closed_cell = wire.source.step is not None and wire.outlet is None
        leaves_state = leaves_closed_cell or wire.source.role == "state"
        goes_one_down = self.from_level == self.to_level + 1 and not self.stays_in_slot
        return leaves_state and goes_one_down and not wire.state and not wire.target.step

    def _has_clear_level(self) -> bool:
        """Whether both ends are on one level, with no box between them."""
        if self.from_level != self.to_level or self.stays_in_slot:
            return False
        first, last = sorted([self.from_slot.index, self.to_slot.index])
        between = self.grid.slots[first + 1 : last]
        return all(slot.is_clear([self.from_level]) for slot in between)

    def _entry_side(self) -> int:
        """A state enters from the side of the earlier step, as does a fed-back output. All else enters from below."""
        wire = self.wire
        if wire.is_feedback and not wire.target.step and not self.stays_in_slot:
            is_alone = len(self.to_slot.levels[self.to_level]) == 1
            return -self.onward if is_alone else 0
        if not wire.state:
            return 0
        cell = wire.target if wire.target.step else wire.source
        return -cell.direction

    def _exit_side(self, entry_side: int, can_run_straight: bool) -> int:
        wire = self.wire
        if wire.outlet is not None:
            is_state_port = bool(wire.outlet.caption)
            return wire.source.direction if is_state_port else 0
        goes_up = self.to_level > self.from_level
        is_alone = len(self.from_slot.levels[self.from_level]) == 1
        is_fed_back = not goes_up and not wire.source.step and not wire.state
        return self.onward if (is_fed_back and is_alone) or can_run_straight else 0

    def _legs(self, exit_side: int, entry_side: int) -> list[Lane | Track]:
        if not exit_side and not entry_side:
            return self._legs_from_top_to_bottom()
        legs: list[Lane | Track] = []
        if exit_side:
            legs.append(Lane(self.from_slot, exit_side))
        if not entry_side:
            return [*legs, Track(self.to_level - 1)]
        are_neighbours = abs(self.from_slot.index - self.to_slot.index) == 1
        if exit_side and are_neighbours:
            return legs
        return [*legs, Track(self.from_level), Lane(self.to_slot, entry_side)]

    def _legs_from_top_to_bottom(self) -> list[Lane | Track]:
        """Go straight up in the source's slot or the target's, if one is clear. Otherwise take a lane."""
        above_source = Track(self.from_level)
        below_target = Track(self.to_level - 1)
        if self.to_level > self.from_level:
            levels_between = range(self.from_level + 1, self.to_level)
            if self.from_slot.is_clear(levels_between):
                return [below_target]
            if self.to_slot.is_clear(levels_between):
                return [above_source]
            if self._can_bypass():
                return [Lane(self.from_slot, LEFT if self.wire.target.step else RIGHT)]
        return [above_source, self._lane_between_tracks(), below_target]

    def _can_bypass(self) -> bool:
        """A lane alone will do if the wire uses no port, and no other box stands beside either end."""
        if not self.stays_in_slot or self.wire.inlet or self.wire.outlet:
            return False
        levels = self.from_slot.levels
        is_lane_far = any(len(boxes) > 1 for boxes in levels.values())
        if is_lane_far and (self.wire.source.step or self.wire.target.step):  # too far for a slanted end
            return False
        return len(levels[self.from_level]) == 1 and len(levels[self.to_level]) == 1

    def _lane_between_tracks(self) -> Lane:
        if self.stays_in_slot:
            port = self.wire.inlet or self.wire.outlet
            is_on_right = port.at.real > 0 if port else not self.wire.target.step
            return Lane(self.from_slot, RIGHT if is_on_right else LEFT)
        if self.fans_out:
            return Lane(self.from_slot, self.onward)
        return Lane(self.to_slot, -self.onward)
