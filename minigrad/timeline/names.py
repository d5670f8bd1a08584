"""What rows and their tensors are called."""

import re
import weakref
from collections import Counter
from collections.abc import Container, Iterable, Set
from itertools import zip_longest
from typing import TypeVar

from minigrad import nn
from minigrad.engine import Node, Scope, TensorInfo, ops, reachable
from minigrad.timeline.cells import Cell
from minigrad.timeline.source import Source
from minigrad.timeline.steps import Row, Step, unused
from minigrad.timeline.wiring import Wiring, gathered, name_of, picks_one

T = TypeVar("T")

_VIEWS = (ops.reshape, ops.permute, ops.index, ops.stack)  # `h = h[0]` is still the same h
_SAYS_EARLIER = re.compile("prev|old|last|tm1")  # `h_prev` at step t is not the state of step t


class Names:
    """Fills in each row's name, each step's `named`, and the names of the replay's nodes.

    First come the names that need no source: those from `.named`, and the defaults. The author's variables then
    replace the defaults, which stay as aliases. Where a variable has the default name of another tensor, the bare
    name means the variable, and the name with its row's means the other.
    """

    def __init__(self, wiring: Wiring, rows: list[Row], cells: dict[Step, Cell]) -> None:
        self._wiring: Wiring = weakref.proxy(wiring)  # it holds these names
        self._source, self._cells = Source(wiring), cells
        self.weights: dict[TensorInfo, str] = {}
        self.defaults: dict[str, tuple[Row, str]] = {}  # by its full name without source: a key of `step.named`
        self.aliases: dict[tuple[Row, str], str] = {}  # further words for such a key, such as a gate's role
        self.listed: set[tuple[Row, str]] = set()  # the keys that are not mere temporaries
        self.own: dict[tuple[Row, str], str] = {}  # the key of each variable whose name is another tensor's key
        self._chosen = {node for node in wiring.nodes if node.name and not node.scope.role}  # by `.named`
        for row in rows:
            scope = _scopes_of(row)[0]
            row.module, row.kind = scope.module, scope.kind
        _name_rows(rows)
        initial = {node for row in rows for step in row.steps for node in step.incoming.values()}
        self._name_weights(wiring, initial)
        for row in rows:
            readers = Counter(x for step in row.steps for x in {x for node in step.nodes for x in wiring.parents[node]})
            for step in row.steps:
                _collect_names(wiring, step, readers)
            self._name_variables(row, readers)
            self._name_gates(row)
            self._keep_own_variables(row)
        self._rename_rows(rows)
        self.full = {f"{row.name}.{key}": (row, key) for row in rows for step in row.steps for key in step.named}
        self.known = {f"{row.name}.{alias}": (row, key) for (row, alias), key in self.aliases.items()} | self.full
        # Of what belongs to no step, a picture with steps names only the inputs that several ops read.
        shared = {x for x in wiring.nodes if x.op is None and len(wiring.users[x]) > 1 and x not in initial}
        claims = [(x, name) for x, name in self._claims(wiring.nodes) if not x.name and (x in shared or not rows)]
        taken = {node.name for node in wiring.nodes} | {key for _, key in self.known.values()}
        for name, node in _owners(claims, (), taken).items():
            node.name = node.name or name
        steps = [step for row in rows for step in row.steps]
        self._states = {node: name for step in steps for name, node in (step.incoming | step.states).items()}
        self._states |= {node: name for step in steps for name, node in step.states.items()}
        self._variable = dict(reversed(self._claims(wiring.nodes)))

    def label(self, node: Node) -> str:
        """What pictures and the page call a node, without a subscript. It is empty if the node has no name."""
        name = self._states.get(node) or name_of(node)
        return name.removesuffix("_t") or name

    def variable(self, node: Node) -> str:
        """The author's variable that held the node, in a step or outside. It is empty if there is none."""
        return self._variable.get(node, "")

    def _claims(self, nodes: Iterable[Node]) -> list[tuple[Node, str]]:
        """What these ops' results were assigned to, and then what their operands were called."""
        assigned = [(node, self._source.assigned[node]) for node in nodes if node in self._source.assigned]
        return assigned + [claim for node in nodes for claim in self._source.read.get(node, ())]

    def _name_weights(self, wiring: Wiring, initial: set[Node]) -> None:
        leaves = {node: infos[0] for node, infos in wiring.made_of.items() if node.op is None}
        unnamed = {node: info for node, info in leaves.items() if node not in initial and not info.name}
        claims = [(unnamed[node], name) for node, name in self._claims(wiring.nodes) if node in unnamed]
        for node, info in leaves.items():
            modules = [self._source.called[user] for user in wiring.users[node] if user in self._source.called]
            if info.name:
                claims.append((info, f"{modules[0]}.{info.name}" if modules and info.is_parameter else info.name))
        first = dict(reversed(claims)) | {info: name for name, info in reversed(_owners(claims, (), set()).items())}
        counts, numbers = Counter(name for _, name in set(claims)), Counter[str]()
        for node, info in leaves.items():
            if (name := first.get(info)) and info not in self.weights:
                numbers[name] += 1
                self.weights[info] = name if counts[name] == 1 else f"{name} ({numbers[name]})"
            node.name = self.weights.get(info)

    def _rename_rows(self, rows: list[Row]) -> None:
        """After the variable that held its layer, and never after a Linear or the like that a plain loop calls."""
        taken = {row.name.partition(".")[0] for row in rows}
        for row in rows:
            if (variable := self._variable_of(row)) and variable not in taken:
                row.name, row.module = "", variable
            elif row.kind in nn.__all__ and not row.is_declared and not re.match("RNN|LSTM|GRU", row.kind):
                scope = next((scope for scope in _scopes_of(row) if scope.kind not in nn.__all__), Scope())
                row.name, row.module, row.kind = "", scope.module, scope.kind
        _name_rows(rows)

    def _variable_of(self, row: Row) -> str | None:
        """The variable that held the row's layer or cell, which shows where its weights were joined."""
        nodes = [node for node in row.steps[0].nodes if node.scope.role == "cell" or node.scope.loop]
        near = [x for node in nodes for x in self._wiring.parents[node] if x in self._wiring.made_of] + nodes
        return next(filter(None, (self._source.called.get(x) for x in near if x.scope.kind == row.kind)), None)

    def _variables(self, step: Step, readers: Counter[Node]) -> dict[str, Node]:
        """Each variable that means one tensor of this step. Of several, a state or gate assigned to it is meant."""
        assigned, inside, claims = self._source.assigned, set(step.nodes), []
        states = {node: step.states.get(key) for key, node in step.incoming.items()}
        for node, name in self._claims(step.nodes):
            if state := states.get(node):
                if name != assigned.get(node) and not _SAYS_EARLIER.search(name):
                    claims.append((state, name))
            elif node in inside or (readers[node] == 1 and node.op is None and node not in states):
                claims.append((node, name))
        gates = [node for node in step.nodes if node.op in (ops.sigmoid, ops.tanh)]
        favoured = [{(node, assigned.get(node)) for node in nodes} for nodes in (step.states.values(), gates)]
        return _owners(claims, favoured, set(self.weights.values()))

    def _name_variables(self, row: Row, readers: Counter[Node]) -> None:
        defaults = {name: name for step in row.steps for name in step.named}
        variables = {step: self._variables(step, readers) for step in row.steps}
        keys = {node: key for step in row.steps for key, node in step.named.items()}
        counts = Counter((name, keys.get(node)) for found in variables.values() for name, node in found.items())
        usual = [pair for pair, count in counts.items() if 2 * count > len(row.steps)]
        unnamed = {key for step in row.steps for key, node in step.states.items() if not node.name}
        for name, key in sorted(usual, key=lambda pair: pair[0].lower() not in ("h", "c")):
            if name in defaults and name != key:
                continue
            if key in unnamed:
                unnamed.remove(key)
                defaults[key] = name
            elif key:
                self.aliases[row, name] = defaults[key]
            else:
                self._add(name, {step: found[name] for step, found in variables.items() if name in found})
        for step in row.steps:
            step.states = {defaults.get(key, key): node for key, node in step.states.items()}
            step.incoming = {defaults.get(key, key): node for key, node in step.incoming.items()}
            step.named = {defaults.get(key, key): node for key, node in step.named.items()}
        self.defaults |= {f"{row.name}.{default}": (row, name) for default, name in defaults.items()}
        self.listed |= {(row, name) for name in defaults.values()}

    def _keep_own_variables(self, row: Row) -> None:
        """Give a second key to each variable that ends its step as another tensor than the one of its name."""
        aliases = {alias: key for (owner, alias), key in self.aliases.items() if owner is row}
        defaults = {full.rpartition(".")[2]: key for full, (owner, key) in self.defaults.items() if owner is row}
        keys = defaults | aliases | {key: key for step in row.steps for key in step.named}
        differing: dict[str, dict[Step, Node]] = {}
        for step, following in zip_longest(row.as_run(), row.as_run()[1:]):
            claims = self._claims(step.nodes + (following.nodes if following else []))
            last_assigned = {self._source.assigned.get(node): node for node in step.nodes}
            for name, node in last_assigned.items():
                other = step.named.get(keys.get(name or "", ""))
                if name is None or other is None or other in self._chosen or _is_view_of(node, other):
                    continue
                was_the_old_state = step.incoming.get(keys[name]) in (node, *node.parents)
                is_assigned_later = other.serial > node.serial and ((other, name) in claims or was_the_old_state)
                if not is_assigned_later:
                    differing.setdefault(name, {})[step] = node
        for name, nodes in differing.items():
            if 2 * len(nodes) > len(row.steps):
                self.own[row, name] = key = f"{name} (yours)"
                for step, node in nodes.items():
                    step.named[key] = node

    def _add(self, name: str, nodes: dict[Step, Node]) -> None:
        """Any variable can be looked up, but only gates and inputs are labelled."""
        for step, node in nodes.items():
            step.named[name] = node
            is_part = step in self._cells and node in self._cells[step].parts.values()
            if not node.name and (is_part or node.op in (ops.sigmoid, ops.tanh, None) or picks_one(node)):
                node.name = name
                self.listed.add((step.row, name))

    def _name_gates(self, row: Row) -> None:
        """A part of an LSTM or GRU answers to its role, and is called so if it has no other name."""
        taken = {name: node for step in row.steps for name, node in step.named.items()}
        for step in row.steps:
            keys = {node: key for key, node in reversed(step.named.items())}
            for role, node in self._cells[step].parts.items() if step in self._cells else ():
                key = keys.get(node) or unused(role, taken)
                step.named[key] = node
                self.aliases.setdefault((row, role), key)
                self.listed.add((row, key))


