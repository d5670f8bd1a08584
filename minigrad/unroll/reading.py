"""How a program was read, in one line: "LSTM: 20 steps, a batch of 8, a loss at every step".

A reader who expected other numbers has found a mistake. So whatever the graph does not show is left out.
"""

import math
from collections.abc import Iterable
from typing import Any

import numpy as np

from minigrad.engine import Node, gradients_at, ops, reachable
from minigrad.support.grouping import gathered
from minigrad.timeline.model import Timeline
from minigrad.timeline.moves import MOVES
from minigrad.timeline.steps import Row, Step
from minigrad.timeline.wiring import size

_ADDING = (ops.sum_, ops.add, ops.subtract, ops.negate, *MOVES)
_SCALING = (ops.multiply, ops.divide, ops.where)


def how_it_was_read(timeline: Timeline) -> str:
    """Each recurrent module's kind, steps and batch, and where the loss reads it."""
    if not timeline.rows:
        return "No time steps were found"
    scored = _steps_entered(timeline, timeline.seeds())
    pooled = _pooled_rows(timeline)
    modules = gathered(((row.module, row.kind, _cell_of(timeline, row)), row) for row in timeline.rows)

    clauses = []
    for (module, _, cell), rows in modules.items():
        title = cell or module or rows[0].name
        if cell and module and len(modules) > 1:
            title = f"{module} ({cell})"
        facts = [_steps(rows), _batch(timeline, rows), _loss(rows, scored, pooled)]
        clauses.append(f"{_listed([title, *_build(rows)])}: {_listed(facts)}")
    doubt = " (the steps are in doubt)" if timeline.doubt else ""
    return "; ".join(clauses) + doubt


def _listed(parts: list[str]) -> str:
    return ", ".join(part for part in parts if part)


def _cell_of(timeline: Timeline, row: Row) -> str:
    """RNN, LSTM or GRU, and nothing for any other cell."""
    built_in = row.kind.removesuffix("Cell")
    kinds = {timeline.cells[step].kind for step in row.steps if step in timeline.cells}
    if len(kinds) == 1:
        return kinds.pop()
    return built_in if built_in in ("RNN", "LSTM", "GRU") else ""


def _build(rows: list[Row]) -> list[str]:
    """How a module's rows come about: as layers, as directions, or as several loops."""
    layers = len({row.layer for row in rows})
    directions = {row.reverse for row in rows}
    loops = max(map(len, gathered(((row.layer, row.reverse), row) for row in rows).values()))
    return [
        f"{layers} layers" if layers > 1 else "",
        "both directions" if len(directions) > 1 else "",
        f"{loops} runs" if loops > 1 else "",
    ]


def _steps(rows: list[Row]) -> str:
    fewest = min(len(row.steps) for row in rows)
    most = max(len(row.steps) for row in rows)
    if fewest < most:
        return f"{fewest} to {most} steps"
    return "1 step" if most == 1 else f"{most} steps"


def _batch(timeline: Timeline, rows: list[Row]) -> str:
    sizes = {count for row in rows for count in _batch_sizes(timeline, row.as_run()[-1])}
    if len(sizes) != 1:
        return ""
    (count,) = sizes
    return "no batch axis" if count is None else f"a batch of {count}"


def _batch_sizes(timeline: Timeline, step: Step) -> set[int | None]:
    """A weight matrix treats each sequence alike. So the batch is what a product with it and a state have in common."""
    sizes: set[int | None] = set()
    states = [state.shape for state in step.states.values()]
    for node in step.cell:
        if node.op is not ops.matmul:
            continue
        left, right = (timeline.roles.get(operand) == "weight" and len(operand.shape) == 2 for operand in node.inputs)
        for state in states:
            if (left or right) and len(state) == len(node.shape) == 1:
                sizes.add(None)
            elif right and len(state) > 1 and math.prod(node.shape[:-1]) == math.prod(state[:-1]):
                sizes.add(math.prod(state[:-1]))
            elif left and len(state) == 2 and node.shape[1:] == state[1:]:  # W @ h, with a column for each sequence
                sizes.add(state[1])
    return sizes


def _loss(rows: list[Row], scored: set[Step], pooled: set[Row]) -> str:
    """Nothing for rows that the loss reads only through other rows, as it does an encoder."""
    read = {row: [step for step in row.steps if step in scored] for row in rows}
    read = {row: steps for row, steps in read.items() if steps}
    if not read:
        return ""
    if not pooled.isdisjoint(read):
        return "a loss on pooled steps"
    if all(len(row.steps) == 1 for row in read):
        return "a loss at that step"
    if all(steps == row.steps for row, steps in read.items()):
        return "a loss at every step"
    if all(steps == row.steps[-1:] for row, steps in read.items()):
        return "a loss at the last step"
    if all(steps == row.as_run()[-1:] for row, steps in read.items()):
        return "a loss at the last step of each direction"
    numbers = {step.t + 1 for steps in read.values() for step in steps}
    return f"a loss at step {min(numbers)}" if len(numbers) == 1 else f"a loss at {len(numbers)} of the steps"


@np.errstate(all="ignore")
def _steps_entered(timeline: Timeline, seeds: Iterable[tuple[Node, Any]]) -> set[Step]:
    """The steps at which a walk back first meets a recurrence."""
    entering = gradients_at(timeline.place, list(seeds), stop=True)
    if not all(np.isfinite(grad).all() for grad in entering.values()):
        return set()  # 0 · NaN is NaN, so the walk also meets steps that the loss does not read
    return {timeline.place[node] for node, grad in entering.items() if np.any(grad)}


def _pooled_rows(timeline: Timeline) -> set[Row]:
    """A loss adds up terms. Walk back from one term: if that meets many steps of a row, they were pooled."""
    after_steps = reachable(timeline.place, timeline.users.__getitem__) - timeline.place.keys()

    def adds_up(node: Node) -> bool:
        computed = [parent for parent in timeline.parents[node] if parent in after_steps or parent in timeline.place]
        is_root_of_total = node.op is ops.sqrt and size(node) == 1
        return node.op in _ADDING or (node.op in _SCALING and len(computed) == 1) or is_root_of_total

    def parts(node: Node) -> set[Node]:
        return after_steps.intersection(timeline.parents[node]) if adds_up(node) else set()

    in_the_sum = reachable(after_steps.intersection(timeline.roots[:1]), parts)
    terms = [node for node in in_the_sum if not adds_up(node) and timeline.grad(node) is not None]
    if not terms:
        return set()
    term = max(terms, key=lambda node: node.serial)
    seed = np.zeros(term.shape, term.dtype)
    seed.flat[np.abs(timeline.grad(term)).argmax()] = 1
    by_row = gathered((step.row, step) for step in _steps_entered(timeline, [(term, seed)]))
    return {row for row, steps in by_row.items() if _pools(term, row, len(steps))}


def _pools(term: Node, row: Row, steps_met: int) -> bool:
    """Joining two steps is no pooling. A batch norm mixes all steps too, but it keeps a result for each."""
    states = row.as_run()[-1].states.values()
    sequences = max((math.prod(state.shape[:-1]) for state in states), default=1)
    keeps_steps = math.prod(term.shape[:-1]) >= len(row.steps) * sequences
    return not keeps_steps and (steps_met > 2 or steps_met == len(row.steps) > 1)
