"""Kinds of op, by what they do with elements."""

from minigrad.engine import Node, ops
from minigrad.timeline.wiring import is_trainable

# The ops that only move elements, and which of their inputs hold those elements.
MOVES = {
    ops.reshape: slice(1),
    ops.permute: slice(1),
    ops.expand: slice(1),
    ops.index: slice(1),
    ops.take: slice(1),
    ops.cast: slice(1),
    ops.put: slice(2),
    ops.stack: slice(1, None),
    ops.concat: slice(1, None),
}
REDUCTIONS = (ops.sum_, ops.amax, ops.logsumexp, ops.log_softmax, ops.argmax, ops.argsort)  # each along some axes


def is_embedding(node: Node) -> bool:
    return node.op is ops.take and node.inputs[1] == (0,) and is_trainable(node.inputs[0])


def is_along_last_axis(node: Node) -> bool:
    return node.op is ops.concat and node.inputs[0] == len(node.shape) - 1


def keeps_rows(node: Node) -> bool:
    """Whether it selects, joins or reorders whole rows, and leaves the last axis alone."""
    if not node.shape or node.shape[-1] < 2:
        return False
    if node.op in (ops.concat, ops.stack):
        return bool(node.inputs[0] < len(node.shape) - 1)
    if node.op not in (ops.index, ops.take, ops.permute):
        return False
    source, argument, *_ = node.inputs
    last = len(source.shape) - 1
    if node.op is ops.permute:
        return bool(argument[-1] == last)
    if node.op is ops.take:
        return last not in argument
    key = [item for item in argument if item is not None]
    if key[-1:] == [...]:
        key.pop()
    reaches_last_axis = ... in key or len(key) > last
    return not reaches_last_axis or key[-1] == slice(None)


def is_selection(node: Node) -> bool:
    """`x.max(dim)` and the like take elements as indexing does, but they compare all of them first."""
    if node.op is not ops.take or node.call is None:
        return False
    is_max_pooling = any(parent.op is ops.argmax and parent.call is node.call for parent in node.parents)
    return is_max_pooling or node.call.code.co_name in ("max", "min", "topk")


def reduced_axes(node: Node) -> tuple[int, ...] | None:
    """The axes of its first operand along which an op combines elements. None if it is no reduction."""
    if node.op in REDUCTIONS:
        axes = node.inputs[1]
        return axes if isinstance(axes, tuple) else (axes,)
    if is_selection(node):
        before = node.inputs[0].shape
        return tuple(axis for axis, length in enumerate(node.shape) if length != before[axis])
    return None
