"""The remaining primitives. They are declared as those in basic.py are, and BPTT needs none of them."""

# Rules name ops that are declared later, whose type mypy has not worked out by then.
# mypy: disable-error-code="has-type"

import functools
import math
from typing import Any

import numpy as np

from minigrad.engine.op import Array, Axes, Key, Shape, elementwise, primitive
from minigrad.engine.ops.basic import cast, quiet, reshape, sigmoid, sum_
from minigrad.engine.support.formulas import formula
from minigrad.engine.support.sums import pairwise_sum, widened
from minigrad.engine.support.total import deferred

# Where PyTorch's result is contiguous ours is too, so that `reshape` gives a view of it in both.
_in_order = functools.partial(np.asarray, order="C")


# Arithmetic


def _remainder_by_b(grad: Any, y: Any, a: Any, b: Any) -> Any:
    return -grad * floor_divide(a, b)


@elementwise("mod", "a − ⌊a / b⌋ · b | 1 | −⌊a / b⌋", lambda grad, y, a, b: grad, _remainder_by_b, keeps="inputs")
@quiet
def remainder(a: Array, b: Array) -> Any:
    return a % b


def _power_base(grad: Any, y: Any, a: Any, b: Any) -> Any:
    # At a = b = 0 the textbook rule gives 0 · ∞; the slope of a⁰ is 0.
    if isinstance(b, int | float):
        exponent = b - 1 if b != 0 else 0
        return grad * b * a**exponent
    is_zero_or_nan = (a == 0) | (a != a)
    scaled = grad * b
    base = where(is_zero_or_nan & (b == 0), 1, a)
    return scaled * base ** (b - 1)


def _power_exponent(grad: Any, y: Any, a: Any, b: Any) -> Any:
    return grad * y * log(where((a == 0) & (b >= 0), 1, a))


@elementwise("pow", "aᵇ | b · aᵇ⁻¹ | y · log(a)", _power_base, _power_exponent, keeps="both")
@quiet
def power(a: Array, b: Array) -> Any:
    return a**b


# Functions of one element


@elementwise("relu", "max(x, 0) | [x > 0]", lambda grad, y, x: where(y <= 0, 0, grad), keeps="output")
def relu(x: Array) -> Any:
    return np.maximum(x, 0)


@elementwise("softplus", "log(1 + eˣ) | σ(x)", lambda grad, y, x: grad * sigmoid(x), keeps="inputs")
@quiet
def softplus(x: Array) -> Any:
    """log(1 + eˣ), without overflow."""
    return np.maximum(x, 0) + np.log1p(np.exp(-np.abs(x)))


@elementwise("exp", "eˣ | y", lambda grad, y, x: grad * y, keeps="output")
@quiet
def exp(x: Array) -> Any:
    return np.exp(x)


@elementwise("log", "log(x) | 1 / x", lambda grad, y, x: grad / x, keeps="inputs")
@quiet
def log(x: Array) -> Any:
    return np.log(x)


# In floats, a composition of exp and log would round or overflow where these do not.


@elementwise("expm1", "eˣ − 1 | eˣ", lambda grad, y, x: grad * exp(x), keeps="inputs")
@quiet
def expm1(x: Array) -> Any:
    return np.expm1(x)


@elementwise("log1p", "log(1 + x) | 1 / (1 + x)", lambda grad, y, x: grad / (1.0 + x), keeps="inputs")
@quiet
def log1p(x: Array) -> Any:
    return np.log1p(x)


@elementwise("log2", "log(x) / log(2) | 1 / (x · log(2))", lambda grad, y, x: grad / (x * math.log(2)), keeps="inputs")
@quiet
def log2(x: Array) -> Any:
    return np.log2(x)


@elementwise("sinh", "sinh(x) | cosh(x)", lambda grad, y, x: grad * cosh(x), keeps="inputs")
@quiet
def sinh(x: Array) -> Any:
    return np.sinh(x)


@elementwise("cosh", "cosh(x) | sinh(x)", lambda grad, y, x: grad * sinh(x), keeps="inputs")
@quiet
def cosh(x: Array) -> Any:
    return np.cosh(x)


@elementwise(
    "logaddexp",
    "log(exp(a) + exp(b)) | σ(a − b) | σ(b − a)",
    lambda grad, y, a, b: grad * sigmoid(a - b),
    lambda grad, y, a, b: grad * sigmoid(b - a),
    keeps="inputs",
)
@quiet
def logaddexp(a: Array, b: Array) -> Any:
    return np.logaddexp(a, b)


@elementwise("√", "√x | 1 / (2y)", lambda grad, y, x: grad / (2.0 * y), keeps="output")
@quiet
def sqrt(x: Array) -> Any:
    return np.sqrt(x)


