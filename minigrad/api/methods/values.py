"""A tensor's value outside the graph: as a number, a NumPy array, text or a pickle."""

# mypy: disable-error-code="misc, no-any-return"

from __future__ import annotations

from typing import Any

import numpy as np

from minigrad.api import dtypes
from minigrad.api.dtypes import get_default_dtype
from minigrad.api.operands import (
    Tensor,
    to_tensor,
)
from minigrad.api.settings import PRINT_OPTIONS
from minigrad.engine import Array, Node, TensorInfo, current_scope, escape, shape_error, views
from minigrad.support.console import printable


class Values:
    __slots__ = ()

    # Fields of TensorBase that these methods set.
    _node: Node | None
    _info: TensorInfo | None

    def item(self: Tensor) -> Any:
        """The only element, as a Python number."""
        if self.numel() != 1:
            raise shape_error("item", f"needs one element, not shape {self.shape}: use .tolist(), .any() or .all()")
        return self._read().item()

    def tolist(self: Tensor) -> Any:
        """The elements as nested lists of Python numbers."""
        return self._read().tolist()

    def numpy(self: Tensor) -> Array:
        """An array that shares this tensor's memory: a write to either changes both. `.copy()` keeps a value."""
        self._refuse_to_lose_gradient()
        return views.lend(self)

    def _refuse_to_lose_gradient(self: Tensor) -> None:
        if self._requires_grad and current_scope().grad_enabled:
            fix = "If that is intended, use .detach().numpy(); to join tensors, use mg.stack"
            raise RuntimeError(f"converting this tensor would lose its gradient. {fix}")

    def __array__(self: Tensor, dtype: Any = None, copy: bool | None = None) -> Array:
        """`np.asarray(x)`: the same memory, as `numpy()` gives it. `np.array(x)` is a copy."""
        self._refuse_to_lose_gradient()
        array = self._read() if copy else self.numpy()
        return np.array(array, dtype, copy=copy)

    def __array_wrap__(self: Tensor, array: Array, context: Any = None, return_scalar: bool = False) -> Tensor:
        """`np.exp(x)` gives a tensor, as in PyTorch. NumPy computes it, so x must not require grad."""
        return to_tensor(array)

    def __bool__(self: Tensor) -> bool:
        """`bool(x)`: whether the only element is nonzero."""
        return bool(self.item())

    def __float__(self: Tensor) -> float:
        """`float(x)`: the only element as a float."""
        return float(self.item())

    def __int__(self: Tensor) -> int:
        """`int(x)`: the only element as an integer, rounded toward zero."""
        return int(self.item())

    def __index__(self: Tensor) -> int:
        """Lets an integer tensor of one element index a list, or bound a range."""
        if self.is_floating_point() or self.numel() != 1:
            raise TypeError("only an integer tensor of one element can stand for an integer")
        return int(self.item())

    def __format__(self: Tensor, spec: str) -> str:
        """`f"{x:.3f}"` formats the only element."""
        if spec or self.ndim == 0:
            return format(self.item(), spec)
        return repr(self)

    def __repr__(self: Tensor) -> str:
        """The elements to four decimals, with the dtype if unusual, the op that made them and the name."""
        elements = np.array2string(self._read(), separator=", ", prefix="tensor(", **PRINT_OPTIONS)
        parts = [elements]
        usual_dtypes = (get_default_dtype(), dtypes.int64, dtypes.bool_)
        if self.dtype not in usual_dtypes:
            parts.append(f"dtype={self.dtype}")
        if self._requires_grad:
            parts.append(f"grad_fn={self.grad_fn}" if self.grad_fn else "requires_grad=True")
        if self.name:
            parts.append(f"name={self.name!r}")
        return printable(f"tensor({', '.join(parts)})")

    def __getstate__(self: Tensor) -> tuple[Any, ...]:
        """A copy or a pickle has the value and not the history."""
        escape("copies a tensor")
        if not self.is_leaf:
            raise RuntimeError("a tensor with a history cannot be copied or pickled: use .detach() or .clone()")
        is_parameter = self._info is not None and self._info.is_parameter
        return self._freeze(), self._requires_grad, self.name, self.grad, is_parameter

    def __setstate__(self: Tensor, state: tuple[Any, ...]) -> None:
        """Restore a copy or a pickle, as a leaf."""
        escape("copies a tensor")
        array, requires_grad, name, grad, is_parameter = state
        self._array = array
        self._requires_grad = requires_grad
        self._node = None
        self._info = None
        self._view = None
        self._origin = None

        info = self._own_info()
        info.name = name
        info.grad = grad
        info.is_parameter = is_parameter
        info.keeps_grad = requires_grad
