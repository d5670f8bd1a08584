"""The normal distribution, for models that predict a mean and a spread."""

import math
from collections.abc import Sequence

import numpy as np

from minigrad.api import Tensor, common_dtype, require_tensor, to_tensor
from minigrad.api.creation import normal, randn
from minigrad.api.operands import Operand

_LOG_SQRT_TAU = math.log(math.tau) / 2  # log √(2π)


class Normal:
    """Independent normal numbers, with means μ = `loc` and standard deviations σ = `scale`. The two are broadcast."""

    def __init__(self, loc: Operand, scale: Operand, validate_args: bool | None = None) -> None:
        dtype = common_dtype([loc, scale, 0.0])  # 0.0 makes it a floating type
        loc = to_tensor(loc, dtype)
        scale = to_tensor(scale, dtype)
        self.batch_shape = np.broadcast_shapes(loc.shape, scale.shape)
        self.loc = loc.expand(self.batch_shape)
        self.scale = scale.expand(self.batch_shape)
        if validate_args is not False and (loc.isnan().any() or not (scale > 0).all()):
            raise ValueError("Normal needs a loc with no NaN, and a scale above 0: apply exp or softplus to the scale")

    @property
    def mean(self) -> Tensor:
        """μ, which is `loc`."""
        return self.loc

    @property
    def stddev(self) -> Tensor:
        """σ, which is `scale`."""
        return self.scale

    @property
    def variance(self) -> Tensor:
        """σ², the square of `scale`."""
        return self.scale**2

    def sample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        """Draw numbers, in the shape (*sample_shape, *batch). No gradient passes through them."""
        return normal(self.loc, self.scale, (*sample_shape, *self.batch_shape))

    def rsample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        """Draw μ + σ ε, where ε is standard normal noise. Unlike `sample`, it passes a gradient to μ and σ."""
        noise = randn((*sample_shape, *self.batch_shape), dtype=self.loc.dtype)
        return self.loc + self.scale * noise

    def log_prob(self, value: Tensor) -> Tensor:
        """The log of the density: −z² / 2 − log σ − log √(2π), where z = (value − μ) / σ."""
        z = (require_tensor(value) - self.loc) / self.scale
        return -(z**2) / 2 - self.scale.log() - _LOG_SQRT_TAU

    def entropy(self) -> Tensor:
        """1/2 + log σ + log √(2π), in nats."""
        return self.scale.log() + (0.5 + _LOG_SQRT_TAU)
