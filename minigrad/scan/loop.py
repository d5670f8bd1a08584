"""`scan` as a plain Python loop, which is its meaning."""

import operator
from collections.abc import Callable, Hashable, Iterator, Sequence
from typing import Any, NamedTuple, TypeAlias

from minigrad.api import Tensor, leaf, stack
from minigrad.engine import SCOPE, Block, Loop, Scope, current_scope, escape, scoped, shape_error

ScanStep: TypeAlias = Callable[[Any, Any], tuple[Any, Any]]


class Pure(NamedTuple):
    """The step `make(*weights)`, known to have no other inputs and no side effects. So its trace can be cached."""

    make: Callable[..., ScanStep]
    weights: Sequence[Tensor | None]
    key: Hashable  # equal for equal `make`


def iterate(step: ScanStep | Pure, state: Any, xs: Any, loop: Loop, first: Any = None) -> tuple[Any, Any]:
    """The last state and the stacked ys. `first` is the first step's result, if that has run already."""
    if isinstance(step, Pure):
        step = step.make(*step.weights)
    length = length_of(xs)
    times = range(length)
    if loop.reverse:
        times = times[::-1]

    ys: list[Any] = [None] * length
    if first is not None:
        state, ys[times[0]] = first
        times = times[1:]
    outer = current_scope()
    for t in times:
        state, ys[t] = take_step(step, state, xs, outer.but(loop=loop, step=t))
    return state, tree_map(lambda *steps: stack(steps), *ys)


def take_step(step: ScanStep, state: Any, xs: Any, scope: Scope) -> tuple[Any, Any]:
    """Run one step inside `scope`, which holds the time t."""
    outer = current_scope()
    try:
        SCOPE.set(scope)
        result = step(state, _at_time(xs, scope.step))
    finally:
        SCOPE.set(outer)
    if not isinstance(result, tuple) or len(result) != 2:
        raise TypeError("scan: the step must return a pair, (state, y)")
    return result


def _at_time(xs: Any, t: Any) -> Any:
    if isinstance(xs, Tensor):
        return xs[t]
    return tree_map(lambda sequence: sequence[t], xs)


def step(t: int) -> Block:
    """Mark the ops in this block as time step t, counted from 0, where pictures cannot find the steps themselves."""
    if operator.index(t) < 0:
        raise ValueError(f"steps count from 0, so {t} is not one")
    escape("marks time steps of its own")
    return scoped(loop=None, step=operator.index(t))


def tree_map(function: Callable[..., Any], *trees: Any) -> Any:
    """Apply a function to the matching tensors of equally nested tuples."""
    first = trees[0]
    if len(trees) == 1 and type(first) is tuple:  # a shortcut for the usual case
        return tuple([function(x) if isinstance(x, Tensor) else tree_map(function, x) for x in first])
    _check_nested_alike(trees)
    if first is None:
        return None
    if isinstance(first, Tensor):
        return function(*trees)
    items = [tree_map(function, *parts) for parts in zip(*trees, strict=True)]
    is_named_tuple = hasattr(first, "_make")
    return first._make(items) if is_named_tuple else type(first)(items)


def _check_nested_alike(trees: Sequence[Any]) -> None:
    """At the top level, the trees must be all tensors, all None, or all sequences of one length."""
    first = trees[0]
    for tree in trees:
        if isinstance(first, Tensor):
            is_alike = isinstance(tree, Tensor)
        elif first is None:
            is_alike = tree is None
        else:
            is_alike = isinstance(tree, tuple | list) and len(tree) == len(first)
        if not is_alike:
            raise TypeError("scan: the state, x and y must be tensors or tuples of tensors, nested alike at every step")


def leaves(tree: Any) -> list[Tensor]:
    """The tensors in nested tuples, in order."""
    if isinstance(tree, Tensor):
        return [tree]
    found: list[Tensor] = []
    tree_map(found.append, tree)
    return found


def refill(layout: Any, tensors: Iterator[Tensor]) -> Any:
    """The opposite of `leaves`: nested tuples like `layout`, that hold these tensors instead."""
    return tree_map(lambda _: next(tensors), layout)


def length_of(xs: Any) -> int:
    """The number of steps."""
    shapes = [x.shape for x in leaves(xs)]
    lengths = {shape[0] if shape else 0 for shape in shapes}
    if len(lengths) != 1 or 0 in lengths:
        raise shape_error("scan", f"xs must have one length, of at least 1, along the first axis, not shapes {shapes}")
    return lengths.pop()


def own_state(part: Tensor) -> Tensor:
    """The initial state as the step gets it: a new tensor for the same node, so the caller's is never written to."""
    node = part._current_node()
    is_computed_constant = node.op is not None and not node.requires_grad
    scope = current_scope()
    if is_computed_constant and not scope.observer and not scope.records_all:
        # Steps also record ops on constants. Drop that graph, or a state passed from call to call would keep all of it.
        return leaf(part._freeze())
    return part._alias()
