"""Tensor's methods as functions, and the functions that take several tensors."""

# mypy: disable-error-code="no-any-return"

import builtins
import functools
import inspect
from collections.abc import Callable, Sequence
from typing import Any, cast

import numpy as np

from minigrad.api.indexing import also_by_axis, axis_of
from minigrad.api.operands import floating, promoted, require_tensor
from minigrad.api.tensor import Tensor
from minigrad.engine import Observer, Op, current_scope, ops, origin_of, scoped, wrap

# A concat of constants up to this many elements is recorded. That keeps its parts in memory.
_SMALL_CONCAT = 1 << 16


def cat(tensors: Sequence[Tensor], dim: int = 0, *, axis: int | None = None) -> Tensor:
    """Concatenate along an existing axis: y = [x; h]. The other axes must agree.

    Derivative: ∂L/∂y is split where the parts were joined, and each part gets its own slice.

    >>> x, h = mg.zeros(2, requires_grad=True), mg.zeros(1, requires_grad=True)
    >>> mg.cat([x, h]).backward(mg.tensor([1.0, 2.0, 3.0]))
    >>> x.grad, h.grad
    (tensor([1., 2.]), tensor([3.]))
    """
    parts = _alike(ops.concat, tensors)
    if axis is not None:
        dim = axis
    if parts[0]._array.ndim != parts[-1]._array.ndim:
        parts = _with_empties_fitted(parts, dim)
    axis = axis_of(dim, parts[0]._array.ndim)
    result = ops.concat(axis, *parts)

    is_recorded = result._node is not None
    if not is_recorded and result.numel() <= _SMALL_CONCAT and current_scope().grad_enabled:
        # In the first step of a loop, x and h₀ are constants. Record their concat, so that pictures show it.
        with scoped(observer=Observer()):
            return ops.concat(axis, *map(_without_history, parts))
    return result


def concat(tensors: Sequence[Tensor], dim: int = 0, *, axis: int | None = None) -> Tensor:
    """Another name for `cat`: y = [x; h], joined along an existing axis.

    Derivative: each part gets its own slice of ∂L/∂y.

    >>> mg.concat([mg.zeros(2, 3), mg.ones(2, 4)], dim=-1).shape
    (2, 7)
    """
    return cat(tensors, dim, axis=axis)


def _with_empties_fitted(parts: Sequence[Tensor], dim: int) -> list[Tensor]:
    """As in PyTorch, a result that grows by `cat` may start from `tensor([])`."""
    shape = list(builtins.max(parts, key=Tensor.dim).shape)  # in this module, `max` is mg.max
    shape[axis_of(dim, len(shape))] = 0
    return [part.reshape(shape) if part.shape == (0,) else part for part in parts]


def _without_history(tensor: Tensor) -> Tensor:
    """With at most one op behind it, or `buffer = cat([buffer, new])` in a loop would keep all old buffers alive."""
    if tensor._node is None or builtins.all(parent.op is None for parent in tensor._node.parents):
        return tensor
    leaf: Tensor = wrap(tensor._freeze())
    leaf._origin = origin_of(tensor)
    return leaf


@also_by_axis
def stack(tensors: Sequence[Tensor], dim: int = 0) -> Tensor:
    """Join along a new axis.

    >>> mg.stack([mg.zeros(3), mg.ones(3)]).shape
    (2, 3)
    """
    parts = _alike(ops.stack, tensors)
    return ops.stack(axis_of(dim, parts[0].ndim + 1), *parts)


def hstack(tensors: Sequence[Tensor]) -> Tensor:
    """Join matrices side by side, or vectors end to end."""
    parts = []
    for tensor in tensors:
        is_number = require_tensor(tensor).ndim == 0
        parts.append(tensor[None] if is_number else tensor)
    dim = 1 if tensors[0].ndim > 1 else 0
    return cat(parts, dim)


def vstack(tensors: Sequence[Tensor]) -> Tensor:
    """Join matrices one below the other. A vector counts as a row."""
    parts = []
    for tensor in tensors:
        has_rows = require_tensor(tensor).ndim > 1
        parts.append(tensor if has_rows else tensor.reshape(1, -1))
    return cat(parts)


def meshgrid(*tensors: Any, indexing: str = "ij") -> tuple[Tensor, ...]:
    """Each vector, repeated over the grid that they span. With `indexing="xy"`, the first two axes are swapped."""
    if isinstance(tensors[0], Sequence):
        tensors = tuple(tensors[0])
    vectors = [require_tensor(tensor).reshape(-1) for tensor in tensors]
    positions = [np.arange(len(vector)) for vector in vectors]
    grids = np.meshgrid(*positions, indexing=cast(Any, indexing))
    return tuple(vector[grid] for vector, grid in zip(vectors, grids, strict=True))


