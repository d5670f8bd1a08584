"""Layers and losses as functions."""

# mypy: disable-error-code="no-any-return"
# ruff: noqa: I001

import math
from typing import Any

import numpy as np

from minigrad.api import Tensor, draw, floating, leaf, require_tensor, sigmoid, tanh, where
from minigrad.api.indexing import Sizes, check_positions, shape_of
from minigrad.engine import Array, elementwise, ops, shape_error
from minigrad.engine.support.views import record_take
from minigrad.nn.convolution import conv1d, conv2d, conv_transpose1d, conv_transpose2d
from minigrad.nn.ctc import ctc_loss
from minigrad.nn.losses import binary_cross_entropy, binary_cross_entropy_with_logits, cross_entropy, nll_loss
from minigrad.nn.losses import huber_loss, l1_loss, mse_loss, smooth_l1_loss
from minigrad.nn.padding import pad
from minigrad.nn.pooling import adaptive_avg_pool1d, adaptive_avg_pool2d, adaptive_max_pool1d, adaptive_max_pool2d
from minigrad.nn.pooling import avg_pool1d, avg_pool2d, max_pool1d, max_pool2d

__all__ = [
    "adaptive_avg_pool1d", "adaptive_avg_pool2d", "adaptive_max_pool1d", "adaptive_max_pool2d", "avg_pool1d",
    "avg_pool2d", "binary_cross_entropy", "binary_cross_entropy_with_logits", "conv1d", "conv2d", "conv_transpose1d",
    "conv_transpose2d", "cosine_similarity", "cross_entropy", "ctc_loss", "dropout", "dropout1d", "dropout2d", "elu",
    "embedding", "gelu", "glu", "huber_loss", "l1_loss", "layer_norm", "leaky_relu", "linear", "log_softmax",
    "logsigmoid", "max_pool1d", "max_pool2d", "mish", "mse_loss", "nll_loss", "normalize", "one_hot", "pad", "prelu",
    "relu", "selu", "sigmoid", "silu", "smooth_l1_loss", "softmax", "softplus", "tanh",
]  # fmt: skip


