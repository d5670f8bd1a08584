"""Pickle a value as PyTorch's `torch.save` does, without PyTorch. The tensors' numbers stand beside the pickle.

The result is a dict of records. `data.pkl` is the pickle, and `data/0`, `data/1`... are the storages that it names.
`minigrad.pkl` continues the pickle with what PyTorch's format has no place for: names and gradients.
"""

import codecs
import copyreg
import enum
import io
import pickle
from collections import Counter, OrderedDict, defaultdict
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np

from minigrad.api import Tensor, dtypes
from minigrad.compat.version import Version
from minigrad.engine import Array, layouts
from minigrad.nn import Parameter

Records: TypeAlias = dict[str, bytes | memoryview]

_CODES = dtypes.CODES | {"Char": "i1", "Short": "i2"}
STORAGE_TYPES = {np.dtype(code): kind for kind, code in _CODES.items()}
DTYPES = [*STORAGE_TYPES, np.dtype("u2"), np.dtype("u4"), np.dtype("u8")]
NUMPY_SCALARS = {np.dtype(code).type for code in "?bBhHiIlLqQefdU"}
FACTORIES = (list, dict, int, float)  # of a defaultdict

_DICTS = (OrderedDict, Counter, defaultdict)
_PORTABLE_CLASSES = (OrderedDict, Counter, set, bytearray, complex)
_PORTABLE_TYPES = {type(None), bool, int, float, str, bytes, tuple, list, dict, *_PORTABLE_CLASSES}
_LONGEST_INTEGER = 2039  # bits: PyTorch's restricted unpickler lacks the instruction for longer ones


class Content(enum.IntEnum):
    """What a value holds, from the easiest to read to the hardest."""

    PORTABLE = 0  # PyTorch reads it with weights_only=True
    DATA = 1  # minigrad reads it without running code
    OBJECTS = 2
    MINIGRAD_OBJECTS = 3  # such as modules, which mean nothing to PyTorch


def is_plain_tensor(value: Any) -> bool:
    return type(value) in (Tensor, Parameter) and value.dtype in DTYPES


def _is_plain_dtype(value: Any) -> bool:
    return isinstance(value, np.dtype) and value in DTYPES


def _is_plain_array(value: Any) -> bool:
    return type(value) is np.ndarray and value.dtype.kind in "biuf"


def pickled(value: Any) -> tuple[Records, Content]:
    try:
        survey = _Survey()
        survey.dump(value)
        return _Writer(survey).records_of(value), survey.content
    except RecursionError:
        problem = "the value is nested too deeply for Python's recursion limit"
        raise ValueError(f"cannot save: {problem}. Use flat lists or dicts, such as a .state_dict()") from None
    except (pickle.PicklingError, AttributeError, TypeError) as error:
        raise TypeError(f"cannot save: {error}. Define it at the top of a file, or save a .state_dict()") from None


class _Survey(pickle.Pickler):
    """A first pass over all that a pickle reaches. It finds the tensors, and what else is there."""

    def __init__(self) -> None:
        super().__init__(io.BytesIO(), protocol=4)
        self.tensors: list[Tensor] = []
        self.content = Content.PORTABLE

    def persistent_id(self, value: Any) -> str | None:
        """Called for every value. Any result but None keeps the pickler from looking inside."""
        if is_plain_tensor(value):
            self.tensors.append(value)
            return "tensor"
        if _is_plain_dtype(value) or type(value) in (dtypes.device, Version):
            return "portable"
        if _is_plain_array(value) or type(value) in NUMPY_SCALARS:
            self.content = max(self.content, Content.DATA)
            return "numpy"
        self.content = max(self.content, _content_of(value))
        return None

    def reducer_override(self, value: Any) -> Any:
        return _reduce_dict_subclass(value)


def _reduce_dict_subclass(value: Any) -> Any:
    """Pickle a subclass of OrderedDict, Counter or defaultdict as an ordinary object with items.

    Their own `__reduce__` calls the subclass's constructor with guessed arguments, and may drop attributes.
    """
    kind = type(value)
    is_subclass = isinstance(value, _DICTS) and kind not in _DICTS
    if not is_subclass and not _is_counter_with_attributes(value):
        return NotImplemented
    if _pickles_itself(kind):
        return NotImplemented
    state = value.__getstate__()
    if isinstance(value, defaultdict):
        attributes, slots = state if isinstance(state, tuple) else (state, {})
        state = attributes, slots | {"default_factory": value.default_factory}
    return copyreg.__newobj__, (kind,), state, None, iter(value.items())  # type: ignore[attr-defined]


def _pickles_itself(kind: Any) -> bool:
    inherited = [base.__reduce__ for base in _DICTS]
    has_own_reduce = kind.__reduce__ not in inherited
    has_own_reduce_ex = kind.__reduce_ex__ is not object.__reduce_ex__
    return has_own_reduce or has_own_reduce_ex or hasattr(kind, "__setstate__")


def _is_counter_with_attributes(value: Any) -> bool:
    return type(value) is Counter and bool(vars(value))


def _content_of(value: Any) -> Content:
    """Classify the value itself. The survey visits its items separately."""
    kind = type(value)
    if _is_counter_with_attributes(value):
        return Content.OBJECTS
    if kind is int and value.bit_length() > _LONGEST_INTEGER:
        return Content.DATA
    if kind in _PORTABLE_TYPES:
        return Content.PORTABLE
    if kind in (defaultdict, frozenset):
        return Content.DATA
    is_class = kind is type
    if is_class and value in _PORTABLE_CLASSES:
        return Content.PORTABLE
    if is_class and value in (defaultdict, *FACTORIES):
        return Content.DATA
    if comes_from("minigrad", value):
        return Content.MINIGRAD_OBJECTS
    return Content.OBJECTS


