"""Einstein summation, as a chain of matrix products."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from minigrad.api.operands import promoted, require_tensor
from minigrad.api.tensor import Tensor
from minigrad.engine import shape_error


def einsum(equation: str, *operands: Any) -> Tensor:
    """Multiply tensors whose axes have letters, and sum over the letters that the result lacks.

    Operands are taken from left to right. One operand may not have the same letter twice: use `diag`.

    >>> mg.einsum("bi,ij->bj", mg.ones(2, 3), mg.ones(3, 4)).shape
    (2, 4)
    """
    tensors = promoted(*map(require_tensor, operands[0] if isinstance(operands[0], Sequence) else operands))
    terms, output = _letters(equation.replace(" ", ""), tensors)
    sizes: dict[str, int] = {}
    for term, x in zip(terms, tensors, strict=True):
        sizes |= {c: np.broadcast_shapes(n, sizes.get(c, 1))[0] for c, n in zip(term, x.shape, strict=True)}

    def grouped(x: Tensor, term: Sequence[str], *groups: list[str]) -> Tensor:
        x = x.expand([sizes[c] for c in term]).permute([term.index(c) for group in groups for c in group])
        return x.reshape([math.prod(sizes[c] for c in group) for group in groups])

    result, have = tensors[0], list(terms[0])
    for position, term in enumerate(terms[1:], 1):
        wanted = output + "".join(terms[position + 1 :])
        batch = [c for c in have if c in term and c in wanted]
        inner = [c for c in have if c in term and c not in wanted]
        rows, columns = [c for c in have if c not in term], [c for c in term if c not in have]
        product = grouped(result, have, batch, rows, inner) @ grouped(tensors[position], term, batch, inner, columns)
        have = batch + rows + columns
        result = product.reshape([sizes[c] for c in have])
    summed = [c for c in have if c not in output]
    result = grouped(result, have, *([c] for c in output), summed)
    return result.sum(-1) if summed else result.squeeze(-1)


def _letters(equation: str, tensors: Sequence[Tensor]) -> tuple[list[str], str]:
    """A letter for each axis of each operand, and of the result. The axes of `...` get Greek ones, from the right."""
    left, arrow, right = equation.partition("->")
    given = left.split(",")
    dots = ["αβγδεζηθικλμ"[: max(0, x.ndim + 3 - len(term))][::-1] for term, x in zip(given, tensors, strict=False)]
    terms = [term.replace("...", letters) for term, letters in zip(given, dots, strict=False)]
    once = "".join(sorted(c for c in left if c.isalpha() and left.count(c) == 1))
    longest = max((letters for term, letters in zip(given, dots, strict=False) if "..." in term), key=len, default="")
    output = (right if arrow else f"...{once}").replace("...", longest)
    fits = len(given) == len(tensors) and [len(term) for term in terms] == [x.ndim for x in tensors]
    distinct = all(len(term) == len(set(filter(str.isalpha, term))) for term in [*terms, output])
    if not (fits and distinct and set(output) <= set("".join(terms))):
        shapes = [x.shape for x in tensors]
        raise shape_error("einsum", f"{equation!r} does not fit shapes {shapes}: give each axis a letter of its own")
    return terms, output
