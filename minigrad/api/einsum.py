"""Einstein summation, as a chain of matrix products."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from minigrad.api.operands import promoted, require_tensor
from minigrad.api.tensor import Tensor
from minigrad.engine import shape_error

_GREEK = "αβγδεζηθικλμ"


def einsum(equation: str, *operands: Any) -> Tensor:
    """Multiply tensors whose axes have letters, and sum over the letters that the result lacks.

    Operands are taken from left to right. One operand may not have the same letter twice: use `diag`.

    >>> mg.einsum("bi,ij->bj", mg.ones(2, 3), mg.ones(3, 4)).shape
    (2, 4)
    """
    if isinstance(operands[0], Sequence):
        operands = tuple(operands[0])
    tensors = promoted(*map(require_tensor, operands))
    terms, output = _parse(equation.replace(" ", ""), tensors)
    sizes = _sizes(terms, tensors)

    result = tensors[0]
    letters = terms[0]
    for position in range(1, len(terms)):
        term = terms[position]
        needed_later = output + "".join(terms[position + 1 :])
        shared = _among(letters, term)
        batch = _among(shared, needed_later)
        inner = _without(shared, needed_later)
        rows = _without(letters, term)
        columns = _without(term, letters)

        left = _grouped(result, letters, [batch, rows, inner], sizes)
        right = _grouped(tensors[position], term, [batch, inner, columns], sizes)
        letters = batch + rows + columns
        result = (left @ right).reshape([sizes[letter] for letter in letters])

    summed = _without(letters, output)
    result = _grouped(result, letters, [*output, summed], sizes)
    return result.sum(-1) if summed else result.squeeze(-1)


def _among(letters: str, others: str) -> str:
    return "".join(letter for letter in letters if letter in others)


def _without(letters: str, others: str) -> str:
    return "".join(letter for letter in letters if letter not in others)


def _sizes(terms: Sequence[str], tensors: Sequence[Tensor]) -> dict[str, int]:
    """The size of each letter's axis, after broadcasting."""
    sizes: dict[str, int] = {}
    for term, tensor in zip(terms, tensors, strict=True):
        for letter, size in zip(term, tensor.shape, strict=True):
            (sizes[letter],) = np.broadcast_shapes(size, sizes.get(letter, 1))
    return sizes


def _grouped(x: Tensor, letters: str, groups: Sequence[str], sizes: dict[str, int]) -> Tensor:
    """Reorder the axes of x, which have these letters, and merge each group of them into one axis."""
    full_shape = [sizes[letter] for letter in letters]
    order = [letters.index(letter) for letter in "".join(groups)]
    merged_shape = []
    for group in groups:
        merged_shape.append(math.prod(sizes[letter] for letter in group))
    return x.expand(full_shape).permute(order).reshape(merged_shape)


def _parse(equation: str, tensors: Sequence[Tensor]) -> tuple[list[str], str]:
    """A letter for each axis of each operand, and of the result. The axes of `...` get Greek letters."""
    inputs, arrow, output = equation.partition("->")
    given = inputs.split(",")

    terms = []
    longest_ellipsis = ""
    for term, tensor in zip(given, tensors, strict=False):
        if "..." in term:
            count = max(0, tensor.ndim - len(term) + len("..."))
            ellipsis = _GREEK[:count][::-1]  # α is the last axis, because broadcasting aligns from the right
            longest_ellipsis = max(longest_ellipsis, ellipsis, key=len)
            term = term.replace("...", ellipsis)
        terms.append(term)

    if not arrow:  # the result has the letters that appear once, in alphabetical order
        once = [letter for letter in inputs if letter.isalpha() and inputs.count(letter) == 1]
        output = "..." + "".join(sorted(once))
    output = output.replace("...", longest_ellipsis)

    if len(given) != len(tensors) or not _fits(terms, output, tensors):
        shapes = [tensor.shape for tensor in tensors]
        raise shape_error("einsum", f"{equation!r} does not fit shapes {shapes}: give each axis a letter of its own")
    return terms, output


def _fits(terms: Sequence[str], output: str, tensors: Sequence[Tensor]) -> bool:
    for term, tensor in zip(terms, tensors, strict=True):
        if len(term) != tensor.ndim:
            return False
    for term in [*terms, output]:
        distinct_letters = set(filter(str.isalpha, term))
        if len(distinct_letters) != len(term):
            return False
    return set(output) <= set("".join(terms))
