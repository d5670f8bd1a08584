"""What all optimizers share: groups of parameters, and a state for each parameter."""

import copy
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping
from typing import Any, TypeAlias

import numpy as np

from minigrad.api import Tensor, leaf
from minigrad.engine import Array, enable_grad
from minigrad.engine.support.calls import current_call
from minigrad.engine.support.formulas import formula
from minigrad.engine.support.training import Latest, now
from minigrad.nn.module import clear_grad
from minigrad.nn.utils.clipping import refuse_failed_clipping
from minigrad.support.console import printable

Params: TypeAlias = Iterable[Tensor] | Iterable[dict[str, Any]]

# A parameter group holds these options only if they are switched on.
_OPTIONAL = ("maximize", "decoupled_weight_decay")


class Optimizer:
    """The base class. An optimizer of your own passes its `defaults` and overrides `step`."""

    def __init__(self, params: Params, defaults: dict[str, Any]) -> None:
        if not isinstance(params, Iterable) or isinstance(params, Tensor):
            raise TypeError(f"an optimizer takes model.parameters() or a list of tensors, not {type(params).__name__}")
        items: list[Any] = list(params)
        if not items:
            raise ValueError("there are no parameters: use nn.Parameter for weights, and nn.ModuleList for lists")
        self.defaults = defaults
        self.param_groups: list[dict[str, Any]] = []
        self.state: defaultdict[Tensor, dict[str, Any]] = defaultdict(dict)
        groups = items if isinstance(items[0], dict) else [{"params": items}]
        for group in groups:
            self.add_param_group(group)

    def add_param_group(self, param_group: dict[str, Any]) -> None:
        """Add `{"params": ...}`, with any settings in which they differ from the defaults."""
        given = param_group["params"]
        if isinstance(given, Tensor):
            given = [given]
        params = list(dict.fromkeys(given))  # each once, in order
        if not all(isinstance(p, Tensor) and p.is_leaf for p in params):
            raise ValueError("only leaf tensors can be optimized, not results of ops: wrap the result in nn.Parameter")
        if set(params) & set(self._parameters()):
            raise ValueError("a parameter is in two groups, and would be updated twice")
        group = {**self.defaults, **param_group, "params": params}
        for name in ("lr", "eps", "weight_decay", "momentum", "alpha"):
            if not group.get(name, 0) >= 0:
                raise ValueError(f"{name} must be at least 0, not {group[name]}")
        self._check_supported([group])
        self.param_groups.append(group)
        call = current_call()
        for parameter in params:
            parameter._own_info().training.join(self, call)  # for `diagnose`

    def _has_builtin_rule(self) -> bool:
        return type(self)._updated is not Optimizer._updated

    def _check_supported(self, groups: list[dict[str, Any]]) -> None:
        if self._has_builtin_rule() and any(group.get("differentiable") for group in groups):
            fix = "Write the update with tensors, from mg.autograd.grad(loss, params, create_graph=True)"
            raise ValueError(f"differentiable=True is not supported: step() is never recorded. {fix}")

    def _parameters(self) -> list[Tensor]:
        parameters = []
        for group in self.param_groups:
            parameters += group["params"]
        return parameters

    def zero_grad(self, set_to_none: bool = True) -> None:
        """Forget the gradients, which otherwise add up from one `backward()` to the next."""
        for parameter in self._parameters():
            clear_grad(parameter, set_to_none)

    def step(self, closure: Callable[[], Any] | None = None) -> Any:
        """Update every parameter that has a gradient. A `closure` that computes the loss is called first."""
        self._check_supported(self.param_groups)
        loss = None
        if closure is not None:
            with enable_grad():
                loss = closure()
        parameters = self._parameters()
        refuse_failed_clipping(parameters)
        if all(parameter.grad is None for parameter in parameters):  # for `diagnose`
            Latest.empty_step = current_call()
            Latest.empty_step_time = now()
        with np.errstate(all="ignore"):
            for group in self.param_groups:
                self._update_group(group)
        return loss

    def _update_group(self, group: dict[str, Any]) -> None:
        @formula
        def update(w: Array, g: Array, old_state: dict[str, Any]) -> tuple[Array, dict[str, Any]]:
            state = dict(old_state)
            if group.get("maximize"):
                g = -g
            return self._updated(w, g, state, group), state

        for parameter in group["params"]:
            grad = parameter.grad
            if grad is None:
                continue
            parameter._own_info().training.is_stepped = True  # for `diagnose`
            state = self.state[parameter]
            w, new_state = update(parameter._read(), grad._read(), state)
            state.update(new_state)
            parameter._replace(np.asarray(w, parameter.dtype))

    def _updated(self, w: Array, g: Array, state: dict[str, Any], group: dict[str, Any]) -> Array:
        """The new value of one parameter. It must change neither w nor g, which a graph may hold."""
        raise NotImplementedError(f"{type(self).__name__} must define step()")

    def state_dict(self) -> dict[str, Any]:
        """A snapshot of the settings and the state, in PyTorch's layout: parameters are numbered in order."""
        numbers = {parameter: number for number, parameter in enumerate(self._parameters())}
        states = {}
        for parameter, state in self.state.items():
            if state:
                states[numbers[parameter]] = {name: _exported(value) for name, value in state.items()}
        groups = []
        for group in self.param_groups:
            numbered = [numbers[parameter] for parameter in group["params"]]
            groups.append(group | {"params": numbered})
        return {"state": states, "param_groups": groups}

    def load_state_dict(self, state_dict: Mapping[str, Any]) -> None:
        """Restore a snapshot. If it does not fit, nothing changes."""
        if "state" not in state_dict or "param_groups" not in state_dict:
            raise ValueError(f"an optimizer's state_dict has 'state' and 'param_groups', not {list(state_dict)}")
        saved_groups = state_dict["param_groups"]
        self._check_fit(saved_groups)
        self._check_supported(saved_groups)
        self.state = self._imported_states(state_dict["state"], saved_groups)
        for group, saved_group in zip(self.param_groups, saved_groups, strict=True):
            for name in _OPTIONAL:
                if name not in self.defaults:
                    group.pop(name, None)
            group.update(copy.deepcopy(_settings_of(saved_group)))

    def _check_fit(self, saved_groups: list[dict[str, Any]]) -> None:
        saved = [len(group["params"]) for group in saved_groups]
        own = [len(group["params"]) for group in self.param_groups]
        if saved != own:
            raise ValueError(f"the saved groups have {saved} parameters, but this optimizer's have {own}")
        missing = []
        for name in self.defaults:
            if any(name not in group for group in saved_groups):
                missing.append(name)
        if missing:
            raise ValueError(f"the state_dict is not {type(self).__name__}'s: it lacks the settings {missing}")

    def _imported_states(
        self, saved_states: Mapping[int, dict[str, Any]], saved_groups: list[dict[str, Any]]
    ) -> defaultdict[Tensor, dict[str, Any]]:
        """The saved states, each under its parameter in place of its number."""
        numbers = []
        for group in saved_groups:
            numbers += group["params"]
        parameters = dict(zip(numbers, self._parameters(), strict=True))
        states: defaultdict[Tensor, dict[str, Any]] = defaultdict(dict)
        for number, state in saved_states.items():
            parameter = parameters[number]
            states[parameter] = {name: self._imported(name, value, parameter) for name, value in state.items()}
        return states

    def _imported(self, name: str, value: Any, parameter: Tensor) -> Any:
        if not self._has_builtin_rule() or not hasattr(value, "shape"):  # a user's optimizer keeps tensors
            return copy.deepcopy(value)
        if name == "step":
            return int(value)
        array = value._read() if isinstance(value, Tensor) else np.asarray(value)  # an ndarray, or PyTorch's tensor
        if array.shape != parameter.shape:
            raise ValueError(f"{name} has shape {array.shape}, but {parameter.name or 'its tensor'} {parameter.shape}")
        return array.astype(parameter.dtype)

    def __repr__(self) -> str:
        groups = ", ".join(str(_settings_of(group)) for group in self.param_groups)
        return printable(f"{type(self).__name__}({groups})")


def _settings_of(group: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in group.items() if name != "params"}


def _exported(value: Any) -> Any:
    """A copy of one value of a state. An array becomes a tensor."""
    if isinstance(value, np.ndarray | np.generic):
        return leaf(np.array(value))
    return copy.deepcopy(value)
