"""Module: a function with parameters. Its parameters and submodules are just its attributes."""

from __future__ import annotations

import textwrap
from collections import OrderedDict
from collections.abc import Callable, Iterator, Mapping, MutableMapping
from contextvars import ContextVar
from typing import TYPE_CHECKING, Any, NamedTuple, NoReturn, Self

from minigrad.api import Device, Tensor, dtypes
from minigrad.api.methods.gradients import HookHandle, add_hook
from minigrad.compat.missing import missing_name
from minigrad.engine import SCOPE, Shape, current_scope, escape, no_grad
from minigrad.support.console import printable

_EXTRA_STATE = "_extra_state"
# The modules whose `state_dict` is running. A child may point back to one of them.
_BEING_SAVED: ContextVar[tuple[Module, ...]] = ContextVar("being_saved", default=())


class Parameter(Tensor):
    """A tensor that a module trains. It takes its name from the attribute that it is assigned to."""

    __slots__ = ()

    def __init__(self, data: Tensor, requires_grad: bool = True) -> None:
        super().__init__()
        self.data = data
        self._own_info().is_parameter = True
        self.requires_grad_(requires_grad)


class UninitializedParameter(Parameter):
    """A lazy layer's parameter, whose last axis has no size yet. It raises when it is used, until it has a value."""

    __slots__ = ()
    _ALLOWED = frozenset(
        {"device", "dtype", "grad", "grad_fn", "is_cuda", "is_floating_point", "is_leaf", "name", "named"}
        | {"requires_grad", "requires_grad_"}
    )

    def _refuse(self, *args: Any) -> NoReturn:
        raise ValueError(f"{self.name} has no size yet: call its lazy layer once before you read or initialize it")

    __getitem__ = __setitem__ = __iadd__ = __isub__ = __imul__ = __itruediv__ = _refuse

    def __getattribute__(self, name: str) -> Any:
        is_tensor_api = not name.startswith("_") and hasattr(Tensor, name)
        if is_tensor_api and name not in self._ALLOWED:
            self._refuse()
        return super().__getattribute__(name)

    def __setattr__(self, name: str, value: Any) -> None:
        super().__setattr__(name, value)
        if name == "data" and value.numel():
            self.__class__ = Parameter  # type: ignore[assignment]

    def __repr__(self) -> str:
        return "<UninitializedParameter>"


class LoadedKeys(NamedTuple):
    """What `load_state_dict` returns: the keys that the state dict lacked, and those that the module lacks."""

    missing_keys: list[str]
    unexpected_keys: list[str]


class Attributes(MutableMapping[str, Any]):
    """A module's submodules, or its parameters, as a dict. Writing to it sets the module's attributes."""

    def __init__(self, owner: Module, kind: type) -> None:
        self._owner = owner
        self._kind = kind

    def __getitem__(self, name: str) -> Any:
        return dict(self._owner._attributes(self._kind))[name]

    def __setitem__(self, name: str, item: Any) -> None:
        if hasattr(self._owner, name) and name not in vars(self._owner):
            raise KeyError(f"{name!r} is already an attribute of {type(self._owner).__name__}: choose another name")
        if self._kind is Module:
            self._owner.add_module(name, item)
        elif type(item) is Tensor:
            self._owner.register_parameter(name, Parameter(item))
        else:
            self._owner.register_parameter(name, item)

    def __delitem__(self, name: str) -> None:
        if name not in vars(self._owner):
            raise KeyError(name)
        delattr(self._owner, name)

    def __iter__(self) -> Iterator[str]:
        return iter(dict(self._owner._attributes(self._kind)))

    def __len__(self) -> int:
        return len(self._owner._attributes(self._kind))


