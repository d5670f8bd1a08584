"""Inputs of the graph that are one tensor in several forms, as `x`, `x.T` and a second `xs[t]` are."""

from collections.abc import Hashable, Iterable
from typing import Any, NamedTuple

import numpy as np

from minigrad.engine import Node, Op, Origin, Shape, ops


class View(NamedTuple):
    """How to make an input from another."""

    of: Node
    moves: list[tuple[Op, Any]]


def views_among(nodes: Iterable[Node]) -> dict[Node, View]:
    """The constants that were sliced or rearranged from another constant of the graph, or are the same slice again."""
    constants = [(node, node.origin) for node in nodes if _is_plain_constant(node)]
    by_spelling: dict[Hashable, Node] = {}
    for node, origin in constants:
        by_spelling.setdefault(spelled_origin(origin), node)

    views = {}
    for node, origin in constants:
        moves: list[tuple[Op, Any]] = []
        for step in steps_back(origin):
            other = by_spelling.get(spelled_origin(step), node)
            if other is not node and other.dtype == node.dtype:
                views[node] = View(other, moves[::-1])  # the last that is found is the nearest to the base
            if step.op is None:
                break
            if step.op is not ops.cast:
                moves.append((step.op, step.argument))
    return {node: view for node, view in views.items() if view.of not in views and _gives(view, node.value)}


def _is_plain_constant(node: Node) -> bool:
    if node.op is not None or node.origin is None or node.origin.made_from:
        return False
    return node.info is None or not (node.info.keeps_grad or node.info.is_parameter)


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
