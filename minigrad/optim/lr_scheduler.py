"""Change the learning rate as training goes on. t is `last_epoch`, the number of calls of `step()` so far."""

import math
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from types import FunctionType
from typing import Any, TypeAlias

from minigrad.optim.optimizer import Optimizer

__all__ = [
    "CosineAnnealingLR", "CosineAnnealingWarmRestarts", "ExponentialLR", "LRScheduler", "LambdaLR", "MultiStepLR",
    "OneCycleLR", "ReduceLROnPlateau", "StepLR",
]  # fmt: skip

Factor: TypeAlias = Callable[[int], float]  # of the epoch


class LRScheduler:
    """The base class. A schedule of your own overrides `get_lr`, which may read `last_epoch` and `base_lrs`."""

    _step_count = 0
    _is_initial = False  # true during the step that the constructor takes
    _last_lr: list[float] | None = None  # None before any step, and in files of earlier releases

    def __init__(self, optimizer: Optimizer, last_epoch: int = -1) -> None:
        if last_epoch != -1 and any("initial_lr" not in group for group in optimizer.param_groups):
            raise KeyError("to resume from last_epoch, load the optimizer's state_dict first: it holds initial_lr")
        self.optimizer = optimizer
        self.last_epoch = last_epoch
        self.base_lrs = [group.setdefault("initial_lr", group["lr"]) for group in optimizer.param_groups]
        self._is_initial = True
        self.step()
        self._is_initial = False

    def get_lr(self) -> list[float]:
        """The learning rate that each parameter group should have in epoch `last_epoch`."""
        raise NotImplementedError(f"{type(self).__name__} must define get_lr()")

    def _get_closed_form_lr(self) -> list[float]:
        """The rates in epoch `last_epoch`, from `base_lrs` alone."""
        return self.get_lr()

    def step(self, epoch: int | None = None) -> None:
        """Count one epoch, or jump to `epoch`, and set its learning rate. Call it after the optimizer's `step()`."""
        self._step_count += 1
        if epoch is None:
            self.last_epoch += 1
            rates = self.get_lr()
        else:
            self.last_epoch = epoch
            rates = self._get_closed_form_lr()
        for group, lr in zip(self.optimizer.param_groups, rates, strict=True):
            group["lr"] = lr
        self._last_lr = self._rates()

    def _rates(self) -> list[float]:
        return [group["lr"] for group in self.optimizer.param_groups]

    def _scaled_rates(self, factor: float) -> list[float]:
        return [lr * factor for lr in self._rates()]

    def get_last_lr(self) -> list[float]:
        """The learning rate that this schedule last gave to each parameter group."""
        return self._rates() if self._last_lr is None else self._last_lr

    def state_dict(self) -> dict[str, Any]:
        """The schedule's settings and its count of epochs, for a checkpoint."""
        return {name: value for name, value in vars(self).items() if name != "optimizer"}

    def load_state_dict(self, state_dict: Mapping[str, Any]) -> None:
        """Restore the schedule. The learning rate itself is in the optimizer's state dict."""
        if "last_epoch" not in state_dict:
            raise KeyError(f"a scheduler's state_dict has 'last_epoch', but this one has {list(state_dict)}")
        self._last_lr = None
        vars(self).update(state_dict)


_LRScheduler = LRScheduler  # PyTorch's older name, which many programs subclass


def _check_epoch_count(name: str, count: int) -> None:
    if count < 1:
        raise ValueError(f"{name} must be at least 1, not {count}")


class StepLR(LRScheduler):
    """Multiply the learning rate by `gamma` at every `step_size`-th call of `step()`."""

    def __init__(self, optimizer: Optimizer, step_size: int, gamma: float = 0.1, last_epoch: int = -1) -> None:
        _check_epoch_count("step_size", step_size)
        self.step_size = step_size
        self.gamma = gamma
        super().__init__(optimizer, last_epoch)

    def get_lr(self) -> list[float]:
        """lr · gamma if `step_size` divides t, and otherwise lr."""
        is_due = self.last_epoch != 0 and self.last_epoch % self.step_size == 0
        return self._scaled_rates(self.gamma if is_due else 1)

    def _get_closed_form_lr(self) -> list[float]:
        decays = self.last_epoch // self.step_size
        return [base * self.gamma**decays for base in self.base_lrs]


