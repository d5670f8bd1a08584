"""Recognise the textbook's cells by their data flow, however they were spelled.

A new state is multiplied out, so that `z*h + (1-z)*g` and `g + z*(h-g)` are one polynomial. Its factors are the gates.
"""

import itertools
import weakref
from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from minigrad.engine import Node, Op, history, ops, reachable
from minigrad.timeline.source import Source
from minigrad.timeline.steps import Row, Step
from minigrad.timeline.wiring import Wiring, in_order, size

_Polynomial: TypeAlias = dict[tuple[Node, ...], float]  # each product's factors, oldest first, and its coefficient

_PARTS = {"RNN": set("h"), "LSTM": set("figoch"), "GRU": set("rzgh")}
_VIEWS = (ops.reshape, ops.permute, ops.index, ops.cast, ops.expand)
_LINEAR = (*_VIEWS, ops.add, ops.subtract, ops.concat, ops.stack)
_ACTIVATIONS = (ops.sigmoid, ops.tanh, ops.relu)
_MOST_LONE_NODES = 150  # a larger graph is not a figure of one cell
_DEEPEST = 4  # levels of arithmetic between the gates and a state


class Cell(NamedTuple):
    """A step that is one of the textbook's cells. A first or last step lacks the parts that did not run."""

    kind: str  # "RNN", "LSTM" or "GRU"
    parts: dict[str, Node]  # f, i, g, o, c and h of an LSTM; r, z, g and h of a GRU; h of an RNN


class _Term(NamedTuple):
    """One term of the sum that a gate's activation is applied to."""

    node: Node
    is_weighted: bool  # whether a weight multiplies it


class _Match(NamedTuple):
    """What one step's own equations say."""

    cell: Cell | None
    is_recurrent: bool  # whether the gates were seen to read h


def recognised(wiring: Wiring, rows: list[Row]) -> dict[Step, Cell]:
    """The cell that each step is. A step that is any other, however similar, is left out."""
    cells = {}
    for row in rows:
        matches = list(_matches(wiring, row))
        for index, step in enumerate(row.steps):
            cell, is_recurrent = matches[index]
            if cell is None:
                continue
            is_plain = is_recurrent and not _is_first(step) and cell.parts.keys() == _PARTS[cell.kind]
            if is_plain or _show_together(cell.kind, matches[max(index - 1, 0) : index + 2]):
                cells[step] = cell
    return cells


def _show_together(kind: str, neighbours: list[_Match]) -> bool:
    """A first step may not show how its gates read a constant state, and a last step lacks o if nothing used h.

    So the neighbouring steps must be the same cell, and show what is missing.
    """
    seen_parts: set[str] = set()
    for cell, _ in neighbours:
        if cell is None or cell.kind != kind:
            return False
        seen_parts.update(cell.parts)
    return seen_parts == _PARTS[kind] and any(match.is_recurrent for match in neighbours)


def _matches(wiring: Wiring, row: Row) -> Iterator[_Match]:
    """For each step. Steps with one structure have the same equations, so only the first of them is read."""
    known: dict[Hashable, tuple[_Equations, dict[Node, int]]] = {}
    for step in row.steps:
        numbers: dict[Node, int] = {}
        structure = _structure(wiring, step, numbers)
        if structure not in known:
            known[structure] = _Equations(wiring, step, _is_first(step)), numbers
        equations, their_numbers = known[structure]
        cell = equations.cell
        if cell is not None:
            nodes = list(numbers)
            cell = Cell(cell.kind, {part: nodes[their_numbers[node]] for part, node in cell.parts.items()})
        yield _Match(cell, equations.is_recurrent)


def _structure(wiring: Wiring, step: Step, numbers: dict[Node, int]) -> Hashable:
    """All that `_Equations` reads of a step. Its nodes and their parents are numbered in `numbers`, as they are met."""

    def spell(item: Any) -> Hashable:
        if type(item) is Node:
            return numbers.setdefault(item, len(numbers))
        return repr(item) if isinstance(item, int | float | np.generic | np.ndarray) and not np.ndim(item) else None

    links = tuple((spell(node), *map(spell, node.inputs)) for node in step.nodes)
    states = tuple((name, spell(node)) for name, node in step.states.items())
    incoming = tuple((name, spell(node)) for name, node in step.incoming.items())
    kinds = tuple((node.op, node.shape, node.dtype, node in wiring.made_of, _is_ones(node)) for node in numbers)
    return _is_first(step), links, states, incoming, kinds


