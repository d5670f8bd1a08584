"""The arithmetic operators other than `a + b` and `a * b`, and their forms by name."""

# mypy: disable-error-code="misc, no-any-return"

from __future__ import annotations

from typing import Any

from minigrad.api.dtypes import common_dtype
from minigrad.api.operands import (
    Operand,
    Tensor,
    paired,
    promoted,
    to_tensor,
)
from minigrad.engine import current_scope, ops


class Arithmetic:
    __slots__ = ()

    def __radd__(self: Tensor, other: Operand) -> Tensor:
        """`2 + x`: addition with a number or an array on the left."""
        return ops.add(*paired(other, self))

    def __sub__(self: Tensor, other: Operand) -> Tensor:
        """`a - b`, elementwise with broadcasting."""
        return ops.subtract(*paired(self, other))

    def __rsub__(self: Tensor, other: Operand) -> Tensor:
        """`1 - x`: subtraction from a number or an array."""
        return ops.subtract(*paired(other, self))

    def __rmul__(self: Tensor, other: Operand) -> Tensor:
        """`2 * x`: multiplication with a number or an array on the left."""
        return ops.multiply(*paired(other, self))

    def __truediv__(self: Tensor, other: Operand) -> Tensor:
        """`a / b`, elementwise with broadcasting. Integers give floats."""
        return ops.divide(*promoted(self, other, floating=True))

    def __rtruediv__(self: Tensor, other: Operand) -> Tensor:
        """`1 / x`: division of a number or an array."""
        return ops.divide(*promoted(other, self, floating=True))

    def __floordiv__(self: Tensor, other: Operand) -> Tensor:
        """`a // b`: the quotient, rounded down."""
        _refuse_integer_zero(self, other)
        return ops.floor_divide(*paired(self, other))

    def __mod__(self: Tensor, other: Operand) -> Tensor:
        """`a % b`: the remainder, with the sign of b."""
        _refuse_integer_zero(self, other)
        return ops.remainder(*paired(self, other))

    def __rfloordiv__(self: Tensor, other: Operand) -> Tensor:
        """`7 // x`: floor division of a number or an array."""
        _refuse_integer_zero(other, self)
        return ops.floor_divide(*paired(other, self))

    def __rmod__(self: Tensor, other: Operand) -> Tensor:
        """`7 % x`: the remainder of a number or an array."""
        _refuse_integer_zero(other, self)
        return ops.remainder(*paired(other, self))

    def __pow__(self: Tensor, exponent: Operand) -> Tensor:
        """`x ** p`, elementwise. Its derivative by x is p · xᵖ⁻¹."""
        return _power(self, exponent)

    def __rpow__(self: Tensor, base: Operand) -> Tensor:
        """`2 ** x`: a number or an array to the power x."""
        return _power(base, self)

    def __neg__(self: Tensor) -> Tensor:
        """`-x`, elementwise."""
        return ops.negate(self)

    # `mg.mul(2, x)` and the like call the methods below with a number or an array as `self`.

    def add(self: Tensor, other: Operand, tensor: Tensor | None = None, *, alpha: float = 1) -> Tensor:
        """a + alpha · b, elementwise with broadcasting. Older PyTorch programs write it `a.add(alpha, b)`."""
        if tensor is not None:
            other = tensor * other
        return ops.add(*paired(self, _scaled(other, alpha)))

    def sub(self: Tensor, other: Operand, *, alpha: float = 1) -> Tensor:
        """a − alpha · b, elementwise with broadcasting."""
        return ops.subtract(*paired(self, _scaled(other, alpha)))

    def mul(self: Tensor, other: Operand) -> Tensor:
        """`a * b` by name: the Hadamard product y = a ⊙ b, with broadcasting.

        Derivative: ∂L/∂a = ∂L/∂y ⊙ b and ∂L/∂b = ∂L/∂y ⊙ a, each summed over the axes that were broadcast.

        >>> mg.mul(mg.tensor([1.0, 2.0]), 3)
        tensor([3., 6.])
        """
        return ops.multiply(*paired(self, other))

    def div(self: Tensor, other: Operand, *, rounding_mode: str | None = None) -> Tensor:
        """`a / b` by name: elementwise division, with broadcasting. With `rounding_mode="floor"`, `a // b`."""
        if rounding_mode is None:
            return Arithmetic.__truediv__(self, other)
        if rounding_mode == "floor":
            return Arithmetic.__floordiv__(self, other)
        raise ValueError(f"div supports rounding_mode None and 'floor', not {rounding_mode!r}: use (a / b).long()")

    def addcmul(self: Tensor, tensor1: Tensor, tensor2: Tensor, *, value: float = 1) -> Tensor:
        """x + value · tensor1 ⊙ tensor2."""
        return self.add(tensor1 * tensor2, alpha=value)

    def addcdiv(self: Tensor, tensor1: Tensor, tensor2: Tensor, *, value: float = 1) -> Tensor:
        """x + value · tensor1 / tensor2."""
        return self.add(tensor1 / tensor2, alpha=value)

    def lerp(self: Tensor, end: Tensor, weight: Operand) -> Tensor:
        """x + weight ⊙ (end − x): a gate that moves x toward `end`."""
        return self + weight * (end - self)

    def pow(self: Tensor, exponent: Operand) -> Tensor:
        """`x ** exponent` by name: the elementwise power."""
        return _power(self, exponent)

    def neg(self: Tensor) -> Tensor:
        """`-x` by name: each element with its sign changed."""
        return ops.negate(self)


def _power(base: Operand, exponent: Operand) -> Tensor:
    a, b = promoted(base, exponent)
    if not isinstance(a, Tensor):
        a = to_tensor(a, b.dtype)
    return ops.power(a, b)


def _scaled(operand: Any, factor: float) -> Any:
    return operand if factor == 1 else operand * factor


def _refuse_integer_zero(dividend: Operand, divisor: Operand) -> None:
    """An integer cannot be inf or NaN, so NumPy would give 0 for a division by zero."""
    dtype = common_dtype(promoted(dividend, divisor))
    if dtype.kind != "f" and 0 in to_tensor(divisor):
        raise ZeroDivisionError(f"integer division by zero{current_scope().describe()}")
