"""Gradient clipping, the remedy for exploding gradients."""

import math
import weakref
from collections.abc import Iterable

import numpy as np

from minigrad.api import Tensor, leaf
from minigrad.engine import Array
from minigrad.engine.support.formulas import formula
from minigrad.engine.support.kernels import sum_of_squares

# For each gradient that clipping left non-finite, by its id: the parameters in which the NaN or inf began.
_CULPRITS: dict[int, list[str]] = {}


def clip_grad_norm_(
    parameters: Tensor | Iterable[Tensor],
    max_norm: float,
    norm_type: float = 2.0,
    error_if_nonfinite: bool | None = None,
    foreach: bool | None = None,
) -> Tensor:
    """Scale all gradients alike, so that their joint norm is at most `max_norm`. Returns the norm before.

    If that norm is NaN or infinite, skip the batch: an optimizer's `step()` would raise, and name the parameter.
    With `error_if_nonfinite=True` this call raises, and with False neither does. `foreach` has no effect.

    >>> w = mg.zeros(2, requires_grad=True)
    >>> w.grad = mg.tensor([3.0, 4.0])
    >>> nn.utils.clip_grad_norm_(w, 1.0), w.grad
    (tensor(5.), tensor([0.6, 0.8]))
    """
    max_norm = float(max_norm)
    norm_type = float(norm_type)
    if not (max_norm >= 0 and norm_type > 0):
        raise ValueError(f"max_norm must be at least 0 and norm_type above 0, not {max_norm} and {norm_type}")
    named_grads = _gradients(parameters)
    grads = [grad for _, grad in named_grads]
    with np.errstate(all="ignore"):
        norms = [_norm(grad._read(), norm_type) for grad in grads]
        total = _norm(np.array(norms), norm_type)
        if not math.isfinite(total):
            _report_nonfinite(named_grads, error_if_nonfinite)
        scale = max_norm / (total + 1e-6)
        if scale < 1 or math.isnan(scale):
            for grad in grads:
                grad._replace(_scaled(grad._read(), scale))
        dtypes = [grad.dtype for grad in grads]
        return leaf(np.array(total, np.result_type(np.float32, *dtypes)))


@formula
def _scaled(grad: Array, scale: float) -> Array:
    return grad * scale


def clip_grad_value_(parameters: Tensor | Iterable[Tensor], clip_value: float, foreach: bool | None = None) -> None:
    """Limit each element of each gradient to ±`clip_value`. A NaN stays, and an optimizer's `step()` then raises."""
    if not clip_value >= 0:
        raise ValueError(f"clip_value must be at least 0, not {clip_value}")
    limit = float(clip_value)
    for name, grad in _gradients(parameters):
        grad._replace(np.clip(grad._read(), -limit, limit))
        if np.isnan(grad._read()).any():
            _mark(grad, [name])


def refuse_failed_clipping(parameters: Iterable[Tensor]) -> None:
    """Raise if clipping left the gradient of one of these parameters non-finite, and it still is."""
    if not _CULPRITS:
        return
    for parameter in parameters:
        grad = parameter.grad
        if grad is None or id(grad) not in _CULPRITS:
            continue
        if not _is_finite(grad):
            raise _not_finite("step", _CULPRITS[id(grad)])
        del _CULPRITS[id(grad)]


def _report_nonfinite(named_grads: list[tuple[str, Tensor]], error_if_nonfinite: bool | None) -> None:
    culprits = [name for name, grad in named_grads if not _is_finite(grad)]
    if error_if_nonfinite:
        raise _not_finite("clip", culprits)
    if error_if_nonfinite is None:
        for _, grad in named_grads:
            _mark(grad, culprits)


def _mark(grad: Tensor, culprits: list[str]) -> None:
    """Make an optimizer's `step()` refuse this gradient."""
    _CULPRITS[id(grad)] = culprits
    weakref.finalize(grad, _CULPRITS.pop, id(grad), None)


def _is_finite(grad: Tensor) -> bool:
    return bool(np.isfinite(grad._read()).all())


def _gradients(parameters: Tensor | Iterable[Tensor]) -> list[tuple[str, Tensor]]:
    """(the parameter's name, its gradient) for each parameter that has a gradient. A tied weight appears once."""
    if isinstance(parameters, Tensor):
        parameters = [parameters]
    distinct = dict.fromkeys(parameters)
    if not distinct:
        raise ValueError("no parameters to clip: a generator is spent after one use, so call parameters() again")
    named_grads = []
    for position, parameter in enumerate(distinct):
        grad = parameter.grad
        if grad is not None:
            name = parameter.name or f"parameter {position}"
            named_grads.append((name, grad))
    return named_grads


def _norm(array: Array, order: float) -> float:
    flat = array.ravel()
    if not flat.size:
        return 0.0
    norm = math.sqrt(sum_of_squares(flat)) if order == 2 else float(np.linalg.norm(flat, order))
    if norm == math.inf and np.isfinite(flat).all():  # an exploding gradient: only its square overflowed
        peak = float(abs(flat).max())
        return peak * float(np.linalg.norm(flat.astype(np.float64) / peak, order))
    return norm


def _not_finite(action: str, names: list[str]) -> RuntimeError:
    culprits = ", ".join(names) or "the parameters together"
    return RuntimeError(
        f"cannot {action}: the gradient of {culprits} is NaN or infinite. Skip a batch whose norm is not finite, "
        "lower the learning rate, or find the op that made it with mg.autograd.detect_anomaly()."
    )
