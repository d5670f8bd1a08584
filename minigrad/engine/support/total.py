"""Adding up the shares of a gradient, fast. It all means no more than `total + share`.

Two kinds of share are cheaper to add to a total than to compute alone, so they are deferred: `Patch` and `Product`.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np

from minigrad.engine.op import Array, Op, Shape
from minigrad.engine.support import kernels

# Deferred shares wait until there are enough to share the work, but not so many that they fill the memory.
_MOST_SHARES = 16
_MOST_ELEMENTS = 2**20


@dataclass(slots=True)
class Patch:
    """`op(*operands)`, where the op puts a part among zeros. So the gradient of `x[t]` costs the slice, not all x."""

    op: Op
    operands: tuple[Any, ...]
    shape: Shape


@dataclass(slots=True)
class Product:
    """`left @ right`. So a weight that is used at many steps gets one large product, not many thin ones."""

    left: Array
    right: Array
    shape: Shape
    by_columns: bool  # the weight's layout in memory. With another, adding to `.grad` would have to transpose


def deferred(op: Op, *operands: Any, like: Any = None) -> Any:
    """`op(*operands)`, for later. The op puts a part into a given shape, or is the matmul for a weight `like` this."""
    first, second = operands[0], operands[1]
    if type(first) is not np.ndarray:  # a tensor, whose ops must be recorded now
        return op(*operands)
    if op.name != "matmul":
        return Patch(op, operands, second)
    if first.ndim == second.ndim == 2:
        return Product(first, second, (first.shape[0], second.shape[1]), like.flags.fnc)
    return op(*operands)


def add_up(total: Any, share: Any) -> Any:
    """total + share"""
    if type(total) is not Total:
        first_share = total
        total = Total()
        total.add(first_share)
    total.add(share)
    return total


def dense(grad: Any) -> Any:
    """A gradient, with all that was deferred worked out."""
    kind = type(grad)
    if kind is np.ndarray:
        return grad
    if kind is Total:
        return grad.result()
    if kind is Product:
        return _sum_of_products([grad])
    if kind is Patch:
        return grad.op.forward(*grad.operands)
    return grad


class Total:
    """Adds in place, but only to an array of its own: the ones that it is given may be anyone's."""

    __slots__ = ("is_owned", "value", "waiting")

    def __init__(self) -> None:
        self.value: Any = None
        self.is_owned = False
        self.waiting: list[Patch | Product] = []

    def add(self, share: Any) -> None:
        kind = type(share)
        if kind is Product or kind is Patch:
            self.waiting.append(share)
            held = share.left if kind is Product else share.operands[0]
            count = len(self.waiting)
            if count == _MOST_SHARES or count * held.size > _MOST_ELEMENTS:
                self.result()
        elif self.value is None:
            self.value = share
        elif self.is_owned:
            self.value += share
        else:
            self.value = self.value + share
            self.is_owned = type(self.value) is np.ndarray

    def result(self) -> Any:
        if not self.waiting:
            return self.value
        products = []
        for share in self.waiting:
            if isinstance(share, Product):
                products.append(share)
            else:
                self._add_patch(share)
        self.waiting = []
        if products:
            self.add(_sum_of_products(products))
        return self.value

    def _add_patch(self, patch: Patch) -> None:
        if self.value is not None and not self.is_owned:
            self.value = np.array(self.value)
        self.value = patch.op.forward(*patch.operands, total=self.value)
        self.is_owned = True


def _sum_of_products(products: list[Product]) -> Any:
    """Σ aᵢ @ bᵢ = [a₁ a₂ …] @ [b₁; b₂; …]"""
    first = products[0]
    a, b = first.left, first.right
    multiply = kernels.product
    if len(products) > 1:  # the steps of a loop that ran in Python
        multiply = kernels.on_blas_threads
        lefts = []
        rights = []
        for product in products:
            lefts.append(product.left)
            rights.append(product.right)
        a = np.concatenate(lefts, 1)
        b = np.concatenate(rights, 0)
    if first.by_columns:
        return multiply(b.T, a.T).T
    return multiply(a, b)
