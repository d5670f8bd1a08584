"""Give each box a level: its place in the grid from bottom to top.

A series is the same box in every step, and all its boxes share a level. This is longest-path layering: each series
gets the lowest level that is above all that feed it.
"""

import itertools
from collections.abc import Hashable, Sequence
from graphlib import TopologicalSorter
from typing import NamedTuple, TypeAlias

from minigrad.draw.boxes.parts import by_ends
from minigrad.draw.layout.shapes import Arrow, Shape
from minigrad.draw.layout.slots import Slots
from minigrad.engine import reachable
from minigrad.support.grouping import gathered

Series: TypeAlias = Hashable


class _Constraint(NamedTuple):
    """`upper` stands at least `rise` levels above `lower`."""

    lower: Series
    upper: Series
    rise: int


def assign_levels(
    boxes: Sequence[Shape], wires: Sequence[Arrow], slots: Slots, times: dict[int, int]
) -> dict[Shape, int]:
    """The levels count from 0, and none is empty."""
    members = gathered((box.series, box) for box in boxes if box not in slots.on_top)
    layering = _Layering(members, _constraints(boxes, wires, times), slots, _sole_starts(wires))
    layering.stack(floors={})
    layering.stack(floors=layering.encoder_floors())
    layering.raise_inputs()

    used = sorted(set(layering.levels.values()))
    levels = {}
    for series, its_boxes in members.items():
        for box in its_boxes:
            levels[box] = used.index(layering.levels[series])
    for level, box in enumerate(slots.on_top, len(used)):
        levels[box] = level
    return levels


def _constraints(boxes: Sequence[Shape], wires: Sequence[Arrow], times: dict[int, int]) -> list[_Constraint]:
    arriving, leaving = by_ends(wires)
    constraints = []
    for wire in wires:
        if _leads_up(wire, times, is_source_computed=bool(arriving[wire.source])):
            rise = 0 if _is_horizontal(wire, arriving[wire.target]) else 1
            constraints.append(_Constraint(wire.source.series, wire.target.series, rise))

    # Attention stands between a cell and the cell's other inputs.
    attention_wires = [wire for box in boxes if box.attention for wire in leaving[box] if wire.target.step]
    for wire in attention_wires:
        attention, cell = wire.source, wire.target
        for other in arriving[cell]:
            if other.source.column == attention.column:
                constraints.append(_Constraint(other.source.series, attention.series, 1))

    # What reads the step before stands above its cell too. These come last, so they give way if it feeds that cell.
    for wire in wires:
        is_in_steps = wire.source.step and wire.target.column is not None
        if is_in_steps and not wire.target.step and not wire.is_feedback and not _joins_two_sequences(wire, times):
            constraints.append(_Constraint(wire.source.series, wire.target.series, 1))

    # Of two cells that read one box, the one that runs against time is the upper.
    for box in boxes:
        readers = [wire.target for wire in leaving[box] if not wire.state]
        cells = [reader for reader in readers if reader.step and reader.column == box.column]
        for first, second in itertools.permutations(cells, 2):
            if first.direction > second.direction:
                constraints.append(_Constraint(first.series, second.series, 1))
    return constraints


def _leads_up(wire: Arrow, times: dict[int, int], is_source_computed: bool) -> bool:
    """False for a wire to a later step, and for one that brings an encoder's results to a decoder's steps."""
    if wire.is_feedback:
        return False
    start, end = wire.source.column, wire.target.column
    if end is None or start == end:
        return True
    if start is None:
        is_initial_query = wire.source.role == "state" and not wire.target.step  # it stays beside its cell
        return not is_initial_query and (bool(wire.state) or not is_source_computed)
    return bool(wire.state) and _joins_two_sequences(wire, times)


def _joins_two_sequences(wire: Arrow, times: dict[int, int]) -> bool:
    columns = [box.column for box in (wire.source, wire.target) if box.column is not None]
    return len({column - times[column] for column in columns}) > 1


def _is_horizontal(wire: Arrow, arriving_at_target: list[Arrow]) -> bool:
    """A state comes in from the side. There is room there for constant states, or for one box that computes them."""
    if not wire.state:
        return False
    if wire.source.step or wire.source.role == "state":
        return True
    feeders = {other.source for other in arriving_at_target if other.state}
    return len(feeders) == 1


