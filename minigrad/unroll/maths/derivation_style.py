"""How a derivation shows its words and numbers. Every computed number passes here, so that an exercise can hide it."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any, TypeVar

import numpy as np

from minigrad.engine import TensorInfo
from minigrad.support.words import in_language
from minigrad.timeline.model import norm
from minigrad.unroll.maths.document import Heading, Line, Sentence
from minigrad.unroll.maths.notation import Blank, Expression, Matrix, Norm, Product, Sum, is_small, number

T = TypeVar("T")

MOST_STEPS = 6  # a longer sequence shows its ends
_STEPS_AT_EACH_END = 2


@dataclass
class Style:
    digits: int
    hides_values: bool
    hides_grads: bool
    language: str
    weight_names: dict[TensorInfo, str]
    _hidden: list[Any] = field(default_factory=list)  # the values that were left blank

    def sentence(self, english: str, **fields: object) -> Sentence:
        return Sentence(in_language(english, self.language), fields)

    def heading(self, english: str, **fields: object) -> Heading:
        return Heading(in_language(english, self.language), fields)

    def given(self, value: Any) -> Expression:
        """An input, a weight or a constant."""
        return number(value, self.digits)

    def value(self, value: Any) -> Expression:
        """A result of the forward pass."""
        shown = number(value, self.digits)
        if not self.hides_values:
            return shown
        self._hidden.append(np.ravel(value))
        return _emptied(shown)

    def grad(self, value: Any) -> Expression:
        """A result of the backward pass. A vector is a row. One that equals a hidden value would give that away."""
        shown = number(value, self.digits, row=True)
        flat = np.ravel(value)
        is_a_value = flat.any() and any(is_close(flat, hidden) for hidden in self._hidden if hidden.shape == flat.shape)
        return _emptied(shown) if self.hides_grads or is_a_value else shown

    def result(self, name: Expression, value: Any, *working: Expression | None) -> Line:
        """name = working = value. Of a large value there is only the norm."""
        if is_small(value):
            return equation(name, *working, self.grad(value))
        return Line((Norm(name), self.grad(norm(value))))


def equation(*sides: Expression | None) -> Line:
    """Without the sides that are missing, or that repeat the one before."""
    kept: list[Expression] = []
    for side in sides:
        if side is not None and (not kept or side.text != kept[-1].text):
            kept.append(side)
    return Line(tuple(kept))


def added(terms: Iterable[Expression]) -> Expression:
    """a + (b + c) is written as a + b + c."""
    parts = [part for term in terms for part in (term.terms if isinstance(term, Sum) else [term])]
    return parts[0] if len(parts) == 1 else Sum(tuple(parts))


def times(*factors: Expression) -> Expression:
    return factors[0] if len(factors) == 1 else Product(factors, "·")


def ends_of(steps: list[T]) -> tuple[list[T], list[T], list[T]]:
    """The first steps, those that are left out, and the last steps."""
    if len(steps) <= MOST_STEPS:
        return steps, [], []
    count = _STEPS_AT_EACH_END
    return steps[:count], steps[count:-count], steps[-count:]


@np.errstate(all="ignore")
def is_close(a: Any, b: Any, scale: float = 0.0) -> bool:
    """Equal, but for rounding. `scale` is the size of the terms that were added to give them."""
    is_half = np.asarray(b).dtype == np.float16
    relative, absolute = (1e-2, 1e-4) if is_half else (1e-4, 1e-30)
    return norm(np.subtract(a, b)) <= relative * max(norm(a), norm(b), scale) + absolute


def _emptied(shown: Expression) -> Expression:
    if isinstance(shown, Matrix):
        return Matrix(tuple(tuple(Blank() for _ in row) for row in shown.rows))
    return Blank()
