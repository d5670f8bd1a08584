"""A formula as a tree. It is set as a row of pieces, and each piece has its Unicode text and its LaTeX."""

from __future__ import annotations

import math
import re
import unicodedata
from collections.abc import Iterable
from dataclasses import dataclass
from decimal import ROUND_HALF_UP, Context, Decimal
from typing import Any, NamedTuple

import numpy as np

from minigrad.support.symbols import parts_of
from minigrad.unroll.maths.escaping import SIGNS, in_formula, on_one_line

# How tightly an expression holds together. A looser one gets parentheses.
SUM, ELEMENTWISE, PRODUCT, POWER, ATOM = range(5)

PLAIN_SCRIPTS = "0123456789+-()ijklmnstT"
SUBSCRIPTS = dict(zip(PLAIN_SCRIPTS, "₀₁₂₃₄₅₆₇₈₉₊₋₍₎ᵢⱼₖₗₘₙₛₜ", strict=False)) | {"=": "₌"}
SUPERSCRIPTS = dict(zip(PLAIN_SCRIPTS, "⁰¹²³⁴⁵⁶⁷⁸⁹⁺⁻⁽⁾ⁱʲᵏˡᵐⁿˢᵗᵀ", strict=True))

MOST_ENTRIES = 4  # along each axis of a matrix that shows its numbers
_LARGE = 1e5
_WIDEST_FRACTION = 50  # a wider one is written with a slash, so that the line can break inside it
_ACCENTS = {"hat": "\u0302", "tilde": "\u0303", "bar": "\u0304"}


class Piece(NamedTuple):
    text: str
    latex: str
    width: float  # in LaTeX, in widths of a digit
    rows: int = 1
    break_cost: int | None = None  # a line may break before this piece, best where the cost is least


class Expression:
    @property
    def binding(self) -> int:
        return ATOM

    def pieces(self) -> list[Piece]:
        raise NotImplementedError

    @property
    def text(self) -> str:
        return _joined(self.pieces()).text

    @property
    def latex(self) -> str:
        return _joined(self.pieces()).latex


@dataclass(frozen=True)
class Symbol(Expression):
    """A name as the user typed it. `time` is a step's number, or text such as "t-1"."""

    name: str
    time: int | str | None = None
    layer: str = ""

    def pieces(self) -> list[Piece]:
        name = self.name.rstrip("′″‴") or self.name
        primes = unicodedata.normalize("NFKC", self.name[len(name) :])
        if self.time is not None:
            name = name.removesuffix("_t") or name
        base, subscript = parts_of(name)
        is_letter = len(base) == 1 and base.isalpha()
        text = base if re.fullmatch(r"[^\W\d][\w.]*", base) else f'"{on_one_line(base)}"'
        latex = in_formula(base) if is_letter else rf"\mathrm{{{in_formula(base)}}}"
        if subscript in _ACCENTS:
            text, latex, subscript = text + _ACCENTS[subscript], rf"\{subscript}{{{latex}}}", ""

        below = []
        if subscript:
            text += f"_{subscript}"
            below.append(in_formula(subscript) if len(subscript) <= 2 else rf"\mathrm{{{in_formula(subscript)}}}")
        if primes:
            text += primes
            latex = "{" + latex + "'" * len(primes) + "}"
        if self.time is not None:
            text += _script(str(self.time), SUBSCRIPTS, "_")
            below.append(str(self.time))
        if below:
            latex += f"_{{{','.join(below)}}}"
        if self.layer:
            text += _script(f"({self.layer})", SUPERSCRIPTS, "^")
            latex += f"^{{({in_formula(self.layer)})}}"
        wide_letters = sum(not letter.isascii() or letter.isupper() for letter in base)
        scripts = max(len(subscript) + len(str(self.time or "")) + 1, len(self.layer) + 2 * bool(self.layer))
        return [Piece(text, latex, 1.1 * len(base) + wide_letters + 0.9 * scripts)]


