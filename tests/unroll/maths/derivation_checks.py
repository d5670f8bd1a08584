"""Checks every "=" of a derivation, by evaluating the text of each side."""

import dataclasses

import numpy as np

from minigrad.unroll.maths.document import Line
from minigrad.unroll.maths.notation import Big, Dots, Expression, Index, Norm, Partial, Product, Sum, Symbol
from tests.unroll.maths.evaluating import evaluate


def lines(document):
    return [block for block in document.blocks if isinstance(block, Line)]


def results(document):
    """The number that each line ends in, by its left side."""
    found = {}
    for line in lines(document):
        last = line.sides[-1]
        if not symbols_in(last):
            names = [line.sides[0], *(side for side in line.sides if isinstance(side, Partial))]
            for name in names:
                found.setdefault(name.text, evaluate(last.text))
    return found


def symbols_in(expression):
    found = []
    rebuilt(expression, lambda part: found.append(part) if isinstance(part, Symbol | Dots) else None)
    return found


def derivatives_in(expression):
    found = []
    rebuilt(expression, lambda part: found.append(part) if isinstance(part, Partial) else None)
    return found


def rebuilt(item, change):
    """The formula, with each part that `change` has an answer for replaced."""
    if isinstance(item, tuple):
        return tuple(rebuilt(part, change) for part in item)
    if not isinstance(item, Expression):
        return item
    parts = {field.name: getattr(item, field.name) for field in dataclasses.fields(item)}
    return change(item) or type(item)(**{name: rebuilt(part, change) for name, part in parts.items()})


def at(expression, **indices):
    """With numbers for t and k, and each Σ and Π written out."""

    def number(time):
        if not isinstance(time, str):
            return time
        return indices[time[0]] + int(time[1:] or 0)

    def change(part):
        if isinstance(part, Symbol):
            return Symbol(part.name, number(part.time), str(indices.get(part.layer, part.layer)))
        if isinstance(part, Big):
            steps = range(number(part.low), number(part.high) + 1)
            terms = tuple(at(part.body, **indices | {part.index: step}) for step in steps)
            return Sum(terms) if part.sign == "Σ" else Product(terms)
        return None

    return rebuilt(expression, change)


def value_of(expression, known, missing=None):
    """Raises KeyError for a symbol that is not known, unless `missing` stands in for it."""
    symbols = {}

    def change(part):
        if not isinstance(part, Symbol | Partial | Index) and not (isinstance(part, Norm) and part.text in known):
            return None
        name = f"value{len(symbols)}"
        if isinstance(part, Partial) and part.top == part.bottom:
            symbols[name] = 1
        elif isinstance(part, Index) and part.text not in known:
            symbols[name] = known[part.of.text][tuple(map(int, part.index.split(",")))]
        else:
            symbols[name] = known[part.text] if missing is None else known.get(part.text, missing)
        return Symbol(name)

    return evaluate(rebuilt(expression, change).text, symbols)


def check(document, given=None, steps=(), strict=False):
    """Returns how many sides were compared. With `strict`, every symbol must be known.

    A rule for any step is tried at each of `steps`. In the recursion, a factor that has no line is zero.
    """
    known = results(document) | (given or {})
    compared = 0
    for line in lines(document):
        sides = [side for side in line.sides if Dots() not in symbols_in(side)]
        times = [part.time for part in symbols_in(sides[0])]
        is_rule = any(isinstance(time, str) for time in times) and not isinstance(sides[0], Big)
        for step in steps if is_rule else [None]:
            concrete = [at(side, t=step, k=step) for side in sides]
            if is_rule and concrete[0].text not in known:
                continue
            factors = [part for part in derivatives_in(tuple(concrete[1:])) if part.top.name != "L"]
            has_factors = is_rule and any(part.text in known for part in factors)
            is_recursion = concrete[0].text.startswith("∂L/")
            values = []
            for side in concrete:
                try:
                    values.append(value_of(side, known, missing=0 if has_factors and is_recursion else None))
                except KeyError:
                    if strict and not is_rule:
                        raise
            for value in values[1:]:
                message = " = ".join(side.text for side in concrete)
                np.testing.assert_allclose(
                    np.squeeze(value), np.squeeze(values[0]), rtol=1e-4, atol=1e-6, err_msg=message
                )
                compared += 1
    return compared
