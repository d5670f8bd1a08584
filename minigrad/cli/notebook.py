"""The extension for Jupyter and IPython."""

import functools
import sys
import warnings
from collections.abc import Callable
from typing import Any

from minigrad.api import Tensor
from minigrad.cli.budget import require_memory_for, size_of
from minigrad.cli.linter import Linter
from minigrad.cli.messages import or_say_why_not, say
from minigrad.engine import enable_grad
from minigrad.engine.support.training import Latest
from minigrad.timeline.given import LATEST
from minigrad.timeline.model import Timeline

_MODELS_IN_A_CELL = 4  # a search that builds hundreds of models must not replay them all
_listeners: list[Callable[[Any], None]] = []  # each is given the loss of every `backward()`


def load_ipython_extension(ipython: Any) -> None:
    """`%load_ext minigrad`: `import torch` gives minigrad, and a cell that trains prints its findings.

    `minigrad.draw()` shows the latest `backward()`.
    """
    from minigrad.compat.swap import swap  # not at the top, to keep `import minigrad` quick

    swap()
    ipython.push({"minigrad": sys.modules["minigrad"]})
    keep_latest_backward()
    if not _listeners:  # there is one after `%reload_ext`
        checks = _CellChecks(ipython)
        ipython.events.register("pre_run_cell", checks.start_cell)
        _listeners.append(checks.after_backward)


def keep_latest_backward() -> None:
    if LATEST.is_kept:  # as after `%reload_ext`
        return
    backward = Tensor.backward

    @functools.wraps(backward)
    def kept(self: Tensor, gradient: Any = None, *args: Any, **kwargs: Any) -> None:
        backward(self, gradient, *args, **kwargs)
        LATEST.keep(self, gradient)
        for listener in _listeners:
            listener(LATEST.loss)

    Tensor.backward = kept  # type: ignore[method-assign]
    LATEST.is_kept = True


class _CellChecks:
    """Each run of a cell starts afresh, since its output replaces that of the run before."""

    def __init__(self, ipython: Any) -> None:
        self._ipython = ipython
        self.start_cell()

    def start_cell(self, event: object = None) -> None:
        self._linter = Linter(self._name_of_cell)
        self._models = 0

    def after_backward(self, loss: Tensor) -> None:
        is_new_model = Latest.backward is not None and Latest.backward.is_first
        if self._models == 0 or (is_new_model and self._models < _MODELS_IN_A_CELL):
            self._models += 1
            self._linter.start_again()
            with or_say_why_not("checks of this pass"):
                self._check_pass(loss)
        self._linter.check_updates(loss)

    def _check_pass(self, loss: Tensor) -> None:
        size = size_of(loss)
        if size.op_count == 0:
            return
        if not size.has_quick_checks:
            if self._models == 1:
                say("this graph takes longer to check: to get all its findings, call minigrad.diagnose()")
            return
        require_memory_for(size)
        with enable_grad(), warnings.catch_warnings(action="ignore"):  # its warnings are about pictures
            self._linter.check_pass(Timeline(loss, "diagnose"))

    def _name_of_cell(self, file: str) -> str:
        """Such as "In[3]". IPython's own name for a cell's code is that of a temporary file."""
        kind_and_name = self._ipython.compile.format_code_name(file)
        return file if kind_and_name is None else str(kind_and_name[1])
