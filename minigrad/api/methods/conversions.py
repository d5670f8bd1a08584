"""Copies, new tensors of the same dtype, and conversions to another dtype."""

# mypy: disable-error-code="misc, no-any-return"

from __future__ import annotations

from typing import Any

import numpy as np

from minigrad.api import dtypes
from minigrad.api.dtypes import Device, as_dtype, to_array
from minigrad.api.indexing import Sizes, shape_of
from minigrad.api.operands import (
    SameTensor,
    Tensor,
    from_data_or_shape,
    leaf,
)
from minigrad.engine import escape, note_copy, ops, views


class Conversions:
    __slots__ = ()

    def clone(self: Tensor) -> Tensor:
        """A copy with its own memory. Gradients flow through it to the original."""
        return ops.cast(self, as_dtype(self.dtype))

    def contiguous(self: Tensor) -> Tensor:
        """This tensor if its memory is in row-major order, and otherwise a copy that is."""
        self._catch_up()
        if views.memory_of(self).flags.c_contiguous:
            return self
        return ops.reshape(self.reshape(-1).clone(), self.shape)

    def is_contiguous(self: Tensor) -> bool:
        """Whether the memory is in row-major order."""
        escape("asks for a tensor's layout")
        self._catch_up()
        return views.memory_of(self).flags.c_contiguous

    def new_full(
        self: Tensor,
        size: Sizes,
        fill_value: float,
        *,
        dtype: Any = None,
        device: Device = None,
        requires_grad: bool = False,
    ) -> Tensor:
        """A new tensor of shape `size` that holds `fill_value`, by default in this tensor's dtype."""
        if dtype is None:
            dtype = self.dtype
        array = np.full(shape_of([size]), fill_value, as_dtype(dtype))
        return leaf(array, device, requires_grad)

    def new_zeros(
        self: Tensor, *size: Sizes, dtype: Any = None, device: Device = None, requires_grad: bool = False
    ) -> Tensor:
        """A new tensor of zeros, by default in this tensor's dtype."""
        return self.new_full(shape_of(size), 0, dtype=dtype, device=device, requires_grad=requires_grad)

    def new_ones(
        self: Tensor, *size: Sizes, dtype: Any = None, device: Device = None, requires_grad: bool = False
    ) -> Tensor:
        """A new tensor of ones, by default in this tensor's dtype."""
        return self.new_full(shape_of(size), 1, dtype=dtype, device=device, requires_grad=requires_grad)

    def new_empty(
        self: Tensor, *size: Sizes, dtype: Any = None, device: Device = None, requires_grad: bool = False
    ) -> Tensor:
        """A new tensor to fill later, by default in this tensor's dtype. It holds zeros."""
        return self.new_zeros(*size, dtype=dtype, device=device, requires_grad=requires_grad)

    def new_tensor(
        self: Tensor, data: Any, *, dtype: Any = None, device: Device = None, requires_grad: bool = False
    ) -> Tensor:
        """A copy of `data` with no history, by default in this tensor's dtype."""
        if dtype is None:
            dtype = self.dtype
        copy = leaf(to_array(data, dtype), device, requires_grad)
        note_copy(copy, data)
        return copy

    def new(self: Tensor, *data: Any) -> Tensor:
        """A new tensor of this dtype, from data or, given integers, zeros of that shape."""
        return from_data_or_shape(data, self.dtype)

    def to(self: Tensor, *targets: Any, dtype: Any = None, device: Device = None, non_blocking: bool = False) -> Tensor:
        """Convert to a dtype, or to that of another tensor. A device must be the CPU."""
        wanted = dtypes.dtype_among([*targets, dtype, device])
        if wanted is None:
            return self
        wanted = as_dtype(wanted)
        if wanted == self.dtype:
            return self
        if wanted.kind == "f":
            return ops.cast(self, wanted)
        return ops.truncate(self, wanted)

    def cpu(self: SameTensor) -> SameTensor:
        """This tensor, which is on the CPU already."""
        return self

    def pin_memory(self: SameTensor) -> SameTensor:
        """This tensor: pinning only speeds up a copy to a GPU."""
        return self

    def type_as(self: Tensor, other: Tensor) -> Tensor:
        """Convert to the dtype of `other`."""
        return self.to(other.dtype)

    def double(self: Tensor) -> Tensor:
        """Convert to float64."""
        return self.to(dtypes.float64)

    def half(self: Tensor) -> Tensor:
        """Convert to float16."""
        return self.to(dtypes.float16)

    def long(self: Tensor) -> Tensor:
        """Convert to int64, rounding toward zero."""
        return self.to(dtypes.int64)

    # These come last because, from here on, their names hide Python's own in this class.

    def type(self: Tensor, dtype: Any = None) -> Any:
        """Convert to a dtype, or to that of `mg.LongTensor` and the like. With none, the type's name in PyTorch."""
        if dtype is None:
            return dtypes.TYPE_NAMES[self.dtype]
        if dtype is self._result_class:  # `mg.Tensor` stands for the default dtype
            dtype = dtypes.get_default_dtype()
        return self.to(dtype)

    def float(self: Tensor) -> Tensor:
        """Convert to float32."""
        return self.to(dtypes.float32)

    def int(self: Tensor) -> Tensor:
        """Convert to int32, rounding toward zero."""
        return self.to(dtypes.int32)

    def byte(self: Tensor) -> Tensor:
        """Convert to uint8."""
        return self.to(dtypes.uint8)

    def bool(self: Tensor) -> Tensor:
        """Convert to booleans: true where nonzero."""
        return self.to(dtypes.bool_)