@dataclass(frozen=True)
class Number(Expression):
    """0.5 is exact and stays short. 0.36969 is rounded, and so keeps its zero: 0.370."""

    value: float
    digits: int = 3

    @property
    def binding(self) -> int:
        if self.value < 0:
            return SUM
        return ELEMENTWISE if "×" in self.text else ATOM

    def pieces(self) -> list[Piece]:
        sign = "−" if self.value < 0 else ""
        size = abs(float(self.value))
        if math.isnan(size):
            return [Piece("nan", r"\mathrm{nan}", 3)]
        if math.isinf(size):
            return [_signs(f"{sign}∞")]
        if size == 0 or 0.5 * 10**-self.digits <= size < _LARGE:
            return [_signs(sign + _rounded(size, self.digits))]
        places = max(self.digits - 1, 1)
        power = int(f"{size:.{places}e}".partition("e")[2])
        front = _signs(f"{sign}{_rounded(float(Decimal(size).scaleb(-power)), places)}×10")
        return [_joined([front, Piece(_script(str(power), SUPERSCRIPTS, "^"), f"^{{{power}}}", 4)])]


@dataclass(frozen=True)
class Matrix(Expression):
    """In text, one row or one column is a plain list."""

    rows: tuple[tuple[Expression, ...], ...]

    def pieces(self) -> list[Piece]:
        rows = [[_joined(entry.pieces()) for entry in row] for row in self.rows]
        texts = [", ".join(entry.text for entry in row) for row in rows]
        is_vector = len(rows) == 1 or len(rows[0]) == 1
        text = ", ".join(texts if is_vector else [f"[{row}]" for row in texts])
        latex = r" \\ ".join(" & ".join(entry.latex for entry in row) for row in rows)
        width = sum(max(entry.width for entry in column) + 2 for column in zip(*rows, strict=True))
        return [Piece(f"[{text}]", rf"\begin{{bmatrix}} {latex} \end{{bmatrix}}", width + 1, len(rows))]


@dataclass(frozen=True)
class Blank(Expression):
    """An empty box, for a student to fill in."""

    def pieces(self) -> list[Piece]:
        return [Piece("[_____]", r"\boxed{\phantom{-0.000}}", 8)]


@dataclass(frozen=True)
class Dots(Expression):
    def pieces(self) -> list[Piece]:
        return [Piece("…", r"\cdots ", 3)]


@dataclass(frozen=True)
class Negative(Expression):
    of: Expression

    @property
    def binding(self) -> int:
        return SUM

    def pieces(self) -> list[Piece]:
        return [_signs("−"), *_held(self.of, ELEMENTWISE)]


@dataclass(frozen=True)
class Sum(Expression):
    terms: tuple[Expression, ...]

    @property
    def binding(self) -> int:
        return SUM if len(self.terms) > 1 else self.terms[0].binding

    def pieces(self) -> list[Piece]:
        pieces = self.terms[0].pieces()
        for term in self.terms[1:]:
            if isinstance(term, Number) and term.value < 0:
                term = Negative(Number(-term.value, term.digits))
            if isinstance(term, Negative):
                pieces += [operator("−", 1), *_held(term.of, ELEMENTWISE)]
            else:
                pieces += [operator("+", 1), *_held(term, ELEMENTWISE)]
        return pieces


@dataclass(frozen=True)
class Product(Expression):
    """`sign` is "⊙" or "·". With none, the factors stand side by side, with a dot only where a number needs it."""

    factors: tuple[Expression, ...]
    sign: str = ""

    @property
    def binding(self) -> int:
        if len(self.factors) == 1:
            return self.factors[0].binding
        is_loose = self.sign == "⊙" or isinstance(self.factors[-1], Big)
        return ELEMENTWISE if is_loose else PRODUCT

    def pieces(self) -> list[Piece]:
        if len(self.factors) == 1:
            return self.factors[0].pieces()
        pieces: list[Piece] = []
        for place, factor in enumerate(self.factors, start=1):
            is_closing_sum = isinstance(factor, Big) and place == len(self.factors)
            held = factor.pieces() if is_closing_sum else _held(factor, PRODUCT)
            if isinstance(factor, Fraction | Partial) and len(held) == 1:
                held = [held[0]._replace(text=f"({held[0].text})")]
            elif isinstance(factor, Fraction):
                held = _enclosed("(", held, ")")
            if pieces:
                pieces.append(self._between(pieces[-1].text, held))
            pieces += held
        return pieces

    def _between(self, before: str, after: list[Piece]) -> Piece:
        if self.sign == "⊙":
            return operator("⊙", 2)
        if "…" in (before, after[0].text):
            return Piece("·", r"\, ", 0.4, break_cost=2)  # in print, a dot beside the three would look like a fourth
        is_number_next = re.match(r"\(?−?\d[\d.]*(×|\)|$)|\d|\[_", _joined(after).text)
        if self.sign or is_number_next or before == "[_____]":
            return Piece("·", r" \cdot ", 1.6, break_cost=2)
        return Piece(" ", r"\, ", 0.4, break_cost=3)


