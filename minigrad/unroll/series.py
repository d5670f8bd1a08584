"""A tensor followed through time: a named one by its values and gradients, and a weight by each step's share."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

import numpy as np

from minigrad.engine import Array, Node, TensorInfo, confined_to, gradients_at
from minigrad.timeline.masks import running_rows, unmasked
from minigrad.timeline.model import Timeline, norm, pulled_back
from minigrad.timeline.steps import Row, Step


class Series:
    """One named tensor of one row."""

    def __init__(self, timeline: Timeline, row: Row, name: str) -> None:
        self.timeline = timeline
        self.row = row
        self.name = name

    def values(self, steps: Sequence[Step] = ()) -> list[Array]:
        recorded = self.timeline.values
        values = []
        for step in steps or self.row.as_listed():
            running, new, old = self._choice(step)
            values.append(np.where(running, recorded[new], recorded[old]))
        return values

    def grads(self, steps: Sequence[Step] = ()) -> list[Array]:
        # If a later step lacks the tensor, nothing used it, and its gradient is zero.
        # If the first step lacks it, it may be an unrecorded constant with a true gradient, so `node` raises.
        first = self.node(self.row.as_run()[0])
        zeros = np.zeros_like(self.timeline.values[first])
        grads = []
        for step in steps or self.row.as_listed():
            node = step.named.get(self.name)
            grad = state_grad(node, self.timeline.grad) if node else None
            grads.append(zeros if grad is None else grad)
        return grads

    def by_step(self, timeline: Timeline) -> Array:
        """The gradients, as another walk of the same graph gives them."""
        return np.stack(Series(timeline, self.row, self.name).grads())

    def backward_order(self) -> list[tuple[int, int]]:
        """Each step's index in the arrays, and its number."""
        indices = {step: i for i, step in enumerate(self.row.as_listed())}
        return [(indices[step], step.t + 1) for step in reversed(self.row.as_run())]

    def grad_norms(self) -> Array:
        return np.array([norm(grad) for grad in self.grads()])

    def jacobian(self, later: Step, earlier: Step, batch: tuple[int, ...]) -> Array:
        """One backward pass for each element, over just the ops between the two steps."""
        target = self.node(later)
        source = self.node(earlier)
        shape = target.shape[len(batch) :]
        result = np.zeros(shape + source.shape[len(batch) :], target.dtype)
        if later is earlier:
            identity = np.eye(np.prod(shape, dtype=int), dtype=target.dtype)
            return identity.reshape(result.shape)

        _, unmasked_source, _ = self._choice(earlier)
        sources = [source, unmasked_source]
        between = self.timeline.downstream(sources, target.serial)
        for element in np.ndindex(shape):
            one_hot = np.zeros(target.shape, target.dtype)
            one_hot[batch + element] = 1
            seeds = [(node, seed) for node, seed in self.seeds(later, one_hot) if node in between]
            grads = gradients_at(sources, seeds, confined_to(between))
            grad = state_grad(source, grads.get)
            if grad is not None:
                result[element] = grad[batch]
        return result

    def seeds(self, step: Step, grad: Array) -> list[tuple[Node, Array]]:
        """Where a walk back from the tensor starts: at the new state, and for sequences that have ended at the old."""
        running, new, old = self._choice(step)
        if new is old:
            return [(new, grad)]
        return [(new, grad * running), (old, grad * ~running)]

    def node(self, step: Step) -> Node:
        if self.name not in step.named:
            cause = "there the result does not depend on it, or it is a constant that was not recorded"
            advice = "Pass it too, as in mg.unroll([loss, *outputs]), or run each step under `with mg.step(t):`"
            raise LookupError(f"{self.name!r} is not in the graph at step {step.t + 1}: {cause}. {advice}")
        return step.named[self.name]

    def _choice(self, step: Step) -> tuple[Array, Node, Node]:
        """For a padded batch: which sequences still run, their new state, and the old state that the others keep."""
        node = self.node(step)
        running = running_rows(self.timeline, step)
        is_carried = self.name in step.states and self.name in step.incoming
        if running.shape and is_carried:
            return running, unmasked(node), step.incoming[self.name]
        return np.array(True), node, node


