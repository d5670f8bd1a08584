"""Rebuild a value from the records that `pickling.py` or PyTorch wrote.

A pickle is a program for a stack machine, and can call only what `find_class` hands it.
"""

import functools
import io
import pickle
from collections import Counter, OrderedDict, defaultdict
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from minigrad.api import Tensor, dtypes, leaf
from minigrad.engine import Array, layouts
from minigrad.nn import Parameter
from minigrad.serialization.pickling import DTYPES, FACTORIES, NUMPY_SCALARS, STORAGE_TYPES, Records, comes_from


class Refused(ValueError):
    """The file is whole, and cannot be loaded as it was asked for."""


class NeedsTrust(Refused):
    """The file holds objects."""


def from_bfloat16(bits: Array) -> Array:
    """A bfloat16 is the upper half of a float32."""
    return (bits.astype(np.uint32) << 16).view(np.float32)


def _is_built_on_a_framework(value: Any) -> bool:
    return comes_from("torch", value) or comes_from("minigrad", value)


def _array(shape: tuple[int, ...], dtype: str, data: bytearray) -> Array:
    if np.dtype(dtype).kind not in "biuf":
        raise ValueError(f"it holds an array of {dtype}")
    return np.frombuffer(data, dtype).reshape(shape)


def _bytearray(data: bytes | str = b"", encoding: str = "latin1") -> bytearray:
    """Like `bytearray`, but it refuses a number, with which a file could ask for any amount of memory."""
    return bytearray(data.encode("latin1") if isinstance(data, str) else memoryview(data))


_PYTORCH: dict[str, Any] = {
    "torch.Size": tuple,
    "torch.device": lambda *where: dtypes.device(),
    "torch.torch_version.TorchVersion": str,
    "torch.BFloat16Storage": "bfloat16",
    "torch.storage.UntypedStorage": "u1",
    **{f"torch.{kind}Storage": dtype.str[1:] for dtype, kind in STORAGE_TYPES.items()},
    **{f"torch.{dtype}": dtype for dtype in DTYPES},
}
_HARMLESS: dict[str, Any] = {
    "_codecs.encode": lambda text, encoding: text.encode("latin1"),  # how protocol 2 writes bytes
    "builtins.bytes": lambda: b"",
    "builtins.bytearray": _bytearray,
    "builtins.long": int,  # its name in protocol 2
    "numpy.ndarray": _array,
    "numpy.bool": np.bool_,  # its name depends on NumPy's version
    "numpy.bool_": np.bool_,
    **{f"numpy.{kind.__name__}": kind for kind in NUMPY_SCALARS},
    **{f"builtins.{kind.__name__}": kind for kind in (set, frozenset, complex, *FACTORIES)},
    **{f"collections.{kind.__name__}": kind for kind in (OrderedDict, Counter, defaultdict)},
}
# These instructions allocate any size that the file states, avoid find_class, or make calls that data never needs.
_UNSAFE = pickle.BYTEARRAY8 + pickle.EXT1 + pickle.EXT2 + pickle.EXT4 + pickle.NEWOBJ_EX + pickle.OBJ + pickle.INST
_CALLS = pickle.REDUCE + pickle.NEWOBJ
_MAKES_TUPLE = pickle.TUPLE + pickle.TUPLE1 + pickle.TUPLE2 + pickle.TUPLE3 + _CALLS
_CONTAINERS = (list, tuple, dict, set, frozenset, bytes, bytearray)
_DEEPEST_TUPLE = 1000


class _Extent(NamedTuple):
    """The size and depth of a nested tuple. Hashing it visits every part by recursion, so both need a limit."""

    value: tuple[Any, ...]  # kept alive, so that no other object gets its id
    size: int
    depth: int


