"""A replayed graph with its steps, its values and its gradients: all that `unroll` and `draw` read."""

import copy
import math
import warnings
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from functools import cached_property, reduce
from typing import Any, TypeAlias

import numpy as np

from minigrad.api import Tensor, require_tensor
from minigrad.engine import Array, Node, TensorInfo, backpropagate, chain_rule, confined_to, gradients_at, reachable
from minigrad.engine.support.total import dense as dense
from minigrad.nn.utils.rnn import PackedSequence
from minigrad.timeline.cells import recognise
from minigrad.timeline.finding import find_rows
from minigrad.timeline.names import Names
from minigrad.timeline.replay import Replay
from minigrad.timeline.steps import Row, Step, place_of
from minigrad.timeline.wiring import Wiring, gathered, picks_one, size

Roots: TypeAlias = "Tensor | PackedSequence | Sequence[Roots | None]"


def _tensors_in(roots: Roots) -> list[Tensor]:
    """From left to right, through tuples and lists at any depth. A state that is still None counts as nothing."""
    if isinstance(roots, PackedSequence):
        return [roots.data]
    if isinstance(roots, list | tuple):
        return [tensor for part in roots if part is not None for tensor in _tensors_in(part)]
    return [require_tensor(roots)]


class Timeline(Wiring):
    """The graph behind some tensors, sorted into rows and steps. Gradients are the first root's, if it is a scalar."""

    def __init__(self, roots: Roots, verb: str = "unroll") -> None:
        """`verb` is what the user called, for errors."""
        if not (tensors := _tensors_in(roots)):
            raise ValueError(f"there is nothing to {verb}: pass a tensor, such as the loss, or a list of tensors")
        super().__init__(Replay(tensors))
        if all(root.op is None for root in self.roots):
            cause = "It was computed under no_grad, after detach(), or from tensors without requires_grad=True"
            fix = "To see a pass that needs no gradient, run it inside `with mg.record():`"
            raise ValueError(f"there is nothing to {verb}: this tensor has no history. {cause}. {fix}")
        self.inputs_of = dict(gathered((node.info, node) for node in self.nodes if node.op is None and node.info))
        self.has_grads = self.roots[0].requires_grad and size(self.roots[0]) == 1

        self.rows, self.doubt = find_rows(self)
        if self.doubt:
            warnings.warn(self.doubt, stacklevel=4)
        self.place = place_of(self.rows)
        self.cells = {step: cell for row in self.rows for step in row.steps if (cell := recognise(self, step))}
        self.names = Names(self, self.rows, self.cells)
        # `w.T` at every step has a gradient as large as w. Those are worked out when asked for, and not kept.
        self._unkept = {node for node in self.made_of if node.op is not None and self.copies[self.identity[node]] > 1}

    def of_rows(self, rows: list[Row]) -> "Timeline":
        """The same graph, with the ops of any other row in no step. While there are rows, the weights stay shared."""
        other = copy.copy(self)
        other.rows, other.place, other.weights = rows, place_of(rows), self.weights if rows else {}
        return other

    def operands(self, node: Node) -> list[Any]:
        """What the node's op was given."""
        return [self.values[item] if type(item) is Node else item for item in node.inputs]

    # Gradients

    def require_loss(self, verb: str) -> None:
        if not self.has_grads:
            problem = f"gradients need a loss, one number that requires grad, but this has shape {self.roots[0].shape}"
            raise ValueError(f"{problem}: {verb} its .sum(), or put the loss first in the list")

    def seeds(self) -> list[tuple[Node, Any]]:
        root = self.roots[0]
        return [(root, np.ones(root.shape, root.dtype))] if self.has_grads else []

    @cached_property
    def _grads(self) -> dict[Node, Any]:
        return gradients_at(self.values.keys() - self._unkept | {self.roots[0]}, self.seeds())

    def walked_by(self, step_back: Callable[[Node, Any], Any]) -> "Timeline":
        """The same graph, with the gradients of another backward pass."""
        other = copy.copy(self)
        other._grads = gradients_at(self._grads, self.seeds(), step_back)
        return other

    def grad(self, node: Node) -> Any:
        """∂root/∂node, or None if no gradient reaches it."""
        if node in self._grads or node not in self._unkept:
            return self._grads.get(node)
        sent = [g for user in set(self.users[node]) for i, g in self.sent(user).items() if user.inputs[i] is node]
        return sum(sent) if sent else None

    @np.errstate(all="ignore")
    def sent(self, node: Node, only: Array | None = None) -> dict[int, Any]:
        """The gradient on each edge into a node, by position in `node.inputs`.

        With the mask `only`, it is the gradient that comes through just those elements of the node.
        """
        grad, edges, position = self.grad(node), {}, -1
        if grad is not None and node.op is not None:
            for parent, share in chain_rule(node, grad if only is None else np.where(only, grad, 0)):
                position = next(i for i in range(position + 1, len(node.inputs)) if node.inputs[i] is parent)
                edges[position] = dense(share)
        return edges

    @cached_property
    def weights(self) -> dict[TensorInfo, list[Row]]:
        """The trainable tensors that steps share, each with the rows that use it."""
        steps: defaultdict[TensorInfo, dict[Step, None]] = defaultdict(dict)
        for node, variables in self.made_of.items():
            # A piece of an input that requires grad is no weight, and nor is a trained initial state.
            users = [user for user in self.users[node] if variables[0].is_parameter or not picks_one(user)]
            using = [step for step in map(self.place.get, users) if step and node not in step.incoming.values()]
            if using and node not in self.place:
                for variable in variables:
                    steps[variable] |= dict.fromkeys(using)
        shared = [x for x, users in steps.items() if x.keeps_grad and (len(users) > 1 or x.is_parameter)]
        return {variable: list(dict.fromkeys(step.row for step in steps[variable])) for variable in shared}

    def route(self, variables: Iterable[TensorInfo]) -> set[Node]:
        """The variables' inputs, and the nodes in no step through which a gradient gets back to them."""
        inputs = [node for variable in variables for node in self.inputs_of[variable]]
        return reachable(inputs, lambda node: [user for user in self.users[node] if user not in self.place])

    def senders(self, step: Step, route: set[Node]) -> list[Node]:
        return [node for node in step.nodes if not route.isdisjoint(self.parents[node])]

    def shares(self, step: Step, route: set[Node]) -> dict[TensorInfo, Array]:
        """A step's share of each weight's gradient: what it sends to nodes in no step, pulled back through those."""
        return pulled_back([(x, self.grad(x)) for x in self.senders(step, route)], route)

    def name_of(self, info: TensorInfo) -> str | None:
        """What to call a weight."""
        return self.names.weights.get(info)


