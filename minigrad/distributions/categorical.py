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
            self._from_logits(require_tensor(logits))
        else:
            self._from_probs(probs)

    def _from_logits(self, logits: Tensor) -> None:
        self.logits = logits.log_softmax(-1)
        if self.logits.isnan().any():
            raise ValueError("Categorical needs logits with no NaN or +inf, and a finite one in each row")
        self.probs = self.logits.exp()

    def _from_probs(self, probs: Tensor) -> None:
        total = probs.sum(-1, keepdim=True)
        can_be_normalized = (total > 0).all() and total.isfinite().all()
        if not (probs >= 0).all() or not can_be_normalized:
            raise ValueError("Categorical needs finite probs that are at least 0, and one above 0 in each row")
        self.probs = probs / total
        eps = float(np.finfo(self.probs.dtype).eps)
        self.logits = self.probs.clamp(eps, 1 - eps).log()

    def sample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        """Draw classes, in the shape (*sample_shape, *batch)."""
        *batch, classes = self.probs.shape
        rows = self.probs.reshape(-1, classes)
        draws = rows.multinomial(math.prod(sample_shape), replacement=True)
        return draws.T.reshape(*sample_shape, *batch)

    def log_prob(self, value: Tensor) -> Tensor:
        """log p of the given classes."""
        *batch, classes = self.logits.shape
        is_in_range = (require_tensor(value) >= 0) & (value < classes)
        if not (is_in_range.all() and (value == value.long()).all()):
            raise ValueError(f"log_prob needs classes: whole numbers from 0 to {classes - 1}")
        shape = np.broadcast_shapes(value.shape, tuple(batch))
        logits = self.logits.expand(*shape, -1)
        index = value.long().expand(shape)[..., None]
        return logits.gather(-1, index).squeeze(-1)

    def entropy(self) -> Tensor:
        """−Σ p log p, in nats."""
        finite_logits = self.logits.masked_fill(self.logits == -math.inf, 0)  # 0 log 0 counts as 0
        return -(self.probs * finite_logits).sum(-1)
