"""Notice what a step does in Python alone: it counts its calls, appends to a list, or uses `random`.

The engine hears of none of that, so we look at the objects that the step can reach, before and after it runs.
"""

from __future__ import annotations

import array
import builtins
import functools
import gc
import operator
import sys
from collections.abc import Iterator, Mapping
from types import BuiltinMethodType, CodeType, FunctionType, ModuleType
from typing import Any

import numpy as np

from minigrad.engine.tensor import Tensor

_PLAIN = (Tensor, str, int, float, type(None))  # nothing in these changes without the engine hearing of it
_LIBRARIES = sys.stdlib_module_names | {"numpy", "minigrad"}  # their code is trusted, and is not read
_UNREPEATABLE = ("random", "_random", "numpy.random", "secrets", "time", "datetime", "uuid", "logging", "_io", "tqdm")
_MOST_OBJECTS, _MOST_BYTES = 20_000, 4_000_000  # watching more would cost more than compiling saves
_TOO_MUCH = "can reach more Python data than we can watch for changes"


class Surroundings:
    """The objects within a step's reach: its closure, and the globals and attributes that its code names."""

    def __init__(self, step: Any) -> None:
        self.hazard: str | None = None
        self._objects: list[Any] = []  # compared by identity
        self._contents: list[Any] = []  # compared by value
        self._names = {"forward", "__call__"}
        self._unnamed: list[Mapping[str, Any]] = []  # namespaces, in which code found later may name more
        self._queue = [step]
        seen: set[int] = set()
        for item in self._queue:
            if len(self._queue) > _MOST_OBJECTS:
                self.hazard = _TOO_MUCH
                break
            if not isinstance(item, _PLAIN) and id(item) not in seen:
                seen.add(id(item))
                self._visit(item)

    def same_as(self, other: Surroundings) -> bool:
        mine, theirs = self._objects + self._queue, other._objects + other._queue
        return self._contents == other._contents and len(mine) == len(theirs) and all(map(operator.is_, mine, theirs))

    def _visit(self, item: Any) -> None:
        if isinstance(item, FunctionType):
            self._function(item)
        elif isinstance(item, ModuleType):
            self._namespace(vars(item))
        elif isinstance(item, type):
            self._check_origin(item.__module__)
            if not _is_library(item.__module__):
                self._namespace(vars(item))
                self._queue += item.__bases__
        elif isinstance(item, np.ndarray | bytearray | array.array):
            if (view := np.asarray(item)).nbytes > _MOST_BYTES:
                self.hazard = _TOO_MUCH
            else:
                self._contents.append(view.tobytes())
        elif isinstance(item, Iterator) or item is builtins.print:
            self.hazard = "can print, or advance an iterator"
        else:
            self._instance(item)

    def _function(self, function: FunctionType) -> None:
        self._check_origin(function.__module__)
        self._queue += gc.get_referents(*function.__closure__ or ())
        if _is_library(function.__module__):
            return
        names = _names_in(function.__code__)
        self._queue += [function.__defaults__, function.__kwdefaults__]
        self._queue += [function.__globals__.get(name, vars(builtins).get(name)) for name in names]
        self._queue += [sys.modules.get(name) for name in names if name in _UNREPEATABLE]  # imported in the function
        self._namespace(vars(function))
        new = [name for name in names if name not in self._names]
        self._names.update(new)
        self._queue += [space[name] for space in self._unnamed for name in new if name in space]

    def _instance(self, item: Any) -> None:
        self._queue.append(type(item))
        if callable(item) and not hasattr(item, "forward"):
            self._check_origin(getattr(item, "__module__", None))
        if isinstance(item, BuiltinMethodType) and isinstance(item.__self__, ModuleType):
            return
        attributes = vars(item) if type(item).__dictoffset__ else None
        if attributes is not None:
            self._objects += attributes.values()
            self._queue += filter(callable, attributes.values())  # a container calls its modules by no name
            self._namespace(attributes)
        self._queue += [part for part in gc.get_referents(item) if part is not attributes]

    def _namespace(self, space: Mapping[str, Any]) -> None:
        self._unnamed.append(space)
        self._queue += [space[name] for name in sorted(self._names) if name in space]

    def _check_origin(self, module: object) -> None:
        if isinstance(module, str) and (origin := _unrepeatable(module)):
            self.hazard = f"can use the {origin} module"


@functools.cache
def _unrepeatable(module: str) -> str | None:
    return next((name.lstrip("_") for name in _UNREPEATABLE if f"{module}.".startswith(f"{name}.")), None)


def _is_library(module: str | None) -> bool:
    return module is not None and module.partition(".")[0] in _LIBRARIES


@functools.lru_cache(maxsize=1024)
def _names_in(code: CodeType) -> tuple[str, ...]:
    inner = [name for constant in code.co_consts if isinstance(constant, CodeType) for name in _names_in(constant)]
    return tuple(dict.fromkeys([*code.co_names, *inner]))