class Module:
    """Subclass it, make layers and parameters in `__init__`, compute in `forward`, and call the instance.

    >>> class Scale(nn.Module):
    ...     def __init__(self):
    ...         super().__init__()
    ...         self.factor = nn.Parameter(mg.ones(3))
    ...
    ...     def forward(self, x):
    ...         return self.factor * x
    >>> [name for name, _ in Scale().named_parameters()]
    ['factor']
    """

    training = True
    _path = ""  # where the outermost module holds this one, such as "encoder.rnn"
    _role = ""  # see Scope
    _buffers: Mapping[str, bool] = {}  # for each buffer's name, whether it is saved
    _vacant: Mapping[str, type] = {}  # for each parameter or submodule that is None: its kind
    _forward_pre_hooks: dict[object, Callable[..., Any]] = {}  # noqa: RUF012 (a module with hooks has its own)
    _forward_hooks = _forward_pre_hooks

    def __init__(self) -> None:
        """There is nothing to set up, so a subclass may call it at any point."""

    if TYPE_CHECKING:
        forward: Callable[..., Any]
    else:

        def forward(self, *args, **kwargs):
            """Override this with the module's computation. Run it by calling the module: `module(x)`."""
            raise NotImplementedError(f"{type(self).__name__} has no forward method: define forward(self, x)")

        def __getattr__(self, name):
            if name in ("_modules", "_parameters"):  # where PyTorch keeps them
                return Attributes(self, Module if name == "_modules" else Parameter)
            if hasattr(type(self), name):  # a property raised AttributeError: run it again to show that error
                return object.__getattribute__(self, name)
            raise missing_name(type(self).__name__, name, lambda: dir(self))

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        """Run `forward` with these arguments. Pictures and errors then name this module."""
        if self._forward_pre_hooks:
            args = self._run_pre_hooks(args)
        outer = current_scope()
        try:
            SCOPE.set(outer.within(self._path, type(self).__name__, self._role))
            output = self.forward(*args, **kwargs)
        finally:
            SCOPE.set(outer)
        if self._forward_hooks:
            output = self._run_hooks(args, output)
        return output

    def register_forward_pre_hook(self, hook: Callable[..., Any]) -> HookHandle:
        """Call `hook(module, args)` before each call. What it returns, unless None, replaces the arguments."""
        return add_hook(vars(self).setdefault("_forward_pre_hooks", {}), hook)

    def register_forward_hook(self, hook: Callable[..., Any]) -> HookHandle:
        """Call `hook(module, args, output)` after each call. What it returns, unless None, replaces the output."""
        return add_hook(vars(self).setdefault("_forward_hooks", {}), hook)

    def _run_pre_hooks(self, args: tuple[Any, ...]) -> tuple[Any, ...]:
        for hook in _hooks_to_run(self._forward_pre_hooks):
            result = hook(self, args)
            if isinstance(result, tuple):
                args = result
            elif result is not None:
                args = (result,)
        return args

    def _run_hooks(self, args: tuple[Any, ...], output: Any) -> Any:
        for hook in _hooks_to_run(self._forward_hooks):
            result = hook(self, args, output)
            if result is not None:
                output = result
        return output

    def __setattr__(self, name: str, value: Any) -> None:
        if isinstance(value, Parameter):
            self._make_place(name, Parameter)
            object.__setattr__(self, name, value)
            value.named(_join(self._path, name))
            return
        if value is not None and isinstance(vars(self).get(name), Parameter):
            raise TypeError(f"{name} is a parameter: assign nn.Parameter(...), or set its value with .data.copy_(...)")
        if isinstance(value, Module):
            self._make_place(name, Module)
            object.__setattr__(self, name, value)
            _set_paths(value, _join(self._path, name))
            return
        if value is None:
            kind = self._kind_of(name)
            if kind in (Parameter, Module):
                vars(self)["_vacant"] = {**self._vacant, name: kind}
        object.__setattr__(self, name, value)

    def __delattr__(self, name: str) -> None:
        object.__delattr__(self, name)
        self._unregister(name)

    def _kind_of(self, name: str) -> type | None:
        """Parameter, Module, Tensor for a buffer, or None for a plain attribute."""
        if name in self._buffers:
            return Tensor
        value = vars(self).get(name)
        if isinstance(value, Parameter):
            return Parameter
        if isinstance(value, Module):
            return Module
        return self._vacant.get(name) if value is None else None

    def _make_place(self, name: str, kind: type) -> None:
        """Prepare to set an attribute. As in PyTorch, one that changes its kind moves to the end of the order."""
        if self._kind_of(name) is not kind:
            vars(self).pop(name, None)
            self._unregister(name)

    def _unregister(self, name: str) -> None:
        for registry in ("_buffers", "_vacant"):
            if name in getattr(self, registry):
                entries = dict(getattr(self, registry))  # a shallow copy of this module may share the old dict
                del entries[name]
                vars(self)[registry] = entries

    def add_module(self, name: str, module: Module) -> None:
        """Hold a submodule as the attribute `name`."""
        if not isinstance(module, Module):
            raise TypeError(f"{type(self).__name__} holds modules, not {type(module).__name__}")
        setattr(self, name, module)

    def register_parameter(self, name: str, param: Parameter | None) -> None:
        """Hold a parameter, or None, as the attribute `name`."""
        if not (param is None or isinstance(param, Parameter)):
            raise TypeError(f"{name} must be an nn.Parameter or None, not {type(param).__name__}")
        if param is None:
            self._make_place(name, Parameter)
            self._vacant = {**self._vacant, name: Parameter}
        setattr(self, name, param)

    def register_buffer(self, name: str, tensor: Tensor | None, persistent: bool = True) -> None:
        """Hold a tensor that is saved and converted with the module, and is not trained."""
        self._make_place(name, Tensor)
        self._buffers = {**self._buffers, name: persistent}
        object.__setattr__(self, name, tensor)  # even a Parameter is a buffer here

    # Submodules, parameters and buffers

    def named_children(self) -> Iterator[tuple[str, Module]]:
        """(name, module) for each direct submodule."""
        return _distinct(self._attributes(Module))

    def named_modules(self, prefix: str = "") -> Iterator[tuple[str, Module]]:
        """(dotted name, module) for this module and all below it, each once."""
        return _distinct(self._walk(prefix))

    def named_parameters(self, prefix: str = "", recurse: bool = True) -> Iterator[tuple[str, Parameter]]:
        """(dotted name, parameter) for each parameter. A tied weight appears once."""
        return self._named_tensors(Parameter, prefix, recurse)

    def named_buffers(self, prefix: str = "", recurse: bool = True) -> Iterator[tuple[str, Tensor]]:
        """(dotted name, tensor) for each tensor from `register_buffer`."""
        return self._named_tensors(Tensor, prefix, recurse)

    def get_submodule(self, target: str) -> Module:
        """The module with a dotted name, such as "encoder.rnn"."""
        modules = dict(self._walk(""))
        if target not in modules:
            raise AttributeError(f"{type(self).__name__} has no submodule {target!r}, only {list(modules)[1:]}")
        return modules[target]

    def children(self) -> Iterator[Module]:
        """The direct submodules."""
        return (module for _, module in self.named_children())

    def modules(self) -> Iterator[Module]:
        """This module and all below it, each once."""
        return (module for _, module in self.named_modules())

    def parameters(self, recurse: bool = True) -> Iterator[Parameter]:
        """The tensors to train, for an optimizer. With `recurse`, those of submodules too."""
        return (parameter for _, parameter in self.named_parameters(recurse=recurse))

    def buffers(self, recurse: bool = True) -> Iterator[Tensor]:
        """The tensors from `register_buffer`. With `recurse`, those of submodules too."""
        return (tensor for _, tensor in self.named_buffers(recurse=recurse))

    def _attributes(self, kind: type) -> list[tuple[str, Any]]:
        """The parameters, the submodules or, for Tensor, the buffers."""
        wants_buffers = kind is Tensor
        found = []
        for name, value in vars(self).items():
            if isinstance(value, kind):
                is_buffer = name in self._buffers
                if is_buffer == wants_buffers:
                    found.append((name, value))
        return found

    def _named_tensors(self, kind: type, prefix: str, recurse: bool) -> Iterator[tuple[str, Any]]:
        modules = self._walk(prefix) if recurse else [(prefix, self)]
        found = []
        for path, module in modules:
            for name, tensor in module._attributes(kind):
                found.append((_join(path, name), tensor))
        return _distinct(found)

    def _walk(self, path: str, ancestors: tuple[Module, ...] = ()) -> list[tuple[str, Module]]:
        """Every module under every name that it has. A child may point back to its parent."""
        found: list[tuple[str, Module]] = [(path, self)]
        for name, child in self._attributes(Module):
            if child is not self and child not in ancestors:
                found += child._walk(_join(path, name), (*ancestors, self))
        return found

    # Saving and loading

    def _saved_tensors(self) -> list[tuple[str, Tensor]]:
        buffers = [(name, tensor) for name, tensor in self._attributes(Tensor) if self._buffers[name]]
        return self._attributes(Parameter) + buffers

    def _save_to_state_dict(self, destination: dict[str, Any], prefix: str, keep_vars: bool) -> None:
        for name, tensor in self._saved_tensors():
            destination[prefix + name] = tensor if keep_vars else Tensor.detach(tensor)
        if hasattr(type(self), "get_extra_state"):
            destination[prefix + _EXTRA_STATE] = self.get_extra_state()  # type: ignore[attr-defined]

    def state_dict(
        self, destination: dict[str, Any] | None = None, prefix: str = "", keep_vars: bool = False
    ) -> dict[str, Any]:
        """Parameters and buffers by name. As in PyTorch they share the module's memory: deep-copy for a snapshot.

        To save more, define `get_extra_state()` and `set_extra_state(state)`.
        """
        if destination is None:
            destination = OrderedDict()
        self._save_to_state_dict(destination, prefix, keep_vars)
        ancestors = (*_BEING_SAVED.get(), self)
        token = _BEING_SAVED.set(ancestors)
        try:
            for name, child in self._attributes(Module):
                if child not in ancestors:
                    child.state_dict(destination=destination, prefix=f"{prefix}{name}.", keep_vars=keep_vars)
        finally:
            _BEING_SAVED.reset(token)
        return destination

    def _load_targets(self) -> dict[str, Any]:
        """For each key of a state dict, its tensor, or the module whose extra state it is."""
        targets: dict[str, Any] = {}
        for path, module in self._walk(""):
            if hasattr(module, "_load_from_state_dict"):
                raise NotImplementedError(
                    f"{type(module).__name__} defines _load_from_state_dict, which minigrad does not support: "
                    "change the dict before load_state_dict, or define set_extra_state"
                )
            for name, tensor in module._saved_tensors():
                targets[_join(path, name)] = tensor
            if hasattr(type(module), "set_extra_state"):
                targets[_join(path, _EXTRA_STATE)] = module
        return targets

    def load_state_dict(self, state_dict: Mapping[str, Any], strict: bool = True) -> LoadedKeys:
        """Copy values in by name. If anything is wrong with them, nothing changes."""
        if not isinstance(state_dict, Mapping):
            raise TypeError(f"load_state_dict needs a dict, not {type(state_dict).__name__}: use mg.load(path) first")
        targets = self._load_targets()
        missing = [key for key in targets if key not in state_dict]
        unexpected = [key for key in state_dict if key not in targets]
        present = {key: target for key, target in targets.items() if key in state_dict}

        problems = _key_problems(state_dict, missing, unexpected) if strict else []
        problems += _value_problems(state_dict, present)
        if problems:
            lines = "\n  ".join(problems)
            raise RuntimeError(f"cannot load this state_dict into {type(self).__name__}:\n  {lines}")

        _load_tensors(state_dict, present)
        for key, target in present.items():
            if isinstance(target, Module):
                target.set_extra_state(state_dict[key])  # type: ignore[attr-defined]
            elif isinstance(target, Parameter):
                target._own_info().training.is_pretrained = True  # for `diagnose`
        return LoadedKeys(missing, unexpected)

    # Modes and types

    def train(self, mode: bool = True) -> Self:
        """Set `training` here and in all submodules, which turns dropout on or off. Returns this module."""
        self.training = mode
        for child in self.children():
            child.train(mode)
        return self

    def eval(self) -> Self:
        """`train(False)`: turn dropout off. Gradients are still recorded, unless under `mg.no_grad()`."""
        return self.train(False)

    def apply(self, fn: Callable[[Module], object]) -> Self:
        """Call `fn` on every submodule, innermost first, and then on this one."""
        for child in self.children():
            child.apply(fn)
        fn(self)
        return self

    def zero_grad(self, set_to_none: bool = True) -> None:
        """Reset each parameter's `.grad` to None or, with `set_to_none=False`, to zeros."""
        for parameter in self.parameters():
            clear_grad(parameter, set_to_none)

    def requires_grad_(self, requires_grad: bool = True) -> Self:
        """Unfreeze all parameters or, given False, freeze them. Returns this module."""
        for parameter in self.parameters():
            parameter.requires_grad_(requires_grad)
        return self

    def to(self, *targets: Any, dtype: Any = None, device: Device = None, non_blocking: bool = False) -> Self:
        """Convert the floating parameters and buffers to a dtype. A device must be the CPU."""
        dtype = dtypes.dtype_among([*targets, dtype, device])
        if dtype is None:
            return self
        if dtype.kind != "f":
            raise TypeError(f"a module converts only to a floating dtype, not {dtype}")
        for tensor in [*self.parameters(), *self.buffers()]:
            if tensor.is_floating_point() and tensor.dtype != dtype:
                tensor.data = Tensor.detach(tensor).to(dtype)  # a lazy parameter refuses `.detach`
                if tensor.grad is not None:
                    tensor.grad = tensor.grad.detach().to(dtype)
        return self

    def cpu(self) -> Self:
        """This module, which is on the CPU already."""
        return self

    def double(self) -> Self:
        """Convert the floating parameters and buffers to float64, in place."""
        return self.to(dtypes.float64)

    def half(self) -> Self:
        """Convert the floating parameters and buffers to float16, in place."""
        return self.to(dtypes.float16)

    def float(self) -> Self:
        """Convert the floating parameters and buffers to float32, in place."""
        return self.to(dtypes.float32)

    def extra_repr(self) -> str:
        """The settings to show between the brackets of `repr`."""
        return ""

    def __repr__(self) -> str:
        inside = self.extra_repr()
        children = [f"({name}): {child!r}" for name, child in self._attributes(Module)]
        if children:
            lines = [inside, *children] if inside else children
            indented = textwrap.indent("\n".join(lines), "  ")
            inside = f"\n{indented}\n"
        return printable(f"{type(self).__name__}({inside})")


