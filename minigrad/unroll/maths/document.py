"""Headings, sentences and lines of maths, set as text, LaTeX or Markdown."""

from __future__ import annotations

import itertools
import os
import re
import string
import textwrap
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from numbers import Integral
from pathlib import Path
from typing import TypeAlias

from minigrad.support.console import printable
from minigrad.support.files import write_file
from minigrad.support.symbols import GREEK
from minigrad.unroll.maths.escaping import in_markdown, in_prose, on_one_line
from minigrad.unroll.maths.notation import SUBSCRIPTS, SUPERSCRIPTS, Expression, Piece, operator

_TEXT_WIDTH = 100  # characters
_PAGE_WIDTH = 90  # digits of a 10 pt font, with some room to spare
_MOST_DIGITS = 15

_PREAMBLE = r"""\documentclass{article}
\usepackage[a4paper, margin=2cm]{geometry}
\usepackage{amsmath}
\allowdisplaybreaks
\setlength{\parindent}{0pt}
\setlength{\parskip}{0.5em}
\raggedright
"""
_FOR_PDFLATEX = r"""\usepackage[T1]{fontenc}
\usepackage{lmodern}
"""
# Latin Modern has no Korean. These fonts come with Linux, Windows and macOS.
_FOR_XELATEX = r"""\usepackage{fontspec}
\newcommand{\otherfont}{}
\newcommand{\tryfont}[1]{\IfFontExistsTF{#1}{\renewcommand{\otherfont}{\fontspec{#1}}}{}}
\tryfont{Malgun Gothic} \tryfont{Apple SD Gothic Neo} \tryfont{NanumGothic} \tryfont{Noto Sans CJK KR}
"""
_NOT_LATIN = re.compile(r"[^\x00-\u036f\u1e00-\u1eff\u2010-\u2027]+")
_STAND_INS = {letter: name for name, letter in GREEK.items()} | {
    "Σ": "Sum", "Π": "Prod", "≈": "~=", "′": "'", "⊙": ".*", "‖": "||", "∞": "inf",
    "\u0302": "_hat", "\u0303": "_tilde", "\u0304": "_bar",
}  # fmt: skip


@dataclass(frozen=True)
class Line:
    """a = b = c. `relations` has the sign before each side but the first, if they are not all "="."""

    sides: tuple[Expression, ...]
    relations: tuple[str, ...] = ()

    def rest(self) -> list[Piece]:
        """All that follows the left side."""
        pieces = []
        relations = itertools.chain(self.relations, itertools.repeat("="))
        for relation, side in zip(relations, self.sides[1:], strict=False):
            pieces += [operator(relation, 0), *side.pieces()]
        return pieces


@dataclass(frozen=True)
class Sentence:
    """`template` has `{fields}`. A field is a formula or plain text."""

    template: str
    fields: Mapping[str, object] = field(default_factory=dict)

    def written(self, words: Callable[[str], str], formula: Callable[[Expression], str]) -> str:
        parts = []
        for literal, name, specification, _ in string.Formatter().parse(self.template):
            parts.append(words(literal))
            if name is not None:
                value = self.fields[name]
                if isinstance(value, Expression):
                    parts.append(formula(value))
                else:
                    parts.append(words(format(value, specification or "")))
        return "".join(parts)


class Heading(Sentence):
    pass


Block: TypeAlias = Line | Sentence


