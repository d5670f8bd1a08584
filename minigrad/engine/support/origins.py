"""Where a constant came from. Ops on constants leave no node, but a picture must know that x was `xs[t]`.

An origin holds no array and no node, so it keeps no memory alive.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

from minigrad.engine import ops
from minigrad.engine.graph import Node
from minigrad.engine.op import Axes, Op, Shape
from minigrad.engine.support.memory import TensorMemory

_REARRANGING = {ops.index, ops.permute, ops.reshape, ops.expand, ops.cast}
_MOST_STEPS = 12  # back to a base. Without a limit, `x = x + 1` in a loop would grow a chain for ever.
_MOST_ANCESTORS = 10


class Batch(NamedTuple):
    """A DataLoader put its items side by side along this axis."""

    axis: int
    is_shuffled: bool


class Padding(NamedTuple):
    """`pad_sequence` filled sequences of these lengths along this axis."""

    time_axis: int
    lengths: tuple[int, ...]


class Origin:
    """A base, or one step from another origin: `op(source, argument)`, or with no `op` an elementwise change."""

    __slots__ = (
        "argument", "batch", "depth", "is_random", "looked_up_at", "made_from", "op", "padding", "shape", "source",
    )  # fmt: skip

    def __init__(self, shape: Shape, made_from: tuple[int, ...] = (), is_random: bool = False) -> None:
        self.shape = shape
        self.made_from = made_from  # the serials of computed nodes that led to it with no gradient, nearest first
        self.is_random = is_random
        self.source: Origin | None = None
        self.op: Op | None = None
        self.argument: Any = None
        self.depth = 0
        # Only a base has these three.
        self.batch: Batch | None = None
        self.padding: Padding | None = None
        self.looked_up_at: Origin | None = None  # for rows of a fixed table, as of a frozen embedding: their indices


def origin_of(tensor: Any) -> Origin:
    """A tensor that has no origin yet is a base."""
    origin: Origin | None = tensor._origin
    if origin is None:
        node = tensor._node
        origin = (node and node.origin) or Origin(tensor._array.shape, _computed_ancestors(node))
        tensor._origin = origin
    return origin


def origin_of_result(op: Op, operands: Sequence[Any], value: Any) -> Origin:
    """For an op that was not recorded. Of several operands' `made_from`, it takes the one that was computed last."""
    shape = value.shape
    if op in _REARRANGING:
        tensor, argument = operands
        return _step_from(tensor._origin or origin_of(tensor), shape, op, argument)

    source = None
    made_from: tuple[int, ...] = ()
    for operand in operands:
        if isinstance(operand, TensorMemory):
            origin = operand._origin or origin_of(operand)
            if origin.made_from > made_from:
                made_from = origin.made_from
            if source is None and op.elementwise and origin.shape == shape:
                source = origin
    if source is None:
        result = Origin(shape, made_from)
        if op is ops.take:
            result.looked_up_at = _origin_of_indices(*operands[1:])
        return result
    result = _step_from(source, shape, None, None)
    result.made_from = made_from
    return result


def follows_graph(operands: Sequence[Any]) -> bool:
    """Whether the first tensor came from a computed node, as in `y.argmax()`. `no_grad` keeps no other origin."""
    tensor = operands[0]
    if not isinstance(operands[0], TensorMemory):  # as in `1 - p`
        return len(operands) > 1 and follows_graph(operands[1:])
    if tensor._origin is not None:
        return len(tensor._origin.made_from) > 0
    return tensor._node is not None and tensor._node.op is not None


def note_made_from(tensor: Any, *sources: Any, is_random: bool = False) -> None:
    """The tensor's values were just worked out, or drawn, from the sources' values, with no op."""
    ancestors = [origin_of(source).made_from for source in sources if isinstance(source, TensorMemory)]
    tensor._catch_up()  # or the write that filled it would drop this origin later
    tensor._origin = Origin(tensor._array.shape, max(ancestors, default=()), is_random)


def note_copy(tensor: Any, data: Any) -> None:
    """A new tensor was filled from `data`, which may be a tensor, or one in brackets as in `mg.tensor([[token]])`."""
    while type(data) is list and len(data) == 1:
        data = data[0]
    if not isinstance(data, TensorMemory):
        return
    shape = tensor._array.shape
    origin = _step_from(origin_of(data), shape, ops.reshape, shape)
    if tensor._array.dtype != data._array.dtype:
        origin = _step_from(origin, shape, None, None)
    tensor._origin = origin


def note_batch(tensor: Any, batch: Batch) -> None:
    """A DataLoader has just made this tensor. It is a base from now on."""
    tensor._catch_up()  # or the write that filled it would drop this origin later
    if tensor._node is None:
        before = origin_of(tensor)
        tensor._origin = Origin(before.shape, before.made_from)
        tensor._origin.batch = batch
        if before.source is None:
            tensor._origin.padding = before.padding


def _origin_of_indices(axes: Axes, *indices: Any) -> Origin | None:
    """For `table[indices]`. None if the indices were looked up too, since such a chain could grow for ever."""
    if axes != (0,) or not isinstance(indices[0], TensorMemory):
        return None
    base = origin = origin_of(indices[0])
    while base.source is not None:
        base = base.source
    return origin if base.looked_up_at is None else None


def _step_from(source: Origin, shape: Shape, op: Op | None, argument: Any) -> Origin:
    if source.depth == _MOST_STEPS:
        return Origin(shape, source.made_from, source.is_random)
    origin = object.__new__(Origin)  # every `xs[t]` comes here, and `__init__` would set four fields twice
    origin.shape = shape
    origin.made_from = source.made_from
    origin.is_random = source.is_random
    origin.source = source
    origin.op = op
    origin.argument = argument
    origin.depth = source.depth + 1
    return origin


def _computed_ancestors(node: Node | None) -> tuple[int, ...]:
    """More than the nearest: a softmax that only served to draw a sample is not in the loss's graph."""
    serials: list[int] = []
    is_from_the_model = False  # ops on constants are recorded too, inside a step
    while node is not None and node.op is not None and len(serials) < _MOST_ANCESTORS:
        serials.append(node.serial)
        is_from_the_model = is_from_the_model or node.requires_grad or node.scope.records_all
        computed = (item for item in node.inputs if type(item) is Node and item.op is not None)
        node = next(computed, None)
    return tuple(serials) if is_from_the_model else ()
