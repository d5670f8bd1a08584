"""A canvas for the page. Steps look alike, so each kind of mark is written as SVG only once, as a stencil.

A mark is a stencil, the x at which it stands, and what fills its blanks: texts, or a gradient's colour and width.
A page has many marks, so each is one string: its id and then those, with tabs between them.
"""

import math
from collections.abc import Callable, Hashable, Sequence
from typing import Any, NamedTuple, TypeAlias

from minigrad.draw.layout.shapes import Curve, Point, Shape, rounded
from minigrad.draw.paint.canvas import (
    ARROW_COLOUR,
    FILLS,
    FONT,
    OUTLINE_COLOUR,
    PAD,
    PANEL_OUTLINE_COLOUR,
    Canvas,
    before_head,
)
from minigrad.draw.paint.scale import Scale
from minigrad.draw.symbols import Run
from minigrad.draw.text import ALARM, SUBSCRIPT_ROOM, Line, printable, svg_runs

_BLANK = "{}"
_DASHES = ' stroke-dasharray="5,2"'
_CORNER_RADIUS = 12
_ASCENT = 0.93  # from the top of a line of text to its baseline, in ems
_TEXT_WIDTH_STEP = 100  # texts of about one width share a stencil

_Style: TypeAlias = tuple[float, str, int]  # the size and the colour of a line of text, and the number of its runs


class _Stencil(NamedTuple):
    classes: str
    svg: str
    left: float  # how far it reaches, from the mark's x
    right: float


class Stencils(Canvas):
    def __init__(self, scale: Scale, language: str) -> None:
        super().__init__(scale, language)
        self._stencils: dict[_Stencil, int] = {}
        self._numbers: dict[Hashable, int] = {}  # of the stencils, by the call that makes them
        self._panels: list[str] = []
        self._halos: list[tuple[float, str]] = []
        self._edges: list[str] = []
        self._nodes: list[str] = []

    def _stencil(self, *call: Any) -> int:
        """The number of the stencil that a function makes from its arguments. It is called only the first time."""
        number = self._numbers.get(call)
        if number is None:
            make: Callable[..., _Stencil] = call[0]
            number = self._stencils.setdefault(make(*call[1:]), len(self._stencils))
            self._numbers[call] = number
        return number

    def _write_shape(self, shape: Shape, lines: Sequence[Line]) -> None:
        stencil = self._stencil(
            _shape, shape.role, shape.round, shape.at.imag, shape.width, shape.height, _styles(lines)
        )
        self._nodes.append(f"{shape.id}\t{round(shape.at.real)}\t{stencil}{_texts(lines)}")

    def _write_text(self, name: str, centre: Point, width: float, height: float, lines: Sequence[Line]) -> None:
        room = _TEXT_WIDTH_STEP * math.ceil(width / _TEXT_WIDTH_STEP)
        stencil = self._stencil(_text, centre.imag, room, _styles(lines))
        self._nodes.append(f"{name}\t{round(centre.real)}\t{stencil}{_texts(lines)}")

    def _write_bar(self, name: str, centre: Point, width: float, height: float, colour: str) -> None:
        stencil = self._stencil(_bar, centre.imag, width, height)
        self._nodes.append(f"{name}\t{round(centre.real)}\t{stencil}\t{colour}")

    def _write_panel(self, name: str, centre: Point, width: float, height: float, fill: str) -> None:
        stencil = self._stencil(_panel, centre.imag, width, height, fill)
        self._panels.append(f"{name}\t{round(centre.real)}\t{stencil}")

    def _write_arrow(self, name: str, curve: Curve, ends: Sequence[str], head: float, dashed: bool) -> None:
        x, from_x = _from_its_start(curve)
        self._edges.append(f"{name}\t{x}\t{self._stencil(_arrow, from_x, head, dashed)}")

    def _write_head(self, name: str, curve: Curve, length: float, colour: str) -> None:
        x, from_x = _from_its_start(curve)
        self._edges.append(f"{name}\t{x}\t{self._stencil(_head, from_x, length)}\t{colour}")

    def _write_stroke(self, name: str, curve: Curve, width: float, colour: str, dashed: bool) -> None:
        x, from_x = _from_its_start(curve)
        stencil = self._stencil(_stroke, from_x, dashed)
        self._halos.append((width, f"{name}\t{x}\t{stencil}\t{colour}\t{width:.1f}"))

    def finished(self) -> dict[str, Any]:
        """An empty SVG, the x of its left edge, the stencils, and the marks from the topmost to the lowest."""
        width, height = (72 * inches for inches in self.inches())
        text_style = f'font-family="{FONT}" text-anchor="middle"'
        group = f'<g transform="translate(0 {self.top + PAD:.1f})" {text_style}></g>'
        frame = f'<svg viewBox="0 0 {width:.1f} {height:.1f}">{group}</svg>'
        thinnest_first = [mark for _, mark in sorted(self._halos, key=lambda halo: halo[0])]
        marks = [*self._panels, *thinnest_first, *self._edges, *self._nodes]
        return {"frame": frame, "left": self.left - PAD, "stencils": list(self._stencils), "marks": marks[::-1]}


