"""Detect a step's side effects in Python: it may count its calls, append to a list, or use `random`.

A trace does not show them. So we compare the objects that the step can reach, before and after it runs.
We read the user's bytecode to find those objects. Library code is not read: it must be on the lists in trusted.py.
"""

import argparse
import array
import builtins
import copy
import dataclasses
import gc
import operator
from collections.abc import Iterable, Iterator, Mapping
from types import (
    BuiltinFunctionType,
    FunctionType,
    MethodDescriptorType,
    MethodWrapperType,
    ModuleType,
    SimpleNamespace,
    WrapperDescriptorType,
)
from typing import Any, Self

import numpy as np

from minigrad.api import Tensor
from minigrad.scan.compiler import trusted
from minigrad.scan.compiler.bytecode import names_in
from minigrad.scan.compiler.trace import Untraceable

_MOST_OBJECTS = 20_000  # watching more would cost more than compiling saves
_MOST_BYTES = 4_000_000
_TOO_MUCH = "can reach more Python data than we can watch for changes"
_IMMUTABLE_TYPE = 1 << 8  # the flag of a class that is written in C
_C_ROUTINES = (BuiltinFunctionType, MethodDescriptorType, MethodWrapperType, WrapperDescriptorType)

# Python calls special methods that no code names. We always read those of operators. The rest often print or draw
# random numbers, so we read them only if the step can call them.
_CONSTRUCTORS = ("__new__", "__init__", "__post_init__")
_FORMATTERS = ("__repr__", "__str__", "__format__", "extra_repr")
_NOT_OPERATORS = {*_CONSTRUCTORS, *_FORMATTERS, "__annotate__", "__annotate_func__"}
_CALLED_BY_LIBRARIES = ("forward", "__call__", "keys", "insert", "add", "discard", "_missing_")
_ANY_NAME = "__getattribute__"  # a step that names this can reach every attribute

# Code that names the key can also reach these names.
_NAMES_BEHIND_NAME = {
    "__dict__": [_ANY_NAME],
    "format": [_ANY_NAME, *_FORMATTERS],  # "{0.total}".format(meter)
    "format_map": [_ANY_NAME, *_FORMATTERS],
    "__class__": _CONSTRUCTORS,
    "eval": ["train"],
    **dict.fromkeys(["__repr__", "__str__", "__format__", "__mod__"], _FORMATTERS),
}

# Code that holds one of these functions can reach these names.
_LOOKUPS = (getattr, hasattr, setattr, delattr, vars, operator.attrgetter, operator.methodcaller)
_COPIERS = (copy.copy, copy.deepcopy, dataclasses.replace, dataclasses.asdict, dataclasses.astuple)
_TEXT_MAKERS = (str, repr, ascii, format, operator.mod, operator.imod, np.str_, np.array, np.asarray)
_NAMES_BEHIND_FUNCTION = {
    id(type): _CONSTRUCTORS,
    **dict.fromkeys(map(id, _LOOKUPS), (_ANY_NAME,)),
    **dict.fromkeys(map(id, _COPIERS), (_ANY_NAME, *_CONSTRUCTORS)),
    **dict.fromkeys(map(id, _TEXT_MAKERS), _FORMATTERS),
}


