"""`scan` as a plain Python loop, which is its meaning."""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, TypeVar

from minigrad.engine.errors import shape_error
from minigrad.engine.functions import stack
from minigrad.engine.scope import SCOPE, Loop, current_scope, scoped
from minigrad.engine.tensor import Tensor

State = TypeVar("State")


def scan(
    step: Callable[[State, Any], tuple[State, Any]], state: State, xs: Any, *, reverse: bool = False
) -> tuple[State, Any]:
    """Run `state, y = step(state, x)` for each x along the first axis of `xs`. Returns the last state and the ys.

    The state, x and y are tensors or tuples of them, and y may be None. `step` may close over parameters.
    With `reverse`, time runs from the end, and `ys[t]` still belongs to `xs[t]`.

    >>> mg.scan(lambda total, x: (total + x, total + x), mg.tensor(0.0), mg.tensor([1.0, 2.0, 3.0]))
    (tensor(6.), tensor([1., 3., 6.]))
    """
    return run(step, state, xs, Loop(reverse=reverse))


def run(step: Callable[[State, Any], tuple[State, Any]], state: State, xs: Any, loop: Loop) -> tuple[State, Any]:
    """`scan`, for a layer that says which of its loops this is."""
    length = _length(xs)
    state = tree_map(_fresh_if_constant, state)
    ys: list[Any] = [None] * length
    outer = current_scope()
    token = SCOPE.set(outer)
    try:
        for t in reversed(range(length)) if loop.reverse else range(length):
            SCOPE.set(outer.but(loop=loop, step=t))
            result = step(state, _at(xs, t))
            if not isinstance(result, tuple) or len(result) != 2:
                raise TypeError("scan: the step must return a pair, (state, y)")
            state, ys[t] = result
    finally:
        SCOPE.reset(token)
    return state, tree_map(lambda *steps: stack(steps), *ys)


@contextmanager
def step(t: int) -> Iterator[None]:
    """Mark the ops in this block as time step t, counted from 0, where pictures cannot find the steps themselves."""
    if operator.index(t) < 0:
        raise ValueError(f"steps count from 0, so {t} is not one")
    with scoped(loop=None, step=operator.index(t)):
        yield


def tree_map(function: Callable[..., Any], *trees: Any) -> Any:
    """Apply a function to the matching tensors of equally nested tuples."""
    first = trees[0]
    if isinstance(first, Tensor) and all(isinstance(tree, Tensor) for tree in trees):
        return function(*trees)
    if all(tree is None for tree in trees):
        return None
    if not all(isinstance(tree, tuple | list) and len(tree) == len(first) for tree in trees):
        raise TypeError("scan: the state, x and y must be tensors or tuples of tensors, nested alike at every step")
    items = [tree_map(function, *parts) for parts in zip(*trees, strict=True)]
    return first._make(items) if hasattr(first, "_make") else type(first)(items)


def leaves(tree: Any) -> Sequence[Tensor]:
    """The tensors in nested tuples, in order."""
    found: list[Tensor] = []
    tree_map(found.append, tree)
    return found


def _at(xs: Any, t: int) -> Any:
    return xs[t] if isinstance(xs, Tensor) else tree_map(lambda x: x[t], xs)


def _length(xs: Any) -> int:
    shapes = [x.shape for x in leaves(xs)]
    if len({shape[:1] for shape in shapes}) != 1 or shapes[0][:1] in ((), (0,)):
        raise shape_error("scan", f"xs must have one length, of at least 1, along the first axis, not shapes {shapes}")
    return shapes[0][0]


def _fresh_if_constant(state: Tensor) -> Tensor:
    """Steps record ops on constants too. A constant state carried from call to call must not keep them all alive."""
    has_history = state._node is not None and state._node.op is not None
    return (
        Tensor._wrap(state._freeze())
        if has_history and not state.requires_grad and not current_scope().watcher
        else state
    )
