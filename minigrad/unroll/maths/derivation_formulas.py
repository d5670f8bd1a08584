"""Formulas for single numbers, such as ∂h₃/∂h₂ = (1 − h₃²)·w = (1 − 0.654²)·0.8, read from the ops that ran."""

import math
from collections.abc import Callable, Container, Mapping
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from minigrad.engine import Node, ops
from minigrad.timeline.model import Timeline
from minigrad.unroll.maths.derivation_style import Style, added, is_close, times
from minigrad.unroll.maths.notation import Call, Expression, Fraction, Index, Negative, Number, Power, Symbol

_MOVES = (ops.reshape, ops.permute, ops.index, ops.expand, ops.concat, ops.stack, ops.cast)
_FUNCTIONS = {ops.tanh: "tanh", ops.sigmoid: "σ", ops.relu: "relu", ops.exp: "exp", ops.log: "log"}
_MOST_VISITS = 200  # of single numbers, for one formula
_MOST_MOVED = 100_000  # elements of a tensor that is sliced or joined
_LONGEST = 80  # characters


class Element(NamedTuple):
    node: Node
    at: int = 0  # a flat index


Operand: TypeAlias = Element | float


class Factor(NamedTuple):
    symbols: Expression
    numbers: Expression


class Formula(NamedTuple):
    """A constant times some factors. The constant is kept apart, so that 0.5·2·(h − 1) becomes h − 1."""

    value: float
    constant: float = 1.0
    factors: tuple[Factor, ...] = ()


class _NoFormula(Exception):
    """It would be too long, or an op has no formula here."""


