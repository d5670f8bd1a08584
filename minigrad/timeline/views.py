"""Inputs of the graph that are one tensor in several forms, as `x` and `x.T` are, and when two slices are one."""

from collections.abc import Hashable, Iterable
from typing import Any, NamedTuple

import numpy as np

from minigrad.engine import Node, Op, Origin, Shape, ops


class View(NamedTuple):
    """How to make an input from another."""

    of: Node
    moves: list[tuple[Op, Any]]


def views_among(nodes: Iterable[Node]) -> dict[Node, View]:
    """The constants that were transposed or reshaped from another constant of the graph."""
    by_origin = {node.origin: node for node in nodes if _is_plain_constant(node)}
    views = {}
    first_made: dict[Hashable, Node] = {}
    for origin, node in by_origin.items():
        moves: list[tuple[Op, Any]] = []
        while origin.op in (ops.permute, ops.reshape, ops.cast):
            if origin.op is not ops.cast:
                moves.insert(0, (origin.op, origin.argument))
            origin = origin.source
            other = by_origin.get(origin)
            if other is not None and other.dtype == node.dtype and moves:
                views[node] = View(other, list(moves))  # the last that is found is the nearest to the base
        if moves and node not in views:  # `x.T` may be made several times, with x itself not in the graph
            first = first_made.setdefault((origin, spelled(moves), node.dtype), node)
            if first is not node:
                views[node] = View(first, [])
    return {node: view for node, view in views.items() if view.of not in views and _gives(view, node.value)}


def _is_plain_constant(node: Node) -> bool:
    if node.op is not None or node.origin is None:
        return False
    return node.info is None or not (node.info.keeps_grad or node.info.is_parameter or node.info.cut_from)


def _gives(view: View, value: Any) -> bool:
    """A copy to a narrower type may have changed the numbers on the way."""
    made: Any = view.of.value
    for op, argument in view.moves:
        made = op.forward(made, argument)
    return bool(np.array_equal(made, value))


def steps_back(origin: Origin) -> list[Origin]:
    steps = [origin]
    while steps[-1].source is not None:
        steps.append(steps[-1].source)
    return steps


def spelled_origin(origin: Origin) -> Hashable:
    """A tensor, and the slices and rearrangements that lead from it to this one."""
    moves = []
    while origin.source is not None and origin.op is not None:
        if origin.op is not ops.cast:
            moves.append((origin.op.name, spelled_move(origin.op, origin.source.shape, origin.argument)))
        origin = origin.source
    return origin, *moves


def spelled_move(op: Op, shape: Shape, argument: Any) -> Hashable:
    """`x[:, 5]` and `x[:, -1]` may be one slice. So a slice is known by the indices that it takes on each axis."""
    if op is not ops.index:
        return spelled(argument)
    axes_left = len(shape) - sum(item is not None and item is not ... for item in argument)
    items: list[Any] = []
    for item in argument if ... in argument else (*argument, ...):
        items += [slice(None)] * axes_left if item is ... else [item]
    sizes = iter(shape)
    return tuple(None if item is None else range(next(sizes))[item] for item in items)


def spelled(argument: Any) -> str:
    return f"array {id(argument)}" if isinstance(argument, np.ndarray) else repr(argument)
