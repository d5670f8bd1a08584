"""Algebraic simplifications, which `Program.apply` tries on each new value.

A rewrite gets the program, the value and the value's operands. It returns an equal value that is cheaper, or None.
"""

from typing import Any

import numpy as np

from minigrad.engine import Op, Shape, ops
from minigrad.scan.compiler.program import (
    ZEROS,
    Piece,
    Program,
    Rewrite,
    Value,
    is_batched_multiply,
    pieces,
    sliced_range,
)


def _matmul(program: Program, value: Value, a: Value, b: Value) -> Value | None:
    is_batch_of_outer_products = a.shape[-1] == 1 and b.ndim > 2
    if is_batch_of_outer_products:
        return program.apply(ops.multiply, a, b)

    a_is_weight = not a.varies and a.ndim == 2
    if a_is_weight and b.varies and b.ndim == 1:  # W @ v = v @ Wᵀ
        return program.apply(ops.matmul, b, program.transposed(a))

    b_is_weight = not b.varies and b.ndim == 2
    if b_is_weight and _is_concat(a, axis=a.ndim - 1):
        return _split_product(program, a, b)
    return None


def _split_product(program: Program, concat: Value, weight: Value) -> Value | None:
    """[x; h] @ W = x @ W₁ + h @ W₂. The first term can then move out of the loop."""
    sources = {part.source for part in concat.parents}
    if len(sources) == 1:
        return None
    blocks = []
    for start, part in pieces(concat):
        rows = slice(start, start + part.shape[-1])
        blocks.append(program.apply(ops.index, weight, (rows,)))
    terms = []
    for part, block in zip(concat.parents, blocks, strict=True):
        terms.append(program.apply(ops.matmul, part, block))
    total = terms[0]
    for term in terms[1:]:
        total = program.apply(ops.add, total, term)
    return total


def _index(program: Program, value: Value, x: Value, key: tuple[Any, ...]) -> Value | None:
    """A slice of concatenated weights, as `_split_product` takes it, is one of the original weights."""
    taken = sliced_range(key, x.shape)
    if taken is None or x.varies:
        return _as_reshape(program, value, x, key)

    if x.op is ops.permute and x.operands[1] == (1, 0):  # Wᵀ[i:j] = W[:, i:j]ᵀ
        part = slice(taken.start, taken.stop)
        swapped_key = (slice(None), part) if taken.axis == 0 else (part,)
        return program.transposed(program.apply(ops.index, x.operands[0], swapped_key))

    if _is_concat(x, taken.axis):
        for piece in pieces(x):
            if piece.start == taken.start and _are_alike(piece.part, value):
                return piece.part
    return None


def _unindex(program: Program, value: Value, part: Value, shape: Shape, key: tuple[Any, ...]) -> Value | None:
    """Write a slice's gradient as a concatenation with zeros, so that `_add` can merge it with its neighbours."""
    taken = sliced_range(key, shape)
    if taken is None:
        return _as_reshape(program, value, part, key)
    return _concat_with_zeros(program, value, taken.axis, [Piece(taken.start, part)])


def _as_reshape(program: Program, value: Value, x: Value, key: tuple[Any, ...]) -> Value | None:
    """An index that takes every element, in order, is a reshape."""
    has_step = any(type(item) is slice and item.step for item in key)
    if has_step or x.size != value.size:
        return None
    return program.apply(ops.reshape, x, value.shape)


def _add(program: Program, value: Value, a: Any, b: Any) -> Value | None:
    """[u; 0] + [0; v] = [u; v]"""
    for term in (a, b):
        if not isinstance(term, Value) or term.op is not ops.concat or term.shape != value.shape:
            return None
    axis = a.operands[0]
    if b.operands[0] != axis:
        return None
    nonzero = [piece for piece in pieces(a) + pieces(b) if piece.part.op is not ZEROS]
    nonzero.sort(key=lambda piece: piece.start)
    return _concat_with_zeros(program, value, axis, nonzero)


def _concat_with_zeros(program: Program, whole: Value, axis: int, placed: list[Piece]) -> Value | None:
    """A value like `whole` that holds the pieces, with zeros in the gaps. None if the pieces overlap."""

    def zeros(length: int) -> Value:
        shape = list(whole.shape)
        shape[axis] = length
        return program.apply(ZEROS, tuple(shape), whole.dtype)

    parts = []
    end = 0
    for start, part in placed:
        if start < end:
            return None
        if start > end:
            parts.append(zeros(start - end))
        parts.append(part)
        end = start + part.shape[axis]

    length = whole.shape[axis]
    if length < end:
        return None
    if length > end:
        parts.append(zeros(length - end))
    return program.apply(ops.concat, axis, *parts)


