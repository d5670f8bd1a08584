"""Stage 6: compile a loop's C, load it, and call it."""

import contextlib
import errno
import functools
import math
import os
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from minigrad.api.dtypes import DType, float32
from minigrad.engine import Array, ops
from minigrad.engine.support import threads, workers
from minigrad.scan.compiler import system

with contextlib.suppress(ImportError):  # an optional part of Python, without which there is no C to run
    import ctypes

_WORK_FOR_A_THREAD = 8_000_000  # multiplications. With fewer, waking a thread costs more than it saves.
_MOST_THREADS = 8  # each thread packs its own copy of the weights
_LEAST_WORK = 2**18  # multiplications. For a smaller product, the call into C costs more than it saves.
_HALF_PANEL = 32  # the most elements that products.c writes past a row's end, on any processor
_NARROW = _HALF_PANEL * 3 // 4  # fewer columns would leave much of each SIMD vector empty
_ROWS_IN_A_TILE = 4  # each thread gets a multiple of this
_NO_PROCESSES = errno.ENOTSUP, errno.ENOSYS  # the system cannot start programs, which is like having no compiler
_ADVICE = (
    "NumPy runs instead, which is slower and rounds differently. "
    "Set CC to a compiler that works, or MINIGRAD_SCAN=numpy to do without one."
)
_failures: dict[str, str] = {}  # by the value of CC. A compiler that has failed or hung is not tried again.


class CompilerError(Exception):
    """C cannot run this loop: an op is not supported, or the C compiler is missing or has failed."""


def load_loop(source: str, dtype: DType, arrays: int, multiplies: bool) -> Callable[..., None]:
    """The C function `loop(first, rows, steps, batch, width, *arrays)`. One that `multiplies` calls products.c."""
    products = _products(dtype) if multiplies else None
    library = _compiled(_setting(), complete(source, dtype))
    if products is not None:
        products.send_products(library.receive_products)
    return _declared(library.loop, integers=5, arrays=arrays)


def share_rows(function: Callable[..., None], rows: int, work: int, *arguments: Any) -> None:
    """Call `function(first, count, *arguments)` over all the rows. `work` is the number of multiplications.

    The result does not depend on the number of threads.
    """
    useful_threads = min(rows // _ROWS_IN_A_TILE, work // _WORK_FOR_A_THREAD, _MOST_THREADS)
    if useful_threads < 2:
        function(0, rows, *arguments)
        return
    count = min(threads.thread_count(), useful_threads)
    parts = workers.slices(rows, count, _ROWS_IN_A_TILE)
    workers.share(lambda part: function(part.start, part.stop - part.start, *arguments), parts, count)


def load_transposed_product(dtype: DType) -> Callable[[Array, Array], Array]:
    """A function of a and b that gives aᵀ b."""
    sum_of_products = _declared(_products(dtype).sum_of_products, integers=2, arrays=3)

    def transposed_product(a: Array, b: Array) -> Any:
        if b.shape[1] < min(a.shape[1], _NARROW):
            return run(b, a).T
        return run(a, b)

    def run(a: Array, b: Array) -> Any:
        height = a.shape[1]
        width = b.shape[1]
        work = a.size * width
        if work < _LEAST_WORK or a.dtype != dtype or b.dtype != dtype:
            return ops.matmul(a.T, b)
        padded_width = math.ceil(width / _HALF_PANEL) * _HALF_PANEL
        result = np.empty((height, padded_width), dtype)
        share_rows(sum_of_products, height, work, result, np.ascontiguousarray(a), np.ascontiguousarray(b))
        return result[:, :width]

    return transposed_product


def _declared(function: Any, integers: int, arrays: int) -> Callable[..., None]:
    """A C function takes NumPy's array objects themselves, and returns 1 if it could not allocate memory."""
    function.argtypes = [ctypes.c_ssize_t] * integers + [ctypes.py_object] * arrays

    def call(*arguments: Any) -> None:
        if function(*arguments):
            raise MemoryError("there is no memory for the working buffers of compiled code")

    return call


@functools.cache
def rivals_blas() -> bool:
    """Whether products.c is as fast as NumPy's BLAS. It is with AVX-512, which that BLAS may not use at all."""
    extensions = np.show_config(mode="dicts").get("SIMD Extensions", {})
    return any(name.startswith(("AVX512", "X86_V4")) for name in extensions.get("found", ()))


def complete(source: str, dtype: DType) -> str:
    """The whole C file."""
    real, whole = ("float", "int") if dtype == float32 else ("double", "long long")
    types = f"typedef {real} real;\ntypedef {whole} whole;\n"
    types += f"#define OBJECT_HEADER {object.__basicsize__}\n"
    return "\n".join([types, _read("kernels.h"), _read("products.h"), source])


def _products(dtype: DType) -> Any:
    return _compiled(_setting(), complete(_read("products.c"), dtype))


def _setting() -> str:
    return os.environ.get("CC", "").strip()


def _read(name: str) -> str:
    return Path(__file__).with_name(name).read_text("utf-8")


@functools.cache
def _compiled(setting: str, source: str) -> Any:
    """The loaded library. `setting` is the value of CC."""
    if setting in _failures:
        raise CompilerError(_failures[setting])
    name = setting or "cc, gcc or clang"
    try:
        compiler = system.find_compiler(setting)
        if compiler is None:
            raise CompilerError(f"the C compiler ({name}) was not found")
        name = setting or compiler[0]
        library = system.build(compiler, source)
        _ = library.receive_products  # a compiler may succeed, and yet have built something else
    except (OSError, ValueError, AttributeError) as error:
        failure = f"the C compiler ({name}) failed: {error}"
        _failures[setting] = failure
        if getattr(error, "errno", None) not in _NO_PROCESSES:
            warnings.warn(f"minigrad: {failure}\n{_ADVICE}", stacklevel=1)
        raise CompilerError(failure) from error
    return library
