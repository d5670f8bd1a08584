"""Tensor and its methods. Names and behaviour are PyTorch's; each method is a primitive or a composition of them."""

# An op takes and gives arrays or tensors alike, so its result has no static type.
# mypy: disable-error-code="no-any-return"

from __future__ import annotations

import functools
import math
import operator
import types
import warnings
from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING, Any, Concatenate, NamedTuple, Self, TypeAlias, overload

import numpy as np

from minigrad.api import dtypes, indexing, random
from minigrad.api.dtypes import Device, DType, as_dtype, common_dtype, get_default_dtype, to_array
from minigrad.api.indexing import Dims, P, R, Sizes, also_by_axis, axes_of, axis_of, grid_around, parse_key, shape_of
from minigrad.api.random import Generator
from minigrad.api.settings import PRINT_OPTIONS
from minigrad.compat.missing import is_from_pytorch, missing_name, refuse_pytorch
from minigrad.engine import Array, Key, Op, Shape, current_scope, escape, ops, shape_error, views
from minigrad.engine.backward import backward
from minigrad.engine.recording import TensorBase, wrap
from minigrad.engine.support.views import record_take, record_view
from minigrad.support.console import printable

Operand: TypeAlias = "Tensor | float | Array | np.generic"
Flag: TypeAlias = bool | None
Method: TypeAlias = Callable[Concatenate["Tensor", P], "Tensor"]


class Selected(NamedTuple):
    """What `max(dim)`, `topk` and `sort` return."""

    values: Tensor
    indices: Tensor


class HookHandle(NamedTuple):
    """What `register_hook` returns: call its `remove()` to take the hook off."""

    remove: Callable[[], object]


def add_hook(hooks: dict[Any, Any], hook: Callable[..., Any]) -> HookHandle:
    hooks[key := object()] = hook
    return HookHandle(functools.partial(hooks.pop, key, None))


def _synonym(method: Callable[P, R], name: str, doc: str) -> Callable[P, R]:
    """The same code under another name, which `help()` shows with a docstring of its own."""
    twin = types.FunctionType(method.__code__, globals(), name, method.__defaults__)
    twin.__qualname__, twin.__doc__, twin.__annotations__ = f"Tensor.{name}", doc, method.__annotations__
    return twin


def _in_place(method: Method[P], name: str = "") -> Method[P]:
    """`add_` from `add`, and `__imul__` from `__mul__`: compute the result, then write it into the tensor."""

    @functools.wraps(method)
    def twin(self: Tensor, /, *args: P.args, **kwargs: P.kwargs) -> Tensor:
        return self._update(method(self, *args, **kwargs))

    twin.__name__ = name = name or f"{method.__name__}_"
    twin.__qualname__, twin.__doc__ = f"Tensor.{name}", f"`{method.__name__}` in place. It returns this tensor."
    return twin


