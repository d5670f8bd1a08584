"""One step's ops as equations.

A textbook writes them for one sequence, with vectors. Each op is written so, and its value is computed from what was
written. If that is not the engine's value, as for a mean over the batch, the line is written for the whole tensors.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Hashable
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from minigrad.engine import Node, Op, ops
from minigrad.timeline.masks import unmasked
from minigrad.timeline.steps import Step
from minigrad.timeline.wiring import size
from minigrad.unroll.factors import by_sequence
from minigrad.unroll.maths.naming import Symbols, Vocabulary, block_name, textbook_name, updated_inputs
from minigrad.unroll.maths.notation import Concat, Expression, Index, Sum, Symbol
from minigrad.unroll.maths.terms import Term, part_of, transposed

_MOST_OPS = 24  # in one line
_SPARE_LETTERS = "uvsqp"
_RESHAPING = (ops.reshape, ops.expand, ops.cast, ops.permute, ops.stack)
_ALONG_AXES = (ops.sum_, ops.amax, ops.logsumexp, ops.log_softmax, ops.concat, ops.stack)
_REDUCTIONS: dict[Op, Callable[[Any], Any]] = {ops.sum_: np.sum, ops.amax: np.max}


class Equation(NamedTuple):
    symbol: Symbol
    term: Term
    is_whole: bool  # whether its symbols are whole tensors, and not one sequence's vectors


@dataclass(frozen=True)
class Batch:
    count: int
    index: int
    is_last_axis: bool

    @staticmethod
    def of(vocabulary: Vocabulary, step: Step, index: int) -> Batch:
        state = min(step.states.values(), key=size, default=step.nodes[-1])
        sequences = by_sequence(vocabulary.timeline, step, state)
        is_last_axis = min(sequences.shape) > 1 and sequences[1, 0] == 1
        if len(state.shape) == 2 and sequences.shape[1] == 1:
            is_last_axis = state.shape[0] == 1
        return Batch(len(sequences), index % len(sequences), is_last_axis)

    def picked(self, value: Any) -> Any:
        """One sequence's part of a value, without axes of size 1."""
        axes = [axis for axis, length in enumerate(np.shape(value)) if length == self.count]
        if axes and self.count > 1:
            value = np.take(value, self.index, axes[-1 if self.is_last_axis else 0])
        return np.squeeze(value)


