"""Functions that work on each element alone, and choices between two elements."""

# mypy: disable-error-code="misc, no-any-return"

from __future__ import annotations

import math

import numpy as np

from minigrad.api import dtypes
from minigrad.api.operands import (
    Operand,
    Tensor,
    floating,
    paired,
    promoted,
    require_tensor,
    to_tensor,
    where,
)
from minigrad.engine import ops
from minigrad.engine.recording import wrap


class Elementwise:
    __slots__ = ()

    def relu(self: Tensor) -> Tensor:
        """max(x, 0), elementwise. Its derivative is 1 where x > 0, and 0 elsewhere."""
        return ops.relu(self)

    def exp(self: Tensor) -> Tensor:
        """eˣ, elementwise. It is its own derivative."""
        return ops.exp(floating(self))

    def log(self: Tensor) -> Tensor:
        """The natural logarithm, elementwise. Its derivative is 1 / x."""
        return ops.log(floating(self))

    def log2(self: Tensor) -> Tensor:
        """The logarithm to base 2, elementwise: nats become bits."""
        return ops.log2(floating(self))

    def log10(self: Tensor) -> Tensor:
        """The logarithm to base 10, elementwise."""
        return self.log() / math.log(10)

    def log1p(self: Tensor) -> Tensor:
        """log(1 + x), accurate also for x near 0."""
        return ops.log1p(floating(self))

    def expm1(self: Tensor) -> Tensor:
        """eˣ − 1, accurate also for x near 0."""
        return ops.expm1(floating(self))

    def logaddexp(self: Tensor, other: Tensor) -> Tensor:
        """log(eᵃ + eᵇ), elementwise and without overflow."""
        return ops.logaddexp(*promoted(self, require_tensor(other), floating=True))

    def sinh(self: Tensor) -> Tensor:
        """(eˣ − e⁻ˣ) / 2, elementwise. Its derivative is cosh x."""
        return ops.sinh(floating(self))

    def cosh(self: Tensor) -> Tensor:
        """(eˣ + e⁻ˣ) / 2, elementwise. Its derivative is sinh x."""
        return ops.cosh(floating(self))

    def rsqrt(self: Tensor) -> Tensor:
        """1 / √x, elementwise."""
        return 1 / self.sqrt()

    def reciprocal(self: Tensor) -> Tensor:
        """1 / x, elementwise."""
        return 1 / self

    def sqrt(self: Tensor) -> Tensor:
        """√x, elementwise. Its derivative is 1 / (2√x)."""
        return ops.sqrt(floating(self))

    def sin(self: Tensor) -> Tensor:
        """The sine of each element, in radians. Its derivative is cos x."""
        return ops.sin(floating(self))

    def cos(self: Tensor) -> Tensor:
        """The cosine of each element, in radians. Its derivative is −sin x."""
        return ops.cos(floating(self))

    def abs(self: Tensor) -> Tensor:
        """|x|, elementwise. Its derivative is the sign of x."""
        return ops.abs_(self)

    def __abs__(self: Tensor) -> Tensor:
        """`abs(x)`, elementwise."""
        return ops.abs_(self)

    def square(self: Tensor) -> Tensor:
        """x², elementwise. Its derivative is 2x."""
        return self**2

    def round(self: Tensor) -> Tensor:
        """Round to the nearest integer, and halves to the even one. Its derivative is 0."""
        return self._with_zero_gradient(ops.round_(self))

    def floor(self: Tensor) -> Tensor:
        """Round down to an integer. Its derivative is 0."""
        return self._with_zero_gradient(ops.floor(self))

    def ceil(self: Tensor) -> Tensor:
        """Round up to an integer. Its derivative is 0."""
        return -(-self).floor()

    def sign(self: Tensor) -> Tensor:
        """−1, 0 or 1 for each element that is negative, zero or positive."""
        positive = (self > 0).type_as(self)
        negative = (self < 0).type_as(self)
        return self._with_zero_gradient(positive - negative)

    def _with_zero_gradient(self: Tensor, steps: Tensor) -> Tensor:
        """The values of a step function, connected to this tensor so that this tensor gets a gradient of 0."""
        never = to_tensor(False)
        return where(never, self, steps)

    def maximum(self: Tensor, other: Operand) -> Tensor:
        """The larger of two operands, elementwise. A tie splits the gradient evenly."""
        return ops.maximum(*paired(self, other))

    def minimum(self: Tensor, other: Operand) -> Tensor:
        """The smaller of two operands, elementwise. A tie splits the gradient evenly."""
        return ops.minimum(*paired(self, other))

    def where(self: Tensor, condition: Tensor, other: Operand) -> Tensor:
        """This tensor where the condition holds, and `other` elsewhere."""
        return where(condition, self, other)

    def masked_fill(self: Tensor, mask: Tensor, value: Operand) -> Tensor:
        """A copy with `value` wherever the boolean `mask` is true."""
        return where(mask, to_tensor(value, self.dtype), self)

    def index_fill(self: Tensor, dim: int, index: Tensor, value: Operand) -> Tensor:
        """A copy with `value` in the slices along `dim` at the positions in `index`."""
        mask = self.new_zeros(self.shape, dtype=dtypes.bool_)
        mask.transpose(0, dim)[require_tensor(index)] = True
        return self.masked_fill(mask, value)

    def tril(self: Tensor, diagonal: int = 0) -> Tensor:
        """The lower triangle of each matrix, up to the given diagonal, and zeros above it."""
        lower = np.tri(self.size(-2), self.size(-1), diagonal, np.bool_)
        return self.masked_fill(wrap(~lower), 0)

    def triu(self: Tensor, diagonal: int = 0) -> Tensor:
        """The upper triangle of each matrix, from the given diagonal, and zeros below it."""
        below = np.tri(self.size(-2), self.size(-1), diagonal - 1, np.bool_)
        return self.masked_fill(wrap(below), 0)

    def clamp(self: Tensor, min: Operand | None = None, max: Operand | None = None) -> Tensor:
        """Limit each element to [min, max]. Elements outside that range get no gradient."""
        if min is None and max is None:
            raise RuntimeError("clamp needs min, max or both")
        result = self
        if min is not None:
            result = ops.clamp_min(*paired(result, min))
        if max is not None:
            result = ops.clamp_max(*paired(result, max))
        return result

    def clamp_min(self: Tensor, min: Operand) -> Tensor:
        """`clamp` with only a lower limit."""
        return self.clamp(min=min)

    def clamp_max(self: Tensor, max: Operand) -> Tensor:
        """`clamp` with only an upper limit."""
        return self.clamp(max=max)

    def nan_to_num(self: Tensor, nan: float = 0.0, posinf: float | None = None, neginf: float | None = None) -> Tensor:
        """Replace NaN, ∞ and −∞. By default, they become 0 and the largest and smallest finite numbers."""
        replaced = np.nan_to_num(self._read(), nan=nan, posinf=posinf, neginf=neginf)
        return where(self.isfinite(), self, wrap(np.asarray(replaced)))

    def clip(self: Tensor, min: Operand | None = None, max: Operand | None = None) -> Tensor:
        """Another name for `clamp`: limit each element to [min, max]."""
        return self.clamp(min, max)
