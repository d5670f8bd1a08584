"""PyTorch's file: a zip archive of the records, all in one folder."""

import io
import struct
import zipfile
from pathlib import Path

from minigrad.serialization.pickling import Records

SIGNATURE = b"PK\x03\x04"  # the first bytes of a zip archive
_BEFORE_1_6 = (0x1950A86A20F9469CFC6C).to_bytes(10, "little")  # starts a file from PyTorch before 1.6
_OUR_COMMENT = b"minigrad"
_ALIGNMENT = 64  # so that PyTorch can map a storage into memory
_HEADER_SIZE = 30 + 4 + 20  # of a member, without its name: the fixed part, the padding's own header, and zip64's


def write(records: Records, is_ours: bool) -> bytes:
    """`is_ours` marks the file as minigrad's. One that replaces a file of PyTorch's gets no mark: see `is_pytorchs`."""
    records = records | {"byteorder": b"little", "version": b"3\n"}
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w") as archive:
        for name, data in records.items():
            member = zipfile.ZipInfo(f"archive/{name}")
            data_start = file.tell() + _HEADER_SIZE + len(member.filename)
            padding = -data_start % _ALIGNMENT
            member.extra = b"FB" + struct.pack("<H", padding) + bytes(padding)
            with archive.open(member, "w", force_zip64=True) as stream:
                stream.write(data)
        if is_ours:
            archive.comment = _OUR_COMMENT
    return file.getvalue()


def read(data: bytes) -> Records:
    archive = zipfile.ZipFile(io.BytesIO(data))
    members = archive.infolist()
    _refuse_zip_bomb(members, len(data))
    has_checksums = any(member.CRC for member in members)  # PyTorch can be told to write zeros
    records: Records = {}
    for member in members:
        if not has_checksums:
            del member.CRC  # zipfile then checks none
        _folder, _, name = member.filename.partition("/")
        with archive.open(member) as stream:
            records[name] = stream.read(member.file_size + 1)
    return records


def _refuse_zip_bomb(members: list[zipfile.ZipInfo], archive_size: int) -> None:
    # With any compression but deflate, zipfile may expand a member far beyond its stated size.
    sizes_are_binding = all(member.compress_type <= zipfile.ZIP_DEFLATED for member in members)
    stated_size = sum(member.file_size for member in members)
    if not sizes_are_binding or stated_size > 10**6 + 16 * archive_size:
        raise ValueError("its members claim far more data than it holds")


def is_pytorchs(path: Path) -> bool:
    """Whether PyTorch wrote this file, or an earlier one of this name. A PyTorch program may still need to read it."""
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
