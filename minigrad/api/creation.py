"""Making tensors. Each function takes `dtype`, `device` and `requires_grad`, as in PyTorch."""

import operator
from collections.abc import Sequence
from typing import Any

import numpy as np

from minigrad.api import dtypes, random
from minigrad.api.dtypes import Device, DType, as_dtype, common_dtype, get_default_dtype, to_array
from minigrad.api.indexing import Sizes, shape_of
from minigrad.api.operands import Operand, from_data_or_shape, leaf, require_tensor, shared_or_copied
from minigrad.api.random import Generator
from minigrad.api.tensor import Tensor
from minigrad.engine import Array, Shape, note_copy, note_made_from


def tensor(
    data: Any, dtype: Any = None, device: Device = None, requires_grad: bool = False, *, name: str | None = None
) -> Tensor:
    """A copy of `data`, with no history. Python floats become float32; a NumPy array keeps its type.

    >>> mg.tensor([1.0, 2.0], requires_grad=True, name="w")
    tensor([1., 2.], requires_grad=True, name='w')
    """
    if isinstance(data, Tensor):
        data = data.detach()
    result = leaf(to_array(data, dtype), device, requires_grad)
    note_copy(result, data)
    if name is not None:
        result.named(name)
    return result


def as_tensor(data: Any, dtype: Any = None, device: Device = None) -> Tensor:
    """A tensor as it is, with its history. An array of the right dtype shares its memory; other data is copied."""
    if isinstance(data, Tensor):
        return data.to(dtype, device)
    return shared_or_copied(data, dtype).to(device)


def from_numpy(array: Array) -> Tensor:
    """A tensor that shares the array's memory: a write to either changes both. A recorded op keeps what it read."""
    if not isinstance(array, np.ndarray):
        raise TypeError(f"from_numpy needs a NumPy array, not {type(array).__name__}: use mg.tensor")
    return shared_or_copied(array)


class _Typed:
    """Makes a tensor of one dtype from data or, given integers, of that shape. `x.type(LongTensor)` converts."""

    def __init__(self, dtype: DType) -> None:
        self.dtype = dtype
        self.__doc__ = f"A tensor of {dtype}, from data or, given integers, zeros of that shape."

    def __call__(self, *data: Any, device: Device = None) -> Tensor:
        return from_data_or_shape(data, self.dtype).to(device)

    def __instancecheck__(self, value: object) -> bool:
        return isinstance(value, Tensor) and value.dtype == self.dtype


FloatTensor = _Typed(dtypes.float32)
DoubleTensor = _Typed(dtypes.float64)
LongTensor = _Typed(dtypes.int64)
IntTensor = _Typed(dtypes.int32)
ByteTensor = _Typed(dtypes.uint8)
BoolTensor = _Typed(dtypes.bool_)


def _chosen(dtype: Any, default: DType | None = None) -> DType:
    """The dtype that was asked for. If none was, `default`, or else the default floating dtype."""
    if dtype is not None:
        return as_dtype(dtype)
    if default is not None:
        return as_dtype(default)
    return as_dtype(get_default_dtype())


def _plain(number: Any) -> Any:
    return number.item() if isinstance(number, Tensor | np.generic) else number


def _drawn(method: str, shape: Shape, dtype: DType, generator: Generator | None = None) -> Array:
    """Random floats, from the method of this name in NumPy's generators."""
    if dtype.kind != "f":
        raise TypeError(f"rand and randn make floats, not {dtype}: use randint")
    drawn_as = np.promote_types(dtype, np.float32)  # NumPy cannot draw float16
    sample = operator.methodcaller(method, shape, drawn_as)
    return random.draw(sample, dtype, generator)


def _noise(array: Array, device: Device, requires_grad: bool, *parameters: Operand) -> Tensor:
    """A leaf that pictures know to be random."""
    result = leaf(array, device, requires_grad)
    note_made_from(result, *parameters, is_random=True)
    return result


def full(
    size: Sizes, fill_value: float, *, dtype: Any = None, device: Device = None, requires_grad: bool = False
) -> Tensor:
    """A tensor of shape `size` with `fill_value` everywhere."""
    value = _plain(fill_value)
    dtype = _chosen(dtype, common_dtype([value]))
    array = np.full(shape_of([size]), value, dtype)
    return leaf(array, device, requires_grad)


def zeros(
    *sizes: Sizes, size: Sizes | None = None, dtype: Any = None, device: Device = None, requires_grad: bool = False
) -> Tensor:
    """Zeros of the given shape, float32 by default.

    >>> mg.zeros(2, 3).shape
    (2, 3)
    """
    shape = shape_of(sizes, size)
    array = np.zeros(shape, _chosen(dtype))
    return leaf(array, device, requires_grad)


def ones(
    *sizes: Sizes, size: Sizes | None = None, dtype: Any = None, device: Device = None, requires_grad: bool = False
) -> Tensor:
    """Ones of the given shape, float32 by default."""
    shape = shape_of(sizes, size)
    array = np.ones(shape, _chosen(dtype))
    return leaf(array, device, requires_grad)


def empty(
    *sizes: Sizes, size: Sizes | None = None, dtype: Any = None, device: Device = None, requires_grad: bool = False
) -> Tensor:
    """A tensor of the given shape, to fill later. It holds zeros, where PyTorch's is uninitialized."""
    shape = shape_of(sizes, size)
    array = np.zeros(shape, _chosen(dtype))
    return leaf(array, device, requires_grad)


def rand(
    *sizes: Sizes,
    size: Sizes | None = None,
    generator: Generator | None = None,
    dtype: Any = None,
    device: Device = None,
    requires_grad: bool = False,
) -> Tensor:
    """Random numbers of the given shape, uniform in [0, 1)."""
    shape = shape_of(sizes, size)
    array = _drawn("random", shape, _chosen(dtype), generator)
    return _noise(array, device, requires_grad)