def _sole_starts(wires: Sequence[Arrow]) -> set[tuple[Series, Series]]:
    """Each initial state with its cell, if that gets no state from a cell, as in a dilated layer's second step."""
    states = [wire for wire in wires if wire.state]
    continuing = {wire.target for wire in states if wire.source.step}
    starts = [wire for wire in states if wire.source.role == "state" and wire.target not in continuing]
    return {(wire.source.series, wire.target.series) for wire in starts}


class _Layering:
    """The level of each series. `below[a][b]` is the least number of levels by which a stands above b."""

    def __init__(
        self,
        members: dict[Series, list[Shape]],
        constraints: list[_Constraint],
        slots: Slots,
        sole_starts: set[tuple[Series, Series]],
    ) -> None:
        self.members = members
        self.sole_starts = sole_starts
        self.below = _without_cycles(constraints, list(members))
        self.order = list(TopologicalSorter(self.below).static_order())
        self.levels: dict[Series, int] = {}
        self.cells = {series for series, boxes in members.items() if boxes[0].step}
        self.attention = {series for series, boxes in members.items() if boxes[0].attention}
        self.extents: dict[Series, range] = {}  # the slots from its first box to its last
        for series, boxes in members.items():
            indices = [slots.of[box].index for box in boxes]
            self.extents[series] = range(min(indices), max(indices) + 1)

    def stack(self, floors: dict[Series, int]) -> None:
        """Put each series on the lowest free level that its constraints and its floor allow."""
        self.levels = {}
        for series in self.order:
            level = floors.get(series, 0)
            for lower, rise in self.below[series].items():
                level = max(level, self.levels[lower] + rise)
            while self._is_taken(series, level):
                level += 1
            self.levels[series] = level

    def encoder_floors(self) -> dict[Series, int]:
        """For each encoder, the level of the decoder that takes its state."""
        floors = {}
        for decoder in self.order:
            if decoder not in self.cells:
                continue
            for encoder, rise in self.below[decoder].items():
                if encoder in self.cells and rise == 0:
                    floors[encoder] = self.levels[decoder]
        return floors

    def raise_inputs(self) -> None:
        """Move a cell's inputs up to just below it, and h₀ up to its level."""
        after_cells = set(self.cells)
        for series in self.order:
            if not after_cells.isdisjoint(self.below[series]):
                after_cells.add(series)

        ceilings: dict[Series, int] = {}
        for series in reversed(self.order):
            is_timeless = self.members[series][0].column is None
            may_rise = series not in after_cells or is_timeless
            if may_rise and series in ceilings and not self._is_taken(series, ceilings[series]):
                self.levels[series] = ceilings[series]
            for lower, rise in self.below[series].items():
                ceiling = self.levels[series] - rise
                ceilings[lower] = min(ceilings.get(lower, ceiling), ceiling)

    def _is_taken(self, series: Series, level: int) -> bool:
        """Cells and attention have wires along their level, so no other series may stand among their boxes.

        No such wire passes a cell's sole initial state.
        """
        exclusive = self.cells | self.attention
        for other, its_level in self.levels.items():
            is_rival = its_level == level and (series in exclusive or other in exclusive)
            is_exempt = (series, other) in self.sole_starts or (other, series) in self.sole_starts
            if is_rival and not is_exempt and _overlap(self.extents[series], self.extents[other]):
                return True
        return False


def _overlap(first: range, second: range) -> bool:
    return first.start < second.stop and second.start < first.stop


def _without_cycles(constraints: list[_Constraint], all_series: list[Series]) -> dict[Series, dict[Series, int]]:
    """Keep the first constraint between two series, unless it would close a cycle."""
    below: dict[Series, dict[Series, int]] = {series: {} for series in all_series}
    for lower, upper, rise in constraints:
        if lower not in below or upper not in below or lower in below[upper]:
            continue
        closes_cycle = upper in reachable([lower], lambda series: below[series])
        if not closes_cycle:
            below[upper][lower] = rise
    return below
