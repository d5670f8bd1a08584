"""The grid of slots and levels, and the coordinates of the boxes in it."""

from collections import defaultdict
from collections.abc import Hashable, Sequence

from minigrad.draw.boxes.parts import Diagram, by_ends
from minigrad.draw.layout.levels import assign_levels
from minigrad.draw.layout.shapes import LEFT, RIGHT, Arrow, Shape
from minigrad.draw.layout.slots import MARGIN, Slot, assign_slots
from minigrad.support.grouping import gathered

_TRACK = 9  # the room for one horizontal wire between two levels
_BETWEEN_LEVELS = 22
_BETWEEN_SLOTS = 12
_BETWEEN_BOXES = 10  # that share a slot and a level


class Grid:
    """Each box has a slot, from left to right, and a level, from bottom to top."""

    def __init__(self, boxes: Sequence[Shape], wires: Sequence[Arrow], diagram: Diagram) -> None:
        self.boxes = boxes
        self.wires = wires
        self.arriving, self.leaving = by_ends(wires)
        self._times = diagram.times

        slots = assign_slots(boxes, wires, diagram.spans)
        self.slots = slots.in_order
        self.slot = slots.of
        self.on_top = slots.on_top
        self.level = assign_levels(boxes, wires, slots, diagram.times)
        for box in boxes:
            self.slot[box].levels[self.level[box]].append(box)
        levels_in_steps = [self.level[box] for box in boxes if box not in self.on_top]
        self.highest = max(levels_in_steps, default=0)

        # `set_y` fills these in.
        self.bottoms: dict[int, float] = {}
        self.tops: dict[int, float] = {-1: 0.0}
        self.floor = 0  # below any wire that passes under the lowest level

    def set_x(self, gap: float, least_widths: dict[Slot, float], centre_top: bool) -> None:
        """`gap` is the room for the wires between two steps. With `centre_top`, a sum stands over its terms."""
        contents = {slot: self._line_up(slot, centre_top) for slot in self.slots}
        widths = self._widths(contents, least_widths)
        x = 0.0
        for slot, boxes in contents.items():
            x = _move_slot(slot, boxes, x, widths[slot], gap)
        if centre_top:
            for box in self.on_top:
                xs = [wire.source.at.real for wire in self.arriving[box]] or [self.slot[box].left]
                box.at = (min(xs) + max(xs)) / 2

    def _widths(self, contents: dict[Slot, list[Shape]], least_widths: dict[Slot, float]) -> dict[Slot, float]:
        """The steps of one sequence are equally wide, if their cells are closed."""
        groups: dict[Slot, Hashable] = {}
        widest: defaultdict[Hashable, float] = defaultdict(float)
        for slot, boxes in contents.items():
            group: Hashable = slot
            if slot.is_shown and not any(box.inside for box in boxes):
                group = slot.span.start - self._times[slot.span.start]  # the first column of its sequence
            groups[slot] = group
            widest[group] = max(widest[group], slot.right - slot.left, least_widths[slot])
        return {slot: widest[group] for slot, group in groups.items()}

    def _line_up(self, slot: Slot, centre_top: bool) -> list[Shape]:
        """Place a slot's boxes around x = 0, from its lowest open cell outward, and return them."""
        levels = [level for level in sorted(slot.levels) if level <= self.highest or not centre_top]
        open_levels = [level for level in levels if slot.levels[level][0].inside]
        first = min(open_levels, default=-1)
        levels.sort(key=lambda level: (level < first, abs(level - first)))
        pitch = _pitch(slot)

        placed: dict[Shape, float] = {}
        for level in levels:
            boxes = slot.levels[level]
            middle = 0.0
            if open_levels and not boxes[0].step:
                middle = self._x_of_neighbour(boxes[0], placed, looks_up=level < first)
            placed |= _side_by_side(boxes, middle, pitch)

        for box, x in placed.items():
            box.at = x
        slot.left = min((x - box.width / 2 for box, x in placed.items()), default=0)
        slot.right = max((x + box.width / 2 for box, x in placed.items()), default=0)
        return list(placed)

    def _x_of_neighbour(self, box: Shape, placed: dict[Shape, float], looks_up: bool) -> float:
        """The x of the nearest placed box that a wire joins to this one, or of its port if it is an open cell."""
        if looks_up:
            ends = [(wire.target, wire.inlet) for wire in self.leaving[box]]
        else:
            ends = [(wire.source, wire.outlet) for wire in self.arriving[box]]
        ends.sort(key=lambda end: abs(self.level[end[0]] - self.level[box]))
        for neighbour, port in ends:
            if neighbour in placed:
                return placed[neighbour] + (port.at.real if port else 0)
        return 0

    def set_y(self, tracks_below: Sequence[int]) -> None:
        """`tracks_below` has the number of horizontal wires under each level."""
        heights = gathered((level, box.height) for box, level in self.level.items())
        self.floor = 4 if tracks_below[0] else _BETWEEN_LEVELS - 10
        for level in range(len(heights)):
            room = _BETWEEN_LEVELS + _TRACK * max(tracks_below[level] - 0.5, 0)
            if level == self.highest + 1:  # the steps' panels end here
                room += MARGIN
            self.bottoms[level] = self.tops[level - 1] + room
            self.tops[level] = self.bottoms[level] + max(heights[level])
        for box, level in self.level.items():
            box.at = complex(box.at.real, self.middle(level))

    def middle(self, level: int) -> float:
        return (self.bottoms[level] + self.tops[level]) / 2

    def track_y(self, level: int, number: int) -> float:
        """The y of a track above this level."""
        y = self.tops[level] + 11 + _TRACK * number
        return y + MARGIN if level == self.highest else y


def _pitch(slot: Slot) -> float:
    """The distance between the centres of boxes that share a level."""
    widest = 0.0
    for boxes in slot.levels.values():
        if len(boxes) > 1:
            widest = max(widest, *(box.width for box in boxes))
    return _BETWEEN_BOXES + widest


def _side_by_side(boxes: list[Shape], middle: float, pitch: float) -> dict[Shape, float]:
    """The x of each box. States such as h₀ and c₀ share one, since each will stand at the height of its wire."""
    if all(box.role == "state" for box in boxes):
        return dict.fromkeys(boxes, middle)
    central = (len(boxes) - 1) / 2
    return {box: middle + (i - central) * pitch for i, box in enumerate(boxes)}


def _move_slot(slot: Slot, boxes: list[Shape], x: float, width: float, gap: float) -> float:
    """Widen a slot to `width`, and move it to start at `x`. Returns the x at which the next may start."""
    spare = (width - (slot.right - slot.left)) / 2

    # A cell that is narrower than its slot leaves room for the numbers on its wires, unless a lane is there.
    beside_cell = min(((width - box.width) / 2 for box in boxes if box.step), default=0)
    padding = {}
    for side in (LEFT, RIGHT):
        padding[side] = gap / 2 if slot.lanes[side] else max(gap / 2 - beside_cell, 0)

    shift = x + padding[LEFT] - slot.edge(LEFT) + spare
    slot.left = slot.left + shift - spare
    slot.right = slot.right + shift + spare
    for box in boxes:
        box.at += shift
    return slot.edge(RIGHT) + padding[RIGHT] + _BETWEEN_SLOTS
