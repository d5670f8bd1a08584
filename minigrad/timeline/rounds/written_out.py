"""Steps that no loop ran: they were written out, run cell by cell in a notebook, or reached by recursion.

There is one rule for them: a round is a run of ops that repeats with the same weights.
"""

from collections.abc import Container, Iterator
from itertools import pairwise

from minigrad.engine import PRIMITIVES, Node
from minigrad.support.grouping import gathered
from minigrad.timeline.rounds.hidden_turns import inputs_by_round, regrouped, rounds_with_new_input
from minigrad.timeline.rounds.run import Run
from minigrad.timeline.rounds.sites import lined_up
from minigrad.timeline.wiring import PRODUCTS, Wiring


def written_out_runs(wiring: Wiring, in_steps: Container[Node], in_loops: Container[Node]) -> Iterator[Run]:
    """The caller may add to `in_steps` between one run and the next."""
    tried: set[Node] = set()
    while True:
        free = [node for node in wiring.ops if node not in in_steps]
        candidates = _uses_of_weights(wiring, [node for node in free if node not in tried], in_loops)
        if not candidates:
            return
        run = _likeliest_run(wiring, free, candidates)
        tried.update(*run.rounds)
        yield run


def _likeliest_run(wiring: Wiring, nodes: list[Node], candidates: list[list[Node]]) -> Run:
    """The most rounds that each read a new input. With no input, as many rounds as most weights have uses."""
    by_count = gathered((len(uses), uses) for uses in candidates)
    runs = {}
    for count in sorted(by_count, reverse=True):
        run = Run("written out", _rounds(wiring, nodes, by_count[count][0]))
        runs[count] = regrouped(wiring, run)[0]
        with_new_input = rounds_with_new_input(inputs_by_round(wiring, runs[count]))
        if len(with_new_input) == len(runs[count].rounds):
            return runs[count]
    return runs[max(runs, key=lambda count: len(by_count[count]))]


def _uses_of_weights(wiring: Wiring, nodes: list[Node], in_loops: Container[Node]) -> list[list[Node]]:
    """For each weight that several ops use, other than in one loop, those ops."""
    products = [node for node in nodes if node.op and (node.op in PRODUCTS or node.op.name not in PRIMITIVES)]
    by_weight = gathered((wiring.weight_of(node), node) for node in products)
    repeated = []
    for weight, uses in by_weight.items():
        is_from_a_loop = uses[0] in in_loops and len({wiring.paths.of(use.call) for use in uses}) == 1
        if weight is not None and len({use.call for use in uses}) > 1 and not is_from_a_loop:
            repeated.append(uses)
    return repeated


def _rounds(wiring: Wiring, nodes: list[Node], uses: list[Node]) -> list[list[Node]]:
    """A round ends somewhere between one use and the next. The ops after the last use show where."""
    position = {node: i for i, node in enumerate(nodes)}
    starts = [position[use] for use in uses]
    longest = max(stop - start for start, stop in pairwise(starts))
    before_first = nodes[max(starts[0] - longest, 0) : starts[0]]
    after_last = nodes[starts[-1] : starts[-1] + longest]

    first = starts[0]
    last = starts[-1]
    ends = []
    for start, stop in pairwise(starts):
        end = start
        for node, twin in lined_up(wiring, nodes[start:stop], after_last):
            end = position[node]
            last = max(last, position[twin])
        ends.append(end + 1)
        for _, twin in lined_up(wiring, nodes[end + 1 : stop], before_first):
            first = min(first, position[twin])
    return [nodes[start:stop] for start, stop in pairwise([first, *ends, last + 1])]