def _multiply(program: Program, value: Value, a: Any, b: Any) -> Value | None:
    """Broadcast as late as possible."""
    if len(value.parents) != 2:
        return None

    if a.op is ops.expand:  # expand(u) ⊙ b = u ⊙ b
        u = a.parents[0]
        if np.broadcast_shapes(u.shape, b.shape) == a.shape:
            return program.apply(ops.multiply, u, b)

    if is_batched_multiply(value) and is_batched_multiply(a):  # (u ⊙ v) ⊙ b = (u ⊙ b) ⊙ v, for small u and b
        u, v = a.parents
        if u.shape == b.shape and b.shape != value.shape:
            small_product = program.apply(ops.multiply, u, b)
            return program.apply(ops.multiply, small_product, v)
    return None


def _sum(program: Program, value: Value, x: Value, axes: tuple[int, ...]) -> Value | None:
    """sum(matrices ⊙ vectors) along one axis is a batch of matrix-vector products, which BLAS does."""
    if not is_batched_multiply(x):
        return None
    vectors, matrices = sorted(x.parents, key=lambda factor: factor.size)
    vector_shape = (1,) * (x.ndim - vectors.ndim) + vectors.shape
    broadcast_axes = [axis for axis in range(x.ndim) if vector_shape[axis] != x.shape[axis]]
    if matrices.shape != x.shape or len(broadcast_axes) != 1 or len(axes) != 1:
        return None
    kept_axis = broadcast_axes[0]
    summed_axis = axes[0]
    if kept_axis == summed_axis:
        return None

    matrix_axes = sorted([kept_axis, summed_axis])
    batch_axes = [axis for axis in range(x.ndim) if axis not in matrix_axes]
    order = batch_axes + matrix_axes
    order_with_last_two_swapped = batch_axes + matrix_axes[::-1]
    vectors = program.apply(ops.reshape, vectors, vector_shape)
    vectors = program.apply(ops.permute, vectors, tuple(order_with_last_two_swapped))
    matrices = program.apply(ops.permute, matrices, tuple(order))
    if kept_axis < summed_axis:
        product = program.apply(ops.matmul, matrices, vectors)
    else:
        product = program.apply(ops.matmul, vectors, matrices)
    inverse_order = np.argsort(order).tolist()
    return program.apply(ops.permute, product, tuple(inverse_order))


def _power(program: Program, value: Value, base: Value, exponent: Any) -> Value | None:
    """Strength reduction: x² = x ⊙ x, and x³ = x² ⊙ x."""
    if isinstance(exponent, Value) or value.dtype != base.dtype or exponent not in (1, 2, 3):
        return None
    if exponent == 1:
        return base
    lower_power = program.apply(ops.power, base, exponent - 1)
    return program.apply(ops.multiply, lower_power, base)


def _permute(program: Program, value: Value, x: Value, axes: tuple[int, ...]) -> Value | None:
    """Drop a permutation that undoes the previous one, or that moves no axis."""
    identity = sorted(axes)
    if x.op is ops.permute:
        earlier_axes = x.operands[1]
        if [earlier_axes[axis] for axis in axes] == identity:
            return x.parents[0]
    return x if list(axes) == identity else None


def _drop_if_unchanged(program: Program, value: Value, x: Value, argument: Any) -> Value | None:
    return x if _are_alike(x, value) else None


def _is_concat(value: Value, axis: int) -> bool:
    return value.op is ops.concat and value.operands[0] == axis


def _are_alike(a: Value, b: Value) -> bool:
    return a.shape == b.shape and a.dtype == b.dtype


REWRITES: dict[Op, Rewrite] = {
    ops.matmul: _matmul,
    ops.index: _index,
    ops.unindex: _unindex,
    ops.add: _add,
    ops.multiply: _multiply,
    ops.sum_: _sum,
    ops.power: _power,
    ops.permute: _permute,
    ops.reshape: _drop_if_unchanged,
    ops.expand: _drop_if_unchanged,
    ops.cast: _drop_if_unchanged,
}
