"""The functions that `register_hook` puts on a tensor. They see its gradient, and may change it."""

from collections.abc import Callable
from typing import Any

import numpy as np

from minigrad.engine import ops
from minigrad.engine.errors import shape_error
from minigrad.engine.graph import TensorInfo
from minigrad.engine.recording import TensorBase, wrap
from minigrad.engine.scope import current_scope


def run_hooks(info: TensorInfo, grad: Any) -> Any:
    """The gradient after each hook has had its turn."""
    for hook in list(info.hooks.values()):  # a copy, since a hook may remove itself
        grad = _run_hook(hook, info, grad)
    return grad


def _run_hook(hook: Callable[[Any], Any], info: TensorInfo, grad: Any) -> Any:
    """The hook gets a copy, which it may edit or replace: other nodes may share the original."""
    original = grad if isinstance(grad, TensorBase) else wrap(np.asarray(grad))
    given = ops.cast(original, grad.dtype)
    before = given._freeze()

    returned = hook(given)
    after: Any = given if returned is None else returned
    if not hasattr(after, "_record"):
        raise TypeError(f"a hook must return a tensor or None, not {type(after).__name__}")
    if after.shape != before.shape:
        raise shape_error("register_hook", f"the hook returned shape {after.shape}, not {before.shape}")

    if not np.array_equal(before, after._read(), equal_nan=True):
        info.changed_by_hook = True
    result = ops.cast(after, before.dtype)
    return result if current_scope().grad_enabled else result._freeze()
