"""How far rounding moves a gradient that is worked out on paper.

Each number that is written down is off by up to half a unit of its last decimal, and later numbers inherit that error.
We run both passes many times with such errors, and measure the spread of the result. Real rounding would not do:
its errors depend on the order of the work, and we do not know the learner's order.
"""

import copy
import math
from typing import Any

import numpy as np

from minigrad.engine import PRIMITIVES, Array, Node, Shares, backpropagate, chain_rule, ops
from minigrad.timeline.model import Timeline, dense
from minigrad.unroll import series

_TRIALS = 48
_STANDARD_DEVIATIONS = 4

# From rounded numbers, these ops and their rules make no new decimals.
_EXACT = {
    ops.add, ops.subtract, ops.negate, ops.sum_, ops.cast,
    ops.expand, ops.reshape, ops.permute, ops.concat, ops.stack, ops.index, ops.unindex,
}  # fmt: skip


def rounding_tolerance(target: series.Series | series.Shares, is_total: bool, digits: int) -> Array:
    """For each element of the gradient, the error that rounding explains. Time is first, and a total is one step."""
    random = np.random.default_rng(0)  # an answer gets the same mark every time
    half_unit = 0.5 * 10.0**-digits
    exact = _Worksheet(target.timeline, digits, None).gradient(target, is_total)
    squares = np.zeros(exact.shape)
    for _ in range(_TRIALS):
        error = _Worksheet(target.timeline, digits, random).gradient(target, is_total) - exact
        squares += np.where(np.isfinite(error), error, 0) ** 2
    tolerance: Array = np.maximum(_STANDARD_DEVIATIONS * np.sqrt(squares / _TRIALS), half_unit)
    return tolerance


class _Worksheet:
    """One forward and one backward pass, with a random error in each number that a learner would round."""

    def __init__(self, timeline: Timeline, digits: int, random: "np.random.Generator | None") -> None:
        self.digits = digits
        self.random = random  # None makes no errors
        self.values: dict[Node, Any] = {}
        self.largest: dict[Node, float] = {}  # the largest gradient of a state between the loss and each node
        self.states = timeline.states
        for node in timeline.nodes:
            self.values[node] = self._forward(node, timeline)
        self.timeline = timeline.walked_by(self._step_back)

    def gradient(self, target: series.Series | series.Shares, is_total: bool) -> Array:
        if isinstance(target, series.Series):
            return target.by_step(self.timeline)
        shares = []
        for column in target.columns:
            seeds = [(node, self.timeline.grad(node)) for node in target.senders[column]]
            shares.append(self._share(target, seeds))
        if not is_total:
            return np.stack(shares)
        outside = self._share(target, [seed for seed in self.timeline.seeds() if seed[0] in target.route])
        return np.array([sum(shares) + outside])

    def _share(self, target: series.Shares, seeds: list[tuple[Node, Any]]) -> Any:
        def along_route(node: Node, grad: Any) -> Shares:
            return [(parent, share) for parent, share in self._step_back(node, grad) if parent in target.route]

        ends = backpropagate([seed for seed in seeds if seed[1] is not None], along_route)
        return sum((grad for node, grad in ends.items() if node.info is target.variable), target.zeros)

    def _forward(self, node: Node, timeline: Timeline) -> Any:
        if node.op is None or not _is_built_in(node):
            value = timeline.values[node]
        else:
            value = node.op.forward(*self._operands(node))
        if node.op in _EXACT or node.shape is None or node.dtype.kind != "f":
            return value
        return self._with_error(value, _products_in_each_element(node))

    def _step_back(self, node: Node, grad: Any) -> Shares:
        written = node
        if _is_built_in(node):
            written = copy.copy(node)
            written.value = self.values[node]
            written.saved = self._operands(node)

        # A learner may round a derivative, and multiply it by this gradient only then.
        # Or it is a product of Jacobians, and the gradient is that of a later state.
        of_states = self.largest.get(node, 1.0)
        factor = of_states if node.shape is None else max(of_states, float(np.abs(grad).max(initial=0)))
        if node in self.states:
            of_states = factor
        shares = []
        for parent, share in chain_rule(written, grad):
            self.largest[parent] = max(of_states, self.largest.get(parent, 1.0))
            if node.op not in _EXACT and node.shape is not None and parent.shape is not None:
                products = math.prod(node.shape) * _products_in_each_element(node)
                terms = products / max(math.prod(parent.shape), 1)
                share = self._with_error(dense(share), terms, factor)
            shares.append((parent, share))
        return shares

    def _with_error(self, value: Any, terms: float, factor: float = 1.0) -> Any:
        """Each element is a sum of so many terms, and each term was rounded and then multiplied by `factor`."""
        if self.random is None:
            return value
        most: Any = 0.5 * 10.0**-self.digits * factor
        if terms > 1:
            most = most * math.sqrt(terms) * (value != 0)  # independent errors add in squares
        else:
            most = np.minimum(most, np.abs(value))  # a tiny number rounds to zero, and no further
            if factor == 1:  # a number such as 0.5 · 0.8 needs no rounding
                precision = 2 * np.finfo(value.dtype).eps
                most = most * ~np.isclose(value, np.round(value, self.digits), rtol=precision, atol=0)
        return np.asarray(value + most * self.random.uniform(-1, 1, np.shape(value)), value.dtype)

    def _operands(self, node: Node) -> list[Any]:
        return [self.values[item] if type(item) is Node else item for item in node.inputs]


def _is_built_in(node: Node) -> bool:
    """A user's `Function` keeps its own values for its backward, so it does not run again."""
    return node.op is not None and PRIMITIVES.get(node.op.name) is node.op


def _products_in_each_element(node: Node) -> int:
    return int(node.inputs[0].shape[-1]) if node.op is ops.matmul else 1
