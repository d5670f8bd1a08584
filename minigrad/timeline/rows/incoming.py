"""Where each step reads its states: from an earlier step or, as the other steps show, from an initial state."""

from collections import Counter
from collections.abc import Iterator, Mapping
from typing import TypeAlias

from minigrad.engine import Node, ops
from minigrad.timeline.steps import Row, Step
from minigrad.timeline.wiring import Wiring, is_trainable, size

_Place: TypeAlias = tuple[int, int]  # a site, and the position of one of its operands


def find_incoming(wiring: Wiring, site: Mapping[Node, int], rows: list[Row]) -> None:
    """Fill in `incoming`, `reads` and `lag`, for rows that are the same recurrence on different sequences."""
    steps = [step for row in rows for step in row.steps]
    made = {node: (step, name) for step in steps for name, node in step.states.items()}
    for step in steps:
        _read_from_earlier_steps(wiring, step, made)

    lags = {name: lag for step in reversed(steps) for name, lag in step.lag.items()}
    direct = _usual_reads(site, steps)
    changed = _usual_reads_of_changed_states(wiring, site, steps)
    for step in steps:
        missing = lags.keys() - step.incoming.keys()
        if missing:
            _read_initial_states(wiring, site, step, missing, direct)
        detached = {name for name, node in step.incoming.items() if node in wiring.cuts}
        if missing or detached:
            _read_initial_states(wiring, site, step, missing | detached, changed)
            step.lag = {name: step.lag.get(name, lags[name]) for name in step.incoming}


def _operands(wiring: Wiring, step: Step) -> Iterator[tuple[Node, int, Node]]:
    """Each op that computes or concatenates, with each of its operands."""
    for user in step.nodes:
        if user.op is ops.concat or not wiring.only_moves(user):
            for position, operand in enumerate(user.inputs):
                if type(operand) is Node:
                    yield user, position, operand


def _read_from_earlier_steps(wiring: Wiring, step: Step, made: dict[Node, tuple[Step, str]]) -> None:
    inside = set(step.nodes)
    found = []
    for user, position, operand in _operands(wiring, step):
        sources = wiring.sources(operand)
        is_joined_here = len(sources) > 1 and operand in inside
        if is_joined_here or not all(source in made for source in sources):
            continue
        earlier = {made[source][0] for source in sources}
        if len(earlier) == 1 and step not in earlier:
            lag = abs(step.t - earlier.pop().t)
            is_spread = size(operand) > sum(map(size, sources))  # as attention repeats its query
            found += [(lag, is_spread, user, position, made[source][1]) for source in sources]

    # A step may look further back too. Its state is the latest value that it reads.
    for lag, _, user, position, name in sorted(found, key=lambda read: read[:2]):
        if step.lag.setdefault(name, lag) == lag:
            step.incoming.setdefault(name, user.inputs[position])
            step.reads.setdefault((user, position), name)


def _usual_reads(site: Mapping[Node, int], steps: list[Step]) -> dict[_Place, str]:
    """The places that read a state in most of the steps that receive it and run them."""
    reads = Counter((site[user], position, name) for step in steps for (user, position), name in step.reads.items())
    runs = Counter(site[node] for step in steps if step.reads for node in step.nodes)
    return {(at, position): name for (at, position, name), count in reads.items() if 2 * count > runs[at]}


def _usual_reads_of_changed_states(wiring: Wiring, site: Mapping[Node, int], steps: list[Step]) -> dict[_Place, str]:
    """The places that read what constants made of a state, such as `0.8 * h`. On a constant h₀ that leaves no node."""
    places = {}
    for step in [step for step in steps if step.reads][:8]:
        changed = {user.inputs[position]: name for (user, position), name in step.reads.items()}
        for node in step.nodes:
            parents = wiring.parents[node]
            names = [changed[parent] for parent in parents if parent in changed]
            others = [parent for parent in parents if parent not in changed]
            meets_only_constants = not any(other.op is not None or is_trainable(other) for other in others)
            if names and meets_only_constants and node.op is not ops.concat:  # a concat of constants is recorded
                changed.setdefault(node, names[0])
                continue
            for position, operand in enumerate(node.inputs):
                if type(operand) is Node and operand in changed and (node, position) not in step.reads:
                    places[site[node], position] = changed[operand]
    return places


def _read_initial_states(
    wiring: Wiring, site: Mapping[Node, int], step: Step, names: set[str], places: dict[_Place, str]
) -> None:
    inside = set(step.nodes)
    for user, position, operand in _operands(wiring, step):
        name = places.get((site[user], position))
        has_read_it = any(reader is operand for reader, _ in step.reads)  # as `cat([x, h])` has
        if name in names and not has_read_it and inside.isdisjoint(wiring.sources(operand)):
            step.incoming.setdefault(name, operand)
            step.reads.setdefault((user, position), name)


def remnants_of(wiring: Wiring, site: Mapping[Node, int], rows: list[Row]) -> set[Node]:
    """The inputs that stand for an initial state, but are what unrecorded ops made of it."""
    remnants = set()
    for row in rows:
        starts = {use: step for step in row.steps for use in step.reads if use[0].inputs[use[1]].op is None}
        later = [step for step in row.steps if step not in starts.values()]
        direct = {(site[user], position) for step in later for user, position in step.reads}
        for user, position in starts if later else ():
            operand = user.inputs[position]
            if (site[user], position) not in direct and wiring.cuts.get(operand) is None:
                remnants.add(operand)
    return remnants
