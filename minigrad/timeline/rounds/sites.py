"""The same op in another round. It has the same call path or, where the code differs, the same part to play."""

from collections import Counter
from collections.abc import Hashable, Sequence
from difflib import SequenceMatcher

from minigrad.engine import Node, ops
from minigrad.timeline.wiring import Wiring

_MOST_COMPARISONS = 250_000  # of ops, to line up two rounds
_RECENT_ROUNDS = 3
_ACTIVATIONS = (ops.tanh, ops.sigmoid, ops.relu)


def sites_of(wiring: Wiring, rounds: Sequence[list[Node]]) -> dict[Node, int]:
    """A number for each op, which is equal for the same op in another round."""
    sites: dict[Node, int] = {}
    known: dict[int, int] = {}  # the site of each place in the code
    for i, nodes in enumerate(rounds):
        places = places_of(wiring, nodes)
        # An op at a new place, as in another branch, may stand for an op of a recent round that did not run again.
        for earlier in reversed(rounds[max(i - _RECENT_ROUNDS, 0) : i]):
            new = [node for node in nodes if places[node] not in known]
            if not new:
                break
            ran_again = {known[place] for place in places.values() if place in known}
            missing = [node for node in earlier if sites[node] not in ran_again]
            for old, node in lined_up(wiring, missing, new):
                known[places[node]] = sites[old]
        for node, place in places.items():
            sites[node] = known.setdefault(place, place)
    return sites


def places_of(wiring: Wiring, nodes: list[Node]) -> dict[Node, int]:
    """Each op's place in the code: its call path, and which of that path's ops it is."""
    counts = Counter[Hashable]()
    places = {}
    for node in nodes:
        loop = node.scope.loop
        row = loop and (loop.layer, loop.reverse)
        kind = (wiring.paths.of(node.call), row, node.op and node.op.name)
        counts[kind] += 1
        places[node] = wiring.number_of((kind, counts[kind]))
    return places


def lined_up(wiring: Wiring, first: list[Node], second: list[Node]) -> list[tuple[Node, Node]]:
    """The pairs of ops that do the same in the two lists, as `diff` pairs the lines of two files."""
    if not 0 < len(first) * len(second) <= _MOST_COMPARISONS:
        return []
    first_parts = [_part_played(wiring, node) for node in first]
    second_parts = [_part_played(wiring, node) for node in second]
    pairs: list[tuple[Node, Node]] = []
    for i, j, count in SequenceMatcher(None, first_parts, second_parts, autojunk=False).get_matching_blocks():
        pairs += zip(first[i : i + count], second[j : j + count], strict=True)
    return pairs


def _part_played(wiring: Wiring, node: Node) -> Hashable:
    assert node.op is not None
    kind = "activation" if node.op in _ACTIVATIONS else node.op.name
    weight = wiring.weight_of(node) if node.op in (ops.matmul, ops.take) else None
    width = node.shape and node.shape[-1]
    numbers = tuple(item for item in node.inputs if type(item) in (int, float) and node.op.elementwise)
    return kind, weight, width, numbers
