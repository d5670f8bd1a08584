"""Any text as text in LaTeX and in Markdown. In a formula, only what TeX, MathJax and KaTeX all know is used."""

import re

from minigrad.support.symbols import GREEK

SIGNS = {letter: rf"\{name} " for name, letter in GREEK.items()} | {
    "∂": r"\partial ", "‖": r"\Vert ", "⊙": r"\odot ", "·": r"\cdot ", "×": r"\times ", "−": "-", "≤": r"\le ",
    "≥": r"\ge ", "≈": r"\approx ", "→": r"\to ", "←": r"\leftarrow ", "∞": r"\infty ", "′": "'", "ŷ": r"\hat{y}",
}  # fmt: skip
# The braces also keep Markdown from finding a tag or a link.
_IN_FORMULA = SIGNS | {
    "\\": r"\backslash ", "{": r"\{", "}": r"\}", "_": r"\_", "%": r"\%", "$": r"\$", "#": r"\#", "&": r"\&",
    "^": r"{\wedge}", "~": r"{\sim}", "`": r"\grave{\ }", "*": r"{\ast}", "|": r"{\vert}", '"': "{''}", "'": "{'}",
    "<": "{<}", ">": "{>}", "[": "{[}", "]": "{]}", "-": r"\text{-}", ":": "{:}", "=": "{=}", "+": "{+}", "′": "{'}",
    " ": r"\ ",
}  # fmt: skip
_IN_PROSE = {sign: f"${command}$" for sign, command in SIGNS.items()} | {
    "\\": r"\textbackslash{}", "{": r"\{", "}": r"\}", "_": r"\_", "%": r"\%", "$": r"\$", "#": r"\#", "&": r"\&",
    "^": r"\textasciicircum{}", "~": r"\textasciitilde{}", "<": r"\textless{}", ">": r"\textgreater{}", "`": "{`}",
    "|": r"\textbar{}", "’": "'",
}  # fmt: skip
_IN_MARKDOWN = {mark: f"\\{mark}" for mark in "\\`*_[]#|~"} | {
    "<": "&lt;", ">": "&gt;", "&": "&amp;",
    "$": r"<span>\$</span>",  # MathJax looks for no formula across a tag
}  # fmt: skip


def on_one_line(text: str) -> str:
    return "".join(character if character.isprintable() else " " for character in text)


def in_formula(text: str) -> str:
    escaped = on_one_line(text).translate(str.maketrans(_IN_FORMULA))
    return re.sub(r"[^\x00-\x7f]+", r"\\text{\g<0>}", escaped)


def in_prose(text: str) -> str:
    return on_one_line(text).translate(str.maketrans(_IN_PROSE))


def in_markdown(text: str) -> str:
    return on_one_line(text).translate(str.maketrans(_IN_MARKDOWN))
