"""One sequence in one recurrent layer: the numbers and the symbols of its recursion."""

from collections import defaultdict
from functools import cached_property

import numpy as np

from minigrad.engine import Array, Node, ops, reachable
from minigrad.timeline.masks import unmasked
from minigrad.timeline.model import Timeline, norm
from minigrad.timeline.steps import Row, Step
from minigrad.timeline.wiring import size
from minigrad.unroll.factors import by_sequence, elements_of, matrix_of
from minigrad.unroll.maths.derivation_chain import Chain, State
from minigrad.unroll.maths.derivation_formulas import Element, Formulas
from minigrad.unroll.maths.derivation_style import MOST_STEPS, Style, ends_of, is_close
from minigrad.unroll.maths.notation import MOST_ENTRIES, Expression, Index, Partial, Symbol

LOSS = Symbol("L")
_MOST_SOURCES = 6  # earlier states that one state may read, if the recursion is to be written out


class Layer:
    """`label` is the superscript of its symbols, where several layers are shown."""

    def __init__(self, timeline: Timeline, row: Row, batch: int, label: str, style: Style) -> None:
        self.timeline = timeline
        self.row = row
        self.label = label
        self.style = style
        self.chain = Chain(timeline, [row])
        self.states = self.chain.states
        self.names = list(dict.fromkeys(state.name for state in self.states))
        self.forward = -1 if row.reverse else 1  # how t changes from one step to the next
        # A batch may shrink as its sequences end.
        one_of_each_shape = {state.node.shape: state for state in self.states}.values()
        self.sequences = max(len(by_sequence(timeline, state.step, state.node)) for state in one_of_each_shape)
        self.batch = batch + self.sequences if -self.sequences <= batch < 0 else batch

        own_steps = [step for step in row.steps if self.is_running(step)]
        self.is_padded = len(own_steps) < len(row.steps)
        first, self.left_out, ending = ends_of(own_steps or row.steps)
        self.shown = [state for state in self.states if state.step in first + ending]

        widest = max(len(self.elements(state)) for state in self.shown)
        self.is_scalar = widest == 1
        self.is_small = widest <= MOST_ENTRIES
        self._after_states = timeline.downstream(list(self.chain.state_at), timeline.nodes[-1].serial)

    # Numbers

    def elements(self, state: State) -> Array:
        return elements_of(self.timeline, state.step, state.node, self.batch)

    def picked(self, state: State, array: Array) -> Array:
        """This sequence's part of an array that has the state's shape."""
        part: Array = np.ravel(array)[self.elements(state)]
        return part

    def grad(self, state: State) -> Array:
        return self.picked(state, self.chain.grad(state))

    def own_grad(self, state: State) -> Array:
        """∂L/∂state, with zeros for the other sequences."""
        grad = np.zeros(state.node.shape, state.node.dtype)
        grad.flat[self.elements(state)] = self.grad(state)
        return grad

    def is_running(self, step: Step) -> bool:
        """Whether the step is part of this sequence, and not of its padding."""
        masked = [self.chain.state_at[node] for node in step.states.values() if unmasked(node) is not node]
        return all(self.picked(state, self.chain.running(state)).all() for state in masked)

    @cached_property
    def direct(self) -> dict[State, Array]:
        """The gradient that reaches a state without passing a later state of this layer, where there is any."""
        arrived, _ = self.chain.walk(self.timeline.seeds(), self._after_states)
        return {state: self.picked(state, grad) for state, grad in arrived.items() if grad.any()}

    @cached_property
    def is_read_early(self) -> bool:
        """Whether the gradient enters anywhere but at the very end."""
        return any(state.step is not self.states[-1].step or self.readers.get(state) for state in self.direct)

    def sent_back(self, later: State, earlier: State, grad: Array) -> Array | None:
        seeds = self.chain.leaving(later, grad, self._after_states)
        arrived, _ = self.chain.walk(seeds, self._after_states)
        return arrived.get(earlier)

    def jacobian(self, later: State, earlier: State) -> Array:
        """∂⁺later/∂earlier."""
        rows, columns = self.elements(later), self.elements(earlier)
        return matrix_of(lambda grad: self.sent_back(later, earlier, grad), later.node, rows, columns)

    # The form of the recursion

    @cached_property
    def readers(self) -> dict[State, list[State]]:
        """The states that are computed directly from each state. Empty if the recursion has no short form."""

        def parents(node: Node) -> set[Node]:
            return set() if node in self.chain.state_at else self._after_states.intersection(node.parents)

        readers: dict[State, list[State]] = {state: [] for state in self.states}
        for state in self.states:
            before = reachable(self._after_states.intersection(state.parents), parents)
            sources = {self.chain.state_at[node] for node in before if node in self.chain.state_at}
            if len(sources) > _MOST_SOURCES:
                return {}
            for source in sources:
                readers[source].append(state)
        return readers

    @cached_property
    def links(self) -> dict[str, list[tuple[str, int]]]:
        """For each name, the names of its readers, and by how much their t differs."""
        links: defaultdict[str, dict[tuple[str, int], None]] = defaultdict(dict)
        for state, readers in self.readers.items():
            for reader in readers:
                links[state.name][reader.name, reader.number - state.number] = None
        return {name: list(links[name]) for name in self.names}

    @cached_property
    def is_plain(self) -> bool:
        """Whether there is one state, which only the next step reads. Then ∂⁺hₜ₊₁/∂hₜ is the total derivative too."""
        return len(self.names) == 1 and self.links[self.names[0]] == [(self.names[0], self.forward)]

    @cached_property
    def has_recursion(self) -> bool:
        """It has none if a state reads many earlier ones, or other sequences of the batch, as in a batch norm."""
        return bool(self.readers) and all(map(self._recursion_holds, self.shown))

    @np.errstate(all="ignore")
    def _recursion_holds(self, state: State) -> bool:
        terms = [self.direct[state]] if state in self.direct else []
        for reader in self.readers[state]:
            sent = self.sent_back(reader, state, self.own_grad(reader))
            if sent is not None:
                terms.append(self.picked(state, sent))
        grad = self.grad(state)
        return not np.isfinite(grad).all() or is_close(sum(terms), grad, scale=sum(map(norm, terms)))

    @cached_property
    def cuts(self) -> list[Step]:
        """The steps, other than the first, that receive a state through `detach()`."""
        return [
            step for step in self.row.as_run()[1:] if not self.timeline.cuts.keys().isdisjoint(step.incoming.values())
        ]

    def receives_earlier_state(self, step: Step, name: str) -> bool:
        """Whether hₜ₋₁ is the right name for what a step receives. It is not, where the state was reset."""
        node = step.incoming[name]
        source = self.chain.state_at.get(self.timeline.cuts.get(node) or node)
        if source is not None:
            return source.name == name and source.step.t == step.t - self.forward * step.lag.get(name, 1)
        return step is self.row.as_run()[0] and node not in self.timeline.remnants

    @cached_property
    def losses(self) -> dict[State, Node]:
        """Each step's Lₜ, if the loss of a plain recurrence was added up from them."""
        if len(self.timeline.rows) > 1 or self.is_padded or not self.is_plain:
            return {}
        losses = {}
        waiting = [self.timeline.roots[0]]
        while waiting:
            node = waiting.pop()
            if node.op is ops.add and node not in self.chain.state_at:
                numbers = [item for item in node.inputs if type(item) is not Node]
                if np.any(numbers):
                    return {}
                waiting += node.parents
            elif node.op is not None or self.timeline.values[node].any():  # a total may start at zero
                arrived, _ = self.chain.walk([(node, np.ones(node.shape, node.dtype))], self._after_states)
                read = [state for state, grad in arrived.items() if grad.any()]
                # A term that was picked from all the steps' outputs takes a walk through them all.
                is_slow = len(arrived) > MOST_STEPS
                if len(read) != 1 or read[0] in losses or is_slow:
                    return {}
                losses[read[0]] = node
        return {state: losses[state] for state in self.states} if len(losses) == len(self.states) else {}

    # Symbols

    def symbol(self, name: str, time: int | str) -> Symbol:
        return Symbol(name, time, self.label)

    def of(self, state: State) -> Symbol:
        return self.symbol(state.name, state.number)

    def factor_symbol(self, later: Expression, earlier: Expression) -> Partial:
        return Partial(later, earlier, immediate=not self.is_plain)

    def direct_symbol(self, name: str, time: int | str) -> Partial:
        if self.losses:
            return Partial(Symbol("L", time), self.symbol(name, time))
        return Partial(LOSS, self.symbol(name, time), immediate=True)

    def element(self, state: State) -> Element:
        """A scalar state, at the op that computed it."""
        return Element(state.new if self.is_running(state.step) else state.node, int(self.elements(state)[0]))

    @cached_property
    def formulas(self) -> Formulas:
        """For a scalar state."""
        symbols: dict[Element, Expression] = {}
        for step in {state.step for shown in self.shown for state in [shown, *self.readers.get(shown, [])]}:
            for name, node in self.named(step).items():
                symbols |= self._entries(node, self.symbol(name, step.t + 1))
            for name, node in step.incoming.items():
                if self.receives_earlier_state(step, name):
                    time = step.t + 1 - self.forward * step.lag.get(name, 1)
                    symbols |= self._entries(node, self.symbol(name, time))
        for state in self.states:
            element = self.element(state)
            symbols[element] = symbols[Element(state.node, element.at)] = self.of(state)
        return Formulas(self.timeline, symbols, self.style)

    def named(self, step: Step) -> dict[str, Node]:
        """A step's inputs, gates and states."""
        gates = self.timeline.cells[step].parts.values() if step in self.timeline.cells else ()
        named = {}
        for name, node in step.named.items():
            is_gate = node in gates or node.op in (ops.sigmoid, ops.tanh)
            if is_gate or node in self.chain.state_at or node not in self._after_states or node.name:
                named[name] = node
        return named

    def _entries(self, node: Node, symbol: Symbol) -> dict[Element, Expression]:
        """The symbols of this sequence's numbers in a tensor."""
        if size(node) in (1, self.sequences) and (size(node) == 1 or node.shape == self.states[-1].node.shape):
            return {Element(node, self.batch % size(node)): symbol}
        has_rows = self.sequences == 1 or (
            len(node.shape) == 2 and node.shape[0] == self.states[0].node.shape[0] == self.sequences
        )
        count = size(node) // self.sequences
        if not has_rows or count > MOST_ENTRIES:
            return {}
        start = self.batch % self.sequences * count
        return {Element(node, start + at): Index(symbol, str(at)) if count > 1 else symbol for at in range(count)}


def shifted(index: str, by: int) -> str:
    """Such as "t+1"."""
    return f"{index}{by:+}" if by else index
