"""Cells that start again at every call. They form no recurrence, so the timeline has no row of steps for them."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from minigrad.engine import Call, Node, Origin, ops, reachable
from minigrad.support.grouping import gathered
from minigrad.timeline.model import Timeline
from minigrad.timeline.paths import instruction_at
from minigrad.timeline.rounds.control_flow import control_flow
from minigrad.timeline.rows.reading import Reading, readings_of
from minigrad.timeline.rows.single_steps import calls_of_built_in_cells
from minigrad.timeline.steps import Row
from minigrad.timeline.views import steps_back
from minigrad.timeline.wiring import SUMS, size

_CALLS_COMPARED = 3  # the first few show how the loop goes on


class CellCall(NamedTuple):
    """One step that a cell or a layer ran."""

    nodes: list[Node]
    product: Node  # with one of the cell's weights
    start: Node  # the state that it got


def restarted_cells(timeline: Timeline) -> Iterator[list[CellCall]]:
    """For each cell that never gets a state of its own back, its calls."""
    for calls in _built_in_cells(timeline):
        if _have_new_states(timeline, calls):
            yield calls
    yield from _cells_on_zeros(timeline)


def _built_in_cells(timeline: Timeline) -> Iterator[list[CellCall]]:
    """The calls of one step, by their weights."""
    in_longer_calls = {node for node in timeline.ops if node.scope.loop is not None and node.scope.step}
    calls = []
    for row in calls_of_built_in_cells(timeline, in_longer_calls):
        step = row.steps[0]
        products = [node for node in step.cell if node.op is ops.matmul and node.inputs[1] in timeline.made_of]
        if products and "h" in step.incoming:
            weights = timeline.made_of[products[0].inputs[1]]
            calls.append((weights, CellCall(step.nodes, products[0], step.incoming["h"])))
    yield from gathered(calls).values()


def _have_new_states(timeline: Timeline, calls: list[CellCall]) -> bool:
    """A state may be handed on outside the graph, as through NumPy. So the values must be equal too, or random."""
    starts = [call.start for call in calls]
    behind = reachable(starts, timeline.feeders)
    if any(call.product in behind for call in calls):
        return False
    first = timeline.values[starts[0]]
    are_equal = all(np.array_equal(timeline.values[start], first) for start in starts[:_CALLS_COMPARED])
    return are_equal or all(_is_random(timeline, start) for start in starts)


def _is_random(timeline: Timeline, state: Node) -> bool:
    origins = [source.origin if source.op is None else None for source in timeline.sources(state)]
    return all(origin is not None and origin.is_random and not origin.made_from for origin in origins)


def _cells_on_zeros(timeline: Timeline) -> Iterator[list[CellCall]]:
    """Nothing marks a hand-written cell. The sign is a weight that multiplies zeros each time that it is used."""
    products = [node for node in timeline.ops if node.op is ops.matmul and node not in timeline.made_of]
    for weight, uses in gathered((timeline.weight_of(node), node) for node in products).items():
        if weight is None:
            continue
        calls = []
        for product in uses:
            zeros = _zeros_read_by(timeline, product)
            is_in_a_scan = product.scope.role == "cell" and product.scope.loop is not None
            is_checked_as_built_in = bool(product.scope.role) and not is_in_a_scan
            if zeros is None or is_checked_as_built_in or _is_in_a_recurrence(timeline, product):
                break
            sums = reachable([product], lambda node: _next_sum(timeline, node))
            calls.append(CellCall(sorted(sums, key=lambda node: node.serial), product, zeros))
        else:
            are_slices_of_data = len({timeline.piece(call.start).position for call in calls}) > 1
            if not are_slices_of_data:
                yield calls


def _zeros_read_by(timeline: Timeline, product: Node) -> Node | None:
    """As in `h @ w`, or in `cat([x, h]) @ w`."""
    operands = [parent for parent in product.parents if parent not in timeline.made_of]
    parts = [part for operand in operands for part in (operand.parents if operand.op is ops.concat else [operand])]
    for part in parts:
        is_constant = all(source.op is None and source not in timeline.cuts for source in timeline.sources(part))
        if is_constant and size(part) > 1 and not timeline.values[part].any():
            return part
    return None


def _is_in_a_recurrence(timeline: Timeline, node: Node) -> bool:
    step = timeline.place.get(node)
    return step is not None and len(step.row.steps) > 1 and bool(step.states)


def _next_sum(timeline: Timeline, node: Node) -> list[Node]:
    """The sum that adds the bias or the input's term to a product."""
    return [user for user in timeline.users[node] if user.op in SUMS and user not in timeline.totals][:1]


