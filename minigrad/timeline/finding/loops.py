"""The rows of plain Python loops, and whether the graph bears them out."""

import weakref
from collections import Counter
from collections.abc import Iterator
from itertools import pairwise

from minigrad.engine import Node, ops, reachable
from minigrad.timeline.finding.chains import GLUE, Reuse, chains_of, cycle_of, detours, is_fed, is_recurrence, reuses
from minigrad.timeline.finding.inputs import goes_on, reads_backwards, skips, slices
from minigrad.timeline.finding.rounds import place_the_rest, rounds_of
from minigrad.timeline.steps import Row, Step, place_of
from minigrad.timeline.wiring import PRODUCTS, Wiring, gathered, site


class Loops:
    """Finds `rows`. A declared row that a loop calls one step at a time gains the rest of each round."""

    def __init__(self, wiring: Wiring, declared: list[Row]) -> None:
        self.wiring = wiring
        self.chains: list[list[list[Node]]] = []  # for each recurrent weight, the chains of its uses
        self._place = place_of(declared)
        self._in_long_runs = place_of(row for row in declared if not _is_stepwise(row))
        self._candidates: list[Row] = []  # steps do not keep their rows alive
        self._around: dict[Step, set[Node]] = {}
        self._taken: set[Node] = set()  # the ops of the recurrences found so far
        self._in_rounds: set[Node] = set()
        for row in filter(_is_stepwise, declared):
            anchors = [step.nodes[-1] for step in row.steps]
            for step, one in zip(row.steps, rounds_of(wiring, [anchors])[0], strict=True):
                self._claim(step, set(step.nodes), one.around)
        found = [(reuse, self._runs(reuse)) for reuse in reuses(wiring)]
        place_the_rest(wiring, self._place, self._around)
        members = gathered((self._place.get(node), node) for node in wiring.nodes)
        for step in self._around:
            step.nodes = members[step]
        self.rows = [row for _, runs in found for row in self._rows(runs)]
        uses = [use for reuse, runs in found if runs and reuse.is_trained for use in reuse.uses]
        self.stray_uses = [use for use in uses if use not in self._place and use not in wiring.made_of]

    def _claim(self, step: Step, core: set[Node], around: set[Node]) -> None:
        self._around[step] = {node for node in around if node.scope.step is None}
        self._taken.update(core)
        self._in_rounds.update(around)
        self._place.update({node: step for node in core if node not in self._place and node.op is not ops.put})

    def _runs(self, reuse: Reuse) -> list[list[Step]]:
        """The steps of each chain of one weight's uses, unless those belong to a recurrence that is known already."""
        wiring, is_weak = self.wiring, reuse.is_sum or not reuse.is_trained
        uses = [use for use in reuse.uses if use not in self._taken and not (is_weak and use in self._in_rounds)]
        chains = chains_of(wiring, uses, self._taken) if len(uses) > 1 else []
        longest = max(chains, key=len, default=[])
        is_recurrent = len(longest) > 1 and is_recurrence(wiring, reuse, longest)
        if not is_recurrent or any(node in self._in_long_runs for node in cycle_of(wiring, longest)):
            return []
        self.chains.append(chains)
        chains = [self._with_opening(piece, longest) for chain in chains for piece in self._between_resets(chain)]
        # A lone use is a short sequence if it is where the others are, or if each is in a place of its own.
        sites = set(map(site, longest))
        is_written_out = len(sites) > len(longest) / 2
        runs = []
        for rounds in rounds_of(wiring, [x for x in chains if len(x) > 1 or site(x[0]) in sites or is_written_out]):
            row = Row(is_declared=False)
            self._candidates.append(row)
            for t, (anchor, core, around) in enumerate(rounds):
                row.steps.append(
                    Step(weakref.ref(row), t, result=max(core, key=lambda node: node.serial, default=None))
                )
                self._claim(row.steps[-1], core | {anchor}, around)
            runs.append(row.steps)
        return runs

    def _between_resets(self, chain: list[Node]) -> list[list[Node]]:
        """After a reset, a use may still depend on the one before, by way of an output that is fed back."""
        lengths = [detours(self.wiring, a, b)[b] for a, b in pairwise(chain)]
        cuts = [i + 1 for i, length in enumerate(lengths) if length > min(lengths)]
        return [chain[start:stop] for start, stop in pairwise([0, *cuts, len(chain)])]

    def _with_opening(self, chain: list[Node], model: list[Node]) -> list[Node]:
        """A first round lacks the recurrent weight if its state was None or a constant. It uses the others."""
        wiring, cycle = self.wiring, cycle_of(self.wiring, model[-2:])
        ours, theirs, fewest = chain[0], model[-1], detours(wiring, *model[-2:])
        while ours.op is theirs.op and (theirs is model[-1] or ours.op in GLUE):
            pairs = [pair for pair in zip(ours.parents, theirs.parents, strict=False) if pair[1] in cycle]
            if not pairs:
                return chain
            ours, theirs = min(pairs, key=lambda pair: fewest[pair[1]])
        weights = {wiring.weight_of(x) for x in set(wiring.between(*model[-2:])) - cycle if x.op in PRODUCTS} - {None}
        behind = reachable([ours], lambda node: () if node in self._place else node.parents) - self._place.keys()
        uses = [node for node in behind if node.op in PRODUCTS and wiring.weight_of(node) in weights]
        is_later = any(wiring.weight_of(node) == wiring.weight_of(chain[0]) for node in uses)
        return [min(uses, key=lambda node: node.serial), *chain] if uses and not is_later else chain

    def _rows(self, runs: list[list[Step]]) -> list[Row]:
        rows: list[Row] = []
        for steps in filter(lambda steps: all(step.nodes for step in steps), runs):
            if rows and (goes_on(self.wiring, rows[-1].steps, steps) or self._feeds(rows[-1].steps[-1], steps[0])):
                steps[0].is_reset = True
                rows[-1].steps += steps
            else:
                rows.append(steps[0].row)
        for row in rows:
            row.reverse = len(row.steps) > 1 and reads_backwards(self.wiring, row.steps)
            row.steps = row.steps[:: -1 if row.reverse else 1]
            for t, step in enumerate(row.steps):
                step._row, step.t = weakref.ref(row), t
        return rows

    def _feeds(self, step: Step, following: Step) -> bool:
        span = self.wiring.between(step.result or step.nodes[0], following.nodes[-1])
        return not self.wiring.derived(span).isdisjoint(following.nodes)