def clear_grad(tensor: Tensor, set_to_none: bool) -> None:
    if set_to_none:
        tensor.grad = None
    elif tensor.grad is not None:
        tensor.grad.detach_().zero_()  # in place, because the program may hold this tensor


def describe_settings(**settings: Any) -> str:
    """A text such as "p=0.5, inplace=True", for `extra_repr`. It leaves out a setting that is False."""
    shown = [f"{name}={value!r}" for name, value in settings.items() if value is not False]
    return ", ".join(shown)


def _key_problems(state_dict: Mapping[str, Any], missing: list[str], unexpected: list[str]) -> list[str]:
    problems = []
    if missing:
        problems.append(f"missing_keys: {missing}")
    if unexpected:
        problems.append(f"unexpected_keys: {unexpected}")
    nested = [key for key in unexpected if isinstance(state_dict[key], Mapping)]
    if nested:
        problems.append(f"this looks like a checkpoint: pass its part that holds the model, one of {nested}")
    return problems


def _value_problems(state_dict: Mapping[str, Any], targets: dict[str, Any]) -> list[str]:
    problems = []
    for key, target in targets.items():
        if not isinstance(target, Tensor):
            continue
        saved = state_dict[key]
        own_shape = Tensor.detach(target).shape  # a lazy parameter refuses `.shape`
        is_lazy = isinstance(target, UninitializedParameter)
        if not isinstance(saved, Tensor):
            kind = type(saved)
            problems.append(f"{key} is a {kind.__module__}.{kind.__name__}: convert it with mg.tensor(...)")
        elif not _fits(saved.shape, own_shape, is_lazy):
            problems.append(f"{key} has shape {saved.shape}, but the model's has {own_shape}")
    return problems


