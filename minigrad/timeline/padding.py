"""The steps that are only padding. Recorded masks decide this, and not a gradient that happens to be small."""

from collections import defaultdict

import numpy as np

from minigrad.engine import Node, ops
from minigrad.support.grouping import gathered
from minigrad.timeline.column_arrays import distinct
from minigrad.timeline.columns import Columns
from minigrad.timeline.elements import ALL
from minigrad.timeline.masks import masking, running_rows
from minigrad.timeline.wiring import size


def padding(columns: Columns) -> set[int]:
    """The columns in which every sequence of the batch has ended, and the last ones if all their targets are masked."""
    return _ended(columns) | _masked_to_the_end(columns)


def still_running(columns: Columns) -> dict[int, tuple[int, int]]:
    """For each column in which only some sequences of the batch run: how many do, and the size of the batch."""
    timeline = columns.flow.timeline
    counts = defaultdict(set)
    for row in timeline.rows:
        for step in row.steps:
            running = running_rows(timeline, step)
            counts[step.column].add((int(running.sum()), running.size))

    found = {}
    for column, of_its_rows in counts.items():
        count, batch = min(of_its_rows)
        rows_agree = len(of_its_rows) == 1
        if rows_agree and 0 < count < batch:
            found[column] = (count, batch)
    return found


def _ended(columns: Columns) -> set[int]:
    timeline = columns.flow.timeline
    steps = [step for row in timeline.rows for step in row.steps]
    running = {step.column for step in steps if running_rows(timeline, step).any()}
    return {step.column for step in steps} - running


def _masked_to_the_end(columns: Columns) -> set[int]:
    """A masked step with a target after it is no padding: its state leads to that target."""
    switched_off = {node: _switched_off(columns, node) for node in columns.later}
    masked = _not_picked(columns).union(*switched_off.values())
    if not masked:
        return set()
    masked -= _read_by_loss(columns, switched_off)

    found: set[int] = set()
    rows = columns.flow.timeline.rows
    for sequence in gathered((row.start, step.column) for row in rows for step in row.steps).values():
        last = max(set(sequence) - masked, default=max(sequence))
        found.update(column for column in sequence if column > last)
    return found


def _switched_off(columns: Columns, node: Node) -> set[int]:
    """The columns of which an op's mask lets nothing pass."""
    mask = masking(columns.flow.timeline, node)
    if mask is None:
        return set()
    operand_columns, kept = np.broadcast_arrays(columns.of_operand(node, mask.operand), mask.kept)
    return columns.columns_read(node, mask.operand).difference(distinct(operand_columns[kept]))


def _not_picked(columns: Columns) -> set[int]:
    """The columns of which `outputs[mask]` or `outputs[lengths - 1, rows]` takes nothing."""
    flow = columns.flow
    left_out = set()
    for node in flow.timeline.nodes:
        if node.op is ops.take and node not in flow.links and node not in flow.timeline.place:
            left_out |= _columns_held(columns, node.inputs[0]) - _columns_held(columns, node)
    return left_out


def _columns_held(columns: Columns, node: Node) -> set[int]:
    held = set()
    for source, positions, _ in columns.flow.origins(node):
        held |= columns.leaving(source, positions)
        holds_all = positions is ALL or len(positions) == size(source)
        if holds_all:
            held |= columns.unread.get(source, set())
    return held


def _read_by_loss(columns: Columns, switched_off: dict[Node, set[int]]) -> set[int]:
    """The columns whose states reach a root past all masks, other than through a later step's state."""
    flow = columns.flow
    reaching: defaultdict[Node, set[int | None]] = defaultdict(set)  # the columns in which each node does
    for root in flow.timeline.roots:
        reaching[root].update(columns.spanned(root))
    for node in reversed(flow.nodes):
        if not reaching[node] or node not in columns.later:
            continue
        blocked = set(columns.spanned(node)) - reaching[node]
        blocked.update(switched_off[node], columns.unread.get(node, ()))
        for link in flow.links[node]:
            if not columns.state_of(link):
                leaving: set[int | None] = {*columns.leaving(link.source, link.positions)} or {None}
                reaching[link.source] |= leaving - blocked
    return {step.column for step in flow.steps if any(reaching[state] for state in step.states.values())}