def reads_one_sequence(timeline: Timeline, calls: list[CellCall]) -> bool:
    """Whether each call reads the next slice of one tensor, or what the call before it gave."""
    if len(calls) < 2:
        return False
    first_calls = calls[:_CALLS_COMPARED]
    for reading in _readings(timeline, first_calls):
        move = reading.move
        is_read_by_all = len(reading.positions) == len(first_calls)
        if move and abs(sum(move)) == 1 and is_read_by_all and not _holds_samples(timeline, reading, calls[0]):
            return True

    def feeders(node: Node) -> list[Node]:
        return [timeline.fed_by[node]] if node in timeline.fed_by else timeline.feeders(node)

    return calls[0].product in reachable(calls[1].nodes, feeders)


def _readings(timeline: Timeline, calls: list[CellCall]) -> list[Reading]:
    return readings_of(timeline, {t: call.nodes for t, call in enumerate(calls)}, timeline.place)


def _holds_samples(timeline: Timeline, reading: Reading, call: CellCall) -> bool:
    """Whether the data has a time axis of length 1 where the layer expects it. Then the loop is over the batch."""
    if isinstance(reading.source, Row) or call.product.scope.loop is None or len(reading.source.shape) != 3:
        return False
    moves = [step.op for node in reading.inputs if node.origin for step in steps_back(node.origin)]
    moves += [node.op for node in timeline.ops if node.call is call.product.call and node not in timeline.made_of]
    is_batch_first = ops.permute in moves
    if is_batch_first:
        return reading.source.shape[1] == 1
    return reading.source.shape[0] == 1 and ops.reshape not in moves


def is_last_of_a_loop(timeline: Timeline, calls: list[CellCall]) -> bool:
    """If the loss reads only the last step, the earlier calls are not in the graph. The loop and the slice remain."""
    call = calls[0]
    has_recurrence = any(len(row.steps) > 1 for row in timeline.rows)
    is_new = not timeline.values[call.start].any() or _is_random(timeline, call.start)
    if len(calls) > 1 or has_recurrence or not is_new:
        return False
    if not _loops_around(call.product.call) - _loops_around(timeline.roots[0].call):
        return False
    sequences = [reading for reading in _inputs(timeline, call) if not _holds_samples(timeline, reading, call)]
    return any(map(_is_at_the_end, sequences))


def _inputs(timeline: Timeline, call: CellCall) -> list[Reading]:
    """What a call reads of the data, other than its state."""
    readings = _readings(timeline, [call])
    return [one for one in readings if any(timeline.roles[node] == "input" for node in one.inputs - {call.start})]


def _is_at_the_end(reading: Reading) -> bool:
    """Whether the first element that is read is the last along one axis, and the first along the others."""
    if not isinstance(reading.source, Origin):
        return False
    position = reading.positions[0]
    moved = [axis for axis, index in enumerate(position) if index > 0]
    if len(moved) != 1:
        return False
    axis = moved[0]
    is_features = axis == len(position) - 1 and all(node.dtype.kind == "f" for node in reading.inputs)
    return position[axis] == reading.source.shape[axis] - 1 and not is_features


def _loops_around(call: Call | None) -> set[tuple[Call, range]]:
    """The user's loops that were running at a call, each with the call of the function that it is in."""
    loops = set()
    while call is not None and call.caller is not None:
        caller = call.caller
        if not caller.is_ours:
            offset = instruction_at(caller.code, call.offset)
            loops |= {(caller, loop) for loop in control_flow(caller.code).loops_around(offset)}
        call = caller
    return loops