class Surroundings:
    """The objects within a step's reach: its closure, and the globals and attributes that its code names.

    We do not know which object a name is looked up on, so every name counts for every object.
    """

    def __init__(self, step: Any) -> None:
        self._reached = [step]  # it grows as we visit it, and is compared by identity
        self._unvisited: list[Any] = []  # also compared by identity
        self._contents: list[Any] = []  # compared by value
        self._names = set(_CALLED_BY_LIBRARIES)
        self._namespaces: list[Mapping[str, Any]] = []  # code that is found later may name more in them
        self._classes: set[type] = set()
        self._reaches_numpy = False

        visited = set()
        for item in self._reached:
            if not _is_plain(item) and id(item) not in visited:
                visited.add(id(item))
                self._visit(item)
            if len(self._reached) > _MOST_OBJECTS:
                raise Untraceable(_TOO_MUCH)
        if self._reaches_numpy:
            self._check_array_methods()

    def same_as(self, other: Self) -> bool:
        mine = self._reached + self._unvisited
        theirs = other._reached + other._unvisited
        are_same_objects = len(mine) == len(theirs) and all(map(operator.is_, mine, theirs))
        return are_same_objects and self._contents == other._contents

    def _visit(self, item: Any) -> None:
        self._add_names(_NAMES_BEHIND_FUNCTION.get(id(item), ()))
        if trusted.is_trusted_in_numpy(item):
            self._reaches_numpy = True
            self._add_names([item.__name__])  # np.sum(x) may call x.sum()
        elif isinstance(item, FunctionType):
            self._visit_function(item)
        elif isinstance(item, _C_ROUTINES):
            self._visit_c_routine(item)
        elif isinstance(item, ModuleType):
            self._visit_module(item)
        elif isinstance(item, type):
            self._visit_class(item)
            self._visit_constructors(item)  # the step holds the class itself, so it may call it
        elif isinstance(item, Iterator):
            raise Untraceable("can advance an iterator")
        else:
            self._visit_instance(item)

    def _visit_function(self, function: FunctionType) -> None:
        code = function.__code__
        module = str(function.__globals__.get("__name__"))  # `__module__` may be another function's, by functools.wraps
        for name, cell in zip(code.co_freevars, function.__closure__ or (), strict=True):
            if name != "__class__":  # that one is for super()
                self._reached += gc.get_referents(cell)
        if trusted.is_library(module):
            _require_trust(module, code.co_qualname)
        else:
            self._visit_user_function(function)

    def _visit_user_function(self, function: FunctionType) -> None:
        code = function.__code__
        self._reached += [function.__defaults__, function.__kwdefaults__]
        self._add_namespace(vars(function))
        names = names_in(code)
        if code.co_qualname.startswith("__create_fn__."):  # written by `dataclass`: it uses the fields alone
            self._add_names(name for name in names.attributes if not trusted.is_special(name))
            return
        for name in names.globals:
            self._reached.append(function.__globals__.get(name, vars(builtins).get(name)))
        for name in names.attributes:
            if not trusted.is_trusted_attribute(name):
                raise Untraceable(f"can use {name}")
        self._add_names(names.attributes)

    def _visit_module(self, module: ModuleType) -> None:
        self._add_namespace(vars(module))
        if not trusted.is_library(module.__name__):
            self._reached.append(vars(module).get("__getattr__"))
            self._visit_class(type(module))

    def _visit_class(self, kind: type) -> None:
        if kind in self._classes:
            return
        self._classes.add(kind)
        if not _is_readable(kind):
            _require_trusted_class(kind)
            return

        self._add_namespace(vars(kind))
        for name, value in vars(kind).items():
            if _is_operator(name, value):
                self._reached.append(value)
        for base in (*kind.__bases__, type(kind)):
            self._visit_class(base)

    def _visit_constructors(self, kind: type) -> None:
        for base in kind.__mro__:
            if _is_readable(base):
                self._reached += [vars(base).get(name) for name in _CONSTRUCTORS]

    def _visit_c_routine(self, routine: Any) -> None:
        """A function must be trusted by its name, and a method by its class. A method's name counts as used."""
        owner = getattr(routine, "__self__", None)
        if isinstance(owner, ModuleType):
            _require_trust(owner.__name__, routine.__name__)
            return
        if hasattr(routine, "__objclass__"):
            _require_trusted_class(routine.__objclass__)
            self._reached.append(routine.__objclass__)
        elif owner is None or routine.__module__ is not None:  # a function that does not know its module's object
            _require_trust(str(routine.__module__ or "builtins"), routine.__qualname__)
        self._reached.append(owner)
        self._add_names([routine.__name__])

    def _visit_instance(self, item: Any) -> None:
        kind = type(item)
        if str(kind.__module__).startswith("numpy") and callable(item):  # np.save is no Python function
            raise Untraceable(f"can use numpy.{getattr(item, '__name__', kind.__name__)}")
        self._visit_class(kind)

        if isinstance(item, classmethod):
            self._add_names(_CONSTRUCTORS)
        elif isinstance(item, operator.attrgetter | operator.methodcaller):
            self._add_names([_ANY_NAME])
        elif isinstance(item, np.ndarray | np.generic | bytearray | array.array):
            self._visit_array(item)
        elif isinstance(item, dict):
            self._unvisited += dict.keys(item)  # its referents leave out keys that are strings
        self._visit_parts(item)

    def _visit_parts(self, item: Any) -> None:
        kind = type(item)
        attributes = vars(item) if kind.__dictoffset__ else {}
        self._visit_attributes(item, attributes)
        # A plain object has attributes alone. From Python 3.13 its referents would list them all, named or not.
        if kind.__basicsize__ > object.__basicsize__:
            for part in gc.get_referents(item):
                if part is not attributes and part is not kind:
                    self._reached.append(part)

    def _visit_attributes(self, item: Any, attributes: dict[str, Any]) -> None:
        if not attributes:
            return
        self._unvisited += attributes.keys()
        self._unvisited += attributes.values()
        self._add_namespace(attributes)
        self._reached += filter(callable, attributes.values())  # a container calls its modules without naming them
        if isinstance(item, SimpleNamespace | argparse.Namespace):  # its repr shows all that it holds
            self._add_namespace({"__repr__": attributes})

    def _visit_array(self, item: Any) -> None:
        values = np.asarray(item)
        if values.nbytes > _MOST_BYTES:
            raise Untraceable(_TOO_MUCH)
        self._contents.append((values.shape, values.dtype))
        if values.dtype == object:
            self._reached += values.flat
        elif values.dtype.hasobject:
            raise Untraceable("can reach the objects in a structured array")
        else:
            self._contents.append(values.tobytes())
        if isinstance(item, np.ndarray | np.generic):
            self._reaches_numpy = True
            self._add_namespace({"base": item.base})

    def _check_array_methods(self) -> None:
        untrusted = trusted.UNTRUSTED_ARRAY_ATTRIBUTES
        if _ANY_NAME in self._names:
            raise Untraceable("can use any method of a NumPy array")
        if not untrusted.isdisjoint(self._names):
            raise Untraceable(f"can use numpy.ndarray.{min(untrusted & self._names)}")

    def _add_namespace(self, namespace: Mapping[str, Any]) -> None:
        self._namespaces.append(namespace)
        self._reached += _look_up(namespace, sorted(self._names))

    def _add_names(self, names: Iterable[str]) -> None:
        new = [name for name in names if name not in self._names]
        if not new:
            return
        self._names.update(new)
        for namespace in self._namespaces:
            self._reached += _look_up(namespace, new)
        for name in new:
            self._add_names(_NAMES_BEHIND_NAME.get(name, ()))


