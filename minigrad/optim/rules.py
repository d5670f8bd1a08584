"""The update rules. w is a parameter, g its gradient, and t counts updates from 1.

`foreach`, `fused` and `capturable` choose among PyTorch's kernels. The constructors accept and ignore them.
Where a rule calls `float` on a setting, a NumPy float64 would otherwise turn a float32 update into float64.
"""

import math
from collections.abc import Callable, Mapping
from typing import Any

from minigrad.api import Tensor, cat
from minigrad.engine import Array, enable_grad, no_grad, ops
from minigrad.nn.utils.clipping import refuse_failed_clipping
from minigrad.optim.optimizer import Optimizer, Params


def _enabled(**options: bool) -> dict[str, Any]:
    """The options that are switched on. A parameter group holds only these."""
    return {name: value for name, value in options.items() if value}


def _count_step(state: dict[str, Any]) -> int:
    """Add this update to the parameter's count, and return t."""
    t: int = state.get("step", 0) + 1
    state["step"] = t
    return t


def _with_decay(g: Array, w: Array, group: dict[str, Any]) -> Any:
    """g + weight_decay · w."""
    if not group["weight_decay"]:
        return g
    return g + float(group["weight_decay"]) * w


class SGD(Optimizer):
    """w ← w − lr · g. With momentum μ, g is replaced by the velocity v ← μ v + (1 − dampening) g.

    >>> w = mg.tensor([1.0], requires_grad=True)
    >>> (w * w).sum().backward()
    >>> optim.SGD([w], lr=0.25).step()
    >>> w.tolist()
    [0.5]
    """

    def __init__(
        self,
        params: Params,
        lr: float = 1e-3,
        momentum: float = 0,
        dampening: float = 0,
        weight_decay: float = 0,
        nesterov: bool = False,
        *,
        maximize: bool = False,
        differentiable: bool = False,
        foreach: bool | None = None,
        fused: bool | None = None,
        capturable: bool = False,
    ) -> None:
        if nesterov and (momentum <= 0 or dampening):
            raise ValueError("nesterov needs a momentum above 0, and no dampening")
        defaults = {
            "lr": lr,
            "momentum": momentum,
            "dampening": dampening,
            "weight_decay": weight_decay,
            "nesterov": nesterov,
        }
        options = _enabled(maximize=maximize, differentiable=differentiable)
        super().__init__(params, defaults | options)

    def _updated(self, w: Array, g: Array, state: dict[str, Any], group: dict[str, Any]) -> Any:
        g = _with_decay(g, w, group)
        momentum = float(group["momentum"])
        if momentum:
            v = state.get("momentum_buffer")
            if v is None:  # noqa: SIM108
                v = g.copy()
            else:
                v = momentum * v + float(1 - group["dampening"]) * g
            state["momentum_buffer"] = v
            g = g + momentum * v if group["nesterov"] else v
        return w - float(group["lr"]) * g


class Adam(Optimizer):
    """w ← w − lr · m̂ / (√v̂ + eps), where m̂ and v̂ are running means of g and g², corrected for starting at 0."""

    def __init__(
        self,
        params: Params,
        lr: float = 1e-3,
        betas: tuple[float, float] = (0.9, 0.999),
        eps: float = 1e-8,
        weight_decay: float = 0,
        amsgrad: bool = False,
        *,
        maximize: bool = False,
        differentiable: bool = False,
        foreach: bool | None = None,
        fused: bool | None = None,
        capturable: bool = False,
        decoupled_weight_decay: bool = False,
    ) -> None:
        if len(betas) != 2 or not all(0 <= beta < 1 for beta in betas):
            raise ValueError(f"betas must be two numbers from 0 up to 1, not {betas}")
        defaults = {"lr": lr, "betas": betas, "eps": eps, "weight_decay": weight_decay, "amsgrad": amsgrad}
        options = _enabled(
            maximize=maximize, differentiable=differentiable, decoupled_weight_decay=decoupled_weight_decay
        )
        super().__init__(params, defaults | options)

    def _updated(self, w: Array, g: Array, state: dict[str, Any], group: dict[str, Any]) -> Any:
        if group.get("decoupled_weight_decay", isinstance(self, AdamW)):
            w = w * float(1 - group["lr"] * group["weight_decay"])
        else:
            g = _with_decay(g, w, group)
        beta1, beta2 = map(float, group["betas"])
        t = _count_step(state)

        m = beta1 * state.get("exp_avg", 0) + (1 - beta1) * g
        v = beta2 * state.get("exp_avg_sq", 0) + (1 - beta2) * g * g
        state["exp_avg"] = m
        state["exp_avg_sq"] = v
        if group["amsgrad"]:
            v = ops.maximum(state.get("max_exp_avg_sq", 0), v)
            state["max_exp_avg_sq"] = v

        # m̂ = m / (1 − β₁ᵗ) and v̂ = v / (1 − β₂ᵗ). We move both corrections into lr and eps, which are not arrays.
        correction = math.sqrt(1 - beta2**t)
        rate = float(group["lr"]) * correction / (1 - beta1**t)
        eps = float(group["eps"]) * correction
        return w - rate * m / (ops.sqrt(v) + eps)