@dataclass(frozen=True)
class Fraction(Expression):
    top: Expression
    bottom: Expression

    @property
    def binding(self) -> int:
        return PRODUCT

    def pieces(self) -> list[Piece]:
        slashed = [*_held(self.top, PRODUCT), Piece("/", "/", 1, break_cost=2), *_held(self.bottom, POWER)]
        top, bottom = _joined(self.top.pieces()), _joined(self.bottom.pieces())
        if max(top.width, bottom.width) > _WIDEST_FRACTION:
            return slashed
        return [_stacked(_joined(slashed).text, top, bottom)]


@dataclass(frozen=True)
class Partial(Expression):
    """∂top/∂bottom. The immediate derivative, ∂⁺, holds the earlier states fixed."""

    top: Expression
    bottom: Expression
    immediate: bool = False

    @property
    def binding(self) -> int:
        return PRODUCT

    def pieces(self) -> list[Piece]:
        sign = Piece("∂⁺", r"\partial^{+} ", 2.5) if self.immediate else _signs("∂")
        top = _joined([sign, *_held(self.top, ATOM)])
        bottom = _joined([_signs("∂"), *_held(self.bottom, ATOM)])
        return [_stacked(f"{top.text}/{bottom.text}", top, bottom)]


@dataclass(frozen=True)
class Power(Expression):
    base: Expression
    exponent: Expression

    @property
    def binding(self) -> int:
        return POWER

    def pieces(self) -> list[Piece]:
        exponent = _joined(self.exponent.pieces())
        is_whole = re.fullmatch(r"−?\d+", exponent.text)
        text = _script(exponent.text.replace("−", "-"), SUPERSCRIPTS, "^") if is_whole else f"^({exponent.text})"
        return _raised(self.base, Piece(text, f"^{{{exponent.latex}}}", exponent.width))


@dataclass(frozen=True)
class Transpose(Expression):
    of: Expression

    @property
    def binding(self) -> int:
        return POWER

    def pieces(self) -> list[Piece]:
        return _raised(self.of, Piece("ᵀ", r"^{\top}", 1.5))


@dataclass(frozen=True)
class Call(Expression):
    name: str
    arguments: tuple[Expression, ...]

    def pieces(self) -> list[Piece]:
        name = self.name.rstrip("′")
        latex = SIGNS.get(name) or rf"\operatorname{{{in_formula(name)}}}"
        inside = _listed(self.arguments, ",")
        if name == "sqrt" and _joined(inside).width <= _WIDEST_FRACTION:
            under = _joined(inside)
            return [Piece(f"sqrt({under.text})", rf"\sqrt{{{under.latex}}}", under.width + 2, under.rows)]
        primes = "'" * (len(self.name) - len(name))
        return [Piece(on_one_line(self.name), latex + primes, 1.1 * len(name)), *_enclosed("(", inside, ")")]


@dataclass(frozen=True)
class Norm(Expression):
    of: Expression
    kind: str = ""

    def pieces(self) -> list[Piece]:
        kind = [Piece(_script(self.kind, SUBSCRIPTS, "_"), f"_{{{self.kind}}}", 1)] if self.kind else []
        return [*_enclosed("‖", self.of.pieces(), "‖"), *kind]


@dataclass(frozen=True)
class Concat(Expression):
    parts: tuple[Expression, ...]
    separator: str = ";"  # "," puts the parts side by side

    def pieces(self) -> list[Piece]:
        return _enclosed("[", _listed(self.parts, self.separator), "]")


@dataclass(frozen=True)
class Index(Expression):
    """Some entries, as Python picks them: `index` is a formula, or text such as "0:4"."""

    of: Expression
    index: str | Expression

    def pieces(self) -> list[Piece]:
        if isinstance(self.index, Expression):
            return [*_held(self.of, ATOM), *_enclosed("[", self.index.pieces(), "]")]
        return [*_held(self.of, ATOM), Piece(f"[{self.index}]", f"[{in_formula(self.index)}]", len(self.index) + 1)]


@dataclass(frozen=True)
class Big(Expression):
    """Σ or Π of `body`, for `index` from `low` to `high`. The limits are numbers, or text such as "k+1"."""

    sign: str
    index: str
    low: int | str
    high: int | str
    body: Expression

    @property
    def binding(self) -> int:
        return ELEMENTWISE

    def pieces(self) -> list[Piece]:
        start = f"{self.index}={self.low}"
        text = f"{self.sign}{_script(start, SUBSCRIPTS, '_')}{_script(str(self.high), SUPERSCRIPTS, '^')} "
        command = {"Σ": r"\sum", "Π": r"\prod"}[self.sign]
        sign = Piece(text, f"{command}_{{{start}}}^{{{self.high}}} ", max(4, len(start)), rows=3)
        return [sign, *_held(self.body, ELEMENTWISE)]


