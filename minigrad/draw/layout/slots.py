"""Give each box a slot: its place in the grid from left to right."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from graphlib import TopologicalSorter
from typing import NamedTuple

from minigrad.draw.boxes.parts import Box, by_ends
from minigrad.draw.layout.shapes import LEFT, RIGHT, Arrow, Shape
from minigrad.support.grouping import gathered

LANE = 9  # the room for one vertical wire beside a slot
MARGIN = 8  # between a slot's boxes and the edge of its panel


@dataclass(eq=False)
class Slot:
    """One step, or a run of folded steps. With an empty `span`, a gutter between steps, for boxes such as h₀."""

    index: int
    span: range = range(0)
    is_shown: bool = False
    levels: defaultdict[int, list[Shape]] = field(default_factory=lambda: defaultdict(list))
    lanes: dict[int, int] = field(default_factory=lambda: {LEFT: 0, RIGHT: 0})  # how many on each side
    left: float = 0  # of its boxes
    right: float = 0

    @property
    def middle(self) -> float:
        return (self.left + self.right) / 2

    def lane_x(self, side: int, number: int) -> float:
        return self._beside(side, LANE * (number + 1))

    def edge(self, side: int) -> float:
        """The x of its panel's edge, beyond all the lanes."""
        return self._beside(side, MARGIN + LANE * self.lanes[side])

    def _beside(self, side: int, distance: float) -> float:
        if side == LEFT:
            return self.left - distance
        return self.right + distance

    def is_clear(self, levels: Sequence[int]) -> bool:
        """Whether it has no box at any of these levels."""
        return not any(self.levels.get(level) for level in levels)


class Slots(NamedTuple):
    in_order: list[Slot]
    of: dict[Shape, Slot]
    on_top: list[Shape]  # the boxes above all the steps, such as a total loss


class _Key(NamedTuple):
    """Keys sort as their slots stand, from left to right."""

    span: int  # its number
    side: int = 0  # LEFT or RIGHT for a gutter beside the span, and a multiple of that for one further out


def assign_slots(boxes: Sequence[Shape], wires: Sequence[Arrow], spans: list[tuple[range, bool]]) -> Slots:
    """A box that is in no step goes in a gutter if a step reads it, and otherwise on top."""
    arriving, leaving = by_ends(wires)
    numbers = {span.start: i for i, (span, _) in enumerate(spans)}
    keys = {box: _Key(numbers[box.column]) for box in boxes if box.column is not None}

    sorter = TopologicalSorter[Shape]()
    for box in boxes:
        if box not in keys:
            sources = [wire.source for wire in arriving[box] if wire.source not in keys]
            sorter.add(box, *sources)
    timeless = list(sorter.static_order())

    for box in reversed(timeless):
        key = _key_near_steps(box, arriving[box], leaving[box], keys)
        if key is not None:
            keys[box] = key

    for box in boxes:
        if box.step:
            _line_up_initial_states(arriving[box], leaving, keys)

    on_top = _chain_by_chain([box for box in timeless if box not in keys], arriving)
    for box in on_top:
        keys[box] = _median_key(arriving[box], keys, default=_Key(len(spans) - 1))

    slots = _slots_for(set(keys.values()), spans)
    slot_of = {box: slots[key] for box, key in keys.items()}
    return Slots(list(slots.values()), slot_of, on_top)


def _key_near_steps(box: Shape, arriving: list[Arrow], leaving: list[Arrow], keys: dict[Shape, _Key]) -> _Key | None:
    """A final state or a whole sequence follows its last source. Any other box precedes its first reader."""
    if arriving and (box.is_sequence or box.role == "state"):
        sources = [wire.source for wire in arriving]
        last = max(sources, key=lambda source: keys[source])
        side = 0 if box.is_sequence else last.direction
        return _Key(keys[last].span, side)

    reads = [wire for wire in leaving if wire.target in keys]
    if not reads:
        return None
    first = min(reads, key=lambda wire: keys[wire.target])
    span, side = keys[first.target]
    if side == 0:
        side = -first.target.direction if first.state else LEFT
    is_bridge = span > 0 and side == LEFT and box.role == "layer"
    if is_bridge:  # a layer between an encoder and a decoder shares the gutter after the encoder
        return _Key(span - 1, RIGHT)
    return _Key(span, side)


def _line_up_initial_states(arriving: list[Arrow], leaving: dict[Box, list[Arrow]], keys: dict[Shape, _Key]) -> None:
    """If a cell reads both h₀ and h₋₁, the older stands further out. Fewer steps read that one."""
    starts = gathered((wire.state, wire.source) for wire in arriving if wire.state and wire.source.role == "state")
    for boxes in starts.values():
        newest, *older = sorted(dict.fromkeys(boxes), key=lambda box: -len(leaving[box]))
        key = keys[newest]
        rivals = [box for box in older if keys[box] == key]
        for distance, box in enumerate(rivals, 2):
            keys[box] = _Key(key.span, key.side * distance)


def _chain_by_chain(boxes: list[Shape], arriving: dict[Box, list[Arrow]]) -> list[Shape]:
    """Depth first, so that two branches do not alternate. `boxes` and the result both have sources first."""
    members = set(boxes)
    ordered: dict[Shape, None] = {}
    pending = list(boxes)
    while pending:
        sources = [wire.source for wire in arriving[pending[-1]]]
        waiting = [source for source in sources if source in members and source not in ordered]
        if waiting:
            pending.append(waiting[0])
        else:
            ordered[pending.pop()] = None
    return list(ordered)


def _median_key(arriving: list[Arrow], keys: dict[Shape, _Key], default: _Key) -> _Key:
    if not arriving:
        return default
    sources = sorted(keys[wire.source] for wire in arriving)
    return sources[len(sources) // 2]


def _slots_for(used: set[_Key], spans: list[tuple[range, bool]]) -> dict[_Key, Slot]:
    """A slot for every span, and for each gutter that is used."""
    keys = used | {_Key(i) for i in range(len(spans))}
    slots = {}
    for index, key in enumerate(sorted(keys)):
        if key.side:
            slots[key] = Slot(index)
        else:
            span, is_shown = spans[key.span]
            slots[key] = Slot(index, span, is_shown)
    return slots
