"""Sees that a program has changed a library, as `np.tanh = np.sin` does. The next program then gets a new Python.

This finds experiments and accidents. A program that wants to hide a change can, so the page also replaces Python
after code from a link.
"""

import operator
import sys
from collections.abc import Mapping
from types import ModuleType

WATCHED = {"builtins", "math", "random", "json", "numpy", "graphviz", "minigrad", "torch", "playground"}


def _definitions(namespace: Mapping[str, object]) -> dict[str, object]:
    """Leaves out what changes in ordinary use: private data, such as caches, and submodules that are imported late."""
    return {
        name: value
        for name, value in namespace.items()
        if (callable(value) or not name.startswith("_")) and not isinstance(value, ModuleType)
    }


def _is_same(old: Mapping[str, object], new: Mapping[str, object]) -> bool:
    return old.keys() == new.keys() and all(map(operator.is_, old.values(), map(new.get, old)))


def _defines_the_same(old: Mapping[str, object], new: Mapping[str, object]) -> bool:
    """The first test is quick, and nearly always enough."""
    return _is_same(old, new) or _is_same(_definitions(old), _definitions(new))


def _is_watched(module_name: str) -> bool:
    is_internal = "._" in module_name
    return module_name.partition(".")[0] in WATCHED and not is_internal


class Libraries:
    """What the watched modules and their classes define now."""

    def __init__(self) -> None:
        self.modules = {name: module for name, module in sys.modules.items() if _is_watched(name)}
        owners: set[object] = set(self.modules.values())
        for module in self.modules.values():
            owners.update(value for value in vars(module).values() if isinstance(value, type))
        self.namespaces = [(owner, dict(vars(owner))) for owner in owners]

    def have_changed(self) -> bool:
        if "js" in sys.modules:  # what a program does to JavaScript cannot be seen from here
            return True
        if any(sys.modules.get(name) is not module for name, module in self.modules.items()):
            return True
        return not all(_defines_the_same(old, vars(owner)) for owner, old in self.namespaces)