def _alike(op: Op, tensors: Sequence[Tensor]) -> Sequence[Tensor]:
    """Check that these are tensors, and bring them to one dtype."""
    if not isinstance(tensors, (list, tuple)) or not tensors:
        raise TypeError(f"{op.name} needs a list or tuple of at least one tensor, such as {op.name}([a, b])")
    for tensor in tensors:
        if not isinstance(tensor, Tensor) or tensor._array.dtype is not tensors[0]._array.dtype:
            return promoted(*map(require_tensor, tensors))
    return tensors


# These two run at every time step, so they are written out: `_function` would nearly double their cost.


def tanh(input: Tensor) -> Tensor:
    """y = tanh(x) = (eˣ − e⁻ˣ) / (eˣ + e⁻ˣ), elementwise: squash into (−1, 1).

    Derivative: dy/dx = 1 − y². It is near 0 for large |x|, which is one cause of vanishing gradients.

    >>> x = mg.tensor([0.0, 3.0], requires_grad=True)
    >>> mg.tanh(x).sum().backward()
    >>> x.grad
    tensor([1.    , 0.0099])
    """
    return ops.tanh(floating(input))


def sigmoid(input: Tensor) -> Tensor:
    """y = σ(x) = 1 / (1 + e⁻ˣ), elementwise: squash into (0, 1), as a gate does.

    Derivative: dy/dx = y (1 − y), which is at most 1/4.

    >>> x = mg.tensor([0.0, 3.0], requires_grad=True)
    >>> mg.sigmoid(x).sum().backward()
    >>> x.grad
    tensor([0.25  , 0.0452])
    """
    return ops.sigmoid(floating(input))


def is_tensor(value: object) -> bool:
    """Whether `value` is a Tensor."""
    return isinstance(value, Tensor)


# The methods that are functions too. In the first list, either operand may be a number or an array.
_OF_OPERANDS = ["add", "div", "eq", "ge", "gt", "le", "lt", "matmul", "maximum", "minimum", "mul", "ne", "pow", "sub"]
_OF_A_TENSOR = [
    "abs", "addcdiv", "addcmul", "addmm", "all", "allclose", "amax", "amin", "any", "argmax", "argmin", "argsort",
    "baddbmm", "bernoulli", "bmm", "ceil", "chunk", "clamp", "clamp_max", "clamp_min", "clip", "clone", "cos", "cosh",
    "cumprod", "cumsum", "diag", "diff", "dot", "equal", "exp", "expm1", "flatten", "flip", "floor", "gather",
    "hadamard", "index_fill", "index_select", "is_floating_point", "isfinite", "isinf", "isnan", "lerp", "log", "log10",
    "log1p", "log2", "log_softmax", "logaddexp", "logcumsumexp", "logical_and", "logical_not", "logical_or",
    "logsumexp", "masked_fill", "masked_select", "max", "mean", "min", "mm", "multinomial", "mv", "nan_to_num",
    "narrow", "neg", "nonzero", "norm", "numel", "outer", "permute", "prod", "reciprocal", "relu", "repeat_interleave",
    "reshape", "roll", "round", "rsqrt", "scatter", "select", "sign", "sin", "sinh", "softmax", "sort", "split", "sqrt",
    "square", "squeeze", "std", "sum", "swapaxes", "t", "tile", "topk", "transpose", "tril", "triu", "unbind",
    "unsqueeze", "var",
]  # fmt: skip


def _function(name: str) -> Callable[..., Any]:
    """`x.method(...)` as `mg.method(x, ...)`, with the method's docstring, and `input` in place of `self`."""
    method = getattr(Tensor, name)
    needs_a_tensor = name in _OF_A_TENSOR

    def function(input: Any, *args: Any, **kwargs: Any) -> Any:
        if needs_a_tensor:
            require_tensor(input)
        return method(input, *args, **kwargs)

    functools.update_wrapper(function, method)
    function.__code__ = function.__code__.replace(co_name=name)  # for tracebacks and pictures
    signature = inspect.signature(method)
    first, *rest = signature.parameters.values()
    parameters = [first.replace(name="input"), *rest]
    vars(function)["__signature__"] = signature.replace(parameters=parameters)

    # Pickle finds a function by these two names.
    function.__module__ = __name__
    function.__qualname__ = name
    return function


FROM_METHODS = {name: _function(name) for name in _OF_OPERANDS + _OF_A_TENSOR}
globals().update(FROM_METHODS)
