"""The rounds of the user's own loops, from each op's call path.

Take two calls that one function made, one after the other. If its code can get from the first to the second without
jumping back, they are in one round. Otherwise the innermost loop around both has turned.
"""

from collections.abc import Iterable
from typing import NamedTuple

from minigrad.engine import Call, Node
from minigrad.timeline.paths import instruction_at
from minigrad.timeline.rounds.control_flow import control_flow
from minigrad.timeline.rounds.run import Run


class _Round(NamedTuple):
    loop: range  # in the function's bytecode
    run: Run
    nodes: list[Node]


class _Progress(NamedTuple):
    """Where a function was at its latest call, and in which rounds of its own loops, outermost first."""

    offset: int
    rounds: list[_Round]


def python_runs(nodes: Iterable[Node]) -> list[Run]:
    """The loops that ran these ops for more than one round. A loop comes before those inside it."""
    follower = _Follower()
    for node in nodes:
        for one in follower.rounds_around(node.call):
            one.nodes.append(node)
    return [run for run in follower.runs if len(run.rounds) > 1]


class _Follower:
    """Is told the calls in the order in which they began."""

    def __init__(self) -> None:
        self.runs: list[Run] = []
        self._around: dict[Call | None, list[_Round]] = {None: []}
        self._progress: dict[Call, _Progress] = {}

    def rounds_around(self, call: Call | None) -> list[_Round]:
        """The round of each loop that the call ran in, in all of its callers."""
        new_calls = []
        known = call
        while known is not None and known not in self._around:
            new_calls.append(known)
            known = known.caller
        for new in reversed(new_calls):
            self._around[new] = self._around[new.caller] + self._advance(new)
        return self._around[call]

    def _advance(self, call: Call) -> list[_Round]:
        """Move the caller on to this call, and return the rounds of the caller's own loops."""
        caller = call.caller
        if caller is None or caller.is_ours:
            return []
        flow = control_flow(caller.code)
        offset = instruction_at(caller.code, call.offset)
        loops = flow.loops_around(offset)
        before = self._progress.get(caller, _Progress(0, []))

        rounds = [one for one in before.rounds if one.loop in loops]
        if rounds and not flow.is_ahead(before.offset, offset):
            turned = rounds.pop()
            rounds.append(_next_round(turned.loop, turned.run))
        for loop in loops[len(rounds) :]:
            run = Run("python", outer=rounds[-1].run if rounds else None)
            self.runs.append(run)
            rounds.append(_next_round(loop, run))

        self._progress[caller] = _Progress(offset, rounds)
        return rounds


def _next_round(loop: range, run: Run) -> _Round:
    run.rounds.append([])
    return _Round(loop, run, run.rounds[-1])