@elementwise("sin", "sin(x) | cos(x)", lambda grad, y, x: grad * cos(x), keeps="inputs")
@quiet
def sin(x: Array) -> Any:
    return np.sin(x)


@elementwise("cos", "cos(x) | −sin(x)", lambda grad, y, x: -grad * sin(x), keeps="inputs")
@quiet
def cos(x: Array) -> Any:
    return np.cos(x)


@elementwise("abs", "abs(x) | sign(x)", lambda grad, y, x: where(x < 0, -grad, grad * (x > 0)), keeps="inputs")
def abs_(x: Array) -> Any:
    return np.abs(x)


# Choices


def _share_of_winner(grad: Any, loses: Any, ties: Any) -> Any:
    return where(loses, 0, where(ties, grad / 2, grad))


@elementwise(
    "max",
    "max(a, b) | [a > b], ½ at a tie | [b > a], ½ at a tie",
    lambda grad, y, a, b: _share_of_winner(grad, a < b, a == b),
    lambda grad, y, a, b: _share_of_winner(grad, b < a, a == b),
    keeps="inputs",
)
def maximum(a: Array, b: Array) -> Any:
    return np.maximum(a, b)


@elementwise(
    "min",
    "min(a, b) | [a < b], ½ at a tie | [b < a], ½ at a tie",
    lambda grad, y, a, b: _share_of_winner(grad, a > b, a == b),
    lambda grad, y, a, b: _share_of_winner(grad, b > a, a == b),
    keeps="inputs",
)
def minimum(a: Array, b: Array) -> Any:
    return np.minimum(a, b)


@elementwise(
    "clamp",
    "max(a, b) | [a ≥ b] | [a < b]",
    lambda grad, y, a, b: where(a >= b, grad, 0),
    lambda grad, y, a, b: where(a < b, grad, 0),
    keeps="inputs",
)
def clamp_min(a: Array, b: Array) -> Any:
    """Unlike `maximum`, it gives all of the gradient to a at a tie, and none to a NaN."""
    return np.maximum(a, b)


@elementwise(
    "clamp",
    "min(a, b) | [a ≤ b] | [a > b]",
    lambda grad, y, a, b: where(a <= b, grad, 0),
    lambda grad, y, a, b: where(a > b, grad, 0),
    keeps="inputs",
)
def clamp_max(a: Array, b: Array) -> Any:
    return np.minimum(a, b)


@elementwise(
    "where",
    "a if condition, else b | 0 | [condition] | [not condition]",
    None,
    lambda grad, y, condition, a, b: where(condition, grad, 0),
    lambda grad, y, condition, a, b: where(condition, 0, grad),
    keeps="inputs",
)
def where(condition: Array, a: Array, b: Array) -> Any:
    return np.where(condition, a, b)


# Reductions. The reduced axes stay, with size 1.


def _amax_rule(grad: Any, y: Any, x: Any, axes: Axes) -> Any:
    winners = cast(x == y, y.dtype)
    return grad * winners / sum_(winners, axes)


@primitive("max", "max(x) | grad, shared by the largest", _amax_rule, keeps="both")
def amax(x: Array, axes: Axes) -> Any:
    return _in_order(np.maximum.reduce(x, axes, keepdims=True))


@primitive("logsumexp", "log Σ eˣ | grad · eˣ⁻ʸ", lambda grad, y, x, axes: grad * exp(x - y), keeps="both")
@quiet
def logsumexp(x: Array, axes: Axes) -> Any:
    peak = x.max(axes, keepdims=True, initial=-np.inf)
    peak = np.where(np.isfinite(peak), peak, 0)
    total = pairwise_sum(np.exp(widened(x) - peak), axes)
    return _in_order(peak + np.log(total), x.dtype)


@formula
def _log_softmax_rule(grad: Any, y: Any, x: Any, axes: Axes) -> Any:
    return grad - exp(y) * sum_(grad, axes)


@formula
def _log_softmax(x: Any, axes: Axes) -> Any:
    shifted = x - amax(x, axes)
    return shifted - log(sum_(exp(shifted), axes))


@primitive("log softmax", "x − log Σ eˣ | grad − eʸ · Σ grad", _log_softmax_rule, keeps="output")
@quiet
def log_softmax(x: Array, axes: Axes) -> Any:
    if x.size == 0:  # it has no maximum
        return x.copy()
    return _in_order(_log_softmax(widened(x), axes), x.dtype)


# Selections by arrays of positions. `take` and `untake` are each other's derivative.


def array_key(axes: Axes, indices: tuple[Array, ...]) -> Key:
    """The NumPy key that has `indices` on `axes`, and takes all of every other axis."""
    key: list[Any] = [slice(None)] * (axes[-1] + 1)
    for axis, positions in zip(axes, indices, strict=True):
        key[axis] = positions
    return tuple(key)


