"""Backpropagation through time, written out for one weight.

Every path from the weight to the loss has a first state, or meets none. So, for any graph,

    ∂L/∂w = Σ over the states s of (∂L/∂s)·(∂⁺s/∂w), plus ∂⁺L/∂w,

where the immediate derivative ∂⁺ holds all other states fixed.
"""

import functools
import itertools
import operator
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from typing import Literal, NamedTuple, TypeAlias, get_args

import numpy as np

from minigrad.engine import Array, TensorInfo
from minigrad.support.grouping import gathered
from minigrad.support.words import checked_language
from minigrad.timeline.model import Timeline
from minigrad.timeline.steps import Row, unused
from minigrad.unroll.factors import matrix_of
from minigrad.unroll.hooks import hook_note
from minigrad.unroll.maths.derivation_chain import Chain, State
from minigrad.unroll.maths.derivation_formulas import Element
from minigrad.unroll.maths.derivation_layer import LOSS, Layer, shifted
from minigrad.unroll.maths.derivation_recursion import forward_pass, recursion
from minigrad.unroll.maths.derivation_style import Style, added, ends_of, equation, times
from minigrad.unroll.maths.document import Block, Document, Line, Sentence, checked_digits
from minigrad.unroll.maths.notation import Big, Dots, Expression, Partial, Symbol, is_small
from minigrad.unroll.series import Shares

Blanks: TypeAlias = Literal["values", "grads", "both"]

_BUILT_IN = re.compile(r"(?P<kind>weight|bias)_(?P<source>ih|hh)(_l\d+(_reverse)?)?$")
_MOST_LAYERS = 3
_LONGEST_NAME = 8  # a weight with a longer name gets a letter
_MOST_STEPS_OF_PATHS = 4  # the double sum has a line for each pair of steps


class Term(NamedTuple):
    """A part of the weight's gradient."""

    name: Expression
    value: Array


def derivation(
    shares: Shares, *, digits: int = 3, blank: str | None = None, batch: int = 0, language: str = "en"
) -> Document:
    if blank is not None and blank not in get_args(Blanks):
        raise ValueError(f'blank must be "values", "grads" or "both", not {blank!r}')
    hides_values, hides_grads = blank in ("values", "both"), blank in ("grads", "both")
    names = _weight_names(shares)
    style = Style(checked_digits(digits), hides_values, hides_grads, checked_language(language), names)
    with np.errstate(all="ignore"):
        return Document(_Derivation(shares, operator.index(batch), style).blocks())


def _weight_names(shares: Shares) -> dict[TensorInfo, str]:
    """Short names: `rnn.weight_hh_l0` is W_hh, if that is clear. The chosen weight may get a letter."""
    names = dict(shares.timeline.names.weights)
    taken = _names_in(shares.timeline)
    short = {}
    for weight, name in names.items():
        if match := _BUILT_IN.search(name):
            short[weight] = ("W_" if match["kind"] == "weight" else "b_") + match["source"]
    counts = Counter(short.values())
    names |= {weight: name for weight, name in short.items() if counts[name] == 1 and name not in taken}
    if not 0 < len(names.get(shares.variable, "")) <= _LONGEST_NAME:
        names[shares.variable] = _free_letter("Wθ" if shares.zeros.ndim == 2 else "θφ", taken)
    return names


def _names_in(timeline: Timeline) -> set[str]:
    in_steps = {name for row in timeline.rows for step in row.steps for name in step.named}
    return in_steps | set(timeline.names.weights.values())


def _free_letter(letters: str, taken: set[str]) -> str:
    """A letter that the program does not use."""
    return next((letter for letter in letters if letter not in taken), unused(letters[0], taken))


