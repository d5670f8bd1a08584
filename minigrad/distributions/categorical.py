"""The distribution over a finite set of classes."""

import math
from collections.abc import Sequence

import numpy as np

from minigrad.api import Tensor, require_tensor


class Categorical:
    """A choice among the classes on the last axis, by `probs` or by `logits`. Both are then attributes, normalized."""

    def __init__(self, probs: Tensor | None = None, logits: Tensor | None = None) -> None:
        if (probs is None) == (logits is None):
            raise ValueError("Categorical needs either probs or logits=")
        if require_tensor(logits if probs is None else probs).ndim == 0:
            raise ValueError("Categorical needs an axis of classes, not a single number")
        if probs is None:
            self.logits = require_tensor(logits).log_softmax(-1)
            if self.logits.isnan().any():
                raise ValueError("Categorical needs logits with no NaN or +inf, and a finite one in each row")
            self.probs = self.logits.exp()
        else:
            total = probs.sum(-1, keepdim=True)
            if not ((probs >= 0).all() and (total > 0).all() and total.isfinite().all()):
                raise ValueError("Categorical needs finite probs that are at least 0, and one above 0 in each row")
            self.probs = probs / total
            eps = float(np.finfo(self.probs.dtype).eps)
            self.logits = self.probs.clamp(eps, 1 - eps).log()

    def sample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        """Draw classes, in the shape (*sample_shape, *batch)."""
        draws = self.probs.reshape(-1, self.probs.size(-1)).multinomial(math.prod(sample_shape), replacement=True)
        return draws.T.reshape(*sample_shape, *self.probs.shape[:-1])

    def log_prob(self, value: Tensor) -> Tensor:
        """log p of the given classes."""
        count = self.logits.size(-1)
        is_in_range = (require_tensor(value) >= 0) & (value < count)
        if not (is_in_range.all() and (value == value.long()).all()):
            raise ValueError(f"log_prob needs classes: whole numbers from 0 to {count - 1}")
        shape = np.broadcast_shapes(value.shape, self.logits.shape[:-1])
        return self.logits.expand(*shape, -1).gather(-1, value.long().expand(shape)[..., None]).squeeze(-1)

    def entropy(self) -> Tensor:
        """−Σ p log p, in nats."""
        return -(self.probs * self.logits.masked_fill(self.logits == -math.inf, 0)).sum(-1)
