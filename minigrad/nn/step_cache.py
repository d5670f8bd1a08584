"""A cache that makes cells faster. It changes no result, except in rounding.

A cell concatenates its weights before it takes a step. In a loop the weights stay the same, so the cell keeps the
step function, with the concatenated weights in it, until a weight changes.
"""

from collections.abc import Callable
from typing import Any, Self, TypeAlias

from minigrad.api import Tensor
from minigrad.engine import current_scope, scoped
from minigrad.nn.module import Module
from minigrad.nn.weights import Weights
from minigrad.scan.dispatch import as_one_node

CellStep: TypeAlias = Callable[[Tensor, Any], Any]  # (x, state) -> state


class CachesSteps(Module):
    """A module that caches one step function for each of its layers and directions."""

    # For each suffix of the weights' names: what the step was made from, and the step.
    # We change this dict in place, because `scan` does not compile a step that sets an attribute.
    _joined: dict[str, tuple[list[Any], CellStep]]

    def __new__(cls, *args: Any, **kwargs: Any) -> Self:
        module = super().__new__(cls)
        module._joined = {}  # here, so that a subclass need not call __init__
        return module

    def _cached_step(
        self, equations: Callable[..., CellStep], weights: Weights, settings: tuple[Any, ...], suffix: str = ""
    ) -> CellStep:
        """The same as `equations(weights, *settings)`."""
        scope = current_scope()
        # A tensor gets a new node when its value changes.
        nodes = [weight._current_node() for weight in weights if weight is not None]
        key = [*nodes, scope.grad_enabled, scope.float64, scope.records_all, *settings]
        if suffix in self._joined:
            cached_key, step = self._joined[suffix]
            if cached_key == key:
                return step

        with scoped(loop=None, step=None):  # the concatenation belongs to no time step
            step = equations(weights, *settings)
        has_frozen_weight = scope.grad_enabled and not all(node.requires_grad for node in nodes)
        if not has_frozen_weight and not self._has_custom_nonlinearity():
            step = as_one_node(step)
        self._joined[suffix] = (key, step)
        return step

    def _has_custom_nonlinearity(self) -> bool:
        """A user's function may depend on anything, so a step that calls one must run anew each time."""
        return callable(vars(self).get("nonlinearity"))

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_joined": {}}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, _joined={})  # a pickle of release dfbdf0f holds a list
