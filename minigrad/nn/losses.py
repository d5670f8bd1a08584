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
from minigrad.nn.settings import Wrapper


def mse_loss(
    input: Tensor, target: Tensor, size_average: Flag = None, reduce: Flag = None, reduction: str = "mean"
) -> Tensor:
    """(input − target)²."""
    return _reduce(_difference("mse_loss", input, target) ** 2, _chosen(size_average, reduce, reduction))


def l1_loss(
    input: Tensor, target: Tensor, size_average: Flag = None, reduce: Flag = None, reduction: str = "mean"
) -> Tensor:
    """|input − target|."""
    return _reduce(_difference("l1_loss", input, target).abs(), _chosen(size_average, reduce, reduction))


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
    d = _difference("smooth_l1_loss", input, target).abs()
    near = d.clamp(max=beta)  # or the branch not taken gives an infinite d the gradient 0 · inf
    loss = where(d < beta, near * near / (2 * beta), d - beta / 2) if beta else d
    return _reduce(loss, _chosen(size_average, reduce, reduction))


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
    return _class_loss("nll_loss", input, target, weight, ignore_index, _chosen(size_average, reduce, reduction), 0)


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
    axis, reduction = _class_axis(require_tensor(input)), _chosen(size_average, reduce, reduction)
    if require_tensor(target).is_floating_point() and target.shape == input.shape:
        wanted = target * (1 - label_smoothing) + label_smoothing / input.shape[axis] if label_smoothing else target
        return _reduce(-(_weighted(input.log_softmax(axis), weight) * wanted).sum(axis), reduction)
    _check_classes("cross_entropy", input, target, weight)
    log_p = input.log_softmax(axis)
    if np.isnan(log_p._read().take(0, axis)).any():  # 0 · NaN would give even an ignored row a gradient
        log_p = where((target.long() != ignore_index).unsqueeze(axis), input, 0).log_softmax(axis)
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
    positive = target if pos_weight is None else pos_weight * target
    loss = positive * ops.softplus(-floating(input)) + (1 - target) * ops.softplus(floating(input))
    return _reduce(loss if weight is None else weight * loss, _chosen(size_average, reduce, reduction))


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
    return -t * np.maximum(np.log(p), -100) - (1 - t) * np.maximum(np.log1p(-p), -100)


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
    loss = log_loss(p, y).to(common_dtype([floating(input), target]))
    return _reduce(loss if weight is None else weight * loss, _chosen(size_average, reduce, reduction))


def _chosen(size_average: Flag, reduce: Flag, reduction: str) -> str:
    if size_average is None and reduce is None:
        return reduction
    if {size_average, reduce} - {None, True, False}:
        raise TypeError("size_average and reduce are True or False: pass other settings by name, as in reduction='sum'")
    return "none" if reduce in (False,) else "sum" if size_average in (False,) else "mean"


def _reduce(losses: Tensor, reduction: str) -> Tensor:
    if reduction not in ("mean", "sum", "none"):
        raise ValueError(f"reduction must be 'mean', 'sum' or 'none', not {reduction!r}")
    return losses.mean() if reduction == "mean" else losses.sum() if reduction == "sum" else losses


def _difference(name: str, input: Tensor, target: Tensor) -> Tensor:
    if require_tensor(input).shape != require_tensor(target).shape:
        problem = f"the input has shape {input.shape} and the target {target.shape}"
        sizes = list(zip(input.shape[::-1], target.shape[::-1], strict=False))
        fits = all(a == b or 1 in (a, b) for a, b in sizes)
        if not fits or math.prod(np.broadcast_shapes(input.shape, target.shape)) > max(input.numel(), target.numel()):
            pairs = ", so each prediction would meet every target" if fits else ""
            raise shape_error(name, f"{problem}{pairs}. {_MATCH_SHAPES}")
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
    shape, axis = require_tensor(input).shape, _class_axis(input)
    if require_tensor(target).dtype.kind not in "iu":
        raise TypeError(f"{name}{current_scope().describe()}: classes are integers, not {target.dtype}: use .long()")
    flatten = f"pass input.reshape(-1, {shape[-1] if shape else 1}) and target.reshape(-1), or input.transpose(1, 2)"
    if not shape or target.shape != shape[:axis] + shape[axis + 1 :]:
        fix = f"For (batch, time, classes), {flatten}." if target.shape == shape[:-1] else "Give one class per row."
        raise shape_error(name, f"input {shape} = (N, classes, ...) does not fit target {target.shape}. {fix}")
    if len(shape) == 3 and shape[1] == shape[2] > 1 and input._read().flags.c_contiguous:
        message = f"{name} reads shape {shape} as (batch, classes, time). If the classes are last, {flatten}."
        warnings.warn(message, stacklevel=3)
    if weight is not None and weight.shape != (shape[axis],):
        raise shape_error(name, f"needs one weight for each of {shape[axis]} classes, not shape {weight.shape}")