def _is_ones(node: Node) -> bool:
    """Whether it is an input that is 1 everywhere. The first element settles most cases."""
    if node.op is not None:
        return False
    value: Any = node.value
    return bool((value.flat[:1] == 1).all() and (value == 1).all())


def _is_first(step: Step) -> bool:
    return step is step.row.steps[-1 if step.row.reverse else 0]


def lone_cell(wiring: Wiring) -> Row | None:
    """In a graph with no loop: one hand-written step of an LSTM or a GRU, as a row of one step."""
    if len(wiring.nodes) > _MOST_LONE_NODES:
        return None
    row = Row(is_declared=False)
    matches = []
    for states, incoming in _possible_states(wiring):
        step = Step(weakref.ref(row), 0, _ops_behind(wiring, states, incoming), states=states, incoming=incoming)
        cell = _Equations(wiring, step, is_first=False).cell
        if cell and cell.kind != "RNN" and cell.parts.keys() == _PARTS[cell.kind]:
            matches.append(step)
    if len(matches) > 1:  # an LSTM treats x and h alike, so if they have one shape, only their names tell
        source = Source(wiring)
        matches = [step for step in matches if _is_called_h(source, step.incoming["h"])]
    if len(matches) != 1:
        return None
    row.steps = matches
    return row


def _possible_states(wiring: Wiring) -> Iterator[tuple[dict[str, Node], dict[str, Node]]]:
    """New states, each with old ones. A GRU's h and an LSTM's c are sums of products, and an LSTM's h is a product."""
    for total in wiring.nodes:
        if total.op is not ops.add or not any(parent.op is ops.multiply for parent in total.parents):
            continue
        olds = [node for node in history([total]) if node.op is None and size(node) == size(total)]
        olds = [node for node in olds if not (node.info and node.info.is_parameter)]
        for old_h in olds:
            yield {"h": total}, {"h": old_h}
        squashed = [user for user in wiring.users[total] if user.op is ops.tanh]
        outputs = [user for node in squashed for user in wiring.users[node] if user.op is ops.multiply]
        for h, old_h, old_c in itertools.product(outputs, olds, olds):
            yield {"h": h, "c": total}, {"h": old_h, "c": old_c}


def _ops_behind(wiring: Wiring, states: dict[str, Node], incoming: dict[str, Node]) -> list[Node]:
    """The ops that lead to the states, but not those that only join or transpose weights."""
    recurrent = reachable(incoming.values(), wiring.users.__getitem__)
    nodes = []
    for node in history(states.values()):
        prepares_a_weight = node in wiring.made_of and node.op in (*_VIEWS, ops.concat) and node not in recurrent
        if node.op is not None and not prepares_a_weight:
            nodes.append(node)
    return nodes


def _is_called_h(source: Source, node: Node) -> bool:
    names = [node.name or "", *source.names(node)]
    return any(name.lower().removeprefix("prev_").startswith("h") for name in names)