def linear(input: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    """x Wᵀ + b, with x of shape (..., in) and W of shape (out, in)."""
    if require_tensor(input).shape[-1:] != weight.shape[-1:]:
        raise shape_error("linear", f"an input of shape {input.shape} does not fit a weight {weight.shape} = (out, in)")
    product = input @ weight.T
    return product if bias is None else product + bias


def embedding(input: Tensor, weight: Tensor, padding_idx: int | None = None) -> Tensor:
    """The row of `weight` for each index. The row `padding_idx` gets no gradient."""
    check_positions("embedding", require_tensor(input), len(weight))
    rows = record_take(weight, (0,), input)
    if padding_idx is None:
        return rows
    is_padding = input == padding_idx % len(weight)
    return embedding_padding(rows, is_padding.unsqueeze(-1))


def _unless_padding(grad: Any, y: Any, rows: Any, is_padding: Any) -> Any:
    return ops.where(is_padding, 0, grad)


@elementwise("padding", "rows | [not is_padding] | 0", _unless_padding, None, keeps="inputs")
def embedding_padding(rows: Array, is_padding: Array) -> Array:
    """An embedding's row at padding_idx gets no gradient, on purpose."""
    return rows.copy()


def one_hot(tensor: Tensor, num_classes: int = -1) -> Tensor:
    """Integers of shape (...) as int64 rows of shape (..., num_classes), with a single 1 each."""
    if num_classes == -1:
        num_classes = int(require_tensor(tensor).max()) + 1
    check_positions("one_hot", tensor, num_classes)
    repeated = tensor.unsqueeze(-1).expand(*tensor.shape, num_classes)  # so that each row keeps its origin
    is_hot = repeated == np.arange(num_classes)
    return is_hot.long()


def dropout(input: Tensor, p: float = 0.5, training: bool = True, inplace: bool = False) -> Tensor:
    """Zero each element with probability p and scale the rest by 1 / (1 − p), which keeps the mean."""
    return _drop(input, p, training, inplace)


def dropout1d(input: Tensor, p: float = 0.5, training: bool = True, inplace: bool = False) -> Tensor:
    """`dropout` of whole channels of (N, C, L) or (C, L)."""
    if require_tensor(input).ndim not in (2, 3):
        raise shape_error("dropout1d", f"expected (N, C, L) or (C, L), not shape {input.shape}")
    return _drop(input, p, training, inplace, shared_axes=1)


def dropout2d(input: Tensor, p: float = 0.5, training: bool = True, inplace: bool = False) -> Tensor:
    """`dropout` of whole channels of (N, C, H, W) or (N, C, L)."""
    if require_tensor(input).ndim not in (3, 4):
        raise shape_error("dropout2d", f"expected (N, C, H, W) or (N, C, L), not shape {input.shape}")
    return _drop(input, p, training, inplace, shared_axes=input.ndim - 2)


def _drop(input: Tensor, p: float, training: bool, inplace: bool, shared_axes: int = 0) -> Tensor:
    """Along the last `shared_axes` axes, elements are kept or dropped together."""
    if not 0 <= p <= 1:
        raise ValueError(f"a dropout probability must be between 0 and 1, not {p}")
    if not training or p == 0:
        return input
    input = floating(input)
    shape = input.shape[: input.ndim - shared_axes] + (1,) * shared_axes
    scale = input.dtype.type(1 / (1 - p) if p < 1 else 0)

    def random_factors(source: np.random.Generator) -> Any:
        is_kept = source.random(shape, np.float32) >= p
        return is_kept * scale

    factor = leaf(draw(random_factors, input.dtype))
    factor._current_node().role = "dropout"
    return _result(input, input * factor, inplace)


def layer_norm(
    input: Tensor, normalized_shape: Sizes, weight: Tensor | None = None, bias: Tensor | None = None, eps: float = 1e-5
) -> Tensor:
    """(x − mean) / √(variance + eps) · weight + bias, over the last axes."""
    shape = shape_of([normalized_shape])
    if require_tensor(input).shape[-len(shape) :] != shape:
        raise shape_error("layer_norm", f"an input of shape {input.shape} does not end in {shape}")
    axes = range(-len(shape), 0)
    centred = input - input.mean(axes, keepdim=True)
    variance = (centred * centred).mean(axes, keepdim=True)
    result = centred / (variance + eps).sqrt()
    if weight is not None:
        result = result * weight
    if bias is not None:
        result = result + bias
    return result


def normalize(input: Tensor, p: float = 2.0, dim: int = 1, eps: float = 1e-12) -> Tensor:
    """x / max(‖x‖ₚ, eps) along `dim`."""
    norm = require_tensor(input).norm(p, dim, keepdim=True)
    return input / norm.clamp(min=eps)


def cosine_similarity(x1: Tensor, x2: Tensor, dim: int = 1, eps: float = 1e-8) -> Tensor:
    """x₁ · x₂ / (‖x₁‖ ‖x₂‖) along `dim`, after broadcasting. Each norm counts as at least `eps`."""
    shape = np.broadcast_shapes(x1.shape, x2.shape)
    unit1 = normalize(x1.expand(shape), 2, dim, eps)
    unit2 = normalize(x2.expand(shape), 2, dim, eps)
    return (unit1 * unit2).sum(dim)


def relu(input: Tensor, inplace: bool = False) -> Tensor:
    """max(x, 0)."""
    return _result(input, require_tensor(input).relu(), inplace)


def leaky_relu(input: Tensor, negative_slope: float = 0.01, inplace: bool = False) -> Tensor:
    """x where it is positive, and `negative_slope` · x elsewhere."""
    result = where(input > 0, input, negative_slope * input)
    return _result(input, result, inplace)


def prelu(input: Tensor, weight: Tensor) -> Tensor:
    """`leaky_relu` whose slope is a tensor: one slope, or one for each channel of (N, C, ...)."""
    if weight.numel() == 1:
        slope = weight.reshape(())
    elif weight.shape == input.shape[1:2]:
        later_axes = [1] * (input.ndim - 2)
        slope = weight.reshape(-1, *later_axes)
    else:
        raise shape_error("prelu", f"slopes of shape {weight.shape} do not fit an input {input.shape} = (N, C, ...)")
    return where(input > 0, input, slope * input)


def _result(input: Tensor, result: Tensor, inplace: bool) -> Tensor:
    """The result, written into the input if `inplace`."""
    return input.copy_(result) if inplace else result


def elu(input: Tensor, alpha: float = 1.0, inplace: bool = False) -> Tensor:
    """x where it is positive, and `alpha` · (eˣ − 1) elsewhere."""
    is_positive = input > 0
    if_negative = alpha * input.clamp(max=0).expm1()  # the clamp keeps eˣ from overflowing
    return _result(input, where(is_positive, input, if_negative), inplace)


def selu(input: Tensor, inplace: bool = False) -> Tensor:
    """1.0507 · elu(x, 1.6733). These constants keep a mean of 0 and a variance of 1."""
    return _result(input, 1.0507009873554805 * elu(input, 1.6732632423543772), inplace)


def silu(input: Tensor, inplace: bool = False) -> Tensor:
    """x · σ(x)."""
    return _result(input, input * sigmoid(input), inplace)


def mish(input: Tensor, inplace: bool = False) -> Tensor:
    """x · tanh(softplus(x))."""
    return _result(input, input * tanh(softplus(input)), inplace)


def glu(input: Tensor, dim: int = -1) -> Tensor:
    """a ⊙ σ(b), where a and b are the two halves of the input along `dim`."""
    if require_tensor(input).size(dim) % 2:
        raise shape_error("glu", f"needs an even size along dim {dim}, not shape {input.shape}")
    a, b = input.chunk(2, dim)
    return a * sigmoid(b)


def gelu(input: Tensor, approximate: str = "none") -> Tensor:
    """x · Φ(x), where Φ is the standard normal distribution function or, given "tanh", an approximation to it."""
    if approximate not in ("none", "tanh"):
        raise ValueError(f"approximate must be 'none' or 'tanh', not {approximate!r}")
    x = floating(input)
    if approximate == "none":
        return x * normal_cdf(x)
    # The usual form has (1 + tanh(u)) / 2, which equals σ(2u).
    return x * sigmoid(math.sqrt(8 / math.pi) * (x + 0.044715 * x**3))


def _times_density(grad: Any, y: Any, x: Any) -> Any:
    return grad * ops.exp(-x * x / 2) / math.tau**0.5


@elementwise("Φ", "the normal distribution function | exp(−x · x / 2) / √(2 · π)", _times_density, keeps="inputs")
def normal_cdf(x: Array) -> Any:
    """The probability that a standard normal number is below x."""
    return np.vectorize(math.erfc, [x.dtype])(-x / math.sqrt(2)) / 2


def softplus(input: Tensor, beta: float = 1.0, threshold: float = 20.0) -> Tensor:
    """log(1 + exp(βx)) / β, or just x where βx is above `threshold`."""
    if beta == 1 and threshold >= 20:  # above 20, log(1 + eˣ) and x agree to 9 digits
        return ops.softplus(floating(input))
    is_large = beta * input > threshold
    smooth = ops.softplus(beta * floating(input)) / beta
    return where(is_large, input, smooth)


def logsigmoid(input: Tensor) -> Tensor:
    """log σ(x), without overflow."""
    return -softplus(-input)


def softmax(input: Tensor, dim: int | None = None, *, dtype: Any = None) -> Tensor:
    """eˣ / Σeˣ along `dim`."""
    return log_softmax(input, dim, dtype=dtype).exp()


def log_softmax(input: Tensor, dim: int | None = None, *, dtype: Any = None) -> Tensor:
    """x − log Σeˣ along `dim`."""
    if dim is None and require_tensor(input).ndim > 2:
        raise shape_error("softmax", f"say which axis of shape {input.shape} holds the classes, as in dim=-1")
    if dtype is not None:
        input = input.to(dtype)
    axis = -1 if dim is None else dim
    return require_tensor(input).log_softmax(axis)