class Formulas:
    """`symbols` names the numbers of one sequence. A weight has its own name, and all else is written out."""

    def __init__(self, timeline: Timeline, symbols: Mapping[Element, Expression], style: Style) -> None:
        self.timeline = timeline
        self.symbols = symbols
        self.style = style
        self._visits = 0

    def definition(self, element: Element) -> list[Expression]:
        """How a number was computed: in symbols, and with numbers put in. Empty if there is no short formula."""
        return self._sides(lambda: self._written_out(element), self._number(element))

    def derivative(
        self, top: Element, bottom: Container[Element], fixed: Container[Node], true: Any
    ) -> list[Expression]:
        """The same for ∂top/∂bottom, with some nodes held fixed. It must give `true`, the engine's number."""

        def of(operand: Operand) -> Formula | None:
            if not isinstance(operand, Element):
                return None
            if operand in bottom:
                return _constant(1)
            if operand.node.op is None or (operand.node in fixed and operand != top):
                return None
            terms = []
            operands = self._operands(operand)
            for place, inner in enumerate(map(of, operands)):
                if inner is not None:
                    terms.append(_product(self._slope(operand, operands, place), inner))
            return self._sum(*terms) if terms else None

        sides = self._sides(lambda: of(top), np.asarray(true).item())
        return sides[:1] if self.style.hides_grads else sides

    @np.errstate(all="ignore")
    def _sides(self, build: Callable[[], Formula | None], true: float) -> list[Expression]:
        self._visits = 0
        try:
            formula = build()
        except _NoFormula:
            return []
        if formula is None or not formula.factors or not is_close(formula.value, true):
            return []
        symbols, numbers = self._whole(formula)
        return [symbols, numbers] if len(symbols.text) <= _LONGEST else []

    # The forward pass

    def _value(self, operand: Operand) -> Formula:
        if not isinstance(operand, Element):
            return _constant(operand)
        node = operand.node
        value = self._number(operand)
        symbol = self.symbols.get(operand) or self._weight(operand)
        cuts = self.timeline.cuts
        was_computed = node in cuts or (node in self.timeline.remnants and bool(cuts))
        if symbol is None and was_computed and self.style.hides_values:
            raise _NoFormula  # as a constant, it would give away a value
        if symbol is None:
            return _constant(value) if node.op is None else self._written_out(operand)
        is_given = node.op is None or (node.op in _MOVES and all(parent.op is None for parent in node.parents))
        shown = self.style.given if is_given and not was_computed else self.style.value
        return Formula(value, 1, (Factor(symbol, shown(value)),))

    def _written_out(self, element: Element) -> Formula:
        op = element.node.op
        operands = self._operands(element)
        values = [self._value(operand) for operand in operands]
        if op in (ops.add, ops.sum_, ops.where, *_MOVES):
            return self._sum(*values)
        if op is ops.subtract:
            return self._sum(values[0], _negated(values[1]))
        if op is ops.negate:
            return _negated(values[0])
        if op in (ops.multiply, ops.matmul):
            return self._sum(*map(_product, values[::2], values[1::2]))
        if op is ops.divide:
            return self._quotient(*values)
        if op is ops.power and not values[1].factors:
            return self._power(values[0], values[1].value)
        if op in _FUNCTIONS:
            return self._applied(lambda inner: Call(_FUNCTIONS[op], (inner,)), self._number(element), values[0])
        raise _NoFormula

    def _weight(self, element: Element) -> Expression | None:
        node = element.node
        name = self.style.weight_names.get(node.info) if node.op is None and node.info else None
        if not name:
            return None
        if math.prod(node.shape) == 1:
            return Symbol(name)
        return Index(Symbol(name), ",".join(map(str, np.unravel_index(element.at, node.shape))))

    def _number(self, element: Element) -> float:
        return float(str(np.asarray(self.timeline.values[element.node]).flat[element.at] + 0))  # 0.8, not 0.80000001

    # The backward pass

    def _slope(self, element: Element, operands: list[Operand], place: int) -> Formula:
        """The derivative of an op by one of its operands."""
        op = element.node.op
        one = _constant(1)
        if op in (ops.add, ops.sum_, ops.where, *_MOVES) or (op is ops.subtract and place == 0):
            return one
        if op in (ops.subtract, ops.negate):
            return _constant(-1)
        if op in (ops.multiply, ops.matmul):
            partner = place + 1 if place % 2 == 0 else place - 1
            return self._value(operands[partner])
        if op is ops.tanh:
            return self._sum(one, _negated(self._power(self._value(element), 2)))
        if op is ops.sigmoid:
            y = self._value(element)
            return _product(y, self._sum(one, _negated(y)))
        if op is ops.exp:
            return self._value(element)

        x, *others = map(self._value, operands)
        if op is ops.relu:
            return self._applied(lambda inner: Call("relu′", (inner,)), float(x.value > 0), x)
        if op is ops.log:
            return self._quotient(one, x)
        if op is ops.divide:
            (divisor,) = others
            return self._quotient(_negated(x), self._power(divisor, 2)) if place else self._quotient(one, divisor)
        if op is ops.power and not others[0].factors and place == 0:
            return _product(others[0], self._power(x, others[0].value - 1))
        raise _NoFormula

    # Which numbers an op read

    def _operands(self, element: Element) -> list[Operand]:
        """For a product of matrices they come in pairs: a₁, b₁, a₂, b₂ and so on."""
        node, at = element
        self._visits += 1
        is_large = sum(math.prod(parent.shape) for parent in node.parents) > _MOST_MOVED
        if node.op is None or self._visits > _MOST_VISITS or is_large:
            raise _NoFormula
        if node.op is ops.cast:
            return [Element(node.inputs[0], at)]
        if node.op is ops.where:
            condition = np.broadcast_to(self.timeline.operands(node)[0], node.shape)
            return [_broadcast(node.inputs[1 if condition.flat[at] else 2], element)]
        if node.op.elementwise:
            return [_broadcast(item, element) for item in node.inputs]
        if node.op in _MOVES:
            return [self._moved_from(element)]
        if node.op is ops.sum_:
            source, axes = node.inputs
            summed = np.moveaxis(_indices(source), axes, range(-len(axes), 0)).reshape(math.prod(node.shape), -1)
            return [Element(source, int(index)) for index in summed[at]]
        if node.op is ops.matmul and len(node.parents) == 2 and len(node.inputs[1].shape) <= 2:
            left, right = node.inputs
            inner = left.shape[-1]
            columns = _indices(right).reshape(inner, -1)
            row, column = divmod(at, columns.shape[1])
            pairs = [(Element(left, row * inner + k), Element(right, int(columns[k, column]))) for k in range(inner)]
            return [operand for pair in pairs for operand in pair]
        raise _NoFormula

    def _moved_from(self, element: Element) -> Element:
        """Run the op on its operands' indices, and see which of them lands here."""
        node = element.node
        assert node.op is not None
        moved = node.parents if node.op in (ops.concat, ops.stack) else node.parents[:1]
        arguments = self.timeline.operands(node)
        starts = []
        count = 0
        for place, item in enumerate(node.inputs):
            if type(item) is Node and item in moved:
                arguments[place] = _indices(item) + count
                starts.append((count, item))
                count += math.prod(item.shape)
        index = int(np.asarray(node.op.forward(*arguments)).flat[element.at])
        start, source = next((start, item) for start, item in reversed(starts) if start <= index)
        return Element(source, index - start)

    # Algebra

    def _whole(self, formula: Formula) -> Factor:
        """The formula as one expression in symbols, and one in numbers."""
        factors = list(formula.factors)
        if abs(formula.constant) != 1 or not factors:
            constant = self.style.given(abs(formula.constant))
            factors.insert(0, Factor(constant, constant))
        sides = [times(*side) for side in zip(*factors, strict=True)]
        return Factor(*(Negative(side) if formula.constant < 0 else side for side in sides))

    def _sum(self, *terms: Formula) -> Formula:
        terms = tuple(term for term in terms if term.constant != 0)
        value = sum(term.value for term in terms)
        if not any(term.factors for term in terms):
            return _constant(value)
        if len(terms) == 1:
            return terms[0]
        symbols, numbers = zip(*map(self._whole, terms), strict=True)
        return Formula(value, 1, (Factor(added(symbols), added(numbers)),))

    def _applied(self, write: Callable[..., Expression], value: float, *operands: Formula) -> Formula:
        symbols, numbers = zip(*map(self._whole, operands), strict=True)
        return Formula(value, 1, (Factor(write(*symbols), write(*numbers)),))

    def _power(self, base: Formula, exponent: float) -> Formula:
        if exponent == 1:
            return base
        value = float(np.float64(base.value) ** exponent)
        return self._applied(lambda inner: Power(inner, Number(exponent)), value, base)

    def _quotient(self, top: Formula, bottom: Formula) -> Formula:
        if not bottom.factors and bottom.value:
            return _product(_constant(1 / bottom.value), top)
        return self._applied(Fraction, float(np.float64(top.value) / bottom.value), top, bottom)


def _constant(value: float) -> Formula:
    return Formula(value, value)


def _product(a: Formula, b: Formula) -> Formula:
    return Formula(a.value * b.value, a.constant * b.constant, a.factors + b.factors)


def _negated(formula: Formula) -> Formula:
    return _product(_constant(-1), formula)


def _indices(node: Node) -> Any:
    return np.arange(math.prod(node.shape)).reshape(node.shape)


def _broadcast(item: Any, result: Element) -> Operand:
    """The number of an operand that an elementwise op read."""
    if type(item) is Node:
        return Element(item, int(np.broadcast_to(_indices(item), result.node.shape).flat[result.at]))
    if not isinstance(item, int | float | np.ndarray | np.generic):
        raise _NoFormula
    return float(np.broadcast_to(item, result.node.shape).flat[result.at])
