"""Losses, as functions and as modules. `reduction` is "mean", "sum" or "none".

`size_average` and `reduce` are PyTorch's older way to say it: `size_average=False` is "sum", and `reduce=False` "none".
"""

# mypy: disable-error-code="no-any-return"

import math
import warnings
from typing import Any

import numpy as np

from minigrad.api import Tensor, check_positions, common_dtype, floating, promoted, require_tensor, where
from minigrad.api.operands import Flag, widened
from minigrad.engine import Array, current_scope, elementwise, ops, shape_error
from minigrad.nn.module import Module


def mse_loss(
    input: Tensor, target: Tensor, size_average: Flag = None, reduce: Flag = None, reduction: str = "mean"
) -> Tensor:
    """(input − target)²."""
    reduction = _chosen_reduction(size_average, reduce, reduction)
    difference = _difference("mse_loss", input, target)
    return reduce_losses(difference**2, reduction)


def l1_loss(
    input: Tensor, target: Tensor, size_average: Flag = None, reduce: Flag = None, reduction: str = "mean"
) -> Tensor:
    """|input − target|."""
    reduction = _chosen_reduction(size_average, reduce, reduction)
    difference = _difference("l1_loss", input, target)
    return reduce_losses(difference.abs(), reduction)


def smooth_l1_loss(
    input: Tensor,
    target: Tensor,
    size_average: Flag = None,
    reduce: Flag = None,
    reduction: str = "mean",
    beta: float = 1.0,
) -> Tensor:
    """d² / 2β where d = |input − target| is below β, and d − β / 2 elsewhere."""
    if beta < 0:
        raise ValueError(f"beta, or a Huber loss's delta, must be at least 0, not {beta}")
    reduction = _chosen_reduction(size_average, reduce, reduction)
    d = _difference("smooth_l1_loss", input, target).abs()
    if beta == 0:
        return reduce_losses(d, reduction)
    # `where` computes both branches. Without the clamp, an infinite d would get the gradient 0 · inf = NaN.
    near = d.clamp(max=beta)
    losses = where(d < beta, near * near / (2 * beta), d - beta / 2)
    return reduce_losses(losses, reduction)


def huber_loss(input: Tensor, target: Tensor, reduction: str = "mean", delta: float = 1.0) -> Tensor:
    """d² / 2 where d = |input − target| is below δ, and δ (d − δ / 2) elsewhere."""
    return delta * smooth_l1_loss(input, target, reduction=reduction, beta=delta)


def nll_loss(
    input: Tensor,
    target: Tensor,
    weight: Tensor | None = None,
    size_average: Flag = None,
    ignore_index: int = -100,
    reduce: Flag = None,
    reduction: str = "mean",
) -> Tensor:
    """−input[target], for log-probabilities of shape (N, C, ...) and classes of shape (N, ...)."""
    _check_classes("nll_loss", input, target, weight)
    reduction = _chosen_reduction(size_average, reduce, reduction)
    return _class_loss("nll_loss", input, target, weight, ignore_index, reduction, smoothing=0)


def cross_entropy(
    input: Tensor,
    target: Tensor,
    weight: Tensor | None = None,
    size_average: Flag = None,
    ignore_index: int = -100,
    reduce: Flag = None,
    reduction: str = "mean",
    label_smoothing: float = 0.0,
) -> Tensor:
    """−log softmax(input)[target], for logits of shape (N, C, ...) and classes of shape (N, ...).

    The target may also be probabilities, of the logits' shape.

    >>> F.cross_entropy(mg.zeros(1, 4), mg.tensor([2]))  # log 4
    tensor(1.3863)
    """
    if not 0 <= label_smoothing <= 1:
        raise ValueError(f"label_smoothing must be between 0 and 1, not {label_smoothing}")
    axis = _class_axis(require_tensor(input))
    reduction = _chosen_reduction(size_average, reduce, reduction)
    is_distribution = require_tensor(target).is_floating_point() and target.shape == input.shape
    if is_distribution:
        if label_smoothing:
            target = target * (1 - label_smoothing) + label_smoothing / input.shape[axis]
        log_p = _weighted(input.log_softmax(axis), weight)
        return reduce_losses(-(log_p * target).sum(axis), reduction)

    _check_classes("cross_entropy", input, target, weight)
    log_p = input.log_softmax(axis)
    # A NaN fills its whole row of log_p, so one class is enough to find it.
    has_nan = np.isnan(log_p._read().take(0, axis)).any()
    if has_nan:  # an ignored row must get the gradient 0, and 0 · NaN is NaN
        is_kept = (target.long() != ignore_index).unsqueeze(axis)
        log_p = where(is_kept, input, 0).log_softmax(axis)
    return _class_loss("cross_entropy", log_p, target, weight, ignore_index, reduction, label_smoothing)