class Reader(pickle._Unpickler):
    """It extends the unpickler that is written in Python, whose instructions can be checked one by one."""

    stack: list[Any]  # the pickle machine's, set by the base class

    def __init__(self, records: Records, trusted: bool, allowed: Mapping[str, Any], for_pytorch: bool) -> None:
        pickles = b"".join([records["data.pkl"], records.get("minigrad.pkl", b"")])
        super().__init__(io.BytesIO(pickles))
        self.records = records
        self.trusted = trusted
        self.allowed = allowed
        self.for_pytorch = for_pytorch
        self.is_big_endian = records.get("byteorder") == b"big"
        self.storages: dict[tuple[Any, ...], Array] = {}
        self.places: dict[int, tuple[Tensor, layouts.Place]] = {}  # by the tensor's id
        self.extents: dict[int, _Extent] = {}
        file_size = sum(map(len, records.values()))
        self.room = 10**6 + 16 * file_size  # how many values the file may expand to
        if not trusted:
            # The unpickler looks up each instruction in this table.
            vars(self)["dispatch"] = {code: functools.partial(Reader._run, code=code) for code in range(256)}

    def value(self) -> Any:
        value = self.load()
        extras = self.load() if "minigrad.pkl" in self.records else []
        for tensor, name, grad in extras:
            tensor.grad = grad
            if name is not None:
                tensor.named(name)
        self._share_storages()
        return value

    def _share_storages(self) -> None:
        """Tensors that were views of one storage share their memory again."""
        members = defaultdict(list)
        for tensor, place in self.places.values():
            members[id(place.storage)].append((tensor, place.layout))
        for storage in self.storages.values():
            if id(storage) in members:
                layouts.share(storage, members[id(storage)])

    def find_class(self, module: str, name: str) -> Any:
        """What stands for a name in the pickle. PyTorch's objects are always refused: ours differ inside."""
        path = f"{module}.{name}".replace("__builtin__.", "builtins.")
        rebuilders = {
            "torch._utils._rebuild_tensor_v2": self._tensor,
            "torch._utils._rebuild_tensor_v3": self._tensor_of_bytes,
            "torch._utils._rebuild_parameter": self._parameter,
        }
        needs_pytorch = f"its {path} needs PyTorch. There, save a .state_dict(), or dense tensors after .float()"
        if path in rebuilders:
            return rebuilders[path]
        if path in _PYTORCH:
            return _PYTORCH[path]
        if module.partition(".")[0] == "torch":
            raise Refused(needs_pytorch)

        if path in self.allowed:
            found = self.allowed[path]
        elif self.trusted:
            found = super().find_class(module, name)
        elif path in _HARMLESS:
            return _HARMLESS[path]
        else:
            raise NeedsTrust(f"it holds a {path}, which can run code. If you trust the file, pass trusted=True")

        # A user's subclass of nn.Module that PyTorch saved has PyTorch's attributes, whatever `torch` means now.
        if self.for_pytorch and _is_built_on_a_framework(found):
            raise Refused(needs_pytorch)
        return found

    def persistent_load(self, pid: Any) -> Array:
        """A storage. Every device means the CPU."""
        _, code, key, _device, size = pid
        if (key, code) not in self.storages:
            order = ">" if self.is_big_endian else "<"
            record = self.records[f"data/{key}"]
            if code == "bfloat16":
                storage = from_bfloat16(np.frombuffer(record, f"{order}u2"))
            else:
                storage = np.frombuffer(record, order + code).astype(code)
            self.storages[key, code] = storage.reshape(size)
        return self.storages[key, code]

    def _tensor(self, storage: Array, offset: int, shape: Any, strides: Any, requires_grad: bool, hooks: Any) -> Tensor:
        if not isinstance(storage, np.ndarray) or storage.ndim != 1:
            raise ValueError("a tensor has no storage")
        layout = layouts.Layout(offset, tuple(shape), tuple(strides))
        tensor = leaf(layouts.window(storage, layout), requires_grad=requires_grad)
        self.places[id(tensor)] = tensor, layouts.Place(storage, layout)
        return tensor

    def _tensor_of_bytes(self, untyped: Array, *arguments: Any) -> Tensor:
        """PyTorch's newer types, such as uint16, have no type of storage. Their dtype is the last argument."""
        *others, dtype = arguments
        key = id(untyped), dtype
        if key not in self.storages:
            storage = untyped.view(dtype)
            self.storages[key] = storage.byteswap() if self.is_big_endian else storage
        return self._tensor(self.storages[key], *others)

    def _parameter(self, data: Tensor, requires_grad: bool, hooks: Any) -> Parameter:
        parameter = Parameter(data, requires_grad)
        _, place = self.places.pop(id(data))
        self.places[id(parameter)] = parameter, place
        return parameter

    def _run(self: Any, code: int) -> None:
        """One instruction of a pickle that is not trusted."""
        if not self._is_harmless(code):
            raise ValueError("its pickle does more than build containers")
        pickle._Unpickler.dispatch[code](self)
        if code in _CALLS and isinstance(self.stack[-1], _CONTAINERS):
            self.room -= len(self.stack[-1])  # a call may copy the same container again and again
        if code in _MAKES_TUPLE:
            self._measure(self.stack[-1])

    def _is_harmless(self, code: int) -> bool:
        if code in pickle.BUILD:  # it sets attributes. A state_dict has one: its _metadata
            return type(self.stack[-2]) in (OrderedDict, *self.allowed.values())
        if code in pickle.NEWOBJ:
            return self.stack[-2] in self.allowed.values()
        if code in pickle.REDUCE:
            function, arguments = self.stack[-2:]
            return self._is_harmless_call(function, arguments)
        return code not in _UNSAFE

    def _is_harmless_call(self, function: Any, arguments: Any) -> bool:
        if type(arguments) is not tuple:
            return False
        if function == self._parameter or function in self.allowed.values():
            return True
        # A tensor with a stride of 0 can be huge in a tiny file, and `list(tensor)` would fill the memory.
        return not any(isinstance(argument, Tensor) for argument in arguments)

    def _measure(self, value: Any) -> None:
        """Refuse a file that has expanded too far."""
        size = 0
        depth = 0
        if type(value) is tuple:
            size = len(value)
            depth = 1
            for item in value:
                inner = self.extents.get(id(item))
                if inner is not None:
                    size += inner.size
                    depth = max(depth, inner.depth + 1)
            self.extents[id(value)] = _Extent(value, size, depth)
        if size > self.room or depth > _DEEPEST_TUPLE:
            raise ValueError("its pickle nests or repeats without end")
