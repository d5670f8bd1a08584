"""Module names that are not the names of files: documented import paths, and the names in users' pickles.

A pickle names each class and function by its module, so a module that moves must keep its old name here.
"""

import sys
from types import ModuleType
from typing import Any

from minigrad import nn
from minigrad.api import creation, dtypes, functions, linalg, random, tensor
from minigrad.compat import accelerator, backends, cuda
from minigrad.nn import rnn


def register_modules() -> None:
    documented = {
        "minigrad.accelerator": accelerator,
        "minigrad.backends": backends,
        "minigrad.cuda": cuda,
        "minigrad.linalg": linalg,
    }
    in_old_pickles = {
        "minigrad.engine.creation": _old_creation_module(),
        "minigrad.engine.dtypes": dtypes,
        "minigrad.engine.functions": functions,
        "minigrad.engine.random": random,
        "minigrad.engine.tensor": tensor,
        "minigrad.nn.absent": nn,
        "minigrad.nn.standard": rnn,
    }
    sys.modules.update(documented)
    sys.modules.update(in_old_pickles)


class _Filled:
    """Old pickles hold `zeros`, `ones` and their `_like` forms as methods of this class."""

    _fill: Any  # np.zeros or np.ones, set by the pickle

    @property
    def by_shape(self) -> Any:
        return getattr(creation, self._fill.__name__)

    @property
    def like(self) -> Any:
        return getattr(creation, f"{self._fill.__name__}_like")


def _old_creation_module() -> ModuleType:
    module = ModuleType("minigrad.engine.creation")
    vars(module).update(vars(creation), _Filled=_Filled)
    return module