class Document:
    """Maths that prints as text and is typeset in a notebook. It has `.latex`, `.markdown` and `.save(path)`."""

    def __init__(self, blocks: Iterable[Block]) -> None:
        self.blocks = list(blocks)

    @property
    def latex(self) -> str:
        """A fragment to paste into your own document. It needs the package amsmath."""
        paragraphs = []
        for part in self._parts():
            if isinstance(part, list):
                paragraphs.append(f"\\begin{{align*}}\n{_aligned(part)}\n\\end{{align*}}\n")
            else:
                words = part.written(in_prose, _inline)
                paragraphs.append(f"\n\\subsection*{{{words}}}" if isinstance(part, Heading) else f"\n{words}")
        return "\n".join(paragraphs).strip().replace("\n\n\n", "\n\n") + "\n"

    @property
    def markdown(self) -> str:
        """Markdown with formulas between dollar signs, for MathJax or KaTeX."""
        paragraphs = []
        for part in self._parts():
            if isinstance(part, list):
                paragraphs.append(f"$$\n\\begin{{aligned}}\n{_aligned(part)}\n\\end{{aligned}}\n$$")
            else:
                words = part.written(in_markdown, _inline)
                paragraphs.append(f"### {words}" if isinstance(part, Heading) else words)
        return "\n\n".join(paragraphs) + "\n"

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write a .md file, or a whole .tex document: for pdflatex, or for xelatex if it has non-ASCII text."""
        path = Path(path)
        if path.suffix.lower() not in (".tex", ".md"):
            raise ValueError(f"cannot save maths as {path.name!r}: the name must end in .tex or .md")
        content = self.markdown if path.suffix.lower() == ".md" else _whole_document(self.latex)
        write_file(path, content.encode())

    def __repr__(self) -> str:
        paragraphs = []
        for part in self._parts():
            if isinstance(part, list):
                paragraphs.append("\n".join(map(_as_text, part)))
            else:
                words = part.written(on_one_line, lambda formula: formula.text.replace(" ", "\xa0"))
                filled = textwrap.fill(words, _TEXT_WIDTH, break_long_words=False, break_on_hyphens=False)
                paragraphs.append(filled.replace("\xa0", " "))
        return _for_the_console("\n\n".join(paragraphs))

    def _repr_markdown_(self) -> str:
        return self.markdown

    def _parts(self) -> list[Sentence | list[Line]]:
        """Lines that follow each other are aligned together."""
        parts: list[Sentence | list[Line]] = []
        for block in self.blocks:
            if isinstance(block, Sentence):
                parts.append(block)
            elif parts and isinstance(parts[-1], list):
                parts[-1].append(block)
            else:
                parts.append([block])
        return parts


def checked_digits(digits: int) -> int:
    if isinstance(digits, bool) or not isinstance(digits, Integral) or not 0 <= digits <= _MOST_DIGITS:
        raise ValueError(f"digits is the number of decimal places, from 0 to {_MOST_DIGITS}, not {digits!r}")
    return int(digits)


def _inline(formula: Expression) -> str:
    return f"${formula.latex.strip()}$"


def _whole_document(body: str) -> str:
    preamble = _PREAMBLE + _FOR_PDFLATEX if body.isascii() else f"% !TeX program = xelatex\n{_PREAMBLE}{_FOR_XELATEX}"
    body = _NOT_LATIN.sub(r"{\\otherfont \g<0>}", body)
    return f"{preamble}\\begin{{document}}\n{body}\\end{{document}}\n"


def _broken(pieces: list[Piece], room: float, width: Callable[[Piece], float]) -> list[list[Piece]]:
    """Rows that fit. Each ends at the cheapest break that it holds, and of these at the last."""
    rows: list[list[Piece]] = []
    row: list[Piece] = []
    for piece in pieces:
        row.append(piece)
        while sum(map(width, row)) > room:
            breaks = [(later.break_cost, -at) for at, later in enumerate(row) if at and later.break_cost is not None]
            if not breaks:
                break
            at = -min(breaks)[1]
            rows.append(row[:at])
            row = row[at:]

    # A side that was broken ends its row, so that the next "=" is easy to find.
    result = []
    for whole in [*rows, row]:
        sides = [at for at, piece in enumerate(whole) if piece.break_cost == 0]
        result += [whole[: sides[0]], whole[sides[0] :]] if sides and sides[0] else [whole]
    return result


def _as_text(line: Line) -> str:
    left = line.sides[0].text
    indent = " " * min(len(left), 20)
    first, *others = _broken(line.rest(), _TEXT_WIDTH - len(indent) - 6, lambda piece: len(piece.text))
    rows = [left + "".join(piece.text for piece in first)]
    for row in others:
        start = indent + (" " if row[0].break_cost == 0 else "     ")
        rows.append(start + "".join(piece.text for piece in row).lstrip())
    return "\n".join(f"  {row}" for row in rows)


def _aligned(lines: list[Line]) -> str:
    left_width = max(sum(piece.width for piece in line.sides[0].pieces()) for line in lines)
    rows = []
    for line in lines:
        first, *others = _broken(line.rest(), _PAGE_WIDTH - left_width - 4, lambda piece: piece.width)
        left = line.sides[0].latex
        if left.startswith("["):
            left = "{}" + left  # after \\, a bracket would start a length
        rows.append(f"{left} &" + "".join(piece.latex for piece in first).strip())
        for row in others:
            start = "&" if row[0].break_cost == 0 else r"&\qquad {}"
            rows.append(start + "".join(piece.latex for piece in row).strip())
    return " \\\\\n".join(rows)


def _for_the_console(text: str) -> str:
    """Where the console lacks them, hₜ₋₁ becomes h_{t-1}, and φ becomes phi."""
    if printable(text) == text:
        return text
    for mark, small in (("_", SUBSCRIPTS), ("^", SUPERSCRIPTS)):
        plain = str.maketrans({script: character for character, script in small.items()})
        for run in sorted(set(re.findall(f"[{''.join(small.values())}]+", text)), key=len, reverse=True):
            text = text.replace(run, mark + (run if len(run) == 1 else f"{{{run}}}").translate(plain))
    missing = {sign: stand_in for sign, stand_in in _STAND_INS.items() if printable(sign) != sign}
    return printable(text.translate(str.maketrans(missing)))
