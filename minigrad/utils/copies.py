"""Deep copies of one object that share its tensors and arrays by copy-on-write, as forked processes do."""

import io
import mmap
import pickle
from collections.abc import Callable, Iterator
from types import FunctionType, GeneratorType
from typing import Any

import numpy as np

from minigrad.api import Tensor
from minigrad.engine.recording import wrap

_PROTOCOL = 5  # this protocol passes the memory of arrays out of band, in separate buffers
_ALIGNMENT = 64
_ATOMS = frozenset({int, float, bool, str, bytes, type(None)})


def copies_of(original: object, count: int) -> list[Any]:
    """Independent copies. They share functions, classes, and what cannot be copied, such as a lock or an open file."""
    stream = io.BytesIO()
    buffers: list[pickle.PickleBuffer] = []
    pickler = _Pickler(stream, _PROTOCOL, buffer_callback=buffers.append)
    pickler.shared = []
    pickler.flat_lists = {}
    pickler.dump(original)
    copies = []
    for private_buffers in _mapped_privately(buffers, count):
        stream.seek(0)
        unpickler = _Unpickler(stream, buffers=private_buffers)
        unpickler.shared = pickler.shared
        unpickler.flat_lists = {key: items.copy() for key, items in pickler.flat_lists.items()}
        copies.append(unpickler.load())
    return copies


def _shared(index: int) -> Any:
    """In a pickle, this name stands for a look-up in the list of shared objects."""


class _Pickler(pickle.Pickler):
    shared: list[object]
    flat_lists: dict[int, list[object]]  # by id

    def persistent_id(self, obj: Any) -> int | None:
        """Keep a list of immutable items out of the pickle. Each copy gets a new list of the same items."""
        if type(obj) is not list:
            return None
        if id(obj) in self.flat_lists or all(map(_is_immutable, obj)):
            self.flat_lists[id(obj)] = obj
            return id(obj)
        return None

    def reducer_override(self, obj: Any) -> Any:
        if obj is _shared:
            return NotImplemented
        if isinstance(obj, GeneratorType):
            raise TypeError("a DataLoader's workers cannot copy a generator: make it in __iter__, or use num_workers=0")
        if type(obj) is Tensor and not obj.requires_grad:
            frozen = obj._freeze().view()
            frozen.flags.writeable = False
            return wrap, (frozen,)  # a tensor copies its array before the first write
        if isinstance(obj, type | FunctionType) or _needs_no_copy(obj):
            return self._share(obj)
        try:
            recipe = obj.__reduce_ex__(_PROTOCOL)
        except (TypeError, RuntimeError, NotImplementedError, pickle.PicklingError):
            return self._share(obj)
        is_global = isinstance(recipe, str)
        return self._share(obj) if is_global else recipe

    def _share(self, obj: object) -> tuple[Callable[[int], Any], tuple[int]]:
        self.shared.append(obj)
        return _shared, (len(self.shared) - 1,)


class _Unpickler(pickle.Unpickler):
    shared: list[object]
    flat_lists: dict[int, list[object]]

    def persistent_load(self, pid: int) -> list[object]:
        return self.flat_lists[pid]

    def find_class(self, module: str, name: str) -> Any:
        if (module, name) == (__name__, _shared.__name__):
            return self.shared.__getitem__
        return super().find_class(module, name)


def _is_immutable(obj: object) -> bool:
    if type(obj) is tuple:
        return all(map(_is_immutable, obj))
    return type(obj) in _ATOMS


def _needs_no_copy(obj: object) -> bool:
    """Whether this is a read-only array, or one whose writes go to a file that processes share too."""
    if isinstance(obj, np.memmap) and obj.mode in ("r+", "w+"):
        return True
    return isinstance(obj, np.ndarray) and not obj.flags.writeable


def _mapped_privately(buffers: list[pickle.PickleBuffer], count: int) -> Iterator[list[memoryview]]:
    """Write the buffers to one temporary file, and map it `count` times. A page is copied when it is written to."""
    import tempfile  # slow to import, and few programs come here

    with tempfile.TemporaryFile() as file:
        spans = []
        for buffer in buffers:
            start = file.tell()
            size = file.write(buffer.raw())
            spans.append(slice(start, start + size))
            file.write(bytes(-size % _ALIGNMENT))
        file.write(b"\0")  # an empty file cannot be mapped
        file.flush()
        for _ in range(count):
            memory = memoryview(mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_COPY))
            yield [memory[span] for span in spans]
