"""A tensor's shape, dtype and name."""

# mypy: disable-error-code="misc, no-any-return"

from __future__ import annotations

from typing import TYPE_CHECKING, overload

from minigrad.api import dtypes
from minigrad.api.dtypes import DType
from minigrad.api.indexing import axis_of
from minigrad.api.operands import (
    SameTensor,
    Tensor,
)
from minigrad.compat.missing import missing_name
from minigrad.engine import Shape, escape


class Attributes:
    __slots__ = ()

    @property
    def shape(self: Tensor) -> Shape:
        """The size of each axis, as a tuple."""
        return self._array.shape

    @property
    def ndim(self: Tensor) -> int:
        """The number of axes."""
        return self._array.ndim

    @property
    def dtype(self: Tensor) -> DType:
        """The type of the elements, such as `mg.float32`."""
        return self._array.dtype

    @property
    def device(self: Tensor) -> dtypes.device:
        """Where the tensor lives: always the CPU."""
        return dtypes.device()

    @overload
    def size(self: Tensor) -> Shape: ...
    @overload
    def size(self: Tensor, dim: int) -> int: ...
    def size(self: Tensor, dim: int | None = None) -> Shape | int:
        """The shape or, given `dim`, the size of that axis."""
        if dim is None:
            return self.shape
        return self.shape[axis_of(dim, self.ndim)]

    def dim(self: Tensor) -> int:
        """The number of axes, as `ndim` gives it."""
        return self.ndim

    def numel(self: Tensor) -> int:
        """The number of elements."""
        return self._array.size

    def nelement(self: Tensor) -> int:
        """Another name for `numel`: the number of elements."""
        return self._array.size

    is_cuda = False

    def is_floating_point(self: Tensor) -> bool:
        """Whether the elements are floats. Only floats can have gradients."""
        return self.dtype.kind == "f"

    def __len__(self: Tensor) -> int:
        """`len(x)`: the size of the first axis."""
        if not self.shape:
            raise TypeError("a 0-d tensor has no length and no rows: use .item() for its number")
        return self.shape[0]

    @property
    def name(self: Tensor) -> str | None:
        """The name given by `named`, or None."""
        escape("reads a tensor's name")
        if self._node is not None and self._node.op is not None:
            return self._node.name
        return self._info.name if self._info else None

    def named(self: SameTensor, name: str) -> SameTensor:
        """Name this tensor for pictures and `unroll`, and return it."""
        if not isinstance(name, str):
            raise TypeError(f"a name must be a string, not {type(name).__name__}")
        self._latest()
        if self._node is None or self._node.op is None:
            self._own_info().name = name
        if self._node is not None:
            self._node.name = name
        return self

    if not TYPE_CHECKING:

        def __getattr__(self, name):
            """Explain a missing attribute, and suggest a close name."""
            raise missing_name("Tensor", name, lambda: dir(type(self)))
