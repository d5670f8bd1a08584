"""Stage 6: compile C with the system's compiler, load it, and call it."""

from __future__ import annotations

import ctypes
import functools
import os
import platform
import shlex
import signal
import subprocess
import tempfile
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np

from minigrad.engine.dtypes import DType, float32
from minigrad.engine.op import Array

PATIENCE = 1.8  # seconds
_FLAGS = ["-O2", "-fopenmp-simd", "-fno-trapping-math", "-fno-math-errno", "-ffp-contract=fast", "-fwrapv"]
_TUNING = {"x86_64": ["-march=native", "-mprefer-vector-width=512"]}
_WORK_FOR_A_THREAD = 8_000_000  # multiplications: fewer do not repay waking one
_MOST_THREADS = 8  # each packs the weights for itself
_HALF_PANEL = 32  # the most elements that products.h writes past a row's end, on any processor
_too_slow: set[str] = set()


class CompilerError(Exception):
    """There is no compiler, or it failed."""


class Library:
    """A compiled loop. Its work is shared among threads by rows, and a row's bits do not depend on who computes it."""

    def __init__(self, loop_source: str, dtype: DType, arrays: int) -> None:
        library = _compiled(compiler(), complete(loop_source, dtype), arrays)
        if isinstance(library, str):
            raise CompilerError(library)
        self._library, self._dtype, self._most_threads = library, dtype, _threads()

    def loop(self, steps: int, rows: int, work: int, *arrays: Array) -> None:
        """`work` is the number of multiplications in a step."""
        self._share(lambda first, count: self._library.loop(steps, rows, first, count, *arrays), rows, steps * work)

    def transposed_product(self, a: Array, b: Array) -> Array:
        """aᵀ b"""
        if not a.dtype == b.dtype == self._dtype:
            return a.T.dot(b)  # type: ignore[no-any-return]
        if b.shape[1] < min(a.shape[1], _HALF_PANEL * 3 // 4):  # a narrow b would leave most of each vector empty
            return self.transposed_product(b, a).T
        a, b, width = np.ascontiguousarray(a), np.ascontiguousarray(b), b.shape[1]
        result = np.empty((a.shape[1], -(-width // _HALF_PANEL) * _HALF_PANEL), a.dtype)
        product = self._library.sum_of_products
        self._share(lambda first, count: product(first, count, result, a, b), len(result), a.size * width)
        return result[:, :width]

    def _share(self, run: Callable[[int, int], int], rows: int, work: int) -> None:
        threads = min(self._most_threads, rows // 4, work // _WORK_FOR_A_THREAD)
        if threads < 2:
            failed = run(0, rows)
        else:
            share = -(-rows // (4 * threads)) * 4
            submit = _workers(os.getpid()).submit
            others = [submit(run, first, min(share, rows - first)) for first in range(share, rows, share)]
            failed = run(0, share) + sum(other.result() for other in others)
        if failed:
            raise MemoryError("scan: no memory for the loop's working buffers")


@functools.cache
def _workers(process: int) -> ThreadPoolExecutor:
    """By process, since a forked child has none of its parent's threads."""
    return ThreadPoolExecutor(_MOST_THREADS - 1, "minigrad")


@functools.cache
def rivals_blas() -> bool:
    """With AVX-512 our products are near the processor's peak, and NumPy's BLAS may not use it at all."""
    extensions = np.show_config(mode="dicts").get("SIMD Extensions", {})
    return any(name.startswith(("AVX512", "X86_V4")) for name in extensions.get("found", ()))


def compiler() -> str:
    return os.environ.get("CC") or "cc"


def complete(loop_source: str, dtype: DType) -> str:
    """The whole C file."""
    real, whole = ("float", "int") if dtype == float32 else ("double", "long long")
    types = f"typedef {real} real;\ntypedef {whole} whole;\n#define OBJECT_HEADER {object.__basicsize__}\n"
    return "\n".join([types, _kernels(), loop_source])


@functools.cache
def _kernels() -> str:
    return "\n".join(Path(__file__).with_name(name).read_text("utf-8") for name in ("kernels.h", "products.h"))


def _threads() -> int:
    """As many as NumPy's BLAS takes."""
    asked = os.environ.get("OPENBLAS_NUM_THREADS") or os.environ.get("OMP_NUM_THREADS") or ""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return min(int(asked) if asked.isdecimal() else cores, cores, _MOST_THREADS)


@functools.cache
def _compiled(command: str, source: str, arrays: int) -> Any:
    """The library, or why there is none. A failure is remembered too, so that a process keeps to one back end."""
    if command not in _too_slow:
        try:
            with tempfile.TemporaryDirectory(prefix="minigrad-") as folder:
                library = ctypes.CDLL(_compile(command, source, Path(folder)))
            library.loop.argtypes = [ctypes.c_long] * 4 + [ctypes.py_object] * arrays
            library.sum_of_products.argtypes = [ctypes.c_long] * 2 + [ctypes.py_object] * 3
            return library
        except subprocess.TimeoutExpired:
            _too_slow.add(command)
        except (OSError, ValueError, AttributeError, CompilerError) as error:
            return f"the C compiler ({command}) failed: {error}"
    return f"the C compiler ({command}) took more than {PATIENCE} s"


def _compile(command: str, source: str, folder: Path) -> str:
    (folder / "loop.c").write_text(source, "utf-8")
    flags = [*_FLAGS, *_TUNING.get(platform.machine(), []), "-pipe", "-shared", "-fPIC"]
    with subprocess.Popen(
        [*shlex.split(command), *flags, "-o", str(folder / "loop.so"), str(folder / "loop.c"), "-lm"],
        stdin=subprocess.DEVNULL,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.PIPE,
        start_new_session=True,  # so that the programs which it starts can be stopped with it
    ) as process:
        try:
            errors = process.communicate(timeout=PATIENCE)[1]
        except BaseException:
            os.killpg(process.pid, signal.SIGKILL) if os.name == "posix" else process.kill()
            raise
    if process.returncode:
        raise CompilerError(errors.decode(errors="replace").strip()[:500] or f"exit status {process.returncode}")
    return str(folder / "loop.so")
