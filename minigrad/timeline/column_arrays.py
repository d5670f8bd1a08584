"""Arrays that give the column of each element of a tensor.

They broadcast to the tensor's shape: the columns of scores of shape (time, batch, words) have the shape (time, 1, 1).
"""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from minigrad.engine import Array, Shape
from minigrad.timeline.elements import runs
from minigrad.timeline.stretches import Stretches

NONE = -1  # in place of a column: the element belongs to no step
MIXED = 2**30  # it belongs to several


def merged(a: Any, b: Any) -> Array:
    """The column of a result that is made from one element in column a and one in column b."""
    agree = (a == b) | (a == NONE) | (b == NONE)
    return np.where(agree, np.maximum(a, b), MIXED)


def merged_along(columns: Array, axes: int | tuple[int, ...] | None) -> Array:
    """The same, for a result that is made from all the elements along some axes."""
    highest = columns.max(axes, keepdims=True, initial=NONE)
    agree = (columns == highest) | (columns == NONE)
    return np.where(np.all(agree, axes, keepdims=True), highest, MIXED)


def collapsed(columns: Array) -> Array:
    """With length 1 on each axis along which nothing changes."""
    for axis in reversed(range(columns.ndim)):
        if columns.shape[axis] > 1:
            first = columns.take([0], axis)
            if (columns == first).all():
                columns = first
    return columns


def reshaped(columns: Any, old: Shape, new: Shape) -> Array:
    """The columns of a tensor after it was reshaped."""
    if np.size(columns) == 1:
        return np.reshape(columns, (1,) * len(new))
    keeps_last_axis = old[-1] == new[-1] and columns.shape[-1] == 1
    if keeps_last_axis:
        old = (*old[:-1], 1)
        new = (*new[:-1], 1)
    return collapsed(np.broadcast_to(columns, old).reshape(new))


def at(columns: Any, shape: Shape, positions: Any) -> Any:
    """The columns of some elements, counted flat. If they are all in one column, it may be one number."""
    if np.ndim(columns) == 0:
        return columns
    every = np.broadcast_to(columns, shape)
    if isinstance(positions, slice):
        return every.reshape(-1)[positions]
    by_rows = columns.shape[-1] == 1 and positions.are_rows(shape[-1])
    found = every.flat[positions.starts if by_rows else np.asarray(positions)]
    if len(found) and (found == found[0]).all():
        return found[0]
    return found.repeat(positions.length) if by_rows else found


def elements_by_column(columns: Array, shape: Shape) -> Iterator[tuple[int, Stretches]]:
    """Each column, with its elements counted flat. It sorts whole rows, since a row of scores may be very long."""
    axes = columns.ndim
    while axes and columns.shape[axes - 1] == 1:
        axes -= 1
    of_rows = np.broadcast_to(columns.reshape(columns.shape[:axes]), shape[:axes])
    length = math.prod(shape[axes:])
    for column, rows in runs(of_rows.reshape(-1)):
        if column != NONE:
            yield column, Stretches(rows * length, length)


def distinct(columns: Any) -> tuple[int, ...]:
    """The columns that occur, from left to right."""
    return tuple(column for column in np.unique(columns).tolist() if column != NONE)
