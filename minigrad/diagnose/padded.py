"""Where the sequences of a padded batch end, and whether the loss reads a later step."""

from collections.abc import Iterator
from itertools import islice
from typing import Any

import numpy as np

from minigrad.diagnose.batch_rows import batch_axis, is_packed, sequences_reached, slices_after
from minigrad.engine import Array, Node, Origin, gradients_at, ops, reachable
from minigrad.nn.functional import embedding_padding
from minigrad.support.grouping import gathered
from minigrad.timeline.masks import running_rows
from minigrad.timeline.model import Timeline
from minigrad.timeline.rows.reading import readings_of
from minigrad.timeline.steps import Row, Step
from minigrad.timeline.views import spelled_move

_MOST_ROWS = 4  # each costs a walk
_MOVES = (ops.index, ops.permute, ops.reshape, ops.cast)
_SCALING = (ops.multiply, ops.divide)


def padded_batches(timeline: Timeline) -> Iterator[tuple[Row, Array]]:
    """The forward rows in which some sequences end early, each with the lengths of its sequences."""
    rows = [row for row in timeline.rows if len(row.steps) > 1 and not row.reverse and batch_axis(timeline, row) == 0]
    found = ((row, _lengths(timeline, row)) for row in rows)
    padded = ((row, lengths) for row, lengths in found if lengths is not None and lengths.min() < len(row.steps))
    return islice(padded, _MOST_ROWS)


def _lengths(timeline: Timeline, row: Row) -> Array | None:
    if is_packed(timeline, row):
        running: Array = np.array([running_rows(timeline, step).ravel() for step in row.steps])
        return np.asarray(running.sum(0))
    recorded = _lengths_from_pad_sequence(timeline, row)
    return _lengths_from_values(timeline, row) if recorded is None else recorded


def _lengths_from_pad_sequence(timeline: Timeline, row: Row) -> Array | None:
    """If the row reads the whole batch that `pad_sequence` made, from its first step and along its time axis."""
    state = next(iter(row.steps[-1].states.values()), None)
    for reading in readings_of(timeline, {t: row.steps[t].cell for t in (0, 1)}, timeline.place):
        padding = reading.source.padding if isinstance(reading.source, Origin) else None
        if padding is not None and reading.move and state is not None:
            reads_in_order = reading.move[padding.time_axis] == 1 and not any(reading.positions[0][:2])
            if reads_in_order and state.shape[0] == len(padding.lengths) and min(padding.lengths) > 0:
                return np.array(padding.lengths)
    return None


def _lengths_from_values(timeline: Timeline, row: Row) -> Array | None:
    inputs = [_input_of(timeline, step) for step in row.steps]
    nodes = [node for node in inputs if node is not None]
    if len(nodes) < len(inputs) or len({node.shape for node in nodes}) > 1:
        return None
    data = _Data(timeline)
    items = np.stack([data[node] for node in nodes], axis=1)  # (batch, time, features)

    filler = _longest_repeated_ending(items) if data.padding_idx is None else data.padding_idx
    is_filler = (items == filler).all(-1)
    runs = _runs_at_the_end(is_filler)
    is_only_at_the_ends = runs.sum() == is_filler.sum()
    if data.padding_idx is None:
        is_padding = is_only_at_the_ends and _looks_like_padding(items, runs)
    else:  # random tokens may include it, and unknown words may share it
        is_padding = is_only_at_the_ends or runs.sum() > max(3 * (is_filler.sum() - runs.sum()), 4)
    return len(nodes) - runs if is_padding and runs.max() < len(nodes) else None


def _runs_at_the_end(flags: Array) -> Array:
    """For each sequence, how many of its last flags are true."""
    return np.asarray(np.logical_and.accumulate(flags[:, ::-1], axis=1).sum(1))


def _longest_repeated_ending(items: Array) -> Any:
    """The item that is repeated most often at the end of one sequence."""
    is_like_the_last = (items == items[:, -1:]).all(-1)
    return items[_runs_at_the_end(is_like_the_last).argmax(), -1]


def _looks_like_padding(items: Array, runs: Array) -> bool:
    """One item ends the sequences and occurs nowhere else. That may still be chance, or the nature of the data."""
    is_more_than_chance = runs.max() >= 2 and runs.sum() >= 3 and len(set(runs)) > 1
    if not is_more_than_chance:
        return False
    is_one_hot = items.shape[-1] > 1 and np.isin(items, (0, 1)).all() and (items.sum(-1) == 1).all()
    numbers = items.argmax(-1)[..., None] if is_one_hot else items
    # Sorted data, a countdown and a signal that dies away all come to rest at one value.
    changes = np.diff(numbers.astype(float), axis=1)
    is_monotonic = ((changes >= 0).all(1) | (changes <= 0).all(1)).all()
    filler = numbers[runs.argmax(), -1]
    is_usual_filler = numbers.dtype.kind != "f" or (np.ptp(filler) == 0 and filler[0] <= 0)
    return bool(is_usual_filler and not is_monotonic)