class _Equations:
    """Compares one step with each cell's equations. The result is `cell`."""

    def __init__(self, wiring: Wiring, step: Step, is_first: bool) -> None:
        self.wiring = wiring
        self.step = step
        self.old = {node for node in step.incoming.values() if node.dtype.kind == "f"}
        self.inside = set(step.nodes) - self.old
        self.is_first = is_first
        self.is_recurrent = False  # whether the gates were seen to read h
        self.states = {self._bare(node): name for name, node in step.states.items() if node.dtype.kind == "f"}
        self.cell = self._only_cell()

    def _only_cell(self) -> Cell | None:
        cells = []
        for state in self.states:
            cell = self._lstm(state) or self._gru(state) or self._rnn(state)
            if cell:
                cells.append(cell)
        if len(cells) != 1:
            return None
        parts = cells[0].parts
        for part, node in parts.items():
            if node in self.states:
                parts[part] = self.step.states[self.states[node]]  # with `lengths`, the state after its mask
        return cells[0]

    def _rnn(self, h: Node) -> Cell | None:
        if len(self.states) == 1 and h.op in _ACTIVATIONS and self._read_h([h], self.old):
            return Cell("RNN", {"h": h})
        return None

    def _lstm(self, c: Node) -> Cell | None:
        """c′ = f ⊙ c + i ⊙ g and h′ = o ⊙ tanh(c′)."""
        parts = self._lstm_memory(c)
        if "g" not in parts:
            return None
        old_c = {parts.pop("old c")} if "f" in parts else set()
        parts |= self._lstm_output(c)
        gates = [parts[part] for part in "figo" if part in parts]
        repeats_a_gate = len(set(gates)) < len(gates)
        has_other_state = "h" not in parts and len(self.states) > 1
        if repeats_a_gate or has_other_state:
            return None

        old_h = self.old - old_c
        if not old_h:  # h and c start as one tensor, as in h = c = zeros
            old_h = old_c
            old_c = set()
        is_lstm = self._read_h(gates, old_h, barred={c, *old_c})
        return Cell("LSTM", parts) if is_lstm else None

    def _lstm_memory(self, c: Node) -> dict[str, Node]:
        """The parts of c′ = f ⊙ c + i ⊙ g. Empty if c′ has any other term."""
        parts = {"c": c}
        for factors, coefficient in self._expanded(c).items():
            gated = self._gated(factors)
            if coefficient != 1 or gated is None:
                return {}
            gate, value = gated
            if "g" not in parts and self._is(value, ops.tanh):
                parts |= {"i": gate, "g": value}
            elif "f" not in parts and self._is_old(value, c):
                parts |= {"f": gate, "old c": value}
            else:
                return {}
        return parts

    def _lstm_output(self, c: Node) -> dict[str, Node]:
        """The parts of h′ = o ⊙ tanh(c′). Empty if no state is that."""
        parts = {}
        for h in self.states:
            gated = self._gated(self._factors(h))
            if gated:
                gate, value = gated
                if value.op is ops.tanh and self._bare(value.inputs[0]) is c:
                    parts = {"o": gate, "h": h}
        return parts

    def _gru(self, h: Node) -> Cell | None:
        """h′ = z ⊙ h + (1 − z) ⊙ g, or the same with h and g exchanged. The candidate g reads h through r."""
        polynomial = self._expanded(h)
        factors = set(itertools.chain.from_iterable(polynomial))
        sigmoids = [node for node in factors if self._is(node, ops.sigmoid)]
        tanhs = [node for node in factors if self._is(node, ops.tanh)]
        olds = [node for node in factors if self._is_old(node, h)]
        if not len(sigmoids) == len(tanhs) == len(olds) == 1:
            return None
        z = sigmoids[0]
        g = tanhs[0]
        old = olds[0]
        if polynomial not in (_blend(z, old, g), _blend(z, g, old)):
            return None
        r = self._reset_gate(z, g, old)
        return Cell("GRU", {"r": r, "z": z, "g": g, "h": h}) if r else None

    def _reset_gate(self, z: Node, g: Node, old: Node) -> Node | None:
        """The gate r, if g reads the old state only as W (r ⊙ h) or as r ⊙ (W h)."""
        terms = self._terms(g)
        if any(term.node is old for term in terms):
            return None
        for product, is_weighted in terms:
            gated = self._gated(self._factors(product))
            if gated is None or gated[0] is z:
                continue
            r, value = gated
            resets_before_weight = value is old and is_weighted
            resets_after_weight = _Term(old, is_weighted=True) in self._terms(value)
            is_reset = resets_before_weight or resets_after_weight or self.is_first
            if is_reset and self._read_h([g], {old}, but=product) and self._read_h([r, z], {old}):
                return r
        return None

    def _read_h(self, gates: list[Node], h: set[Node], barred: Iterable[Node] = (), but: Node | None = None) -> bool:
        """Whether each gate is an activation of a weighted sum of h and of inputs.

        No term may depend on `barred`, as a peephole does. The term `but` is not checked, and counts as reading h.
        """
        from_states = self._after(self.old | h)
        peepholes = self._after(barred)
        all_read_h = True
        for gate in gates:
            terms = {node for node, _ in self._terms(gate)} - {but}
            unweighted = {node for node, is_weighted in self._terms(gate) if not is_weighted} - {but}
            if terms & peepholes or unweighted & from_states:
                return False
            all_read_h &= bool(terms & h)
        self.is_recurrent |= all_read_h
        return all_read_h or self.is_first or but is not None

    def _terms(self, gate: Node) -> set[_Term]:
        """The terms of the sum under a gate's activation."""
        whole = self._whole(gate)
        is_activation = whole in self.inside and whole.op in _ACTIVATIONS
        total = whole.inputs[0] if is_activation else gate
        visited = reachable([_Term(total, is_weighted=False)], self._operands)
        return {term for term in visited if not self._operands(term)}

    def _operands(self, term: _Term) -> list[_Term]:
        """The operands of a linear op in this step. Any other node has none."""
        node = term.node
        parents = self.wiring.parents[node]
        applies_weight = node.op is ops.matmul
        if node.op is ops.multiply:  # by a scalar weight
            applies_weight = any(parent in self.wiring.made_of and size(parent) == 1 for parent in parents)
        is_linear = applies_weight or node.op in _LINEAR
        if node not in self.inside or not is_linear:
            return []
        return [_Term(parent, term.is_weighted or applies_weight) for parent in parents]

    def _after(self, nodes: Iterable[Node]) -> set[Node]:
        """These nodes, and all that the step computes from them."""
        return reachable(nodes, lambda node: self.inside.intersection(self.wiring.users.get(node, ())))

    def _expanded(self, item: Any, depth: int = _DEEPEST) -> _Polynomial:
        """A node or a constant, with its sums and products multiplied out."""
        if type(item) is not Node:
            return {(): np.nan if np.ndim(item) else float(item)}
        node = self._bare(item)
        if node not in self.old and _is_ones(node):
            return {(): 1}
        is_arithmetic = node in self.inside and node.op in (ops.add, ops.subtract, ops.multiply)
        if not is_arithmetic or depth == 0:
            return {(node,): 1}
        left = self._expanded(node.inputs[0], depth - 1)
        right = self._expanded(node.inputs[1], depth - 1)
        return _combined(node.op, left, right)

    def _factors(self, node: Node) -> tuple[Node, ...]:
        if node in self.inside and node.op is ops.multiply:
            return tuple(map(self._bare, node.parents))
        return ()

    def _gated(self, factors: tuple[Node, ...]) -> tuple[Node, Node] | None:
        """For the product of a sigmoid gate and one other value: the gate and that value."""
        if len(factors) != 2:
            return None
        first, second = factors
        if self._is(first, ops.sigmoid):
            return first, second
        if self._is(second, ops.sigmoid):
            return second, first
        return None

    def _is(self, node: Node, activation: Op) -> bool:
        whole = self._whole(node)
        return whole in self.inside and whole.op is activation

    def _is_old(self, node: Node, state: Node) -> bool:
        """Whether the node is the state's previous value. In a first step, any node from outside may be."""
        if self.is_first and node not in self.inside:
            return True
        return node is self.step.incoming.get(self.states[state])

    def _whole(self, node: Node) -> Node:
        """The tensor that a node is a view of. One sigmoid may compute several gates, which are then sliced out."""
        while node in self.inside and node.op in _VIEWS:
            node = node.inputs[0]
        return node

    def _bare(self, node: Node) -> Node:
        """The node before any change of shape, and before the mask that keeps the state of an ended sequence."""
        while node in self.inside:
            is_reshape = node.op in _VIEWS and size(node) == size(node.inputs[0])
            is_masked = node.op is ops.where and len(node.parents) == 3 and node.inputs[2] in self.old
            if is_reshape:
                node = node.inputs[0]
            elif is_masked:
                node = node.inputs[1]
            else:
                break
        return node


def _combined(op: Op | None, left: _Polynomial, right: _Polynomial) -> _Polynomial:
    """The product, sum or difference of two polynomials."""
    result: defaultdict[tuple[Node, ...], float] = defaultdict(float)
    if op is ops.multiply:
        for a, b in itertools.product(left, right):
            result[_product(*a, *b)] += left[a] * right[b]
    else:
        sign = 1 if op is ops.add else -1
        result.update(left)
        for factors, coefficient in right.items():
            result[factors] += sign * coefficient
    return {factors: coefficient for factors, coefficient in result.items() if coefficient}


def _blend(z: Node, a: Node, b: Node) -> _Polynomial:
    """z ⊙ a + (1 − z) ⊙ b, multiplied out."""
    return {_product(z, a): 1, (b,): 1, _product(z, b): -1}


def _product(*factors: Node) -> tuple[Node, ...]:
    return tuple(in_order(factors))
