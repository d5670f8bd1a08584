"""The update rules. w is a parameter, g its gradient, and t counts updates from 1."""

import math
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from minigrad.api import Tensor, cat
from minigrad.engine import Array, enable_grad, no_grad
from minigrad.nn.settings import REQUIRED, Configured
from minigrad.nn.utils.clipping import refuse_failed_clipping
from minigrad.optim.optimizer import Optimizer

_KERNELS = ("foreach", "fused", "capturable")  # these choose among PyTorch's kernels, and mean nothing here


class _Rule(Configured, Optimizer):
    _keyword_only = dict.fromkeys(["maximize", "differentiable", *_KERNELS], False)

    def _configure(self, settings: dict[str, Any]) -> None:
        if settings.get("nesterov") and (settings["momentum"] <= 0 or settings["dampening"]):
            raise ValueError("nesterov needs a momentum above 0, and no dampening")
        if len(betas := settings.get("betas", (0, 0))) != 2 or not all(0 <= beta < 1 for beta in betas):
            raise ValueError(f"betas must be two numbers from 0 up to 1, not {betas}")
        unused = [name for name in self._keyword_only if name in _KERNELS or not settings[name]]
        Optimizer.__init__(self, settings.pop("params"), {k: v for k, v in settings.items() if k not in unused})


def _with_decay(g: Array, w: Array, group: dict[str, Any]) -> Any:
    return g + float(group["weight_decay"]) * w if group["weight_decay"] else g


class SGD(_Rule, params=REQUIRED, lr=1e-3, momentum=0, dampening=0, weight_decay=0, nesterov=False):
    """w ← w − lr · g. With momentum μ, g is replaced by the velocity v ← μ v + (1 − dampening) g.

    >>> w = mg.tensor([1.0], requires_grad=True)
    >>> (w * w).sum().backward()
    >>> optim.SGD([w], lr=0.25).step()
    >>> w.tolist()
    [0.5]
    """

    def _updated(self, w: Array, g: Array, state: dict[str, Any], group: dict[str, Any]) -> Any:
        g = _with_decay(g, w, group)
        if momentum := float(group["momentum"]):
            v = state.get("momentum_buffer")
            v = state["momentum_buffer"] = g.copy() if v is None else momentum * v + float(1 - group["dampening"]) * g
            g = g + momentum * v if group["nesterov"] else v
        return w - float(group["lr"]) * g


class Adam(_Rule, params=REQUIRED, lr=1e-3, betas=(0.9, 0.999), eps=1e-8, weight_decay=0, amsgrad=False):
    """w ← w − lr · m̂ / (√v̂ + eps), where m̂ and v̂ are running means of g and g², corrected for starting at 0."""

    _keyword_only = {**_Rule._keyword_only, "decoupled_weight_decay": False}  # noqa: RUF012

    def _updated(self, w: Array, g: Array, state: dict[str, Any], group: dict[str, Any]) -> Any:
        if group.get("decoupled_weight_decay", isinstance(self, AdamW)):
            w = w * float(1 - group["lr"] * group["weight_decay"])
        else:
            g = _with_decay(g, w, group)
        beta1, beta2 = map(float, group["betas"])
        t = state["step"] = state.get("step", 0) + 1
        m = state["exp_avg"] = beta1 * state.get("exp_avg", 0) + (1 - beta1) * g
        v = state["exp_avg_sq"] = beta2 * state.get("exp_avg_sq", 0) + (1 - beta2) * g * g
        if group["amsgrad"]:
            v = state["max_exp_avg_sq"] = np.maximum(state.get("max_exp_avg_sq", 0), v)
        correction = math.sqrt(1 - beta2**t)
        rate = float(group["lr"]) * correction / (1 - beta1**t)
        return w - rate * m / (np.sqrt(v) + float(group["eps"]) * correction)


class AdamW(Adam, params=REQUIRED, lr=1e-3, betas=(0.9, 0.999), eps=1e-8, weight_decay=0.01, amsgrad=False):
    """Adam, with the weight decay applied to w itself and not through the gradient."""

    def load_state_dict(self, state_dict: Mapping[str, Any]) -> None:
        """Restore a snapshot. As in PyTorch, the decay stays decoupled even if the snapshot is Adam's."""
        super().load_state_dict(state_dict)
        for group in self.param_groups:
            group.pop("decoupled_weight_decay", None)


class RMSprop(_Rule, params=REQUIRED, lr=1e-2, alpha=0.99, eps=1e-8, weight_decay=0, momentum=0, centered=False):
    """w ← w − lr · g / (√v + eps), where v is a running mean of g²."""

    def _updated(self, w: Array, g: Array, state: dict[str, Any], group: dict[str, Any]) -> Any:
        g, alpha = _with_decay(g, w, group), float(group["alpha"])
        state["step"] = state.get("step", 0) + 1
        v = state["square_avg"] = alpha * state.get("square_avg", 0) + (1 - alpha) * g * g
        if group["centered"]:
            mean = state["grad_avg"] = alpha * state.get("grad_avg", 0) + (1 - alpha) * g
            v = v - mean * mean
        change = g / (np.sqrt(v) + float(group["eps"]))
        if group["momentum"]:
            change = state["momentum_buffer"] = float(group["momentum"]) * state.get("momentum_buffer", 0) + change
        return w - float(group["lr"]) * change


