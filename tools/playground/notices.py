"""Writes NOTICES.txt: the licence of everything that the site includes."""

import json
import re
from collections.abc import Iterator
from pathlib import Path

from programs import HERE, NODE_MODULES, ROOT, BuildError

COVERED_BY_INTRODUCTION = {"pyodide", "@viz-js/viz"}  # they have no licence file
PYTHON_PACKAGES = ["numpy", "graphviz"]


def npm_packages(bundled_files: list[str]) -> set[str]:
    found = (re.search(r"node_modules/((?:@[^/]+/)?[^/]+)/", file) for file in bundled_files)
    return {match[1] for match in found if match}


def licences(introduction: str, bundled_files: list[str], downloads: Path) -> Iterator[tuple[str, str]]:
    """The title and the text of each. The introduction names a standard licence in brackets, such as [MIT]."""
    for name in sorted(set(re.findall(r"\[(.+?)\]", introduction))):
        standard = json.loads((NODE_MODULES / f"spdx-license-list/licenses/{name}.json").read_bytes())
        yield f"[{name}]", standard["licenseText"]
    yield "minigrad", (ROOT / "LICENSE").read_text("utf-8")
    for name in PYTHON_PACKAGES:
        (folder,) = downloads.glob(f"{name}-*.dist-info/licenses")
        for file in sorted(path for path in folder.rglob("*") if path.is_file()):
            yield f"{name} (Python): {file.relative_to(folder).as_posix()}", file.read_text("utf-8")
    for name in sorted(npm_packages(bundled_files) - COVERED_BY_INTRODUCTION):
        file = NODE_MODULES / name / "LICENSE"
        if not file.exists():
            raise BuildError(f"The package {name} has no file LICENSE. Add its notice to tools/playground/notices.txt.")
        yield name, file.read_text("utf-8")


def write_notices(site: Path, bundled_files: list[str], downloads: Path) -> None:
    introduction = (HERE / "notices.txt").read_text("utf-8")
    parts = [introduction]
    for title, text in licences(introduction, bundled_files, downloads):
        parts.append(f"{'=' * 80}\n{title}\n\n{text.strip()}\n")
    (site / "NOTICES.txt").write_text("\n".join(parts), "utf-8-sig")  # the mark tells browsers the encoding
