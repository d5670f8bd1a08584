"""Connectionist temporal classification (CTC): the loss for a sequence of labels whose timing is not known.

At each step, the network gives a label or a blank. Merging repeats and then dropping blanks turns such a path into a
sequence of labels: "aa-ab-" gives "aab". The loss is −log of the total probability of the paths that give the target.
"""

import math
from collections.abc import Sequence
from typing import TypeAlias

import numpy as np

from minigrad.api import Tensor, check_positions, require_tensor, to_tensor, where
from minigrad.api.operands import widened
from minigrad.engine import shape_error
from minigrad.nn.losses import reduce_losses
from minigrad.nn.module import Module
from minigrad.nn.padding import pad

Lengths: TypeAlias = Tensor | Sequence[int]

# Stands for log 0. With −∞, the derivative of logaddexp would be σ(−∞ + ∞), which is NaN.
_IMPOSSIBLE = -1e30


def ctc_loss(
    log_probs: Tensor,
    targets: Tensor,
    input_lengths: Lengths,
    target_lengths: Lengths,
    blank: int = 0,
    reduction: str = "mean",
    zero_infinity: bool = False,
) -> Tensor:
    """−log p(targets), summed over all timings, for log-probabilities of shape (T, N, C) or (T, C).

    `targets` is padded to (N, S), or holds all targets end to end. "mean" first divides each loss by the length of
    its target. A target that does not fit into its steps has the loss ∞, or 0 with `zero_infinity`.

    >>> log_probs = mg.zeros(2, 1, 2).log_softmax(2)  # 3 of the 4 paths give "a": "aa", "a-" and "-a"
    >>> F.ctc_loss(log_probs, mg.tensor([[1]]), [2], [1])  # −log 3/4
    tensor(0.2877)
    """
    if require_tensor(log_probs).ndim not in (2, 3):
        raise shape_error("ctc_loss", f"needs log-probabilities of shape (T, N, C) or (T, C), not {log_probs.shape}")
    is_batched = log_probs.ndim == 3
    if not is_batched:
        log_probs = log_probs.unsqueeze(1)
    steps, batch, classes = log_probs.shape
    input_lengths = _checked_lengths("input_lengths", input_lengths, batch, steps)
    target_lengths = _checked_lengths("target_lengths", target_lengths, batch, require_tensor(targets).size(-1))
    states = _with_blanks(targets, target_lengths.tolist(), blank)
    check_positions("ctc_loss", states, classes)

    log_p = _log_likelihood(widened(log_probs), states, input_lengths, target_lengths)
    has_no_path = log_p < _IMPOSSIBLE / 2
    losses = where(has_no_path, 0.0 if zero_infinity else math.inf, -log_p).to(log_probs.dtype)
    if reduction == "mean":
        losses = losses / target_lengths.clamp(min=1)
    return reduce_losses(losses if is_batched else losses[0], reduction)


def _log_likelihood(log_probs: Tensor, states: Tensor, input_lengths: Tensor, target_lengths: Tensor) -> Tensor:
    """The forward algorithm. alpha[n, s] is the log-probability of all paths so far that end in state s."""
    emissions = log_probs.gather(2, states.expand(len(log_probs), -1, -1)).clamp(min=_IMPOSSIBLE)
    # A path may skip the blank between two labels, but only if the labels differ.
    may_skip = states != states.roll(2, 1)

    alpha = emissions.new_full(states.shape, _IMPOSSIBLE)
    alpha[:, 0] = 0
    for t, emission in enumerate(emissions):
        stay_or_advance = alpha.logaddexp(_shifted(alpha, 1))
        skip = where(may_skip, _shifted(alpha, 2), _IMPOSSIBLE)
        is_running = (t < input_lengths).unsqueeze(1)
        alpha = where(is_running, stay_or_advance.logaddexp(skip) + emission, alpha)

    # A path ends in the last blank, or in the label before it.
    last_blank = 2 * target_lengths.unsqueeze(1)
    return alpha.logaddexp(_shifted(alpha, 1)).gather(1, last_blank).squeeze(1)


def _shifted(alpha: Tensor, distance: int) -> Tensor:
    """result[n, s] = alpha[n, s − distance]."""
    return pad(alpha, (distance, 0), value=_IMPOSSIBLE)[:, :-distance]


def _with_blanks(targets: Tensor, lengths: list[int], blank: int) -> Tensor:
    """A row of states for each target: "ab" gives "-a-b-". Shorter rows are padded with blanks."""
    labels = targets.long().numpy()
    if labels.ndim == 1 and (len(labels) == sum(lengths) or len(lengths) == 1):
        rows = np.split(labels, np.cumsum(lengths)[:-1])
    elif labels.ndim == 2 and len(labels) == len(lengths):
        rows = list(labels)
    else:
        fitting = f"({len(lengths)}, S) or ({sum(lengths)},)"
        raise shape_error("ctc_loss", f"these target_lengths need targets of shape {fitting}, not {targets.shape}")

    states = np.full((len(lengths), 2 * max(lengths) + 1), blank)
    for n, length in enumerate(lengths):
        if blank in rows[n][:length]:
            raise ValueError(f"ctc_loss: target {n} holds the blank, class {blank}. Give the blank a class of its own")
        states[n, 1 : 2 * length : 2] = rows[n][:length]
    return to_tensor(states)


def _checked_lengths(name: str, lengths: Lengths, batch: int, longest: int) -> Tensor:
    lengths = to_tensor(lengths).reshape(-1)
    if len(lengths) != batch or lengths.is_floating_point() or lengths.min() < 0 or lengths.max() > longest:
        raise ValueError(f"ctc_loss: {name} must be {batch} integers from 0 to {longest}, not {lengths.tolist()}")
    return lengths.long()


class CTCLoss(Module):
    """`F.ctc_loss` as a module."""

    def __init__(self, blank: int = 0, reduction: str = "mean", zero_infinity: bool = False) -> None:
        self.blank = blank
        self.reduction = reduction
        self.zero_infinity = zero_infinity

    def forward(self, log_probs: Tensor, targets: Tensor, input_lengths: Lengths, target_lengths: Lengths) -> Tensor:
        """The loss of log-probabilities (T, N, C) against sequences of labels whose timing is not known."""
        return ctc_loss(
            log_probs, targets, input_lengths, target_lengths, self.blank, self.reduction, self.zero_infinity
        )