def binary_cross_entropy_with_logits(
    input: Tensor,
    target: Tensor,
    weight: Tensor | None = None,
    size_average: Flag = None,
    reduce: Flag = None,
    reduction: str = "mean",
    pos_weight: Tensor | None = None,
) -> Tensor:
    """−y log σ(x) − (1 − y) log(1 − σ(x)), without overflow."""
    _check_same_shape("binary_cross_entropy_with_logits", input, target)
    reduction = _chosen_reduction(size_average, reduce, reduction)
    positive = target if pos_weight is None else pos_weight * target
    # −log σ(x) = softplus(−x), and −log(1 − σ(x)) = softplus(x).
    loss_if_true = positive * ops.softplus(-floating(input))
    loss_if_false = (1 - target) * ops.softplus(floating(input))
    losses = loss_if_true + loss_if_false
    if weight is not None:
        losses = weight * losses
    return reduce_losses(losses, reduction)


@elementwise(
    "BCE",
    "−t · log(p) − (1 − t) · log(1 − p) | (p − t) / (p · (1 − p)) | log(1 − p) − log(p)",
    # As in PyTorch. At p = 0 or 1 the slope is 0 for a right answer, and large but finite for a wrong one.
    lambda grad, y, p, t: grad * (p - t) / ops.maximum(p * (1 - p), float(np.float32(1e-12))),
    lambda grad, y, p, t: grad * (ops.log(1 - p) - ops.log(p)),
    keeps="inputs",
)
@np.errstate(all="ignore")
def log_loss(p: Array, t: Array) -> Any:
    log_p = np.maximum(np.log(p), -100)
    log_not_p = np.maximum(np.log1p(-p), -100)
    return -t * log_p - (1 - t) * log_not_p


def binary_cross_entropy(
    input: Tensor,
    target: Tensor,
    weight: Tensor | None = None,
    size_average: Flag = None,
    reduce: Flag = None,
    reduction: str = "mean",
) -> Tensor:
    """−y log p − (1 − y) log(1 − p), with each log at least −100. The form with logits is more accurate."""
    _check_same_shape("binary_cross_entropy", input, target)
    if not ((input >= 0) & (input <= 1)).all():
        raise RuntimeError("binary_cross_entropy needs probabilities: apply sigmoid, or use the form with logits")
    p, y = promoted(widened(input), widened(target), floating=True)
    reduction = _chosen_reduction(size_average, reduce, reduction)
    losses = log_loss(p, y).to(common_dtype([floating(input), target]))
    if weight is not None:
        losses = weight * losses
    return reduce_losses(losses, reduction)


def _chosen_reduction(size_average: Flag, reduce: Flag, reduction: str) -> str:
    if size_average is None and reduce is None:
        return reduction
    if {size_average, reduce} - {None, True, False}:
        raise TypeError("size_average and reduce are True or False: pass other settings by name, as in reduction='sum'")
    if reduce is not None and not reduce:
        return "none"
    if size_average is not None and not size_average:
        return "sum"
    return "mean"


def reduce_losses(losses: Tensor, reduction: str) -> Tensor:
    """The mean, the sum or, for "none", the losses themselves."""
    if reduction == "mean":
        return losses.mean()
    if reduction == "sum":
        return losses.sum()
    if reduction == "none":
        return losses
    raise ValueError(f"reduction must be 'mean', 'sum' or 'none', not {reduction!r}")


def _difference(name: str, input: Tensor, target: Tensor) -> Tensor:
    """input − target. One may be broadcast to the shape of the other, but not both to a larger shape."""
    if require_tensor(input).shape == require_tensor(target).shape:
        return input - target

    problem = f"the input has shape {input.shape} and the target {target.shape}"
    try:
        shape = np.broadcast_shapes(input.shape, target.shape)
    except ValueError:
        raise shape_error(name, f"{problem}. {_MATCH_SHAPES}") from None
    if math.prod(shape) > max(input.numel(), target.numel()):
        raise shape_error(name, f"{problem}, so each prediction would meet every target. {_MATCH_SHAPES}")
    if input.numel() != target.numel():
        warnings.warn(f"{name}: {problem}, so one is broadcast. {_MATCH_SHAPES}", stacklevel=3)
    return input - target


