"""A pure function of large arrays, such as an optimizer's update, as one C loop over rows that threads share.

The function runs at every call, on symbols in place of its arrays. So its Python code, with its branches and numbers,
means what it always does. The loop is compiled once for each sequence of ops, and serves all shapes and numbers.
"""

from collections import Counter
from collections.abc import Callable, Hashable
from typing import Any

import numpy as np

from minigrad.engine import Array
from minigrad.engine.support import threads, workers
from minigrad.scan.compiler.c_code import REDUCTIONS, Rows
from minigrad.scan.compiler.c_loop import CLoop
from minigrad.scan.compiler.cache import cached
from minigrad.scan.compiler.program import Program
from minigrad.scan.compiler.schedule import Schedule
from minigrad.scan.compiler.symbols import Recording, Symbol
from minigrad.scan.compiler.toolchain import CompilerError
from minigrad.scan.compiler.trace import Untraceable

_PART = 2**16  # elements. A part stays in the processor's cache from one phase of the loop to the next.

_loops: dict[Hashable, "_Loop | str"] = {}


def run_formula(function: Callable[..., Any], *arguments: Any) -> Any:
    """`function(*arguments)`"""
    recording = Recording(like=arguments[0])
    outputs: list[Symbol] = []
    try:
        result = function(*_replaced(arguments, np.ndarray, recording.symbol_for))
        _replaced(result, Symbol, outputs.append)
    except (Untraceable, TypeError):  # symbols lack most of what arrays can do
        return function(*arguments)
    loop = cached(_loops, recording.key(outputs), _loop_or_obstacle, recording, outputs)
    if isinstance(loop, str):
        return function(*arguments)
    arrays = iter(loop.run(recording.inputs, [output.shape for output in outputs]))
    return _replaced(result, Symbol, lambda _: next(arrays))


def _loop_or_obstacle(recording: Recording, outputs: list[Symbol]) -> "_Loop | str":
    try:
        return _Loop(recording, outputs)
    except CompilerError as error:
        return str(error)


def _replaced(tree: Any, kind: type, replace: Callable[[Any], Any]) -> Any:
    """A copy of nested tuples and dicts, with each item of this kind replaced."""
    if type(tree) is tuple:
        return tuple([_replaced(item, kind, replace) for item in tree])
    if type(tree) is dict:
        return {name: _replaced(item, kind, replace) for name, item in tree.items()}
    return replace(tree) if type(tree) is kind else tree


class _Loop:
    def __init__(self, recording: Recording, outputs: list[Symbol]) -> None:
        program = Program(recording.trace(outputs), rewrites={})
        rows = Rows(program, has_any_width=True)
        schedule = Schedule(program.inputs, [], program.outputs, lambda value: False, backwards=False)
        if schedule.before or Counter(schedule.stacked) != Counter(program.outputs):
            raise CompilerError("the loop does not compute each output once")
        self._function = CLoop(schedule, rows).compile()
        values = program.inputs + program.outputs
        # The C function takes what it reads and then what it writes. These are their positions among the values.
        self._order = [values.index(value) for value in schedule.reads + schedule.stacked]
        self._has_reduction = any(value.op in REDUCTIONS for value in schedule.body)

    def run(self, inputs: list[Array], shapes: list[tuple[int, ...]]) -> list[Array]:
        model = inputs[0]
        outputs = [np.empty(shape, model.dtype) for shape in shapes]
        arrays = inputs + outputs
        # With no reduction, each element is a row of its own.
        width = model.shape[-1] if self._has_reduction else 1
        count = model.size // width
        matrices = [_as_rows(arrays[i], count) for i in self._order]

        def run_part(part: slice) -> None:
            pieces = [matrix[part] if matrix.ndim else matrix for matrix in matrices]
            rows = part.stop - part.start
            if self._has_reduction:
                self._function(0, rows, 1, rows, width, *pieces)
            else:  # as one long row, which the C compiler vectorises
                self._function(0, 1, 1, 1, rows, *pieces)

        # The parts depend on the shape alone, and so does the rounding.
        parts = workers.slices(count, max(model.size // _PART, 1))
        workers.share(run_part, parts, threads.thread_count())
        return outputs


def _as_rows(array: Array, count: int) -> Array:
    """A contiguous matrix. A number stays as it is."""
    return np.ascontiguousarray(array).reshape(count, -1) if array.ndim else array
