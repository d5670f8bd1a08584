"""What a step is given, as terms: its earlier states, its inputs and its weights."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Hashable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from minigrad.engine import Node, ops
from minigrad.timeline.masks import unmasked
from minigrad.timeline.steps import Step
from minigrad.timeline.wiring import size
from minigrad.unroll.factors import by_sequence
from minigrad.unroll.maths.naming import Symbols, Vocabulary, textbook_name, updated_inputs
from minigrad.unroll.maths.notation import Concat, Expression, Index, Sum, Symbol
from minigrad.unroll.maths.terms import Term, agree, concatenated, key_as_text, transposed

SPARE_LETTERS = "uvsqp"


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


class Givens(ABC):
    def __init__(self, vocabulary: Vocabulary, step: Step, batch: int, is_numbered: bool) -> None:
        self.timeline = vocabulary.timeline
        self.vocabulary = vocabulary
        self.step = step
        self.batch = Batch.of(vocabulary, step, batch)
        self.symbols = Symbols(vocabulary, step, is_numbered)
        self.definitions: dict[Symbol, Expression] = {}  # of weights that the code does not call so
        self.from_outside: list[Symbol] = []  # inputs that other ops computed
        self.remnants: list[Symbol] = []  # such as 0.8 * h₀: an op on constants leaves no node
        self._inside = set(step.nodes)
        self._reads = {user.inputs[position]: key for (user, position), key in step.reads.items()}
        self._reads |= {node: key for key, node in step.incoming.items()}
        if len(step.row.steps) == 1 and not any(node.scope.role == "cell" or node.scope.loop for node in step.nodes):
            # Which inputs of a lone step are states is a guess, so the author's names decide.
            nameless = {node: key for node, key in self._reads.items() if not self.timeline.names.variable(node)}
            self._reads = nameless | updated_inputs(self.timeline, step.nodes)

        # With lengths, the lines are those of a sequence that still runs.
        self._masked = {unmasked(state): state for state in step.states.values()}

    @abstractmethod
    def _term(self, node: Node, whole: bool) -> Term | None:
        """Any node, for one sequence or as a `whole` tensor. None if it cannot be written for one sequence."""

    @abstractmethod
    def _operation(self, node: Node, whole: bool) -> Term | None:
        """The same for a node that is written as its op on its operands."""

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
        if timeline.roles.get(node) == "weight" and (node.op is None or node not in timeline.place):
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
        term = parts[0] if len(parts) == 1 else concatenated(parts)
        return term if term is not None and agree(term.value, self._value(node, whole)) else None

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
            return Index(parts[0], key_as_text(node.inputs[1]))
        return Concat(parts, ",") if node.op is ops.concat else Sum(parts)

    def _defined(self, name: str, owner: Hashable, meaning: Expression) -> Symbol:
        if meaning == Symbol(name):
            return self.symbols.claim(Symbol(name), owner)
        if name in self.timeline.names.weights.values():
            name += "′"
        symbol = self.symbols.claim(Symbol(name, layer=self.vocabulary.numbers[self.step.row]), owner)
        self.definitions[symbol] = meaning
        return symbol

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
        symbol = self.symbols.invent(SPARE_LETTERS, Symbol("", self.symbols.time(self.step.t)), node)
        self.remnants.append(symbol)
        return Term("symbol", self._value(node, whole), shown=symbol)


def _is_joined_from_parameters(node: Node) -> bool:
    is_side_by_side = node.op is ops.concat and node.inputs[0] == len(node.shape) - 1
    is_sum = node.op is ops.add and len(node.parents) == 2
    is_joined = is_side_by_side or is_sum or node.op is ops.index
    return node.op is None or (is_joined and all(map(_is_joined_from_parameters, node.parents)))
