"""The graph with only its states left. The chain rule holds on it too, with an immediate derivative on each edge.

An immediate derivative, ∂⁺a/∂b, counts the paths from b to a that pass no other state.
"""

from collections.abc import Container, Iterable
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np

from minigrad.engine import Array, Node, backpropagate, chain_rule, ops, reachable
from minigrad.timeline.masks import unmasked
from minigrad.timeline.model import Timeline
from minigrad.timeline.steps import Row, Step
from minigrad.unroll.series import state_grad

Seeds: TypeAlias = list[tuple[Node, Any]]


@dataclass(frozen=True)
class State:
    """One state at one step. In a padded batch, `node` is where(running, new, old). Otherwise it is `new`."""

    step: Step
    name: str
    node: Node
    new: Node

    @property
    def number(self) -> int:
        return self.step.t + 1

    @property
    def parents(self) -> list[Node]:
        return self.new.parents + [parent for parent in self.node.parents if parent is not self.new]


def _states_of(timeline: Timeline, step: Step) -> dict[str, Node]:
    """A lone step hands nothing on. Its named results, other than its gates, stand in for states."""
    if step.states or len(step.row.steps) > 1:
        return step.states
    inside = set(step.nodes)
    results = {}
    for name, node in step.named.items():
        is_output = node in timeline.roots or not inside.issuperset(timeline.users[node])
        if node in inside and (is_output or node.op in (ops.add, ops.multiply)):
            results[name] = node
    return results


class Chain:
    """The states of some rows, and walks that stop at them."""

    def __init__(self, timeline: Timeline, rows: Iterable[Row]) -> None:
        self.timeline = timeline
        self.state_at: dict[Node, State] = {}
        for row in rows:
            for step in row.steps:
                for name, node in _states_of(timeline, step).items():
                    if node.op is not None and node not in self.state_at:
                        state = State(step, name, node, unmasked(node))
                        self.state_at[state.node] = self.state_at[state.new] = state
        self.states = sorted(set(self.state_at.values()), key=lambda state: state.new.serial)

    def grad(self, state: State) -> Array:
        """The total derivative ∂L/∂state."""
        grad = state_grad(state.node, self.timeline.grad)
        return np.zeros(state.node.shape, state.node.dtype) if grad is None else np.asarray(grad)

    def running(self, state: State) -> Array:
        """Which elements belong to sequences that have not ended."""
        mask = True if state.new is state.node else self.timeline.values[state.node.inputs[0]]
        return np.broadcast_to(mask, state.node.shape)

    def after(self, nodes: Iterable[Node]) -> set[Node]:
        """The nodes and what is computed from them, as far as the first state on each path."""
        return reachable(nodes, lambda node: () if node in self.state_at else self.timeline.users[node])

    @np.errstate(all="ignore")
    def leaving(self, state: State, grad: Array, within: Container[Node]) -> Seeds:
        """A state's gradient, sent one op back."""
        if state.new is state.node:
            return chain_rule(state.node, grad, within)
        shares = chain_rule(state.node, grad, within)
        to_old = [(parent, share) for parent, share in shares if parent is not state.new]
        return to_old + chain_rule(state.new, np.where(self.running(state), grad, 0), within)

    def walk(self, seeds: Seeds, within: Container[Node]) -> tuple[dict[State, Array], dict[Node, Array]]:
        """The gradients that arrive at states, which send them no further, and those that arrive at inputs."""
        arrived: dict[State, Array] = {}

        def step_back(node: Node, grad: Any) -> Seeds:
            state = self.state_at.get(node)
            if state is None:
                return chain_rule(node, grad, within)
            # Each element of a padded state is held by one of its two nodes. The other node passes it on.
            is_held = self.running(state) if node is state.new else ~self.running(state)
            arrived[state] = arrived.get(state, 0) + np.where(is_held, grad, 0)
            passing = np.where(is_held, 0, grad)
            return chain_rule(node, passing, within) if passing.any() else []

        at_inputs = backpropagate(seeds, step_back)
        return arrived, at_inputs