def _take_rule(grad: Any, y: Any, x: Any, axes: Axes, *indices: Any) -> Any:
    return deferred(untake, grad, x.shape, axes, *indices)


@primitive("lookup", "x[indices] | grad, added up at the indices", _take_rule, keeps="inputs")
def take(x: Array, axes: Axes, *indices: Array) -> Any:
    """Select by arrays of positions, which may repeat."""
    return _in_order(x[array_key(axes, indices)])


def _untake_rule(grad: Any, y: Any, part: Any, shape: Shape, axes: Axes, *indices: Any) -> Any:
    return take(grad, axes, *indices)


@primitive("scatter", "part, added up at the indices | grad[indices]", _untake_rule, keeps="inputs")
def untake(part: Array, shape: Shape, axes: Axes, *indices: Array, total: Array | None = None) -> Array:
    """Add `part` at the positions to zeros, or to `total`. A repeated position gets the sum."""
    if total is None:
        total = np.zeros(shape, part.dtype)
    if axes == (0,) and total.flags.c_contiguous:  # an embedding: `add.at` is far faster on one axis
        width = math.prod(shape[1:])
        rows = indices[0].reshape(-1, 1).astype(np.intp)
        positions = rows * width + np.arange(width)
        np.add.at(total.reshape(-1), positions.reshape(-1), part.reshape(-1))
    else:
        np.add.at(total, array_key(axes, indices), part)
    return total


@primitive(
    "assign",
    "x, with part at the positions | grad, with 0 at the positions | grad[positions]",
    lambda grad, y, x, part, positions: put(grad, 0, positions),
    lambda grad, y, x, part, positions: take(reshape(grad, (-1,)), (0,), positions),
)
def put(x: Array, part: Array, positions: Array) -> Array:
    """A copy of x with `part` at the flat `positions`: what `x[key] = part` records."""
    result = np.array(x, order="C")
    result.reshape(-1)[positions] = part
    return result


@primitive("edit", "the edited x | grad", lambda grad, y, x, edited: grad)
def overwrite(x: Array, edited: Array) -> Array:
    """What an edit through `.data` records: the value is replaced, and the gradient passes as if it were not."""
    return edited


class Bundle(dict[int, Any]):
    """The outputs of an op that has several, or their gradients, by position. A missing gradient is zero."""

    shape = dtype = None

    def __add__(self, other: "Bundle") -> "Bundle":
        total = Bundle(self)
        for position, grad in other.items():
            total[position] = total[position] + grad if position in total else grad
        return total


@primitive("pick", "outputs[position] | grad", lambda grad, y, outputs, position: Bundle({position: grad}))
def pick(outputs: Bundle, position: int) -> Any:
    """One output of an op that has several."""
    return outputs[position]


# Ops with no derivative


@elementwise("<", "a < b")
def less(a: Array, b: Array) -> Any:
    return a < b


@elementwise("≤", "a ≤ b")
def less_equal(a: Array, b: Array) -> Any:
    return a <= b


@elementwise("=", "a = b")
def equal(a: Array, b: Array) -> Any:
    return a == b


@elementwise("and", "a and b")
def and_(a: Array, b: Array) -> Any:
    return a & b


@elementwise("or", "a or b")
def or_(a: Array, b: Array) -> Any:
    return a | b


@elementwise("not", "not x")
def invert(x: Array) -> Any:
    return ~x


@elementwise("÷", "⌊a / b⌋")
@quiet
def floor_divide(a: Array, b: Array) -> Any:
    return a // b


@elementwise("cast", "x, as dtype")
@quiet
def truncate(x: Array, dtype: np.dtype[Any]) -> Array:
    """A copy as integers or booleans."""
    return np.array(x, dtype)


@elementwise("round", "the nearest whole number")
def round_(x: Array) -> Any:
    return np.rint(x) if x.dtype.kind == "f" else x.copy()


@elementwise("floor", "⌊x⌋")
def floor(x: Array) -> Any:
    return np.floor(x) if x.dtype.kind == "f" else x.copy()


@primitive("argmax", "the position of the extreme")
def argmax(x: Array, axis: int, largest: bool) -> Any:
    find = np.argmax if largest else np.argmin
    return find(x, axis, keepdims=True).astype(np.int64)


@primitive("argsort", "the positions, in sorted order")
def argsort(x: Array, axis: int, descending: bool) -> Any:
    """Equal elements keep their order, in both directions."""
    if not descending:
        return np.argsort(x, axis, kind="stable").astype(np.int64)
    from_the_end = np.argsort(np.flip(x, axis), axis, kind="stable").astype(np.int64)
    last = x.shape[axis] - 1
    return last - np.flip(from_the_end, axis)
