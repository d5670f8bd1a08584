"""Numbers and names as a picture shows them."""

import functools
import html
import math
import unicodedata
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from minigrad.draw.symbols import Run, runs_of
from minigrad.engine import Array

INK = "#1f2733"
GREY = "#5d6878"
RED = "#a8142b"
TEAL = "#00695f"  # for a step's factor
ALARM = "#6a00d4"  # for NaN and inf
LONGEST_NAME = 40
SMALLEST_TYPE = 12  # in points
SUBSCRIPT_SIZE = 0.83  # of its line's size, as in Graphviz's PNG and PDF
SUBSCRIPT_ROOM = 3  # under a line that has one

_SUBSCRIPTS = str.maketrans("-0123456789", "₋₀₁₂₃₄₅₆₇₈₉")


class Line(NamedTuple):
    """One line of a label."""

    text: str
    size: float = 12
    colour: str = INK
    is_gradient: bool = False  # a frame hides it until the backward pass gets here
    answer: str = ""  # the computed numbers with which the text ends. An exercise leaves them blank
    symbols: frozenset[str] = frozenset()  # the names that are set as symbols, wherever the text has them

    @property
    def runs(self) -> tuple[Run, ...]:
        return runs_of(self.text, self.symbols) if self.symbols else (Run(self.text),)

    @property
    def points(self) -> float:
        """The size in print. Nothing is smaller than can be read from the back of a room."""
        return max(self.size + 1, SMALLEST_TYPE)

    @property
    def width(self) -> float:
        ems = sum(_width_in_ems(text) * (SUBSCRIPT_SIZE if is_subscript else 1) for text, is_subscript in self.runs)
        return self.points * ems

    @property
    def has_subscript(self) -> bool:
        return bool(self.symbols) and len(self.runs) > 1

    @property
    def height(self) -> float:
        return 1.2 * self.points + (SUBSCRIPT_ROOM if self.has_subscript else 0)

    @property
    def markup(self) -> str:
        """For an HTML-like label. Graphviz reads `\\N` even there, and refuses control characters and empty text."""
        parts = [f"<SUB>{_escaped(text)}</SUB>" if is_subscript else _escaped(text) for text, is_subscript in self.runs]
        return f'<FONT POINT-SIZE="{self.points:g}" COLOR="{self.colour}">{"".join(parts)}</FONT>'


class Extent(NamedTuple):
    width: float
    height: float


@functools.lru_cache(4096)  # steps repeat their words
def _escaped(text: str) -> str:
    return html.escape(printable(text)).replace("\\", "\\\\").replace("]", "&#93;") or " "


@functools.lru_cache(4096)
def _width_in_ems(text: str) -> float:
    return sum(map(_ems, text))


def printable(text: str) -> str:
    return text if text.isprintable() else "".join(map(_printable, text))


def _printable(character: str) -> str:
    """A control character, a surrogate or an unassigned code point becomes its escape sequence."""
    if unicodedata.category(character) in ("Cc", "Cs", "Cn"):
        return repr(character)[1:-1]
    return character


def _ems(character: str) -> float:
    """About the width of a character in DejaVu Sans."""
    if character in " .,:;·|'ijlI":
        return 0.32
    if character in "()[]frt₀₁₂₃₄₅₆₇₈₉²ₜ":
        return 0.41
    if character in "mwMW@…" or unicodedata.east_asian_width(character) in "WF":
        return 1.0
    if character in "+−×÷=⊙→←":
        return 0.84
    if character.isupper() or character == "∇":
        return 0.7
    return 0.635


def extent(lines: Sequence[Line]) -> Extent:
    return _extent(tuple(lines))


@functools.lru_cache(4096)
def _extent(lines: tuple[Line, ...]) -> Extent:
    width = max((line.width for line in lines), default=0)
    height = sum(line.height for line in lines)
    return Extent(width, height)


def svg_runs(runs: Sequence[Run], points: float) -> str:
    """The content of an SVG text, from runs that are already escaped. Not every viewer knows `baseline-shift`."""
    drop = 0.22 * points
    svg = runs[0].text
    for text, is_subscript in runs[1:]:
        look = f'dy="{drop:.1f}" font-size="{SUBSCRIPT_SIZE * points:.1f}"' if is_subscript else f'dy="{-drop:.1f}"'
        svg += f"<tspan {look}>{text}</tspan>"
    return svg


def shortened(name: str) -> str:
    return name if len(name) <= LONGEST_NAME else name[: LONGEST_NAME - 1] + "…"


def subscripted(name: str, number: int | None) -> str:
    return name if number is None else name + str(number).translate(_SUBSCRIPTS)


def number(value: float, digits: int = 3) -> str:
    if math.isnan(value):
        return "NaN"
    rounded = float(f"{value:.{digits}g}") + 0.0  # adding 0 turns −0 into 0
    if rounded == 0 or math.isinf(rounded) or 1e-3 <= abs(rounded) < 1e4:
        return f"{rounded:g}".replace("-", "−")
    mantissa, exponent = f"{rounded:.1e}".split("e")
    return f"{mantissa.removesuffix('.0')}e{int(exponent)}".replace("-", "−")


def value_line(array: Array, most: int = 4) -> Line:
    """The values if there are at most `most`, and otherwise their mean."""
    flat = np.asarray(array).reshape(-1)
    with np.errstate(all="ignore"):
        mean = float(flat.mean(dtype=np.float64)) if flat.size else 0
    is_float = flat.dtype.kind == "f"
    words = ""
    if flat.size == 1:
        text = number(mean) if is_float else str(flat[0])
    elif flat.size <= most:
        items = [number(item, 2) if is_float else str(item) for item in flat.tolist()]
        text = "[" + "  ".join(items) + "]"
    else:
        words, text = "mean ", number(mean, 2)
    colour = GREY if math.isfinite(mean) else ALARM
    return Line(words + text, 9, colour, answer=text)


def gradient_line(size: float, name: str = "") -> Line:
    colour = RED if math.isfinite(size) else ALARM
    text = number(size)
    return Line(f"∇{name} {text}", 9, colour, is_gradient=True, answer=text)
