"""What all optimizers share: groups of parameters, and a state for each parameter."""

import copy
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping
from typing import Any, TypeAlias

import numpy as np

from minigrad.api import Tensor, leaf
from minigrad.engine import Array, enable_grad
from minigrad.engine.support.pieces import PIECE, pieces_of
from minigrad.nn.module import clear_grad
from minigrad.nn.utils.clipping import refuse_failed_clipping
from minigrad.support.console import printable

Params: TypeAlias = Iterable[Tensor] | Iterable[dict[str, Any]]

# PyTorch's options that change the result, and that a group has only if they were asked for.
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
        for group in items if isinstance(items[0], dict) else [{"params": items}]:
            self.add_param_group(group)

    def add_param_group(self, param_group: dict[str, Any]) -> None:
        """Add `{"params": ...}`, with any settings in which they differ from the defaults."""
        given = param_group["params"]
        params = list(dict.fromkeys([given] if isinstance(given, Tensor) else given))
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

    def _has_builtin_rule(self) -> bool:
        return type(self)._updated is not Optimizer._updated

    def _check_supported(self, groups: list[dict[str, Any]]) -> None:
        if self._has_builtin_rule() and any(group.get("differentiable") for group in groups):
            fix = "Write the update with tensors, from mg.autograd.grad(loss, params, create_graph=True)"
            raise ValueError(f"differentiable=True is not supported: step() is never recorded. {fix}")

    def _parameters(self) -> list[Tensor]:
        return [p for group in self.param_groups for p in group["params"]]

    def zero_grad(self, set_to_none: bool = True) -> None:
        """Forget the gradients, which otherwise add up from one `backward()` to the next."""
        for parameter in self._parameters():
            clear_grad(parameter, set_to_none)

    def step(self, closure: Callable[[], Any] | None = None) -> Any:
        """Update every parameter that has a gradient. A `closure` that computes the loss is called first."""
        self._check_supported(self.param_groups)
        loss = None if closure is None else enable_grad()(closure)()
        refuse_failed_clipping(self._parameters())
        with np.errstate(all="ignore"):
            for group in self.param_groups:
                for parameter in group["params"]:
                    if (grad := parameter.grad) is not None:
                        g = -grad._read() if group.get("maximize") else grad._read()
                        update = self._updated if g.size < 2 * PIECE else self._updated_in_pieces
                        updated = update(parameter._read(), g, self.state[parameter], group)
                        parameter._replace(np.asarray(updated, parameter.dtype))
        return loss

    def _updated_in_pieces(self, w: Array, g: Array, state: dict[str, Any], group: dict[str, Any]) -> Array:
        """The same numbers: every rule works on each element alone."""
        result, arrays = np.empty_like(w), dict[str, Array]()
        for rows in pieces_of(w):
            piece = {name: np.asarray(x)[rows] if np.ndim(x) else x for name, x in state.items()}
            result[rows] = self._updated(w[rows], g[rows], piece, group)
            for name, x in piece.items():
                if isinstance(x, np.ndarray):
                    arrays.setdefault(name, np.empty_like(w, x.dtype))[rows] = x
        state.update(piece | arrays)
        return result

    def _updated(self, w: Array, g: Array, state: dict[str, Any], group: dict[str, Any]) -> Array:
        """The new value of one parameter. It must change neither w nor g, which a graph may hold."""
        raise NotImplementedError(f"{type(self).__name__} must define step()")

    def state_dict(self) -> dict[str, Any]:
        """A snapshot of the settings and the state, in PyTorch's layout: parameters are numbered in order."""
        number = {parameter: i for i, parameter in enumerate(self._parameters())}
        states = {number[p]: _exported(state) for p, state in self.state.items() if state}
        groups = [group | {"params": [number[p] for p in group["params"]]} for group in self.param_groups]
        return {"state": states, "param_groups": groups}

    def load_state_dict(self, state_dict: Mapping[str, Any]) -> None:
        """Restore a snapshot. If it does not fit, nothing changes."""
        if not {"state", "param_groups"} <= state_dict.keys():
            raise ValueError(f"an optimizer's state_dict has 'state' and 'param_groups', not {list(state_dict)}")
        groups = state_dict["param_groups"]
        saved, own = ([len(group["params"]) for group in side] for side in (groups, self.param_groups))
        if saved != own:
            raise ValueError(f"the saved groups have {saved} parameters, but this optimizer's have {own}")
        if missing := [name for name in self.defaults if any(name not in group for group in groups)]:
            raise ValueError(f"the state_dict is not {type(self).__name__}'s: it lacks the settings {missing}")
        self._check_supported(groups)
        parameters = dict(zip([i for group in groups for i in group["params"]], self._parameters(), strict=True))
        states: defaultdict[Tensor, dict[str, Any]] = defaultdict(dict)
        for i, state in state_dict["state"].items():
            states[parameters[i]] = {name: self._imported(name, value, parameters[i]) for name, value in state.items()}
        self.state = states
        for group, settings in zip(self.param_groups, groups, strict=True):
            for name in set(_OPTIONAL) - self.defaults.keys():
                group.pop(name, None)
            group.update({name: copy.deepcopy(value) for name, value in settings.items() if name != "params"})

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
        settings = [{name: value for name, value in group.items() if name != "params"} for group in self.param_groups]
        return printable(f"{type(self).__name__}({', '.join(map(str, settings))})")


def _exported(state: dict[str, Any]) -> dict[str, Any]:
    arrays = np.ndarray | np.generic
    return {name: leaf(np.array(x)) if isinstance(x, arrays) else copy.deepcopy(x) for name, x in state.items()}
