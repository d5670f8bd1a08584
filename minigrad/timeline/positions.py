"""Follow single elements back through the ops that made them: where in its operand does an element come from?"""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from minigrad.engine import Array, Node, Op, Origin, Shape, ops

Coordinates: TypeAlias = Array  # of some elements: a row for each, and a column for each axis

_ALONG_AXES = (ops.sum_, ops.amax, ops.logsumexp, ops.log_softmax)  # they keep every axis


class Piece(NamedTuple):
    """Where a slice starts in the tensor that it was taken from."""

    base: Origin | Node
    position: int  # flat


def piece_of(node: Node) -> Piece:
    """Of an input of the graph. One that is no slice is its own base."""
    if node.origin is None or 0 in node.shape:
        return Piece(node, 0)
    base, coordinates = in_base(node.origin, np.zeros((1, len(node.origin.shape)), int))
    return Piece(base, int(flat(coordinates, base.shape)[0]))


def in_base(origin: Origin, coordinates: Coordinates) -> tuple[Origin, Coordinates]:
    while origin.source is not None:
        if origin.op is not None:
            coordinates = _before(origin.op, origin.source.shape, [origin.argument], origin.shape, coordinates)
        origin = origin.source
    return origin, coordinates


def in_parents(node: Node, operands: list[Any], coordinates: Coordinates) -> Iterator[tuple[Node, Array, Coordinates]]:
    """For each parent: which of these elements come from it, and from where. A sum's first term stands for all."""
    op = node.op
    assert op is not None
    every = np.arange(len(coordinates))
    if op in (ops.concat, ops.stack):
        yield from _in_parts(node, coordinates)
    elif op is ops.put:
        yield from _in_buffer_or_part(node, operands[2], coordinates)
    elif op is ops.matmul:
        left, right = node.inputs
        yield left, every, _clipped(_with_zero(coordinates, -1, len(right.shape) == 1), left.shape)
        yield right, every, _clipped(_with_zero(coordinates, -2, len(right.shape) == 1), right.shape)
    elif op is ops.take and node.inputs[0].op is None:  # an embedding: its element belongs to the token
        for tokens in node.parents[1:]:
            yield tokens, every, _clipped(coordinates[:, : len(tokens.shape)], tokens.shape)
    elif op in (ops.index, ops.permute, ops.reshape, ops.take):
        source = node.inputs[0]
        yield source, every, _before(op, source.shape, operands[1:], node.shape, coordinates)
    elif op.elementwise or op is ops.expand or op in _ALONG_AXES:
        for parent in node.parents:
            yield parent, every, _clipped(coordinates, parent.shape)


def flat(coordinates: Coordinates, shape: Shape) -> Array:
    if not shape:
        return np.zeros(len(coordinates), int)
    return np.asarray(np.ravel_multi_index(tuple(coordinates.T), shape))


def _unflat(positions: Array, shape: Shape) -> Coordinates:
    if not shape:
        return np.zeros((len(positions), 0), int)
    return np.stack(np.unravel_index(positions, shape), 1)


def _before(op: Op, shape: Shape, arguments: Sequence[Any], result: Shape, coordinates: Coordinates) -> Coordinates:
    """For an op that rearranges a tensor of this shape. Run it on each axis's indices, which take no memory."""
    if op is ops.cast:
        return coordinates
    if op is ops.reshape:
        return _unflat(flat(coordinates, result), shape)
    found = np.zeros((len(coordinates), len(shape)), int)
    for axis, indices in enumerate(np.indices(shape, sparse=True)):
        moved = op.forward(np.broadcast_to(indices, shape), *arguments)
        found[:, axis] = np.asarray(moved)[tuple(coordinates.T)]
    return found


def _in_parts(node: Node, coordinates: Coordinates) -> Iterator[tuple[Node, Array, Coordinates]]:
    axis, *parts = node.inputs
    lengths = [1 if node.op is ops.stack else part.shape[axis] for part in parts]
    stops = np.cumsum(lengths)
    numbers = np.searchsorted(stops, coordinates[:, axis], side="right")
    for number in np.unique(numbers):
        chosen = np.flatnonzero(numbers == number)
        inside = coordinates[chosen]
        inside[:, axis] -= stops[number] - lengths[number]
        if node.op is ops.stack:
            inside = np.delete(inside, axis, 1)
        yield parts[number], chosen, inside


def _in_buffer_or_part(node: Node, written: Array, coordinates: Coordinates) -> Iterator[tuple[Node, Array, Array]]:
    buffer, part = node.inputs[:2]
    is_written = np.isin(flat(coordinates, node.shape), written)
    yield buffer, np.flatnonzero(~is_written), coordinates[~is_written]
    if type(part) is Node:
        chosen = np.flatnonzero(is_written)
        yield part, chosen, np.zeros((len(chosen), len(part.shape)), int)


def _with_zero(coordinates: Coordinates, axis: int, is_missing: bool) -> Coordinates:
    """With 0 on the axis that a product sums over. A product with a vector has lost that axis."""
    if is_missing:
        return np.pad(coordinates, [(0, 0), (0, 1)])
    changed = coordinates.copy()
    if coordinates.shape[1] >= -axis:
        changed[:, axis] = 0
    return changed


def _clipped(coordinates: Coordinates, shape: Shape) -> Coordinates:
    """In an operand of this shape, which was broadcast."""
    padded = np.pad(coordinates, [(0, 0), (len(shape), 0)])
    last_axes = padded[:, padded.shape[1] - len(shape) :]
    clipped: Array = np.minimum(last_axes, np.array(shape, int) - 1)
    return clipped
