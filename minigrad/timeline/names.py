"""What each tensor is called: in a lookup such as `u.values("h")`, and in a picture."""

from collections import Counter
from collections.abc import Collection, Hashable, Mapping
from typing import TypeVar

from minigrad.engine import Node, ops, reachable
from minigrad.timeline.cells import Cell
from minigrad.timeline.labels import Labeller
from minigrad.timeline.owners import name_rows, weight_names
from minigrad.timeline.source import Source
from minigrad.timeline.steps import Row, Step, unused
from minigrad.timeline.variables import Variable, own_inputs, variables_of
from minigrad.timeline.wiring import Wiring, name_of, picks_one

T = TypeVar("T")

_VIEWS = (ops.reshape, ops.permute, ops.index, ops.stack)  # `h = h[0]` is still the same h


class Names:
    """Fills in each row's name and each step's `named`, whose keys are the titles of tables and plots."""

    def __init__(
        self,
        wiring: Wiring,
        rows: list[Row],
        cells: dict[Step, Cell],
        roles: Mapping[Node, str],
        in_sequence: set[Node],
    ) -> None:
        source = Source(wiring)
        self.call_tree = source.tree  # with the user's source as it was at this time
        self._default_row_names = name_rows(wiring, source, rows)
        initial = {node for row in rows for step in row.steps for node in step.incoming.values()}
        self.weights = weight_names(wiring, source, initial)
        self.weights_in_helpers = weight_names(wiring, source, initial, innermost=True)
        self._variables = {node: source.names(node)[0] for node in wiring.nodes if source.bindings[node]}
        for node, (info, *_) in wiring.made_of.items():
            if node.op is None:
                node.name = self.weights.get(info)

        self._rows = [_RowNames(wiring, source, row, cells) for row in rows]
        for names in self._rows:
            if len(names.row.steps) == 1:
                names.name_states_as_in(max(rows, key=lambda row: (row.module == names.row.module, len(row.steps))))
        self._labels = Labeller(wiring, source, rows, roles, in_sequence).labels
        for node in self._worth_a_box(wiring):
            node.name = node.name or self._labels.get(node)

    def _worth_a_box(self, wiring: Wiring) -> list[Node]:
        """A picture gives a box to each node that has a `name`. With steps, those are the gates and the inputs."""
        if not self._rows:
            return wiring.nodes
        nodes = [node for node in wiring.nodes if node.op is None and node in self._variables]
        states: set[Node] = set()
        for names in self._rows:
            for step in names.row.steps:
                nodes += [node for key, node in step.named.items() if key in names.listed and not node.role]
                states.update(step.states.values(), step.incoming.values())
        return [node for node in nodes if node not in states]

    def label(self, node: Node) -> str:
        """What pictures and the page call a node, without a subscript. It is empty if the node has no name."""
        return self._labels.get(node, "")

    def variable(self, node: Node) -> str:
        """The author's variable that held the node, in a step or outside. It is empty if there is none."""
        return self._variables.get(node, "")

    def listed(self) -> list[str]:
        """The states, gates and inputs. With several rows, each name starts with its row's."""
        if len(self._rows) == 1:
            return self._rows[0].keys_listed()
        return [names.full_name(key) for names in self._rows for key in names.keys_listed()]

    def find(self, word: str) -> dict[str, tuple[Row, str]]:
        """The tensors that a word may mean, by their full names: each with its row and its key in `step.named`.

        The author's own variable comes first, then a name that needs no source, such as "gru.h", and then any other.
        """
        variables = []
        defaults = []
        others = []
        for names in self._rows:
            if word in names.variables:
                variables.append((names, names.variables[word]))
            for default, key in names.defaults.items():
                defaults.append((f"{self._default_row_names[names.row]}.{default}", (names, key)))
            others += [(full_name, (names, key)) for full_name, key in names.by_full_name().items()]
        by_default = matching(word, defaults)
        if len(variables) == 1:
            found = variables
        elif len(by_default) == 1 and not variables:
            found = by_default
        else:
            found = variables or matching(word, others) or by_default
        return {names.full_name(key): (names.row, key) for names, key in found}


def matching(word: str, named: Collection[tuple[str, T]]) -> list[T]:
    """The items with exactly this name. If there are none, those whose dotted name ends in it."""
    exact = [item for full_name, item in named if full_name == word]
    return exact or [item for full_name, item in named if full_name.endswith(f".{word}")]


