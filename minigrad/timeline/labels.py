"""The name that pictures show for each node. No two tensors of a step, and no two inputs of a column, share one."""

import math
from collections import Counter, defaultdict
from collections.abc import Container, Hashable, Iterable, Mapping

import numpy as np

from minigrad.engine import Node
from minigrad.timeline.positions import piece_of
from minigrad.timeline.source import Source
from minigrad.timeline.steps import Row, Step, place_of
from minigrad.timeline.wiring import Wiring, picks_one, size

_SAY_LITTLE = {"x", "xs", "xb", "x_t", "xt", "input", "inp", "packed"}  # no more than the default, x
_PRIMES = ("", "′", "″")


class Labeller:
    """Fills `labels`, once each step has its `named`."""

    def __init__(
        self, wiring: Wiring, source: Source, rows: list[Row], roles: Mapping[Node, str], in_sequence: set[Node]
    ) -> None:
        self.wiring = wiring
        self.source = source
        self.roles = roles
        self.in_sequence = in_sequence
        self.place = place_of(rows)
        inputs = [node for node in wiring.nodes if node.op is None]
        self.readers: defaultdict[Hashable, list[Node]] = defaultdict(list)  # of each input, by its identity
        for node in inputs:
            self.readers[wiring.identity[node]] += wiring.users[node]
        self.labels: dict[Node, str] = {}
        self.chosen = {node.name for node in wiring.ops if node.name and not node.role}  # by `.named`
        self.in_step: defaultdict[Step, set[str]] = defaultdict(set)
        self.in_column: defaultdict[Hashable, dict[str, Node]] = defaultdict(dict)  # each label's input
        self.sequences: defaultdict[int, dict[Hashable, str]] = defaultdict(dict)  # by sample: x, x′ and so on

        # The earlier a kind of tensor comes here, the better its claim to a name.
        for label_one_kind in (self.label_states, self.label_initial_states, self.label_inputs, self.label_ops):
            for row in rows:
                label_one_kind(row)
        self.label_the_rest()

    def label_states(self, row: Row) -> None:
        for step in row.steps:
            for key, node in step.states.items():
                self._give(step, node, _state_label(step, key))

    def label_initial_states(self, row: Row) -> None:
        for step in row.steps:
            read = [(key, user.inputs[position]) for (user, position), key in step.reads.items()]
            for key, node in [*step.incoming.items(), *read]:
                if node not in self.place:
                    self.labels.setdefault(node, _state_label(step, key))

    def label_inputs(self, row: Row) -> None:
        inputs = self._inputs(row)
        names = {node: self._names(node) for nodes in inputs.values() for node in nodes}
        steps_with = Counter(name for nodes in inputs.values() for name in {x for node in nodes for x in names[node]})
        for step, nodes in inputs.items():
            usual = {}  # `x1`, `x2` of steps that are written out are not the names of a sequence
            for node in nodes:
                usual[node] = [name for name in names[node] if node.name or 2 * steps_with[name] > len(inputs)]
            for position, node in enumerate(nodes):
                if node not in self.labels:
                    self._label_input(step, node, self._or_default(usual[node], node, (row, position), row.sample))
                if node.role == "input" and picks_one(node) and node in self.labels:
                    self.labels.setdefault(node.inputs[0], self.labels[node])  # the layer's whole input

    def label_ops(self, row: Row) -> None:
        """A cell's gate whose name the author uses for something else, "cell.z" or "z_2" in lookups, is z′."""
        for step in row.steps:
            ops = {key: node for key, node in step.named.items() if self.place.get(node) is step}
            namesakes = {key: key.removeprefix(f"{row.name}.").removesuffix("_2") for key in ops}
            seconds = [key for key in ops if namesakes[key] != key and namesakes[key] in step.named]
            for key in [key for key in ops if key not in seconds] + seconds:
                node = ops[key]
                taken = self.in_step[step]
                if node.role and not node.name:  # a cell's "x" is no name for a computed tensor
                    label = _untaken(map(_without_t, self._names(node)), taken)
                elif key in seconds and key not in self.source.names(node):
                    label = _primed(namesakes[key], taken)
                else:
                    label = _untaken([_without_t(key), key], taken)
                if label and node not in self.labels:
                    self._give(step, node, label)

    def label_the_rest(self) -> None:
        """Of the nodes in no step that one variable held, an input has its name, or else the last."""
        rest = [node for node in self.wiring.nodes if node not in self.labels and node not in self.place]
        for node in rest:
            if node.name:
                self.labels[node] = node.name
        owners = {self.labels[node]: self.wiring.identity[node] for node in rest if node.name}
        inputs = [node for node in rest if node.op is None and not node.name]
        computed = [node for node in reversed(rest) if node.op is not None and not node.name]
        for node in inputs + computed:
            identity = self.wiring.identity[node]
            names = self._names(node) if node.op is None else self.source.names(node)
            for name in self._or_default(names, node, node):
                if owners.setdefault(name, identity) == identity:
                    self.labels[node] = name
                    break

    def _give(self, step: Step, node: Node, label: str) -> None:
        self.labels[node] = label
        self.in_step[step].add(label)

    def _inputs(self, row: Row) -> dict[Step, list[Node]]:
        """The inputs that each step is the first to read, with `x[t]` before `x[t - 1]`."""
        wiring = self.wiring
        inputs = {}
        seen: set[Node] = set()
        for step in row.as_run():
            read = [parent for node in step.nodes for parent in wiring.parents[node] if parent.op is None]
            pieces = [node for node in step.nodes if picks_one(node) and node.inputs[0].op is None]
            seen.update(node.inputs[0] for node in pieces if node.role == "input")  # a layer's input is its pieces
            new = [node for node in dict.fromkeys(read + pieces) if node not in seen]
            seen.update(new)
            nodes = [node for node in new if self._is_data(node, row)]
            nodes.sort(key=lambda node: all(binding.is_shifted for binding in self.source.bindings[node]))
            if nodes:
                inputs[step] = nodes
        return inputs

    def _is_data(self, node: Node, row: Row) -> bool:
        """Not a weight, an initial state, or a constant or whole sequence that all steps share."""
        if node.op is not None:
            info = node.inputs[0].info
            return not (info and info.is_parameter) or node.role == "input"
        if self.roles.get(node) == "initial":
            return False
        users = self.wiring.users[node]
        is_whole = size(node) == math.prod(piece_of(node).base.shape)
        if is_whole:  # each step may make its own `x.permute(0, 2, 1)`
            users = self.readers[self.wiring.identity[node]]
        if len(users) >= len(row.steps) > 1 and len(set(map(self.place.get, users))) >= len(row.steps):
            return False
        return node not in self.wiring.made_of or node.role == "input"

    def _names(self, node: Node) -> list[str]:
        """An input's names, the best first. The caller's comes before the parameter's, unless it says little."""
        if node.name:
            return [node.name]
        names = self.source.names(node)
        if picks_one(node):
            names = names + self._names(node.inputs[0])
        return sorted(names, key=lambda name: name in _SAY_LITTLE)

    def _or_default(self, names: list[str], node: Node, series: Hashable, sample: int = 0) -> list[str]:
        """An unnamed sequence is x, and further ones x′ and x″. A row's steps read one `series` in the same place."""
        whole = node.inputs[0] if picks_one(node) else node
        if self.roles.get(node) == "noise":
            return names or ["noise"]
        is_sequence = whole in self.in_sequence or "input" in (whole.role, node.role)
        if not is_sequence or whole.op is not None or whole.name or not _SAY_LITTLE.issuperset(names):
            return names
        base = _base_of(node)
        known = self.sequences[sample]
        label = known.get(base) or known.get(series) or _primed("x", {*known.values(), *self.chosen})
        known[series] = label
        known[base] = label
        return [label]

    def _label_input(self, step: Step, node: Node, names: list[str]) -> None:
        if not names:
            return
        column = self.in_column[step.row.sample, step.column]
        same = [label for label, owner in column.items() if self._is_same(owner, node)]
        if same:
            self._give(step, node, same[0])
            return
        taken = self.in_step[step].union(column)
        free = _untaken(map(_without_t, names), taken)
        label = free or _primed(_without_t(names[0]).rstrip("′″‴"), taken)
        column[label] = node
        self._give(step, node, label)

    def _is_same(self, first: Node, second: Node) -> bool:
        """Whether two inputs are one piece of one tensor, even if one of them was cut from its flipped copy."""
        if self.wiring.identity[first] == self.wiring.identity[second]:
            return True
        values = self.wiring.values
        return _base_of(first) is _base_of(second) and np.array_equal(values[first], values[second])


def _base_of(node: Node) -> Hashable:
    """The tensor that an input was cut from."""
    return piece_of(node.inputs[0] if picks_one(node) else node).base


def _state_label(step: Step, key: str) -> str:
    name = key.removeprefix(f"{step.row.name}.")
    if name != key and name in step.states:
        return key if key[0].isalpha() else _primed(name, set(step.states))  # a Sequential's items have numbers
    return name if _without_t(name) in step.states else _without_t(name)


def _without_t(name: str) -> str:
    """The picture adds the step as a subscript, so `h_t` shows as h₁."""
    return name.removesuffix("_t") or name


def _untaken(names: Iterable[str], taken: Container[str]) -> str | None:
    return next((name for name in names if name not in taken), None)


def _primed(name: str, taken: set[str]) -> str:
    """The first of x, x′, x″, x‴, x‴′ and so on that is free."""
    count = 0
    while name + "‴" * (count // 3) + _PRIMES[count % 3] in taken:
        count += 1
    return name + "‴" * (count // 3) + _PRIMES[count % 3]
