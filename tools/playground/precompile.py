"""Compiles Python files at build time, so that a browser need not do it at each start. It runs in Pyodide."""

import py_compile
from pathlib import Path


def precompile(folder: str, place: str, keep_sources: bool) -> None:
    """Compile each file in `folder`, which will be at the path `place` in the browser."""
    for source in list(Path(folder).rglob("*.py")):
        py_compile.compile(
            str(source),
            cfile=None if keep_sources else str(source.with_suffix(".pyc")),  # None stands for __pycache__
            dfile=f"{place}/{source.relative_to(folder)}",
            doraise=True,
            optimize=0 if keep_sources else 2,  # 2 leaves out docstrings, as `python -OO` does
            invalidation_mode=py_compile.PycInvalidationMode.UNCHECKED_HASH,  # unpacking changes the files' times
        )
        if not keep_sources:
            source.unlink()
