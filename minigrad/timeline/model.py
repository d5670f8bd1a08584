"""A replayed graph with its steps, its roles, its names and its gradients: all that `unroll` and `draw` read."""

import copy
import math
import warnings
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Sequence
from functools import cached_property, reduce
from typing import Any, TypeAlias

import numpy as np

from minigrad.api import Tensor, require_tensor
from minigrad.engine import (
    Array,
    Node,
    TensorInfo,
    backpropagate,
    chain_rule,
    confined_to,
    gradients_at,
    ops,
    reachable,
)
from minigrad.engine.support.total import dense as dense
from minigrad.nn.utils.rnn import PackedSequence
from minigrad.support.collector import collector_paused
from minigrad.support.grouping import gathered
from minigrad.timeline.cells import recognised
from minigrad.timeline.names import Names
from minigrad.timeline.positions import Piece, piece_of
from minigrad.timeline.replay import Replay
from minigrad.timeline.roles import Roles
from minigrad.timeline.rows import Rows
from minigrad.timeline.rows.incoming import remnants_of
from minigrad.timeline.steps import Row, Step, Use, place_of
from minigrad.timeline.wiring import Wiring, picks_one, size

Roots: TypeAlias = "Tensor | PackedSequence | Sequence[Roots | None]"
_CALLER_OF_DRAW = 5  # as a warning's stack level


def _tensors_in(roots: Roots) -> list[Tensor]:
    """From left to right, through tuples and lists at any depth. A state that is still None counts as nothing."""
    if isinstance(roots, PackedSequence):
        return [roots.data]
    if not isinstance(roots, list | tuple):
        return [require_tensor(roots)]
    tensors = []
    for part in roots:
        if part is not None:
            tensors += _tensors_in(part)
    return tensors


