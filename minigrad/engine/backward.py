"""The walk as users meet it: seeds, hooks and `.grad`."""

import copy
import threading
from collections.abc import Callable, Container, Sequence
from typing import Any

import numpy as np

from minigrad.engine import ops
from minigrad.engine.errors import shape_error
from minigrad.engine.graph import Node, Shares, TensorInfo, backpropagate, chain_rule, history
from minigrad.engine.recording import TensorBase, wrap
from minigrad.engine.scope import current_scope, scoped
from minigrad.engine.support import shortcut, tools, views
from minigrad.engine.support.allocator import forget_samples, keep_freed_memory

_adding_to_grad = threading.RLock()  # threads walk back at the same time, and take turns to add


def backward(output: TensorBase, seed: TensorBase | None, retain_graph: bool, create_graph: bool) -> None:
    """Add each leaf's gradient to its `.grad`, once the whole walk has succeeded."""
    with scoped(grad_enabled=create_graph):
        gradients = _gradients([_seeded(output, seed)], lambda info: info.keeps_grad, retain_graph)
        with _adding_to_grad:
            for info, grad in gradients.items():
                _accumulate(info, grad, create_graph)


def _accumulate(info: TensorInfo, grad: Any, create_graph: bool) -> None:
    if info.grad is None:
        info.grad = ops.cast(grad, grad.dtype) if create_graph else grad
    elif create_graph:
        info.grad = info.grad + grad
    else:  # in place, for whoever holds the `.grad`
        views.replace(info.grad, info.grad._read() + grad._read())


def gradients_of(
    inputs: Sequence[TensorBase], seeds: Sequence[tuple[Any, Any]], retain_graph: bool, create_graph: bool
) -> list[Any]:
    """The gradients of some tensors alone, from pairs of an output and its seed. No `.grad` changes."""
    infos = [tensor._own_info() for tensor in inputs]
    wanted, within = set(infos), set[Node]()
    with scoped(grad_enabled=create_graph):
        roots = [_seeded(output, seed) for output, seed in seeds]
        for node in history(node for node, _ in roots):
            if node.info in wanted or not within.isdisjoint(node.parents):
                within.add(node)
        found = _gradients([root for root in roots if root[0] in within], wanted.__contains__, retain_graph, within)
    return [found.get(info) for info in infos]


def _seeded(output: TensorBase, seed: Any) -> tuple[Node, Any]:
    """Where the walk starts: at the output's node, with ∂L/∂L = 1 unless another seed is given."""
    node = output._current_node()
    if not node.requires_grad:
        raise RuntimeError(
            "this tensor does not require grad, so there is nothing to differentiate: "
            "it was computed under no_grad, after detach(), or from tensors without requires_grad=True"
        )
    if seed is None:
        if output._latest().size != 1:
            raise shape_error(
                "backward",
                f"needs one number, not shape {node.shape}: call .sum() or .mean() first, or pass a gradient",
            )
        seed = wrap(np.ones(node.shape, node.dtype))
    if seed.shape != node.shape:
        raise shape_error("backward", f"the gradient has shape {seed.shape}, but the output {node.shape}")
    return node, _for_the_walk(seed if seed.dtype == node.dtype else ops.cast(seed, node.dtype))


def _gradients(
    seeds: Shares, is_wanted: Callable[[TensorInfo], bool], retain_graph: bool, within: set[Node] | None = None
) -> dict[TensorInfo, Any]:
    """Walk back, run the hooks on the way, and return the wanted gradients as tensors."""
    tools.escape("runs a backward pass")
    keep_freed_memory()
    scope, found = current_scope(), {}
    rule = recorded_chain_rule if scope.grad_enabled else chain_rule

    def arrive(info: TensorInfo, node: Node, grad: Any) -> Any:
        if grad.dtype != node.dtype and not scope.float64:
            grad = ops.cast(grad, node.dtype)
        for hook in list(info.hooks.values()):
            grad = _hooked(hook, info, grad)
        if is_wanted(info):
            found[info] = grad if scope.grad_enabled else wrap(np.asarray(grad, order="C"))
        return grad

    def step_back(node: Node, grad: Any) -> Shares:
        if node.info is not None:
            grad = arrive(node.info, node, grad)
        if within is not None and within.isdisjoint(node.parents):
            return ()
        shares = rule(node, grad, within)
        if scope.observer is not None:
            scope.observer.stepped_back(node, grad, shares)
        if not retain_graph and (node.saved or node.value is not None):
            node.saved = node.value = None  # the values are freed, and the structure stays
        return shortcut.past_transposes(shares) if node.op is ops.matmul and shares else shares

    leaves: dict[TensorInfo, tuple[Node, Any]] = {}
    for node, grad in backpropagate(seeds, step_back).items():
        if node.info is not None:  # a leaf that was updated between two uses has a node for each of its values
            leaves[node.info] = node, leaves[node.info][1] + grad if node.info in leaves else grad
    for info, (node, grad) in leaves.items():
        arrive(info, node, grad)
    forget_samples()
    return found


def _hooked(hook: Callable[[Any], Any], info: TensorInfo, grad: Any) -> Any:
    """The hook gets a copy, which it may edit or replace: other nodes may share the original."""
    given = ops.cast(grad if isinstance(grad, TensorBase) else wrap(np.asarray(grad)), grad.dtype)
    before, returned = given._freeze(), hook(given)
    after: Any = given if returned is None else returned
    if not hasattr(after, "_record"):
        raise TypeError(f"a hook must return a tensor or None, not {type(after).__name__}")
    if after.shape != before.shape:
        raise shape_error("register_hook", f"the hook returned shape {after.shape}, not {before.shape}")
    info.changed_by_hook |= not np.array_equal(before, after._read(), equal_nan=True)
    return _for_the_walk(ops.cast(after, before.dtype))


def _for_the_walk(grad: TensorBase) -> Any:
    """Gradients travel as arrays, or with `create_graph` as tensors."""
    return grad if current_scope().grad_enabled else grad._freeze()


def recorded_chain_rule(node: Node, grad: Any, within: Container[Node] | None = None) -> Shares:
    """The chain rule on tensors. Its ops are recorded like any others, which gives gradients of gradients."""
    lifted = copy.copy(node)
    if node.value is not None:
        lifted.value = wrap(node.value, node)
    if node.saved:
        pairs = zip(node.inputs, node.saved, strict=True)
        lifted.saved = [wrap(value, parent) if type(parent) is Node else value for parent, value in pairs]
    return chain_rule(lifted, grad, within)
