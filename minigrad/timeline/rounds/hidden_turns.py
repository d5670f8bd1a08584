"""Two nested loops that the call paths show as one, because the outer loop runs no op outside the inner.

Their data flow tells them apart: the weights take turns, or only every n-th round reads a new input.
"""

from dataclasses import replace
from itertools import groupby

from minigrad.engine import Node, Op, ops
from minigrad.timeline.rounds.run import Run
from minigrad.timeline.wiring import SUMS, Wiring


def regrouped(wiring: Wiring, run: Run) -> list[Run]:
    """The run with the rounds of the loop over time. It becomes several if each layer ran all its steps in turn."""
    weights = [_first_weight(wiring, nodes) for nodes in run.rounds]
    stretches = [len(list(same)) for _, same in groupby(weights)]
    is_layer_after_layer = 1 < len(stretches) == len(set(weights)) and min(stretches) > 1
    if is_layer_after_layer and None not in weights:
        return _split(run, stretches)
    if run.may_hide_turns:
        inputs = inputs_by_round(wiring, run)
        layers = _layers_in_a_step(weights, inputs)
        count = layers if layers and _reads_back(wiring, run, layers) else _updates_in_a_step(inputs)
        if count:
            return [_merged(run, count)]
    return [run]


def inputs_by_round(wiring: Wiring, run: Run) -> list[set[int]]:
    """The identities of what each round reads from outside the loop. Targets and random masks do not count."""
    inside = {node for nodes in run.rounds for node in nodes}
    carrying = _kinds_that_feed_later_rounds(wiring, run)
    inputs = []
    for nodes in run.rounds:
        read = set()
        for node in nodes:
            if (node.op, wiring.weight_of(node)) not in carrying:
                continue
            for parent in wiring.parents[node]:
                if inside.isdisjoint(wiring.sources(parent)) and not wiring.is_drawn_whole(parent):
                    read.add(wiring.identity[parent])
        inputs.append(read)
    return inputs


def _kinds_that_feed_later_rounds(wiring: Wiring, run: Run) -> set[tuple[Op | None, int | None]]:
    """Each such op, with its weight. A result that later rounds only add to a total does not count."""
    last_use: dict[Node, int] = {}  # the last round that computes with what a node leads to
    kinds = set()
    for i, nodes in reversed(list(enumerate(run.rounds))):
        for node in reversed(nodes):
            own = -1 if node.op in SUMS or wiring.only_moves(node) else i
            last_use[node] = max([own, *(last_use.get(user, -1) for user in wiring.users[node])])
            if last_use[node] > i:
                kinds.add((node.op, wiring.weight_of(node)))
    return kinds


def rounds_with_new_input(inputs: list[set[int]]) -> list[int]:
    seen: set[int] = set()
    rounds = []
    for i, read in enumerate(inputs):
        if not seen.issuperset(read):
            rounds.append(i)
        seen |= read
    return rounds


def _first_weight(wiring: Wiring, nodes: list[Node]) -> int | None:
    for node in nodes:
        weight = wiring.weight_of(node) if node.op is ops.matmul else None
        if weight is not None:
            return weight
    return None


def _layers_in_a_step(weights: list[int | None], inputs: list[set[int]]) -> int | None:
    """`for t: for layer:`. Each layer reads its initial state once. After that, only the lowest has input."""
    count = len(set(weights))
    takes_turns = 1 < count < len(weights) and all(weight == weights[i % count] for i, weight in enumerate(weights))
    if takes_turns and all(i < count or i % count == 0 for i in rounds_with_new_input(inputs)):
        return count
    return None


def _reads_back(wiring: Wiring, run: Run, count: int) -> bool:
    """A layer reads its own state, from `count` rounds before. Steps whose weights take turns read only the last."""
    for earlier, nodes in zip(run.rounds, run.rounds[count:], strict=False):
        read = {source for node in nodes for parent in wiring.parents[node] for source in wiring.sources(parent)}
        if not read.isdisjoint(earlier):
            return True
    return False


def _updates_in_a_step(inputs: list[set[int]]) -> int | None:
    """`for x: for _ in range(n):`. The n rounds of a step all read the same input."""
    starts = rounds_with_new_input(inputs)
    if len(starts) < 2:
        return None
    count = starts[1]
    is_regular = count > 1 and len(inputs) % count == 0 and starts == list(range(0, len(inputs), count))
    second_input = inputs[count] - inputs[count - 1]
    if is_regular and not second_input.isdisjoint(inputs[count + 1]):
        return count
    return None


def _split(run: Run, lengths: list[int]) -> list[Run]:
    runs = []
    start = 0
    for length in lengths:
        runs.append(replace(run, rounds=run.rounds[start : start + length]))
        start += length
    return runs


def _merged(run: Run, count: int) -> Run:
    rounds: list[list[Node]] = []
    for i, nodes in enumerate(run.rounds):
        if i % count == 0:
            rounds.append([])
        rounds[-1] += nodes
    return replace(run, rounds=rounds)