def randn(
    *sizes: Sizes,
    size: Sizes | None = None,
    generator: Generator | None = None,
    dtype: Any = None,
    device: Device = None,
    requires_grad: bool = False,
) -> Tensor:
    """Random numbers of the given shape, normal with mean 0 and variance 1."""
    shape = shape_of(sizes, size)
    array = _drawn("standard_normal", shape, _chosen(dtype), generator)
    return _noise(array, device, requires_grad)


def zeros_like(input: Tensor, *, dtype: Any = None, device: Device = None, requires_grad: bool = False) -> Tensor:
    """Zeros in the shape and dtype of `input`."""
    shape = require_tensor(input).shape
    array = np.zeros(shape, _chosen(dtype, input.dtype))
    return leaf(array, device, requires_grad)


def ones_like(input: Tensor, *, dtype: Any = None, device: Device = None, requires_grad: bool = False) -> Tensor:
    """Ones in the shape and dtype of `input`."""
    shape = require_tensor(input).shape
    array = np.ones(shape, _chosen(dtype, input.dtype))
    return leaf(array, device, requires_grad)


def empty_like(input: Tensor, *, dtype: Any = None, device: Device = None, requires_grad: bool = False) -> Tensor:
    """A tensor to fill later, in the shape and dtype of `input`. It holds zeros."""
    shape = require_tensor(input).shape
    array = np.zeros(shape, _chosen(dtype, input.dtype))
    return leaf(array, device, requires_grad)


def rand_like(input: Tensor, *, dtype: Any = None, device: Device = None, requires_grad: bool = False) -> Tensor:
    """Random numbers, uniform in [0, 1), in the shape and dtype of `input`."""
    shape = require_tensor(input).shape
    array = _drawn("random", shape, _chosen(dtype, input.dtype))
    return _noise(array, device, requires_grad)


def randn_like(input: Tensor, *, dtype: Any = None, device: Device = None, requires_grad: bool = False) -> Tensor:
    """Standard normal random numbers in the shape and dtype of `input`."""
    shape = require_tensor(input).shape
    array = _drawn("standard_normal", shape, _chosen(dtype, input.dtype))
    return _noise(array, device, requires_grad)


def full_like(
    input: Tensor, fill_value: float, *, dtype: Any = None, device: Device = None, requires_grad: bool = False
) -> Tensor:
    """`fill_value` in the shape and dtype of `input`."""
    values = np.full(require_tensor(input).shape, _plain(fill_value))
    array = np.asarray(values, _chosen(dtype, input.dtype))
    return leaf(array, device, requires_grad)


def normal(
    mean: Operand,
    std: Operand = 1,
    size: Sizes | None = None,
    *,
    generator: Generator | None = None,
    dtype: Any = None,
    device: Device = None,
    requires_grad: bool = False,
) -> Tensor:
    """Normal numbers of the given mean and standard deviation. If either is a tensor, it gives the size."""
    loc: Any = mean._read() if isinstance(mean, Tensor) else mean
    scale: Any = std._read() if isinstance(std, Tensor) else std
    dtype = _chosen(dtype, common_dtype([loc, scale, 0.0]))  # 0.0 makes it a floating type
    sample = operator.methodcaller("normal", loc, scale, size)
    array = random.draw(sample, dtype, generator)
    return _noise(array, device, requires_grad, mean, std)


def eye(
    n: int, m: int | None = None, *, dtype: Any = None, device: Device = None, requires_grad: bool = False
) -> Tensor:
    """The identity matrix."""
    array = np.eye(n, m, dtype=_chosen(dtype))
    return leaf(array, device, requires_grad)


def arange(
    start: float,
    end: float | None = None,
    step: float = 1,
    *,
    dtype: Any = None,
    device: Device = None,
    requires_grad: bool = False,
) -> Tensor:
    """From `start` up to `end`, which is left out; given one number, from 0."""
    if end is None:
        end = start
        start = 0
    numbers = [_plain(start), _plain(end), _plain(step)]
    dtype = _chosen(dtype, common_dtype(numbers))
    array = np.arange(*numbers).astype(dtype)
    return leaf(array, device, requires_grad)


def linspace(
    start: float, end: float, steps: int, *, dtype: Any = None, device: Device = None, requires_grad: bool = False
) -> Tensor:
    """`steps` evenly spaced numbers, both ends included."""
    values = np.linspace(_plain(start), _plain(end), steps)
    array = values.astype(_chosen(dtype))
    return leaf(array, device, requires_grad)


def randint(
    low: int = 0,
    high: Any = None,
    size: Sizes | None = None,
    *,
    generator: Generator | None = None,
    dtype: Any = None,
    device: Device = None,
    requires_grad: bool = False,
) -> Tensor:
    """Integers from `low` up to `high`, which is left out: `randint(high, size)` or `randint(low, high, size)`."""
    if isinstance(high, Sequence):  # randint(high, size)
        size = high
        high = None
    if size is None:
        raise TypeError("randint needs a size: randint(10, (3,))")
    if high is None:
        high = low
        low = 0
    sample = operator.methodcaller("integers", operator.index(low), operator.index(high), shape_of([size]))
    array = random.draw(sample, _chosen(dtype, dtypes.int64), generator)
    return leaf(array, device, requires_grad)


def randperm(n: int, *, generator: Generator | None = None, dtype: Any = None, device: Device = None) -> Tensor:
    """The integers below n, shuffled."""
    order = random.generator(generator).permutation(operator.index(n))
    array = order.astype(_chosen(dtype, dtypes.int64))
    return leaf(array, device)