def _is_stepwise(row: Row) -> bool:
    loops = {step.nodes[0].scope.loop for step in row.steps}
    return len(loops) == len(row.steps) > 1 and None not in loops


def doubts(wiring: Wiring, loops: Loops) -> Iterator[str]:
    """Each completes "the time steps found may be wrong: ..."."""
    for chains in loops.chains:
        if any(_feeds_directly(wiring, earlier, later) for earlier, later in pairwise(chains)):
            yield "the recurrence branches"
        longest = max(chains, key=len)
        fed = [is_fed(wiring, a, b) for a, b in pairwise(longest)]
        if sum(fed) > 1 and not any(a and b for a, b in pairwise(fed)):
            yield "the recurrent weight may be used several times in each"
    if loops.stray_uses:
        yield "a recurrent weight is also used outside them"
    for row in loops.rows:
        if skips(wiring, row.steps) or _uses_weights_unevenly(wiring, row):
            yield "some may hold several rounds of the loop"
        if row.sample and not slices(wiring, row.steps[-1]):
            yield "the state starts anew, which may be a reset or another sequence"
        if _looks_back_unevenly(row):
            yield "the recurrent weight may be used several times in each"
        run = row.as_run()
        # A step that hands nothing on may lack a state that nothing used, but not all of them.
        handed = {frozenset(step.states) for step, after in pairwise(run) if not after.is_reset}
        if len(handed) > 1 or any(step.result and not step.states for step in run):
            yield "they do not all hand on the same states"
        if len({name for step in run for name, state in step.states.items() if state is step.result}) > 1:
            yield "the recurrent weight does not read the same state in all of them"


def _feeds_directly(wiring: Wiring, earlier: list[Node], later: list[Node]) -> bool:
    """Each use in a chain is fed by the one before alone. In a tree, chains feed each other."""
    last = max(earlier[-1], later[-1], key=lambda node: node.serial)
    return any(0 in map(detours(wiring, start, last).get, later) for start in (earlier[0], earlier[-1]))


def _looks_back_unevenly(row: Row) -> bool:
    """As the stages of a Runge-Kutta step do. Attention over the past looks further back at every step."""
    run = row.as_run()
    made_at = {state: t for t, step in enumerate(run) for state in step.states.values()}
    reads = [[x for node in step.nodes for x in node.parents] for step in run]
    lags = [t - min((made_at.get(x, t) for x in read), default=t) for t, read in enumerate(reads)]
    return any(0 < lag < before for before, lag in pairwise(lags))


def _uses_weights_unevenly(wiring: Wiring, row: Row) -> bool:
    counts = [Counter(wiring.weight_of(node) for node in step.nodes if node.op is ops.matmul) for step in row.steps]
    usage = {item for count in counts for item in count.items() if item[0] is not None}
    return len(usage) > len(dict(usage))