class Tensor(TensorBase):
    """An array that remembers how it was computed. Make one with `mg.tensor`, `mg.zeros`, `mg.randn` and so on.

    >>> x = mg.tensor(2.0, requires_grad=True)
    >>> (x * x + x).backward()
    >>> x.grad
    tensor(5.)
    """

    __slots__ = ()
    __array_ufunc__ = None  # so that `ndarray * tensor` comes to us

    def __init__(self, *data: Any, device: Device = None) -> None:
        """As in PyTorch: float32, from data or, given integers, of that shape."""
        dtypes.device(device or "cpu")
        source = from_data_or_shape(data, get_default_dtype())
        self._array, self._view = source._array, source._view
        self._node = self._info = None
        self._requires_grad = False

    def _replace(self, array: Any) -> None:
        views.replace(self, array)

    def _alias(self) -> Tensor:
        """Another tensor for the same node. A write to either leaves the other alone."""
        escape("runs a loop of its own")  # whose state must not keep a node that only stands in during a trace
        alias: Tensor = wrap(self._freeze(), self._current_node())
        alias._info = self._info
        return alias

    def _swap(self, other: Tensor) -> None:
        """Exchange values, histories and gradients."""
        for field in ("_array", "_node", "_requires_grad", "_info", "_view"):
            mine = getattr(self, field)
            setattr(self, field, getattr(other, field))
            setattr(other, field, mine)

    # What it is

    @property
    def shape(self) -> Shape:
        """The size of each axis, as a tuple."""
        return self._array.shape

    @property
    def ndim(self) -> int:
        """The number of axes."""
        return self._array.ndim

    @property
    def dtype(self) -> DType:
        """The type of the elements, such as `mg.float32`."""
        return self._array.dtype

    @property
    def device(self) -> dtypes.device:
        """Where the tensor lives: always the CPU."""
        return dtypes.device()

    @overload
    def size(self) -> Shape: ...
    @overload
    def size(self, dim: int) -> int: ...
    def size(self, dim: int | None = None) -> Shape | int:
        """The shape or, given `dim`, the size of that axis."""
        return self.shape if dim is None else self.shape[axis_of(dim, self.ndim)]

    def dim(self) -> int:
        """The number of axes, as `ndim` gives it."""
        return self.ndim

    def numel(self) -> int:
        """The number of elements."""
        return self._array.size

    nelement = _synonym(numel, "nelement", "Another name for `numel`: the number of elements.")

    is_cuda = False

    def is_floating_point(self) -> bool:
        """Whether the elements are floats, which alone can have gradients."""
        return self.dtype.kind == "f"

    def __len__(self) -> int:
        """`len(x)`: the size of the first axis."""
        if not self.shape:
            raise TypeError("a 0-d tensor has no length and no rows: use .item() for its number")
        return self.shape[0]

    @property
    def name(self) -> str | None:
        """The name given by `named`, or None."""
        escape("reads a tensor's name")
        if self._node is not None and self._node.op is not None:
            return self._node.name
        return self._info.name if self._info else None

    def named(self, name: str) -> Self:
        """Name this tensor for pictures and `unroll`, and return it."""
        if not isinstance(name, str):
            raise TypeError(f"a name must be a string, not {type(name).__name__}")
        self._latest()
        if self._node is None or self._node.op is None:
            self._own_info().name = name
        if self._node is not None:
            self._node.name = name
        return self

    # Its value, outside the graph

    def item(self) -> Any:
        """The only element, as a Python number."""
        if self.numel() != 1:
            raise shape_error("item", f"needs one element, not shape {self.shape}: use .tolist(), .any() or .all()")
        return self._read().item()

    def tolist(self) -> Any:
        """The elements as nested lists of Python numbers."""
        return self._read().tolist()

    def numpy(self) -> Array:
        """An array that shares this tensor's memory: a write to either changes both. `.copy()` keeps a value."""
        self._refuse_to_lose_gradient()
        return views.lend(self)

    def _refuse_to_lose_gradient(self) -> None:
        if self._requires_grad and current_scope().grad_enabled:
            fix = "If that is intended, use .detach().numpy(); to join tensors, use mg.stack"
            raise RuntimeError(f"converting this tensor would lose its gradient. {fix}")

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        """`np.asarray(x)`: the same memory, as `numpy()` gives it. `np.array(x)` is a copy."""
        self._refuse_to_lose_gradient()
        return np.array(self._read() if copy else self.numpy(), dtype, copy=copy)

    def __bool__(self) -> bool:
        """`bool(x)`: whether the only element is nonzero."""
        return bool(self.item())

    def __float__(self) -> float:
        """`float(x)`: the only element as a float."""
        return float(self.item())

    def __int__(self) -> int:
        """`int(x)`: the only element as an integer, rounded toward zero."""
        return int(self.item())

    def __index__(self) -> int:
        """Lets an integer tensor of one element index a list, or bound a range."""
        if self.is_floating_point() or self.numel() != 1:
            raise TypeError("only an integer tensor of one element can stand for an integer")
        return int(self.item())

    def __format__(self, spec: str) -> str:
        """`f"{x:.3f}"` formats the only element."""
        return format(self.item(), spec) if spec or not self.shape else repr(self)

    def __repr__(self) -> str:
        """The elements to four decimals, with the dtype if unusual, the op that made them and the name."""
        parts = [np.array2string(self._read(), separator=", ", prefix="tensor(", **PRINT_OPTIONS)]
        if self.dtype not in (get_default_dtype(), dtypes.int64, dtypes.bool_):
            parts.append(f"dtype={self.dtype}")
        if self._requires_grad:
            parts.append(f"grad_fn={self.grad_fn}" if self.grad_fn else "requires_grad=True")
        if self.name:
            parts.append(f"name={self.name!r}")
        return printable(f"tensor({', '.join(parts)})")

    def __getstate__(self) -> tuple[Any, ...]:
        """A copy or a pickle has the value and not the history."""
        escape("copies a tensor")
        if not self.is_leaf:
            raise RuntimeError("a tensor with a history cannot be copied or pickled: use .detach() or .clone()")
        return self._freeze(), self._requires_grad, self.name, self.grad, bool(self._info and self._info.is_parameter)

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        """Restore a copy or a pickle, as a leaf."""
        escape("copies a tensor")
        self._node = self._info = self._view = None
        self._array = state[0]
        variable = self._own_info()
        _, self._requires_grad, variable.name, variable.grad, variable.is_parameter = state
        variable.keeps_grad = self._requires_grad

    # Gradients

    @property
    def requires_grad(self) -> bool:
        """Whether `backward()` computes a gradient for this tensor. Can be set on a leaf."""
        escape("asks whether a tensor requires grad")
        self._catch_up()
        return self._requires_grad

    @requires_grad.setter
    def requires_grad(self, requires_grad: bool) -> None:
        self.requires_grad_(requires_grad)

    def requires_grad_(self, requires_grad: bool = True) -> Self:
        """Set `requires_grad` on a leaf, and return it."""
        if requires_grad == self.requires_grad:
            return self
        if not self.is_leaf:
            raise RuntimeError("only a leaf's requires_grad can be switched off: use .detach()")
        if not self.is_floating_point():
            raise RuntimeError(f"only floating tensors can require grad, not {self.dtype}: use .float()")
        escape("changes requires_grad")
        self._node = None
        self._requires_grad = self._own_info().keeps_grad = bool(requires_grad)
        if self._view is not None:
            self._view._base = None
        return self

    @property
    def is_leaf(self) -> bool:
        """Whether backpropagation ends here: false only for an op's result that requires grad."""
        return self.grad_fn is None

    @property
    def grad_fn(self) -> Op | None:
        """The op that made this tensor, if a gradient can pass through it."""
        return self._node.op if self.requires_grad and self._node is not None else None

    @property
    def grad(self) -> Tensor | None:
        """∂loss/∂x, summed over calls of `backward()`, or None. Only leaves keep it, unless `retain_grad` is called."""
        escape("uses .grad")
        variable = self._info
        if views.is_intermediate(self) and not (variable and variable.keeps_grad):
            warnings.warn("only leaves keep their .grad: call .retain_grad() before backward()", stacklevel=2)
        return None if variable is None else variable.grad

    @grad.setter
    def grad(self, grad: Tensor | None) -> None:
        if grad is not None and (require_tensor(grad).shape != self.shape or grad.dtype != self.dtype):
            raise shape_error("grad", f"must be {self.dtype} of shape {self.shape}, not {grad.dtype} of {grad.shape}")
        escape("uses .grad")
        self._own_info().grad = grad

    def backward(self, gradient: Tensor | None = None, retain_graph: Flag = None, create_graph: bool = False) -> None:
        """Add ∂self/∂leaf to the `.grad` of every leaf that requires grad."""
        seed = None if gradient is None else to_tensor(gradient)
        backward(self, seed, create_graph if retain_graph is None else retain_graph, create_graph)

    def retain_grad(self) -> None:
        """Keep this intermediate's gradient in its `.grad`."""
        self._require_tracked("retain_grad")
        self._own_info().keeps_grad = True

    def register_hook(self, hook: Callable[[Tensor], Tensor | None]) -> HookHandle:
        """Call `hook(grad)` when this tensor's gradient is complete. A tensor that it returns replaces the gradient."""
        self._require_tracked("register_hook")
        return add_hook(self._own_info().hooks, hook)

    def _require_tracked(self, method: str) -> None:
        escape(f"calls {method}")
        if not self.requires_grad:
            raise RuntimeError(f"{method} needs a tensor that requires grad")

    def detach(self) -> Tensor:
        """The same memory with no history: the value flows on, and the gradient stops here."""
        result: Tensor = views.detached(self)
        if observer := current_scope().observer:
            observer.cut(result, self)
        return result

    def detach_(self) -> Self:
        """Drop this tensor's history in place, as truncated BPTT does to the state between chunks."""
        escape("calls detach_()")
        cut = self.detach()
        self._node, self._requires_grad, self._info, self._view = None, False, cut._info, cut._view
        return self

    @property
    def data(self) -> Tensor:
        """The same memory with no history, as from `detach()`. Assigning to it replaces the value, unrecorded."""
        return self.detach()

    @data.setter
    def data(self, data: Tensor) -> None:
        source = require_tensor(data).detach()
        if not self.is_leaf and (source.shape, source.dtype) != (self.shape, self.dtype):
            raise shape_error("data", f"an intermediate must stay {self.dtype} of shape {self.shape}")
        if self._requires_grad and not source.is_floating_point():
            raise RuntimeError(f"a tensor that requires grad must stay floating, not {source.dtype}")
        views.share_memory(self, source)

    # Arithmetic

    def __add__(self, other: Operand) -> Tensor:
        """`a + b`, elementwise with broadcasting. Both operands get the result's gradient."""
        return ops.add(*paired(self, other))

    def __radd__(self, other: Operand) -> Tensor:
        """`2 + x`: addition with a number or an array on the left."""
        return ops.add(*paired(other, self))

    def __sub__(self, other: Operand) -> Tensor:
        """`a - b`, elementwise with broadcasting."""
        return ops.subtract(*paired(self, other))

    def __rsub__(self, other: Operand) -> Tensor:
        """`1 - x`: subtraction from a number or an array."""
        return ops.subtract(*paired(other, self))

    def __mul__(self, other: Operand) -> Tensor:
        """`a * b`: the Hadamard product y = a ⊙ b, with broadcasting.

        Derivative: ∂L/∂a = ∂L/∂y ⊙ b and ∂L/∂b = ∂L/∂y ⊙ a, each summed over the axes that were broadcast.

        >>> a = mg.tensor([1.0, 2.0], requires_grad=True)
        >>> (a * 3).sum().backward()
        >>> a.grad
        tensor([3., 3.])
        """
        return ops.multiply(*paired(self, other))

    def __rmul__(self, other: Operand) -> Tensor:
        """`2 * x`: multiplication with a number or an array on the left."""
        return ops.multiply(*paired(other, self))

    def __truediv__(self, other: Operand) -> Tensor:
        """`a / b`, elementwise with broadcasting. Integers give floats."""
        return ops.divide(*promoted(self, other, floating=True))

    def __rtruediv__(self, other: Operand) -> Tensor:
        """`1 / x`: division of a number or an array."""
        return ops.divide(*promoted(other, self, floating=True))

    def __floordiv__(self, other: Operand) -> Tensor:
        """`a // b`: the quotient, rounded down."""
        return ops.floor_divide(*paired(self, _divisor(self, other)))

    def __mod__(self, other: Operand) -> Tensor:
        """`a % b`: the remainder, with the sign of b."""
        return ops.remainder(*paired(self, _divisor(self, other)))

    def __rfloordiv__(self, other: Operand) -> Tensor:
        """`7 // x`: floor division of a number or an array."""
        return ops.floor_divide(*paired(other, _divisor(other, self)))

    def __rmod__(self, other: Operand) -> Tensor:
        """`7 % x`: the remainder of a number or an array."""
        return ops.remainder(*paired(other, _divisor(other, self)))

    def __pow__(self, exponent: Operand) -> Tensor:
        """`x ** p`, elementwise. Its derivative by x is p · xᵖ⁻¹."""
        base, power = promoted(self, exponent)
        return ops.power(base if isinstance(base, Tensor) else to_tensor(base, power.dtype), power)

    def __rpow__(self, base: Operand) -> Tensor:
        """`2 ** x`: a number or an array to the power x."""
        return Tensor.__pow__(base, self)  # type: ignore[operator]

    def __neg__(self) -> Tensor:
        """`-x`, elementwise."""
        return ops.negate(self)

    def __matmul__(self, other: Tensor | Array) -> Tensor:
        """`A @ B`: the matrix product Y = A B. See `matmul` for the shapes.

        Derivative: ∂L/∂A = ∂L/∂Y Bᵀ and ∂L/∂B = Aᵀ ∂L/∂Y.

        >>> (mg.ones(2, 3) @ mg.ones(3, 4)).shape
        (2, 4)
        """
        if not (isinstance(other, Tensor) and isinstance(self, Tensor)):
            return Tensor.__matmul__(*promoted(to_tensor(self), to_tensor(other)))
        if self._array.dtype is not other._array.dtype:
            require_same_dtype("matmul", self, other)
        if self._array.ndim > 1 < other._array.ndim:
            return ops.matmul(self, other)
        return _product_with_vector(self, other)

    def __rmatmul__(self, other: Array) -> Tensor:
        """`array @ x`: the matrix product with a NumPy array on the left."""
        return Tensor.__matmul__(*promoted(to_tensor(other), self))

    def add(self, other: Operand, tensor: Tensor | None = None, *, alpha: float = 1) -> Tensor:
        """a + alpha · b, elementwise with broadcasting. Older programs write it `a.add(alpha, b)`."""
        return ops.add(*paired(self, _scaled(other if tensor is None else tensor * other, alpha)))

    def sub(self, other: Operand, *, alpha: float = 1) -> Tensor:
        """a − alpha · b, elementwise with broadcasting."""
        return ops.subtract(*paired(self, _scaled(other, alpha)))

    # `mg.mul(2, x)` and the like call these with a number or an array as `self`.

    def mul(self, other: Operand) -> Tensor:
        """`a * b` by name: the Hadamard product y = a ⊙ b, with broadcasting.

        Derivative: ∂L/∂a = ∂L/∂y ⊙ b and ∂L/∂b = ∂L/∂y ⊙ a, each summed over the axes that were broadcast.

        >>> mg.mul(mg.tensor([1.0, 2.0]), 3)
        tensor([3., 6.])
        """
        return ops.multiply(*paired(self, other))

    def div(self, other: Operand, *, rounding_mode: str | None = None) -> Tensor:
        """`a / b` by name: elementwise division, with broadcasting. With `rounding_mode="floor"`, `a // b`."""
        if rounding_mode not in (None, "floor"):
            raise ValueError(f"div supports rounding_mode None and 'floor', not {rounding_mode!r}: use (a / b).long()")
        return Tensor.__floordiv__(self, other) if rounding_mode else Tensor.__truediv__(self, other)

    def addcmul(self, tensor1: Tensor, tensor2: Tensor, *, value: float = 1) -> Tensor:
        """x + value · tensor1 ⊙ tensor2."""
        return self.add(tensor1 * tensor2, alpha=value)

    def addcdiv(self, tensor1: Tensor, tensor2: Tensor, *, value: float = 1) -> Tensor:
        """x + value · tensor1 / tensor2."""
        return self.add(tensor1 / tensor2, alpha=value)

    pow = _synonym(__pow__, "pow", "`x ** exponent` by name: the elementwise power.")
    neg = _synonym(__neg__, "neg", "`-x` by name: each element with its sign changed.")

    def matmul(self, other: Tensor | Array) -> Tensor:
        """`A @ B` by name: the matrix product Y = A B, from (..., n, k) and (..., k, m) to (..., n, m).

        Leading axes broadcast. A vector counts as a row on the left, and as a column on the right.

        Derivative: ∂L/∂A = ∂L/∂Y Bᵀ and ∂L/∂B = Aᵀ ∂L/∂Y.

        >>> W = mg.ones(2, 2, requires_grad=True)
        >>> mg.matmul(W, mg.tensor([3.0, 4.0])).sum().backward()  # or W.matmul(...)
        >>> W.grad.tolist()
        [[3.0, 4.0], [3.0, 4.0]]
        """
        return Tensor.__matmul__(self, other)

    def mm(self, mat2: Tensor) -> Tensor:
        """The product of two matrices, (n, k) by (k, m). Unlike `matmul`, it takes no other shapes."""
        return self._product("mm", 2, mat2)

    def bmm(self, mat2: Tensor) -> Tensor:
        """The products of two batches of matrices, (batch, n, k) by (batch, k, m)."""
        return self._product("bmm", 3, mat2)

    def dot(self, tensor: Tensor) -> Tensor:
        """The inner product Σ aᵢ bᵢ of two vectors."""
        return self._product("dot", 1, tensor)

    def addmm(self, mat1: Tensor, mat2: Tensor) -> Tensor:
        """x + mat1 mat2: a bias and a product of matrices."""
        return self + require_tensor(mat1).mm(mat2)

    def outer(self, vec2: Tensor) -> Tensor:
        """The outer product of two vectors: result[i, j] = aᵢ bⱼ."""
        return self.view(len(self), 1) * require_tensor(vec2).view(len(vec2))

    def _product(self, name: str, ndim: int, other: Tensor) -> Tensor:
        if not self.ndim == require_tensor(other).ndim == ndim or self.shape[:-2] != other.shape[:-2]:
            raise shape_error(name, f"needs two {ndim}-d tensors of one batch size, not {self.shape} and {other.shape}")
        return self @ other

    def hadamard(self, other: Tensor) -> Tensor:
        """The Hadamard (elementwise) product y = a ⊙ b, as of a gate and a state. Unlike `*`, it never broadcasts.

        Derivative: ∂L/∂a = ∂L/∂y ⊙ b and ∂L/∂b = ∂L/∂y ⊙ a.

        >>> a = mg.tensor([1.0, 2.0], requires_grad=True)
        >>> y = mg.hadamard(a, mg.tensor([3.0, 4.0]))  # or a.hadamard(...)
        >>> y.sum().backward()
        >>> y.tolist(), a.grad.tolist()
        ([3.0, 8.0], [3.0, 4.0])
        """
        if self.shape != other.shape:
            raise shape_error("hadamard", f"shapes {self.shape} and {other.shape} differ: use * to broadcast")
        return self * other

    # Comparisons and logic

    def __lt__(self, other: Operand) -> Tensor:
        """`a < b`, as a tensor of booleans."""
        return ops.less(*paired(self, other))

    def __le__(self, other: Operand) -> Tensor:
        """`a <= b`, as a tensor of booleans."""
        return ops.less_equal(*paired(self, other))

    def __gt__(self, other: Operand) -> Tensor:
        """`a > b`, as a tensor of booleans."""
        return ops.less(*paired(other, self))

    def __ge__(self, other: Operand) -> Tensor:
        """`a >= b`, as a tensor of booleans."""
        return ops.less_equal(*paired(other, self))

    def __eq__(self, other: Operand) -> Tensor:  # type: ignore[override]
        """`a == b`, as a tensor of booleans. For a single answer, use `equal`."""
        return self.eq(other) if isinstance(other, _OPERAND_TYPES) or is_from_pytorch(other) else NotImplemented

    def __ne__(self, other: Operand) -> Tensor:  # type: ignore[override]
        """`a != b`, as a tensor of booleans."""
        return self.ne(other) if isinstance(other, _OPERAND_TYPES) or is_from_pytorch(other) else NotImplemented

    def __and__(self, other: Operand) -> Tensor:
        """`a & b`: logical and of booleans, bitwise and of integers."""
        return ops.and_(*paired(self, other))

    def __or__(self, other: Operand) -> Tensor:
        """`a | b`: logical or of booleans, bitwise or of integers."""
        return ops.or_(*paired(self, other))

    def __xor__(self, other: Operand) -> Tensor:
        """`a ^ b`: exclusive or, of booleans or of the bits of integers."""
        return (self | other) & ~(self & other)

    def __invert__(self) -> Tensor:
        """`~x`: logical not of booleans, bitwise not of integers."""
        return ops.invert(self)

    __hash__ = object.__hash__

    __rand__ = _synonym(__and__, "__rand__", "`True & x`: and, with a number or an array on the left.")
    __ror__ = _synonym(__or__, "__ror__", "`True | x`: or, with a number or an array on the left.")
    lt = _synonym(__lt__, "lt", "`a < b` by name: whether each element is less than the other's.")
    le = _synonym(__le__, "le", "`a <= b` by name: whether each element is at most the other's.")
    gt = _synonym(__gt__, "gt", "`a > b` by name: whether each element is greater than the other's.")
    ge = _synonym(__ge__, "ge", "`a >= b` by name: whether each element is at least the other's.")

    def eq(self, other: Operand) -> Tensor:
        """`a == b` by name: whether each element is equal to the other's."""
        return ops.equal(*paired(self, other))

    def ne(self, other: Operand) -> Tensor:
        """`a != b` by name: whether each element is different from the other's."""
        return ~ops.equal(*paired(self, other))

    def logical_and(self, other: Tensor) -> Tensor:
        """Whether both elements are nonzero."""
        return (self != 0) & (other != 0)

    def logical_or(self, other: Tensor) -> Tensor:
        """Whether either element is nonzero."""
        return (self != 0) | (other != 0)

    def logical_not(self) -> Tensor:
        """Whether each element is zero."""
        return self == 0

    def __contains__(self, value: Operand) -> bool:
        """`value in x`: whether any element equals the value."""
        return bool((self == value).any())

    def isnan(self) -> Tensor:
        """Whether each element is NaN."""
        return self != self

    def isinf(self) -> Tensor:
        """Whether each element is ∞ or −∞."""
        return self.abs() == math.inf

    def isfinite(self) -> Tensor:
        """Whether each element is neither NaN nor infinite."""
        return self.abs() < math.inf

    def equal(self, other: Tensor) -> bool:
        """Whether two tensors have the same shape and elements, as one bool."""
        return np.array_equal(self._read(), require_tensor(other)._read())

    def allclose(self, other: Tensor, rtol: float = 1e-5, atol: float = 1e-8, equal_nan: bool = False) -> bool:
        """Whether |a − b| ≤ atol + rtol · |b| everywhere, as one bool."""
        return np.allclose(self._read(), require_tensor(other)._read(), rtol, atol, equal_nan)

    # Functions of one element

    def tanh(self) -> Tensor:
        """y = tanh(x) = (eˣ − e⁻ˣ) / (eˣ + e⁻ˣ), elementwise: squash into (−1, 1).

        Derivative: dy/dx = 1 − y².

        >>> x = mg.tensor(1.0, requires_grad=True)
        >>> y = x.tanh()
        >>> y.backward()
        >>> print(f"{y:.2f} {x.grad:.2f}")
        0.76 0.42
        """
        return ops.tanh(floating(self))

    def sigmoid(self) -> Tensor:
        """y = σ(x) = 1 / (1 + e⁻ˣ), elementwise: squash into (0, 1).

        Derivative: dy/dx = y (1 − y).

        >>> x = mg.tensor(0.0, requires_grad=True)
        >>> y = x.sigmoid()
        >>> y.backward()
        >>> y.item(), x.grad.item()
        (0.5, 0.25)
        """
        return ops.sigmoid(floating(self))

    def relu(self) -> Tensor:
        """max(x, 0), elementwise. Its derivative is 1 where x > 0, and 0 elsewhere."""
        return ops.relu(self)

    def exp(self) -> Tensor:
        """eˣ, elementwise. It is its own derivative."""
        return ops.exp(floating(self))

    def log(self) -> Tensor:
        """The natural logarithm, elementwise. Its derivative is 1 / x."""
        return ops.log(floating(self))

    def log2(self) -> Tensor:
        """The logarithm to base 2, elementwise: nats become bits."""
        return ops.log2(floating(self))

    def log1p(self) -> Tensor:
        """log(1 + x), accurate also for x near 0."""
        return ops.log1p(floating(self))

    def expm1(self) -> Tensor:
        """eˣ − 1, accurate also for x near 0."""
        return ops.expm1(floating(self))

    def logaddexp(self, other: Tensor) -> Tensor:
        """log(eᵃ + eᵇ), elementwise and without overflow."""
        return ops.logaddexp(*promoted(self, require_tensor(other), floating=True))

    def sinh(self) -> Tensor:
        """(eˣ − e⁻ˣ) / 2, elementwise. Its derivative is cosh x."""
        return ops.sinh(floating(self))

    def cosh(self) -> Tensor:
        """(eˣ + e⁻ˣ) / 2, elementwise. Its derivative is sinh x."""
        return ops.cosh(floating(self))

    def rsqrt(self) -> Tensor:
        """1 / √x, elementwise."""
        return 1 / self.sqrt()

    def sqrt(self) -> Tensor:
        """√x, elementwise. Its derivative is 1 / (2√x)."""
        return ops.sqrt(floating(self))

    def sin(self) -> Tensor:
        """The sine of each element, in radians. Its derivative is cos x."""
        return ops.sin(floating(self))

    def cos(self) -> Tensor:
        """The cosine of each element, in radians. Its derivative is −sin x."""
        return ops.cos(floating(self))

    def abs(self) -> Tensor:
        """|x|, elementwise. Its derivative is the sign of x."""
        return ops.abs_(self)

    __abs__ = _synonym(abs, "__abs__", "`abs(x)`, elementwise.")

    def square(self) -> Tensor:
        """x², elementwise. Its derivative is 2x."""
        return self**2

    def round(self) -> Tensor:
        """Round to the nearest integer, and halves to the even one. Its derivative is 0."""
        return self._flat(ops.round_(self))

    def floor(self) -> Tensor:
        """Round down to an integer. Its derivative is 0."""
        return self._flat(ops.floor(self))

    def sign(self) -> Tensor:
        """−1, 0 or 1 for each element that is negative, zero or positive."""
        return self._flat((self > 0).type_as(self) - (self < 0).type_as(self))

    def _flat(self, steps: Tensor) -> Tensor:
        """The values of a step function, joined to this tensor so that it gets a gradient of 0."""
        return where(to_tensor(False), self, steps)

    # Choices

    def maximum(self, other: Operand) -> Tensor:
        """The larger of two operands, elementwise. A tie splits the gradient evenly."""
        return ops.maximum(*paired(self, other))

    def minimum(self, other: Operand) -> Tensor:
        """The smaller of two operands, elementwise. A tie splits the gradient evenly."""
        return ops.minimum(*paired(self, other))

    def where(self, condition: Tensor, other: Operand) -> Tensor:
        """This tensor where the condition holds, and `other` elsewhere."""
        return where(condition, self, other)

    def masked_fill(self, mask: Tensor, value: Operand) -> Tensor:
        """A copy with `value` wherever the boolean `mask` is true."""
        return where(mask, to_tensor(value, self.dtype), self)

    def index_fill(self, dim: int, index: Tensor, value: Operand) -> Tensor:
        """A copy with `value` in the slices along `dim` at the positions in `index`."""
        mask = self.new_zeros(self.shape, dtype=dtypes.bool_)
        mask.transpose(0, dim)[require_tensor(index)] = True
        return self.masked_fill(mask, value)

    def tril(self, diagonal: int = 0) -> Tensor:
        """The lower triangle of each matrix, up to the given diagonal, and zeros above it."""
        return self.masked_fill(wrap(~np.tri(self.size(-2), self.size(-1), diagonal, np.bool_)), 0)

    def triu(self, diagonal: int = 0) -> Tensor:
        """The upper triangle of each matrix, from the given diagonal, and zeros below it."""
        return self.masked_fill(wrap(np.tri(self.size(-2), self.size(-1), diagonal - 1, np.bool_)), 0)

    def clamp(self, min: Operand | None = None, max: Operand | None = None) -> Tensor:
        """Limit each element to [min, max]. Elements outside that range get no gradient."""
        if min is None and max is None:
            raise RuntimeError("clamp needs min, max or both")
        result = self if min is None else ops.clamp_min(*paired(self, min))
        return result if max is None else ops.clamp_max(*paired(result, max))

    clip = _synonym(clamp, "clip", "Another name for `clamp`: limit each element to [min, max].")

    # Reductions

    def _reduce(self, op: Op, dim: Dims, keepdim: bool) -> Tensor:
        axes = axes_of(dim, self.ndim)
        result = op(self, axes)
        if keepdim or not axes:
            return result
        return ops.reshape(result, tuple([n for axis, n in enumerate(self.shape) if axis not in axes]))

    def _count(self, dim: Dims) -> int:
        return math.prod(self.shape[axis] for axis in axes_of(dim, self.ndim))

    def sum(self, dim: Dims = None, keepdim: bool = False, *, dtype: Any = None) -> Tensor:
        """Σx over the axes `dim`, or over all. With `keepdim`, those axes stay, with size 1."""
        if dtype is not None:
            return self.to(dtype).sum(dim, keepdim).to(dtype)
        return self._summable()._reduce(ops.sum_, dim, keepdim)

    def _summable(self) -> Tensor:
        return self if self.is_floating_point() else self.long()

    def cumsum(self, dim: int, *, dtype: Any = None) -> Tensor:
        """The running sum along `dim`: [1, 2, 3] gives [1, 3, 6]."""
        return self.to(dtype)._running(ops.add, dim).to(dtype)

    def cumprod(self, dim: int) -> Tensor:
        """The running product along `dim`: [2, 3, 4] gives [2, 6, 24]."""
        return self._running(ops.multiply, dim)

    def prod(self, dim: int | None = None, keepdim: bool = False) -> Tensor:
        """Πx along `dim`, or of all elements."""
        x, axis = (self.reshape(-1), 0) if dim is None or not self.shape else (self, dim)
        last = x.cumprod(axis).narrow(axis, -1, 1) if x.size(axis) else x.sum(axis, keepdim=True) + 1
        return last if keepdim and self.shape else last.squeeze(axis)

    def _running(self, op: Op, dim: int) -> Tensor:
        """A prefix scan in log₂ n rounds, each of which doubles how far back an element reaches."""
        x, reach = self._summable().transpose(0, dim).clone(), 1
        while x.shape and reach < len(x):
            x, reach = ops.concat(0, x[:reach], op(x[reach:], x[:-reach])), 2 * reach
        return x.transpose(0, dim)

    def mean(self, dim: Dims = None, keepdim: bool = False, *, dtype: Any = None) -> Tensor:
        """Σx / N over the axes `dim`, or over all. With `keepdim`, those axes stay, with size 1."""
        x = self.to(dtype)
        if not x.is_floating_point():
            raise RuntimeError(f"mean needs a floating tensor, not {x.dtype}: use .float().mean()")
        return (widened(x).sum(dim, keepdim) / x._count(dim)).to(x.dtype)

    def var(
        self, dim: Dims = None, unbiased: bool = True, keepdim: bool = False, *, correction: float | None = None
    ) -> Tensor:
        """Σ(x − mean)² / (N − 1), or / N with `unbiased=False`."""
        if isinstance(dim, bool):  # PyTorch's `var(unbiased)`
            return self.var(None, dim, keepdim)
        squares = self._deviations(dim).square().sum(dim, keepdim)
        return (squares / self._degrees_of_freedom(dim, unbiased, correction)).to(self.dtype)

    def std(
        self, dim: Dims = None, unbiased: bool = True, keepdim: bool = False, *, correction: float | None = None
    ) -> Tensor:
        """The standard deviation: the square root of `var`, with the same arguments."""
        if isinstance(dim, bool):
            return self.std(None, dim, keepdim)
        deviations = self._deviations(dim)
        # In units of a typical deviation, the squares neither overflow nor vanish.
        typical = deviations.abs().mean(dim, keepdim=True)
        unit = where(typical == 0, 1, typical)
        squares = (deviations / unit).square().sum(dim, keepdim=True)
        result = unit * _root(squares / self._degrees_of_freedom(dim, unbiased, correction), 2)
        return (result if keepdim else result.squeeze(axes_of(dim, self.ndim))).to(self.dtype)

    def _deviations(self, dim: Dims) -> Tensor:
        """x − mean. The second subtraction removes the rounding error of the first mean."""
        x = widened(self)
        rough = x - x.mean(dim, keepdim=True)
        return rough - rough.mean(dim, keepdim=True)

    def _degrees_of_freedom(self, dim: Dims, unbiased: bool, correction: float | None) -> float:
        return max(0, self._count(dim) - (unbiased if correction is None else correction))

    def norm(self, p: float | str = 2, dim: Dims = None, keepdim: bool = False) -> Tensor:
        """(Σ|x|ᵖ)^(1/p). Its gradient at zero is zero."""
        p = 2 if p == "fro" else p
        if isinstance(p, str) or p <= 0:
            raise ValueError(f"norm supports p > 0, inf and 'fro', not {p!r}")
        if p == math.inf:
            return self.abs().amax(dim, keepdim)
        x = widened(self) if p == 2 else widened(self).abs()
        if p < 1:
            x = where(x == 0, 0, x)  # where the slope of xᵖ is infinite
        return _root(x.pow(p).sum(dim, keepdim), p).to(floating(self).dtype)

    def amax(self, dim: Dims = None, keepdim: bool = False) -> Tensor:
        """The largest values over the axes `dim`, or over all, without indices. Ties share the gradient."""
        return self._reduce(ops.amax, dim, keepdim)

    def amin(self, dim: Dims = None, keepdim: bool = False) -> Tensor:
        """The smallest values over the axes `dim`, or over all, without indices. Ties share the gradient."""
        if self.dtype.kind == "f":
            return -(-self).amax(dim, keepdim)
        return ~(~self).amax(dim, keepdim)

    @overload
    def max(self, dim: Tensor | None = None) -> Tensor: ...
    @overload
    def max(self, dim: int, keepdim: bool = False) -> Selected: ...
    def max(self, dim: int | Tensor | None = None, keepdim: bool = False) -> Tensor | Selected:
        """The largest element; with a dim, values and indices along it; with a tensor, `maximum`."""
        if dim is None or isinstance(dim, Tensor):
            return self.amax() if dim is None else self.maximum(dim)
        return self._select(self.argmax(dim, keepdim=True), dim, keepdim)

    @overload
    def min(self, dim: Tensor | None = None) -> Tensor: ...
    @overload
    def min(self, dim: int, keepdim: bool = False) -> Selected: ...
    def min(self, dim: int | Tensor | None = None, keepdim: bool = False) -> Tensor | Selected:
        """The smallest element; with a dim, values and indices along it; with a tensor, `minimum`."""
        if dim is None or isinstance(dim, Tensor):
            return self.amin() if dim is None else self.minimum(dim)
        return self._select(self.argmin(dim, keepdim=True), dim, keepdim)

    def _select(self, indices: Tensor, dim: int, keepdim: bool = True) -> Selected:
        values = self.gather(dim, indices)
        if keepdim:
            return Selected(values, indices)
        indices = indices.squeeze(dim)
        return Selected(ops.reshape(values, indices.shape), indices)

    def argmax(self, dim: int | None = None, keepdim: bool = False) -> Tensor:
        """The index of the largest element along `dim`, or in the flattened tensor."""
        return self._arg(dim, keepdim, largest=True)

    def argmin(self, dim: int | None = None, keepdim: bool = False) -> Tensor:
        """The index of the smallest element along `dim`, or in the flattened tensor."""
        return self._arg(dim, keepdim, largest=False)

    def _arg(self, dim: int | None, keepdim: bool, largest: bool) -> Tensor:
        if dim is None or not self.shape:
            return ops.argmax(self.reshape(-1), 0, largest).reshape((1,) * (self.ndim if keepdim else 0))
        result = ops.argmax(self, axis_of(dim, self.ndim), largest)
        return result if keepdim else result.squeeze(dim)

    def argsort(self, dim: int = -1, descending: bool = False, *, stable: bool = True) -> Tensor:
        """The indices that would sort the tensor along `dim`."""
        if not self.shape:
            return self.argmax()
        return ops.argsort(self, axis_of(dim, self.ndim), descending)

    def sort(self, dim: int = -1, descending: bool = False, *, stable: bool = True) -> Selected:
        """The values sorted along `dim`, and the indices that they came from. Ties always keep their order."""
        return self._select(self.argsort(dim, descending), dim)

    def topk(self, k: int, dim: int = -1, largest: bool = True, sorted: bool = True) -> Selected:
        """The k largest along `dim`. They come sorted, which `sorted=False` also permits."""
        if not 0 <= k <= (self.size(dim) if self.shape else 1):
            raise shape_error("topk", f"cannot take {k} along dim {dim} of shape {self.shape}")
        order = self.argsort(dim, descending=largest)
        return self._select(order.narrow(dim, 0, k) if self.shape else order, dim)

    def any(self, dim: Dims = None, keepdim: bool = False) -> Tensor:
        """Whether some element is nonzero, over the axes `dim` or over all."""
        return self._truth((self != 0).sum(dim, keepdim) > 0)

    def all(self, dim: Dims = None, keepdim: bool = False) -> Tensor:
        """Whether every element is nonzero, over the axes `dim` or over all."""
        return self._truth((self == 0).sum(dim, keepdim) == 0)

    def _truth(self, answer: Tensor) -> Tensor:
        """As in PyTorch, whose masks were once uint8, such a tensor gets its answer in that type."""
        return answer.byte() if self.dtype == dtypes.uint8 else answer

    def logsumexp(self, dim: Dims, keepdim: bool = False) -> Tensor:
        """log Σeˣ over the axes `dim`, without overflow."""
        return floating(self)._reduce(ops.logsumexp, dim, keepdim)

    def log_softmax(self, dim: int, dtype: Any = None) -> Tensor:
        """Log-probabilities from logits: x − log Σeˣ along `dim`, without overflow."""
        return ops.log_softmax(floating(self if dtype is None else self.to(dtype)), axes_of((dim,), self.ndim))

    def softmax(self, dim: int, dtype: Any = None) -> Tensor:
        """Probabilities from logits: eˣ / Σeˣ along `dim`."""
        return self.log_softmax(dim, dtype).exp()

    # Shapes

    def reshape(self, *sizes: Sizes, shape: Sizes | None = None) -> Tensor:
        """The same elements in a new shape, where one size may be −1. A view if possible, and otherwise a copy."""
        return views.record_reshape(self, shape_of(sizes, shape))

    def view(self, *shape: Sizes, size: Sizes | None = None) -> Tensor:
        """The same elements in a new shape, where one size may be −1. Writes to the view reach this tensor."""
        return record_view(ops.reshape, self, shape_of(shape, size))

    def view_as(self, other: Tensor) -> Tensor:
        """`view` in the shape of `other`."""
        return self.view(other.shape)

    def reshape_as(self, other: Tensor) -> Tensor:
        """`reshape` to the shape of `other`."""
        return self.reshape(other.shape)

    def flatten(self, start_dim: int = 0, end_dim: int = -1) -> Tensor:
        """Merge the axes from `start_dim` to `end_dim`, both included, into one."""
        shape, start, stop = self.shape, axis_of(start_dim, self.ndim), axis_of(end_dim, self.ndim) + 1
        if start >= stop:
            raise shape_error("flatten", f"start_dim {start_dim} comes after end_dim {end_dim}, in shape {shape}")
        return self.reshape(*shape[:start], math.prod(shape[start:stop]), *shape[stop:])

    def squeeze(self, dim: Dims = None) -> Tensor:
        """A view without the axes of size 1: all of them, or those among `dim`."""
        axes = axes_of(dim, self.ndim)
        return record_view(ops.reshape, self, tuple([n for i, n in enumerate(self.shape) if n != 1 or i not in axes]))

    def unsqueeze(self, dim: int) -> Tensor:
        """A view with a new axis of size 1 at position `dim`."""
        axis = axis_of(dim, self.ndim + 1)
        return record_view(ops.reshape, self, (*self.shape[:axis], 1, *self.shape[axis:]))

    def permute(self, *order: Sizes, dims: Sizes | None = None) -> Tensor:
        """A view with the axes in the given order."""
        return record_view(ops.permute, self, tuple([axis_of(dim, self.ndim) for dim in shape_of(order, dims)]))

    def transpose(self, dim0: int, dim1: int) -> Tensor:
        """A view with two axes swapped."""
        a, b = axis_of(dim0, self.ndim), axis_of(dim1, self.ndim)
        return record_view(ops.permute, self, tuple([b if i == a else a if i == b else i for i in range(self.ndim)]))

    def swapaxes(self, axis0: int, axis1: int) -> Tensor:
        """NumPy's name for `transpose`: a view with two axes swapped."""
        return self.transpose(axis0, axis1)

    @property
    def T(self) -> Tensor:
        """A view with the axes reversed: a matrix's transpose."""
        return record_view(ops.permute, self, tuple(range(self._array.ndim - 1, -1, -1)))

    @property
    def mT(self) -> Tensor:
        """A view with the last two axes swapped: the transpose of each matrix in a batch."""
        return self.transpose(-2, -1)

    def t(self) -> Tensor:
        """The transpose of a matrix, as a view. A vector or a number keeps its shape."""
        if self.ndim > 2:
            raise shape_error("t", f"needs at most 2 dims, not shape {self.shape}: use transpose(dim0, dim1)")
        return self.T

    def expand(self, *sizes: Sizes, size: Sizes | None = None) -> Tensor:
        """Broadcast axes of size 1 to the given sizes, without copying. A size of −1 leaves its axis as it is."""
        shape = shape_of(sizes, size)
        own = (-1,) * (len(shape) - self.ndim) + self.shape
        shape = tuple(own[axis] if size == -1 else size for axis, size in enumerate(shape))
        if len(own) != len(shape) or any(size not in (1, -1, new) for size, new in zip(own, shape, strict=True)):
            raise shape_error("expand", f"shape {self.shape} cannot become {shape}: only sizes of 1 can grow")
        return record_view(ops.reshape if shape == self.shape else ops.expand, self, shape)

    def expand_as(self, other: Tensor) -> Tensor:
        """`expand` to the shape of `other`."""
        return self.expand(other.shape)

    def repeat(self, *repeats: Sizes) -> Tensor:
        """Tile the whole tensor, the given number of times along each axis: [1, 2] twice is [1, 2, 1, 2]."""
        counts = shape_of(repeats)
        if len(counts) < self.ndim:
            raise shape_error("repeat", f"needs a count for each axis of shape {self.shape}, not {counts}")
        pairs = list(zip(counts, (1,) * (len(counts) - self.ndim) + self.shape, strict=True))
        tiles = self.reshape([n for _, size in pairs for n in (1, size)]).expand([n for pair in pairs for n in pair])
        return ops.reshape(tiles.reshape(-1).clone(), tuple([count * size for count, size in pairs]))

    def tile(self, *counts: Sizes, dims: Sizes | None = None) -> Tensor:
        """`repeat`, where leading axes that have no count stay as they are."""
        repeats = shape_of(counts, dims)
        return self.repeat((1,) * (self.ndim - len(repeats)) + repeats)

    def repeat_interleave(self, repeats: int | Tensor, dim: int | None = None) -> Tensor:
        """Repeat each element along `dim`, or of the flattened tensor: [1, 2] twice is [1, 1, 2, 2]."""
        source, dim = (self.reshape(-1), 0) if dim is None else (self, dim)
        return source.index_select(dim, leaf(np.arange(source.size(dim)).repeat(to_tensor(repeats).tolist())))

    def flip(self, dims: Sizes, *more: int) -> Tensor:
        """A copy in reverse order along the given axes."""
        axes = [axis_of(dim, self.ndim) for dim in shape_of((dims, *more))]
        key = [slice(None, None, -1 if axis in axes else None) for axis in range(self.ndim)]
        return ops.index(self, (*key, ...)).clone()

    def roll(self, shifts: Sizes, dims: Dims = None) -> Tensor:
        """A copy shifted along `dims`, or as if flattened. What leaves at one end comes back at the other."""
        positions = np.roll(np.arange(self.numel()).reshape(self.shape), shifts, dims)
        return ops.take(self.reshape(-1), (0,), wrap(positions))

    # Parts

    def __getitem__(self, key: Any) -> Tensor:
        """`x[key]`. Integers and slices give a view; masks and lists or tensors of indices give a copy."""
        if type(key) is int:
            return record_view(ops.index, self, (key, ...))
        basic, axes, indices = parse_key(key, self.shape)
        if not indices:
            return record_view(ops.index, self, basic)
        whole = all(item is ... or item == slice(None) for item in basic)
        return record_take(self if whole else record_view(ops.index, self, basic), axes, *indices)

    def __setitem__(self, key: Any, value: Operand | Sequence[Any]) -> None:
        """`x[key] = value`, in place. The gradient of the overwritten elements goes to `value`."""
        basic, axes, indices = parse_key(key, self.shape)
        target = record_view(ops.index, self, basic)
        source = to_tensor(value, self.dtype)
        where_to = ops.array_key(axes, tuple(index._read() for index in indices)) if indices else ...
        while source.ndim > target._array[where_to].ndim and source.shape[0] == 1:
            source = source.squeeze(0)
        views.write(target, where_to, source)

    def __iter__(self) -> Iterator[Tensor]:
        """`for row in x`: views along the first axis, such as the time steps of a sequence."""
        return (self[i] for i in range(len(self)))

    def unbind(self, dim: int = 0) -> tuple[Tensor, ...]:
        """The slices along `dim`, as a tuple of views without that axis. It undoes `stack`."""
        before = (slice(None),) * axis_of(dim, self.ndim)
        return tuple([record_view(ops.index, self, (*before, i, ...)) for i in range(self.size(dim))])

    def select(self, dim: int, index: int) -> Tensor:
        """The slice at `index` along `dim`, as a view without that axis."""
        return self[(*(slice(None),) * axis_of(dim, self.ndim), index)]

    def narrow(self, dim: int, start: int, length: int) -> Tensor:
        """A view of `length` positions along `dim`, from `start`."""
        first = start + self.size(dim) if start < 0 else start
        if not 0 <= first <= first + length <= self.size(dim):
            raise shape_error("narrow", f"cannot take {length} from {start} along dim {dim} of shape {self.shape}")
        return self[(*(slice(None),) * axis_of(dim, self.ndim), slice(first, first + length))]

    def split(self, split_size: int | Sequence[int], dim: int = 0) -> tuple[Tensor, ...]:
        """Pieces of the given size, or sizes."""
        sizes = tuple(split_size) if isinstance(split_size, Sequence) else operator.index(split_size)
        return self._pieces(indexing.split_keys(self.shape, sizes, dim))

    def chunk(self, chunks: int, dim: int = 0) -> tuple[Tensor, ...]:
        """Up to `chunks` pieces of equal size; the last may be smaller."""
        return self._pieces(indexing.chunk_keys(self._array.shape, chunks, dim))

    def _pieces(self, keys: Sequence[Key]) -> tuple[Tensor, ...]:
        return tuple(map(functools.partial(record_view, ops.index, self), keys))

    def gather(self, dim: int, index: Tensor) -> Tensor:
        """For dim = 1: result[i, j] = self[i, index[i, j]]."""
        if not self.shape:
            return self.reshape(1).gather(dim, index.reshape(-1)).reshape(index.shape)
        grid = grid_around("gather", self.shape, axis_of(dim, self.ndim), require_tensor(index))
        return record_take(self, tuple(range(self.ndim)), *grid)

    def index_select(self, dim: int, index: Tensor) -> Tensor:
        """A copy of the slices along `dim` at the positions in `index`."""
        (positions,) = grid_around("index_select", (self.size(dim),), 0, require_tensor(index).reshape(-1))
        return record_take(self, (axis_of(dim, self.ndim),), positions)

    def masked_select(self, mask: Tensor) -> Tensor:
        """A vector of the elements where the boolean `mask`, which is broadcast, is true."""
        chosen = where(mask, self, self)
        return chosen[mask.expand_as(chosen)]

    def nonzero(self, *, as_tuple: bool = False) -> Any:
        """The positions of the nonzero elements, a row for each. With `as_tuple`, a vector for each axis."""
        positions = wrap(np.argwhere(self._read()))
        return positions.unbind(1) if as_tuple else positions

    def scatter(self, dim: int, index: Tensor, src: Tensor | float | None = None, *, value: Any = None) -> Tensor:
        """`scatter_` on a copy."""
        return self.clone().scatter_(dim, index, src, value=value)

    def diag(self) -> Tensor:
        """A matrix's diagonal or, of a vector, the matrix with that diagonal."""
        if self.ndim == 1:
            return self.expand(len(self), -1).tril().triu()
        return self.gather(1, wrap(np.arange(min(self.shape))[:, None])).squeeze(1)

    def bernoulli(self, *, generator: Generator | None = None) -> Tensor:
        """Draw 1 with the probability that each element gives, and otherwise 0."""
        p, node = self._freeze(), self._current_node()
        if not ((p >= 0) & (p <= 1)).all():
            raise RuntimeError("bernoulli needs probabilities from 0 to 1: apply sigmoid to logits")
        return self._flat(wrap(random.draw(lambda source: source.random(p.shape) < p, p.dtype, generator, node)))

    def multinomial(self, num_samples: int, replacement: bool = False, *, generator: Generator | None = None) -> Tensor:
        """Draw indices in proportion to the weights in a vector, or in each row of a matrix."""
        weights = self._read().astype(np.float64)
        if self.ndim not in (1, 2) or not np.isfinite(weights).all() or (weights < 0).any():
            raise RuntimeError("multinomial needs a vector or matrix of finite weights >= 0: apply softmax to logits")
        if num_samples < 1 or ((weights > 0).sum(-1) < (1 if replacement else num_samples)).any():
            raise RuntimeError(f"multinomial cannot draw {num_samples} from these weights: too few are above zero")
        choice = random.generator(generator).choice
        rows = [choice(len(row), num_samples, replacement, row / row.sum()) for row in np.atleast_2d(weights)]
        return wrap(np.array(rows, np.int64).reshape(*self.shape[:-1], num_samples))

    # Updates in place

    def _update(self, result: Tensor) -> Self:
        if result.shape != self.shape:
            raise shape_error("in-place op", f"a result of shape {result.shape} does not fit into shape {self.shape}")
        if not dtypes.can_hold(self.dtype, result.dtype):
            raise RuntimeError(f"a {result.dtype} result cannot go into a {self.dtype} tensor: use .float() first")
        views.write(self, ..., result.to(self.dtype), disposable=True)
        return self

    __iadd__ = _in_place(add, "__iadd__")  # these two also take `alpha`; `*=` and the others follow the class
    __isub__ = _in_place(sub, "__isub__")
    add_ = _in_place(add)
    sub_ = _in_place(sub)
    mul_ = _in_place(mul)
    div_ = _in_place(div)
    pow_ = _in_place(pow)
    addcmul_ = _in_place(addcmul)
    addcdiv_ = _in_place(addcdiv)
    exp_ = _in_place(exp)
    sqrt_ = _in_place(sqrt)
    relu_ = _in_place(relu)
    clamp_ = _in_place(clamp)
    masked_fill_ = _in_place(masked_fill)
    index_fill_ = _in_place(index_fill)

    def __imatmul__(self, other: Tensor | Array) -> Tensor:
        """As in PyTorch this makes a new tensor, which would silently drop an update of a weight."""
        if not current_scope().grad_enabled and self._requires_grad and not views.is_intermediate(self):
            raise RuntimeError("@= is not in place: write w.copy_(w @ m) to update a weight, or h = h @ m")
        return self @ other

    def copy_(self, src: Operand, non_blocking: bool = False) -> Self:
        """Overwrite the elements with those of `src`, which is broadcast and converted to fit."""
        views.write(self, ..., to_tensor(src, self.dtype))
        return self

    def fill_(self, value: Operand) -> Self:
        """Set every element to `value`, in place."""
        return self.copy_(value)

    def zero_(self) -> Self:
        """Set every element to 0, in place."""
        return self.copy_(0)

    def uniform_(self, a: float = 0, b: float = 1, *, generator: Generator | None = None) -> Self:
        """Fill in place with random numbers, uniform between a and b."""
        return self.copy_(random.generator(generator).uniform(a, b, self.shape))

    def normal_(self, mean: float = 0, std: float = 1, *, generator: Generator | None = None) -> Self:
        """Fill in place with random numbers from a normal distribution."""
        return self.copy_(random.generator(generator).normal(mean, std, self.shape))

    def bernoulli_(self, p: Operand = 0.5, *, generator: Generator | None = None) -> Self:
        """Fill in place with 1 at probability p, and otherwise 0, as for a dropout mask."""
        return self.copy_(to_tensor(p).detach().expand(self.shape).bernoulli(generator=generator))

    def random_(self, low: int, to: int | None = None, *, generator: Generator | None = None) -> Self:
        """Fill in place with integers from `low` up to `to`, which is left out; given one number, from 0."""
        return self.copy_(random.generator(generator).integers(low, to, self.shape))

    def squeeze_(self, dim: Dims = None) -> Self:
        """`squeeze` in place, for a tensor that does not require grad."""
        return self._reshape_(self.squeeze(dim))

    def unsqueeze_(self, dim: int) -> Self:
        """`unsqueeze` in place, for a tensor that does not require grad."""
        return self._reshape_(self.unsqueeze(dim))

    def _reshape_(self, result: Tensor) -> Self:
        if self.requires_grad:
            raise RuntimeError("a tensor that requires grad cannot change its shape in place: use x = x.unsqueeze(...)")
        self.data = result
        return self

    def scatter_(self, dim: int, index: Tensor, src: Tensor | float | None = None, *, value: Any = None) -> Self:
        """For dim = 1: self[i, index[i, j]] = src[i, j], or the one number `value`."""
        source: Any = value if src is None else src
        grid = grid_around("scatter_", self.shape, axis_of(dim, self.ndim), require_tensor(index))
        self[tuple(grid)] = src[tuple(map(slice, index.shape))] if isinstance(src, Tensor) and src.shape else source
        return self

    # Copies and types

    def clone(self) -> Tensor:
        """A copy with its own memory. Gradients flow through it to the original."""
        return ops.cast(self, as_dtype(self.dtype))

    def contiguous(self) -> Tensor:
        """This tensor if its memory is in row-major order, and otherwise a copy that is."""
        self._catch_up()
        if views.memory_of(self).flags.c_contiguous:
            return self
        return ops.reshape(self.reshape(-1).clone(), self.shape)

    def is_contiguous(self) -> bool:
        """Whether the memory is in row-major order."""
        escape("asks for a tensor's layout")
        self._catch_up()
        return views.memory_of(self).flags.c_contiguous

    def new_full(
        self, size: Sizes, fill_value: float, *, dtype: Any = None, device: Device = None, requires_grad: bool = False
    ) -> Tensor:
        """A new tensor of shape `size` that holds `fill_value`, by default in this tensor's dtype."""
        array = np.full(shape_of([size]), fill_value, as_dtype(self.dtype if dtype is None else dtype))
        return leaf(array, device, requires_grad)

    def new_zeros(self, *size: Sizes, dtype: Any = None, device: Device = None, requires_grad: bool = False) -> Tensor:
        """A new tensor of zeros, by default in this tensor's dtype."""
        return self.new_full(shape_of(size), 0, dtype=dtype, device=device, requires_grad=requires_grad)

    def new_ones(self, *size: Sizes, dtype: Any = None, device: Device = None, requires_grad: bool = False) -> Tensor:
        """A new tensor of ones, by default in this tensor's dtype."""
        return self.new_full(shape_of(size), 1, dtype=dtype, device=device, requires_grad=requires_grad)

    def new_empty(self, *size: Sizes, dtype: Any = None, device: Device = None, requires_grad: bool = False) -> Tensor:
        """A new tensor to fill later, by default in this tensor's dtype. It holds zeros."""
        return self.new_zeros(*size, dtype=dtype, device=device, requires_grad=requires_grad)

    def new_tensor(self, data: Any, *, dtype: Any = None, device: Device = None, requires_grad: bool = False) -> Tensor:
        """A copy of `data` with no history, by default in this tensor's dtype."""
        return leaf(to_array(data, self.dtype if dtype is None else dtype), device, requires_grad)

    def new(self, *data: Any) -> Tensor:
        """A new tensor of this dtype, from data or, given integers, zeros of that shape."""
        return from_data_or_shape(data, self.dtype)

    def to(self, *targets: Any, dtype: Any = None, device: Device = None, non_blocking: bool = False) -> Tensor:
        """Convert to a dtype, or to that of another tensor. A device must be the CPU."""
        dtype = dtypes.dtype_among([*targets, dtype, device])
        if dtype is None or as_dtype(dtype) == self.dtype:
            return self
        return (ops.cast if dtype.kind == "f" else ops.truncate)(self, as_dtype(dtype))

    def cpu(self) -> Self:
        """This tensor, which is on the CPU already."""
        return self

    pin_memory = _synonym(cpu, "pin_memory", "This tensor: pinning only speeds up a copy to a GPU.")

    def type_as(self, other: Tensor) -> Tensor:
        """Convert to the dtype of `other`."""
        return self.to(other.dtype)

    def double(self) -> Tensor:
        """Convert to float64."""
        return self.to(dtypes.float64)

    def half(self) -> Tensor:
        """Convert to float16."""
        return self.to(dtypes.float16)

    def long(self) -> Tensor:
        """Convert to int64, rounding toward zero."""
        return self.to(dtypes.int64)

    # These come last because, from here on, their names hide Python's own in this class.

    def type(self, dtype: Any = None) -> Any:
        """Convert to a dtype, or to that of `mg.LongTensor` and the like. With none, the type's name in PyTorch."""
        return dtypes.TYPE_NAMES[self.dtype] if dtype is None else self.to(dtype)

    def float(self) -> Tensor:
        """Convert to float32."""
        return self.to(dtypes.float32)

    def int(self) -> Tensor:
        """Convert to int32, rounding toward zero."""
        return self.to(dtypes.int32)

    def byte(self) -> Tensor:
        """Convert to uint8."""
        return self.to(dtypes.uint8)

    def bool(self) -> Tensor:
        """Convert to booleans: true where nonzero."""
        return self.to(dtypes.bool_)

    if not TYPE_CHECKING:

        def __getattr__(self, name):
            """Explain a missing attribute, and suggest a close name."""
            raise missing_name("Tensor", name, dir(Tensor))


