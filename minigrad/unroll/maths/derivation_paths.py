"""The gradient as a sum over paths through time, each with its product of Jacobians."""

import functools
import itertools
from collections.abc import Iterator

import numpy as np

from minigrad.engine import Array
from minigrad.unroll.maths.derivation_layer import LOSS, Layer, shifted
from minigrad.unroll.maths.derivation_style import added, ends_of, times
from minigrad.unroll.maths.derivation_weight import Weight
from minigrad.unroll.maths.document import Block, Line
from minigrad.unroll.maths.notation import Big, Dots, Expression, Partial, Symbol

_MOST_STEPS_OF_PATHS = 4  # the double sum has a line for each pair of steps


def paths(weight: Weight, layer: Layer) -> Iterator[Block]:
    """Nothing, unless the layer has one state that goes from each step to the next."""
    style = layer.style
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
        return times(entering(t), *between, Partial(earlier, weight.symbol, immediate=True))

    def over(index: str, start: int | str, end: int | str, body: Expression) -> Expression:
        return Big("Σ", index, *((end, start) if layer.row.reverse else (start, end)), body)

    double_sum = over("t", first, last, over("k", first, "t", path("t", "k")))
    yield style.heading("The same sum, with products of Jacobians")
    yield style.sentence(
        "Put the recursion into the sum. Each path from a later step back to step {k} gives a term:", k=Symbol("k")
    )
    shares = over("k", first, last, weight.share(layer, "k"))
    left = Partial(LOSS, weight.symbol) if weight.is_whole_gradient(layer) else shares
    yield Line((left, over("k", first, last, path(last, "k")) if is_many_to_one else double_sum))
    t, k = layer.symbol(name, "t"), layer.symbol(name, "k")

    def factor(time: str, by: int) -> Expression:
        return Partial(layer.symbol(name, shifted(time, by)), layer.symbol(name, shifted(time, by - layer.forward)))

    # Matrices do not commute, so the order is written out.
    yield Line((Partial(t, k), times(factor("t", 0), factor("t", -layer.forward), Dots(), factor("k", layer.forward))))
    if layer.cuts or not all(layer.readers[state] for state in states[:-1]):
        return
    is_short = len(states) <= _MOST_STEPS_OF_PATHS
    if layer.is_scalar or (layer.is_small and is_short):
        factors = [layer.jacobian(later, earlier) for earlier, later in itertools.pairwise(states)]
        yield style.sentence("With numbers:")
        yield from _products(layer, factors, is_short)
    if not (layer.is_small and is_short and weight.has_small_jacobians):
        return

    values = []
    for end, later in enumerate(states):
        for start, earlier in enumerate(states[: end + 1]):
            if later in layer.direct and earlier in weight.reached:
                between = [functools.reduce(np.matmul, factors[start:end][::-1])] if start < end else []
                parts = [layer.direct[later], *between, weight.immediate(layer, earlier)]
                values.append(functools.reduce(np.matmul, parts))
                yield style.result(path(later.number, earlier.number), values[-1], times(*map(style.grad, parts)))
    if values:
        yield style.result(left, sum(values), added([style.grad(value) for value in values]))


def _products(layer: Layer, factors: list[Array], is_short: bool) -> Iterator[Line]:
    """∂hₜ/∂hₖ for all pairs of steps that are no neighbours, or only for the two ends of a long sequence."""
    symbols = [layer.of(state) for state in layer.states]
    pairs = itertools.combinations(range(len(symbols)), 2) if is_short else [(0, len(factors))]
    for start, end in pairs:
        if end - start < 2:
            continue
        first, left_out, last = ends_of(list(reversed(range(start, end))))
        names: list[Expression] = [Partial(symbols[at + 1], symbols[at]) for at in first + last]
        numbers = [layer.style.grad(factors[at]) for at in first + last]
        if left_out:
            names.insert(len(first), Dots())
            numbers.insert(len(first), Dots())
        product = functools.reduce(np.matmul, factors[start:end][::-1])
        yield layer.style.result(Partial(symbols[end], symbols[start]), product, times(*names), times(*numbers))
