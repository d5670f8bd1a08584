"""`requires_grad`, `.grad`, hooks, and ways to cut a tensor from its history."""

# mypy: disable-error-code="misc, no-any-return"

from __future__ import annotations

import functools
import warnings
from collections.abc import Callable
from typing import Any, NamedTuple

from minigrad.api.operands import (
    SameTensor,
    Tensor,
    require_tensor,
)
from minigrad.engine import Node, Op, TensorInfo, current_scope, escape, shape_error, views
from minigrad.engine.recording import wrap


class HookHandle(NamedTuple):
    """What `register_hook` returns: call its `remove()` to take the hook off."""

    remove: Callable[[], object]


def add_hook(hooks: dict[Any, Any], hook: Callable[..., Any]) -> HookHandle:
    key = object()  # unique, so that one function can be registered twice
    hooks[key] = hook
    remove = functools.partial(hooks.pop, key, None)
    return HookHandle(remove)


class Gradients:
    __slots__ = ()

    # Fields of TensorBase that these methods set.
    _node: Node | None
    _info: TensorInfo | None

    @property
    def requires_grad(self: Tensor) -> bool:
        """Whether `backward()` computes a gradient for this tensor. Can be set on a leaf."""
        escape("asks whether a tensor requires grad")
        self._catch_up()
        return self._requires_grad

    @requires_grad.setter
    def requires_grad(self: Tensor, requires_grad: bool) -> None:
        self.requires_grad_(requires_grad)

    def requires_grad_(self: SameTensor, requires_grad: bool = True) -> SameTensor:
        """Set `requires_grad` on a leaf, and return it."""
        if requires_grad == self.requires_grad:
            return self
        if not self.is_leaf:
            raise RuntimeError("only a leaf's requires_grad can be switched off: use .detach()")
        if not self.is_floating_point():
            raise RuntimeError(f"only floating tensors can require grad, not {self.dtype}: use .float()")
        escape("changes requires_grad")
        self._node = None
        self._requires_grad = bool(requires_grad)
        self._own_info().keeps_grad = bool(requires_grad)
        if self._view is not None:
            self._view._base = None
        return self

    @property
    def is_leaf(self: Tensor) -> bool:
        """Whether backpropagation ends here: false only for an op's result that requires grad."""
        return self.grad_fn is None

    @property
    def grad_fn(self: Tensor) -> Op | None:
        """The op that made this tensor, if a gradient can pass through it."""
        if self.requires_grad and self._node is not None:
            return self._node.op
        return None

    @property
    def grad(self: Tensor) -> Tensor | None:
        """∂loss/∂x, summed over calls of `backward()`, or None. Only leaves keep it, unless `retain_grad` is called."""
        escape("uses .grad")
        info = self._info
        keeps_grad = info is not None and info.keeps_grad
        if not keeps_grad and views.is_intermediate(self):
            warnings.warn("only leaves keep their .grad: call .retain_grad() before backward()", stacklevel=2)
        return None if info is None else info.grad

    @grad.setter
    def grad(self: Tensor, grad: Tensor | None) -> None:
        if grad is not None:
            require_tensor(grad)
            if grad.shape != self.shape or grad.dtype != self.dtype:
                expected = f"{self.dtype} of shape {self.shape}"
                raise shape_error("grad", f"must be {expected}, not {grad.dtype} of {grad.shape}")
        escape("uses .grad")
        self._own_info().grad = grad

    def retain_grad(self: Tensor) -> None:
        """Keep this intermediate's gradient in its `.grad`."""
        self._require_tracked("retain_grad")
        self._own_info().keeps_grad = True

    def register_hook(self: Tensor, hook: Callable[[Tensor], Tensor | None]) -> HookHandle:
        """Call `hook(grad)` when this tensor's gradient is complete. A tensor that it returns replaces the gradient."""
        self._require_tracked("register_hook")
        return add_hook(self._own_info().hooks, hook)

    def _require_tracked(self: Tensor, method: str) -> None:
        escape(f"calls {method}")
        if not self.requires_grad:
            raise RuntimeError(f"{method} needs a tensor that requires grad")

    def detach(self: Tensor) -> Tensor:
        """The same memory with no history: the value flows on, and the gradient stops here."""
        result: Tensor = views.detached(self)
        observer = current_scope().observer
        if observer:
            observer.cut(result, self)
        return result

    def detach_(self: SameTensor) -> SameTensor:
        """Drop this tensor's history in place, as truncated BPTT does to the state between chunks."""
        escape("calls detach_()")
        detached = self.detach()
        self._node = None
        self._requires_grad = False
        self._info = detached._info
        self._view = detached._view
        self._origin = detached._origin
        return self

    @property
    def data(self: Tensor) -> Tensor:
        """The same memory with no history, as from `detach()`. Assigning to it replaces the value, unrecorded."""
        return self.detach()

    @data.setter
    def data(self: Tensor, data: Tensor) -> None:
        source = require_tensor(data).detach()
        if not self.is_leaf and (source.shape != self.shape or source.dtype != self.dtype):
            raise shape_error("data", f"an intermediate must stay {self.dtype} of shape {self.shape}")
        if self._requires_grad and not source.is_floating_point():
            raise RuntimeError(f"a tensor that requires grad must stay floating, not {source.dtype}")
        views.share_memory(self, source)

    def _replace(self: Tensor, array: Any) -> None:
        views.replace(self, array)

    def _alias(self: Tensor) -> Tensor:
        """Another tensor for the same node. A write to either leaves the other alone."""
        # The caller keeps the alias. While scan traces a step, the node is a placeholder that must not be kept.
        escape("runs a loop of its own")
        alias: Tensor = wrap(self._freeze(), self._current_node())
        alias._info = self._info
        return alias

    def _swap(self: Tensor, other: Tensor) -> None:
        """Exchange values, histories and gradients."""
        for field in ("_array", "_node", "_requires_grad", "_info", "_view", "_origin"):
            mine = getattr(self, field)
            setattr(self, field, getattr(other, field))
            setattr(other, field, mine)