class _Derivation:
    def __init__(self, shares: Shares, batch: int, style: Style) -> None:
        timeline = self.timeline = shares.timeline
        self.shares = shares
        self.style = style
        taken = _names_in(timeline)
        self.full_name = timeline.name_of(shares.variable) or ""
        self.w = Symbol(style.weight_names[shares.variable])
        self.share_name = _free_letter("SG", taken)
        self.rest = Symbol(_free_letter("RQ", taken))
        self.inputs = timeline.inputs_of[shares.variable]
        self.chain = Chain(timeline, timeline.rows)
        self.after_weight = self.chain.after(self.inputs)
        self.reached = [
            state for state in self.chain.states if not self.after_weight.isdisjoint((state.node, state.new))
        ]
        self.has_small_jacobians = is_small(shares.zeros) and shares.zeros.squeeze().ndim <= 1

        rows = list(dict.fromkeys(state.step.row for state in self.reached))
        self.batch = batch
        self.samples = sorted({row.sample for row in rows if row.is_sample})
        if self.samples:
            rows, batch = self._of_one_sample(rows), 0
        self.has_more_layers = len(rows) > _MOST_LAYERS
        rows = rows[:_MOST_LAYERS]
        self.layers = [Layer(timeline, row, batch, row.name if len(rows) > 1 else "", style) for row in rows]

    def _of_one_sample(self, rows: list[Row]) -> list[Row]:
        """A batch may have run one sequence at a time."""
        count = len(self.samples)
        if not -count <= self.batch < count:
            raise IndexError(f"there is no sequence {self.batch}: the batch has {count}, and indices count from 0")
        return [row for row in rows if not row.is_sample or row.sample == self.samples[self.batch]]

    def blocks(self) -> Iterator[Block]:
        style = self.style
        yield style.heading("Backpropagation through time for {w}", w=Symbol(self.full_name or self.w.name))
        if self.full_name not in ("", self.w.name):
            yield style.sentence("{letter} stands for {name}.", letter=self.w, name=Symbol(self.full_name))
        # The note on hooks goes on to give a gradient, which an exercise must not.
        if hook_note(self.timeline):
            yield style.sentence("The gradients shown are those without hooks.")
        if self.timeline.doubt:
            yield Sentence("{doubt}", {"doubt": self.timeline.doubt})

        terms: list[Term] = []
        for layer in self.layers:
            yield from self._introduction(layer)
            yield from forward_pass(layer)
            yield from recursion(layer)
            yield from self._steps(layer, terms)
            yield from self._paths(layer)
        if self.layers:
            yield style.heading("The total")
            yield from self._other_terms(terms)
        else:
            yield from self._readout(terms)
        yield from self._total(terms)

    def _introduction(self, layer: Layer) -> Iterator[Block]:
        if len(self.timeline.rows) > max(len(self.samples), 1):
            yield self.style.sentence("The states below are those of {layer}.", layer=layer.row.name)
        count = len(self.samples) or layer.sequences
        if count > 1:
            yield self.style.sentence(
                "The steps are those of sequence {number} of {count}. The loss and the total are over all sequences.",
                number=self.batch % count + 1,
                count=count,
            )

    # Numbers

    def _pulled_back(self, grads: Iterable[tuple[State, Array]]) -> Array:
        """Σ grad·∂⁺state/∂w."""
        seeds = []
        for state, grad in grads:
            seeds += self.chain.leaving(state, grad, self.after_weight)
        _, at_inputs = self.chain.walk(seeds, self.after_weight)
        return sum((at_inputs[node] for node in self.inputs if node in at_inputs), self.shares.zeros)

    def _immediate(self, layer: Layer, state: State) -> Array:
        """∂⁺state/∂w, as a matrix."""
        columns = np.arange(self.shares.zeros.size)
        return matrix_of(lambda grad: self._pulled_back([(state, grad)]), state.node, layer.elements(state), columns)

    def _shaped(self, value: Array) -> Array:
        """A row times a Jacobian is a row."""
        return np.ravel(value) if self.has_small_jacobians else value

    # The sum over steps

    def _share(self, layer: Layer, time: int | str) -> Symbol:
        return layer.symbol(self.share_name, time)

    def _term(self, layer: Layer, names: Iterable[str], time: int | str) -> Expression:
        symbols = [layer.symbol(name, time) for name in names]
        return added([times(Partial(LOSS, symbol), Partial(symbol, self.w, immediate=True)) for symbol in symbols])

    def _steps(self, layer: Layer, terms: list[Term]) -> Iterator[Block]:
        style = self.style
        reached = [state for state in self.reached if state.step.row is layer.row]
        # A padded step has no share, unless it passes on an initial state that depends on the weight.
        start = layer.row.as_run()[0]
        passing = None if self.after_weight.isdisjoint(start.incoming.values()) else start
        reached = [state for state in reached if state.step is passing or layer.is_running(state.step)] or reached
        by_number = gathered((state.number, state) for state in reached)
        names = list(dict.fromkeys(state.name for state in reached))
        h = layer.symbol(names[-1], "k")
        yield style.heading("Each step's share")
        yield style.sentence(
            "The immediate derivative {immediate} holds all other states fixed, so it counts only how {w} enters step "
            "{k}. The total derivative {total} would also count the paths through earlier states.",
            immediate=Partial(h, self.w, immediate=True),
            total=Partial(h, self.w),
            w=self.w,
            k=Symbol("k"),
        )
        yield Line((self._share(layer, "k"), self._term(layer, names, "k")))
        if self._is_whole_gradient(layer):
            yield Line((Partial(LOSS, self.w), Big("Σ", "k", min(by_number), max(by_number), self._share(layer, "k"))))
        if not is_small(self.shares.zeros):
            yield style.sentence("Each share has the shape of {w}, so only its norm is shown.", w=self.w)
        elif not self.has_small_jacobians:
            yield style.sentence("Each share is written in the shape of {w}:", w=self.w)
        else:
            yield style.sentence("Step by step:")

        def step(number: int) -> Iterator[Line]:
            states = by_number[number]
            symbols = self._term(layer, [state.name for state in states], number)
            value = self._shaped(self._pulled_back((state, layer.own_grad(state)) for state in states))
            products = []
            for state in states if layer.is_small and self.has_small_jacobians else ():
                immediate = self._immediate(layer, state)
                working = self._formula(layer, layer.element(state), immediate)
                yield style.result(Partial(layer.of(state), self.w, immediate=True), immediate, *working)
                products.append(times(style.grad(layer.grad(state)), style.grad(immediate)))
            terms.append(Term(self._share(layer, number), value))
            yield style.result(*terms[-1], symbols, added(products) if products else None)

        first, left_out, last = ends_of(sorted(by_number))
        for number in first:
            yield from step(number)
        if left_out:
            states = [state for number in left_out for state in by_number[number]]
            value = self._shaped(self._pulled_back((state, layer.own_grad(state)) for state in states))
            terms.append(Term(Big("Σ", "k", left_out[0], left_out[-1], self._share(layer, "k")), value))
            yield style.result(*terms[-1])
        for number in last:
            yield from step(number)

    def _formula(self, layer: Layer, top: Element, true: Array) -> list[Expression]:
        if not layer.is_scalar or true.size > 1:
            return []
        return layer.formulas.derivative(top, {Element(node) for node in self.inputs}, self.chain.state_at, true)

    def _is_whole_gradient(self, layer: Layer) -> bool:
        """Whether the terms of this layer and sequence are all that there is."""
        is_only_layer = all(state.step.row is layer.row for state in self.reached)
        return is_only_layer and layer.sequences == 1 and self._bypassing is None

    # The same sum, with products of Jacobians

    def _paths(self, layer: Layer) -> Iterator[Block]:
        style = self.style
        if not (layer.has_recursion and layer.is_plain and layer.direct):
            return
        states, name = layer.states, layer.names[0]
        first, last = states[0].number, states[-1].number
        if abs(last - first) + 1 != len(states):
            return
        is_many_to_one = list(layer.direct) == states[-1:]

        def entering(time: int | str) -> Expression:
            return Partial(LOSS, layer.symbol(name, time)) if is_many_to_one else layer.direct_symbol(name, time)

        def path(t: int | str, k: int | str) -> Expression:
            later, earlier = layer.symbol(name, t), layer.symbol(name, k)
            between = [] if t == k else [Partial(later, earlier)]
            return times(entering(t), *between, Partial(earlier, self.w, immediate=True))

        def over(index: str, start: int | str, end: int | str, body: Expression) -> Expression:
            return Big("Σ", index, *((end, start) if layer.row.reverse else (start, end)), body)

        double_sum = over("t", first, last, over("k", first, "t", path("t", "k")))
        yield style.heading("The same sum, with products of Jacobians")
        yield style.sentence(
            "Put the recursion into the sum. Each path from a later step back to step {k} gives a term:", k=Symbol("k")
        )
        left = over("k", first, last, self._share(layer, "k"))
        yield Line(
            (
                Partial(LOSS, self.w) if self._is_whole_gradient(layer) else left,
                over("k", first, last, path(last, "k")) if is_many_to_one else double_sum,
            )
        )
        t, k = layer.symbol(name, "t"), layer.symbol(name, "k")

        def factor(time: str, by: int) -> Expression:
            return Partial(layer.symbol(name, shifted(time, by)), layer.symbol(name, shifted(time, by - layer.forward)))

        # Matrices do not commute, so the order is written out.
        yield Line(
            (Partial(t, k), times(factor("t", 0), factor("t", -layer.forward), Dots(), factor("k", layer.forward)))
        )
        if layer.cuts or not all(layer.readers[state] for state in states[:-1]):
            return
        is_short = len(states) <= _MOST_STEPS_OF_PATHS
        if layer.is_scalar or (layer.is_small and is_short):
            factors = [layer.jacobian(later, earlier) for earlier, later in itertools.pairwise(states)]
            yield style.sentence("With numbers:")
            yield from self._products(layer, factors, is_short)
        if not (layer.is_small and is_short and self.has_small_jacobians):
            return

        for end, later in enumerate(states):
            for start, earlier in enumerate(states[: end + 1]):
                if later in layer.direct and earlier in self.reached:
                    between = [functools.reduce(np.matmul, factors[start:end][::-1])] if start < end else []
                    parts = [layer.direct[later], *between, self._immediate(layer, earlier)]
                    value = functools.reduce(np.matmul, parts)
                    yield style.result(path(later.number, earlier.number), value, times(*map(style.grad, parts)))

    def _products(self, layer: Layer, factors: list[Array], is_short: bool) -> Iterator[Line]:
        """∂hₜ/∂hₖ for all pairs of steps that are no neighbours, or only for the two ends of a long sequence."""
        symbols = [layer.of(state) for state in layer.states]
        pairs = itertools.combinations(range(len(symbols)), 2) if is_short else [(0, len(factors))]
        for start, end in pairs:
            if end - start < 2:
                continue
            first, left_out, last = ends_of(list(reversed(range(start, end))))
            names: list[Expression] = [Partial(symbols[at + 1], symbols[at]) for at in first + last]
            numbers = [self.style.grad(factors[at]) for at in first + last]
            if left_out:
                names.insert(len(first), Dots())
                numbers.insert(len(first), Dots())
            product = functools.reduce(np.matmul, factors[start:end][::-1])
            yield self.style.result(Partial(symbols[end], symbols[start]), product, times(*names), times(*numbers))

    # The total

    @functools.cached_property
    def _bypassing(self) -> Array | None:
        """∂⁺L/∂w, if any path from the weight to the loss meets no state."""
        root = self.timeline.roots[0]
        if root not in self.after_weight or root in self.chain.state_at:
            return None
        _, at_inputs = self.chain.walk(self.timeline.seeds(), self.after_weight)
        return sum((at_inputs[node] for node in self.inputs if node in at_inputs), self.shares.zeros)

    def _other_terms(self, terms: list[Term]) -> Iterator[Block]:
        style = self.style
        layer_of = {layer.row: layer for layer in self.layers}
        others = []
        for state in self.reached:
            layer = layer_of.get(state.step.row)
            if layer is None or layer.sequences > 1:
                grad = np.array(self.chain.grad(state))
                grad.flat[layer.elements(state) if layer else []] = 0
                others.append((state, grad))
        if others:
            rest = self.rest
            if self.has_more_layers:
                yield style.sentence("{rest} is the sum of the shares of all other layers and sequences.", rest=rest)
            else:
                yield style.sentence("{rest} is the sum of the shares of all other sequences.", rest=rest)
            terms.append(Term(rest, self._shaped(self._pulled_back(others))))
            yield style.result(*terms[-1])
        if self._bypassing is not None:
            name = Partial(LOSS, self.w, immediate=True)
            yield style.sentence(
                "{w} also reaches the loss without passing a state, as in an output layer or a penalty. That adds:",
                w=self.w,
            )
            terms.append(Term(name, self._shaped(self._bypassing)))
            yield style.result(
                *terms[-1], *self._formula(self.layers[0], Element(self.timeline.roots[0]), self._bypassing)
            )

    def _readout(self, terms: list[Term]) -> Iterator[Block]:
        """For a weight that no state depends on."""
        style, shares = self.style, self.shares
        yield style.sentence("No state depends on {w}, so its gradient does not go back through time.", w=self.w)
        columns = sorted(column for column, senders in shares.senders.items() if senders)
        if not columns:
            return

        def use(time: int | str) -> Expression:
            return Partial(LOSS, Symbol(self.w.name, layer=str(time)))

        yield style.sentence(
            "{use} is the share of its use at step {t}, over all sequences:", use=use("t"), t=Symbol("t")
        )
        numbers = {column - min(shares.columns) + 1: column for column in columns}
        first, left_out, last = ends_of(list(numbers))
        terms += [Term(use(number), self._shaped(shares.at(numbers[number]))) for number in first + last]
        if left_out:
            value = sum((shares.at(numbers[number]) for number in left_out), shares.zeros)
            terms.insert(len(first), Term(Big("Σ", "t", left_out[0], left_out[-1], use("t")), self._shaped(value)))
        yield from (style.result(*term) for term in terms)
        if self.timeline.roots[0] in shares.route and shares.outside().any():
            yield style.sentence("{rest} is the share of its uses outside the steps.", rest=self.rest)
            terms.append(Term(self.rest, self._shaped(shares.outside())))
            yield style.result(*terms[-1])

    def _total(self, terms: list[Term]) -> Iterator[Block]:
        style = self.style
        name = Partial(LOSS, self.w)
        grads = [self.timeline.grad(node) for node in self.inputs]
        total = self._shaped(sum((grad for grad in grads if grad is not None), self.shares.zeros))
        if not terms:
            yield style.result(name, total)
            return
        symbols = added([term.name for term in terms])
        if is_small(total):
            yield style.sentence("Add the terms:")
            numbers = [style.grad(term.value) for term in terms]
            yield equation(name, symbols, added(numbers) if len(terms) > 1 else None, style.grad(total))
        else:
            yield style.sentence("The terms add up, but their norms do not:")
            yield Line((name, symbols))
            yield style.result(name, total)
