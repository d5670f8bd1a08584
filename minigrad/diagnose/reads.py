"""Which data each step reads, and which step each prediction comes from. Both follow single elements back."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from functools import cached_property
from heapq import heappop, heappush
from typing import NamedTuple, TypeAlias

import numpy as np

from minigrad.engine import Array, Node, ops, reachable
from minigrad.engine.support.origins import Batch, Origin
from minigrad.timeline.model import Timeline
from minigrad.timeline.positions import Coordinates, flat, in_base, in_parents
from minigrad.timeline.steps import Step
from minigrad.timeline.views import steps_back
from minigrad.timeline.wiring import is_trainable, picks_one, size

Value: TypeAlias = tuple[float, ...]  # of one token or one vector. A one-hot vector counts as its token.

MOST_SEQUENCES = 16  # of a batch, that are looked at
_MOST_FEATURES = 64  # of an input, if each is to be compared with a target that is one number


class Reached(NamedTuple):
    """The elements of a node at which some of the followed elements arrived."""

    node: Node
    numbers: Array  # which of the followed elements each one is
    coordinates: Coordinates


class BatchItem(NamedTuple):
    """One item of a DataLoader's batch."""

    base: Origin
    batch: Batch
    number: int


class Reads:
    """A step's sequences are numbered as the rows of its state are."""

    def __init__(self, timeline: Timeline) -> None:
        self.timeline = timeline
        self.step_of = {state: step for row in timeline.rows for step in row.steps for state in step.states.values()}
        sources = [*filter(is_trainable, timeline.nodes), *self.step_of]
        self.computed = reachable(sources, timeline.users.__getitem__)  # all other nodes hold data
        self._values: dict[Step, dict[int, set[Value]]] = {}

    def steps_behind(self, starts: list[Reached]) -> dict[int, tuple[Step, int]]:
        """For each element, the latest step that it is made from, and the sequence in that step."""
        found: dict[int, tuple[Step, int]] = {}
        for state, numbers, coordinates in self._follow(starts, self.step_of.__contains__):
            sequences = flat(coordinates[:, :-1], state.shape[:-1]) * (count_sequences(state) > 1)
            for number, sequence in zip(numbers.tolist(), sequences.tolist(), strict=True):
                found.setdefault(number, (self.step_of[state], sequence))
        return found

    def values(self, step: Step, sequence: int) -> set[Value]:
        """The tokens and vectors that a step reads as its own input, directly or through the layers below it."""
        if step not in self._values:
            self._values[step] = defaultdict(set)
            for node, numbers, coordinates in self._data(step):
                for number, values in zip(numbers.tolist(), self._values_of(node, coordinates), strict=True):
                    self._values[step][number] |= values
        return self._values[step][sequence]

    def _values_of(self, node: Node, coordinates: Coordinates) -> list[set[Value]]:
        if self._is_row_of_table(node):
            row = next(item for item in node.inputs[1] if type(item) is int)
            return [{(row,)}] * len(coordinates)
        data = self.timeline.values[node]
        values = [_values_at(data, tuple(position)) for position in coordinates.tolist()]
        for found, token in zip(values, self._tokens_behind(node, coordinates), strict=False):
            if token is not None:
                found.add((token,))
        return values

    def _is_row_of_table(self, node: Node) -> bool:
        """As `embedding[token]` is, for a Python int."""
        return picks_one(node) and node.inputs[0].info is not None and node.inputs[0].info.is_parameter

    def _tokens_behind(self, node: Node, coordinates: Coordinates) -> list[int | None]:
        """A frozen embedding leaves no tokens in the graph. But the targets may be a slice of the same tensor."""
        if not _is_only_moved(node.origin) or node.origin.shape != node.shape:
            return []
        rows, coordinates = in_base(node.origin, coordinates)
        indices = rows.looked_up_at
        if indices is None or not _is_only_moved(indices):
            return []
        base, coordinates = in_base(indices, coordinates[:, : len(indices.shape)])
        return [self._tokens[base].get(position) for position in flat(coordinates, base.shape).tolist()]

    @cached_property
    def _tokens(self) -> defaultdict[Origin, dict[int, int]]:
        """The integers in the graph, by the tensor that they were taken from and their flat position in it."""
        tokens: defaultdict[Origin, dict[int, int]] = defaultdict(dict)
        for node in self.timeline.nodes:
            if node.dtype.kind in "iu" and _is_only_moved(node.origin) and node.origin.shape == node.shape:
                base, coordinates = in_base(node.origin, coordinates_of(np.arange(size(node)), node))
                values = self.timeline.values[node].ravel().tolist()
                tokens[base].update(zip(flat(coordinates, base.shape).tolist(), values, strict=True))
        return tokens

    def batch_item(self, step: Step) -> BatchItem | None:
        """What a step's first sequence reads, if that comes from a DataLoader."""
        for node, numbers, coordinates in self._data(step, to_inputs=True):
            if node.origin is None or node.origin.shape != node.shape or 0 not in numbers:
                continue
            base, position = in_base(node.origin, coordinates[numbers == 0])
            if base.looked_up_at is not None:
                base, position = in_base(base.looked_up_at, position[:, : len(base.looked_up_at.shape)])
            if base.batch is not None and base.shape:
                return BatchItem(base, base.batch, int(position[0, base.batch.axis]))
        return None

    def _data(self, step: Step, to_inputs: bool = False) -> Iterator[Reached]:
        """The data as the model gets it, so with any noise in it. With `to_inputs`, the inputs that it was made of."""
        state = output_of(step)
        if state is None or not size(state):
            return

        def is_end(node: Node) -> bool:
            if node in self.step_of:
                return self.step_of[node].column != step.column
            if node in self.computed:
                return self._is_row_of_table(node)
            return node.op is None if to_inputs else not _holds_whole_vectors(node)

        numbers = np.arange(min(count_sequences(state), MOST_SEQUENCES))
        coordinates = coordinates_of(numbers * (size(state) // count_sequences(state)), state)
        for reached in self._follow([Reached(state, numbers, coordinates)], is_end):
            is_data = reached.node not in self.computed and self.timeline.roles.get(reached.node, "input") == "input"
            if is_data or self._is_row_of_table(reached.node):
                yield reached

    def _follow(self, starts: list[Reached], is_end: Callable[[Node], bool]) -> Iterator[Reached]:
        """Go back to the ends. As in `backpropagate`, the youngest node comes first, so each is visited once."""
        arrived: defaultdict[Node, list[Array]] = defaultdict(list)
        waiting: list[tuple[int, Node]] = []

        def send(node: Node, numbers: Array, coordinates: Coordinates) -> None:
            is_weight = self.timeline.roles.get(node) == "weight" and not self._is_row_of_table(node)
            if len(numbers) and size(node) and not is_weight:
                if node not in arrived:
                    heappush(waiting, (-node.serial, node))
                arrived[node].append(numbers * size(node) + flat(coordinates, node.shape))

        for start in starts:
            send(*start)
        while waiting:
            _, node = heappop(waiting)
            numbers, positions = np.divmod(np.unique(np.concatenate(arrived.pop(node))), size(node))
            coordinates = coordinates_of(positions, node)
            if is_end(node):
                yield Reached(node, numbers, coordinates)
            elif node.op is not None:
                for parent, chosen, inside in self._in_parents(node, coordinates):
                    send(parent, numbers[chosen], inside)

    def _in_parents(self, node: Node, coordinates: Coordinates) -> Iterator[tuple[Node, Array, Coordinates]]:
        if node.op in (ops.sum_, ops.amax) and node.inputs[1] != (len(node.shape) - 1,):
            return  # pooled over the steps, so it belongs to none of them
        if not all(size(parent) for parent in node.parents) and node.op is not ops.concat:
            return
        # Only these ops need their operands' values, and other values may have to be computed again.
        operands = self.timeline.operands(node) if node.op in (ops.take, ops.put) else list(node.inputs)
        found = list(in_parents(node, operands, coordinates))
        if node.op is not ops.matmul:
            yield from found
            return
        # In attention, the left factor belongs to the query's step. In `W @ x`, it is a weight.
        left = node.inputs[0]
        is_left_a_weight = self.timeline.roles.get(left) == "weight"
        factor, chosen, first_term = found[1 if is_left_a_weight else 0]
        axis = -2 if is_left_a_weight and len(factor.shape) > 1 else -1
        last_term = first_term.copy()  # the input may be at either end of `cat([x, h])`
        last_term[:, axis] = factor.shape[axis] - 1
        yield factor, chosen, first_term
        yield factor, chosen, last_term


def output_of(step: Step) -> Node | None:
    """The state that a step makes last, such as an LSTM's h."""
    return max(step.states.values(), key=lambda state: state.serial, default=None)


def count_sequences(state: Node) -> int:
    """A state of shape (H, 1) is the column vector of one sequence."""
    if not size(state) or not state.shape or state.shape[-1] == 1:
        return 1
    return size(state) // state.shape[-1]


def coordinates_of(positions: Array, node: Node) -> Coordinates:
    if not node.shape:
        return np.zeros((len(positions), 0), int)
    return np.stack(np.unravel_index(positions, node.shape), 1)


def value_of(vector: Array) -> Value:
    is_one_hot = vector.size > 1 and np.count_nonzero(vector) == 1 and vector.max() == 1
    if is_one_hot:
        return (int(vector.argmax()),)
    with np.errstate(over="ignore"):
        return tuple(vector.astype(np.float32).ravel().tolist())  # so that a cast changes nothing


def _values_at(data: Array, position: tuple[int, ...]) -> set[Value]:
    """The token at a position, or the vector around it. A target may also be just one feature of that vector."""
    if data.dtype.kind != "f" or data.ndim == 0:
        return {value_of(np.asarray(data[position]))}
    vector = data[position[:-1]]
    value = value_of(vector)
    values = {value}
    if len(value) <= _MOST_FEATURES:
        values |= {(feature,) for feature in value if feature % 1}  # whole numbers are often equal by chance
    if data.shape[1:] == (1,):  # a column vector, or one number for each sequence
        column = value_of(data)
        is_one_hot = len(column) == 1 and len(data) > 2
        return {column} if is_one_hot else values | {column}
    return values


def _holds_whole_vectors(node: Node) -> bool:
    """Whether it only joins its parents' vectors, or selects some of them."""
    if node.op is ops.index and node.shape:
        return bool(node.shape[-1] == node.inputs[0].shape[-1] > 1)
    return node.op is ops.concat


def _is_only_moved(origin: Origin | None) -> bool:
    """Whether its elements are still those of its base."""
    return origin is not None and all(step.op is not None for step in steps_back(origin)[:-1])
