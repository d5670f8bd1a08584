"""Element types, with PyTorch's defaults and its rules of promotion where NumPy's differ."""

from collections.abc import Sequence
from typing import Any, TypeAlias

import numpy as np

from minigrad.compat.missing import is_from_pytorch, refuse_pytorch
from minigrad.engine import Array, current_scope, escape

DType: TypeAlias = np.dtype[Any]

float16 = np.dtype(np.float16)
float32 = np.dtype(np.float32)
float64 = np.dtype(np.float64)
uint8 = np.dtype(np.uint8)
int32 = np.dtype(np.int32)
int64 = np.dtype(np.int64)
bool_ = np.dtype(np.bool_)

CODES = {"Half": "f2", "Float": "f4", "Double": "f8", "Byte": "u1", "Int": "i4", "Long": "i8", "Bool": "?"}
TYPE_NAMES = {np.dtype(code): f"torch.{kind}Tensor" for kind, code in CODES.items()}
_RANK = {"b": 0, "u": 1, "i": 1, "f": 2}  # of NumPy's kinds: bool, unsigned, signed, float
# For Python's numbers: from NumPy's default dtype to PyTorch's.
_PYTORCH_DEFAULT: dict[DType, DType] = {float64: float32, int32: int64}


def get_default_dtype() -> DType:
    """The type of new floating tensors and layers: float32, unless `set_default_dtype` changed it."""
    return _PYTORCH_DEFAULT[float64]


def set_default_dtype(d: Any) -> None:
    """Choose the type that Python's floats, `zeros` and the like, and new layers get."""
    if np.dtype(d).kind != "f":
        raise TypeError(f"the default dtype must be a floating one, such as mg.float64, not {d}")
    escape("sets the default dtype")
    _PYTORCH_DEFAULT[float64] = np.dtype(d)


def as_dtype(dtype: Any) -> DType:
    """The type to compute in when `dtype` is asked for: under `gradcheck`, every floating type means float64."""
    result: DType = np.dtype(dtype)
    if result.kind not in _RANK:
        raise TypeError(f"a tensor holds floats, integers or booleans, not {result}")
    if result.kind == "f" and current_scope().float64:
        return float64
    return result


class finfo:
    """The limits of a floating type, as Python numbers: `eps`, `max`, `min`, `tiny`, `resolution` and `bits`."""

    def __init__(self, type: Any = None) -> None:
        limits = np.finfo(get_default_dtype() if type is None else type)
        self.dtype = limits.dtype.name
        self.bits = limits.bits
        self.eps = float(limits.eps)
        self.max = float(limits.max)
        self.min = float(limits.min)
        self.tiny = float(limits.tiny)
        self.smallest_normal = self.tiny
        self.resolution = 10.0 ** -int(limits.precision)

    def __repr__(self) -> str:
        return f"finfo(eps={self.eps:g}, min={self.min:g}, max={self.max:g}, tiny={self.tiny:g}, dtype={self.dtype})"


def is_usable_as(given: DType, wanted: Any) -> bool:
    """Whether an array of the given dtype needs no conversion to become a tensor. `wanted` may be None, for any."""
    is_supported = given.kind in _RANK and given.isnative and given.itemsize <= 8
    if wanted is None:
        wanted = given
    return is_supported and given == as_dtype(wanted)


def to_array(data: Any, dtype: Any = None) -> Array:
    """Copy a user's data. Python floats become float32; NumPy's values and tensors keep their type."""
    if is_from_pytorch(data) and data.requires_grad:  # a copy would lose its gradient
        refuse_pytorch(data)
    try:
        array = np.array(data)
    except ValueError as error:
        raise ValueError("a tensor's rows must have one length: pad them, with nn.utils.rnn.pad_sequence") from error
    if array.dtype.kind not in _RANK:
        raise TypeError(f"a tensor holds numbers, and cannot be made from this {type(data).__name__} of {array.dtype}")
    if dtype is None:
        dtype = array.dtype.newbyteorder("=")
        is_from_python_numbers = dtype in _PYTORCH_DEFAULT and not _holds(data, dtype)
        if is_from_python_numbers:
            dtype = _PYTORCH_DEFAULT[dtype]
    with np.errstate(all="ignore"):
        return array.astype(as_dtype(dtype), copy=False)


def _holds(data: Any, dtype: DType) -> bool:
    """Whether the data contains an array or a tensor of this dtype."""
    if isinstance(data, Sequence):
        return any(_holds(item, dtype) for item in data)
    return hasattr(data, "dtype") and np.asarray(data).dtype == dtype


def common_dtype(operands: Sequence[Any]) -> DType:
    """Type promotion: float beats integer beats bool. Within a kind, arrays beat 0-d arrays, which beat numbers."""
    best = (-1, -1)
    winners = []
    for operand in operands:
        if isinstance(operand, int | float):
            dtype = _dtype_of_number(operand)
            weight = 0
        else:
            dtype = operand.dtype
            weight = 2 if operand.shape else 1
        priority = (_RANK[dtype.kind], weight)
        if priority > best:
            best = priority
            winners = [dtype]
        elif priority == best:
            winners.append(dtype)
    return as_dtype(np.result_type(*winners))


def _dtype_of_number(number: float) -> DType:
    if isinstance(number, bool):
        return bool_
    if isinstance(number, int):
        return int64
    return get_default_dtype()


def can_hold(target: DType, source: DType) -> bool:
    """Whether the result of in-place arithmetic fits the tensor it goes into."""
    return _RANK[source.kind] <= _RANK[target.kind]


class device:
    """Where tensors live. There is only `device("cpu")`."""

    type = "cpu"

    def __init__(self, type: "Device" = "cpu", index: int | None = None) -> None:
        if str(type) not in ("cpu", "cpu:0"):
            raise RuntimeError(f'minigrad runs on the CPU only: use device "cpu", not {type!r}')

    def __eq__(self, other: object) -> bool:
        return True if isinstance(other, device) else NotImplemented

    def __hash__(self) -> int:
        return hash(self.type)

    def __str__(self) -> str:
        return self.type

    def __repr__(self) -> str:
        return "device(type='cpu')"


Device: TypeAlias = str | device | None


def dtype_among(targets: Sequence[Any]) -> DType | None:
    """The dtype that the arguments of `.to(...)` ask for. Each is a dtype, a tensor, a device or None."""
    dtype = None
    for target in targets:
        if target is None:
            continue
        if isinstance(target, str | device):
            device(target)  # refuses any but the CPU
        elif isinstance(target, type | np.dtype):
            dtype = np.dtype(target)
        else:
            dtype = np.dtype(target.dtype)
    return dtype
