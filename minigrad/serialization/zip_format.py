"""PyTorch's file: a zip archive of the records, all in one folder."""

import io
import struct
import zipfile
from pathlib import Path

from minigrad.serialization.pickling import Records

_BEFORE_1_6 = (0x1950A86A20F9469CFC6C).to_bytes(10, "little")  # the number that such a file starts by pickling
_OUR_COMMENT = b"minigrad"
_ALIGNMENT = 64  # so that PyTorch can map a storage into memory
_HEADER_SIZE = 30 + 4 + 20  # of a member, without its name: the fixed part, the padding's own header, and zip64's


def write(records: Records, is_ours: bool) -> bytes:
    """A file that takes the place of one of PyTorch's is not ours: PyTorch's users still count on it."""
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w") as archive:
        for name, data in (records | {"byteorder": b"little", "version": b"3\n"}).items():
            member = zipfile.ZipInfo(f"archive/{name}")
            padding = -(file.tell() + _HEADER_SIZE + len(member.filename)) % _ALIGNMENT
            member.extra = b"FB" + struct.pack("<H", padding) + bytes(padding)
            with archive.open(member, "w", force_zip64=True) as stream:
                stream.write(data)
        if is_ours:
            archive.comment = _OUR_COMMENT
    return file.getvalue()


def read(data: bytes) -> Records:
    archive = zipfile.ZipFile(io.BytesIO(data))
    members = archive.infolist()
    # Of the compressions, only deflate can be stopped at the stated size.
    can_be_stopped = all(member.compress_type <= zipfile.ZIP_DEFLATED for member in members)
    if not can_be_stopped or sum(member.file_size for member in members) > 10**6 + 16 * len(data):
        raise ValueError("its members claim far more data than it holds")
    has_checksums = any(member.CRC for member in members)  # PyTorch can be told to write zeros
    records: Records = {}
    for member in members:
        if not has_checksums:
            del member.CRC
        with archive.open(member) as stream:
            records[member.filename.partition("/")[2]] = stream.read(member.file_size + 1)
    return records


def is_pytorchs(path: Path) -> bool:
    """Whether PyTorch wrote this file, or the one whose place it took."""
    if not path.is_file():
        return False
    with path.open("rb") as file:
        if _BEFORE_1_6 in file.read(32):
            return True
    try:
        with zipfile.ZipFile(path) as archive:
            has_pickle = any(name.endswith("/data.pkl") for name in archive.namelist())
            return has_pickle and archive.comment != _OUR_COMMENT
    except zipfile.BadZipFile:
        return False