for _name in ("mul", "truediv", "floordiv", "mod", "pow", "and", "or"):
    setattr(Tensor, f"__i{_name}__", _in_place(getattr(Tensor, f"__{_name}__"), f"__i{_name}__"))

# These also take NumPy's `axis` and `keepdims`.
_REDUCTIONS = ["all", "amax", "amin", "any", "argmax", "argmin", "max", "mean", "min", "std", "sum", "var"]
for _name in [*_REDUCTIONS, "cumsum", "softmax", "squeeze", "unsqueeze"]:
    setattr(Tensor, _name, also_by_axis(getattr(Tensor, _name)))

TensorBase._result_class = Tensor
_OPERAND_TYPES = (Tensor, int, float, np.ndarray, np.generic)


def leaf(array: Array, device: Device = None, requires_grad: bool = False) -> Tensor:
    """A new tensor around an array that nobody else holds."""
    if device is not None:
        dtypes.device(device)
    tensor = wrap(array)
    return tensor.requires_grad_() if requires_grad else tensor


def from_data_or_shape(data: Sequence[Any], dtype: DType) -> Tensor:
    """The arguments of `Tensor(...)` and `LongTensor(...)`: integers are a shape, and anything else is data."""
    if len(data) == 1 and not isinstance(data[0], int | np.integer):
        return shared_or_copied(data[0], dtype)
    return wrap(np.zeros(data or 0, as_dtype(dtype)))


