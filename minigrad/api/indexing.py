"""Axes, shapes and index expressions as users write them, brought to the plain form that ops take."""

import functools
import math
import operator
from collections.abc import Callable, Sequence
from typing import Any, ParamSpec, TypeAlias, TypeVar

import numpy as np

from minigrad.api.dtypes import to_array
from minigrad.engine import Axes, Key, Shape, current_scope, escape, shape_error
from minigrad.engine.recording import TensorBase, wrap

P = ParamSpec("P")
R = TypeVar("R")
Dims: TypeAlias = int | Sequence[int] | None
Sizes: TypeAlias = int | Sequence[int]


def axis_of(dim: int, ndim: int) -> int:
    """A dim counted from 0. A 0-d tensor accepts 0 and -1."""
    count = ndim or 1
    if not -count <= dim < count:
        raise IndexError(f"dim {dim} is out of range{current_scope().describe()}: use {-count} to {count - 1}")
    return operator.index(dim) % count


def axes_of(dims: Dims, ndim: int) -> Axes:
    """The axes to reduce: all, if none is named."""
    if dims is None:
        return tuple(range(ndim))
    named = dims if isinstance(dims, Sequence) else (dims,)
    axes = [axis_of(dim, ndim) for dim in named]
    if len(set(axes)) != len(axes):
        raise RuntimeError(f"dims {dims} name one axis twice")
    if not axes or ndim == 0:
        return tuple(range(ndim))
    return tuple(sorted(axes))


def also_by_axis(method: Callable[P, R]) -> Callable[P, R]:
    """Let a function take NumPy's `axis` and `keepdims` for `dim` and `keepdim`, as PyTorch's do."""

    def call(*args: P.args, **kwargs: P.kwargs) -> R:
        if "axis" in kwargs and "dim" not in kwargs:
            kwargs["dim"] = kwargs.pop("axis")
        if "keepdims" in kwargs and "keepdim" not in kwargs:
            kwargs["keepdim"] = kwargs.pop("keepdims")
        return method(*args, **kwargs)

    call.__code__ = call.__code__.replace(co_name=method.__name__)  # for tracebacks and pictures
    return functools.wraps(method)(call)


def shape_of(sizes: Sequence[Any], by_keyword: Sizes | None = None) -> Shape:
    """Accept `f(2, 3)`, `f((2, 3))` and `f(size=(2, 3))`."""
    if by_keyword is not None:
        sizes = (*sizes, by_keyword)
    if len(sizes) == 1 and isinstance(sizes[0], Sequence):
        sizes = sizes[0]
    return tuple(map(operator.index, sizes))


@functools.lru_cache(256)
def split_keys(shape: Shape, sizes: int | Shape, dim: int) -> tuple[Key, ...]:
    """The keys that cut an axis into pieces of one size, or of the given sizes. Loops ask often, so it is cached."""
    axis = axis_of(dim, len(shape))
    total = shape[axis] if shape else -1  # no sizes fit a 0-d tensor
    lengths = _lengths(sizes, total)
    if sum(lengths) != total or min(lengths) < 0:
        raise shape_error("split", f"sizes {sizes} don't divide dim {dim} of shape {shape}")

    before = (slice(None),) * axis
    keys = []
    start = 0
    for length in lengths:
        keys.append((*before, slice(start, start + length)))
        start += length
    return tuple(keys)


def _lengths(sizes: int | Shape, total: int) -> list[int]:
    if not isinstance(sizes, int):
        return [operator.index(size) for size in sizes]
    if sizes <= 0 or total <= 0:
        return [0]
    return [min(sizes, total - start) for start in range(0, total, sizes)]


@functools.lru_cache(256)
def chunk_keys(shape: Shape, chunks: int, dim: int) -> tuple[Key, ...]:
    if chunks < 1 or not shape:
        raise shape_error("chunk", f"cannot cut shape {shape} into {chunks} chunks")
    total = shape[axis_of(dim, len(shape))]
    if total == 0:
        return split_keys(shape, (0,) * chunks, dim)
    return split_keys(shape, math.ceil(total / chunks), dim)