def pulled_back(seeds: Iterable[tuple[Node, Any]], route: set[Node]) -> dict[TensorInfo, Array]:
    """Carry gradients along a route, and no other way, to the variables at its end."""
    ends = backpropagate([seed for seed in seeds if seed[1] is not None], confined_to(route))
    grads = gathered((node.info, grad) for node, grad in ends.items() if node.info is not None)
    return {variable: np.asarray(reduce(np.add, parts)) for variable, parts in grads.items()}


def magnitude(grad: Any) -> float:
    """A single number itself, with its sign, and the norm of anything larger."""
    return float(grad.item()) if getattr(grad, "size", 0) == 1 else norm(grad)


@np.errstate(all="ignore")
def norm(grad: Any) -> float:
    """The Euclidean norm of an array; 0 for None. Squares of float32 leave its range long before it does."""
    if grad is None:
        return 0.0
    flat = np.ravel(grad, order="K")
    result = math.sqrt(flat.dot(flat)) if flat.dtype.kind == "f" and flat.itemsize > 2 else 0.0
    if 1e-12 < result < 1e12 or not flat.size:
        return result
    flat = np.abs(flat, dtype=np.float64)
    peak = float(flat.max())
    return peak * float(np.linalg.norm(flat / peak)) if 0 < peak < math.inf else peak
