"""Check the operands of an op, turn them into tensors, and bring them to one dtype."""

# An op takes and gives arrays or tensors alike, so its result has no static type.
# mypy: disable-error-code="no-any-return"

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, TypeAlias, TypeVar, overload

import numpy as np

from minigrad.api import dtypes
from minigrad.api.dtypes import Device, DType, as_dtype, common_dtype, get_default_dtype, to_array
from minigrad.compat.missing import refuse_pytorch
from minigrad.engine import Array, current_scope, escape, note_copy, ops, views
from minigrad.engine.recording import TensorBase, wrap

# tensor.py imports this file and methods/, so they cannot import it. They use the base class under the name `Tensor`,
# which is enough for `isinstance`. Type checkers and editors see the real class.
if TYPE_CHECKING:
    from minigrad.api.tensor import Tensor as Tensor
else:
    Tensor = TensorBase

Flag: TypeAlias = bool | None
SameTensor = TypeVar("SameTensor", bound=Tensor)  # for a method that returns `self`
Operand: TypeAlias = "Tensor | float | Array | np.generic"
_NUMBER_TYPES = (float, int)
OPERAND_TYPES = (Tensor, int, float, np.ndarray, np.generic)


def paired(a: Any, b: Any) -> Sequence[Any]:
    """Two operands in one dtype. It is `promoted`, with a quick answer for the usual cases."""
    if isinstance(a, Tensor):
        if isinstance(b, Tensor) and a._array.dtype is b._array.dtype:
            return a, b
        if type(b) in _NUMBER_TYPES and a._array.dtype.kind == "f":
            return a, b
    elif type(a) in _NUMBER_TYPES and isinstance(b, Tensor) and b._array.dtype.kind == "f":
        return a, b
    return promoted(a, b)


def promoted(*operands: Any, floating: bool = False) -> list[Any]:
    """Bring operands to one dtype. Beside a tensor, a Python number stays a number: NumPy gives it the array's type."""
    items = [_tensor_or_number(operand) for operand in operands]
    dtype = common_dtype(items)
    if floating and dtype.kind != "f":
        dtype = as_dtype(get_default_dtype())

    has_tensor = False
    results = []
    for item in items:
        if isinstance(item, Tensor):
            has_tensor = True
            if as_dtype(item.dtype) != dtype:
                item = item.to(dtype)
        results.append(item)
    if has_tensor:
        return results
    return [to_tensor(number, dtype) for number in items]


def _tensor_or_number(operand: Any) -> Any:
    if isinstance(operand, Tensor):
        return operand
    if isinstance(operand, np.generic):
        return operand.item()
    if isinstance(operand, np.ndarray):
        return to_tensor(operand)
    if isinstance(operand, _NUMBER_TYPES):
        return operand
    refuse_pytorch(operand)
    raise TypeError(f"a tensor combines with tensors, numbers and arrays, not with {type(operand).__name__}")


def floating(x: Tensor) -> Tensor:
    """A floating tensor as it is. Integers and booleans are converted to the default dtype."""
    if isinstance(x, Tensor) and x._array.dtype.kind == "f":
        return x
    return require_tensor(x).to(get_default_dtype())


def widened(x: Tensor) -> Tensor:
    """float16 as float32, because a float16 sum may overflow even if the final result would fit."""
    if x.dtype == dtypes.float16:
        return x.float()
    return x


def require_tensor(value: Any) -> Tensor:
    if not isinstance(value, Tensor):
        refuse_pytorch(value)
        where = current_scope().describe()
        raise TypeError(f"expected a Tensor{where}, not {type(value).__name__}: make one with mg.tensor(...)")
    return value


def require_same_dtype(op: str, a: Tensor, b: Tensor) -> None:
    if a._array.dtype is b._array.dtype:
        return
    if as_dtype(a.dtype) != as_dtype(b.dtype):
        fix = "Convert one side with .float() or .double(): NumPy's arrays are float64, and layers are float32."
        raise RuntimeError(f"{op}{current_scope().describe()}: dtypes {a.dtype} and {b.dtype} differ. {fix}")


def to_tensor(data: Any, dtype: Any = None) -> Tensor:
    """A tensor keeps its history. Other data is copied into a new tensor."""
    if isinstance(data, Tensor):
        return data.to(dtype)
    return wrap(to_array(data, dtype))


def leaf(array: Array, device: Device = None, requires_grad: bool = False) -> Tensor:
    """A new tensor around an array that nobody else holds."""
    if device is not None:
        dtypes.device(device)  # refuses any but the CPU
    tensor = wrap(array)
    if requires_grad:
        tensor.requires_grad_()
    return tensor


def from_data_or_shape(data: Sequence[Any], dtype: DType) -> Tensor:
    """The arguments of `Tensor(...)` and `LongTensor(...)`: integers are a shape, and anything else is data."""
    is_data = len(data) == 1 and not isinstance(data[0], int | np.integer)
    if is_data:
        return shared_or_copied(data[0], dtype)
    shape = data or (0,)
    return wrap(np.zeros(shape, as_dtype(dtype)))


def shared_or_copied(data: Any, dtype: Any = None) -> Tensor:
    """A tensor with no history. It shares the memory of an array or a tensor that needs no conversion."""
    if isinstance(data, Tensor) and not data._requires_grad:
        escape("reads a tensor's value")
        return data.detach().to(dtype)
    if not isinstance(data, np.ndarray) or not dtypes.is_usable_as(data.dtype, dtype):
        copy = wrap(to_array(data, dtype))
        note_copy(copy, data)
        return copy
    tensor = wrap(data)
    views.borrow(tensor, data)
    return tensor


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
