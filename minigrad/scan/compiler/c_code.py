"""What the C back end can compute: the formula of each op, and the shapes and types that it accepts.

Every value in a C loop is a matrix with one row for each item of the batch, and no op mixes the rows. So the code
does not depend on the batch size or the length, and threads can divide the rows among them.
"""

import math
from typing import NamedTuple, TypeAlias

import numpy as np

from minigrad.engine import ops
from minigrad.scan.compiler import toolchain
from minigrad.scan.compiler.derivative import COPY, TOTAL
from minigrad.scan.compiler.program import Program, Value, is_weight_product, sliced_range
from minigrad.scan.compiler.schedule import Schedule
from minigrad.scan.compiler.toolchain import CompilerError
from minigrad.scan.compiler.trace import DETACH

# The functions and LIBM are defined in kernels.h.
_FORMULAS = {
    ops.add: "{} + {}",
    ops.subtract: "{} - {}",
    ops.multiply: "{} * {}",
    ops.divide: "{} / {}",
    ops.negate: "-{}",
    ops.tanh: "tanh_of({})",
    ops.sigmoid: "sigmoid_of({})",
    ops.exp: "exp_of({})",
    ops.softplus: "softplus_of({})",
    ops.relu: "max_of({}, 0)",
    ops.maximum: "max_of({}, {})",
    ops.minimum: "min_of({}, {})",
    ops.power: "LIBM(pow, {}, {})",
    ops.log: "LIBM(log, {})",
    ops.sqrt: "LIBM(sqrt, {})",
    ops.sin: "LIBM(sin, {})",
    ops.cos: "LIBM(cos, {})",
    ops.abs_: "LIBM(fabs, {})",
    ops.where: "{} != 0 ? {} : {}",
    ops.expm1: "LIBM(expm1, {})",
    ops.log1p: "LIBM(log1p, {})",
    ops.log2: "LIBM(log2, {})",
    ops.sinh: "LIBM(sinh, {})",
    ops.cosh: "LIBM(cosh, {})",
    ops.clamp_min: "max_of({}, {})",
    ops.clamp_max: "min_of({}, {})",
    ops.cast: "{}",
    ops.expand: "{}",
    COPY: "{}",
    DETACH: "{}",
}
# Ops whose result is boolean. In an expression, a boolean is the real number 0 or 1.
_TESTS = {
    ops.less: "{} < {} ? 1 : 0",
    ops.less_equal: "{} <= {} ? 1 : 0",
    ops.equal: "{} == {} ? 1 : 0",
    ops.and_: "{} * {}",
    ops.or_: "max_of({}, {})",
    ops.invert: "1 - {}",
}
ELEMENTWISE = _FORMULAS | _TESTS


class _Reduction(NamedTuple):
    """The C code that reduces a row to one number."""

    start: str
    step: str
    clause: str  # which lets the C compiler reorder the steps
    result: str


REDUCTIONS = {
    # In double precision, so that a long row loses no accuracy.
    ops.sum_: _Reduction("double sum = 0;", "sum += {0};", "reduction(+ : sum)", "sum"),
    ops.amax: _Reduction(
        "real peak = -INFINITY; whole nans = 0;",
        "peak = {0} > peak ? {0} : peak; nans |= {0} != {0};",
        "reduction(max : peak) reduction(| : nans)",
        "nans ? NAN : peak",
    ),
}

Width: TypeAlias = int | str  # a number, or the C variable that holds it

_MANY_ROWS = 8
_SMALL_WEIGHT = 4096  # elements
_MOST_OPS = 300  # a longer loop would take too long to compile


class Rows:
    """The batch shape and the floating type of a C loop. They are those of the state.

    If it `has_any_width`, all values but those with one column have the same width, which the loop gets at run time.
    """

    def __init__(self, program: Program, has_any_width: bool = False) -> None:
        self._has_any_width = has_any_width
        model = (program.state or program.y or program.inputs)[0]
        self.batch_shape = model.shape[:-1]
        self.dtype = model.dtype
        self.count = math.prod(self.batch_shape)

    def prefers_outside(self, value: Value) -> bool:
        """Whether NumPy should compute the value, in one call for all steps."""
        if not self._can_compute(value):
            return True
        if not is_weight_product(value):
            return False
        # In the loop, every step reads the whole weight. That is too slow for a large weight and few rows.
        weight = value.operands[1]
        suits_loop = self.count >= _MANY_ROWS or weight.size <= _SMALL_WEIGHT
        return not (value.varies and suits_loop and toolchain.rivals_blas())

    def check(self, schedule: Schedule) -> None:
        """Raise a CompilerError if C cannot run this loop."""
        if self.dtype not in (np.float32, np.float64):
            raise CompilerError(f"the C back end has no {self.dtype}")
        if len(schedule.body) > _MOST_OPS:
            raise CompilerError(f"the step or its derivative has more than {_MOST_OPS} ops")
        for carry in schedule.carries:
            if not self.has_rows(carry.old) or carry.old.dtype != self.dtype:
                raise CompilerError("the parts of the state differ in type or in batch shape")
        for value in schedule.body:
            if value.op is not None and not self._can_compute(value):
                shapes = [parent.shape for parent in value.parents]
                raise CompilerError(f"the C back end has no {value.op.name} of shapes {shapes}")

    def width_of(self, value: Value) -> Width:
        width = value.shape[-1] if value.shape else 1
        return "width" if self._has_any_width and width != 1 else width

    def has_rows(self, value: Value) -> bool:
        return value.shape[:-1] == self.batch_shape

    def _can_compute(self, value: Value) -> bool:
        dtype = bool if value.op in _TESTS else self.dtype
        if not self.has_rows(value) or value.dtype != dtype:
            return False
        if is_weight_product(value):
            return all(parent.dtype == self.dtype for parent in value.parents)
        return all(map(self._can_read, value.parents)) and _works_row_by_row(value)

    def _can_read(self, value: Value) -> bool:
        is_one_row = math.prod(value.shape[:-1]) == 1  # which is broadcast
        return value.dtype in (self.dtype, bool) and (self.has_rows(value) or is_one_row)


def _works_row_by_row(value: Value) -> bool:
    """Whether C has the value's op. An op with an axis must work along the last one."""
    last_axis = value.ndim - 1
    if value.op is ops.index:
        whole, key = value.operands
        taken = sliced_range(key, whole.shape)
        return taken is not None and taken.axis == last_axis
    if value.op is ops.concat:
        return bool(value.operands[0] == last_axis)
    if value.op in REDUCTIONS:
        return bool(value.operands[1] == (last_axis,))
    return value.op in ELEMENTWISE or value.op is TOTAL
