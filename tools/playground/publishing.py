"""Puts a built site into the user's folder. It replaces the unchanged files of an earlier build, and no others."""

import hashlib
import shutil
from pathlib import Path

from programs import BuildError

RECORD = ".playground-files"  # a line for each file that the build wrote


def line_for(folder: Path, name: str) -> str:
    return f"{hashlib.sha256((folder / name).read_bytes()).hexdigest()} {name}"


def files_in(folder: Path) -> set[str]:
    return {path.relative_to(folder).as_posix() for path in folder.rglob("*") if path.is_file()}


def earlier_build(out: Path) -> set[str]:
    """A file that the user has edited since then is the user's."""
    if not (out / RECORD).is_file():
        return set()
    lines = (out / RECORD).read_text("utf-8").splitlines()
    names = {line.partition(" ")[2] for line in lines} & files_in(out)
    return {name for name in names if line_for(out, name) in lines}


def publish(site: Path, out: Path) -> None:
    new, old = files_in(site), earlier_build(out)
    for name in sorted(new - old):
        target = out / name
        in_the_way = [folder for folder in target.parents if folder.is_file()]
        if target.exists() or target.is_symlink():
            in_the_way.append(target)
        if in_the_way:
            raise BuildError(f"The site would overwrite your file {in_the_way[0]}. Move it, or choose another --out.")
    for name in sorted(new):
        (out / name).parent.mkdir(parents=True, exist_ok=True)
    # In this order, the record always has the files that are there. So an interrupted build can be repeated.
    for name in old:
        (out / name).unlink()
    (out / RECORD).write_text("".join(f"{line_for(site, name)}\n" for name in sorted(new)), "utf-8")
    for name in new:
        shutil.copyfile(site / name, out / name)
