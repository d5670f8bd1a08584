"""Stage 6: compile a loop's C, load it, and call it."""

import errno
import functools
import math
import os
import warnings
from pathlib import Path
from typing import Any

import numpy as np

from minigrad.api.dtypes import DType, float32
from minigrad.engine import Array
from minigrad.scan.compiler import system, workers

_WORK_FOR_A_THREAD = 8_000_000  # multiplications. With fewer, waking a thread costs more than it saves.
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


class Library:
    """A compiled loop. Threads divide its rows among them. The result does not depend on the number of threads."""

    def __init__(self, loop_source: str, dtype: DType, arrays: int) -> None:
        setting = os.environ.get("CC", "").strip()
        products_source = complete(_read("products.c"), dtype, "sum_of_products", integers=2, arrays=3)
        self._products = _compiled(setting, products_source)
        whole_loop_source = complete(loop_source, dtype, "loop", integers=4, arrays=arrays)
        self.compiled = _compiled(setting, whole_loop_source)
        self._products.send_products(self.compiled.receive_products)
        self._dtype = dtype
        self._most_threads = workers.most_threads()

    def transposed_product(self, a: Array, b: Array) -> Array:
        """aᵀ b"""
        height = a.shape[1]
        width = b.shape[1]
        work = a.size * width
        if work < _LEAST_WORK or a.dtype != self._dtype or b.dtype != self._dtype:
            return a.T.dot(b)  # type: ignore[no-any-return]
        if width < min(height, _NARROW):
            return self.transposed_product(b, a).T
        a = np.ascontiguousarray(a)
        b = np.ascontiguousarray(b)
        padded_width = math.ceil(width / _HALF_PANEL) * _HALF_PANEL
        result = np.empty((height, padded_width), a.dtype)
        self.share(self._products.sum_of_products_job, height, work, result, a, b)
        return result[:, :width]

    def share(self, function: Any, rows: int, work: int, *arguments: Any) -> None:
        """Call `function(first, count, *arguments)` over all the rows. `work` is the number of multiplications."""
        useful_threads = min(rows // _ROWS_IN_A_TILE, work // _WORK_FOR_A_THREAD)
        threads = max(min(self._most_threads, useful_threads), 1)
        rows_each = math.ceil(rows / (threads * _ROWS_IN_A_TILE)) * _ROWS_IN_A_TILE
        first_rows = range(0, rows, rows_each)

        words = [id(x) if type(x) is np.ndarray else x for x in arguments]  # an array is passed by its address
        jobs = []
        for first in first_rows:
            count = min(rows_each, rows - first)
            jobs += [0, first, count, *words]  # `complete` describes this layout
        statuses = workers.run_in_c(function, jobs, len(first_rows), keep=arguments)
        if any(statuses):
            raise MemoryError("scan: no memory for the loop's working buffers")


@functools.cache
def rivals_blas() -> bool:
    """Whether products.c is as fast as NumPy's BLAS. It is with AVX-512, which that BLAS may not use at all."""
    extensions = np.show_config(mode="dicts").get("SIMD Extensions", {})
    return any(name.startswith(("AVX512", "X86_V4")) for name in extensions.get("found", ()))


def complete(source: str, dtype: DType, function: str, integers: int, arrays: int) -> str:
    """The whole C file, with a way to call `function` as a job.

    A job is an array of words: a place for the result, and then the function's integers and arrays.
    """
    real, whole = ("float", "int") if dtype == float32 else ("double", "long long")
    types = f"typedef {real} real;\ntypedef {whole} whole;\n"
    types += f"#define OBJECT_HEADER {object.__basicsize__}\n"
    arguments = [f"job[{1 + i}]" for i in range(integers)]
    arguments += [f"(array *)(intp)job[{1 + integers + i}]" for i in range(arrays)]
    call = f"{function}({', '.join(arguments)})"
    job = f"EXPORT void {function}_job(int64_t *job) {{ job[0] = {call}; }}\n"
    return "\n".join([types, _read("kernels.h"), _read("products.h"), source, job])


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
            warnings.warn(f"scan: {failure}\n{_ADVICE}", stacklevel=1)
        raise CompilerError(failure) from error
    return library