class Timeline(Wiring):
    """The graph behind some tensors, sorted into rows and steps. Gradients are the first root's, if it is a scalar."""

    @collector_paused()
    def __init__(self, roots: Roots, verb: str = "unroll") -> None:
        """`verb` is what the user called, for errors."""
        tensors = _tensors_in(roots)
        if not tensors:
            raise ValueError(f"there is nothing to {verb}: pass a tensor, such as the loss, or a list of tensors")
        super().__init__(Replay(tensors))
        if all(root.op is None for root in self.roots):
            cause = "It was computed under no_grad, after detach(), or from tensors without requires_grad=True"
            fix = "To see a pass that needs no gradient, run it inside `with mg.record():`"
            raise ValueError(f"there is nothing to {verb}: this tensor has no history. {cause}. {fix}")
        self.inputs_of = dict(gathered((node.info, node) for node in self.nodes if node.op is None and node.info))
        self.has_grads = self.roots[0].requires_grad and size(self.roots[0]) == 1

        # 1. The rounds of each loop, and from those the rows and their steps.
        found = Rows(self)
        self.rows = found.rows
        self.site = found.site  # equal for the same op in another step
        self.totals = found.totals  # ops that only gather, as `loss += ...` does
        self.place = place_of(self.rows)
        self.doubt = ""
        if found.doubt:
            self.doubt = f"The time steps found may be wrong: {found.doubt}. Mark each with `with mg.step(t):`."
            warnings.warn(self.doubt, stacklevel=_CALLER_OF_DRAW)

        # A state that crosses `detach()` and a mask is still the state, and no output that is fed back.
        for step in self._steps():
            for user, position in step.reads:
                operand = user.inputs[position]
                if operand in self.fed_by and self.fed_by[operand].shape == operand.shape:
                    self.cuts[operand] = self.fed_by.pop(operand)

        # 2. What each input is to the model.
        self.roles = Roles(self, self.rows, found.in_sequence, self.totals).of
        self.remnants = remnants_of(self, self.site, self.rows)
        self.in_sequence = self._inputs_of_steps(found.in_sequence)
        self.made_of = {node: parts for node, parts in self.made_of.items() if self._is_weight_or_input(node)}

        # 3. What all that is called.
        self.cells = recognised(self, self.rows)
        self.names = Names(self, self.rows, self.cells, self.roles, self.in_sequence)

    def _steps(self) -> list[Step]:
        return [step for row in self.rows for step in row.steps]

    def _is_weight_or_input(self, node: Node) -> bool:
        """With trained inputs or initial states, the first steps too are made of trainable tensors alone."""
        return node.op is None or self.roles.get(node) == "weight" or node not in self._after_steps

    @cached_property
    def _after_steps(self) -> set[Node]:
        in_steps = [node for node in self.made_of if node in self.place and self.roles.get(node) != "weight"]
        return reachable(in_steps, lambda node: [user for user in self.users[node] if user in self.made_of])

    def _inputs_of_steps(self, read_in_order: set[Node]) -> set[Node]:
        """The inputs that are a sequence or a piece of one: by their positions, or since each step has its own."""
        inputs = {node for node, role in self.roles.items() if role == "input"}
        found = inputs & (read_in_order | self.fed_by.keys())
        by_place: defaultdict[tuple[Row, int, int], set[Node]] = defaultdict(set)
        for user, step in self.place.items():
            for position, operand in enumerate(user.inputs):
                if type(operand) is Node and operand in inputs:
                    by_place[step.row, self.site[user], position].add(operand)
                    if operand.role == "input" or (user.role == "input" and user.op is ops.index):  # a cell says so
                        found.add(operand)
        for operands in by_place.values():
            if len({self.identity[operand] for operand in operands}) > 1 or not found.isdisjoint(operands):
                found |= operands
        return found

    @property
    def states(self) -> dict[Node, str]:
        """Every step's states, with their names."""
        return {node: name for step in self._steps() for name, node in step.states.items()}

    @property
    def state_reads(self) -> dict[Use, str]:
        """Every place where a step reads an earlier or an initial state."""
        return {use: name for step in self._steps() for use, name in step.reads.items()}

    def piece(self, node: Node) -> Piece:
        """The tensor that an input was sliced from, and where in it the input starts."""
        return piece_of(node)

    def of_rows(self, rows: list[Row]) -> "Timeline":
        """The same graph, with the ops of any other row in no step. While there are rows, the weights stay shared."""
        other = copy.copy(self)
        other._inner = self._inner  # they go with the gradients, which may be shared
        other.rows = rows
        other.place = place_of(rows)
        other.weights = self.weights if rows else {}
        return other

    # Gradients

    def require_loss(self, verb: str) -> None:
        if not self.has_grads:
            problem = f"gradients need a loss, one number that requires grad, but this has shape {self.roots[0].shape}"
            raise ValueError(f"{problem}: {verb} its .sum(), or put the loss first in the list")

    def seeds(self) -> list[tuple[Node, Any]]:
        root = self.roots[0]
        return [(root, np.ones(root.shape, root.dtype))] if self.has_grads else []

    @cached_property
    def _unkept(self) -> set[Node]:
        """`w.T` at every step has a gradient as large as w. Those are worked out when asked for, and not kept."""
        weights = [node for node in self.made_of if node.op is not None]
        copies = Counter(self.identity[node] for node in weights)
        return {node for node in weights if copies[self.identity[node]] > 1} - {self.roots[0]}

    @cached_property
    def _inner(self) -> dict[Node, Step]:
        """The ops that touch nothing outside their step. Their gradients are worked out when the step is shown."""
        inner = {}
        for step in self._steps():
            nodes = set(step.nodes)
            for node in nodes.difference(step.states.values(), self.roots):
                if nodes.issuperset(self.parents[node]) and nodes.issuperset(self.users[node]):
                    inner[node] = step
        return {node: step for node, step in inner.items() if node not in self._unkept}

    @cached_property
    def _grads(self) -> dict[Node, Any]:
        return gradients_at(self.position.keys() - self._unkept - self._inner.keys(), self.seeds())

    @np.errstate(all="ignore")
    def _walk_within(self, step: Step) -> None:
        """Add the gradients of a step's inner ops, from those of its other ops."""
        inner = {node for node in step.nodes if node in self._inner}
        seeds = []
        for node in reversed(step.nodes):
            if node not in inner and not inner.isdisjoint(self.parents[node]) and self.grad(node) is not None:
                seeds += chain_rule(node, self.grad(node), inner)
        found = gradients_at(inner, seeds, confined_to(inner))
        self._grads.update({node: found.get(node) for node in inner})

    def walked_by(self, step_back: Callable[[Node, Any], Any]) -> "Timeline":
        """The same graph, with the gradients of another backward pass."""
        other = copy.copy(self)
        other._inner = {}
        other._grads = gradients_at(self.position.keys() - self._unkept, self.seeds(), step_back)
        return other

    def grad(self, node: Node) -> Any:
        """∂root/∂node, or None if no gradient reaches it."""
        if node in self._inner and node not in self._grads:
            self._walk_within(self._inner[node])
        if node not in self._unkept:
            return self._grads.get(node)
        shares: list[Any] = []
        for user in dict.fromkeys(self.users[node]):
            shares += self.sent(user, to=node).values()
        return sum(shares) if shares else None

    @np.errstate(all="ignore")
    def sent(self, node: Node, only: Array | None = None, to: Node | None = None) -> dict[int, Any]:
        """The gradient on each edge into a node, by position in `node.inputs`.

        With the mask `only`, it is the gradient that comes through just those elements of the node.
        With `to`, only the edges from that parent are given.
        """
        grad = self.grad(node)
        if grad is None or node.op is None:
            return {}
        if only is not None:
            grad = np.where(only, grad, 0)
        edges = {}
        position = 0
        for parent, share in chain_rule(node, grad, None if to is None else [to]):
            while node.inputs[position] is not parent:
                position += 1
            edges[position] = dense(share)
            position += 1
        return edges

    @cached_property
    def weights(self) -> dict[TensorInfo, list[Row]]:
        """The trainable tensors that steps share, each with the rows that use it."""
        steps: defaultdict[TensorInfo, dict[Step, None]] = defaultdict(dict)
        for node, variables in self.made_of.items():
            if self.roles.get(node) != "weight" or node in self.place:
                continue
            for user in self.users[node]:
                step = self.place.get(user)
                is_piece_of_a_sequence = picks_one(user) and not variables[0].is_parameter
                if step is not None and not is_piece_of_a_sequence and node not in step.incoming.values():
                    for variable in variables:
                        steps[variable][step] = None
        weights = {}
        for variable, using in steps.items():
            if variable.keeps_grad and (len(using) > 1 or variable.is_parameter):
                weights[variable] = list(dict.fromkeys(step.row for step in using))
        return weights

    def route(self, variables: Iterable[TensorInfo]) -> set[Node]:
        """The variables' inputs, and the nodes in no step through which a gradient gets back to them."""
        inputs = [node for variable in variables for node in self.inputs_of[variable]]
        return reachable(inputs, lambda node: [user for user in self.users[node] if user not in self.place])

    def senders(self, step: Step, route: set[Node]) -> list[Node]:
        """The ops of a step that send a gradient along the route."""
        return [node for node in step.nodes if not route.isdisjoint(self.parents[node])]

    def shares(self, step: Step, route: set[Node]) -> dict[TensorInfo, Array]:
        """A step's share of each weight's gradient: what it sends to nodes in no step, pulled back through those."""
        return pulled_back([(node, self.grad(node)) for node in self.senders(step, route)], route)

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
