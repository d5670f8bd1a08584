"""Making tensors. Each function takes `dtype`, `device` and `requires_grad`, as in PyTorch."""

import functools
import inspect
import operator
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from minigrad.api import dtypes, random
from minigrad.api.dtypes import Device, DType, as_dtype, common_dtype, get_default_dtype, to_array
from minigrad.api.indexing import Sizes, shape_of
from minigrad.api.operands import Operand, from_data_or_shape, leaf, require_tensor, shared_or_copied
from minigrad.api.random import Generator
from minigrad.api.tensor import Tensor
from minigrad.engine import Array, Shape


def tensor(
    data: Any, dtype: Any = None, device: Device = None, requires_grad: bool = False, *, name: str | None = None
) -> Tensor:
    """A copy of `data`, with no history. Python floats become float32; a NumPy array keeps its type.

    >>> mg.tensor([1.0, 2.0], requires_grad=True, name="w")
    tensor([1., 2.], requires_grad=True, name='w')
    """
    result = leaf(to_array(data.detach() if isinstance(data, Tensor) else data, dtype), device, requires_grad)
    return result if name is None else result.named(name)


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


FloatTensor, DoubleTensor, LongTensor = _Typed(dtypes.float32), _Typed(dtypes.float64), _Typed(dtypes.int64)
IntTensor, ByteTensor, BoolTensor = _Typed(dtypes.int32), _Typed(dtypes.uint8), _Typed(dtypes.bool_)


def _factory(make: Callable[..., Array]) -> Callable[..., Tensor]:
    """From a function that makes an array, one that makes a tensor and also takes `device` and `requires_grad`."""

    def factory(*args: Any, device: Device = None, requires_grad: bool = False, **kwargs: Any) -> Tensor:
        return leaf(make(*args, **kwargs), device, requires_grad)

    _, *added, _ = inspect.signature(factory).parameters.values()
    signature = inspect.Signature([*inspect.signature(make).parameters.values(), *added], return_annotation=Tensor)
    vars(factory)["__signature__"] = signature
    return functools.wraps(make)(factory)


def _or(dtype: Any, default: DType | None = None) -> DType:
    return as_dtype(dtype if dtype is not None else get_default_dtype() if default is None else default)


def _plain(number: Any) -> Any:
    return number.item() if isinstance(number, Tensor | np.generic) else number


def _like(input: Tensor, dtype: Any) -> tuple[Shape, DType]:
    return require_tensor(input).shape, _or(dtype, input.dtype)


def _drawn(method: str, shape: Shape, dtype: DType, generator: Generator | None = None) -> Array:
    """Floats, by the method of this name in NumPy's generators."""
    if dtype.kind != "f":
        raise TypeError(f"rand and randn make floats, not {dtype}: use randint")
    return random.draw(operator.methodcaller(method, shape, np.promote_types(dtype, np.float32)), dtype, generator)


@_factory
def full(size: Sizes, fill_value: float, *, dtype: Any = None) -> Array:
    """A tensor of shape `size` with `fill_value` everywhere."""
    value = _plain(fill_value)
    return np.full(shape_of([size]), value, _or(dtype, common_dtype([value])))


@_factory
def zeros(*sizes: Sizes, size: Sizes | None = None, dtype: Any = None) -> Array:
    """Zeros of the given shape, float32 by default.

    >>> mg.zeros(2, 3).shape
    (2, 3)
    """
    return np.zeros(shape_of(sizes, size), _or(dtype))


@_factory
def ones(*sizes: Sizes, size: Sizes | None = None, dtype: Any = None) -> Array:
    """Ones of the given shape, float32 by default."""
    return np.ones(shape_of(sizes, size), _or(dtype))


@_factory
def empty(*sizes: Sizes, size: Sizes | None = None, dtype: Any = None) -> Array:
    """A tensor of the given shape, to fill later. It holds zeros, where PyTorch's is uninitialized."""
    return np.zeros(shape_of(sizes, size), _or(dtype))


