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
        axes = axes_of(dim, self.ndim)
        result = op(self, axes)
        if keepdim or not axes:
            return result
        return ops.reshape(result, tuple([n for axis, n in enumerate(self.shape) if axis not in axes]))

    def _count(self: Tensor, dim: Dims) -> int:
        return math.prod(self.shape[axis] for axis in axes_of(dim, self.ndim))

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

    def prod(self: Tensor, dim: int | None = None, keepdim: bool = False) -> Tensor:
        """Πx along `dim`, or of all elements."""
        x, axis = (self.reshape(-1), 0) if dim is None or not self.shape else (self, dim)
        last = x.cumprod(axis).narrow(axis, -1, 1) if x.size(axis) else x.sum(axis, keepdim=True) + 1
        return last if keepdim and self.shape else last.squeeze(axis)

    def _running(self: Tensor, op: Op, dim: int) -> Tensor:
        """A prefix scan in log₂ n rounds, each of which doubles how far back an element reaches."""
        x, reach = self._summable().transpose(0, dim).clone(), 1
        while x.shape and reach < len(x):
            x, reach = ops.concat(0, x[:reach], op(x[reach:], x[:-reach])), 2 * reach
        return x.transpose(0, dim)

    @also_by_axis
    def mean(self: Tensor, dim: Dims = None, keepdim: bool = False, *, dtype: Any = None) -> Tensor:
        """Σx / N over the axes `dim`, or over all. With `keepdim`, those axes stay, with size 1."""
        x = self.to(dtype)
        if not x.is_floating_point():
            raise RuntimeError(f"mean needs a floating tensor, not {x.dtype}: use .float().mean()")
        return (widened(x).sum(dim, keepdim) / x._count(dim)).to(x.dtype)

    @also_by_axis
    def var(
        self: Tensor, dim: Dims = None, unbiased: bool = True, keepdim: bool = False, *, correction: float | None = None
    ) -> Tensor:
        """Σ(x − mean)² / (N − 1), or / N with `unbiased=False`."""
        if isinstance(dim, bool):  # PyTorch's `var(unbiased)`
            return self.var(None, dim, keepdim)
        squares = self._deviations(dim).square().sum(dim, keepdim)
        return (squares / self._degrees_of_freedom(dim, unbiased, correction)).to(self.dtype)

    @also_by_axis
    def std(
        self: Tensor, dim: Dims = None, unbiased: bool = True, keepdim: bool = False, *, correction: float | None = None
    ) -> Tensor:
        """The standard deviation: the square root of `var`, with the same arguments."""
        if isinstance(dim, bool):
            return self.std(None, dim, keepdim)
        deviations = self._deviations(dim)
        # In units of a typical deviation, the squares neither overflow nor vanish.
        typical = deviations.abs().mean(dim, keepdim=True)
        unit = where(typical == 0, 1, typical)
        squares = (deviations / unit).square().sum(dim, keepdim=True)
        result = unit * _root(squares / self._degrees_of_freedom(dim, unbiased, correction), 2)
        return (result if keepdim else result.squeeze(axes_of(dim, self.ndim))).to(self.dtype)

    def _deviations(self: Tensor, dim: Dims) -> Tensor:
        """x − mean. The second subtraction removes the rounding error of the first mean."""
        x = widened(self)
        rough = x - x.mean(dim, keepdim=True)
        return rough - rough.mean(dim, keepdim=True)

    def _degrees_of_freedom(self: Tensor, dim: Dims, unbiased: bool, correction: float | None) -> float:
        return max(0, self._count(dim) - (unbiased if correction is None else correction))

    def norm(self: Tensor, p: float | str = 2, dim: Dims = None, keepdim: bool = False) -> Tensor:
        """(Σ|x|ᵖ)^(1/p). Its gradient at zero is zero."""
        p = 2 if p == "fro" else p
        if isinstance(p, str) or p <= 0:
            raise ValueError(f"norm supports p > 0, inf and 'fro', not {p!r}")
        if p == math.inf:
            return self.abs().amax(dim, keepdim)
        x = widened(self) if p == 2 else widened(self).abs()
        if p < 1:
            x = where(x == 0, 0, x)  # where the slope of xᵖ is infinite
        return _root(x.pow(p).sum(dim, keepdim), p).to(floating(self).dtype)

    @also_by_axis
    def amax(self: Tensor, dim: Dims = None, keepdim: bool = False) -> Tensor:
        """The largest values over the axes `dim`, or over all, without indices. Ties share the gradient."""
        return self._reduce(ops.amax, dim, keepdim)

    @also_by_axis
    def amin(self: Tensor, dim: Dims = None, keepdim: bool = False) -> Tensor:
        """The smallest values over the axes `dim`, or over all, without indices. Ties share the gradient."""
        if self.dtype.kind == "f":
            return -(-self).amax(dim, keepdim)
        return ~(~self).amax(dim, keepdim)

    @also_by_axis
    def any(self: Tensor, dim: Dims = None, keepdim: bool = False) -> Tensor:
        """Whether some element is nonzero, over the axes `dim` or over all."""
        return self._truth((self != 0).sum(dim, keepdim) > 0)

    @also_by_axis
    def all(self: Tensor, dim: Dims = None, keepdim: bool = False) -> Tensor:
        """Whether every element is nonzero, over the axes `dim` or over all."""
        return self._truth((self == 0).sum(dim, keepdim) == 0)

    def _truth(self: Tensor, answer: Tensor) -> Tensor:
        """As in PyTorch, whose masks were once uint8, such a tensor gets its answer in that type."""
        return answer.byte() if self.dtype == dtypes.uint8 else answer

    def logsumexp(self: Tensor, dim: Dims, keepdim: bool = False) -> Tensor:
        """log Σeˣ over the axes `dim`, without overflow."""
        return floating(self)._reduce(ops.logsumexp, dim, keepdim)

    def log_softmax(self: Tensor, dim: int, dtype: Any = None) -> Tensor:
        """Log-probabilities from logits: x − log Σeˣ along `dim`, without overflow."""
        return ops.log_softmax(floating(self if dtype is None else self.to(dtype)), axes_of((dim,), self.ndim))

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
    return where(is_zero, 0, safe.sqrt() if p == 2 else safe ** (1 / p))
