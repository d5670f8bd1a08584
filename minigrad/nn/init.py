"""Fill a tensor with starting values, in place and unrecorded. Each function returns the tensor."""

import math
from typing import TypeVar

import numpy as np

from minigrad.api import Tensor, generator
from minigrad.engine import Array, no_grad, shape_error

__all__ = [
    "calculate_gain", "constant_", "eye_", "kaiming_normal_", "kaiming_uniform_", "normal_", "ones_", "orthogonal_",
    "uniform_", "xavier_normal_", "xavier_uniform_", "zeros_",
]  # fmt: skip

_T = TypeVar("_T", bound=Tensor)


@no_grad()
def uniform_(tensor: _T, a: float = 0.0, b: float = 1.0) -> _T:
    """Fill with random numbers, uniform between a and b."""
    return tensor.uniform_(a, b)


@no_grad()
def normal_(tensor: _T, mean: float = 0.0, std: float = 1.0) -> _T:
    """Fill with random numbers, normal with the given mean and standard deviation."""
    return tensor.normal_(mean, std)


@no_grad()
def constant_(tensor: _T, val: float | Array) -> _T:
    """Fill with `val`."""
    return tensor.fill_(val)


def zeros_(tensor: _T) -> _T:
    """Fill with 0."""
    return constant_(tensor, 0)


def ones_(tensor: _T) -> _T:
    """Fill with 1."""
    return constant_(tensor, 1)


def eye_(tensor: _T) -> _T:
    """The identity: with ReLU, the recurrent matrix of an IRNN."""
    if tensor.ndim != 2:
        raise shape_error("eye_", f"needs a matrix, not shape {tensor.shape}")
    return constant_(tensor, np.eye(tensor.shape[0], tensor.shape[1]))


def orthogonal_(tensor: _T, gain: float = 1.0) -> _T:
    """A random matrix with orthonormal rows or columns, which neither shrinks nor stretches a gradient."""
    columns, _ = _calculate_fan_in_and_fan_out(tensor)
    rows = tensor.shape[0]
    tall_shape = (max(rows, columns), min(rows, columns))
    q, r = np.linalg.qr(generator().normal(size=tall_shape))
    q *= np.sign(np.diag(r))  # makes every orthogonal matrix equally likely
    if rows < columns:
        q = q.T
    return constant_(tensor, gain * q.reshape(tensor.shape))


def xavier_uniform_(tensor: _T, gain: float = 1.0) -> _T:
    """Uniform, with variance gain² · 2 / (fan_in + fan_out)."""
    bound = gain * math.sqrt(6 / sum(_calculate_fan_in_and_fan_out(tensor)))
    return uniform_(tensor, -bound, bound)


def xavier_normal_(tensor: _T, gain: float = 1.0) -> _T:
    """Normal, with variance gain² · 2 / (fan_in + fan_out)."""
    return normal_(tensor, 0, gain * math.sqrt(2 / sum(_calculate_fan_in_and_fan_out(tensor))))


def kaiming_uniform_(tensor: _T, a: float = 0, mode: str = "fan_in", nonlinearity: str = "leaky_relu") -> _T:
    """Uniform, with variance gain² / fan."""
    bound = math.sqrt(3) * _kaiming_std(tensor, a, mode, nonlinearity)
    return uniform_(tensor, -bound, bound)


def kaiming_normal_(tensor: _T, a: float = 0, mode: str = "fan_in", nonlinearity: str = "leaky_relu") -> _T:
    """Normal, with variance gain² / fan."""
    return normal_(tensor, 0, _kaiming_std(tensor, a, mode, nonlinearity))


def calculate_gain(nonlinearity: str, param: float | None = None) -> float:
    """The factor for the weights that keeps the variance through a nonlinearity. `param` is a leaky ReLU's slope."""
    slope = 0.01 if param is None else param
    gains = {
        "linear": 1,
        "conv1d": 1,
        "conv2d": 1,
        "conv_transpose1d": 1,
        "conv_transpose2d": 1,
        "sigmoid": 1,
        "tanh": 5 / 3,
        "relu": 2**0.5,
        "leaky_relu": (2 / (1 + slope**2)) ** 0.5,
    }
    if nonlinearity not in gains:
        raise ValueError(f"no gain is known for {nonlinearity!r}: choose from {list(gains)}")
    return float(gains[nonlinearity])


def _kaiming_std(tensor: Tensor, slope: float, mode: str, nonlinearity: str) -> float:
    if mode not in ("fan_in", "fan_out"):
        raise ValueError(f"mode must be 'fan_in' or 'fan_out', not {mode!r}")
    gain = calculate_gain(nonlinearity, slope)
    fan_in, fan_out = _calculate_fan_in_and_fan_out(tensor)
    fan = fan_in if mode == "fan_in" else fan_out
    return gain / math.sqrt(max(fan, 1))


def _calculate_fan_in_and_fan_out(tensor: Tensor) -> tuple[int, int]:
    """fan_in and fan_out: how many inputs each output has, and how many outputs each input has.

    The name is PyTorch's. Programs with layers of their own call it.
    """
    if tensor.ndim < 2:
        raise shape_error("init", f"this needs a matrix, not shape {tensor.shape}: start a bias with zeros_")
    field = math.prod(tensor.shape[2:])
    return tensor.shape[1] * field, tensor.shape[0] * field
