"""The running sum of a node's gradient. It means no more than `total + grad`; the rest is for speed."""

from __future__ import annotations

from typing import Any

import numpy as np

from minigrad.engine import ops
from minigrad.engine.op import Patch

# Patches wait until there are this many: enough to share the work, and few to keep alive.
_BATCH = 16


class Total:
    """Adds in place, but only to an array of its own: the ones that it is given may be anyone's."""

    __slots__ = ("owned", "patches", "value")

    def __init__(self, first: Any) -> None:
        self.value = first
        self.owned = False
        self.patches: list[Patch] = []

    def add(self, grad: Any) -> None:
        if type(grad) is Patch:
            self.patches.append(grad)
            if len(self.patches) == _BATCH:
                self.result()
        elif self.value is None:
            self.value = grad
        elif self.owned:
            self.value += grad
        else:
            self.value = self.value + grad
            self.owned = type(self.value) is np.ndarray

    def result(self) -> Any:
        patches, self.patches = self.patches, []
        products = [operands for op, operands in patches if op is ops.matmul]
        if products:
            self.add(_sum_of_products(products))
        elif (whole := _rejoined(patches)) is not None:
            self.add(whole)
            return self.value
        for op, operands in patches:
            if op is not ops.matmul:
                total = self.value if self.owned or self.value is None else np.array(self.value)
                self.value, self.owned = op.forward(*operands, total=total), True
        return self.value


def _sum_of_products(products: list[tuple[Any, ...]]) -> Any:
    """Σ aᵢ @ bᵢ = [a₁ a₂ …] @ [b₁; b₂; …]: a weight used at many steps gets one large product, not many thin ones."""
    lefts, rights = zip(*products, strict=True)
    return lefts[0].dot(rights[0]) if len(lefts) == 1 else np.concatenate(lefts, 1).dot(np.concatenate(rights))


def _rejoined(patches: list[Patch]) -> Any:
    """If the patches are all the pieces of one `split`, which come last piece first, their sum is their concat."""
    parts: list[Any] = []
    axis, edge = 0, None
    for op, operands in patches:
        if op is not ops.unindex or type(key := operands[2]) is not ops.Piece:
            return None
        if not parts:
            axis = len(key) - 1
            edge = operands[1][axis]
        if len(key) - 1 != axis or key[axis].stop != edge:
            return None
        parts.append(operands[0])
        edge = key[axis].start
    return np.concatenate(parts[::-1], axis) if edge == 0 else None
