"""Stage 6: compile a loop's C, load it, and call it."""

import errno
import functools
import os
import warnings
from pathlib import Path
from typing import Any

import numpy as np

from minigrad.api.dtypes import DType, float32
from minigrad.engine import Array
from minigrad.scan.compiler import system, workers

_WORK_FOR_A_THREAD = 8_000_000  # multiplications: fewer do not repay waking one
_LEAST_WORK = 2**18  # a smaller product does not repay the call into C
_HALF_PANEL = 32  # the most elements that products.c writes past a row's end, on any processor
_NO_PROCESSES = errno.ENOTSUP, errno.ENOSYS  # as good as no compiler
_ADVICE = (
    "NumPy runs instead, which is slower and rounds differently. "
    "Set CC to a compiler that works, or MINIGRAD_SCAN=numpy to do without one."
)
_failures: dict[str, str] = {}  # by the value of CC. A compiler that has failed or hung is not tried again.


class CompilerError(Exception):
    """There is no compiler, or it failed."""


class Library:
    """A compiled loop. Its work is shared among threads by rows, and a row's bits do not depend on who computes it."""

    def __init__(self, loop_source: str, dtype: DType, arrays: int) -> None:
        setting = os.environ.get("CC", "").strip()
        products_source = complete(_read("products.c"), dtype, "sum_of_products", integers=2, arrays=3)
        self._products = _compiled(setting, products_source)
        self.compiled = _compiled(setting, complete(loop_source, dtype, "loop", integers=4, arrays=arrays))
        self._products.send_products(self.compiled.receive_products)
        self._dtype, self._most_threads = dtype, workers.most_threads()

    def transposed_product(self, a: Array, b: Array) -> Array:
        """aᵀ b"""
        if a.size * b.shape[1] < _LEAST_WORK or not a.dtype == b.dtype == self._dtype:
            return a.T.dot(b)  # type: ignore[no-any-return]
        if b.shape[1] < min(a.shape[1], _HALF_PANEL * 3 // 4):  # a narrow b would leave most of each vector empty
            return self.transposed_product(b, a).T
        a, b, width = np.ascontiguousarray(a), np.ascontiguousarray(b), b.shape[1]
        result = np.empty((a.shape[1], -(-width // _HALF_PANEL) * _HALF_PANEL), a.dtype)
        self.share(self._products.sum_of_products_job, len(result), a.size * width, result, a, b)
        return result[:, :width]

    def share(self, function: Any, rows: int, work: int, *arguments: Any) -> None:
        """Call `function(first, count, *arguments)` over all the rows. `work` is the number of multiplications."""
        threads = max(min(self._most_threads, rows // 4, work // _WORK_FOR_A_THREAD), 1)
        share = -(-rows // (4 * threads)) * 4
        words, jobs = [id(x) if type(x) is np.ndarray else x for x in arguments], []
        for first in range(0, rows, share):
            jobs += [0, first, min(share, rows - first), *words]
        if any(workers.run_in_c(function, jobs, -(-rows // share), keep=arguments)):
            raise MemoryError("scan: no memory for the loop's working buffers")


@functools.cache
def rivals_blas() -> bool:
    """With AVX-512 our products are near the processor's peak, and NumPy's BLAS may not use it at all."""
    extensions = np.show_config(mode="dicts").get("SIMD Extensions", {})
    return any(name.startswith(("AVX512", "X86_V4")) for name in extensions.get("found", ()))


def complete(source: str, dtype: DType, function: str, integers: int, arrays: int) -> str:
    """The whole C file, with a way to call `function` as a job.

    A job is an array of words: a place for the result, and then the function's integers and arrays.
    """
    real, whole = ("float", "int") if dtype == float32 else ("double", "long long")
    types = f"typedef {real} real;\ntypedef {whole} whole;\n#define OBJECT_HEADER {object.__basicsize__}\n"
    arguments = [f"job[{1 + i}]" for i in range(integers)]
    arguments += [f"(array *)(intp)job[{1 + integers + i}]" for i in range(arrays)]
    job = f"EXPORT void {function}_job(int64_t *job) {{ job[0] = {function}({', '.join(arguments)}); }}\n"
    return "\n".join([types, _read("kernels.h"), _read("products.h"), source, job])


def _read(name: str) -> str:
    return Path(__file__).with_name(name).read_text("utf-8")


@functools.cache
def _compiled(setting: str, source: str) -> Any:
    if setting in _failures:
        raise CompilerError(_failures[setting])
    name = setting or "cc, gcc or clang"
    try:
        if (compiler := system.find_compiler(setting)) is None:
            raise CompilerError(f"the C compiler ({name}) was not found")
        name = setting or compiler[0]
        library = system.build(compiler, source)
        _ = library.receive_products  # a compiler may succeed, and yet have built something else
    except (OSError, ValueError, AttributeError) as error:
        failure = _failures[setting] = f"the C compiler ({name}) failed: {error}"
        if getattr(error, "errno", None) not in _NO_PROCESSES:
            warnings.warn(f"scan: {failure}\n{_ADVICE}", stacklevel=1)
        raise CompilerError(failure) from error
    return library
