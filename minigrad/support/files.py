"""Write a file whole or not at all. Checkpoints, pictures and pages all go through `write_file`."""

import contextlib
import io
import itertools
import os
import stat
from collections.abc import Iterator
from pathlib import Path
from typing import IO


def write_file(path: str | os.PathLike[str], data: bytes, like: Path | None = None) -> None:
    """Replace the file once the new one is complete.

    A symbolic link is followed, not replaced. The new file gets the permissions of `like`, or else of the old file.
    """
    if os.path.isdir(path):
        raise IsADirectoryError(f"cannot save to {path}: it is a folder, so add a file name")
    if os.path.exists(path) and not os.path.isfile(path):  # a pipe or a device
        Path(path).write_bytes(data)
        return
    target = Path(os.path.realpath(path))
    if not target.parent.is_dir():
        raise FileNotFoundError(f"cannot save {path}: there is no folder {target.parent}. Make it first.")
    require_writable(path)
    _replace(target, data, like or target)


def require_writable(path: str | os.PathLike[str]) -> None:
    """Raise an error for a read-only file. We replace files by renaming, which would ignore that permission."""
    if os.path.isfile(path):
        os.close(os.open(path, os.O_WRONLY))


def write_all(file: IO[bytes], data: bytes) -> None:
    """Call `write` until all is written. An unbuffered file may take only a part, and returns how much it took."""
    rest: bytes | memoryview = data
    while rest:
        written: int | None = file.write(rest)
        if written is None and not isinstance(file, io.RawIOBase):  # a user's own class, whose write returns nothing
            break
        if not written:
            raise OSError(f"cannot save: the file took {len(data) - len(rest)} of {len(data)} bytes")
        rest = memoryview(rest)[written:]
    if hasattr(file, "flush"):
        file.flush()  # a full disk shows now, and not later when the file is closed


def numbered(path: Path) -> Iterator[Path]:
    """a.svg, a-2.svg, a-3.svg and so on."""
    yield path
    for number in itertools.count(2):
        yield path.with_stem(f"{path.stem}-{number}")


def _replace(target: Path, data: bytes, like: Path) -> None:
    partial = target.with_name(f".{os.urandom(8).hex()}.partial")
    unnamed = _open_unnamed(target.parent)
    try:
        with unnamed or open(partial, "xb") as file:
            if like.exists():
                permissions = stat.S_IMODE(like.stat().st_mode)
                os.chmod(file.fileno() if unnamed else partial, permissions)
            write_all(file, data)
            os.fsync(file.fileno())
            if unnamed:
                # Give the file a name. `src_dir_fd` only makes Python call linkat, which follows the link in /proc.
                os.link(f"/proc/self/fd/{file.fileno()}", partial, src_dir_fd=file.fileno())
        os.replace(partial, target)
    finally:
        partial.unlink(missing_ok=True)


def _open_unnamed(folder: Path) -> IO[bytes] | None:
    """A file that vanishes if the process is killed. Linux has them, on most file systems."""
    if hasattr(os, "O_TMPFILE") and os.path.isdir("/proc/self/fd"):
        with contextlib.suppress(OSError):
            descriptor = os.open(folder, os.O_TMPFILE | os.O_WRONLY, 0o666)
            return open(descriptor, "wb")
    return None
