"""The right side of an equation with all its values, so that it can be written with symbols or with numbers."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from minigrad.unroll.maths.notation import (
    Call,
    Concat,
    Expression,
    Fraction,
    Index,
    Negative,
    Power,
    Product,
    Sum,
    Transpose,
    is_small,
    number,
)

_FUNCTIONS = {"sigmoid": "σ", "maximum": "max", "clamp_min": "max", "minimum": "min", "clamp_max": "min", "amax": "max"}
_CONSTANT_DIGITS = 6  # a constant of the formula is not rounded like a result


@dataclass(frozen=True, eq=False)
class Term:
    """`kind` is an op's name, or else "symbol", "weight" or "constant". `shown` is a symbol, or an index as text."""

    kind: str
    value: Any
    operands: tuple[Term, ...] = ()
    shown: Any = None
    is_elementwise: bool = False

    @property
    def is_scalar(self) -> bool:
        return np.size(self.value) == 1

    def walk(self) -> Iterator[Term]:
        yield self
        for operand in self.operands:
            yield from operand.walk()


def transposed(term: Term) -> Term:
    if term.kind == "transpose":
        return term.operands[0]
    return term if term.is_scalar else Term("transpose", term.value.T, (term,))


def multiplied(left: Term, right: Term) -> Term:
    if not left.is_scalar and not right.is_scalar:
        return Term("matmul", left.value @ right.value, (left, right))
    is_linear = right.kind == "transpose" or (right.kind == "weight" and right.is_scalar and left.is_scalar)
    if is_linear and np.ndim(right.value) < 2:
        left, right = transposed(right), left
    return Term("multiply", left.value * right.value, (left, right), is_elementwise=True)


def concatenated(parts: list[Term]) -> Term | None:
    if any(np.ndim(part.value) > 1 for part in parts):
        return None
    return Term("concat", np.hstack([part.value for part in parts]), tuple(parts))


def agree(written: Any, true: Any) -> bool:
    if np.shape(written) != np.shape(true) and not np.size(written) == np.size(true) == 1:
        return False
    if np.array_equal(written, true):
        return True
    true = np.asarray(true)
    tolerance = math.sqrt(np.finfo(true.dtype).eps) if true.dtype.kind == "f" else 0.0
    scale = float(np.abs(true[np.isfinite(true)], dtype=float).max(initial=0))
    return bool(np.allclose(written, true, rtol=0, atol=tolerance * scale, equal_nan=True))


def key_as_text(key: tuple[Any, ...]) -> str:
    def one(item: Any) -> str:
        if not isinstance(item, slice):
            return "..." if item is Ellipsis else str(item)
        if item == slice(None):
            return ":"
        start = item.start or (0 if item.step is None else "")
        stride = "" if item.step in (None, 1) else f":{item.step}"
        return f"{start}:{'' if item.stop is None else item.stop}{stride}"

    return ", ".join(map(one, key)).removesuffix(", ...")


def part_of(term: Term, part: slice, block: Callable[[Term, tuple[slice, ...]], Term]) -> Term | None:
    """Some entries of a vector, written without the rest: (W x + b)[4:8] is W[4:8] x + b[4:8]. None if they cannot be.

    `block` names a part of a weight.
    """
    if term.is_scalar:
        return term
    if np.ndim(term.value) != 1:
        return None
    value = np.squeeze(term.value[part])
    operands: list[Term | None]
    if term.kind == "weight":
        return block(term, (part,))
    if term.kind == "concat":
        ends = np.cumsum([np.size(operand.value) for operand in term.operands])
        spans = [slice(end - np.size(operand.value), end) for operand, end in zip(term.operands, ends, strict=True)]
        return term.operands[spans.index(part)] if part in spans else None
    if term.is_elementwise:
        operands = [part_of(operand, part, block) for operand in term.operands]
    elif term.kind == "matmul":
        left, right = term.operands
        if left.kind == "weight" and left.value.ndim == 2:
            operands = [block(left, (part,)), right]
        elif right.kind == "weight" and right.value.ndim == 2:
            operands = [left, block(right, (slice(None), part))]
        elif right.kind == "transpose" and right.operands[0].kind == "weight" and right.value.ndim == 2:
            operands = [left, transposed(block(right.operands[0], (part,)))]
        else:
            return None
    else:
        return None
    parts = tuple(operand for operand in operands if operand is not None)
    return replace(term, value=value, operands=parts) if len(parts) == len(operands) else None


