"""Shapes, text and arrows at given positions. Units are points, and y grows upward."""

import math
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import Any

from minigrad.draw.layout.shapes import Curve, Point, Shape, rounded, toward
from minigrad.draw.paint.coverage import Coverage
from minigrad.draw.paint.scale import Scale
from minigrad.draw.text import Line, extent

FONT = "DejaVu Sans,Verdana,Noto Sans CJK KR,sans-serif"  # Verdana has DejaVu's widths
PAD = 9
ARROW_HEAD = 6.5
ARROW_COLOUR = "#39424e"
OUTLINE_COLOUR = "#556070"
PANEL_OUTLINE_COLOUR = "#c3ccd8"
FILLS = {
    "input": "#dbeafe",
    "state": "#ffffff",
    "weight": "#dfe1f7",
    "cell": "#dff2e1",
    "reverse": "#d8f0f0",
    "gate": "#fff3c4",
    "op": "#ffffff",
    "layer": "#ffffff",
    "output": "#ebdcf9",
    "loss": "#fde2e4",
    "fold": "#ffffff",
}


class Canvas(ABC):
    """A picture being painted. Panels lie lowest, then gradients from thin to thick, then arrows and shapes.

    A subclass writes the marks down: `Dot` for a still picture, and `Stencils` for the page.
    """

    def __init__(self, scale: Scale, language: str) -> None:
        self.scale, self.language = scale, language
        self.taken = Coverage()
        self.symbols: frozenset[str] = frozenset()  # for the names in the labels that are made while painting
        self.tells_gradients = True  # False in an exercise that asks for them
        self._is_hidden = False
        self._count = 0  # of the marks that have no name of their own

    def only_if(self, is_shown: bool) -> AbstractContextManager[None]:
        """Hide what is painted in this block unless `is_shown`. It still takes room, so all frames have one size."""
        return nullcontext() if is_shown else self._hidden()

    @contextmanager
    def _hidden(self) -> Iterator[None]:
        before = self._is_hidden
        self._is_hidden = True
        yield
        self._is_hidden = before

    def telling_gradients(self) -> AbstractContextManager[None]:
        """For marks that tell a gradient's size. An exercise that asks for it leaves them out, and keeps their room."""
        return nullcontext()

    @contextmanager
    def taking_no_room(self) -> Iterator[None]:
        """For marks that only an exercise has. They must not move anything away from its place in the key."""
        taken, self.taken = self.taken, Coverage()
        yield
        self.taken = taken

    @property
    def left(self) -> float:
        return self.taken.corners()[0].real

    @property
    def bottom(self) -> float:
        return self.taken.corners()[0].imag

    @property
    def right(self) -> float:
        return self.taken.corners()[1].real

    @property
    def top(self) -> float:
        return self.taken.corners()[1].imag

    def inches(self) -> tuple[float, float]:
        """Width and height, with the padding."""
        lower_left, upper_right = self.taken.corners()
        size = upper_right - lower_left
        return (size.real + 2 * PAD) / 72, (size.imag + 2 * PAD) / 72

    def _new_name(self) -> str:
        self._count += 1
        return f"m{self._count - 1}"

    def shape(self, shape: Shape, has_gradient: bool) -> None:
        self.taken.add(shape.at, shape.width, shape.height)
        lines = shape.lines
        if not has_gradient:
            lines = [Line("", line.size) if line.is_gradient else line for line in lines]
        self._write_shape(shape, lines)

    def text(self, at: Point, *lines: Line, align: int = 0, name: str = "") -> None:
        """With `align` RIGHT (1) the text stands to the right of the point, and with LEFT (−1) to its left."""
        width, height = extent(lines)
        centre = at + align * width / 2
        self.taken.add(centre, width, height)
        self._write_text(name or self._new_name(), centre, width, height, lines)

    def bar(self, centre: Point, width: float, height: float, colour: str) -> None:
        self.taken.add(centre, width, height)
        self._write_bar(self._new_name(), centre, width, height, colour)

    def panel(self, centre: Point, width: float, height: float, fill: str, name: str) -> None:
        half = complex(width, height) / 2
        self.taken.add(centre - half)  # only its corners: text may stand on it
        self.taken.add(centre + half)
        self._write_panel(name, centre, width, height, fill)

    def arrow(self, curve: Curve, name: str, ends: Sequence[str], head: bool, dashed: bool) -> None:
        """A value flowing forward. `ends` are the ids of its two nodes, or "" where it has none."""
        self.taken.add_curve(curve, 3)
        self._write_arrow(name, curve, ends, ARROW_HEAD if head else 0, dashed)

    def gradient_arrow(self, curve: Curve, size: float | None, name: str) -> None:
        """A gradient flowing back, beside the value's arrow."""
        width = self.scale.width(size)
        tip = curve[-1]
        length = 6 + 1.2 * width
        direction = toward(0, tip - curve[-3], 1)
        base = tip - length * direction
        self.stroke(rounded([curve[0], base + direction]), size, width, name)
        # Graphviz versions size a thick arrow's head differently, so the head is a thin edge of its own.
        self._write_head(f"{name}head", rounded([base - direction, tip]), length, self.scale.colour(size))

    def stroke(self, curve: Curve, size: float | None, width: float, name: str, paler: float = 0) -> None:
        """A gradient's line, under the values' arrows. Along one of them, it is a halo."""
        self.taken.add_curve(curve, width + 1)
        is_alarm = size is not None and not math.isfinite(size)
        self._write_stroke(name, curve, width, self.scale.colour(size, paler), dashed=is_alarm)

    @abstractmethod
    def finished(self) -> Any: ...

    @abstractmethod
    def _write_shape(self, shape: Shape, lines: Sequence[Line]) -> None: ...

    @abstractmethod
    def _write_text(self, name: str, centre: Point, width: float, height: float, lines: Sequence[Line]) -> None: ...

    @abstractmethod
    def _write_bar(self, name: str, centre: Point, width: float, height: float, colour: str) -> None: ...

    @abstractmethod
    def _write_panel(self, name: str, centre: Point, width: float, height: float, fill: str) -> None: ...

    @abstractmethod
    def _write_arrow(self, name: str, curve: Curve, ends: Sequence[str], head: float, dashed: bool) -> None: ...

    @abstractmethod
    def _write_head(self, name: str, curve: Curve, length: float, colour: str) -> None: ...

    @abstractmethod
    def _write_stroke(self, name: str, curve: Curve, width: float, colour: str, dashed: bool) -> None: ...


def before_head(curve: Curve, head: float) -> Curve:
    """The curve, stopped short so that a head of this length fills the rest."""
    tip = curve[-1]
    earlier = [point for point in curve if abs(point - tip) > 0.5]
    before = earlier[-1] if earlier else tip - 1
    base = toward(tip, before, head)
    return [base if abs(point - tip) < head else point for point in curve]
