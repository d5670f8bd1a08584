"""Where a constant came from. Ops on constants leave no node, but a picture must know that x was `xs[t]`.

An origin holds no array and no node, so it keeps no memory alive.
"""

from collections.abc import Sequence
from typing import Any

from minigrad.engine import ops
from minigrad.engine.graph import Node
from minigrad.engine.op import Op, Shape

_REARRANGING = (ops.index, ops.permute, ops.reshape, ops.expand, ops.cast)
_MOST_STEPS = 12  # back to a base. Without a limit, `x = x + 1` in a loop would grow a chain for ever.
_MOST_ANCESTORS = 6


class Origin:
    """A base, or one step from another origin: `op(source, argument)`, or with no `op` an elementwise change."""

    __slots__ = ("argument", "depth", "is_random", "made_from", "op", "shape", "source")

    def __init__(self, shape: Shape, made_from: tuple[int, ...] = (), is_random: bool = False) -> None:
        self.shape = shape
        self.made_from = made_from  # the serials of computed nodes that led to it with no gradient, nearest first
        self.is_random = is_random
        self.source: Origin | None = None
        self.op: Op | None = None
        self.argument: Any = None
        self.depth = 0


def origin_of(tensor: Any) -> Origin:
    """A tensor that has no origin yet is a base."""
    origin: Origin | None = tensor._origin
    if origin is None:
        origin = Origin(tensor._array.shape, _computed_ancestors(tensor._node))
        tensor._origin = origin
    return origin


def origin_of_result(op: Op, operands: Sequence[Any], value: Any) -> Origin | None:
    """For an op that was not recorded."""
    if op in _REARRANGING:
        source = origin_of(operands[0])
        return _step_from(source, value.shape, op, operands[1])

    sources = [origin_of(operand) for operand in operands if hasattr(operand, "_origin")]
    for source in sources:
        if source.made_from:
            return Origin(value.shape, source.made_from)
    for source in sources:
        if op.elementwise and source.shape == value.shape:
            return _step_from(source, value.shape, None, None)
    return None


def _step_from(source: Origin, shape: Shape, op: Op | None, argument: Any) -> Origin:
    origin = Origin(shape, source.made_from, source.is_random)
    if source.depth < _MOST_STEPS:
        origin.source = source
        origin.op = op
        origin.argument = argument
        origin.depth = source.depth + 1
    return origin


def _computed_ancestors(node: Node | None) -> tuple[int, ...]:
    """More than the nearest: a softmax that only served to draw a sample is not in the loss's graph."""
    serials = []
    while node is not None and node.op is not None and len(serials) < _MOST_ANCESTORS:
        serials.append(node.serial)
        computed = (item for item in node.inputs if type(item) is Node and item.op is not None)
        node = next(computed, None)
    return tuple(serials)
