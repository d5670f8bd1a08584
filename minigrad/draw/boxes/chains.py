"""Fewer boxes in a step: some join the box that they feed."""

from collections import Counter
from collections.abc import Hashable

from minigrad.draw.boxes.parts import Box, Wire, Wires, by_ends
from minigrad.engine import ops
from minigrad.support.grouping import gathered

_MOST_IN_A_COLUMN = 5


def shortened_chains(boxes: list[Box], wires: list[Wire]) -> tuple[list[Box], list[Wire]]:
    """A cell or a named stage takes in the concat before it. In a tall picture, layers in a chain join."""
    into = _boxes_to_join(boxes, wires)
    for box in sorted(into, key=lambda box: -box.nodes[-1].serial):
        target = into.get(into[box], into[box])  # the end of its chain
        into[box] = target
        target.nodes = box.nodes + target.nodes
        if not target.is_named:
            target.caption = f"{box.caption}, {target.caption}"

    joined = Wires()
    for wire in wires:
        if wire.source not in into:
            joined.reroute(wire, wire.source, into.get(wire.target, wire.target))
    return [box for box in boxes if box not in into], list(joined.values())


def _boxes_to_join(boxes: list[Box], wires: list[Wire]) -> dict[Box, Box]:
    """A box joins the next only if it can in every step, so that the steps stay alike."""
    is_tall = _height(boxes) > _MOST_IN_A_COLUMN
    arriving, leaving = by_ends(wires)

    def next_box(box: Box) -> Box | None:
        targets = {wire.target for wire in leaving[box]}
        if not _is_plain(box) or len(targets) != 1:
            return None
        target = targets.pop()
        if target.column != box.column:
            return None
        if target.step or target.is_named:
            is_concat = [node.op for node in box.nodes] == [ops.concat]
            return target if is_concat else None
        is_only_source = all(wire.source is box for wire in arriving[target])
        return target if is_tall and is_only_source and _is_plain(target) else None

    into: dict[Box, Box] = {}
    all_series: dict[Hashable, list[Box]] = gathered((box.series, box) for box in boxes)
    for series in all_series.values():
        targets = [target for target in map(next_box, series) if target is not None]
        if len(targets) == len(series):
            into.update(zip(series, targets, strict=True))
    return into


def _height(boxes: list[Box]) -> int:
    """The boxes of the fullest column, and those in no column."""
    counts = Counter(box.column for box in boxes if box.role not in ("state", "loss"))
    in_no_column = counts.pop(None, 0)
    return in_no_column + max(counts.values(), default=0)


def _is_plain(box: Box) -> bool:
    return box.role == "layer" and not box.is_named and not box.is_sequence
