"""What the rounds of one loop hand to each other.

A value that is made in one round and read in a later one is a loop-carried dependence. It is a state if it also leads
to its own next value. That is a cycle in the graph of sites, in which the same op of every round is one vertex.
"""

from collections import Counter, defaultdict
from collections.abc import Mapping
from typing import NamedTuple

from minigrad.engine import Node, ops, reachable
from minigrad.support.grouping import gathered
from minigrad.timeline.rounds.run import Run
from minigrad.timeline.rounds.sites import sites_of
from minigrad.timeline.wiring import PRODUCTS, SUMS, Wiring, size

State = frozenset[int]  # the sites that make one state: several, if rounds take different branches


class Carry(NamedTuple):
    """An op reads, as one of its operands, what an earlier round computed."""

    source: Node
    user: Node
    operand: int


class Recurrence:
    """`groups` are the loop's recurrences, each as its states. With none, the loop is no recurrence."""

    def __init__(self, wiring: Wiring, run: Run, in_steps: Mapping[Node, int]) -> None:
        """`in_steps` has the site of each op that is in a step already, of a loop inside this one."""
        self.wiring = wiring
        self.run = run
        self._in_steps = in_steps
        self.weights = _shared_weights(wiring, run)
        self.round_of = {node: i for i, nodes in enumerate(run.rounds) for node in nodes if node not in self.weights}
        own = [[node for node in nodes if node in self.round_of and node not in in_steps] for nodes in run.rounds]
        self.site = {node: in_steps[node] for node in self.round_of if node in in_steps} | sites_of(wiring, own)
        self.totals = set() if run.kind == "scan" else self._find_totals()
        self.rounds = [[node for node in nodes if node not in self.totals] for nodes in own]

        self.carries: list[Carry] = []
        self._onward: defaultdict[int, set[int]] = defaultdict(set)  # the graph of sites
        self._back: defaultdict[int, set[int]] = defaultdict(set)  # its edges within one round, reversed
        self._nodes_at = gathered((site, node) for node, site in self.site.items())
        self._follow_the_values()
        self.groups = self._find_groups()

    def _find_totals(self) -> set[Node]:
        """Ops such as `loss += ...` and `out[t] = h`: they extend their own last result, which nothing else reads."""
        wiring = self.wiring
        only_gathered: set[Node] = set()
        working_sites = set()
        for node in sorted(self.round_of, key=lambda node: -node.serial):
            users = [user for user in wiring.users[node] if user in self.round_of]
            if (node.op in SUMS or wiring.only_moves(node)) and only_gathered.issuperset(users):
                only_gathered.add(node)
            else:
                working_sites.add(self.site[node])

        behind: dict[Node, set[int]] = {}  # the sites that a gathering op builds on
        total_sites = set()
        for node in self.round_of:
            if self.site[node] not in working_sites or node.op is ops.put:  # a loop may read the buffer that it fills
                parents = [parent for parent in wiring.parents[node] if parent in behind]
                behind[node] = {self.site[node]}.union(*(behind[parent] for parent in parents))
                if any(self.site[node] in behind[parent] for parent in parents):
                    total_sites.add(self.site[node])
        totals = {node for node in behind if self.site[node] in total_sites}
        return totals - self._sums_that_are_states(totals)

    def _sums_that_are_states(self, totals: set[Node]) -> set[Node]:
        """Declared steps that hand on nothing but `h = h + w * x` have h as their state. A loss is still a total."""
        others = self.round_of.keys() - totals
        if not self.run.is_declared or any(self._reads_an_earlier_round(node) for node in others):
            return set()
        return {node for node in totals if node.op in SUMS and (node.name or size(node) > 1)}

    def _reads_an_earlier_round(self, node: Node) -> bool:
        sources = [source for parent in self.wiring.parents[node] for source in self.wiring.sources(parent)]
        return any(self.round_of[source] < self.round_of[node] for source in sources if source in self.round_of)

    def _follow_the_values(self) -> None:
        for user, now in self.round_of.items():
            if user in self.totals or self.wiring.only_moves(user) or not _is_floating(user):
                continue
            for operand, parent in enumerate(user.inputs):
                for source in self.wiring.sources(parent) if type(parent) is Node else ():
                    if source not in self.round_of or source in self.totals or not _is_floating(source):
                        continue
                    self._onward[self.site[source]].add(self.site[user])
                    if self.round_of[source] < now:
                        self.carries.append(Carry(source, user, operand))
                    else:
                        self._back[self.site[user]].add(self.site[source])

    def _find_groups(self) -> list[list[State]]:
        carried = list(dict.fromkeys(self.site[carry.source] for carry in self.carries))
        if not carried:
            return []
        cycles = [carried] if self.run.is_declared else self._on_cycles(carried)
        groups = []
        for sites in cycles:
            states = [site for site in sites if not self._is_output(site, set(sites))]
            groups.append(self._merged_over_branches(states or sites))
        return groups

    def _on_cycles(self, carried: list[int]) -> list[list[int]]:
        """The carried sites of each strongly connected component that is a recurrence of this loop."""
        inner_sites = {self.site[node] for node in self.round_of if node in self._in_steps}
        earlier = gathered((later, site) for site in list(self._onward) for later in self._onward[site])
        seen: set[int] = set()
        cycles = []
        for site in carried:
            if site in seen:
                continue
            after = reachable(self._onward[site], self._onward.__getitem__)
            cycle = after & reachable([site], earlier.__getitem__)
            seen |= cycle
            # A cycle through an inner loop's steps only hands that loop's state from one call to the next.
            if cycle and cycle.isdisjoint(inner_sites) and not self._is_over_layers(cycle):
                cycles.append([other for other in carried if other in cycle])
        return cycles

    def _is_over_layers(self, cycle: set[int]) -> bool:
        """Steps share their weights. Layers may share a norm or a mask, but most of their weights are their own."""
        nodes = [node for site in cycle for node in self._nodes_at[site] if self._has_weight_from_outside(node)]
        products = [node for node in nodes if node.op is ops.matmul] or [node for node in nodes if node.op in PRODUCTS]
        uses = {(self.wiring.weight_of(node), self.round_of[node]) for node in products}
        rounds_using = Counter(weight for weight, _ in uses)
        own = sum(count == 1 for count in rounds_using.values())
        return own > max(len(rounds_using) - own, 1)

    def _has_weight_from_outside(self, node: Node) -> bool:
        weights = [parent for parent in self.wiring.parents[node] if parent in self.wiring.made_of]
        return any(source not in self.round_of for weight in weights for source in self.wiring.sources(weight))

    def _is_output(self, site: int, carried: set[int]) -> bool:
        """An output that is fed back is no state: a weight makes it from its own round's states, and from no older."""
        others = carried - {site}
        behind = reachable([site], lambda one: () if one in others else self._back[one])
        between = behind - others
        if between == behind:
            return False
        reads_older = any(self.site[carry.user] in between for carry in self.carries)
        products = [one for one in between if self._nodes_at[one][-1].op is ops.matmul]
        weighs_a_state = not others.isdisjoint(reachable(products, self._back.__getitem__))
        return weighs_a_state and not reads_older

    def _merged_over_branches(self, sites: list[int]) -> list[State]:
        """Two sites make the same state if one operand gets its value now from one, and now from the other."""
        states = {site: frozenset([site]) for site in sites}
        first_read: dict[tuple[int, int, int], int] = {}
        for source, user, operand in self.carries:
            site = self.site[source]
            sources = self.wiring.sources(user.inputs[operand])
            if site in states and len(sources) <= len(sites) + 1:
                place = (self.site[user], operand, sources.index(source) if len(sources) > 1 else 0)
                merged = states[site] | states[first_read.setdefault(place, site)]
                states |= dict.fromkeys(merged, merged)
        return list(dict.fromkeys(states.values()))


