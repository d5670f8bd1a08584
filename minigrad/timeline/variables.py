"""What each of the author's variables means in each step of a row: the last value that the step gave it."""

import re
from collections import Counter, defaultdict
from dataclasses import dataclass, field
from itertools import zip_longest

from minigrad.engine import Node, reachable
from minigrad.support.grouping import gathered
from minigrad.timeline.source import Binding, Source
from minigrad.timeline.steps import Row, Step
from minigrad.timeline.wiring import Wiring

_SAYS_EARLIER = re.compile("prev|tm1|(^|_)(old|last)")  # `h_prev` at step t is not the state of step t


@dataclass
class Variable:
    name: str
    depth: int  # of its function's call: 0 is the outermost
    is_container: bool  # whether its values are its items, as in `hs[t]`
    values: dict[Step, Node] = field(default_factory=dict)
    is_carried: bool = False  # whether the next step reads its value from it
    is_only_given: bool = True  # whether it is a helper's parameter that is never assigned to
    is_reused: bool = False  # whether it also holds a tensor that does not come from the row's old states


def own_inputs(wiring: Wiring, row: Row) -> dict[Step, list[Node]]:
    """What each step is given, and no other step of its row. Weights and states are left out."""
    given = {}
    for step in row.steps:
        known = {*step.nodes, *step.incoming.values()}
        parents = dict.fromkeys(parent for node in step.nodes for parent in wiring.parents[node])
        given[step] = [node for node in parents if node not in known]
    readers = Counter(node for nodes in given.values() for node in nodes)

    def is_own(node: Node) -> bool:
        is_weight = node in wiring.made_of and node.role != "input"
        return readers[node] == 1 and not is_weight

    return {step: list(filter(is_own, nodes)) for step, nodes in given.items()}


def variables_of(wiring: Wiring, source: Source, row: Row) -> list[Variable]:
    """Those that have a value in most steps. Of several functions' variables with one name, the outermost is meant."""
    inputs = own_inputs(wiring, row)
    found: dict[tuple[str, int], Variable] = {}
    steps = row.as_run()
    for step, following in zip_longest(steps, steps[1:]):
        inside = set(step.nodes)
        readers = inside.union(following.nodes if following else ())
        tensors = step.nodes + [node for node in inputs[step] if node.op is None]
        bindings = [
            binding for node in tensors for binding in source.bindings[node] if _counts(binding, inside, readers)
        ]
        held = _other_tensors_read(wiring, source, step)
        for key, group in gathered((_key(binding), binding) for binding in bindings).items():
            value = _last_value(group, inside)
            if value is None:
                continue
            first = group[0]
            variable = found.setdefault(key, Variable(first.name, first.depth, first.item is not None))
            variable.values[step] = value
            variable.is_carried |= any(_is_read_later(binding, inside) for binding in group)
            variable.is_only_given &= all(map(_reads_a_parameter, group))
            variable.is_reused |= bool(held[key] - {value})

    outermost: dict[str, Variable] = {}
    for variable in sorted(found.values(), key=lambda variable: variable.depth):
        if 2 * len(variable.values) > len(steps):
            outermost.setdefault(variable.name, variable)
    return list(outermost.values())


def _key(binding: Binding) -> tuple[str, int]:
    """A variable is a name in one function. All notebook cells share their variables."""
    return binding.name, id(binding.call.code) if binding.call.caller else 0


def _counts(binding: Binding, inside: set[Node], readers: set[Node]) -> bool:
    if _is_read_later(binding, inside):
        return binding.reader in readers and not _SAYS_EARLIER.search(binding.name)
    return True


def _reads_a_parameter(binding: Binding) -> bool:
    code = binding.call.code
    return binding.reader is not None and binding.name in code.co_varnames[: code.co_argcount]


def _is_read_later(binding: Binding, inside: set[Node]) -> bool:
    return binding.reader is not None and binding.reader not in inside


def _other_tensors_read(wiring: Wiring, source: Source, step: Step) -> defaultdict[tuple[str, int], set[Node]]:
    """What the step read from each variable, apart from the old states and what it made of them."""
    inside = set(step.nodes)
    old_states = [user.inputs[position] for user, position in step.reads]
    from_states = reachable(old_states, lambda node: inside.intersection(wiring.users[node]))
    held = defaultdict(set)
    for node in step.nodes:
        for binding in source.reads[node]:
            if binding.node not in from_states:
                held[_key(binding)].add(binding.node)
    return held


def _last_value(bindings: list[Binding], inside: set[Node]) -> Node | None:
    """None if the variable has several values, as in two calls of one helper, or in `hs[i]` and `hs[j]`."""
    own_calls = {binding.call for binding in bindings if not _is_read_later(binding, inside)}
    if own_calls:  # the next step's call of a helper has variables of its own
        bindings = [binding for binding in bindings if binding.call in own_calls]
    items = [binding for binding in bindings if binding.item]
    if items:
        values = {binding.node for binding in [item for item in items if not item.is_shifted] or items}
    else:
        by_call = gathered((binding.call, binding.node) for binding in bindings)
        values = {max(nodes, key=lambda node: node.serial) for nodes in by_call.values()}
    return values.pop() if len(values) == 1 else None