_MATCH_SHAPES = "Make the shapes equal, as with input.squeeze(-1) or target.view_as(input)."


def _check_same_shape(name: str, input: Tensor, target: Tensor) -> None:
    if require_tensor(input).shape != require_tensor(target).shape:
        raise shape_error(name, f"the input has shape {input.shape} and the target {target.shape}. {_MATCH_SHAPES}")


def _class_axis(input: Tensor) -> int:
    return 1 if input.ndim > 1 else 0


def _check_classes(name: str, input: Tensor, target: Tensor, weight: Tensor | None) -> None:
    shape = require_tensor(input).shape
    axis = _class_axis(input)
    if require_tensor(target).dtype.kind not in "iu":
        raise TypeError(f"{name}{current_scope().describe()}: classes are integers, not {target.dtype}: use .long()")

    shape_without_classes = shape[:axis] + shape[axis + 1 :]
    if not shape or target.shape != shape_without_classes:
        fix = "Give one class per row."
        if target.shape == shape[:-1]:
            fix = f"For (batch, time, classes), {_how_to_flatten(shape)}."
        raise shape_error(name, f"input {shape} = (N, classes, ...) does not fit target {target.shape}. {fix}")

    # If the input is not contiguous, the program has probably transposed it on purpose.
    is_ambiguous = len(shape) == 3 and shape[1] == shape[2] and shape[1] > 1
    if is_ambiguous and input._read().flags.c_contiguous:
        problem = f"{name} reads shape {shape} as (batch, classes, time)"
        warnings.warn(f"{problem}. If the classes are last, {_how_to_flatten(shape)}.", stacklevel=3)
    if weight is not None and weight.shape != (shape[axis],):
        raise shape_error(name, f"needs one weight for each of {shape[axis]} classes, not shape {weight.shape}")


def _how_to_flatten(shape: tuple[int, ...]) -> str:
    classes = shape[-1] if shape else 1
    return f"pass input.reshape(-1, {classes}) and target.reshape(-1), or input.transpose(1, 2)"


def _weighted(log_p: Tensor, weight: Tensor | None) -> Tensor:
    """Multiply each class's log-probabilities by its weight."""
    if weight is None:
        return log_p
    later_axes = [1] * (log_p.ndim - 2)
    return log_p * weight.reshape(-1, *later_axes)


def _class_loss(
    name: str, log_p: Tensor, target: Tensor, weight: Tensor | None, ignore_index: int, reduction: str, smoothing: float
) -> Tensor:
    """−log_p[target], for the targets that are not `ignore_index`."""
    axis = _class_axis(log_p)
    kept = target.long() != ignore_index
    all_kept = bool(kept._read().all())
    classes = target if all_kept else where(kept, target, 0)
    check_positions(name, classes, log_p.shape[axis])

    # For a matrix, this is log_p[range(N), classes].
    grid: list[object] = list(np.indices(target.shape, sparse=True))
    grid.insert(axis, classes)
    losses = -ops.take(log_p, tuple(range(log_p.ndim)), *grid)
    if weight is not None:
        losses = losses * weight[classes]
    if smoothing:
        losses = (1 - smoothing) * losses - smoothing * _weighted(log_p, weight).mean(axis)
    if not all_kept:
        losses = where(kept, losses, 0)

    all_count_equally = all_kept and weight is None
    if reduction != "mean" or all_count_equally:
        return reduce_losses(losses, reduction)
    # With every target ignored this is 0 / 0, and `where` still passes back a gradient of 0.
    shares = kept if weight is None else kept * widened(weight[classes])
    total_share = shares.sum()
    mean = widened(losses).sum() / total_share
    return mean.to(losses.dtype)


# The same losses as modules


class MSELoss(Module):
    """`F.mse_loss` as a module."""

    def __init__(self, size_average: Flag = None, reduce: Flag = None, reduction: str = "mean") -> None:
        self.reduction = _chosen_reduction(size_average, reduce, reduction)

    def forward(self, input: Tensor, target: Tensor) -> Tensor:
        """The squared error of the input against the target."""
        return mse_loss(input, target, reduction=self.reduction)