def _fits(saved: Shape, own: Shape, is_lazy: bool) -> bool:
    if is_lazy:
        return len(saved) == len(own) and saved[:-1] == own[:-1]
    return saved == own


@no_grad()
def _load_tensors(state_dict: Mapping[str, Any], targets: dict[str, Any]) -> None:
    # Copy all values first: the state dict may share memory with the tensors that we overwrite.
    values = {}
    for key, target in targets.items():
        if isinstance(target, Tensor):
            values[key] = state_dict[key].to(target.dtype).clone()
    lazy_keys = {key for key in values if isinstance(targets[key], UninitializedParameter)}
    for key, value in values.items():
        if key in lazy_keys:
            targets[key].data = value
        else:
            targets[key].copy_(value)


def _hooks_to_run(hooks: dict[object, Callable[..., Any]]) -> list[Callable[..., Any]]:
    escape("runs a module's hook")  # `scan` must not compile this step, or the hook would run only once
    return list(hooks.values())  # a copy, because a hook may remove itself


def _join(path: str, name: str) -> str:
    return f"{path}.{name}" if path else name


def _set_paths(outer: Module, path: str) -> None:
    """Give a module, and all that it holds, the dotted names that pictures and errors show."""
    for inner_path, module in outer.named_modules(path):
        vars(module)["_path"] = inner_path
    for inner_path, parameter in outer.named_parameters(path):
        parameter.named(inner_path)


def _distinct(named: list[tuple[str, Any]]) -> Iterator[tuple[str, Any]]:
    """Each item once, under its first name."""
    first: dict[int, tuple[str, Any]] = {}
    for name, item in named:
        first.setdefault(id(item), (name, item))
    return iter(first.values())