class ExponentialLR(LRScheduler):
    """Multiply the learning rate by `gamma` at every call of `step()`."""

    def __init__(self, optimizer: Optimizer, gamma: float, last_epoch: int = -1) -> None:
        self.gamma = gamma
        super().__init__(optimizer, last_epoch)

    def get_lr(self) -> list[float]:
        """lr · gamma."""
        return self._scaled_rates(1 if self._is_initial else self.gamma)

    def _get_closed_form_lr(self) -> list[float]:
        return [base * self.gamma**self.last_epoch for base in self.base_lrs]


class MultiStepLR(LRScheduler):
    """Multiply the learning rate by `gamma` in each of the epochs listed in `milestones`."""

    def __init__(
        self, optimizer: Optimizer, milestones: Iterable[int], gamma: float = 0.1, last_epoch: int = -1
    ) -> None:
        self.milestones = dict(Counter(milestones))  # how often each epoch is listed
        self.gamma = gamma
        super().__init__(optimizer, last_epoch)

    def get_lr(self) -> list[float]:
        """lr · gamma if t is a milestone, and otherwise lr."""
        times_listed = self.milestones.get(self.last_epoch, 0)
        return self._scaled_rates(self.gamma**times_listed)

    def _get_closed_form_lr(self) -> list[float]:
        passed = sum(count for epoch, count in self.milestones.items() if epoch <= self.last_epoch)
        return [base * self.gamma**passed for base in self.base_lrs]


class LambdaLR(LRScheduler):
    """Scale the first learning rate by a function of the epoch. Give one function, or one for each group."""

    def __init__(self, optimizer: Optimizer, lr_lambda: Factor | Sequence[Factor], last_epoch: int = -1) -> None:
        self.lr_lambda = lr_lambda
        super().__init__(optimizer, last_epoch)

    @property
    def lr_lambdas(self) -> Any:
        """The function of each parameter group."""
        return _for_each_group(self.lr_lambda, self)

    def get_lr(self) -> list[float]:
        """The first lr · lr_lambda(t)."""
        rates = []
        for base, factor in zip(self.base_lrs, self.lr_lambdas, strict=True):
            rates.append(base * factor(self.last_epoch))
        return rates

    def state_dict(self) -> dict[str, Any]:
        """The count of epochs, and the attributes of each callable object. Functions are not saved."""
        state = super().state_dict()
        del state["lr_lambda"]
        state["lr_lambdas"] = []
        for function in self.lr_lambdas:
            attributes = None if isinstance(function, FunctionType) else dict(vars(function))
            state["lr_lambdas"].append(attributes)
        return state

    def load_state_dict(self, state_dict: Mapping[str, Any]) -> None:
        """Restore the schedule, and the attributes of each callable object."""
        state = dict(state_dict)
        saved = state.pop("lr_lambdas", [])
        super().load_state_dict(state)
        for function, attributes in zip(self.lr_lambdas, saved, strict=False):
            if attributes:
                vars(function).update(attributes)


class CosineAnnealingLR(LRScheduler):
    """Lower the learning rate to `eta_min` over `T_max` epochs, along half a cosine. After that it rises again."""

    def __init__(self, optimizer: Optimizer, T_max: int, eta_min: float = 0.0, last_epoch: int = -1) -> None:
        _check_epoch_count("T_max", T_max)
        self.T_max = T_max
        self.eta_min = eta_min
        super().__init__(optimizer, last_epoch)

    def get_lr(self) -> list[float]:
        """eta_min + (first lr − eta_min) (1 + cos(πt / T_max)) / 2, as a change to lr, so that schedules combine."""
        rates = self._rates()
        if self._is_initial:
            return rates
        floor = self.eta_min
        before = self._height(self.last_epoch - 1)
        now = self._height(self.last_epoch)
        if before == 0:
            return [lr + (base - floor) * now for lr, base in zip(rates, self.base_lrs, strict=True)]
        return [floor + (lr - floor) * now / before for lr in rates]

    def _get_closed_form_lr(self) -> list[float]:
        floor = self.eta_min
        height = self._height(self.last_epoch)
        return [floor + (base - floor) * height for base in self.base_lrs]

    def _height(self, epoch: int) -> float:
        return (1 + math.cos(math.pi * epoch / self.T_max)) / 2


