"""The first half of a derivation: the forward pass, and the recursion for ∂L/∂hₜ from the last step to the first."""

from collections.abc import Iterator

import numpy as np

from minigrad.engine import Array, Node, ops
from minigrad.timeline.wiring import size
from minigrad.unroll.factors import gain, step_back
from minigrad.unroll.maths.derivation_chain import State
from minigrad.unroll.maths.derivation_formulas import Element
from minigrad.unroll.maths.derivation_layer import LOSS, Layer, shifted
from minigrad.unroll.maths.derivation_style import added, equation, is_close, times
from minigrad.unroll.maths.document import Block, Line
from minigrad.unroll.maths.notation import (
    Big,
    Call,
    Dots,
    Expression,
    Negative,
    Norm,
    Number,
    Partial,
    Power,
    Product,
    Sum,
    Symbol,
    Transpose,
)


def forward_pass(layer: Layer) -> Iterator[Block]:
    """The values that the backward pass reads."""
    style, values = layer.style, layer.timeline.values
    if not layer.is_small:
        return
    yield style.sentence("The forward pass gives:")
    for step in dict.fromkeys(state.step for state in layer.shown):
        states = {state.node: state for state in layer.shown if state.step is step}
        cell = set(step.cell or step.nodes)
        named = {node: name for name, node in layer.named(step).items() if node in states or node in cell}
        for node in sorted(named, key=lambda node: (states[node].new if node in states else node).serial):
            symbol = layer.symbol(named[node], step.t + 1)
            if node in states:
                formula = layer.formulas.definition(layer.element(states[node])) if layer.is_scalar else []
                yield equation(symbol, *formula, style.value(layer.picked(states[node], values[node])))
            elif layer.is_scalar and size(node) == layer.sequences and node.op is not ops.index:
                element = Element(node, layer.batch % layer.sequences)
                yield equation(symbol, *layer.formulas.definition(element), style.value(values[node].flat[element.at]))

    def loss(symbol: Symbol, node: Node) -> Line:
        formula = layer.formulas.definition(Element(node)) if layer.is_scalar else []
        return equation(symbol, *formula, style.value(values[node]))

    root = layer.timeline.roots[0]
    if layer.losses:
        shown = {state.number: layer.losses[state] for state in layer.shown}
        yield from (loss(Symbol("L", number), node) for number, node in shown.items())
        symbols: list[Expression] = [Symbol("L", number) for number in shown]
        numbers = [style.value(values[node]) for node in shown.values()]
        if layer.left_out:
            symbols.insert(len(shown) // 2, Dots())
            numbers.insert(len(shown) // 2, Dots())
        yield equation(LOSS, added(symbols), added(numbers), style.value(values[root]))
    elif root in layer.chain.state_at:
        yield Line((LOSS, layer.of(layer.chain.state_at[root]), style.value(values[root])))
    else:
        yield loss(LOSS, root)


def recursion(layer: Layer) -> Iterator[Block]:
    style = layer.style
    yield style.heading("Backward through time")
    if not layer.has_recursion:
        yield style.sentence(
            "A state here reads many earlier states, or other sequences of the batch. "
            "So its gradient has no short recursion, and only the results are shown."
        )
        for state in reversed(layer.shown):
            yield style.result(Partial(LOSS, layer.of(state)), layer.grad(state))
        return

    yield from _rule(layer)
    for state in reversed(layer.shown):
        if layer.left_out and state is _before_the_gap(layer):
            first, last = layer.left_out[0].t + 1, layer.left_out[-1].t + 1
            yield style.sentence("Steps {first} to {last} are not shown.", first=first, last=last)
        yield from _with_numbers(layer, state) if layer.is_small else _with_norms(layer, state)
    yield from _cell_path(layer)


def _before_the_gap(layer: Layer) -> State:
    gap = layer.left_out[0].t
    return [state for state in layer.shown if (state.step.t - gap) * layer.forward < 0][-1]


def _rule(layer: Layer) -> Iterator[Block]:
    """The recursion at any step t, and what its symbols mean."""
    style = layer.style
    last = layer.states[-1]
    h = layer.symbol(last.name, "t")
    is_recurrent = any(offset for links in layer.links.values() for _, offset in links)
    if layer.losses:
        yield style.sentence(
            "The gradient of {h} comes from the loss at step {t}, and from the next step:", h=h, t=Symbol("t")
        )
    elif layer.is_read_early:
        yield style.sentence(
            "{direct} is the gradient that reaches {h} without passing a later state of this layer. "
            "The total derivative {total} adds what comes back from those states:",
            direct=layer.direct_symbol(last.name, "t"),
            total=Partial(LOSS, h),
            h=h,
        )
    elif is_recurrent:
        yield style.sentence(
            "The gradient enters at step {last}. The other steps get theirs by the chain rule:", last=last.number
        )

    for name in reversed(layer.names):
        state = layer.symbol(name, "t")
        terms: list[Expression] = []
        if layer.is_read_early and any(read.name == name for read in layer.direct):
            terms.append(layer.direct_symbol(name, "t"))
        for reader_name, offset in layer.links[name]:
            reader = layer.symbol(reader_name, shifted("t", offset))
            terms.append(times(Partial(LOSS, reader), layer.factor_symbol(reader, state)))
        if layer.links[name] and is_recurrent:
            yield Line((Partial(LOSS, state), added(terms)))
    yield from _elman_factor(layer)

    if not layer.is_plain and any(layer.links.values()):
        name, (reader_name, offset) = next((name, links[0]) for name, links in layer.links.items() if links)
        example = layer.factor_symbol(layer.symbol(reader_name, shifted("t", offset)), layer.symbol(name, "t"))
        yield style.sentence(
            "An immediate derivative, such as {example}, holds this layer's other states fixed.", example=example
        )
    if layer.cuts:
        yield style.sentence(
            "detach() stops the gradient where a state enters step {step}. At each such cut, the factor counts as 0.",
            step=layer.cuts[0].t + 1,
        )
    if layer.is_padded:
        yield style.sentence(
            "This sequence is padded. A padded step only passes the state and its gradient on, so it is not shown."
        )
    if not layer.is_small:
        yield style.sentence(
            "The states are large, so only norms are shown: the spectral norm for a Jacobian. "
            "The norm of a product is not the product of the norms."
        )
    elif layer.is_scalar:
        yield style.sentence("Start at step {last}:", last=layer.shown[-1].number)
    else:
        yield style.sentence(
            "Start at step {last}. The gradient of a state is a row vector:", last=layer.shown[-1].number
        )


def _elman_factor(layer: Layer) -> Iterator[Line]:
    """diag(1 − h²) W, for a vector state whose factor is that at every step shown."""
    timeline = layer.timeline
    if layer.is_scalar or not layer.is_plain or len(layer.row.recurrent) != 1:
        return
    (weight,) = layer.row.recurrent
    name, matrix = layer.style.weight_names.get(weight), timeline.values[timeline.inputs_of[weight][0]]
    pairs = [(later, earlier) for earlier in layer.shown for later in layer.readers[earlier]]
    if not name or not pairs or any(matrix.shape != (len(layer.elements(later)),) * 2 for later, _ in pairs):
        return

    def is_the_factor(later: State, earlier: State, matrix: Array) -> bool:
        probe = _probe(layer, later)
        sent = layer.sent_back(later, earlier, probe)
        slope = 1 - layer.picked(later, timeline.values[later.node]) ** 2
        return sent is not None and is_close(layer.picked(earlier, sent), layer.picked(later, probe) * slope @ matrix)

    h, following = (layer.symbol(layer.names[0], shifted("t", by)) for by in (0, layer.forward))
    diagonal = Call("diag", (Sum((Number(1), Negative(Power(following, Number(2))))),))
    for symbol, candidate in ((Symbol(name), matrix), (Transpose(Symbol(name)), matrix.T)):
        if all(is_the_factor(later, earlier, candidate) for later, earlier in pairs):
            yield Line((Partial(following, h), Product((diagonal, symbol))))
            return


def _probe(layer: Layer, state: State) -> Array:
    """A gradient with no pattern. Two Jacobians that agree on it are equal, but for a rare chance."""
    elements = layer.elements(state)
    probe = np.zeros(state.node.shape, state.node.dtype)
    probe.flat[elements] = np.random.default_rng(0).uniform(1, 2, len(elements))
    return probe


def _with_numbers(layer: Layer, state: State) -> Iterator[Line]:
    """Each factor of one step of the recursion, and then that step."""
    style = layer.style
    symbol = layer.of(state)
    readers = layer.readers[state]

    def formula(top: Element, true: Array) -> list[Expression]:
        element = layer.element(state)
        bottom = {element, Element(state.node, element.at)}
        return layer.formulas.derivative(top, bottom, layer.chain.state_at, true) if layer.is_scalar else []

    symbols: list[Expression] = []
    numbers: list[Expression] = []
    if state in layer.direct:
        direct = layer.direct[state]
        name = layer.direct_symbol(state.name, state.number)
        working = formula(Element(layer.losses.get(state, layer.timeline.roots[0])), direct)
        if not readers:
            yield style.result(Partial(LOSS, symbol), direct, name if layer.is_read_early else None, *working)
            return
        yield style.result(name, direct, *working)
        symbols.append(name)
        numbers.append(style.grad(direct))
    for reader in readers:
        name = layer.factor_symbol(layer.of(reader), symbol)
        jacobian = layer.jacobian(reader, state)
        yield style.result(name, jacobian, *formula(layer.element(reader), jacobian))
        symbols.append(times(Partial(LOSS, layer.of(reader)), name))
        numbers.append(times(style.grad(layer.grad(reader)), style.grad(jacobian)))
    working = [added(symbols), added(numbers)] if symbols else []
    yield style.result(Partial(LOSS, symbol), layer.grad(state), *working)


def _with_norms(layer: Layer, state: State) -> Iterator[Line]:
    style = layer.style
    for reader in layer.readers[state] if layer.is_plain else ():
        name = Partial(layer.of(reader), layer.of(state))
        yield Line((Norm(name, "2"), style.grad(abs(gain(layer.jacobian(reader, state))))))
    yield style.result(Partial(LOSS, layer.of(state)), layer.grad(state))


def _forget_gate(layer: Layer, state: State) -> Node | None:
    """The f of c = f ⊙ c + …, in a cell with several states."""
    step = state.step
    old = step.incoming.get(state.name)
    if old is None or len(layer.names) < 2 or state.new.op is not ops.add or step in layer.cuts:
        return None
    if not layer.is_running(step) or not layer.receives_earlier_state(step, state.name):
        return None
    products = [term for term in state.new.parents if term.op is ops.multiply and old in term.parents]
    gates = [gate for term in products for gate in term.parents if gate.op is ops.sigmoid]
    return next((gate for gate in gates if gate.shape == state.node.shape and gate in step.named.values()), None)


def _cell_path(layer: Layer) -> Iterator[Block]:
    """An LSTM's ∂cₜ/∂cₜ₋₁ is its forget gate."""
    style, timeline = layer.style, layer.timeline
    gates = {state: gate for state in layer.states if (gate := _forget_gate(layer, state))}
    gates = {state: gate for state, gate in gates.items() if state.name == next(iter(gates)).name}
    forget = {state: layer.picked(state, timeline.values[gate]) for state, gate in gates.items()}
    shown = [state for state in layer.shown if state in gates]

    def is_the_factor(state: State) -> bool:
        probe = _probe(layer, state)
        sent = step_back(timeline, state.step, state.name)(probe)
        if sent is None or sent.shape != probe.shape:
            return False
        return is_close(layer.picked(state, sent), layer.picked(state, probe) * forget[state])

    # After `h = c = zeros(...)`, the first step's c has more paths than one.
    shown = [state for state in shown if state.step is not layer.row.as_run()[0] or is_the_factor(state)]
    if not shown or not all(map(is_the_factor, shown)):
        return
    c = shown[-1].name
    f = next(name for name, node in shown[-1].step.named.items() if node is gates[shown[-1]])

    def factor(time: int | str, before: int | str) -> tuple[Expression, Expression]:
        gate = layer.symbol(f, time)
        name = Partial(layer.symbol(c, time), layer.symbol(c, before), immediate=True)
        return name, gate if layer.is_scalar else Call("diag", (gate,))

    def line(sides: tuple[Expression, ...], diagonal: Array) -> Line:
        if not layer.is_small:
            return Line((*(Norm(side, "2") for side in sides), style.grad(np.abs(diagonal).max())))
        numbers = style.grad(diagonal)
        return Line((*sides, numbers if layer.is_scalar else Call("diag", (numbers,))))

    yield style.heading("The cell path")
    yield style.sentence("From one cell state to the next, the factor is the forget gate:")
    yield Line(factor("t", shifted("t", -layer.forward)))
    for state in shown:
        yield line(factor(state.number, state.number - layer.forward), forget[state])

    path = [state for state in gates if state.step is not layer.row.as_run()[0]]
    numbers = sorted(state.number for state in path)
    if len(path) > 1 and numbers[-1] - numbers[0] + 1 == len(path):
        start = layer.symbol(c, path[0].number - layer.forward)
        yield style.sentence(
            "So this path from {last} back to {first} multiplies the gradient by:", last=layer.of(path[-1]), first=start
        )
        product = np.prod([forget[state] for state in path], axis=0, dtype=np.float64)
        yield line((Big("Π", "t", numbers[0], numbers[-1], factor("t", "")[1]),), product)