def _from_its_start(curve: Curve) -> tuple[int, tuple[Point, ...]]:
    x = curve[0].real
    return round(x), tuple([point - x for point in curve])


def _styles(lines: Sequence[Line]) -> tuple[_Style, ...]:
    return tuple([(line.size, line.colour, len(line.runs)) for line in lines])


def _texts(lines: Sequence[Line]) -> str:
    """Each run after a tab, which `printable` leaves in no text. It is plain text, and the page escapes it."""
    return "".join(["\t" + printable(run.text) for line in lines for run in line.runs])


# The stencils


def _shape(role: str, is_round: bool, y: float, width: float, height: float, styles: Sequence[_Style]) -> _Stencil:
    is_alarm = any(colour == ALARM for _, colour, _ in styles)
    look = f'stroke="{ALARM}" stroke-width="3"' if is_alarm else f'stroke="{OUTLINE_COLOUR}"'
    look += f' fill="{FILLS[role]}"'
    if role == "fold":
        look += _DASHES
    if is_round:
        outline = f'<ellipse {look} cy="{-y:.1f}" rx="{width / 2:.1f}" ry="{height / 2:.1f}"/>'
    else:
        outline = _rounded_rectangle(y, width, height, look)
    return _centred(f"node {role}", outline + _label(y, styles), width)


def _text(y: float, width: float, styles: Sequence[_Style]) -> _Stencil:
    return _centred("node text", _label(y, styles), width)


def _bar(y: float, width: float, height: float) -> _Stencil:
    place = f'x="{-width / 2:.1f}" y="{-y - height / 2:.1f}" width="{width:.1f}" height="{height:.1f}"'
    return _centred("node bar", f'<rect fill="{_BLANK}" {place}/>', width)


def _panel(y: float, width: float, height: float, fill: str) -> _Stencil:
    look = f'fill="{fill}" stroke="{PANEL_OUTLINE_COLOUR}"'
    return _centred("cluster", _rounded_rectangle(y, width, height, look), width)


def _arrow(curve: Curve, head: float, dashed: bool) -> _Stencil:
    look = f'fill="none" stroke="{ARROW_COLOUR}"' + (_DASHES if dashed else "")
    if not head:
        return _along("edge", _path(curve, look), curve)
    line = before_head(curve, head)
    triangle = _triangle(line[-1], curve[-1], f'fill="{ARROW_COLOUR}" stroke="{ARROW_COLOUR}"')
    return _along("edge", _path(line, look) + triangle, curve)


def _head(curve: Curve, length: float) -> _Stencil:
    base = before_head(curve, length)[-1]
    look = f'color="{_BLANK}" fill="currentColor" stroke="currentColor"'
    return _along("edge head", _triangle(base, curve[-1], look), curve)


def _stroke(curve: Curve, dashed: bool) -> _Stencil:
    look = f'fill="none" stroke="{_BLANK}" stroke-width="{_BLANK}"' + (_DASHES if dashed else "")
    return _along("edge grad", _path(curve, look), curve)


def _centred(classes: str, svg: str, width: float) -> _Stencil:
    half = math.ceil(width / 2)
    return _Stencil(classes, svg, -half, half)


def _along(classes: str, svg: str, curve: Curve) -> _Stencil:
    xs = [round(point.real) for point in curve]
    return _Stencil(classes, svg, min(xs), max(xs))


# SVG elements. There, y grows downward.


def _label(y: float, styles: Sequence[_Style]) -> str:
    lines = [Line(_BLANK, size, colour) for size, colour, _ in styles]
    rooms = [SUBSCRIPT_ROOM if count > 1 else 0 for _, _, count in styles]
    top = y + (sum(line.height for line in lines) + sum(rooms)) / 2
    svg = ""
    for line, room, (_, _, count) in zip(lines, rooms, styles, strict=True):
        text = svg_runs([Run(_BLANK, is_subscript=i % 2 == 1) for i in range(count)], line.points)
        baseline = top - _ASCENT * line.points
        svg += f'<text y="{-baseline:.1f}" font-size="{line.points:g}" fill="{line.colour}">{text}</text>'
        top -= line.height + room
    return svg


def _rounded_rectangle(y: float, width: float, height: float, look: str) -> str:
    left, right = -width / 2, width / 2
    bottom, top = y - height / 2, y + height / 2
    corners = [complex(right, top), complex(right, bottom), complex(left, bottom), complex(left, top)]
    start = complex(0, top)
    return _path(rounded([start, *corners, start], min(_CORNER_RADIUS, width / 3, height / 3)), look)


def _triangle(base: Point, tip: Point, look: str) -> str:
    aside = 0.35j * (tip - base)
    return f'<polygon {look} points="{_points([base + aside, tip, base - aside])}"/>'


def _path(curve: Curve, look: str) -> str:
    return f'<path {look} d="M{_points(curve[:1])}C{_points(curve[1:])}"/>'


def _points(points: Sequence[Point]) -> str:
    return " ".join(f"{point.real:z.1f},{-point.imag:z.1f}" for point in points)