class CosineAnnealingWarmRestarts(LRScheduler):
    """Lower the learning rate to `eta_min` over `T_0` epochs, then start again with `T_mult` times the period."""

    def __init__(
        self, optimizer: Optimizer, T_0: int, T_mult: int = 1, eta_min: float = 0.0, last_epoch: int = -1
    ) -> None:
        _check_epoch_count("T_0", T_0)
        _check_epoch_count("T_mult", T_mult)
        self.T_0 = T_0
        self.T_mult = T_mult
        self.eta_min = eta_min
        super().__init__(optimizer, last_epoch)

    def get_lr(self) -> list[float]:
        """Half a cosine over each period. t may be a fraction, as after `step(epoch + i / batches)`."""
        t = self.last_epoch
        period = self.T_0
        while t >= period and self.T_mult > 1:
            t -= period
            period *= self.T_mult
        progress = t % period / period
        return [_along_cosine(base, self.eta_min, progress) for base in self.base_lrs]


def _along_cosine(start: float, end: float, progress: float) -> float:
    return end + (start - end) * (1 + math.cos(math.pi * progress)) / 2


class OneCycleLR(LRScheduler):
    """Raise the learning rate to `max_lr`, then lower it. The momentum does the reverse. Step it at each batch."""

    def __init__(
        self,
        optimizer: Optimizer,
        max_lr: float | Sequence[float],
        total_steps: int | None = None,
        epochs: int | None = None,
        steps_per_epoch: int | None = None,
        pct_start: float = 0.3,
        anneal_strategy: str = "cos",
        cycle_momentum: bool = True,
        base_momentum: float | Sequence[float] = 0.85,
        max_momentum: float | Sequence[float] = 0.95,
        div_factor: float = 25.0,
        final_div_factor: float = 1e4,
        three_phase: bool = False,
        last_epoch: int = -1,
    ) -> None:
        self.total_steps = total_steps or (epochs or 0) * (steps_per_epoch or 0)
        _check_epoch_count("total_steps, or epochs times steps_per_epoch,", self.total_steps)
        if anneal_strategy not in ("cos", "linear") or not 0 <= pct_start <= 1:
            raise ValueError("anneal_strategy must be 'cos' or 'linear', and pct_start from 0 to 1")
        if cycle_momentum and not {"momentum", "betas"} & set(optimizer.param_groups[0]):
            raise ValueError(f"{type(optimizer).__name__} has no momentum: pass cycle_momentum=False")
        self.optimizer = optimizer
        self.anneal_strategy = anneal_strategy
        self.cycle_momentum = cycle_momentum

        # The turning points: a step, and the names of the learning rate and the momentum there.
        peak = pct_start * self.total_steps - 1
        self.turns = [(0.0, "initial_lr", "max_momentum"), (peak, "max_lr", "base_momentum")]
        if three_phase:
            self.turns.append((2 * peak, "initial_lr", "max_momentum"))
        self.turns.append((self.total_steps - 1, "min_lr", "max_momentum"))

        if last_epoch == -1:
            settings = [_for_each_group(setting, self) for setting in (max_lr, base_momentum, max_momentum)]
            for group, lr, low, high in zip(optimizer.param_groups, *settings, strict=True):
                group.update(max_lr=lr, initial_lr=lr / div_factor, min_lr=lr / div_factor / final_div_factor)
                group.update(base_momentum=low, max_momentum=high)
        super().__init__(optimizer, last_epoch)

    def get_lr(self) -> list[float]:
        """The rates between the two nearest turning points. It also sets the momentum, or Adam's β₁."""
        t = self.last_epoch
        if t > self.total_steps:
            raise ValueError(f"OneCycleLR was stepped {t} times, but total_steps is {self.total_steps}")
        phase = sum(t > step for step, _, _ in self.turns[1:-1])
        start, start_lr, start_momentum = self.turns[phase]
        end, end_lr, end_momentum = self.turns[phase + 1]
        progress = (t - start) / (end - start) if end != start else 1

        rates = []
        for group in self.optimizer.param_groups:
            rates.append(self._between(group[start_lr], group[end_lr], progress))
            if not self.cycle_momentum:
                continue
            momentum = self._between(group[start_momentum], group[end_momentum], progress)
            if "betas" in group:
                group["betas"] = (momentum, group["betas"][1])
            else:
                group["momentum"] = momentum
        return rates

    def _between(self, start: float, end: float, progress: float) -> float:
        if self.anneal_strategy == "linear":
            return start + (end - start) * progress
        return _along_cosine(start, end, progress)