def _input_of(timeline: Timeline, step: Step) -> Node | None:
    """The one matrix that a step's products read besides the states, as x in `x @ w` or `cat([x, h]) @ w`."""
    states = {user.inputs[position] for user, position in step.reads} | set(step.states.values())
    users = gathered((parent, node) for node in step.cell for parent in node.parents)
    from_states = reachable(states, lambda node: users[node])
    found: set[Node] = set()
    for product in step.cell:
        if product.op is ops.matmul:
            left = product.inputs[0]
            found.update(left.parents if left.op is ops.concat and left in from_states else [left])
    found -= from_states
    if not found:  # the inputs were multiplied by their weights before the loop
        terms = [parent for node in from_states if node.op is ops.add and node in step.cell for parent in node.parents]
        found = {node for node in terms if node not in from_states and timeline.roles.get(node) != "weight"}
    inputs = [node for node in found if len(node.shape) == 2]
    return inputs[0] if len(found) == len(inputs) == 1 else None


class _Data(dict[Node, Array]):
    """The values of nodes, with no dropout, and with each embedding's token in place of its features."""

    def __init__(self, timeline: Timeline) -> None:
        self._timeline = timeline
        self.padding_idx: int | None = None  # if an embedding on the way has one, and met it

    def __missing__(self, node: Node) -> Array:
        self[node] = self._computed(node)
        return self[node]

    def _computed(self, node: Node) -> Any:
        timeline = self._timeline
        is_state = node in timeline.place and node in timeline.place[node].states.values()
        operands = timeline.operands(node) if node.op in (*_MOVES, ops.take, embedding_padding) else []
        if node.op is ops.take and operands[0].ndim == 2 and operands[1] == (0,):
            return np.broadcast_to(operands[2][..., None], node.shape)
        if node.op is embedding_padding:
            tokens = self[node.inputs[0]]
            declared = tokens[operands[1][..., 0]]
            if declared.size:
                self.padding_idx = int(declared.flat[0])
            return tokens
        if node.op is not None and node.op in _MOVES and not is_state:
            return node.op.forward(self[node.inputs[0]], *operands[1:])
        data = [one for one in node.parents if one.role != "dropout" and timeline.roles.get(one) != "weight"]
        if len(data) == 1 and data[0].shape[:-1] == node.shape[:-1] and not is_state:
            if node.op in _SCALING and data[0].shape == node.shape:
                return self[data[0]]
            acts_on_each_token = node.op in (ops.matmul, ops.add, ops.relu, ops.tanh) and data[0] is node.inputs[0]
            if acts_on_each_token and self[data[0]].dtype.kind == "i":
                return np.broadcast_to(self[data[0]][..., :1], node.shape)
        return timeline.values[node]


def read_of_the_last_step(timeline: Timeline, row: Row, lengths: Array) -> Node | None:
    """If the loss reads only the last step, even of short sequences: the slice that takes it, or an op of the cell."""
    layers = _layers_from(timeline, row)
    states = {state for layer in layers for step in layer.steps for state in step.states.values()}
    grads = gradients_at(states, timeline.seeds(), stop=True)  # what is read directly, and not through a later step
    forward = [layer for layer in layers if not layer.reverse and batch_axis(timeline, layer) == 0]
    if any(sequences_reached(layer.steps[:-1], 0, grads.get) for layer in forward):
        return None

    short = set(np.flatnonzero(lengths < len(row.steps)).tolist())
    picks = [node for node in slices_after(timeline, row) if _takes_the_last_step(node, len(row.steps))]
    read = short & sequences_reached([layer.steps[-1] for layer in forward], 0, grads.get)
    if not read:
        # After packing, the outputs in the padding are constants. The gradient gets to them, and no further.
        return next((node for node in picks if _is_read_for(timeline.grad(node), short, len(lengths))), None)
    if any(_keeps_its_state(timeline, row, sequence, int(lengths[sequence])) for sequence in read):
        return None
    return picks[0] if picks else next(node for node in row.steps[-1].cell if node.op is ops.matmul)


def _layers_from(timeline: Timeline, row: Row) -> list[Row]:
    """The row, and those that stand above it."""
    later = timeline.downstream(list(row.steps[0].states.values()), timeline.roots[0].serial)
    alike = [other for other in timeline.rows if (other.start, len(other.steps)) == (row.start, len(row.steps))]
    return [other for other in alike if not later.isdisjoint(other.steps[-1].states.values())]


def _takes_the_last_step(node: Node, steps: int) -> bool:
    """Whether one index of a slice is the last of an axis that is as long as the sequences."""
    source, key = node.inputs
    taken: Any = spelled_move(ops.index, source.shape, key)
    indices = [item for item in taken if item is not None]
    return any(
        length >= steps and index in (length - 1, range(length - 1, length))
        for index, length in zip(indices, source.shape, strict=True)
    )


def _is_read_for(grad: Any, sequences: set[int], batch: int) -> bool:
    """Whether the gradient of one step's outputs reaches these sequences of the batch."""
    if grad is None or grad.shape[:-1] not in ((batch,), (batch, 1), (1, batch)):
        return False
    return bool(grad.reshape(batch, -1)[sorted(sequences)].any())


def _keeps_its_state(timeline: Timeline, row: Row, sequence: int, length: int) -> bool:
    """With packing or a mask, the last state is the one that the sequence's last real step made."""
    at_its_end = row.steps[length - 1].states
    last = row.steps[-1].states
    pairs = [(timeline.values[last[name]], timeline.values[at_its_end[name]]) for name in last if name in at_its_end]
    return any(np.allclose(one[sequence], other[sequence], atol=1e-7) for one, other in pairs)
