"""Puts a built site into the user's folder. It replaces the files of an earlier build, and no others."""

import shutil
from pathlib import Path

from programs import BuildError

RECORD = ".playground-files"  # the names of the files that the build wrote


def files_in(folder: Path) -> set[str]:
    return {path.relative_to(folder).as_posix() for path in folder.rglob("*") if path.is_file()}


def earlier_build(out: Path) -> set[str]:
    if not (out / RECORD).is_file():
        return set()
    return set((out / RECORD).read_text("utf-8").splitlines()) & files_in(out)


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
    # Both sets are on record while the files change, so a build that is interrupted here can be repeated.
    (out / RECORD).write_text("\n".join(sorted(new | old)) + "\n", "utf-8")
    for name in old:
        (out / name).unlink()
    for name in new:
        shutil.copyfile(site / name, out / name)
    (out / RECORD).write_text("\n".join(sorted(new)) + "\n", "utf-8")
