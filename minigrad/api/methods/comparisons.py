"""Comparisons and logic."""

# mypy: disable-error-code="misc, no-any-return"

from __future__ import annotations

import math

import numpy as np

from minigrad.api.operands import (
    OPERAND_TYPES,
    Operand,
    Tensor,
    paired,
    require_tensor,
)
from minigrad.compat.missing import is_from_pytorch
from minigrad.engine import ops


class Comparisons:
    __slots__ = ()

    def __lt__(self: Tensor, other: Operand) -> Tensor:
        """`a < b`, as a tensor of booleans."""
        return ops.less(*paired(self, other))

    def __le__(self: Tensor, other: Operand) -> Tensor:
        """`a <= b`, as a tensor of booleans."""
        return ops.less_equal(*paired(self, other))

    def __gt__(self: Tensor, other: Operand) -> Tensor:
        """`a > b`, as a tensor of booleans."""
        return ops.less(*paired(other, self))

    def __ge__(self: Tensor, other: Operand) -> Tensor:
        """`a >= b`, as a tensor of booleans."""
        return ops.less_equal(*paired(other, self))

    def __eq__(self: Tensor, other: Operand) -> Tensor:  # type: ignore[override]
        """`a == b`, as a tensor of booleans. For a single answer, use `equal`."""
        if isinstance(other, OPERAND_TYPES) or is_from_pytorch(other):
            return self.eq(other)
        return NotImplemented

    def __ne__(self: Tensor, other: Operand) -> Tensor:  # type: ignore[override]
        """`a != b`, as a tensor of booleans."""
        if isinstance(other, OPERAND_TYPES) or is_from_pytorch(other):
            return self.ne(other)
        return NotImplemented

    def __and__(self: Tensor, other: Operand) -> Tensor:
        """`a & b`: logical and of booleans, bitwise and of integers."""
        return ops.and_(*paired(self, other))

    def __or__(self: Tensor, other: Operand) -> Tensor:
        """`a | b`: logical or of booleans, bitwise or of integers."""
        return ops.or_(*paired(self, other))

    def __xor__(self: Tensor, other: Operand) -> Tensor:
        """`a ^ b`: exclusive or, of booleans or of the bits of integers."""
        return (self | other) & ~(self & other)

    def __invert__(self: Tensor) -> Tensor:
        """`~x`: logical not of booleans, bitwise not of integers."""
        return ops.invert(self)

    __hash__ = object.__hash__  # Python removes it from a class that defines __eq__

    def __rand__(self: Tensor, other: Operand) -> Tensor:
        """`True & x`: and, with a number or an array on the left."""
        return ops.and_(*paired(self, other))

    def __ror__(self: Tensor, other: Operand) -> Tensor:
        """`True | x`: or, with a number or an array on the left."""
        return ops.or_(*paired(self, other))

    def lt(self: Tensor, other: Operand) -> Tensor:
        """`a < b` by name: whether each element is less than the other's."""
        return ops.less(*paired(self, other))

    def le(self: Tensor, other: Operand) -> Tensor:
        """`a <= b` by name: whether each element is at most the other's."""
        return ops.less_equal(*paired(self, other))

    def gt(self: Tensor, other: Operand) -> Tensor:
        """`a > b` by name: whether each element is greater than the other's."""
        return ops.less(*paired(other, self))

    def ge(self: Tensor, other: Operand) -> Tensor:
        """`a >= b` by name: whether each element is at least the other's."""
        return ops.less_equal(*paired(other, self))

    def eq(self: Tensor, other: Operand) -> Tensor:
        """`a == b` by name: whether each element is equal to the other's."""
        return ops.equal(*paired(self, other))

    def ne(self: Tensor, other: Operand) -> Tensor:
        """`a != b` by name: whether each element is different from the other's."""
        return ~ops.equal(*paired(self, other))

    def logical_and(self: Tensor, other: Tensor) -> Tensor:
        """Whether both elements are nonzero."""
        return (self != 0) & (other != 0)

    def logical_or(self: Tensor, other: Tensor) -> Tensor:
        """Whether either element is nonzero."""
        return (self != 0) | (other != 0)

    def logical_not(self: Tensor) -> Tensor:
        """Whether each element is zero."""
        return self == 0

    def __contains__(self: Tensor, value: Operand) -> bool:
        """`value in x`: whether any element equals the value."""
        return bool((self == value).any())

    def isnan(self: Tensor) -> Tensor:
        """Whether each element is NaN."""
        return self != self

    def isinf(self: Tensor) -> Tensor:
        """Whether each element is ∞ or −∞."""
        return self.abs() == math.inf

    def isfinite(self: Tensor) -> Tensor:
        """Whether each element is neither NaN nor infinite."""
        return self.abs() < math.inf

    def equal(self: Tensor, other: Tensor) -> bool:
        """Whether two tensors have the same shape and elements, as one bool."""
        return np.array_equal(self._read(), require_tensor(other)._read())

    def allclose(self: Tensor, other: Tensor, rtol: float = 1e-5, atol: float = 1e-8, equal_nan: bool = False) -> bool:
        """Whether |a − b| ≤ atol + rtol · |b| everywhere, as one bool."""
        return np.allclose(self._read(), require_tensor(other)._read(), rtol, atol, equal_nan)
