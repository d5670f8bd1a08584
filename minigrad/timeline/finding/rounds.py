"""Where one round of a loop ends and the next begins, and which round gets each op around the recurrence.

An anchor is a round's use of the recurrent weight, and a lap is the ops from one anchor to the next. What the next
anchor multiplies is the state. The first and last rounds have a neighbour on one side only: they hold the twins of what
the others hold.
"""

from collections import Counter
from collections.abc import Container
from itertools import pairwise, takewhile
from typing import NamedTuple

from minigrad.engine import Node, ops, reachable
from minigrad.timeline.finding.chains import cycle_of, state_read_by
from minigrad.timeline.finding.twins import same_weights, twins
from minigrad.timeline.steps import Step
from minigrad.timeline.wiring import SUMS, Wiring, in_order, site

_MOST_MODELS = 8  # kinds of round to compare the first and the last with


class Round(NamedTuple):
    anchor: Node
    core: set[Node]  # the ops from its anchor to its state
    around: set[Node]  # all that may be its own: `place_the_rest` decides


def rounds_of(wiring: Wiring, chains: list[list[Node]]) -> list[list[Round]]:
    """The rounds of each chain of one weight. A short chain learns from the others what a round holds."""
    reach = 4 * max(wiring.position[b] - wiring.position[a] for chain in chains for a, b in pairwise(chain)) + 16
    opening = {wiring.weight_of(node) for node in _beside(wiring, chains[0][0], -1, reach)} | {None}
    runs = [_rounds(wiring, chain, reach, opening) for chain in chains]
    anchors = {anchor for chain in chains for anchor in chain}
    endings, beginnings = _kinds([x for run in runs for x in run[:-1]]), _kinds([x for run in runs for x in run[1:]])
    for run in runs:
        after = _beside(wiring, run[-1].anchor, 1, reach, anchors)
        for model in endings:
            _end_like(wiring, run[-1], after, model)
    for first, *_ in runs:
        before = set(_beside(wiring, first.anchor, -1, reach, anchors))
        for model in beginnings:
            found = twins(wiring, in_order(model.around), first.around | before, [(model.anchor, first.anchor)])
            first.around.update(before.intersection(found.values()))
    return [run + (_stateless_end(wiring, run[-1]) if run[0].anchor.scope.step is None else []) for run in runs]


def _stateless_end(wiring: Wiring, last: Round) -> list[Round]:
    """A final round whose output reads the old state, and whose new state nothing used: it has no anchor."""
    joined = last.anchor.parents[0] if last.anchor.parents else last.anchor
    outputs = {wiring.weight_of(node) for node in wiring.users[joined] if node is not last.anchor}
    for start in wiring.users[in_order(last.core)[-1]]:
        weights = {wiring.weight_of(node) for node in wiring.users[start]} - outputs
        if start.op is ops.concat and site(start) == site(joined) and all(wiring.reads[w or 0] == 1 for w in weights):
            rest = wiring.derived(wiring.nodes[wiring.position[start] :])
            return [Round(start, set(), {node for node in rest if node.code is start.code})]
    return []


def _kinds(rounds: list[Round]) -> list[Round]:
    return list({frozenset(map(site, one.around)): one for one in rounds}.values())[-_MOST_MODELS:]


def _end_like(wiring: Wiring, last: Round, after: list[Node], model: Round) -> None:
    nodes, derived = in_order(model.around), wiring.derived([last.anchor, *after])
    later = same_weights(wiring, [node for node in nodes if node.serial > model.anchor.serial], after)
    known = [*(pair for pair in later if pair[1] in derived), (model.anchor, last.anchor)]
    found = twins(wiring, nodes, last.around | set(after), known)
    last.around.update(found.values())
    if ends := in_order(found[node] for node in model.core if found.get(node) in derived):
        last.core.update(cycle_of(wiring, [last.anchor, ends[-1]]))


def _rounds(wiring: Wiring, chain: list[Node], reach: int, opening: set[int | None]) -> list[Round]:
    rounds = [Round(anchor, {anchor}, {anchor}) for anchor in chain]
    ending = wiring.derived([chain[-1], *_beside(wiring, chain[-1], 1, reach)])
    carried = wiring.derived(wiring.between(chain[0], chain[-1]))
    sites = set(map(site, ending))
    habits = Counter(map(site, wiring.between(chain[0], chain[-1])))
    looking_back = {site(x) for x in ending for y in x.parents if y in carried and y.serial < chain[-1].serial}
    for this, following in reversed(list(pairwise(rounds))):
        lap = [node for node in wiring.between(this.anchor, following.anchor)[:-1] if node.op is not None]
        derived, high = wiring.derived(lap), _start_of_pass(lap, following.anchor)
        state = state_read_by(wiring, following.anchor, this.anchor, sites)
        late = {*lap[high:], *(x for x in _calls_missing_from(ending, lap) if habits[site(x)] >= len(chain) - 1 > 1)}
        while state is not this.anchor and (state in late or _is_only_masked(state, derived, ending)):
            state = max((x for x in wiring.feeders(state) if x in derived), key=lambda x: x.serial, default=this.anchor)
        this.core.update(cycle_of(wiring, [this.anchor, state]))

        # The round also holds what still reads an older state, and any weight that the first does not open with.
        ends = [node for node in lap[:high] if any(x in carried and x.serial < lap[0].serial for x in node.parents)]
        weighted = [node for node in lap[:high] if node in derived and not derived.issuperset(node.parents)]
        ends += [node for node in lap[:high] if node.op is ops.add and any(x in ends for x in node.parents)]
        # In the first round that older state is a constant, so later rounds show which lines beside the state read one.
        looking_back.update(map(site, ends))
        ends += [x for x in set(weighted) - wiring.derived(wiring.between(state, lap[-1])) if site(x) in looking_back]
        ends += [node for node in weighted if node.op is not ops.concat and wiring.weight_of(node) not in opening]
        ends += [node for node in lap[:high] if node.op is ops.stack and state in node.parents]  # a layer's results
        this.around.update(lap[:high])
        following.around.update(lap[1 + lap.index(in_order([state, *ends])[-1]) :])
    return rounds


