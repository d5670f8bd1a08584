"""Which parts of a picture each frame of an animation shows."""

import math
from collections.abc import Mapping
from typing import NamedTuple

from minigrad.draw.boxes.parts import Box
from minigrad.draw.layout import Layout
from minigrad.support.grouping import gathered


class Frame(NamedTuple):
    """Shows the boxes up to the moment `forward`, and the gradients back to the moment `backward`. By default, all."""

    moments: Mapping[Box, int] = {}  # when the forward pass computes each box
    forward: float = math.inf
    backward: float = 0

    @property
    def is_backward(self) -> bool:
        """Whether the backward pass has begun."""
        return self.backward < math.inf

    def has_value(self, box: Box) -> bool:
        return self.moments.get(box, 0) <= self.forward

    def has_gradient(self, box: Box) -> bool:
        return self.moments.get(box, 0) >= self.backward

    def within(self, cell: Box) -> "Frame":
        """The frame for the inside of an open cell, whose gradients all appear at once."""
        return Frame() if self.has_gradient(cell) else Frame(backward=math.inf)


def frames_of(layout: Layout) -> list[Frame]:
    moments = _moments(layout)
    in_order = sorted(set(moments.values()))
    frames = [Frame(moments, forward=moment, backward=math.inf) for moment in in_order]
    if layout.diagram.has_grads:
        frames += [Frame(moments, backward=moment) for moment in reversed(in_order)]
    return frames


def _moments(layout: Layout) -> dict[Box, int]:
    """A box appears with its step, but never before a box that it reads."""
    moments = _moments_of_steps(layout)
    has_changed = True
    while has_changed:
        has_changed = False
        for wire in layout.outermost.wires:
            if moments[wire.target] < moments[wire.source]:
                moments[wire.target] = moments[wire.source]
                has_changed = True
    return moments


def _moments_of_steps(layout: Layout) -> dict[Box, int]:
    """A box's moment is its column. A reverse row takes the columns in the opposite order."""
    diagram, boxes = layout.diagram, layout.outermost.boxes
    # For each column, the first column of its sequence.
    starts = {span.start: span.start - diagram.times[span.start] for span, _ in diagram.spans}
    sequences = gathered((start, column) for column, start in starts.items())
    bidirectional = {starts[box.column] for box in boxes if box.column is not None and box.direction < 0}

    moments: dict[Box, int] = {}
    for box in boxes:
        if box.column is None:
            moments[box] = min(starts)
            continue
        start = starts[box.column]
        columns = sequences[start]
        if box.step is None and start in bidirectional:  # it appears as soon as what it reads has
            moments[box] = columns[0]
        elif box.direction < 0:
            moments[box] = columns[-1 - columns.index(box.column)]
        else:
            moments[box] = box.column
    return moments
