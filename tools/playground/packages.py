"""The Python of the site: the standard library, NumPy, graphviz, and minigrad as built from this checkout."""

import hashlib
import shutil
import sys
import tempfile
import zipfile
from pathlib import Path

from programs import HERE, NODE_MODULES, ROOT, find, run

CACHE = HERE / ".cache"
# These four follow the version of Pyodide in package.json.
PYTHON_VERSION = "3.14"
PLATFORM = "pyemscripten_2026_0_wasm32"
STANDARD_LIBRARY = "/lib/python314.zip"
SITE_PACKAGES = f"/lib/python{PYTHON_VERSION}/site-packages"

# Tests, type stubs, and what serves only to compile extensions. f2py stays, because `from numpy import *` imports it.
UNUSED_IN_NUMPY = shutil.ignore_patterns(
    *("tests", "conftest.py", "*_tests.*", "lapack_lite.*", "_examples", "_pyinstaller"),
    *("*.pyi", "*.pxd", "*.a", "*.c", "*.h", "include"),
)
# A .pyc file is nearly twice the size of its source, so only the standard modules that each start needs are compiled.
IMPORTED_AT_START = """
    __future__ _collections_abc _colorize _compat_pickle _opcode_metadata _py_warnings _pyodide _sitebuiltins _ssl
    _weakrefset abc annotationlib argparse ast asyncio base64 bisect bz2 codecs codeop collections compression
    concurrent contextlib contextvars copy copyreg ctypes dataclasses datetime decimal difflib dis enum fnmatch
    functools genericpath gettext glob graphlib gzip hashlib heapq hmac html importlib inspect io json keyword
    linecache locale logging lzma ntpath numbers opcode operator os pathlib pickle pkgutil platform posixpath pyodide
    queue random re reprlib secrets selectors shlex shutil signal site socket ssl stat string struct subprocess
    sysconfig tempfile textwrap threading token tokenize traceback types typing warnings weakref zipfile
""".split()  # noqa: SIM905
CACHES = shutil.ignore_patterns("__pycache__")
WHEEL_INPUTS = ["setup.cfg", "setup.py", "pyproject.toml", "README.md", "LICENSE"]
BUILD_WHEEL = "import sys; sys.path.insert(0, sys.argv[1]); from setuptools import build_meta as b; b.build_wheel('.')"


def precompile(folder: Path, place: str, *, keep_sources: bool) -> None:
    mode = "beside" if keep_sources else "instead"
    run("compile the Python files", find("node"), "precompile.mjs", folder, place, mode)


def add_to_zip(folder: Path, archive: Path) -> None:
    """The entries get no times and no owners, so the same files always give the same bytes."""
    with zipfile.ZipFile(archive, "a") as entries:
        for name in sorted(path.relative_to(folder).as_posix() for path in folder.rglob("*") if path.is_file()):
            entries.writestr(zipfile.ZipInfo(name), (folder / name).read_bytes(), zipfile.ZIP_DEFLATED, 9)


def prepare_pinned(target: Path, scratch: Path) -> None:
    print("Downloading NumPy, and compiling it and the standard library", flush=True)
    downloads = target / "downloads"
    pip = [sys.executable, "-m", "pip", "install", "--no-deps", "--no-compile", "--require-hashes"]
    for_pyodide = ["--only-binary=:all:", "--platform", PLATFORM, "--python-version", PYTHON_VERSION]
    for_pyodide.append("--ignore-requires-python")  # pip would compare with the Python that runs the build
    run("download the Python packages", *pip, *for_pyodide, "-r", "requirements.txt", "--target", downloads)

    libraries = scratch / "libraries"
    shutil.copytree(downloads / "numpy", libraries / "numpy", ignore=UNUSED_IN_NUMPY)
    shutil.copytree(downloads / "graphviz", libraries / "graphviz")
    precompile(libraries, SITE_PACKAGES, keep_sources=False)
    add_to_zip(libraries, target / "packages.zip")

    standard, compiled = scratch / "standard", scratch / "compiled"
    shutil.unpack_archive(NODE_MODULES / "pyodide/python_stdlib.zip", standard)
    compiled.mkdir()
    for module in list(standard.iterdir()):
        if module.stem in IMPORTED_AT_START:
            module.rename(compiled / module.name)
    precompile(compiled, STANDARD_LIBRARY, keep_sources=False)
    add_to_zip(compiled, target / "python_stdlib.zip")
    add_to_zip(standard, target / "python_stdlib.zip")


def pinned() -> Path:
    """The folder with all that does not depend on minigrad's source. It is made once for each set of pins."""
    inputs = ["requirements.txt", "package-lock.json", "packages.py", "precompile.py", "precompile.mjs"]
    key = hashlib.sha256(b"".join((HERE / name).read_bytes() for name in inputs)).hexdigest()[:16]
    if not (CACHE / key).exists():
        shutil.rmtree(CACHE, ignore_errors=True)
        CACHE.mkdir(exist_ok=True)
        with tempfile.TemporaryDirectory(dir=CACHE) as scratch:
            unfinished = Path(scratch, "unfinished")
            prepare_pinned(unfinished, Path(scratch))
            unfinished.rename(CACHE / key)  # so an interrupted build leaves nothing that looks complete
    return CACHE / key


def build_wheel(scratch: Path) -> Path:
    """Build in a copy, because setuptools would also pack what an earlier build left in the checkout."""
    shutil.copytree(ROOT / "minigrad", scratch / "minigrad", ignore=CACHES)
    for name in WHEEL_INPUTS:
        shutil.copy(ROOT / name, scratch)
    run("build minigrad's wheel", sys.executable, "-c", BUILD_WHEEL, pinned() / "downloads", folder=scratch)
    return next(scratch.glob("*.whl"))


def write_python(runtime: Path) -> None:
    """Write python_stdlib.zip, and packages.zip, which the worker unpacks into site-packages."""
    for name in ("python_stdlib.zip", "packages.zip"):
        shutil.copy(pinned() / name, runtime)
    with tempfile.TemporaryDirectory() as scratch:
        ours = Path(scratch, "ours")
        shutil.unpack_archive(build_wheel(Path(scratch, "source")), ours, "zip")
        shutil.copytree(HERE / "python", ours, ignore=CACHES, dirs_exist_ok=True)
        precompile(ours, SITE_PACKAGES, keep_sources=True)  # minigrad reads the names of gates from its own source
        add_to_zip(ours, runtime / "packages.zip")