def _start_of_pass(lap: list[Node], anchor: Node) -> int:
    """Where the code that leads up to the next anchor was entered, if call sites show that."""
    start, offset = len(lap), anchor.offset
    for i in reversed(range(len(lap))):
        if lap[i].code is anchor.code:
            if lap[i].offset > offset:
                return start
            start, offset = i, lap[i].offset
    return len(lap)


def _calls_missing_from(ending: set[Node], lap: list[Node]) -> list[Node]:
    """A call of several ops that the last round lacks, such as a norm, prepares the state for the next round."""
    known = {place for node in (lap[0], *ending) for place in (node.code, (node.code, node.offset))}
    calls = {node: (node.code, node.offset) if node.code in known else node.code for node in lap}
    sizes = Counter(calls.values())
    return [node for node, call in calls.items() if call not in known and sizes[call] > 2]


def _is_only_masked(state: Node, derived: set[Node], ending: set[Node]) -> bool:
    """A reset or dropout prepares the state for the next round. If it were the round's own, the last would have it."""
    carried = [x for x in state.parents if x in derived]
    masks = reachable(set(state.parents) - derived, lambda node: node.parents if node.op is ops.index else ())
    is_mask = state.op in (ops.multiply, ops.where) and all(x.op in (None, ops.index) for x in masks)
    if not is_mask or len(carried) != 1 or any(x.info and x.info.keeps_grad for x in masks):
        return False
    like = [x for x in ending if x.op is state.op and x.shape == state.shape]
    return not any(site(x) == site(state) or [y.op for y in x.parents if y in ending] == [carried[0].op] for x in like)


def _beside(wiring: Wiring, anchor: Node, step: int, reach: int, stops: Container[Node] = ()) -> list[Node]:
    """The ops before an anchor, or after it, as far as a round may reach."""
    at = wiring.position[anchor]
    near = wiring.nodes[at + 1 : at + reach] if step > 0 else wiring.nodes[max(at - reach + 1, 0) : at][::-1]
    return [node for node in takewhile(lambda x: x not in stops, near) if node.op is not None]


def place_the_rest(wiring: Wiring, place: dict[Node, Step], rounds: dict[Step, set[Node]]) -> None:
    """Off the cycle, an input joins the first step that uses it, and an output the step that it comes from."""
    loose = set[Node]().union(*rounds.values())
    rest = [node for node in wiring.nodes if node in loose and node not in place]
    gathering = collectors(wiring, rest)
    rest = [node for node in rest if node not in gathering]

    def join_users() -> None:
        for node in reversed(rest):
            steps = [place[user] for user in wiring.users[node] if user in place]
            if node in place or not steps or node not in rounds.get(steps[0], ()):
                continue
            # `w.T` at every step is a weight.
            if node not in wiring.made_of or wiring.copies[wiring.identity[node]] < len(steps[0].row.steps):
                place[node] = steps[0]

    join_users()
    for node in rest:
        steps = [place[x] for x in sorted(wiring.parents[node], key=lambda x: -x.serial) if x in place]
        if node not in place and (step := next((s for s in steps if node in rounds.get(s, ())), None)):
            place[node] = step
    join_users()


def collectors(wiring: Wiring, nodes: list[Node]) -> set[Node]:
    """Those of the nodes that only gather the steps' results, as `loss += ...` and `out[t] = h` do."""
    to_root: set[Node] = set()  # sums and constant scalings that lead to nothing else
    for node in reversed(wiring.nodes):
        is_scaling = node.op in (ops.multiply, ops.divide, ops.negate, ops.reshape) and len(wiring.parents[node]) == 1
        if (node.op in SUMS or is_scaling) and node.shape in ((), (1,)) and to_root.issuperset(wiring.users[node]):
            to_root.add(node)
    working = {site(node) for node in nodes if node not in to_root or node.name}
    result: set[Node] = set()
    for node in nodes:
        if node in to_root and not node.name:
            adds_sum = not to_root.isdisjoint(wiring.users[node]) or not result.isdisjoint(wiring.parents[node])
            if node.op in SUMS and (site(node) not in working or adds_sum):
                result.add(node)
        elif node.op in (ops.put, ops.concat):
            grown = [x for x in (*wiring.parents[node], *wiring.users[node]) if site(x) == site(node)]
            if grown and (node.op is ops.put or node.scope.step is None):
                result.add(node)
    return result