class AdamW(Adam):
    """Adam, with the weight decay applied to w itself and not through the gradient."""

    def __init__(
        self,
        params: Params,
        lr: float = 1e-3,
        betas: tuple[float, float] = (0.9, 0.999),
        eps: float = 1e-8,
        weight_decay: float = 0.01,
        amsgrad: bool = False,
        *,
        maximize: bool = False,
        differentiable: bool = False,
        foreach: bool | None = None,
        fused: bool | None = None,
        capturable: bool = False,
    ) -> None:
        super().__init__(
            params, lr, betas, eps, weight_decay, amsgrad, maximize=maximize, differentiable=differentiable
        )

    def load_state_dict(self, state_dict: Mapping[str, Any]) -> None:
        """Restore a snapshot. As in PyTorch, the decay stays decoupled even if the snapshot is Adam's."""
        super().load_state_dict(state_dict)
        for group in self.param_groups:
            group.pop("decoupled_weight_decay", None)


class RMSprop(Optimizer):
    """w ← w − lr · g / (√v + eps), where v is a running mean of g²."""

    def __init__(
        self,
        params: Params,
        lr: float = 1e-2,
        alpha: float = 0.99,
        eps: float = 1e-8,
        weight_decay: float = 0,
        momentum: float = 0,
        centered: bool = False,
        *,
        maximize: bool = False,
        differentiable: bool = False,
        foreach: bool | None = None,
        fused: bool | None = None,
        capturable: bool = False,
    ) -> None:
        defaults = {
            "lr": lr,
            "alpha": alpha,
            "eps": eps,
            "weight_decay": weight_decay,
            "momentum": momentum,
            "centered": centered,
        }
        options = _enabled(maximize=maximize, differentiable=differentiable)
        super().__init__(params, defaults | options)

    def _updated(self, w: Array, g: Array, state: dict[str, Any], group: dict[str, Any]) -> Any:
        g = _with_decay(g, w, group)
        alpha = float(group["alpha"])
        _count_step(state)

        v = alpha * state.get("square_avg", 0) + (1 - alpha) * g * g
        state["square_avg"] = v
        if group["centered"]:
            mean = alpha * state.get("grad_avg", 0) + (1 - alpha) * g
            state["grad_avg"] = mean
            v = v - mean * mean

        change = g / (ops.sqrt(v) + float(group["eps"]))
        if group["momentum"]:
            change = float(group["momentum"]) * state.get("momentum_buffer", 0) + change
            state["momentum_buffer"] = change
        return w - float(group["lr"]) * change


class Adagrad(Optimizer):
    """w ← w − lr · g / (√s + eps), where s is the sum of g² so far. lr is divided by 1 + (t − 1) · lr_decay."""

    def __init__(
        self,
        params: Params,
        lr: float = 1e-2,
        lr_decay: float = 0,
        weight_decay: float = 0,
        initial_accumulator_value: float = 0,
        eps: float = 1e-10,
        *,
        maximize: bool = False,
        differentiable: bool = False,
        foreach: bool | None = None,
        fused: bool | None = None,
        capturable: bool = False,
    ) -> None:
        defaults = {
            "lr": lr,
            "lr_decay": lr_decay,
            "weight_decay": weight_decay,
            "initial_accumulator_value": initial_accumulator_value,
            "eps": eps,
        }
        options = _enabled(maximize=maximize, differentiable=differentiable)
        super().__init__(params, defaults | options)

    def _updated(self, w: Array, g: Array, state: dict[str, Any], group: dict[str, Any]) -> Any:
        g = _with_decay(g, w, group)
        t = _count_step(state)
        s = state.get("sum", float(group["initial_accumulator_value"])) + g * g
        state["sum"] = s
        rate = float(group["lr"] / (1 + (t - 1) * group["lr_decay"]))
        return w - rate * g / (ops.sqrt(s) + float(group["eps"]))


class Adadelta(Optimizer):
    """w ← w − lr · Δ, with Δ = g √(u + eps) / √(v + eps), where v and u are running means of g² and Δ²."""

    def __init__(
        self,
        params: Params,
        lr: float = 1.0,
        rho: float = 0.9,
        eps: float = 1e-6,
        weight_decay: float = 0,
        *,
        maximize: bool = False,
        differentiable: bool = False,
        foreach: bool | None = None,
        fused: bool | None = None,
        capturable: bool = False,
    ) -> None:
        defaults = {"lr": lr, "rho": rho, "eps": eps, "weight_decay": weight_decay}
        options = _enabled(maximize=maximize, differentiable=differentiable)
        super().__init__(params, defaults | options)

    def _updated(self, w: Array, g: Array, state: dict[str, Any], group: dict[str, Any]) -> Any:
        g = _with_decay(g, w, group)
        rho = float(group["rho"])
        eps = float(group["eps"])
        _count_step(state)

        u = state.get("acc_delta", 0)
        v = rho * state.get("square_avg", 0) + (1 - rho) * g * g
        change = g * ops.sqrt((u + eps) / (v + eps))
        state["square_avg"] = v
        state["acc_delta"] = rho * u + (1 - rho) * change * change
        return w - float(group["lr"]) * change


