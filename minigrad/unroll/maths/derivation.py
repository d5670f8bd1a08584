"""Backpropagation through time, written out for one weight.

Every path from the weight to the loss has a first state, or meets none. So, for any graph,

    ∂L/∂w = Σ over the states s of (∂L/∂s)·(∂⁺s/∂w), plus ∂⁺L/∂w,

where the immediate derivative ∂⁺ holds all other states fixed.
"""

import operator
from collections.abc import Iterator
from typing import Literal, NamedTuple, TypeAlias, get_args

import numpy as np

from minigrad.engine import Array
from minigrad.support.grouping import gathered
from minigrad.support.korean import NOTES
from minigrad.support.words import checked_language, reworded
from minigrad.timeline.steps import Row
from minigrad.unroll.hooks import hook_note
from minigrad.unroll.maths.derivation_formulas import Element
from minigrad.unroll.maths.derivation_layer import LOSS, Layer
from minigrad.unroll.maths.derivation_paths import paths
from minigrad.unroll.maths.derivation_recursion import forward_pass, recursion
from minigrad.unroll.maths.derivation_style import Style, added, ends_of, equation, times
from minigrad.unroll.maths.derivation_weight import Weight, weight_names
from minigrad.unroll.maths.document import Block, Document, Line, Sentence, checked_digits
from minigrad.unroll.maths.notation import Big, Expression, Partial, Symbol, is_small
from minigrad.unroll.series import Shares

Blanks: TypeAlias = Literal["values", "grads", "both"]

_MOST_LAYERS = 3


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
    names = weight_names(shares)
    style = Style(checked_digits(digits), hides_values, hides_grads, checked_language(language), names)
    with np.errstate(all="ignore"):
        return Document(_Derivation(shares, operator.index(batch), style).blocks())


