"""The values of a replayed graph. Large sums and products that no rule reads are computed again when they are shown."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from minigrad.engine import Node, ops

_REPEATABLE = (ops.add, ops.subtract, ops.multiply, ops.matmul, ops.index)
_LONGEST_CHAIN = 4  # of ops that must run again to give one value
_FEWEST_ELEMENTS = 512  # a smaller value takes little more memory than its node


class Values(dict[Node, Any]):
    """`values[node]` is the value of any node. The keys are only the nodes whose values are held now."""

    def __init__(self) -> None:
        super().__init__()
        self._chains: dict[Node, int] = {}  # for a value that is not held, how many ops in a row it takes

    def note(self, node: Node, operands: Sequence[Any], value: Any) -> None:
        """An op has run."""
        chain = 1
        is_view = node.op in (ops.reshape, ops.permute)
        for item, operand in zip(node.inputs, operands, strict=True):
            if type(item) is Node and item in self._chains:
                if (node.saved or is_view) and not node.scope.float64:  # the node or its value holds it anyway
                    self[item] = operand
                    del self._chains[item]
                else:
                    chain = max(chain, self._chains[item] + 1)

        is_repeatable = node.op in _REPEATABLE and not node.scope.float64
        if is_repeatable and chain <= _LONGEST_CHAIN and value.size >= _FEWEST_ELEMENTS:
            self._chains[node] = chain
        else:
            self[node] = value

    def __missing__(self, node: Node) -> Any:
        self[node] = self._computed(node)
        return self[node]

    def _computed(self, item: Any) -> Any:
        if type(item) is not Node:
            return item
        if item.op is None:
            return item.value
        if item in self:
            return self[item]
        operands = [self._computed(operand) for operand in item.inputs]
        with np.errstate(all="ignore"):
            return item.op.forward(*operands)
