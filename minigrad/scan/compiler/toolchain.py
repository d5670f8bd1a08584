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

from minigrad.engine.dtypes import DType, float32

PATIENCE = 1.8  # seconds
_FLAGS = ["-O2", "-fopenmp-simd", "-fno-trapping-math", "-fno-math-errno", "-ffp-contract=fast", "-fwrapv"]
_TUNING = {"x86_64": ["-march=native", "-mprefer-vector-width=512"]}
_WORK_FOR_A_THREAD = 20_000_000  # multiplications: fewer do not repay starting one
_too_slow: set[str] = set()


class CompilerError(Exception):
    """There is no compiler, or it failed."""


def load(loop_source: str, dtype: DType, arrays: int) -> Callable[..., None]:
    """A function of (steps, rows, multiplications a step, *arrays) that runs the loop."""
    function = _compiled(compiler(), complete(loop_source, dtype), arrays)
    if isinstance(function, str):
        raise CompilerError(function)
    most_threads = _threads()

    def run(steps: int, rows: int, work: int, *arrays: Any) -> None:
        threads = min(most_threads, rows // 4, steps * work // _WORK_FOR_A_THREAD)
        if threads < 2:
            failed = function(steps, rows, 0, rows, *arrays)
        else:
            share = -(-rows // (4 * threads)) * 4  # whole tiles, so that the bits do not depend on the threads
            with ThreadPoolExecutor(threads - 1) as pool:
                others = [
                    pool.submit(function, steps, rows, first, min(share, rows - first), *arrays)
                    for first in range(share, rows, share)
                ]
                failed = function(steps, rows, 0, share, *arrays) or any(other.result() for other in others)
        if failed:
            raise MemoryError("scan: no memory for the loop's working buffers")

    return run


def compiler() -> str:
    return os.environ.get("CC") or "cc"


def complete(loop_source: str, dtype: DType) -> str:
    """The whole C file."""
    real, whole = ("float", "int") if dtype == float32 else ("double", "long long")
    types = f"typedef {real} real;\ntypedef {whole} whole;\n#define OBJECT_HEADER {object.__basicsize__}\n"
    return "\n".join([types, _kernels(), loop_source])


@functools.cache
def _kernels() -> str:
    return Path(__file__).with_name("kernels.h").read_text("utf-8")


def _threads() -> int:
    """As many as NumPy's BLAS takes, up to 8: each thread packs the weights for itself."""
    asked = os.environ.get("OPENBLAS_NUM_THREADS") or os.environ.get("OMP_NUM_THREADS") or ""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return min(int(asked) if asked.isdecimal() else cores, cores, 8)


@functools.cache
def _compiled(command: str, source: str, arrays: int) -> Callable[..., int] | str:
    """The function, or why there is none. A failure is remembered too, so that a process keeps to one back end."""
    if command not in _too_slow:
        try:
            with tempfile.TemporaryDirectory(prefix="minigrad-") as folder:
                function = ctypes.CDLL(_compile(command, source, Path(folder))).loop
            function.argtypes = [ctypes.c_long] * 4 + [ctypes.py_object] * arrays
            return function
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
