"""Sums, means, norms and softmax along axes."""

# mypy: disable-error-code="misc, no-any-return"

from __future__ import annotations

import math
from typing import Any

from minigrad.api import dtypes
from minigrad.api.indexing import Dims, also_by_axis, axes_of
from minigrad.api.operands import (
    Tensor,
    floating,
    where,
    widened,
)
from minigrad.engine import Op, ops


class Reductions:
    __slots__ = ()

    def _reduce(self: Tensor, op: Op, dim: Dims, keepdim: bool) -> Tensor:
        """Run a reduction op. It leaves the reduced axes with size 1, so remove them unless `keepdim` is set."""
        shape = self._array.shape
        axes = axes_of(dim, len(shape))
        result = op(self, axes)
        if keepdim or not axes:
            return result
        kept = [size for axis, size in enumerate(shape) if axis not in axes]
        return ops.reshape(result, tuple(kept))

    def _count(self: Tensor, dim: Dims) -> int:
        """The number of elements that go into each result."""
        axes = axes_of(dim, self.ndim)
        return math.prod(self.shape[axis] for axis in axes)

    @also_by_axis
    def sum(self: Tensor, dim: Dims = None, keepdim: bool = False, *, dtype: Any = None) -> Tensor:
        """Σx over the axes `dim`, or over all. With `keepdim`, those axes stay, with size 1."""
        if dtype is not None:
            return self.to(dtype).sum(dim, keepdim).to(dtype)
        return self._summable()._reduce(ops.sum_, dim, keepdim)

    def _summable(self: Tensor) -> Tensor:
        return self if self.is_floating_point() else self.long()

    @also_by_axis
    def cumsum(self: Tensor, dim: int, *, dtype: Any = None) -> Tensor:
        """The running sum along `dim`: [1, 2, 3] gives [1, 3, 6]."""
        return self.to(dtype)._running(ops.add, dim).to(dtype)

    def cumprod(self: Tensor, dim: int) -> Tensor:
        """The running product along `dim`: [2, 3, 4] gives [2, 6, 24]."""
        return self._running(ops.multiply, dim)

    def logcumsumexp(self: Tensor, dim: int) -> Tensor:
        """The log of the running sum of eˣ along `dim`, without overflow. A linear recurrence can be written so."""
        return floating(self)._running(ops.logaddexp, dim)

    def prod(self: Tensor, dim: int | None = None, keepdim: bool = False) -> Tensor:
        """Πx along `dim`, or of all elements."""
        x = self
        if dim is None or self.ndim == 0:
            x = self.reshape(-1)
            dim = 0
        if x.size(dim) == 0:
            # The sum of no elements is 0, and their product is 1.
            product = x.sum(dim, keepdim=True) + 1
        else:
            running = x.cumprod(dim)
            product = running.narrow(dim, -1, 1)
        if keepdim and self.ndim > 0:
            return product
        return product.squeeze(dim)

    def _running(self: Tensor, op: Op, dim: int) -> Tensor:
        """A parallel prefix sum, or product, in log₂ n rounds. Each round doubles the number of terms in an element."""
        x = self._summable().transpose(0, dim).clone()
        length = len(x) if x.ndim > 0 else 1
        offset = 1
        while offset < length:
            finished = x[:offset]
            combined = op(x[offset:], x[:-offset])
            x = ops.concat(0, finished, combined)
            offset *= 2
        return x.transpose(0, dim)

    @also_by_axis
    def mean(self: Tensor, dim: Dims = None, keepdim: bool = False, *, dtype: Any = None) -> Tensor:
        """Σx / N over the axes `dim`, or over all. With `keepdim`, those axes stay, with size 1."""
        x = self.to(dtype)
        if not x.is_floating_point():
            raise RuntimeError(f"mean needs a floating tensor, not {x.dtype}: use .float().mean()")
        total = widened(x).sum(dim, keepdim)
        mean = total / x._count(dim)
        return mean.to(x.dtype)

    @also_by_axis
    def var(
        self: Tensor, dim: Dims = None, unbiased: bool = True, keepdim: bool = False, *, correction: float | None = None
    ) -> Tensor:
        """Σ(x − mean)² / (N − 1), or / N with `unbiased=False`."""
        if isinstance(dim, bool):  # PyTorch's `var(unbiased)`
            return self.var(None, dim, keepdim)
        squares = self._deviations(dim).square().sum(dim, keepdim)
        variance = squares / self._degrees_of_freedom(dim, unbiased, correction)
        return variance.to(self.dtype)

    @also_by_axis
    def std(
        self: Tensor, dim: Dims = None, unbiased: bool = True, keepdim: bool = False, *, correction: float | None = None
    ) -> Tensor:
        """The standard deviation: the square root of `var`, with the same arguments."""
        if isinstance(dim, bool):  # PyTorch's `std(unbiased)`
            return self.std(None, dim, keepdim)
        deviations = self._deviations(dim)

        # Divide by the mean absolute deviation first, so that the squares neither overflow nor underflow.
        typical = deviations.abs().mean(dim, keepdim=True)
        scale = where(typical == 0, 1, typical)
        squares = (deviations / scale).square().sum(dim, keepdim=True)
        variance = squares / self._degrees_of_freedom(dim, unbiased, correction)
        result = scale * _root(variance, 2)

        if not keepdim:
            result = result.squeeze(axes_of(dim, self.ndim))
        return result.to(self.dtype)

    def _deviations(self: Tensor, dim: Dims) -> Tensor:
        """x − mean. The second subtraction removes the rounding error of the first mean."""
        x = widened(self)
        rough = x - x.mean(dim, keepdim=True)
        return rough - rough.mean(dim, keepdim=True)

    def _degrees_of_freedom(self: Tensor, dim: Dims, unbiased: bool, correction: float | None) -> float:
        if correction is None:
            correction = int(unbiased)
        return max(0, self._count(dim) - correction)

    def norm(self: Tensor, p: float | str = 2, dim: Dims = None, keepdim: bool = False) -> Tensor:
        """(Σ|x|ᵖ)^(1/p). Its gradient at zero is zero."""
        if p == "fro":
            p = 2
        if isinstance(p, str) or p <= 0:
            raise ValueError(f"norm supports p > 0, inf and 'fro', not {p!r}")
        if p == math.inf:
            return self.abs().amax(dim, keepdim)
        x = widened(self)
        if p != 2:
            x = x.abs()
        if p < 1:
            x = where(x == 0, 0, x)  # stops the gradient at 0, where the slope of xᵖ is infinite
        total = x.pow(p).sum(dim, keepdim)
        return _root(total, p).to(floating(self).dtype)

    @also_by_axis
    def amax(self: Tensor, dim: Dims = None, keepdim: bool = False) -> Tensor:
        """The largest values over the axes `dim`, or over all, without indices. Ties share the gradient."""
        return self._reduce(ops.amax, dim, keepdim)

    @also_by_axis
    def amin(self: Tensor, dim: Dims = None, keepdim: bool = False) -> Tensor:
        """The smallest values over the axes `dim`, or over all, without indices. Ties share the gradient."""
        if self.dtype.kind == "f":
            return -(-self).amax(dim, keepdim)
        # For integers and booleans, `~` reverses the order. Unlike `-`, it cannot overflow.
        return ~(~self).amax(dim, keepdim)

    @also_by_axis
    def any(self: Tensor, dim: Dims = None, keepdim: bool = False) -> Tensor:
        """Whether some element is nonzero, over the axes `dim` or over all."""
        nonzeros = (self != 0).sum(dim, keepdim)
        return self._truth(nonzeros > 0)

    @also_by_axis
    def all(self: Tensor, dim: Dims = None, keepdim: bool = False) -> Tensor:
        """Whether every element is nonzero, over the axes `dim` or over all."""
        zeros = (self == 0).sum(dim, keepdim)
        return self._truth(zeros == 0)

    def _truth(self: Tensor, answer: Tensor) -> Tensor:
        """As in PyTorch, `any` and `all` of a uint8 tensor give uint8, and not booleans."""
        return answer.byte() if self.dtype == dtypes.uint8 else answer

    def logsumexp(self: Tensor, dim: Dims, keepdim: bool = False) -> Tensor:
        """log Σeˣ over the axes `dim`, without overflow."""
        return floating(self)._reduce(ops.logsumexp, dim, keepdim)

    def log_softmax(self: Tensor, dim: int, dtype: Any = None) -> Tensor:
        """Log-probabilities from logits: x − log Σeˣ along `dim`, without overflow."""
        x = self if dtype is None else self.to(dtype)
        axes = axes_of((dim,), self.ndim)
        return ops.log_softmax(floating(x), axes)

    @also_by_axis
    def softmax(self: Tensor, dim: int, dtype: Any = None) -> Tensor:
        """Probabilities from logits: eˣ / Σeˣ along `dim`."""
        return self.log_softmax(dim, dtype).exp()


def _root(x: Tensor, p: float) -> Tensor:
    """The p-th root, with gradient 0 at 0 in place of ∞."""
    if p == 1:
        return x
    is_zero = x == 0
    safe = where(is_zero, 1, x)
    root = safe.sqrt() if p == 2 else safe ** (1 / p)
    return where(is_zero, 0, root)