def comes_from(package: str, value: Any) -> bool:
    """Whether a function, a class or one of its bases is defined in the package."""
    origins = value.__mro__ if isinstance(value, type) else [value]
    for origin in origins:
        module = str(getattr(origin, "__module__", ""))
        if module.partition(".")[0] == package:
            return True
    return False


@dataclass
class _Global:
    """A name in a module that is not imported here."""

    module: str
    name: str

    def __call__(self) -> None:
        """The pickler accepts only a callable as the function that rebuilds a value."""


@dataclass
class _Storage:
    array: Array


class _Writer(pickle._Pickler):
    """It extends the pickler that is written in Python. The one in C would import torch to check each name."""

    def __init__(self, survey: _Survey) -> None:
        self.file = io.BytesIO()
        protocol = 2 if survey.content is Content.PORTABLE else 4  # weights_only=True reads protocol 2
        super().__init__(self.file, protocol)
        self.holds_objects = survey.content >= Content.OBJECTS
        self.shared = layouts.shared_places(survey.tensors)
        self.storages: list[Array] = []
        self.keys: dict[int, str] = {}  # by a storage's id
        self.extras: list[tuple[Tensor, str | None, Tensor | None]] = []

    def records_of(self, value: Any) -> Records:
        self.dump(value)
        end = self.file.tell()
        self.dump(self.extras.copy())
        pickles = self.file.getvalue()
        records: Records = {"minigrad.pkl": pickles[end:], "data.pkl": pickles[:end]}
        for key, storage in enumerate(self.storages):
            records[f"data/{key}"] = _little_endian_bytes(storage)
        return records

    def save(self: Any, value: Any, save_persistent_id: bool = True) -> None:
        if _is_plain_dtype(value):
            value = _Global("torch", value.name)
        if type(value) is Version:
            value = str(value)
        if type(value) is _Global:
            self.write(pickle.GLOBAL + f"{value.module}\n{value.name}\n".encode())
        else:
            pickle._Pickler.save(self, value, save_persistent_id)  # type: ignore[attr-defined]

    def persistent_id(self, value: Any) -> Any:
        if type(value) is not _Storage:
            return None
        array = value.array
        if id(array) not in self.keys:
            self.keys[id(array)] = str(len(self.storages))
            self.storages.append(array)
        key = self.keys[id(array)]
        if array.dtype in STORAGE_TYPES:
            return "storage", _Global("torch", f"{STORAGE_TYPES[array.dtype]}Storage"), key, "cpu", array.size
        return "storage", _Global("torch.storage", "UntypedStorage"), key, "cpu", array.nbytes

    def reducer_override(self, value: Any) -> Any:
        """The function that rebuilds a value, and its arguments."""
        if is_plain_tensor(value):
            return self._reduce_tensor(value)
        if type(value) is dtypes.device:
            return _Global("torch", "device"), ("cpu",)
        if type(value) is bytes and not value:  # PyTorch allows this spelling, and not `bytes()`
            return codecs.encode, ("", "latin1")
        # NumPy's own pickles set an object's state, which `load` could not allow without trust.
        if _is_plain_array(value):
            data = bytearray(value.tobytes())
            return np.ndarray, (value.shape, value.dtype.str, data)
        if type(value) in NUMPY_SCALARS:
            return _Global("numpy", type(value).__name__), (value.item(),)
        return _reduce_dict_subclass(value)

    def _reduce_tensor(self, tensor: Tensor) -> Any:
        # In a file of objects, such as a whole model, a leaf keeps its gradient, and a computed tensor is detached.
        grad = None
        requires_grad = tensor.requires_grad
        if self.holds_objects:
            if tensor.is_leaf:
                grad = tensor.grad
            else:
                requires_grad = False
        if tensor.name is not None or grad is not None:
            self.extras.append((tensor, tensor.name, grad))
        place = self.shared.get(id(tensor)) or layouts.place_alone(tensor)
        if type(tensor) is Parameter:
            data = _Call(*_rebuilding(place, requires_grad=False))
            return _Global("torch._utils", "_rebuild_parameter"), (data, requires_grad, OrderedDict())
        return _rebuilding(place, requires_grad)


@dataclass
class _Call:
    """A call that the pickle makes when it is loaded. The result takes the place of this object."""

    function: _Global
    arguments: tuple[Any, ...]

    def __reduce__(self) -> Any:
        return self.function, self.arguments


def _little_endian_bytes(storage: Array) -> memoryview:
    dtype = storage.dtype.newbyteorder("<")
    return np.ascontiguousarray(storage, dtype).view(np.uint8).data


def _rebuilding(place: layouts.Place, requires_grad: bool) -> tuple[_Global, tuple[Any, ...]]:
    """PyTorch's function that makes a tensor from its place in a storage, and the arguments for it."""
    hooks: OrderedDict[int, Any] = OrderedDict()
    arguments = (_Storage(place.storage), *place.layout, requires_grad, hooks)
    if place.storage.dtype in STORAGE_TYPES:
        return _Global("torch._utils", "_rebuild_tensor_v2"), arguments
    return _Global("torch._utils", "_rebuild_tensor_v3"), (*arguments, place.storage.dtype)