def shared_or_copied(data: Any, dtype: Any = None) -> Tensor:
    """A tensor with no history. It shares the memory of an array or a tensor that needs no conversion."""
    if isinstance(data, Tensor) and not data._requires_grad:
        escape("reads a tensor's value")
        return data.detach().to(dtype)
    if not isinstance(data, np.ndarray) or not dtypes.is_usable_as(data.dtype, dtype):
        return wrap(to_array(data, dtype))
    tensor = wrap(data)
    views.borrow(tensor, data)
    return tensor


def to_tensor(data: Any, dtype: Any = None) -> Tensor:
    """A tensor as it is, with its history; other data copied."""
    return data.to(dtype) if isinstance(data, Tensor) else wrap(to_array(data, dtype))


def require_tensor(value: Any) -> Tensor:
    if not isinstance(value, Tensor):
        refuse_pytorch(value)
        where = current_scope().describe()
        raise TypeError(f"expected a Tensor{where}, not {type(value).__name__}: make one with mg.tensor(...)")
    return value


def require_same_dtype(op: str, a: Tensor, b: Tensor) -> None:
    if a._array.dtype is not b._array.dtype and as_dtype(a.dtype) != as_dtype(b.dtype):
        fix = "Convert one side with .float() or .double(): NumPy's arrays are float64, and layers are float32."
        raise RuntimeError(f"{op}{current_scope().describe()}: dtypes {a.dtype} and {b.dtype} differ. {fix}")


