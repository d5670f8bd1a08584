"""Parts of a tensor: indexing, splitting, gathering and scattering."""

# mypy: disable-error-code="misc, no-any-return"

from __future__ import annotations

import functools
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
from minigrad.engine import Key, ops, shape_error, views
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
        whole = all(item is ... or item == slice(None) for item in basic)
        return record_take(self if whole else record_view(ops.index, self, basic), axes, *indices)

    def __setitem__(self: Tensor, key: Any, value: Operand | Sequence[Any]) -> None:
        """`x[key] = value`, in place. The gradient of the overwritten elements goes to `value`."""
        basic, axes, indices = parse_key(key, self.shape)
        target = record_view(ops.index, self, basic)
        source = to_tensor(value, self.dtype)
        where_to = ops.array_key(axes, tuple(index._read() for index in indices)) if indices else ...
        while source.ndim > target._array[where_to].ndim and source.shape[0] == 1:
            source = source.squeeze(0)
        views.write(target, where_to, source)

    def __iter__(self: Tensor) -> Iterator[Tensor]:
        """`for row in x`: views along the first axis, such as the time steps of a sequence."""
        return (self[i] for i in range(len(self)))

    def unbind(self: Tensor, dim: int = 0) -> tuple[Tensor, ...]:
        """The slices along `dim`, as a tuple of views without that axis. It undoes `stack`."""
        before = (slice(None),) * axis_of(dim, self.ndim)
        return tuple([record_view(ops.index, self, (*before, i, ...)) for i in range(self.size(dim))])

    def select(self: Tensor, dim: int, index: int) -> Tensor:
        """The slice at `index` along `dim`, as a view without that axis."""
        return self[(*(slice(None),) * axis_of(dim, self.ndim), index)]

    def narrow(self: Tensor, dim: int, start: int, length: int) -> Tensor:
        """A view of `length` positions along `dim`, from `start`."""
        first = start + self.size(dim) if start < 0 else start
        if not 0 <= first <= first + length <= self.size(dim):
            raise shape_error("narrow", f"cannot take {length} from {start} along dim {dim} of shape {self.shape}")
        return self[(*(slice(None),) * axis_of(dim, self.ndim), slice(first, first + length))]

    def split(self: Tensor, split_size: int | Sequence[int], dim: int = 0) -> tuple[Tensor, ...]:
        """Pieces of the given size, or sizes."""
        sizes = tuple(split_size) if isinstance(split_size, Sequence) else operator.index(split_size)
        return self._pieces(indexing.split_keys(self.shape, sizes, dim))

    def chunk(self: Tensor, chunks: int, dim: int = 0) -> tuple[Tensor, ...]:
        """Up to `chunks` pieces of equal size; the last may be smaller."""
        return self._pieces(indexing.chunk_keys(self._array.shape, chunks, dim))

    def _pieces(self: Tensor, keys: Sequence[Key]) -> tuple[Tensor, ...]:
        return tuple(map(functools.partial(record_view, ops.index, self), keys))

    def gather(self: Tensor, dim: int, index: Tensor) -> Tensor:
        """For dim = 1: result[i, j] = self[i, index[i, j]]."""
        if not self.shape:
            return self.reshape(1).gather(dim, index.reshape(-1)).reshape(index.shape)
        grid = grid_around("gather", self.shape, axis_of(dim, self.ndim), require_tensor(index))
        return record_take(self, tuple(range(self.ndim)), *grid)

    def index_select(self: Tensor, dim: int, index: Tensor) -> Tensor:
        """A copy of the slices along `dim` at the positions in `index`."""
        (positions,) = grid_around("index_select", (self.size(dim),), 0, require_tensor(index).reshape(-1))
        return record_take(self, (axis_of(dim, self.ndim),), positions)

    def masked_select(self: Tensor, mask: Tensor) -> Tensor:
        """A vector of the elements where the boolean `mask`, which is broadcast, is true."""
        chosen = where(mask, self, self)
        return chosen[mask.expand_as(chosen)]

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
            return self.expand(len(self), -1).tril().triu()
        return self.gather(1, wrap(np.arange(min(self.shape))[:, None])).squeeze(1)

    def scatter_(
        self: SameTensor, dim: int, index: Tensor, src: Tensor | float | None = None, *, value: Any = None
    ) -> SameTensor:
        """For dim = 1: self[i, index[i, j]] = src[i, j], or the one number `value`."""
        source: Any = value if src is None else src
        grid = grid_around("scatter_", self.shape, axis_of(dim, self.ndim), require_tensor(index))
        self[tuple(grid)] = src[tuple(map(slice, index.shape))] if isinstance(src, Tensor) and src.shape else source
        return self