def state_grad(state: Node, grad_of: Callable[[Node], Any]) -> Any:
    """The gradient of a state, taken before the mask for the sequences that still run.

    An LSTM computes h from c before c is masked, so the masked c lacks the gradient that comes through h.
    """
    grad = grad_of(state)
    new = unmasked(state)
    if new is state or not state.saved or grad_of(new) is None:
        return grad
    mask = state.saved[0]
    return np.where(mask, grad_of(new), 0 if grad is None else grad)


class Shares:
    """How one weight's gradient divides among the steps that use it.

    Time here is the grid's columns: a layer's two directions add up, and a decoder follows its encoder.
    """

    def __init__(self, timeline: Timeline, variable: TensorInfo) -> None:
        self.timeline = timeline
        self.variable = variable
        self.name = timeline.name_of(variable) or "the weight"
        self.route = timeline.route([variable])
        self.zeros = np.zeros_like(timeline.values[timeline.inputs_of[variable][0]])

        self.senders: defaultdict[int, list[Node]] = defaultdict(list)  # by column, the ops that use the weight
        rows_using = set()
        for row in timeline.rows:
            for step in row.steps:
                for node in timeline.senders(step, self.route):
                    self.senders[step.column].append(node)
                    rows_using.add(row)

        self.columns = columns_of(rows_using or timeline.rows)
        only_reverse_loops = all(row.is_mirrored and row.reverse for row in rows_using)
        if rows_using and only_reverse_loops:
            self.columns.reverse()  # a plain loop's steps are listed as they ran

    def at(self, column: int, timeline: Timeline | None = None) -> Array:
        timeline = timeline or self.timeline
        seeds = [(node, timeline.grad(node)) for node in self.senders[column]]
        return self._pulled_back(seeds)

    def by_step(self, timeline: Timeline) -> Array:
        """The shares, as another walk of the same graph gives them."""
        return np.stack([self.at(column, timeline) for column in self.columns])

    def backward_order(self) -> list[tuple[int, int]]:
        """Each step's index in the arrays, and its number."""
        first_column = min(self.columns)
        uses = []
        for index, column in enumerate(self.columns):
            senders = self.senders[column]
            last_use = senders[-1].serial if senders else 0
            uses.append((last_use, index, column - first_column + 1))
        return [(index, number) for _, index, number in sorted(uses, reverse=True)]

    def outside(self) -> Array:
        return self._pulled_back([seed for seed in self.timeline.seeds() if seed[0] in self.route])

    def paths(self, columns: Sequence[int]) -> Iterator[tuple[int, int, Array]]:
        """The double sum's terms, as (t, k, term). A path from the loss belongs to the first step t that it meets."""
        entering = self._entering()
        senders = []
        for column in columns:
            senders += self.senders[column]
        after_uses = self.timeline.downstream(senders, self.timeline.roots[0].serial)
        for t, entry in enumerate(columns):
            arriving = gradients_at(set(senders), entering[entry], confined_to(after_uses))
            for k, use in enumerate(columns):
                seeds = [(node, arriving[node]) for node in self.senders[use] if node in arriving]
                if seeds:
                    yield t, k, self._pulled_back(seeds)

    def _entering(self) -> defaultdict[int, list[tuple[Node, Any]]]:
        """By column, the nodes at which gradient enters the steps from outside, each with that gradient."""
        place = self.timeline.place
        columns = set(self.columns)
        in_steps = {node for node, step in place.items() if step.column in columns}
        grads = gradients_at(in_steps, self.timeline.seeds(), stop=True)
        entering = defaultdict(list)
        for node, grad in grads.items():
            entering[place[node].column].append((node, grad))
        return entering

    def _pulled_back(self, seeds: list[tuple[Node, Any]]) -> Array:
        return pulled_back(seeds, self.route).get(self.variable, self.zeros)


def columns_of(rows: Iterable[Row]) -> list[int]:
    """The columns of the grid in which these rows have steps, from left to right."""
    columns: set[int] = set()
    for row in rows:
        columns.update(step.column for step in row.steps)
    return sorted(columns)