class _RowNames:
    """The words for one row's tensors. Each leads to a key of `step.named`.

    First come the defaults, which need no source. The author's variables then take their own names as keys. A cell's
    tensor that had such a name is from then on known by its full name, such as "cell.h".
    """

    def __init__(self, wiring: Wiring, source: Source, row: Row, cells: dict[Step, Cell]) -> None:
        self.row = row
        for step, inputs in own_inputs(wiring, row).items():
            step.named = _default_names(wiring, step, inputs)
        self.defaults = {key: key for step in row.steps for key in step.named}
        self.listed = set(self.defaults)
        self.variables: dict[str, str] = {}
        self.roles: dict[str, str] = {}  # the parts of a hand-written LSTM or GRU

        variables = [found for found in variables_of(wiring, source, row) if not self._is_chosen(found.name)]
        for variable in variables:
            if variable.name in self.defaults and not self._means_its_namesake(variable):
                self._give_way(variable.name)
        self._name_states(variables)
        for variable in variables:
            self._add(variable, cells)
        self._add_roles(cells)

    def name_states_as_in(self, other: Row) -> None:
        """A lone step carries nothing on, so it takes its states' names from a longer row of the same cell."""
        keys = {_written_at(node): key for key, node in other.as_run()[0].states.items()}
        states = self.row.steps[0].states
        if len(other.steps) == 1 or len(keys) != len(states):
            return
        for old, node in list(states.items()):
            new = keys.get(_written_at(node))
            if new and not node.name and not self._nodes(new):
                self._rename(old, new)
                self.variables = {word: new if key == old else key for word, key in self.variables.items()}
                self.roles = {word: new if key == old else key for word, key in self.roles.items()}

    def keys_listed(self) -> list[str]:
        keys = dict.fromkeys(key for step in self.row.steps for key in step.named)
        return [key for key in keys if key in self.listed]

    def full_name(self, key: str) -> str:
        if key.startswith(f"{self.row.name}."):
            return key
        full_name = f"{self.row.name}.{key}"
        is_a_cells = self.defaults.get(key, key) != key
        return f"{full_name}_2" if is_a_cells else full_name

    def by_full_name(self) -> dict[str, str]:
        words = self.roles | self.variables | self.defaults
        keys = {f"{self.row.name}.{word}": key for word, key in words.items()}
        return keys | {self.full_name(key): key for key in (*words.values(), *self.listed)}

    def _nodes(self, key: str) -> list[Node]:
        return [step.named[key] for step in self.row.steps if key in step.named]

    def _is_chosen(self, key: str) -> bool:
        """Whether the author gave this name with `.named`, which overrides the source."""
        return any(node.name and not node.scope.role for node in self._nodes(key))

    def _key_of(self, variable: Variable) -> str | None:
        """The key that the variable's tensor already has, in most steps."""
        counts: Counter[str] = Counter()
        for step, value in variable.values.items():
            counts.update(key for key, node in step.named.items() if node is value)
        return next((key for key, count in counts.items() if 2 * count > len(variable.values)), None)

    def _means_its_namesake(self, variable: Variable) -> bool:
        views = [_is_view_of(value, step.named.get(variable.name)) for step, value in variable.values.items()]
        return 2 * sum(views) > len(views)

    def _give_way(self, key: str) -> None:
        is_built_in = any(name_of(node) for node in self._nodes(key))
        if is_built_in:
            self._rename(key, f"{self.row.name}.{key}")
        else:  # a state that was called h for want of a name
            new = unused("state0", self.defaults)
            self._rename(key, new)
            self.defaults[new] = self.defaults.pop(key)

    def _name_states(self, variables: list[Variable]) -> None:
        """After the outermost variable that carries the state to the next step, or that holds nothing else."""
        keys = {key for step in self.row.steps for key in step.states}
        states = {key for key in keys if not self._is_chosen(key)}
        fitting = [variable for variable in variables if _may_name_a_state(variable)]
        fitting.sort(key=_rank_as_state)
        for variable in fitting:
            key = self._key_of(variable)
            has_a_better_name = variable.is_container and any(node.name for node in self._nodes(key or ""))
            if key in states and not has_a_better_name:
                states.remove(key)
                if not self._nodes(variable.name):
                    self._rename(key, variable.name)

    def _rename(self, old: str, new: str) -> None:
        self.row.rename(old, new)
        self.defaults = {word: new if key == old else key for word, key in self.defaults.items()}
        self.listed.remove(old)
        self.listed.add(new)

    def _add(self, variable: Variable, cells: dict[Step, Cell]) -> None:
        """Any variable can be looked up, but only gates and inputs are listed."""
        name = variable.name
        key = name if self._nodes(name) else self._key_of(variable)
        self.variables[name] = key or name
        if key:
            return
        for step, node in variable.values.items():
            step.named[name] = node
            is_part = step in cells and node in cells[step].parts.values()
            if is_part or node.op in (ops.sigmoid, ops.tanh, None) or picks_one(node):
                self.listed.add(name)

    def _add_roles(self, cells: dict[Step, Cell]) -> None:
        """A part of an LSTM or GRU answers to its role, and is called so if it has no other name."""
        taken = {*self.defaults, *self.variables}
        for step in self.row.steps:
            keys = {node: key for key, node in reversed(step.named.items())}
            parts = cells[step].parts if step in cells else {}
            for role, node in parts.items():
                key = keys.get(node) or unused(role, taken)
                step.named[key] = node
                self.roles.setdefault(role, key)
                self.listed.add(key)


def _default_names(wiring: Wiring, step: Step, inputs: list[Node]) -> dict[str, Node]:
    """The step's states, and the tensors that a built-in cell or `.named` gave a name."""
    named = dict(step.states)
    for node in step.nodes:
        name = name_of(node)
        if not name and picks_one(node):
            name = name_of(node.inputs[0])
        # With lengths, the cell's result and the masked state share a name, and the later one is meant.
        is_replaced = any(user.op is ops.where and user.name == name for user in wiring.users[node])
        if name and not is_replaced and node not in step.states.values():
            named[unused(name, named)] = node
    for node in inputs:
        if name_of(node):
            named.setdefault(name_of(node), node)
    return named


def _written_at(node: Node) -> Hashable:
    """The place in the author's code that made a node."""
    call = node.call
    return (call.caller.code, call.offset) if call and call.caller else node


def _may_name_a_state(variable: Variable) -> bool:
    return variable.is_carried or not (variable.is_reused or variable.is_only_given)


def _rank_as_state(variable: Variable) -> tuple[int, bool, bool, bool]:
    is_usual = variable.name.lower() in ("h", "c")
    return variable.depth, variable.is_container, not is_usual, not variable.is_carried


def _is_view_of(node: Node, other: Node | None) -> bool:
    return other in reachable([node], lambda view: view.parents if view.op in _VIEWS else ())
