"""A canvas that writes DOT, for Graphviz to turn into SVG, PNG or PDF."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import graphviz

from minigrad.draw.layout.shapes import Curve, Point, Shape
from minigrad.draw.paint.canvas import (
    ARROW_COLOUR,
    ARROW_HEAD,
    FILLS,
    FONT,
    OUTLINE_COLOUR,
    PAD,
    PANEL_OUTLINE_COLOUR,
    Canvas,
    before_head,
)
from minigrad.draw.paint.scale import Scale
from minigrad.draw.text import ALARM, SUBSCRIPT_ROOM, Line

_UNSEEN = "shape=point width=0 height=0 style=invis"


class _Halo(NamedTuple):
    width: float
    statement: str


class Dot(Canvas):
    def __init__(self, scale: Scale, language: str) -> None:
        super().__init__(scale, language)
        self._panels: list[str] = []
        self._halos: list[_Halo] = []
        self._marks: list[str] = []

    @property
    def _hiding(self) -> str:
        return " style=invis" if self._is_hidden else ""

    def _node(self, name: str, at: Point, width: float, height: float, attributes: str) -> None:
        size = f"width={width / 72:.3f} height={height / 72:.3f}"
        self._marks.append(f'\t{name} [id={name} pos="{_xy(at)}" {size} {attributes}{self._hiding}]\n')

    def _write_shape(self, shape: Shape, lines: Sequence[Line]) -> None:
        style = "filled" if shape.round else "filled,rounded"
        if shape.role == "fold":
            style += ",dashed"
        look = f'class="{shape.role}" style="{style}" fillcolor="{FILLS[shape.role]}"'
        if shape.round:
            look += " shape=circle"
        if any(line.colour == ALARM for line in lines):
            look += f' color="{ALARM}" penwidth=3'
        self._node(shape.id, shape.at, shape.width, shape.height, f"{look} label={self._label(lines, shape)}")

    def _write_text(self, name: str, centre: Point, width: float, height: float, lines: Sequence[Line]) -> None:
        self._node(name, centre, width, height, f'class="text" shape=none label={self._label(lines)}')

    def _label(self, lines: Sequence[Line], shape: Shape | None = None) -> str:
        rows = []
        for line in lines:
            rows.append(f"<TD>{self._markup(line, shape)}</TD>")
            if line.has_subscript:
                rows.append(f'<TD HEIGHT="{SUBSCRIPT_ROOM}"></TD>')
        return f"<{table(rows)}>" if lines else '""'

    def _markup(self, line: Line, shape: Shape | None) -> str:
        return line.markup

    def _write_bar(self, name: str, centre: Point, width: float, height: float, colour: str) -> None:
        self._node(name, centre, width, height, f'class="bar" style=filled penwidth=0 fillcolor="{colour}" label=""')

    def _write_panel(self, name: str, centre: Point, width: float, height: float, fill: str) -> None:
        half = complex(width, height) / 2
        look = f'bb="{_xy(centre - half)},{_xy(centre + half)}" style="filled,rounded" color="{PANEL_OUTLINE_COLOUR}"'
        body = f'id={name} {look} fillcolor="{fill}"{self._hiding} in_{name} [pos="{_xy(centre)}" {_UNSEEN}]'
        self._panels.append(f"\tsubgraph cluster_{name} {{ {body} }}\n")

    def _write_arrow(self, name: str, curve: Curve, ends: Sequence[str], head: float, dashed: bool) -> None:
        tail, tip = (end or "origin" for end in ends)
        look = " style=dashed" if dashed else ""
        self._marks.append(f'\t{tail} -> {tip} [id={name} pos="{_spline(curve, head)}"{look}{self._hiding}]\n')

    def _write_head(self, name: str, curve: Curve, length: float, colour: str) -> None:
        look = f'color="{colour}" arrowsize={length / 10:.2f}{self._hiding}'
        self._marks.append(f'\torigin -> origin [id="{name}" class="head" pos="{_spline(curve, length)}" {look}]\n')

    def _write_stroke(self, name: str, curve: Curve, width: float, colour: str, dashed: bool) -> None:
        dashes = " style=dashed" if dashed else ""
        look = f'color="{colour}" penwidth={width:.1f}{dashes}{self._hiding}'
        statement = f'\torigin -> origin [id="{name}" class="grad" pos="{_spline(curve, 0)}" {look}]\n'
        self._halos.append(_Halo(width, statement))

    def finished(self) -> Any:
        """A `graphviz.Digraph`."""
        low, high = map(_xy, self.taken.corners())
        thinnest_first = sorted(self._halos, key=lambda halo: halo.width)
        halos = [halo.statement for halo in thinnest_first]
        graph = graphviz.Digraph("minigrad", edge_attr={"color": ARROW_COLOUR, "arrowsize": f"{ARROW_HEAD / 10}"})
        graph.graph_attr.update(layout="nop2", bb=f"{low},{high}", pad=f"{PAD / 72:.3f}", outputorder="edgesfirst")
        graph.node_attr.update(shape="box", fixedsize="shape", margin="0", fontname=FONT, color=OUTLINE_COLOUR)
        graph.body = [f'\torigin [pos="{low}" {_UNSEEN}]\n', *self._panels, *halos, *self._marks]
        return graph


def _xy(point: Point) -> str:
    return f"{point.real:.1f},{point.imag:.1f}"


def table(rows: Sequence[str]) -> str:
    """Each row is the markup of its cells."""
    body = "".join(f"<TR>{row}</TR>" for row in rows)
    return f'<TABLE BORDER="0" CELLPADDING="0" CELLSPACING="0">{body}</TABLE>'


def _spline(curve: Curve, head: float) -> str:
    """The `pos` of an edge."""
    if not head:
        return " ".join(map(_xy, curve))
    return f"e,{_xy(curve[-1])} " + " ".join(map(_xy, before_head(curve, head)))
