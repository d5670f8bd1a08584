"""Which op of one step plays the part of an op in another."""

from collections.abc import Iterable

from minigrad.engine import Node, ops
from minigrad.timeline.wiring import Wiring, line_of, picks_one, site


def twins(wiring: Wiring, model: list[Node], among: set[Node], known: Iterable[tuple[Node, Node]]) -> dict[Node, Node]:
    """Spread outwards from the `known` pairs, along matching edges. Call sites only break ties."""
    found = dict(known)
    free = among - set(found.values())

    def pair(node: Node, candidates: list[Node]) -> None:
        fitting = [x for x in candidates if x in free]
        if fitting and node not in found:
            found[node] = min(fitting, key=lambda x: (line_of(x) != line_of(node), x.op is not node.op, x.serial))
            free.remove(found[node])

    inside, count, start = set(model), -1, min((node.serial for node in found.values()), default=0)
    while count < len(found):
        count = len(found)
        for node in model:
            if given := [found[x] for x in node.parents if x in found]:
                readers = [x for x in wiring.users[given[0]] if set(given) <= set(x.parents)]
                pair(node, [x for x in readers if _is_alike(wiring, node, x)])
        for node in reversed(model):
            for theirs, ours in zip(node.inputs, found[node].inputs if node in found else (), strict=False):
                if type(theirs) is Node and theirs in inside and type(ours) is Node:
                    # What a weight multiplies is the same thing, whichever ops made it.
                    is_read = node.op is ops.matmul and ours.shape == theirs.shape and ours.serial > start
                    pair(theirs, [ours] if is_read or _is_alike(wiring, theirs, ours) else [])
    return found


def same_weights(wiring: Wiring, model: list[Node], others: list[Node]) -> list[tuple[Node, Node]]:
    """Pairs of the first products with each weight, in one step and in another."""
    theirs = {wiring.weight_of(node): node for node in reversed(model) if node.op is ops.matmul}
    ours = {wiring.weight_of(node): node for node in reversed(others) if node.op is ops.matmul}
    return [(theirs[weight], ours[weight]) for weight in theirs.keys() & ours.keys() if weight is not None]


def _is_alike(wiring: Wiring, a: Node, b: Node) -> bool:
    if a.op is None or b.op is None or (a.shape != b.shape and site(a) != site(b)):
        return False
    if len(a.inputs) == len(b.inputs) == 1 and a.op.elementwise and b.op.elementwise:
        return True  # a branch may choose another activation
    if a.op is ops.index is b.op and a.inputs[0].scope.step == b.inputs[0].scope.step is None:
        return a.inputs[1] == b.inputs[1] or site(a) == site(b) or picks_one(a)
    return a.op.name == b.op.name and (a.op is not ops.matmul or wiring.weight_of(a) == wiring.weight_of(b))