@_factory
def rand(*sizes: Sizes, size: Sizes | None = None, generator: Generator | None = None, dtype: Any = None) -> Array:
    """Random numbers of the given shape, uniform in [0, 1)."""
    return _drawn("random", shape_of(sizes, size), _or(dtype), generator)


@_factory
def randn(*sizes: Sizes, size: Sizes | None = None, generator: Generator | None = None, dtype: Any = None) -> Array:
    """Random numbers of the given shape, normal with mean 0 and variance 1."""
    return _drawn("standard_normal", shape_of(sizes, size), _or(dtype), generator)


@_factory
def zeros_like(input: Tensor, *, dtype: Any = None) -> Array:
    """Zeros in the shape and dtype of `input`."""
    return np.zeros(*_like(input, dtype))


@_factory
def ones_like(input: Tensor, *, dtype: Any = None) -> Array:
    """Ones in the shape and dtype of `input`."""
    return np.ones(*_like(input, dtype))


@_factory
def empty_like(input: Tensor, *, dtype: Any = None) -> Array:
    """A tensor to fill later, in the shape and dtype of `input`. It holds zeros."""
    return np.zeros(*_like(input, dtype))


@_factory
def rand_like(input: Tensor, *, dtype: Any = None) -> Array:
    """Random numbers, uniform in [0, 1), in the shape and dtype of `input`."""
    return _drawn("random", *_like(input, dtype))


@_factory
def randn_like(input: Tensor, *, dtype: Any = None) -> Array:
    """Standard normal random numbers in the shape and dtype of `input`."""
    return _drawn("standard_normal", *_like(input, dtype))


@_factory
def full_like(input: Tensor, fill_value: float, *, dtype: Any = None) -> Array:
    """`fill_value` in the shape and dtype of `input`."""
    return np.asarray(np.full(require_tensor(input).shape, _plain(fill_value)), _or(dtype, input.dtype))


@_factory
def normal(
    mean: Operand, std: Operand = 1, size: Sizes | None = None, *, generator: Generator | None = None, dtype: Any = None
) -> Array:
    """Normal numbers of the given mean and standard deviation. If either is a tensor, it gives the size."""
    moments: list[Any] = [x._read() if isinstance(x, Tensor) else x for x in (mean, std)]
    dtype = _or(dtype, common_dtype([*moments, 0.0]))
    return random.draw(operator.methodcaller("normal", *moments, size), dtype, generator)


@_factory
def eye(n: int, m: int | None = None, *, dtype: Any = None) -> Array:
    """The identity matrix."""
    return np.eye(n, m, dtype=_or(dtype))


@_factory
def arange(start: float, end: float | None = None, step: float = 1, *, dtype: Any = None) -> Array:
    """From `start` up to `end`, which is left out; given one number, from 0."""
    numbers = [_plain(number) for number in ((0, start, step) if end is None else (start, end, step))]
    return np.arange(*numbers).astype(_or(dtype, common_dtype(numbers)))


@_factory
def linspace(start: float, end: float, steps: int, *, dtype: Any = None) -> Array:
    """`steps` evenly spaced numbers, both ends included."""
    return np.linspace(_plain(start), _plain(end), steps).astype(_or(dtype))


@_factory
def randint(
    low: int = 0, high: Any = None, size: Sizes | None = None, *, generator: Generator | None = None, dtype: Any = None
) -> Array:
    """Integers from `low` up to `high`, which is left out: `randint(high, size)` or `randint(low, high, size)`."""
    if isinstance(high, Sequence):
        high, size = None, high
    if size is None:
        raise TypeError("randint needs a size: randint(10, (3,))")
    start, stop = map(operator.index, (0, low) if high is None else (low, high))
    return random.draw(lambda rng: rng.integers(start, stop, shape_of([size])), _or(dtype, dtypes.int64), generator)


def randperm(n: int, *, generator: Generator | None = None, dtype: Any = None, device: Device = None) -> Tensor:
    """The integers below n, shuffled."""
    return leaf(random.generator(generator).permutation(operator.index(n)).astype(_or(dtype, dtypes.int64)), device)