class L1Loss(Module):
    """`F.l1_loss` as a module."""

    def __init__(self, size_average: Flag = None, reduce: Flag = None, reduction: str = "mean") -> None:
        self.reduction = _chosen_reduction(size_average, reduce, reduction)

    def forward(self, input: Tensor, target: Tensor) -> Tensor:
        """The absolute error of the input against the target."""
        return l1_loss(input, target, reduction=self.reduction)


class SmoothL1Loss(Module):
    """`F.smooth_l1_loss` as a module."""

    def __init__(
        self, size_average: Flag = None, reduce: Flag = None, reduction: str = "mean", beta: float = 1.0
    ) -> None:
        self.reduction = _chosen_reduction(size_average, reduce, reduction)
        self.beta = beta

    def forward(self, input: Tensor, target: Tensor) -> Tensor:
        """A loss that is quadratic for errors below `beta`, and linear above."""
        return smooth_l1_loss(input, target, reduction=self.reduction, beta=self.beta)


class HuberLoss(Module):
    """`F.huber_loss` as a module."""

    def __init__(self, reduction: str = "mean", delta: float = 1.0) -> None:
        self.reduction = reduction
        self.delta = delta

    def forward(self, input: Tensor, target: Tensor) -> Tensor:
        """A loss that is quadratic for errors below `delta`, and linear above."""
        return huber_loss(input, target, reduction=self.reduction, delta=self.delta)


class NLLLoss(Module):
    """`F.nll_loss` as a module."""

    weight: Tensor | None

    def __init__(
        self,
        weight: Tensor | None = None,
        size_average: Flag = None,
        ignore_index: int = -100,
        reduce: Flag = None,
        reduction: str = "mean",
    ) -> None:
        self.reduction = _chosen_reduction(size_average, reduce, reduction)
        self.register_buffer("weight", weight)
        self.ignore_index = ignore_index

    def forward(self, input: Tensor, target: Tensor) -> Tensor:
        """The loss of log-probabilities (N, C, ...) against classes (N, ...)."""
        return nll_loss(input, target, self.weight, ignore_index=self.ignore_index, reduction=self.reduction)


class CrossEntropyLoss(Module):
    """`F.cross_entropy` as a module."""

    weight: Tensor | None

    def __init__(
        self,
        weight: Tensor | None = None,
        size_average: Flag = None,
        ignore_index: int = -100,
        reduce: Flag = None,
        reduction: str = "mean",
        label_smoothing: float = 0.0,
    ) -> None:
        self.reduction = _chosen_reduction(size_average, reduce, reduction)
        self.register_buffer("weight", weight)
        self.ignore_index = ignore_index
        self.label_smoothing = label_smoothing

    def forward(self, input: Tensor, target: Tensor) -> Tensor:
        """The loss of logits (N, C, ...) against classes (N, ...), or against probabilities."""
        return cross_entropy(
            input,
            target,
            self.weight,
            ignore_index=self.ignore_index,
            reduction=self.reduction,
            label_smoothing=self.label_smoothing,
        )


class BCELoss(Module):
    """`F.binary_cross_entropy` as a module."""

    weight: Tensor | None

    def __init__(
        self, weight: Tensor | None = None, size_average: Flag = None, reduce: Flag = None, reduction: str = "mean"
    ) -> None:
        self.reduction = _chosen_reduction(size_average, reduce, reduction)
        self.register_buffer("weight", weight)

    def forward(self, input: Tensor, target: Tensor) -> Tensor:
        """The loss of probabilities against targets between 0 and 1."""
        return binary_cross_entropy(input, target, self.weight, reduction=self.reduction)


class BCEWithLogitsLoss(Module):
    """`F.binary_cross_entropy_with_logits` as a module."""

    weight: Tensor | None
    pos_weight: Tensor | None

    def __init__(
        self,
        weight: Tensor | None = None,
        size_average: Flag = None,
        reduce: Flag = None,
        reduction: str = "mean",
        pos_weight: Tensor | None = None,
    ) -> None:
        self.reduction = _chosen_reduction(size_average, reduce, reduction)
        self.register_buffer("weight", weight)
        self.register_buffer("pos_weight", pos_weight)

    def forward(self, input: Tensor, target: Tensor) -> Tensor:
        """The loss of logits against targets between 0 and 1."""
        return binary_cross_entropy_with_logits(
            input, target, self.weight, reduction=self.reduction, pos_weight=self.pos_weight
        )
