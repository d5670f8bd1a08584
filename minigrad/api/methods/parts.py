"""Parts of a tensor: indexing, splitting, gathering and scattering."""

# mypy: disable-error-code="misc, no-any-return"

from __future__ import annotations

import operator
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from minigrad.api import indexing
from minigrad.api.indexing import axis_of, grid_around, parse_key
from minigrad.api.operands import (
    Operand,
    SameTensor,
    Tensor,
    require_tensor,
    to_tensor,
    where,
)
from minigrad.engine import Key, note_made_from, ops, shape_error, views
from minigrad.engine.recording import wrap
from minigrad.engine.support.views import record_take, record_view


class Parts:
    __slots__ = ()

    def __getitem__(self: Tensor, key: Any) -> Tensor:
        """`x[key]`. Integers and slices give a view; masks and lists or tensors of indices give a copy."""
        if type(key) is int:
            return record_view(ops.index, self, (key, ...))
        basic, axes, indices = parse_key(key, self.shape)
        if not indices:
            return record_view(ops.index, self, basic)
        selects_everything = all(item is ... or item == slice(None) for item in basic)
        source = self if selects_everything else record_view(ops.index, self, basic)
        return record_take(source, axes, *indices)

    def __setitem__(self: Tensor, key: Any, value: Operand | Sequence[Any]) -> None:
        """`x[key] = value`, in place. The gradient of the overwritten elements goes to `value`."""
        basic, axes, indices = parse_key(key, self.shape)
        target = record_view(ops.index, self, basic)
        source = to_tensor(value, self.dtype)
        place: Any = ...
        if indices:
            arrays = tuple(index._read() for index in indices)
            place = ops.array_key(axes, arrays)

        # As in PyTorch, the value may have extra leading axes of size 1.
        while source.ndim > target._array[place].ndim and source.shape[0] == 1:
            source = source.squeeze(0)
        views.write(target, place, source)

    def __iter__(self: Tensor) -> Iterator[Tensor]:
        """`for row in x`: views along the first axis, such as the time steps of a sequence."""
        return map(self.__getitem__, range(len(self)))  # each slice is a call of its own, in its round of the loop

    def unbind(self: Tensor, dim: int = 0) -> tuple[Tensor, ...]:
        """The slices along `dim`, as a tuple of views without that axis. It undoes `stack`."""
        before = self._axes_before(dim)
        keys = [(*before, index, ...) for index in range(self.size(dim))]
        return self._pieces(keys)

    def select(self: Tensor, dim: int, index: int) -> Tensor:
        """The slice at `index` along `dim`, as a view without that axis."""
        before = self._axes_before(dim)
        return self[(*before, index)]

    def narrow(self: Tensor, dim: int, start: int, length: int) -> Tensor:
        """A view of `length` positions along `dim`, from `start`."""
        size = self.size(dim)
        first = start + size if start < 0 else start
        stop = first + length
        if not 0 <= first <= stop <= size:
            raise shape_error("narrow", f"cannot take {length} from {start} along dim {dim} of shape {self.shape}")
        before = self._axes_before(dim)
        return self[(*before, slice(first, stop))]

    def split(self: Tensor, split_size: int | Sequence[int], dim: int = 0) -> tuple[Tensor, ...]:
        """Pieces of the given size, or sizes."""
        if isinstance(split_size, Sequence):
            keys = indexing.split_keys(self.shape, tuple(split_size), dim)
        else:
            keys = indexing.split_keys(self.shape, operator.index(split_size), dim)
        return self._pieces(keys)

    def chunk(self: Tensor, chunks: int, dim: int = 0) -> tuple[Tensor, ...]:
        """Up to `chunks` pieces of equal size; the last may be smaller."""
        return self._pieces(indexing.chunk_keys(self._array.shape, chunks, dim))

    def _pieces(self: Tensor, keys: Sequence[Key]) -> tuple[Tensor, ...]:
        pieces = []
        for key in keys:
            pieces.append(record_view(ops.index, self, key))
        return tuple(pieces)

    def _axes_before(self: Tensor, dim: int) -> Key:
        """The start of a key: a `:` for each axis before `dim`."""
        return (slice(None),) * axis_of(dim, self.ndim)

    def gather(self: Tensor, dim: int, index: Tensor) -> Tensor:
        """For dim = 1: result[i, j] = self[i, index[i, j]]."""
        if self.ndim == 0:
            gathered = self.reshape(1).gather(dim, index.reshape(-1))
            return gathered.reshape(index.shape)
        axis = axis_of(dim, self.ndim)
        grid = grid_around("gather", self.shape, axis, require_tensor(index))
        return record_take(self, tuple(range(self.ndim)), *grid)

    def index_select(self: Tensor, dim: int, index: Tensor) -> Tensor:
        """A copy of the slices along `dim` at the positions in `index`."""
        size = self.size(dim)
        positions = require_tensor(index).reshape(-1)
        indexing.check_positions("index_select", positions, size)
        axis = axis_of(dim, self.ndim)
        return record_take(self, (axis,), positions)

    def unfold(self: Tensor, dimension: int, size: int, step: int) -> Tensor:
        """A copy of the windows of `size` along an axis, one at every `step`-th position. A window is the last axis."""
        axis = axis_of(dimension, self.ndim)
        length = self.size(axis)
        if step < 1 or not 0 <= size <= length:
            raise shape_error("unfold", f"cannot take windows of {size}, {step} apart, from an axis of {length}")
        starts = np.arange(0, length - size + 1, step)
        windows = record_take(self, (axis,), wrap(starts[:, None] + np.arange(size)))
        other_axes = [other for other in range(windows.ndim) if other != axis + 1]
        return windows.permute(*other_axes, axis + 1)

    def diff(self: Tensor, n: int = 1, dim: int = -1) -> Tensor:
        """Each element minus the one before it along `dim`, n times over: [1, 4, 9] gives [3, 5]."""
        before = self._axes_before(dim)
        x = self
        for _ in range(n):
            x = x[(*before, slice(1, None))] - x[(*before, slice(-1))]
        return x

    def masked_select(self: Tensor, mask: Tensor) -> Tensor:
        """A vector of the elements where the boolean `mask`, which is broadcast, is true."""
        broadcast = where(mask, self, self)  # also checks that the mask is boolean
        return broadcast[mask.expand_as(broadcast)]

    def nonzero(self: Tensor, *, as_tuple: bool = False) -> Any:
        """The positions of the nonzero elements, a row for each. With `as_tuple`, a vector for each axis."""
        positions = wrap(np.argwhere(self._read()))
        return positions.unbind(1) if as_tuple else positions

    def scatter(
        self: Tensor, dim: int, index: Tensor, src: Tensor | float | None = None, *, value: Any = None
    ) -> Tensor:
        """`scatter_` on a copy."""
        return self.clone().scatter_(dim, index, src, value=value)

    def diag(self: Tensor) -> Tensor:
        """A matrix's diagonal or, of a vector, the matrix with that diagonal."""
        if self.ndim == 1:
            rows = self.expand(len(self), -1)
            return rows.tril().triu()
        columns = np.arange(min(self.shape))[:, None]
        return self.gather(1, wrap(columns)).squeeze(1)

    def scatter_(
        self: SameTensor, dim: int, index: Tensor, src: Tensor | float | None = None, *, value: Any = None
    ) -> SameTensor:
        """For dim = 1: self[i, index[i, j]] = src[i, j], or the one number `value`."""
        axis = axis_of(dim, self.ndim)
        grid = grid_around("scatter_", self.shape, axis, require_tensor(index))
        source: Any = value if src is None else src
        if isinstance(source, Tensor) and source.ndim > 0:
            corner = tuple(slice(size) for size in index.shape)  # `src` may be larger than `index`
            source = source[corner]
        self[tuple(grid)] = source
        if not isinstance(source, Tensor) and not self._requires_grad:  # as when it makes a one-hot vector
            note_made_from(self, index)
        return self
