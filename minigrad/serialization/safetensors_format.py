"""minigrad's own files, which are safetensors. docs/saving.md describes the three formats."""

import json
import pickle
import zlib
from typing import Any

import numpy as np

from minigrad.api import Tensor, leaf
from minigrad.engine import Array
from minigrad.serialization import flat
from minigrad.serialization.pickling import Records
from minigrad.serialization.unpickling import NeedsTrust, Reader, Refused, from_bfloat16

_VERSION = "minigrad.version"
_CHECKSUM = "minigrad.checksum"  # the CRC-32 of the whole file, with _BLANK in place of itself
_BLANK = "00000000"
_DESCRIPTION = "minigrad.tensors"
_STRUCTURE = "minigrad.structure"  # of a nested checkpoint in format 1
_PICKLE_CHECKSUM = "minigrad.crc32"  # in format 2
_DAMAGED = "the file is damaged: copy or save it again"
_DTYPES = {
    "BOOL": "?", "U8": "u1", "U16": "<u2", "U32": "<u4", "U64": "<u8", "I8": "i1", "I16": "<i2", "I32": "<i4",
    "I64": "<i8", "F16": "<f2", "F32": "<f4", "F64": "<f8",
}  # fmt: skip


def write_flat(tensors: dict[str, Tensor]) -> bytes:
    arrays = {key: tensor._read() for key, tensor in tensors.items()}
    return _serialized(arrays, {_VERSION: "1", _DESCRIPTION: json.dumps(flat.describe(tensors))})


def write_records(records: Records) -> bytes:
    arrays = {name: np.frombuffer(data, np.uint8) for name, data in records.items()}
    return _serialized(arrays, {_VERSION: "3"})


def read(data: bytes, trusted: bool) -> Any:
    try:
        entries = dict(_safetensors().deserialize(data))
    except _safetensors().SafetensorError as error:
        raise Refused(_diagnosis(data)) from error
    header = _header(data)
    metadata = header.pop("__metadata__", None) or {}
    version = _checked_version(data, metadata)
    if version == "3":
        records = {name: entry["data"] for name, entry in entries.items()}
        return Reader(records, trusted, allowed={}, for_pytorch=False).value()
    if version == "2" or _PICKLE_CHECKSUM in metadata:
        return _read_format_2(entries["pickle"]["data"], metadata.get(_PICKLE_CHECKSUM), trusted)
    arrays = {key: _array(key, **entries[key]) for key in header}  # in the order in which they were saved
    return _read_format_1(arrays, metadata)


def _checked_version(data: bytes, metadata: dict[str, str]) -> str:
    """The checksum comes first, so that a damaged version number is not taken for a later format."""
    version = metadata.get(_VERSION, "1")
    must_have_checksum = version == "3" or _DESCRIPTION in metadata
    if must_have_checksum or _CHECKSUM in metadata:
        _verify(data, metadata.get(_CHECKSUM))
    if version not in ("1", "2", "3"):
        raise Refused(f"it has format {version}, from a later minigrad. Upgrade to read it.")
    return version


def _safetensors() -> Any:
    try:
        import safetensors.numpy
    except ImportError as error:
        raise ImportError("this file needs the safetensors package: pip install safetensors") from error
    return safetensors


def _serialized(arrays: dict[str, Array], metadata: dict[str, str]) -> bytes:
    """safetensors sorts the keys and shuffles the metadata, so its header is written again in our order."""
    # safetensors copies an array's memory without looking at its strides, so it needs row-major arrays.
    row_major = {key: np.asarray(array, order="C") for key, array in arrays.items()}
    data = _safetensors().numpy.save(row_major)
    entries = _header(data)
    body = memoryview(data)[_header_end(data) :]

    header = {"__metadata__": {_CHECKSUM: _BLANK} | metadata}
    for key in arrays:
        header[key] = entries[key]
    text = json.dumps(header).encode()
    text += b" " * (-len(text) % 8)  # so that the numbers stay aligned
    head = len(text).to_bytes(8, "little") + text

    checksum = _checksum(head, body)
    return head.replace(_BLANK.encode(), checksum.encode(), 1) + body


def _checksum(head: bytes, body: memoryview) -> str:
    crc = zlib.crc32(head)
    crc = zlib.crc32(body, crc)
    return f"{crc:08x}"


def _verify(data: bytes, stated: str | None) -> None:
    if stated is None:
        raise Refused(_DAMAGED)
    end = _header_end(data)
    head = data[:end].replace(stated.encode(), _BLANK.encode(), 1)
    body = memoryview(data)[end:]
    if stated != _checksum(head, body):
        raise Refused(_DAMAGED)


def _header(data: bytes) -> Any:
    return json.loads(data[8 : _header_end(data)])


def _header_end(data: bytes) -> int:
    """A file starts with the length of its header, in 8 bytes. The header follows, in JSON, and then the numbers."""
    return 8 + int.from_bytes(data[:8], "little")


def _read_format_1(arrays: dict[str, Array], metadata: dict[str, str]) -> Any:
    """A safetensors file from another program is read in the same way."""
    if _DESCRIPTION in metadata:
        return flat.rebuild(arrays, json.loads(metadata[_DESCRIPTION]))
    if _STRUCTURE in metadata:
        return _decode(json.loads(metadata[_STRUCTURE]), arrays)
    return {key: leaf(array) for key, array in arrays.items()}


def _read_format_2(pickled: bytes, checksum: str | None, trusted: bool) -> Any:
    if checksum != str(zlib.crc32(pickled)):
        raise Refused(_DAMAGED)
    if not trusted:
        raise NeedsTrust("its Python objects can run code. If you trust the file, pass trusted=True")
    return pickle.loads(pickled)


def _decode(value: Any, arrays: dict[str, Array]) -> Any:
    """A nested checkpoint in format 1. Each container is a JSON object of one key: its type."""
    if not isinstance(value, dict):
        return value
    ((kind, content),) = value.items()
    if kind == "tensor":
        return leaf(arrays[content])
    if kind == "array":
        return arrays[content]
    if kind == "dict":
        return {_decode(key, arrays): _decode(item, arrays) for key, item in content}
    container = {"list": list, "tuple": tuple}[kind]
    return container(_decode(item, arrays) for item in content)


def _array(key: str, dtype: str, shape: list[int], data: bytes) -> Array:
    if dtype == "BF16":
        return from_bfloat16(np.frombuffer(data, "<u2")).reshape(shape)
    if dtype not in _DTYPES:
        raise Refused(f"minigrad has no type {dtype}, which {key} has. Convert it with .float() before saving.")
    return np.frombuffer(data, _DTYPES[dtype]).reshape(shape).copy()


def _diagnosis(data: bytes) -> str:
    if len(data) < 9 or data[8:9] == b"{":
        return "the file is empty, truncated or damaged: copy or save it again"
    if data.startswith(b"\x80"):
        return "it is a bare pickle, as PyTorch wrote before 1.6. Load it in a later PyTorch, and torch.save it again"
    return "it is not a safetensors file"