def _weighted(log_p: Tensor, weight: Tensor | None) -> Tensor:
    return log_p if weight is None else log_p * weight.reshape(-1, *[1] * (log_p.ndim - 2))


def _class_loss(
    name: str, log_p: Tensor, target: Tensor, weight: Tensor | None, ignore_index: int, reduction: str, smoothing: float
) -> Tensor:
    axis = _class_axis(log_p)
    kept = target.long() != ignore_index
    all_kept = bool(kept._read().all())
    classes = target if all_kept else where(kept, target, 0)
    check_positions(name, classes, log_p.shape[axis])
    grid: list[object] = list(np.indices(target.shape, sparse=True))
    grid.insert(axis, classes)
    losses = -ops.take(log_p, tuple(range(log_p.ndim)), *grid)
    if weight is not None:
        losses = losses * weight[classes]
    if smoothing:
        losses = (1 - smoothing) * losses - smoothing * _weighted(log_p, weight).mean(axis)
    if not all_kept:
        losses = where(kept, losses, 0)
    if reduction != "mean" or (all_kept and weight is None):
        return _reduce(losses, reduction)
    # With every target ignored this is 0 / 0, and `where` still passes back a gradient of 0.
    count = (kept if weight is None else kept * widened(weight[classes])).sum()
    return (widened(losses).sum() / count).to(losses.dtype)


class _Loss(Wrapper):
    def _configure(self, settings: dict[str, Any]) -> None:
        flags = settings.pop("size_average", None), settings.pop("reduce", None)
        vars(self).update(settings, reduction=_chosen(*flags, settings["reduction"]))
        for name in settings.keys() & {"weight", "pos_weight"}:
            self.register_buffer(name, settings[name])

    def forward(self, input: Tensor, target: Tensor) -> Tensor:  # type: ignore[override]
        """The loss of the input against the target, averaged unless `reduction` says otherwise."""
        # The constructor has turned the two older flags into `reduction`.
        settings = [None if name in ("size_average", "reduce") else getattr(self, name) for name in self._setting_names]
        return self._function(input, target, *settings)

    def extra_repr(self) -> str:
        """Nothing: as in PyTorch, a loss's `repr` has no settings."""
        return ""


class MSELoss(_Loss, of=mse_loss):
    """`F.mse_loss` as a module."""


class L1Loss(_Loss, of=l1_loss):
    """`F.l1_loss` as a module."""


class SmoothL1Loss(_Loss, of=smooth_l1_loss):
    """`F.smooth_l1_loss` as a module."""


class HuberLoss(_Loss, of=huber_loss):
    """`F.huber_loss` as a module."""


class NLLLoss(_Loss, of=nll_loss):
    """`F.nll_loss` as a module."""

    weight: Tensor | None = None


class CrossEntropyLoss(_Loss, of=cross_entropy):
    """`F.cross_entropy` as a module."""

    weight: Tensor | None = None


class BCELoss(_Loss, of=binary_cross_entropy):
    """`F.binary_cross_entropy` as a module."""

    weight: Tensor | None = None


class BCEWithLogitsLoss(_Loss, of=binary_cross_entropy_with_logits):
    """`F.binary_cross_entropy_with_logits` as a module."""

    weight: Tensor | None = None
