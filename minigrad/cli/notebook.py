"""The extension for Jupyter and IPython."""

import functools
import sys
from typing import Any

from minigrad.api import Tensor
from minigrad.timeline.given import LATEST


def load_ipython_extension(ipython: Any) -> None:
    """`%load_ext minigrad`: `import torch` gives minigrad, and `minigrad.draw()` shows the latest `backward()`."""
    from minigrad.compat.swap import swap  # not at the top, to keep `import minigrad` quick

    swap()
    ipython.push({"minigrad": sys.modules["minigrad"]})
    keep_latest_backward()


def keep_latest_backward() -> None:
    if LATEST.is_kept:  # as after `%reload_ext`
        return
    backward = Tensor.backward

    @functools.wraps(backward)
    def kept(self: Tensor, gradient: Any = None, *args: Any, **kwargs: Any) -> None:
        backward(self, gradient, *args, **kwargs)
        LATEST.keep(self, gradient)

    Tensor.backward = kept  # type: ignore[method-assign]
    LATEST.is_kept = True
