"""Random draws."""

# mypy: disable-error-code="misc, no-any-return"

from __future__ import annotations

import numpy as np

from minigrad.api import random
from minigrad.api.operands import (
    Operand,
    SameTensor,
    Tensor,
    to_tensor,
)
from minigrad.api.random import Generator
from minigrad.engine import Array, note_made_from
from minigrad.engine.recording import wrap


class Sampling:
    __slots__ = ()

    def bernoulli(self: Tensor, *, generator: Generator | None = None) -> Tensor:
        """Draw 1 with the probability that each element gives, and otherwise 0."""
        p = self._freeze()
        node = self._current_node()
        is_probability = (p >= 0) & (p <= 1)
        if not is_probability.all():
            raise RuntimeError("bernoulli needs probabilities from 0 to 1: apply sigmoid to logits")

        def sample(stream: np.random.Generator) -> Array:
            return stream.random(p.shape) < p

        drawn = wrap(random.draw(sample, p.dtype, generator, node))
        note_made_from(drawn, self, is_random=True)
        result = self._with_zero_gradient(drawn)
        result._origin = drawn._origin
        return result

    def multinomial(
        self: Tensor, num_samples: int, replacement: bool = False, *, generator: Generator | None = None
    ) -> Tensor:
        """Draw indices in proportion to the weights in a vector, or in each row of a matrix."""
        weights = self._read().astype(np.float64)
        is_weight = np.isfinite(weights) & (weights >= 0)
        if self.ndim not in (1, 2) or not is_weight.all():
            raise RuntimeError("multinomial needs a vector or matrix of finite weights >= 0: apply softmax to logits")
        needed = 1 if replacement else num_samples
        available = (weights > 0).sum(-1)
        if num_samples < 1 or (available < needed).any():
            raise RuntimeError(f"multinomial cannot draw {num_samples} from these weights: too few are above zero")

        stream = random.generator(generator)
        samples = []
        for row in np.atleast_2d(weights):
            probabilities = row / row.sum()
            samples.append(stream.choice(len(row), num_samples, replacement, probabilities))
        shape = (*self.shape[:-1], num_samples)
        indices = wrap(np.array(samples, np.int64).reshape(shape))
        note_made_from(indices, self)
        return indices

    def uniform_(self: SameTensor, a: float = 0, b: float = 1, *, generator: Generator | None = None) -> SameTensor:
        """Fill in place with random numbers, uniform between a and b."""
        return self._fill_with_noise(random.generator(generator).uniform(a, b, self.shape))

    def normal_(self: SameTensor, mean: float = 0, std: float = 1, *, generator: Generator | None = None) -> SameTensor:
        """Fill in place with random numbers from a normal distribution."""
        return self._fill_with_noise(random.generator(generator).normal(mean, std, self.shape))

    def bernoulli_(self: SameTensor, p: Operand = 0.5, *, generator: Generator | None = None) -> SameTensor:
        """Fill in place with 1 at probability p, and otherwise 0, as for a dropout mask."""
        probabilities = to_tensor(p).detach().expand(self.shape)
        return self._fill_with_noise(probabilities.bernoulli(generator=generator))

    def random_(self: SameTensor, low: int, to: int | None = None, *, generator: Generator | None = None) -> SameTensor:
        """Fill in place with integers from `low` up to `to`, which is left out; given one number, from 0."""
        return self.copy_(random.generator(generator).integers(low, to, self.shape))

    def _fill_with_noise(self: SameTensor, drawn: Tensor | Array) -> SameTensor:
        self.copy_(drawn)
        note_made_from(self, drawn, is_random=True)
        return self