def has_row_vectors(term: Term) -> bool:
    """Whether the author wrote x @ W. The x @ W.T of a `Linear` is the textbook's W x."""
    products = [inner.operands for inner in term.walk() if inner.kind == "matmul"]
    return any(left.kind != "weight" and right.kind == "weight" for left, right in products)


@dataclass(frozen=True)
class Writer:
    """Writes terms with their symbols or, given `digits`, with their numbers."""

    rows: bool  # whether vectors are rows
    digits: int | None = None

    def written(self, term: Term) -> Expression:
        return self._applied(term, self._operand) if term.operands else self._operand(term, self.rows)

    def stages(self, term: Term) -> list[Expression]:
        """As on a blackboard: the numbers put in, the last operation alone, and the result."""
        if term.kind == "concat":
            return [self._value(term, self.rows)]
        stages = []
        if all(is_small(inner.value) for inner in term.walk()):
            stages.append(self.written(term))
        if term.operands and all(is_small(operand.value) for operand in _flattened(term)):
            stages.append(self._applied(term, self._value))
        stages.append(self._value(term, self.rows))
        return list({stage.text: stage for stage in stages}.values())

    def _value(self, term: Term, row: bool) -> Expression:
        return number(term.value, _CONSTANT_DIGITS if self.digits is None else self.digits, row=row)

    def _operand(self, term: Term, row: bool) -> Expression:
        if term.kind == "constant":
            return number(term.value, max(_CONSTANT_DIGITS, self.digits or 0), row=True)
        if self.digits is not None and term.kind in ("symbol", "weight", "concat", "transpose", "index"):
            return self._value(term, row)
        return self._applied(term, self._operand) if term.operands else term.shown

    def _applied(self, term: Term, write: Callable[[Term, bool], Expression]) -> Expression:
        """The term's own operation, on operands as `write` gives them."""
        if term.kind == "matmul":
            left, right = term.operands
            if right.kind == "transpose" and np.ndim(left.value) == 1 and not self.rows:
                left, right = right.operands[0], left
            if self.digits is not None and np.ndim(left.value) == np.ndim(right.value) == 1:
                pairs = zip(left.value, right.value, strict=True)
                return Sum(tuple(Product((number(a, self.digits), number(b, self.digits))) for a, b in pairs))
            is_dot_product = np.ndim(term.value) == 0 and "weight" not in (left.kind, right.kind)
            return Product((write(left, True), write(right, False)), "·" if is_dot_product else "")

        operands = tuple(write(operand, self.rows) for operand in _flattened(term))
        first, last = operands[0], operands[-1]
        match term.kind:
            case "add":
                return Sum(operands)
            case "subtract":
                return Sum((first, Negative(last)))
            case "negate":
                return Negative(first)
            case "multiply":
                if not any(operand.is_scalar for operand in term.operands):
                    return Product(operands, "⊙")
                is_number_last = term.operands[1].kind == "constant"
                return Product(operands[::-1] if is_number_last else operands, "" if self.digits is None else "·")
            case "divide":
                return Fraction(first, last)
            case "power":
                return Power(first, last)
            case "transpose":
                return Transpose(first)
            case "concat":
                return Concat(operands, "," if self.rows else ";")
            case "index":
                return Index(first, term.shown)
            case "lookup":
                return Index(first, last)
        return Call(_FUNCTIONS.get(term.kind, term.kind), operands)


def _flattened(term: Term) -> list[Term]:
    """The operands, with a + b + c as one sum, and [a; b; c] as one vector."""
    operands = []
    for operand in term.operands:
        is_nested = operand.kind == term.kind and term.kind in ("add", "concat")
        operands += _flattened(operand) if is_nested else [operand]
    return operands
