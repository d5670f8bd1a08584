"""The ops of an RNN, an LSTM and a GRU.

A rule is `(grad, y, *inputs)`, where y is the op's output and grad is ∂L/∂y. It may return a gradient of the
broadcast shape: the chain rule in graph.py sums that back to the input's own.
"""

# Rules name ops that are declared later, whose type mypy has not worked out by then.
# mypy: disable-error-code="has-type"

import math
import sys
from typing import Any

import numpy as np

from minigrad.engine.op import Array, Axes, Key, Shape, elementwise, primitive
from minigrad.engine.support.total import deferred, pairwise_sum, product, repeated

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
    """eˣ / (1 + eˣ). Beyond the cap that rounds to 1, so capping x avoids overflow and changes nothing."""
    cap, one = _CAP_AND_ONE[x.itemsize]
    e = np.exp(np.minimum(x, cap))
    return e / (one + e)


# For each size of float. They are arrays because NumPy takes longer to convert a number than to add a small array.
_CAP_AND_ONE = {size: (np.array(cap, f"f{size}"), np.array(1, f"f{size}")) for size, cap in [(2, 11), (4, 40), (8, 40)]}


# The matrix product


def _matmul_by_a(grad: Any, y: Any, a: Any, b: Any) -> Any:
    """grad @ bᵀ"""
    return _outer(grad, b) if b.ndim == 1 else matmul(grad, b.mT)


def _matmul_by_b(grad: Any, y: Any, a: Any, b: Any) -> Any:
    """aᵀ @ grad"""
    if a.ndim > b.ndim == 2:
        a, grad = _as_rows(a), _as_rows(grad)
    return _outer(a, grad) if a.ndim == 1 else deferred(matmul, a.mT, grad, like=b)


@primitive("@", "a @ b | grad @ bᵀ | aᵀ @ grad", _matmul_by_a, _matmul_by_b, keeps="inputs")
def matmul(a: Array, b: Array) -> Any:
    """Of vectors and matrices, or of matrices and batches of them."""
    if a.ndim > b.ndim == 2:
        return product(_as_rows(a), b).reshape(*a.shape[:-1], b.shape[1])
    return product(a, b) if b.ndim <= 2 else np.matmul(a, b, order="C")


if sys.platform == "darwin":  # Apple's BLAS reports divisions by zero that did not happen
    matmul.forward = quiet(matmul.forward)


def _outer(u: Any, v: Any) -> Any:
    """u vᵀ, where either may be a single number."""
    return u[:, None] * v[None] if u.ndim and v.ndim else u * v


def _as_rows(x: Any) -> Any:
    """Fold the leading axes into one, so that a batch of products is one large product."""
    return x.reshape(math.prod(x.shape[:-1]), x.shape[-1])


# Summing and repeating: each is the other's derivative.


@primitive("Σ", "Σ x | grad, for each term", lambda grad, y, x, axes: expand(grad, x.shape))
def sum_(x: Array, axes: Axes) -> Any:
    """The summed axes stay, with size 1."""
    return pairwise_sum(x, axes)


@primitive("expand", "x, repeated | Σ grad, over the repeats", lambda grad, y, x, shape: grad)
def expand(x: Array, shape: Shape) -> Array:
    return repeated(x, shape)


# Rearranging: the gradient is rearranged back.


@primitive("reshape", "x, in a new shape | grad, in the shape of x", lambda grad, y, x, shape: reshape(grad, x.shape))
def reshape(x: Array, shape: Shape) -> Array:
    return x.reshape(shape)


def _permute_rule(grad: Any, y: Any, x: Any, axes: Axes) -> Any:
    return permute(grad, tuple([axes.index(axis) for axis in range(len(axes))]))


@primitive("transpose", "xᵀ | gradᵀ", _permute_rule)
def permute(x: Array, axes: Axes) -> Array:
    return x.transpose(axes)


def _concat_rule(grad: Any, y: Any, axis: int, *parts: Any) -> list[Any]:
    grads, start, before = [None], 0, (slice(None),) * axis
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
    return [None, *(grad[(*before, i)] for i in range(len(parts)))]


@primitive("stack", "the parts, on a new axis | its own row of grad", joint_rule=_stack_rule)
def stack(axis: int, *parts: Array) -> Array:
    return np.array(parts) if axis == 0 else np.ascontiguousarray(np.stack(parts, axis))


# Slicing, and putting a slice back among zeros: each is the other's derivative.


@primitive("slice", "x[key] | grad at key, 0 elsewhere", lambda grad, y, x, key: deferred(unindex, grad, x.shape, key))
def index(x: Array, key: Key) -> Any:
    """Select by integers and slices."""
    return x[key]


@primitive("unslice", "part at key, 0 elsewhere | grad[key]", lambda grad, y, part, shape, key: index(grad, key))
def unindex(part: Array, shape: Shape, key: Key, total: Array | None = None) -> Array:
    """Add `part` at `key` to zeros, or to `total`."""
    total = np.zeros(shape, part.dtype) if total is None else total
    window = total[key]
    window += part
    return total