class _Derivation:
    def __init__(self, shares: Shares, batch: int, style: Style) -> None:
        timeline = self.timeline = shares.timeline
        self.shares = shares
        self.style = style
        self.weight = Weight(shares, style)
        self.w = self.weight.symbol

        rows = list(dict.fromkeys(state.step.row for state in self.weight.reached))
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
        yield style.heading("Backpropagation through time for {w}", w=Symbol(self.weight.full_name or self.w.name))
        if self.weight.full_name not in ("", self.w.name):
            yield style.sentence("{letter} stands for {name}.", letter=self.w, name=Symbol(self.weight.full_name))
        # The note on hooks goes on to give a gradient, which an exercise must not.
        if hook_note(self.timeline):
            yield style.sentence("The gradients shown are those without hooks.")
        if self.timeline.doubt:
            yield Sentence("{doubt}", {"doubt": reworded(self.timeline.doubt, style.language, NOTES)})

        terms: list[Term] = []
        for layer in self.layers:
            yield from self._introduction(layer)
            yield from forward_pass(layer)
            yield from recursion(layer)
            yield from self._steps(layer, terms)
        if self.layers:
            yield style.heading("The total")
            yield from self._other_terms(terms)
        else:
            yield from self._readout(terms)
        yield from self._total(terms)
        for layer in self.layers:
            yield from paths(self.weight, layer)

    def _introduction(self, layer: Layer) -> Iterator[Block]:
        if len(self.layers) > 1:
            yield self.style.heading("The states of {layer}", layer=layer.row.name)
        elif len(self.timeline.rows) > max(len(self.samples), 1):
            yield self.style.sentence("The states below are those of {layer}.", layer=layer.row.name)
        count = len(self.samples) or layer.sequences
        if count > 1:
            yield self.style.sentence(
                "The steps are those of sequence {number} of {count}. The loss and the total are over all sequences.",
                number=self.batch % count + 1,
                count=count,
            )

    # The sum over steps

    def _steps(self, layer: Layer, terms: list[Term]) -> Iterator[Block]:
        style = self.style
        reached = [state for state in self.weight.reached if state.step.row is layer.row]
        # A padded step has no share, unless it passes on an initial state that depends on the weight.
        start = layer.row.as_run()[0]
        passing = None if self.weight.after_weight.isdisjoint(start.incoming.values()) else start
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
        yield Line((self.weight.share(layer, "k"), self.weight.term(layer, names, "k")))
        if self.weight.is_whole_gradient(layer):
            yield Line(
                (Partial(LOSS, self.w), Big("Σ", "k", min(by_number), max(by_number), self.weight.share(layer, "k")))
            )
        if not is_small(self.shares.zeros):
            yield style.sentence("{w} is large, so only the norm of each share is shown.", w=self.w)
        elif not self.weight.has_small_jacobians:
            yield style.sentence("Each share is written in the shape of {w}:", w=self.w)
        else:
            yield style.sentence("Step by step:")

        def step(number: int) -> Iterator[Line]:
            states = by_number[number]
            symbols = self.weight.term(layer, [state.name for state in states], number)
            value = self.weight.shaped(self.weight.pulled_back((state, layer.own_grad(state)) for state in states))
            products = []
            for state in states if layer.is_small and self.weight.has_small_jacobians else ():
                immediate = self.weight.immediate(layer, state)
                working = self.weight.formula(layer, layer.element(state), immediate)
                yield style.result(Partial(layer.of(state), self.w, immediate=True), immediate, *working)
                products.append(times(style.grad(layer.grad(state)), style.grad(immediate)))
            terms.append(Term(self.weight.share(layer, number), value))
            yield style.result(*terms[-1], symbols, added(products) if products else None)

        first, left_out, last = ends_of(sorted(by_number))
        for number in first:
            yield from step(number)
        if left_out:
            states = [state for number in left_out for state in by_number[number]]
            value = self.weight.shaped(self.weight.pulled_back((state, layer.own_grad(state)) for state in states))
            terms.append(Term(Big("Σ", "k", left_out[0], left_out[-1], self.weight.share(layer, "k")), value))
            yield style.result(*terms[-1])
        for number in last:
            yield from step(number)

    # The total

    def _other_terms(self, terms: list[Term]) -> Iterator[Block]:
        style = self.style
        layer_of = {layer.row: layer for layer in self.layers}
        others = []
        for state in self.weight.reached:
            layer = layer_of.get(state.step.row)
            if layer is None or layer.sequences > 1:
                grad = np.array(self.weight.chain.grad(state))
                grad.flat[layer.elements(state) if layer else []] = 0
                others.append((state, grad))
        if others:
            rest = self.weight.rest
            if self.has_more_layers:
                yield style.sentence("{rest} is the sum of the shares of all other layers and sequences.", rest=rest)
            else:
                yield style.sentence("{rest} is the sum of the shares of all other sequences.", rest=rest)
            terms.append(Term(rest, self.weight.shaped(self.weight.pulled_back(others))))
            yield style.result(*terms[-1])
        if self.weight.bypassing is not None:
            name = Partial(LOSS, self.w, immediate=True)
            yield style.sentence(
                "{w} also reaches the loss without passing a state, as in an output layer or a penalty. That adds:",
                w=self.w,
            )
            terms.append(Term(name, self.weight.shaped(self.weight.bypassing)))
            yield style.result(
                *terms[-1], *self.weight.formula(self.layers[0], Element(self.timeline.roots[0]), self.weight.bypassing)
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
        terms += [Term(use(number), self.weight.shaped(shares.at(numbers[number]))) for number in first + last]
        if left_out:
            value = sum((shares.at(numbers[number]) for number in left_out), shares.zeros)
            terms.insert(
                len(first), Term(Big("Σ", "t", left_out[0], left_out[-1], use("t")), self.weight.shaped(value))
            )
        yield from (style.result(*term) for term in terms)
        if self.timeline.roots[0] in shares.route and shares.outside().any():
            yield style.sentence("{rest} is the share of its uses outside the steps.", rest=self.weight.rest)
            terms.append(Term(self.weight.rest, self.weight.shaped(shares.outside())))
            yield style.result(*terms[-1])

    def _total(self, terms: list[Term]) -> Iterator[Block]:
        style = self.style
        name = Partial(LOSS, self.w)
        grads = [self.timeline.grad(node) for node in self.weight.inputs]
        total = self.weight.shaped(sum((grad for grad in grads if grad is not None), self.shares.zeros))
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
