"""The same elements in another shape or order."""

# mypy: disable-error-code="misc, no-any-return"

from __future__ import annotations

import math

import numpy as np

from minigrad.api.indexing import Dims, Sizes, also_by_axis, axes_of, axis_of, shape_of
from minigrad.api.operands import (
    Tensor,
    leaf,
    to_tensor,
)
from minigrad.engine import ops, shape_error, views
from minigrad.engine.recording import wrap
from minigrad.engine.support.views import record_view


class Shapes:
    __slots__ = ()

    def reshape(self: Tensor, *sizes: Sizes, shape: Sizes | None = None) -> Tensor:
        """The same elements in a new shape, where one size may be −1. A view if possible, and otherwise a copy."""
        return views.record_reshape(self, shape_of(sizes, shape))

    def view(self: Tensor, *shape: Sizes, size: Sizes | None = None) -> Tensor:
        """The same elements in a new shape, where one size may be −1. Writes to the view reach this tensor."""
        return record_view(ops.reshape, self, shape_of(shape, size))

    def view_as(self: Tensor, other: Tensor) -> Tensor:
        """`view` in the shape of `other`."""
        return self.view(other.shape)

    def reshape_as(self: Tensor, other: Tensor) -> Tensor:
        """`reshape` to the shape of `other`."""
        return self.reshape(other.shape)

    def flatten(self: Tensor, start_dim: int = 0, end_dim: int = -1) -> Tensor:
        """Merge the axes from `start_dim` to `end_dim`, both included, into one."""
        shape = self.shape
        start = axis_of(start_dim, self.ndim)
        stop = axis_of(end_dim, self.ndim) + 1
        if start >= stop:
            raise shape_error("flatten", f"start_dim {start_dim} comes after end_dim {end_dim}, in shape {shape}")
        merged = math.prod(shape[start:stop])
        return self.reshape(*shape[:start], merged, *shape[stop:])

    @also_by_axis
    def squeeze(self: Tensor, dim: Dims = None) -> Tensor:
        """A view without the axes of size 1: all of them, or those among `dim`."""
        axes = axes_of(dim, self.ndim)
        shape = []
        for axis, size in enumerate(self.shape):
            if size != 1 or axis not in axes:
                shape.append(size)
        return record_view(ops.reshape, self, tuple(shape))

    @also_by_axis
    def unsqueeze(self: Tensor, dim: int) -> Tensor:
        """A view with a new axis of size 1 at position `dim`."""
        shape = list(self.shape)
        shape.insert(axis_of(dim, self.ndim + 1), 1)
        return record_view(ops.reshape, self, tuple(shape))

    def permute(self: Tensor, *order: Sizes, dims: Sizes | None = None) -> Tensor:
        """A view with the axes in the given order."""
        axes = [axis_of(dim, self.ndim) for dim in shape_of(order, dims)]
        return record_view(ops.permute, self, tuple(axes))

    def transpose(self: Tensor, dim0: int, dim1: int) -> Tensor:
        """A view with two axes swapped."""
        a = axis_of(dim0, self.ndim)
        b = axis_of(dim1, self.ndim)
        order = list(range(self.ndim))
        if a != b:
            order[a] = b
            order[b] = a
        return record_view(ops.permute, self, tuple(order))

    def swapaxes(self: Tensor, axis0: int, axis1: int) -> Tensor:
        """NumPy's name for `transpose`: a view with two axes swapped."""
        return self.transpose(axis0, axis1)

    @property
    def T(self: Tensor) -> Tensor:
        """A view with the axes reversed: a matrix's transpose."""
        last = self._array.ndim - 1
        return record_view(ops.permute, self, tuple(range(last, -1, -1)))

    @property
    def mT(self: Tensor) -> Tensor:
        """A view with the last two axes swapped: the transpose of each matrix in a batch."""
        return self.transpose(-2, -1)

    def t(self: Tensor) -> Tensor:
        """The transpose of a matrix, as a view. A vector or a number keeps its shape."""
        if self.ndim > 2:
            raise shape_error("t", f"needs at most 2 dims, not shape {self.shape}: use transpose(dim0, dim1)")
        return self.T

    def expand(self: Tensor, *sizes: Sizes, size: Sizes | None = None) -> Tensor:
        """Broadcast axes of size 1 to the given sizes, without copying. A size of −1 leaves its axis as it is."""
        wanted = shape_of(sizes, size)
        new_axes = len(wanted) - self.ndim
        own = (-1,) * new_axes + self.shape  # a new axis, marked −1, may take any size

        fits = new_axes >= 0
        result = []
        for old, new in zip(own, wanted, strict=False):
            if new == -1:
                new = old
            if old not in (1, -1, new):
                fits = False
            result.append(new)
        shape = tuple(result)
        if not fits:
            raise shape_error("expand", f"shape {self.shape} cannot become {shape}: only sizes of 1 can grow")

        op = ops.reshape if shape == self.shape else ops.expand
        return record_view(op, self, shape)

    def expand_as(self: Tensor, other: Tensor) -> Tensor:
        """`expand` to the shape of `other`."""
        return self.expand(other.shape)

    def repeat(self: Tensor, *repeats: Sizes) -> Tensor:
        """Tile the whole tensor, the given number of times along each axis: [1, 2] twice is [1, 2, 1, 2]."""
        counts = shape_of(repeats)
        new_axes = len(counts) - self.ndim
        if new_axes < 0:
            raise shape_error("repeat", f"needs a count for each axis of shape {self.shape}, not {counts}")
        sizes = (1,) * new_axes + self.shape

        # Put an axis of size 1 before each axis, broadcast it to the count, and merge the two.
        spaced = []
        expanded = []
        merged = []
        for count, size in zip(counts, sizes, strict=True):
            spaced += [1, size]
            expanded += [count, size]
            merged.append(count * size)
        tiles = self.reshape(spaced).expand(expanded)
        return ops.reshape(tiles.reshape(-1).clone(), tuple(merged))

    def tile(self: Tensor, *counts: Sizes, dims: Sizes | None = None) -> Tensor:
        """`repeat`, where leading axes that have no count stay as they are."""
        repeats = shape_of(counts, dims)
        missing = self.ndim - len(repeats)
        return self.repeat((1,) * missing + repeats)

    def repeat_interleave(self: Tensor, repeats: int | Tensor, dim: int | None = None) -> Tensor:
        """Repeat each element along `dim`, or of the flattened tensor: [1, 2] twice is [1, 1, 2, 2]."""
        source = self
        if dim is None:
            source = self.reshape(-1)
            dim = 0
        counts = to_tensor(repeats).tolist()
        positions = np.arange(source.size(dim)).repeat(counts)
        return source.index_select(dim, leaf(positions))

    def flip(self: Tensor, dims: Sizes, *more: int) -> Tensor:
        """A copy in reverse order along the given axes."""
        axes = [axis_of(dim, self.ndim) for dim in shape_of((dims, *more))]
        key = []
        for axis in range(self.ndim):
            step = -1 if axis in axes else None
            key.append(slice(None, None, step))
        return ops.index(self, (*key, ...)).clone()

    def roll(self: Tensor, shifts: Sizes, dims: Dims = None) -> Tensor:
        """A copy shifted along `dims`, or as if flattened. What leaves at one end comes back at the other."""
        positions = np.arange(self.numel()).reshape(self.shape)
        rolled = np.roll(positions, shifts, dims)
        return ops.take(self.reshape(-1), (0,), wrap(rolled))
