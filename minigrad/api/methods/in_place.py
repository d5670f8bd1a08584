"""Methods that change a tensor in place. Most compute a result, then write it into the tensor."""

# mypy: disable-error-code="misc, no-any-return"

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from minigrad.api import dtypes
from minigrad.api.indexing import Dims
from minigrad.api.operands import (
    Operand,
    SameTensor,
    Tensor,
    to_tensor,
)
from minigrad.engine import Array, current_scope, shape_error, views


class InPlace:
    __slots__ = ()

    def _update(self: SameTensor, result: Tensor) -> SameTensor:
        if result.shape != self.shape:
            raise shape_error("in-place op", f"a result of shape {result.shape} does not fit into shape {self.shape}")
        if not dtypes.can_hold(self.dtype, result.dtype):
            raise RuntimeError(f"a {result.dtype} result cannot go into a {self.dtype} tensor: use .float() first")
        views.write(self, ..., result.to(self.dtype), disposable=True)
        return self

    def __iadd__(self: Tensor, other: Operand) -> Tensor:
        """`a += b`, in place."""
        return self._update(self + other)

    def __isub__(self: Tensor, other: Operand) -> Tensor:
        """`a -= b`, in place."""
        return self._update(self - other)

    def __imul__(self: Tensor, other: Operand) -> Tensor:
        """`a *= b`, in place."""
        return self._update(self * other)

    def __itruediv__(self: Tensor, other: Operand) -> Tensor:
        """`a /= b`, in place."""
        return self._update(self / other)

    def __ifloordiv__(self: Tensor, other: Operand) -> Tensor:
        """`a //= b`, in place."""
        return self._update(self // other)

    def __imod__(self: Tensor, other: Operand) -> Tensor:
        """`a %= b`, in place."""
        return self._update(self % other)

    def __ipow__(self: Tensor, other: Operand) -> Tensor:
        """`a **= b`, in place."""
        return self._update(self**other)

    def __iand__(self: Tensor, other: Operand) -> Tensor:
        """`a &= b`, in place."""
        return self._update(self & other)

    def __ior__(self: Tensor, other: Operand) -> Tensor:
        """`a |= b`, in place."""
        return self._update(self | other)

    def add_(self: Tensor, other: Operand, tensor: Tensor | None = None, *, alpha: float = 1) -> Tensor:
        """`add` in place. It returns this tensor."""
        return self._update(self.add(other, tensor, alpha=alpha))

    def sub_(self: Tensor, other: Operand, *, alpha: float = 1) -> Tensor:
        """`sub` in place. It returns this tensor."""
        return self._update(self.sub(other, alpha=alpha))

    def mul_(self: Tensor, other: Operand) -> Tensor:
        """`mul` in place. It returns this tensor."""
        return self._update(self.mul(other))

    def div_(self: Tensor, other: Operand, *, rounding_mode: str | None = None) -> Tensor:
        """`div` in place. It returns this tensor."""
        return self._update(self.div(other, rounding_mode=rounding_mode))

    def pow_(self: Tensor, exponent: Operand) -> Tensor:
        """`pow` in place. It returns this tensor."""
        return self._update(self**exponent)

    def addcmul_(self: Tensor, tensor1: Tensor, tensor2: Tensor, *, value: float = 1) -> Tensor:
        """`addcmul` in place. It returns this tensor."""
        return self._update(self.addcmul(tensor1, tensor2, value=value))

    def addcdiv_(self: Tensor, tensor1: Tensor, tensor2: Tensor, *, value: float = 1) -> Tensor:
        """`addcdiv` in place. It returns this tensor."""
        return self._update(self.addcdiv(tensor1, tensor2, value=value))

    def exp_(self: Tensor) -> Tensor:
        """`exp` in place. It returns this tensor."""
        return self._update(self.exp())

    def sqrt_(self: Tensor) -> Tensor:
        """`sqrt` in place. It returns this tensor."""
        return self._update(self.sqrt())

    def relu_(self: Tensor) -> Tensor:
        """`relu` in place. It returns this tensor."""
        return self._update(self.relu())

    def clamp_(self: Tensor, min: Operand | None = None, max: Operand | None = None) -> Tensor:
        """`clamp` in place. It returns this tensor."""
        return self._update(self.clamp(min, max))

    def masked_fill_(self: Tensor, mask: Tensor, value: Operand) -> Tensor:
        """`masked_fill` in place. It returns this tensor."""
        return self._update(self.masked_fill(mask, value))

    def index_fill_(self: Tensor, dim: int, index: Tensor, value: Operand) -> Tensor:
        """`index_fill` in place. It returns this tensor."""
        return self._update(self.index_fill(dim, index, value))

    def __imatmul__(self: Tensor, other: Tensor | Array) -> Tensor:
        """`a @= b` makes a new tensor, as in PyTorch. It refuses to update a weight, which would stay unchanged."""
        is_weight = self._requires_grad and not views.is_intermediate(self)
        if is_weight and not current_scope().grad_enabled:
            raise RuntimeError("@= is not in place: write w.copy_(w @ m) to update a weight, or h = h @ m")
        return self @ other

    def copy_(self: SameTensor, src: Operand, non_blocking: bool = False) -> SameTensor:
        """Overwrite the elements with those of `src`, which is broadcast and converted to fit."""
        views.write(self, ..., to_tensor(src, self.dtype))
        return self

    def fill_(self: SameTensor, value: Operand) -> SameTensor:
        """Set every element to `value`, in place."""
        return self.copy_(value)

    def zero_(self: SameTensor) -> SameTensor:
        """Set every element to 0, in place."""
        return self.copy_(0)

    def apply_(self: SameTensor, callable: Callable[[Any], Any]) -> SameTensor:
        """Replace each element x by `callable(x)`, in place, for a tensor that does not require grad."""
        if self.requires_grad:
            raise RuntimeError("apply_ has no gradient: use it on x.detach(), or write the function with tensor ops")
        results = [callable(element) for element in self.reshape(-1).tolist()]
        return self.copy_(to_tensor(results, self.dtype).reshape(self.shape))

    def squeeze_(self: SameTensor, dim: Dims = None) -> SameTensor:
        """`squeeze` in place, for a tensor that does not require grad."""
        return self._reshape_(self.squeeze(dim))

    def unsqueeze_(self: SameTensor, dim: int) -> SameTensor:
        """`unsqueeze` in place, for a tensor that does not require grad."""
        return self._reshape_(self.unsqueeze(dim))

    def _reshape_(self: SameTensor, result: Tensor) -> SameTensor:
        if self.requires_grad:
            raise RuntimeError("a tensor that requires grad cannot change its shape in place: use x = x.unsqueeze(...)")
        self.data = result
        self._origin = result._origin
        return self
