"""Every run starts as a new process would, but with fixed seeds: the same code gives the same picture.

Grad mode, the scan back end and NumPy's error mode are context variables. A new `Context` resets those.
"""

import builtins
import contextlib
import gc
import os
import random
import sys
import tempfile
from collections.abc import Iterator, MutableMapping
from types import ModuleType
from typing import Any

import numpy as np

import minigrad as mg
from minigrad.api.settings import PRINT_OPTIONS
from minigrad.compat import saving
from minigrad.compat.swap import swap
from minigrad.engine.support.training import Latest
from minigrad.timeline.given import LATEST

# The playground replaces some of their attributes while the user's code runs.
_ADAPTED = (builtins, sys, mg, mg.Tensor, LATEST)


@contextlib.contextmanager
def fresh_settings() -> Iterator[None]:
    """For the user's code and for its picture."""
    mg.manual_seed(0)
    np.random.seed(0)
    random.seed(0)
    with contextlib.ExitStack() as at_end:
        at_end.callback(mg.set_default_dtype, mg.get_default_dtype())
        at_end.callback(saving.clear_safe_globals)
        at_end.enter_context(np.printoptions())
        at_end.enter_context(_items_restored(PRINT_OPTIONS))
        at_end.enter_context(_items_restored(os.environ))
        at_end.enter_context(_attributes_restored(Latest))
        folder = at_end.enter_context(tempfile.TemporaryDirectory())
        at_end.enter_context(contextlib.chdir(folder))
        yield


@contextlib.contextmanager
def own_interpreter(main: ModuleType) -> Iterator[None]:
    """For the user's code alone. It is `__main__`, and its `torch` is minigrad."""
    with contextlib.ExitStack() as at_end:
        at_end.callback(gc.enable)
        at_end.callback(sys.setrecursionlimit, sys.getrecursionlimit())
        at_end.callback(_put_back, _swapped_modules())
        for owner in _ADAPTED:
            at_end.enter_context(_attributes_restored(owner))
        sys.path = list(sys.path)
        sys.meta_path = list(sys.meta_path)
        sys.modules["__main__"] = main
        swap()
        yield


def _swapped_modules() -> dict[str, ModuleType]:
    return {name: module for name, module in sys.modules.items() if name.partition(".")[0] in ("__main__", "torch")}


def _put_back(modules: dict[str, ModuleType]) -> None:
    for name in _swapped_modules():
        del sys.modules[name]
    sys.modules.update(modules)


@contextlib.contextmanager
def _items_restored(items: MutableMapping[str, Any]) -> Iterator[None]:
    before = dict(items)
    try:
        yield
    finally:
        for key in items.keys() - before.keys():
            del items[key]
        items.update(before)


@contextlib.contextmanager
def _attributes_restored(owner: object) -> Iterator[None]:
    before = dict(vars(owner))
    try:
        yield
    finally:
        now = dict(vars(owner))
        for name, value in before.items():
            if name not in now or now[name] is not value:
                setattr(owner, name, value)
        for name in now.keys() - before.keys():
            is_submodule = isinstance(now[name], ModuleType)  # it stays imported, and Python sets it only once
            if not is_submodule:
                delattr(owner, name)