class Translation:
    """`equations` has a line for each state, gate, variable and result of the step, in the order in which they ran."""

    def __init__(self, vocabulary: Vocabulary, step: Step, batch: int, is_numbered: bool) -> None:
        self.timeline = vocabulary.timeline
        self.vocabulary = vocabulary
        self.step = step
        self.batch = Batch.of(vocabulary, step, batch)
        self.symbols = Symbols(vocabulary, step, is_numbered)
        self.equations: list[Equation] = []
        self.definitions: dict[Symbol, Expression] = {}  # of weights that the code does not call so
        self.from_outside: list[Symbol] = []  # inputs that other ops computed
        self.remnants: list[Symbol] = []  # such as 0.8 * h₀: an op on constants leaves no node
        self._inside = set(step.nodes)
        self._lines: dict[Node, Symbol] = {}
        self._terms: dict[tuple[Node, bool], Term | None] = {}
        self._reads = {user.inputs[position]: key for (user, position), key in step.reads.items()}
        self._reads |= {node: key for key, node in step.incoming.items()}
        if len(step.row.steps) == 1 and not any(node.scope.role == "cell" or node.scope.loop for node in step.nodes):
            # Which inputs of a lone step are states is a guess, so the author's names decide.
            nameless = {node: key for node, key in self._reads.items() if not self.timeline.names.variable(node)}
            self._reads = nameless | updated_inputs(self.timeline, step.nodes)

        # With lengths, the lines are those of a sequence that still runs.
        self._masked = {unmasked(state): state for state in step.states.values()}
        for node in step.nodes:
            if unmasked(node) is not node and unmasked(node) in self._lines:
                self._lines[node] = self._lines[unmasked(node)]
            elif not self._is_given(node) and self._needs_a_line(node):
                self._add_line(node)

    def earlier_state(self, key: str) -> Symbol:
        lag = self.step.lag.get(key, 1)
        t = self.step.t + lag if self.step.row.reverse else self.step.t - lag
        state = self.step.states.get(key)
        label = self.timeline.names.label(state) if state else key
        return Symbol(label or key, self.symbols.time(t), self.vocabulary.layer(label, self.step.row))

    def _state_term(self, symbol: Symbol, node: Node, whole: bool) -> Term:
        """A state is known by its numbers, because a step may read it through several copies and views."""
        numbers = np.asarray(self.timeline.values[node]).tobytes()
        return Term("symbol", self._value(node, whole), shown=self.symbols.claim(symbol, numbers))

    # Which ops get a line

    def _label(self, node: Node) -> str:
        names = self.timeline.names
        label = names.label(self._masked.get(node, node))
        if len(self.step.row.steps) > 1:
            return label
        is_guessed_state = node in self.step.incoming.values()
        return names.variable(node) if is_guessed_state or not label else label

    def _is_given(self, node: Node) -> bool:
        """Whether the step only reads it: an earlier state, or its own piece of a sequence."""
        if node not in self._inside or node in self._reads:
            return True
        if node.op is not ops.index or node in self._masked:
            return False
        whole = node.inputs[0]
        is_from_outside = whole not in self._reads and (whole not in self._inside or self._is_given(whole))
        is_of_weight = self.timeline.roles.get(whole) == "weight" and self.vocabulary.is_shared(node, self.step.row)
        return is_from_outside and not is_of_weight

    def _is_result(self, node: Node) -> bool:
        """Whether it leaves the step, as it is or reshaped."""
        for user in self.timeline.users[node]:
            is_nameless_view = user.op in _RESHAPING and not self._label(user) and user not in self._masked
            if user not in self._inside or (is_nameless_view and self._is_result(user)):
                return True
        return node in self.timeline.roots

    def _needs_a_line(self, node: Node) -> bool:
        if node in self._masked:
            return True
        is_weight = self.timeline.roles.get(node) == "weight" and self.vocabulary.is_shared(node, self.step.row)
        if is_weight or node.shape is None or (node.op in _RESHAPING and not self._label(node)):
            return False
        if self._is_result(node):
            return True
        term = self._term(node, whole=False)
        users = self.timeline.users[node]
        is_cut_into_gates = all(user.op is ops.index and size(user) < size(node) for user in users)
        if is_cut_into_gates and term is not None and self._can_be_cut(term):
            return False
        if self._label(node):
            return True
        inner = list((term or self._whole(node)).walk())
        is_computed = any(one.operands and one.kind not in ("concat", "index", "transpose") for one in inner)
        return (self._uses(node) > 1 and is_computed) or sum(bool(one.operands) for one in inner) > _MOST_OPS

    def _uses(self, node: Node) -> int:
        users = self.timeline.users[node]
        return sum(self._uses(user) if user.op in _RESHAPING and not self._label(user) else 1 for user in users)

    def _can_be_cut(self, term: Term) -> bool:
        def any_block(weight: Term, key: tuple[slice, ...]) -> Term:
            return weight

        return not term.is_scalar and part_of(term, slice(0, 1), any_block) is not None

    def _add_line(self, node: Node) -> None:
        term = self._term(node, whole=False)
        written = term or self._whole(node)
        label = self._label(node)
        symbol = Symbol(label, self.symbols.time(self.step.t), self.vocabulary.layer(label, self.step.row))
        if label:
            symbol = self.symbols.claim(symbol, node)
        elif self._is_result(node):
            is_loss = size(node) == 1 and not self._inside.intersection(self._later_than_views(node))
            symbol = self.symbols.invent("Lℓ" if is_loss and node.op is not ops.matmul else "yo", symbol, node)
        else:
            symbol = self.symbols.invent(_SPARE_LETTERS, symbol, node)
        self._lines[node] = symbol
        self.equations.append(Equation(symbol, written, term is None))

    def _later_than_views(self, node: Node) -> list[Node]:
        return [user for user in self.timeline.users[node] if user.op not in _RESHAPING]

    # What the step is given

    def _value(self, node: Node, whole: bool) -> Any:
        value = self.timeline.values[node]
        if whole:
            return value
        is_weight = self.timeline.roles.get(node) == "weight" and node not in self._reads
        has_no_batch = is_weight or self.timeline.roles.get(node) == "constant"
        if has_no_batch and (node not in self._inside or self.vocabulary.is_shared(node, self.step.row)):
            return np.squeeze(value)
        return self.batch.picked(value)

    def _given(self, node: Node, whole: bool) -> Term | None:
        timeline, row = self.timeline, self.step.row
        value = self._value(node, whole)
        if node in self._reads:
            return self._state(node, self._reads[node], whole)
        detached = timeline.cuts.get(node)
        if detached in self._inside and detached.shape == node.shape:
            return self._term(detached, whole)
        if timeline.roles.get(node) == "weight" and (node.op is None or not self._is_in_a_step(node)):
            return self._weight(node, whole)
        states = self._from_other_steps(node, whole)
        if states is not None:
            return states

        label = self._label(node) or ("x" if node.role == "input" else "")
        is_shared = self.vocabulary.is_shared(node, row)
        is_plain_number = node.op is None and timeline.roles.get(node) == "constant" and size(node) == 1
        if is_plain_number and not label:
            return Term("constant", value)
        first_reader = self.vocabulary.first_reader(node, self.step)
        is_computed = any(source.op is not None for source in timeline.sources(node))
        layer = self.vocabulary.numbers[row] if is_computed else ""
        symbol = Symbol(label, None if is_shared else self.symbols.time(first_reader.t), layer)
        if label:
            symbol = self.symbols.claim(symbol, timeline.identity[node])
        else:
            letters = {"target": "yd", "mask": "m", "noise": "ε", "constant": "kAB"}.get(timeline.roles.get(node, ""))
            symbol = self.symbols.invent(letters or "xe", symbol, timeline.identity[node])
        if is_computed and symbol not in self.from_outside:
            self.from_outside.append(symbol)
        is_fixed_weight = is_shared and timeline.roles.get(node) == "constant"
        return Term("weight" if is_fixed_weight else "symbol", value, shown=symbol)

    def _is_in_a_step(self, node: Node) -> bool:
        return node in self.timeline.place

    def _state(self, node: Node, key: str, whole: bool) -> Term:
        if node in self.timeline.remnants:
            return self._remnant(node, whole)
        symbol = self.earlier_state(key)
        sources = self.timeline.sources(node)
        is_part_of_a_state = sources[0] in self.timeline.place and size(node) < size(sources[0])
        if len(sources) > 1 or is_part_of_a_state:
            other = replace(symbol, name=f"{symbol.name}′")
            return self._from_other_steps(node, whole) or self._state_term(other, node, whole)
        return self._state_term(symbol, node, whole)

    def _from_other_steps(self, node: Node, whole: bool) -> Term | None:
        """The input of an upper layer is the state of the layer below, or the states of its two directions."""
        parts = []
        for source in self.timeline.sources(node):
            step, label = self.timeline.place.get(source), self.timeline.names.label(source)
            if step is None or step is self.step or step.row not in self.vocabulary.numbers or not label:
                return None
            is_context = step.row is not self.step.row and self.vocabulary.is_shared(node, self.step.row)
            time = step.t + 1 if is_context else self.symbols.time(step.t)
            parts.append(self._state_term(Symbol(label, time, self.vocabulary.layer(label, step.row)), source, whole))
        term = parts[0] if len(parts) == 1 else _joined(parts)
        return term if term is not None and _agree(term.value, self._value(node, whole)) else None

    def _weight(self, node: Node, whole: bool) -> Term | None:
        value = self._value(node, whole)
        label = self._label(node)
        if node.op is None:
            name = (node.info and self.timeline.name_of(node.info)) or label
            owner = self.timeline.identity[node]
            if not name:
                symbol = self.symbols.invent("WUV" if len(node.shape) > 1 else "bw", Symbol(""), owner)
                return Term("weight", value, shown=symbol)
            symbol = self._defined(textbook_name(name, len(node.shape) > 1), owner, Symbol(name))
            return Term("weight", value, shown=symbol)
        # A built-in cell joins its parameters, and names the transpose that it multiplies by.
        is_transposed = node.op is ops.permute and node.inputs[1] == (1, 0)
        joined = node.inputs[0] if is_transposed else node
        if node.name and node.scope.kind and _is_joined_from_parameters(joined):
            source = self._as_in_the_code(joined)
            symbol = self._defined(node.name, self.timeline.identity[node], source)
            weight = Term("weight", value.T if is_transposed else value, shown=symbol)
            return transposed(weight) if is_transposed else weight
        if label and node.op is not ops.permute:
            symbol = self.symbols.claim(Symbol(label), self.timeline.identity[node])
            if symbol not in self.from_outside:
                self.from_outside.append(symbol)
            return Term("weight", value, shown=symbol)
        return self._operation(node, whole)

    def _as_in_the_code(self, node: Node) -> Expression:
        if node.op is None:
            return Symbol((node.info and self.timeline.name_of(node.info)) or self._label(node) or "weight")
        parts = tuple(map(self._as_in_the_code, node.parents))
        if node.op is ops.index:
            return Index(parts[0], _key_as_text(node.inputs[1]))
        return Concat(parts, ",") if node.op is ops.concat else Sum(parts)

    def _defined(self, name: str, owner: Hashable, meaning: Expression) -> Symbol:
        if meaning == Symbol(name):
            return self.symbols.claim(Symbol(name), owner)
        if name in self.timeline.names.weights.values():
            name += "′"
        symbol = self.symbols.claim(Symbol(name, layer=self.vocabulary.numbers[self.step.row]), owner)
        self.definitions[symbol] = meaning
        return symbol

    # Ops

    def _whole(self, node: Node) -> Term:
        term = self._term(node, whole=True)
        assert term is not None
        return term

    def _term(self, node: Node, whole: bool) -> Term | None:
        """None if it cannot be written for one sequence."""
        if node in self._lines:
            return Term("symbol", self._value(node, whole), shown=self._lines[node])
        if (node, whole) not in self._terms:
            translate = self._given if self._is_given(node) else self._operation
            self._terms[node, whole] = translate(node, whole)
        return self._terms[node, whole]

    def _initial(self, user: Node, position: int, whole: bool) -> Term | None:
        """Where later steps read h from two steps back, the first step reads h₋₁. One tensor may be both h₀ and c₀."""
        node, row = user.inputs[position], self.step.row
        if user not in self._inside or node in self._inside:
            return None
        place = (row, self.timeline.site[user], position)
        label, offset = self.vocabulary.looks_back.get(place, ("", 0))
        t = self.step.t + offset
        if not row.steps[0].t <= t <= row.steps[-1].t:
            symbol = Symbol(label, self.symbols.time(t), self.vocabulary.layer(label, row))
            return self._state_term(symbol, node, whole)
        key = self.step.reads.get((user, position))
        if key is None or node not in self._reads:
            return None
        is_constant = node.op is None and self.timeline.cuts.get(node) is None
        if is_constant and place in self.vocabulary.reads_own_step:
            return self._remnant(node, whole)
        return self._state(node, key, whole)

    def _remnant(self, node: Node, whole: bool) -> Term:
        symbol = self.symbols.invent(_SPARE_LETTERS, Symbol("", self.symbols.time(self.step.t)), node)
        self.remnants.append(symbol)
        return Term("symbol", self._value(node, whole), shown=symbol)

    def _operand(self, user: Node, position: int, whole: bool) -> Term | None:
        item = user.inputs[position]
        if type(item) is Node:
            return self._initial(user, position, whole) or self._term(item, whole)
        if isinstance(item, np.ndarray) and item.size > 1:
            symbol = self.symbols.invent("kj", Symbol("", self.symbols.time(self.step.t)), id(item))
            return Term("symbol", item if whole else self.batch.picked(item), shown=symbol)
        is_numeric = isinstance(item, int | float | np.generic | np.ndarray)
        if is_numeric or (isinstance(item, tuple) and item and all(type(entry) is int for entry in item)):
            return Term("constant", item if whole else np.squeeze(item))
        return Term("symbol", 0, shown=Symbol(str(item)))

    def _operation(self, node: Node, whole: bool) -> Term | None:
        assert node.op is not None
        if node.shape is not None:
            value = self._value(node, whole)
            try:
                with np.errstate(all="ignore"):
                    term = self._as_in_a_textbook(node, whole)
            except (ValueError, IndexError, TypeError):  # the shapes of one sequence do not fit
                term = None
            if term is not None and _agree(term.value, value):
                return replace(term, value=value)
        if not whole:
            return None
        if node.op is ops.pick:  # an output of an autograd.Function
            call, position = self._whole(node.inputs[0]), node.inputs[1]
            value = self.timeline.values[node]
            return replace(call, value=value) if len(call.value) == 1 else Term("index", value, (call,), str(position))
        operands = tuple(filter(None, (self._operand(node, position, whole) for position in range(len(node.inputs)))))
        name = f"{node.op.name}_along" if node.op in _ALONG_AXES else node.op.name
        return Term(name, self.timeline.values[node], operands)

    def _as_in_a_textbook(self, node: Node, whole: bool) -> Term | None:
        op = node.op
        assert op is not None
        positions = _positions_of_tensors(node)
        operands = tuple(filter(None, (self._operand(node, position, whole) for position in positions)))
        if not positions or len(operands) < len(positions):
            return None
        first = operands[0]
        values = [operand.value for operand in operands]

        if op is ops.permute and np.ndim(first.value) <= 2:
            is_matrix = first.kind in ("weight", "transpose") or np.ndim(first.value) == 2
            return transposed(first) if is_matrix and node.inputs[1] != tuple(sorted(node.inputs[1])) else first
        if op in _RESHAPING and len(operands) == 1:
            return first
        if op is ops.index:
            return self._slice(node, first, whole)
        if op is ops.concat and len(node.shape) == 2 and all(operand.kind == "weight" for operand in operands):
            blocks = Concat(tuple(operand.shown for operand in operands), ";,"[node.inputs[0]])
            return Term("weight", self._value(node, whole), shown=blocks)
        if op is ops.concat:
            return _joined(list(operands))
        is_matrix_of_vectors = np.ndim(self._value(node, whole)) == 2 and list(map(np.ndim, values)) == [1, 1]
        if op in (ops.matmul, ops.multiply) and is_matrix_of_vectors:
            return Term("outer", np.outer(*values), operands)
        if op is ops.matmul:
            return _product(*operands)
        if op is ops.take and whole and len(node.inputs) > 3:  # one entry of each row
            return Term("pick", values[0][np.arange(len(values[0])), values[1]], operands)
        if op is ops.take:
            return Term("lookup", values[0][values[1]], operands)
        if op in _REDUCTIONS:
            return first if first.is_scalar else Term(op.name, _REDUCTIONS[op](first.value), operands)
        if op is ops.log_softmax:
            logs = op.forward(first.value, (np.ndim(first.value) - 1,))
            return Term("log", logs, (Term("softmax", np.exp(logs), operands),))
        if not op.elementwise:
            return None
        value = op.forward(*values)
        if op is ops.negate and [inner.kind for inner in first.walk()][:3] == ["pick", "log", "softmax"]:
            logs, targets = first.operands
            return Term("cross_entropy", value, (logs.operands[0].operands[0], targets))
        if op is ops.add and first.kind == "constant" and not np.any(first.value):  # a total starts at 0
            return operands[1]
        if op is ops.exp and first.kind == "log":
            return first.operands[0]
        if op is ops.divide and operands[1].kind == "constant":
            if first.kind == "sum" and len(first.operands) == 1 and np.size(first.operands[0].value) == values[1]:
                return Term("mean", value, first.operands)
            if values[1] == 1:
                return first
        return Term(op.name, value, operands, is_elementwise=True)

    def _slice(self, node: Node, of: Term, whole: bool) -> Term | None:
        source, key = node.inputs
        if whole or of.kind == "weight":
            text = _key_as_text(key)
            if of.kind == "weight" and np.shape(of.value) != source.shape:
                return None
            return Term("index", self._value(node, whole), (of,), text)
        if size(node) == size(source):
            return of
        # Where the entries were in one sequence's vector.
        positions = np.arange(size(source)).reshape(source.shape)
        before = self.batch.picked(positions)
        if before.ndim != 1:
            return None
        taken = np.flatnonzero(np.isin(before, positions[key]))
        part = slice(int(taken[0]), int(taken[-1]) + 1)
        is_chosen_by_the_step = len(self.vocabulary.keys[self.timeline.site[node]]) > 1 and len(taken) == 1
        if is_chosen_by_the_step:  # as the target's probability is
            symbol = self.symbols.invent("kj", Symbol("", self.symbols.time(self.step.t)), part.start)
            return Term("lookup", of.value[part.start], (of, Term("symbol", part.start, shown=symbol)))
        gate = self._gate_of(node)

        def block(weight: Term, key: tuple[slice, ...]) -> Term:
            value = np.squeeze(weight.value[key])
            meaning = Index(weight.shown, _key_as_text(key))
            if not gate or not isinstance(weight.shown, Symbol):
                return Term("weight", value, shown=meaning)
            return Term("weight", value, shown=self._defined(block_name(weight.shown.name, gate), meaning, meaning))

        is_cut = of.kind == "concat" or self._can_be_cut(of)
        term = part_of(of, part, block) if is_cut else None
        return term or Term("index", np.squeeze(of.value[part]), (of,), f"{part.start}:{part.stop}")

    def _gate_of(self, node: Node) -> str:
        """The name of the first named tensor that is made from this one."""
        while not self._label(node) and self._inside.intersection(self.timeline.users[node]):
            node = self.timeline.users[node][0]
        return self._label(node)


