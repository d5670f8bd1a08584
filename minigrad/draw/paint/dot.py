"""Shapes, text and arrows at given positions, written as DOT. Units are points, and y grows upward."""

import itertools
import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple

import graphviz

from minigrad.draw.layout.shapes import Curve, Point, Shape, rounded, toward
from minigrad.draw.paint.scale import Scale
from minigrad.draw.text import ALARM, INK, Line, extent

FONT = "DejaVu Sans,Verdana,Noto Sans CJK KR,sans-serif"  # Verdana has DejaVu's widths
_PAD = 9
_UNSEEN = "shape=point width=0 height=0 style=invis"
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


class Rectangle(NamedTuple):
    x: float  # of its centre
    y: float
    width: float
    height: float


class _Halo(NamedTuple):
    width: float
    statement: str


class Dot:
    """A DOT graph being written, and its bounding box. Panels lie lowest, then gradients, arrows and shapes."""

    def __init__(self, scale: Scale, language: str) -> None:
        self.scale, self.language = scale, language
        self._panels: list[str] = []
        self._halos: list[_Halo] = []
        self._marks: list[str] = []
        self._hiding = ""
        self._serial = itertools.count()
        self.taken: list[Rectangle] = []  # by what is painted so far
        self.left = self.bottom = math.inf
        self.right = self.top = -math.inf

    @contextmanager
    def only_if(self, is_shown: bool) -> Iterator[None]:
        """Hide what is painted in this block unless `is_shown`. It still takes room, so all frames have one size."""
        before = self._hiding
        self._hiding = before if is_shown else " style=invis"
        yield
        self._hiding = before

    def _cover(self, centre: Point, width: float = 0, height: float = 0) -> None:
        self.taken.append(Rectangle(centre.real, centre.imag, width, height))
        self.left = min(self.left, centre.real - width / 2)
        self.right = max(self.right, centre.real + width / 2)
        self.bottom = min(self.bottom, centre.imag - height / 2)
        self.top = max(self.top, centre.imag + height / 2)

    def _node(self, name: str, at: Point, width: float, height: float, attributes: str) -> None:
        self._cover(at, width, height)
        name = name or f"m{next(self._serial)}"
        size = f"width={width / 72:.3f} height={height / 72:.3f}"
        self._marks.append(f'\t{name} [id={name} pos="{_xy(at)}" {size} {attributes}{self._hiding}]\n')

    def shape(self, shape: Shape, has_gradient: bool) -> None:
        lines = []
        for line in shape.lines:
            is_hidden = line.is_gradient and not has_gradient
            lines.append(line._replace(text="", colour=INK) if is_hidden else line)
        style = "filled" if shape.round else "filled,rounded"
        if shape.role == "fold":
            style += ",dashed"
        look = f'class="{shape.role}" style="{style}" fillcolor="{FILLS[shape.role]}"'
        if shape.round:
            look += " shape=circle"
        if any(line.colour == ALARM for line in lines):
            look += f' color="{ALARM}" penwidth=3'
        self._node(shape.id, shape.at, shape.width, shape.height, f"{look} label={_label(lines)}")

    def text(self, at: Point, *lines: Line, align: int = 0, name: str = "") -> None:
        """With `align` RIGHT (1) the text stands to the right of the point, and with LEFT (−1) to its left."""
        width, height = extent(list(lines))
        centre = at + align * width / 2
        self._node(name, centre, width, height, f'class="text" shape=none label={_label(lines)}')

    def _cover_curve(self, curve: Curve, width: float) -> None:
        for start, end in itertools.pairwise(curve[::3]):
            size = end - start
            self._cover((start + end) / 2, abs(size.real) + width, abs(size.imag) + width)

    def bar(self, centre: Point, width: float, height: float, colour: str) -> None:
        self._node("", centre, width, height, f'class="bar" style=filled penwidth=0 fillcolor="{colour}" label=""')

    def panel(self, centre: Point, width: float, height: float, fill: str, name: str) -> None:
        half = complex(width, height) / 2
        self._cover(centre - half)  # only its corners: text may stand on it
        self._cover(centre + half)
        look = f'bb="{_xy(centre - half)},{_xy(centre + half)}" style="filled,rounded" color="#c3ccd8"'
        body = f'id={name} {look} fillcolor="{fill}"{self._hiding} in_{name} [pos="{_xy(centre)}" {_UNSEEN}]'
        self._panels.append(f"\tsubgraph cluster_{name} {{ {body} }}\n")

    def arrow(self, curve: Curve, name: str, ends: Sequence[str], head: bool, dashed: bool) -> None:
        """A value flowing forward. `ends` are the ids of its two nodes, or "" where it has none."""
        self._cover_curve(curve, 3)
        tail, tip = (end or "origin" for end in ends)
        look = " style=dashed" if dashed else ""
        spline = _spline(curve, 6.5 if head else 0)
        self._marks.append(f'\t{tail} -> {tip} [id={name} pos="{spline}"{look}{self._hiding}]\n')

    def gradient_arrow(self, curve: Curve, size: float, name: str) -> None:
        """A gradient flowing back, beside the value's arrow."""
        width = self.scale.width(size)
        tip = curve[-1]
        length = 6 + 1.2 * width
        direction = toward(0, tip - curve[-3], 1)
        base = tip - length * direction
        self.stroke(rounded([curve[0], base + direction]), size, width, name)
        # Graphviz versions size a thick arrow's head differently, so the head is a thin edge of its own.
        head = _spline(rounded([base - direction, tip]), length)
        look = f'color="{self.scale.colour(size)}" arrowsize={length / 10:.2f}{self._hiding}'
        self._marks.append(f'\torigin -> origin [id="{name}head" class="head" pos="{head}" {look}]\n')

    def stroke(self, curve: Curve, size: float, width: float, name: str, paler: float = 0) -> None:
        """A gradient's line, under the values' arrows. Along one of them, it is a halo."""
        self._cover_curve(curve, width + 1)
        dashes = "" if math.isfinite(size) else " style=dashed"
        look = f'color="{self.scale.colour(size, paler)}" penwidth={width:.1f}{dashes}{self._hiding}'
        statement = f'\torigin -> origin [id="{name}" class="grad" pos="{_spline(curve, 0)}" {look}]\n'
        self._halos.append(_Halo(width, statement))

    def inches(self) -> tuple[float, float]:
        """Width and height, with the padding."""
        width = self.right - self.left + 2 * _PAD
        height = self.top - self.bottom + 2 * _PAD
        return width / 72, height / 72

    def digraph(self) -> Any:
        low = _xy(complex(self.left, self.bottom))
        high = _xy(complex(self.right, self.top))
        thinnest_first = sorted(self._halos, key=lambda halo: halo.width)
        halos = [halo.statement for halo in thinnest_first]
        graph = graphviz.Digraph("minigrad", edge_attr={"color": "#39424e", "arrowsize": "0.65"})
        graph.graph_attr.update(layout="nop2", bb=f"{low},{high}", pad=f"{_PAD / 72:.3f}", outputorder="edgesfirst")
        graph.node_attr.update(shape="box", fixedsize="shape", margin="0", fontname=FONT, color="#556070")
        graph.body = [f'\torigin [pos="{low}" {_UNSEEN}]\n', *self._panels, *halos, *self._marks]
        return graph


def _xy(point: Point) -> str:
    return f"{point.real:.1f},{point.imag:.1f}"


def _label(lines: Sequence[Line]) -> str:
    rows = "".join(f"<TR><TD>{line.markup}</TD></TR>" for line in lines)
    return f'<<TABLE BORDER="0" CELLPADDING="0" CELLSPACING="0">{rows}</TABLE>>' if lines else '""'


def _spline(curve: Curve, head: float) -> str:
    """The `pos` of an edge. With a head, the line stops short and the head fills the rest."""
    if not head:
        return " ".join(map(_xy, curve))
    tip = curve[-1]
    earlier = [point for point in curve if abs(point - tip) > 0.5]
    before = earlier[-1] if earlier else tip - 1
    base = toward(tip, before, head)
    shortened = [base if abs(point - tip) < head else point for point in curve]
    return f"e,{_xy(tip)} " + " ".join(map(_xy, shortened))
