"""The largest and smallest elements with their indices, and sorting."""

# mypy: disable-error-code="misc, no-any-return"

from __future__ import annotations

from typing import NamedTuple, overload

from minigrad.api.indexing import also_by_axis, axis_of
from minigrad.api.operands import (
    Tensor,
)
from minigrad.engine import ops, shape_error


class Selected(NamedTuple):
    """What `max(dim)`, `topk` and `sort` return."""

    values: Tensor
    indices: Tensor


class Sorting:
    __slots__ = ()

    @overload
    def max(self: Tensor, dim: Tensor | None = None) -> Tensor: ...
    @overload
    def max(self: Tensor, dim: int, keepdim: bool = False) -> Selected: ...
    @also_by_axis
    def max(self: Tensor, dim: int | Tensor | None = None, keepdim: bool = False) -> Tensor | Selected:
        """The largest element; with a dim, values and indices along it; with a tensor, `maximum`."""
        if dim is None:
            return self.amax()
        if isinstance(dim, Tensor):
            return self.maximum(dim)
        indices = self.argmax(dim, keepdim=True)
        return self._select(indices, dim, keepdim)

    @overload
    def min(self: Tensor, dim: Tensor | None = None) -> Tensor: ...
    @overload
    def min(self: Tensor, dim: int, keepdim: bool = False) -> Selected: ...
    @also_by_axis
    def min(self: Tensor, dim: int | Tensor | None = None, keepdim: bool = False) -> Tensor | Selected:
        """The smallest element; with a dim, values and indices along it; with a tensor, `minimum`."""
        if dim is None:
            return self.amin()
        if isinstance(dim, Tensor):
            return self.minimum(dim)
        indices = self.argmin(dim, keepdim=True)
        return self._select(indices, dim, keepdim)

    def _select(self: Tensor, indices: Tensor, dim: int, keepdim: bool = True) -> Selected:
        values = self.gather(dim, indices)
        if keepdim:
            return Selected(values, indices)
        indices = indices.squeeze(dim)
        return Selected(ops.reshape(values, indices.shape), indices)

    @also_by_axis
    def argmax(self: Tensor, dim: int | None = None, keepdim: bool = False) -> Tensor:
        """The index of the largest element along `dim`, or in the flattened tensor."""
        return self._arg(dim, keepdim, largest=True)

    @also_by_axis
    def argmin(self: Tensor, dim: int | None = None, keepdim: bool = False) -> Tensor:
        """The index of the smallest element along `dim`, or in the flattened tensor."""
        return self._arg(dim, keepdim, largest=False)

    def _arg(self: Tensor, dim: int | None, keepdim: bool, largest: bool) -> Tensor:
        if dim is None or self.ndim == 0:
            index = ops.argmax(self.reshape(-1), 0, largest)
            shape = (1,) * self.ndim if keepdim else ()
            return index.reshape(shape)
        indices = ops.argmax(self, axis_of(dim, self.ndim), largest)
        return indices if keepdim else indices.squeeze(dim)

    def argsort(self: Tensor, dim: int = -1, descending: bool = False, *, stable: bool = True) -> Tensor:
        """The indices that would sort the tensor along `dim`."""
        if not self.shape:
            return self.argmax()
        return ops.argsort(self, axis_of(dim, self.ndim), descending)

    def sort(self: Tensor, dim: int = -1, descending: bool = False, *, stable: bool = True) -> Selected:
        """The values sorted along `dim`, and the indices that they came from. Ties always keep their order."""
        return self._select(self.argsort(dim, descending), dim)

    def topk(self: Tensor, k: int, dim: int = -1, largest: bool = True, sorted: bool = True) -> Selected:
        """The k largest along `dim`. They are always sorted, even with `sorted=False`."""
        available = self.size(dim) if self.ndim > 0 else 1
        if not 0 <= k <= available:
            raise shape_error("topk", f"cannot take {k} along dim {dim} of shape {self.shape}")
        order = self.argsort(dim, descending=largest)
        if self.ndim > 0:
            order = order.narrow(dim, 0, k)
        return self._select(order, dim)