def floating(x: Tensor) -> Tensor:
    if isinstance(x, Tensor) and x._array.dtype.kind == "f":
        return x
    return require_tensor(x).to(get_default_dtype())


def widened(x: Tensor) -> Tensor:
    """A float16 sum may overflow on the way to a result that does not."""
    return x.float() if x.dtype == dtypes.float16 else x


def promoted(*operands: Any, floating: bool = False) -> list[Any]:
    """Bring operands to one dtype. Numbers stay numbers, which NumPy lets the arrays outrank."""
    items = []
    for operand in operands:
        if not isinstance(operand, _OPERAND_TYPES):
            refuse_pytorch(operand)
            raise TypeError(f"a tensor combines with tensors, numbers and arrays, not with {type(operand).__name__}")
        operand = operand.item() if isinstance(operand, np.generic) else operand
        items.append(to_tensor(operand) if isinstance(operand, np.ndarray) else operand)
    dtype = common_dtype(items)
    if floating and dtype.kind != "f":
        dtype = as_dtype(get_default_dtype())
    if not any(isinstance(item, Tensor) for item in items):
        return [to_tensor(item, dtype) for item in items]
    return [item.to(dtype) if isinstance(item, Tensor) and as_dtype(item.dtype) != dtype else item for item in items]


def paired(a: Any, b: Any) -> Sequence[Any]:
    """`promoted`, quick for the usual cases: tensors of one dtype, and a floating tensor with a number."""
    if isinstance(a, Tensor) and isinstance(b, Tensor) and a._array.dtype is b._array.dtype:
        return a, b
    tensor, number = (a, b) if isinstance(a, Tensor) else (b, a)
    if type(number) in (float, int) and isinstance(tensor, Tensor) and tensor._array.dtype.kind == "f":
        return a, b
    return promoted(a, b)


