"""The rounds that layers, `scan` and `mg.step` declare."""

from typing import TypeAlias

from minigrad.engine import Loop, Node, Scope
from minigrad.timeline.rounds.run import Run
from minigrad.timeline.wiring import SUMS, Wiring, in_order

_ByTime: TypeAlias = dict[int, list[Node]]  # in the order in which the steps ran


def declared_runs(wiring: Wiring) -> list[Run]:
    """A scan of one step is no run: it is a part of a round of whichever loop called it."""
    long_loops = {node.scope.loop for node in wiring.ops if node.scope.loop and node.scope.step}
    scans: dict[Loop, _ByTime] = {}
    marked: dict[Node, int] = {}
    for node in wiring.ops:
        scope = _outside_short_scans(node.scope, long_loops)
        if scope.step is None:
            continue
        if scope.loop is None:
            marked[node] = scope.step
        else:
            scans.setdefault(scope.loop, {}).setdefault(scope.step, []).append(node)

    runs = []
    for loop, steps in scans.items():
        runs.append(Run("scan", list(steps.values()), list(steps), loop))
    for steps in _joined(wiring, _marked_loops(marked)):
        runs.append(Run("marked", list(steps.values()), list(steps)))
    return runs


def _outside_short_scans(scope: Scope, long_loops: set[Loop]) -> Scope:
    while scope.loop is not None and scope.loop not in long_loops:
        scope = scope.loop.outer or Scope()
    return scope


def _marked_loops(marked: dict[Node, int]) -> list[_ByTime]:
    """A new loop starts where the count turns round."""
    loops: list[_ByTime] = []
    before = 0
    direction = 0
    for node, t in marked.items():
        if not loops or (t - before) * direction < 0:
            loops.append({})
            direction = 0
        elif t != before:
            direction = t - before
        loops[-1].setdefault(t, []).append(node)
        before = t
    return loops


def _joined(wiring: Wiring, loops: list[_ByTime]) -> list[_ByTime]:
    """A loop that carries no state, such as one over the outputs, only adds to the steps of the loop before it."""
    joined = loops[:1]
    for steps in loops[1:]:
        before = joined[-1]
        both_carry = _carries(wiring, steps) and _carries(wiring, before)
        if steps.keys() <= before.keys() and not both_carry:
            for t, nodes in steps.items():
                before[t] = in_order(before[t] + nodes)
        else:
            joined.append(steps)
    return joined


def _carries(wiring: Wiring, steps: _ByTime) -> bool:
    """Whether a step computes with another's result, other than to add it to a total."""
    time = {node: t for t, nodes in steps.items() for node in nodes}
    for node, t in time.items():
        if node.op not in SUMS and not wiring.only_moves(node):
            sources = [source for parent in wiring.parents[node] for source in wiring.sources(parent)]
            if any(time.get(source, t) != t for source in sources):
                return True
    return False