def _is_view_of(node: Node, other: Node) -> bool:
    return other in reachable([node], lambda x: x.parents if x.op in _VIEWS else ())


def _owners(claims: list[tuple[T, str]], favoured: Iterable[Container[object]], taken: Set[object]) -> dict[str, T]:
    """The names that mean one thing: because nothing else claims them, or nothing else that is as favoured."""
    owners = {}
    for name, things in gathered((name, thing) for thing, name in dict.fromkeys(claims)).items():
        best = next(filter(None, ([x for x in things if (x, name) in group] for group in favoured)), things)
        if len(best) == 1 and name not in taken:
            owners[name] = best[0]
    return owners


def _name_rows(rows: list[Row]) -> None:
    """Give a name to each row that has none."""
    layered = {(row.module, row.kind) for row in rows if row.layer or (row.reverse and row.is_declared)}
    for row in rows:
        name = row.module or row.kind.lower() or "loop"
        if (row.module, row.kind) in layered:
            name += f".l{row.layer}_reverse" if row.reverse else f".l{row.layer}"
        row.name = row.name or unused(name, {other.name for other in rows})


def _scopes_of(row: Row) -> list[Scope]:
    """The layer that ran a row or, in a plain loop, the modules that read or make its state, outermost first."""
    step = row.as_run()[-1]
    touching = [node for node in step.nodes if any(parent in step.incoming.values() for parent in node.parents)]
    scopes = [node.scope for node in (*touching, *step.states.values())] or [step.nodes[0].scope]
    scanned = [node.scope for node in step.nodes if node.scope.loop is not None]
    return scanned or sorted(scopes, key=lambda scope: (scope.role != "cell", len(scope.module)))


def _collect_names(wiring: Wiring, step: Step, readers: Counter[Node]) -> None:
    step.named = named = dict(step.states)
    states, known = set(named.values()), {*step.nodes, *step.incoming.values()}
    for node in step.nodes:
        name = name_of(node) or (name_of(node.inputs[0]) if picks_one(node) else None)
        # With lengths, the cell's result and the masked state share a name, and the later one is meant.
        is_replaced = name and any(user.op is ops.where and user.name == name for user in wiring.users[node])
        if name and node not in states and not is_replaced:
            named[unused(name, named)] = node
    for node in (x for user in step.nodes if not picks_one(user) for x in user.parents if x not in known):
        is_weight = node in wiring.made_of and node.role != "input"
        if (name := name_of(node)) and readers[node] == 1 and not is_weight:
            named.setdefault(name, node)
