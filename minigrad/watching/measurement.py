"""The few numbers that are kept of one update. They hold no part of its graph."""

import math
from collections import defaultdict
from typing import NamedTuple

import numpy as np

from minigrad.engine import Array, Node, ops
from minigrad.timeline.masks import running_rows
from minigrad.timeline.model import Timeline, norm
from minigrad.timeline.steps import Row, Step
from minigrad.unroll.verdict import judge

_GATES_OF_TEXTBOOK_CELLS = "fiorz"
_SELECTIONS = (ops.index, ops.reshape, ops.expand)


class RowMeasurement(NamedTuple):
    steps: int
    reach: float  # NaN if it is not known
    gates: dict[str, float]  # each gate's mean


class Measurement(NamedTuple):
    update: int
    grad_norm: float
    rows: dict[str, RowMeasurement]


class Curves(NamedTuple):
    """The measurements of many updates, as `Watch` has them."""

    losses: Array
    updates: Array
    grad_norms: Array
    reach: dict[str, Array]
    steps: dict[str, Array]
    gates: dict[str, dict[str, Array]]


@np.errstate(all="ignore")
def measured(timeline: Timeline, update: int) -> Measurement:
    rows = {}
    for row in timeline.rows:
        if row.sample == 0:  # if a loop runs the sequences one at a time, the first stands for all
            rows[row.name] = RowMeasurement(len(row.steps), _reach(timeline, row), _gate_means(timeline, row))
    return Measurement(update, _grad_norm(timeline), rows)


def _grad_norm(timeline: Timeline) -> float:
    """Of all the weights together. Without any `nn.Parameter`, each leaf that requires grad is a weight."""
    leaves = [leaf for leaf in timeline.inputs_of if leaf.keeps_grad]
    weights = [leaf for leaf in leaves if leaf.is_parameter] or leaves
    norms = []
    for weight in weights:
        grads = [timeline.grad(node) for node in timeline.inputs_of[weight]]
        norms.append(norm(sum(grad for grad in grads if grad is not None)))
    return math.hypot(*norms)


def _reach(timeline: Timeline, row: Row) -> float:
    verdict = judge(timeline, row)
    if verdict is None:
        return 0
    is_known = verdict.word != "unknown" and all(map(math.isfinite, verdict.sizes.values()))
    return verdict.reach if is_known else math.nan


def _gate_means(timeline: Timeline, row: Row) -> dict[str, float]:
    """Over the steps, the batch and the units. Padding is left out."""
    totals: defaultdict[str, float] = defaultdict(float)
    counts: defaultdict[str, int] = defaultdict(int)
    unnamed: dict[int, str] = {}  # by site, so that a gate keeps its number if some step lacks another
    for step in row.steps:
        running = running_rows(timeline, step).ravel()
        for gate, name in _gates(timeline, step).items():
            name = name or unnamed.setdefault(timeline.site[gate], f"gate {len(unnamed) + 1}")
            values = np.asarray(timeline.values[gate])
            if not running.all() and values.shape[:1] == running.shape:
                values = values[running]
            totals[name] += float(values.sum(dtype=np.float64))
            counts[name] += values.size
    return {name: total / counts[name] for name, total in totals.items() if counts[name]}


def _gates(timeline: Timeline, step: Step) -> dict[Node, str | None]:
    """A step's gates, with the names that `unroll` has for them."""
    names = {node: name for name, node in reversed(step.named.items())}  # a node may have several
    if step in timeline.cells:
        parts = timeline.cells[step].parts
        return {parts[part]: names.get(parts[part], part) for part in _GATES_OF_TEXTBOOK_CELLS if part in parts}
    gates = [node for node in step.nodes if _is_gate(timeline, node) and node not in step.states.values()]
    return {gate: names.get(gate) for gate in gates}


def _is_gate(timeline: Timeline, node: Node) -> bool:
    """In a cell of the user's own, a gate is a sigmoid, or a part of one, that multiplies another tensor."""
    source = node
    while source.op in _SELECTIONS:
        source = source.inputs[0]
    if source.op is not ops.sigmoid:
        return False
    products = [user for user in timeline.users[node] if user.op is ops.multiply]
    return any(all(type(factor) is Node for factor in product.inputs) for product in products)