@dataclass(frozen=True)
class Equal(Expression):
    """An equation inside a sentence."""

    left: Expression
    right: Expression

    def pieces(self) -> list[Piece]:
        return [*self.left.pieces(), operator("=", 0), *self.right.pieces()]


def is_small(value: Any) -> bool:
    """Whether a page has room for its numbers."""
    shape = np.squeeze(value).shape
    return len(shape) <= 2 and all(0 < size <= MOST_ENTRIES for size in shape)


def number(value: Any, digits: int = 3, *, row: bool = False) -> Expression:
    """A number, a vector or a matrix. A vector is a column, unless it is a `row`."""
    array = np.asarray(value)
    if array.size == 1:
        return Number(_as_typed(array.flat[0]), digits)
    if array.ndim != 2:
        array = array.squeeze()
    if array.ndim == 1:
        array = array[None, :] if row else array[:, None]
    return Matrix(tuple(tuple(Number(_as_typed(entry), digits) for entry in line) for line in array))


def operator(sign: str, break_cost: int) -> Piece:
    return Piece(f" {sign} ", f" {SIGNS.get(sign, sign).strip()} ", 2.7, break_cost=break_cost)


def _as_typed(entry: Any) -> float:
    """The float32 nearest to 0.8 is 0.8, and not 0.800000012."""
    return float(str(entry)) if isinstance(entry, np.floating) else float(entry)


def _rounded(size: float, places: int) -> str:
    rounded = Decimal(repr(size)).quantize(Decimal(10) ** -places, ROUND_HALF_UP, Context(prec=40))
    is_exact = math.isclose(rounded, size, rel_tol=1e-14)
    return f"{rounded.normalize() if is_exact else rounded:f}"


def _signs(text: str) -> Piece:
    return Piece(text, text.translate(str.maketrans(SIGNS)), len(text) + 0.6 * text.count("−") - 0.4 * text.count("."))


def _script(text: str, small: dict[str, str], mark: str) -> str:
    if all(character in small for character in text):
        return text.translate(str.maketrans(small))
    return mark + (text if len(text) == 1 else f"{{{text}}}")


def _joined(pieces: list[Piece]) -> Piece:
    text = "".join(piece.text for piece in pieces)
    latex = "".join(piece.latex for piece in pieces)
    return Piece(text, latex, sum(piece.width for piece in pieces), max(piece.rows for piece in pieces))


def _stacked(text: str, top: Piece, bottom: Piece) -> Piece:
    width = max(top.width, bottom.width) + 1
    return Piece(text, rf"\frac{{{top.latex}}}{{{bottom.latex}}}", width, top.rows + bottom.rows)


def _held(expression: Expression, binding: int) -> list[Piece]:
    pieces = expression.pieces()
    return pieces if expression.binding >= binding else _enclosed("(", pieces, ")")


def _raised(base: Expression, script: Piece) -> list[Piece]:
    has_superscript = isinstance(base, Symbol) and base.layer
    pieces = _enclosed("(", base.pieces(), ")") if has_superscript else _held(base, ATOM)
    return [*pieces, script]


def _listed(items: Iterable[Expression], separator: str) -> list[Piece]:
    pieces: list[Piece] = []
    for item in items:
        if pieces:
            pieces += [Piece(separator, separator, 0.6), Piece(" ", r"\, ", 0.7, break_cost=1)]
        pieces += item.pieces()
    return pieces


def _enclosed(left: str, inside: list[Piece], right: str) -> list[Piece]:
    r"""The brackets have fixed sizes, because a line cannot break between \left and \right."""
    rows = max((piece.rows for piece in inside), default=1)
    size = {1: "", 2: r"\bigg"}.get(rows, r"\Bigg")
    width = 1.6 if size else 0.9
    opening = Piece(left, (size and f"{size}l") + SIGNS.get(left, left), width, rows)
    closing = Piece(right, (size and f"{size}r") + SIGNS.get(right, right), width, rows)
    deeper = [piece._replace(break_cost=piece.break_cost and piece.break_cost + 3) for piece in inside]
    return [opening, *deeper, closing]
