"""Adding up, fast and accurately. It all means no more than `total + share` and `x.sum(axes)`."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from minigrad.engine.op import Array, Op, Shape

# A node's gradient, share by share

# Patches wait until there are this many: enough to share the work, and few to keep alive.
_BATCH, _MOST_WAITING = 16, 2**20  # patches, and elements of theirs


@dataclass(slots=True)
class Patch:
    """A gradient that is cheaper to add to a total than to compute alone: `op(*operands)`, not yet worked out.

    So the gradient of `x[t]` in a loop costs the slice and not all of x, and a weight's costs one large product.
    """

    op: Op
    operands: tuple[Any, ...]
    shape: Shape
    by_columns: bool = False  # a product's layout in memory


def deferred(op: Op, *operands: Any, like: Any = None) -> Any:
    """`op(*operands)`, as a Patch where that pays. The op is matmul, or scatters a part into a given shape.

    A product is laid out `like` the weight whose gradient it is, or adding it to `.grad` would have to transpose it.
    """
    first, second = operands[0], operands[1]
    if type(first) is np.ndarray and type(second) is tuple:
        return Patch(op, operands, second)
    if type(first) is np.ndarray and first.ndim == second.ndim == 2:
        return Patch(op, operands, (first.shape[0], second.shape[1]), like.flags.fnc)
    return op(*operands)


def add_up(total: Any, share: Any) -> Any:
    """total + share"""
    if type(total) is not Total:
        first, total = total, Total()
        total.add(first)
    total.add(share)
    return total


def dense(grad: Any) -> Any:
    """A gradient, worked out."""
    if type(grad) is Total:
        return grad.result()
    if type(grad) is not Patch:
        return grad
    return _sum_of_products([grad]) if grad.op.name == "matmul" else grad.op.forward(*grad.operands)


@dataclass(slots=True)
class Total:
    """Adds in place, but only to an array of its own: the ones that it is given may be anyone's."""

    value: Any = None
    owned: bool = False
    patches: list[Patch] = field(default_factory=list)

    def add(self, share: Any) -> None:
        if type(share) is Patch:
            self.patches.append(share)
            if len(self.patches) == _BATCH or len(self.patches) * share.operands[0].size > _MOST_WAITING:
                self.result()
        elif self.value is None:
            self.value = share
        elif self.owned:
            self.value += share
        else:
            self.value = self.value + share
            self.owned = type(self.value) is np.ndarray

    def result(self) -> Any:
        if self.patches:
            patches, self.patches, products = self.patches, [], []
            for patch in patches:
                if patch.op.name == "matmul":
                    products.append(patch)
                else:
                    total = self.value if self.owned or self.value is None else np.array(self.value)
                    self.value, self.owned = patch.op.forward(*patch.operands, total=total), True
            if products:
                self.add(_sum_of_products(products))
        return self.value


def _sum_of_products(products: list[Patch]) -> Any:
    """Σ aᵢ @ bᵢ = [a₁ a₂ …] @ [b₁; b₂; …]: a weight used at many steps gets one large product, not many thin ones."""
    lefts, rights = zip(*[patch.operands for patch in products], strict=True)
    a, b = (lefts[0], rights[0]) if len(lefts) == 1 else (np.concatenate(lefts, 1), np.concatenate(rights))
    return b.T.dot(a.T).T if products[0].by_columns else a.dot(b)


def product(a: Array, b: Array) -> Any:
    """a @ b. BLAS is slow to rearrange a large b that lies by columns, as a Linear's does, for just a few rows of a."""
    if b.size > 2**15 and b.flags.fnc and 1 < len(a) <= 64 and a.ndim == 2:
        return np.ascontiguousarray(b.T.dot(a.T).T)
    return a.dot(b)


# Sums along axes. NumPy adds pairwise only along contiguous memory; elsewhere its error grows with the length.

_FEW = 32  # terms that may be added one after another
_PARTS = 8  # a longer sum is cut into this many, which are added element by element
_NUMPY_BLOCK = 8192  # contiguous terms that NumPy adds pairwise


def widened(x: Array) -> Array:
    """float16 is a type to store in: 2048 + 1 is 2048."""
    return x.astype(np.float32) if x.dtype == np.float16 else x


def pairwise_sum(x: Array, axes: tuple[int, ...]) -> Any:
    """The sum over some axes, which stay with size 1. Its rounding error grows with the logarithm of their length."""
    is_short = (len(axes) == 1 and x.shape[axes[0]] <= _FEW) or (len(axes) == x.ndim and x.size <= _NUMPY_BLOCK)
    if is_short and x.itemsize > 2 and x.flags.c_contiguous:
        return np.add.reduce(x, axes, keepdims=True)
    total = widened(x)
    for axis in reversed(axes):
        total = _along(total, axis)
    return np.array(total, x.dtype, order="C")


def _along(x: Array, axis: int) -> Any:
    length = x.shape[axis]
    if length <= _FEW * (_NUMPY_BLOCK if x.strides[axis] == x.itemsize else 1):
        return np.add.reduce(x, axis, keepdims=True)
    terms, rest = x.swapaxes(0, axis), length % _PARTS
    partial_sums = np.add.reduce(terms[rest:].reshape(_PARTS, length // _PARTS, *terms.shape[1:]), 0)
    partial_sums[0] += np.add.reduce(terms[:rest], 0)
    return _along(partial_sums.swapaxes(0, axis), axis)


def repeated(x: Array, shape: Shape) -> Array:
    """`np.broadcast_to`, and quicker for one number: the gradient of a whole sum, with which most walks begin."""
    if x.size != 1 or x.ndim != len(shape):
        return np.broadcast_to(x, shape)
    return np.ndarray(shape, x.dtype, x.tobytes(), 0, (0,) * x.ndim)
