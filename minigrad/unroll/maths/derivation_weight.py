"""The weight that a derivation is about: its symbols, and the immediate derivatives by it."""

import functools
import re
from collections import Counter
from collections.abc import Iterable

import numpy as np

from minigrad.engine import Array, TensorInfo
from minigrad.timeline.model import Timeline
from minigrad.timeline.steps import unused
from minigrad.unroll.factors import matrix_of
from minigrad.unroll.maths.derivation_chain import Chain, State
from minigrad.unroll.maths.derivation_formulas import Element
from minigrad.unroll.maths.derivation_layer import LOSS, Layer
from minigrad.unroll.maths.derivation_style import Style, added, times
from minigrad.unroll.maths.notation import Expression, Partial, Symbol, is_small
from minigrad.unroll.series import Shares

_BUILT_IN = re.compile(r"(?P<kind>weight|bias)_(?P<source>ih|hh)(_l\d+(_reverse)?)?$")
_LONGEST_NAME = 8  # a weight with a longer name gets a letter


class Weight:
    """`reached` are the states that depend on it directly. Each of them has a share of its gradient."""

    def __init__(self, shares: Shares, style: Style) -> None:
        timeline = self.timeline = shares.timeline
        self.shares = shares
        taken = _names_in(timeline)
        self.full_name = timeline.name_of(shares.variable) or ""
        self.symbol = Symbol(style.weight_names[shares.variable])
        self.share_name = _free_letter("SG", taken)
        self.rest = Symbol(_free_letter("RQ", taken))
        self.inputs = timeline.inputs_of[shares.variable]
        self.chain = Chain(timeline, timeline.rows)
        self.after_weight = self.chain.after(self.inputs)
        self.reached = [
            state for state in self.chain.states if not self.after_weight.isdisjoint((state.node, state.new))
        ]
        self.has_small_jacobians = is_small(shares.zeros) and shares.zeros.squeeze().ndim <= 1

    # Numbers

    def pulled_back(self, grads: Iterable[tuple[State, Array]]) -> Array:
        """Σ grad·∂⁺state/∂w."""
        seeds = []
        for state, grad in grads:
            seeds += self.chain.leaving(state, grad, self.after_weight)
        _, at_inputs = self.chain.walk(seeds, self.after_weight)
        return sum((at_inputs[node] for node in self.inputs if node in at_inputs), self.shares.zeros)

    def immediate(self, layer: Layer, state: State) -> Array:
        """∂⁺state/∂w, as a matrix."""
        columns = np.arange(self.shares.zeros.size)
        return matrix_of(lambda grad: self.pulled_back([(state, grad)]), state.node, layer.elements(state), columns)

    def shaped(self, value: Array) -> Array:
        """A row times a Jacobian is a row."""
        return np.ravel(value) if self.has_small_jacobians else value

    @functools.cached_property
    def bypassing(self) -> Array | None:
        """∂⁺L/∂w, if any path from the weight to the loss meets no state."""
        root = self.timeline.roots[0]
        if root not in self.after_weight or root in self.chain.state_at:
            return None
        _, at_inputs = self.chain.walk(self.timeline.seeds(), self.after_weight)
        return sum((at_inputs[node] for node in self.inputs if node in at_inputs), self.shares.zeros)

    # Symbols

    def share(self, layer: Layer, time: int | str) -> Symbol:
        return layer.symbol(self.share_name, time)

    def term(self, layer: Layer, names: Iterable[str], time: int | str) -> Expression:
        symbols = [layer.symbol(name, time) for name in names]
        return added([times(Partial(LOSS, symbol), Partial(symbol, self.symbol, immediate=True)) for symbol in symbols])

    def formula(self, layer: Layer, top: Element, true: Array) -> list[Expression]:
        if not layer.is_scalar or true.size > 1:
            return []
        return layer.formulas.derivative(top, {Element(node) for node in self.inputs}, self.chain.state_at, true)

    def is_whole_gradient(self, layer: Layer) -> bool:
        """Whether the terms of this layer and sequence are all that there is."""
        is_only_layer = all(state.step.row is layer.row for state in self.reached)
        return is_only_layer and layer.sequences == 1 and self.bypassing is None


def weight_names(shares: Shares) -> dict[TensorInfo, str]:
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
        names[shares.variable] = _free_letter("Wθ" if shares.zeros.ndim == 2 else "wθ", taken)
    return names


def _names_in(timeline: Timeline) -> set[str]:
    in_steps = {name for row in timeline.rows for step in row.steps for name in step.named}
    return in_steps | set(timeline.names.weights.values())


def _free_letter(letters: str, taken: set[str]) -> str:
    """A letter that the program does not use."""
    return next((letter for letter in letters if letter not in taken), unused(letters[0], taken))