class LBFGS(Optimizer):
    """w ← w − lr · H g, where H estimates the inverse Hessian from the latest changes of w and g. No line search.

    It is a quasi-Newton method, and treats all the parameters as one vector.
    """

    def __init__(
        self,
        params: Params,
        lr: float = 1,
        max_iter: int = 20,
        max_eval: int | None = None,
        tolerance_grad: float = 1e-7,
        tolerance_change: float = 1e-9,
        history_size: int = 100,
        line_search_fn: str | None = None,
    ) -> None:
        defaults = {
            "lr": lr,
            "max_iter": max_iter,
            "max_eval": max_eval,
            "tolerance_grad": tolerance_grad,
            "tolerance_change": tolerance_change,
            "history_size": history_size,
            "line_search_fn": line_search_fn,
        }
        super().__init__(params, defaults)

    @no_grad()
    def step(self, closure: Callable[[], Any]) -> Any:  # type: ignore[override]
        """Update up to `max_iter` times. `closure` zeroes the gradients, runs `backward()` and returns the loss."""
        group = self.param_groups[0]
        if len(self.param_groups) > 1 or group["line_search_fn"] is not None:
            raise ValueError("minigrad's LBFGS supports one group of parameters, and only line_search_fn=None")
        closure = enable_grad()(closure)
        max_iter = group["max_iter"]
        max_eval = group["max_eval"] or max_iter * 5 // 4
        tolerance = group["tolerance_change"]

        first_loss = closure()
        loss = first_loss
        for iteration in range(1, max_iter + 1):
            change = self._update(group)
            if change is None or iteration == max_iter:
                break
            previous_loss = loss
            loss = closure()
            if change.abs().max() <= tolerance:
                break
            if abs(float(loss) - float(previous_loss)) < tolerance:
                break
            evaluations = iteration + 1
            if evaluations >= max_eval:
                break
        return first_loss

    def _update(self, group: dict[str, Any]) -> Tensor | None:
        """Update the parameters once, and return the change. Return None if the loss can fall no further."""
        params = group["params"]
        state = self.state[params[0]]
        refuse_failed_clipping(params)
        g = _flat_gradient(params)
        if g.abs().max() <= group["tolerance_grad"]:
            return None

        rate = group["lr"]
        if not state:  # the first update knows no curvature, so it is kept short
            rate = rate * min(1, 1 / g.abs().sum().item())
        _remember_last_update(g, state, group["history_size"])
        direction = _direction(g, state["old_stps"], state["old_dirs"])
        state.update(d=direction, t=rate, prev_flat_grad=g)
        slope = g.dot(direction)
        if slope > -group["tolerance_change"]:
            return None

        change: Tensor = rate * direction
        sizes = [parameter.numel() for parameter in params]
        for parameter, part in zip(params, change.split(sizes), strict=True):
            parameter.add_(part.view_as(parameter))
        return change


def _flat_gradient(params: list[Tensor]) -> Tensor:
    """All the gradients as one vector, with zeros for a parameter that has none."""
    parts = []
    for parameter in params:
        grad = parameter.grad
        if grad is None:
            grad = parameter.new_zeros(parameter.shape)
        parts.append(grad.flatten())
    return cat(parts)


def _remember_last_update(g: Tensor, state: dict[str, Any], history_size: int) -> None:
    """Add the last change of w, s, and the change of gradient that followed, y, to the history. Keys are PyTorch's."""
    ys = state.setdefault("old_dirs", [])
    ss = state.setdefault("old_stps", [])
    if "d" not in state:
        return
    y = g - state["prev_flat_grad"]
    s = state["d"] * state["t"]
    curvature = y.dot(s)
    if curvature > 1e-10:
        ys.append(y)
        ss.append(s)
        del ys[:-history_size]
        del ss[:-history_size]


def _direction(g: Tensor, ss: list[Tensor], ys: list[Tensor]) -> Tensor:
    """−H g, by the two-loop recursion over the changes of w, s, and the changes of gradient, y."""
    history = list(zip(ss, ys, strict=True))
    d = -g
    alphas = []
    for s, y in reversed(history):
        alpha = s.dot(d) / y.dot(s)
        alphas.append(alpha)
        d = d - alpha * y
    if history:
        s, y = history[-1]
        d = d * (y.dot(s) / y.dot(y))
    for s, y in history:
        alpha = alphas.pop()
        beta = y.dot(d) / y.dot(s)
        d = d + (alpha - beta) * s
    return d
