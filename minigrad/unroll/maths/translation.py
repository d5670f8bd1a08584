"""One step's ops as equations.

A textbook writes them for one sequence, with vectors. Each op is written so, and its value is computed from what was
written. If that is not the engine's value, as for a mean over the batch, the line is written for the whole tensors.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from minigrad.engine import Node, Op, ops
from minigrad.timeline.masks import unmasked
from minigrad.timeline.steps import Step
from minigrad.timeline.wiring import size
from minigrad.unroll.maths.givens import SPARE_LETTERS, Givens
from minigrad.unroll.maths.naming import Vocabulary, block_name
from minigrad.unroll.maths.notation import Concat, Index, Symbol
from minigrad.unroll.maths.terms import Term, agree, concatenated, key_as_text, multiplied, part_of, transposed

_MOST_OPS = 24  # in one line
_RESHAPING = (ops.reshape, ops.expand, ops.cast, ops.permute, ops.stack)
_ALONG_AXES = (ops.sum_, ops.amax, ops.logsumexp, ops.log_softmax, ops.concat, ops.stack)
_REDUCTIONS: dict[Op, Callable[[Any], Any]] = {ops.sum_: np.sum, ops.amax: np.max}


class Equation(NamedTuple):
    symbol: Symbol
    term: Term
    is_whole: bool  # whether its symbols are whole tensors, and not one sequence's vectors


class Translation(Givens):
    """`equations` has a line for each state, gate, variable and result of the step, in the order in which they ran."""

    def __init__(self, vocabulary: Vocabulary, step: Step, batch: int, is_numbered: bool) -> None:
        super().__init__(vocabulary, step, batch, is_numbered)
        self.equations: list[Equation] = []
        self._lines: dict[Node, Symbol] = {}
        self._terms: dict[tuple[Node, bool], Term | None] = {}
        for node in step.nodes:
            if unmasked(node) is not node and unmasked(node) in self._lines:
                self._lines[node] = self._lines[unmasked(node)]
            elif not self._is_given(node) and self._needs_a_line(node):
                self._add_line(node)

    # Which ops get a line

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
            symbol = self.symbols.invent(SPARE_LETTERS, symbol, node)
        self._lines[node] = symbol
        self.equations.append(Equation(symbol, written, term is None))

    def _later_than_views(self, node: Node) -> list[Node]:
        return [user for user in self.timeline.users[node] if user.op not in _RESHAPING]

    # Ops

    def _whole(self, node: Node) -> Term:
        term = self._term(node, whole=True)
        assert term is not None
        return term

    def _term(self, node: Node, whole: bool) -> Term | None:
        if node in self._lines:
            return Term("symbol", self._value(node, whole), shown=self._lines[node])
        if (node, whole) not in self._terms:
            translate = self._given if self._is_given(node) else self._operation
            self._terms[node, whole] = translate(node, whole)
        return self._terms[node, whole]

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
            if term is not None and agree(term.value, value):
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
            return concatenated(list(operands))
        is_matrix_of_vectors = np.ndim(self._value(node, whole)) == 2 and list(map(np.ndim, values)) == [1, 1]
        if op in (ops.matmul, ops.multiply) and is_matrix_of_vectors:
            return Term("outer", np.outer(*values), operands)
        if op is ops.matmul:
            return multiplied(*operands)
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
            text = key_as_text(key)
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
            meaning = Index(weight.shown, key_as_text(key))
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
