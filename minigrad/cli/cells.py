"""Run the code cells of a Jupyter notebook as plain Python, without IPython."""

import __future__

import ast
import json
import linecache
import re
import textwrap
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeAlias

Say: TypeAlias = Callable[[str], None]

_CELL_MAGICS_THAT_RUN_PYTHON = ("time", "capture", "prun")
_TIMED = re.compile(r"(\s*(?:[\w.,\s]+=\s*)?)%time\s+(.*)")
_LOADS_MINIGRAD = re.compile(r"%(re)?load_ext\s+minigrad\b")
# A magic or a shell command, whose result may be assigned; a common one without its %; or a call for help.
_IPYTHON_ONLY = re.compile(r"\s*(([\w.,\s]+=\s*)?[%!]|(pip|conda|cd|ls)\s|\?|[\w.]+\?+\s*$)")


class NotANotebook(ValueError):
    """The file cannot be read as a notebook."""


def code_cells(path: Path) -> list[str]:
    try:
        cells = json.loads(path.read_bytes())["cells"]
        return ["".join(cell["source"]) for cell in cells if cell["cell_type"] == "code"]
    except (ValueError, KeyError, TypeError) as error:
        problem = f"{path.name} is not a notebook in Jupyter's format 4 ({type(error).__name__}: {error})"
        raise NotANotebook(f"{problem}: save it again from Jupyter, or download the raw file") from None


def run_cells(cells: list[str], path: Path, namespace: dict[str, Any], say: Say) -> None:
    namespace["display"] = _display
    flags = 0
    for number, cell in enumerate(cells, 1):
        source, skipped = as_python(cell)
        for line in skipped:
            say(f"skipped in code cell {number}: {line}")

        # Tracebacks, and the names in pictures, read the source from linecache.
        name = f"{path}, code cell {number}"
        linecache.cache[name] = (len(source), None, source.splitlines(keepends=True), name)
        code = compile(source, name, "exec", flags, dont_inherit=True)
        flags |= code.co_flags & __future__.annotations.compiler_flag  # it holds for later cells too
        exec(code, namespace)


def _display(*objects: object, **options: object) -> None:
    """IPython gives every notebook this function."""
    for item in objects:
        print(item)


def as_python(cell: str) -> tuple[str, list[str]]:
    """The cell as Python, with every line in its place, and the lines that were skipped."""
    if cell.lstrip("\r\n").startswith((" ", "\t")):
        cell = textwrap.dedent(cell)
    lines = re.split(r"\r\n?|\n", cell)
    skipped: list[str] = []

    cell_magic = re.match(r"(\s*)%%(\w+)", "\n".join(lines))
    if cell_magic:
        if cell_magic[2] not in _CELL_MAGICS_THAT_RUN_PYTHON:
            return "", [f"the whole cell, which is %%{cell_magic[2]}"]
        lines[cell_magic[1].count("\n")] = ""

    # In a string or in brackets, a line that starts with % is Python. So only a line that fails to parse is replaced.
    while True:
        index = _first_bad_line(lines)
        if index is None or not _IPYTHON_ONLY.match(lines[index]):
            return "\n".join(lines) + "\n", skipped

        command = lines[index].strip()
        indent = lines[index].removesuffix(lines[index].lstrip())
        timed = _TIMED.match(lines[index])
        if timed:
            lines[index] = timed[1] + timed[2]
        elif _LOADS_MINIGRAD.match(command):
            lines[index] = f"{indent}import minigrad; minigrad.cli.notebook.keep_latest_backward()"
        else:
            skipped.append(command)
            _blank_continued_line(lines, index)
            lines[index] = f"{indent}pass"


def _first_bad_line(lines: list[str]) -> int | None:
    try:
        with warnings.catch_warnings(action="ignore"):  # `compile` gives them later, with the cell's name
            ast.parse("\n".join(lines))
    except SyntaxError as error:
        return min(error.lineno or 1, len(lines)) - 1
    return None


def _blank_continued_line(lines: list[str], start: int) -> None:
    for index in range(start, len(lines)):
        is_continued = lines[index].endswith("\\")
        lines[index] = ""
        if not is_continued:
            return