def _product_with_vector(a: Tensor, b: Tensor) -> Tensor:
    """Beside a batch of matrices, a vector is a matrix of one row or one column."""
    if not a.shape or not b.shape:
        raise shape_error("matmul", f"needs vectors or matrices, not {a.shape} and {b.shape}: use * for a number")
    if a.ndim <= 2 and b.ndim <= 2:
        return ops.matmul(a, b)
    product = ops.matmul(a[None], b) if a.ndim == 1 else ops.matmul(a, b[:, None])
    return ops.reshape(product, (*b.shape[:-2], b.shape[-1]) if a.ndim == 1 else a.shape[:-1])


@overload
def where(condition: Tensor) -> tuple[Tensor, ...]: ...
@overload
def where(condition: Tensor, input: Operand, other: Operand) -> Tensor: ...
def where(condition: Tensor, input: Operand | None = None, other: Operand | None = None) -> Any:
    """`input` where the condition holds, and `other` elsewhere. With neither, the positions where it holds."""
    mask = to_tensor(condition)
    if input is None and other is None:
        return mask.nonzero(as_tuple=True)
    if mask.dtype != dtypes.bool_:
        raise TypeError(f"a condition or mask must be boolean, not {mask.dtype}: use a comparison, or .bool()")
    return ops.where(mask, *promoted(input, other))


def _scaled(operand: Any, factor: float) -> Any:
    return operand if factor == 1 else operand * factor


def _divisor(dividend: Operand, divisor: Operand) -> Operand:
    """Integers have no inf or NaN to show a division by zero, and NumPy gives 0."""
    if common_dtype(promoted(dividend, divisor)).kind != "f" and 0 in to_tensor(divisor):
        raise ZeroDivisionError(f"integer division by zero{current_scope().describe()}")
    return divisor


def _root(x: Tensor, p: float) -> Tensor:
    """The p-th root, with gradient 0 at 0 in place of ∞."""
    if p == 1:
        return x
    is_zero = x == 0
    safe = where(is_zero, 1, x)
    return where(is_zero, 0, safe.sqrt() if p == 2 else safe ** (1 / p))