class ReduceLROnPlateau(LRScheduler):
    """Multiply the learning rate by `factor` once a metric has not improved for more than `patience` epochs."""

    def __init__(
        self,
        optimizer: Optimizer,
        mode: str = "min",
        factor: float = 0.1,
        patience: int = 10,
        threshold: float = 1e-4,
        threshold_mode: str = "rel",
        cooldown: int = 0,
        min_lr: float | Sequence[float] = 0,
        eps: float = 1e-8,
    ) -> None:
        if mode not in ("min", "max") or threshold_mode not in ("rel", "abs") or factor >= 1:
            raise ValueError("mode must be 'min' or 'max', threshold_mode 'rel' or 'abs', and factor below 1")
        # The base class's constructor would take a step, and there is no metric yet.
        self.optimizer = optimizer
        self.mode = mode
        self.factor = factor
        self.patience = patience
        self.threshold = threshold
        self.threshold_mode = threshold_mode
        self.cooldown = cooldown
        self.min_lr = min_lr
        self.eps = eps

        self.last_epoch = 0
        self.num_bad_epochs = 0
        self.cooldown_counter = 0
        self.best = math.inf if mode == "min" else -math.inf
        self._last_lr = self._rates()

    @property
    def min_lrs(self) -> Any:
        """The lowest learning rate of each parameter group."""
        return _for_each_group(self.min_lr, self)

    def state_dict(self) -> dict[str, Any]:
        """The schedule's settings, the best metric so far and the counts of epochs, for a checkpoint."""
        return super().state_dict() | {"min_lrs": list(self.min_lrs)}

    def load_state_dict(self, state_dict: Mapping[str, Any]) -> None:
        """Restore the schedule, with its best metric so far."""
        state = dict(state_dict)
        if "min_lrs" in state:  # PyTorch saves only this form
            state.setdefault("min_lr", state.pop("min_lrs"))
        super().load_state_dict(state)

    def step(self, metrics: Any, epoch: int | None = None) -> None:  # type: ignore[override]
        """Count one epoch, which ended with this value of the metric, such as a validation loss."""
        metric = float(metrics)
        self.last_epoch = self.last_epoch + 1 if epoch is None else epoch
        if self._is_improvement(metric):
            self.best = metric
            self.num_bad_epochs = 0
        else:
            self.num_bad_epochs += 1
        if self.cooldown_counter > 0:
            self.cooldown_counter -= 1
            self.num_bad_epochs = 0
        if self.num_bad_epochs > self.patience:
            self._reduce_rates()
            self.cooldown_counter = self.cooldown
            self.num_bad_epochs = 0
        self._last_lr = self._rates()

    def _is_improvement(self, metric: float) -> bool:
        """Whether the metric beats the best one so far by more than the threshold."""
        is_relative = self.threshold_mode == "rel"
        if self.mode == "min":
            bar = self.best * (1 - self.threshold) if is_relative else self.best - self.threshold
            return metric < bar
        bar = self.best * (1 + self.threshold) if is_relative else self.best + self.threshold
        return metric > bar

    def _reduce_rates(self) -> None:
        for group, floor in zip(self.optimizer.param_groups, self.min_lrs, strict=True):
            lower = max(group["lr"] * self.factor, floor)
            if group["lr"] - lower > self.eps:
                group["lr"] = lower


def _for_each_group(setting: Any, schedule: LRScheduler) -> Any:
    """A setting for each parameter group."""
    if isinstance(setting, list | tuple):
        return setting
    return [setting] * len(schedule.optimizer.param_groups)
