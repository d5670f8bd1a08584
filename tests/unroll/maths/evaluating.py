"""Computes what a printed formula says. It shares no code with the package, and knows only the usual notation.

    evaluate("tanh(W [xₜ; hₜ₋₁])", {"W": ..., "xₜ": ..., "hₜ₋₁": ...})

A symbol is looked up as it is printed. So is a derivative, such as "∂L/∂h₂". Vectors have one axis. Factors side by
side, or with a dot between, are a matrix product unless one of them is a number.
"""

import re
import unicodedata

import numpy as np

SUB, SUPER = "₀-₉₊₋ᵢⱼₖₗₘₙₛₜ", "⁰¹²³⁴⁵⁶⁷⁸⁹⁻"
LETTER = rf"[^\W\d{SUB}{SUPER}ᵀ]"
NAME = rf'(?:"[^"]*"|{LETTER}(?:{LETTER}|[0-9.\u0300-\u030f])*′*)[{SUB}]*(?:⁽[^⁾]*⁾)?'
TOKEN = re.compile(rf"∂⁺?{NAME}/∂{NAME}|[0-9]+\.?[0-9]*(?:×10[{SUPER}]+)?|\[[0-9:, ]*:[0-9:, ]*\]|{NAME}|[{SUPER}]+|\S")

FUNCTIONS = {
    "tanh": np.tanh, "exp": np.exp, "log": np.log, "sqrt": np.sqrt, "sin": np.sin, "cos": np.cos, "abs": np.abs,
    "outer": np.outer, "sum": np.sum, "mean": np.mean, "min": np.minimum, "where": np.where, "detach": lambda x: x,
    "max": lambda *xs: np.maximum(*xs) if len(xs) == 2 else np.max(xs[0]),
    "σ": lambda x: 1 / (1 + np.exp(-x)),
    "relu": lambda x: np.maximum(x, 0),
    "softplus": lambda x: np.log1p(np.exp(x)),
    "softmax": lambda x: np.exp(x) / np.exp(x).sum(),
    "cross_entropy": lambda y, d: np.log(np.exp(y).sum(1)) - y[np.arange(len(y)), d.astype(int)],
    "diag": lambda x: np.diag(np.atleast_1d(x)),
    "tanh′": lambda x: 1 - np.tanh(x) ** 2,
}  # fmt: skip


def plain(script):
    return unicodedata.normalize("NFKC", script).replace("−", "-")


def lines_of(document):
    """Each printed line of maths as a list of its sides. Broken lines are joined again."""
    lines = []
    for row in str(document).splitlines():
        if row.startswith("   "):
            lines[-1] += " " + row.strip()
        elif row.startswith("  "):
            lines.append(row.strip())
    return [re.split(" [=≈] ", line) for line in lines]


def evaluate(text, symbols=None, functions=None):
    parser = Parser(TOKEN.findall(text), {} if symbols is None else symbols, FUNCTIONS | (functions or {}))
    value = parser.sum()
    assert parser.next is None, f"cannot read {parser.next!r} in {text!r}"
    return value


def times(a, b):
    return a * b if np.size(a) == 1 or np.size(b) == 1 else a @ b


class Parser:
    def __init__(self, tokens, symbols, functions):
        self.tokens, self.symbols, self.functions = tokens, symbols, functions
        self.in_norm = False

    @property
    def next(self):
        return self.tokens[0] if self.tokens else None

    def take(self, *wanted):
        return self.tokens.pop(0) if self.next in wanted else None

    def sum(self):
        value = -self.elementwise() if self.take("−") else self.elementwise()
        while sign := self.take("+", "−"):
            value = value + self.elementwise() if sign == "+" else value - self.elementwise()
        return value

    def elementwise(self):
        value = self.product()
        while self.take("⊙"):
            value = value * self.product()
        return value

    def product(self):
        value = self.power()
        while self.next not in (None, "+", "−", "⊙", ")", "]", ",", ";") and not (self.in_norm and self.next == "‖"):
            value = value / self.power() if self.take("/", "·") == "/" else times(value, self.power())
        return value

    def power(self):
        value = self.atom()
        while self.next:
            if self.take("ᵀ"):
                value = np.transpose(value)
            elif self.take("^"):
                value = value ** self.atom()
            elif self.next[0] in SUPER:
                value = value ** float(plain(self.tokens.pop(0)))
            elif self.next[0] == "[" and ":" in self.next:
                parts = [part.split(":") for part in self.tokens.pop(0)[1:-1].split(",")]
                ends = [[int(end) if end.strip() else None for end in part] for part in parts]
                value = value[tuple(slice(*part) if len(part) > 1 else part[0] for part in ends)]
            else:
                break
        return value

    def listed(self, closing):
        items, separator = [self.sum()], None
        while found := self.take(",", ";"):
            items, separator = [*items, self.sum()], found
        assert self.take(closing), f"expected {closing} before {self.tokens}"
        return items, separator

    def atom(self):
        token = self.tokens.pop(0)
        if token == "(":
            return self.listed(")")[0][0]
        if token == "‖":
            self.in_norm = True
            (value,), _ = self.listed("‖")
            self.in_norm = False
            return np.linalg.norm(np.atleast_2d(value), 2) if self.take("₂") else np.linalg.norm(value)
        if token == "[":
            is_matrix = self.next == "["
            items, separator = self.listed("]")
            if separator == ";" and np.ndim(items[0]) == 2:
                return np.vstack(items)
            return np.array(items) if is_matrix and separator != ";" else np.hstack(items)
        if token[0] in "0123456789":
            front, _, exponent = token.partition("×10")
            return float(front) * 10 ** float(plain(exponent) or 0)
        if token in self.functions and self.take("("):
            return self.functions[token](*self.listed(")")[0])
        return np.squeeze(np.asarray(self.symbols[token], dtype=float))