def parse_key(key: Any, shape: Shape) -> tuple[Key, Axes, list[Any]]:
    """Split a key in two: integers and slices, which give a view, and index tensors on axes of that view.

    It returns the key of the view, the axes that have an index tensor, and those tensors. PyTorch applies them in this
    order. NumPy does not, so it gives `x[0, :, [0, 1]]` another order of axes.
    """
    items = []
    used = 0
    for item in key if type(key) is tuple else (key,):
        item = _plain(item)
        items.append(item)
        used += _axes_used(item)
    if used > len(shape):
        raise IndexError(f"too many indices{current_scope().describe()} for a tensor of shape {shape}")

    basic: list[Any] = []
    axes: list[int] = []
    indices: list[Any] = []
    tensor_axis = 0
    view_axis = 0
    for item in items:
        width = len(shape) - used if item is ... else _axes_used(item)
        if isinstance(item, TensorBase):
            basic += [slice(None)] * width or [None]  # a 0-d mask adds an axis
            for positions in _positions(item, shape[tensor_axis : tensor_axis + width]):
                indices.append(positions)
                axes.append(view_axis)
                view_axis += 1
        else:
            basic.append(item)
            if item is None:
                view_axis += 1
            elif type(item) is not int:
                view_axis += width
        tensor_axis += width

    if ... not in basic:
        basic.append(...)  # with it, NumPy gives a 0-d view where it would give a scalar copy
    return tuple(basic), tuple(axes), indices


def _plain(item: Any) -> Any:
    """One item of a key as None, `...`, an int, a slice of ints, or a tensor."""
    if item is None or item is ... or type(item) is int:
        return item
    if type(item) is slice:
        return _plain_slice(item)
    if isinstance(item, TensorBase):
        return _plain_tensor(item)
    array = to_array(item)
    if array.size == 0:
        array = array.astype(np.int64)  # NumPy makes floats of an empty list
    return _plain_tensor(wrap(array))


def _plain_slice(item: slice) -> slice:
    start = None if item.start is None else operator.index(item.start)
    stop = None if item.stop is None else operator.index(item.stop)
    step = None if item.step is None else operator.index(item.step)
    if step is not None and step <= 0:
        raise ValueError("a slice's step must be positive: use flip() to reverse")
    return slice(start, stop, step)


def _plain_tensor(item: TensorBase) -> TensorBase | int:
    dtype = item._array.dtype
    if dtype.kind == "f":
        raise IndexError("indices must be integers or booleans, not floats: convert them with .long()")
    if dtype == np.uint8:
        raise IndexError("a uint8 index is ambiguous: use .bool() for a mask, or .long() for positions")
    if item._array.ndim == 0 and dtype.kind != "b":
        escape("indexes by a tensor's value")
        return int(item._read())
    return item


def _axes_used(item: Any) -> int:
    if item is None or item is ...:
        return 0
    if isinstance(item, TensorBase) and item._array.dtype.kind == "b":
        return item._array.ndim
    return 1


def _positions(index: TensorBase, shape: Shape) -> list[TensorBase]:
    """An integer tensor as it is. A mask becomes the positions of its true elements, one tensor for each axis."""
    if index._array.dtype.kind != "b":
        return [index]
    escape("selects by a mask")
    if index._array.shape != shape:
        raise IndexError(f"a mask of shape {index._array.shape}{current_scope().describe()} cannot select from {shape}")
    mask = np.atleast_1d(index._read())
    return [wrap(positions) for positions in mask.nonzero()]


def check_positions(op: str, indices: TensorBase, size: int) -> None:
    """Require integers from 0 to size − 1. For a token or a class, −1 is a mistake and does not mean "the last"."""
    escape("checks the range of indices")
    array = indices._read()
    if array.dtype.kind not in "iu":
        raise TypeError(f"{op}{current_scope().describe()}: indices must be integers, not {array.dtype}: use .long()")
    if array.size == 0:
        return
    for index in (array.min(), array.max()):
        if not 0 <= index < size:
            raise IndexError(f"{op}{current_scope().describe()}: index {index} is outside 0 to {size - 1}")


def grid_around(op: str, shape: Shape, axis: int, index: TensorBase) -> list[Any]:
    """One index for each axis: `index` on `axis`, and each element's own position on the others."""
    sizes = index._array.shape
    other_axes = [other for other in range(len(shape)) if other != axis]
    fits = len(sizes) == len(shape) and all(sizes[other] <= shape[other] for other in other_axes)
    if not fits:
        raise shape_error(op, f"an index of shape {sizes} does not fit a tensor of shape {shape} along dim {axis}")
    check_positions(op, index, shape[axis])
    grid: list[Any] = list(np.indices(sizes, sparse=True))
    grid[axis] = index
    return grid