class Adagrad(_Rule, params=REQUIRED, lr=1e-2, lr_decay=0, weight_decay=0, initial_accumulator_value=0, eps=1e-10):
    """w ← w − lr · g / (√s + eps), where s is the sum of g² so far. lr is divided by 1 + (t − 1) · lr_decay."""

    def _updated(self, w: Array, g: Array, state: dict[str, Any], group: dict[str, Any]) -> Any:
        g = _with_decay(g, w, group)
        t = state["step"] = state.get("step", 0) + 1
        s = state["sum"] = state.get("sum", group["initial_accumulator_value"]) + g * g
        return w - group["lr"] / (1 + (t - 1) * group["lr_decay"]) * g / (np.sqrt(s) + group["eps"])


class Adadelta(_Rule, params=REQUIRED, lr=1.0, rho=0.9, eps=1e-6, weight_decay=0):
    """w ← w − lr · Δ, with Δ = g √(u + eps) / √(v + eps), where v and u are running means of g² and Δ²."""

    def _updated(self, w: Array, g: Array, state: dict[str, Any], group: dict[str, Any]) -> Any:
        g, rho, u = _with_decay(g, w, group), group["rho"], state.get("acc_delta", 0)
        state["step"] = state.get("step", 0) + 1
        v = state["square_avg"] = rho * state.get("square_avg", 0) + (1 - rho) * g * g
        change = g * np.sqrt((u + group["eps"]) / (v + group["eps"]))
        state["acc_delta"] = rho * u + (1 - rho) * change * change
        return w - group["lr"] * change


class LBFGS(
    _Rule, params=REQUIRED, lr=1, max_iter=20, max_eval=None, tolerance_grad=1e-7,
    tolerance_change=1e-9, history_size=100, line_search_fn=None,
):  # fmt: skip
    """w ← w − lr · H g, where H estimates the inverse Hessian from the latest changes of w and g. No line search.

    It is a quasi-Newton method, and treats all the parameters as one vector.
    """

    _keyword_only = {}  # noqa: RUF012

    @no_grad()
    def step(self, closure: Callable[[], Any]) -> Any:  # type: ignore[override]
        """Update up to `max_iter` times. `closure` zeroes the gradients, runs `backward()` and returns the loss."""
        group, closure, params = self.param_groups[0], enable_grad()(closure), self._parameters()
        if len(self.param_groups) > 1 or group["line_search_fn"] is not None:
            raise ValueError("minigrad's LBFGS supports one group of parameters, and only line_search_fn=None")
        state, tolerance = self.state[params[0]], group["tolerance_change"]
        first = loss = closure()
        for count in range(1, group["max_iter"] + 1):
            refuse_failed_clipping(params)
            g = cat([(p.new_zeros(p.shape) if p.grad is None else p.grad).flatten() for p in params])
            if g.abs().max() <= group["tolerance_grad"]:
                break
            t = group["lr"] * (1 if state else min(1, 1 / g.abs().sum().item()))
            d = _direction(g, state, group["history_size"])
            state.update(d=d, t=t, prev_flat_grad=g)
            if g.dot(d) > -tolerance:
                break
            for p, part in zip(params, (t * d).split([p.numel() for p in params]), strict=True):
                p.add_(part.view_as(p))
            if count == group["max_iter"]:
                break
            before, loss = loss, closure()
            has_settled = (t * d).abs().max() <= tolerance or abs(float(loss) - float(before)) < tolerance
            if has_settled or count + 1 >= (group["max_eval"] or group["max_iter"] * 5 // 4):
                break
        return first


def _direction(g: Tensor, state: dict[str, Any], history_size: int) -> Tensor:
    """−H g, by the two-loop recursion over the remembered steps s and changes of gradient y."""
    ys, ss = state.setdefault("old_dirs", []), state.setdefault("old_stps", [])
    if "d" in state and (y := g - state["prev_flat_grad"]).dot(s := state["d"] * state["t"]) > 1e-10:
        ys[:], ss[:] = [*ys, y][-history_size:], [*ss, s][-history_size:]
    d, alphas = -g, []
    for y, s in zip(ys[::-1], ss[::-1], strict=True):
        alphas.append(s.dot(d) / y.dot(s))
        d = d - alphas[-1] * y
    if ys:
        d = d * (ys[-1].dot(ss[-1]) / ys[-1].dot(ys[-1]))
    for y, s, alpha in zip(ys, ss, alphas[::-1], strict=True):
        d = d + (alpha - y.dot(d) / y.dot(s)) * s
    return d
