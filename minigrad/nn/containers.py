"""Modules that hold other modules, or parameters, in order or by name."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any, Self

from minigrad.nn.module import Attributes, Module, Parameter


class _List(Module):
    """A list whose items are the attributes "0", "1" and so on."""

    _kind: type = Module

    def append(self, module: Any) -> Self:
        """Add an item at the end, and return this list."""
        Attributes(self, self._kind)[str(len(self))] = module
        return self

    def extend(self, modules: Iterable[Any]) -> Self:
        """Add several items at the end, and return this list."""
        for module in list(modules):
            self.append(module)
        return self

    __iadd__ = extend

    def __iter__(self) -> Iterator[Any]:
        return (item for _, item in self._attributes(self._kind))

    def __len__(self) -> int:
        return len(self._attributes(self._kind))

    def __getitem__(self, index: int | slice) -> Any:
        named_items = self._attributes(self._kind)
        if not isinstance(index, slice):
            _, item = named_items[index]
            return item
        part = type(self)()
        for position, (name, item) in enumerate(named_items[index]):
            key = name if isinstance(self, Sequential) else str(position)
            vars(part)[key] = item  # setattr would rename the item in pictures
        return part

    def __setitem__(self, index: int, item: Any) -> None:
        name, _ = self._attributes(self._kind)[index]
        Attributes(self, self._kind)[name] = item


class ModuleList(_List):
    """A list whose modules are found by `parameters()`. Those in a plain list are not."""

    def __init__(self, modules: Iterable[Module] | None = None) -> None:
        self.extend(modules or ())

    def insert(self, index: int, module: Module) -> Self:
        """Put a module before position `index`, and return this list. The modules are numbered anew."""
        if not isinstance(module, Module):
            raise TypeError(f"{type(self).__name__} holds modules, not {type(module).__name__}")
        modules = list(self)
        if abs(index) > len(modules):
            raise IndexError(f"cannot insert at {index}: there are {len(modules)} modules")
        modules.insert(index, module)
        self._renumber(modules)
        return self

    def pop(self, key: int | slice) -> Any:
        """Remove the module at a position, or a slice of them, and return it. The rest are numbered anew."""
        removed = self[key]
        modules = list(self)
        del modules[key]
        self._renumber(modules)
        return removed

    def _renumber(self, modules: list[Module]) -> None:
        for name, _ in self._attributes(Module):
            delattr(self, name)
        self.extend(modules)


class ParameterList(_List):
    """A list of parameters that `parameters()` finds. A plain tensor put in it becomes a parameter."""

    _kind = Parameter

    def __init__(self, values: Iterable[Any] | None = None) -> None:
        self.extend(values or ())


class Sequential(ModuleList):
    """Call modules one after another.

    >>> nn.Sequential(nn.Linear(3, 4), nn.Tanh(), nn.Linear(4, 1))(mg.randn(5, 3)).shape
    (5, 1)
    """

    def __init__(self, *modules: Module | Mapping[str, Module]) -> None:
        for item in modules:
            if isinstance(item, Mapping):
                for name, module in item.items():
                    self.add_module(name, module)
            else:
                self.add_module(str(len(self)), item)

    def forward(self, input: Any) -> Any:
        """Pass the input to the first module, its result to the second, and so on."""
        for module in self:
            input = module(input)
        return input


class _Dict(Module, Attributes):
    """A dict whose items are its own attributes."""

    # A mapping compares its items, but a module is equal only to itself.
    __eq__ = object.__eq__
    __hash__ = object.__hash__
    _owner = property(lambda self: self)


class ModuleDict(_Dict):
    """A dict whose modules are found by `parameters()`. Those in a plain dict are not."""

    _kind = Module

    def __init__(self, modules: Any = None) -> None:
        self.update(modules or {})


class ParameterDict(_Dict):
    """A dict of parameters that `parameters()` finds. As in PyTorch, a plain dict is taken in its keys' order."""

    _kind = Parameter

    def __init__(self, parameters: Any = None) -> None:
        if type(parameters) is dict:
            parameters = sorted(parameters.items())
        self.update(parameters or {})