def _is_joined_from_parameters(node: Node) -> bool:
    is_side_by_side = node.op is ops.concat and node.inputs[0] == len(node.shape) - 1
    is_sum = node.op is ops.add and len(node.parents) == 2
    is_joined = is_side_by_side or is_sum or node.op is ops.index
    return node.op is None or (is_joined and all(map(_is_joined_from_parameters, node.parents)))


def _positions_of_tensors(node: Node) -> list[int]:
    """An op's operands, without its axes and shapes."""
    assert node.op is not None
    positions = list(range(len(node.inputs)))
    if node.op is ops.take:
        return [0, positions[-1]]
    if node.op in (ops.concat, ops.stack):
        return positions[1:]
    if node.op is ops.matmul or (node.op.elementwise and node.op not in (ops.cast, ops.truncate)):
        return positions
    return [position for position in positions if type(node.inputs[position]) is Node]


def _product(left: Term, right: Term) -> Term:
    if not left.is_scalar and not right.is_scalar:
        return Term("matmul", left.value @ right.value, (left, right))
    is_linear = right.kind == "transpose" or (right.kind == "weight" and right.is_scalar and left.is_scalar)
    if is_linear and np.ndim(right.value) < 2:
        left, right = transposed(right), left
    return Term("multiply", left.value * right.value, (left, right), is_elementwise=True)


def _joined(parts: list[Term]) -> Term | None:
    if any(np.ndim(part.value) > 1 for part in parts):
        return None
    return Term("concat", np.hstack([part.value for part in parts]), tuple(parts))


def _agree(written: Any, true: Any) -> bool:
    if np.shape(written) != np.shape(true) and not np.size(written) == np.size(true) == 1:
        return False
    if np.array_equal(written, true):
        return True
    true = np.asarray(true)
    tolerance = math.sqrt(np.finfo(true.dtype).eps) if true.dtype.kind == "f" else 0.0
    scale = float(np.abs(true[np.isfinite(true)], dtype=float).max(initial=0))
    return bool(np.allclose(written, true, rtol=0, atol=tolerance * scale, equal_nan=True))


def _key_as_text(key: tuple[Any, ...]) -> str:
    def one(item: Any) -> str:
        if not isinstance(item, slice):
            return "..." if item is Ellipsis else str(item)
        if item == slice(None):
            return ":"
        start = item.start or (0 if item.step is None else "")
        stride = "" if item.step in (None, 1) else f":{item.step}"
        return f"{start}:{'' if item.stop is None else item.stop}{stride}"

    return ", ".join(map(one, key)).removesuffix(", ...")
