"""`torch.save`, `torch.load` and the rest of `torch.serialization`, with PyTorch's defaults."""

import hashlib
from contextvars import ContextVar
from typing import Any

from minigrad import serialization
from minigrad.serialization.unpickling import NeedsTrust

_added_globals: list[Any] = []
_open_blocks: ContextVar[tuple["safe_globals", ...]] = ContextVar("safe_globals", default=())
_own_files: set[bytes] = set()  # the SHA-256 of each file that this process saved


def save(obj: Any, f: Any, *, pickle_protocol: int = 2, _use_new_zipfile_serialization: bool = True) -> None:
    """Write PyTorch's format, unless the name ends in .safetensors."""
    is_safetensors = serialization.name_of(f).lower().endswith(".safetensors")
    data = serialization.write(obj, f, for_pytorch=not is_safetensors)
    _own_files.add(hashlib.sha256(data).digest())


def load(f: Any, map_location: Any = None, *, weights_only: bool | None = None, mmap: bool | None = None) -> Any:
    """A script trusts a file by `weights_only=False`. With safe globals, it also trusts what it saved itself."""
    data = serialization.read(f, map_location)
    allowed = dict(map(_with_name, get_safe_globals()))
    is_own_file = bool(allowed) and hashlib.sha256(data).digest() in _own_files
    trusted = weights_only is False or is_own_file
    try:
        return serialization.decode(data, serialization.name_of(f), trusted, allowed)
    except NeedsTrust as error:
        message = str(error).replace("trusted=True", "weights_only=False")
        raise ValueError(message) from None


class safe_globals:
    """Inside this block, a file may use these classes and functions."""

    def __init__(self, safe_globals: list[Any]) -> None:
        self.safe_globals = safe_globals

    def __enter__(self) -> None:
        _open_blocks.set((*_open_blocks.get(), self))

    def __exit__(self, *error: object) -> None:
        _open_blocks.set(_open_blocks.get()[:-1])


def add_safe_globals(safe_globals: list[Any]) -> None:
    _added_globals.extend(safe_globals)


def clear_safe_globals() -> None:
    _added_globals.clear()


def get_safe_globals() -> list[Any]:
    found = list(_added_globals)
    for block in _open_blocks.get():
        found += block.safe_globals
    return found


def _with_name(safe_global: Any) -> tuple[str, Any]:
    """PyTorch takes a class or a function, or a pair of one and its name in the file."""
    if isinstance(safe_global, tuple):
        value, name = safe_global
        return name, value
    name = getattr(safe_global, "__qualname__", "")  # the stand-in for a name that minigrad lacks has none
    return f"{safe_global.__module__}.{name}", safe_global
