"""`save` and `load`. Loading runs no code unless the caller trusts the file.

pickling, unpickling   a value as records: a pickle, and its tensors' storages
zip_format             the records in PyTorch's file
safetensors_format     the records, or a flat dict of tensors, in minigrad's file
flat                   what a flat dict holds besides its numbers
"""

import os
import warnings
from collections.abc import Mapping
from pathlib import Path
from typing import IO, Any, TypeAlias

import numpy as np

from minigrad.support.files import numbered, require_writable, write_all, write_file
from minigrad.api import Tensor, dtypes, generator, leaf, require_tensor
from minigrad.engine import escape
from minigrad.serialization import flat, safetensors_format
from minigrad.serialization.pickling import Content, pickled
from minigrad.serialization.unpickling import NeedsTrust, Reader, Refused

File: TypeAlias = str | os.PathLike[str] | IO[bytes]

_FIELD_SIZE = 16  # bytes, for each of the four numbers in the random generator's state


def save(obj: Any, f: File, *, pickle_protocol: int = 2, _use_new_zipfile_serialization: bool = True) -> None:
    """Write a `state_dict`, or a checkpoint: tensors, arrays, numbers, strings and None in dicts, lists and tuples.

    A name that ends in .pt or .pth gets PyTorch's format, and any other name gets safetensors. Other objects, such as
    a whole module, come back only from `load(f, trusted=True)`. An existing file is replaced only once the new one is
    complete. PyTorch's two options are accepted, and change nothing.

    >>> import io
    >>> file = io.BytesIO()
    >>> mg.save({"model": nn.Linear(2, 1).state_dict(), "step": 7}, file)
    >>> mg.load(io.BytesIO(file.getvalue()))["step"]
    7
    """
    for_pytorch = name_of(f).lower().endswith((".pt", ".pth"))
    write(obj, f, for_pytorch)


def load(
    f: File,
    map_location: Any = None,
    *,
    weights_only: bool | None = True,
    mmap: bool | None = None,
    trusted: bool = False,
) -> Any:
    """Read what `save` wrote, any safetensors file, or PyTorch's weights and checkpoints. bfloat16 becomes float32.

    No code is run, whatever `weights_only` says. Whole modules and other objects need `trusted=True`, which lets the
    file run any code. Tensors come to the CPU: `map_location` may name it, or be a function or a dict, which is unused.
    The whole file is read, whatever `mmap` says.
    """
    data = read(f, map_location)
    return decode(data, name_of(f), trusted, allowed={})


def name_of(f: File) -> str:
    if isinstance(f, str | os.PathLike):
        return os.fspath(f)
    return str(getattr(f, "name", "the file"))


def write(obj: Any, f: File, for_pytorch: bool) -> bytes:
    """Save the object, and return the bytes of the file."""
    from minigrad.serialization import zip_format  # zipfile is slow to import

    escape("saves a file")
    replaces_pytorchs = isinstance(f, str | os.PathLike) and zip_format.is_pytorchs(Path(f))
    data, is_portable = _encode(obj, for_pytorch, replaces_pytorchs)
    if not isinstance(f, str | os.PathLike):
        write_all(f, data)
    elif replaces_pytorchs and not is_portable:
        _write_and_keep_old(Path(f), data)
    else:
        write_file(f, data)
    return data


def read(f: File, map_location: Any) -> bytes:
    escape("loads a file")
    if isinstance(map_location, str):
        dtypes.device(map_location or "cpu")  # raises an error for any other device
    if isinstance(f, str | os.PathLike):
        return Path(f).read_bytes()
    return f.read()


def decode(data: bytes, name: str, trusted: bool, allowed: Mapping[str, Any]) -> Any:
    """`allowed` has the classes and functions, by name, that a file in PyTorch's format may use without trust."""
    from minigrad.serialization import zip_format

    try:
        if data.startswith(zip_format.SIGNATURE):
            records = zip_format.read(data)
            return Reader(records, trusted, allowed, for_pytorch=True).value()
        return safetensors_format.read(data, trusted)
    except NeedsTrust as error:
        raise NeedsTrust(f"cannot load {name}: {error}") from None
    except Refused as error:
        raise ValueError(f"cannot load {name}: {error}") from None
    except (ImportError, MemoryError):
        raise
    except Exception as error:  # a bad pickle can raise anything
        if trusted and isinstance(error, AttributeError):  # a class that the program has not defined
            raise
        raise ValueError(f"cannot load {name}: it is truncated, damaged or not a checkpoint ({error})") from error


def _encode(obj: Any, for_pytorch: bool, replaces_pytorchs: bool) -> tuple[bytes, bool]:
    """The file's bytes, and whether PyTorch loads them with `weights_only=True`."""
    from minigrad.serialization import zip_format

    if not for_pytorch and flat.is_flat(obj):
        return safetensors_format.write_flat(obj), False
    records, content = pickled(obj)
    if not for_pytorch or content is Content.MINIGRAD_OBJECTS:
        return safetensors_format.write_records(records), False
    is_portable = content is Content.PORTABLE
    stays_pytorchs = replaces_pytorchs and is_portable
    return zip_format.write(records, is_ours=not stays_pytorchs), is_portable


def _write_and_keep_old(path: Path, data: bytes) -> None:
    """The new file replaces one that PyTorch could read, and PyTorch cannot read it. So keep a copy of the old one."""
    require_writable(path)
    names = numbered(path.with_stem(f"{path.stem}.pytorch"))
    kept = next(name for name in names if not os.path.lexists(name))
    write_file(kept, path.read_bytes(), like=path)
    try:
        write_file(path, data)
    except OSError:  # the old file is still in its place
        kept.unlink()
        raise
    cause = f"PyTorch's torch.load cannot read the new {path} by default, so the old one is kept as {kept}"
    warnings.warn(f"{cause}. For PyTorch, save tensors and plain containers to a .pt file", stacklevel=4)


def get_rng_state() -> Tensor:
    """The random generator's state. Save it in a checkpoint, and training resumes bit for bit."""
    state = generator().bit_generator.state
    counter = state["state"]
    numbers = [counter["state"], counter["inc"], state["has_uint32"], state["uinteger"]]
    data = b"".join(number.to_bytes(_FIELD_SIZE, "little") for number in numbers)
    return leaf(np.frombuffer(data, np.uint8))


def set_rng_state(new_state: Tensor) -> None:
    """Go back to a state from `get_rng_state`."""
    data = require_tensor(new_state)._read().tobytes()
    if len(data) != 4 * _FIELD_SIZE:
        raise ValueError("this is not a random state from mg.get_rng_state(); PyTorch's generator is a different one")
    numbers = []
    for start in range(0, len(data), _FIELD_SIZE):
        field = data[start : start + _FIELD_SIZE]
        numbers.append(int.from_bytes(field, "little"))
    state, inc, has_uint32, uinteger = numbers
    generator().bit_generator.state = {
        "bit_generator": "PCG64",
        "state": {"state": state, "inc": inc},
        "has_uint32": has_uint32,
        "uinteger": uinteger,
    }
