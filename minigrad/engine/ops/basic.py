"""The ops of an RNN, an LSTM and a GRU.

Each op is a function of arrays. Its decorator gives a symbol and a text for pictures, and then one rule for each input.
A rule is a function of `(grad, y, *inputs)`, where y is the op's output and grad is ∂L/∂y. It returns ∂L/∂input.
If the input was broadcast, the chain rule in graph.py sums that gradient back to the input's own shape.
"""

# Rules name ops that are declared later, whose type mypy has not worked out by then.
# mypy: disable-error-code="has-type"

from typing import Any

import numpy as np

from minigrad.engine.op import Array, Axes, Key, Shape, elementwise, primitive
from minigrad.engine.support.kernels import batch_as_rows, product
from minigrad.engine.support.sums import pairwise_sum
from minigrad.engine.support.total import deferred

# Results such as 1 / 0 = inf are answers, not accidents. `detect_anomaly` finds the unwanted ones.
quiet = np.errstate(all="ignore")


# Arithmetic


@elementwise("+", "a + b | 1 | 1", lambda grad, y, a, b: grad, lambda grad, y, a, b: grad)
def add(a: Array, b: Array) -> Any:
    return a + b


@elementwise("−", "a − b | 1 | −1", lambda grad, y, a, b: grad, lambda grad, y, a, b: -grad)
def subtract(a: Array, b: Array) -> Any:
    return a - b


@elementwise("⊙", "a ⊙ b | b | a", lambda grad, y, a, b: grad * b, lambda grad, y, a, b: grad * a, keeps="inputs")
def multiply(a: Array, b: Array) -> Any:
    """The Hadamard product."""
    return a * b


@elementwise(
    "÷", "a / b | 1 / b | −y / b", lambda grad, y, a, b: grad / b, lambda grad, y, a, b: -grad * y / b, keeps="both"
)
@quiet
def divide(a: Array, b: Array) -> Any:
    return a / b


@elementwise("neg", "−x | −1", lambda grad, y, x: -grad)
def negate(x: Array) -> Any:
    return -x


@elementwise("cast", "x, as dtype | 1", lambda grad, y, x, dtype: cast(grad, x.dtype))
@quiet
def cast(x: Array, dtype: np.dtype[Any]) -> Array:
    """A copy, of the given type."""
    return np.array(x, dtype)


# Activations


@elementwise("tanh", "tanh(x) | 1 − y²", lambda grad, y, x: grad * (1.0 - y * y), keeps="output")
def tanh(x: Array) -> Any:
    return np.tanh(x)


@elementwise("σ", "1 / (1 + e⁻ˣ) | y · (1 − y)", lambda grad, y, x: grad * y * (1.0 - y), keeps="output")
def sigmoid(x: Array) -> Any:
    """1 / (1 + e⁻ˣ) = eˣ / (1 + eˣ)"""
    cap = 11 if x.dtype == np.float16 else 40
    e = np.exp(np.minimum(x, cap))  # above the cap y rounds to 1, and eˣ might overflow
    return e / (1 + e)


# The matrix product y = a @ b. `.mT` is the transpose.


def _matmul_by_a(grad: Any, y: Any, a: Any, b: Any) -> Any:
    """∂L/∂a = grad @ bᵀ"""
    if b.ndim == 1:
        return _outer(grad, b)
    return matmul(grad, b.mT)


@batch_as_rows
def _matmul_by_b(grad: Any, y: Any, a: Any, b: Any) -> Any:
    """∂L/∂b = aᵀ @ grad"""
    if a.ndim == 1:
        return _outer(a, grad)
    return deferred(matmul, a.mT, grad, like=b)  # matmul(a.mT, grad), done later for many time steps at once


@primitive("@", "a @ b | grad @ bᵀ | aᵀ @ grad", _matmul_by_a, _matmul_by_b, keeps="inputs")
def matmul(a: Array, b: Array) -> Any:
    """`a @ b`, of vectors and matrices, or of matrices and batches of them."""
    return product(a, b)


def _outer(u: Any, v: Any) -> Any:
    """u vᵀ, where either may be a single number."""
    if u.ndim == 0 or v.ndim == 0:
        return u * v
    return u[:, None] * v[None]


# Summing and repeating: each is the other's derivative.


@primitive("Σ", "Σ x | grad, for each term", lambda grad, y, x, axes: expand(grad, x.shape))
def sum_(x: Array, axes: Axes) -> Any:
    """`x.sum(axes, keepdims=True)`: the summed axes stay, with size 1."""
    return pairwise_sum(x, axes)


@primitive("expand", "x, repeated | Σ grad, over the repeats", lambda grad, y, x, shape: grad)
def expand(x: Array, shape: Shape) -> Array:
    """The chain rule sums the gradient over the repeats."""
    return np.broadcast_to(x, shape)


# Rearranging: the gradient is rearranged back.


@primitive("reshape", "x, in a new shape | grad, in the shape of x", lambda grad, y, x, shape: reshape(grad, x.shape))
def reshape(x: Array, shape: Shape) -> Array:
    return x.reshape(shape)


def _permute_rule(grad: Any, y: Any, x: Any, axes: Axes) -> Any:
    inverse = [axes.index(axis) for axis in range(len(axes))]
    return permute(grad, tuple(inverse))


@primitive("transpose", "xᵀ | gradᵀ", _permute_rule)
def permute(x: Array, axes: Axes) -> Array:
    return x.transpose(axes)


def _concat_rule(grad: Any, y: Any, axis: int, *parts: Any) -> list[Any]:
    before = (slice(None),) * axis  # a ":" for each axis before this one
    grads = [None]  # the first input is the axis, which has no gradient
    start = 0
    for part in parts:
        stop = start + part.shape[axis]
        grads.append(grad[(*before, slice(start, stop))])
        start = stop
    return grads


@primitive("concat", "the parts, end to end | its own slice of grad", joint_rule=_concat_rule)
def concat(axis: int, *parts: Array) -> Array:
    return np.ascontiguousarray(np.concatenate(parts, axis))


def _stack_rule(grad: Any, y: Any, axis: int, *parts: Any) -> list[Any]:
    before = (slice(None),) * axis
    grads = [None]
    for i in range(len(parts)):
        grads.append(grad[(*before, i)])
    return grads


@primitive("stack", "the parts, on a new axis | its own row of grad", joint_rule=_stack_rule)
def stack(axis: int, *parts: Array) -> Array:
    if axis == 0:
        return np.array(parts)
    return np.ascontiguousarray(np.stack(parts, axis))


# Slicing, and putting a slice back among zeros: each is the other's derivative.


def _index_rule(grad: Any, y: Any, x: Any, key: Key) -> Any:
    """`unindex(grad, x.shape, key)`. It is deferred, so that all the slices of x can share one array of zeros."""
    return deferred(unindex, grad, x.shape, key)


@primitive("slice", "x[key] | grad at key, 0 elsewhere", _index_rule)
def index(x: Array, key: Key) -> Any:
    """Select by integers and slices."""
    return x[key]


@primitive("unslice", "part at key, 0 elsewhere | grad[key]", lambda grad, y, part, shape, key: index(grad, key))
def unindex(part: Array, shape: Shape, key: Key, total: Array | None = None) -> Array:
    """Add `part` at `key` to zeros, or to `total`."""
    if total is None:
        total = np.zeros(shape, part.dtype)
    window = total[key]
    window += part
    return total