def _shared_weights(wiring: Wiring, run: Run) -> set[Node]:
    """The loop's ops that only prepare a weight: in every round alike, as `w.T` does, or once for several rounds."""
    round_of = {node: i for i, nodes in enumerate(run.rounds) for node in nodes}
    candidates = [node for node in round_of if node in wiring.made_of]
    copies = gathered((wiring.identity[node], node) for node in candidates)
    joined: set[Node] = set()  # with no product: a state may be made of trainable tensors alone too
    shared = []
    for node in candidates:
        parents = [parent for parent in wiring.parents[node] if parent in round_of]
        if (wiring.only_moves(node) or node.op is ops.add) and joined.issuperset(parents):
            joined.add(node)
        first, *_, last = copies[wiring.identity[node]] * 2
        is_same_line = wiring.paths.of(first.call) == wiring.paths.of(last.call)
        is_made_again = round_of[first] != round_of[last] and (is_same_line or node in joined or run.kind != "python")
        is_read_later = any(round_of.get(user) != round_of[node] for user in wiring.users[node])
        if is_made_again or (node in joined and is_read_later):
            shared.append(node)
    return reachable(shared, lambda node: [parent for parent in wiring.parents[node] if parent in round_of])


def _is_floating(node: Node) -> bool:
    return node.dtype is None or node.dtype.kind == "f"  # an op with several outputs has no dtype
