"""A diagram rolled up: one box for each series, and a state that loops back into its cell."""

from collections.abc import Hashable, Sequence
from dataclasses import replace

from minigrad.draw.boxes.parts import Box, Diagram, Wire
from minigrad.draw.text import GREY, Line, subscripted
from minigrad.support.grouping import gathered


def rolled_up(diagram: Diagram) -> Diagram:
    """The diagram must show no values or gradients: each would be true of one step only."""
    # For each column, the first column of its sequence.
    starts = {span.start: span.start - diagram.times[span.start] for span, _ in diagram.spans}
    merged = _merged_boxes(diagram.boxes, starts)
    times = dict.fromkeys(starts.values(), 0)
    return replace(
        diagram,
        boxes=list(dict.fromkeys(merged.values())),
        wires=_merged_wires(diagram.wires, merged),
        spans=[(range(column, column + 1), True) for column in times],
        times=times,
        headings={},
    )


def _merged_boxes(boxes: list[Box], starts: dict[int, int]) -> dict[Box, Box]:
    """For each box, the one that stands for its whole series. An initial state has none: the loop stands for it."""
    kept = [box for box in boxes if box.role != "state"]
    kept.sort(key=lambda box: (box.role != "fold", box.column or 0))  # a series then ends with its last shown step
    groups = gathered((box if box.column is None else box.series, box) for box in kept)
    merged: dict[Box, Box] = {}
    for group in groups.values():
        merged |= dict.fromkeys(group, _generic_box(group, starts))
    return merged


def _generic_box(series: list[Box], starts: dict[int, int]) -> Box:
    """The last box of a series, with t in place of its number. A box that only one step has names that step."""
    last = series[-1]
    if last.column is None:
        return last
    start = starts[last.column]
    t = last.column - start + 1
    box = replace(last, column=start)

    has_several_steps = list(starts.values()).count(start) > 1
    if len(series) == 1 and has_several_steps:
        box.lines = [*box.lines, Line(f"t = {t}", 9, GREY)]
        return box

    subscript = subscripted("", t)
    inner_boxes = box.inside.boxes if box.inside else ()
    for part in [box, *inner_boxes]:
        part.lines = [line._replace(text=line.text.replace(subscript, "ₜ")) for line in part.lines]
    return box


def _merged_wires(wires: list[Wire], merged: dict[Box, Box]) -> list[Wire]:
    """One wire for each pair of boxes and each state. A wire within a step is preferred to one across steps."""
    result: dict[Hashable, Wire] = {}
    for wire in sorted(wires, key=lambda wire: wire.source.column != wire.target.column):
        source = merged.get(wire.source)
        target = merged.get(wire.target)
        if source is None or target is None or source is target:
            continue
        outlet = _same_port(wire.outlet, source.inside.outlets) if source.inside else None
        inlet = _same_port(wire.inlet, target.inside.inlets) if target.inside else None
        new_wire = replace(wire, source=source, target=target, outlet=outlet, inlet=inlet)
        result.setdefault((source, target, wire.state), new_wire)
    return list(result.values())


def _same_port(port: Box | None, ports: Sequence[Box]) -> Box | None:
    """The one of `ports` that does the job of `port`, which may belong to another step."""
    if port is None or port in ports:
        return port
    for other in ports:
        if other.caption == port.caption:
            return other
    return None