def _is_plain(item: Any) -> bool:
    """Whether the item is immutable, or is a tensor, whose changes the engine reports to the tracer."""
    kind = type(item)
    if kind in (str, int, float, bool, type(None)):
        return True
    is_our_tensor = isinstance(item, Tensor) and trusted.is_library(kind.__module__)
    return is_our_tensor and not kind.__dictoffset__


def _is_readable(kind: type) -> bool:
    """Whether we analyse the class's code: it is in Python, and not from the standard library, NumPy or minigrad."""
    if kind.__flags__ & _IMMUTABLE_TYPE:
        return False
    module = str(kind.__module__)
    return module == "builtins" or not trusted.is_library(module)  # `exec` may leave a class with that module


def _is_operator(name: str, value: Any) -> bool:
    """Whether syntax, such as `a[i]`, `a * b` or `with a`, runs this attribute of a class."""
    if not trusted.is_special(name) or name in _NOT_OPERATORS or name in ("__dict__", "__weakref__"):
        return False
    return callable(value) or hasattr(value, "__get__")


def _look_up(namespace: Mapping[str, Any], names: list[str]) -> list[Any]:
    """The objects with these names in the namespace.

    A computed name can find any object, except in minigrad: `getattr(mg, name)` would reach all that we import.
    """
    found = [namespace[name] for name in names if name in namespace]
    if _ANY_NAME not in names:
        return found
    package = str(namespace.get("__name__")).partition(".")[0]
    if package != "minigrad":
        found += [value for name, value in namespace.items() if not trusted.is_special(name)]
    return found


def _require_trust(module: str, name: str) -> None:
    if not trusted.is_library(module):
        raise Untraceable(f"can use compiled code of {module}")
    if not trusted.is_trusted(module, name):
        full_name = name.strip("_") if module == "builtins" else f"{module.lstrip('_')}.{name}"
        raise Untraceable(f"can use {full_name}")


def _require_trusted_class(kind: type) -> None:
    is_builtin_error = kind.__module__ == "builtins" and issubclass(kind, BaseException)
    if not is_builtin_error and not trusted.is_trusted_in_numpy(kind):
        _require_trust(kind.__module__, kind.__qualname__)
