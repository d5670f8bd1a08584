"""The backward pass as users meet it: it starts the walk of graph.py at the loss, and fills `.grad`.

Gradients travel as arrays. With `create_graph=True` they travel as tensors, so that they have gradients too.
"""

import copy
import threading
from collections.abc import Container, Sequence
from typing import Any

import numpy as np

from minigrad.engine import ops
from minigrad.engine.errors import shape_error
from minigrad.engine.graph import Node, Shares, TensorInfo, backpropagate, chain_rule, history
from minigrad.engine.recording import TensorBase, wrap
from minigrad.engine.scope import SCOPE, current_scope, scoped
from minigrad.engine.support import tools, views
from minigrad.engine.support.allocator import keep_freed_memory
from minigrad.engine.support.calls import current_call
from minigrad.engine.support.hooks import run_hooks
from minigrad.engine.support.shortcut import past_transposes
from minigrad.engine.support.training import note_pass

_adding_to_grad = threading.RLock()  # threads may walk back at the same time, but they take turns to add


def backward(output: TensorBase, seed: TensorBase | None, retain_graph: bool, create_graph: bool) -> None:
    """`loss.backward()`: add each leaf's gradient to its `.grad`, once the whole walk has succeeded."""
    outside = current_scope()
    SCOPE.set(outside.but(grad_enabled=create_graph))  # the backward pass is recorded only with `create_graph`
    try:
        start = _start_at(output, seed, create_graph)
        backward_pass = _BackwardPass(retain_graph, create_graph)
        gradients = backward_pass.run([start])
        with _adding_to_grad:
            note_pass(backward_pass.leaves, current_call())  # for `diagnose`
            for info, grad in gradients.items():
                _accumulate(info, grad, create_graph)
    finally:
        SCOPE.set(outside)


def _start_at(output: TensorBase, seed: Any, create_graph: bool) -> tuple[Node, Any]:
    """The output's node and its gradient, the seed. That is ∂L/∂L = 1, unless another is given."""
    node = output._current_node()
    if not node.requires_grad:
        raise RuntimeError(
            "this tensor does not require grad, so there is nothing to differentiate: "
            "it was computed under no_grad, after detach(), or from tensors without requires_grad=True"
        )
    if seed is None:
        if output._array.size != 1:
            advice = "call .sum() or .mean() first, or pass a gradient"
            raise shape_error("backward", f"needs one number, not shape {node.shape}: {advice}")
        ones = np.ones(node.shape, node.dtype)
        return node, wrap(ones) if create_graph else ones

    if seed.shape != node.shape:
        raise shape_error("backward", f"the gradient has shape {seed.shape}, but the output {node.shape}")
    if seed.dtype != node.dtype:
        seed = ops.cast(seed, node.dtype)
    return node, seed if create_graph else seed._freeze()


def _accumulate(info: TensorInfo, grad: Any, create_graph: bool) -> None:
    """.grad += grad. This is why a training loop must call `zero_grad()`."""
    total = info.grad
    if total is None:
        info.grad = ops.cast(grad, grad.dtype) if create_graph else grad  # the cast makes a copy
    elif create_graph:
        info.grad = total + grad
    else:  # in place, for whoever holds the `.grad`
        views.replace(total, total._read() + grad._read())


class _BackwardPass:
    """One walk back. On its way it collects the gradients that are wanted, and frees the values that it has used."""

    def __init__(self, retain_graph: bool, create_graph: bool) -> None:
        self.retain_graph = retain_graph
        self.create_graph = create_graph
        self.chain_rule = tools.watched(recorded_chain_rule if create_graph else chain_rule)
        self.gradients: dict[TensorInfo, Any] = {}
        self.leaves: list[Node] = []  # those that it reached
        # `gradients_of`, below, narrows the walk with these two.
        self.wanted: set[TensorInfo] | None = None
        self.within: set[Node] | None = None

    def run(self, seeds: Shares) -> dict[TensorInfo, Any]:
        keep_freed_memory()
        at_inputs = backpropagate(seeds, self.step_back)

        # A leaf that was updated between two uses has a node for each of its values. It gets their sum.
        leaves: dict[TensorInfo, tuple[Node, Any]] = {}
        for node, grad in at_inputs.items():
            if node.info in leaves:
                _, earlier = leaves[node.info]
                leaves[node.info] = (node, earlier + grad)
            elif node.info is not None:
                leaves[node.info] = (node, grad)
        for info, (node, grad) in leaves.items():
            self.arrive(info, node, grad)
            self.leaves.append(node)
        return self.gradients

    def step_back(self, node: Node, grad: Any) -> Shares:
        """The walk calls this at each op, with the complete gradient of its output."""
        if node.info is not None:
            grad = self.arrive(node.info, node, grad)
        if self.within is not None and self.within.isdisjoint(node.parents):
            return []

        shares = self.chain_rule(node, grad, self.within)

        if not self.retain_graph and (node.saved or node.value is not None):
            node.saved = None  # the values are freed, and the structure stays
            node.value = None
        if node.op is ops.matmul:
            return past_transposes(shares)  # the same gradients, with less work
        return shares

    def arrive(self, info: TensorInfo, node: Node, grad: Any) -> Any:
        """A tensor's gradient is complete. Show it to the tensor's hooks, and keep it if it is wanted."""
        if grad.dtype != node.dtype:
            grad = tools.cast_gradient(grad, node.dtype)
        if info.hooks:
            grad = run_hooks(info, grad)
        is_wanted = info.keeps_grad if self.wanted is None else info in self.wanted
        if is_wanted:
            self.gradients[info] = grad if self.create_graph else wrap(np.asarray(grad, order="C"))
        return grad


def gradients_of(
    inputs: Sequence[TensorBase], seeds: Sequence[tuple[Any, Any]], retain_graph: bool, create_graph: bool
) -> list[Any]:
    """`autograd.grad`: the gradients of some tensors alone, from pairs of an output and a seed. No `.grad` changes."""
    infos = [tensor._own_info() for tensor in inputs]
    wanted = set(infos)
    with scoped(grad_enabled=create_graph):
        starts = [_start_at(output, seed, create_graph) for output, seed in seeds]

        # Only the nodes that depend on a wanted tensor need a gradient.
        within: set[Node] = set()
        for node in history(node for node, _ in starts):
            if node.info in wanted or not within.isdisjoint(node.parents):
                within.add(node)

        backward_pass = _BackwardPass(retain_graph, create_graph)
        backward_pass.wanted = wanted
        backward_pass.within = within
        gradients = backward_pass.run([(node, seed) for node, seed in starts if node in within])
    return [gradients.get(info) for info in infos]


def recorded_chain_rule(node: Node, grad: Any, within: Container[Node] | None = None) -> list[tuple[Node, Any]]:
    """The chain rule on tensors. Its ops are recorded like any others, which gives gradients of gradients."""
    with_tensors = copy.copy(node)
    if node.value is not None:
        with_tensors.value = wrap(node.value, node)
    if node.saved:
        operands = []
        for parent, value in zip(node.inputs, node.saved, strict=True):
            operands.append(wrap(value, parent) if type(parent) is Node else value)
        with_tensors.saved = operands
    return chain_rule(with_tensors, grad, within)
