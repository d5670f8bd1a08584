"""The steps that layers, `scan` and `mg.step` declare, and how separate calls of one layer join into a sequence."""

import weakref
from collections import Counter, defaultdict
from collections.abc import Sequence

import numpy as np

from minigrad.engine import Loop, Node, TensorInfo
from minigrad.timeline.finding.chains import chains
from minigrad.timeline.finding.rounds import collectors
from minigrad.timeline.steps import Row, Step
from minigrad.timeline.wiring import Wiring, gathered, in_order, picks_one

Run = dict[int, list[Node]]  # the nodes of each step of one loop, in the order in which they ran


def declared_rows(wiring: Wiring) -> list[Row]:
    scans: defaultdict[Loop, Run] = defaultdict(dict)
    for node in wiring.nodes:
        if node.op is not None and node.scope.step is not None and node.scope.loop is not None:
            scans[node.scope.loop].setdefault(node.scope.step, []).append(node)
    marks = _merged(wiring, _marked_runs(wiring))
    _absorb_single_steps(marks, scans)
    _find_cut_states(wiring, scans)

    rows = [_row([run], Loop(reverse=list(run) != sorted(run))) for run in marks]
    for same_layer in _by_layer(wiring, scans):
        ends = {loop: (_entries(wiring, scans[loop]), _last(scans[loop])) for loop in same_layer}
        rows += [_row([scans[loop] for loop in chain], chain[0]) for chain in chains(wiring, ends)]
    return rows


def _row(runs: Sequence[Run], loop: Loop) -> Row:
    row, offset = Row(loop.layer, loop.reverse), 0
    for run in runs:
        row.steps += [Step(weakref.ref(row), offset + t, run[t]) for t in sorted(run)]
        offset += max(run) + 1
    return row


def _last(run: Run) -> list[Node]:
    return next(reversed(run.values()))


def _entries(wiring: Wiring, run: Run) -> list[Node]:
    """What the first step reads and the second does not: the initial state."""
    first, second, *_ = *run.values(), []
    shared = {*first, *(parent for node in second for parent in wiring.parents[node])}
    return [parent for node in first for parent in wiring.parents[node] if parent not in shared]


def _by_layer(wiring: Wiring, scans: dict[Loop, Run]) -> list[list[Loop]]:
    """Group the calls of each layer. A layer is known by its most used weight, since modules may have no name."""
    weights: dict[Loop, list[TensorInfo]] = {}
    for loop, run in scans.items():
        read = [parent for node in _last(run) if not picks_one(node) for parent in wiring.parents[node]]
        weights[loop] = list(dict.fromkeys(variable for node in read for variable in wiring.made_of.get(node, ())))
    uses = Counter(variable for variables in weights.values() for variable in variables)
    main = {loop: max(variables, key=uses.__getitem__, default=None) for loop, variables in weights.items()}
    return list(gathered(((loop.layer, loop.reverse, main[loop]), loop) for loop in scans).values())


def _find_cut_states(wiring: Wiring, scans: dict[Loop, Run]) -> None:
    """`h_n.detach()` cuts a stack of final states, which no root need reach. So know each state by its value."""
    ends: defaultdict[tuple[int, bool], list[list[Node]]] = defaultdict(list)
    for loop, run in scans.items():
        earlier = ends[loop.layer, loop.reverse]
        for entry in wiring.cuts.keys() & _entries(wiring, run):
            # The latest few calls are enough: several layers may take turns, but not hundreds.
            finals = (node for end in reversed(earlier[-16:]) for node in reversed(end))
            same = (node for node in finals if node.serial < entry.serial and _same_value(wiring, node, entry))
            wiring.cuts[entry] = next(same, wiring.cuts[entry])
        earlier.append(_last(run))


def _same_value(wiring: Wiring, a: Node, b: Node) -> bool:
    # A compiled scan and its replay round differently.
    return a.shape == b.shape and np.allclose(wiring.values[a], wiring.values[b], 1e-3, 1e-5, equal_nan=True)


# mg.step


def _marked_runs(wiring: Wiring) -> list[Run]:
    """A new loop starts where the count turns round."""
    marked = {x: x.scope.step for x in wiring.nodes if x.op and x.scope.step is not None and x.scope.loop is None}
    for node in collectors(wiring, list(marked)):
        del marked[node]
    runs: list[Run] = []
    before, direction = 0, 0
    for node, t in marked.items():
        if not runs or (t - before) * direction < 0:
            runs.append({})
            direction = 0
        elif t != before:
            direction = t - before
        runs[-1].setdefault(t, []).append(node)
        before = t
    return runs


def _merged(wiring: Wiring, runs: list[Run]) -> list[Run]:
    """A loop that carries no state only adds to the steps before it."""
    merged = runs[:1]
    for run in runs[1:]:
        if run.keys() <= merged[-1].keys() and not (_carries(wiring, run) and _carries(wiring, merged[-1])):
            for t, nodes in run.items():
                merged[-1][t] += nodes
        else:
            merged.append(run)
    return merged


def _carries(wiring: Wiring, run: Run) -> bool:
    time = {node: t for t, nodes in run.items() for node in nodes}
    return any(time.get(parent, t) != t for node, t in time.items() for parent in wiring.parents[node])


def _absorb_single_steps(marks: list[Run], scans: dict[Loop, Run]) -> None:
    """A layer that runs for one step inside `mg.step(t)` is part of step t."""
    blocks = sorted((nodes for run in marks for nodes in run.values()), key=lambda nodes: -nodes[-1].serial)
    for loop, run in list(scans.items()):
        serial = _last(run)[0].serial
        while blocks and blocks[-1][-1].serial < serial:
            blocks.pop()
        if len(run) == 1 and blocks and blocks[-1][0].serial < serial:
            blocks[-1][:] = in_order(blocks[-1] + _last(scans.pop(loop)))
