"""Find recurrences by data flow: a weight is recurrent if each of its uses feeds the next."""

import dis
import functools
from collections import Counter, defaultdict
from collections.abc import Container, Hashable
from itertools import pairwise
from types import CodeType
from typing import NamedTuple, TypeVar

from minigrad.engine import PRIMITIVES, Node, ops, reachable
from minigrad.timeline.wiring import PRODUCTS, SUMS, Wiring, site

T = TypeVar("T")

GLUE = (ops.concat, ops.reshape, ops.permute)


class Reuse(NamedTuple):
    """The ops, in no declared step, that share one operand."""

    uses: list[Node]
    is_trained: bool
    is_sum: bool


def reuses(wiring: Wiring) -> list[Reuse]:
    """The likeliest recurrence comes first: a trained product, with the most direct, longest and earliest chain."""
    groups: defaultdict[tuple[bool, bool, Hashable], dict[Node, None]] = defaultdict(dict)
    for node in wiring.nodes:
        op = node.op
        if op is None or node.scope.step is not None or (op not in (*PRODUCTS, *SUMS) and op.name in PRIMITIVES):
            continue
        for shared in node.inputs:
            if type(shared) is Node and (shared in wiring.made_of or op not in SUMS):
                groups[shared in wiring.made_of, op in SUMS, wiring.identity[shared]][node] = None
            elif op is ops.multiply and isinstance(shared, int | float):
                groups[False, False, (site(node), repr(shared))][node] = None

    def rank(reuse: Reuse) -> tuple[int, ...]:
        chain = max(chains_of(wiring, reuse.uses), key=len)
        detour = detours(wiring, *chain[-2:])[chain[-1]] if len(chain) > 1 else 0
        return reuse.is_sum, not reuse.is_trained, detour > 0, -len(chain), detour, chain[0].serial

    return sorted([Reuse(list(uses), *key[:2]) for key, uses in groups.items() if len(uses) > 1], key=rank)


def chains_of(wiring: Wiring, uses: list[Node], taken: Container[Node] = ()) -> list[list[Node]]:
    """Sort a weight's uses into chains, with one use for each round of a loop. No link leads through `taken`."""
    found = chains(wiring, {use: (use.parents, [use]) for use in uses}, taken)
    # A tied output layer uses the weight at every step too, and feeds nothing.
    feeding = {site(use) for chain in found for use in chain[:-1]}
    counts = Counter(map(site, uses))
    kept = [use for use in uses if site(use) in feeding or counts[site(use)] == 1]
    if feeding and len(kept) < len(uses):
        return chains_of(wiring, kept, taken)

    def is_same_round(before: Node, use: Node) -> bool:
        in_order = use.code is not None and use.code is before.code and before.offset < use.offset
        return in_order and counts[site(use)] > 1 and not any(before.offset < x < use.offset for x in _jumps(use.code))

    return [[chain[0], *(b for a, b in pairwise(chain) if not is_same_round(a, b))] for chain in found]


@functools.lru_cache(64)
def _jumps(code: CodeType) -> list[int]:
    return [instruction.offset for instruction in dis.get_instructions(code) if instruction.opcode in dis.hasjrel]


def chains(wiring: Wiring, ends: dict[T, tuple[list[Node], list[Node]]], taken: Container[Node] = ()) -> list[list[T]]:
    """Sort uses into chains in which each feeds the next. `ends` has their entries and exits, in recording order."""
    uses, exits = list(ends), [(node, i) for i, (_, nodes) in enumerate(ends.values()) for node in nodes]
    latest = dict(exits)  # the last use that a node depends on
    for node in wiring.between(exits[0][0], exits[-1][0]):
        fed = [latest[x] for x in wiring.feeders(node) if x in latest]
        if fed and node not in taken:
            latest.setdefault(node, max(fed))
    by_last_use: dict[int, list[int]] = {}
    for i, (entries, _) in enumerate(ends.values()):
        feeder = max((latest.get(node, -1) for node in entries), default=-1)
        by_last_use[i] = by_last_use.pop(feeder, [])
        by_last_use[i].append(i)
    return [[uses[i] for i in chain] for chain in sorted(by_last_use.values())]


def detours(wiring: Wiring, first: Node, last: Node) -> dict[Node, int]:
    """The fewest weights on a path from one use to each node. An input weight that is fed the last output has more."""
    fewest = {first: 0}
    for node in wiring.between(first, last)[1:]:
        if counts := [fewest[x] for x in wiring.feeders(node) if x in fewest]:
            is_product = node.op in (ops.matmul, ops.take) and not wiring.made_of.keys().isdisjoint(node.parents)
            fewest[node] = min(counts) + (is_product and node is not last)
    return fewest


def state_read_by(wiring: Wiring, use: Node, previous: Node, ending: Container[Hashable]) -> Node:
    """What a use of the weight multiplies, seen through concat, detach, and a reshape that rounds do not end with."""
    fewest, node = detours(wiring, previous, use), use
    if use.scope.step is not None or use not in fewest:
        return previous
    while node is use or (node.op in (None, *GLUE) and node is not previous):
        if node.op is ops.reshape and site(node) in ending:
            break
        node = min((x for x in wiring.feeders(node) if x in fewest), key=fewest.__getitem__)
    return node


def cycle_of(wiring: Wiring, anchors: list[Node]) -> set[Node]:
    """The nodes on a path from one anchor to the last: the recurrence itself."""
    derived = wiring.derived(wiring.between(anchors[0], anchors[-1]))
    return reachable(anchors, lambda node: derived.intersection(wiring.feeders(node)))


def is_recurrence(wiring: Wiring, reuse: Reuse, anchors: list[Node]) -> bool:
    """Whether a chain runs through time, and is not a stack of layers or a running total."""
    cycle = cycle_of(wiring, anchors)
    is_looped = len(set(map(site, anchors))) < len(anchors)
    if len(anchors) < (2 if reuse.is_trained and (is_looped or is_fed(wiring, *anchors[:2])) else 3):
        return False
    if not (reuse.is_trained or is_looped) or (reuse.is_sum and (not is_looped or all(x.op in SUMS for x in cycle))):
        return False
    # A loop over layers may share a norm or a mask, but each of its rounds multiplies by a weight of its own.
    products = (ops.matmul,) if reuse.is_trained else PRODUCTS
    later = cycle - {anchors[0]}  # the first product reads the initial state, which may be trained too
    factors = [x for node in later if node.op in products for x in set(node.parents) - cycle]
    weights = [x for x in factors if any(v.is_parameter or not reuse.is_trained for v in wiring.made_of.get(x, ()))]
    return sum(wiring.reads[wiring.identity[x]] == 1 for x in weights) < len(anchors) - 1


def is_fed(wiring: Wiring, first: Node, last: Node) -> bool:
    """Whether anything but weights joins the state on its way from one use to the next."""
    cycle = cycle_of(wiring, [first, last])
    joining = {x for node in cycle - {first} for x in node.parents} - cycle
    return any(wiring.reads[wiring.identity[x]] == 1 or x not in wiring.made_of for x in joining)
